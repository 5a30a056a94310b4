"""Accelerated failure times: log y = η + σ·ε, so a coefficient is a log ratio of times.

ε is Gumbel for a Weibull time, normal for a log-normal one, and logistic for a log-logistic one.
Let z(t) = (log t − η)/σ, and let g(event, z) be the log density of ε at z for an event, and
log P(ε > z) without one. Then a spell has

    ℓ = g(event, z(end)) − event·log(σ·end) − g(0, z(start)),

where a term at the time 0 is 0. As dz/dη = −1/σ and dz/d(log σ) = −z, every derivative follows
from g′ and g″.

Each cause has a σ of its own. Each stratum but the first moves η and log σ by a coefficient, and
the move of log σ is then a second output. A stratum with too few events to show a spread takes the
σ of the stratum with most, since its own could shrink to nothing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.model.families.base import ResponseSummary
from bayes_linear.model.families.links import exp, log_rate
from bayes_linear.model.families.outputs import Output
from bayes_linear.model.families.survival.base import HORIZON, Spell, Survival
from bayes_linear.model.families.survival.strata import lenders
from bayes_linear.model.families.tails import GumbelTail, LogisticTail, NormalTail, Tail
from bayes_linear.model.priors import Exponential, Flat, Normal, Prior, ScalePrior

TAILS: dict[str, tuple[str, Tail]] = {
    "weibull": ("Weibull", GumbelTail()),
    "lognormal": ("log-normal", NormalTail()),
    "loglogistic": ("log-logistic", LogisticTail()),
}
_OTHER = 'Try another distribution=, or "flexible".'
# Of a stratum's moves. They are those of a balanced dummy, in the formula and in that of a log σ.
_MOVE_OF_INTERCEPT, _MOVE_OF_LOG_SIGMA = Normal(0, 5), Normal(0, 2)
# For a σ of its own. With fewer, a stratum's σ and intercept make a funnel, and samplers diverge.
_FEWEST_EVENTS = 5


class _Move(NamedTuple):
    """A coefficient that is added to one output, in some strata."""

    output: int
    strata: list[int]
    prior: Prior


class _InZ(NamedTuple):
    """At a spell's end, less at its start."""

    score: Any  # g′
    curvature: Any  # −g″
    stretch: Any  # z·g′
    z_curvature: Any  # −z·g″
    z2_curvature: Any  # −z²·g″


