"""A Gaussian near the posterior of the effects and coefficients, at scales that suit the data.

It comes from a few rounds of variational expectation-maximisation. As with every approximation
here, a poor one costs time and never correctness.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Evaluation, Problem, Scales
from bayes_linear.problem.terms.group import GroupTerm
from bayes_linear.solvers.bounded import stand_ins
from bayes_linear.solvers.groups.elimination import block_diagonal, by_level, own_blocks, solve
from bayes_linear.solvers.groups.peaks import group_peaks
from bayes_linear.solvers.groups.system import Products, columns_of, system_of

_ROUNDS = 14
_SIDES = np.array([-1.0, 1.0])  # of η, in sds: the simplest rule for a normal average


@dataclass(frozen=True, eq=False)
class GroupApproximation:
    """`curvature` is the likelihood's and the coefficients' priors', without the effects' own."""

    x: Array
    scales: Scales
    psi: list[Array]  # of each term
    curvature: Products
    precisions: list[Array]  # of one level's effects, in the order of x


def approximate_groups(problem: Problem) -> GroupApproximation:
    system, columns = system_of(problem), columns_of(problem)
    coordinates, near, m = Coordinates(problem, {}), system.near, system.m
    psi = [own for _, own in coordinates.each(coordinates.start({}))]
    x, sd, scales = np.zeros(system.size), np.zeros(len(columns.rows)), dict(near.scales)
    for peak in group_peaks(problem)[:1]:
        start = Coordinates(problem, problem.free).natural(peak.phi)
        psi = [own for _, own in coordinates.each(start[len(problem.free) :])]
        scales |= dict(zip(problem.free, start.tolist(), strict=False))
        x[m:] = system.gamma(problem.centring.to_theta(peak.beta))
    pull = np.sqrt(near.precision)[:, None] * near.L
    offset = np.sqrt(near.precision) * (near.theta - problem.priors.location)
    on_priors, bounds = (pull, offset), problem.priors.bounds

    def at(x: Array, **changed: float) -> Evaluation:
        return system.at(columns, x[:, None], scales | changed).moved(sd[:, None] * _SIDES)

    def height(x: Array, prior: Any) -> float:
        value = columns.rows.weights @ at(x).ask(problem.family.kernel).mean(axis=1)
        return value - (x[:m] @ prior @ x[:m] + ((offset + pull @ x[m:]) ** 2).sum()) / 2

    for remaining in reversed(range(_ROUNDS)):
        roots = [problem.groups[k].root(psi[k]) for k in system.order]
        precisions = [(inverse := np.linalg.inv(root)).T @ inverse for root in roots]
        prior, here = sparse.csr_array(by_level(precisions, system.shapes)), at(x)
        score, weight = here.derivatives()
        data = columns.products((here.information() if problem.family.noise else weight).mean(-1))
        own = columns.pullback(score.mean(axis=-1))
        pull, offset = on_priors
        # With bounds, the first step shows what they must do, and the second has them do it.
        for first in (True, False)[: 1 + bool(bounds)]:
            curvature = Products(data.zz, data.zx, data.xx + pull.T @ pull)
            whole = Products(data.zz + prior, data.zx, curvature.xx)
            slope = own - np.append(prior @ x[:m], (offset + pull @ x[m:]) @ pull)
            step = solve(whole, system.shapes, slope)
            if bounds and first:
                across = np.pad(bounds.A @ near.L, ((0, 0), (m, 0)))
                covariance = across @ solve(whole, system.shapes, across.T)
                sharp, centres = stand_ins(bounds, bounds.A @ system.theta(x + step), covariance)
                pull = np.vstack([pull, np.sqrt(sharp)[:, None] * across[:, m:]])
                offset = np.append(offset, np.sqrt(sharp) * (bounds.A @ near.theta - centres))
        before = height(x, prior)
        for _ in range(30):
            if height(x + step, prior) >= before:
                x = x + step
                break
            step /= 2
        if not remaining:
            break
        informed = [H for H, _ in eliminated(data.zz, system.shapes, precisions)]
        for k, H, precision in zip(system.order, informed, precisions, strict=True):
            b = system.levels(x, k)
            psi[k] = _suited(problem.groups[k], b.T @ b + np.linalg.inv(H + precision).sum(axis=0))
        sd = _spread_of_eta(columns.Z, data.zz + prior, system.spans.values(), system.shapes)
        for name, given in problem.free.items():
            scales[name] = _best(name, given, scales[name], lambda x=x, **new: at(x, **new))
    return GroupApproximation(x, scales, psi, curvature, precisions)


def eliminated(
    zz: Any, shapes: Sequence[tuple[int, int]], precisions: Sequence[Array]
) -> list[tuple[Array, Any]]:
    """For each term, with the earlier ones integrated out: its levels' own information, and their
    rows of `zz` for the later terms. What would fill in between levels is left out."""
    found, start = [], 0
    lost = [np.zeros((J, q, q)) for J, q in shapes]
    for t, (J, q) in enumerate(shapes):
        own = slice(start, start := start + J * q)
        H, across = own_blocks(zz[own, own], q), zz[own, start:]
        if t:
            values, vectors = np.linalg.eigh(H - lost[t])
            left = vectors * values.clip(0)[:, None] @ vectors.mT
            H, across = left, block_diagonal(left @ np.linalg.pinv(H, hermitian=True)) @ across
        found.append((H, across))
        solved, first = block_diagonal(np.linalg.inv(H + precisions[t])) @ across, 0
        for later, (count, width) in enumerate(shapes[t + 1 :], t + 1):
            last = first + count * width
            for a, b in np.ndindex(width, width):
                product = across[:, first + a : last : width] * solved[:, first + b : last : width]
                lost[later][:, a, b] += product.sum(axis=0)
            first = last
    return found


def _spread_of_eta(Z: Any, zz: Any, spans: Any, shapes: Sequence[tuple[int, int]]) -> Array:
    """By the term that leaves each row's η most in doubt, given the others."""
    each = []
    for span, (_, q) in zip(spans, shapes, strict=True):
        covariance = block_diagonal(np.linalg.inv(own_blocks(zz[span, span], q)))
        each.append(((Z[:, span] @ covariance) * Z[:, span]).sum(axis=1))
    return np.sqrt(np.max(each, axis=0).clip(0))


