"""Simulation-based calibration of every family, sampler and proper prior.

"hmc" has a case for each family. NUTS has those that "auto" gives it: linear and logistic
regression, and the horseshoe.

If parameters are drawn from the prior and data from the likelihood, the truth is one more draw
from the posterior, so its rank among a correct sampler's independent draws is uniform. Truth,
data and log likelihood all come from NumPy and SciPy here, and never from the package.

    python -m benchmarks.calibration [--replications 500] [--seed 0] [--only PATTERN]
"""

import argparse
import re
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from scipy import interpolate, special, stats
from scipy.sparse import csr_array

import bayes_linear as bl
from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.hmc import standardised
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inference.samplers.tall import Unsound
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.priors import Gamma, InverseRootExponential
from bayes_linear.model.problem import Problem
from bayes_linear.posterior.sampling import run
from bayes_linear.runtime.threads import serial_blas
from benchmarks import outcomes
from benchmarks.outcomes import Limited, WithZeros

KEPT = 39  # thinned draws in a replication, so ranks run from 0 to 39
FALSE_ALARM = 0.01  # for all cases together
SLAB = 2.0  # the package scales the slab by sd(y), which a calibration must not look at
NONZERO = 2

type Sampler = Callable[[Problem, str, Settings], Draws]


@dataclass(frozen=True)
class ElasticNet(bl.Prior):
    l1: float
    l2: float

    def rho(self, beta: Any, xp: Any) -> Any:
        return self.l1 * xp.abs(beta) + self.l2 * beta**2 / 2


INTERCEPT = bl.Normal(0.5, 1)
NORMAL = (bl.Normal(0, 1), bl.Normal(0.5, 0.3))
MIXED = (bl.Normal(0.2, 1), bl.StudentT(4, 0, 0.5), bl.Laplace(-0.2, 0.5), ElasticNet(2, 1))
RARE = (bl.Laplace(0, 1), bl.Normal(0, 3))
NARROW = (bl.Normal(0, 0.5), bl.Normal(0.3, 0.2))  # under a log link
BOUNDED = (bl.Truncated(bl.Normal(0, 1), lower=0), bl.Truncated(bl.Laplace(0, 1), -0.3, 0.1))
HORSESHOE = (bl.Horseshoe(NONZERO),) * 5
# Each term's grouping, and whether it has a slope on x0 beside its intercept.
GROUPS = {
    "": {},
    "(1 + x0 | a)": {"a": True},
    "(1 | a) + (1 | b)": {"a": False, "b": False},
    "(1 + x0 | a) + (1 | c)": {"a": True, "c": False},
    "(1 | m)": {"m": False},
    # These have an effect for each row, and are stated by their covariance.
    "s(x0, k=6)": {"s(x0)": False},
    "ar1(t | a)": {"ar1(t|a)": False},
    "s(x0, k=6) + ar1(t) + (1 | b)": {"b": False, "s(x0)": False, "ar1(t)": False},
}
SLOPES, CROSSED, NESTED, MANY, SMOOTH, SERIES, ALL_KINDS = list(GROUPS)[1:]
GROUP_SD = bl.Exponential(2)
TRIALS, EXPOSURE = 4, 0.5

# The package's model, and SciPy's distribution with its arguments, given η and α.
DISCRETE: dict[str, tuple[Any, Any, Any]] = {
    "logistic": (bl.logistic, stats.bernoulli, lambda eta, _: (special.expit(eta),)),
    "probit": (
        partial(bl.logistic, link="probit"),
        stats.bernoulli,
        lambda eta, _: (special.ndtr(eta),),
    ),
    "cloglog": (
        partial(bl.logistic, link="cloglog"),
        stats.bernoulli,
        lambda eta, _: (stats.gumbel_l.cdf(eta),),
    ),
    "binomial": (
        partial(bl.logistic, trials=TRIALS),
        stats.binom,
        lambda eta, _: (TRIALS, special.expit(eta)),
    ),
    "poisson": (
        partial(bl.poisson, exposure=EXPOSURE),
        stats.poisson,
        lambda eta, _: (EXPOSURE * np.exp(eta),),
    ),
    "negative binomial": (
        bl.negative_binomial,
        stats.nbinom,
        lambda eta, alpha: (alpha, alpha / (alpha + np.exp(eta))),
    ),
}

SEVERAL = ("ordinal", "multinomial", "varying noise")  # of three levels; log σ is linear in x0
SPREAD = bl.Normal(0, 0.5)
ENTRY, FOLLOW_UP, LIMITS, HORIZON = 0.2, 3.0, (0, 2), 1.0


def _survival(formula: Any, data: Any, **options: Any) -> Any:
    """Every other row enters late, and all are followed until the same time."""
    y = data["y"] if isinstance(data, dict) else data
    return bl.survival(formula, data, event=y < FOLLOW_UP, entry=_entries(len(y)), **options)


