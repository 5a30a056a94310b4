"""From a transformed response, such as log(wage), back to the column's own units."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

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

_LOGS = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}
_POWERS = {"sqrt": 1 / 2, "cbrt": 1 / 3, "square": 2.0}
_NODES = 24


@dataclass(frozen=True)
class Inverse:
    """The `column` is a + b·h(c + d·t): t is the response, and h is exp, expit, sinh or a power."""

    column: str = ""
    h: str | float = 1.0
    a: float = 0.0
    b: float = 1.0
    c: float = 0.0
    d: float = 1.0

    @staticmethod
    def of(design: Design) -> "Inverse":
        found, node = Inverse(), design.spec.terms.response.node
        while not isinstance(node, Column):
            if (undone := found._through(node, design)) is None:
                raise InputError(
                    f"{design.response} cannot be undone. The response must be one column under a "
                    "logarithm, logit, a root, a power or arcsinh, with constants added or "
                    "multiplied."
                )
            found, node = undone
        return replace(found, column=node.name)

    def __call__(self, t: Any) -> Any:
        return self.a + self.b * self._h(self.c + self.d * t)

    def log_slope(self, t: Array) -> Array:
        """The logarithm of the size of the derivative."""
        u = self.c + self.d * t
        with np.errstate(divide="ignore"):
            if self.h == "expit":
                own = special.log_expit(u) + special.log_expit(-u)
            elif isinstance(self.h, str):
                own = u if self.h == "exp" else np.log(np.cosh(u))
            else:
                own = np.log(abs(self.h) * np.abs(u) ** (self.h - 1))
        return own + math.log(abs(self.b * self.d))

    def bend(self, t: Array) -> Array:
        """The second derivative over the first, which is the slope of `log_slope`."""
        step = 1e-4 / abs(self.d)
        return (self.log_slope(t + step) - self.log_slope(t - step)) / (2 * step)

    def smeared(self, k: int, mu: Any, sigma: Any, residuals: Smearing) -> Any:
        """As `moment`, where ε has the residuals' distribution."""
        m, s = self.c + self.d * mu, self.d * sigma
        if self.h == "exp":
            return np.exp(k * m) * sum(w * np.exp(k * s * z) for z, w in residuals)
        if self._whole:
            n = k * int(self.h)
            each = (math.comb(n, j) * s**j * residuals.moment(j) for j in range(n + 1))
            return sum(factor * m ** (n - j) for j, factor in enumerate(each))
        return sum(w * self._h(m + s * z) ** k for z, w in residuals)

    def moment(self, k: int, mu: Any, sigma: Any, noise: Noise, shape: dict[str, Any]) -> Any:
        """The expectation of h to the power 1 or 2, for t = μ + σ·ε. It may be infinite."""
        m, s = self.c + self.d * mu, self.d * sigma
        if self.h == "exp":
            return np.exp(k * m) * noise.generating(k * s)
        if self.h == "expit":
            return sum(
                w * self._h(m + s * noise.quantile(p, **shape)) ** k
                for p, w in _trapezoids(np.abs(s).max())
            )
        if isinstance(self.h, str):
            wave = np.sinh(m) if k == 1 else np.cosh(2 * m)
            return (wave * noise.generating(k * s) - (k - 1)) / k
        if self._whole:
            n = k * int(self.h)
            even = (j for j in range(2, n + 1, 2))
            return m**n + sum(
                math.comb(n, j) * m ** (n - j) * s**j * noise.moment(j, **shape) for j in even
            )
        if self.h < 0 or not noise.quadratic:
            return np.full_like(m, np.inf)
        nodes, weights = gauss_hermite((_NODES,))
        return sum(w * self._h(m + s * z) ** k for (z,), w in zip(nodes, weights, strict=True))

    @property
    def signed(self) -> bool:
        """Whether its values can be on either side of 0."""
        odd = self._whole and int(self.h) % 2 == 1
        return odd or self.h == "sinh" or self.a * self.b < 0

    @property
    def _whole(self) -> bool:
        return not isinstance(self.h, str) and self.h > 0 and self.h.is_integer()

    def _h(self, u: Any) -> Any:
        if self.h == "expit":  # SciPy's takes no complex step
            return special.expit(u) if np.isrealobj(u) else (1 + np.tanh(u / 2)) / 2
        if isinstance(self.h, str):
            return getattr(np, self.h)(u)
        # No value of the column gives a negative power, so the model's mass there is put at 0.
        with np.errstate(divide="ignore"):
            return (u if self._whole else np.where(u.real > 0, u, 0)) ** self.h

    def _through(self, node: Node, design: Design) -> "tuple[Inverse, Node] | None":
        """With the outermost operation of `node` undone too, and what is inside that."""
        match node:
            case Learned(text, Scale(), inner):
                return self._then(*design.state[text]), inner
            case Operation("USub", (inner,)):
                return self._then(0, -1), inner
            case Operation("Add" | "Mult" as name, (Constant() as number, inner)):
                return self._through(Operation(name, (inner, number)), design)
            case Operation("Sub", (Constant(value), inner)):
                return self._then(value, -1), inner
            case Operation("Add" | "Sub" as name, (inner, Constant(value))):
                return self._then(-value if name == "Add" else value, 1), inner
            case Operation("Mult" | "Div" as name, (inner, Constant(value))) if value:
                return self._then(0, 1 / value if name == "Mult" else value), inner
            case _ if self.h != 1:
                return None
            case Operation(name, (inner,)) if name in _LOGS:
                return self._bent("exp", _LOGS[name])._then(-(name == "log1p"), 1), inner
            case Operation("logit", (inner,)):
                return self._bent("expit"), inner
            case Operation("arcsinh", (inner,)):
                return self._bent("sinh"), inner
            case Operation(name, (inner,)) if name in _POWERS:
                return self._bent(1 / _POWERS[name]), inner
            case Operation("Div", (Constant(value), inner)) if value:
                return self._bent(-1.0, 1 / value), inner
            case Operation("Pow" | "power", (inner, Constant(value))) if value:
                return self._bent(round(1 / value, 12)), inner
        return None

    def _then(self, shift: float, times: float) -> "Inverse":
        return replace(self, a=shift + times * self.a, b=times * self.b)

    def _bent(self, h: str | float, times: float = 1.0) -> "Inverse":
        return Inverse(h=h, c=times * self.a, d=times * self.b)


