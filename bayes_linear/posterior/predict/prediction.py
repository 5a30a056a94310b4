"""Predictions for new rows, in blocks, so that memory does not grow with rows × draws."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.new_rows import new_rows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.noise import Noise, additive_noise
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.diagnose.far_tail import may_be_heavy, swayed
from bayes_linear.posterior.fitted import Axis, FittedModel
from bayes_linear.posterior.predict.population import population_mean, to_read
from bayes_linear.posterior.predict.probes import Probes, require_even_spread
from bayes_linear.runtime import progress
from bayes_linear.runtime.memory import require_memory
from bayes_linear.runtime.threads import across_cores

_NO_VARIANCE = 0.05  # the share of draws whose noise has none, beyond which a prediction has no sd


def tabulate(
    design: Design,
    data: Any,
    inputs: Mapping[str, Any],
    compute: Callable[[Block], Array],
    columns: Any,
    piece: int = 2**13,
    groups: Groups | Choices = "include",
    axis: Axis = Axis(),  # noqa: B008
    look: Callable[[Block], None] = lambda _: None,
) -> pd.DataFrame:
    """`compute` of the rows of `data`, on its index; NaN where a row is incomplete.

    It gives (rows, columns), or with an `axis` (rows, labels, columns). Each block's
    complete rows are first given to `look`.
    """
    parts, done = [], 0
    total = len(data) if isinstance(data, pd.DataFrame | np.ndarray) and data.ndim else None
    with progress.bar("Predicting", total) as report:
        for rows in new_rows(design, data, inputs, groups):
            block = rows.block
            _require_room(total or done + len(block), done, len(columns), axis)
            look(block if rows.complete.all() else block[np.flatnonzero(rows.complete)])
            values = np.empty((len(block), *[len(axis.labels)] * bool(axis.labels), len(columns)))
            results = across_cores(compute, list(block.split(piece)))
            for k, result in zip(range(0, len(block), piece), results, strict=True):
                values[k : k + piece] = result
                report(done := done + len(result))
            values[~rows.complete] = np.nan
            index = axis.within(block.index)
            parts.append(pd.DataFrame(values.reshape(-1, len(columns)), index, columns, copy=False))
    return pd.concat(parts)


def _require_room(rows: int, done: int, columns: int, axis: Axis) -> None:
    """For a table of so many `rows`, of which some are `done` and so have their memory already.

    Its pieces and their join are held together. A line has 8 bytes for a figure, and about 24 for
    its part of the index while that is made.
    """
    lines = max(len(axis.labels), 1)
    if (needed := (2 * rows - done) * lines * (8 * columns + 24)) > 1e8:
        each = f" at {lines:,} {axis.name}s" * bool(axis.labels)
        advice = f"Predict fewer rows{f' or {axis.name}s' * (axis.name == 'time')} at a time."
        require_memory(needed, f"A prediction of {rows:,} rows{each}", advice)


def predict(
    fitted: FittedModel,
    data: Any,
    inputs: Mapping[str, Any],
    interval: float | None,
    kind: str,
    groups: Groups | Choices = "include",
) -> pd.DataFrame:
    """With a `median` too, if some row has a new level or lacks a moment."""
    if kind not in ("outcome", "mean"):
        raise InputError(f'kind must be "outcome" or "mean", not {kind!r}.')
    ends = [] if interval is None else tails(interval)
    if judged := bool(fitted.problem.grouped or fitted.inverse):  # which may have no mean
        ends = [*ends, 0.5] if ends else []
    columns = ["mean", "sd", "lower", "upper", "median"][: 2 + len(ends)]
    # What is predicted of labels or of survival is a probability, which has no noise.
    with_noise = kind == "outcome" and not fitted.probability
    if with_noise and fitted.design.spec.errors:
        inputs = {**inputs, fitted.design.spec.support.scaled_by: None}
        _require_errors(fitted.design, data)
    probes = Probes.of(fitted, fitted.problem.grouped) if judged and may_be_heavy(fitted) else None
    compute = predictor(fitted, ends, with_noise, probes)
    quick = (
        additive_noise(fitted.problem.family)
        and fitted.linear
        and not ends
        and fitted.root is not None
    )
    piece = fitted.linear_piece if quick else fitted.piece
    new: list[bool] = []

    def look(rows: Block) -> None:
        require_even_spread(fitted, rows)
        new.append(fitted.new_levels(rows).any())

    table = tabulate(
        fitted.design, data, inputs, compute, columns, piece, groups, fitted.axis, look
    )
    if "median" in table and not any(new) and table["sd"].count() == table["median"].count():
        del table["median"]
    return table


def predict_population(
    fitted: FittedModel, data: Any, inputs: Mapping[str, Any], interval: float, groups: Choices
) -> pd.DataFrame:
    """The expected response of each row, where some `groups` are to be integrated over."""
    read, among = to_read(fitted, groups)

    def compute(rows: Block) -> Array:
        each = population_mean(fitted, among, rows)
        return np.quantile(each, [0.5, *tails(interval)], axis=-1).T

    columns = ["median", "lower", "upper"]
    design, look = fitted.design, partial(require_even_spread, fitted)
    return tabulate(design, data, inputs, compute, columns, fitted.piece, read, fitted.axis, look)


def predictor(
    fitted: FittedModel, ends: list[float], with_noise: bool, probes: Probes | None = None
) -> Callable[[Block], Array]:
    """From rows to their mean, sd and quantiles at `ends`, along the last axis.

    With `probes`, a mean or an sd that the posterior lacks is NaN.
    """
    if (noise := additive_noise(fitted.problem.family)) and fitted.linear:
        return _additive(fitted, noise, ends, with_noise)
    return partial(_general, fitted, ends, with_noise, probes)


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
        each = problem.family.variance(0.0, **fitted.scales)
        if not np.isfinite(variance := np.mean(each)):  # some draw has ν ≤ 2
            variance = np.nan if np.mean(np.isinf(each)) > _NO_VARIANCE else errors.var()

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
    fitted: FittedModel, ends: list[float], with_noise: bool, probes: Probes | None, rows: Block
) -> Array:
    at, quantiles = fitted.at(rows), []
    each = np.array(at.mean())
    shape, each = each.shape[:-1], each.reshape(-1, each.shape[-1])
    mean = each.mean(axis=1)
    lacking = _lacking(fitted, probes, rows, each) if probes else False
    if ends and with_noise:
        quantiles = list(at.quantiles(ends))
    elif ends:
        quantiles = _quantiles(each, ends)
    each -= mean[:, None]
    variance = np.vecdot(each, each) / max(each.shape[1] - 1, 1)
    if with_noise:
        variance += at.variance().mean(axis=-1)
    variance[np.isinf(variance)] = np.nan
    moments = np.where(lacking, np.nan, [mean, np.sqrt(variance)])
    return np.reshape([*moments, *quantiles], (-1, *shape)).T


def _lacking(fitted: FittedModel, probes: Probes, rows: Block, each: Array) -> Any:
    """(2, row): whether the draws of the expected response, (row, S), have no mean; and no sd.

    A new level's mean is that of its population, so that is what the probes are asked for.
    """
    problem, lacking = fitted.problem, np.zeros((2, len(rows)), bool)
    new = {k: rows.latent[problem.latent[k].part].units < 0 for k in problem.grouped}
    if len(some := np.flatnonzero(bool(fitted.inverse) | fitted.new_levels(rows))):
        with np.errstate(over="ignore", invalid="ignore"):
            answer = partial(population_mean, among=problem.grouped, rows=rows[some])
            distances = probes.distances(probes.beside(each[some, :0], answer))
        for j, k in enumerate(probes.owners):
            if k is not None:  # a level that was seen has its own effects, whatever τ is
                distances[~new[k][some], j] = 0
        lacking[:, some] = swayed(each[some], distances.max(axis=1, initial=0))
    return lacking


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