def _suited(term: GroupTerm, scatter: Array) -> Array:
    """The ψ that best explains effects with this sum of squares and products."""
    J, size = term.shape[0], np.sqrt(np.diag(scatter))
    sds = []
    for j, prior in term.inferred.items():
        tau = size[j] / np.sqrt(J) * np.geomspace(0.05, 5, 300)
        sds.append(
            tau[
                np.argmax(prior.log_density(tau) - (J - 1) * np.log(tau) - (size[j] / tau) ** 2 / 2)
            ]
        )
    R = (J * scatter / np.outer(size, size) + 3 * np.eye(len(size))) / (J + 3)
    partial = []
    for span in term.spans:
        L = np.linalg.cholesky(R[np.ix_(span, span)])
        left = np.sqrt(np.cumsum(L[:, ::-1] ** 2, axis=1)[:, ::-1])
        partial += [L[b, a] / left[b, a] for a in range(len(L)) for b in range(a + 1, len(L))]
    return np.array([*sds, *partial])


def _best(name: str, prior: Any, value: float, at: Any) -> float:
    from scipy.optimize import minimize_scalar

    def fall(log: float) -> float:
        here = at(**{name: np.exp(log)})
        likelihood = here.rows.weights @ here.log_likelihood().mean(axis=1)
        return -(likelihood + prior.log_density(np.exp(log)) + log)

    bounds = np.log(value) + np.array([-3, 2])
    return float(np.exp(minimize_scalar(fall, bounds=bounds, options={"xatol": 0.02}).x))
