"""Leaving out a whole level of a grouping, as if it were new.

Its rows' likelihood is integrated over its own effects, and those of any levels nested in it,
draw by draw. What is left depends on parameters that all levels inform, so PSIS suits it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear import progress
from bayes_linear.analysis import loo
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.groups import place_of
from bayes_linear.analysis.subsets import affordable, thinned, training_rows
from bayes_linear.arrays import Array
from bayes_linear.design.groups import Grouping
from bayes_linear.design.rows import Block, GroupRows
from bayes_linear.problem.problem import Evaluation
from bayes_linear.threads import serial_blas

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_NODES = {1: 21, 2: 7, 3: 5}  # on each axis, by the number of effects
_POINTS = 256  # where there are more effects than that


@serial_blas()
def loo_by(fitted: FittedModel, group: object) -> ELPDData:
    k, purpose = place_of(fitted.design, group), "loo(by=)"
    block, grouping = (
        training_rows(fitted.problem, purpose).load(purpose),
        fitted.design.groupings[k],
    )
    good_k = loo.limit_of_k(few := for_integrals(fitted), purpose)
    r_eff, parts = loo.relative_efficiency(fitted), []
    with progress.bar("Leaving groups out", len(grouping.levels)) as report:
        for log_lik in each_level(few, block, k, range(len(grouping.levels))):
            parts.append(loo.psis_figures(log_lik[None], log_lik[None], 0 * log_lik[None], r_eff))
            report(len(parts))
    elpd, p, pareto_k, heaviest, mean = np.hstack(parts)
    none = np.empty(0, np.intp), np.empty((2, 0))
    found = loo.LeftOut(
        level_outcomes(grouping), elpd, p, mean[None], pareto_k, heaviest, good_k, *none
    )
    loo.warn_of_influence(found, by=grouping.name)
    return loo.as_arviz(found, len(few.beta), "level", about(grouping.name, joint=True))


def about(group: str, *, joint: bool) -> str:
    if joint:
        return (
            f"By whole level: all the rows of a new level of {group} are predicted together, as "
            f"both loo(by={group!r}) and kfold(by={group!r}, joint=True) predict them."
        )
    return (
        f"By row: each row of a new level of {group} is predicted by itself. For the figure of "
        f"loo(by={group!r}), which is by whole level, pass joint=True."
    )


def level_outcomes(grouping: Grouping) -> loo.Outcomes:
    ones = np.ones(len(grouping.levels))
    return loo.Outcomes(ones, ones, ones, pd.Index(grouping.labels))


def for_integrals(fitted: FittedModel) -> FittedModel:
    """With as many draws as there is time to integrate at."""
    few, rows = affordable(fitted), fitted.problem.moments.count
    return few if fitted.problem.reducible else thinned(few, max(10**7 // rows, 1000))


def each_level(fitted: FittedModel, block: Block, k: int, levels: Iterable[int]) -> Iterator[Array]:
    """(S,) for each of term `k`'s `levels`: the log likelihood of its rows, were it new."""
    codes = block.groups[k].codes
    inner = [t for t, part in enumerate(block.groups) if _lies_within(part.codes, codes)]
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return (integrated(fitted, block[rows[level]], inner) for level in levels)


def _lies_within(inner: Any, outer: Any) -> bool:
    parent = np.zeros(inner.max() + 1, np.intp)
    parent[inner] = outer
    return np.array_equal(parent[inner], outer)


def integrated(fitted: FittedModel, rows: Block, terms: list[int]) -> Array:
    """(S,): the log likelihood of the rows, with their effects in `terms` integrated out."""
    problem, eta = fitted.problem, fitted.at(rows).eta
    columns, roots, drawn = [], [], []
    for k in terms:
        term, (codes, Z) = problem.groups[k], rows.groups[k]
        problem.family.first(eta)[...] -= term.eta(GroupRows(codes, Z), fitted.effects[k])
        for level in np.unique(codes):
            columns.append((Z * (codes == level)[:, None]) @ term.uncentring)
            roots.append(term.centring @ fitted.roots[k])
            drawn.append(fitted.effects[k][level].T @ term.centring.T)
    Z, b, found = np.hstack(columns), np.hstack(drawn), []
    size = max(2**21 // (Z.shape[1] * (Z.shape[1] + len(Z))), 1)
    for start in range(0, len(b), size):
        some = slice(start, start + size)
        root, first = np.zeros((len(b[some]), Z.shape[1], Z.shape[1])), 0
        for own in roots:
            span = slice(first, first := first + own.shape[1])
            root[:, span, span] = own[some]
        scales = {name: x[some] if np.ndim(x) else x for name, x in fitted.scales.items()}
        at = functools.partial(_moved, Evaluation(problem, rows, eta[..., some], scales), Z @ root)
        found.append(_integral(at, Z @ root, np.linalg.solve(root, b[some, :, None])[..., 0]))
    return np.concatenate(found)


def _moved(still: Evaluation, A: Array, u: Array) -> Evaluation:
    return still.moved(np.matvec(A, u).T)


def _integral(at: Any, A: Array, u: Array) -> Array:
    """Of the likelihood at η + A·u over standard normal u, by quadrature about each draw's mode."""

    def height(u: Array) -> Array:
        return (here := at(u)).rows.weights @ here.log_likelihood() - np.vecdot(u, u) / 2

    def curvature(weight: Array) -> Array:
        return A.mT @ (first(weight, 2).T[..., None] * A) + np.eye(u.shape[1])

    problem = at(u).problem
    exact, first = problem.reducible, problem.family.first
    for _ in range(1 if exact else 30):
        score, weight = at(u).derivatives()
        step = np.linalg.solve(curvature(weight), (np.vecmat(first(score).T, A) - u)[..., None])[
            ..., 0
        ]
        reach = np.abs(np.matvec(A, step)).max(axis=1, keepdims=True)
        u = u + (step if problem.family.identity else step / np.maximum(reach / 2, 1))
        if np.abs(step).max() < 0.01:
            break
    L = np.linalg.cholesky(curvature(at(u).information()))
    log_det = np.log(np.diagonal(L, axis1=1, axis2=2)).sum(axis=1)
    if exact:
        return height(u) - log_det
    spread = np.linalg.inv(L).mT
    each = [height(u + spread @ z) + z @ z / 2 + mass for z, mass in _rule(u.shape[1])]
    return special.logsumexp(each, axis=0) - log_det


@functools.cache
def _rule(size: int) -> list[tuple[Array, float]]:
    """Points, and the logarithms of their weights, for a standard normal."""
    if size in _NODES:
        nodes, mass = np.polynomial.hermite_e.hermegauss(_NODES[size])
        picks = map(list, itertools.product(range(len(nodes)), repeat=size))
        return [(nodes[k], np.log(mass[k] / mass.sum()).sum()) for k in picks]
    z = np.random.default_rng(0).standard_normal((_POINTS // 2, size))
    return [(point, -np.log(_POINTS)) for point in (*z, *-z)]
