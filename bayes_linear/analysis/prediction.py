"""Predictions for new rows, in blocks, so that memory does not grow with rows × draws."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear import progress
from bayes_linear.analysis.cautions import may_be_heavy, too_heavy, warn_of_tail
from bayes_linear.analysis.diagnostics import tails
from bayes_linear.analysis.fitted import Axis, FittedModel
from bayes_linear.analysis.population import population_mean, to_read
from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.latent.choices import Choices, Groups
from bayes_linear.design.new_rows import new_rows
from bayes_linear.design.rows import Block
from bayes_linear.errors import InputError
from bayes_linear.families.noise import Noise
from bayes_linear.threads import across_cores


def tabulate(
    design: Design,
    data: Any,
    inputs: Mapping[str, Any],
    compute: Callable[[Block], Array],
    columns: Any,
    piece: int = 2**13,
    groups: Groups | Choices = "include",
    axis: Axis = Axis(),  # noqa: B008
) -> pd.DataFrame:
    """`compute` of the rows of `data`, on its index; NaN where a row is incomplete.

    It gives (rows, columns), or with an `axis` (rows, labels, columns).
    """
    parts, done = [], 0
    total = len(data) if isinstance(data, pd.DataFrame | np.ndarray) and data.ndim else None
    with progress.bar("Predicting", total) as report:
        for rows in new_rows(design, data, inputs, groups):
            block = rows.block
            values = np.empty((len(block), *[len(axis.labels)] * bool(axis.labels), len(columns)))
            results = across_cores(compute, list(block.split(piece)))
            for k, result in zip(range(0, len(block), piece), results, strict=True):
                values[k : k + piece] = result
                report(done := done + len(result))
            values[~rows.complete] = np.nan
            index = axis.within(block.index)
            parts.append(pd.DataFrame(values.reshape(-1, len(columns)), index, columns, copy=False))
    return pd.concat(parts)


def predict(
    fitted: FittedModel,
    data: Any,
    inputs: Mapping[str, Any],
    interval: float | None,
    kind: str,
    groups: Groups | Choices = "include",
) -> pd.DataFrame:
    if kind not in ("outcome", "mean"):
        raise InputError(f'kind must be "outcome" or "mean", not {kind!r}.')
    ends = [] if interval is None else tails(interval)
    columns = ["mean", "sd", "lower", "upper"][: 2 + len(ends)]
    # What is predicted of labels or of survival is a probability, which has no noise.
    with_noise = kind == "outcome" and not fitted.probability
    if with_noise and fitted.design.spec.errors:
        inputs = {**inputs, fitted.design.spec.support.scaled_by: None}
        _require_errors(fitted.design, data)
    heavy: list[tuple[Any, float]] = []
    compute = predictor(fitted, ends, with_noise, heavy)
    quick = fitted.problem.family.noise and fitted.linear and not ends and fitted.root is not None
    piece = fitted.linear_piece if quick else fitted.piece
    table = tabulate(fitted.design, data, inputs, compute, columns, piece, groups, fitted.axis)
    if heavy:
        warn_of_tail(f"the expected response in row {heavy[0][0]}", heavy[0][1])
    return table


def predict_population(
    fitted: FittedModel, data: Any, inputs: Mapping[str, Any], interval: float, groups: Choices
) -> pd.DataFrame:
    """The expected response of each row, where some `groups` are to be integrated over."""
    read, among = to_read(fitted, groups)

    def compute(rows: Block) -> Array:
        each = population_mean(fitted, among, rows)
        return np.array([each.mean(axis=-1), *np.quantile(each, tails(interval), axis=-1)]).T

    columns = ["mean", "lower", "upper"]
    return tabulate(fitted.design, data, inputs, compute, columns, fitted.piece, read, fitted.axis)


def predictor(
    fitted: FittedModel, ends: list[float], with_noise: bool, heavy: list[Any] | None = None
) -> Callable[[Block], Array]:
    """From rows to their mean, sd and quantiles at `ends`, along the last axis.

    Rows of new levels whose draws have no usable mean are added to `heavy`, with their medians.
    """
    if (noise := fitted.problem.family.noise) and fitted.linear:
        return _additive(fitted, noise, ends, with_noise)
    return partial(_general, fitted, ends, with_noise, heavy if may_be_heavy(fitted) else None)


def _require_errors(design: Design, data: Any) -> None:
    name = design.spec.errors
    if isinstance(data, pd.DataFrame) and name not in data:
        raise InputError(
            f"A new estimate's spread depends on its standard error, so the new rows need the "
            f'column {name!r}. For the true value that it estimates, pass kind="mean".'
        )


def _additive(
    fitted: FittedModel, noise: Noise, ends: list[float], with_noise: bool
) -> Callable[[Block], Array]:
    """The mean is linear in β, so only the quantiles need every draw."""
    problem, size = fitted.problem, len(fitted.beta)
    errors, variance = np.zeros(size), 0.0
    if with_noise:
        # Every row gets the same evenly spread errors, so a row's prediction depends on no other
        # row, and repeats exactly.
        shape = {name: fitted.scales[name] for name in noise.parameters}
        errors = fitted.scales["sigma"] * noise.spread_out(size, **shape)
        variance = np.mean(problem.family.variance(0.0, **fitted.scales))
        if not np.isfinite(variance):  # some draw has ν ≤ 2
            variance = errors.var()

    def compute(rows: Block) -> Array:
        spread = rows.known.get(rows.support.scaled_by, np.ones(len(rows)))
        if fitted.root is None or ends:
            eta = fitted.at(rows).eta
        if fitted.root is None:
            middle, sd = eta.mean(axis=1), eta.std(axis=1, ddof=size > 1)
        else:
            middle, sd = fitted.mean_eta(rows), fitted.sd_eta(rows)
        figures = [middle, np.sqrt(sd**2 + variance * spread**2)]
        if ends:
            figures += _quantiles(eta + (spread[:, None] * errors if rows.known else errors), ends)
        return np.column_stack(figures)

    return compute


def _general(
    fitted: FittedModel, ends: list[float], with_noise: bool, heavy: list[Any] | None, rows: Block
) -> Array:
    at, quantiles = fitted.at(rows), []
    each = np.array(at.mean())
    shape, each = each.shape[:-1], each.reshape(-1, each.shape[-1])
    mean = each.mean(axis=1)
    if heavy == [] and fitted.has_new_levels(rows):
        heavy += [(rows.index[k], np.median(each[k])) for k in np.flatnonzero(too_heavy(each))]
    if ends and with_noise:
        quantiles = list(at.quantiles(ends))
    elif ends:
        quantiles = _quantiles(each, ends)
    each -= mean[:, None]
    variance = np.vecdot(each, each) / max(each.shape[1] - 1, 1)
    if with_noise:
        variance += at.variance().mean(axis=-1)
    return np.reshape([mean, np.sqrt(variance), *quantiles], (-1, *shape)).T


def _quantiles(values: Array, ends: list[float]) -> list[Array]:
    """`np.quantile` along rows, by an in-place sort, which is several times faster."""
    values.sort(axis=1)
    last = values.shape[1] - 1
    places = [(int(p * last), p * last % 1) for p in ends]
    return [(1 - part) * values[:, k] + part * values[:, min(k + 1, last)] for k, part in places]


def classify(
    fitted: FittedModel, data: Any, inputs: Mapping[str, Any], threshold: float, groups: Groups
) -> pd.Series:
    labels = fitted.design.labels
    if labels is None:
        raise InputError("classify() is for logistic models, and others of labels. Use predict().")
    if not 0 <= require_number("threshold", threshold) <= 1:
        raise InputError(f"threshold is a probability between 0 and 1, not {threshold!r}.")
    if not fitted.levels:
        p = predict(fitted, data, inputs, None, "mean", groups)["mean"]
        p = (p >= threshold).where(p.notna())
    elif threshold != 0.5:
        raise InputError(
            "Among several levels the most probable is chosen, so leave threshold out."
        )
    else:

        def likeliest(rows: Block) -> Any:
            return fitted.at(rows).mean().mean(axis=-1).argmax(axis=0)[:, None]

        p = tabulate(fitted.design, data, inputs, likeliest, ["place"], fitted.piece, groups)[
            "place"
        ]
    chosen = np.array(labels, dtype=object)[np.nan_to_num(p.to_numpy(float)).astype(int)]
    chosen[p.isna().to_numpy()] = None
    return pd.Series(chosen, p.index, name=fitted.design.response).infer_objects()
