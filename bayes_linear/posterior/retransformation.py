"""Retransformation: from a response such as log(wage) back to the units of its column.

The model says that the transformed response is t = μ + σ·ε, where ε is its noise. The column is
y = g(t), where g undoes the transform. Since g bends, the mean of y is not g(μ) but

    E y = E g(μ + σ·ε),

which for a logarithm and normal noise is exp(μ + σ²/2). Every g that is served has the form

    g(t) = a + b·h(c + d·t),

where h is exp, expit, sinh or a power. For the response `log(y + 1) / 2` it is −1 + exp(2·t). The
argument of h is then m + s·ε, with m = c + d·μ and s = d·σ. `smearing.py` has the other choice of
ε, the residuals' own distribution.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.formula.expressions import Column, Constant, Learned, Node, Operation
from bayes_linear.inputs.formula.transforms import Scale
from bayes_linear.model.families.noise import LocationScale, Noise
from bayes_linear.posterior.cubature import gauss_hermite
from bayes_linear.posterior.predictive import Predictive
from bayes_linear.posterior.smearing import Smearing

_LOG_OF_BASE = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}
_POWERS = {"sqrt": 1 / 2, "cbrt": 1 / 3, "square": 2.0}

_HERMITE_NODES = 24  # for a fractional power. A rule of thumb: each costs a pass over rows × draws
_STEP = 1e-4  # of a central difference, whose relative error is about the square of this
_COMPLEX_STEP = 1e-30  # any step whose square is lost in rounding would do

# The trapezoidal rule runs over this many sds on each side, beyond which is 2e-9 of a normal.
_REACH = 6
# It has s steps to an sd, within these limits: enough for the noise's shape, and a bound on time.
_FEWEST_STEPS = 3
_MOST_STEPS = 50


@dataclass(frozen=True)
class InverseTransform:
    """g, for which the `column` is a + b·h(c + d·t). `h` is a function's name, or an exponent."""

    column: str = ""
    h: str | float = 1.0
    a: float = 0.0
    b: float = 1.0
    c: float = 0.0
    d: float = 1.0

    @staticmethod
    def of(design: Design) -> "InverseTransform":
        """Undo the operations of the formula's response, from the outermost in."""
        inverse = InverseTransform()
        node = design.spec.terms.response.node
        while not isinstance(node, Column):
            undone = _undo_outermost(inverse, node, design)
            if undone is None:
                raise InputError(
                    f"{design.response} cannot be undone. The response must be one column under a "
                    "logarithm, logit, a root, a power or arcsinh, with constants added or "
                    "multiplied."
                )
            inverse, node = undone
        return replace(inverse, column=node.name)

    def then_linear(self, shift: float, factor: float) -> "InverseTransform":
        """shift + factor·g(t)."""
        return replace(self, a=shift + factor * self.a, b=factor * self.b)

    def then_apply(self, h: str | float, factor: float = 1.0) -> "InverseTransform":
        """h(factor·g(t)), for a g that is linear so far."""
        return InverseTransform(h=h, c=factor * self.a, d=factor * self.b)

    @property
    def is_linear(self) -> bool:
        return self.h == 1

    @property
    def signed(self) -> bool:
        """Whether its values can be on either side of 0."""
        odd_power = self._is_whole_power and int(self.h) % 2 == 1
        return odd_power or self.h == "sinh" or self.a * self.b < 0

    def __call__(self, t: Any) -> Any:
        return self.a + self.b * self._apply_h(self.c + self.d * t)

    def log_slope(self, t: Array) -> Array:
        """log |g′(t)|, the Jacobian between a density of t and one of the column."""
        u = self.c + self.d * t
        with np.errstate(divide="ignore"):
            if not isinstance(self.h, str):
                log_slope_of_h = np.log(abs(self.h) * np.abs(u) ** (self.h - 1))
            elif self.h == "exp":
                log_slope_of_h = u
            elif self.h == "expit":
                log_slope_of_h = special.log_expit(u) + special.log_expit(-u)
            else:
                log_slope_of_h = np.log(np.cosh(u))
        return log_slope_of_h + math.log(abs(self.b * self.d))

    def curvature(self, t: Array) -> Array:
        """κ = g″(t)/g′(t), which is the derivative of `log_slope`. For a logarithm it is 1."""
        step = _STEP / abs(self.d)
        return (self.log_slope(t + step) - self.log_slope(t - step)) / (2 * step)

    def moment(self, k: int, mu: Any, sigma: Any, noise: Noise, shape: dict[str, Any]) -> Any:
        """E h(m + s·ε)ᵏ for k = 1 or 2, where ε is the model's noise. It may be infinite.

        The noise is symmetric. `shape` has its parameters, such as Student's ν.
        """
        m = self.c + self.d * mu
        s = self.d * sigma
        if self.h == "exp":
            return np.exp(k * m) * noise.generating(k * s)
        if self.h == "sinh" and k == 1:
            return np.sinh(m) * noise.generating(s)
        if self.h == "sinh":  # sinh² u = (cosh 2u − 1)/2
            return (np.cosh(2 * m) * noise.generating(2 * s) - 1) / 2
        if isinstance(self.h, str):  # expit
            rule = _trapezoidal_rule(np.abs(s).max())
            return sum(w * self._apply_h(m + s * noise.quantile(p, **shape)) ** k for p, w in rule)
        if self._is_whole_power:  # by the binomial theorem, in which odd moments of ε are 0
            n = k * int(self.h)
            return m**n + sum(
                math.comb(n, j) * m ** (n - j) * s**j * noise.moment(j, **shape)
                for j in range(2, n + 1, 2)
            )
        if self.h < 0 or not noise.quadratic:  # a pole, or tails that a normal's rule would miss
            return np.full_like(m, np.inf)
        nodes, weights = gauss_hermite((_HERMITE_NODES,))
        pairs = zip(nodes[:, 0], weights, strict=True)
        return sum(w * self._apply_h(m + s * z) ** k for z, w in pairs)

    def smeared_moment(self, k: int, mu: Any, sigma: Any, smearing: Smearing) -> Any:
        """E h(m + s·ε)ᵏ, where ε has the residuals' distribution.

        For exp and whole powers m comes out of the sum, which is then shared by rows with one σ.
        """
        m = self.c + self.d * mu
        s = self.d * sigma
        if self.h == "exp":
            return np.exp(k * m) * sum(w * np.exp(k * s * z) for z, w in smearing)
        if self._is_whole_power:
            n = k * int(self.h)
            return sum(
                math.comb(n, j) * s**j * smearing.moment(j) * m ** (n - j) for j in range(n + 1)
            )
        return sum(w * self._apply_h(m + s * z) ** k for z, w in smearing)

    @property
    def _is_whole_power(self) -> bool:
        return not isinstance(self.h, str) and self.h > 0 and self.h.is_integer()

    def _apply_h(self, u: Any) -> Any:
        """h(u). A complex u carries a derivative: see `InOriginalUnits.mean_change`."""
        if self.h == "expit":  # SciPy's takes no complex numbers
            return special.expit(u) if np.isrealobj(u) else (1 + np.tanh(u / 2)) / 2
        if isinstance(self.h, str):
            return np.exp(u) if self.h == "exp" else np.sinh(u)
        if not self._is_whole_power:
            # No value of the column transforms to a negative u, so the model's mass there is at 0.
            u = np.where(u.real > 0, u, 0)
        with np.errstate(divide="ignore"):
            return u**self.h


