"""Answers about survival at a horizon t.

With H(t) a row's cumulative hazard, its chance of surviving to t is S(t) = exp(−H(t)). With
competing causes H is the sum of theirs, and the answer is each cause's cumulative incidence,

    Fₖ(t) = ∫ S(u)·hₖ(u) du from 0 to t.

The integral of S up to t is the restricted mean survival time (Irwin 1949), and that of Fₖ is the
mean time lost to the cause. Any of these takes the place of the expected response, so predictions,
means and effects serve them as they are. So does log h(t), whose differences are log hazard ratios.

A person with several rows has one H, which is the sum of each row's over its own stretch of time.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, warn
from bayes_linear.inputs.design.subjects import first_rows, person_of_row
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.posterior.axis import Axis
from bayes_linear.posterior.predictive import Predictive

# The nodes of an integral over time are doubled between these limits, until a finer rule changes it
# by less than this share, which is far below any posterior's sd.
_FEWEST_NODES = 16
_MOST_NODES = 1024
_RELATIVE_TOLERANCE = 1e-4

# Of a central difference in η, whose relative error is about the square of this.
_STEP = 1e-4
# The share of the time so far over which H's rise gives the hazard. It keeps ten digits.
_INSTANT = 1e-6
# Before the first event and after the last, the steps of an incidence grow by these ratios.
_EARLY_RATIOS = (1 / 64, 1 / 16, 1 / 4)
_LATE_RATIO = 1.2


@dataclass(frozen=True)
class Horizon:
    """What is asked at each of the `times`, and of any `causes`.

    If the times were `listed`, the answer has an axis of them, even if there is only one.
    """

    times: tuple[float, ...]
    listed: bool = False
    kind: Literal["chance", "mean time", "log hazard"] = "chance"
    causes: tuple[str, ...] = ()

    @classmethod
    def of(cls, family: Family, **arguments: Any) -> Self | None:
        """From the user's `time`, `times` or `until`, if any is not None."""
        given = [(name, values) for name, values in arguments.items() if values is not None]
        if not given:
            return None
        name, values = given[0]
        if not isinstance(family, Survival):
            raise InputError(f"{name}= is for survival models, and this is a {family.title} one.")
        if len(given) > 1:
            raise InputError("time= asks for a chance, and until= for a mean time. Choose one.")
        if np.ndim(values) > 1 or not np.size(values):
            raise InputError(f"{name} takes a time, or a list of times, not {values!r}.")
        times = [require_number(f"Each time in {name}=", t) for t in np.ravel(values).tolist()]
        if min(times) < 0:
            raise InputError(f"A time in {name}= cannot be negative, as {min(times):g} is.")
        if caution := family.caution(max(times)):
            warn(caution)
        listed = name == "times" or np.ndim(values) > 0
        return cls(
            tuple(times), listed, "mean time" if name == "until" else "chance", family.causes
        )

    @property
    def axis(self) -> Axis:
        are_whole = all(t.is_integer() for t in self.times)
        times = tuple(map(int, self.times)) if are_whole else self.times
        return Axis.of(time=times if self.listed else (), cause=self.causes)

    @property
    def evaluations(self) -> int:
        """About how often H is worked out for one row and draw."""
        count = len(self.times) * (_FEWEST_NODES if self.kind == "mean time" else 1)
        if self.causes and self.kind != "log hazard":
            count += _FEWEST_NODES  # for the steps before those times
        return count * max(len(self.causes), 1)

    def __str__(self) -> str:
        what = {
            "chance": "chance of each cause by" if self.causes else "chance of surviving to",
            "mean time": f"mean time {'lost to each cause' if self.causes else 'survived'} up to",
            "log hazard": "log hazard at",
        }[self.kind]
        when = "each time" if self.listed else f"{self.times[0]:g}"
        return f"{what} {when}"


@dataclass(frozen=True, eq=False)
class SurvivalPredictive(Predictive):
    """With `from_entry`, it is of rows that are known to have reached their entry."""

    from_entry: bool

    @property
    def family(self) -> Survival:
        assert isinstance(self.problem.family, Survival)
        return self.problem.family

    @cached_property
    def entry(self) -> Any:
        """The time that each row is known to have reached, (n, 1), or None."""
        return self.given.get("entry") if self.from_entry else None

    def mean(self) -> Array:
        return self.family.mean(self.eta, **self.scales, beyond=self.entry)

    def variance(self) -> Array:
        return self.family.variance(self.eta, **self.scales, beyond=self.entry)

    def quantiles(self, p: list[float]) -> Array:
        if self.entry is None:
            return super().quantiles(p)
        # Every row has the same exponentials, so that its interval depends on no other row.
        H = self.family.cumulative_hazard(self.entry, self.eta, **self.given)
        H += np.random.default_rng(0).exponential(size=H.shape[1])
        drawn = self.family.time_at(H, self.eta, **self.given)
        return np.quantile(drawn, p, axis=1, method="inverted_cdf")


