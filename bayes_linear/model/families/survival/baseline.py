"""One cause's baseline: a curve and a height for each stratum.

The first stratum's height is the model's intercept, and each other's is a coefficient that is added
to it. A stratum with too few events to show a shape takes that of the stratum with most. Were each
to fit a curve of its own to an event or two, every hazard ratio would come out too far from 1.

The coefficients are those of each curve in turn, and then the heights.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.links import exp, log_rate
from bayes_linear.model.families.survival.curve import Curve
from bayes_linear.model.families.survival.knots import FEWEST_EVENTS, learn_curve, log_height
from bayes_linear.model.families.survival.strata import lenders, of_rows
from bayes_linear.model.priors import Normal, Prior

_HEIGHT_SD = 2.5  # as for an intercept


@dataclass(frozen=True)
class Baseline:
    curves: tuple[Curve, ...]
    curve_of: tuple[int, ...]  # by stratum, the place of its curve
    heights: tuple[float, ...]  # by stratum, a rough one, on which its prior is centred

    def __post_init__(self) -> None:
        curves = (Curve(**x) if isinstance(x, dict) else x for x in self.curves)  # as it is saved
        object.__setattr__(self, "curves", tuple(curves))
        for name in ("curve_of", "heights"):
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @staticmethod
    def learn(rows: Block, cause: int, causes: int, origin: float) -> Baseline:
        stratum = of_rows(rows)
        _, curve_of = np.unique(lenders(rows, cause, FEWEST_EVENTS), return_inverse=True)
        curves = [
            learn_curve(rows[np.flatnonzero(curve_of[stratum] == k)], cause, causes, origin)
            for k in range(curve_of.max() + 1)
        ]
        heights = []
        for place, k in enumerate(curve_of):
            own = rows[np.flatnonzero(stratum == place)]
            with np.errstate(over="ignore"):
                less_offset = log_rate(own.weights.sum(), np.exp(own.offset).dot(own.weights))
            heights.append(log_height(own, cause, causes, curves[k]) + less_offset)
        return Baseline(tuple(curves), tuple(curve_of.tolist()), tuple(heights))

    def priors(self, strata: Sequence[str]) -> dict[str, Prior | str]:
        priors: dict[str, Prior | str] = {}
        for k, curve in enumerate(self.curves):
            whose = f"{strata[self.curve_of.index(k)]}, " if strata else ""
            priors |= {whose + name: prior for name, prior in curve.priors.items()}
        for name, height in zip(strata[1:], self.heights[1:], strict=True):
            priors[f"{name}, height"] = Normal(height - self.heights[0], _HEIGHT_SD)
        return priors

    @cached_property
    def spans(self) -> list[slice]:
        """Of each curve's coefficients, and last of the heights."""
        sizes = [len(curve.slopes) for curve in self.curves] + [len(self.heights) - 1]
        ends = np.cumsum(sizes).tolist()
        return list(map(slice, [0, *ends], ends))

    @property
    def size(self) -> int:
        return self.spans[-1].stop

    def each_curve(self, stratum: Any) -> Iterator[tuple[Curve, slice, Any]]:
        """With the span of its coefficients, and its rows."""
        if len(self.curves) == 1:
            yield self.curves[0], self.spans[0], slice(None)
            return
        curve_of_row = np.take(self.curve_of, stratum.ravel().astype(np.intp))
        for k in np.unique(curve_of_row):
            yield self.curves[k], self.spans[k], np.flatnonzero(curve_of_row == k)

    def fill(self, t: Array, stratum: Any, of_log_H: Array, of_slope: Array) -> None:
        """Write what the coefficients multiply into zeros, for several times of each row, (·, n).

        That is in log H₀ at every time, (·, n, size), and in its slope at the last, (n, size).
        """
        for curve, span, rows in self.each_curve(stratum):
            of_log_H[:, rows, span], of_slope[rows, span] = curve.basis(t[:, rows])
        if stratum is not None:
            rows = np.flatnonzero(stratum)
            of_log_H[:, rows, self.spans[-1].start + stratum[rows].astype(np.intp) - 1] = 1

    def cumulative(self, t: Any, stratum: Any, coefficients: Array) -> Array:
        """H₀(t), where t is broadcast against (n, S)."""
        log_H0 = self._by_curve(Curve.log_cumulative, np.atleast_2d(t), stratum, coefficients)
        return exp(log_H0 + self._heights(stratum, coefficients))

    def time_at(self, H0: Array, stratum: Any, coefficients: Array) -> Array:
        """The inverse of that."""
        log_H0 = np.log(H0) - self._heights(stratum, coefficients)
        return self._by_curve(Curve.time_at, log_H0, stratum, coefficients)

    def _heights(self, stratum: Any, coefficients: Array) -> Any:
        if stratum is None:
            return 0.0
        heights = np.insert(coefficients[self.spans[-1]], 0, 0, axis=0)
        return heights[stratum.ravel().astype(np.intp)]

    def _by_curve(
        self, method: Callable[..., Array], values: Array, stratum: Any, coefficients: Array
    ) -> Array:
        """A method of each row's own curve. The rows are the last axis but one of `values`."""
        if len(self.curves) == 1:
            return method(self.curves[0], values, coefficients[self.spans[0]])
        result = np.empty(np.broadcast_shapes(values.shape, (len(stratum), coefficients.shape[1])))
        for curve, span, rows in self.each_curve(stratum):
            own = values[..., rows, :] if values.shape[-2] > 1 else values
            result[..., rows, :] = method(curve, own, coefficients[span])
        return result