def _entries(n: int) -> Array:
    return ENTRY * (np.arange(n) % 2)


def _followed(time: Any, n: int) -> Limited:
    return Limited(time, upper=FOLLOW_UP, entry=_entries(n))


def _with_zeros(make: Any, scale: str, other: Any, how: str) -> tuple[Any, str, Any]:
    def distribution(eta: Array, x: Any) -> WithZeros:
        return WithZeros(other(eta[0], x), eta[1], how == "hurdle")

    return partial(make, zero_prior=SPREAD, **{how: "~ x0"}), scale, distribution


# The package's model, the name of its scale, and the distribution given η and that.
ZEROS = {
    "zero-inflated poisson": _with_zeros(bl.poisson, "", outcomes.poisson, "zero_inflation"),
    "zero-inflated negative binomial": _with_zeros(
        bl.negative_binomial, "alpha", outcomes.negative_binomial, "zero_inflation"
    ),
    "hurdle poisson": _with_zeros(bl.poisson, "", outcomes.poisson, "hurdle"),
    "hurdle negative binomial": _with_zeros(
        bl.negative_binomial, "alpha", outcomes.negative_binomial, "hurdle"
    ),
    "hurdle gamma": _with_zeros(bl.gamma, "shape", outcomes.gamma, "hurdle"),
}
OUTCOMES: dict[str, tuple[Any, str, Any]] = ZEROS | {
    "gamma": (bl.gamma, "shape", outcomes.gamma),
    "beta": (bl.beta, "precision", outcomes.beta),
    "censored": (
        partial(bl.linear, censored=LIMITS),
        "sigma",
        lambda eta, sigma: Limited(stats.norm(eta, sigma), *LIMITS),
    ),
    # Its baseline is one curve and no draw from the prior, so its ranks are only nearly uniform.
    "flexible": (_survival, "", lambda eta, _: _followed(outcomes.Hump(eta), eta.shape[-1])),
    **{
        name: (
            partial(_survival, distribution=name),
            "sigma",
            lambda eta, sigma, time=time: _followed(time(eta, sigma), eta.shape[-1]),
        )
        for name, time in outcomes.TIMES.items()
    },
}


# A rise with the dose, which is 0 at a dose of 0. The ED50's logarithm has a slope, and any groups.
CURVE = "y ~ exp(top) / (1 + (exp(ed50) / dose) ** exp(steep))"
DOSES = 0, 0.25, 0.5, 1, 2, 4, 8, 16
# The arguments of `bl.nonlinear`, the prior of `top`, and SciPy's distribution given μ and σ.
CURVES: dict[str, tuple[dict[str, Any], Any, Any]] = {
    "curve": ({"sigma": Gamma(8, 40)}, bl.Normal(0.5, 0.3), stats.norm),
    "binomial curve": (
        {"family": "binomial", "trials": TRIALS},
        bl.Truncated(bl.Normal(0, 0.3), upper=0),
        lambda mu, _: stats.binom(TRIALS, mu),
    ),
    "poisson curve": ({"family": "poisson"}, bl.Normal(2, 0.5), lambda mu, _: stats.poisson(mu)),
}


@dataclass(frozen=True)
class Case:
    """`family` is a noise, a key of `DISCRETE`, `OUTCOMES` or `CURVES`, or one of `SEVERAL`.

    With `rare`, the last column is 1 in five rows.
    """

    sampler: str
    family: Any
    scale: Any
    slopes: tuple[Any, ...]
    n: int
    thin: int = 8
    rare: bool = False
    wide: bool = False  # a sparse X, by the route that forms no d × d matrix
    groups: str = ""  # a key of `GROUPS`

    @property
    def horseshoe(self) -> bool:
        return isinstance(self.slopes[0], bl.Horseshoe)

    @property
    def scale_name(self) -> str:
        if self.family in OUTCOMES:
            return OUTCOMES[self.family][1]
        return "alpha" if self.family in DISCRETE else "sigma"


