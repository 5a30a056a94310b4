"""What a release offers and answers, written down so that later releases can be held to it.

Run once for each release, with that release installed: `python -m tests.promises.record`, and
perhaps the models that are new in it. It uses public names alone. Its folder is never rewritten.
"""

import argparse
import dataclasses
import inspect
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_linear as bl
from bayes_linear import sklearn
from bayes_linear.cli.parser import parser
from tests.cases import FLAT, FLAT_COEFFICIENTS, ElasticNet

HERE = Path(__file__).parent
ROWS = pd.read_csv(HERE.parent / "fixtures" / "v1" / "rows.csv")
DATED = ROWS.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS["w"], "D"))
SITES = ROWS.assign(site=ROWS.index % 8, count=(ROWS["y"].clip(0) ** 2 / 2).round())
SITES = SITES.assign(y=SITES["y"] + SITES["site"] % 3, alike=SITES["y"] / 50)
MODULES = [bl, bl.classifiers, bl.datasets, bl.metrics, bl.penalties, bl.plots, sklearn]

MODELS = {
    "default": lambda: bl.linear("y ~ x + np.log(z) + g", ROWS),
    "flat": lambda: bl.linear("y ~ x * g + I(z**2)", ROWS, **FLAT),
    "weights": lambda: bl.linear("y ~ poly(z, 2) + bs(x, df=4)", ROWS, weights="w", offset="u"),
    "uncentred": lambda: bl.linear("y ~ x + z", ROWS, center=False, sigma=bl.HalfCauchy(2)),
    "no_intercept": lambda: bl.linear("y ~ 0 + g + x", ROWS, sigma=1.5),
    "crossed": lambda: bl.linear("y ~ g * C(w)", ROWS),
    "alpha": lambda: bl.linear("y ~ alpha + sigma", ROWS.assign(alpha=ROWS.x, sigma=ROWS.z)),
    "mean": lambda: bl.normal_mean(ROWS["x"], mu0=1, sigma0=2, sigma=bl.HalfNormal(2)),
    "arrays": lambda: bl.linear(ROWS[["x", "z"]], ROWS["y"], prior=bl.Normal(0, 0.3)),
    "lasso": lambda: bl.linear("y ~ x + z + u", ROWS, prior=bl.Laplace(0, 0.1)),
    "own_prior": lambda: bl.linear("y ~ x + g", ROWS, prior=ElasticNet(1, 0.5), sigma=1),
    "laplace": lambda: bl.linear("y ~ x + z", ROWS, noise="laplace"),
    "student": lambda: bl.linear("y ~ x + z", ROWS, noise="student"),
    "student_3": lambda: bl.linear("y ~ x", ROWS, noise=bl.StudentNoise(3), prior=bl.StudentT(3)),
    "horseshoe": lambda: bl.linear("y ~ x + z + u + g", ROWS, prior=bl.Horseshoe(2)),
    "logistic": lambda: bl.logistic("outcome ~ scale(x) + g", ROWS, event="no"),
    "logistic_flat": lambda: bl.logistic("outcome ~ x * z", ROWS, **FLAT_COEFFICIENTS),
    "logistic_weights": lambda: bl.logistic("outcome ~ x", ROWS, weights="w", offset="u"),
    "logistic_horseshoe": lambda: bl.logistic("outcome ~ x + z + u", ROWS, prior=bl.Horseshoe()),
    "products": lambda: bl.linear("y ~ z * g + I(z**2)", ROWS),
    "dates": lambda: bl.linear("y ~ x + day", DATED),
}
OF_SITES = {
    "intercepts": lambda: bl.linear("y ~ x + (1 | site)", SITES, weights="w"),
    "slopes": lambda: bl.linear("y ~ z + (1 + z | site)", SITES),
    "nested": lambda: bl.linear("y ~ x + (1 | site/g)", SITES, group_sd={"site:g": 0.5}),
    "crossed_groups": lambda: bl.linear("y ~ x + (1 + x || site) + (1 | g)", SITES, **FLAT),
    "student_groups": lambda: bl.linear("y ~ x + (1 | site)", SITES, noise=bl.StudentNoise(4)),
    "meta_analysis": lambda: bl.linear("y ~ 1 + (1 | site)", SITES, sigma="u"),
    "meta_analysis_alike": lambda: bl.linear("alike ~ 1 + (1 | site)", SITES, sigma="z"),
    "logistic_groups": lambda: bl.logistic("outcome ~ x + (1 | site)", SITES),
    "binomial": lambda: bl.logistic("w ~ x + g", SITES, trials=3, link="cloglog"),
    "poisson": lambda: bl.poisson("count ~ x + g", SITES, exposure="z"),
    "poisson_groups": lambda: bl.poisson("count ~ x + (1 + x | site)", SITES, offset="u"),
    "negative_binomial": lambda: bl.negative_binomial("count ~ z + g", SITES),
    "negative_binomial_groups": lambda: bl.negative_binomial("count ~ z + (1 | site)", SITES),
    "ordinal": lambda: bl.ordinal("w ~ x + ns(z, 2)", SITES),
    "ordinal_groups": lambda: bl.ordinal("w ~ x + (1 | site)", SITES, link="probit"),
    "multinomial": lambda: bl.multinomial("g ~ x * z", SITES, reference="south"),
    "varying_noise": lambda: bl.linear("y ~ x + g", SITES, sigma="~ z"),
    "bounded": lambda: bl.linear("y ~ x + u", SITES, prior=bl.Truncated(bl.Normal(0, 2), 0)),
    "logarithm": lambda: bl.linear("log(z) ~ x + (1 | site)", SITES),
}
OF_SITES |= {
    # The smooths and the second series have the priors that were the defaults until 0.5.0.
    "smooth": lambda: bl.linear(
        "y ~ g + s(x, k=6) + s(z, k=4, by=g)",
        SITES,
        group_sd=bl.Exponential(1 / SITES["y"].std()),
    ),
    "series": lambda: bl.linear("y ~ x + ar1(w | site)", SITES),
    "pooled_smooth": lambda: bl.linear("y ~ s(x, by=C(site), pooled=True) + s(exp(z))", SITES),
    "poisson_smooth": lambda: bl.poisson(
        "count ~ s(x, k=5) + ar1(w, alternate=False) + (1 | site)",
        SITES,
        group_sd=bl.Exponential(1),
    ),
}
OF_SITES |= {
    "flexible": lambda: bl.survival("z ~ x + g", SITES, event="outcome == 'yes'"),
    "weibull": lambda: bl.survival("z ~ x + (1 | site)", SITES, distribution="weibull"),
    "censored": lambda: bl.linear("y ~ x", SITES, censored=(0, None)),
    "beta": lambda: bl.beta("I(z / (1 + z)) ~ x", SITES),
    "inflated": lambda: bl.negative_binomial("count ~ x", SITES, zero_inflation="~ 1"),
    "hurdle": lambda: bl.gamma("count ~ x", SITES, hurdle="~ z"),
}
MODELS |= OF_SITES
TABLES = {"alpha": ROWS.assign(alpha=ROWS.x, sigma=ROWS.z), "dates": DATED}
TABLES |= dict.fromkeys(OF_SITES, SITES)


