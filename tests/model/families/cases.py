"""A row for every family and variant: how a user asks for it, and what it is in SciPy's terms.

test_contract.py holds the package to each row. A row's `response` states the model with none of
the package's code. It is given `b`, which maps each parameter's name to a number or to a column of
S draws, and a table of n rows. It returns a frozen distribution of shape (n,) or (S, n).
"""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.api.constructors import model_of
from bayes_linear.model.priors import Gamma
from benchmarks import outcomes
from benchmarks.outcomes import Limited, WithZeros
from tests.model.families import own
from tests.model.families.distributions import Levels, WeibullPieces, log_density

SITES = 12
SITE_SD = 0.4
FLOOR, CEILING = 0.0, 2.5  # of the censored response
HORIZON = 0.7  # the time that survival is asked about
FOLLOW_UP = 2.5  # and the time at which it is censored


def predictors(n, rng):
    """Every column that a case may read. No case reads them all."""
    return pd.DataFrame(
        {
            "x": rng.normal(2, 1, n),
            "g": rng.choice(list("abc"), n),
            "z": rng.uniform(-1, 1, n),
            "site": np.arange(n) % SITES,
            "ward": np.where(np.arange(n) % 5 < 2, "v", "u"),
            "visit": np.arange(n) // SITES % 6,
            "trials": rng.integers(1, 9, n),
            "years": rng.uniform(0.5, 4, n),
            "se": rng.uniform(0.3, 1.5, n),
            "start": rng.uniform(-0.5, 0.5, n).clip(0),
        }
    )


def eta(b, rows, prefix=""):
    """The linear predictor whose coefficients' names have this prefix."""
    columns = {
        "Intercept": np.ones(len(rows)),
        "x": rows.x.to_numpy(),
        "g[T.b]": (rows.g == "b").to_numpy(),
        "g[T.c]": (rows.g == "c").to_numpy(),
        "z": rows.z.to_numpy(),
    }
    total = sum(b[prefix + name] * x for name, x in columns.items() if prefix + name in b)
    if (effects := f"{prefix}Intercept|site") in b:
        total = total + b[effects][..., rows.site.to_numpy()]
    return total


@dataclass(frozen=True)
class Case:
    """A family, as the model of `y ~ x + g`."""

    make: Callable[..., bl.Model]  # from a formula, a table and further arguments
    truth: Mapping[str, float]  # each row of the summary, in its order
    response: Callable[..., Any]  # the distribution of a new response, before any limits
    title: str  # as in "Bayesian linear regression"
    printed: tuple[str, ...]  # what else the printed model says, with {counts} of the rows
    statistic: str  # one that its predictive check must have
    command: str = ""  # the same model on the command line, if it has one
    sampler: str = "auto"  # named where that would compile a model

    # Where a row's response is censored or truncated: the arguments of `Limited`.
    limits: Callable[[pd.DataFrame], dict[str, Any]] = lambda rows: {}
    # The columns that follow from the response.
    derived: Mapping[str, Callable[[pd.DataFrame], Any]] = field(default_factory=dict)
    # What `response` needs of the truth, and the summary has no row for.
    unlisted: Mapping[str, Any] = field(default_factory=dict)
    # What `response` needs of the family, which the training rows fix.
    learnt: Callable[[Any], dict[str, Any]] = lambda family: {}
    # The prefix of each linear predictor that the model's own formula makes.
    prefixes: tuple[str, ...] = ("",)

    # What `predict`, `means` and `effects` are about, from the distribution and the rows.
    expected: Callable[..., Any] = lambda distribution, rows: distribution.mean()
    # The arguments that ask for it: of `predict`, and of `means` and `effects`.
    predicted: Mapping[str, Any] = field(default_factory=dict)
    asked: Mapping[str, Any] = field(default_factory=dict)
    # How much each row counts in an average.
    counts: Callable[[pd.DataFrame], Any] = lambda rows: np.ones(len(rows))
    # Whether `predict` describes a new response by default, and not a probability.
    predicts_responses: bool = True

    # A scale's prior, where the default's draws may give responses that round to their bounds.
    narrow_priors: Mapping[str, Any] = field(default_factory=dict)
    plots: tuple[str, ...] = ("qq",)  # that suit it, beside those of every family
    reported: str = ""  # words of its report
    plots_left_out: int = 0  # of that report
    mode_with_groups: bool = True  # Laplace's approximation needs a curvature
    saves: bool = True
    pymc_draws: bool = True  # whether PyMC can simulate from `to_pymc()`

    def recorded(self, b, rows):
        """The distribution of the response as the table holds it."""
        limits = self.limits(rows)
        return Limited(self.response(b, rows), **limits) if limits else self.response(b, rows)

    def log_likelihood(self, b, rows):
        return log_density(self.recorded(b, rows), rows.y.to_numpy())

    def expectation(self, b, rows):
        """(S, n), with a last axis of levels if there are several."""
        return self.expected(self.response(b, rows), rows)

    def average(self, b, rows):
        """Of that over the rows: (S,), or (S, levels)."""
        return np.average(self.expectation(b, rows), axis=1, weights=self.counts(rows))