def _undo_outermost(
    g: InverseTransform, node: Node, design: Design
) -> tuple[InverseTransform, Node] | None:
    """If g gives the value of `node`: what gives that of its argument, and that argument."""
    match node:
        case Learned(text, Scale(), inner):
            mean, sd = design.state[text]
            return g.then_linear(mean, sd), inner
        case Operation("USub", (inner,)):
            return g.then_linear(0, -1), inner
        case Operation("Add" | "Mult" as name, (Constant() as number, inner)):
            return _undo_outermost(g, Operation(name, (inner, number)), design)
        case Operation("Add", (inner, Constant(value))):
            return g.then_linear(-value, 1), inner
        case Operation("Sub", (Constant(value), inner)):
            return g.then_linear(value, -1), inner
        case Operation("Sub", (inner, Constant(value))):
            return g.then_linear(value, 1), inner
        case Operation("Mult", (inner, Constant(value))) if value:
            return g.then_linear(0, 1 / value), inner
        case Operation("Div", (inner, Constant(value))) if value:
            return g.then_linear(0, value), inner
        case _ if not g.is_linear:  # the rest would need a second h
            return None
        case Operation("log1p", (inner,)):
            return g.then_apply("exp").then_linear(-1, 1), inner
        case Operation(name, (inner,)) if name in _LOG_OF_BASE:
            return g.then_apply("exp", _LOG_OF_BASE[name]), inner
        case Operation("logit", (inner,)):
            return g.then_apply("expit"), inner
        case Operation("arcsinh", (inner,)):
            return g.then_apply("sinh"), inner
        case Operation(name, (inner,)) if name in _POWERS:
            return g.then_apply(1 / _POWERS[name]), inner
        case Operation("Div", (Constant(value), inner)) if value:
            return g.then_apply(-1.0, 1 / value), inner
        case Operation("Pow" | "power", (inner, Constant(value))) if value:
            return g.then_apply(round(1 / value, 12)), inner  # rounded, so a whole power is one
    return None


