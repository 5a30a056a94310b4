"""Answers about survival at a horizon t: the chance of reaching it, and the mean time up to it.

With H(t) a row's cumulative hazard, its chance of surviving to t is exp(−H(t)). Its restricted mean
survival time (Irwin 1949) is the integral of that chance from 0 to t. Either takes the place of
the expected response, so predictions, means and effects serve them as they are.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, warn
from bayes_linear.model.families.base import Family, of_output
from bayes_linear.model.families.survival import Survival
from bayes_linear.posterior.predictive import Predictive

# The nodes of an integral over time are doubled between these limits, until a finer rule changes it
# by less than this share, which is far below any posterior's sd.
_FEWEST_NODES = 16
_MOST_NODES = 1024
_RELATIVE_TOLERANCE = 1e-4

# Of a central difference in η, whose relative error is about the square of this.
_STEP = 1e-4


@dataclass(frozen=True)
class Horizon:
    """The answer is the chance of reaching each of the `times`, or with `until` the mean time.

    If the times were `listed`, the answer has a leading axis of them, even if there is only one.
    """

    times: tuple[float, ...]
    listed: bool = False
    until: bool = False

    @classmethod
    def of(cls, family: Family, **arguments: Any) -> Self | None:
        """From the user's `time`, `times` or `until`, if any is not None."""
        given = [(name, values) for name, values in arguments.items() if values is not None]
        if not given:
            return None
        name, values = given[0]
        if not isinstance(family, Survival):
            raise InputError(f"{name}= is for survival models, and this is a {family.title} one.")
        if len(given) > 1:
            raise InputError("time= asks for a chance, and until= for a mean time. Choose one.")
        if np.ndim(values) > 1 or not np.size(values):
            raise InputError(f"{name} takes a time, or a list of times, not {values!r}.")
        times = [require_number(f"Each time in {name}=", t) for t in np.ravel(values).tolist()]
        if min(times) < 0:
            raise InputError(f"A time in {name}= cannot be negative, as {min(times):g} is.")
        if caution := family.caution(max(times)):
            warn(caution)
        listed = name == "times" or np.ndim(values) > 0
        return cls(tuple(times), listed, until=name == "until")

    @property
    def labels(self) -> tuple[Any, ...]:
        """Of the answer's leading axis, if it has one."""
        if not self.listed:
            return ()
        if all(t.is_integer() for t in self.times):
            return tuple(map(int, self.times))
        return self.times

    def __str__(self) -> str:
        what = "mean time survived up to" if self.until else "chance of surviving to"
        when = "each time" if self.listed else f"{self.times[0]:g}"
        return f"{what} {when}"


@dataclass(frozen=True, eq=False)
class AtHorizon(Predictive):
    """A predictive distribution whose `mean` is the answer at a horizon."""

    horizon: Horizon

    def mean(self) -> Array:
        """(rows, S) for S draws, or (time, rows, S) if the times were listed."""
        answer = self._restricted_mean if self.horizon.until else self._survival
        by_time = [answer(t) for t in self.horizon.times]
        return np.array(by_time) if self.horizon.listed else by_time[0]

    @property
    def growth(self) -> None:
        return None

    @property
    def steepness(self) -> float:
        return self._family.steepness(**self.scales)

    def mean_change(self, step: Array) -> Array:
        """By a central difference in the first output of η, which alone has predictors."""
        h = np.full(of_output(self._family, self.eta).shape, _STEP / self.steepness)
        slope = (self.moved(h).mean() - self.moved(-h).mean()) / (2 * h)
        return slope * of_output(self._family, step)

    @property
    def _family(self) -> Survival:
        assert isinstance(self.problem.family, Survival)
        return self.problem.family

    def _survival(self, t: float) -> Array:
        return np.exp(-self._family.cumulative_hazard(t, self.eta, **self.scales))

    def _restricted_mean(self, t: float) -> Array:
        return self._integral(t, self._nodes_needed(t))

    def _nodes_needed(self, t: float) -> int:
        """The first draw decides for all of them, which keeps the search cheap."""
        scales = {name: x[..., :1] if np.ndim(x) else x for name, x in self.scales.items()}
        first_draw = replace(self, eta=self.eta[..., :1], scales=scales)
        count = _FEWEST_NODES
        while count < _MOST_NODES:
            rough = first_draw._integral(t, count)
            fine = first_draw._integral(t, 2 * count + 1)
            if np.allclose(rough, fine, rtol=_RELATIVE_TOLERANCE, atol=0):
                break
            count *= 2
        return count

    def _integral(self, t: float, count: int) -> Array:
        """The integral of survival from 0 to t, by Gauss-Legendre quadrature on `count` nodes.

        Survival is 1 up to the family's origin t₀. Hazards change most just after it, so time is
        written as t₀ + (t − t₀)·v³ for v from 0 to 1, which crowds the nodes there.
        """
        t0 = min(self._family.origin, t)
        nodes, weights = np.polynomial.legendre.leggauss(count)  # on (−1, 1)
        total: Any = 0.0
        for v, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
            total += weight * 3 * v**2 * self._survival(t0 + (t - t0) * v**3)
        return t0 + (t - t0) * total
