"""The `demo` command: four models of real data, each sampled, diagnosed and cross-checked."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import fill
from typing import TextIO

import pandas as pd

from bayes_linear import datasets
from bayes_linear.api.constructors import linear, logistic, normal_mean
from bayes_linear.api.model import Model
from bayes_linear.cli.results import Results, as_json
from bayes_linear.display import Panel
from bayes_linear.inference.conjugate.normal_mean import shrink_mean


@dataclass(frozen=True)
class _Study:
    key: str
    title: str
    story: str
    model: Model
    by_formula: dict[str, float] = field(default_factory=dict)


def run(args: Namespace, out: TextIO) -> bool:
    records, sound = {}, True
    for number, study in enumerate(_studies(), 1):
        if not args.json:
            heading = f"{number}. {study.title}"
            print(heading, "=" * len(heading), fill(study.story, 100), "", sep="\n", file=out)
            out.flush()
        results = Results.of(study.model.sample(seed=args.seed), interval=0.9)
        sound &= results.sound
        records[study.key] = results.record() | study.by_formula
        if not args.json:
            print(results.side_by_side(), end="\n\n", file=out)
            if study.by_formula:
                print(_shrinkage(study, results).text(), end="\n\n", file=out)
    verdict = "All four fits passed" if sound else "Not every fit passed"
    closing = (
        f"{verdict} the diagnostics and the cross-check.\n"
        'To fit your own file: bayes-linear linear FILE "y ~ x1 + x2"'
    )
    print(as_json(records) if args.json else closing, file=out)
    return sound


def _studies() -> Iterator[_Study]:
    diabetes = datasets.load("diabetes")
    yield _Study(
        "linear",
        "Linear regression: diabetes",
        "How far will a patient's diabetes progress in a year? With normal priors the most "
        "probable coefficients are a ridge regression, so PyMC's answer can be checked by algebra.",
        linear("target ~ .", diabetes),
    )
    yield _Study(
        "logistic",
        "Logistic regression: breast cancer",
        "Is a tumour malignant, given nine scores from a biopsy? Here the most probable "
        "coefficients come from repeating a weighted ridge regression, which is Newton's method.",
        logistic("diagnosis ~ .", datasets.load("breast_cancer"), missing="drop"),
    )
    yield _Study(
        "groups",
        "Group-level terms: reaction times without sleep",
        "How much slower does each day of short sleep make people, and how much do they differ? "
        "Each person's own line is shrunk towards the common one, by as much as the data call for.",
        linear("Reaction ~ Days + (1 + Days | Subject)", datasets.load("sleepstudy")),
    )
    x, known = diabetes["bmi"].head(5), {"mu0": 25.0, "sigma0": 2.0, "sigma": 4.5}
    mu_hat, variance = shrink_mean(x.mean(), len(x), **known)
    yield _Study(
        "mean",
        "A shrunken mean: body mass index",
        f"What is the patients' mean BMI, if only the first {len(x)} have been measured? So few "
        f"say little, so the estimate lies between their mean and a guess of {known['mu0']:g}.",
        normal_mean(x, **known),
        {"xbar": float(x.mean()), "mu_hat": mu_hat, "mu_hat_sd": variance**0.5},
    )


def _shrinkage(study: _Study, results: Results) -> Panel:
    prior, formula = study.model.priors["mu"], study.by_formula
    rows = {
        "prior": (prior.mu, prior.sigma),
        "sample mean": (formula["xbar"], study.model.priors["sigma"] / study.model.rows**0.5),
        "shrinkage formula": (formula["mu_hat"], formula["mu_hat_sd"]),
        "posterior draws": tuple(results.fit.summary().loc["mu", ["mean", "sd"]]),
    }
    line = (
        f"μ̂ = (σ²μ₀ + Nσ₀²x̄)/(Nσ₀² + σ²) = {formula['mu_hat']:.4g}, for x̄ = {formula['xbar']:.4g}"
    )
    return Panel("Shrinkage", (line,), pd.DataFrame(rows, index=["mean", "sd"]).T)