_GAUSSIAN, _EXPONENTIAL = bl.GaussianNoise(), bl.Exponential(1)
# Of σ, α, the shape and the precision. Nearer 0, simulated values round to their bounds.
_SCALES = {"": None, "sigma": Gamma(8, 10), "precision": Gamma(8, 0.3)}
_SCALES |= dict.fromkeys(("alpha", "shape"), Gamma(4, 2))
QUICK = {
    **{
        name: Case("hmc", name, _SCALES[scale], NARROW, 150 if name == "flexible" else 40, 5)
        for name, (_, scale, _) in OUTCOMES.items()
    },
    "exact, known sigma": Case("exact", _GAUSSIAN, 1.5, NORMAL, 10, thin=1),
    "exact, d > n": Case("exact", _GAUSSIAN, bl.HalfCauchy(1), NORMAL * 4, 6, thin=1),
    "gaussian, large n": Case("hmc", _GAUSSIAN, _EXPONENTIAL, NORMAL, 70),
    "gaussian, known sigma": Case("hmc", _GAUSSIAN, 2.0, MIXED, 12),
    "gaussian, d > n": Case("hmc", _GAUSSIAN, bl.HalfNormal(2), MIXED * 2, 6, thin=20),
    "laplace": Case("hmc", bl.LaplaceNoise(), bl.HalfCauchy(1), NORMAL, 20),
    "student": Case("hmc", bl.StudentNoise(), bl.HalfStudentT(3, 1), NORMAL, 30),
    "student, fixed nu": Case("hmc", bl.StudentNoise(nu=3), _EXPONENTIAL, NORMAL, 20),
    "logistic": Case("hmc", "logistic", None, NORMAL, 25),
    "probit": Case("hmc", "probit", None, NORMAL, 25),
    "cloglog": Case("hmc", "cloglog", None, NORMAL, 25),
    "binomial": Case("hmc", "binomial", None, NORMAL, 15),
    "poisson": Case("hmc", "poisson", None, NARROW, 20),
    "negative binomial": Case("hmc", "negative binomial", InverseRootExponential(1), NARROW, 30),
    "ordinal": Case("hmc", "ordinal", None, NORMAL, 30),
    "multinomial": Case("hmc", "multinomial", None, NORMAL, 40),
    "varying noise": Case("hmc", "varying noise", None, NORMAL, 25),
    "bounded": Case("hmc", _GAUSSIAN, _EXPONENTIAL, BOUNDED, 15),
    "nuts, linear": Case("nuts", _GAUSSIAN, _EXPONENTIAL, MIXED, 20),
    "nuts, logistic": Case("nuts", "logistic", None, NORMAL, 25),
    "curve": Case("hmc", "curve", Gamma(8, 40), NARROW[:1], 32, 5),
    "horseshoe": Case("nuts", _GAUSSIAN, _EXPONENTIAL, HORSESHOE, 15),
    "horseshoe, logistic": Case("nuts", "logistic", None, HORSESHOE, 40),
    "collapsed, slopes": Case("collapsed", _GAUSSIAN, _EXPONENTIAL, NORMAL, 30, 2, groups=SLOPES),
    "collapsed, smooth": Case("collapsed", _GAUSSIAN, _EXPONENTIAL, NORMAL, 30, 2, groups=SMOOTH),
    "collapsed, series": Case("collapsed", _GAUSSIAN, _EXPONENTIAL, NORMAL, 30, 3, groups=SERIES),
    "hmc, slopes": Case("hmc", "logistic", None, NORMAL, 60, 5, groups=SLOPES),
    "hmc, many levels": Case("hmc", "logistic", None, NORMAL, 1500, 10, groups=MANY),
    "tall": Case("tall", "logistic", None, NORMAL, 2000, thin=3),
    "tall, rare category": Case("tall", "logistic", None, RARE, 2000, thin=3, rare=True),
}
CASES = QUICK | {
    "exact, exponential": Case("exact", _GAUSSIAN, _EXPONENTIAL, NORMAL, 70, thin=1),
    "exact, half-normal": Case("exact", _GAUSSIAN, bl.HalfNormal(2), NORMAL, 8, thin=1),
    "exact, half-t": Case("exact", _GAUSSIAN, bl.HalfStudentT(3, 1), NORMAL, 4, thin=1),
    "nuts, bounded": replace(QUICK["bounded"], sampler="nuts"),
    "nuts, d > n": replace(QUICK["gaussian, d > n"], sampler="nuts"),
    "gaussian, small n": Case("hmc", _GAUSSIAN, _EXPONENTIAL, NORMAL, 8),
    "logistic, mixed priors": Case("hmc", "logistic", None, MIXED, 25),
    "collapsed, crossed": Case("collapsed", _GAUSSIAN, _EXPONENTIAL, NORMAL, 30, 4, groups=CROSSED),
    "collapsed, nested": Case("collapsed", _GAUSSIAN, _EXPONENTIAL, NORMAL, 45, 2, groups=NESTED),
    "groups, gaussian": Case("hmc", _GAUSSIAN, _EXPONENTIAL, NORMAL, 45, groups=NESTED),
    "groups, poisson": Case("hmc", "poisson", None, NARROW, 40, groups=CROSSED),
    "collapsed, all kinds": Case(
        "collapsed", _GAUSSIAN, _EXPONENTIAL, NORMAL, 40, groups=ALL_KINDS
    ),
    "hmc, crossed": Case(
        "hmc", "negative binomial", InverseRootExponential(1), NARROW, 40, 5, groups=CROSSED
    ),
    "hmc, ordinal": Case("hmc", "ordinal", None, NORMAL, 40, 5, groups=CROSSED),
    "hmc, student": Case("hmc", bl.StudentNoise(), _EXPONENTIAL, NORMAL, 45, 5, groups=NESTED),
    "hmc, smooth": Case("hmc", "logistic", None, NORMAL, 60, 5, groups=SMOOTH),
    "hmc, series": Case("hmc", "poisson", None, NARROW, 40, 5, groups=SERIES),
    "hmc, all kinds": Case("hmc", "poisson", None, NARROW, 40, 5, groups=ALL_KINDS),
    **{
        f"hmc, {name}": replace(QUICK[name], groups=CROSSED)
        for name in ("weibull", "beta", "censored", "zero-inflated poisson", "hurdle gamma")
    },
    **{
        f"tall, {name}": replace(QUICK[name], sampler="tall", n=2000, thin=3)
        for name in ("flexible", "lognormal", "gamma", "hurdle poisson")
    },
    "curve, binomial": Case("hmc", "binomial curve", None, NARROW[:1], 32, 5),
    "curve, poisson": Case("hmc", "poisson curve", None, NARROW[:1], 32, 5),
    "curve, groups": replace(QUICK["curve"], n=64, groups="(1 | a)"),
    "sparse, logistic": Case("hmc", "logistic", None, NORMAL * 3, 25, wide=True),
    "tall, student": Case("tall", bl.StudentNoise(), _EXPONENTIAL, NORMAL, 500, thin=3),
    "tall, ordinal": Case("tall", "ordinal", None, NORMAL, 500, thin=3),
    "tall, multinomial": Case("tall", "multinomial", None, NORMAL, 500, thin=3),
    "tall, varying noise": Case("tall", "varying noise", None, NORMAL, 500, thin=3),
    "tall, probit": Case("tall", "probit", None, NORMAL, 2000, thin=3),
    "tall, cloglog": Case("tall", "cloglog", None, NORMAL, 2000, thin=3),
    "tall, binomial": Case("tall", "binomial", None, NORMAL, 1000, thin=3),
    "tall, poisson": Case("tall", "poisson", None, NARROW, 2000, thin=3),
    "tall, negative binomial": Case("tall", "negative binomial", 2.0, NARROW, 2000, thin=3),
}