def parameters(function):
    """Each parameter's name, kind and default."""
    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in found]


def signatures():
    """Every public name, with its parameters if it is ours to call."""
    found = {}
    for module in MODULES:
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            built_by_us = thing in (bl.Model, bl.Fit, bl.Estimate)
            plain = not callable(thing) or built_by_us or name in ("InputError", "FitWarning")
            found[path] = None if plain else parameters(thing)
            if not built_by_us:
                continue
            for member in [*dir(thing), *(field.name for field in dataclasses.fields(thing))]:
                if not member.startswith("_"):
                    method = getattr(thing, member, None)
                    found[f"{path}.{member}"] = parameters(method) if callable(method) else None
    return found


def flags():
    """Each command's flags, with their defaults and choices."""
    (commands,) = (a for a in parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        name: {
            flag: [repr(action.default), list(action.choices or ())]
            for action in command._actions
            for flag in action.option_strings or [action.dest]
        }
        for name, command in commands.choices.items()
    }


def attempts(questions, wanted):
    """The answer to each `wanted` question, or to all, as plain values, unless it is refused."""
    answers = {}
    for name, ask in questions.items():
        if wanted is not None and name not in wanted:
            continue
        try:
            with warnings.catch_warnings(action="ignore", category=bl.FitWarning):
                answer = ask()
        except bl.InputError:
            continue
        if isinstance(answer, pd.DataFrame):
            answer = answer.stack()
        if isinstance(answer, pd.Series):
            answer = {str(key): value for key, value in answer.items()}
        answers[name] = json.loads(json.dumps(answer, default=lambda x: np.asarray(x).tolist()))
    return answers


