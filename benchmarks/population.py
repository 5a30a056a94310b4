"""How often the 90% interval of `effects` for the population holds the truth.

With the truth drawn from the priors, a right answer covers exactly 90 times in 100. With a fixed
truth under the default priors, as users meet it, it need only come near. Levels are drawn afresh
for each data set, and the true effect is worked out by SciPy's quadrature.

    python -m benchmarks.population [--replications 1000] [--seed 0] [--only PATTERN]
"""

import argparse
import itertools
import re
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import integrate, special, stats

import bayes_linear as bl
from bayes_linear.arrays import Array

WANTED = 0.86, 0.94
PRIORS = {"prior": bl.Normal(0, 1), "intercept": bl.Normal(0, 1), "group_sd": bl.HalfNormal(1)}

# A table, its levels' part of η, and the sd of that part in each arm.
type Study = tuple[pd.DataFrame, Array, tuple[float, float]]


@dataclass(frozen=True)
class Design:
    """`study` takes two sds and a correlation. `sds` are those of the fixed truth."""

    formula: str
    study: Callable[[np.random.Generator, Array, float], Study]
    sds: tuple[float, float]


def _clusters(rng: np.random.Generator, sds: Array, _: float) -> Study:
    """Ten tanks in each arm, numbered from 0 in both, with 15 rows each."""
    arm, tank = np.indices((2, 10, 15)).reshape(3, -1)[:2]
    effects = rng.normal(0, sds[0], (2, 10))[arm, tank]
    return pd.DataFrame({"arm": arm, "tank": tank}), effects, (sds[0], sds[0])


def _split_plot(rng: np.random.Generator, sds: Array, _: float) -> Study:
    """Twelve blocks, each with a plot of either arm, and 12 rows in a plot."""
    block, arm = np.indices((12, 2, 12)).reshape(3, -1)[:2]
    effects = rng.normal(0, sds[0], 12)[block] + rng.normal(0, sds[1], (12, 2))[block, arm]
    return pd.DataFrame({"block": block, "arm": arm}), effects, (np.hypot(*sds),) * 2


def _slopes(rng: np.random.Generator, sds: Array, correlation: float) -> Study:
    """Twenty people, each with ten rows in either arm, and an effect of their own."""
    person, arm = np.indices((20, 2, 10)).reshape(3, -1)[:2]
    covariance = np.outer(sds, sds) * [[1, correlation], [correlation, 1]]
    own = rng.multivariate_normal([0, 0], covariance, 20)[person]
    without, treated = (np.sqrt(z @ covariance @ z) for z in np.array([[1, -0.5], [1, 0.5]]))
    effects = own[:, 0] + (arm - 0.5) * own[:, 1]
    return pd.DataFrame({"person": person, "arm": arm}), effects, (without, treated)


DESIGNS = {
    "cluster-randomised": Design("y ~ arm + (1 | arm:tank)", _clusters, (1, 0)),
    "split-plot": Design("y ~ arm + (1 | block/arm)", _split_plot, (0.8, 0.6)),
    "varying slope": Design("y ~ arm + (1 + arm | person)", _slopes, (0.8, 0.6)),
}
CASES = list(itertools.product(("drawn", "fixed"), DESIGNS, ("linear", "logistic")))


def _risk(eta: float, sd: float) -> float:
    return integrate.quad(lambda z: special.expit(eta + sd * z) * stats.norm.pdf(z), -9, 9)[0]


def covers(kind: str, name: str, family: str, rng: np.random.Generator) -> list[bool]:
    """Whether the interval holds the truth: that for the population, and for the levels seen."""
    design, priors = DESIGNS[name], {}
    middle, effect, sigma, sds, correlation = 0.1, 0.8, 0.5, np.array(design.sds), 0.0
    if kind == "drawn":
        (middle, effect), (sigma, *sds) = rng.normal(size=2), np.abs(rng.normal(size=3))
        correlation = 2 * rng.beta(2, 2) - 1  # LKJ(2)
        priors = PRIORS | ({"sigma": bl.HalfNormal(1)} if family == "linear" else {})
    rows, effects, (without, treated) = design.study(rng, np.array(sds), correlation)
    eta = middle + effect * (rows["arm"] - 0.5) + effects
    if family == "linear":
        y, truth = rng.normal(eta, sigma), effect
    else:
        y = rng.logistic(eta) > 0
        truth = _risk(middle + effect / 2, treated) - _risk(middle - effect / 2, without)
    with warnings.catch_warnings(action="ignore", category=bl.FitWarning):  # of so few draws
        model = getattr(bl, family)(design.formula, rows.assign(y=y), **priors)
        fit = model.sample(400, chains=2, seed=int(rng.integers(2**32)))
    found = (fit.effects("arm", groups=groups).iloc[0] for groups in ("population", "include"))
    return [bool(each["lower"] < truth < each["upper"]) for each in found]


def coverage(case: tuple[str, str, str], replications: int, seed: int = 0) -> Array:
    rng = np.random.default_rng([seed, zlib.crc32(", ".join(case).encode())])
    return np.mean([covers(*case, rng) for _ in range(replications)], axis=0)


def main() -> int:
    parser = argparse.ArgumentParser(description="Coverage of effects for the population.")
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose names match this pattern")
    options, missed = parser.parse_args(), False
    print('| Truth | Design | Model | `"population"` | `"include"` |\n|---|---|---|--:|--:|')
    for case in (case for case in CASES if re.search(options.only, ", ".join(case))):
        found = coverage(case, options.replications, options.seed)
        print(f"| {' | '.join(case)} | {found[0]:.3f} | {found[1]:.3f} |", flush=True)
        missed |= not WANTED[0] <= found[0] <= WANTED[1]
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
