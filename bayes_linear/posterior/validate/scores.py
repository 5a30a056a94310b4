"""Scores and calibration: how well a fit predicts rows whose response is known.

The rows are the fit's own, or by way of `on_other_rows` ones that it has not seen. A row of weight
w counts w times.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear.arguments import require_count
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.importance import log_sum_exp
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.inputs.design.prepare import more_rows
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.tables.opening import open_table
from bayes_linear.model.summaries.moments import Moments
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails
from bayes_linear.posterior.predict.row_summaries import summariser
from bayes_linear.posterior.subsets import affordable, each_piece, training_rows

_DIGITS = 10  # to which predictions are compared, so that rounding error does not part equal rows
_TINY = 1e-300  # in place of a probability of 0, which has no logarithm


def on_other_rows(fitted: FittedModel, data: Any) -> FittedModel:
    """The fit with `data`, which has the response, in place of its training rows.

    The rows count by the model's column of weights if they have it.
    """
    if data is None:
        return fitted
    spec = fitted.design.spec
    column = spec.named.get("weights")
    table = data[0] if isinstance(data, tuple) else data  # a tuple is (X, y)
    if column is None or column not in open_table(table).columns:
        inputs = {role: source for role, source in spec.inputs.items() if role != "weights"}
        spec = replace(spec, inputs=inputs)
    _, rows = more_rows(replace(fitted.design, spec=spec), data, held_out=True)
    moments = reduce_rows(rows, partial(Moments.of, family=fitted.problem.family), Moments.merge)
    return replace(fitted, problem=replace(fitted.problem, rows=rows, moments=moments))


@dataclass(frozen=True, eq=False)
class Probabilities:
    """The `predicted` chance of each level in each row, and how many of the row had it, and not.

    All three are (level, row). For a response of two labels, the event is the only level.
    """

    predicted: Array
    events: Array
    others: Array

    @staticmethod
    def of(
        fitted: FittedModel, purpose: str, groups: Groups | Choices = "include"
    ) -> "Probabilities":
        if not fitted.probability:
            raise InputError(
                f"{purpose} is for logistic models, and others of labels. Use predictive_check() "
                "or score() instead."
            )
        rows = training_rows(fitted.problem, purpose)
        few = affordable(fitted)
        choices = Choices.of(fitted.design.latent, groups)

        def of_piece(block: Block) -> Array:
            predicted = few.at(block.regrouped(choices)).mean().mean(axis=-1)
            if fitted.levels:
                has_level = np.equal.outer(range(len(fitted.levels)), block.y)
                events = np.where(has_level, block.observations, 0)
            else:
                events = block.observations * block.observed
            others = block.observations - events
            return np.reshape([predicted, events, others], (3, -1, len(block)))

        pieces = list(each_piece(rows, of_piece, few.piece, "Predicting"))
        return Probabilities(*np.concatenate(pieces, axis=-1))

    def each(self) -> Iterator[tuple[Array, Array, Array]]:
        """The three arrays of each level, (row,), with the predictions rounded."""
        rounded = np.exp(np.log(np.maximum(self.predicted, _TINY)).round(_DIGITS))
        return zip(rounded, self.events, self.others, strict=True)


def score(fitted: FittedModel, interval: float, groups: Groups) -> pd.Series:
    """`elpd`, the sum of the rows' log predictive densities, and figures that suit the response."""
    ends = tails(interval)
    rows = training_rows(fitted.problem, "score()")
    choices = Choices.of(fitted.design.latent, groups)
    few = affordable(fitted)
    figures = {"elpd": _elpd(few, rows, choices)}
    if fitted.probability:
        figures |= _scores_of_labels(Probabilities.of(few, "score()", choices))
    elif not fitted.support.censored_by:  # a censored row has no error to measure
        figures |= _scores_of_numbers(few, rows, ends, choices)
    return pd.Series(figures, name="score")


def log_predictive(fitted: FittedModel, block: Block) -> Array:
    """The logarithm of each row's likelihood averaged over the draws, (rows,)."""
    log_density = log_sum_exp(fitted.at(block).log_likelihood()) - np.log(len(fitted.beta))
    if fitted.inverse:  # its Jacobian changes a density, but not a censored row's probability
        uncensored = block.support.is_exact(block.y, **block.known)
        log_density[uncensored] -= fitted.inverse.log_slope(block.y[uncensored])
    return log_density


