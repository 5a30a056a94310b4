"""The default priors: weakly informative, and scaled to the data so that units do not matter.

Let s be the size of a large change in η: the response's sd where η is in its units, and 1 on a
link's scale. Let m be the η of a typical row, and sⱼ the sd of column j. Then, as in rstanarm,

    the intercept, at the columns' means ~ Normal(m, 2.5·s),
    slope j ~ Normal(0, 2.5·s/sⱼ).

For a product or a power, sⱼ is the sd of what its lower-order columns leave of it. Without an
intercept, sds give way to root mean squares. A family can say what its own m and s are, by the
protocols here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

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

_WIDTH = 2.5  # rstanarm's multiple, after Gelman, Jakulin, Pittau and Su (2008)
# On a link's scale, the most prior sd between the two values of a dummy. A rare one has so small
# an sd that the usual prior would be all but flat. It is a rule of thumb: e¹⁰ is a ratio of 22,000.
_LARGEST_STEP = 10.0
_BALANCED_DUMMY = 0.5  # the sd of one, which stands in for that of a cell with no rows
_USUAL_NONZERO = 5  # slopes that a horseshoe expects to matter, unless the user has a guess


@runtime_checkable
class CentresPriors(Protocol):
    """A family whose intercept's default prior is not centred on 0."""

    def prior_location(self, response: ResponseSummary) -> Any:
        """The η of a typical row: a number, or one for each output."""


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


def prior_location(family: Family, response: ResponseSummary) -> Any:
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
    moments: Moments  # of this formula's columns
    centred: bool  # whether the intercept's prior is at the columns' means, and not at 0
    measure: Callable[[], Residuals]  # which is put off, since stated priors have no need of it
    side: str = ""  # the formula's name, if it is not the main one

    @property
    def layout(self) -> Layout:
        return self.design.formulas[self.side][0]

    @property
    def columns(self) -> slice:
        """The formula's, among all the design's."""
        return self.design.formulas[self.side][1]

    @cached_property
    def residuals(self) -> Residuals:
        return self.measure()

    @cached_property
    def response(self) -> Response:
        return Response(self.moments, self.design.has_intercept, self.design.response)

    @property
    def effect_size(self) -> float:
        """The size of a large latent effect, which is the same with an intercept or without."""
        response = Response(self.moments, about_mean=True, name=self.design.response)
        if self._output.defaults:
            return self._output.defaults(response).effect
        return prior_scale(self.family, response)

    def intercept(self, place: int) -> Normal:
        """Of the output at that place."""
        sizes = self._sizes
        centre = float(np.broadcast_to(sizes.centre, len(self.family.outputs))[place])
        if self.centred:
            return Normal(centre, sizes.sd)
        # The default describes the prediction at the columns' means. Moved to x = 0 it must widen
        # by what the default slopes could add on the way there, or it would distort them.
        means = self.moments.mean[:-1]
        if self.residuals.explained is not None:
            means = means - means @ self.residuals.explained
        varying = self.residuals.spread > 0
        distance = np.linalg.norm(means[varying] / self.residuals.spread[varying])
        return Normal(centre, float(np.hypot(sizes.sd, sizes.reach * distance)))

    def slope(self, j: int) -> Normal:
        """Of the formula's column j."""
        sd = self._sizes.reach / self._column_sd(j)
        step = self.residuals.step[j]
        if step > 0 and not (isinstance(self.family, ScalesPriors) or self._output.nonlinear):
            sd = min(sd, _LARGEST_STEP / step)
        return Normal(0, sd)

    def horseshoe(self, prior: Horseshoe, predictor: Predictor) -> HorseshoeTerm:
        """Its global scale is p₀/(D − p₀)·σ/√n (Piironen and Vehtari 2017).

        p₀ of the D slopes are expected to matter. Where the family has a σ of its own the term
        multiplies by it, and otherwise a pseudo-sd stands for it here.
        """
        slopes = range(self.layout.has_intercept, len(self.layout.names))
        D = len(slopes)
        p0 = prior.expected_nonzero or min(_USUAL_NONZERO, D / 2)
        if not 0 < p0 < D:
            raise InputError(
                "A horseshoe needs slopes, and expected_nonzero below their number: there are "
                f"{D} slopes and expected_nonzero is {p0:g}."
            )
        family = self.family
        sigma = family.pseudo_sd(self.response) if isinstance(family, HasPseudoSd) else 1.0
        return HorseshoeTerm.of(
            predictor,
            prior=Horseshoe(p0),
            global_scale=p0 / (D - p0) * (sigma / np.sqrt(self.moments.n)),
            slab=self._sizes.reach,
            column_sd=np.array([self._column_sd(j) for j in slopes]),
            unit=family.noise_parameter,
        )

    @property
    def _output(self) -> Output:
        return next(output for output in self.family.outputs if output.side == self.side)

    @cached_property
    def _sizes(self) -> Sizes:
        if self._output.defaults:
            return self._output.defaults(self.response)
        s = prior_scale(self.family, self.response)
        m = prior_location(self.family, self.response)
        return Sizes(centre=m, sd=_WIDTH * s, reach=_WIDTH * s, effect=s)

    def _column_sd(self, j: int) -> float:
        spread = self.residuals.spread[j]
        if spread > 0:
            return float(spread)
        if self.layout.crossed[j]:
            return _BALANCED_DUMMY
        name = f"{self.side}: {self.layout.names[j]}" if self.side else self.layout.names[j]
        raise InputError(
            f"{name} is constant, so no prior can be scaled to it. Drop it from the formula, or "
            f"give it a prior of its own: prior={{{name!r}: Normal(0, 1)}}."
        )
