"""What the families of times to an event share: censoring, late entry and competing causes.

Each cause has a hazard h, whose integral is H. A *spell* is a stretch of time from a start to an
end, at which the cause's event may happen. Its log likelihood is

    event·log h(end) − H(end) + H(start),

and that, with its derivatives, is all that a subclass need give. A row with an exact time is one
spell for each cause, from its entry to its time.

A row whose event lies in (since, y] has such spells up to `since`, with no event, and then the
chance of an event within the interval (`intervals.py`). That depends on Vₖ, the rise of cause k's H
over the interval, and −Vₖ is the log likelihood of a spell with no event.
"""

import operator
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design import strata
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.support import Support
from bayes_linear.model.families.base import Family, ResponseSummary, custom
from bayes_linear.model.families.outputs import Output
from bayes_linear.model.families.survival.causes import require_short_intervals, steps_of
from bayes_linear.model.families.survival.intervals import Interval
from bayes_linear.model.families.survival.strata import require_events
from bayes_linear.model.families.survival.support import Times

NO_EVENT = "No row has an event, so there is no time to learn of. Check event=."
HORIZON = (
    "Ask for the chance of surviving, with times= in predict() or time= in means() and effects(); "
    "or there with until= for the mean time survived up to then."
)


class Spell(NamedTuple):
    """Of one `cause`, counted from 0. With no `start`, it is from the beginning."""

    cause: int
    start: Any
    end: Any
    event: Any
    is_interval: bool = False