@dataclass(frozen=True)
class AcceleratedTime(Survival):
    distribution: str
    sigma: Any = None  # a number, a prior, or None for the default
    flat_intercepts: bool = False  # whether the strata's have a flat prior, as the first one has
    sigma_of: tuple[tuple[int, ...], ...] = ()  # by cause and stratum, the stratum whose σ it has

    name = "accelerated_time"
    units = "log time"
    risk_sign = -1
    growth = 1.0
    notes = {"sigma": "The row sigma is the scale of the logarithm of time."}
    advice = {"survival": _OTHER, "survival, lower": _OTHER}
    default_priors = {"sigma": Exponential(1)}

    def __post_init__(self) -> None:
        object.__setattr__(self, "sigma_of", tuple(map(tuple, self.sigma_of)))  # saved as lists
        super().__post_init__()

    def __str__(self) -> str:
        return f"{self._name.title().replace('-', '')}(mu, sigma)"

    @property
    def _name(self) -> str:
        return TAILS[self.distribution][0]

    @property
    def _tail(self) -> Tail:
        return TAILS[self.distribution][1]

    @property
    def title(self) -> str:
        return f"{self._name} survival"

    @property
    def assumption(self) -> str:
        """Only a Weibull's time ratios are hazard ratios too."""
        weibull = isinstance(self._tail, GumbelTail)
        return "proportional hazards" if weibull else "constant time ratios"

    @property
    def convex(self) -> bool:
        return not (self.late or self.causes or self._sigma_moves)

    @property
    def parameters(self) -> dict[str, float | ScalePrior]:
        return {f"{prefix}sigma": self.sigma for prefix in self.prefixes}

    @property
    def infers_dispersion(self) -> bool:
        return not isinstance(self.sigma, float)

    @property
    def _sigma_moves(self) -> bool:
        return any(len(set(owners)) > 1 for owners in self.sigma_of)

    def _outputs_of_cause(self, prefix: str) -> tuple[Output, ...]:
        of_sigma = Output(intercept=False, slopes=False, auxiliary=True)
        return (Output(prefix), of_sigma) if self._sigma_moves else (Output(prefix),)

    def _sigma(self, eta: Any, cause: int, given: dict[str, Any], exp: Any = exp) -> Any:
        sigma = given[f"{self.prefixes[cause]}sigma"]
        return sigma * exp(eta[1]) if self._sigma_moves else sigma

    # The likelihood.

    def _spell(self, eta: Any, spell: Spell, **given: Any) -> Any:
        sigma = self._sigma(eta, spell.cause, given)
        log_end = _log(spell.end)
        total = self._tail.log_likelihood(spell.event, (log_end - eta[0]) / sigma)
        if spell.event is not False:
            total -= spell.event * (np.log(sigma) + log_end)
        if self.intervals:  # only then can a spell end at 0
            total *= spell.end > 0
        return total if spell.start is None else total + self._H(spell.start, eta[0], sigma)

    def _H(self, t: Any, eta: Any, sigma: Any) -> Any:
        return -self._tail.log_likelihood(0, (_log(t) - eta) / sigma) * (t > 0)

    def _in_z(self, eta: Any, spell: Spell, sigma: Any, count: int) -> list[Any]:
        """The first `count` of the fields of `_InZ`."""

        def at(t: Any, event: Any) -> list[Any]:
            z = (_log(t) - eta[0]) / sigma
            score, curvature = self._tail.derivatives(event, z)
            terms = [score, curvature]
            for of in (0, 1, 3)[: count - 2]:
                terms.append(z * terms[of])
            return terms[:count] if np.all(t) else [term * (t > 0) for term in terms[:count]]

        at_end = at(spell.end, spell.event)
        if spell.start is None:
            return at_end
        return [a - b for a, b in zip(at_end, at(spell.start, 0), strict=True)]

    def _spell_score(self, eta: Any, spell: Spell, **given: Any) -> Any:
        sigma = self._sigma(eta, spell.cause, given)
        if not self._sigma_moves:
            return (-self._in_z(eta, spell, sigma, 1)[0] / sigma)[None]
        score, _, stretch = self._in_z(eta, spell, sigma, 3)
        return np.array([-score / sigma, -stretch - spell.event])

    def _spell_curvature(self, eta: Any, spell: Spell, exact: bool, **given: Any) -> Any:
        """The stand-in leaves out the terms in g′, whose sum at the mode is that of the events."""
        sigma = self._sigma(eta, spell.cause, given)
        if not self._sigma_moves:
            curvature = self._in_z(eta, spell, sigma, 2)[1] / sigma**2
            return (curvature if exact else np.abs(curvature))[None, None]
        g = _InZ(*self._in_z(eta, spell, sigma, 5))
        if exact:
            mixed = (g.z_curvature - g.score) / sigma
            return np.array([[g.curvature / sigma**2, mixed], [mixed, g.z2_curvature - g.stretch]])
        weight = np.abs(g.curvature)
        z = (_log(spell.end) - eta[0]) / sigma
        mixed = weight * z / sigma
        return np.array([[weight / sigma**2, mixed], [mixed, weight * z**2 + spell.event]])

    def parameter_score(self, name: str, y: Any, eta: Any, **given: Any) -> Any:
        if "since" in given:
            return super().parameter_score(name, y, eta, **given)
        cause = list(self.parameters).index(name)
        spell = list(self._spells(y, **given))[cause]
        eta = self._of_cause(eta, cause)
        return -self._in_z(eta, spell, self._sigma(eta, cause, given), 3)[2] - spell.event

    def _pymc_spell(self, eta: Any, spell: Spell, **given: Any) -> Any:
        import pymc as pm

        time = self._tail.pymc_time(eta[0], self._sigma(eta, spell.cause, given, pm.math.exp))

        def log_survival(t: Any) -> Any:
            return pm.math.where(t > 0, pm.logccdf(time, pm.math.where(t > 0, t, 1)), 0)

        log_density = pm.logp(time, pm.math.where(spell.end > 0, spell.end, 1))
        at_end = pm.math.where(spell.event, log_density, log_survival(spell.end))
        return at_end if spell.start is None else at_end - log_survival(spell.start)

    def exact_eta(self, y: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(y)

    # The strata.

    def _with_strata_and_steps(self, design: Design, rows: Block) -> Self:
        family = super()._with_strata_and_steps(design, rows)
        if not (family.strata and self.infers_dispersion):
            return family
        causes = range(len(self.prefixes))
        owners = (tuple(lenders(rows, k, _FEWEST_EVENTS).tolist()) for k in causes)
        return replace(family, sigma_of=tuple(owners))

    @cached_property
    def _moves(self) -> dict[str, _Move]:
        """By the name of each one's coefficient."""
        moves = {}
        for cause, (prefix, own) in enumerate(zip(self.prefixes, self.places, strict=True)):
            prior: Prior = Flat() if self.flat_intercepts else _MOVE_OF_INTERCEPT
            for k, name in enumerate(self.strata[1:], 1):
                moves[f"{prefix}stratum[{name}]"] = _Move(own.start, [k], prior)
            owners = self.sigma_of[cause] if self.sigma_of else ()
            for k in sorted(set(owners) - set(owners[:1])):
                prior = _MOVE_OF_LOG_SIGMA if self.sigma.proper else Flat()
                members = [stratum for stratum, owner in enumerate(owners) if owner == k]
                name = f"{prefix}log_sigma: stratum[{self.strata[k]}]"
                moves[name] = _Move(own.start + 1, members, prior)
        return moves

    @property
    def coefficients(self) -> dict[str, Prior | str]:
        return {name: move.prior for name, move in self._moves.items()}

    @cached_property
    def _dummies(self) -> Array:
        """(output, stratum, coefficient)."""
        dummies = np.zeros((len(self.outputs), len(self.strata), len(self._moves)))
        for j, move in enumerate(self._moves.values()):
            dummies[move.output, move.strata, j] = 1
        return dummies

    def basis(self, rows: Block) -> dict[int, Array]:
        # The intercept's column is 1, but 0 in rows that hold the derivatives of their columns.
        ones = dense(rows.X[:, :1])
        return dict(enumerate(ones * self._dummies[:, rows.known["stratum"].astype(np.intp)]))

    def textbook_basis(self, rows: Block) -> dict[int, Any]:
        moves = self._moves.values()
        dummies = np.column_stack([np.isin(rows.known["stratum"], x.strata) for x in moves])
        outputs = range(len(self.outputs))
        return {k: dummies * np.array([x.output == k for x in moves], float) for k in outputs}

    # The time itself.

    def cumulative_hazard(self, t: Any, eta: Any, cause: int = 0, **given: Any) -> Any:
        eta = self._of_cause(eta, cause)
        return self._H(t, eta[0], self._sigma(eta, cause, given))

    def time_at(self, H: Any, eta: Any, cause: int = 0, **given: Any) -> Any:
        eta = self._of_cause(eta, cause)
        return exp(eta[0] + self._sigma(eta, cause, given) * self._tail.at_cumulative_hazard(H))

    def steepness(self, **parameters: Any) -> float:
        """Survival falls over a range of σ in η, and a Gumbel's is steeper than a logistic's."""
        return float(1.5 / min(np.median(parameters[name]) for name in self.parameters))

    def _moment(self, power: int, eta: Any, given: dict[str, Any]) -> Any:
        """The expectation of the time to that power, given that it is `beyond` any time."""
        if self.causes:
            raise InputError(f"With competing causes, an answer needs a time. {HORIZON}")
        eta = self._of_cause(eta, 0)
        sigma = self._sigma(eta, 0, given)
        moment = exp(eta[0]) ** power * self._tail.generating(power * sigma)
        if (beyond := given.get("beyond")) is None:
            return moment
        z = (_log(beyond) - eta[0]) / sigma
        log_ratio = self._tail.log_tilted_tail(power * sigma, z) - self._tail.log_likelihood(0, z)
        return moment * np.exp(np.where(beyond > 0, log_ratio, 0))

    def mean(self, eta: Any, **given: Any) -> Any:
        mean = self._moment(1, eta, given)
        if np.isinf(mean).any():
            raise InputError(
                f"A {self._name} time has no mean where sigma is 1 or more, as it is in some "
                f"draws. {HORIZON}"
            )
        return mean

    def mean_slope(self, eta: Any, **given: Any) -> Any:
        """No predictor moves a stratum's σ, so the slope in that output is left at 0."""
        mean = self.mean(eta, **given)
        return np.array([mean, np.zeros_like(mean)]) if self._sigma_moves else mean

    def variance(self, eta: Any, **given: Any) -> Any:
        return self._moment(2, eta, given) - self._moment(1, eta, given) ** 2

    # Defaults.

    def totals(self, y: Array, offset: Array, **known: Array) -> list[Array]:
        """After the events, the time at risk."""
        at_risk = (y - known.get("entry", 0.0)) * np.exp(-offset)
        return [*super().totals(y, offset, **known), at_risk]

    def prior_location(self, response: ResponseSummary) -> Any:
        """The logarithm of the time at risk for each event, by output."""
        *events, at_risk = response.totals
        each = len(self.outputs) // len(events)
        return np.repeat([-log_rate(count, at_risk) for count in events], each)

    def facts(self, response: ResponseSummary) -> list[str]:
        facts = super().facts(response)
        if self.strata:
            own = "an intercept and a sigma" if self._sigma_moves else "an intercept"
            facts.append(f"{len(self.strata)} strata, each with {own}, against {self.strata[0]}")
        for prefix, owners in zip(self.prefixes, self.sigma_of, strict=False):
            if borrowers := len(owners) - len(set(owners)):
                facts.append(f"{prefix}{borrowers} with few events take the sigma of the largest")
        return facts


def _log(t: Any) -> Any:
    """Where t is 0 it is that of 1, and is then left out."""
    return np.log(t + (t == 0))
