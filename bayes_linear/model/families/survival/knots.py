"""Where a baseline's knots go, by the life table of its rows.

1. Some go at quantiles of the events, so that the curve can bend wherever there is much to learn.
2. Each piece is then tested against the table. If its events crowd to one side of some time, by a
   likelihood-ratio test for a change point, and the curve is visibly off there, it is split, and
   both halves are tested in turn. So a bathtub or a step gets the knots that its events can show.
3. Where events lie in intervals that overlap, neighbouring pieces are hard to tell apart, and are
   merged until each has the information of enough events.

The table ignores the predictors, which bend a curve only gently. The knots follow the events and
who was at risk, so splitting a row changes nothing.

Times are known here by their places in the table. A piece (a, b] has the places a + 1 to b, and
the first has a = −1.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.survival.curve import Curve
from bayes_linear.model.families.survival.life_table import LifeTable

# Rules of thumb. More pieces follow the baseline more closely, and cost time. A piece with few
# events has a slope that is far from normal, which slows the samplers.
FEWEST_EVENTS = 8  # in a piece
_EVENTS = 12  # in a piece between quantiles, as aimed at
_SMALLEST = 0.01  # share of the events in the first such piece, and in the last
_MOST_AT_QUANTILES = 10
_MOST_KNOTS = 48
_LEAST_WORTH = 25  # events, of a piece that few intervals lie within. Its slope is 5 sds above 0
_CHANGE = 9.0  # twice the log likelihood ratio that splits a piece. One in 20 reaches it by chance
_LEAST_MOVE = 0.5  # standard errors by which the split must move H. Less would hardly show in it
_SHARP = 3.0  # standard errors between the log slopes on the two sides of a sharp knot
# A quiet stretch is one that would have had more events than the first number, and had none. It is
# left with the second.
_MISSED_EVENTS, _LEFT_EVENTS = 4.0, 0.5

# Of Turnbull's iteration. Run to its end, it gathers the events into lumps that pass for steps.
_ROUNDS = 6

_WEIBULL_SD = np.pi / np.sqrt(6)  # of log time, where the slope is 1
_ROUNDING = 1e-9  # so that a value which should equal another is not taken to be above it


@dataclass(frozen=True, eq=False)
class _Counts:
    """One cause's part of a life table, at the m times after the origin."""

    u: Array  # log(t − origin)
    events: Array
    at_risk: Array
    H: Array  # Nelson and Aalen's, with the events of a time taken to leave halfway to it
    se: Array  # of that
    recorded: NDArray[np.intp]  # the places of the rows' own events, which alone can be knots

    @cached_property
    def so_far(self) -> Array:
        """The events up to each place. Its last entry is 0, for the place −1."""
        return np.append(self.events.cumsum(), 0)

    def slope(self, a: int, b: int) -> float:
        """Of log H against u, over (a, b]. The first piece's is measured from half its height."""
        if a < 0:
            lower = self.recorded[self.H[self.recorded] <= self.H[b] / 2]
            a = int(lower.max(initial=self.recorded[0]))
        return float(np.log(self.H[b] / self.H[a]) / (self.u[b] - self.u[a])) if a < b else 1.0


def learn_curve(rows: Block, cause: int, causes: int, origin: float) -> Curve:
    """For rows of which at least one has the event of this cause."""
    counts = _counts(rows, cause, causes, origin)
    ends_in_pile = counts.events[counts.recorded[-1]] >= FEWEST_EVENTS or len(counts.recorded) == 1
    end = int(counts.recorded[-1]) if ends_in_pile else len(counts.u) - 1
    knots = _split_where_misfit(counts, _at_quantiles(counts), end)
    worth = np.diff(counts.so_far[[-1, *knots, end]])  # of each piece, in exact events
    if "since" in rows.known:
        knots, worth = _well_informed(
            counts, knots, rows[np.flatnonzero(_has(rows, cause))], origin
        )

    total = counts.events.sum()
    centre = float(counts.u[np.searchsorted(counts.events.cumsum(), total / 2 - _ROUNDING)])
    variance = np.cov(counts.u, aweights=counts.events, ddof=0) if len(counts.recorded) > 1 else 0
    spread = float(np.sqrt(variance) / _WEIBULL_SD) or 1.0
    x = (counts.u - centre) / spread
    slopes = _rough_slopes(counts, [-1, *knots, end], worth, spread)
    before, after = _quiet_ends(counts, knots, end)
    quiet = (float(x[counts.recorded[0]]), before, float(x[end]), after)
    return Curve(origin, centre, spread, tuple(x[knots].tolist()), slopes, quiet)


