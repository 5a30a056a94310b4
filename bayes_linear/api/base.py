"""What a model is, apart from what it can do. A fit needs no more of it than this."""

from dataclasses import dataclass
from typing import Any

from bayes_linear.display import Displayed, Panel
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.prepare import more_rows
from bayes_linear.model.building.rows import restore
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.problem import Problem, stated_priors
from bayes_linear.report.describe import model_panel


@dataclass(frozen=True, eq=False, repr=False)
class ModelBase(Displayed):
    _design: Design
    _problem: Problem

    @property
    def terms(self) -> tuple[str, ...]:
        """The coefficients' names, which are the keys that `prior=` takes."""
        return self._problem.coefficients.term_names

    @property
    def rows(self) -> int:
        """How many rows the model uses."""
        return self._problem.moments.count

    @property
    def dropped(self) -> int:
        """How many rows were left out for missing values."""
        return self._design.dropped

    @property
    def event(self) -> Any:
        """The label that a logistic model counts as 1; None for any other response."""
        return self._design.event

    @property
    def priors(self) -> dict[str, Any]:
        """The prior of each term, then of each scale, such as `sigma`; or its value if known."""
        family, stated = self._problem.family, stated_priors(self._problem)
        noise = additive_noise(family)
        of_noise = noise.parameters if noise else ()
        own: dict[str, Any] = {
            name: given for name, given in family.parameters.items() if name not in of_noise
        }
        if self._design.spec.errors:
            own["sigma"] = self._design.spec.errors
        groups = {t.sd_name(j): sd for t in self._problem.latent for j, sd in enumerate(t.sds)}
        return {name: stated[name] for name in self._problem.names} | own | groups

    def _with(self, data: Any) -> Problem:
        """The problem, with its training rows restored from `data` if that is given."""
        if data is None:
            return self._problem
        return restore(self._problem, *more_rows(self._design, data))

    def _panel(self) -> Panel:
        return model_panel(self._design, self._problem)
