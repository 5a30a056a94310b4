"""The default priors, scaled to the data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.formula.layout import Layout
from bayes_linear.model.building.products import Residuals
from bayes_linear.model.families.base import Family, ResponseSummary
from bayes_linear.model.families.outputs import Output, Sizes
from bayes_linear.model.priors import Horseshoe, Normal
from bayes_linear.model.summaries.moments import Moments, Response
from bayes_linear.model.terms.horseshoe import HorseshoeTerm
from bayes_linear.model.terms.predictors import Predictor

_WIDTH = 2.5
_LARGEST_STEP = 10.0  # on a link's scale, the prior sd between a two-valued column's values


@runtime_checkable
class CentresPriors(Protocol):
    """A family whose intercept's default prior is not centred on 0."""

    def prior_location(self, response: ResponseSummary) -> float:
        """The η of a typical row."""


@runtime_checkable
class ScalesPriors(Protocol):
    """A family whose η is in the response's units, and not in those of a link."""

    def prior_scale(self, response: ResponseSummary) -> float:
        """The size of a large change in η."""


@runtime_checkable
class ScalesNoisePrior(Protocol):
    """A family with a parameter whose default prior depends on the response's spread."""

    def with_defaults(self, response: ResponseSummary) -> Family:
        """The family with that prior, unless the user gave one."""


@runtime_checkable
class HasPseudoSd(Protocol):
    """A family that can say how much one observation tells, which a horseshoe is scaled by."""

    def pseudo_sd(self, response: ResponseSummary) -> float:
        """The sd of Gaussian noise that would say as much about η as an observation does."""


def prior_location(family: Family, response: ResponseSummary) -> float:
    return family.prior_location(response) if isinstance(family, CentresPriors) else 0.0


def prior_scale(family: Family, response: ResponseSummary) -> float:
    return family.prior_scale(response) if isinstance(family, ScalesPriors) else 1.0


def with_default_priors(family: Family, response: ResponseSummary) -> Family:
    return family.with_defaults(response) if isinstance(family, ScalesNoisePrior) else family


@dataclass(frozen=True, eq=False)
class Defaults:
    """For the columns of one formula. Each is an error if the spread that it is scaled by is 0."""

    design: Design
    family: Family
    moments: Moments
    centred: bool
    measure: Callable[[], Residuals]
    side: str = ""

    @property
    def layout(self) -> Layout:
        return self.design.formulas[self.side][0]

    @cached_property
    def residuals(self) -> Residuals:
        return self.measure()

    @cached_property
    def response(self) -> Response:
        return Response(self.moments, self.design.has_intercept, self.design.response)

    @property
    def effect_size(self) -> float:
        """That of a large latent effect, which is the same with an intercept or without."""
        response = Response(self.moments, True, self.design.response)
        own = self._output.defaults
        return own(response).effect if own else prior_scale(self.family, response)

    @property
    def _output(self) -> Output:
        return next(output for output in self.family.outputs if output.side == self.side)

    def intercept(self) -> Normal:
        mean, sd, reach, _ = self._sizes
        if self.centred:
            return Normal(mean, sd)
        # The default describes the prediction at the predictors' means. Moved to x = 0 it must
        # widen by what the default slopes could add on the way there, or it would distort them.
        varying, offset = self.residuals.spread > 0, self.moments.mean[:-1]
        if (explained := self.residuals.explained) is not None:
            offset = offset - offset @ explained
        distance = offset[varying] / self.residuals.spread[varying]
        return Normal(mean, float(np.hypot(sd, reach * np.linalg.norm(distance))))

    def slope(self, j: int) -> Normal:
        sd, step = self._sizes.reach / self._column(j), self.residuals.step[j]
        if step > 0 and not isinstance(self.family, ScalesPriors):
            sd = min(sd, _LARGEST_STEP / step)
        return Normal(0, sd)

    def horseshoe(self, prior: Horseshoe, predictor: Predictor) -> HorseshoeTerm:
        d = len(slopes := range(self.layout.has_intercept, len(self.layout.names)))
        guess = min(5, d / 2) if prior.expected_nonzero is None else prior.expected_nonzero
        if not 0 < guess < d:
            raise InputError(
                "A horseshoe needs slopes, and expected_nonzero below their number: there are "
                f"{d} slopes and expected_nonzero is {guess:g}."
            )
        family = self.family
        pseudo_sd = family.pseudo_sd(self.response) if isinstance(family, HasPseudoSd) else 1.0
        error = pseudo_sd / np.sqrt(self.moments.n)
        return HorseshoeTerm.of(
            predictor,
            prior=Horseshoe(guess),
            global_scale=guess / (d - guess) * error,
            slab=self._sizes.reach,
            column_sd=np.array([self._column(j) for j in slopes]),
            unit=self.family.noise_parameter,
        )

    @cached_property
    def _sizes(self) -> Sizes:
        if self._output.defaults:
            return self._output.defaults(self.response)
        size = prior_scale(self.family, self.response)
        return Sizes(prior_location(self.family, self.response), _WIDTH * size, _WIDTH * size, size)

    def _column(self, j: int) -> float:
        if (spread := self.residuals.spread[j]) > 0:
            return float(spread)
        if self.layout.crossed[j]:
            return 0.5  # an empty cell is treated as a balanced dummy
        name = f"{self.side}: " * bool(self.side) + self.layout.names[j]
        raise InputError(
            f"{name} is constant, so no prior can be scaled to it. Drop it from the formula, or "
            f"give it a prior of its own: prior={{{name!r}: Normal(0, 1)}}."
        )
