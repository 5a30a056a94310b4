"""Nonlinear regression: the mean is the user's curve, μ = f(η₁, …, η_K, x).

Each of the K parameters of f is an output of η, with a formula of its own, and x has the row's
covariates. A `base` family with the identity link says how y varies about μ. Any further output of
the base, which is log σ, follows the parameters in η.

With J = ∂f/∂η, and the base's score s and weight w in μ, the chain rule gives

    dℓ/dη = s·J,    and the weight w·J·Jᵀ.

That weight is Gauss and Newton's, as in nls and nlme. It leaves out the bend of f, which averages
to 0 over the responses, and so it is never negative.

Where f is undefined or infinite, the likelihood is 0, and the score and the weight are 0.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.formula.expressions import Column, Node
from bayes_linear.inputs.formula.nonlinear import NonlinearFormula, read_nonlinear
from bayes_linear.inputs.formula.tape import Tape
from bayes_linear.inputs.support import Support
from bayes_linear.model.families.base import Family, ResponseSummary, has_several_outputs
from bayes_linear.model.families.identity_link import IdentityLink
from bayes_linear.model.families.linear import Linear
from bayes_linear.model.families.noise import Noise
from bayes_linear.model.families.outputs import Output, Sizes
from bayes_linear.model.families.tensor_curve import as_tensor
from bayes_linear.model.families.varying_noise import VaryingNoise
from bayes_linear.model.priors import ScalePrior

_quietly = np.errstate(all="ignore")  # a curve may overflow or be undefined at any trial point

_NEAR_ZERO = 1e-50  # far below any real dose, and its square is far above underflow

_OTHER_CURVE = "Try another curve, or add to its parameters' formulas."
_VARYING_SPREAD = (
    'Let the noise vary, with sigma="~ x", or take the logarithm of both sides of the formula.'
)


class _Curve(NamedTuple):
    """The curve at some η."""

    slots: list[Any]  # of its tape
    eta: Any  # the base's
    given: dict[str, Any]  # the base's keyword arguments


def _sizes(sd: float, response: ResponseSummary) -> Sizes:
    """A parameter's defaults follow from the sd of the prior that its intercept must have."""
    return Sizes(centre=0.0, sd=sd, reach=sd, effect=sd)