def from_prior(prior: Any, rng: np.random.Generator) -> float:
    match prior:
        case bl.Normal(mu, sigma):
            return rng.normal(mu, sigma)
        case bl.StudentT(nu, mu, sigma):
            return mu + sigma * rng.standard_t(nu)
        case bl.Laplace(mu, b):
            return rng.laplace(mu, b)
        case ElasticNet(l1, l2):
            beta = rng.laplace(0, 1 / l1)
            return beta if rng.random() < np.exp(-l2 * beta**2 / 2) else from_prior(prior, rng)
        case bl.Truncated(inner):
            beta = from_prior(inner, rng)
            return beta if prior.bounds[0] < beta < prior.bounds[1] else from_prior(prior, rng)
        case bl.Exponential(lam):
            return rng.exponential(1 / lam)
        case Gamma(alpha, beta):
            return rng.gamma(alpha, 1 / beta)
        case InverseRootExponential(lam):
            return rng.exponential(1 / lam) ** -2
        case bl.HalfNormal(sigma):
            return abs(rng.normal(0, sigma))
        case bl.HalfCauchy(beta):
            return abs(beta * rng.standard_cauchy())
        case bl.HalfStudentT(nu, sigma):
            return abs(sigma * rng.standard_t(nu))
    raise TypeError(f"No way to simulate {prior}.")


def from_horseshoe(X: Array, sigma: float, rng: np.random.Generator) -> Array:
    n, d = X.shape
    tau = abs(rng.standard_cauchy()) * NONZERO / (d - NONZERO) * sigma / np.sqrt(n)
    local = np.abs(rng.standard_cauchy(d))
    c2 = SLAB**2 * stats.invgamma.rvs(2, scale=2, random_state=rng)
    regularised = np.sqrt(c2 * local**2 / (c2 + tau**2 * local**2))
    return rng.normal(0, tau * regularised) / X.std(axis=0, ddof=1)


class _Levels:
    """As a SciPy distribution, given each level's probability along the first axis."""

    @staticmethod
    def rvs(p: Array, random_state: np.random.Generator) -> Any:
        return random_state.multinomial(1, p.T).argmax(axis=1)

    @staticmethod
    def logpmf(y: Any, p: Array) -> Array:
        return np.log(p[y, :, np.arange(len(y))].T)


