"""Effects that are alike at neighbouring times: N(0, τ), with the correlation ρ^gap.

A negative ρ makes them alternate. That is the series of |ρ| with its sign turned at every step, so
the correlation is |ρ|^gap, and negative across an odd number of steps. The steps in a gap are
counted to the nearest whole number, so that months of 28 to 31 days are one step each.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.terms.latent import LatentTerm, Normals

_LEAST = 1e-9  # of 1 − a², so that K stays finite where ρ is 1 or two times all but coincide
_TINY = 1e-200  # added to ρ², so that a power of it has a derivative at ρ = 0
_TICKS, _FINEST = 2**20, 2**-6  # to a step, by which times are told apart; and steps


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
        odd = xp.round(gap) % 2
        a = (odd * rho + 1 - odd) * (rho * rho + _TINY) ** ((gap - odd) / 2)
        return a, xp.sqrt(xp.maximum(1 - a * a, _LEAST))

    def pymc_transition(self, rho: Any, xp: Any) -> tuple[Any, Any]:
        """From the times, and not by `transition`, which the check holds against this."""
        series, times = self.sites.real, self.sites.imag
        follows = np.append(False, series[1:] == series[:-1])
        gaps, size = np.abs(times - np.roll(times, 1)), xp.sqrt(rho**2 + _TINY)
        correlation = follows * xp.where(np.round(gaps) % 2 == 1, rho / size, 1) * size**gaps
        return correlation, xp.sqrt(xp.maximum(1 - correlation**2, _LEAST))

    def new_effects(self, rows: Any, psi: Array, effects: Array, normals: Normals) -> Array:
        """Forecast, or filled in between neighbours.

        Each time is reached by doubling steps and then by halving, as in Lévy's construction of
        Brownian motion. Rows then lie on one path, though none depends on which others are asked.
        """
        tau, rho, origin = self.root(psi)[:, 0, 0], self.rho(psi), self.sites.imag.min()
        transition = functools.cache(lambda gap: self.transition(np.abs(rho), gap, np))

        steps = np.cumsum(np.round(np.nan_to_num(self.gaps)))  # up to each level
        mean_step = np.nansum(self.gaps) / steps[-1]  # under 1 for months, whose median has 31 days

        def turned(count: float) -> Array:
            return np.where(rho < 0, (-1.0) ** count, 1.0)

        @functools.lru_cache(256)
        def noise(series: float, time: float) -> Array:
            return tau * normals(int(series) % 2**63, round((time - origin) * _TICKS) % 2**63)[0]

        def onward(series: float, start: tuple[float, Array], time: float) -> tuple[float, Array]:
            a, s = transition(abs(time - start[0]))
            return time, a * start[1] + s * noise(series, time)

        def between(series: float, left: Any, right: Any, time: float) -> tuple[float, Array]:
            (a, s), (b, t) = transition(time - left[0]), transition(right[0] - time)
            precision = s**-2 + (b / t) ** 2
            mean = (a * left[1] / s**2 + b * right[1] / t**2) / precision
            return time, mean + noise(series, time) / np.sqrt(precision)

        def at(series: float, time: float) -> Array:
            j = np.searchsorted(self.sites, complex(series, time))
            near = [k for k in (j - 1, j) if 0 <= k < len(effects) and self.sites[k].real == series]
            ends = [(self.sites[k].imag, turned(steps[k]) * effects[k, 0]) for k in near]
            ends = ends or [(origin, noise(series, origin))]
            count = (steps[near[0]] if near else 0) + round((time - ends[0][0]) / mean_step)
            return turned(count) * unturned(series, time, ends)

        def unturned(series: float, time: float, ends: list[tuple[float, Array]]) -> Array:
            """The series of |ρ|, given its values at the one or two neighbouring times."""
            if len(ends) == 1:
                anchor, reach = ends[0][0], math.copysign(1, time - ends[0][0])
                ends.append(onward(series, ends[0], anchor + reach))
                while abs(time - anchor) > abs(reach):
                    ends = [ends[1], onward(series, ends[1], anchor + (reach := 2 * reach))]
            left, right = sorted(ends, key=lambda end: end[0])
            while min(time - left[0], right[0] - time) * _TICKS > 1:
                if (width := right[0] - left[0]) <= _FINEST:
                    return between(series, left, right, time)[1]
                half = 2.0 ** math.floor(math.log2(width) - 1e-6)
                middle = between(series, left, right, left[0] + half)
                left, right = (left, middle) if time < middle[0] else (middle, right)
            return (left if time - left[0] < right[0] - time else right)[1]

        return np.array([at(site.real, site.imag) for site in rows.sites.tolist()])[:, None]
