"""Bayesian regression, cross-checked against the closed forms."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from bayes_linear import datasets, penalties
from bayes_linear.api.comparison import compare
from bayes_linear.api.constructors import (
    beta,
    gamma,
    linear,
    load,
    logistic,
    multinomial,
    negative_binomial,
    normal_mean,
    ordinal,
    poisson,
    survival,
)
from bayes_linear.api.estimate import Estimate
from bayes_linear.api.fit import Fit
from bayes_linear.api.model import Model
from bayes_linear.api.nonlinear import nonlinear
from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.survey import Survey
from bayes_linear.inputs.tables.files import File
from bayes_linear.model.families.noise import GaussianNoise, LaplaceNoise, StudentNoise
from bayes_linear.model.priors import (
    Exponential,
    Flat,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Horseshoe,
    Laplace,
    Normal,
    Prior,
    StudentT,
    Truncated,
)

if TYPE_CHECKING:
    from bayes_linear import classifiers as classifiers
    from bayes_linear import metrics as metrics
    from bayes_linear import plots as plots

__version__ = "0.7.0"

__all__ = [
    "Estimate",
    "Exponential",
    "File",
    "Fit",
    "FitWarning",
    "Flat",
    "GaussianNoise",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "InputError",
    "Laplace",
    "LaplaceNoise",
    "Model",
    "Normal",
    "Prior",
    "StudentNoise",
    "StudentT",
    "Survey",
    "Truncated",
    "beta",
    "compare",
    "datasets",
    "gamma",
    "linear",
    "load",
    "logistic",
    "multinomial",
    "negative_binomial",
    "nonlinear",
    "normal_mean",
    "ordinal",
    "penalties",
    "poisson",
    "survival",
]


def __getattr__(name: str) -> ModuleType:
    # These load scikit-learn, SciPy's statistics or Matplotlib, so they wait for their first use.
    if name in ("classifiers", "metrics", "plots"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
