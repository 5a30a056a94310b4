"""Refusing responses that leave the noise nothing, as when all are equal.

Suppose that some linear predictor η fits all n rows exactly, with r free coefficients. Near a
dispersion of σ = 0 the posterior then goes as σ^(r − n), which has no integral if a row is to
spare. A search for the mode would follow it down.

Additive noise is tested on its QR triangle, in `requirements.py`. This is for the other families.
Each says which η would fit a row exactly, and least squares says whether the columns can give that.
They are tried alone, and then with an intercept for each level of each group.

Where the responses are intervals, the same holds of an η that lies in them all. The likelihood is
then highest at σ = 0, and only its prior would say what σ is. A linear programme finds such an η.
"""

from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.model.problem import Problem
from bayes_linear.model.terms.latent import LatentTerm

_ROUNDING = 1e-10  # a residual or a singular value that is only rounding, where columns reach 1
_SPARE_ROWS = 50  # in the first look, beyond twice the columns. So few clear nearly every table
_MOST_COLUMNS = 500  # with more, least squares is slow, and only the intercept is tried
_SLACK = 1e-6  # by which η may miss an interval, in their range. Ten times the solver's tolerance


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
    if len(problem.coefficients.predictors) > 1 and family.support.conditions:
        return  # Each cause has an η of its own, and the others' events censor it.
    first_block = next(problem.rows.blocks())
    for group in (None, *_groups_with_intercepts(problem)):
        if not _fits_exactly(problem, _first_look(problem, first_block, group), group):
            continue
        every_row = problem.rows.load("Testing responses that seem all alike")
        if _fits_exactly(problem, every_row, group):
            raise _no_spread(problem, group)
    if not (family.support.ended_by and _has_few_exact_rows(problem, first_block)):
        return
    if _lies_in_every_interval(problem, first_block) and (
        len(first_block) == problem.rows.n
        or _lies_in_every_interval(problem, problem.rows.load("Testing intervals that overlap"))
    ):
        raise InputError(
            "The terms can fit every row's interval exactly, as when all the intervals share a "
            "value. So nothing shows how far the responses vary. Check them, or pass "
            "sigma=<number>."
        )


def _has_few_exact_rows(problem: Problem, block: Block) -> bool:
    """Too few for least squares to have decided, and not only because the rest are censored."""
    low, high = block.support.ends(block.y, **block.known)
    exact = int(np.count_nonzero(low == high))
    return exact == 0 or (exact <= problem.d and bool((high - low < np.inf).sum() > exact))


def _lies_in_every_interval(problem: Problem, block: Block) -> bool:
    """Whether some η does, ends included.

    The programme starts with a few of the rows, and takes on those that its answer misses.
    """
    from scipy.optimize import linprog

    assert isinstance(problem.family, CanFitExactly)
    ends = block.support.ends(block.y, **block.known)
    low, high = (problem.family.exact_eta(end) - block.offset for end in ends)
    X = dense(block.X[:, _columns(problem)])
    X = X / np.maximum(np.abs(X).max(axis=0), 1e-300)
    # The constraints are A·β ≤ b, one for each end that is finite.
    b = np.append(high, -low)
    A, b = np.vstack([X, -X])[np.isfinite(b)], b[np.isfinite(b)]
    b = b / (np.ptp(np.abs(b)) or 1) + _SLACK
    batch = 2 * X.shape[1] + _SPARE_ROWS
    taken = np.arange(0, len(b), max(len(b) // batch, 1))
    while True:
        found = linprog(np.zeros(X.shape[1]), A[taken], b[taken], bounds=(None, None))
        if not found.success:
            return False
        misses = A @ found.x - b
        misses[taken] = 0
        if misses.max() < _SLACK:
            return True
        taken = np.union1d(taken, np.argsort(misses)[-batch:])


def _columns(problem: Problem) -> NDArray[np.intp]:
    """Of the design, that the first output takes."""
    columns = problem.coefficients.columns[problem.coefficients.predictors[0].span]
    return columns[:1] if len(columns) > _MOST_COLUMNS else columns


def _groups_with_intercepts(problem: Problem) -> list[LatentTerm]:
    """Those with independent levels, in the first output of η."""
    terms = [problem.latent[k] for k in problem.grouped]
    return [t for t in terms if "Intercept" in t.columns and t.output == 0 and not t.linked]


def _first_look(problem: Problem, block: Block, group: LatentTerm | None) -> Block:
    """A few uncensored rows: spread over the block, or those of a group's first levels."""
    uncensored = np.flatnonzero(block.support.is_exact(block.y, **block.known))
    count = 2 * min(problem.d, _MOST_COLUMNS) + _SPARE_ROWS
    if group is None:
        stride = max(len(uncensored) // count, 1)
        return block[uncensored[::stride]]
    by_level = np.argsort(block.latent[group.part].codes[uncensored])
    return block[uncensored[by_level[:count]]]


def _fits_exactly(problem: Problem, block: Block, group: LatentTerm | None) -> bool:
    """By the first output's columns and any group's intercepts, with a row to spare."""
    assert isinstance(problem.family, CanFitExactly)
    ends = block.support.ends(block.y, **block.known)
    low, high = (problem.family.exact_eta(end) - block.offset for end in ends)
    observed = low == high  # which is false of a row that says nothing, as its ends are NaN
    target = np.where(observed, low, 0)
    if not observed.any():
        return False

    table = np.column_stack([dense(block.X[:, _columns(problem)]), target])
    sizes = np.maximum(np.abs(table).max(axis=0), 1e-300)
    table /= sizes
    levels = 0
    if group is not None:
        table, levels = _within_levels(table, block.latent[group.part].codes, observed)
    X = table[:, :-1]
    y = table[:, -1]

    U, s, Vt = np.linalg.svd(X[observed], full_matrices=False)
    kept = s > _ROUNDING
    beta = (y[observed] @ U[:, kept] / s[kept]) @ Vt[kept]
    residuals = y - X @ beta
    exact = np.abs(residuals[observed]).max() < _ROUNDING
    row_to_spare = block.weights[observed].sum() >= kept.sum() + levels + 1
    # A censored row whose interval does not hold η would have no probability without noise.
    eta = target / sizes[-1] - residuals
    needs_noise = ((eta < low / sizes[-1] - _ROUNDING) | (eta > high / sizes[-1] + _ROUNDING)).any()
    return bool(exact and row_to_spare and not needs_noise)


def _within_levels(
    table: Array, codes: NDArray[np.int64], observed: NDArray[np.bool_]
) -> tuple[Array, int]:
    """Each row less an observed row of its level, which takes out the level's intercept.

    A level with no observed row becomes NaN. With the table comes the number of the other levels.
    """
    levels, firsts = np.unique(codes[observed], return_index=True)
    anchors = np.full((codes.max() + 1, table.shape[1]), np.nan)
    anchors[levels] = table[observed][firsts]
    return table - anchors[codes], len(levels)


def _no_spread(problem: Problem, group: LatentTerm | None) -> InputError:
    if problem.moments.constant[-1]:
        cause = f"Every response is {problem.moments.low[-1]:g}"
    elif group is not None:
        cause = (
            f"Within each level of {group.name} the responses are all equal, or are fitted exactly"
        )
    elif problem.family.support.censored_by:
        cause = "The uncensored responses are all equal, or the terms fit them exactly"
    else:
        cause = "The terms fit every response exactly"
    remedies = "".join(f", or pass {name}=<number>" for name in problem.optimised_parameters)
    return InputError(
        f"{cause}, so nothing shows how far they vary, and the density grows without bound. "
        f"Check the response{remedies}."
    )
