"""Refusing responses that leave the noise nothing, as when all are equal.

If some η fits n rows exactly with r free coefficients, then near σ = 0 the posterior goes as
σ^(r − n), which has no integral if a row is to spare. A search for the mode would follow it down.
Additive noise is tested on its triangle, in `soundness.py`; this is for the other families.
"""

from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.model.problem import Problem

_EXACT = 1e-10  # a residual, as a share of the largest η, that is only rounding error
_SPARE = 50  # rows beyond the columns' number in the first look, which clears nearly every table
_WIDEST = 500  # columns, beyond which only the first, the intercept, is tried


@runtime_checkable
class CanFitExactly(Protocol):
    """A continuous family, whose density grows without bound as its dispersion goes to 0."""

    @property
    def infers_dispersion(self) -> bool:
        """Whether the dispersion is not known, and so is free to go there."""

    def exact_eta(self, y: Array) -> Array:
        """The η at which a row would need no dispersion; NaN for one that says nothing of it."""


def require_spread(problem: Problem) -> None:
    family = problem.family
    if not (isinstance(family, CanFitExactly) and family.infers_dispersion) or problem.rows is None:
        return
    first = next(problem.rows.blocks())
    terms = (problem.latent[k] for k in problem.grouped)
    groups = [x.part for x in terms if "Intercept" in x.columns and not (x.output or x.linked)]
    for part in (None, *groups):
        if _fits_exactly(problem, _first_look(problem, first, part), part) and _fits_exactly(
            problem, problem.rows.load("Testing responses that seem all alike"), part
        ):
            raise _no_spread(problem, part)


def _first_look(problem: Problem, block: Block, part: int | None) -> Block:
    """A few uncensored rows: spread over the block, or those of a group's first levels."""
    seen = np.flatnonzero(block.support.sides(block.y, **block.known) == 0)
    count = 2 * min(problem.d, _WIDEST) + _SPARE
    if part is None:
        return block[seen[:: max(len(seen) // count, 1)]]
    return block[seen[np.argsort(block.latent[part].codes[seen])[:count]]]


def _fits_exactly(problem: Problem, block: Block, part: int | None) -> bool:
    """By the first predictor's columns, and an intercept for each level of the group `part`."""
    assert isinstance(problem.family, CanFitExactly)
    target = problem.family.exact_eta(block.y) - block.offset
    sides = np.where(np.isnan(target), np.nan, block.support.sides(block.y, **block.known))
    if not (seen := sides == 0).any():
        return False
    columns = problem.coefficients.columns[problem.coefficients.predictors[0].span]
    X = dense(block.X[:, columns if len(columns) <= _WIDEST else columns[:1]])
    table = np.column_stack([X, target])
    table /= np.maximum(np.nanmax(np.abs(table), axis=0), 1e-300)
    levels = 0
    if part is not None:
        table, levels = _within(table, block.latent[part].codes, seen)
    U, s, Vt = np.linalg.svd(table[seen, :-1], full_matrices=False)
    kept = s > _EXACT
    beta = (table[seen, -1] @ U[:, kept] / s[kept]) @ Vt[kept]
    residuals = table[:, -1] - table[:, :-1] @ beta
    spare = block.weights[seen].sum() >= kept.sum() + levels + 1
    # A censored row on the wrong side of η would have no probability without noise.
    stopped = (sides * residuals > _EXACT).any()
    return bool(spare and np.abs(residuals[seen]).max() < _EXACT and not stopped)


def _within(table: Array, codes: NDArray[np.int64], seen: NDArray[np.bool_]) -> tuple[Array, int]:
    """Each row less an uncensored one of its level, or NaN if there is none; and those levels."""
    levels, places = np.unique(codes[seen], return_index=True)
    anchors = np.full((codes.max() + 1, table.shape[1]), np.nan)
    anchors[levels] = table[seen][places]
    return table - anchors[codes], len(levels)


def _no_spread(problem: Problem, part: int | None) -> InputError:
    cause = "The terms fit every response exactly"
    if problem.moments.constant[-1]:
        cause = f"Every response is {problem.moments.low[-1]:g}"
    elif part is not None:
        name = next(term.name for term in problem.latent if term.part == part)
        cause = f"Within each level of {name} the responses are all equal, or are fitted exactly"
    elif problem.family.support.censored_by:
        cause = "The uncensored responses are all equal, or the terms fit them exactly"
    known = "".join(f", or pass {name}=<number>" for name in problem.optimised_parameters)
    return InputError(
        f"{cause}, so nothing shows how far they vary, and the density grows without bound. "
        f"Check the response{known}."
    )