@dataclass(frozen=True)
class Nonlinear(Family):
    formula: str
    names: tuple[str, ...]  # of the parameters
    sds: tuple[float, ...]  # of their intercepts' priors
    base: Any  # `Linear`, `VaryingNoise` or `IdentityLink`

    title = "nonlinear"
    units = ""
    convex = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(self.names))  # a saved fit has lists
        object.__setattr__(self, "sds", tuple(self.sds))

    def __str__(self) -> str:
        return str(self.base)

    @cached_property
    def support(self) -> Support:
        roles = tuple(role for role, _ in self._parsed.covariates)
        return replace(self.base.support, parameters=self.names, covariates=roles)

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        of_curve = [
            Output(f"{name}: ", name, nonlinear=True, defaults=partial(_sizes, sd))
            for name, sd in zip(self.names, self.sds, strict=True)
        ]
        return *of_curve, *self.base.outputs[1:]

    @property
    def parameters(self) -> dict[str, float | ScalePrior]:
        return self.base.parameters

    @_quietly
    def log_likelihood(self, y: Any, eta: Any, **given: Any) -> Any:
        return self._of_base(self.base.log_likelihood, y, self._curve(eta, given))

    @_quietly
    def score(self, y: Any, eta: Any, **given: Any) -> Any:
        return self._score(y, eta, self._curve(eta, given))

    @_quietly
    def score_and_terms(
        self, y: Any, eta: Any, sets: Sequence[Mapping[str, Any]], **given: Any
    ) -> tuple[Any, list[Any]]:
        curve = self._curve(eta, given)
        curve = curve._replace(eta=curve.eta.astype(float, copy=False))
        of_base = getattr(self.base, "log_likelihood_in_eta", self.base.log_likelihood)
        at_each = [curve._replace(given={**curve.given, **scales}) for scales in sets]
        return self._score(y, eta, curve), [self._of_base(of_base, y, x) for x in at_each]

    @_quietly
    def scores(self, y: Any, eta: Any, **given: Any) -> tuple[Any, dict[str, Any]]:
        curve = self._curve(eta, given)
        inferred = [name for name, x in self.parameters.items() if isinstance(x, ScalePrior)]
        score = partial(self.base.parameter_score, y=y, eta=curve.eta, **curve.given)
        return self._score(y, eta, curve), {name: _finite(score(name)) for name in inferred}

    @_quietly
    def derivatives(self, y: Any, eta: Any, **given: Any) -> tuple[Any, Any]:
        curve = self._curve(eta, given)
        score, weight = self.base.derivatives(y, curve.eta, **curve.given)
        J = self._jacobian(curve)
        in_mu, *in_others = score if has_several_outputs(self.base) else [score]
        return self._stacked([*(in_mu * J), *in_others], eta), self._weight(J, weight)

    @_quietly
    def information(self, y: Any, eta: Any, **given: Any) -> Any:
        curve = self._curve(eta, given)
        weight = self.base.information(y, curve.eta, **curve.given)
        return self._weight(self._jacobian(curve), weight)

    @_quietly
    def parameter_score(self, name: str, y: Any, eta: Any, **given: Any) -> Any:
        curve = self._curve(eta, given)
        return self.base.parameter_score(name, y, curve.eta, **curve.given)

    @_quietly
    def mean(self, eta: Any, **given: Any) -> Any:
        curve = self._curve(eta, given)
        return np.array(self.base.mean(curve.eta, **curve.given))

    @_quietly
    def mean_slope(self, eta: Any, **given: Any) -> Any:
        of_others = [0.0] * (len(self.outputs) - len(self.names))
        return self._stacked([*self._jacobian(self._curve(eta, given)), *of_others], eta)

    @_quietly
    def variance(self, eta: Any, **given: Any) -> Any:
        curve = self._curve(eta, given)
        variance = self.base.variance(curve.eta, **curve.given)
        return np.broadcast_to(variance, np.shape(curve.slots[self._tape.result]))

    @_quietly
    def draw(self, rng: np.random.Generator, eta: Any, **given: Any) -> Any:
        curve = self._curve(eta, given)
        return self.base.draw(rng, curve.eta, **curve.given)

    def pymc(self, eta: Any, **given: Any) -> tuple[Any, dict[str, Any]]:
        outputs = [eta[k] for k in range(len(self.outputs))] if has_several_outputs(self) else [eta]
        K = len(self.names)
        tensors = [*outputs[:K], *(given.pop(role) for role in self.support.covariates)]
        mu = as_tensor(self._parsed.curve.node, dict(zip(self._inputs, tensors, strict=True)))
        return self.base.pymc([mu, *outputs[K:]] if outputs[K:] else mu, **given)

    @_quietly
    def through_curve(
        self, eta: Any, step: Any, covariate_steps: Mapping[str, Any], **given: Any
    ) -> tuple[Family, Any, Any]:
        curve = self._curve(eta, given)
        K = len(self.names)
        steps = self._by_output(step)
        d_mu = (self._jacobian(curve) * steps[:K]).sum(axis=0)
        slopes = self._covariates_tape.backward(curve.slots, 1.0, strict=True)
        for role, slope in zip(self.support.covariates, slopes, strict=True):
            if not covariate_steps[role].any():
                continue
            if np.isnan(slope).any():
                slope = np.where(np.isnan(slope), self._limiting_slope(role, eta, given), slope)
            d_mu += slope * covariate_steps[role]
        return self.base, curve.eta, self._base_eta(d_mu, steps)

    # The curve.

    @cached_property
    def _parsed(self) -> NonlinearFormula:
        return read_nonlinear(self.formula, self.names)

    @cached_property
    def _inputs(self) -> list[Node]:
        """The parameters, and then the covariates."""
        return [*map(Column, self.names), *(factor.node for _, factor in self._parsed.covariates)]

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self._parsed.curve.node, self._inputs, moving=range(len(self.names)))

    @cached_property
    def _covariates_tape(self) -> Tape:
        """It has the same slots, and differentiates in the covariates."""
        covariates = range(len(self.names), len(self._inputs))
        return Tape(self._parsed.curve.node, self._inputs, moving=covariates)

    def _by_output(self, eta: Any) -> Any:
        return eta if has_several_outputs(self) else eta[None]

    def _curve(self, eta: Any, given: Mapping[str, Any]) -> _Curve:
        outputs = self._by_output(eta)
        roles = self.support.covariates
        slots = self._tape.forward([*outputs[: len(self.names)], *(given[x] for x in roles)])
        others = {name: x for name, x in given.items() if name not in roles}
        return _Curve(slots, self._base_eta(slots[self._tape.result], outputs), others)

    def _limiting_slope(self, role: str, eta: Any, given: Mapping[str, Any]) -> Array:
        """In a covariate, where the chain rule gives 0·∞. At 0 that is the limit from above.

        The slope of exp(b·log x) tends to 0 if b > 1. If b < 1 it goes on growing, and is ∞.
        """
        place = self.support.covariates.index(role)

        def at(small: float) -> Any:
            moved = {**given, role: np.where(given[role] == 0, small, given[role])}
            return self._covariates_tape.backward(self._curve(eta, moved).slots, 1.0)[place]

        near, nearer = at(_NEAR_ZERO), at(_NEAR_ZERO**2)
        return np.where(np.abs(nearer) > 2 * np.abs(near), np.inf, nearer)

    def _base_eta(self, mu: Any, outputs: Any) -> Any:
        return np.stack([mu, outputs[-1]]) if has_several_outputs(self.base) else mu

    def _jacobian(self, curve: _Curve) -> Array:
        """J, (K, ...)."""
        ones = np.ones_like(curve.slots[self._tape.result])
        return np.stack(self._tape.backward(curve.slots, ones))

    # From the base's results to this family's.

    def _of_base(self, log_likelihood: Callable[..., Any], y: Any, curve: _Curve) -> Any:
        return np.fmax(log_likelihood(y, curve.eta, **curve.given), -np.inf)  # which NaN becomes

    def _score(self, y: Any, eta: Any, curve: _Curve) -> Any:
        score = self.base.score(y, curve.eta, **curve.given)
        in_mu, *in_others = score if has_several_outputs(self.base) else [score]
        seed = in_mu.astype(curve.slots[self._tape.result].dtype, copy=False)
        return self._stacked([*self._tape.backward(curve.slots, seed), *in_others], eta)

    def _stacked(self, by_output: list[Any], eta: Any) -> Any:
        """As η is laid out in memory, which the samplers choose for their own speed."""
        shape = (len(by_output), *np.shape(by_output[0]))
        stacked = np.empty_like(self._by_output(eta), shape=shape)
        for k, values in enumerate(by_output):
            stacked[k] = values
        return _finite(stacked if has_several_outputs(self) else stacked[0])

    def _weight(self, J: Array, of_base: Any) -> Any:
        """w·J·Jᵀ. The information about log σ follows it on the diagonal, and none is shared."""
        K = len(J)
        weight = np.zeros((len(self.outputs), len(self.outputs), *J.shape[1:]))
        if has_several_outputs(self.base):
            weight[K, K] = of_base[1, 1]
            of_base = of_base[0, 0]
        weight[:K, :K] = (of_base * J)[:, None] * J
        if not np.isfinite(weight.sum()):  # a row's whole matrix goes, so that none is indefinite
            weight = np.where(np.isfinite(weight).all(axis=(0, 1)), weight, 0.0)
        return weight if has_several_outputs(self) else weight[0, 0]


