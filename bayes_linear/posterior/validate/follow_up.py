"""Times to an event against the hazards that a model gives them, for its predictive check.

Row i is followed from its entry to its time yᵢ, which ends in the event or is censored. With Hᵢ(t)
its cumulative hazard, the number of events that it is expected to have in any stretch of that
follow-up is the rise of Hᵢ over the stretch. The statistics here set the events that were observed,
O, against those expected, E, for n rows at each of S draws.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.survival import Survival, hazards

# With equal shares of the real events. More would show finer changes, with fewer events in each.
_PERIODS = 8
_TINY = 1e-100  # added to a divisor that is 0 only where its numerator is
_LEAST_VARIANCE = 1e-12  # of a trend's score, so that rounding error does not pass for a trend


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Real times `y`, (n, 1), or simulated ones, (n, S), and which of them end in the `event`."""

    at: Evaluation
    y: Array
    event: Any

    @property
    def family(self) -> Survival:
        assert isinstance(self.at.problem.family, Survival)
        return self.at.problem.family

    def kaplan_meier(self) -> tuple[Array, Array]:
        """Some times, and Kaplan and Meier's estimate of survival to each, (time, S).

        They are the times by which a tenth, half and nine tenths of the real events had happened.
        """
        times = self._real_event_times([0.1, 0.5, 0.9])
        estimates = []
        for y, event in zip(self.y.T, self.event.T, strict=True):
            event_times, shares_lost = hazards(y, event, self._entry, self.at.rows.weights)
            curve = np.append(1, 1 - shares_lost).cumprod()
            estimates.append(curve[np.searchsorted(event_times, times, "right")])
        return times, np.transpose(estimates)

    def risk(self) -> Array:
        """H at the median event, (n, S), which ranks the rows by their hazards."""
        return self._H(float(self._real_event_times(0.5)[0]))

    def martingale_residuals(self) -> Array:
        """O − E over each row's whole follow-up, (n, S)."""
        return self.event - self._H(self.y) + self._H(self._entry[:, None])

    def misfit_by_period(self) -> Array:
        """Pearson's Σ (O − E)²/E over the periods, (S,), which tests the baseline's shape."""
        total: Any = 0.0
        for observed_by_row, expected_by_row in self._periods():
            observed = observed_by_row.sum(axis=0)
            expected = expected_by_row.sum(axis=0)
            total += (observed - expected) ** 2 / (expected + _TINY)
        return total

    def trends(self) -> Array:
        """How far each slope's log hazard ratio rises with time, as a z-score: (slope, S).

        It is the score test of Grambsch and Therneau (1994), with time in periods. For a column x,
        period k has the score Uₖ = Σ (x − x̄)·(O − E) and the information Iₖ = Σ (x − x̄)²·E over the
        rows, where x̄ is weighted by E. With tₖ the period's number, centred with the weights Iₖ,

            z = Σ tₖ·Uₖ / √(Σ tₖ²·Iₖ).
        """
        coefficients = self.at.problem.coefficients
        X = dense(self.at.rows.X[:, coefficients.columns[coefficients.slopes]])
        X = X - X.mean(axis=0)  # which keeps the digits of the sums of squares
        scores, informations = [], []
        for observed, expected in self._periods():
            excess = observed - expected
            total_expected = expected.sum(axis=0) + _TINY
            x_bar = X.T @ expected / total_expected
            scores.append(X.T @ excess - x_bar * excess.sum(axis=0))
            informations.append(X.T**2 @ expected - total_expected * x_bar**2)
        score = np.array(scores)  # (period, slope, S)
        information = np.array(informations).clip(0) + _TINY

        period = np.arange(len(score))[:, None, None]
        t = period - (period * information).sum(axis=0) / information.sum(axis=0)
        return (t * score).sum(axis=0) / np.sqrt((t**2 * information).sum(axis=0) + _LEAST_VARIANCE)

    def clearest_trend(self) -> str:
        """Advice that names the slope whose trend is largest."""
        problem = self.at.problem
        trends = self.trends().mean(axis=1)
        j = int(np.abs(trends).argmax())
        name = problem.names[problem.coefficients.slopes[j]]
        return (
            f"The effect of {name} changes with time: its hazard ratio "
            f"{'rises' if trends[j] > 0 else 'falls'} more than the model allows, so its "
            "coefficient is an average. Split the rows at a time, with entry=, and give each "
            "period a slope of its own; or fit its levels apart."
        )

    def _periods(self) -> Iterator[tuple[Array, Array]]:
        """O and E of each row, for one period after another."""
        edges = self._real_event_times(np.arange(1, _PERIODS) / _PERIODS)
        at_entry = self._H(self._entry[:, None])
        at_exit = self._H(self.y)
        # H rises with time, so to clip it is to keep the edge within the row's follow-up.
        H = [at_entry, *(np.clip(self._H(t), at_entry, at_exit) for t in edges), at_exit]
        period_of_exit = np.searchsorted(edges, self.y)
        for k in range(len(edges) + 1):
            yield np.where(period_of_exit == k, self.event, 0), H[k + 1] - H[k]

    def _H(self, t: Any) -> Array:
        return self.family.cumulative_hazard(t, self.at.eta, **self.at.scales)

    @cached_property
    def _entry(self) -> Array:
        return self.at.rows.known.get("entry", np.zeros(len(self.y)))

    def _real_event_times(self, shares: Any) -> Array:
        """The distinct times by which these shares of the data's events had happened."""
        rows = self.at.rows
        times = rows.y[rows.known["event"] > 0]
        return np.unique(np.quantile(times if len(times) else rows.y, shares, method="lower"))