SLOPES = {"x": 0.5, "g[T.b]": 0.4, "g[T.c]": -0.3}
LINE = {"Intercept": 0.2} | SLOPES  # η is about 1.2
CENTRED = {"Intercept": -1.2} | SLOPES  # η is about 0


# Numbers.

LOG_SIGMA = {"log_sigma: Intercept": -0.3, "log_sigma: z": 0.6}


def sigma_of(b, rows):
    return np.exp(eta(b, rows, "log_sigma: "))


def linear(options, flags, scales, response, printed, **others):
    return Case(
        partial(bl.linear, **options),
        LINE | scales,
        response,
        "linear",
        (printed,),
        "residual kurtosis",
        f"linear {flags}",
        **others,
    )


NUMBERS = {
    "gaussian": linear(
        {},
        "",
        {"sigma": 0.8},
        lambda b, rows: stats.norm(eta(b, rows), b["sigma"]),
        "y ~ Normal(mu, sigma)",
        sampler="exact",
    ),
    "known sigma": linear(
        {"sigma": 0.8},
        "--sigma 0.8",
        {},
        lambda b, rows: stats.norm(eta(b, rows), 0.8),
        "known: 0.8",
        sampler="exact",
    ),
    "laplace": linear(
        {"noise": "laplace"},
        "--noise laplace",
        {"sigma": 0.8},
        lambda b, rows: stats.laplace(eta(b, rows), b["sigma"]),
        "y ~ Laplace(mu, sigma)",
        mode_with_groups=False,
    ),
    "student": linear(
        {"noise": "student"},
        "--noise student",
        {"sigma": 0.8, "nu": 10},
        lambda b, rows: stats.t(b["nu"], eta(b, rows), b["sigma"]),
        "y ~ StudentT(nu, mu, sigma)",
    ),
    "known errors": linear(
        {"sigma": "se"},
        "--sigma se",
        {},
        lambda b, rows: stats.norm(eta(b, rows), rows.se.to_numpy()),
        "known: the column se",
        plots_left_out=1,  # the forest, which has no room for so many studies
        sampler="exact",
    ),
    "varying noise": linear(
        {"sigma": "~ z"},
        "--sigma ~z",
        LOG_SIGMA,
        lambda b, rows: stats.norm(eta(b, rows), sigma_of(b, rows)),
        "y ~ Normal(mu, exp(log_sigma))",
    ),
    "varying student noise": linear(
        {"sigma": "~ z", "noise": bl.StudentNoise(nu=5)},
        "--sigma ~z --noise student:5",
        LOG_SIGMA,
        lambda b, rows: stats.t(5, eta(b, rows), sigma_of(b, rows)),
        "y ~ StudentT(nu=5, mu, exp(log_sigma))",
    ),
    "censored": Case(
        partial(bl.linear, censored=(FLOOR, CEILING)),
        LINE | {"sigma": 0.8},
        lambda b, rows: stats.norm(eta(b, rows), b["sigma"]),
        "censored linear",
        (
            "y ~ Censored(Normal(mu, sigma))",
            "{floored} rows are at the lower limit, and {capped} at the upper",
        ),
        "share at the lower limit",
        f"linear --censored {FLOOR},{CEILING}",
        limits=lambda rows: {"lower": FLOOR, "upper": CEILING},
    ),
    "gamma": Case(
        bl.gamma,
        LINE | {"shape": 2},
        lambda b, rows: outcomes.gamma(eta(b, rows), b["shape"]),
        "gamma",
        ("y ~ Gamma(mean=exp(mu), shape)",),
        "residual skewness",
        "gamma",
        reported="the log mean of y",
    ),
    "beta": Case(
        bl.beta,
        CENTRED | {"precision": 9},
        lambda b, rows: outcomes.beta(eta(b, rows), b["precision"]),
        "beta",
        ("y ~ Beta(mean=logistic(mu), precision)",),
        "residual skewness",
        "beta",
        narrow_priors={"precision": Gamma(8, 1)},
        reported="the log odds of y",
    ),
}


