"""Priors on a positive parameter x, such as the noise's scale σ or a group's sd.

    Exponential(λ)              p(x) = λ·exp(−λx)
    Gamma(α, β)                 p(x) = β^α·x^(α − 1)·exp(−βx)/Γ(α)
    InverseRootExponential(λ)   p(x) = (λ/2)·x^(−3/2)·exp(−λ/√x)
    HalfNormal, HalfCauchy and HalfStudentT are twice the whole density, for x > 0.

Each `gradient` is that of −log p(x), in x.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.model.priors.base import Distribution, Prior, ScalePrior
from bayes_linear.model.priors.coefficients import Normal, StudentT


@dataclass(frozen=True)
class Exponential(ScalePrior):
    """An exponential prior on a scale, such as `sigma` or `group_sd`.

    Args:
        lam: The rate. The mean is 1/`lam`.

    Example:
        >>> diabetes = bl.datasets.load("diabetes")
        >>> model = bl.linear("target ~ bmi", diabetes, sigma=bl.Exponential(1 / 50))
    """

    lam: float = 1.0

    _positive = ("lam",)

    def log_density(self, x: Any) -> Any:
        return math.log(self.lam) - self.lam * x

    def gradient(self, x: Any) -> Any:
        return np.full_like(x, self.lam)

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        return rng.exponential(1 / self.lam, size)


@dataclass(frozen=True)
class Gamma(ScalePrior):
    """Gamma with shape `alpha` and rate `beta`."""

    alpha: float
    beta: float

    _positive = ("alpha", "beta")

    def log_density(self, x: Any) -> Any:
        constant = self.alpha * math.log(self.beta) - math.lgamma(self.alpha)
        return constant + (self.alpha - 1) * np.log(x) - self.beta * x

    def gradient(self, x: Any) -> Any:
        return self.beta - (self.alpha - 1) / x

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        return rng.gamma(self.alpha, 1 / self.beta, size)


@dataclass(frozen=True)
class InverseRootExponential(ScalePrior):
    """1/√x is exponential with rate `lam`, so that x has room to be all but infinite."""

    lam: float = 1.0

    _positive = ("lam",)

    def __str__(self) -> str:
        return f"Exponential(lam={self.lam:.4g}) on its inverse square root"

    def log_density(self, x: Any) -> Any:
        return math.log(self.lam / 2) - 1.5 * np.log(x) - self.lam * x**-0.5

    def gradient(self, x: Any) -> Any:
        return (3 - self.lam * x**-0.5) / (2 * x)

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        return rng.exponential(1 / self.lam, size) ** -2

    @classmethod
    def pymc_class(cls) -> Any:
        """PyMC has no such distribution, so it is given one, on the log scale as its own are."""
        import pymc as pm

        def logp(x: Any, lam: Any) -> Any:
            return pm.math.log(lam / 2) - 1.5 * pm.math.log(x) - lam * x**-0.5

        def random(lam: Any, rng: np.random.Generator, size: Any) -> Any:
            return rng.exponential(1 / lam, size) ** -2

        def dist(lam: Any) -> Any:
            return pm.CustomDist.dist(lam, logp=logp, random=random)

        def variable(name: str, lam: float) -> Any:
            log = pm.distributions.transforms.log
            return pm.CustomDist(
                name,
                lam,
                logp=logp,
                random=random,
                default_transform=log,
                support_point=lambda rv, *_: rv.ones_like(),
            )

        variable.dist = dist  # type: ignore[attr-defined]
        return variable


class _Half(ScalePrior):
    """The positive half of a prior that is symmetric about zero."""

    @property
    def whole(self) -> Prior:
        raise NotImplementedError

    def log_density(self, x: Any) -> Any:
        return math.log(2) + self.whole.log_density(x)

    def gradient(self, x: Any) -> Any:
        return self.whole.gradient(x)

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        return np.abs(self.whole.draw(rng, size))


@dataclass(frozen=True)
class HalfNormal(_Half):
    """A prior on a scale, such as `sigma` or `group_sd`: the positive half of a normal.

    Args:
        sigma: The sd of the whole normal. 95% of the prior lies below about twice this.

    Example:
        >>> sleep = bl.datasets.load("sleepstudy")
        >>> model = bl.linear("Reaction ~ Days + (1 | Subject)", sleep, group_sd=bl.HalfNormal(50))
    """

    sigma: float = 1.0

    _positive = ("sigma",)

    @property
    def whole(self) -> Prior:
        return Normal(0, self.sigma)


@dataclass(frozen=True)
class HalfCauchy(_Half):
    """A prior on a scale, such as `sigma` or `group_sd`, with a very long tail.

    Args:
        beta: The scale of the Cauchy distribution, which is this prior's median.

    Example:
        >>> sleep = bl.datasets.load("sleepstudy")
        >>> model = bl.linear("Reaction ~ Days + (1 | Subject)", sleep, group_sd=bl.HalfCauchy(25))
    """

    beta: float = 1.0

    _positive = ("beta",)

    @property
    def whole(self) -> Prior:
        return StudentT(1, 0, self.beta)


@dataclass(frozen=True)
class HalfStudentT(_Half):
    """A prior on a scale, such as `sigma` or `group_sd`: the positive half of Student's t.

    Args:
        nu: The degrees of freedom. Fewer give a longer tail.
        sigma: The scale of the whole distribution.

    Example:
        >>> diabetes = bl.datasets.load("diabetes")
        >>> model = bl.linear("target ~ bmi", diabetes, sigma=bl.HalfStudentT(3, 50))
    """

    nu: float
    sigma: float = 1.0

    _positive = ("nu", "sigma")

    @property
    def whole(self) -> Prior:
        return StudentT(self.nu, 0, self.sigma)


def require_scale(name: str, given: object) -> float | ScalePrior | None:
    """A positive number, a prior on one, or None for the default."""
    if given is None or isinstance(given, ScalePrior):
        return given
    if isinstance(given, Distribution | type):
        raise InputError(
            f"{name}={given} is not a prior on a positive number. Use a number, Flat(), "
            "Exponential(lam), HalfNormal(sigma), HalfCauchy(beta) or HalfStudentT(nu, sigma)."
        )
    return require_number(name, given, positive=True)
