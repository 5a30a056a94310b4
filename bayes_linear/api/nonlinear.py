"""The way to make a model whose mean is a curve of the user's own."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_linear.api.constructors import model_of
from bayes_linear.api.model import Model
from bayes_linear.api.noise_options import mean_plus_noise, noise_of
from bayes_linear.api.passages import BUILDING
from bayes_linear.docstrings import help_from
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.formula.formula import side_terms
from bayes_linear.inputs.formula.nonlinear import read_nonlinear
from bayes_linear.inputs.survey import Survey
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.binomial import Bernoulli, Binomial
from bayes_linear.model.families.identity_link import IdentityLink
from bayes_linear.model.families.noise import Noise
from bayes_linear.model.families.nonlinear import NonlinearAmounts, NonlinearCounts
from bayes_linear.model.families.poisson import Poisson
from bayes_linear.model.families.varying_noise import SIDE
from bayes_linear.model.priors import Normal, Prior

FAMILIES = ("gaussian", "binomial", "poisson")
_DRAWS_FOR_SD = 100_000  # which give a prior's spread to about 0.3%
_ONE_SD = 0.1587, 0.8413  # a normal's quantiles at one sd to each side


@help_from(BUILDING)
def nonlinear(
    formula: str,
    data: Any,
    /,
    *,
    parameters: Mapping[str, str] | None = None,
    prior: Mapping[str, Any] | None = None,
    family: str = "gaussian",
    sigma: Any = None,
    sigma_prior: Any = None,
    noise: str | Noise = "gaussian",
    trials: Any = None,
    event: Any = None,
    group_sd: Any = None,
    center: bool = True,
    weights: Any = None,
    missing: str = "raise",
    survey: Survey | None = None,
    cluster: str | None = None,
) -> Model:
    """A regression whose mean is a curve that you write, like R's `nls`.

    It needs `parameters` and `prior`. It needs no starting values, since it starts from the priors.

    Args:
        formula: Such as `"rate ~ top * conc / (exp(log_half) + conc)"`. The right side is plain
            arithmetic, with `**` for a power and functions such as `exp`. It is never run as code.
        data: A pandas, Polars, Arrow or Dask table, a dict of columns, a path or a `bl.File`.
        parameters: `{name: formula}` for each parameter, such as `"~ 1"` for one value, or
            `"~ state + (1 | run)"` for one that varies. Any other name in the curve is a column.
        prior: `{name: prior}` for each parameter's intercept. With s the sd of that prior, a slope
            on x is by default Normal(0, s/sd(x)), and a group's sd is exponential with mean s. A
            key such as `"top: state[T.b]"` gives a slope another prior.
        family: `"gaussian"` for the curve plus noise. `"binomial"` if the curve is a probability,
            which alone takes `trials` or `event`. `"poisson"` if it is the mean of a count.
        $sigma $sigma_prior $noise $trials $event
        $group_sd $center $weights $missing $survey $cluster

    Example:
        >>> drug = {"hours": [0, 1, 2, 3, 4, 6, 8, 12], "level": [98, 80, 59, 48, 35, 23, 12, 6]}
        >>> fit = bl.nonlinear(
        ...     "level ~ start * exp(-rate * hours)",
        ...     drug,
        ...     parameters={"start": "~ 1", "rate": "~ 1"},
        ...     prior={"start": bl.Normal(100, 50), "rate": bl.Normal(0.3, 0.2)},
        ... ).sample(seed=1)
        >>> fit.table().head(2).round(2)
                          estimate  lower   upper
        term
        start: Intercept     99.44  96.49  102.61
        rate: Intercept       0.25   0.24    0.27
    """
    if not isinstance(formula, str):
        raise InputError("Pass the formula first, as in ('y ~ a * exp(-k * t)', data).")
    if not isinstance(family, str) or family not in FAMILIES:
        raise InputError(f"family must be one of {in_quotes(FAMILIES)}, not {family!r}.")
    sides = _formulas(parameters)
    names = tuple(sides)
    read_nonlinear(formula, names)  # so that an unused parameter is not asked for a prior
    priors = _by_row(prior, names)
    sds = tuple(_sd(name, priors.get(f"{name}: Intercept")) for name in names)

    if family != "binomial" and (trials is not None or event is not None):
        raise InputError('trials= and event= are for family="binomial".')
    if family != "gaussian" and not (sigma is None and sigma_prior is None and noise == "gaussian"):
        raise InputError(f'family="{family}" takes no sigma=, sigma_prior= or noise=.')
    rows = {"weights": weights, "missing": missing, "sides": sides}
    rows |= {"survey": survey, "cluster": cluster}
    curve: Family
    if family == "gaussian":
        base, of_noise = mean_plus_noise(noise_of(noise), sigma, sigma_prior)
        curve = NonlinearAmounts(formula, names, sds, base)
        rows |= of_noise | {"sides": sides | of_noise.get("sides", {})}
    else:
        if trials is not None and event is not None:
            raise InputError("With trials= the response counts the events, so leave event= out.")
        linked = Poisson() if family == "poisson" else Bernoulli() if trials is None else Binomial()
        curve = NonlinearCounts(formula, names, sds, IdentityLink(linked))
        rows |= {"trials": trials, "label": event}
    if SIDE not in rows["sides"] and any(key.startswith(f"{SIDE}: ") for key in priors):
        raise InputError(f'A prior on {SIDE} needs a formula, as in sigma="~ x".')
    return model_of(curve, formula, data, priors, None, center, group_sd, **rows)


def _formulas(parameters: Any) -> dict[str, str]:
    if not isinstance(parameters, Mapping) or not parameters:
        raise InputError(
            "parameters= names the curve's parameters, each with a formula, as in "
            '{"top": "~ state", "half": "~ 1"}.'
        )
    for name, text in parameters.items():
        if not isinstance(name, str) or not re.fullmatch(r"[^\W\d][\w.]*", name) or name == SIDE:
            raise InputError(f"{name!r} cannot name a parameter. Use a word such as 'log_rate'.")
        if not isinstance(text, str) or "~" not in text:
            raise InputError(
                f'The parameter {name!r} takes a formula, such as "~ 1" or "~ x", not {text!r}. '
                "It needs no starting value: say where it may lie in prior=."
            )
        if () not in side_terms(text).predictors:
            raise InputError(
                f"The formula of {name!r} needs its intercept, which its prior is on. Leave out "
                "the 0 or -1: a factor's rows are then differences from its first level."
            )
    return dict(parameters)


def _by_row(prior: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """The priors under the names of the summary's rows. A parameter's own is its intercept's."""
    if not isinstance(prior, Mapping | None):
        raise InputError(
            f'prior= takes one for each of {in_quotes(names)}, as in {{"{names[0]}": '
            f"bl.Normal(0, 1)}}, not {prior!r}."
        )
    priors: dict[str, Any] = {}
    for key, stated in (prior or {}).items():
        name, _, term = (part.strip() for part in str(key).partition(":"))
        if name not in (*names, SIDE):
            what = repr(key) if isinstance(key, str) else "a prior for all slopes"
            raise InputError(
                f"prior= has {what}, which names no parameter. They are {in_quotes(names)}, and a "
                f"slope is named as in '{names[0]}: x'."
            )
        row = f"{name}: {term or 'Intercept'}"
        if row in priors:
            raise InputError(f"prior= gives {row!r} two priors. Keep one.")
        priors[row] = stated
    return priors


def _sd(name: str, prior: Any) -> float:
    """Of a parameter's prior. For any but a normal, it is half the width of the central 68%."""
    if not (isinstance(prior, Prior) and prior.proper):
        fault = "has no prior" if prior is None else f"needs a proper prior, not {prior!r}"
        raise InputError(
            f"The parameter {name!r} {fault}. The data cannot give its scale, so say about where "
            f'it may lie, as in prior={{"{name}": bl.Normal(mean, sd)}}.'
        )
    if type(prior) is Normal:
        return prior.sigma
    low, high = np.quantile(prior.draw(np.random.default_rng(0), _DRAWS_FOR_SD), _ONE_SD)
    return float(f"{(high - low) / 2:.2g}")
