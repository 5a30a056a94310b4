"""Times to an event against the hazards that a model gives them, for its predictive check."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.survival import Survival, hazards

_PERIODS = 8  # with equal shares of the real events


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Real or simulated times `y` of some rows, (n, 1) or (n, S), and which end in the `event`."""

    at: Evaluation
    y: Array
    event: Any

    @property
    def family(self) -> Survival:
        assert isinstance(self.at.problem.family, Survival)
        return self.at.problem.family

    @cached_property
    def _entry(self) -> Array:
        return self.at.rows.known.get("entry", np.zeros(len(self.y)))

    def _event_times(self, shares: Any) -> Array:
        rows = self.at.rows
        times = rows.y[rows.known["event"] > 0]
        return np.unique(np.quantile(times if len(times) else rows.y, shares, method="lower"))

    def _cumulative(self, t: Any) -> Array:
        return self.family.cumulative_hazard(t, self.at.eta, **self.at.scales)

    def survival(self) -> dict[float, Array]:
        """Kaplan and Meier's, at the times by which a tenth, half and nine tenths had happened."""
        chosen, each = self._event_times([0.1, 0.5, 0.9]), []
        for y, event in zip(self.y.T, self.event.T, strict=True):
            times, shares = hazards(y, event, self._entry, self.at.rows.weights)
            each.append(np.append(1, 1 - shares).cumprod()[np.searchsorted(times, chosen, "right")])
        return dict(zip(chosen.tolist(), np.transpose(each), strict=True))

    def risk(self) -> Array:
        """Something that rises with each row's hazard."""
        return self._cumulative(float(self._event_times(0.5)[0]))

    def martingale_residuals(self) -> Array:
        """(n, S): each row's event, less the number that its hazard leads one to expect."""
        return self.event - self._cumulative(self.y) + self._cumulative(self._entry[:, None])

    def _periods(self) -> Iterator[tuple[Array, Array]]:
        """For each period, the rows' events in it and their cumulative hazards over it."""
        edges = self._event_times(np.arange(1, _PERIODS) / _PERIODS)
        first, last = self._cumulative(self._entry[:, None]), self._cumulative(self.y)
        ends = [first, *(np.clip(self._cumulative(t), first, last) for t in edges), last]
        period = np.searchsorted(edges, self.y)
        for k in range(len(edges) + 1):
            yield self.event * (period == k), ends[k + 1] - ends[k]

    def misfit_by_period(self) -> Array:
        """(S,): Pearson's χ² of the events in each period, which tests the baseline's shape."""
        totals = ((seen.sum(0), expected.sum(0)) for seen, expected in self._periods())
        return np.sum(
            [(seen - expected) ** 2 / (expected + 1e-100) for seen, expected in totals], 0
        )

    def trends(self) -> Array:
        """(slope, S): in sds, how far each one's log hazard ratio rises with time.

        It is the score test of Grambsch and Therneau (1994), with time in periods. In each, a
        column's score is its centred values times the rows' events less their cumulative hazards.
        """
        problem, each = self.at.problem, []
        X = dense(self.at.rows.X[:, problem.coefficients.columns[problem.coefficients.slopes]])
        X = (X - X.mean(axis=0)).T
        for seen, expected in self._periods():
            left, total = seen - expected, expected.sum(axis=0) + 1e-100
            mean = X @ expected / total
            each.append([X @ left - mean * left.sum(axis=0), X**2 @ expected - total * mean**2])
        score, information = np.array(each).swapaxes(0, 1)
        information, time = information.clip(0) + 1e-100, np.arange(len(each))[:, None, None]
        time = time - (time * information).sum(axis=0) / information.sum(axis=0)
        return (time * score).sum(axis=0) / np.sqrt((time**2 * information).sum(axis=0) + 1e-12)

    def clearest_trend(self) -> str:
        """In words."""
        problem, trends = self.at.problem, self.trends().mean(axis=1)
        name = problem.names[problem.coefficients.slopes[j := int(np.abs(trends).argmax())]]
        return (
            f"The effect of {name} changes with time: its hazard ratio "
            f"{'rises' if trends[j] > 0 else 'falls'} more than the model allows, so its "
            "coefficient is an average. Split the rows at a time, with entry=, and give each "
            "period a slope of its own; or fit its levels apart."
        )
