"""Leaving out a whole level of a group, or a whole series, as if it were new.

Its rows' likelihood is integrated over its own effects, and those of any levels nested in it,
draw by draw. What is left depends on parameters that all levels inform, so PSIS suits it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inference.mixed.level_factors import colour
from bayes_linear.inputs.design.latent.grouping import Grouping
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import of_output
from bayes_linear.model.properties import is_least_squares
from bayes_linear.posterior.cubature import gauss_hermite, sobol
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import affordable, thinned, training_rows
from bayes_linear.posterior.validate import loo
from bayes_linear.runtime import progress
from bayes_linear.runtime.threads import serial_blas

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_PURPOSE = "Leaving out a level"
_NODES = {1: 21, 2: 7, 3: 5}  # on each axis, by the number of effects


class Levels(NamedTuple):
    """Of a group or of some series, with each training row's place among them."""

    grouping: Grouping
    codes: Any

    @staticmethod
    def of(fitted: FittedModel, group: object) -> Levels:
        if not (parts := parts_by_group(fitted)):
            raise InputError(
                "This needs a term such as (1 | g) or ar1(t | g), and the model has none."
            )
        if not isinstance(group, str) or group not in parts:
            raise InputError(f"Name one of the model's groups, {in_quotes(parts)}, not {group!r}.")
        blocks, part = training_rows(fitted.problem, _PURPOSE).blocks(), parts[group]
        codes = np.concatenate([block.latent[part].units for block in blocks])
        return Levels(fitted.design.latent[part].grouping, codes)

    @property
    def outcomes(self) -> loo.Outcomes:
        ones = np.ones(len(self.grouping.levels))
        return loo.Outcomes(ones, ones, ones, pd.Index(self.grouping.labels))


def parts_by_group(fitted: FittedModel) -> dict[str, int]:
    return {e.grouping.name: k for k, e in enumerate(fitted.design.latent) if e.grouping.by}


def loo_by(fitted: FittedModel, group: object) -> ELPDData:
    found = leave_out(fitted, levels := Levels.of(fitted, group))
    loo.warn_of_influence(found, by=(name := levels.grouping.name))
    return loo.as_arviz(found, len(for_integrals(fitted).beta), "level", about(name, joint=True))


@serial_blas()
def leave_out(fitted: FittedModel, levels: Levels) -> loo.LeftOut:
    """The `levels` may be those of another fit of the same rows."""
    block, count = training_rows(fitted.problem, _PURPOSE).load(_PURPOSE), len(levels.outcomes.y)
    good_k = loo.limit_of_k(few := for_integrals(fitted), _PURPOSE)
    r_eff, parts = loo.relative_efficiency(fitted), []
    with progress.bar("Leaving groups out", count) as report:
        for log_lik in each_level(few, block, levels.codes, range(count)):
            parts.append(loo.psis_figures(log_lik[None], log_lik[None], None, r_eff))
            report(len(parts))
    elpd, p, pareto_k, heaviest = np.hstack(parts)
    none = np.empty(0, np.intp), np.empty((2, 0))
    return loo.LeftOut(levels.outcomes, elpd, p, np.empty(0), pareto_k, heaviest, good_k, *none)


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


