"""A Gaussian near the posterior of the effects and coefficients, at scales that suit the data.

It comes from a few rounds of variational expectation-maximisation. As with every approximation
here, a poor one costs time and never correctness.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.cholesky import solve
from bayes_linear.inference.mixed.level_factors import (
    block_diagonal,
    factorise,
    times,
    times_columns,
)
from bayes_linear.inference.mixed.stack import Precisions, Products, Stack
from bayes_linear.inference.mixed.system import jacobian_of, system_of
from bayes_linear.inference.modes.ascent import Step, ascend
from bayes_linear.inference.modes.bounded import normals_for_bounds
from bayes_linear.inference.modes.peaks import peaks
from bayes_linear.inference.modes.profile import stationary_point
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.terms.latent import LatentTerm

_ROUNDS, _SETTLED = 14, 0.05  # at most; and the posterior sds by which one moves a scale
_SIDES = np.array([-1.0, 1.0])  # of η, in sds: the simplest rule for a normal average
_SIMULATED = 2000  # levels, over which the effects' squares are averaged
_RHOS = np.tanh(np.linspace(-4, 4, 17))  # as ψ has them


@dataclass(frozen=True, eq=False)
class LatentApproximation:
    """`curvature` is the likelihood's and the coefficients' priors', without the effects' own."""

    x: Array
    scales: Scales
    psi: list[Array]  # of each term
    curvature: Products
    precisions: Precisions


def approximate_latent(problem: Problem) -> LatentApproximation:
    system, jacobian, rng = system_of(problem), jacobian_of(problem), np.random.default_rng(0)
    coordinates, near, m = (
        ScaleCoordinates(problem, problem.optimised_parameters),
        system.near,
        system.m,
    )
    start, x = coordinates.start(near.scales), np.zeros(system.size)
    for peak in peaks(problem)[:1]:
        start = coordinates.constrain(peak.phi)
        x[m:] = system.gamma(peak.theta)
    psi = [own for _, own in coordinates.by_term(start)]
    scales = {
        **near.scales,
        **dict(zip(problem.optimised_parameters, start.tolist(), strict=False)),
    }
    sd = np.zeros(jacobian.U.shape[:2])  # of η
    # The coefficients' priors are ‖offset + G·γ‖²/2, with further rows for any bounds.
    G, bounds = np.sqrt(near.precision)[:, None] * near.L, problem.priors.bounds
    on_priors = G, (offset := np.sqrt(near.precision) * (near.theta - problem.priors.location))

    def at(x: Array, **changed: float) -> Evaluation:
        here = system.at(jacobian, x[:, None], scales | changed)
        return replace(here, eta=here.eta + sd.reshape(here.eta.shape) * _SIDES)

    def expand(x: Array) -> tuple[float, Array]:
        value = jacobian.rows.weights @ at(x).log_likelihood_in_eta().mean(axis=1)
        return value - (x[:m] @ Q @ x[:m] + ((offset + G @ x[m:]) ** 2).sum()) / 2, x

    phi = np.full(coordinates.size, np.inf)
    for remaining in reversed(range(_ROUNDS)):
        precisions = [term.precision(own) for term, own in zip(problem.latent, psi, strict=True)]
        Q, here, (G, offset) = system.precision(precisions), at(x), on_priors
        score, weight = here.derivatives()
        data = jacobian.products(
            (here.information() if additive_noise(problem.family) else weight).mean(-1)
        )
        own = jacobian.pullback(score.mean(axis=-1))
        # With bounds, the first step shows what they must do, and the second has them do it.
        for first in (True, False)[: 1 + bool(bounds)]:
            curvature = data.with_corner(G.T @ G)
            solved = partial(solve, system, curvature, precisions)
            step = solved(own - np.append(Q @ x[:m], (offset + G @ x[m:]) @ G))
            if bounds and first:
                across = np.pad(bounds.A @ near.L, ((0, 0), (m, 0)))
                mean, covariance = bounds.A @ system.theta(x + step), across @ solved(across.T)
                sharp, centres = normals_for_bounds(bounds, mean, covariance)
                G = np.vstack([G, np.sqrt(sharp)[:, None] * across[:, m:]])
                offset = np.append(offset, np.sqrt(sharp) * (bounds.A @ near.theta - centres))
        x = ascend(expand, partial(_along, step), x, most=1).here
        before, phi = phi, coordinates.unconstrain(coordinates.join(scales, psi))
        settled = (np.abs(phi - before) < _SETTLED * coordinates.least_sd).all()
        if not remaining or (settled and step @ (curvature @ step) < 1):
            break
        sd[:] = 0  # by the term that leaves each row's η most in doubt, given the others
        for k, H, _ in eliminated(system, data, precisions):
            term, root, (J, q) = system.terms[k], precisions[k].root, system.terms[k].shape
            z = factorise(precisions[k], H).backward(
                rng.standard_normal((1 + _SIMULATED // J, q, 1, J))
            )
            b = system.by_level(x, k) + times(root, np.concatenate([z, -z])[:, :, 0])
            variances = factorise(precisions[k], data.own(system, k)).variances(root.T)
            rows, psi[k] = term.centred(jacobian.rows.latent[term.part]), _suited(term, psi[k], b)
            own = np.sqrt(replace(rows, Z=rows.Z**2).times(variances.T))
            sd[term.output] = np.maximum(sd[term.output], own)
        for name in problem.optimised_parameters:
            scales[name] = _best(name, scales[name], partial(at, x))
    return LatentApproximation(x, scales, psi, curvature, precisions)


def _along(step: Array, x: Array) -> Step:
    return Step(np.inf, lambda share: x + share * step)


def eliminated(
    stack: Stack, A: Products, precisions: Precisions
) -> Iterator[tuple[int, Array, Any]]:
    """An incomplete Cholesky factorisation, which leaves out what would fill in between levels.

    For each term, with the earlier ones integrated out, it gives the levels' own information,
    (q, q, J), and their rows of the sparse block for the later terms.
    """
    lost = {k: np.zeros((term.shape[1], *term.shape[::-1])) for k, term in stack.terms.items()}
    for k, span in stack.spans.items():
        H, across = A.own(stack, k), A.zz[span, span.stop :]
        if lost[k].any():
            values, vectors = np.linalg.eigh((H - lost[k]).T)
            left = vectors * values.clip(0)[:, None] @ vectors.mT
            H, across = left.T, _over(left.T, H) @ across
        yield k, H, across
        if not across.nnz:
            continue
        # (H + Q)⁻¹, as it acts on a shift that all levels share.
        factor, root = factorise(precisions[k], H), precisions[k].root
        response = times_columns(root, factor.backward(factor.whiten(H)))
        solved = _over(response, H) @ across
        for later, own in stack.spans.items():
            if span.stop <= own.start < len(A.zx):
                q, last = stack.terms[later].shape[1], own.stop - span.stop
                for a, b in np.ndindex(q, q):
                    first = own.start - span.stop
                    product = across[:, first + a : last : q] * solved[:, first + b : last : q]
                    lost[later][a, b] += product.sum(axis=0)


def _over(blocks: Array, H: Array) -> Any:
    """Each level's block times H⁻¹, as a sparse matrix."""
    found = blocks.transpose(2, 0, 1) @ np.linalg.pinv(H.T, hermitian=True)
    return block_diagonal(found.transpose(1, 2, 0))


