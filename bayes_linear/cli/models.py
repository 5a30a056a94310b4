"""The commands that fit a model, with the flags that only they have."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bayes_linear.api import constructors
from bayes_linear.api.model import Model
from bayes_linear.api.nonlinear import FAMILIES, nonlinear
from bayes_linear.cli import values
from bayes_linear.model.families.links import LINKS
from bayes_linear.model.families.ordinal import ORDINAL_LINKS


@dataclass(frozen=True)
class Command:
    """Each of `flags` is an argument of `make`, with what argparse is told about it."""

    make: Callable[..., Model]
    summary: str
    flags: Mapping[str, Mapping[str, Any]]
    takes_offset: bool = True
    takes_intercept: bool = True


def _column_or_number(meaning: str) -> dict[str, Any]:
    return {"type": values.column_or_number, "metavar": "COLUMN", "help": f"{meaning}; or a number"}


_UPPER = {
    "metavar": "COLUMN",
    "help": "the upper end of a response that is only the lower; an empty cell is an open end",
}
_EXPOSURE = {"exposure": _column_or_number("how much time or room each count had")}


def _scale(meaning: str) -> dict[str, Any]:
    return {"type": values.scale, "help": f"{meaning} if it is known, or its prior"}


def _repeated(metavar: str, meaning: str) -> dict[str, Any]:
    return {"action": "append", "metavar": metavar, "help": f"{meaning}; repeatable"}


def _zeros(meaning: str) -> dict[str, Any]:
    return {"metavar": "FORMULA", "help": f"such as '~ x' or '~ 1', for the log odds of {meaning}"}


_HURDLE = {
    "hurdle": _zeros("any zero"),
    "zero_prior": {
        "type": values.coefficient_prior,
        "metavar": "PRIOR",
        "help": "for the coefficients of that formula",
    },
}
_COUNTS = _EXPOSURE | {"zero_inflation": _zeros("an excess zero")} | _HURDLE
_NOISE: dict[str, dict[str, Any]] = {
    "sigma": {
        "type": values.sigma,
        "help": "the noise scale if it is known, its prior, a column of standard errors, "
        "or a formula for its logarithm such as '~ x'",
    },
    "sigma_prior": {
        "type": values.coefficient_prior,
        "metavar": "PRIOR",
        "help": "for the coefficients of such a formula",
    },
    "noise": {
        "type": values.noise,
        "default": "gaussian",
        "help": "gaussian (default), laplace, student, or student:NU to fix its tails",
    },
}
_EVENTS = {
    "event": {"metavar": "VALUE", "help": "the response value to model as 1"},
    "trials": _column_or_number("the trials in which the response counts the successes"),
}

MODELS = {
    "linear": Command(
        constructors.linear,
        "fit a linear regression",
        {
            **_NOISE,
            "quantile": {
                "type": float,
                "metavar": "Q",
                "help": "model this quantile, such as 0.9, in place of the mean",
            },
            "censored": {
                "type": values.limits,
                "metavar": "LOWER,UPPER",
                "help": "each a number, a column or nothing, as in 0, or --censored=-5,5",
            },
            "upper": _UPPER,
        },
    ),
    "logistic": Command(
        constructors.logistic,
        "fit a logistic regression to a response with two values, or to successes",
        {
            **_EVENTS,
            "link": {"choices": list(LINKS), "default": "logit", "help": "(default: logit)"},
        },
    ),
    "poisson": Command(constructors.poisson, "fit a Poisson regression to counts", _COUNTS),
    "negative-binomial": Command(
        constructors.negative_binomial,
        "fit a negative binomial regression to counts that vary more than a Poisson's",
        {"alpha": _scale("the shape")} | _COUNTS,
    ),
    "gamma": Command(
        constructors.gamma,
        "fit a gamma regression to positive amounts, such as costs",
        {"shape": _scale("the shape")} | _HURDLE,
    ),
    "beta": Command(
        constructors.beta,
        "fit a beta regression to shares between 0 and 1",
        {"precision": _scale("the precision")},
    ),
    "survival": Command(
        constructors.survival,
        "fit a survival model to times until an event",
        {
            "event": {
                "metavar": "COLUMN",
                "action": values.Events,
                "help": "which times end in the event; or a condition such as 'status == 2'. For "
                "competing causes repeat it, as in --event 'relapse: state == 1'",
            },
            "entry": _column_or_number("when each row came under observation"),
            "upper": _UPPER,
            "subject": {"metavar": "COLUMN", "help": "whose each row is, if people have several"},
            "strata": _repeated("COLUMN", "each of whose levels has a baseline of its own"),
            "varying": _repeated("TERM", "whose hazard ratio changes with time"),
            "distribution": {
                "choices": constructors.DISTRIBUTIONS,
                "default": "flexible",
                "help": "(default: flexible, for proportional hazards with a learnt baseline)",
            },
            "sigma": _scale("the scale of log time"),
        },
    ),
    "ordinal": Command(
        constructors.ordinal,
        "fit an ordinal regression to ordered levels",
        {
            "levels": {
                "type": values.names,
                "metavar": "A,B,...",
                "help": "from the lowest; numbers need none",
            },
            "link": {
                "choices": list(ORDINAL_LINKS),
                "default": "logit",
                "help": "(default: logit)",
            },
        },
    ),
    "multinomial": Command(
        constructors.multinomial,
        "fit a multinomial regression to levels in no order",
        {
            "reference": {
                "metavar": "LEVEL",
                "help": "that the odds are against (default: the first)",
            }
        },
        takes_offset=False,
    ),
    "nonlinear": Command(
        nonlinear,
        "fit a curve of your own, such as 'rate ~ top * conc / (half + conc)'",
        {
            "parameters": {
                "metavar": "'NAME ~ TERMS'",
                "action": values.Parameters,
                "help": "one of the curve's, with its formula, or its name alone for ~ 1. Repeat "
                "it for each, and give each a prior, as in --prior top=normal:200,100",
            },
            "family": {
                "choices": FAMILIES,
                "default": "gaussian",
                "help": "whether the curve is a mean with noise (default), a probability or the "
                "mean of a count",
            },
            **_NOISE,
            **_EVENTS,
        },
        takes_offset=False,
        takes_intercept=False,
    ),
}