def for_integrals(fitted: FittedModel) -> FittedModel:
    """With as many draws as there is time to integrate at."""
    few, rows = affordable(fitted), fitted.problem.moments.count
    return few if is_least_squares(fitted.problem) else thinned(few, max(10**7 // rows, 1000))


def each_level(
    fitted: FittedModel, block: Block, codes: Any, levels: Iterable[int]
) -> Iterator[Array]:
    """(S,) for each of the `levels` that `codes` name: its rows' log likelihood, were it new."""
    parts = [block.latent[term.part] for term in fitted.problem.latent]
    inner = [k for k in fitted.problem.grouped if _lies_within(parts[k].units, codes)]
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return (integrated(fitted, block[rows[level]], inner) for level in levels)


def _lies_within(inner: Any, outer: Any) -> bool:
    parent = np.zeros(inner.max() + 1, np.intp)
    parent[inner] = outer
    return np.array_equal(parent[inner], outer)


def integrated(fitted: FittedModel, rows: Block, terms: list[int]) -> Array:
    """(S,): the log likelihood of the rows, with their effects in `terms` integrated out."""
    if not terms:
        return rows.weights @ fitted.at(rows).log_likelihood()
    problem, eta, found = fitted.problem, fitted.at(rows).eta, []
    for k in terms:
        term = problem.latent[k]
        of_output(problem.family, eta, term.output)[...] -= rows.latent[term.part].times(
            fitted.effects[k]
        )
    count = sum(_on_own_levels(fitted, rows, k, slice(1))[1].size for k in terms)
    size = max(2**21 // (count * (count + eta[..., 0].size)), 1)
    for start in range(0, eta.shape[-1], size):
        some = slice(start, start + size)
        each = zip(*(_on_own_levels(fitted, rows, k, some) for k in terms), strict=True)
        scales = {name: x[some] if np.ndim(x) else x for name, x in fitted.scales.items()}
        A, e = (np.concatenate(x, axis=-1) for x in each)
        found.append(_integral(Evaluation(problem, rows, eta[..., some], scales), A, e))
    return np.concatenate(found)


def _on_own_levels(fitted: FittedModel, rows: Block, k: int, some: slice) -> tuple[Array, Array]:
    """A, (S, output, n, p), for which a term adds A·e to η; and the e that were drawn, (S, p)."""
    term, psi = fitted.terms[k][0], fitted.terms[k][1][some]
    part = term.centred(rows.latent[term.part])
    levels, places = np.unique(part.codes, return_inverse=True)
    prior, unit = term.precision(psi).of_levels(levels), np.eye(len(levels))
    along = colour(prior, np.tile(unit, (len(psi), 1, 1, 1)))[:, 0, :, places].swapaxes(0, 1)
    A = np.zeros(
        (len(psi), len(fitted.problem.family.outputs), len(rows), term.shape[1] * len(levels))
    )
    A[:, term.output] = ((part.Z @ prior.root)[..., None] * along[:, :, None]).reshape(
        A[:, 0].shape
    )
    u = term.standardised(psi, fitted.effects[k][levels][..., some].transpose(2, 0, 1))
    return A, prior.innovations(u.mT).reshape(len(psi), -1)


def _integral(still: Evaluation, A: Array, e: Array) -> Array:
    """Of the likelihood at η + A·e over standard normal e, by quadrature about each draw's mode."""
    problem, (S, outputs, n, p) = still.problem, A.shape
    flat = A.reshape(S, -1, p)

    def at(e: Array) -> Evaluation:
        return replace(still, eta=still.eta + np.matvec(flat, e).T.reshape(still.eta.shape))

    def log_density(e: Array) -> Array:
        return still.rows.weights @ at(e).log_likelihood() - np.vecdot(e, e) / 2

    def curvature(weight: Array) -> Array:
        WA = np.einsum("abns,sbnp->sanp", weight.reshape(outputs, outputs, n, S), A)
        return flat.mT @ WA.reshape(flat.shape) + np.eye(p)

    for _ in range(1 if is_least_squares(problem) else 30):
        score, weight = at(e).derivatives()
        gradient = np.vecmat(score.reshape(-1, S).T, flat) - e
        step = np.linalg.solve(curvature(weight), gradient[..., None])[..., 0]
        reach = np.abs(np.matvec(flat[:, n * problem.family.mean_is_eta :], step))
        e = e + step / np.maximum(reach.max(axis=1, keepdims=True, initial=0) / 2, 1)
        if np.abs(step).max() < 0.01:
            break
    L = np.linalg.cholesky(curvature(at(e).information()))
    log_det = np.log(np.diagonal(L, axis1=1, axis2=2)).sum(axis=1)
    if is_least_squares(problem):
        return log_density(e) - log_det
    spread = np.linalg.inv(L).mT
    points, weights = gauss_hermite((_NODES[p],) * p) if p in _NODES else sobol(p)
    each = [log_density(e + spread @ z) + z @ z / 2 for z in points]
    return special.logsumexp(each, axis=0, b=weights[:, None]) - log_det
