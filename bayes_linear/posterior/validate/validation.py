"""How well a fit predicts rows whose response is known: its own, or ones that it has not seen."""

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
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.inputs.design.prepare import more_rows
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.tables.opening import open_table
from bayes_linear.model.summaries.moments import Moments
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.prediction import predictor
from bayes_linear.posterior.subsets import affordable, each_piece, training_rows
from bayes_linear.posterior.validate.loo import log_sum


def on_other_rows(fitted: FittedModel, data: Any) -> FittedModel:
    """The fit with `data`, which has the response, in place of its training rows.

    The rows count by the model's column of weights if they have it.
    """
    if data is None:
        return fitted
    spec, problem = fitted.design.spec, fitted.problem
    column = spec.named.get("weights")
    if (
        column is None
        or column not in open_table(data[0] if isinstance(data, tuple) else data).columns
    ):
        unweighted = {role: x for role, x in spec.inputs.items() if role != "weights"}
        spec = replace(spec, inputs=unweighted)
    rows = more_rows(replace(fitted.design, spec=spec, held_out=True), data)[1]
    moments = reduce_rows(rows, partial(Moments.of, family=problem.family), Moments.merge)
    return replace(fitted, problem=replace(problem, rows=rows, moments=moments))


@dataclass(frozen=True, eq=False)
class Probabilities:
    """Of the event, or of each level, (level, row); and how many of each row had it, and not."""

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
        rows, few = training_rows(fitted.problem, purpose), affordable(fitted)
        choices = Choices.of(fitted.design.latent, groups)

        def of(block: Block) -> Array:
            p, w = few.at(block.regrouped(choices)).mean().mean(axis=-1), block.observations
            y = np.equal.outer(range(len(p)), block.y) if fitted.levels else block.observed
            return np.reshape([p, w * y, w - w * y], (3, -1, len(block)))

        return Probabilities(
            *np.concatenate(list(each_piece(rows, of, few.piece, "Predicting")), 2)
        )

    def each(self) -> Iterator[tuple[Array, Array, Array]]:
        # Rounding error must not part equal rows.
        rounded = np.exp(np.log(np.maximum(self.predicted, 1e-300)).round(10))
        return zip(rounded, self.events, self.others, strict=True)


def score(fitted: FittedModel, interval: float, asked: Groups) -> pd.Series:
    """`elpd`, the sum of the rows' log predictive densities, and figures that suit the response."""
    ends, rows = tails(interval), training_rows(fitted.problem, "score()")
    groups, few = Choices.of(fitted.design.latent, asked), affordable(fitted)
    found = {"elpd": _elpd(few, rows, groups)}
    if fitted.probability:
        found |= _rates(Probabilities.of(few, "score()", groups))
    elif not fitted.support.censored_by:  # a censored row has no error to measure
        found |= _errors(few, rows, ends, groups)
    return pd.Series(found, name="score")


def log_predictive(fitted: FittedModel, block: Block) -> Array:
    found = log_sum(fitted.at(block).log_likelihood()) - np.log(len(fitted.beta))
    if fitted.inverse:  # which changes a density, and no probability
        seen = block.support.sides(block.y, **block.known) == 0
        found[seen] -= fitted.inverse.log_slope(block.y[seen])
    return found


def _elpd(fitted: FittedModel, rows: Rows, groups: Choices) -> float:
    def total(block: Block) -> Any:
        return block.weights @ log_predictive(fitted, block.regrouped(groups))

    return float(sum(each_piece(rows, total, fitted.piece, "Scoring")))


def _errors(
    fitted: FittedModel, rows: Rows, ends: list[float], groups: Choices
) -> dict[str, float]:
    predict = predictor(fitted, ends, with_noise=True)

    def sums(block: Block) -> Array:
        mean, _, lower, upper = predict(block.regrouped(groups)).T
        y = fitted.inverse(block.y) if fitted.inverse else block.y
        return (
            np.array([(y - mean) ** 2, np.abs(y - mean), (lower <= y) & (y <= upper)])
            @ block.weights
        )

    totals = np.asarray(sum(each_piece(rows, sums, fitted.piece, "Scoring")))
    squares, sizes, covered = totals / fitted.problem.moments.weight
    return {"rmse": np.sqrt(squares), "mae": sizes, "coverage": covered}


def _rates(found: Probabilities) -> dict[str, float]:
    """With several levels, the Brier score is their sum, and the AUC the mean of each level's."""
    from bayes_linear.metrics.ranking import area, weighted_roc

    p, events, others = found.predicted, found.events, found.others
    n = (events[0] + others[0]).sum()
    if len(p) == 1:
        wrong = np.where(p >= 0.5, others, events)
    else:
        wrong = np.take_along_axis(others, p.argmax(axis=0)[None], axis=0)
    areas = pd.Series([area(weighted_roc(*each)) for each in found.each()])
    brier = (events * (1 - p) ** 2 + others * p**2).sum() / n
    return {"brier": brier, "auc": areas.mean(), "error_rate": wrong.sum() / n}


def calibration(fitted: FittedModel, bins: int = 10, interval: float = 0.9) -> pd.DataFrame:
    """`rows`, `predicted`, `observed`, `lower` and `upper`, for bins of about equal weight.

    The interval is Jeffreys's, for the event's true rate in the bin. Rows with equal predictions
    share a bin, so there may be fewer than `bins`. Each of several levels has its own.
    """
    ends, bins = tails(interval), require_count("bins", bins)
    tables = [
        _binned(*each, bins, ends) for each in Probabilities.of(fitted, "calibration()").each()
    ]
    return pd.concat(tables, keys=fitted.levels, names=["level"]) if fitted.levels else tables[0]


def _binned(p: Array, events: Array, others: Array, bins: int, ends: list[float]) -> pd.DataFrame:
    order, w = np.argsort(p), events + others
    below = np.cumsum(w[order])
    edges = p[order[np.searchsorted(below, np.arange(1, bins) * below[-1] / bins)]]
    place = np.unique(np.searchsorted(edges, p), return_inverse=True)[1]
    n, expected, events, others = (np.bincount(place, x) for x in (w, w * p, events, others))
    lower, upper = (special.betaincinv(events + 0.5, others + 0.5, q) for q in ends)
    table = {
        "rows": n,
        "predicted": expected / n,
        "observed": events / n,
        "lower": np.where(events > 0, lower, 0.0),
        "upper": np.where(others > 0, upper, 1.0),
    }
    return pd.DataFrame(table, pd.RangeIndex(1, len(n) + 1, name="bin"))
