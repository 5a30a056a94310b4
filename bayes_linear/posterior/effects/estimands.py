"""What `means` and `effects` are to estimate, from a user's arguments, for a table or a plot."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bayes_linear.arguments import column_names
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent.choices import Groups
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.posterior.effects import effects
from bayes_linear.posterior.effects.answers import Answers
from bayes_linear.posterior.effects.averages import Over
from bayes_linear.posterior.fitted import FittedModel


@dataclass(frozen=True, eq=False)
class Estimand:
    """The arguments that the two calls share: over whom to average, and in what units.

    `Fit.effects` describes each. Both methods give the fit in those units, and the answers.
    """

    by: Any = None
    at: Mapping[str, Any] | None = None
    over: Any = None
    weights: str | None = None
    scale: str = "model"
    groups: Groups | None = None
    time: Any = None
    until: Any = None

    def __post_init__(self) -> None:
        if self.weights is None:
            return
        if not (isinstance(self.weights, str) and self.weights):
            raise InputError(
                'weights= takes the name of a column of over=, as in over=cells, weights="people".'
            )
        if self.over is None:
            raise InputError(
                f"weights= names a column of the table in over=. To weight the training rows by "
                f"{self.weights!r}, pass them as over= too."
            )

    def means(
        self, fitted: FittedModel, variables: Any, *, draws: bool = False
    ) -> tuple[FittedModel, Answers]:
        fitted = self._in_units(fitted)
        return fitted, effects.means(fitted, variables, self.at, self._over("means()", draws))

    def effects(
        self,
        fitted: FittedModel,
        variable: str,
        values: Any,
        comparison: str,
        pairs: str,
        *,
        draws: bool = False,
        stand_in: bool = False,
    ) -> tuple[FittedModel, Answers]:
        """With `stand_in`, the rows in `over` are taken as training rows, and name no levels."""
        is_of_hazards = isinstance(comparison, str) and comparison == "hazard_ratio"
        fitted = self._of_hazards(fitted, variable) if is_of_hazards else self._in_units(fitted)
        over = replace(self._over("effects()", draws), stand_in=stand_in)
        return fitted, effects.effects(fitted, variable, values, self.at, over, comparison, pairs)

    def _in_units(self, fitted: FittedModel) -> FittedModel:
        return fitted.on_scale(self.scale).at_horizon(time=self.time, until=self.until)

    def _of_hazards(self, fitted: FittedModel, variable: str) -> FittedModel:
        """The fit whose mean is the log hazard. A ratio that is constant needs no time."""
        family = fitted.problem.family
        if not isinstance(family, Survival):
            raise InputError(
                f"Only a survival model has hazards, and this is a {family.title} one."
            )
        may_change = family.varying_columns or variable in fitted.design.spec.strata
        may_change = may_change or family.assumption != "proportional hazards"
        if self.until is not None or (may_change and self.time is None):
            raise InputError("Say when the hazard ratio is wanted, as in time=[30, 365].")
        time = fitted.problem.moments.mean[-1] if self.time is None else self.time
        horizon = fitted.at_horizon(time=time).horizon
        assert horizon is not None
        if min(horizon.times) <= family.start_of_risk:
            raise InputError(f"There is a hazard only after the time {family.start_of_risk:g}.")
        return replace(fitted, horizon=replace(horizon, kind="log hazard"))

    def _over(self, purpose: str, draws: bool) -> Over:
        by = column_names("by=", self.by)
        return Over(purpose, self.over, by, self.groups, every_draw=draws, weights=self.weights)
