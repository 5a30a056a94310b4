"""The ways to make a model, and the way to get a saved fit back."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bayes_linear.api.fit import Fit
from bayes_linear.api.model import Model
from bayes_linear.api.noise_options import mean_plus_noise, noise_of
from bayes_linear.api.passages import BUILDING
from bayes_linear.api.sampling_options import Counts, survey_of
from bayes_linear.arguments import column_names, require_number
from bayes_linear.docstrings import help_from
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inference.draws import with_information_as_coordinates
from bayes_linear.inference.modes.baseline_penalty import with_learnt_penalty
from bayes_linear.inference.samplers.imputation.table import require_imputable
from bayes_linear.inference.soundness.offsets import require_logarithm
from bayes_linear.inference.soundness.requirements import vetted
from bayes_linear.inputs.design import gaps, subjects, weighting
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.prepare import prepare
from bayes_linear.inputs.design.rows import Rows
from bayes_linear.inputs.formula.spec import RESERVED, quoted
from bayes_linear.inputs.survey import Survey
from bayes_linear.model.building.build import build
from bayes_linear.model.building.rows import emptied
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.beta import Beta
from bayes_linear.model.families.binomial import Bernoulli, Binomial
from bayes_linear.model.families.censored import Censored
from bayes_linear.model.families.gamma import GammaFamily
from bayes_linear.model.families.hurdle import hurdle_of
from bayes_linear.model.families.linear import Linear
from bayes_linear.model.families.multinomial import Multinomial
from bayes_linear.model.families.negative_binomial import NegativeBinomial
from bayes_linear.model.families.noise import GaussianNoise, Noise
from bayes_linear.model.families.ordinal import Ordinal
from bayes_linear.model.families.poisson import Poisson
from bayes_linear.model.families.quantile import Quantile, TiltedLaplace
from bayes_linear.model.families.survival.accelerated_time import TAILS, AcceleratedTime
from bayes_linear.model.families.survival.periods import SIDE as VARYING
from bayes_linear.model.families.survival.proportional_hazards import ProportionalHazards
from bayes_linear.model.families.survival.support import event_roles
from bayes_linear.model.families.zero_inflated import ZeroInflated
from bayes_linear.model.families.zeros import SIDE as ZERO
from bayes_linear.model.priors import Flat, Normal
from bayes_linear.model.properties import IsWorking, is_corrected
from bayes_linear.posterior.sandwich import require_correctable
from bayes_linear.runtime.threads import serial_blas

DISTRIBUTIONS = ("flexible", *TAILS)


@help_from(BUILDING)
def linear(
    formula: Any,
    data: Any,
    /,
    *,
    prior: Any = None,
    intercept: Any = None,
    sigma: Any = None,
    sigma_prior: Any = None,
    noise: str | Noise = "gaussian",
    censored: Any = None,
    upper: Any = None,
    quantile: float | None = None,
    group_sd: Any = None,
    center: bool = True,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
    survey: Survey | None = None,
    cluster: str | None = None,
) -> Model:
    """A linear regression, like R's `lm`. Call `sample()` on the model to fit it.

    Args:
        $formula $data $prior $intercept $sigma $sigma_prior $noise
        censored: A floor and a ceiling, such as `(0, None)`. Each is a number, a column or None.
            A row at or beyond one is known only to be so. Predictions ignore the limits.
        upper: For values in brackets, a column or an array of their upper ends. The response is
            the lower end. An empty cell is an open end, and equal ends are an exact value.
        quantile: A share such as 0.9, to model that quantile of the response in place of its mean.
        $group_sd $center $weights $offset $missing $survey $cluster

    Example:
        >>> diabetes = bl.datasets.load("diabetes")
        >>> fit = bl.linear("target ~ bmi + bp", diabetes).sample(seed=1)
        >>> fit.table().round(1)
                   estimate  lower  upper
        term
        Intercept    -203.4 -240.1 -166.8
        bmi             8.5    7.4    9.7
        bp              1.4    1.0    1.7
        sigma          60.2   57.0   63.5
    """
    noise = noise_of(noise)
    rows = {"weights": weights, "offset": offset, "missing": missing}
    rows |= {"survey": survey, "cluster": cluster}
    family: Family
    if censored is not None and upper is not None:
        raise InputError("censored= and upper= are two ways to say what was seen. Choose one.")
    if quantile is not None:
        others = (censored, upper, sigma_prior)
        if isinstance(sigma, str) or not noise.quadratic or any(x is not None for x in others):
            raise InputError(
                "quantile= assumes nothing of the noise, and needs every response. Leave out "
                "noise=, censored=, upper= and any formula or column in sigma=."
            )
        family = Quantile(TiltedLaplace(quantile), sigma)
    elif censored is not None or upper is not None:
        if isinstance(sigma, str) or sigma_prior is not None or not noise.quadratic:
            name = "censored" if upper is None else "upper"
            raise InputError(f"{name}= needs Gaussian noise, with a number or a prior in sigma=.")
        family = Censored(sigma, bracketed=upper is not None)
        rows |= _limits(censored) if upper is None else {"upper": upper}
    else:
        family, of_noise = mean_plus_noise(noise, sigma, sigma_prior)
        rows |= of_noise
    return model_of(family, formula, data, prior, intercept, center, group_sd, **rows)


def _limits(censored: Any) -> dict[str, Any]:
    if not isinstance(censored, tuple | list) or len(censored) != 2:
        raise InputError(
            "censored takes (lower, upper), each a number, a column or None, as in (0, None); "
            f"not {censored!r}."
        )
    ends = zip(("lower", "upper"), censored, (-np.inf, np.inf), strict=True)
    limits = {role: x for role, x, none in ends if not (x is None or np.array_equal(x, none))}
    if not limits:
        raise InputError("censored= has no limit. Give one, as in (0, None), or leave it out.")
    return limits


@help_from(BUILDING)
def logistic(
    formula: Any,
    data: Any,
    /,
    *,
    prior: Any = None,
    intercept: Any = None,
    event: Any = None,
    trials: Any = None,
    link: str = "logit",
    group_sd: Any = None,
    center: bool = True,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
    survey: Survey | None = None,
    cluster: str | None = None,
) -> Model:
    """A logistic regression, for a response with two values or for successes in trials.

    Args:
        $formula $data $prior $intercept $event $trials
        link: `"logit"`, whose coefficients are log odds ratios; `"probit"`; or `"cloglog"`.
        $group_sd $center $weights $offset $missing $survey $cluster

    Example:
        >>> wells = bl.datasets.load("wells")
        >>> fit = bl.logistic("switch ~ arsenic + assoc", wells).sample(seed=1)
        >>> fit.odds_ratios().round(2)
                 median  lower  upper
        term
        arsenic    1.46   1.37   1.56
        assoc      0.88   0.78   0.99
    """
    rows = {"label": event, "weights": weights, "offset": offset, "missing": missing}
    rows |= {"survey": survey, "cluster": cluster}
    if trials is not None and event is not None:
        raise InputError("With trials= the response counts the events, so leave event= out.")
    family = Bernoulli(link) if trials is None else Binomial(link)
    return model_of(
        family, formula, data, prior, intercept, center, group_sd, trials=trials, **rows
    )


@help_from(BUILDING)
def poisson(
    formula: Any,
    data: Any,
    /,
    *,
    prior: Any = None,
    intercept: Any = None,
    exposure: Any = None,
    zero_inflation: str | None = None,
    hurdle: str | None = None,
    zero_prior: Any = None,
    group_sd: Any = None,
    center: bool = True,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
    survey: Survey | None = None,
    cluster: str | None = None,
) -> Model:
    """A regression for counts. The coefficients are logarithms of rate ratios.

    A count's variance is taken to equal its mean. If it is larger, use `negative_binomial`.

    Args:
        $formula $data $prior $intercept $exposure $zero_inflation $hurdle $zero_prior
        $group_sd $center $weights $offset $missing $survey $cluster

    Example:
        >>> roads = {"crashes": [31, 52, 12, 20], "years": [2, 3, 2, 3], "lit": [0, 0, 1, 1]}
        >>> fit = bl.poisson("crashes ~ lit", roads, exposure="years").sample(seed=1)
        >>> fit.table(exponentiate=True).round(2)
        ratio of means  estimate  lower  upper
        term
        Intercept          16.56  13.78  19.72
        lit                 0.38   0.27   0.53
    """
    rows = {"exposure": exposure, "weights": weights, "offset": offset, "missing": missing}
    rows |= {"survey": survey, "cluster": cluster}
    family, zeros = _with_zeros(Poisson(), zero_inflation, hurdle, zero_prior)
    return model_of(family, formula, data, prior, intercept, center, group_sd, **rows, **zeros)


@help_from(BUILDING)
def negative_binomial(
    formula: Any,
    data: Any,
    /,
    *,
    prior: Any = None,
    intercept: Any = None,
    alpha: Any = None,
    exposure: Any = None,
    zero_inflation: str | None = None,
    hurdle: str | None = None,
    zero_prior: Any = None,
    group_sd: Any = None,
    center: bool = True,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
    survey: Survey | None = None,
    cluster: str | None = None,
) -> Model:
    """A regression for counts that vary more than a Poisson's, like R's `glm.nb`.

    The coefficients are logarithms of rate ratios. A count with mean μ has variance μ + μ²/α.

    Args:
        $formula $data $prior $intercept
        alpha: α if it is known, or its prior. By default 1/√α is Exponential(1).
        $exposure $zero_inflation $hurdle $zero_prior
        $group_sd $center $weights $offset $missing $survey $cluster

    Example:
        >>> fish = {"lice": [2, 30, 11, 7, 19, 48, 0, 5, 1, 9, 3, 2], "treated": [0] * 6 + [1] * 6}
        >>> fit = bl.negative_binomial("lice ~ treated", fish).sample(seed=1)
        >>> fit.table(exponentiate=True).loc[["treated"]].round(1)
        ratio of means  estimate  lower  upper
        term
        treated              0.2    0.1    0.5
    """
    rows = {"exposure": exposure, "weights": weights, "offset": offset, "missing": missing}
    rows |= {"survey": survey, "cluster": cluster}
    family, zeros = _with_zeros(NegativeBinomial(alpha), zero_inflation, hurdle, zero_prior)
    return model_of(family, formula, data, prior, intercept, center, group_sd, **rows, **zeros)


def _with_zeros(base: Family, inflation: Any, hurdle: Any, prior: Any) -> tuple[Family, Any]:
    """The family, and what else `model_of` needs for it."""
    if inflation is not None and hurdle is not None:
        raise InputError("zero_inflation= and hurdle= are two models of the zeros. Choose one.")
    name, text = ("hurdle", hurdle) if inflation is None else ("zero_inflation", inflation)
    if text is None:
        if prior is not None:
            raise InputError('zero_prior= is for the formula of the zeros, as in hurdle="~ x".')
        return base, {}
    if not isinstance(text, str) or "~" not in text:
        raise InputError(f'{name} takes a formula, such as "~ x" or "~ 1", not {text!r}.')
    family = hurdle_of(base) if inflation is None else ZeroInflated(base)
    return family, {"sides": {ZERO: text}, "side_prior": prior}


@help_from(BUILDING)
def gamma(
    formula: Any,
    data: Any,
    /,
    *,
    prior: Any = None,
    intercept: Any = None,
    shape: Any = None,
    hurdle: str | None = None,
    zero_prior: Any = None,
    group_sd: Any = None,
    center: bool = True,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
    survey: Survey | None = None,
    cluster: str | None = None,
) -> Model:
    """A regression for positive amounts, such as costs, with a log link.

    The coefficients are logarithms of ratios of means. An amount with mean μ has variance μ²/shape.

    Args:
        $formula $data $prior $intercept
        shape: The shape if it is known, or its prior. By default 1/√shape is Exponential(1).
        $hurdle $zero_prior $group_sd $center $weights $offset $missing $survey $cluster

    Example:
        >>> diabetes = bl.datasets.load("diabetes")
        >>> fit = bl.gamma("target ~ bmi", diabetes).sample(seed=1)
        >>> fit.table(exponentiate=True).round(3)
        ratio of means  estimate   lower   upper
        term
        Intercept         25.790  20.796  32.094
        bmi                1.068   1.059   1.077
    """
    rows = {"weights": weights, "offset": offset, "missing": missing}
    rows |= {"survey": survey, "cluster": cluster}
    family, zeros = _with_zeros(GammaFamily(shape), None, hurdle, zero_prior)
    return model_of(family, formula, data, prior, intercept, center, group_sd, **rows, **zeros)


@help_from(BUILDING)
def beta(
    formula: Any,
    data: Any,
    /,
    *,
    prior: Any = None,
    intercept: Any = None,
    precision: Any = None,
    group_sd: Any = None,
    center: bool = True,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
    survey: Survey | None = None,
    cluster: str | None = None,
) -> Model:
    """A regression for shares strictly between 0 and 1, with a logit link, like R's `betareg`.

    A share with mean μ has variance μ(1 − μ)/(1 + precision). For successes out of a known number
    of trials, use `logistic`.

    Args:
        $formula $data $prior $intercept
        precision: The precision if it is known, or its prior. By default 1/√precision is
            Exponential(1).
        $group_sd $center $weights $offset $missing $survey $cluster

    Example:
        >>> lawns = {"cover": [0.2, 0.3, 0.25, 0.4, 0.6, 0.7, 0.5, 0.8], "fed": [0] * 4 + [1] * 4}
        >>> fit = bl.beta("cover ~ fed", lawns).sample(seed=1)
        >>> fit.means("fed")["mean"].round(2)
        fed
        0    0.30
        1    0.65
        Name: mean, dtype: float64
    """
    rows = {"weights": weights, "offset": offset, "missing": missing}
    rows |= {"survey": survey, "cluster": cluster}
    return model_of(Beta(precision), formula, data, prior, intercept, center, group_sd, **rows)


@help_from(BUILDING)
def survival(
    formula: Any,
    data: Any,
    /,
    *,
    event: Any = None,
    entry: Any = None,
    upper: Any = None,
    subject: str | None = None,
    strata: Any = None,
    varying: Any = None,
    distribution: str = "flexible",
    prior: Any = None,
    intercept: Any = None,
    sigma: Any = None,
    group_sd: Any = None,
    center: bool = True,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
    survey: Survey | None = None,
    cluster: str | None = None,
) -> Model:
    """A regression for the time until an event, which some rows did not reach.

    By default it is close to R's `coxph`. The response is the time, as a number. Times that are
    recorded coarsely, as in whole years, are taken as the intervals that they end.

    Args:
        $formula $data
        event: Which times end in the event: a column or an array of booleans or of 0 and 1, or a
            condition such as `"status == 2"`. Without it, all do. For competing causes, pass
            `{cause: column or condition}`. Each cause then has its own coefficients.
        entry: When each row came under observation. For a predictor that changes with time, give
            each `subject` several rows, one after another.
        upper: For an event known only to lie between two times, a column or an array of the later.
            The response is the earlier. An empty cell is an open end, and equal ends are exact.
        subject: The column that says whose each row is. Averages, cross-validation and the checks
            then count people, and not rows. If events recur, each person is also a cluster.
        strata: A column, or a list of them. Each level gets its own baseline, and no coefficient.
        varying: A term of the formula, or a list of them, whose hazard ratio may change with time.
            It needs the flexible distribution.
        distribution: `"flexible"` learns the baseline hazard, and its coefficients are log hazard
            ratios. `"weibull"`, `"lognormal"` and `"loglogistic"` give log time ratios.
        $prior
        intercept: The intercept's prior.
        sigma: For the three named distributions, the scale of log time if known, or its prior.
        $group_sd $center $weights $offset $missing $survey $cluster

    Example:
        >>> trial = {
        ...     "days": [23, 41, 58, 77, 102, 131, 164, 240, 66, 119, 187, 253, 308, 342, 365, 365],
        ...     "died": [1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 0, 1, 1, 1, 0, 0],
        ...     "drug": [0] * 8 + [1] * 8,
        ... }
        >>> fit = bl.survival("days ~ drug", trial, event="died").sample(seed=1)
        >>> fit.table(exponentiate=True).round(1)
        hazard ratio  estimate  lower  upper
        term
        drug               0.2    0.1    0.5
        >>> surviving = fit.means("drug", time=180)
    """
    if not isinstance(distribution, str) or distribution not in DISTRIBUTIONS:
        raise InputError(
            f"distribution must be one of {in_quotes(DISTRIBUTIONS)}, not {distribution!r}."
        )
    if not isinstance(subject, str | None):
        raise InputError(f"subject= takes the name of a column, not a {type(subject).__name__}.")
    causes, events = _causes_and_events(event, always=upper is None)
    rows = events | {"entry": entry, "upper": upper, "weights": weights, "offset": offset}
    rows |= {"subject": subject, "strata": column_names("strata=", strata), "missing": missing}
    rows |= {"survey": survey, "cluster": cluster}
    if terms := column_names("varying=", varying):
        as_written = (term if set(term) & set("(:`") else quoted(term) for term in terms)
        rows["sides"] = {VARYING: "~ " + " + ".join(as_written)}

    family: Family
    if distribution == "flexible" and sigma is not None:
        raise InputError('The flexible baseline has no sigma. Pass distribution="weibull" too.')
    if distribution == "flexible":
        family = ProportionalHazards(causes=causes, late=entry is not None)
    elif terms:
        raise InputError(
            'varying= needs distribution="flexible". With a named one, strata= gives each level of '
            "a label a shape of its own."
        )
    else:
        flat = isinstance(intercept, Flat)
        family = AcceleratedTime(distribution, sigma, flat, causes=causes, late=entry is not None)
    return model_of(family, formula, data, prior, intercept, center, group_sd, **rows)


def _causes_and_events(event: Any, *, always: bool) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The names of any causes, and the inputs by role. With no `event`, a row has one `always`."""
    if not isinstance(event, Mapping):
        return (), {"event": 1.0 if event is None and always else event}
    if len(event) < 2 or not all(isinstance(name, str) and name for name in event):
        raise InputError(
            'For competing causes, event= takes two or more by name, as in {"relapse": '
            '"state == 1", "death": "state == 2"}.'
        )
    if unstated := [name for name, condition in event.items() if condition is None]:
        raise InputError(f"The cause {unstated[0]!r} needs a column or a condition.")
    return tuple(event), dict(zip(event_roles(tuple(event)), event.values(), strict=True))


