"""Predictions for new rows, in blocks, so that memory does not grow with rows × draws."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear import progress
from bayes_linear.analysis.diagnostics import tails
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.errors import InputError
from bayes_linear.noise import AdditiveNoise
from bayes_linear.problem.qr import triangle
from bayes_linear.threads import across_cores


def tabulate(
    design: Design,
    data: Any,
    offset: Any,
    compute: Callable[[Array, Array], Array],
    columns: Any,
    piece: int = 2**13,
) -> pd.DataFrame:
    """`compute(X, offset)` for the rows of `data`, on its index; NaN where a row is incomplete."""
    parts, done = [], 0
    total = len(data) if isinstance(data, pd.DataFrame | np.ndarray) and data.ndim else None
    with progress.bar("Predicting", total) as report:
        for rows in design.predictors(data, offset):
            values, starts = np.empty((len(rows.X), len(columns))), range(0, len(rows.X), piece)
            pieces = [(rows.X[k : k + piece], rows.offset[k : k + piece]) for k in starts]
            for k, result in zip(starts, across_cores(lambda p: compute(*p), pieces), strict=True):
                values[k : k + piece] = result
                report(done := done + len(result))
            values[~rows.complete] = np.nan
            parts.append(pd.DataFrame(values, rows.index, columns, copy=False))
    return pd.concat(parts)


def predict(
    fitted: FittedModel, data: Any, offset: Any, interval: float | None, kind: str
) -> pd.DataFrame:
    if kind not in ("outcome", "mean"):
        raise InputError(f'kind must be "outcome" or "mean", not {kind!r}.')
    ends = [] if interval is None else tails(interval)
    columns = ["mean", "sd", "lower", "upper"][: 2 + len(ends)]
    if isinstance(fitted.problem.noise, AdditiveNoise):
        compute = _linear(fitted, fitted.problem.noise, ends, with_noise=kind == "outcome")
        piece = fitted.piece if ends else 2**13
    else:
        compute, piece = _logistic(fitted, ends), fitted.piece
    return tabulate(fitted.design, data, offset, compute, columns, piece)


def _linear(
    fitted: FittedModel, noise: AdditiveNoise, ends: list[float], *, with_noise: bool
) -> Callable[[Array, Array], Array]:
    size, mean = len(fitted.beta), fitted.beta.mean(axis=0)
    root = triangle((fitted.beta - mean) / np.sqrt(max(size - 1, 1)))
    errors, variance = np.zeros(size), 0.0
    if with_noise:
        # Every row gets the same evenly spread errors, so a row's prediction depends on no other
        # row, and repeats exactly.
        spread = (np.random.default_rng(0).permutation(size) + 0.5) / size
        errors = fitted.sigma * noise.quantile(spread, fitted.nu)
        variance = np.mean(fitted.sigma**2 * noise.variance(fitted.nu))
        if not np.isfinite(variance):  # some draw has ν ≤ 2
            variance = errors.var()

    def compute(X: Array, offset: Array) -> Array:
        figures = [X @ mean + offset, np.sqrt(((X @ root.T) ** 2).sum(axis=1) + variance)]
        if ends:
            figures += _quantiles(fitted.eta(X, offset) + errors, ends)
        return np.column_stack(figures)

    return compute


def _logistic(fitted: FittedModel, ends: list[float]) -> Callable[[Array, Array], Array]:
    def compute(X: Array, offset: Array) -> Array:
        p = fitted.mean(X, offset)
        mean = p.mean(axis=1)
        quantiles = _quantiles(p, ends) if ends else []
        p -= mean[:, None]
        sd = np.sqrt(np.einsum("ij,ij->i", p, p) / max(p.shape[1] - 1, 1))
        return np.column_stack([mean, sd, *quantiles])

    return compute


def _quantiles(values: Array, ends: list[float]) -> list[Array]:
    """`np.quantile` along rows, by an in-place sort, which is several times faster."""
    values.sort(axis=1)
    last = values.shape[1] - 1
    places = [(int(p * last), p * last % 1) for p in ends]
    return [(1 - part) * values[:, k] + part * values[:, min(k + 1, last)] for k, part in places]


def classify(fitted: FittedModel, data: Any, offset: Any, threshold: float) -> pd.Series:
    labels = fitted.design.labels
    if labels is None:
        raise InputError("classify() is for logistic models. Use predict() for a linear one.")
    if not 0 <= require_number("threshold", threshold) <= 1:
        raise InputError(f"threshold is a probability between 0 and 1, not {threshold!r}.")
    p = predict(fitted, data, offset, None, "mean")["mean"]
    chosen = np.array(labels, dtype=object)[(p >= threshold).to_numpy(int)]
    chosen[p.isna().to_numpy()] = None
    return pd.Series(chosen, p.index, name=fitted.design.response).infer_objects()
