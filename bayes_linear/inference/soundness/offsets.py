"""Refusing an exposure that stands where its logarithm should, as in offset(days).

Under a log link, an offset o multiplies the mean by exp(o), and an exposure multiplies it by o. The
error is given only where o cannot be a logarithm, or where the rows plainly side with the second.

For that, two quasi-Poisson regressions of the response y on the model's columns X are compared, one
with o as its offset and one with log o. They need only the mean to be right, so they serve every
family with a log link. They run on a sample of the rows, before the model itself is built.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.modes.ascent import Step, ascend
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.formula.expressions import Operation, columns_in, walk
from bayes_linear.inputs.formula.spec import quoted
from bayes_linear.model.families.base import Family

_LOG_UNITS = "log mean", "log hazard", "log time"
_WIDEST = 50.0  # range of a logarithm: no exposure is 5e21 times another
_DECISIVE = 20.0  # a gain in scaled deviance, which is a likelihood ratio of e¹⁰
_PROPORTIONAL = 0.5, 1.5  # the powers of o that are nearer to 1 than to 0 or 2

# The most that is fitted, which takes well under a second.
_MOST_CELLS = 1_000_000
_MOST_ROWS = 20_000
_MOST_COLUMNS = 300

# Relative tolerances for a whole number: as it was given, and from a logarithm of seven figures.
_AS_GIVEN = 1e-12
_FROM_LOGARITHM = 1e-6

# For the fits, in which the log likelihood is divided by the total count.
_TOLERANCE = 1e-4  # of Newton's decrement, whose square is twice what is left to gain
_UNCONVERGED = 1e-6  # a gain in deviance that could come from the fits' errors alone
_MOST_STEPS = 100  # a guard
_DAMPING = 1e-10  # on the curvature's diagonal, for columns that the cells or zero counts hide
_LEAST_ETA = -500  # below the largest, so that no cell's total underflows


def require_logarithm(design: Design, rows: Rows, family: Family) -> None:
    """For a family whose linear predictor is the logarithm of a mean, a hazard or a time."""
    spec = design.spec
    without_log = [
        factor
        for factor in spec.terms.offsets
        if not any(isinstance(node, Operation) and "log" in node.name for node in walk(factor.node))
    ]
    if family.units not in _LOG_UNITS or not (without_log or "offset" in spec.arrays):
        return
    count = min(rows.n, _MOST_ROWS, _MOST_CELLS // rows.d)
    sample = rows.take(np.linspace(0, rows.n - 1, count).astype(np.intp))
    offset = sample.offset
    if (
        offset.min() < 0 or np.ptp(offset) == 0
    ):  # no exposure is negative, and a constant is harmless
        return

    if np.ptp(offset) > _WIDEST:
        why = "which no logarithm does"
    elif family.support.censored_by:  # so that y's mean is not the model's
        return
    elif _follows_exposure(design, sample[np.flatnonzero(offset > 0)]):
        why = f"and {design.response} rises in proportion to it, not to its exponential"
    else:
        return
    column = next((name for factor in without_log for name in columns_in(factor.node)), None)
    raise _exposure_as_offset(family, column, offset, why)


def _exposure_as_offset(family: Family, column: str | None, offset: Array, why: str) -> InputError:
    if column:
        subject = f"The offset, from column {column!r},"
        argument = f'exposure="{column}"'
        advice = f"offset(log({quoted(column)})) in the formula"
    else:
        subject = "The offset"
        argument = "exposure="
        advice = "offset=np.log(...)"
    if family.support.counts:
        advice = f"{argument}, or {advice}"
    return InputError(
        f"{subject} runs from {offset.min():g} to {offset.max():g}, {why}. An offset is added to "
        f"the {family.units} as it stands. For an exposure, such as a time at risk, write {advice} "
        "in its place."
    )


def _follows_exposure(design: Design, block: Block) -> bool:
    """Whether log o is decisively the better offset, for rows whose o is positive."""
    o = block.offset
    y = block.observed
    w = block.observations
    columns = design.formulas[""][1]
    if not (w @ y > 0) or columns.stop > min(_MOST_COLUMNS, len(y) - 3):
        return False
    if _are_whole(np.exp(o), _FROM_LOGARITHM):  # so these are the logarithms of counts
        return False
    X = _orthogonal_columns(block.dense().X[:, columns])
    log_o = np.log(o) - np.log(o).mean()

    # Logarithms are not whole numbers. Of any other o more is asked: that within the levels of the
    # latent terms, y grows about as o¹. A rightful offset that y follows loosely is no exposure.
    one_cell = np.zeros(len(y), np.intp)
    if _are_whole(o, _AS_GIVEN):
        regression = _Poisson(y, w, one_cell)
    else:
        levels = np.column_stack([one_cell, *(part.codes for part in block.latent)])
        regression = _Poisson(y, w, np.unique(levels, axis=0, return_inverse=True)[1])
        power = regression.fit(np.column_stack([X, log_o]), np.zeros(len(y))).beta[-1]
        if not _PROPORTIONAL[0] < power < _PROPORTIONAL[1]:
            return False

    as_given = regression.fit(X, o)
    as_exposure = regression.fit(X, log_o)
    freedom = max(len(y) - X.shape[1] - regression.cells.max() - 1, 1)
    dispersion = w @ ((y - as_exposure.mean) ** 2 / as_exposure.mean) / freedom  # Pearson's
    gain = 2 * (as_exposure.log_likelihood - as_given.log_likelihood)
    return bool(gain > _DECISIVE * dispersion / (w @ y) + _UNCONVERGED)


def _are_whole(x: Array, tolerance: float) -> bool:
    """Large numbers are whole to any relative tolerance, so they are left out."""
    small = x[x * tolerance < 0.01]
    return len(small) > 0 and np.allclose(small, small.round(), rtol=tolerance, atol=0)


def _orthogonal_columns(X: Array) -> Array:
    """Centred columns with the same span, each with a mean square of 1."""
    from scipy.linalg import orth

    centred = X - X.mean(axis=0)
    return orth(centred / np.maximum(np.abs(centred).max(axis=0), 1e-300)) * np.sqrt(len(X))


class _Fit(NamedTuple):
    log_likelihood: float  # up to a constant, and divided by the total count
    beta: Array
    mean: Array


@dataclass(frozen=True, eq=False)
class _Poisson:
    """Poisson regressions of y, with the weights w and an intercept for each of the rows' cells.

    The intercepts are maximised out: at their best, each cell's means sum to its counts. The
    curvature in β is then that of the columns less their weighted means within each cell.
    """

    y: Array
    w: Array
    cells: NDArray[np.intp]

    def fit(self, X: Array, offset: Array) -> _Fit:
        shares = self.w * self.y / (self.w @ self.y)  # of the total count

        def expand(beta: Array) -> tuple[float, _Fit]:
            mean = self._mean(X @ beta + offset)
            fit = _Fit(float(shares @ np.log(mean)), beta, mean)
            return fit.log_likelihood, fit

        def step_from(fit: _Fit) -> Step:
            weight = self.w * fit.mean / (self.w @ self.y)
            gradient = (shares - weight) @ X
            within = self._within_cells(X, weight)
            curvature = (within.T * weight) @ within + _DAMPING * np.eye(X.shape[1])
            step = np.linalg.solve(curvature, gradient)
            return Step(float(np.sqrt(abs(gradient @ step))), lambda share: fit.beta + share * step)

        # It starts with the columns cancelling what they can of the offset.
        start = np.linalg.lstsq(X, offset.mean() - offset)[0]
        return ascend(expand, step_from, start, _TOLERANCE, most=_MOST_STEPS).expansion

    def _mean(self, eta: Array) -> Array:
        rate = np.exp(np.maximum(eta - eta.max(), _LEAST_ETA))
        counts = np.bincount(self.cells, self.w * self.y)
        expected = np.bincount(self.cells, self.w * rate)
        return rate * (counts / expected)[self.cells] + 1e-300

    def _within_cells(self, X: Array, weight: Array) -> Array:
        totals = np.maximum(np.bincount(self.cells, weight), 1e-300)
        sums = np.zeros((len(totals), X.shape[1]))
        np.add.at(sums, self.cells, weight[:, None] * X)
        return X - (sums / totals[:, None])[self.cells]
