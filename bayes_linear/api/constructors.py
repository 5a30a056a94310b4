"""The ways to make a model, and the way to get a saved fit back."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bayes_linear.api.fit import Fit
from bayes_linear.api.model import Model
from bayes_linear.arguments import column_names, require_number
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inference.draws import with_information_as_coordinates
from bayes_linear.inference.modes.baseline_penalty import with_learnt_penalty
from bayes_linear.inference.soundness.offsets import require_logarithm
from bayes_linear.inference.soundness.requirements import vetted
from bayes_linear.inputs.design import subjects
from bayes_linear.inputs.design.prepare import prepare
from bayes_linear.inputs.formula.spec import RESERVED, quoted
from bayes_linear.model.building.build import build
from bayes_linear.model.building.rows import emptied
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.beta import Beta
from bayes_linear.model.families.binomial import Bernoulli, Binomial
from bayes_linear.model.families.censored import Censored
from bayes_linear.model.families.gamma import GammaFamily
from bayes_linear.model.families.hurdle import hurdle_of
from bayes_linear.model.families.known_errors import KnownErrors
from bayes_linear.model.families.linear import Linear
from bayes_linear.model.families.multinomial import Multinomial
from bayes_linear.model.families.negative_binomial import NegativeBinomial
from bayes_linear.model.families.noise import NOISES, GaussianNoise, Noise
from bayes_linear.model.families.ordinal import Ordinal
from bayes_linear.model.families.poisson import Poisson
from bayes_linear.model.families.survival.accelerated_time import TAILS, AcceleratedTime
from bayes_linear.model.families.survival.periods import SIDE as VARYING
from bayes_linear.model.families.survival.proportional_hazards import ProportionalHazards
from bayes_linear.model.families.survival.support import event_roles
from bayes_linear.model.families.varying_noise import SIDE, VaryingNoise
from bayes_linear.model.families.zero_inflated import ZeroInflated
from bayes_linear.model.families.zeros import SIDE as ZERO
from bayes_linear.model.priors import Flat, Normal
from bayes_linear.runtime.threads import serial_blas

DISTRIBUTIONS = ("flexible", *TAILS)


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
    group_sd: Any = None,
    center: bool = True,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
) -> Model:
    """A Bayesian linear regression, from a formula and a table or from `(X, y)`.

    Args:
        formula: Such as `"y ~ x + C(g)"` or `"y ~ ."`; or X, an array or a frame.
        data: A pandas, Polars or Arrow table, a path, a `File` or a Dask frame; or y.
        prior: One prior for all slopes, or `{term: prior}` with defaults for the rest. It is in
            the data's units and is never rescaled. The defaults are scaled to the data.
        intercept: The intercept's prior, or False for no intercept.
        sigma: The noise scale if it is known, its prior, a column of known standard errors, or a
            formula for its logarithm, such as `"~ x"`.
        sigma_prior: With such a formula, the prior of its coefficients, or `{term: prior}`.
        noise: `"gaussian"`, `"laplace"`, `"student"`, or a noise such as `StudentNoise(nu=4)`.
        censored: `(lower, upper)`, each a number, a column or None. A row at or beyond a limit is
            known only to be so. Predictions and effects are of the response before the limits.
        upper: A column or an array. Each row's value is then known only to lie between the
            response and this. An empty cell is an open end, and equal ends are an exact value.
        group_sd: For `(1 | g)`, `s(x)` and `ar1(t)`: the prior of their sds, a number if they are
            known, or a dict of those by term or by row of the summary.
        center: Whether the intercept's prior is on the prediction at the predictors' means. The
            reported `Intercept` is the ordinary one either way.
        weights: Frequency weights, as a column name or an array: 2 counts the row twice.
        offset: A known part of the linear predictor, as a column name or an array.
        missing: `"raise"`, or `"drop"` to leave out rows with missing values.
    """
    if isinstance(noise, str) and noise in NOISES:
        noise = NOISES[noise]()
    if not isinstance(noise, Noise):
        raise InputError(
            f'noise must be "gaussian", "laplace", "student" or a StudentNoise, not {noise!r}.'
        )
    rows = {"weights": weights, "offset": offset, "missing": missing}
    family: Family
    if censored is not None and upper is not None:
        raise InputError("censored= and upper= are two ways to say what was seen. Choose one.")
    if censored is not None or upper is not None:
        if isinstance(sigma, str) or sigma_prior is not None or not noise.quadratic:
            name = "censored" if upper is None else "upper"
            raise InputError(f"{name}= needs Gaussian noise, with a number or a prior in sigma=.")
        family = Censored(sigma, bracketed=upper is not None)
        rows |= _limits(censored) if upper is None else {"upper": upper}
    elif isinstance(sigma, str) and "~" in sigma:
        family = VaryingNoise(noise)
        rows = rows | {"sides": {SIDE: sigma}, "side_prior": sigma_prior}
    elif sigma_prior is not None:
        raise InputError(
            'sigma_prior= is for a formula, as in sigma="~ x". Put any other prior in sigma=.'
        )
    elif not isinstance(sigma, str):
        family = Linear(noise, sigma)
    elif noise.quadratic:
        family, rows["se"] = KnownErrors(), sigma
    else:
        raise InputError("A column of standard errors in sigma= needs Gaussian noise.")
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
) -> Model:
    """A Bayesian logistic regression for a response with two values, or for counts of successes.

    `event` is the value modelled as 1: by default 1, True, or the later of the two in sorted or
    categorical order. With `trials`, a column name, a number or an array, the response counts the
    successes in each row. `link` is "logit", "probit" or "cloglog". The other arguments are those
    of `linear`.
    """
    rows = {"label": event, "weights": weights, "offset": offset, "missing": missing}
    if trials is not None and event is not None:
        raise InputError("With trials= the response counts the events, so leave event= out.")
    family = Bernoulli(link) if trials is None else Binomial(link)
    return model_of(
        family, formula, data, prior, intercept, center, group_sd, trials=trials, **rows
    )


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
) -> Model:
    """A Bayesian regression for counts whose mean and variance are exposure·exp(η).

    `exposure`, a column name, a number or an array, is how much time or room each count had.

    For more zeros than that gives, pass a formula such as "~ age" or "~ 1" for the log odds of a
    zero. Under `zero_inflation` the other rows may be 0 too, and under `hurdle` they are not.
    `zero_prior` is the prior of its coefficients. The other arguments are those of `linear`.
    """
    rows = {"exposure": exposure, "weights": weights, "offset": offset, "missing": missing}
    family, zeros = _with_zeros(Poisson(), zero_inflation, hurdle, zero_prior)
    return model_of(family, formula, data, prior, intercept, center, group_sd, **rows, **zeros)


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
) -> Model:
    """As `poisson`, for counts that vary more: their variance is μ + μ²/α.

    `alpha` is a number if it is known, or its prior. By default 1/√α is Exponential(1).
    """
    rows = {"exposure": exposure, "weights": weights, "offset": offset, "missing": missing}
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
) -> Model:
    """A Bayesian regression for positive amounts, with mean μ = exp(η) and variance μ²/shape.

    `shape` is a number if it is known, or its prior. By default 1/√shape is Exponential(1). With
    `hurdle`, as in `poisson`, amounts may be 0. The other arguments are those of `linear`.
    """
    rows = {"weights": weights, "offset": offset, "missing": missing}
    family, zeros = _with_zeros(GammaFamily(shape), None, hurdle, zero_prior)
    return model_of(family, formula, data, prior, intercept, center, group_sd, **rows, **zeros)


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
) -> Model:
    """A Bayesian regression for shares between 0 and 1, with mean μ = logistic(η).

    Their variance is μ(1 − μ)/(1 + precision). `precision` is a number if it is known, or its
    prior. By default 1/√precision is Exponential(1). The other arguments are those of `linear`.
    """
    rows = {"weights": weights, "offset": offset, "missing": missing}
    return model_of(Beta(precision), formula, data, prior, intercept, center, group_sd, **rows)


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
) -> Model:
    """A Bayesian regression for the time until an event, which some rows did not reach.

    Times that are recorded coarsely, as in whole years, are taken as the intervals that they end.

    Args:
        event: Which times end in the event: a column or an array of booleans or of 0 and 1, or a
            condition such as `"status == 2"`. Without it, all do. For competing causes it is
            `{cause: such a column or condition}`, and each cause has coefficients of its own.
        entry: When each row came under observation. Several rows for one `subject`, one after
            another, give predictors that change with time.
        upper: A column or an array. The event then lies between the response and this. An empty
            cell is an open end, so that the row is censored, and equal ends are an exact time.
        subject: The column that says whose each row is, so that averages, cross-validation and
            the checks count people and not rows.
        strata: A column, or a list of them, each of whose levels has a baseline of its own.
        varying: A term of the formula, or a list of them, whose hazard ratio changes with time.
        distribution: `"flexible"` for proportional hazards with a learnt baseline, whose
            coefficients are log hazard ratios; or `"weibull"`, `"lognormal"` or `"loglogistic"`,
            whose coefficients are log time ratios.
        sigma: For those three, the scale of log time if it is known, or its prior.

    The other arguments are those of `linear`.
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
) -> Model:
    """A Bayesian regression for ordered levels: P(y ≤ k) = F(cₖ − η).

    `levels` lists them from the lowest; numbers and ordered categoricals need none. `link` is
    "logit" or "probit". `intercept` is the prior of each cutpoint c. The other arguments are those
    of `linear`.
    """
    rows = {"weights": weights, "offset": offset, "missing": missing}
    return model_of(
        Ordinal(levels, link), formula, data, prior, intercept, center, group_sd, **rows
    )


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
) -> Model:
    """A Bayesian regression for unordered levels, with log odds for each against `reference`.

    That is by default the first in sorted or categorical order. A key of `prior` is a term, for
    every level, or one such as "car: income". The other arguments are those of `linear`.
    """
    rows = {"weights": weights, "missing": missing}
    return model_of(
        Multinomial(None, reference), formula, data, prior, intercept, center, group_sd, **rows
    )


def normal_mean(x: Any, *, mu0: float, sigma0: float, sigma: Any) -> Model:
    """The mean `mu` of x ~ N(mu, sigma²), under the prior N(mu0, sigma0²).

    With `sigma` known the posterior mean is the shrinkage formula, and with no values it is the
    prior. `update` takes more values as a table with the column `x`.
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
    """The fit that `Fit.save` wrote. It predicts without the training rows, and without PyMC."""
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
    design, rows = prepare(
        first,
        second,
        support=family.support,
        reserved=tuple(dict.fromkeys([*RESERVED, *family.parameters])),
        intercept=intercept is not False,
        **row_options,
    )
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
    problem = vetted(with_learnt_penalty(problem), design.crossed)
    return Model(*with_enough_knots(design, problem))
