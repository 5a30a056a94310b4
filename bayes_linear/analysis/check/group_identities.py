"""What must hold of draws with group-level terms, given the scales that each was drawn with.

They are Stein's identities, as in `identities`. The gradient in a scale has mean zero both with
the effects held, which tells most where the data pin them down, and with the standardised effects
held, which tells most where they do not.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from bayes_linear.analysis.check.identities import Identity, require_clear_of_bounds
from bayes_linear.arrays import Array
from bayes_linear.draws import Draws
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Problem, Scales
from bayes_linear.solvers.groups.elimination import by_level, own_blocks, solve
from bayes_linear.solvers.groups.levels import back_substitute, eliminate, forward_substitute
from bayes_linear.solvers.groups.system import Products, columns_of, squares_of, system_of

_WORK = 2e8  # draws × what each costs, which take a few seconds
_FEWEST = 100  # draws of each chain
_STEP = 1e-5


def group_identities(problem: Problem, draws: Draws) -> Iterator[Identity]:
    system, (chains, length, _) = system_of(problem), draws.beta.shape
    cost = 20 * system.size + (0 if problem.reducible else 3 * problem.moments.count)
    step = int(np.clip(np.ceil(chains * length * cost / _WORK), 1, max(length // _FEWEST, 1)))
    beta = draws.beta[:, ::step].reshape(-1, problem.d)
    effects = [b[..., ::step].reshape(*b.shape[:2], -1) for b in draws.effects]
    x = system.joined(problem.centring.to_theta(beta), effects)
    coordinates = Coordinates(problem, problem.inferred)
    psi = coordinates.from_report({k: s[:, ::step] for k, s in draws.scales.items()}, len(beta))
    slope, own = _scores(problem, x, coordinates.scales(psi))

    def by_chain(values: Array) -> Array:
        return values.reshape(len(values), chains, -1)

    held, standardised = _scale_scores(coordinates, psi, x, slope)
    if names := Coordinates(problem, {}).names:
        yield Identity("mean gradient in the scales", names, by_chain(held), 0, 0)
        name = "mean gradient in the scales, non-centred"
        yield Identity(name, names, by_chain(standardised), 0, 0)
    if not problem.independent:
        return
    if own:
        values = by_chain(np.array(list(own.values())))
        yield Identity("mean gradient in the scales", list(own), values, 0, 0)
    require_clear_of_bounds(problem, system.theta(x))
    towards, sd = _towards(coordinates, psi, x, slope)
    names, given = list(problem.names), "against its posterior given the scales"
    yield Identity(f"mean {given}", names, by_chain(-towards / sd), 0, 1)
    variance = (beta.mean(axis=0) - beta).T * towards / sd**2
    yield Identity(f"variance {given}", names, by_chain(variance), 1, 2**0.5)


def _scores(problem: Problem, x: Array, scales: Scales) -> tuple[Array, dict[str, Array]]:
    """The likelihood's gradient in x, and the density's in the log of each of its parameters."""
    system = system_of(problem)
    if problem.reducible:
        squares, sigma = squares_of(problem), scales["sigma"]
        left = squares.pull[:, None] - squares.products @ x
        total = squares.total - np.einsum("is,is->s", x, left + squares.pull[:, None])
        slope, own = left / sigma**2, dict.fromkeys(problem.inferred, total / sigma**2 - problem.n)
    else:
        columns, slope = columns_of(problem), np.empty_like(x)
        own, size = (
            {name: np.empty(x.shape[1]) for name in problem.inferred},
            max(2**18 // len(columns.rows), 1),
        )
        for start in range(0, x.shape[1], size):
            some = slice(start, start + size)
            at = system.at(
                columns, x[:, some], {k: s[some] if np.ndim(s) else s for k, s in scales.items()}
            )
            slope[:, some] = columns.pullback(at.score())
            for name, values in own.items():
                values[some] = at.parameter_score(name)
    pulls = {
        name: 1 - scales[name] * prior.gradient(scales[name])
        for name, prior in problem.inferred.items()
    }
    return slope, {name: own[name] + pull for name, pull in pulls.items()}


def _scale_scores(coordinates: Coordinates, psi: Array, x: Array, slope: Array) -> Array:
    """(2, scale, S), in φ: with the effects held, and with the standardised effects held."""
    system, phi, found = system_of(coordinates.problem), coordinates.unbounded(psi), []
    for k, (term, own) in enumerate(coordinates.each(psi)):
        inverse, b = np.linalg.inv(term.root(own)), system.levels(x, k).T
        u = inverse @ b
        scatter, pulled = (
            u @ u.mT - term.shape[0] * np.eye(term.shape[1]),
            system.levels(slope, k).T @ u.mT,
        )
        span = coordinates.spans[k]
        for h in _STEP * np.eye(coordinates.size)[span]:
            up, down = (coordinates.natural(phi + side)[:, span] for side in (h, -h))
            change = (term.root(up) - term.root(down)) / (2 * _STEP)
            prior = (term.log_prior(up, jacobian=True) - term.log_prior(down, jacobian=True)) / (
                2 * _STEP
            )
            each = (inverse @ change) * scatter, change * pulled
            found.append([prior + part.sum(axis=(1, 2)) for part in each])
    return np.reshape(found, (-1, 2, len(psi))).swapaxes(0, 1)


def _towards(coordinates: Coordinates, psi: Array, x: Array, slope: Array) -> tuple[Array, Array]:
    """About how far each draw of β is from its mean given the scales, (d, S); and its sd, (d, 1).

    It is the gradient along the direction in which β moves with the effects following. That is
    found at the middle scales, and each level follows as far as the draw's own scales let it.
    """
    problem, system = coordinates.problem, system_of(coordinates.problem)
    middle, m, L, priors = np.median(psi, axis=0), system.m, system.near.L, problem.priors
    scales, covariances = coordinates.scales(middle), [r @ r.T for r in coordinates.roots(middle)]
    if problem.reducible:
        data, times = squares_of(problem).products, scales["sigma"] ** -2
    else:
        columns, times = columns_of(problem), 1.0
        data = columns.products(system.at(columns, x.mean(axis=1), scales).information())
    prior = by_level([np.linalg.inv(covariances[k]) for k in system.order], system.shapes)
    xx = data.xx * times + (L.T * system.near.precision) @ L
    whole = Products(data.zz * times + sparse.csr_array(prior), data.zx * times, xx)
    targets = np.vstack([np.zeros((m, problem.d)), problem.centring.to_beta(L.T)])
    directions, theta = solve(whole, system.shapes, targets), system.theta(x)
    pull = priors.gradient(theta) + priors.kink * np.sign(theta - priors.location)
    total = directions[m:].T @ (slope[m:] - (pull @ L).T)
    for k, root in enumerate(coordinates.roots(psi)):
        span, (J, q) = system.spans[k], problem.groups[k].shape
        H = own_blocks(data.zz[span, span], q) * times
        pulled = root.mT @ system.levels(slope, k).T - np.linalg.solve(root, system.levels(x, k).T)
        factor = eliminate(root, H.transpose(1, 2, 0))
        step = root @ back_substitute(factor, forward_substitute(factor, pulled))
        weights = (H + np.linalg.inv(covariances[k])) @ system.levels(directions, k)
        total += weights.reshape(J * q, -1).T @ step.T.reshape(J * q, -1)
    return total, np.sqrt((targets * directions).sum(axis=0))[:, None]
