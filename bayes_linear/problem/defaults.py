"""The default priors, scaled to the data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_linear.design.design import Design
from bayes_linear.errors import InputError
from bayes_linear.families.base import Family
from bayes_linear.priors import Horseshoe, Normal
from bayes_linear.problem.moments import Moments, Response
from bayes_linear.problem.products import Residuals
from bayes_linear.problem.terms.horseshoe import HorseshoeTerm

_WIDTH = 2.5


@dataclass(frozen=True, eq=False)
class Defaults:
    """Each is an error if the spread that it is scaled by is 0."""

    design: Design
    family: Family
    moments: Moments
    centred: bool
    measure: Callable[[], Residuals]

    @cached_property
    def residuals(self) -> Residuals:
        return self.measure()

    @cached_property
    def response(self) -> Response:
        return Response(self.moments, self.design.has_intercept, self.design.response)

    @property
    def spread_about_mean(self) -> Response:
        """The response as group-level terms see it, whether or not there is an intercept."""
        return Response(self.moments, True, self.design.response)

    def intercept(self) -> Normal:
        mean, sd = self.family.prior_location(self.response), self._reach
        if self.centred:
            return Normal(mean, sd)
        # The default describes the prediction at the predictors' means. Moved to x = 0 it must
        # widen by what the default slopes could add on the way there, or it would distort them.
        varying, offset = self.residuals.spread > 0, self.moments.mean[:-1]
        if (explained := self.residuals.explained) is not None:
            offset = offset - offset @ explained
        distance = offset[varying] / self.residuals.spread[varying]
        return Normal(mean, sd * float(np.sqrt(1 + distance @ distance)))

    def slope(self, j: int) -> Normal:
        sd, step = self._reach / self._column(j), self.residuals.step[j]
        return Normal(0, min(sd, self.family.largest_step / step) if step > 0 else sd)

    def horseshoe(self, prior: Horseshoe, slopes: range) -> HorseshoeTerm:
        d = len(slopes)
        guess = min(5, d / 2) if prior.expected_nonzero is None else prior.expected_nonzero
        if not 0 < guess < d:
            raise InputError(
                "A horseshoe needs slopes, and expected_nonzero below their number: there are "
                f"{d} slopes and expected_nonzero is {guess:g}."
            )
        error = self.family.pseudo_sd(self.response) / np.sqrt(self.moments.n)
        return HorseshoeTerm(
            span=slice(slopes.start, slopes.stop),
            prior=Horseshoe(guess),
            global_scale=guess / (d - guess) * error,
            slab=self._reach,
            column_sd=np.array([self._column(j) for j in slopes]),
            unit=self.family.unit,
        )

    @cached_property
    def _reach(self) -> float:
        return _WIDTH * self.family.prior_scale(self.response)

    def _column(self, j: int) -> float:
        if (spread := self.residuals.spread[j]) > 0:
            return float(spread)
        if self.design.crossed[j]:
            return 0.5  # an empty cell is treated as a balanced dummy
        name = self.design.names[j]
        raise InputError(
            f"{name} is constant, so no prior can be scaled to it. Drop it from the formula, or "
            f"give it a prior of its own: prior={{{name!r}: Normal(0, 1)}}."
        )
