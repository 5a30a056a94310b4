"""The total log likelihood of some rows under a flexible baseline, for thousands of evaluations.

It is the sum of what `proportional_hazards.py` gives row by row, but it works nothing out twice.
A *point* is a time in some period, for some stratum and some values z of the varying columns. There

    T = exp(z·γ + log H₀) = exp(z·γ + height + slope·x),

with the γ of its period, and the height and slope of its piece of the curve. Rows share points: the
edges of the periods, and any tied times. Over a spell, H rises by exp η times D, where D adds up
T(end) − T(start) over the spell's part in each period. So for one cause with the coefficients c,

    lines = Λ·c,    T = exp(A·lines),    D = P·T,

where `lines` has every height, slope and γ, and all three matrices are sparse. An exact event adds
η + log T + log(slope·dx/dt), so such events matter only through a few sums.

Arrays have the S values of θ along their last axis.
"""

import itertools
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.subjects import entries
from bayes_linear.model.families.links import LARGEST_LOG
from bayes_linear.model.families.survival import strata
from bayes_linear.model.families.survival.baseline import Baseline
from bayes_linear.model.families.survival.curve import FLATTEST, log_slope
from bayes_linear.model.families.survival.intervals import Interval
from bayes_linear.model.families.survival.periods import Periods


class _Points(NamedTuple):
    """The m points of some spells."""

    t: Array
    period: Any
    stratum: Any
    Z: Array  # (m, varying columns)
    P: Any  # (spells, m)
    last: Any  # the point at which each spell ends; any point for a spell of no length

    @staticmethod
    def of(
        start: Array, end: Array, stratum: Any, Z: Array, edges: Sequence[float], origin: float
    ) -> "_Points":
        cuts = np.array([-np.inf, *edges, np.inf])[:, None].clip(start, end)
        period, spell = np.nonzero(cuts[:-1] < cuts[1:])  # of each part, with the periods in order
        parts = len(spell)
        from_later = np.flatnonzero(cuts[period, spell] > origin)  # at which H₀ is 0
        t = np.append(cuts[period + 1, spell], cuts[period, spell][from_later])
        sign = np.where(np.arange(len(t)) < parts, 1.0, -1.0)
        period, spell = (np.append(x, x[from_later]) for x in (period, spell))

        kind = stratum
        for z in Z.T:
            kind = _ranks(kind * len(z) + _ranks(z))
        key = (kind[spell] * len(cuts) + period) * len(t) + _ranks(t)
        _, first, point = np.unique(key, return_index=True, return_inverse=True)
        P = sparse.csr_array((sign, (spell, point)), (len(start), len(first)))
        last = np.zeros(len(start), np.intp)
        is_last = t[:parts] == end[spell[:parts]]
        last[spell[:parts][is_last]] = point[:parts][is_last]
        own = spell[first]
        return _Points(t[first], period[first], stratum[own], Z[own], P, last)


class _Cause:
    """`events` is each row's weight if it ends in this cause's event at an exact time, or 0."""

    def __init__(
        self,
        baseline: Baseline,
        periods: Periods | None,
        points: _Points,
        rows: Block,
        X: Array,
        events: Array,
    ) -> None:
        self.Lambda, first_piece = _lines(baseline, periods)
        K, J = first_piece[-1], len(periods.walk) if periods else 1  # pieces, and periods
        m, varying = points.Z.shape
        x, stretch, piece = np.empty(m), np.empty(m), first_piece[points.stratum]
        for curve, _, own in baseline.each_curve(points.stratum):
            x[own], stretch[own] = curve.x(points.t[own])
            piece[own] += np.searchsorted(curve.knots, x[own])
        of_gamma = 2 * K + J * np.arange(varying) + points.period[:, None]
        values = np.column_stack([np.ones(m), x, points.Z]).ravel()
        places = np.column_stack([piece, K + piece, of_gamma]).ravel()
        starts = (2 + varying) * np.arange(m + 1)
        self.A = sparse.csr_array((values, places, starts), (m, self.Lambda.shape[0]))
        self.At, self.Lambda_t = self.A.T, self.Lambda.T

        ended = np.flatnonzero(events)
        at_point = np.bincount(points.last[ended], events[ended], m)
        self.constant = at_point @ np.log(stretch / (points.t - baseline.curves[0].origin))
        self.constant += events @ rows.offset
        self.of_beta = events @ X  # what β multiplies in the events' Σ η
        self.of_lines = self.At @ at_point  # and what the lines multiply in their Σ log T
        self.in_piece = self.of_lines[:K]  # how many events each has
        self.slopes = slice(K, 2 * K)  # of the lines