@help_from(BUILDING)
def ordinal(
    formula: Any,
    data: Any,
    /,
    *,
    prior: Any = None,
    intercept: Any = None,
    levels: Any = None,
    link: str = "logit",
    group_sd: Any = None,
    center: bool = True,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
    survey: Survey | None = None,
    cluster: str | None = None,
) -> Model:
    """A regression for ordered levels, such as ratings, like R's `polr`.

    P(y ≤ k) = F(cₖ − η), with cutpoints c. So a positive coefficient means higher levels.

    Args:
        $formula $data $prior
        intercept: The prior of each cutpoint.
        levels: The response's levels, from the lowest. Numbers and ordered categoricals need none.
        link: `"logit"`, for proportional odds, or `"probit"`.
        $group_sd $center $weights $offset $missing $survey $cluster

    Example:
        >>> levels = ["none", "mild", "severe"]
        >>> tally = {"pain": levels * 2, "drug": [0, 0, 0, 1, 1, 1], "n": [10, 20, 20, 22, 18, 10]}
        >>> fit = bl.ordinal("pain ~ drug", tally, levels=levels, weights="n").sample(seed=1)
        >>> fit.odds_ratios().round(2)
              median  lower  upper
        term
        drug    0.34   0.18   0.66
    """
    rows = {"weights": weights, "offset": offset, "missing": missing}
    rows |= {"survey": survey, "cluster": cluster}
    return model_of(
        Ordinal(levels, link), formula, data, prior, intercept, center, group_sd, **rows
    )


