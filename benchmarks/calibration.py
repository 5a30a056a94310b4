"""Simulation-based calibration of every noise, sampler and proper prior.

If parameters are drawn from the prior and data from the likelihood, the truth is one more draw
from the posterior, so its rank among a correct sampler's independent draws is uniform. Truth,
data and log likelihood all come from NumPy and SciPy here, and never from the package.

    python -m benchmarks.calibration [--replications 500] [--seed 0]
"""

import argparse
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.arrays import Array
from bayes_linear.draws import Draws
from bayes_linear.problem.problem import Problem
from bayes_linear.samplers.choose import run
from bayes_linear.samplers.settings import Settings
from bayes_linear.threads import serial_blas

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
HORSESHOE = (bl.Horseshoe(NONZERO),) * 5


@dataclass(frozen=True)
class Case:
    """`noise` is None for a logistic model. With `rare`, the last column is 1 in five rows."""

    sampler: str
    noise: Any
    sigma: Any
    slopes: tuple[Any, ...]
    n: int
    thin: int = 8
    rare: bool = False

    @property
    def horseshoe(self) -> bool:
        return isinstance(self.slopes[0], bl.Horseshoe)


_GAUSSIAN, _EXPONENTIAL = bl.GaussianNoise(), bl.Exponential(1)
QUICK = {
    "exact, known sigma": Case("exact", _GAUSSIAN, 1.5, NORMAL, 10, thin=1),
    "exact, d > n": Case("exact", _GAUSSIAN, bl.HalfCauchy(1), NORMAL * 4, 6, thin=1),
    "gaussian, large n": Case("nuts", _GAUSSIAN, _EXPONENTIAL, NORMAL, 70),
    "gaussian, known sigma": Case("nuts", _GAUSSIAN, 2.0, MIXED, 12),
    "gaussian, d > n": Case("nuts", _GAUSSIAN, bl.HalfNormal(2), MIXED * 2, 6, thin=20),
    "laplace": Case("nuts", bl.LaplaceNoise(), bl.HalfCauchy(1), NORMAL, 20),
    "student": Case("nuts", bl.StudentNoise(), bl.HalfStudentT(3, 1), NORMAL, 30),
    "student, fixed nu": Case("nuts", bl.StudentNoise(nu=3), _EXPONENTIAL, NORMAL, 20),
    "logistic": Case("nuts", None, None, NORMAL, 25),
    "horseshoe": Case("nuts", _GAUSSIAN, _EXPONENTIAL, HORSESHOE, 15),
    "horseshoe, logistic": Case("nuts", None, None, HORSESHOE, 40),
    "tall": Case("tall", None, None, NORMAL, 2000, thin=3),
    "tall, rare category": Case("tall", None, None, RARE, 2000, thin=3, rare=True),
}
CASES = QUICK | {
    "exact, exponential": Case("exact", _GAUSSIAN, _EXPONENTIAL, NORMAL, 70, thin=1),
    "exact, half-normal": Case("exact", _GAUSSIAN, bl.HalfNormal(2), NORMAL, 8, thin=1),
    "exact, half-t": Case("exact", _GAUSSIAN, bl.HalfStudentT(3, 1), NORMAL, 4, thin=1),
    "gaussian, small n": Case("nuts", _GAUSSIAN, _EXPONENTIAL, NORMAL, 8),
    "logistic, mixed priors": Case("nuts", None, None, MIXED, 25),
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
        case bl.Exponential(lam):
            return rng.exponential(1 / lam)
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


def likelihood(case: Case, eta: Array, scales: dict[str, Any]) -> tuple[Any, tuple[Any, ...]]:
    """SciPy's distribution of the response, and its arguments."""
    sigma = scales.get("sigma", case.sigma)
    match case.noise:
        case bl.GaussianNoise():
            return stats.norm, (eta, sigma)
        case bl.LaplaceNoise():
            return stats.laplace, (eta, sigma)
        case bl.StudentNoise():
            return stats.t, (scales.get("nu", case.noise.nu), eta, sigma)
    return stats.bernoulli, (special.expit(eta),)


def simulate(case: Case, rng: np.random.Generator) -> tuple[Array, Array, Array, dict[str, float]]:
    """X, y, and the true coefficients and inferred scales."""
    d = len(case.slopes)
    X = rng.normal(size=(case.n, d)) + rng.normal(1, 0.7, (case.n, 1))  # correlated, off centre
    if case.rare:
        X[:, -1] = np.arange(case.n) < 5
    scales = {}
    if not isinstance(case.sigma, float | None):
        scales["sigma"] = from_prior(case.sigma, rng)
    if case.noise == bl.StudentNoise():
        scales["nu"] = rng.gamma(2, 10)
    if case.horseshoe:
        slopes = from_horseshoe(X, scales.get("sigma", 2.0), rng)
    else:
        slopes = np.array([from_prior(prior, rng) for prior in case.slopes])
    beta = np.append(from_prior(INTERCEPT, rng) - X.mean(axis=0) @ slopes, slopes)
    family, arguments = likelihood(case, beta[0] + X @ slopes, scales)
    return X, family.rvs(*arguments, random_state=rng), beta, scales


def problem_of(case: Case, X: Array, y: Array) -> Problem:
    prior = case.slopes[0] if case.horseshoe else {f"x{j}": p for j, p in enumerate(case.slopes)}
    priors: dict[str, Any] = {"prior": prior, "intercept": INTERCEPT}
    if case.noise is None:
        with warnings.catch_warnings(action="ignore", category=bl.FitWarning):  # of separation
            problem = bl.logistic(X, y, **priors)._problem
    else:
        problem = bl.linear(X, y, sigma=case.sigma, noise=case.noise, **priors)._problem
    if not case.horseshoe:
        return problem
    return replace(problem, terms=(problem.terms[0], replace(problem.terms[1], slab=SLAB)))


def package_sampler(problem: Problem, name: str, settings: Settings) -> Draws:
    return run(problem, name, settings)[1]


def replicate(case: Case, sampler: Sampler, rng: np.random.Generator) -> Array:
    """Every parameter and the log likelihood, in columns: the truth, then the thinned draws."""
    X, y, beta, scales = simulate(case, rng)
    settings = Settings(KEPT * case.thin, chains=1, seed=int(rng.integers(2**32)))
    draws, kept = sampler(problem_of(case, X, y), case.sampler, settings), np.s_[0, :: case.thin]
    beta = np.vstack([beta, draws.beta[kept]])
    stacked = {name: np.append(x, draws.scales[name][kept])[:, None] for name, x in scales.items()}
    family, arguments = likelihood(case, beta[:, :1] + beta[:, 1:] @ X.T, stacked)
    log_density = family.logpmf if case.noise is None else family.logpdf
    return np.column_stack([beta, *stacked.values(), log_density(y, *arguments).sum(axis=1)])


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
    noise = "logistic" if case.noise is None else case.noise.name
    noise += f", ν = {case.noise.nu:g}" if getattr(case.noise, "nu", None) else ""
    sigma = "" if case.sigma is None else type(case.sigma).__name__.replace("float", "known")
    kinds = list(dict.fromkeys(type(prior).__name__ for prior in case.slopes))
    slopes = "mixed" if case.slopes[:4] == MIXED else ", ".join(kinds)
    cells = [label, noise, sigma, slopes + " (rare)" * case.rare]
    cells += [f"{case.n:,} × {len(case.slopes) + 1}", str(case.thin)]
    cells += [f"{result.autocorrelation:.2f}", f"{result.coverage:.3f}", f"{result.p:.2g}"]
    return "| " + " | ".join([*cells, "yes" if result.uniform else "no"]) + " |"


def main() -> int:
    parser = argparse.ArgumentParser(description="Simulation-based calibration.")
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    runs = [(case.sampler, name, package_sampler) for name, case in CASES.items()]
    runs.sort(key=lambda each: each[0])
    runs += [(f"planted: {fault}", PLANTED_IN, sampler) for fault, sampler in PLANTED.items()]
    print("| Sampler | Noise | σ | Slopes | n × d | Subsampler | Lag 1 | Coverage | p | Uniform |")
    print("|---" * 10 + "|")
    surprises = 0
    for label, name, sampler in runs:
        result = calibrate(name, options.replications, options.seed, sampler)
        print(_row(label, CASES[name], result), flush=True)
        surprises += result.uniform != (sampler is package_sampler)
    return int(surprises > 0)


if __name__ == "__main__":
    raise SystemExit(main())
