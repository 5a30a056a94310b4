"""What `means` and `effects` are to estimate, from a user's arguments, for a table or a plot."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent.choices import Groups
from bayes_linear.posterior.effects import effects
from bayes_linear.posterior.effects.answers import Answers
from bayes_linear.posterior.effects.averages import Over
from bayes_linear.posterior.effects.reference_grid import column_names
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
        fitted = self._in_units(fitted)
        over = replace(self._over("effects()", draws), stand_in=stand_in)
        return fitted, effects.effects(fitted, variable, values, self.at, over, comparison, pairs)

    def _in_units(self, fitted: FittedModel) -> FittedModel:
        return fitted.on_scale(self.scale).at_horizon(time=self.time, until=self.until)

    def _over(self, purpose: str, draws: bool) -> Over:
        by = column_names("by=", self.by)
        return Over(purpose, self.over, by, self.groups, every_draw=draws, weights=self.weights)
