"""The errors ε of a linear model, y = η + σ·ε, each with its density f.

    gaussian    f(e) = exp(−e²/2)/√(2π)
    laplace     f(e) = exp(−|e|)/2
    student     f(e) = (1 + e²/ν)^(−(ν + 1)/2)/(√ν·B(ν/2, ½))

The methods work element by element, and take `nu` where the noise has one.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
from scipy import special

from bayes_linear.arguments import require_number
from bayes_linear.model.priors import Gamma, ScalePrior

_CORNER = 1e-9  # the least |e| that Laplace's weight divides by, so that it is finite at e = 0


@dataclass(frozen=True)
class Noise(ABC):
    name: ClassVar[str]
    convex: ClassVar[bool] = True
    kinked: ClassVar[bool] = False  # whether the loss is |y − η|, with its corner at y = η
    quadratic: ClassVar[bool] = False  # whether the rows reduce to a QR triangle

    @property
    def parameters(self) -> dict[str, float | ScalePrior]:
        return {}

    @property
    def tilt(self) -> float:
        """t, for a loss with a corner that is |e| + t·e."""
        return 0.0

    @abstractmethod
    def log_density(self, e: Any) -> Any: ...

    @abstractmethod
    def weight(self, e: Any) -> Any:
        """−(log f)′(e)/e, which is a row's weight in reweighted least squares."""

    @abstractmethod
    def variance(self) -> Any: ...

    @abstractmethod
    def quantile(self, p: Any) -> Any: ...

    @abstractmethod
    def pymc(self, eta: Any, sigma: Any) -> tuple[Any, dict[str, Any]]: ...

    def information(self) -> Any:
        """Fisher's information about a shift of ε."""
        return 1.0

    def scale_information(self) -> Any:
        """Fisher's information about the logarithm of its scale."""
        return 2.0

    def spread_out(self, size: int, **shape: Any) -> Any:
        """Errors at evenly spaced quantiles, (size,), in an order that is always the same."""
        return self.quantile((np.random.default_rng(0).permutation(size) + 0.5) / size, **shape)

    def moment(self, k: int, **shape: Any) -> Any:
        """The expectation of ε to an even power."""
        return self.variance(**shape) if k == 2 else np.inf

    def generating(self, t: Any) -> Any:
        """The expectation of exp(t·ε)."""
        return np.where(t == 0, 1.0, np.inf)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        return self.quantile(rng.random(shape))

    def loss_scale(self, sigma: float) -> float:
        """The familiar loss (squared or absolute) over minus the log likelihood."""
        return 1.0