@dataclass(frozen=True, eq=False)
class AtHorizon(SurvivalPredictive):
    """A predictive distribution whose `mean` is the answer at a horizon."""

    horizon: Horizon

    def mean(self) -> Array:
        """(rows, S) for S draws, after the horizon's axis if it has one.

        Each of a person's rows has that person's answer.
        """
        times = np.array(self.horizon.times)
        if self.horizon.kind == "mean time":
            answers = np.array([self._integral(t, self._nodes_needed(t)) for t in times])
        elif self.horizon.kind == "log hazard":
            answers = self._log_hazards(times)
        else:
            answers = self._chances(times)
        answers = answers.reshape(-1, *answers.shape[2:])
        if "is_first" in self.rows.known:
            answers = answers[:, person_of_row(self.rows)]
        return answers if self.horizon.axis.size else answers[0]

    @property
    def growth(self) -> None:
        return None

    @property
    def steepness(self) -> float:
        return self.family.steepness(**self.scales)

    def mean_change(self, step: Array) -> Array:
        """By a central difference along the step, which is scaled to suit each draw."""
        moves = self.family.moved_by_predictors
        step = np.where(moves[:, None, None], step, 0) if len(moves) > 1 else step
        size = np.abs(step).reshape(-1, step.shape[-1]).max(axis=0)
        h = _STEP / self.steepness / np.where(size > 0, size, 1)
        ahead, behind = (replace(self, eta=self.eta + sign * h * step).mean() for sign in (1, -1))
        return (ahead - behind) / (2 * h)

    # These are (time, cause, people, S), where a row is a person unless the rows are paths.

    def _H(self, times: Array) -> Array:
        t = times[:, None, None]
        given = self.given
        by_cause = []
        for cause in range(len(self.family.prefixes)):

            def H(t: Any, cause: int = cause) -> Array:
                return self.family.cumulative_hazard(t, self.eta, cause, **given)

            if "is_first" in given:
                by_row = H(t.clip(given["start"], given["stop"])) - H(given["start"])
                by_cause.append(np.add.reduceat(by_row, first_rows(self.rows), axis=1))
            else:
                by_cause.append(H(t) if self.entry is None else (H(t) - H(self.entry)).clip(0))
        return np.stack(by_cause, axis=1) if self.family.causes else by_cause[0][:, None]

    def _chances(self, times: Array) -> Array:
        if not self.family.causes:
            H = self._H(times)
            return np.exp(np.negative(H, out=H), out=H)
        steps = self._steps_before(times.max())
        H, H_at_steps = np.split(self._H(np.append(times, steps)), [len(times)])
        F_at_steps = np.zeros_like(H_at_steps)
        F_at_steps[1:] = _incidence_between(H_at_steps[:-1], H_at_steps[1:]).cumsum(axis=0)
        last_step = np.searchsorted(steps, times, "right") - 1
        F = H  # which is overwritten, a step at a time
        for k in np.unique(last_step):
            own = last_step == k
            F[own] = F_at_steps[k] + _incidence_between(H_at_steps[k : k + 1], H[own])
        return F

    def _steps_before(self, t: float) -> Array:
        """From the start. A model of intervals knows nothing of a time within the first step."""
        t0 = self.family.start_of_risk
        first, last = self.family.steps[0] - t0, self.family.steps[-1] - t0
        early = [] if self.family.intervals else t0 + first * np.array(_EARLY_RATIOS)
        count = np.log(max(t - t0, last) / last) // np.log(_LATE_RATIO)
        late = t0 + last * _LATE_RATIO ** np.arange(1, count + 1)
        steps = np.concatenate([[0], early, self.family.steps, late])
        return steps[steps <= t]

    def _log_hazards(self, times: Array) -> Array:
        instant = _INSTANT * (times - self.family.start_of_risk)
        rise = self._H(times) - self._H(times - instant)
        return np.log(rise / instant[:, None, None, None])

    def _nodes_needed(self, t: float) -> int:
        """The first draw decides for all of them, which keeps the search cheap."""
        scales = {name: x[..., :1] if np.ndim(x) else x for name, x in self.scales.items()}
        first_draw = replace(self, eta=self.eta[..., :1], scales=scales)
        count = _FEWEST_NODES
        while count < _MOST_NODES:
            rough = first_draw._integral(t, count)
            fine = first_draw._integral(t, 2 * count + 1)
            if np.abs(rough - fine).max() <= _RELATIVE_TOLERANCE * fine.sum(axis=0).min():
                break
            count *= 2
        return count

    def _integral(self, t: float, count: int) -> Array:
        """Of the chances from 0 to t, by Gauss-Legendre quadrature on `count` nodes.

        Nothing happens up to the start of risk t₀. Hazards change most just after it, so time is
        written as t₀ + (t − t₀)·v³ for v from 0 to 1, which crowds the nodes there.
        """
        t0 = min(self.family.start_of_risk, t)
        nodes, weights = np.polynomial.legendre.leggauss(count)  # on (−1, 1)
        v = (nodes + 1) / 2
        times, weights = t0 + (t - t0) * v**3, (t - t0) * 3 * v**2 * weights / 2
        total: Any = 0.0 if self.family.causes else t0
        for start in range(0, count, _FEWEST_NODES):  # a few at a time, to bound the memory
            some = slice(start, start + _FEWEST_NODES)
            total = total + np.tensordot(weights[some], self._chances(times[some]), axes=1)
        return total


def _incidence_between(H_before: Array, H_after: Array) -> Array:
    """Each cause's share of those who survive to one time and not to the next.

    It is in proportion to the rises of their cumulative hazards, as in the likelihood.
    """
    rises = H_after - H_before
    minus_V = -1e-300 - rises.sum(axis=1, keepdims=True)  # which is never 0
    rises *= np.expm1(minus_V) / minus_V * np.exp(-H_before.sum(axis=1, keepdims=True))
    return rises