# Events.

# Each link's inverse, the model's title, how it prints the probability, and the units of η.
LINKS = {
    "logit": (special.expit, "logistic", "logit_p=mu", "log odds"),
    "probit": (stats.norm.cdf, "probit", "p=Phi(mu)", "probit"),
    "cloglog": (stats.gumbel_l.cdf, "complementary log-log", "p=1 - exp(-exp(mu))", "log hazard"),
}


def one_trial(link):
    inverse, title, probability, units = LINKS[link]
    return Case(
        partial(bl.logistic, link=link),
        CENTRED,
        lambda b, rows: stats.bernoulli(inverse(eta(b, rows))),
        title,
        (f"y ~ Bernoulli({probability})", "the event is y = 1"),
        "event rate",
        f"logistic --link {link}",
        sampler="hmc",
        predicts_responses=False,
        plots=("calibration", "roc"),
        reported=f"the {units} of",
    )


def with_trials(link):
    inverse, _, probability, units = LINKS[link]
    return replace(
        one_trial(link),
        make=partial(bl.logistic, link=link, trials="trials"),
        response=lambda b, rows: stats.binom(rows.trials.to_numpy(), inverse(eta(b, rows))),
        printed=(f"y ~ Binomial(trials, {probability})", "trials: trials"),
        statistic="dispersion",
        command=f"logistic --link {link} --trials trials",
        expected=lambda distribution, rows: distribution.mean() / rows.trials.to_numpy(),
        counts=lambda rows: rows.trials,
        plots=("calibration", "rootogram"),
        reported=f"the {units} of y",
    )


EVENTS = {link: one_trial(link) for link in LINKS}
EVENTS |= {f"{link} with trials": with_trials(link) for link in LINKS}


# Counts, and excess zeros.


def log_mean(b, rows):
    return eta(b, rows) + np.log(rows.years.to_numpy())


COUNTS = {
    "poisson": Case(
        partial(bl.poisson, exposure="years"),
        CENTRED,
        lambda b, rows: stats.poisson(np.exp(log_mean(b, rows))),
        "Poisson",
        ("y ~ Poisson(exp(mu))", "exposure: years"),
        "dispersion",
        "poisson --exposure years",
        plots=("rootogram",),
        reported="the log mean of y",
    ),
    "negative binomial": Case(
        partial(bl.negative_binomial, exposure="years"),
        CENTRED | {"alpha": 1.5},
        lambda b, rows: outcomes.negative_binomial(log_mean(b, rows), b["alpha"]),
        "negative binomial",
        ("y ~ NegativeBinomial(exp(mu), alpha)", "exposure: years"),
        "dispersion",
        "negative-binomial --exposure years",
        plots=("rootogram",),
        reported="the log mean of y",
    ),
}


def with_zeros(base, argument, title, printed):
    """The `base` case, with the formula `~ x` for its zeros in this argument."""
    scales = {name: x for name, x in base.truth.items() if name not in LINE}
    return replace(
        base,
        make=partial(base.make, **{argument: "~ x"}),
        truth=LINE | {"zero: Intercept": -2.0, "zero: x": 0.6} | scales,
        response=lambda b, rows: WithZeros(
            base.response(b, rows), eta(b, rows, "zero: "), hurdle=argument == "hurdle"
        ),
        title=title,
        printed=(f"y ~ {printed}, logit_p_zero=zero)", "zero ~ x", "{zeros} rows are 0"),
        statistic="share of zeros",
        command=f"{base.command} --{argument.replace('_', '-')} ~x",
    )


ZEROS = {
    "zero-inflated poisson": with_zeros(
        COUNTS["poisson"], "zero_inflation", "zero-inflated Poisson", "ZeroInflatedPoisson(exp(mu)"
    ),
    "zero-inflated negative binomial": with_zeros(
        COUNTS["negative binomial"],
        "zero_inflation",
        "zero-inflated negative binomial",
        "ZeroInflatedNegativeBinomial(exp(mu), alpha",
    ),
    "hurdle poisson": with_zeros(
        COUNTS["poisson"], "hurdle", "hurdle Poisson", "HurdlePoisson(exp(mu)"
    ),
    "hurdle negative binomial": with_zeros(
        COUNTS["negative binomial"],
        "hurdle",
        "hurdle negative binomial",
        "HurdleNegativeBinomial(exp(mu), alpha",
    ),
    "hurdle gamma": with_zeros(
        NUMBERS["gamma"], "hurdle", "hurdle gamma", "HurdleGamma(mean=exp(mu), shape"
    ),
}


# Three levels.


