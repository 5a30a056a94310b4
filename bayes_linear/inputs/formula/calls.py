"""The latent terms that are written as calls, and the options that each takes.

    s(x, k=20)      gives a SmoothCall with 20 knots
    ar1(t | g)      gives a SeriesCall within the levels of g

`CALLS` has a function for each name. It is given the plain `Call` and the options as they were
written. A bad option raises `ValueError` with a reason, to which the caller adds the term.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from bayes_linear.inputs.formula.terms import Call

# The numbers of knots for each column that the data choose among, by the number of columns. Each
# step about doubles the basis, up to 225 functions, which bounds the cubic work of a fit.
_LADDERS = {1: (10, 20, 40, 80, 160, 225), 2: (7, 10, 15)}
FEWEST_KNOTS = 3  # a natural spline on two is a line


@dataclass(frozen=True, kw_only=True)
class SmoothCall(Call):
    """A call of s(). Where `knots` or `pooled` is None, the data decide."""

    knots: int | None
    periods: tuple[float | None, ...]  # one for each argument
    pooled: bool | None

    @property
    def ladder(self) -> tuple[int, ...]:
        """The numbers of knots that it may be given, from the fewest."""
        return _LADDERS[len(self.arguments)]

    def distinguished(self) -> Call:
        if not any(self.periods):
            return self
        periods = ",".join(f"{period:g}" if period else "None" for period in self.periods)
        return replace(self, suffix=f",period={periods}")


@dataclass(frozen=True, kw_only=True)
class SeriesCall(Call):
    """A call of ar1()."""

    alternate: bool  # whether ρ may be negative, where the times are whole steps apart


def smooth(
    call: Call, *, k: Any = None, period: Any = None, pooled: Any = None, **others: Any
) -> Call:
    columns = len(call.arguments)
    if others or call.within or columns not in _LADDERS or len(set(call.arguments)) < columns:
        raise ValueError(
            "s takes one column or two, and k=, by=, pooled= and period=. It is always a cubic "
            "spline; for a group write (1 | g)"
        )
    if pooled is not None and (type(pooled) is not bool or not call.by):
        raise ValueError("pooled is True or False, and goes with by=")
    most = _LADDERS[columns][-1]
    if k is not None and (type(k) is not int or not FEWEST_KNOTS <= k <= most):
        knots = "knots" if columns == 1 else "knots of each column"
        raise ValueError(
            f"k is the number of {knots}, a whole number from {FEWEST_KNOTS} to {most}"
        )
    return SmoothCall(**vars(call), knots=k, periods=_periods(period, columns), pooled=pooled)


def series(call: Call, *, alternate: Any = True, **others: Any) -> Call:
    if others or type(alternate) is not bool or call.by or len(call.arguments) != 1:
        name = call.function
        raise ValueError(f"write {name}(time), or {name}(time | g) for a series in each level of g")
    return SeriesCall(**vars(call), alternate=alternate)


def _periods(given: Any, columns: int) -> tuple[float | None, ...]:
    """A period or None for each column, from the option period=."""
    if given is None or given == ():
        return (None,) * columns
    periods = given if isinstance(given, tuple) else (given,)
    if len(periods) != columns:
        raise ValueError("give a period for each column, as in s(hour, x, period=[24, None])")
    if not all(p is None or (type(p) in (int, float) and 0 < p < math.inf) for p in periods):
        raise ValueError("period must be a number above 0, in the column's units")
    return periods


CALLS: dict[str, Callable[..., Call]] = {"s": smooth, "ar1": series}
