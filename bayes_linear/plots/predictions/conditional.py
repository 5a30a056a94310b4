"""The numbers of the curve plot: predictions along one predictor, with the others held still.

The other predictors are held at their medians or commonest levels. The rows of the data have other
values of those, so as they stand they would scatter widely about the curve. Each point is therefore
adjusted, by as much as its fitted mean changes when its other predictors are moved to the held
values. With μ the row's own fitted mean and μ* the moved one, its response y becomes

    y − μ + μ*                                    in general: a partial residual;
    y · μ* / μ                                    for a count or another positive amount;
    expit(logit y − logit μ + logit μ*)           for a proportion.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.plots.selection.predictors import typical_value
from bayes_linear.plots.selection.response import fitted_means
from bayes_linear.plots.selection.rows import RowSample
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.population import to_read
from bayes_linear.posterior.predict.prediction import predict, predict_population
from bayes_linear.posterior.subsets import thinned

_ADJUSTING_DRAWS = 400  # Their mean is off by about a twentieth of a posterior sd.
_LARGEST_LOG = 700  # whose exponential is still a finite float


@dataclass(frozen=True, eq=False)
class Conditional:
    """Predictions as the `variable` changes, and the `sample` of rows to draw beside them.

    `by` is any second column that is not held. The methods take its value as `by_value`.
    """

    fitted: FittedModel
    sample: RowSample
    variable: str
    by: str | None
    interval: float
    groups: Choices
    adjust: bool

    @cached_property
    def held(self) -> dict[str, Any]:
        """The value of each other predictor."""
        return {
            name: typical_value(self.sample.frame[name], self.sample.block.weights)
            for name in self.fitted.design.variables
            if name not in (self.variable, self.by)
        }

    @cached_property
    def held_arrays(self) -> dict[str, float]:
        """The value of an offset or an exposure that came as an array, and so is in no column."""
        arrays = self.fitted.design.spec.arrays
        median = float(np.median(self.sample.block.offset))  # of offset + log(exposure)
        if "offset" in arrays:
            values = {"exposure": 1.0, "offset": median}
        else:
            values = {"exposure": np.exp(min(median, _LARGEST_LOG))}
        return {role: value for role, value in values.items() if role in arrays}

    def mean_band(self, values: Any, by_value: Any = None) -> pd.DataFrame:
        """The expected response at these values: its `centre`, `lower` and `upper`.

        The centre is the posterior mean. It is the median for an average over a population, and
        wherever the posterior's tail is too heavy for a mean.
        """
        rows = self._rows(values, by_value)
        groups, averaged_terms = to_read(self.fitted, self.groups)
        if averaged_terms:
            band = predict_population(
                self.fitted, rows, self.held_arrays, self.interval, self.groups
            )
            return band.assign(centre=band["median"])
        band = predict(self.fitted, rows, self.held_arrays, self.interval, "mean", groups)
        return with_centre(band)

    def outcome_band(self, values: Any) -> pd.DataFrame:
        """`lower` and `upper` for a new row's response. A population's row is of a new level."""
        groups = self.groups.swapped(population="new")
        rows = self._rows(values, None)
        return predict(self.fitted, rows, self.held_arrays, self.interval, "outcome", groups)

    def _rows(self, values: Any, by_value: Any) -> pd.DataFrame:
        """A row for each value. They share their group ids, so a new level is one all along."""
        ids = {name: self.sample.frame[name].iloc[0] for name in self.fitted.design.spec.terms.ids}
        columns = {self.variable: values} | ids | self.held
        if self.by:
            columns[self.by] = by_value
        return pd.DataFrame(columns)

    @cached_property
    def adjusted_for(self) -> str:
        """What the points are adjusted for, in words; empty if they stay where they are."""
        fitted = self.fitted
        problem = fitted.problem
        # Labels and censored values cannot be moved. Nor can amounts whose zeros have a formula of
        # their own, since such a value is no multiple of its mean.
        zeros_apart = fitted.support.positive and problem.family.outputs[-1].auxiliary
        if not self.adjust or fitted.probability or fitted.support.censored_by or zeros_apart:
            return ""
        causes = []
        if self.held or self.held_arrays:
            causes.append("other predictors")
        if any(self.groups[problem.latent[k].part] == "exclude" for k in problem.grouped):
            causes.append("groups")
        return " and ".join(causes)

    def points(self, rows: NDArray[np.intp], by_value: Any = None) -> Array:
        """The heights at which to draw these rows of the sample, in the units of the curve."""
        y = (
            self._adjusted(rows, by_value)
            if self.adjusted_for
            else self.sample.block[rows].observed
        )
        return self.fitted.inverse(y) if self.fitted.inverse else y

    def _adjusted(self, rows: NDArray[np.intp], by_value: Any) -> Array:
        """The rows' responses on the model's scale, moved as the top of this file says."""
        fitted = replace(self.fitted, inverse=None)
        if not fitted.linear:
            fitted = thinned(fitted, _ADJUSTING_DRAWS)
        block = self.sample.block[rows]
        y = block.observed

        # A group effect that the curve sets to 0 is in μ and not in μ*, so it is taken out of the
        # point. Under a population's curve it is in neither, so the point keeps it.
        own_groups = self.groups.swapped(exclude="include", population="exclude", new="exclude")
        moved_groups = self.groups.swapped(population="exclude", new="exclude")
        mu = fitted_means(fitted, block.regrouped(own_groups))
        moved_rows = self._rows(self.sample.frame[self.variable].iloc[rows], by_value)
        moved = predict(fitted, moved_rows, self.held_arrays, None, "mean", moved_groups)
        moved_mu = moved["mean"].to_numpy()

        if fitted.problem.family.units == "log odds":
            return expit(logit(y) - logit(mu) + logit(moved_mu))
        if fitted.support.positive:
            return y * moved_mu / np.where(mu > 0, mu, np.inf)  # A curve may be 0, and y with it.
        return y - mu + moved_mu


def with_centre(predicted: pd.DataFrame) -> pd.DataFrame:
    """A table of `predict` with a `centre`: the mean, or the median if some row has no mean."""
    lacks_mean = "median" in predicted and predicted["mean"].count() < predicted["median"].count()
    return predicted.assign(centre=predicted["median" if lacks_mean else "mean"])


def group_choices(fitted: FittedModel, by: str | None, groups: Groups | None) -> Choices:
    """What a curve does with each latent term.

    A term's effects can be included only if the curve says which level it is of. So it is for the
    group in `by`, and for a term with no grouping, such as a single series.
    """
    encoders = fitted.design.latent
    has_level = [set(encoder.grouping.by) <= {by} for encoder in encoders]
    by_group = by in fitted.design.spec.terms.ids
    if groups is not None:
        choices = Choices.of(encoders, groups, averaged=True)
    elif by_group or all(has_level):
        choices = Choices("include" if known else "exclude" for known in has_level)
    else:
        choices = Choices("exclude" for _ in encoders)

    if by_group and by not in choices.columns(encoders, "include"):
        raise InputError(f"A curve for each {by} needs a term such as (1 | {by}), included.")
    for encoder, choice, known in zip(encoders, choices, has_level, strict=True):
        if choice == "include" and not known:
            raise InputError(
                f"A curve has no level of {encoder.grouping.name} to include. Pass groups="
                '"population", "new" or "exclude", or draw a curve for each level with by=.'
            )
    return choices