def ordinal(link):
    inverse, title, _, _ = LINKS[link]

    def response(b, rows):
        at_most = np.stack([inverse(b[cut] - eta(b, rows)) for cut in ("cut(0|1)", "cut(1|2)")], -1)
        return Levels(np.diff(at_most, prepend=0, append=1))

    return Case(
        partial(bl.ordinal, link=link),
        SLOPES | {"cut(0|1)": 0.4, "cut(1|2)": 1.7},
        response,
        f"ordered {title}",
        (f"y ~ Ordered{title.title()}(mu, cutpoints)", "the levels are"),
        "proportional odds",
        f"ordinal --link {link}",
        predicts_responses=False,
        plots=(),
    )


def against_the_middle_level(b, rows):
    log_odds = np.broadcast_arrays(eta(b, rows, "0: "), 0.0, eta(b, rows, "2: "))
    return Levels(special.softmax(np.stack(log_odds, axis=-1), axis=-1))


LEVELS = {
    "ordinal logit": ordinal("logit"),
    "ordinal probit": ordinal("probit"),
    "multinomial": Case(
        partial(bl.multinomial, reference=1),
        {f"0: {name}": -x for name, x in CENTRED.items()}
        | {f"2: {name}": x for name, x in CENTRED.items()},
        against_the_middle_level,
        "multinomial logistic",
        ("y ~ Categorical(softmax(mu)) against 1", "the levels are"),
        "share of",
        "multinomial --reference 1",
        prefixes=("0: ", "2: "),
        predicts_responses=False,
        plots=(),
    ),
}


# Times to an event.


def survival(distribution, truth, response, title, printed, **others):
    return Case(
        partial(bl.survival, event="died", distribution=distribution),
        truth,
        response,
        title,
        (printed, "{events} rows end in the event, and {censored} are censored"),
        "survival, by period",
        f"survival --event died --distribution {distribution}",
        limits=lambda rows: {"upper": FOLLOW_UP},
        derived={"died": lambda rows: rows.y < FOLLOW_UP},
        expected=lambda distribution, rows: distribution.sf(HORIZON),
        predicted={"times": [HORIZON]},
        asked={"time": [HORIZON]},
        predicts_responses=False,
        plots=("qq", "survival"),
        reported="chance of surviving to",
        **others,
    )


def accelerated(distribution, title, printed):
    return survival(
        distribution,
        CENTRED | {"sigma": 0.7},
        lambda b, rows: outcomes.TIMES[distribution](eta(b, rows), b["sigma"]),
        f"{title} survival",
        f"y ~ {printed}(mu, sigma)",
        narrow_priors={"sigma": Gamma(8, 10)},
    )


def flexible_times(b, rows):
    """The baseline's `slope` is that at x = 0, and each knot's bend is its rise there.

    Each is in units of the rough slopes beside it. A prior may draw a piece that falls, which is
    turned to rise.
    """
    curve = b["curve"]
    knots, rough = curve["knots"], curve["slopes"]
    bends = [b[f"baseline: bend {k + 1}"] * max(rough[k : k + 2]) for k in range(len(knots))]
    before_zero = sum(knot < 0 for knot in knots)
    first = b["baseline: slope"] * rough[before_zero] - sum(bends[:before_zero])
    slopes = [np.abs(first + sum(bends[:k])) for k in range(len(bends) + 1)]
    return WeibullPieces(eta(b, rows), curve["centre"], curve["spread"], knots, slopes)


def weibull_by_ward(b, rows):
    is_second = rows.ward.to_numpy() == "v"
    sigma = b["sigma"] * np.exp(is_second * b["log_sigma: stratum[ward = v]"])
    return outcomes.TIMES["weibull"](eta(b, rows) + is_second * b["stratum[ward = v]"], sigma)


def entering_late(case):
    """Half of the rows come under observation after time 0."""
    return replace(
        case,
        make=partial(case.make, entry="start"),
        printed=(*case.printed, "entry: start"),
        command=f"{case.command} --entry start",
        limits=lambda rows: {"upper": FOLLOW_UP, "entry": rows.start.to_numpy()},
    )


