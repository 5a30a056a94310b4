"""The plots of a fit. Each kind is a function whose keyword arguments are its options."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.errors import InputError
from bayes_linear.figures import Figure
from bayes_linear.present.plots import (
    chains,
    counts,
    criticism,
    curve,
    densities,
    groups,
    levels,
    parameters,
    residuals,
    smooths,
    survival,
)

KINDS: dict[str, Callable[..., Figure]] = {
    "coefficients": parameters.coefficients,
    "pairs": parameters.pairs,
    "prior_posterior": densities.prior_posterior,
    "crosscheck": densities.crosscheck,
    "trace": chains.trace,
    "rank": chains.rank,
    "energy": chains.energy,
    "curve": curve.curve,
    "smooths": smooths.terms,
    "survival": survival.curves,
    "residuals": residuals.residuals,
    "qq": residuals.qq,
    "prior_predictive": criticism.prior_predictive,
    "predictive": criticism.predictive,
    "rootogram": counts.rootogram,
    "calibration": criticism.calibration,
    "roc": levels.roc,
    "pareto_k": criticism.pareto_k,
    "caterpillar": groups.caterpillar,
    "shrinkage": groups.shrinkage,
}


def plot(fitted: FittedModel, kind: str, **options: Any) -> Figure:
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"There is no plot {kind!r}. Choose from {', '.join(KINDS)}.")
    for name in options:
        if name not in (known := _options(kind)):
            own = f"It takes {', '.join(known)}." if known else "It takes none."
            others = ", ".join(other for other in KINDS if name in _options(other))
            hint = f" {name}= is for {others}." if others else ""
            raise InputError(f"The {kind} plot has no option {name!r}. {own}{hint}")
    draws = fitted.draws
    if draws.beta.shape[1] < 4:
        raise InputError("A plot needs at least 4 draws a chain. Sample with draws=1000.")
    if not all(np.isfinite(values).all() for values in (draws.beta, *draws.scales.values())):
        raise InputError("Some draws are not finite, so there is no plot. Read fit.diagnostics.")
    return KINDS[kind](fitted, **options)


def _options(kind: str) -> list[str]:
    return list(inspect.signature(KINDS[kind]).parameters)[1:]
