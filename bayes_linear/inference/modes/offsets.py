"""Refusing an exposure that stands where its logarithm should, as in offset(days).

An offset o multiplies the mean by exp(o), and an exposure multiplies it by o. The error is given
only where o cannot be a logarithm, or where the rows plainly side with the second.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.formula.expressions import Operation, columns_in, walk
from bayes_linear.inputs.formula.spec import quoted
from bayes_linear.model.families.base import Family

_WIDEST = 50.0  # range of a logarithm: no exposure is 5e21 times another
_DECISIVE = 20.0  # a gain in scaled deviance, which is a likelihood ratio of e¹⁰
_CELLS, _ROWS, _COLUMNS = 1_000_000, 20_000, 300  # what is fitted in well under a second


def require_logarithm(design: Design, rows: Rows, family: Family) -> None:
    """For a family whose η is the logarithm of a mean, a hazard or a time."""
    spec = design.spec
    plain = [
        factor
        for factor in spec.terms.offsets
        if not any(isinstance(x, Operation) and "log" in x.name for x in walk(factor.node))
    ]
    logged = family.units in ("log mean", "log hazard", "log time")
    if not logged or not (plain or "offset" in spec.arrays):
        return
    count = min(rows.n, _ROWS, _CELLS // rows.d)
    block = rows.take(np.linspace(0, rows.n - 1, count).astype(np.intp))
    if (offset := block.offset).min() < 0 or np.ptp(offset) == 0:
        return
    if np.ptp(offset) > _WIDEST:
        why = "which no logarithm does"
    elif not family.support.censored_by and _follows_exposure(
        design, block[(offset > 0).nonzero()[0]]
    ):
        why = f"and {design.response} rises in proportion to it, not to its exponential"
    else:
        return
    column = next((name for factor in plain for name in columns_in(factor.node)), None)
    advice = f"offset(log({quoted(column)})) in the formula" if column else "offset=np.log(...)"
    if family.support.counts:
        advice = f'exposure="{column}", or {advice}' if column else f"exposure=, or {advice}"
    raise InputError(
        f"The offset{f', from column {column!r},' if column else ''} runs from {offset.min():g} to "
        f"{offset.max():g}, {why}. An offset is added to the {family.units} as it stands. For an "
        f"exposure, such as a time at risk, write {advice} in its place."
    )


def _follows_exposure(design: Design, block: Block) -> bool:
    """Compare quasi-Poisson regressions on the model's columns, with o and log o as the offset."""
    from scipy.linalg import orth

    o, y, w = block.offset, block.observed, block.observations
    columns = design.formulas[""][1]
    if not y.any() or columns.stop > min(_COLUMNS, len(y) - 3):
        return False
    if _are_whole(np.exp(o), 1e-6):  # so these are the logarithms of counts
        return False
    X = block.dense().X[:, columns]
    X = X - X.mean(axis=0)
    X = orth(X / np.maximum(np.abs(X).max(axis=0), 1e-300)) * np.sqrt(len(y))
    log_o = np.log(o) - np.log(o).mean()

    # Logarithms are not whole numbers. Of others, ask more: that within the levels of the latent
    # terms y grows about as o¹. A rightful offset that y follows loosely is no exposure.
    cells = np.zeros(len(y), np.intp)
    if not (whole := _are_whole(o, 1e-12)):
        codes = np.column_stack([cells, *(part.codes for part in block.latent)])
        cells = np.unique(codes, axis=0, return_inverse=True)[1]
    fit = partial(_fit, y, w, cells)
    if not (whole or 0.5 < fit(np.column_stack([X, log_o]), 0.0)[1][-1] < 1.5):
        return False
    (as_given, _, _), (as_exposure, _, mean) = fit(X, o), fit(X, log_o)
    spare = max(len(y) - X.shape[1] - cells.max() - 1, 1)
    dispersion = w @ ((y - mean) ** 2 / mean) / spare
    unconverged = 1e-6 * w @ y
    return bool(2 * (as_exposure - as_given) > _DECISIVE * dispersion + unconverged)


def _are_whole(x: Array, tolerance: float) -> bool:
    """Large numbers are whole to any relative tolerance, so they show nothing."""
    small = x[x < 0.01 / tolerance]
    return bool(len(small)) and np.allclose(small, small.round(), rtol=tolerance, atol=0)


def _fit(
    y: Array, w: Array, cells: NDArray[np.intp], X: Array, offset: Array | float
) -> tuple[float, Array, Array]:
    """A Poisson regression's highest log likelihood, up to a constant; its β; and its means.

    Each cell has an intercept, which is maximised out: the means of a cell sum to its counts.
    """
    from scipy.optimize import minimize

    totals = np.bincount(cells, w * y)

    def mean(beta: Array) -> Array:
        eta = X @ beta + offset
        rate = np.exp(np.maximum(eta - eta.max(), -500))
        return rate * (totals / np.bincount(cells, w * rate))[cells] + 1e-300

    def loss(beta: Array) -> tuple[float, Array]:
        mu = mean(beta)
        return -float((w * y) @ np.log(mu) / totals.sum()), (w * (mu - y)) @ X / totals.sum()

    beta = np.zeros(X.shape[1])
    if len(beta):
        beta = minimize(loss, beta, jac=True, method="L-BFGS-B", tol=1e-12).x
    return -totals.sum() * loss(beta)[0], beta, mean(beta)