def likelihood(case: Case, eta: Array, scales: dict[str, Any]) -> tuple[Any, tuple[Any, ...]]:
    """SciPy's distribution of the response, and its arguments."""
    scale = scales.get(case.scale_name, case.scale)
    match case.family:
        case name if name in OUTCOMES:
            return OUTCOMES[name][2](eta, scale), ()
        case "varying noise":
            return stats.norm, (eta[0], np.exp(eta[1]))
        case "ordinal":
            return _Levels, (np.diff(special.expit(eta[1:] - eta[0]), axis=0, prepend=0, append=1),)
        case "multinomial":
            return _Levels, (special.softmax([0 * eta[0], *eta], axis=0),)
        case bl.GaussianNoise():
            return stats.norm, (eta, scale)
        case bl.LaplaceNoise():
            return stats.laplace, (eta, scale)
        case bl.StudentNoise():
            return stats.t, (scales.get("nu", case.family.nu), eta, scale)
    _, distribution, arguments = DISCRETE[case.family]
    return distribution, arguments(eta, scale)


def levels(n: int) -> dict[str, Array]:
    """Five levels of `a` of unequal sizes; four of `b`, which cross them; `c`, nested in `a`;
    `m`, of three rows each; and times `t`, which are uneven and now and then repeat."""
    a = (5 * (np.arange(n) / n) ** 1.5).astype(int)
    t = np.cumsum(np.resize([1, 1, 0, 1, 3, 0.5, 1], n))
    return {
        "a": a,
        "b": np.arange(n) % 4,
        "c": 4 * a + np.arange(n) % 4,
        "m": np.arange(n) // 3,
        "t": t,
    }


def spline_covariance(x: Array, k: int) -> Array:
    """Of a smooth's departure from its line at τ = 1, from the splines that are 1 at one knot."""
    knots = np.quantile(np.unique(x), np.linspace(0, 1, k))
    spline = interpolate.CubicSpline(knots, np.eye(k), bc_type="natural")
    nodes, weights = np.polynomial.legendre.leggauss(2)
    halves = np.diff(knots)[:, None] / 2
    bends = spline((knots[:-1, None] + halves * (1 + nodes)).ravel(), 2)
    penalties, axes = np.linalg.eigh((bends.T * (halves * weights).ravel()) @ bends)
    curves, line = spline(x) @ axes[:, 2:] / np.sqrt(penalties[2:]), np.vander(x, 2)
    curves -= line @ np.linalg.lstsq(line, curves)[0]
    return curves @ curves.T * len(x) / (curves**2).sum()


def series_covariance(t: Array, series: Array, rho: float) -> Array:
    gaps = np.concatenate([np.diff(np.unique(t[series == one])) for one in np.unique(series)])
    return (series[:, None] == series) * rho ** (np.abs(t[:, None] - t) / np.median(gaps))


def group_truth(
    case: Case, X: Array, rng: np.random.Generator
) -> tuple[list[Array], dict[str, float]]:
    """Each term's effects, (J, q), and its scales, as they are at x0 = 0."""
    effects, scales = [], {}
    for name, slope in GROUPS[case.groups].items():
        if "(" in name:
            scales[f"sd({name})"], columns = from_prior(GROUP_SD, rng), levels(case.n)
            if name.startswith("ar1"):
                scales[f"cor({name})"] = rho = rng.random()
                covariance = series_covariance(columns["t"], columns["a"] * ("|" in name), rho)
            else:
                covariance = spline_covariance(X[:, 0], 6)
            unit = rng.multivariate_normal(np.zeros(case.n), covariance)
            effects.append(scales[f"sd({name})"] * unit[:, None])
            continue
        sd, r = [from_prior(GROUP_SD, rng) for _ in range(2)], 2 * rng.beta(2, 2) - 1  # LKJ(2)
        shift = np.array([[1, -X[:, 0].mean() * slope], [0, 1]])
        covariance = shift @ (np.outer(sd, sd) * [[1, r], [r, 1]]) @ shift.T
        J, sd = len(np.unique(levels(case.n)[name])), np.sqrt(np.diag(covariance))
        effects.append(rng.multivariate_normal([0, 0], covariance, J)[:, : 1 + slope])
        scales[f"sd(Intercept|{name})"] = sd[0]
        if slope:
            scales[f"sd(x0|{name})"] = sd[1]
            scales[f"cor(Intercept,x0|{name})"] = covariance[0, 1] / sd.prod()
    return effects, scales