def log_height(rows: Block, cause: int, causes: int, curve: Curve) -> float:
    """Roughly log H at the curve's centre, among these rows. Half an event keeps it finite."""
    table = LifeTable.of_rows(rows, causes, rounds=_ROUNDS)
    x, _ = curve.x(table.times)
    start = np.array([1.0, *np.diff(curve.slopes) / curve.units[1:]])  # the priors' centres
    H0 = np.exp(curve.log_cumulative(table.times[:, None], start[:, None])[:, 0])
    early = x <= max(_ROUNDING, x[H0 > 0].min())
    exposure = (table.at_risk * np.diff(H0, prepend=0))[early].sum()
    return float(np.log(max(table.events[cause, early].sum(), 0.5) / max(exposure, 0.5)))


def _has(rows: Block, cause: int) -> NDArray[np.bool_]:
    return rows.known["event"] == cause + 1


def _counts(rows: Block, cause: int, causes: int, origin: float) -> _Counts:
    table = LifeTable.of_rows(rows, causes, rounds=_ROUNDS)
    after = table.times > origin
    events = table.events[cause, after]
    at_risk = table.at_risk[after]
    exposed = at_risk - table.events[:, after].sum(axis=0) / 2
    exposed = np.maximum(exposed, _ROUNDING)
    H, se = np.cumsum(events / exposed), np.sqrt(np.cumsum(events / exposed**2))
    recorded = np.searchsorted(table.times[after], np.unique(rows.y[_has(rows, cause)]))
    return _Counts(np.log(table.times[after] - origin), events, at_risk, H, se, recorded)


