"""Small models of other likelihoods, beside Bambi: python -m benchmarks.small TOOL FAMILY.

As in `jobs`, it prints one JSON object. The tool "first" fits once and prints the summary, for
whoever times the whole process.
"""

import json
import sys
import warnings
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import tables
from benchmarks.jobs import Later, describe, repeated

ROWS, TERMS = 400, " + ".join(f"x{j}" for j in range(5))

# The kind of table; our constructor and its options; and Bambi's family, link and response.
FAMILIES: dict[str, tuple[str, str, dict[str, str], str, str | None, str]] = {
    "Poisson": ("poisson", "poisson", {}, "poisson", None, "y"),
    "gamma": ("gamma", "gamma", {}, "gamma", "log", "y"),
    "beta": ("beta", "beta", {}, "beta", None, "y"),
    "ordinal": ("ordinal", "ordinal", {}, "cumulative", None, "y"),
    "survival": ("weibull", "survival", {"event": "died"}, "weibull", "log", "censored(y, side)"),
    "Weibull": (
        "weibull",
        "survival",
        {"event": "died", "distribution": "weibull"},
        "weibull",
        "log",
        "censored(y, side)",
    ),
    "hurdle": ("inflated", "poisson", {"hurdle": "~ 1"}, "hurdle_poisson", None, "y"),
    "Student": ("student", "linear", {"noise": "student"}, "t", None, "y"),
}


def fit_ours(family: str, frame: pd.DataFrame, seed: int) -> Any:
    import bayes_linear as bl

    _, constructor, options, *_ = FAMILIES[family]
    return getattr(bl, constructor)(f"y ~ {TERMS}", frame, **options).sample(seed=seed)


def ours(family: str, frame: pd.DataFrame, seed: int) -> Later:
    fit = fit_ours(family, frame, seed)
    return lambda: {
        "ess": fit.summary()["ess_bulk"].min(),
        "clean": fit.diagnostics.ok,
        "sampler": fit.sampler,
    }


def bambi(family: str, frame: pd.DataFrame, seed: int) -> Later:
    """With its own priors, which do little at this size. It has no flexible baseline."""
    import bambi as bmb

    *_, name, link, response = FAMILIES[family]
    if "died" in frame:
        frame = frame.assign(side=np.where(frame["died"], "none", "right"))
    if name == "gamma":  # its priors suppose amounts of about 1
        frame = frame.assign(y=frame["y"] / frame["y"].mean())
    if name == "cumulative":
        frame = frame.assign(y=pd.Categorical(frame["y"], ordered=True))
    idata = bmb.Model(f"{response} ~ {TERMS}", frame, family=name, link=link).fit(
        tune=400,
        chains=4,
        cores=2,
        inference_method="nutpie",
        nuts={"adaptation": "low_rank"},
        random_seed=seed,
        progressbar=False,
    )
    draws = [x.values for x in idata["posterior"].values() if "__obs__" not in x.dims]
    return lambda: {"ess": describe(np.dstack(draws))["ess"]}


def main(tool: str, family: str) -> None:
    frame = tables.outcomes(FAMILIES[family][0], ROWS)
    if tool == "first":
        print(fit_ours(family, frame, 1).summary())
        return
    fit = {"ours": ours, "bambi": bambi}[tool]
    fit(family, frame, 0)
    print(json.dumps(repeated(lambda seed: fit(family, frame, seed))))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