def model_answers(model, wanted=None):
    """What follows from the model alone."""

    def mode():
        found = model.closed_form()
        penalties = found.penalty.add_prefix("penalty ").to_dict()
        figures = {"sigma": found.sigma, "log density": found.log_density, "method": found.method}
        return found.coef.to_dict() | penalties | figures

    return attempts(
        {
            "priors": lambda: {name: str(prior) for name, prior in model.priors.items()},
            "counts": lambda: {"rows": model.rows, "dropped": model.dropped, "event": model.event},
            "mode": mode,
            "parameters": lambda: model.closed_form().parameters,
            "group effects": lambda: model.closed_form().group_effects("site"),
            "exact": lambda: model.sample(250, seed=1, sampler="exact").summary(),
            "evidence": lambda: {"log": model.log_marginal_likelihood()},
            "pymc": lambda: dict.fromkeys(model.to_pymc().named_vars, True),
        },
        wanted,
    )


def fit_answers(fit, rows, wanted=None):
    """What follows from a saved fit's draws."""
    variable = fit.variables[0] if fit.variables else ""
    return attempts(
        {
            "priors": lambda: {name: str(prior) for name, prior in fit.model.priors.items()},
            "summary": fit.summary,
            "predict": lambda: fit.predict(rows.head(3)),
            "predict mean": lambda: fit.predict(rows.head(3), 0.5, "mean"),
            "survival": lambda: fit.predict(rows.head(3), times=[1]),
            "classify": lambda: fit.classify(rows.head(6)),
            "mode": lambda: fit.model.closed_form(data=rows).coef,
            "loo": lambda: {"elpd": fit.loo(data=rows).elpd},
            "effects": lambda: fit.effects(variable, groups="include", data=rows),
            "r2": lambda: fit.r2(data=rows),
            "odds ratios": fit.odds_ratios,
            "calibration": lambda: fit.calibration(3, data=rows),
            "sensitivity": lambda: fit.sensitivity(data=rows),
            "table": fit.table,
            "means": lambda: fit.means(groups="include", data=rows),
            "means, original": lambda: fit.means(scale="original", groups="exclude", data=rows),
            "means, new": lambda: fit.means(groups="new", data=rows),
            "predict, new": lambda: fit.predict(rows.head(2), groups="new"),
            "score": lambda: fit.score(rows.head(20)),
            "group effects": lambda: fit.group_effects("site"),
            "loo by": lambda: {"elpd": fit.loo(by="site", data=rows).elpd},
        },
        wanted,
    )


def main():
    folder = HERE / bl.__version__
    folder.mkdir()
    answers = {}
    for name in sys.argv[1:] or MODELS:
        make = MODELS[name]
        with warnings.catch_warnings(action="ignore", category=bl.FitWarning):  # too few draws
            make().sample(50, chains=2, seed=1).save(folder / f"{name}.nc")
        saved = fit_answers(bl.load(folder / f"{name}.nc"), TABLES.get(name, ROWS))
        answers[name] = {"model": model_answers(make()), "saved": saved}
    records = {"signatures": signatures(), "flags": flags(), **answers}
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in records.items())
    (folder / "record.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
