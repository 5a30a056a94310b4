"""How often the population's intervals hold a fixed truth, under the default priors.

Levels are drawn afresh for each data set, and the true effect is worked out by SciPy's quadrature.

    python -m benchmarks.coverage [--replications 500] [--seed 0] [--only PATTERN]
"""

import argparse
import re
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import integrate, special, stats

import bayes_linear as bl
from bayes_linear.arrays import Array

INTERCEPT, EFFECT = -0.3, 0.8
WANTED = 0.86, 0.94


@dataclass(frozen=True)
class Design:
    """`rows` gives a table and its levels' part of η. `sd` is that part's, in each arm."""

    formula: str
    rows: Callable[[np.random.Generator], tuple[pd.DataFrame, Array]]
    sd: tuple[float, float]


def _clusters(rng: np.random.Generator) -> tuple[pd.DataFrame, Array]:
    """Ten tanks in each arm, numbered from 0 in both, with 15 rows each."""
    arm, tank, _ = np.indices((2, 10, 15)).reshape(3, -1)
    return pd.DataFrame({"arm": arm, "tank": tank}), rng.normal(0, 1, (2, 10))[arm, tank]


def _split_plot(rng: np.random.Generator) -> tuple[pd.DataFrame, Array]:
    """Twelve blocks, each with a plot of either arm, and 12 rows in a plot at three doses."""
    block, arm, row = np.indices((12, 2, 12)).reshape(3, -1)
    effects = rng.normal(0, 0.8, 12)[block] + rng.normal(0, 0.6, (12, 2))[block, arm]
    return pd.DataFrame({"block": block, "arm": arm, "dose": row % 3}), effects


def _slopes(rng: np.random.Generator) -> tuple[pd.DataFrame, Array]:
    """Twenty people, each with ten rows in either arm, and an effect of their own."""
    person, arm, _ = np.indices((20, 2, 10)).reshape(3, -1)
    own = rng.normal(0, [0.8, 0.6], (20, 2))[person]
    return pd.DataFrame({"person": person, "arm": arm}), own[:, 0] + arm * own[:, 1]


DESIGNS = {
    "cluster-randomised": Design("y ~ arm + (1 | arm:tank)", _clusters, (1, 1)),
    "split-plot": Design("y ~ arm + dose + (1 | block/arm)", _split_plot, (1, 1)),
    "varying slope": Design("y ~ arm + (1 + arm | person)", _slopes, (0.8, 1)),
}
CASES = [(design, family) for design in DESIGNS for family in ("linear", "logistic")]


@cache
def truth(design: str, family: str) -> float:
    if family == "linear":
        return EFFECT

    def risk(eta: float, sd: float) -> float:
        return integrate.quad(lambda z: special.expit(eta + sd * z) * stats.norm.pdf(z), -9, 9)[0]

    without, treated = DESIGNS[design].sd
    return risk(INTERCEPT + EFFECT, treated) - risk(INTERCEPT, without)


def covers(design: str, family: str, rng: np.random.Generator) -> list[bool]:
    """Whether the 90% interval holds the truth: for the population, and for the levels seen."""
    rows, effects = DESIGNS[design].rows(rng)
    eta = INTERCEPT + EFFECT * rows["arm"] + effects
    y = rng.normal(eta, 0.5) if family == "linear" else rng.logistic(eta) > 0
    with warnings.catch_warnings(action="ignore", category=bl.FitWarning):  # of so few draws
        model = getattr(bl, family)(DESIGNS[design].formula, rows.assign(y=y))
        fit = model.sample(400, chains=2, seed=int(rng.integers(2**32)))
    found = (fit.effects("arm", groups=groups).iloc[0] for groups in ("population", "include"))
    return [bool(each["lower"] < truth(design, family) < each["upper"]) for each in found]


def coverage(design: str, family: str, replications: int, seed: int = 0) -> Array:
    rng = np.random.default_rng([seed, zlib.crc32(f"{design}, {family}".encode())])
    return np.mean([covers(design, family, rng) for _ in range(replications)], axis=0)


def main() -> int:
    parser = argparse.ArgumentParser(description="Coverage of effects for the population.")
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose names match this pattern")
    options, missed = parser.parse_args(), False
    print('| Design | Formula | Model | `"population"` | `"include"` |\n|---|---|---|--:|--:|')
    for design, family in (case for case in CASES if re.search(options.only, ", ".join(case))):
        found = coverage(design, family, options.replications, options.seed)
        formula = DESIGNS[design].formula.replace("|", r"\|")
        print(
            f"| {design} | `{formula}` | {family} | {found[0]:.3f} | {found[1]:.3f} |", flush=True
        )
        missed |= not WANTED[0] <= found[0] <= WANTED[1]
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
