"""The built-in priors on a coefficient β. Each is exp(−ρ)/Z, for a familiar penalty ρ.

    Flat                ρ = 0
    Normal(μ, σ)        ρ = z²/2, with z = (β − μ)/σ            ridge
    StudentT(ν, μ, σ)   ρ = (ν + 1)/2·log(1 + z²/ν)             a ridge that eases off
    Laplace(μ, b)       ρ = |β − μ|/b                           lasso

They override `Prior`'s numerical methods with exact formulas.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.model.priors.base import Prior, ScalePrior, stack


class _InPyMC(Prior):
    """A prior that PyMC has under the same name.

    Graphs use PyMC's density and not `rho`, so that the cross-check compares two independent
    statements of the prior.
    """

    def pymc_logp(self, beta: Any) -> Any:
        import pymc as pm

        return pm.logp(getattr(pm, type(self).__name__).dist(**self.parameters), beta)

    @classmethod
    def pymc_variable(cls, name: str, priors: list[Self], **shape: Any) -> Any:
        import pymc as pm

        parameters = stack(priors) if shape else priors[0].parameters
        # As data, so that models which differ only in these numbers share their compiled code.
        data = {key: pm.Data(f"{name}_{key}", x, **shape) for key, x in parameters.items()}
        return getattr(pm, cls.__name__)(name, **data, **shape)


@dataclass(frozen=True)
class Flat(_InPyMC, ScalePrior):
    """No prior information, so that the mode is the classical estimate.

    It serves a coefficient or a scale. On σ it is uniform in σ itself, and not in log σ.

    Example:
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.linear("stack_loss ~ air_flow", plant, prior=bl.Flat(), intercept=bl.Flat())
        >>> model.closed_form().coef.round(2)  # least squares
        term
        Intercept   -44.13
        air_flow      1.02
        Name: coef, dtype: float64
    """

    proper = False
    scale = math.inf
    kink = 0.0

    def rho(self, beta: Any, xp: Any) -> Any:
        return xp.zeros_like(beta)

    def log_density(self, x: Any) -> Any:
        return np.zeros_like(x)

    def gradient(self, x: Any) -> Any:
        return np.zeros_like(x)

    def ridge_weight(self, beta: Any) -> Any:
        return np.zeros_like(beta)

    def strength(self, beta: float) -> float:
        return 0.0

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        raise InputError("A flat prior cannot be drawn from. Give every parameter a proper prior.")

    @classmethod
    def pymc_class(cls) -> Any:
        import pymc as pm

        return pm.HalfFlat


@dataclass(frozen=True)
class Normal(_InPyMC):
    """A normal prior on a coefficient. As a penalty, it is ridge.

    Args:
        mu: The mean, in the coefficient's units.
        sigma: The standard deviation.

    Example:
        >>> diabetes = bl.datasets.load("diabetes")
        >>> model = bl.linear("target ~ bmi + bp", diabetes, prior={"bmi": bl.Normal(5, 3)})
    """

    mu: float = 0.0
    sigma: float = 1.0

    _positive = ("sigma",)
    kink = 0.0

    @property
    def scale(self) -> float:
        return self.sigma

    def rho(self, beta: Any, xp: Any) -> Any:
        return ((beta - self.mu) / self.sigma) ** 2 / 2

    def log_density(self, beta: Any) -> Any:
        return -self.rho(beta, np) - math.log(self.sigma * math.sqrt(2 * math.pi))

    def gradient(self, beta: Any) -> Any:
        return (beta - self.mu) / self.sigma**2

    def ridge_weight(self, beta: Any) -> Any:
        return np.full_like(beta, self.sigma**-2)

    def strength(self, beta: float) -> float:
        return 1 / (2 * self.sigma**2)

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        return rng.normal(self.mu, self.sigma, size)


@dataclass(frozen=True)
class StudentT(_InPyMC):
    """A prior on a coefficient with heavier tails than a normal, so it shrinks large ones less.

    Args:
        nu: The degrees of freedom. Fewer give heavier tails, and 1 is the Cauchy prior.
        mu: The centre, in the coefficient's units.
        sigma: The scale.

    Example:
        >>> wells = bl.datasets.load("wells")
        >>> model = bl.logistic("switch ~ arsenic", wells, prior=bl.StudentT(3, 0, 2.5))
    """

    nu: float
    mu: float = 0.0
    sigma: float = 1.0

    _positive = ("nu", "sigma")
    convex = False
    kink = 0.0

    @property
    def scale(self) -> float:
        return self.sigma

    def rho(self, beta: Any, xp: Any) -> Any:
        return (self.nu + 1) / 2 * xp.log1p(((beta - self.mu) / self.sigma) ** 2 / self.nu)

    def log_density(self, beta: Any) -> Any:
        gammas = math.lgamma((self.nu + 1) / 2) - math.lgamma(self.nu / 2)
        return gammas - math.log(self.sigma * math.sqrt(self.nu * math.pi)) - self.rho(beta, np)

    def gradient(self, beta: Any) -> Any:
        return self.ridge_weight(beta) * (beta - self.mu)

    def ridge_weight(self, beta: Any) -> Any:
        """ρ′(β)/(β − μ), as in the EM algorithm. Unlike ρ″ it is always positive."""
        return (self.nu + 1) / (self.nu * self.sigma**2 + (beta - self.mu) ** 2)

    def strength(self, beta: float) -> float:
        return float(self.ridge_weight(beta)) / 2

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        return self.mu + self.sigma * rng.standard_t(self.nu, size)


@dataclass(frozen=True)
class Laplace(_InPyMC):
    """A double exponential prior on a coefficient. As a penalty, it is the lasso.

    The mode can have coefficients of exactly `mu`, but the draws have none.

    Args:
        mu: The centre, in the coefficient's units.
        b: The scale, which is the mean distance from `mu`. A smaller one shrinks more.

    Example:
        >>> diabetes = bl.datasets.load("diabetes")
        >>> model = bl.linear("target ~ bmi + sex", diabetes, prior=bl.Laplace(0, 0.2))
        >>> model.closed_form().coef.round(1)
        term
        Intercept   -56.7
        bmi           7.9
        sex           0.0
        Name: coef, dtype: float64
    """

    mu: float = 0.0
    b: float = 1.0

    _positive = ("b",)

    @property
    def scale(self) -> float:
        # At this distance ρ′(β)/β, which whitening uses, is 1/(2b²): one over the variance.
        return 2 * self.b

    @property
    def kink(self) -> float:
        return 1 / self.b

    def rho(self, beta: Any, xp: Any) -> Any:
        return xp.abs(beta - self.mu) / self.b

    def log_density(self, beta: Any) -> Any:
        return -self.rho(beta, np) - math.log(2 * self.b)

    def gradient(self, beta: Any) -> Any:
        """All of ρ is its corner, so the smooth part is 0."""
        return np.zeros_like(beta)

    ridge_weight = gradient

    def strength(self, beta: float) -> float:
        return self.kink

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        return rng.laplace(self.mu, self.b, size)