@help_from(BUILDING)
def multinomial(
    formula: Any,
    data: Any,
    /,
    *,
    prior: Any = None,
    intercept: Any = None,
    reference: Any = None,
    group_sd: Any = None,
    center: bool = True,
    weights: Any = None,
    missing: str = "raise",
    survey: Survey | None = None,
    cluster: str | None = None,
) -> Model:
    """A regression for levels in no order, like R's `multinom`.

    Each level has its own coefficients, which are log odds against the reference. They are named as
    in `"car: income"`. In `prior`, such a key is for one level, and `"income"` is for all.

    Args:
        $formula $data $prior $intercept
        reference: The level that the others are compared with. By default it is the first in
            sorted or categorical order.
        $group_sd $center $weights $missing $survey $cluster

    Example:
        >>> ways = ["bike", "bus", "car"]
        >>> tally = {"way": ways * 2, "rain": [0, 0, 0, 1, 1, 1], "n": [40, 30, 30, 15, 40, 45]}
        >>> fit = bl.multinomial("way ~ rain", tally, reference="car", weights="n").sample(seed=1)
        >>> fit.odds_ratios().round(1)
                    median  lower  upper
        term
        bike: rain     0.2    0.1    0.5
        bus: rain      0.9    0.5    1.6
    """
    rows = {"weights": weights, "missing": missing}
    rows |= {"survey": survey, "cluster": cluster}
    return model_of(
        Multinomial(None, reference), formula, data, prior, intercept, center, group_sd, **rows
    )


