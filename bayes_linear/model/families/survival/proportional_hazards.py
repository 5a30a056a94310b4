"""A hazard of h₀(t)·exp η, whose baseline h₀ is learnt.

Two things are linear in the baseline's coefficients (`curve.py`), and so can be further outputs
beside η: a(t) = log H₀(t) at any one time, and its slope s in log(t − origin). Then H(t) is
exp(η + a(t)), h(t) is H(t)·s/(t − origin), and a spell has

    ℓ = event·(η + a(end) + log s − log(end − origin)) − H(end) + H(start).

So a row stays one row, however many knots there are. Each piece between knots has events, whose
log s, or whose intervals, keep its slope above 0.

Where hazard ratios change with time (`periods.py`), period j adds an output gⱼ to η. A spell is
then cut at the periods' edges, and ℓ is the sum of that formula over its parts. An edge outside the
spell is moved to its nearer end, so a period that the row never saw has a part of no length.

A cause's outputs are η, s, any gⱼ, and then a at each cut of its spell and of any interval.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.design.subjects import entries
from bayes_linear.model.families.base import ResponseSummary
from bayes_linear.model.families.links import exp
from bayes_linear.model.families.outputs import Output
from bayes_linear.model.families.survival import strata, textbook_basis
from bayes_linear.model.families.survival.base import HORIZON, Spell, Survival, responses
from bayes_linear.model.families.survival.baseline import Baseline
from bayes_linear.model.families.survival.curve import FLATTEST, SMOOTHNESS, at_each_draw, log_slope
from bayes_linear.model.families.survival.periods import SIDE, Periods
from bayes_linear.model.priors import Prior

_ETA, _SLOPE = 0, 1  # the places of the first two outputs


class _Parts(NamedTuple):
    """A spell's part in each period, (J, ...)."""

    log_H: Any  # at its end
    H: Any
    H_before: Any  # at its start; None for a spell that is from the origin
    event: Any  # whether the event ends it


