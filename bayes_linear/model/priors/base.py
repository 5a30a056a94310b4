"""What every prior provides, and how all of it follows from a penalty ρ alone.

A coefficient's prior has the density exp(−ρ(β))/Z, so a mode minimises the loss plus ρ. ρ may have
a corner at the prior's location m, as the lasso's has. The solvers treat that part exactly:

    ρ(β) = kink·|β − m| + a smooth part.

For a prior that gives only ρ, the kink and the smooth part's derivatives are found by differences,
and Z, the scale and draws from a table of the density.
"""

from __future__ import annotations

import copy
import dataclasses
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError

# The steps of differences, as shares of the prior's scale. Each balances the formula's own error
# against rounding. The curvature's is the longest, since it is a difference of differences.
_KINK_STEP = 1e-4
_GRADIENT_STEP = 1e-3
_CURVATURE_STEP = 1e-2
_NO_KINK = 1e-7  # times 1/scale: a kink so small is the error of its difference
_LEAST_CURVATURE = 1e-4  # times 1/scale², which keeps a ridge step finite where ρ is straight

# The table has evenly spaced logarithms of the distance from the location, on each side. So it
# serves a prior of any width from e⁻⁴⁶ to e⁴⁶, which is 1e-20 to 1e20.
_FURTHEST = 46
_NODES = 40_001  # neighbouring distances then differ by 0.23%
_DECAY = 15  # nats by which the mass must have fallen at both ends, or it has no integral


class _Table(NamedTuple):
    grid: Array  # rising values of β
    cdf: Array  # the distribution function at each
    log_Z: float


@dataclasses.dataclass(frozen=True)
class Distribution:
    """A frozen dataclass whose fields are numbers.

    A subclass named after a PyMC distribution, with PyMC's parameter names, needs nothing more
    for its PyMC form.
    """

    proper: ClassVar[bool] = True  # whether it has a finite integral
    _positive: ClassVar[tuple[str, ...]] = ()  # the fields that must be above 0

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
        """What makes a PyMC variable of a name and this prior's `parameters`."""
        import pymc as pm

        return getattr(pm, cls.__name__)