def _elpd(fitted: FittedModel, rows: Rows, choices: Choices) -> float:
    def total(block: Block) -> Any:
        return block.weights @ log_predictive(fitted, block.regrouped(choices))

    return float(sum(each_piece(rows, total, fitted.piece, "Scoring")))


def _scores_of_numbers(
    fitted: FittedModel, rows: Rows, ends: list[float], choices: Choices
) -> dict[str, float]:
    """Root mean squared error, mean absolute error, and the share of rows within the interval."""
    summarise = summariser(fitted, ends, with_noise=True)

    def sums(block: Block) -> Array:
        mean, _, lower, upper = summarise(block.regrouped(choices)).T
        y = fitted.inverse(block.y) if fitted.inverse else block.y
        covered = (lower <= y) & (y <= upper)
        return np.array([(y - mean) ** 2, np.abs(y - mean), covered]) @ block.weights

    totals = np.asarray(sum(each_piece(rows, sums, fitted.piece, "Scoring")))
    mean_square, mean_absolute, coverage = totals / fitted.problem.moments.weight
    return {"rmse": np.sqrt(mean_square), "mae": mean_absolute, "coverage": coverage}


def _scores_of_labels(probabilities: Probabilities) -> dict[str, float]:
    """With several levels, Brier's score is the sum of theirs, and the AUC the mean of theirs."""
    from bayes_linear.metrics.ranking import area, weighted_roc

    p = probabilities.predicted
    events = probabilities.events
    others = probabilities.others
    n = (events[0] + others[0]).sum()
    if len(p) == 1:
        errors = np.where(p >= 0.5, others, events)
    else:
        errors = np.take_along_axis(others, p.argmax(axis=0)[None], axis=0)
    brier = (events * (1 - p) ** 2 + others * p**2).sum() / n
    areas = pd.Series([area(weighted_roc(*level)) for level in probabilities.each()])
    auc = areas.mean()  # which skips the NaN of a level that no row has
    return {"brier": brier, "auc": auc, "error_rate": errors.sum() / n}


def calibration(fitted: FittedModel, bins: int = 10, interval: float = 0.9) -> pd.DataFrame:
    """`rows`, `predicted`, `observed`, `lower` and `upper`, for bins of about equal weight.

    Rows with equal predictions share a bin, so there may be fewer than `bins`. Each of several
    levels has its own.
    """
    ends = tails(interval)
    bins = require_count("bins", bins)
    probabilities = Probabilities.of(fitted, "calibration()")
    tables = [_binned(*level, bins, ends) for level in probabilities.each()]
    return pd.concat(tables, keys=fitted.levels, names=["level"]) if fitted.levels else tables[0]


def _binned(p: Array, events: Array, others: Array, bins: int, ends: list[float]) -> pd.DataFrame:
    """The interval is Jeffreys's, for a bin's true rate: of Beta(events + ½, others + ½).

    It runs to 0 if there is no event, and to 1 if there is nothing else (Brown, Cai and DasGupta
    2001).
    """
    w = events + others
    order = np.argsort(p)
    cumulative = np.cumsum(w[order])
    edges = p[order[np.searchsorted(cumulative, np.arange(1, bins) * cumulative[-1] / bins)]]
    _, bin_of_row = np.unique(np.searchsorted(edges, p), return_inverse=True)

    n = np.bincount(bin_of_row, w)
    bin_events = np.bincount(bin_of_row, events)
    bin_others = np.bincount(bin_of_row, others)
    lower, upper = (special.betaincinv(bin_events + 0.5, bin_others + 0.5, end) for end in ends)
    table = {
        "rows": n,
        "predicted": np.bincount(bin_of_row, w * p) / n,
        "observed": bin_events / n,
        "lower": np.where(bin_events > 0, lower, 0.0),
        "upper": np.where(bin_others > 0, upper, 1.0),
    }
    return pd.DataFrame(table, pd.RangeIndex(1, len(n) + 1, name="bin"))
