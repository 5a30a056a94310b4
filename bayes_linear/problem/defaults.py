"""The default priors, scaled to the data as rstanarm's are, and the user's in their place."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.errors import InputError, listing
from bayes_linear.priors import (
    Exponential,
    Flat,
    Horseshoe,
    Laplace,
    Normal,
    Prior,
    ScaledHorseshoe,
    ScalePrior,
    StudentT,
    TermPriors,
)
from bayes_linear.problem.moments import Moments

_WIDTH = 2.5
_LARGEST_STEP = 10.0  # prior sd, in logits, between the two values of a two-valued column
_PRIORS = "a prior such as Normal(0, 1), StudentT(3, 0, 1), Laplace(0, 1) or Flat()"


@dataclass(frozen=True, eq=False)
class Scales:
    """The spreads that default priors are scaled by. Each is an error if it would be 0."""

    design: Design
    moments: Moments
    binary: bool

    @cached_property
    def _spread(self) -> Array:
        if not self.design.has_intercept:
            return self.moments.rms
        if self.moments.n <= 1:
            raise InputError(
                "Default priors are scaled by standard deviations, which need more than one row; "
                f"counted by weight there are {self.moments.n:g}. Weights are frequencies, so "
                "scale them to sum to the number of observations, or write the priors yourself."
            )
        # A spread that is only rounding error belongs to a constant.
        return np.where(self.moments.sd > 1e-14 * self.moments.rms, self.moments.sd, 0.0)

    def column(self, j: int) -> float:
        if self._spread[j] > 0:
            return float(self._spread[j])
        if self.design.crossed[j]:
            return 0.5  # an empty cell is treated as a balanced dummy
        term = self.design.terms[j]
        raise InputError(
            f"{term} is constant, so no prior can be scaled to it. Drop it from the formula, or "
            f"give it a prior of its own: prior={{{term!r}: Normal(0, 1)}}."
        )

    def response(self) -> float:
        if self.binary:
            return 1.0
        if self._spread[-1] == 0 or self.moments.constant[-1]:
            raise InputError(
                f"{self.design.response} is constant, so no prior can be scaled to it. Check the "
                "response, or write prior=, intercept= and sigma= yourself."
            )
        return float(self._spread[-1])


def term_priors(scales: Scales, prior: object, intercept: object, *, centred: bool) -> TermPriors:
    design = scales.design
    slopes = range(design.has_intercept, len(design.terms))
    if isinstance(prior, Mapping) and "Intercept" in prior and design.has_intercept:
        if intercept is not None:
            raise InputError("The intercept has two priors. Give it in intercept= alone.")
        prior = dict(prior)
        intercept = prior.pop("Intercept")
    first = (_intercept(scales, intercept, centred),) if design.has_intercept else ()
    if not first and isinstance(intercept, Prior):
        raise InputError("intercept= gives a prior, but the formula has no intercept. Drop one.")

    if isinstance(prior, Horseshoe):
        guess, scaled = _horseshoe(scales, prior, slopes)
        return TermPriors(first + (guess,) * len(slopes), scaled)
    names = [design.terms[j] for j in slopes]
    if isinstance(prior, Mapping):
        chosen = _by_term(prior, names)
    else:
        chosen = {} if prior is None else dict.fromkeys(names, _checked("prior", prior))
    rest = (chosen.get(design.terms[j]) or _slope(scales, j) for j in slopes)
    return TermPriors((*first, *rest))


def sigma_prior(scales: Scales, sigma: object) -> float | ScalePrior:
    if sigma is None:
        moments = scales.moments
        # Without an intercept the slopes' priors reach from zero to the response, but its noise
        # is still no larger than its spread about its own mean.
        spread = scales.response()
        return Exponential(1 / (float(moments.sd[-1]) if moments.n > 1 else spread))
    if isinstance(sigma, ScalePrior):
        return sigma
    if isinstance(sigma, Prior | Horseshoe | type):
        raise InputError(
            f"sigma={sigma} is not a prior on a positive number. Use a number, Flat(), "
            "Exponential(lam), HalfNormal(sigma), HalfCauchy(beta) or HalfStudentT(nu, sigma)."
        )
    return require_number("sigma", sigma, positive=True)


def _checked(argument: str, prior: object) -> Prior:
    if isinstance(prior, Horseshoe):
        raise InputError(
            f"{argument} cannot be a Horseshoe, which is one prior shared by all the slopes. "
            "Write prior=Horseshoe()."
        )
    if not isinstance(prior, Prior):
        raise InputError(f"{argument} must be {_PRIORS}, not {prior!r}.")
    built_in = next((k for k in (Flat, Normal, StudentT, Laplace) if isinstance(prior, k)), None)
    if built_in not in (None, type(prior)):
        raise InputError(
            f"{type(prior).__name__} extends a built-in prior, whose exact formulas would overrule "
            "its rho. Extend Prior instead."
        )
    if "__dataclass_fields__" not in vars(type(prior)) and vars(type(prior)).get("__init__"):
        raise InputError(f"Make {type(prior).__name__} a @dataclass(frozen=True) of numbers.")
    return prior


def _by_term(priors: Mapping[object, object], terms: list[str]) -> dict[str, Prior]:
    chosen = {}
    for name, prior in priors.items():
        term = next((t for t in (name, f"`{name}`") if t in terms), None)
        if not isinstance(term, str):
            near = [t for t in terms if t.startswith(f"{name}[")]
            near = near or difflib.get_close_matches(str(name), terms, cutoff=0.5)
            hint = f"Did you mean {listing(near)}?" if near else f"They are: {listing(terms)}."
            raise InputError(f"prior= names {name!r}, which is not one of the slopes. {hint}")
        chosen[term] = _checked(f"The prior of {term}", prior)
    return chosen


def _slope(scales: Scales, j: int) -> Normal:
    sd = _WIDTH * scales.response() / scales.column(j)
    step = scales.moments.high[j] - scales.moments.low[j]
    return Normal(0, min(sd, _LARGEST_STEP / step) if scales.binary and step > 0 else sd)


def _intercept(scales: Scales, intercept: object, centred: bool) -> Prior:
    if intercept is not None:
        return _checked("intercept", intercept)
    mean = 0.0 if scales.binary else scales.moments.mean[-1]
    sd = _WIDTH * scales.response()
    if centred:
        return Normal(mean, sd)
    # The default describes the prediction at the predictors' means. Moved to x = 0 it must widen
    # by what the default slopes could add on the way there, or it would distort them.
    moments = scales.moments
    varying = ~moments.constant[:-1]
    distance = moments.mean[:-1][varying] / moments.sd[:-1][varying]
    return Normal(mean, sd * float(np.sqrt(1 + distance @ distance)))


def _horseshoe(
    scales: Scales, prior: Horseshoe, slopes: range
) -> tuple[Horseshoe, ScaledHorseshoe]:
    d = len(slopes)
    guess = min(5, d / 2) if prior.expected_nonzero is None else prior.expected_nonzero
    if not 0 < guess < d:
        raise InputError(
            f"A horseshoe needs slopes, and expected_nonzero below their number: there are {d} "
            f"slopes and expected_nonzero is {guess:g}."
        )
    return Horseshoe(guess), ScaledHorseshoe(
        global_scale=guess / (d - guess) / np.sqrt(scales.moments.n) * (2 if scales.binary else 1),
        slab=_WIDTH * scales.response(),
        column_sd=np.array([scales.column(j) for j in slopes]),
    )