def _finite(values: Array) -> Array:
    return values if np.isfinite(values.sum()) else np.where(np.isfinite(values), values, 0.0)


@dataclass(frozen=True)
class NonlinearAmounts(Nonlinear):
    """y = μ + σ·ε."""

    base: Linear | VaryingNoise

    name = "nonlinear"

    @property
    def noise_parameter(self) -> str | None:
        return self.base.noise_parameter

    @property
    def kinked(self) -> bool:
        return self.base.errors.kinked

    @property
    def held_parameters(self) -> dict[str, float]:
        return self.base.held_parameters

    @property
    def parameter_starts(self) -> dict[str, float]:
        return self.base.parameter_starts

    @property
    def notes(self) -> dict[str, str]:
        return self.base.notes

    @property
    def checks(self) -> tuple[str, ...]:
        return ("shape", "errors") if self.support.scaled_by else ("shape",)

    @property
    def advice(self) -> dict[str, str]:
        extremes = dict.fromkeys(("minimum", "maximum", "residual skewness"), _VARYING_SPREAD)
        return extremes | {
            "residual curvature": _OTHER_CURVE,
            "residual kurtosis": Linear.advice["residual kurtosis"],
            "residual spread trend": _VARYING_SPREAD,
        }

    def with_defaults(self, response: ResponseSummary) -> Self:
        if isinstance(self.base, Linear):
            return replace(self, base=self.base.with_defaults(response))
        return self

    @_quietly
    def location_scale(self, eta: Any, **given: Any) -> tuple[Any, Any, Noise]:
        curve = self._curve(eta, given)
        return self.base.location_scale(curve.eta, **curve.given)

    @_quietly
    def quantiles(self, p: list[float], eta: Array, **given: Any) -> Array:
        mu, sigma, noise = self.location_scale(eta, **given)
        errors = noise.spread_out(mu.shape[1], **{name: given[name] for name in noise.parameters})
        return np.quantile(mu + sigma * errors, p, axis=1)


@dataclass(frozen=True)
class NonlinearCounts(Nonlinear):
    """μ is the probability of an event, or the mean of a Poisson count."""

    base: IdentityLink

    name = "nonlinear_counts"
    advice = dict.fromkeys(("event rate", "mean", "share of zeros"), _OTHER_CURVE) | {
        "dispersion": (
            "The rows vary more than the curve allows. Number them in a column, and add (1 | row) "
            "to a parameter's formula."
        )
    }

    @property
    def checks(self) -> tuple[str, ...]:
        return ("counts",) if self.support.counts else ("rates",)

    @_quietly
    def log_likelihood_in_eta(self, y: Any, eta: Any, **given: Any) -> Any:
        return self._of_base(self.base.log_likelihood_in_eta, y, self._curve(eta, given))

    @_quietly
    def quantiles(self, p: list[float], eta: Array, **given: Any) -> Array:
        return self.base.quantiles(p, self._curve(eta, given).eta)