def normal_mean(x: Any, *, mu0: float, sigma0: float, sigma: Any) -> Model:
    """A model of one mean, `mu`, from repeated measurements with normal noise.

    With `sigma` known, the posterior mean is an average of `mu0` and the values' mean, weighted by
    their precisions. `update` takes more values as `{"x": values}`.

    Args:
        x: The measurements. With none, the posterior is the prior.
        mu0: The mean of the normal prior on `mu`.
        sigma0: The sd of that prior.
        sigma: The sd of one measurement if it is known, or its prior.

    Example:
        >>> model = bl.normal_mean([11, 12, 13], mu0=8, sigma0=1, sigma=1)
        >>> model.closed_form().coef
        term
        mu    11.0
        Name: coef, dtype: float64
    """
    prior = Normal(require_number("mu0", mu0), require_number("sigma0", sigma0, positive=True))
    if sigma is None or isinstance(sigma, str):
        raise InputError("sigma must be a number, or a prior such as HalfNormal(1).")
    if np.ndim(x) != 1:
        raise InputError(f"x must be one sequence of numbers, not of {np.ndim(x)} dimensions.")
    # A design needs a row to learn from, so an empty x borrows one and gives it back.
    values = pd.DataFrame({"x": x if len(x) else [0.0]})
    model = model_of(Linear(GaussianNoise(), sigma), "x ~ 1", values, None, prior, False)
    problem = replace(model._problem, names=("mu",))
    return Model(model._design, problem if len(x) else emptied(problem))