def predictor(case: Case, X: Array, beta: Array, effects: list[Array]) -> Array:
    """η, (S, n) or (output, S, n), from β, (S, d), and effects, (S, J, q)."""
    d, ones = X.shape[1], np.ones(len(X))
    if case.family == "ordinal":
        eta, more = beta[:, :d] @ X.T, [np.outer(cut, ones) for cut in beta[:, d:].T]
    else:
        eta, rest = beta[:, :1] + beta[:, 1 : d + 1] @ X.T, beta[:, d + 1 :]
        more = [rest @ np.vstack([ones, X.T])[: rest.shape[1]]] if rest.size else []
    for (name, slope), b in zip(GROUPS[case.groups].items(), effects, strict=True):
        own = b if "(" in name else b[:, np.unique(levels(case.n)[name], return_inverse=True)[1]]
        eta += own[..., 0] + slope * own[..., -1] * X[:, 0]
    return np.array([eta, *more]) if more else eta


def simulate(case: Case, rng: np.random.Generator) -> tuple[Any, ...]:
    """X, y, and the true coefficients, group effects and inferred scales."""
    d = len(case.slopes)
    X = rng.normal(size=(case.n, d)) + rng.normal(1, 0.7, (case.n, 1))  # correlated, off centre
    if case.rare:
        X[:, -1] = np.arange(case.n) < 5
    scales = {}
    if not isinstance(case.scale, float | None):
        scales[case.scale_name] = from_prior(case.scale, rng)
    if case.family == bl.StudentNoise():
        scales["nu"] = rng.gamma(2, 10)
    if case.horseshoe:
        slopes = from_horseshoe(X, scales.get("sigma", 2.0), rng)
    else:
        slopes = np.array([from_prior(prior, rng) for prior in case.slopes])
    beta = np.append(from_prior(INTERCEPT, rng) - X.mean(axis=0) @ slopes, slopes)
    if case.family == "ordinal":
        cuts = np.sort([from_prior(INTERCEPT, rng) for _ in range(2)])
        beta = np.append(slopes, cuts + X.mean(axis=0) @ slopes)
    elif case.family in (*SEVERAL, *ZEROS):
        priors = (INTERCEPT, *case.slopes) if case.family == "multinomial" else (SPREAD,) * 2
        first, *rest = (from_prior(prior, rng) for prior in priors)
        beta = np.array([*beta, first - X.mean(axis=0)[: len(rest)] @ rest, *rest])
    effects, more = group_truth(case, X, rng)
    eta = predictor(case, X, beta[None], [b[None] for b in effects])[..., 0, :]
    family, arguments = likelihood(case, eta, scales)
    y = family.rvs(*arguments, random_state=rng)
    if case.family in ("ordinal", "multinomial") and len(set(y)) < 2 + (
        case.family == "multinomial"
    ):
        return simulate(case, rng)  # choosing by the data alone leaves ranks uniform
    if case.family in OUTCOMES and len(set(y)) < 3:  # as when all are censored
        return simulate(case, rng)
    if case.family == "beta" and y.max() == 1:  # by rounding
        return simulate(case, rng)
    return X, y, beta, effects, scales | more


def problem_of(case: Case, X: Array, y: Array) -> Problem:
    prior = case.slopes[0] if case.horseshoe else {f"x{j}": p for j, p in enumerate(case.slopes)}
    priors: dict[str, Any] = {"prior": prior, "intercept": INTERCEPT}
    make = {
        **{name: each[0] for name, each in DISCRETE.items()},
        **{name: each[0] for name, each in OUTCOMES.items()},
        "ordinal": partial(bl.ordinal, levels=[0, 1, 2]),
        "multinomial": bl.multinomial,
        "varying noise": partial(bl.linear, sigma="~ x0", sigma_prior=SPREAD),
    }.get(case.family, partial(bl.linear, noise=case.family))
    if case.family == "flexible":
        del priors["intercept"]  # which is the baseline's
    if case.scale is not None:
        priors[case.scale_name] = case.scale
    with warnings.catch_warnings(action="ignore", category=bl.FitWarning):  # of separation
        if case.groups:
            columns = {"y": y, **dict(zip(prior, X.T, strict=True)), **levels(case.n)}
            formula = f"y ~ {' + '.join(prior)} + {case.groups}"
            return make(formula, columns, group_sd=GROUP_SD, **priors)._problem
        problem = replace(
            make(csr_array(X) if case.wide else X, y, **priors)._problem, wide=case.wide
        )
    if not case.horseshoe:
        return problem
    return replace(problem, terms=(problem.terms[0], replace(problem.terms[1], slab=SLAB)))


def package_sampler(problem: Problem, name: str, settings: Settings) -> Draws:
    with mock.patch.object(standardised, "_LARGE", 0):  # so that 500 levels move one by one
        return run(problem, name, settings)[1]


