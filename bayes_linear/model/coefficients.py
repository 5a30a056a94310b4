"""Which of a problem's d coefficients is which.

They are in the order of the outputs of η that they make. Within an output the intercept is first,
the slopes follow, and the straight-line parts of any smooths are last. A baseline hazard's
coefficients come after all the outputs'. For y ~ x + s(z) with sigma="~ x" that is

    Intercept, x, the line of s(z), log_sigma: Intercept, log_sigma: x.

A place is an index into that vector, and is the same in θ and in β.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.model.terms.predictors import Predictor


@dataclass(frozen=True, eq=False)
class Coefficients:
    names: tuple[str, ...]
    predictors: tuple[Predictor, ...]  # one for each output that has coefficients

    @property
    def has_intercept(self) -> bool:
        """Whether the first coefficient is an intercept."""
        return self.predictors[0].intercept

    @property
    def baseline(self) -> range:
        """The places of the baseline's coefficients. Most families have none."""
        return range(self.predictors[-1].span.stop, len(self.names))

    @cached_property
    def columns(self) -> Any:
        """The design column of each coefficient, (d,). The baseline's count as the intercept's."""
        of_predictors = [np.r_[predictor.columns] for predictor in self.predictors]
        return np.concatenate([*of_predictors, np.zeros(len(self.baseline), int)])

    @cached_property
    def slopes(self) -> list[int]:
        """The places of the coefficients that are neither intercepts nor auxiliary."""
        return [j for predictor in self._main_predictors for j in predictor.slopes]

    @cached_property
    def hidden(self) -> list[str]:
        """The names of the coefficients that say nothing alone, and so are rows of no table.

        They are the smooths' lines, and those of a learnt baseline with its intercept.
        """
        intercepts = [p.span.start for p in self.predictors if p.output.nuisance]
        lines = [j for p in self.predictors for j in range(p.span.stop - p.lines, p.span.stop)]
        of_baseline = [j for j in self.baseline if self.names[j].startswith("baseline: ")]
        return [self.names[j] for j in (*intercepts, *lines, *of_baseline)]

    @cached_property
    def term_places(self) -> list[int]:
        """The places of what a user knows as the model's terms: neither auxiliary nor hidden."""
        places = [j for p in self._main_predictors for j in range(p.span.start, p.span.stop)]
        return [j for j in places if self.names[j] not in self.hidden]

    @cached_property
    def term_names(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in self.term_places)

    @property
    def _main_predictors(self) -> list[Predictor]:
        return [predictor for predictor in self.predictors if not predictor.output.auxiliary]