@dataclass(frozen=True, kw_only=True)
class ProportionalHazards(Survival):
    baselines: tuple[Baseline, ...] = ()  # one for each cause, once they are learnt
    periods: Periods | None = None
    last: float = 0.0  # the latest time seen

    name = "proportional_hazards"
    title = "proportional hazards"
    assumption = "proportional hazards"
    units = "log hazard"
    risk_sign = 1
    _draws_need_only_eta = False

    def __post_init__(self) -> None:
        super().__post_init__()
        baselines = (Baseline(**x) if isinstance(x, dict) else x for x in self.baselines)
        object.__setattr__(self, "baselines", tuple(baselines))  # which a saved fit has as dicts
        if isinstance(self.periods, dict):
            object.__setattr__(self, "periods", Periods(**self.periods))

    def __str__(self) -> str:
        return "Survival(hazard=baseline(t) * exp(mu))"

    @property
    def convex(self) -> bool:
        return not (self.late or self.periods or (self.intervals and self.causes))

    @property
    def start_of_risk(self) -> float:
        """The origin, which is the earliest entry."""
        return self.baselines[0].curves[0].origin

    @property
    def varying_columns(self) -> tuple[str, ...]:
        return self.periods.names if self.periods else ()

    @property
    def jumps(self) -> tuple[float, ...]:
        return self.periods.edges if self.periods else ()

    # The outputs.

    @cached_property
    def _edges(self) -> Array:
        return np.array(self.jumps)

    @cached_property
    def _g(self) -> slice:
        return slice(2, 2 + (len(self._edges) + 1 if self.periods else 0))

    @cached_property
    def _a(self) -> tuple[slice, slice]:
        """Of the cuts of a row's spell, and of those of its interval, which starts at the last."""
        J = len(self._edges) + 1
        has_start = self.late or self.periods is not None
        end = self._g.stop + has_start + J
        return slice(self._g.stop, end), slice(end - 1, end + J * self.intervals)

    def _outputs_of_cause(self, prefix: str) -> tuple[Output, ...]:
        of_baseline = Output(intercept=False, slopes=False, auxiliary=True)
        return Output(prefix, nuisance=True), *[of_baseline] * (self._a[1].stop - 1)

    @property
    def moved_by_predictors(self) -> Any:
        moved = super().moved_by_predictors.reshape(len(self.prefixes), -1)
        moved[:, self._g] = True
        return moved.ravel()

    # The likelihood.

    def _parts(self, eta: Any, spell: Spell) -> _Parts:
        a = eta[self._a[spell.is_interval]]
        J = len(self._edges) + 1
        level = eta[_ETA] + eta[self._g] if self.periods else eta[:1]
        log_H = level + a[-J:]
        H = exp(log_H)
        if self.intervals:  # only then can a spell end at the origin, where H is 0
            H *= spell.end > self.start_of_risk
        event = spell.event
        if self.periods and event is not False:
            period = np.searchsorted(self._edges.astype(spell.end.dtype), spell.end)
            event = np.equal.outer(range(J), period) * event
        if len(a) == J:
            return _Parts(log_H, H, None, event)
        H_before = exp(level + a[:-1])
        if self.periods:
            H_before[1:] *= spell.end > self.start_of_risk
        H_before[0] *= spell.start is not None and spell.start > self.start_of_risk
        return _Parts(log_H, H, H_before, event)

    def _spell(self, eta: Any, spell: Spell, **_: Any) -> Any:
        """Its sum is formed in place, since samplers spend most of their time here."""
        total, H, H_before, event = self._parts(eta, spell)
        if H_before is not None:
            H -= H_before
            np.maximum(H, 0, out=H)
        if spell.is_interval:
            return -_over_periods(H)
        total += log_slope(eta[_SLOPE])
        total -= np.log(np.where(spell.event, spell.end - self.start_of_risk, 1))
        total *= event
        total -= H
        return _over_periods(total)

    def _spell_score(self, eta: Any, spell: Spell, **_: Any) -> Any:
        _, H, H_before, event = self._parts(eta, spell)
        cuts = self._a[spell.is_interval]
        score = np.zeros_like(eta)
        in_level = score[cuts.stop - len(H) : cuts.stop] = event - H
        if H_before is not None:
            score[cuts.start : cuts.stop - 1] += H_before
            in_level = in_level + H_before
        score[_ETA] = _over_periods(in_level)
        if self.periods:
            score[self._g] = in_level
        if not spell.is_interval:
            score[_SLOPE] = spell.event / np.maximum(eta[_SLOPE], FLATTEST)
        return score

    def _spell_curvature(self, eta: Any, spell: Spell, exact: bool, **_: Any) -> Any:
        """To stay positive, the stand-in puts all of a part's H(end) − H(start) at its end."""
        _, H, H_before, _ = self._parts(eta, spell)
        if H_before is not None and not exact:
            H, H_before = np.abs(H - H_before), None
        cuts = range(len(eta))[self._a[spell.is_interval]]
        weight = np.zeros((len(eta), *eta.shape))
        for j in range(len(H)):
            level = [_ETA, self._g.start + j] if self.periods else [_ETA]
            at_end = np.array([*level, cuts[j - len(H)]])
            weight[at_end[:, None], at_end] += H[j]
            if H_before is not None:
                at_start = np.array([*level, cuts[j]])
                weight[at_start[:, None], at_start] -= H_before[j]
        if not spell.is_interval:
            weight[_SLOPE, _SLOPE] = spell.event / np.maximum(eta[_SLOPE], FLATTEST) ** 2
        return weight

    def _pymc_spell(self, eta: Any, spell: Spell, **_: Any) -> Any:
        """H at the event, less H at the start, is a standard exponential."""
        import pymc as pm

        where, origin = pm.math.where, self.start_of_risk
        a = list(eta[self._a[spell.is_interval]])
        edges = [-np.inf, *self._edges, np.inf]
        g = eta[self._g] if self.periods else [0.0]
        rise: Any = 0.0
        log_h: Any = 0.0
        for j in range(len(g)):
            log_H = eta[_ETA] + g[j] + a[j - len(g)]
            rise += where(spell.end > origin, pm.math.exp(log_H), 0)
            start = spell.end if j else spell.start
            if start is not None:
                rise -= where(start > origin, pm.math.exp(eta[_ETA] + g[j] + a[j]), 0)
            log_h += where((edges[j] < spell.end) & (spell.end <= edges[j + 1]), log_H, 0)
        log_survival = pm.logp(pm.Exponential.dist(1), pm.math.abs(rise))
        if spell.is_interval:
            return log_survival
        log_h += pm.math.log(where(spell.event, eta[_SLOPE], 1))
        log_h -= pm.math.log(where(spell.event, spell.end - origin, 1))
        return log_survival + where(spell.event, log_h, 0)

    def summed(self, rows: Block, X: Array) -> Any:
        """The rows' total log likelihood as a function of θ. X has the formula's columns."""
        from bayes_linear.model.families.survival.summed import Summed  # and SciPy's sparse arrays

        self._require_after_origin(rows)
        return Summed(rows, X, self.baselines, self.periods)

    def pymc_rounds(self, y: Any, eta: Any, **_: Any) -> Any:
        """Where a slope is so flat that its logarithm goes straight on."""
        return np.any([eta[own][_SLOPE] < FLATTEST for own in self.places], axis=0)

    # The coefficients: each cause's baseline, and then its steps.

    @cached_property
    def coefficients(self) -> dict[str, Prior | str]:
        priors: dict[str, Prior | str] = {}
        for prefix, baseline in zip(self.prefixes, self.baselines, strict=False):
            own = baseline.priors(self.strata) | (self.periods.priors if self.periods else {})
            for name, prior in own.items():
                is_penalty = isinstance(prior, str) and prior != SMOOTHNESS
                priors[f"baseline: {prefix}{name}"] = f"{prefix}{prior}" if is_penalty else prior
        return priors

    @cached_property
    def _spans(self) -> list[tuple[slice, slice]]:
        spans, start = [], 0
        steps = len(self.periods.priors) if self.periods else 0
        for baseline in self.baselines:
            middle = start + baseline.size
            spans.append((slice(start, middle), slice(middle, start := middle + steps)))
        return spans

    def basis(self, rows: Block) -> dict[int, Array]:
        """By output. Rows to predict have no `event`, and need only the gⱼ."""
        n, width = len(rows), len(self.coefficients)
        cuts = self._cuts(rows) if "event" in rows.known else []
        stratum = rows.known.get("stratum")
        matrices: dict[int, Array] = {}
        for own, baseline, spans in zip(self.places, self.baselines, self._spans, strict=True):
            of_curves, of_steps = spans
            if self.periods:
                g = np.zeros((len(self.periods.walk), n, width))
                g[..., of_steps] = self.periods.basis(rows.X)
                matrices |= dict(enumerate(g, own.start + self._g.start))
            if cuts:
                a, s = np.zeros((len(cuts), n, width)), np.zeros((n, width))
                baseline.fill(np.array(cuts), stratum, a[..., of_curves], s[:, of_curves])
                matrices |= {own.start + _SLOPE: s} | dict(enumerate(a, own.start + self._g.stop))
        return matrices

    def _require_after_origin(self, rows: Block) -> None:
        first_entry = entries(rows).min(initial=np.inf)
        if first_entry < self.start_of_risk:
            raise InputError(
                f"A row enters at {first_entry:g}, and the baseline starts at "
                f"{self.start_of_risk:g}, the earliest entry that it was learnt from. Build the "
                "model with these rows."
            )

    def _cuts(self, rows: Block) -> list[Array]:
        """The time of each output a."""
        self._require_after_origin(rows)
        entry = entries(rows)
        since = rows.known.get("since", rows.y)
        cuts = [entry] if self.late or self.periods else []
        cuts += [*self._edges[:, None].clip(entry, since), since]
        if self.intervals:
            cuts += [*self._edges[:, None].clip(since, rows.y), rows.y]
        return cuts

    def textbook_basis(self, rows: Block) -> dict[int, Array]:
        return textbook_basis.of(rows, self.baselines, self.periods, self.late, self.intervals)

    # The time itself.

    def cumulative_hazard(
        self, t: Any, eta: Any, cause: int = 0, *, stratum: Any = None, **given: Any
    ) -> Any:
        baseline, coefficients = self._baseline(cause, given)
        H0 = baseline.cumulative(t, stratum, coefficients)
        if not self.periods:
            return exp(self._of_cause(eta, cause)[_ETA]) * H0
        ratios, offsets, _ = self._by_period(eta, cause, stratum, given)
        period = np.searchsorted(self._edges, np.atleast_2d(t))
        return _in_period(offsets, period) + _in_period(ratios, period) * H0

    def time_at(
        self, H: Any, eta: Any, cause: int = 0, *, stratum: Any = None, **given: Any
    ) -> Any:
        baseline, coefficients = self._baseline(cause, given)
        if not self.periods:
            return baseline.time_at(
                H / exp(self._of_cause(eta, cause)[_ETA]), stratum, coefficients
            )
        ratios, offsets, at_edges = self._by_period(eta, cause, stratum, given)
        period = (at_edges < H).sum(axis=0)
        H0 = (H - _in_period(offsets, period)) / _in_period(ratios, period)
        return baseline.time_at(H0, stratum, coefficients)

    def _baseline(self, cause: int, given: dict[str, Any]) -> tuple[Baseline, Array]:
        return self.baselines[cause], given["coefficients"][self._spans[cause][0]]

    def _by_period(
        self, eta: Any, cause: int, stratum: Any, given: dict[str, Any]
    ) -> tuple[Array, Array, Array]:
        """In period j, H = offsetⱼ + ratioⱼ·H₀. Those two, (J, n, S), and H at the edges."""
        baseline, coefficients = self._baseline(cause, given)
        eta = self._of_cause(eta, cause)
        ratios = exp(eta[_ETA] + eta[self._g])
        H0 = baseline.cumulative(self._edges[:, None, None], stratum, coefficients)
        offsets = np.zeros_like(ratios)
        at_edges = np.empty_like(ratios[1:])
        for j in range(len(at_edges)):
            at_edges[j] = offsets[j] + ratios[j] * H0[j]
            offsets[j + 1] = at_edges[j] - ratios[j + 1] * H0[j]  # so that H does not jump
        return ratios, offsets, at_edges

    def steepness(self, **_: Any) -> float:
        """The steepest slope of exp(−exp η) is 1.5 times a logistic curve's. This rounds it up."""
        return 2.0

    def mean(self, eta: Any, **_: Any) -> NoReturn:
        raise InputError(
            f"The mean time depends on times beyond the last one seen, where the flexible baseline "
            f"knows nothing. {HORIZON}"
        )

    mean_slope = variance = mean

    # What is learnt from the rows, and said of them.

    def learn(self, design: Design, rows: Rows) -> Self:
        """The knots and the periods are learnt once. Further rows only move the `last` time."""
        _, of_varying = design.formulas.get(SIDE, (None, slice(0)))
        block = responses(rows, of_varying)
        last = max(self.last, float(block.y.max()))
        if self.baselines:
            self._require_room_for(block)
            return replace(self, last=last)
        _require_informative(block)
        family = self._with_strata_and_steps(design, block)
        origin = float(np.min(block.known.get("entry", 0)))
        causes = len(self.prefixes)
        return replace(
            family,
            baselines=tuple(Baseline.learn(block, k, causes, origin) for k in range(causes)),
            periods=Periods.learn(design, block) if SIDE in design.formulas else None,
            last=last,
        )

    def _require_room_for(self, rows: Block) -> None:
        """A quiet stretch of a curve has no coefficient, so it cannot follow further events."""
        stratum = strata.of_rows(rows)
        for cause, baseline in enumerate(self.baselines, 1):
            for k, curve in enumerate(baseline.curves):
                own = (rows.known["event"] == cause) & (np.take(baseline.curve_of, stratum) == k)
                _, stretch = curve.x(rows.y[own])
                if not np.allclose(stretch * curve.spread, 1):
                    raise InputError(
                        "These rows have events at times when the first rows had none, and the "
                        "baseline has no knots there. Build the model with all the rows."
                    )

    def prior_location(self, response: ResponseSummary) -> Any:
        """About log H at the median event, by output."""
        heights = [baseline.heights[0] for baseline in self.baselines]
        return np.repeat(heights, len(self.outputs) // len(heights))

    def caution(self, t: float) -> str | None:
        if t <= self.last:
            return None
        return (
            f"{t:g} is beyond the last time seen, {self.last:g}. The baseline goes on there as it "
            "ended, and no row says whether it should. Ask about an earlier time."
        )

    def facts(self, response: ResponseSummary) -> list[str]:
        facts = super().facts(response)
        span = f"from {self.start_of_risk:g} to {self.last:g}"
        for prefix, baseline in zip(self.prefixes, self.baselines, strict=True):
            pieces = sum(len(curve.slopes) for curve in baseline.curves)
            text = f"1 Weibull piece {span}"
            if pieces > 1:
                text = f"{pieces} Weibull pieces {span}, with a learnt smoothness"
            if self.strata:
                text = f"one for each of {len(self.strata)} strata, in {text}"
            if (borrowers := len(baseline.curve_of) - len(baseline.curves)) > 0:
                text += f"; {borrowers} with few events take the shape of the largest"
            facts.append(f"{prefix}baseline: {text}")
        if self.periods:
            facts.append(
                f"the varying hazard ratios step between {len(self._edges) + 1} periods, with a "
                "learnt smoothness; their coefficients are averages over the events"
            )
        return facts


def _over_periods(values: Array) -> Array:
    return values.sum(axis=0) if len(values) > 1 else values[0]


def _in_period(values: Array, period: Any) -> Array:
    """values[period, i, s] for each row i and draw s, of values that are (J, n, S)."""
    _, n, S = values.shape
    return at_each_draw(values.reshape(-1, S), period * n + np.arange(n)[:, None])


def _require_informative(rows: Block) -> None:
    all_alike = (rows.known["event"] == 1).all() and np.ptp(rows.y) == 0
    if all_alike and len(rows) > 1:
        raise InputError(
            f"Every response is {rows.y[0]:g} and ends in the event, so nothing tells the rows' "
            "hazards apart. Check the response and event=."
        )