@dataclass(frozen=True, kw_only=True)
class Survival(Family):
    """The mean, the variance and a draw are of the time of the first event, with no censoring.

    η has the same outputs for each cause in turn, of which the first is the formula's. The methods
    of a spell take those of its cause alone, always with a leading axis.
    """

    causes: tuple[str, ...] = ()  # their names, if there are several
    late: bool = False  # whether rows have an entry
    intervals: bool = False  # whether events may lie in intervals
    strata: tuple[str, ...] = ()  # their names
    steps: tuple[float, ...] = ()  # with causes, the times between which their ratios hardly change

    risk_sign: ClassVar[int]  # 1 if the hazard rises with η, and −1 if it falls
    _draws_need_only_eta: ClassVar[bool] = True  # and not the coefficients, so PyMC can make them

    def __post_init__(self) -> None:
        for name in ("causes", "strata", "steps"):  # which a saved fit has as lists
            object.__setattr__(self, name, tuple(getattr(self, name)))
        super().__post_init__()

    # What a subclass says.

    @property
    @abstractmethod
    def assumption(self) -> str:
        """What it takes to hold of each predictor at all times."""

    @abstractmethod
    def _outputs_of_cause(self, prefix: str) -> tuple[Output, ...]: ...

    @abstractmethod
    def _spell(self, eta: Any, spell: Spell, **given: Any) -> Any:
        """Its log likelihood."""

    @abstractmethod
    def _spell_score(self, eta: Any, spell: Spell, **given: Any) -> Any: ...

    @abstractmethod
    def _spell_curvature(self, eta: Any, spell: Spell, exact: bool, **given: Any) -> Any:
        """Minus its second derivative; or unless `exact`, a stand-in that is never negative."""

    @abstractmethod
    def _pymc_spell(self, eta: Any, spell: Spell, **given: Any) -> Any:
        """Its log likelihood, by PyMC's distributions."""

    @abstractmethod
    def cumulative_hazard(self, t: Any, eta: Any, cause: int = 0, **given: Any) -> Any:
        """A cause's H(t), for η at S draws of n rows. t is broadcast against (n, S)."""

    @abstractmethod
    def time_at(self, H: Any, eta: Any, cause: int = 0, **given: Any) -> Any:
        """The inverse of that, for H of shape (n, S)."""

    @abstractmethod
    def steepness(self, **parameters: Any) -> float:
        """About how many times faster than a logistic curve survival falls as η changes."""

    @property
    def start_of_risk(self) -> float:
        """The time up to which there is no hazard."""
        return 0.0

    @property
    def varying_columns(self) -> tuple[str, ...]:
        """The names of the design columns whose effects are allowed to change with time."""
        return ()

    @property
    def jumps(self) -> tuple[float, ...]:
        """The times at which those effects change."""
        return ()

    def caution(self, t: float) -> str | None:
        """Why the rows say too little about survival up to t, if they do."""
        return None

    # The causes.

    @cached_property
    def support(self) -> Support:
        return Times.of(self.causes)

    @property
    def prefixes(self) -> tuple[str, ...]:
        """Of the names of each cause's coefficients."""
        return tuple(f"{cause}: " for cause in self.causes) or ("",)

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        return tuple(output for x in self.prefixes for output in self._outputs_of_cause(x))

    @cached_property
    def places(self) -> list[slice]:
        """Of each cause's outputs in η."""
        each = len(self.outputs) // len(self.prefixes)
        return [slice(k * each, (k + 1) * each) for k in range(len(self.prefixes))]

    @property
    def moved_by_predictors(self) -> Any:
        """Which outputs change with a row's predictors, and not only with its time."""
        return np.array([output.slopes for output in self.outputs])

    def _of_cause(self, eta: Any, cause: int) -> Any:
        return eta[self.places[cause]] if len(self.outputs) > 1 else eta[None]

    def _spells(
        self, y: Any, event: Any, entry: Any = None, since: Any = None, **_: Any
    ) -> Iterator[Spell]:
        """For each cause, that in which the row is known to have had no event until its end."""
        for k in range(len(self.prefixes)):
            if since is None and not self.causes:
                yield Spell(k, entry, y, event)
            elif since is None:
                yield Spell(k, entry, y, event == k + 1)
            else:
                yield Spell(k, entry, since, (event == k + 1) & (since >= y))

    def _intervals(self, y: Any, since: Any) -> list[Spell]:
        return [Spell(k, since, y, False, is_interval=True) for k in range(len(self.prefixes))]

    # The likelihood.

    def log_likelihood(self, y: Any, eta: Any, **given: Any) -> Any:
        first, *others = (
            self._spell(self._of_cause(eta, spell.cause), spell, **given)
            for spell in self._spells(y, **given)
        )
        total = sum(others, first)
        return total + self._interval(y, eta, given).log_chance() if "since" in given else total

    def score(self, y: Any, eta: Any, **given: Any) -> Any:
        by_cause = [
            self._spell_score(self._of_cause(eta, spell.cause), spell, **given)
            for spell in self._spells(y, **given)
        ]
        if "since" in given:
            in_V, _ = self._interval(y, eta, given).slopes()
            for spell in self._intervals(y, given["since"]):
                own = self._of_cause(eta, spell.cause)
                by_cause[spell.cause] -= in_V[spell.cause] * self._spell_score(own, spell, **given)
        score = np.concatenate(by_cause) if self.causes else by_cause[0]
        return score if len(score) > 1 else score[0]

    def curvature(self, y: Any, eta: Any, **given: Any) -> Any:
        return self._second_derivative(y, eta, True, given)

    def derivatives(self, y: Any, eta: Any, **given: Any) -> tuple[Any, Any]:
        return self.score(y, eta, **given), self._second_derivative(y, eta, False, given)

    def _second_derivative(self, y: Any, eta: Any, exact: bool, given: dict[str, Any]) -> Any:
        count = len(self.outputs)
        total = np.zeros((count, count, *self._of_cause(eta, 0).shape[1:]))
        for spell, own in zip(self._spells(y, **given), self.places, strict=True):
            own_eta = self._of_cause(eta, spell.cause)
            total[own, own] = self._spell_curvature(own_eta, spell, exact, **given)
        if "since" in given:
            total += self._interval_curvature(y, eta, exact, given)
        return total if count > 1 else total[0, 0]

    def _interval(self, y: Any, eta: Any, given: dict[str, Any]) -> Interval:
        rises = [
            -self._spell(self._of_cause(eta, spell.cause), spell, **given)
            for spell in self._intervals(y, given["since"])
        ]
        has_interval = given["since"] < y
        is_own = [has_interval & (given["event"] == k + 1) for k in range(len(rises))]
        return Interval.of(rises, is_own)

    def _interval_curvature(self, y: Any, eta: Any, exact: bool, given: dict[str, Any]) -> Any:
        """By the chain rule through each Vₖ.

        The stand-in has two parts for each cause. One is the true curvature in the first output,
        along the gradient of all the row's H. The other is what that leaves of the gradient of
        log Vₖ, squared, which is to an interval what the gradient of log h is to an exact time.
        """
        interval = self._interval(y, eta, given)
        in_V, twice_in_V = interval.slopes()
        spells = self._intervals(y, given["since"])
        by_cause = [self._of_cause(eta, spell.cause) for spell in spells]
        dV = [-self._spell_score(*pair, **given) for pair in zip(by_cause, spells, strict=True)]
        total = np.zeros((len(self.outputs), len(self.outputs), *dV[0].shape[1:]))
        for k, (own, before) in enumerate(zip(self.places, self._spells(y, **given), strict=True)):
            ddV = self._spell_curvature(by_cause[k], spells[k], True, **given)
            if exact:
                total[own, own] -= in_V[k] * ddV
                for j, other in enumerate(self.places):
                    total[own, other] -= _outer(twice_in_V(k, j) * dV[k], dV[j])
                continue
            in_first = np.abs(in_V[k] * ddV[0, 0] + twice_in_V(k, k) * dV[k][0] * dV[k][0])
            dH = dV[k] - self._spell_score(by_cause[k], before._replace(event=False), **given)
            along = dH / np.where(dH[0] == 0, np.inf, dH[0])
            rest = interval.is_live * interval.is_own[k] * (dV[k] - dV[k][0] * along) / interval.own
            total[own, own] = in_first * _outer(along, along) + _outer(rest, rest)
        return total

    def escape(
        self, y: Array, event: Array, entry: Any = 0.0, since: Any = None, **_: Any
    ) -> Array:
        """A row without a cause's event is ever likelier as that hazard falls.

        One whose interval starts at its entry is ever likelier as the hazard rises.
        """
        at_once = False if since is None else since <= entry
        signs = np.full((len(self.outputs), len(y)), np.nan)
        for k, own in enumerate(self.places):
            signs[own.start] = self.risk_sign * np.where(event == k + 1, at_once, -1)
        return signs

    def pymc(self, eta: Any, **given: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        count = len(self.outputs)
        outputs = {f"eta_{j}": eta[j] if count > 1 else eta for j in range(count)}

        def logp(y: Any, *arguments: Any) -> Any:
            known = dict(zip(given, arguments[count:], strict=True))
            since, event = known.get("since", y), known["event"]
            total: Any = 0.0
            rises = []
            for k, own in enumerate(self.places):
                is_exact = pm.math.eq(event, k + 1) & pm.math.ge(since, y)
                before = Spell(k, known.get("entry"), since, is_exact)
                total += self._pymc_spell(arguments[own], before, **known)
                if "since" in known:
                    within = Spell(k, since, y, 0, is_interval=True)
                    rise = -self._pymc_spell(arguments[own], within, **known)
                    rises.append(pm.math.where(since < y, rise, 1))
            if not rises:
                return total
            share = sum(pm.math.eq(event, k + 1) * V for k, V in enumerate(rises)) / sum(rises)
            share = pm.math.where(since < y, share, 1)
            chance = pm.logcdf(pm.Exponential.dist(1), sum(rises)) + pm.math.log(share)
            return total + pm.math.where(since < y, chance, 0)

        def random(*arguments: Any, rng: Any, size: Any) -> Any:
            known = dict(zip(given, arguments[count:], strict=True))
            by_output = np.array([np.broadcast_to(x, size or x.shape) for x in arguments[:count]])
            return self.draw(rng, by_output if count > 1 else by_output[0], **known)

        return custom(logp, random if self._draws_need_only_eta else None), outputs | given

    # Simulation.

    def draw(self, rng: np.random.Generator, eta: Any, **given: Any) -> Any:
        return self.draw_causes(rng, eta, **given).min(axis=0)

    def draw_causes(self, rng: np.random.Generator, eta: Any, **given: Any) -> Any:
        """When each cause would strike, (cause, n, S). H less H(entry) is then exponential."""
        times = []
        for k in range(len(self.prefixes)):
            H = rng.exponential(size=self._of_cause(eta, k).shape[1:])
            if "entry" in given:
                H += self.cumulative_hazard(given["entry"], eta, k, **given)
            times.append(self.time_at(H, eta, k, **given))
        return np.array(times)

    def draw_within(self, rng: np.random.Generator, y: Any, eta: Any, **given: Any) -> Any:
        """The times y, with each event that has an interval at a random time within that."""
        since = given.get("since", y)
        for k in range(len(self.prefixes) if "since" in given else 0):
            H = self.cumulative_hazard(since, eta, k, **given)
            V = self.cumulative_hazard(y, eta, k, **given) - H
            H = H - np.log1p(rng.random(V.shape) * np.expm1(-V))
            with np.errstate(divide="ignore"):  # at rows that have no interval
                within = self.time_at(H, eta, k, **given).clip(np.nextafter(since, np.inf), y)
            y = np.where((given["event"] == k + 1) & (since < y), within, y)
        return y

    # What is learnt from the rows, and said of them.

    def learn(self, design: Design, rows: Rows) -> Self:
        """The names of the strata, and the steps of any causes. They then stay."""
        if self.strata or self.steps:
            return self
        if not (self.causes or design.spec.strata):  # so there is no need to read them all
            return replace(self, intervals="since" in next(rows.blocks()).known)
        return self._with_strata_and_steps(design, responses(rows))

    def _with_strata_and_steps(self, design: Design, rows: Block) -> Self:
        event = rows.known["event"]
        self._require_events([(event == k + 1).sum() for k in range(len(self.prefixes))])
        names = strata.names(design)
        if names and not design.has_intercept:
            raise InputError("Each stratum has an intercept of its own, so keep the formula's.")
        if names:
            require_events(rows, names)
        if self.causes and design.spec.lower_end:
            require_short_intervals(rows, len(self.causes))
        steps = steps_of(rows) if self.causes else ()
        return replace(self, intervals="since" in rows.known, strata=names, steps=steps)

    def _require_events(self, counts: Any) -> None:
        if not np.any(counts):
            raise InputError(NO_EVENT)
        for cause, count in zip(self.causes, counts, strict=False):
            if not count:
                raise InputError(
                    f"No row has the event of {cause!r}. Check event=, or leave it out."
                )

    def totals(self, y: Array, offset: Array, **known: Array) -> list[Array]:
        """The events of each cause. A subclass may add others."""
        return [1.0 * (known["event"] == k + 1) for k in range(len(self.prefixes))]

    def vet(self, response: ResponseSummary) -> None:
        self._require_events(response.totals[: len(self.prefixes)])

    def facts(self, response: ResponseSummary) -> list[str]:
        counts = response.totals[: len(self.prefixes)]
        first, *others = zip(counts, self.causes or ["the event"], strict=True)
        ends = [f"{first[0]:,.0f} rows end in {first[1]}"]
        ends += [f"{count:,.0f} in {cause}" for count, cause in others]
        return [f"{', '.join(ends)}, and {response.n - counts.sum():,.0f} are censored"]


def _outer(a: Array, b: Array) -> Array:
    """Of each row's two vectors, which lie along the first axis."""
    return a[:, None] * b


def responses(rows: Rows, columns: slice = slice(0)) -> Block:
    """All the rows at once, with no more of X than these columns."""

    def bare(block: Block) -> list[Block]:
        return [replace(block, X=block.X[:, columns].copy(), latent=()).dense()]

    return Block.join(rows.reduce(bare, operator.add))