class Prior(Distribution, ABC):
    """The base of a prior of your own on a coefficient, with density proportional to exp(−ρ(β)).

    Write a frozen dataclass whose fields are numbers, and give it `rho`. Everything else is found
    from that numerically. If ρ is not convex, add `convex = False` to the class.

    Example:
        >>> from dataclasses import dataclass
        >>> @dataclass(frozen=True)
        ... class ElasticNet(bl.Prior):
        ...     l1: float
        ...     l2: float
        ...
        ...     def rho(self, beta, xp):
        ...         return self.l1 * xp.abs(beta) + self.l2 * beta**2 / 2
        >>> diabetes = bl.datasets.load("diabetes")
        >>> model = bl.linear("target ~ bmi + bp", diabetes, prior=ElasticNet(l1=2, l2=0.5))
    """

    convex: ClassVar[bool] = True  # if not, a mode is reported as a local one

    @abstractmethod
    def rho(self, beta: Any, xp: Any) -> Any:
        """The penalty ρ: minus the log density up to a constant, element by element.

        It must be finite, and smooth except perhaps for a corner at the field `mu`, or at 0 if
        there is no such field.

        Args:
            beta: An array or a tensor of coefficients.
            xp: `numpy` or `pytensor.tensor`. The fields may be tensors too, so use only arithmetic
                and `xp`'s functions, and no `if`.

        Example:
            >>> import numpy as np
            >>> bl.Normal(0, 1).rho(np.array([0.0, 2.0]), np)
            array([0., 2.])
        """

    def afresh(self) -> Self:
        """A copy that has forgotten what was worked out from `rho`."""
        fresh = copy.copy(self)
        for name in {"scale", "kink", "_table"} - set(self.parameters):
            vars(fresh).pop(name, None)
        return fresh

    @property
    def location(self) -> float:
        """m: the field `mu`, or 0 if there is none."""
        return float(getattr(self, "mu", 0.0))

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @property
    def unbounded(self) -> Prior:
        """The prior without its bounds."""
        return self

    @cached_property
    def scale(self) -> float:
        """Half the width of the central 68% interval, which for a normal is its sd."""
        lower, upper = np.interp([0.16, 0.84], self._table.cdf, self._table.grid)
        return float(upper - lower) / 2

    @cached_property
    def kink(self) -> float:
        """The k for which ρ(β) − k·|β − location| is smooth, by Richardson's extrapolation."""
        m = self.location
        h = _KINK_STEP * self.scale * np.array([1.0, 2.0, 4.0])
        rise = self.rho(m + h, np) + self.rho(m - h, np) - 2 * self.rho(np.array(m), np)
        # rise/2h = k + a·h + b·h² + …, and these weights cancel a and b.
        kink = float(rise / (2 * h) @ [8 / 3, -2, 1 / 3])
        return kink if kink * self.scale > _NO_KINK else 0.0

    def log_density(self, beta: Any) -> Any:
        """The normalised log density, element by element."""
        return -self.rho(beta, np) - self._table.log_Z

    def gradient(self, beta: Any) -> Any:
        """The derivative of ρ's smooth part, by a five-point difference."""
        h = _GRADIENT_STEP * self.scale
        near = self._smooth(beta + h) - self._smooth(beta - h)
        far = self._smooth(beta + 2 * h) - self._smooth(beta - 2 * h)
        return (8 * near - far) / (12 * h)

    def ridge_weight(self, beta: Any) -> Any:
        """The precision of the normal prior that stands in for ρ's smooth part near `beta`."""
        h = _CURVATURE_STEP * self.scale
        curvature = (self.gradient(beta + h) - self.gradient(beta - h)) / (2 * h)
        return np.maximum(curvature, _LEAST_CURVATURE / self.scale**2)

    def strength(self, beta: float) -> float:
        """The multiplier of the familiar penalty (β², |β|, or ρ itself) in the log density."""
        return 1.0

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        return np.interp(rng.random(size), self._table.cdf, self._table.grid)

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
        log_Z = np.array([prior._table.log_Z for prior in priors])

        def random(rng: np.random.Generator, size: tuple[int, ...]) -> Array:
            draws = np.stack([prior.draw(rng, size[:-1]) for prior in priors], axis=-1)
            return draws.reshape(size)

        return pm.CustomDist(
            name,
            logp=lambda beta: many.pymc_logp(beta) - log_Z,
            random=random,
            support_point=lambda rv, size: rv.zeros_like() + priors[0].location,
            **shape,
        )

    def _smooth(self, beta: Any) -> Any:
        return self.rho(beta, np) - self.kink * np.abs(beta - self.location)

    @cached_property
    def _table(self) -> _Table:
        """By the midpoint rule in t, where the distance from the origin is about exp(t).

        Towards a bound that is B away the distance levels off, as exp(t)/(1 + exp(t)/B). Either
        way its derivative in t is the distance over that denominator.
        """
        t, step = np.linspace(-_FURTHEST, _FURTHEST, _NODES, retstep=True)
        lower, upper = self.bounds
        origin = np.clip(self.location, lower, upper)
        with np.errstate(all="ignore"):
            outwards = np.exp(t)
            inwards = outwards[::-1]
            shares = np.concatenate([inwards / abs(lower - origin), outwards / abs(upper - origin)])
            denominator = 1 + shares
            distance = np.concatenate([-inwards, outwards]) / denominator
            grid = origin + distance
            log_mass = np.log(np.abs(distance) / denominator) - np.asarray(self.rho(grid, np))
        top = log_mass.max()
        if not np.isfinite(top) or max(log_mass[0], log_mass[-1]) > top - _DECAY:
            raise InputError(
                f"{self} is not a distribution: exp(-rho) must be defined everywhere and have a "
                "finite integral. Make rho grow on both sides, or use Flat()."
            )
        mass = np.exp(log_mass - top)
        cdf = (np.cumsum(mass) - mass / 2) / mass.sum()
        return _Table(grid, cdf, float(top + np.log(mass.sum() * step)))


def stack(priors: list[Any]) -> dict[str, Array]:
    """The parameters of priors of one class, as an array for each field."""
    return {name: np.array([getattr(p, name) for p in priors]) for name in priors[0].parameters}