def _trapezoidal_rule(s: float) -> Iterable[tuple[float, float]]:
    """Probabilities whose normal scores z are evenly spaced, each with its weight.

    The poles of expit(s·z) lie π/s off the real line, so at a step of 1/s the rule's error is about
    exp(−2π²), or 3e-9 (Trefethen and Weideman 2014).
    """
    steps_to_an_sd = math.ceil(np.clip(s, _FEWEST_STEPS, _MOST_STEPS))
    z = np.linspace(-_REACH, _REACH, 2 * _REACH * steps_to_an_sd + 1)
    return zip(special.ndtr(z), special.softmax(-z * z / 2), strict=True)


class _Transformed(NamedTuple):
    """The distribution of t = μ + σ·ε. μ is (rows, S), and σ broadcasts to that."""

    mu: Any
    sigma: Any
    noise: Noise
    shape: dict[str, Any]


@dataclass(frozen=True, eq=False)
class InOriginalUnits(Predictive):
    """The predictive distribution of the column y. ε is the model's noise, or the `smearing`."""

    inverse: InverseTransform
    smearing: Smearing | None

    def mean(self) -> Array:
        return self._mean_at(self.eta)

    @property
    def growth(self) -> float | None:
        return (
            self.inverse.d if self.inverse.h == "exp" and self.problem.family.mean_is_eta else None
        )

    def mean_change(self, step: Array) -> Array:
        """By the complex step, f′(x) = Im f(x + i·δ)/δ (Squire and Trapp 1998).

        It takes no difference, so it is exact to rounding.
        """
        delta = _COMPLEX_STEP / (np.abs(step).max() or 1.0)
        return self._mean_at(self.eta + 1j * delta * step).imag / delta

    def variance(self) -> Array:
        t = self._transformed(self.eta, self.given)
        variance_of_h = self._moment(2, t) - self._moment(1, t) ** 2
        return self.inverse.b**2 * np.maximum(variance_of_h, 0)

    def quantiles(self, p: list[float]) -> Array:
        """Each draw gets one of S evenly spread errors, the same in every row and at every call."""
        t = self._transformed(self.eta, self.given)
        S = t.mu.shape[1]
        errors = self.smearing.spread_out(S) if self.smearing else t.noise.spread_out(S, **t.shape)
        return np.quantile(self.inverse(t.mu + t.sigma * errors), p, axis=1, method="inverted_cdf")

    def draw(self, rng: np.random.Generator) -> Array:
        if self.smearing is None:
            return self.inverse(super().draw(rng))
        t = self._transformed(self.eta, self.given)
        errors = self.smearing.quantile(rng.random(t.mu.shape))
        return self.inverse(t.mu + t.sigma * errors)

    def _mean_at(self, eta: Any) -> Any:
        # Without the rows' known standard errors, which are no part of the value that they blur.
        mean_of_h = self._moment(1, self._transformed(eta, {**self.scales, **self.covariates}))
        if not np.isfinite(mean_of_h).all():
            raise InputError(
                f"Under this model {self.inverse.column} has no finite expectation: the noise's "
                "tails are too heavy for the transform. Use Gaussian noise with a logarithm or a "
                'root, or take medians of predict_draws(rows, scale="original").'
            )
        return self.inverse.a + self.inverse.b * mean_of_h

    def _moment(self, k: int, t: _Transformed) -> Any:
        with np.errstate(over="ignore", invalid="ignore"):
            if self.smearing:
                return self.inverse.smeared_moment(k, t.mu, t.sigma, self.smearing)
            return self.inverse.moment(k, t.mu, t.sigma, t.noise, t.shape)

    def _transformed(self, eta: Any, given: Any) -> _Transformed:
        assert isinstance(self.problem.family, LocationScale)
        mu, sigma, noise = self.problem.family.location_scale(eta, **given)
        return _Transformed(mu, sigma, noise, {name: given[name] for name in noise.parameters})