def replicate(case: Case, sampler: Sampler, rng: np.random.Generator) -> Array:
    """Every parameter and the log likelihood, in columns: the truth, then the thinned draws."""
    if case.family in CURVES:
        return _replicate_curve(case, sampler, rng)
    X, y, beta, effects, scales = simulate(case, rng)
    settings = Settings(KEPT * case.thin, chains=1, seed=int(rng.integers(2**32)))
    try:
        draws = sampler(problem := problem_of(case, X, y), case.sampler, settings)
    except Unsound:  # a refusal rests on the data alone, as when a level has hardly any rows
        return replicate(case, sampler, rng)
    kept = np.s_[0, :: case.thin]
    if case.family == "flexible":
        return _slopes_and_survival(problem, X, beta, draws.beta[kept])
    beta = np.vstack([beta, draws.beta[kept]])
    stacked = {name: np.append(x, draws.scales[name][kept])[:, None] for name, x in scales.items()}
    drawn = [b.transpose(2, 3, 0, 1)[kept] for b in draws.effects]
    for k in (k for k, term in enumerate(problem.latent) if "(" in term.name):
        Z = problem.require_rows("").load("").latent[k]
        drawn[k] = Z.times(drawn[k].transpose(1, 2, 0)).T[..., None]
    effects = [np.vstack([true[None], b]) for true, b in zip(effects, drawn, strict=True)]
    family, arguments = likelihood(case, predictor(case, X, beta, effects), stacked)
    log_density = getattr(family, "logpmf", None) or family.logpdf
    first = (b[:, 0] for b in effects)
    return np.column_stack(
        [beta, *stacked.values(), *first, log_density(y, *arguments).sum(axis=1)]
    )


def _replicate_curve(case: Case, sampler: Sampler, rng: np.random.Generator) -> Array:
    options, of_top, distribution = CURVES[case.family]
    priors = {"top": of_top, "ed50": INTERCEPT, "ed50: x0": case.slopes[0], "steep": SPREAD}
    dose, x, level = np.resize(DOSES, case.n), rng.normal(1, 1, case.n), levels(case.n)["a"]

    def response(beta: Array, effects: Array, sigma: Any) -> Any:
        """From β, (S, 4), the levels' effects, (S, J), and σ, (S, 1)."""
        top, intercept, slope, steep = beta.T[..., None]
        ed50, power = np.exp(intercept + slope * x + effects[:, level]), np.exp(steep)
        return distribution(np.exp(top) * dose**power / (dose**power + ed50**power), sigma)

    beta = np.array([[from_prior(prior, rng) for prior in priors.values()]])
    beta[:, 1] -= x.mean() * beta[:, 2]
    scales = {"sigma": from_prior(case.scale, rng)} if case.scale else {}
    effects = np.zeros((1, level.max() + 1))
    formula = "~ x0"
    if case.groups:
        scales["ed50: sd(Intercept|a)"] = sd = from_prior(GROUP_SD, rng)
        effects = rng.normal(0, sd, effects.shape)
        formula, options = f"{formula} + {case.groups}", options | {"group_sd": GROUP_SD}
    y = response(beta, effects, scales.get("sigma")).rvs((1, case.n), rng)[0]

    columns = {"y": y, "dose": dose, "x0": x, "a": level}
    parameters = {"top": "~ 1", "ed50": formula, "steep": "~ 1"}
    model = bl.nonlinear(CURVE, columns, parameters=parameters, prior=priors, **options)
    settings = Settings(KEPT * case.thin, chains=1, seed=int(rng.integers(2**32)))
    draws = sampler(model._problem, case.sampler, settings)
    kept = np.s_[0, :: case.thin]
    beta = np.vstack([beta, draws.beta[kept]])
    stacked = {name: np.append(s, draws.scales[name][kept])[:, None] for name, s in scales.items()}
    first = []
    if case.groups:
        effects = np.vstack([effects, draws.effects[0].transpose(2, 3, 0, 1)[kept][..., 0]])
        first = [effects[:, 0]]
    family = response(beta, effects, stacked.get("sigma"))
    log_density = family.logpdf if case.scale else family.logpmf
    return np.column_stack([beta, *stacked.values(), *first, log_density(y).sum(axis=1)])


def _slopes_and_survival(problem: Problem, X: Array, beta: Array, drawn: Array) -> Array:
    """As `replicate`, with the first row's cumulative hazard in place of the baseline's terms."""
    at = evaluate(problem, problem.require_rows("").load("")[:1], drawn, {})
    H = at.problem.family.cumulative_hazard(HORIZON, at.eta, **at.scales)  # type: ignore[attr-defined]
    true = -np.log(outcomes.Hump(beta[0] + X[0] @ beta[1:]).sf(HORIZON))
    return np.column_stack([np.vstack([beta, drawn[:, : len(beta)]])[:, 1:], np.append(true, H)])


