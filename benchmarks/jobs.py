"""The timed work. Each job runs in a process of its own: python -m benchmarks.jobs NAME ARGS...

A job prints one JSON object. Making the table and computing the ESS are never timed.
"""

import json
import os
import resource
import sys
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import tables

type Result = dict[str, Any]
type Later = Callable[[], Result]  # to call once the clock has stopped

MESSAGES = Path(__file__).parents[2] / "shared" / "reference" / "classic" / "sms_spam.csv"
# Seconds after which a job stops repeating itself.
BUDGET = float(os.getenv("BENCH_BUDGET", "12"))


_BAMBI_FAMILIES = {
    "linear": "gaussian",
    "poisson": "poisson",
    "ordinal": "cumulative",
    "multinomial": "categorical",
}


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
    if work == "levels":
        return "linear", "y", tables.many_levels(1_000_000)
    family, n, d, *rare = work.split("-")
    frame = tables.table(family, int(n), int(d))
    return family, "y", tables.with_rare_category(frame) if rare else frame


def model_of(family: str, response: str, frame: Any, horseshoe: bool = False) -> Any:
    import bayes_linear as bl

    prior = bl.Horseshoe() if horseshoe else None
    variants = {
        "probit": partial(bl.logistic, link="probit"),
        "student": partial(bl.linear, noise="student"),
    }
    make = variants.get(family) or getattr(bl, family)
    return make(f"{response} ~ .", frame, prior=prior)


def ours(
    family: str,
    response: str,
    frame: Any,
    seed: int,
    horseshoe: bool = False,
    sampler: str = "auto",
) -> Later:
    fit = model_of(family, response, frame, horseshoe).sample(seed=seed, sampler=sampler)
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
    if family in ("ordinal", "multinomial"):
        standard[response] = pd.Categorical(y, ordered=family == "ordinal")
    if family == "ordinal":
        from pymc.distributions.transforms import ordered

        del priors["Intercept"]
        start = np.linspace(-0.02, 0.02, y.nunique() - 1)  # which it starts from, so must increase
        priors["threshold"] = bmb.Prior("Normal", mu=start, sigma=2.5, transform=ordered)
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
        family=_BAMBI_FAMILIES.get(family, "bernoulli"),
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
        posterior = idata["posterior"]
        slopes = np.stack([np.atleast_3d(posterior[term]) for term in terms], axis=-1)
        slopes = slopes.reshape(*slopes.shape[:2], -1, len(X.columns))  # (chain, draw, level, term)
        first = np.atleast_3d(posterior["threshold" if family == "ordinal" else "Intercept"])
        # The ESS is of the coefficients as Bambi sampled them.
        found = describe(np.dstack([first, slopes.reshape(*first.shape[:2], -1)]))
        slopes /= sd.to_numpy()
        if family == "ordinal":
            beta = np.dstack([slopes[:, :, 0], first + slopes @ mean.to_numpy()])
        else:
            each = np.concatenate([(first - slopes @ mean.to_numpy())[..., None], slopes], axis=-1)
            beta = each.reshape(*first.shape[:2], -1)
        diverged = int(idata["sample_stats"]["diverging"].sum())
        return describe(beta) | {"ess": found["ess"], "divergences": diverged}

    return result


def statsmodels(family: str, response: str, frame: Any, seed: int) -> Later:
    import statsmodels.api as sm

    y, X = frame[response], sm.add_constant(frame.drop(columns=response))
    kinds = {
        "poisson": sm.families.Poisson(),
        "probit": sm.families.Binomial(sm.families.links.Probit()),
    }
    fitted = (sm.GLM(y, X, kinds[family]) if family in kinds else sm.OLS(y, X)).fit()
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
    """This process's peak, without that of any worker."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def warm(tool: str, work: str, sampler: str | None = None) -> Result:
    """The median of up to nine fits, in a process that has already fitted such a model once."""
    family, response, frame = load(work)
    options = {"horseshoe": True} if work == "sparse" else {}
    fit = {"ours": ours, "bambi": bambi, "statsmodels": statsmodels, "sklearn": sklearn}[tool]
    fit = partial(fit, sampler=sampler) if sampler else fit
    first = frame.iloc[:30, -12:] if options else frame.head(700 if tool == "bambi" else 10_000)
    if (frame.shape[1] > 150 and not options) or family == "student":  # a long fit, on any release
        first = frame.iloc[:500, -6:]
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
    start = time.perf_counter()
    fit = getattr(bl, family)(f"{response} ~ .", frame).sample(seed=1)
    found = {"seconds": time.perf_counter() - start, "clean": fit.diagnostics.ok}
    fit.predict(frame, interval=None)
    return found | {"peak": peak_bytes(), "input": int(frame.memory_usage().sum())}


def effects_by() -> Result:
    """The best of three for an effect on a million rows, without `by` and with it."""
    import bayes_linear as bl

    frame = tables.table("logistic", 1_000_000, 10)
    fit = bl.logistic("y ~ .", frame.assign(g=pd.Categorical(frame.index % 5))).sample(seed=1)
    calls = {str(by): partial(fit.effects, "x0", by=by) for by in (None, "g")}
    rounds = [{by: timeit.timeit(call, number=1) for by, call in calls.items()} for _ in range(3)]
    return {by: min(each[by] for each in rounds) for by in calls}


def words(task: str) -> Result:
    """A ridge logistic regression on the SMS Spam Collection's word counts."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression

    import bayes_linear as bl

    messages = pd.read_csv(MESSAGES, keep_default_na=False)
    X = CountVectorizer().fit_transform(messages["text"]).astype(float)
    y = (messages["label"] == "spam").to_numpy()
    make = partial(bl.logistic, X, y, prior=bl.Normal(0, 1), intercept=bl.Flat())
    if task == "posterior":
        start = time.perf_counter()
        fit = make().sample(seed=1)
        found = {"seconds": time.perf_counter() - start, "ess": fit.summary()["ess_bulk"].min()}
        return found | {"clean": fit.diagnostics.ok, "peak": peak_bytes()}
    peer = LogisticRegression(solver="newton-cg", tol=1e-10)  # its quickest way to six digits
    calls = {"ours": lambda: make().closed_form(), "sklearn": partial(peer.fit, X, y)}
    rounds = [{k: timeit.timeit(call, number=1) for k, call in calls.items()} for _ in range(9)]
    gap = np.abs(make().closed_form().coef - np.append(peer.intercept_, peer.coef_)).max()
    return {k: float(np.median([each[k] for each in rounds])) for k in calls} | {"gap": gap}


def parquet(path: str) -> Result:
    ours("linear", "y", tables.table("linear", 1000, 20), 0)
    start = time.perf_counter()
    result = ours("linear", "y", path, 1)
    return {"seconds": time.perf_counter() - start, "peak": peak_bytes()} | result()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = {each.__name__: each for each in (warm, memory, parquet, effects_by, words)}[sys.argv[1]]
    print(json.dumps(job(*sys.argv[2:])))
