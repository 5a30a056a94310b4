"""`means` and `effects` as a user asks for them, whether for a table or for a plot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bayes_linear.analysis import cautions, effects
from bayes_linear.analysis.averages import Answers, Over, column_names
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.design.latent.choices import Groups
from bayes_linear.errors import InputError


@dataclass(frozen=True, eq=False)
class Question:
    """What the two have in common. Each gives the fit in the units asked for, and the answers."""

    by: Any = None
    at: Mapping[str, Any] | None = None
    over: Any = None
    weights: str | None = None
    scale: str = "model"
    groups: Groups = cautions.SEEN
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
        def ask(fitted: FittedModel, over: Over) -> Answers:
            return effects.means(fitted, variables, self.at, over)

        return self._answer(fitted, "means()", ask, draws=draws, ratios=False)

    def effects(
        self,
        fitted: FittedModel,
        variable: str,
        values: Any,
        comparison: str,
        pairs: str,
        *,
        draws: bool = False,
    ) -> tuple[FittedModel, Answers]:
        def ask(fitted: FittedModel, over: Over) -> Answers:
            return effects.effects(fitted, variable, values, self.at, over, comparison, pairs)

        return self._answer(
            fitted, "effects()", ask, draws=draws, ratios=comparison != "difference"
        )

    def _answer(
        self,
        fitted: FittedModel,
        purpose: str,
        ask: Callable[[FittedModel, Over], Answers],
        *,
        draws: bool,
        ratios: bool,
    ) -> tuple[FittedModel, Answers]:
        fitted = fitted.on_scale(self.scale).asked(time=self.time, until=self.until)
        by = column_names("by=", self.by)
        over = Over(purpose, self.over, by, self.groups, draws, weights=self.weights)
        cautions.warn_if_taken_for_population(fitted, over, found := ask(fitted, over), ask)
        if not draws:
            cautions.warn_if_heavy(fitted, found, ratios=ratios)
        return fitted, found
