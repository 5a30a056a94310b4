"""The kinds of `fit.plot`, and the checks that they share.

A kind is a function of the fit and of the caller's axes, which may be None. Its keyword arguments
are its options. To add one, write that function and give it a line in `KINDS` and in the manual.
"""

import inspect
from collections.abc import Callable
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayes_linear.errors import InputError
from bayes_linear.plots.checks.calibration import calibration
from bayes_linear.plots.checks.imputations import imputations
from bayes_linear.plots.checks.pareto_k import pareto_k
from bayes_linear.plots.checks.predictive import predictive, prior_predictive
from bayes_linear.plots.checks.qq import qq
from bayes_linear.plots.checks.residuals import residuals
from bayes_linear.plots.checks.roc import roc
from bayes_linear.plots.checks.rootogram import rootogram
from bayes_linear.plots.parameters.chains import energy, trace
from bayes_linear.plots.parameters.coefficients import coefficients
from bayes_linear.plots.parameters.crosscheck import crosscheck
from bayes_linear.plots.parameters.forest import forest
from bayes_linear.plots.parameters.groups import caterpillar, shrinkage
from bayes_linear.plots.parameters.pairs import pairs
from bayes_linear.plots.parameters.priors import prior_posterior
from bayes_linear.plots.parameters.ranks import rank
from bayes_linear.plots.predictions.answers import effects, hazard_ratio, means
from bayes_linear.plots.predictions.curve import curve
from bayes_linear.plots.predictions.forecast import forecast
from bayes_linear.plots.predictions.smooths import smooths_and_series
from bayes_linear.plots.predictions.survival import survival
from bayes_linear.posterior.effects.estimands import Estimand
from bayes_linear.posterior.fitted import FittedModel

KINDS: dict[str, Callable[..., Figure]] = {
    "coefficients": coefficients,
    "means": means,
    "effects": effects,
    "forest": forest,
    "pairs": pairs,
    "prior_posterior": prior_posterior,
    "crosscheck": crosscheck,
    "trace": trace,
    "rank": rank,
    "energy": energy,
    "curve": curve,
    "smooths": smooths_and_series,
    "survival": survival,
    "hazard_ratio": hazard_ratio,
    "residuals": residuals,
    "qq": qq,
    "prior_predictive": prior_predictive,
    "predictive": predictive,
    "rootogram": rootogram,
    "calibration": calibration,
    "roc": roc,
    "pareto_k": pareto_k,
    "imputations": imputations,
    "caterpillar": caterpillar,
    "shrinkage": shrinkage,
    "forecast": forecast,
}

_FEWEST_DRAWS = 4  # in a chain. ArviZ has no effective sample size for fewer


def plot(fitted: FittedModel, kind: str, ax: Any = None, **options: Any) -> Figure:
    """The figure of that kind, once the request and the draws are known to be usable."""
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"There is no plot {kind!r}. Choose from {', '.join(KINDS)}.")
    for name in options:
        _require_option(kind, name)
    draws = fitted.draws
    if draws.beta.shape[1] < _FEWEST_DRAWS:
        raise InputError(
            f"A plot needs at least {_FEWEST_DRAWS} draws a chain. Sample with draws=1000."
        )
    if not all(np.isfinite(values).all() for values in (draws.beta, *draws.scales.values())):
        raise InputError("Some draws are not finite, so there is no plot. Read fit.diagnostics.")
    return KINDS[kind](fitted, ax, **options)


def _require_option(kind: str, name: str) -> None:
    """Refuse an option that the kind lacks, and say what may have been meant."""
    known = _options(kind)
    if name in known:
        return
    message = f"The {kind} plot has no option {name!r}. It takes {', '.join([*known, 'ax'])}."
    if close := get_close_matches(name, known, n=1, cutoff=0.8):
        message += f" Did you mean {close[0]}=?"
    elif others := [other for other in KINDS if name in _options(other)]:
        message += f" {name}= is for {', '.join(others)}."
    raise InputError(message)


def _options(kind: str) -> list[str]:
    """The kind's keyword arguments. One that takes `**question` has those of a `Estimand` too."""
    parameters = inspect.signature(KINDS[kind]).parameters
    names = [name for name, value in parameters.items() if value.kind is value.KEYWORD_ONLY]
    if "question" in parameters:
        names += [field.name for field in fields(Estimand)]
    return names