class _Hazard(NamedTuple):
    """One cause's, at S values of θ."""

    lines: Array
    ratio: Array  # exp η, of each row
    T: Array  # of each point
    rise: Array  # of H, over each spell


class Summed:
    """θ has the coefficients of X for each cause in turn, and then each cause's c."""

    def __init__(
        self, rows: Block, X: Array, baselines: Sequence[Baseline], periods: Periods | None
    ) -> None:
        n, event = len(rows), rows.known["event"]
        entry, since = entries(rows), rows.known.get("since", rows.y)
        self._X, self._weights = np.ascontiguousarray(X), rows.weights
        self._offset = rows.offset[:, None] if rows.offset.any() else None
        # Every row has a spell up to `since`. The intervals are further spells, after those n.
        self._within = within = np.flatnonzero(since < rows.y)
        self._is_own = [event[within, None] == k + 1 for k in range(len(baselines))]
        row = np.append(np.arange(n), within)
        points = _Points.of(
            start=np.append(entry, since[within]),
            end=np.append(since, rows.y[within]),
            stratum=strata.of_rows(rows)[row],
            Z=periods.Z(rows.X)[row] if periods else np.empty((len(row), 0)),
            edges=periods.edges if periods else (),
            origin=baselines[0].curves[0].origin,
        )
        self._P, self._Pt = points.P, points.P.T
        self._has_differences = (
            points.P.data < 0
        ).any()  # which a straying search can make negative
        exact = rows.weights * (since >= rows.y)
        self._causes = [
            _Cause(baseline, periods, points, rows, X, exact * (event == k))
            for k, baseline in enumerate(baselines, 1)
        ]
        sizes = [X.shape[1]] * len(baselines) + [x.Lambda.shape[1] for x in self._causes]
        ends = np.cumsum(sizes).tolist()
        spans = list(map(slice, [0, *ends], ends))
        self._spans = list(zip(spans, spans[len(baselines) :], strict=False))  # of β, and of c

    def __call__(self, theta: Array, *, value: bool, gradient: bool) -> tuple[Array, Array]:
        """For θ of shape (S, d): the total, (S,), and its gradient, (S, d).

        Each is left at 0 unless it is asked for.
        """
        n, w, within = len(self._X), self._weights, self._within
        total, in_theta = np.zeros(len(theta)), np.zeros(theta.T.shape)
        hazards, interval = self._hazards(theta)
        if value:
            total += w[within] @ interval.log_chance()
            for cause, (beta, _), at in zip(self._causes, self._spans, hazards, strict=True):
                total += cause.of_beta @ theta.T[beta] + cause.of_lines @ at.lines + cause.constant
                total += cause.in_piece @ log_slope(at.lines[cause.slopes]) - w @ at.rise[:n]

        for k, in_V in enumerate(interval.slopes()[0] if gradient else ()):
            cause, (beta, c), (lines, ratio, T, rise) = self._causes[k], self._spans[k], hazards[k]
            in_rise = np.empty_like(rise)
            in_rise[:n], in_rise[n:] = -w[:, None], w[within, None] * in_V
            rise *= in_rise  # which is now each spell's part of its row's score
            rise[within] += rise[n:]
            in_theta[beta] = self._X.T @ rise[:n] + cause.of_beta[:, None]
            in_rise[:n] *= ratio  # and this, the derivative in D
            in_rise[n:] *= ratio[within]
            T *= self._Pt @ in_rise
            in_lines = cause.At @ T + cause.of_lines[:, None]
            slopes = np.maximum(lines[cause.slopes], FLATTEST)
            in_lines[cause.slopes] += cause.in_piece[:, None] / slopes
            in_theta[c] = cause.Lambda_t @ in_lines
        return total, in_theta.T

    def curvature(self, theta: Array) -> Array:
        """Minus the total's second derivative at one θ, (d, d).

        The total is a function of the rises V = exp(X·β)·D. By the chain rule, it has each V's own
        second derivative times the total's slope in V. Over an interval, where the total is not
        linear in V, it also has products of first derivatives.
        """
        n, w, within = len(self._X), self._weights, self._within
        row = np.append(np.arange(n), within)  # of each spell
        X = self._X[row]
        hazards, interval = self._hazards(theta[None])
        in_V, twice_in_V = interval.slopes()
        second = np.zeros((len(theta), len(theta)))
        of_intervals = np.zeros((len(hazards), len(within), len(theta)))  # dV/dθ
        for k, (cause, (beta, c)) in enumerate(zip(self._causes, self._spans, strict=True)):
            lines, ratio, T, rise = (values[:, 0] for values in hazards[k])
            slope = np.append(-w, w[within] * in_V[k][:, 0])
            by_point = sparse.diags_array(ratio[row]) @ self._P @ sparse.diags_array(T)
            by_line = by_point @ cause.A  # dV/d lines

            second[beta, beta] = (X.T * (slope * rise)) @ X
            second[c, beta] = cause.Lambda_t @ (by_line.T @ (slope[:, None] * X))
            second[beta, c] = second[c, beta].T
            in_lines = (cause.At @ sparse.diags_array(slope @ by_point) @ cause.A).toarray()
            of_log_slopes = cause.in_piece / np.maximum(lines[cause.slopes], FLATTEST) ** 2
            in_lines[cause.slopes, cause.slopes] -= np.diag(of_log_slopes)
            second[c, c] = cause.Lambda_t @ in_lines @ cause.Lambda

            of_intervals[k, :, beta] = rise[n:, None] * X[n:]
            of_intervals[k, :, c] = (by_line[n:] @ cause.Lambda).toarray()
        for (k, of_k), (j, of_j) in itertools.product(enumerate(of_intervals), repeat=2):
            second += of_k.T @ (w[within, None] * twice_in_V(k, j) * of_j)
        return -second

    def _hazards(self, theta: Array) -> tuple[list[_Hazard], Interval]:
        n, hazards = len(self._X), []
        for cause, (beta, c) in zip(self._causes, self._spans, strict=True):
            lines = cause.Lambda @ theta.T[c]
            eta = self._X @ theta.T[beta]
            if self._offset is not None:
                eta += self._offset
            ratio, T = _exp_in_place(eta), _exp_in_place(cause.A @ lines)
            rise = self._P @ T
            if self._has_differences:
                np.maximum(rise, 0, out=rise)
            rise[:n] *= ratio
            rise[n:] *= ratio[self._within]
            hazards.append(_Hazard(lines, ratio, T, rise))
        return hazards, Interval.of([hazard.rise[n:] for hazard in hazards], self._is_own)


