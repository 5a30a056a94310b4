"""The plots of a fit. Each kind is a function of it and any axes, whose keywords are options."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

import numpy as np
from arviz import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_linear.errors import InputError
from bayes_linear.plots import (
    answers,
    chains,
    counts,
    criticism,
    curve,
    densities,
    forest,
    groups,
    levels,
    parameters,
    residuals,
    smooths,
    survival,
)
from bayes_linear.posterior.effects.questions import Question
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.runtime.threads import lock_for_forks

_SETTINGS = lock_for_forks()  # ArviZ's are global, so threads take turns to change and restore them

KINDS: dict[str, Callable[..., Figure]] = {
    "coefficients": parameters.coefficients,
    "means": answers.means,
    "effects": answers.effects,
    "forest": forest.forest,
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


def plot(fitted: FittedModel, kind: str, ax: Any = None, **options: Any) -> Figure:
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"There is no plot {kind!r}. Choose from {', '.join(KINDS)}.")
    if not isinstance(ax, Axes | None):
        raise InputError(f"ax takes one set of Matplotlib's axes, not a {type(ax).__name__}.")
    for name in options:
        if name not in (known := _options(kind)):
            own = f"It takes {', '.join([*known, 'ax'])}."
            others = ", ".join(other for other in KINDS if name in _options(other))
            hint = f" {name}= is for {others}." if others else ""
            if close := get_close_matches(name, known, 1, 0.8):
                hint = f" Did you mean {close[0]}=?"
            raise InputError(f"The {kind} plot has no option {name!r}. {own}{hint}")
    draws = fitted.draws
    if draws.beta.shape[1] < 4:
        raise InputError("A plot needs at least 4 draws a chain. Sample with draws=1000.")
    if not all(np.isfinite(values).all() for values in (draws.beta, *draws.scales.values())):
        raise InputError("Some draws are not finite, so there is no plot. Read fit.diagnostics.")
    # Some of ArviZ's plots read the user's setting even when they are told the dimensions.
    with _SETTINGS, rc_context({"data.sample_dims": ("chain", "draw")}), warnings.catch_warnings():
        # A caller's logarithmic axis rightly ignores our limit at 0.
        warnings.filterwarnings("ignore", "Attempt to set non-positive")
        return KINDS[kind](fitted, ax, **options)


def _options(kind: str) -> list[str]:
    names = list(inspect.signature(KINDS[kind]).parameters)[2:]
    return names[:-1] + [x.name for x in fields(Question)] if "question" in names else names