TIMES = {
    "weibull": accelerated("weibull", "Weibull", "Weibull"),
    "lognormal": accelerated("lognormal", "log-normal", "LogNormal"),
    "loglogistic": accelerated("loglogistic", "log-logistic", "LogLogistic"),
    "flexible": survival(
        "flexible",
        SLOPES,
        flexible_times,
        "proportional hazards",
        "y ~ Survival(hazard=baseline(t) * exp(mu))",
        unlisted={"Intercept": -1.2, "baseline: slope": 1.6, "baseline: bend 1": -0.7}
        | {"curve": {"centre": 0.0, "spread": 1.0, "knots": (0.0,), "slopes": (1.0, 1.0)}},
        learnt=lambda family: {"curve": vars(family.baselines[0].curves[0])},
        pymc_draws=False,
    ),
}
TIMES |= {f"{name} with late entry": entering_late(TIMES[name]) for name in ("weibull", "flexible")}
TIMES["weibull in strata"] = replace(
    TIMES["weibull"],
    make=partial(TIMES["weibull"].make, strata="ward"),
    truth=CENTRED | {"stratum[ward = v]": 0.5, "log_sigma: stratum[ward = v]": -0.4, "sigma": 0.7},
    response=weibull_by_ward,
    printed=(*TIMES["weibull"].printed, "2 strata, each with an intercept and a sigma"),
    command=f"{TIMES['weibull'].command} --strata ward",
)


# A user's own.

OWN = {
    "own family": replace(
        NUMBERS["gamma"],
        make=partial(model_of, own.Gamma(None)),
        title="Gamma",
        printed=("y ~ Gamma(",),
        command="",
        reported="",
        saves=False,
    ),
    "own family of two outputs": Case(
        partial(model_of, own.Spread(), sides={"spread": "~ z"}),
        LINE | {"spread: z": 0.6},
        lambda b, rows: stats.norm(eta(b, rows), np.exp(eta(b, rows, "spread: "))),
        "Spread",
        ("y ~ Spread(", "spread ~ z"),
        "residual kurtosis",
        saves=False,
    ),
}

CASES = NUMBERS | EVENTS | COUNTS | ZEROS | LEVELS | TIMES | OWN


@dataclass(frozen=True)
class Study:
    """A case's seeded data, and its model and fit, which are made once. Tests change neither."""

    name: str
    grouped: bool = False  # whether each site has an intercept of its own
    size: int = 300

    @property
    def case(self):
        return CASES[self.name]

    @property
    def formula(self):
        return "y ~ x + g + (1 | site)" if self.grouped else "y ~ x + g"

    @property
    def truth(self):
        """Each row of the summary, in its order."""
        sds = {f"{prefix}sd(Intercept|site)": SITE_SD for prefix in self.case.prefixes}
        return self.case.truth | sds if self.grouped else self.case.truth

    @property
    def has_mode(self):
        return self.case.mode_with_groups or not self.grouped

    @cached_property
    def data(self):
        case = self.case
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        rows = predictors(self.size, rng)
        b = case.truth | case.unlisted
        if self.grouped:
            b |= {f"{x}Intercept|site": rng.normal(0, SITE_SD, SITES) for x in case.prefixes}
        return rows.assign(y=case.recorded(b, rows).rvs(random_state=rng), **case.derived)

    def build(self, data=None, formula=None, **options):
        """The model, of other data or with another formula or arguments."""
        data = self.data if data is None else data
        return self.case.make(formula or self.formula, data, **options)

    @cached_property
    def model(self):
        return self.build()

    @cached_property
    def fit(self):
        if self.grouped:
            return self.model.sample(seed=1)
        return self.model.sample(500, seed=1, sampler=self.case.sampler)

    @cached_property
    def draws(self):
        """The posterior's, as a `b` for the case's functions."""
        return self.values(self.fit.idata)

    def values(self, idata, group="posterior"):
        """A `b` from ArviZ data: (S, 1) for each parameter, and (S, sites) for effects."""
        draws = idata[group].dataset.stack(sample=("chain", "draw"))
        b = {name: draws["beta"].sel(term=name).values[:, None] for name in draws["term"].values}
        b |= {name: x.values[:, None] for name, x in draws.items() if x.dims == ("sample",)}
        if self.grouped:
            for k, prefix in enumerate(self.case.prefixes):
                effects = idata[f"group_{k}"]["effect"]
                b[f"{prefix}Intercept|site"] = effects.values.reshape(-1, SITES)
        return b | self.case.learnt(self.model._problem.family)

    def values_at(self, estimate):
        """A `b` from the mode of a model with no group, with the terms that no table lists."""
        problem, mode = estimate._problem, estimate._mode
        b = dict(zip(problem.names, mode.beta, strict=True)) | mode.scales
        return b | self.case.learnt(problem.family)


@cache
def study_of(name, grouped=False, size=300):
    return Study(name, grouped, size)


def with_cell(data, column, value):
    """The table, with another value in row 7."""
    return data.assign(**{column: data[column].where(data.index != 7, value)})
