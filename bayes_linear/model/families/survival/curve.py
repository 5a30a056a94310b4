"""A baseline's cumulative hazard H₀, as a linear spline in log time (Royston and Parmar 2002).

Time is measured as x = (log(t − origin) − centre)/spread, which is 0 at the median event. Between
two knots log H₀ is a line in x, so the time there is a Weibull's. log H₀ is 0 at x = 0, since its
height is a coefficient of its own. The curve's coefficients are the slope there, and the change of
slope, or *bend*, at each knot.

Counting gives each piece a rough slope, which is 1 throughout unless the curve has *sharp* knots,
as at a step in the hazard. Each coefficient is in units of the rough slopes beside it. So one
penalty suits the gentle bends of a flat stretch and of a steep one, and the sharp ones go free.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.priors import Normal, Prior

_WIDE = 2.5  # the sd of the slope's prior and of a sharp bend's, as for any default
SMOOTHNESS = "baseline"  # the name of the penalty that the other bends share
FLATTEST = 1e-5  # a slope below which its logarithm goes straight on, so that a search turns back


@dataclass(frozen=True)
class Curve:
    """`quiet` is (x₁, ρ₁, x₂, ρ₂): before x₁ the slope is ρ₁ times as steep, and after x₂, ρ₂.

    That is for rows which were long at risk with no event before a first pile of events, or after
    a last. Such a stretch can have no coefficient, as the rows would send its slope to ∞ or to 0.
    """

    origin: float
    centre: float
    spread: float
    knots: tuple[float, ...]  # in x
    slopes: tuple[float, ...]  # the rough one of each piece
    quiet: tuple[float, ...] = (0.0, 1.0, 0.0, 1.0)

    def __post_init__(self) -> None:
        for name in ("knots", "slopes", "quiet"):  # which a saved fit has as lists
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @cached_property
    def units(self) -> Array:
        """Of the slope, and of each bend."""
        at_centre = self.slopes[np.searchsorted(self.knots, 0)]
        return np.append(at_centre, np.maximum(self.slopes[:-1], self.slopes[1:]))

    @property
    def priors(self) -> dict[str, Prior | str]:
        priors: dict[str, Prior | str] = {"slope": Normal(1, _WIDE)}
        for k, bend in enumerate((np.diff(self.slopes) / self.units[1:]).tolist(), 1):
            priors[f"bend {k}"] = Normal(bend, _WIDE) if bend else SMOOTHNESS
        return priors

    def x(self, t: Any) -> tuple[Any, Any]:
        """x, and its derivative in log(t − origin). Up to the origin there is no x, and it is 0."""
        since = np.where(t > self.origin, t - self.origin, np.exp(self.centre))
        x = (np.log(since) - self.centre) / self.spread
        x1, rho1, x2, rho2 = self.quiet
        if rho1 == rho2 == 1:
            return x, 1 / self.spread
        rho = np.where(x < x1, rho1, np.where(x > x2, rho2, 1))
        return x.clip(x1, x2) + rho * (x - x.clip(x1, x2)), rho / self.spread

    def _time(self, x: Any) -> Any:
        """The inverse of `x`."""
        x1, rho1, x2, rho2 = self.quiet
        x = x.clip(x1, x2) + (x - x.clip(x1, x2)) / np.where(x < x1, rho1, rho2)
        return self.origin + np.exp(np.minimum(self.centre + self.spread * x, _LATEST))

    def basis(self, t: Array) -> tuple[Array, Array]:
        """What the coefficients multiply, for several times of each row, (·, n).

        That is in log H₀ at every time, and in its slope in log(t − origin) at the last.
        """
        x, stretch = self.x(t)
        of_height, of_slope = self.lines.take(np.searchsorted(self.knots, x), axis=1)
        of_height += of_slope * x[..., None]
        return of_height, of_slope[-1] * np.broadcast_to(stretch, x.shape)[-1, :, None]

    @cached_property
    def lines(self) -> Array:
        """What the coefficients multiply in each piece's height and slope, (2, pieces, ·)."""
        return np.array(self._lines) * self.units

    @cached_property
    def _lines(self) -> tuple[Array, Array]:
        """On each piece log H₀ is height + slope·x. These give both, as (pieces, slope and bends).

        A bend acts on the side of its knot away from x = 0, so log H₀ is 0 there. With knots at −1
        and 2, the three pieces have the slopes (slope − bend 1, slope, slope + bend 2).
        """
        knots = np.array(self.knots)
        after_knot = np.tri(len(knots) + 1, len(knots), -1)
        bends = after_knot - np.where(knots < 0, 1.0, 0.0)
        heights = np.column_stack([np.zeros(len(bends)), -bends * knots])
        slopes = np.column_stack([np.ones(len(bends)), bends])
        return heights, slopes

    def _pieces(self, coefficients: Array) -> tuple[Array, Array]:
        """Each piece's height and slope, (pieces, S), from S draws of the coefficients.

        A cumulative hazard cannot fall, so a slope that a prior draws negative is turned over.
        """
        of_heights, of_slopes = self._lines
        slopes = np.abs(of_slopes @ (self.units[:, None] * coefficients))
        return of_heights @ np.diff(slopes, axis=0, prepend=0), slopes

    def log_cumulative(self, t: Array, coefficients: Array) -> Array:
        """log H₀ at S draws. The last axis of t has the length S, or 1."""
        heights, slopes = self._pieces(coefficients)
        x, _ = self.x(t)
        piece = np.searchsorted(self.knots, x)
        log_H0 = at_each_draw(heights, piece) + at_each_draw(slopes, piece) * x
        return np.where(t > self.origin, log_H0, -np.inf)

    def time_at(self, log_H0: Array, coefficients: Array) -> Array:
        """The inverse of that."""
        heights, slopes = self._pieces(coefficients)
        piece = np.zeros(log_H0.shape, np.intp)  # the number of knots passed
        for k, knot in enumerate(self.knots):
            piece += log_H0 > heights[k] + slopes[k] * knot
        return self._time((log_H0 - at_each_draw(heights, piece)) / at_each_draw(slopes, piece))


_LATEST = 300  # a log time, beyond which a prior's draw would overflow


def log_slope(s: Array) -> Array:
    """log s. Its derivative is 1/max(s, `FLATTEST`), so it is finite for any s."""
    if s.min(initial=1) >= FLATTEST:
        return np.log(s)
    floored = np.maximum(s, FLATTEST)
    return np.log(floored) + (s - floored) / FLATTEST


def at_each_draw(table: Array, line: Any) -> Array:
    """table[line, s] for each draw s. The last axis of `line` has the length S, or 1."""
    if line.shape[-1] == 1:  # whole lines are far quicker to take
        return table[line[..., 0]]
    return table[line, np.arange(table.shape[1])]