def _suited(term: LatentTerm, psi: Array, b: Array) -> Array:
    """The ψ that best explains some draws of the effects, (S, q, J)."""
    candidates = []
    for rho in _RHOS[:, None] if term.persistent else [psi[:0]]:
        psi = np.append(psi[: term.size - len(rho)], rho)
        e = term.precision(psi).innovations(b)
        psi = np.append(_suited_covariance(term, (e @ e.mT).mean(axis=0)), rho)
        prior = term.precision(psi)
        value = prior.log_density(np.linalg.solve(prior.root, b)).mean()
        value += (
            term.log_prior(psi, jacobian=True) - b.shape[-1] * np.log(np.diag(prior.root)).sum()
        )
        candidates.append((value, psi))
    return max(candidates, key=lambda pair: pair[0])[1]


def _suited_covariance(term: LatentTerm, scatter: Array) -> list[float]:
    """The τ and partial correlations that best explain this sum of squares and products."""
    J, size, found = term.shape[0], np.sqrt(np.diag(scatter)), []
    for j, prior in term.inferred.items():
        own, count = np.linalg.norm(size[term.sd_of == j]), J * (term.sd_of == j).sum()
        tau = own / np.sqrt(count) * np.exp(np.sinh(np.linspace(-5, 4.5, 381)) / 25)
        values = prior.log_density(tau) - (count - 1) * np.log(tau) - (own / tau) ** 2 / 2
        found.append(tau[np.argmax(values)])
    R = (J * scatter / np.outer(size, size) + 3 * np.eye(len(size))) / (J + 3)
    for span in term.spans:
        L = np.linalg.cholesky(R[np.ix_(span, span)])
        left = np.sqrt(np.cumsum(L[:, ::-1] ** 2, axis=1)[:, ::-1])
        found += [L[b, a] / left[b, a] for a in range(len(L)) for b in range(a + 1, len(L))]
    return found


def _best(name: str, value: float, at: Callable[..., Evaluation]) -> float:
    def slope(log: float) -> float:
        here = at(**{name: (own := value * np.exp(log))})
        return here.parameter_score(name).mean() + LogPosterior(here.problem).prior_score(name, own)

    return float(value * np.exp(np.clip(stationary_point(slope, 0.0, 0.02), -3, 2)))