@lru_cache(maxsize=8)  # as every piece of the rows needs the same
def _lines(baseline: Baseline, periods: Periods | None) -> tuple[Any, Any]:
    """Λ; and the place of each stratum's first piece, followed by the number of them all.

    The lines are the heights of every stratum's pieces, then their slopes, and then each γ.
    """
    by_stratum = []
    for stratum, k in enumerate(baseline.curve_of):
        own = np.zeros((2, len(baseline.curves[k].slopes), baseline.size))
        own[..., baseline.spans[k]] = baseline.curves[k].lines
        if stratum:
            own[0, :, baseline.spans[-1].start + stratum - 1] = 1
        by_stratum.append(own)
    blocks = [np.concatenate(by_stratum, axis=1).reshape(-1, baseline.size)]
    blocks += [periods.walk] * len(periods.names) if periods else []
    first_piece = np.cumsum([0, *(own.shape[1] for own in by_stratum)])
    return sparse.block_diag(list(map(sparse.csr_array, blocks)), "csr"), first_piece


def _ranks(values: Array) -> Any:
    """Each one's place among the distinct values."""
    return np.unique(values, return_inverse=True)[1]


def _exp_in_place(x: Array) -> Array:
    if x.max(initial=0) > LARGEST_LOG:  # which is rare, and finding out costs less than capping
        np.minimum(x, LARGEST_LOG, out=x)
    return np.exp(x, out=x)