def load(path: str | PathLike[str]) -> Fit[Model]:
    """Read a fit that `Fit.save` wrote.

    It summarises and predicts as before. The file holds no training rows, so methods that need
    them, such as `loo`, must be given them as `data=`.

    Args:
        path: The file.

    Example:
        >>> diabetes = bl.datasets.load("diabetes")
        >>> bl.linear("target ~ bmi + bp", diabetes).sample(seed=1).save("fit.nc")
        >>> fit = bl.load("fit.nc")
        >>> explained = fit.r2(data=diabetes)
    """
    from bayes_linear.storage.netcdf import read

    saved = read(path)
    idata = with_information_as_coordinates(saved.idata)
    return Fit(Model(saved.design, saved.problem), idata, saved.sampler, saved.seed)


@runtime_checkable
class TakesLabels(Protocol):
    """A family whose outputs depend on which labels the response has."""

    def with_labels(self, labels: tuple[Any, ...]) -> Family:
        """The family, once the rows have shown them."""


@serial_blas()
def model_of(
    family: Family,
    first: Any,
    second: Any,
    prior: Any = None,
    intercept: Any = None,
    center: bool = True,
    group_sd: Any = None,
    side_prior: Any = None,
    **row_options: Any,
) -> Model:
    """The model of any family, from a formula and a table or from X and y."""
    from bayes_linear.inference.mixed.knots import with_enough_knots

    if not isinstance(center, bool | np.bool_):
        raise InputError(f"center must be True or False, not {center!r}.")
    design, rows = _design_and_rows(family, first, second, intercept is not False, **row_options)
    on_intercept = None if isinstance(intercept, bool) else intercept
    if design.labels and isinstance(family, TakesLabels):
        family = family.with_labels(design.labels)
    subjects.require_sound(design, rows)
    require_logarithm(design, rows, family)
    problem = build(
        design,
        rows,
        family,
        prior=prior,
        intercept=on_intercept,
        center=bool(center),
        group_sd=group_sd,
        side_prior=side_prior,
    )
    if is_corrected(design, family):
        require_correctable(design, problem)
    if design.spec.missing == "impute":
        require_imputable(design, problem)
    problem = vetted(with_learnt_penalty(problem), design.crossed)
    return Model(*with_enough_knots(design, problem))


def _design_and_rows(
    family: Family,
    first: Any,
    second: Any,
    intercept: bool,
    weights: Any = None,
    survey: Any = None,
    cluster: Any = None,
    **row_options: Any,
) -> tuple[Design, Rows]:
    design, rows = prepare(
        first,
        second,
        support=family.support,
        reserved=tuple(dict.fromkeys([*RESERVED, *family.parameters])),
        intercept=intercept,
        survey=survey_of(survey, cluster, weights),
        weights=weights.weights if isinstance(weights, Counts) else weights,
        **row_options,
    )
    if not isinstance(weights, Counts):
        design = weighting.with_meaning(design, rows)
    design = subjects.with_clusters(design, rows)
    if not is_corrected(design, family):
        return design, rows
    if gaps.incomplete(design):
        raise InputError(
            'missing="impute" needs a likelihood that is believed, which that of a survey, of '
            'cluster= or of quantile= is not. Use missing="drop"; or for clusters, (1 | g).'
        )
    return weighting.scaled(design, rows, family.power if isinstance(family, IsWorking) else 1)