def _at_quantiles(counts: _Counts) -> list[int]:
    """They are evenly spaced on the probit scale, since the tails bend most.

    Their number grows as the fourth root of the events', which keeps the bias below the noise.
    """
    so_far = counts.so_far[counts.recorded]
    total = so_far[-1]
    pieces = int(min(round(2 * total**0.25), total // _EVENTS, _MOST_AT_QUANTILES))
    if pieces < 2 or len(so_far) < 2:
        return []
    outermost = -special.ndtri(max(_EVENTS / total, _SMALLEST)) if pieces > 2 else 0.0
    shares = special.ndtr(np.linspace(-outermost, outermost, pieces - 1))
    # With all its events at its end, the first piece would have no slope but infinity.
    candidates = np.searchsorted(so_far, shares * total - _ROUNDING).clip(1, len(so_far) - 1)
    knots = [-1]
    for k in counts.recorded[candidates].tolist():
        in_piece = counts.so_far[k] - counts.so_far[knots[-1]]
        if min(in_piece, total - counts.so_far[k]) >= FEWEST_EVENTS - _ROUNDING:
            knots.append(k)
    return knots[1:]


def _split_where_misfit(counts: _Counts, knots: list[int], end: int) -> list[int]:
    """The worst piece is split first, so that the limit on knots leaves only the slightest."""
    splits = {piece: _best_split(counts, *piece) for piece in pairwise([-1, *knots, end])}
    while len(splits) <= _MOST_KNOTS:
        (a, b), (change, k) = max(splits.items(), key=lambda item: item[1])
        if change < _CHANGE:
            break
        del splits[a, b]
        splits |= {piece: _best_split(counts, *piece) for piece in ((a, k), (k, b))}
    return sorted(a for a, _ in splits)[1:]


def _best_split(counts: _Counts, a: int, b: int) -> tuple[float, int]:
    """Twice the log likelihood ratio of the best split of (a, b], and its place.

    Of the piece's events, O come up to a place, where the line between its ends expects E. Were
    the line right, O would be binomial.
    """
    candidates = counts.recorded[1:]
    candidates = candidates[(a < candidates) & (candidates < b)]
    left = counts.so_far[candidates] - counts.so_far[a]
    right = counts.so_far[b] - counts.so_far[candidates]
    candidates = candidates[np.minimum(left, right) >= FEWEST_EVENTS - _ROUNDING]
    if not len(candidates):
        return 0.0, b
    piece = slice(a + 1, b + 1)
    line = counts.H[b] * np.exp(counts.slope(a, b) * (counts.u[piece] - counts.u[b]))
    moves = np.abs(counts.H[candidates] - line[candidates - a - 1])
    at_start = counts.H[a] if a >= 0 else 0.0
    observed, expected = (
        np.cumsum(counts.at_risk[piece] * np.diff(H, prepend=at_start))
        for H in (counts.H[piece], line)
    )
    share = observed[candidates - a - 1] / observed[-1]
    expected_share = expected[candidates - a - 1] / expected[-1]
    divergence = special.rel_entr(share, expected_share)
    divergence += special.rel_entr(1 - share, (1 - expected_share).clip(0))
    divergence[moves < _LEAST_MOVE * counts.se[candidates]] = 0
    best = divergence.argmax()
    return 2 * (counts.so_far[b] - counts.so_far[a]) * divergence[best], int(candidates[best])


def _well_informed(
    counts: _Counts, knots: list[int], events: Block, origin: float
) -> tuple[list[int], Array]:
    """The knots, less those beside pieces that intervals leave vague; and each piece's worth.

    Let pᵢ be the chances that event i lies in each piece. The information about the pieces' log
    hazards is about Σ pᵢpᵢᵀ, which for exact times is a diagonal of counts. So one over a diagonal
    entry of its inverse is how many exact events a piece is worth.
    """
    with np.errstate(divide="ignore"):
        ends = np.log([events.known["since"] - origin, events.y - origin])
    start, end = np.searchsorted(counts.u, ends + _ROUNDING) - 1
    start = np.minimum(start, end - 1)  # An exact event lies at its own time.
    knots = list(knots)
    while True:
        edges = np.array([-1, *knots, len(counts.u) - 1])
        in_pieces = np.diff(counts.so_far[edges.clip(start[:, None], end[:, None])], axis=1)
        p = in_pieces / np.maximum(in_pieces.sum(axis=1, keepdims=True), _ROUNDING)
        information = p.T @ (events.weights[:, None] * p) + _ROUNDING * np.eye(len(knots) + 1)
        worth = 1 / np.diag(np.linalg.inv(information))
        is_sound = (worth >= _LEAST_WORTH) | (events.weights @ (p > 1 - _ROUNDING) >= FEWEST_EVENTS)
        if is_sound.all() or not knots:
            return knots, worth
        # The weakest piece joins the weaker of its neighbours. Knot k lies after piece k.
        weakest = int(np.where(is_sound, np.inf, worth).argmin())
        before, _, after = np.pad(worth, 1, constant_values=np.inf)[weakest : weakest + 3]
        del knots[weakest - 1 if before < after else weakest]


def _rough_slopes(
    counts: _Counts, edges: list[int], worth: Array, spread: float
) -> tuple[float, ...]:
    """In x. The pieces between two sharp knots share one, and with no sharp knot it is 1."""
    _, *knots, end = edges
    slopes = np.array([counts.slope(a, b) for a, b in pairwise(edges)])
    variances = 1 / worth
    variances[0] *= 2  # as the first slope is of half its piece
    jumps = np.abs(np.diff(np.log(slopes))) / np.sqrt(variances[:-1] + variances[1:])
    sharp = [knot for knot, jump in zip(knots, jumps, strict=True) if jump > _SHARP]
    if not sharp:
        return (1.0,) * len(slopes)
    of_stretches = [counts.slope(a, b) * spread for a, b in pairwise([-1, *sharp, end])]
    return tuple(of_stretches[k] for k in np.searchsorted(sharp, edges[1:]))


def _quiet_ends(counts: _Counts, knots: list[int], end: int) -> tuple[float, float]:
    """By what to multiply the slope before the first event, and after the `end`."""
    edges = [-1, *knots, end]
    before = after = 1.0
    first = int(counts.recorded[0])
    if first > 0 and counts.events[first] >= FEWEST_EVENTS:
        fall = counts.slope(*edges[:2]) * (counts.u[first] - counts.u[first - 1])  # of log H
        if counts.events[first] * np.exp(-fall) > _MISSED_EVENTS:
            before = float(np.log(counts.events[first] / _LEFT_EVENTS) / fall)
    exposure = counts.at_risk[end + 1 :] @ np.diff(counts.u[end:])
    missed = counts.H[end] * counts.slope(*edges[-2:]) * exposure
    if missed > _MISSED_EVENTS:
        after = float(_LEFT_EVENTS / missed)
    return before, after
