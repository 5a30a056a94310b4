"""Gaps, a survey and a quantile, beside R: python -m benchmarks.samples TOOL WORK ROWS.

As in `jobs`, it prints one JSON object. R's packages need `Rscript` on the PATH.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_linear as bl
from benchmarks import tables
from benchmarks.jobs import Later, Result, describe, peak_bytes, repeated

FORMULA = f"y ~ {' + '.join(f'x{j}' for j in range(10))}"
_SURVEY = bl.Survey(weights="w", strata="stratum", clusters="cluster")


def with_gaps(n: int) -> pd.DataFrame:
    """Every other column lacks a fifth of its values."""
    frame, rng = tables.table("logistic", n, 10), np.random.default_rng(1)
    for name in frame.columns[:10:2]:
        frame[name] = frame[name].mask(rng.random(n) < 0.2)
    return frame


def surveyed(n: int) -> pd.DataFrame:
    """200 clusters in 50 strata, with lognormal weights."""
    frame, rng = tables.table("logistic", n, 10), np.random.default_rng(1)
    cluster = rng.integers(200, size=n)
    return frame.assign(cluster=cluster, stratum=cluster // 4, w=rng.lognormal(5, 0.5, n))


def skewed(n: int) -> pd.DataFrame:
    frame = tables.table("linear", n, 10)
    return frame.assign(y=frame["y"] + np.random.default_rng(1).exponential(2, n))


# The table, the family and its options.
WORK = {
    "gaps": (with_gaps, bl.logistic, {"missing": "impute"}),
    "survey": (surveyed, bl.logistic, {"survey": _SURVEY}),
    "no design": (surveyed, bl.logistic, {}),
    "quantile": (skewed, bl.linear, {"quantile": 0.9}),
}


def ours(work: str, frame: pd.DataFrame, seed: int) -> Later:
    _, family, options = WORK[work]
    fit = family(FORMULA, frame, **options).sample(seed=seed)
    return lambda: (
        describe(fit.idata["posterior"]["beta"].values)
        | {"sampler": fit.sampler, "clean": fit.diagnostics.ok}
    )


def main(tool: str, work: str, rows: str) -> Result:
    frame = WORK[work][0](int(rows))
    if tool == "ours":
        ours(work, frame.head(3000), 0)
        return repeated(lambda seed: ours(work, frame, seed)) | {"peak": peak_bytes()}
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "rows.csv"), index=False)
        script = Path(__file__).with_suffix(".R")
        return json.loads(subprocess.check_output(["Rscript", script, tool, path, FORMULA]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(main(*sys.argv[1:])))
