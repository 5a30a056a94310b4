"""Predictions for new rows, in blocks, so that memory does not grow with rows × draws."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear import progress
from bayes_linear.analysis.diagnostics import tails
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.new_rows import new_rows
from bayes_linear.design.rows import Block
from bayes_linear.errors import InputError
from bayes_linear.families.noise import Noise
from bayes_linear.problem.qr import triangle
from bayes_linear.threads import across_cores


def tabulate(
    design: Design,
    data: Any,
    inputs: Mapping[str, Any],
    compute: Callable[[Block], Array],
    columns: Any,
    piece: int = 2**13,
    groups: str = "include",
) -> pd.DataFrame:
    """`compute` of the rows of `data`, on its index; NaN where a row is incomplete."""
    parts, done = [], 0
    total = len(data) if isinstance(data, pd.DataFrame | np.ndarray) and data.ndim else None
    with progress.bar("Predicting", total) as report:
        for rows in new_rows(design, data, inputs, groups):
            block = rows.block
            values = np.empty((len(block), len(columns)))
            results = across_cores(compute, list(block.split(piece)))
            for k, result in zip(range(0, len(block), piece), results, strict=True):
                values[k : k + piece] = result
                report(done := done + len(result))
            values[~rows.complete] = np.nan
            parts.append(pd.DataFrame(values, block.index, columns, copy=False))
    return pd.concat(parts)


def predict(
    fitted: FittedModel,
    data: Any,
    inputs: Mapping[str, Any],
    interval: float | None,
    kind: str,
    groups: str = "include",
) -> pd.DataFrame:
    if kind not in ("outcome", "mean"):
        raise InputError(f'kind must be "outcome" or "mean", not {kind!r}.')
    ends = [] if interval is None else tails(interval)
    columns = ["mean", "sd", "lower", "upper"][: 2 + len(ends)]
    # What is predicted of a proportion is its probability, which has no noise.
    with_noise = kind == "outcome" and fitted.kind != "proportion"
    if with_noise and "se" in fitted.design.spec.inputs:
        inputs = {**inputs, "se": None}
        _require_errors(fitted.design, data)
    if noise := fitted.problem.family.noise:
        compute = _additive(fitted, noise, ends, with_noise)
    else:
        compute = partial(_general, fitted, ends, with_noise)
    piece = 2**13 if noise and not ends and not fitted.problem.groups else fitted.piece
    return tabulate(fitted.design, data, inputs, compute, columns, piece, groups)


def _require_errors(design: Design, data: Any) -> None:
    name = design.spec.named["se"]
    if isinstance(data, pd.DataFrame) and name not in data:
        raise InputError(
            f"A new estimate's spread depends on its standard error, so the new rows need the "
            f'column {name!r}. For the true value that it estimates, pass kind="mean".'
        )


def _additive(
    fitted: FittedModel, noise: Noise, ends: list[float], with_noise: bool
) -> Callable[[Block], Array]:
    """The mean is linear in β, so only the quantiles need every draw."""
    problem, size, mean = fitted.problem, len(fitted.beta), fitted.beta.mean(axis=0)
    root = triangle((fitted.beta - mean) / np.sqrt(max(size - 1, 1)))
    errors, variance = np.zeros(size), 0.0
    if with_noise:
        # Every row gets the same evenly spread errors, so a row's prediction depends on no other
        # row, and repeats exactly.
        spread = (np.random.default_rng(0).permutation(size) + 0.5) / size
        shape = {name: fitted.scales[name] for name in noise.parameters}
        errors = fitted.scales["sigma"] * noise.quantile(spread, **shape)
        variance = np.mean(problem.family.variance(0.0, **fitted.scales))
        if not np.isfinite(variance):  # some draw has ν ≤ 2
            variance = errors.var()

    def compute(rows: Block) -> Array:
        spread = rows.known.get("se", np.ones(len(rows)))
        if problem.groups:  # whose effects are too many for a root of their covariance
            eta = fitted.at(rows).eta
            middle = eta.mean(axis=1)
            doubt = (eta - middle[:, None]) / np.sqrt(max(size - 1, 1))
        else:
            middle, doubt = problem.eta(rows, mean), problem.eta(rows, root, offset=False)
            eta = fitted.at(rows).eta if ends else doubt
        figures = [middle, np.sqrt(np.vecdot(doubt, doubt) + variance * spread**2)]
        if ends:
            figures += _quantiles(eta + (spread[:, None] * errors if rows.known else errors), ends)
        return np.column_stack(figures)

    return compute


def _general(fitted: FittedModel, ends: list[float], with_noise: bool, rows: Block) -> Array:
    at, quantiles = fitted.at(rows), []
    each = np.array(at.mean())
    mean = each.mean(axis=1)
    if ends and with_noise:
        quantiles = list(fitted.problem.family.quantiles(ends, at.eta, **fitted.scales))
    elif ends:
        quantiles = _quantiles(each, ends)
    each -= mean[:, None]
    variance = np.vecdot(each, each) / max(each.shape[1] - 1, 1)
    if with_noise:
        variance += at.variance().mean(axis=-1)
    return np.column_stack([mean, np.sqrt(variance), *quantiles])


def _quantiles(values: Array, ends: list[float]) -> list[Array]:
    """`np.quantile` along rows, by an in-place sort, which is several times faster."""
    values.sort(axis=1)
    last = values.shape[1] - 1
    places = [(int(p * last), p * last % 1) for p in ends]
    return [(1 - part) * values[:, k] + part * values[:, min(k + 1, last)] for k, part in places]


def classify(
    fitted: FittedModel, data: Any, inputs: Mapping[str, Any], threshold: float, groups: str
) -> pd.Series:
    labels = fitted.design.labels
    if labels is None:
        raise InputError("classify() is for logistic models of two labels. Use predict().")
    if not 0 <= require_number("threshold", threshold) <= 1:
        raise InputError(f"threshold is a probability between 0 and 1, not {threshold!r}.")
    p = predict(fitted, data, inputs, None, "mean", groups)["mean"]
    chosen = np.array(labels, dtype=object)[(p >= threshold).to_numpy(int)]
    chosen[p.isna().to_numpy()] = None
    return pd.Series(chosen, p.index, name=fitted.design.response).infer_objects()
