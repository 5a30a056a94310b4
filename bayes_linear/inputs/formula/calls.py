"""Latent terms that are written as calls: s(x) and ar1(t | g).

A bad argument raises `ValueError`, and the caller names the term.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayes_linear.inputs.formula.factors import Factor

# The numbers of knots that the data choose among, for each column, by the number of columns.
_LADDERS = {1: (10, 20, 40, 80, 160, 225), 2: (7, 10, 15)}


@dataclass(frozen=True)
class Call:
    """`function(arguments | within, by=)`, in the formula that is named `side`."""

    function: str
    arguments: tuple[Factor, ...]
    within: tuple[str, ...] = ()
    by: Factor | None = None
    side: str = ""
    suffix: str = ""  # of its name, where another call would have the same

    @property
    def name(self) -> str:
        bar = "|" * bool(self.within) + ":".join(self.within)
        arguments = ",".join(factor.name for factor in self.arguments)
        return f"{self.function}({arguments}{bar}{self.suffix})"

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.arguments if self.by is None else (*self.arguments, self.by)

    @property
    def key(self) -> str:
        """Under which its state is filed."""
        return f"{self.side}~{self.name}{f':{self.by.name}' if self.by else ''}"

    def distinguished(self) -> Call:
        """With a longer name, if there is more to say of it."""
        return self


@dataclass(frozen=True, kw_only=True)
class SmoothCall(Call):
    """Where `knots` or `pooled` is None, the data decide."""

    knots: int | None
    periods: tuple[float | None, ...]  # of each argument
    pooled: bool | None

    @property
    def ladder(self) -> tuple[int, ...]:
        return _LADDERS[len(self.arguments)]

    def distinguished(self) -> Call:
        periods = ",".join(f"{p:g}" if p else "None" for p in self.periods)
        return replace(self, suffix=f",period={periods}" * any(self.periods))


@dataclass(frozen=True, kw_only=True)
class SeriesCall(Call):
    alternate: bool  # whether ρ may be negative, where the times are whole steps apart


def smooth(
    call: Call, *, k: Any = None, period: Any = None, pooled: Any = None, **others: Any
) -> Call:
    count = len(call.arguments)
    if others or call.within or count not in _LADDERS or len(set(call.arguments)) < count:
        raise ValueError(
            "s takes one column or two, and k=, by=, pooled= and period=. It is always a cubic "
            "spline; for a group write (1 | g)"
        )
    if pooled is not None and (type(pooled) is not bool or not call.by):
        raise ValueError("pooled is True or False, and goes with by=")
    most = _LADDERS[count][-1]
    if k is not None and (type(k) is not int or not 3 <= k <= most):
        each = " of each column" * (count > 1)
        raise ValueError(f"k is the number of knots{each}, a whole number from 3 to {most}")
    periods = period if isinstance(period, tuple) else (period,) if period is not None else ()
    periods = periods or (None,) * count
    if len(periods) != count:
        raise ValueError("give a period for each column, as in s(hour, x, period=[24, None])")
    if not all(p is None or (type(p) in (int, float) and 0 < p < math.inf) for p in periods):
        raise ValueError("period must be a number above 0, in the column's units")
    return SmoothCall(**vars(call), knots=k, periods=periods, pooled=pooled)


def series(call: Call, *, alternate: Any = True, **others: Any) -> Call:
    if others or type(alternate) is not bool or call.by or len(call.arguments) != 1:
        name = call.function
        raise ValueError(f"write {name}(time), or {name}(time | g) for a series in each level of g")
    return SeriesCall(**vars(call), alternate=alternate)


CALLS: dict[str, Callable[..., Call]] = {"s": smooth, "ar1": series}
