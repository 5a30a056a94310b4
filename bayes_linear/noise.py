"""How the response scatters about the linear predictor η: NumPy and PyMC forms side by side.

Every method works element by element and broadcasts. `sigma` and `nu` are ignored by a noise
that has no use for them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayes_linear.arguments import require_number
from bayes_linear.priors import Gamma, ScalePrior


@dataclass(frozen=True)
class Noise(ABC):
    name: ClassVar[str]
    convex: ClassVar[bool] = True  # if not, a mode is reported as a local one
    kinked: ClassVar[bool] = False  # whether the loss is |y − η|, with its corner at y = η

    @property
    def shape(self) -> float | ScalePrior | None:
        """ν: a number if it is known, its prior if it is inferred, None if there is none."""
        return None

    @abstractmethod
    def log_likelihood(self, y: Any, eta: Any, sigma: Any, nu: Any) -> Any: ...

    @abstractmethod
    def newton(self, y: Any, eta: Any, sigma: Any, nu: Any) -> tuple[Any, Any]:
        """The log likelihood's derivative in η, and the row's weight in a reweighted ridge step."""

    @abstractmethod
    def mean(self, eta: Any) -> Any:
        """The centre of the response's distribution."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, eta: Any, sigma: Any, nu: Any) -> Any: ...

    @abstractmethod
    def pymc(self, eta: Any, sigma: Any, nu: Any) -> tuple[Any, dict[str, Any]]:
        """PyMC's distribution class and its parameters."""

    def pymc_logp(self, y: Any, eta: Any, sigma: Any, nu: Any, xp: Any) -> Any:
        """The log likelihood of tensors. `xp` is the module of tensor functions."""
        import pymc as pm

        distribution, parameters = self.pymc(eta, sigma, nu)
        return pm.logp(distribution.dist(**parameters), y)

    def loss_scale(self, sigma: Any) -> float:
        """The familiar loss (squared, absolute, logistic) over minus the log likelihood."""
        return 1.0


class AdditiveNoise(Noise):
    """y = η + σ·ε. A subclass describes ε."""

    @abstractmethod
    def log_density(self, e: Any, nu: Any) -> Any: ...

    @abstractmethod
    def weight(self, e: Any, nu: Any) -> Any:
        """Minus the derivative of `log_density`, divided by `e`."""

    @abstractmethod
    def information(self, nu: Any) -> Any:
        """Fisher's information about a shift of ε."""

    @abstractmethod
    def variance(self, nu: Any) -> Any: ...

    @abstractmethod
    def quantile(self, p: Any, nu: Any) -> Any: ...

    def log_likelihood(self, y: Any, eta: Any, sigma: Any, nu: Any) -> Any:
        return self.log_density((y - eta) / sigma, nu) - np.log(sigma)

    def newton(self, y: Any, eta: Any, sigma: Any, nu: Any) -> tuple[Any, Any]:
        weight = self.weight((y - eta) / sigma, nu) / sigma**2
        return weight * (y - eta), weight

    def mean(self, eta: Any) -> Any:
        return eta

    def draw(self, rng: np.random.Generator, eta: Any, sigma: Any, nu: Any) -> Any:
        return eta + sigma * self.quantile(rng.random(np.shape(eta)), nu)


