"""Times to an event against the hazards that a model gives them, for its predictive check.

Row i is followed from its entry to its time yᵢ, which ends in an event or is censored. With Hᵢ(t)
a cause's cumulative hazard, the number of its events that the row is expected to have in any
stretch of that follow-up is the rise of Hᵢ over the stretch. The statistics here set the events
that were observed, O, against those expected, E, for n rows at each of S draws.

A real event that lies in an interval is given a time within it by each draw, so that it can be
compared with the replicates' exact times (Gelman and others 2005).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.inputs.design.subjects import entries, first_rows, person_of_row
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.model.families.survival.life_table import LifeTable
from bayes_linear.posterior.subsets import limits_of
from bayes_linear.posterior.validate.statistics import Statistics, by_fifth

# With equal shares of the real events. More would show finer changes, with fewer events in each.
_PERIODS = 8
_TINY = 1e-100  # added to a divisor that is 0 only where its numerator is


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Times `y`, and the `event` that ends each: 0, or its cause. Both are (n, S) or (n, 1)."""

    at: Evaluation
    y: Array
    event: Any

    @staticmethod
    def real(at: Evaluation, rng: np.random.Generator) -> FollowUp:
        assert isinstance(at.problem.family, Survival)
        y = at.problem.family.draw_within(rng, at.rows.y[:, None], at.eta, **at.given)
        return FollowUp(at, y, at.given["event"])

    @staticmethod
    def replicated(at: Evaluation, rng: np.random.Generator) -> FollowUp:
        """Censored as the real rows were. A person's rows after their event have no length."""
        assert isinstance(at.problem.family, Survival)
        by_cause = at.problem.family.draw_causes(rng, at.eta, **at.given)
        limit = limits_of(at.rows, rng)[1][:, None]
        y = by_cause.min(axis=0)
        event = np.where(y < limit, 1 + by_cause.argmin(axis=0), 0)
        y = np.minimum(y, limit)
        known = at.rows.known
        events_recur = "stop" in known and known["event"][np.isfinite(known["stop"])].any()
        if "is_first" not in known or events_recur:
            return FollowUp(at, y, event)
        before = np.cumsum(event > 0, axis=0) - (event > 0)  # events in all earlier rows
        is_over = before > before[first_rows(at.rows)][person_of_row(at.rows)]
        return FollowUp(at, np.where(is_over, entries(at.rows)[:, None], y), event * ~is_over)

    @property
    def family(self) -> Survival:
        assert isinstance(self.at.problem.family, Survival)
        return self.at.problem.family

    def life_tables(self) -> Iterator[LifeTable]:
        """One for each draw."""
        rows, causes = self.at.rows, len(self.family.prefixes)
        for y, event in zip(*(x.T for x in np.broadcast_arrays(self.y, self.event)), strict=True):
            yield LifeTable.of(y, rows.weights, event, rows.known.get("entry"), causes=causes)

    def statistics(self) -> Statistics:
        statistics = self._curves()
        statistics["survival, by period"] = self._misfit_by_period()
        middle = float(self.real_event_times(0.5)[0])
        rows = self.at.rows
        firsts = first_rows(rows)
        people = replace(self.at, rows=rows[firsts])
        for cause, prefix in enumerate(self.family.prefixes):
            risk = self._H(middle, cause)[firsts]  # which ranks the people by their hazards
            if np.ptp(risk, axis=0).all():
                events = np.add.reduceat(1.0 * (self.event == cause + 1), firsts, axis=0)
                statistics |= by_fifth(f"{prefix}share with the event", events, risk, people)
        return statistics

    def _curves(self) -> Statistics:
        """Survival, or each cause's incidence, at a tenth, half and nine tenths of the events."""
        times = self.real_event_times([0.1, 0.5, 0.9])
        if self.family.causes:
            names = [f"incidence of {cause}" for cause in self.family.causes]
            by_draw = [table.at(table.incidence, times, 0) for table in self.life_tables()]
        else:
            names = ["survival"]
            by_draw = [table.at(table.survival, times, 1) for table in self.life_tables()]
        keys = [f"{name}, at {t}" for name in names for t in spelt(times.tolist(), 3, _in_full)]
        return dict(zip(keys, np.reshape(by_draw, (len(by_draw), -1)).T, strict=True))

    def martingale_residuals(self) -> Array:
        """O − E over each row's whole follow-up, (cause, n, S)."""
        causes = range(len(self.family.prefixes))
        whole = (next(self.periods(np.empty(0), cause)) for cause in causes)
        return np.array([observed - expected for observed, expected in whole])

    def _misfit_by_period(self) -> Array:
        """Pearson's Σ (O − E)²/E over the periods and causes, which tests the baselines' shapes."""
        edges = self.real_event_times(np.arange(1, _PERIODS) / _PERIODS)
        total: Any = 0.0
        for cause in range(len(self.family.prefixes)):
            for observed_by_row, expected_by_row in self.periods(edges, cause):
                observed = observed_by_row.sum(axis=0)
                expected = expected_by_row.sum(axis=0)
                total += (observed - expected) ** 2 / (expected + _TINY)
        return total

    def periods(self, edges: Array, cause: int) -> Iterator[tuple[Array, Array]]:
        """A cause's O and E of each row, for one period after another."""
        at_entry, at_exit = self._at_ends[cause]
        at_edges = self._H(edges[:, None, None], cause) if len(edges) else ()
        period_of_exit = np.searchsorted(edges, self.y)
        before = at_entry
        for k, at_edge in enumerate([*at_edges, at_exit]):
            # H rises with time, so to clip it is to keep the edge within the row's follow-up.
            after = np.clip(at_edge, at_entry, at_exit)
            yield 1.0 * ((period_of_exit == k) & (self.event == cause + 1)), after - before
            before = after

    def _H(self, t: Any, cause: int) -> Array:
        return self.family.cumulative_hazard(t, self.at.eta, cause, **self.at.given)

    @cached_property
    def _at_ends(self) -> list[tuple[Any, Array]]:
        """Each cause's H at the rows' entries, and at their times."""
        entry = self.at.given.get("entry")
        return [
            (0.0 if entry is None else self._H(entry, cause), self._H(self.y, cause))
            for cause in range(len(self.family.prefixes))
        ]

    def real_event_times(self, shares: Any) -> Array:
        """The distinct times by which these shares of the data's events had happened."""
        rows = self.at.rows
        times = rows.y[rows.known["event"] > 0]
        return np.unique(np.quantile(times if len(times) else rows.y, shares, method="lower"))


def _in_full(time: float, digits: int) -> str:
    """As 2810, and not 2.81e+03."""
    return np.format_float_positional(time, digits, unique=False, fractional=False, trim="-")