def _trapezoids(sigma: float) -> Iterable[tuple[float, float]]:
    """Probabilities that are evenly spaced as normal scores, and their weights.

    The poles of expit(σ·z) are π/σ off the line, so at a step of 1/σ the error is about exp(−2π²).
    """
    z = np.linspace(-6, 6, 1 + 12 * math.ceil(np.clip(sigma, 3, 50)))
    return zip(special.ndtr(z), special.softmax(-z * z / 2), strict=True)


@dataclass(frozen=True, eq=False)
class InOriginalUnits(Predictive):
    """Its mean is the expectation of the column, and not the inverse of the response's mean.

    ε is the model's noise, unless there is a `smearing`.
    """

    inverse: Inverse
    smearing: Smearing | None

    def mean(self) -> Array:
        return self._mean(self.eta)

    @property
    def growth(self) -> float | None:
        return self.inverse.d if self.inverse.h == "exp" else None

    def mean_change(self, step: Array) -> Array:
        """By a complex step, which is exact to rounding."""
        tiny = 1e-30 / (np.abs(step).max() or 1.0)
        return self._mean(self.eta + 1j * tiny * step).imag / tiny

    def variance(self) -> Array:
        first, second = (self._moment(k, self.eta, self.given) for k in (1, 2))
        return self.inverse.b**2 * np.maximum(second - first**2, 0)

    def quantiles(self, p: list[float]) -> Array:
        mu, sigma, noise, shape = self._parts(self.eta, self.given)
        size = mu.shape[1]
        e = self.smearing.spread_out(size) if self.smearing else noise.spread_out(size, **shape)
        return np.quantile(self.inverse(mu + sigma * e), p, axis=1, method="inverted_cdf")

    def draw(self, rng: np.random.Generator) -> Array:
        if self.smearing is None:
            return self.inverse(super().draw(rng))
        mu, sigma, *_ = self._parts(self.eta, self.given)
        return self.inverse(mu + sigma * self.smearing.quantile(rng.random(mu.shape)))

    def _mean(self, eta: Any) -> Any:
        if not np.isfinite(first := self._moment(1, eta, self.scales)).all():
            raise InputError(
                f"Under this model {self.inverse.column} has no finite expectation: the noise's "
                "tails are too heavy for the transform. Use Gaussian noise with a logarithm or a "
                'root, or take medians of predict_draws(rows, scale="original").'
            )
        return self.inverse.a + self.inverse.b * first

    def _moment(self, k: int, eta: Any, given: Any) -> Any:
        mu, sigma, noise, shape = self._parts(eta, given)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.smearing:
                return self.inverse.smeared(k, mu, sigma, self.smearing)
            return self.inverse.moment(k, mu, sigma, noise, shape)

    def _parts(self, eta: Any, given: Any) -> tuple[Any, Any, Noise, dict[str, Any]]:
        assert isinstance(self.problem.family, LocationScale)
        mu, sigma, noise = self.problem.family.location_scale(eta, **given)
        return mu, sigma, noise, {name: given[name] for name in noise.parameters}
