"""Effects that are alike at neighbouring times: a stationary AR(1) process, with any gaps.

Each effect is N(0, τ), and two that are a gap of g steps apart have the correlation a = ρ^g. So

    bⱼ = a·bⱼ₋₁ + τ·s·e,    s = √(1 − a²),    e ~ N(0, 1).

A negative ρ makes them alternate. That is the series of |ρ| with its sign turned at every step, so
the correlation is |ρ|^g, and negative across an odd number of steps. The steps in a gap are
counted to the nearest whole number, so that months of 28 to 31 days are one step each.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.terms.latent import LatentTerm, Normals

_LEAST = 1e-9  # of 1 − a², so that the precision is finite where ρ is 1 or two times all but meet
_TINY = 1e-200  # added to ρ², so that a power of it has a derivative at ρ = 0
_TICKS = 2**20  # to a step. Times within one tick of each other are the same time
# Steps, at which halving stops. Two new times within one such span are drawn apart from each
# other, which is a small error, and saves 14 halvings for every row.
_FINEST = 2**-6
_KEPT = 256  # times whose noise is kept, since neighbouring rows are reached through the same ones
_KEYS = 2**63  # a seed takes no negative number


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesTerm(LatentTerm):
    word = "series"
    note = (
        "A row sd(ar1(…)) says how far a series wanders, and a row cor(ar1(…)) how alike its "
        "neighbouring times are."
    )
    persistent = True

    def describe(self) -> str:
        return f"{np.isnan(self.gaps).sum():,} series, with {len(self.rows):,} times in all"

    @staticmethod
    def transition(rho: Any, gap: Any, xp: Any) -> tuple[Any, Any]:
        odd = xp.round(gap) % 2  # 1 or 0
        of_odd_step = odd * rho + 1 - odd  # ρ with its sign, or 1
        a = of_odd_step * (rho * rho + _TINY) ** ((gap - odd) / 2)
        return a, xp.sqrt(xp.maximum(1 - a * a, _LEAST))

    def pymc_transition(self, rho: Any, xp: Any) -> tuple[Any, Any]:
        """From the times, and not by `transition`, which the check holds against this."""
        series = self.sites.real
        times = self.sites.imag
        follows = np.append(False, series[1:] == series[:-1])
        gaps = np.abs(times - np.roll(times, 1))
        size = xp.sqrt(rho**2 + _TINY)
        sign = xp.where(np.round(gaps) % 2 == 1, rho / size, 1)
        a = xp.where(follows, sign * size**gaps, 0)
        return a, xp.sqrt(xp.maximum(1 - a**2, _LEAST))

    def new_effects(self, rows: Any, psi: Array, effects: Array, normals: Normals) -> Array:
        """Forecast, or filled in between neighbours."""
        paths = _Paths(self, psi, effects[:, 0], normals)
        return np.array([paths.at(site.real, site.imag) for site in rows.sites.tolist()])[:, None]


class _Point(NamedTuple):
    time: float
    value: Array  # (S,), of the series of |ρ|


class _Paths:
    """For each of S draws, one path of each series through the effects at its known times.

    A new time is reached by doubling steps and then by halving, as in Lévy's construction of
    Brownian motion, and the noise at each time on the way depends on that time alone. So the rows
    lie on one path, though none depends on which others are asked for.
    """

    def __init__(self, term: SeriesTerm, psi: Array, effects: Array, normals: Normals) -> None:
        self._sites = term.sites
        self._effects = effects  # (J, S)
        self._rho = term.rho(psi)
        self._origin = term.sites.imag.min()
        self._steps = np.cumsum(np.round(np.nan_to_num(term.gaps)))  # up to each level
        # It is under 1 for months, whose median gap, which is the unit, has 31 days.
        self._mean_step = np.nansum(term.gaps) / self._steps[-1]
        transition = functools.partial(term.transition, np.abs(self._rho), xp=np)
        self._transition = functools.cache(transition)
        noise = functools.partial(_noise, term.root(psi)[:, 0, 0], normals, self._origin)
        self._noise = functools.lru_cache(_KEPT)(noise)

    def at(self, series: float, time: float) -> Array:
        """The effect, (S,)."""
        after = int(np.searchsorted(self._sites, complex(series, time)))
        neighbours = [
            j
            for j in (after - 1, after)
            if 0 <= j < len(self._sites) and self._sites[j].real == series
        ]
        if neighbours:
            known = [self._known(j) for j in neighbours]
            steps = self._steps[neighbours[0]]
        else:  # a new series, which starts from its stationary distribution
            known = [_Point(self._origin, self._noise(series, self._origin))]
            steps = 0
        steps += round((time - known[0].time) / self._mean_step)
        left, right = known if len(known) == 2 else self._bracket(series, known[0], time)
        return self._sign(steps) * self._bisect(series, left, right, time)

    def _known(self, j: int) -> _Point:
        return _Point(self._sites[j].imag, self._sign(self._steps[j]) * self._effects[j])

    def _sign(self, steps: float) -> Array:
        """What turns the series of |ρ| into that of ρ, or back, after so many steps."""
        return np.where(self._rho < 0, (-1.0) ** steps, 1.0)

    def _bracket(self, series: float, start: _Point, time: float) -> list[_Point]:
        """Two points on either side of `time`, by going 1, 2, 4, … steps from `start`."""
        reach = math.copysign(1, time - start.time)
        inner = start
        outer = self._onward(series, inner, start.time + reach)
        while abs(time - start.time) > abs(reach):
            reach *= 2
            inner = outer
            outer = self._onward(series, inner, start.time + reach)
        return sorted([inner, outer], key=lambda point: point.time)

    def _bisect(self, series: float, left: _Point, right: _Point, time: float) -> Array:
        while min(time - left.time, right.time - time) * _TICKS > 1:
            width = right.time - left.time
            if width <= _FINEST:
                return self._between(series, left, right, time).value
            half = 2.0 ** math.floor(math.log2(width) - 1e-6)  # the power of 2 below the width
            middle = self._between(series, left, right, left.time + half)
            if time < middle.time:
                right = middle
            else:
                left = middle
        return left.value if time - left.time < right.time - time else right.value

    def _onward(self, series: float, start: _Point, time: float) -> _Point:
        """Given one point. The process is the same backwards in time as forwards."""
        a, s = self._transition(abs(time - start.time))
        return _Point(time, a * start.value + s * self._noise(series, time))

    def _between(self, series: float, left: _Point, right: _Point, time: float) -> _Point:
        """Given a point on each side: the step from the left is the prior, and the next is data."""
        a1, s1 = self._transition(time - left.time)
        a2, s2 = self._transition(right.time - time)
        precision = s1**-2 + (a2 / s2) ** 2
        mean = (a1 * left.value / s1**2 + a2 * right.value / s2**2) / precision
        return _Point(time, mean + self._noise(series, time) / np.sqrt(precision))


def _noise(tau: Array, normals: Normals, origin: float, series: float, time: float) -> Array:
    """τ·e, (S,), which is the same whenever it is asked for at this time of this series."""
    tick = round((time - origin) * _TICKS)
    return tau * normals(int(series) % _KEYS, tick % _KEYS)[0]
