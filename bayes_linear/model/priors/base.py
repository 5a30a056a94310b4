"""What every prior provides, and how the rest follows from a regulariser ρ alone."""

from __future__ import annotations

import copy
import dataclasses
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError


@dataclasses.dataclass(frozen=True)
class Distribution:
    """A frozen dataclass whose fields are numbers.

    A subclass named after a PyMC distribution, with PyMC's parameter names, needs nothing more
    for its PyMC form.
    """

    proper: ClassVar[bool] = True
    _positive: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name, value in self.parameters.items():
            label = f"{type(self).__name__}'s {name}"
            number = require_number(label, value, positive=name in self._positive)
            object.__setattr__(self, name, number)

    @property
    def parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __str__(self) -> str:
        numbers = ", ".join(f"{name}={value:.4g}" for name, value in self.parameters.items())
        return f"{type(self).__name__}({numbers})"

    @classmethod
    def unchecked(cls, **parameters: Any) -> Self:
        """An instance whose fields may be arrays or tensors, to stand for many priors at once."""
        instance = object.__new__(cls)
        instance.__dict__.update(parameters)
        return instance


class ScalePrior(Distribution, ABC):
    """A prior on a positive quantity: a family's parameter, such as σ."""

    @abstractmethod
    def log_density(self, x: Any) -> Any:
        """The normalised log density, element by element."""

    @abstractmethod
    def gradient(self, x: Any) -> Any:
        """The derivative of minus the log density."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array: ...

    @classmethod
    def pymc_class(cls) -> Any:
        import pymc as pm

        return getattr(pm, cls.__name__)


class Prior(Distribution, ABC):
    """A prior on one coefficient, with density proportional to exp(−ρ(β)).

    To add your own, write a frozen dataclass whose fields are numbers and give it `rho`:

    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class ElasticNet(Prior):
    ...     l1: float
    ...     l2: float
    ...
    ...     def rho(self, beta, xp):
    ...         return self.l1 * xp.abs(beta) + self.l2 * beta**2 / 2
    >>> round(ElasticNet(l1=3, l2=1).kink, 6)
    3.0

    Everything else is found from `rho` numerically; the built-in priors override it with exact
    formulas.
    """

    convex: ClassVar[bool] = True  # if not, a mode is reported as a local one

    @abstractmethod
    def rho(self, beta: Any, xp: Any) -> Any:
        """Minus the log density up to a constant, element by element.

        `xp` is `numpy` or `pytensor.tensor`, and the fields may be tensors, so use only
        arithmetic and `xp`'s functions. ρ is finite, and smooth except perhaps for a corner at
        the field `mu` (at 0 if there is no such field).
        """

    def afresh(self) -> Self:
        fresh = copy.copy(self)
        for name in {"scale", "kink", "_table"} - set(self.parameters):
            vars(fresh).pop(name, None)
        return fresh

    @property
    def location(self) -> float:
        return float(getattr(self, "mu", 0.0))

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @property
    def unbounded(self) -> Prior:
        return self

    @cached_property
    def scale(self) -> float:
        """Roughly how far the prior reaches from its location."""
        grid, _, cdf = self._table
        lower, upper = np.interp([0.16, 0.84], cdf, grid)
        return float(upper - lower) / 2

    @cached_property
    def kink(self) -> float:
        """The k for which ρ(β) − k·|β − location| is smooth."""
        h = 1e-4 * self.scale * np.array([1.0, 2.0, 4.0])
        at = self.location
        rise = self.rho(at + h, np) + self.rho(at - h, np) - 2 * self.rho(np.array(at), np)
        # rise / 2h = k + a·h + b·h² + ..., and these weights cancel a and b.
        kink = float(rise / (2 * h) @ [8 / 3, -2, 1 / 3])
        return kink if kink * self.scale > 1e-7 else 0.0

    def log_density(self, beta: Any) -> Any:
        """The normalised log density, element by element."""
        return -self.rho(beta, np) - self._table[1]

    def gradient(self, beta: Any) -> Any:
        """The derivative of ρ's smooth part."""
        h = 1e-3 * self.scale
        near = self._smooth(beta + h) - self._smooth(beta - h)
        far = self._smooth(beta + 2 * h) - self._smooth(beta - 2 * h)
        return (8 * near - far) / (12 * h)

    def ridge_weight(self, beta: Any) -> Any:
        """The precision of the normal prior that stands in for ρ's smooth part near `beta`."""
        h = 1e-2 * self.scale
        curvature = (self.gradient(beta + h) - self.gradient(beta - h)) / (2 * h)
        return np.maximum(curvature, 1e-4 / self.scale**2)

    def strength(self, beta: float) -> float:
        """The multiplier of the familiar penalty (β², |β|, or ρ itself) in the log density."""
        return 1.0

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        grid, _, cdf = self._table
        return np.interp(rng.random(size), cdf, grid)

    def pymc_logp(self, beta: Any) -> Any:
        """The log density of a tensor, up to a constant."""
        import pytensor.tensor as pt

        try:
            return -self.rho(beta, pt)
        except InputError:
            raise
        except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
            raise InputError(
                f"The rho of {type(self).__name__} does not work on PyTensor's tensors: {error}. "
                "Use only arithmetic and those functions of xp that both NumPy and "
                "pytensor.tensor have, such as log1p, sqrt, abs and where."
            ) from error

    @classmethod
    def pymc_variable(cls, name: str, priors: list[Self], **shape: Any) -> Any:
        """A variable of the current PyMC model, with one element for each of `priors`."""
        import pymc as pm

        many = cls.unchecked(**stack(priors))
        constant = np.array([prior._table[1] for prior in priors])

        def random(rng: np.random.Generator, size: tuple[int, ...]) -> Array:
            draws = np.stack([prior.draw(rng, size[:-1]) for prior in priors], axis=-1)
            return draws.reshape(size)

        return pm.CustomDist(
            name,
            logp=lambda beta: many.pymc_logp(beta) - constant,
            random=random,
            support_point=lambda rv, size: rv.zeros_like() + priors[0].location,
            **shape,
        )

    def _smooth(self, beta: Any) -> Any:
        return self.rho(beta, np) - self.kink * np.abs(beta - self.location)

    @cached_property
    def _table(self) -> tuple[Array, float, Array]:
        """A grid, the log of ∫exp(−ρ), and the distribution function on the grid."""
        # Evenly spaced logarithms of the distance from the location serve a prior of any width.
        logs, step = np.linspace(-46, 46, 40_001, retstep=True)
        origin = np.clip(self.location, *self.bounds)
        with np.errstate(all="ignore"):
            # Towards a bound, the distance levels off.
            below, above = (np.exp(logs) / abs(end - origin) for end in self.bounds)
            slowed = 1 + np.concatenate([below[::-1], above])
            distance = np.concatenate([-np.exp(logs[::-1]), np.exp(logs)]) / slowed
            grid = origin + distance
            log_mass = np.log(np.abs(distance) / slowed) - np.asarray(self.rho(grid, np))
        top = log_mass.max()
        if not np.isfinite(top) or max(log_mass[0], log_mass[-1]) > top - 15:
            raise InputError(
                f"{self} is not a distribution: exp(-rho) must be defined everywhere and have a "
                "finite integral. Make rho grow on both sides, or use Flat()."
            )
        mass = np.exp(log_mass - top)
        cdf = (np.cumsum(mass) - mass / 2) / mass.sum()
        return grid, float(top + np.log(mass.sum() * step)), cdf


def stack(priors: list[Any]) -> dict[str, Array]:
    """The parameters of priors of one class, as an array for each field."""
    return {name: np.array([getattr(p, name) for p in priors]) for name in priors[0].parameters}
