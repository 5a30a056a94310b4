"""Questions about survival: the chance of reaching a time, and the mean time survived up to it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, warn
from bayes_linear.model.families.base import Family, of_output
from bayes_linear.model.families.survival import Survival
from bayes_linear.posterior.predictive import Predictive

_NODES = 16  # of an integral over time, at the least
_MOST_NODES, _CLOSE = 1024, 1e-4
_STEP = 1e-4  # of a difference in η, where survival falls as a logistic curve does


@dataclass(frozen=True)
class Horizon:
    """The answer is at each of the `times`, or with `until` is an integral up to each.

    Where they were `listed`, it has a leading axis of them.
    """

    times: tuple[float, ...]
    listed: bool = False
    until: bool = False

    @classmethod
    def asked(cls, family: Family, **arguments: Any) -> Self | None:
        """From the user's `time`, `times` or `until`, if any is not None."""
        if not (given := {name: x for name, x in arguments.items() if x is not None}):
            return None
        (name, values), *others = given.items()
        if not isinstance(family, Survival):
            raise InputError(f"{name}= is for survival models, and this is a {family.title} one.")
        if others:
            raise InputError("time= asks for a chance, and until= for a mean time. Choose one.")
        if np.ndim(values) > 1 or not np.size(values):
            raise InputError(f"{name} takes a time, or a list of times, not {values!r}.")
        times = [require_number(f"Each time in {name}=", t) for t in np.ravel(values).tolist()]
        if min(times) < 0:
            raise InputError(f"A time in {name}= cannot be negative, as {min(times):g} is.")
        if caution := family.caution(max(times)):
            warn(caution)
        return cls(tuple(times), name == "times" or np.ndim(values) > 0, name == "until")

    @property
    def labels(self) -> tuple[Any, ...]:
        whole = all(t.is_integer() for t in self.times)
        return tuple(map(int, self.times) if whole else self.times) * self.listed

    def __str__(self) -> str:
        what = "mean time survived up to" if self.until else "chance of surviving to"
        return f"{what} {'each time' if self.listed else f'{self.times[0]:g}'}"


@dataclass(frozen=True, eq=False)
class AtHorizon(Predictive):
    """Its mean is the answer at a horizon."""

    horizon: Horizon

    def mean(self) -> Array:
        each = [self._until(t) if self.horizon.until else self._at(t) for t in self.horizon.times]
        return np.array(each) if self.horizon.listed else each[0]

    @property
    def growth(self) -> None:
        return None

    @property
    def steepness(self) -> float:
        return self._family.steepness(**self.scales)

    def mean_change(self, step: Array) -> Array:
        h = np.full(of_output(self._family, self.eta).shape, _STEP / self.steepness)
        return (
            (self.moved(h).mean() - self.moved(-h).mean()) / (2 * h) * of_output(self._family, step)
        )

    @property
    def _family(self) -> Survival:
        assert isinstance(self.problem.family, Survival)
        return self.problem.family

    def _at(self, t: float) -> Array:
        return np.exp(-self._family.cumulative_hazard(t, self.eta, **self.scales))

    def _until(self, t: float) -> Array:
        """With as many nodes as the first draw's rows need."""
        first = {name: x[..., :1] if np.ndim(x) else x for name, x in self.scales.items()}
        trial, count = replace(self, eta=self.eta[..., :1], scales=first), _NODES
        while count < _MOST_NODES:
            rough, fine = (trial._integral(t, nodes) for nodes in (count, 2 * count + 1))
            if np.allclose(rough, fine, rtol=_CLOSE, atol=0):
                break
            count *= 2
        return self._integral(t, count)

    def _integral(self, t: float, count: int) -> Array:
        """By Gauss-Legendre quadrature in the cube root of time, as hazards change most early."""
        start = min(self._family.origin, t)
        nodes, weights = np.polynomial.legendre.leggauss(count)
        pairs = zip((nodes + 1) / 2, weights / 2, strict=True)
        each = (3 * v * v * w * self._at(start + (t - start) * v**3) for v, w in pairs)
        return start + (t - start) * np.asarray(sum(each))
