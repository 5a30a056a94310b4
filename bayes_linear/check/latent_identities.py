"""What must hold of draws with latent terms, given the scales that each was drawn with.

They are Stein's identities, as in `identities`. The gradient in a scale has mean zero both with
the effects held, which tells most where the data pin them down, and with the standardised effects
held, which tells most where they do not.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.identities import (
    IN_SCALES,
    Identity,
    given_scales,
    require_clear_of_bounds,
    spaced,
)
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.cholesky import solve
from bayes_linear.inference.mixed.level_factors import block_diagonal, factorise
from bayes_linear.inference.mixed.system import information, jacobian_of, squares_of, system_of
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.properties import is_least_squares

_WORK = 2e8  # draws × what each costs, which take a few seconds
_STEP = 1e-5


def latent_identities(problem: Problem, draws: Draws) -> Iterator[Identity]:
    system, coordinates = system_of(problem), ScaleCoordinates(problem, problem.inferred_parameters)
    cost = 20 * system.size + (0 if is_least_squares(problem) else 3 * problem.moments.count)
    few = spaced(draws, cost / _WORK)
    x = system.joined(problem.centring.to_theta(few.beta), few.effects)
    psi = coordinates.from_report(few.scales, len(few.beta))
    slope, own = _scores(problem, x, coordinates.scales(psi))
    held, standardised = _scale_scores(coordinates, psi, x, slope)
    if names := ScaleCoordinates(problem, {}).names:
        yield Identity(IN_SCALES, names, held)
        yield Identity(f"{IN_SCALES}, non-centred", names, standardised)
    if problem.joint:
        return
    if own:
        yield Identity(IN_SCALES, list(own), np.array(list(own.values())))
    require_clear_of_bounds(problem, system.theta(x))
    towards, sd = _towards(coordinates, psi, x, slope)
    yield from given_scales(problem.names, towards, (few.beta.mean(axis=0) - few.beta).T, sd)


def _scores(problem: Problem, x: Array, scales: Scales) -> tuple[Array, dict[str, Array]]:
    """The likelihood's gradient in x, and the density's in the log of each of its parameters."""
    system = system_of(problem)
    if is_least_squares(problem):
        (total, left), sigma = squares_of(problem).residual(x), scales["sigma"]
        slope, own = (
            left / sigma**2,
            dict.fromkeys(problem.inferred_parameters, total / sigma**2 - problem.n),
        )
    else:
        jacobian, slope = jacobian_of(problem), np.empty_like(x)
        own = {name: np.empty(x.shape[1]) for name in problem.inferred_parameters}
        size = max(2**18 // len(jacobian.rows), 1)
        for start in range(0, x.shape[1], size):
            some = slice(start, start + size)
            at = system.at(
                jacobian, x[:, some], {k: s[some] if np.ndim(s) else s for k, s in scales.items()}
            )
            slope[:, some] = jacobian.pullback(at.score())
            for name, values in own.items():
                values[some] = at.parameter_score(name)
    return slope, {
        name: own[name] + LogPosterior(problem).prior_score(name, scales[name]) for name in own
    }


def _scale_scores(coordinates: ScaleCoordinates, psi: Array, x: Array, slope: Array) -> Array:
    """(2, scale, S), in φ: with the effects held, and with the standardised effects held."""
    system, phi, found = system_of(coordinates.problem), coordinates.unconstrain(psi), []
    for k, (term, own) in enumerate(coordinates.by_term(psi)):
        prior, span = term.precision(own), coordinates.spans[k]
        u = (inverse := np.linalg.inv(prior.root)) @ system.by_level(x, k)
        e, along = prior.innovations(u), system.by_level(slope, k) @ u.mT
        scatter = e @ e.mT - term.shape[0] * np.eye(term.shape[1])
        for h in _STEP * np.eye(coordinates.size)[span]:
            sides = [coordinates.constrain(phi + side)[:, span] for side in (h, -h)]
            change = np.subtract(*map(term.root, sides)) / (2 * _STEP)
            values = [term.log_prior(side, jacobian=True) for side in sides]
            if term.persistent:
                values = [
                    x + term.precision(side).log_density(u)
                    for x, side in zip(values, sides, strict=True)
                ]
            each = (inverse @ change) * scatter, change * along
            found.append(
                [np.subtract(*values) / (2 * _STEP) + part.sum(axis=(1, 2)) for part in each]
            )
    return np.reshape(found, (-1, 2, len(psi))).swapaxes(0, 1)


def _towards(
    coordinates: ScaleCoordinates, psi: Array, x: Array, slope: Array
) -> tuple[Array, Array]:
    """About how far each draw of β is from its mean given the scales, (d, S); and its sd, (d, 1).

    It is the gradient along the direction in which β moves with the effects following. That is
    found at the middle scales, and each level follows as far as the draw's own scales let it.
    """
    problem, system = coordinates.problem, system_of(coordinates.problem)
    middle, m, L, priors = np.median(psi, axis=0), system.m, system.near.L, problem.priors
    usual, scales = coordinates.precisions(middle), coordinates.scales(middle)
    data, theta = information(problem, x.mean(axis=1), scales), system.theta(x)
    targets = np.vstack([np.zeros((m, problem.d)), problem.centring.to_beta(L.T)])
    directions = solve(system, data.with_corner((L.T * system.near.precision) @ L), usual, targets)
    precisions, (first, *others) = coordinates.precisions(psi), system.terms

    def step(k: int, kappa: Any = 1.0) -> Array:
        """(S, q, J): Newton's, in one term's effects alone."""
        root, u = precisions[k].root, np.linalg.inv(precisions[k].root) @ system.by_level(x, k)
        gradient = root.mT @ system.by_level(slope, k) + precisions[k].gradient(u)
        factor = factorise(precisions[k], np.reshape(kappa, (-1, 1, 1, 1)) * data.own(system, k))
        return root @ factor.backward(factor.forward(gradient[:, :, None]))[:, :, 0]

    if not system.terms[first].dense:  # it follows exactly, so that σ = 0 leaves this finite
        unit, moved = problem.family.noise_parameter, np.zeros_like(x)
        kappa = (scales[unit] / coordinates.scales(psi)[unit]) ** 2 if unit else 1.0
        system.by_level(moved, first)[...] = step(first, kappa)
        slope = slope - kappa * (data @ moved)
    of_priors = priors.subgradient(theta)
    total = directions[m:].T @ (slope[m:] - (of_priors @ L).T)
    for k in [first] * system.terms[first].dense + others:
        H = data.own(system, k)
        weights = (block_diagonal(H) + usual[k].matrix(H.shape[-1])) @ directions[system.spans[k]]
        total += weights.T @ step(k).T.reshape(len(weights), -1)
    return total, np.sqrt((targets * directions).sum(axis=0))[:, None]