def uniformity(ranks: Any, rng: np.random.Generator) -> float:
    """A p-value for every column of `ranks` being uniform, with Bonferroni's allowance.

    Jittered ranks are exactly uniform on (0, 1), so their normal scores are exactly normal. The
    scores' mean shows a shift, their squares a wrong width, and Kolmogorov's test anything else.
    """
    u = (ranks + rng.random(ranks.shape)) / (KEPT + 1)
    z, n = special.ndtri(u), len(ranks)
    shift = 2 * stats.norm.sf(np.abs(z.sum(axis=0)) / np.sqrt(n))
    below = stats.chi2.cdf((z**2).sum(axis=0), n)
    p = np.array([shift, 2 * np.minimum(below, 1 - below), stats.kstest(u, "uniform").pvalue])
    return float(min(p.min() * p.size, 1))


@dataclass(frozen=True)
class Result:
    p: float
    coverage: float  # of the central 90% interval, over all quantities
    autocorrelation: float  # at lag 1 of the thinned draws' ranks, for the worst quantity

    @property
    def uniform(self) -> bool:
        return self.p > FALSE_ALARM / len(CASES)


@serial_blas()
def calibrate(
    name: str, replications: int, seed: int = 0, sampler: Sampler = package_sampler
) -> Result:
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    values = np.array([replicate(CASES[name], sampler, rng) for _ in range(replications)])
    truth, draws = values[:, :1], values[:, 1:]
    ranks, tail = (draws < truth).sum(axis=1), (KEPT + 1) // 20
    order = stats.rankdata(draws, axis=1) - (KEPT + 1) / 2
    lagged = (order[:, 1:] * order[:, :-1]).mean(axis=(0, 1)) / order.var(axis=(0, 1))
    return Result(
        p=uniformity(ranks, rng),
        coverage=float(((ranks >= tail) & (ranks <= KEPT - tail)).mean()),
        autocorrelation=float(lagged.max() + 1 / (KEPT - 1)),  # centring costs that much
    )


def too_narrow(problem: Problem, name: str, settings: Settings) -> Draws:
    draws = package_sampler(problem, name, settings)
    mean = draws.beta.mean(axis=1)
    return replace(draws, beta=mean + 0.5 * (draws.beta - mean))


def shifted(problem: Problem, name: str, settings: Settings) -> Draws:
    draws = package_sampler(problem, name, settings)
    return replace(draws, beta=draws.beta + 0.5 * draws.beta.std(axis=1))


def blind(problem: Problem, name: str, settings: Settings) -> Draws:
    """The prior calibrates every parameter perfectly. Only the log likelihood gives it away."""
    theta = problem.terms[0].draw(np.random.default_rng(settings.seed), settings.draws, {})
    return settings.collect(problem, theta, {}, {})


PLANTED = {"half as wide": too_narrow, "shifted by 0.5 sd": shifted, "ignores the data": blind}
PLANTED_IN = "exact, known sigma"


def _row(label: str, case: Case, result: Result) -> str:
    family = getattr(case.family, "name", case.family)
    family += f", ν = {case.family.nu:g}" if getattr(case.family, "nu", None) else ""
    scale = "" if case.scale is None else type(case.scale).__name__.replace("float", "known")
    kinds = list(dict.fromkeys(type(prior).__name__ for prior in case.slopes))
    slopes = "mixed" if case.slopes[:4] == MIXED else ", ".join(kinds)
    cells = [label, family, scale, slopes + " (rare)" * case.rare + " (sparse)" * case.wide]
    if case.groups:
        cells[-1] += "; `{}`".format(case.groups.replace("|", r"\|"))
    cells += [f"{case.n:,} × {len(case.slopes) + 1}", str(case.thin)]
    cells += [f"{result.autocorrelation:.2f}", f"{result.coverage:.3f}", f"{result.p:.2g}"]
    return "| " + " | ".join([*cells, "yes" if result.uniform else "no"]) + " |"


def main() -> int:
    parser = argparse.ArgumentParser(description="Simulation-based calibration.")
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose names match this pattern")
    options = parser.parse_args()
    chosen = {name: case for name, case in CASES.items() if re.search(options.only, name)}
    runs = [(case.sampler, name, package_sampler) for name, case in chosen.items()]
    runs.sort(key=lambda each: each[0])
    runs += [(f"planted: {fault}", PLANTED_IN, sampler) for fault, sampler in PLANTED.items()]
    print(
        "| Sampler | Family | Scale | Slopes | n × d | Thinning | Lag 1 | Coverage | p | Uniform |"
    )
    print("|---" * 10 + "|")
    surprises = 0
    for label, name, sampler in runs:
        result = calibrate(name, options.replications, options.seed, sampler)
        print(_row(label, CASES[name], result), flush=True)
        surprises += result.uniform != (sampler is package_sampler)
    return int(surprises > 0)


if __name__ == "__main__":
    raise SystemExit(main())