@dataclass(frozen=True)
class GaussianNoise(AdditiveNoise):
    """Normal errors with standard deviation σ. The mode minimises squared error."""

    name = "gaussian"

    def __str__(self) -> str:
        return "Normal(mu, sigma)"

    def log_density(self, e: Any, nu: Any) -> Any:
        return -(e**2 + np.log(2 * np.pi)) / 2

    def weight(self, e: Any, nu: Any) -> Any:
        return np.ones_like(e)

    def information(self, nu: Any) -> Any:
        return 1.0

    variance = information

    def quantile(self, p: Any, nu: Any) -> Any:
        return special.ndtri(p)

    def loss_scale(self, sigma: Any) -> float:
        return 2 * sigma**2

    def pymc(self, eta: Any, sigma: Any, nu: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": eta, "sigma": sigma}


@dataclass(frozen=True)
class LaplaceNoise(AdditiveNoise):
    """Errors with density exp(−|e|/σ)/2σ. The mode minimises absolute error."""

    name = "laplace"
    kinked = True

    def __str__(self) -> str:
        return "Laplace(mu, sigma)"

    def log_density(self, e: Any, nu: Any) -> Any:
        return -np.abs(e) - np.log(2)

    def weight(self, e: Any, nu: Any) -> Any:
        return 1 / np.maximum(np.abs(e), 1e-9)

    def information(self, nu: Any) -> Any:
        return 1.0

    def variance(self, nu: Any) -> Any:
        return 2.0

    def quantile(self, p: Any, nu: Any) -> Any:
        return np.sign(0.5 - p) * np.log(2 * np.minimum(p, 1 - p))

    def loss_scale(self, sigma: Any) -> float:
        return sigma

    def pymc(self, eta: Any, sigma: Any, nu: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Laplace, {"mu": eta, "b": sigma}


@dataclass(frozen=True)
class StudentNoise(AdditiveNoise):
    """Student-t errors with scale σ. Without `nu` it is inferred, under a Gamma(2, 0.1) prior."""

    nu: float | None = None

    name = "student"
    convex = False

    def __post_init__(self) -> None:
        if self.nu is not None:
            object.__setattr__(self, "nu", require_number("nu", self.nu, positive=True))

    def __str__(self) -> str:
        return f"StudentT({'nu' if self.nu is None else f'nu={self.nu:g}'}, mu, sigma)"

    @property
    def shape(self) -> float | ScalePrior:
        return Gamma(2, 0.1) if self.nu is None else self.nu

    def log_density(self, e: Any, nu: Any) -> Any:
        constant = -special.betaln(nu / 2, 0.5) - np.log(nu) / 2
        return constant - (nu + 1) / 2 * np.log1p(e**2 / nu)

    def weight(self, e: Any, nu: Any) -> Any:
        return (nu + 1) / (nu + e**2)

    def information(self, nu: Any) -> Any:
        return (nu + 1) / (nu + 3)

    def variance(self, nu: Any) -> Any:
        with np.errstate(divide="ignore"):
            return nu / np.maximum(nu - 2, 0.0)

    def quantile(self, p: Any, nu: Any) -> Any:
        return special.stdtrit(nu, p)

    def draw(self, rng: np.random.Generator, eta: Any, sigma: Any, nu: Any) -> Any:
        return eta + sigma * rng.standard_t(nu, np.shape(eta))  # `quantile` is far slower

    def pymc(self, eta: Any, sigma: Any, nu: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.StudentT, {"nu": nu, "mu": eta, "sigma": sigma}


def softplus(x: Any) -> Any:
    """log(1 + exp(x)) without overflow; several times faster than `np.logaddexp`."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@dataclass(frozen=True)
class Bernoulli(Noise):
    """y is 1 with probability 1/(1 + exp(−η)), and otherwise 0."""

    name = "bernoulli"

    def __str__(self) -> str:
        return "Bernoulli(logit_p=mu)"

    def log_likelihood(self, y: Any, eta: Any, sigma: Any, nu: Any) -> Any:
        return -softplus((1 - 2 * y) * eta)

    def newton(self, y: Any, eta: Any, sigma: Any, nu: Any) -> tuple[Any, Any]:
        sign = 2 * y - 1
        miss = self.mean(-sign * eta)
        return sign * miss, miss * (1 - miss)

    def mean(self, eta: Any) -> Any:
        return 1 / (1 + np.exp(np.minimum(-eta, 700)))

    def draw(self, rng: np.random.Generator, eta: Any, sigma: Any, nu: Any) -> Any:
        return (rng.random(np.shape(eta)) < self.mean(eta)).astype(float)

    def pymc(self, eta: Any, sigma: Any, nu: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": eta}

    def pymc_logp(self, y: Any, eta: Any, sigma: Any, nu: Any, xp: Any) -> Any:
        # PyMC's own form evaluates both outcomes for every row, and costs twice as much.
        return -xp.softplus((1 - 2 * y) * eta)


NOISES: dict[str, type[AdditiveNoise]] = {
    noise.name: noise for noise in (GaussianNoise, LaplaceNoise, StudentNoise)
}