@dataclass(frozen=True)
class GaussianNoise(Noise):
    """Normal errors with sd σ, which are the default. The mode minimises squared error.

    Example:
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.linear("stack_loss ~ .", plant, noise=bl.GaussianNoise())
    """

    name = "gaussian"
    quadratic = True

    def __str__(self) -> str:
        return "Normal(mu, sigma)"

    def log_density(self, e: Any) -> Any:
        return -(e**2 + np.log(2 * np.pi)) / 2

    def weight(self, e: Any) -> Any:
        return np.ones_like(e)

    def variance(self) -> Any:
        return 1.0

    def quantile(self, p: Any) -> Any:
        return special.ndtri(p)

    def moment(self, k: int, **_: Any) -> Any:
        return math.prod(range(1, k, 2))

    def generating(self, t: Any) -> Any:
        return np.exp(t**2 / 2)

    def loss_scale(self, sigma: float) -> float:
        return 2 * sigma**2

    def pymc(self, eta: Any, sigma: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": eta, "sigma": sigma}


@dataclass(frozen=True)
class LaplaceNoise(Noise):
    """Errors with density exp(−|e|/σ)/2σ, to fit the median. The mode minimises absolute error.

    Example:
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.linear("stack_loss ~ .", plant, noise=bl.LaplaceNoise())
    """

    name = "laplace"
    kinked = True

    def __str__(self) -> str:
        return "Laplace(mu, sigma)"

    def log_density(self, e: Any) -> Any:
        return -np.abs(e) - np.log(2)

    def weight(self, e: Any) -> Any:
        return 1 / np.maximum(np.abs(e), _CORNER)

    def variance(self) -> Any:
        return 2.0

    def quantile(self, p: Any) -> Any:
        return np.sign(0.5 - p) * np.log(2 * np.minimum(p, 1 - p))

    def scale_information(self) -> Any:
        return 1.0

    def moment(self, k: int, **_: Any) -> Any:
        return math.factorial(k)

    def generating(self, t: Any) -> Any:
        with np.errstate(divide="ignore"):
            return 1 / np.maximum(1 - t**2, 0.0)

    def loss_scale(self, sigma: float) -> float:
        return sigma

    def pymc(self, eta: Any, sigma: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Laplace, {"mu": eta, "b": sigma}


@dataclass(frozen=True)
class StudentNoise(Noise):
    """Student-t errors with scale σ, so that outliers pull the fit less.

    Args:
        nu: The degrees of freedom. Fewer give heavier tails. By default they are inferred, under
            a Gamma(2, rate 0.1) prior.

    Example:
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.linear("stack_loss ~ .", plant, noise=bl.StudentNoise(nu=4))
    """

    nu: float | None = None

    name = "student"
    convex = False

    def __post_init__(self) -> None:
        if self.nu is not None:
            object.__setattr__(self, "nu", require_number("nu", self.nu, positive=True))

    def __str__(self) -> str:
        return f"StudentT({'nu' if self.nu is None else f'nu={self.nu:g}'}, mu, sigma)"

    @property
    def parameters(self) -> dict[str, float | ScalePrior]:
        return {"nu": Gamma(2, 0.1) if self.nu is None else self.nu}

    def log_density(self, e: Any, nu: Any) -> Any:
        constant = -special.betaln(nu / 2, 0.5) - np.log(nu) / 2
        return constant - (nu + 1) / 2 * np.log1p(e**2 / nu)

    def weight(self, e: Any, nu: Any) -> Any:
        return (nu + 1) / (nu + e**2)

    def information(self, nu: Any) -> Any:
        return (nu + 1) / (nu + 3)

    def scale_information(self, nu: Any) -> Any:
        return 2 * nu / (nu + 3)

    def variance(self, nu: Any) -> Any:
        with np.errstate(divide="ignore"):
            return nu / np.maximum(nu - 2, 0.0)

    def moment(self, k: int, nu: Any) -> Any:
        """The product of j·ν/(ν − j − 1) over the odd j below k. It is infinite unless k < ν."""
        with np.errstate(divide="ignore"):
            return math.prod(j * nu / np.maximum(nu - j - 1, 0.0) for j in range(1, k, 2))

    def quantile(self, p: Any, nu: Any) -> Any:
        return special.stdtrit(nu, p)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], nu: Any) -> Any:
        return rng.standard_t(nu, shape)  # `quantile` is far slower

    def pymc(self, eta: Any, sigma: Any, nu: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.StudentT, {"nu": nu, "mu": eta, "sigma": sigma}


NOISES: dict[str, type[Noise]] = {
    noise.name: noise for noise in (GaussianNoise, LaplaceNoise, StudentNoise)
}


@runtime_checkable
class HasAdditiveNoise(Protocol):
    """A family in which y = η + σ·ε with one σ, so that least squares says much about it."""

    @property
    def noise(self) -> Noise: ...


@runtime_checkable
class LocationScale(Protocol):
    """A family in which y = μ + σ·ε, though σ may vary by row and y may be censored.

    It has residuals, and a transformed response can be put back in its original units.
    """

    def location_scale(self, eta: Any, **given: Any) -> tuple[Any, Any, Noise]:
        """μ, σ and the noise ε."""


def additive_noise(family: object) -> Noise | None:
    """The family's ε, if y = η + σ·ε with one σ."""
    return family.noise if isinstance(family, HasAdditiveNoise) else None
