"""The timed work. Each job runs in a process of its own: python -m benchmarks.jobs NAME ARGS...

A job prints one JSON object. Making the table and computing the ESS are never timed.
"""

import json
import resource
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import tables

type Result = dict[str, Any]
type Later = Callable[[], Result]  # to call once the clock has stopped

BUDGET = 12  # seconds after which a job stops repeating itself


def load(work: str) -> tuple[str, str, pd.DataFrame]:
    """The family, the response and the frame. `work` is a data set, or family-rows-columns."""
    import bayes_linear as bl

    if work == "diabetes":
        return "linear", "target", bl.datasets.load(work)
    if work == "breast_cancer":
        frame = bl.datasets.load(work).dropna()
        return "logistic", "diagnosis", frame.assign(diagnosis=1 * (frame.diagnosis == "malignant"))
    if work == "sparse":
        return "linear", "y", tables.sparse()
    family, n, d, *rare = work.split("-")
    frame = tables.table(family, int(n), int(d))
    return family, "y", tables.with_rare_category(frame) if rare else frame


def ours(family: str, response: str, frame: Any, seed: int, horseshoe: bool = False) -> Later:
    import bayes_linear as bl

    prior = bl.Horseshoe() if horseshoe else None
    make = partial(bl.logistic, link="probit") if family == "probit" else getattr(bl, family)
    fit = make(f"{response} ~ .", frame, prior=prior).sample(seed=seed)
    return lambda: (
        describe(fit.idata["posterior"]["beta"].values)
        | {
            "sampler": fit.sampler,
            "clean": fit.diagnostics.ok,
            "divergences": fit.diagnostics.divergences,
        }
    )


def bambi(family: str, response: str, frame: Any, seed: int, horseshoe: bool = False) -> Later:
    """Bambi at its best: nutpie, low-rank adaptation, short tuning, standardised columns."""
    import bambi as bmb

    X = frame.drop(columns=response)
    mean, sd = X.mean(), X.std()
    standard = ((X - mean) / sd).assign(**{response: frame[response]})
    formula, terms = " + ".join(X), list(X)
    # Our default priors, so that both tools sample one posterior.
    y = frame[response]
    location, spread = (y.mean(), y.std()) if family == "linear" else (0, 1)
    location = np.log(y.mean()) if family == "poisson" else location
    priors = {"Intercept": bmb.Prior("Normal", mu=location, sigma=2.5 * spread)}
    priors["common"] = bmb.Prior("Normal", mu=0, sigma=2.5 * spread)
    if family == "linear":
        priors["sigma"] = bmb.Prior("Exponential", lam=1 / spread)
    options = {"adaptation": "low_rank"}
    if horseshoe:
        # Bambi shares a global scale only within one term, so the columns are bound into one.
        formula = "columns()"
        terms, priors[formula] = [formula], bmb.Prior("Horseshoe")
        # Low-rank adaptation is several times slower than this on a horseshoe of 400 variables.
        options = {"adaptation": "diag", "target_accept": 0.95}
    model = bmb.Model(
        f"{response} ~ {formula}",
        standard,
        family={"linear": "gaussian", "poisson": "poisson"}.get(family, "bernoulli"),
        link="probit" if family == "probit" else None,
        priors=priors,
        extra_namespace={"columns": standard[list(X)].to_numpy} if horseshoe else None,
    )
    idata = model.fit(
        tune=1000 if horseshoe else 400,
        chains=4,
        cores=2,
        inference_method="nutpie",
        nuts=options,
        random_seed=seed,
        # From jittered starts its probit rounds to 0 or 1, and a fit takes over five minutes.
        compile_kwargs={"jitter_rvs": set()} if family == "probit" else None,
        progressbar=False,
    )

    def result() -> Result:
        beta = np.dstack([idata["posterior"][term] for term in ["Intercept", *terms]])
        found = describe(beta)  # the ESS is of the coefficients as Bambi sampled them
        beta[..., 1:] /= sd.to_numpy()
        beta[..., 0] -= beta[..., 1:] @ mean.to_numpy()
        diverged = int(idata["sample_stats"]["diverging"].sum())
        return describe(beta) | {"ess": found["ess"], "divergences": diverged}

    return result


def statsmodels(family: str, response: str, frame: Any, seed: int) -> Later:
    import statsmodels.api as sm

    fitted = sm.OLS(frame[response], sm.add_constant(frame.drop(columns=response))).fit()
    return lambda: {"mean": list(fitted.params)}


def sklearn(family: str, response: str, frame: Any, seed: int) -> Later:
    from sklearn.linear_model import LogisticRegression

    # Next to no penalty, so that its answer can be compared with ours.
    estimator = LogisticRegression(solver="newton-cholesky", alpha=1e-8)
    estimator.fit(frame.drop(columns=response), frame[response])
    return lambda: {"mean": [*estimator.intercept_, *estimator.coef_[0]]}


def describe(beta: Any) -> Result:
    from arviz_stats.base import array_stats as az

    each = np.moveaxis(beta, -1, 0)
    return {
        "mean": list(each.mean(axis=(1, 2))),
        "sd": list(each.std(axis=(1, 2))),
        "ess": float(az.ess(each).min()),
        "r_hat": float(az.rhat(each).max()),
    }


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def warm(tool: str, work: str) -> Result:
    """The median of up to nine fits, in a process that has already fitted such a model once."""
    family, response, frame = load(work)
    options = {"horseshoe": True} if work == "sparse" else {}
    fit = {"ours": ours, "bambi": bambi, "statsmodels": statsmodels, "sklearn": sklearn}[tool]
    first = frame.iloc[:30, -12:] if options else frame.head(700 if tool == "bambi" else 10_000)
    fit(family, response, first.drop(columns="rare", errors="ignore"), 0, **options)
    return repeated(lambda seed: fit(family, response, frame, seed, **options))


def repeated(fit: Callable[[int], Later]) -> Result:
    runs: list[Result] = []
    while len(runs) < 9 and sum(run["seconds"] for run in runs) < BUDGET:
        start = time.perf_counter()
        result = fit(len(runs) + 1)
        runs.append({"seconds": time.perf_counter() - start} | result())
    middle = sorted(runs, key=lambda run: run["seconds"] / run.get("ess", 1))[len(runs) // 2]
    return middle | {"clean": all(run.get("clean", True) for run in runs)}


def memory(work: str) -> Result:
    """The process's peak through a fit and a prediction for every row."""
    import bayes_linear as bl

    family, response, frame = load(work)
    getattr(bl, family)(f"{response} ~ .", frame).sample(seed=1).predict(frame, interval=None)
    return {"peak": peak_bytes(), "input": int(frame.memory_usage().sum())}


def parquet(path: str) -> Result:
    ours("linear", "y", tables.table("linear", 1000, 20), 0)
    start = time.perf_counter()
    result = ours("linear", "y", path, 1)
    return {"seconds": time.perf_counter() - start, "peak": peak_bytes()} | result()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = {"warm": warm, "memory": memory, "parquet": parquet}[sys.argv[1]]
    print(json.dumps(job(*sys.argv[2:])))
