"""From the priors that the user states, and the defaults for the rest, to terms."""

import difflib
from collections.abc import Mapping

from bayes_linear.errors import InputError, listing
from bayes_linear.priors import Flat, Horseshoe, Laplace, Normal, Prior, StudentT
from bayes_linear.problem.defaults import Defaults
from bayes_linear.problem.terms.base import Term
from bayes_linear.problem.terms.fixed import FixedTerm

_PRIORS = "a prior such as Normal(0, 1), StudentT(3, 0, 1), Laplace(0, 1) or Flat()"
REST = object()  # as a key of `prior`: the slopes that no other key names


def terms_of(defaults: Defaults, prior: object, intercept: object) -> tuple[Term, ...]:
    design = defaults.design
    slopes = range(design.has_intercept, len(design.names))
    if isinstance(prior, Mapping) and "Intercept" in prior and design.has_intercept:
        if intercept is not None:
            raise InputError("The intercept has two priors. Give it in intercept= alone.")
        prior = dict(prior)
        intercept = prior.pop("Intercept")
    each: list[Prior] = []
    if design.has_intercept:
        each = [defaults.intercept() if intercept is None else _checked("intercept", intercept)]
    elif isinstance(intercept, Prior):
        raise InputError("intercept= gives a prior, but the formula has no intercept. Drop one.")

    joint: list[Term] = []
    names = [design.names[j] for j in slopes]
    if isinstance(prior, Horseshoe):
        joint = [defaults.horseshoe(prior, slopes)]
    else:
        if isinstance(prior, Mapping):
            chosen = _by_name(prior, names)
        else:
            chosen = {} if prior is None else dict.fromkeys(names, _checked("prior", prior))
        each += [chosen.get(design.names[j]) or defaults.slope(j) for j in slopes]
    return (*FixedTerm.leading(each, design.has_intercept), *joint)


def _checked(argument: str, prior: object) -> Prior:
    if isinstance(prior, Horseshoe):
        raise InputError(
            f"{argument} cannot be a Horseshoe, which is one prior shared by all the slopes. "
            "Write prior=Horseshoe()."
        )
    if not isinstance(prior, Prior):
        raise InputError(f"{argument} must be {_PRIORS}, not {prior!r}.")
    built_in = next((k for k in (Flat, Normal, StudentT, Laplace) if isinstance(prior, k)), None)
    if built_in not in (None, type(prior)):
        raise InputError(
            f"{type(prior).__name__} extends a built-in prior, whose exact formulas would overrule "
            "its rho. Extend Prior instead."
        )
    if "__dataclass_fields__" not in vars(type(prior)) and vars(type(prior)).get("__init__"):
        raise InputError(f"Make {type(prior).__name__} a @dataclass(frozen=True) of numbers.")
    # A copy has forgotten what was worked out from rho, which may have read other globals then.
    return prior if built_in else prior.afresh()


def _by_name(priors: Mapping[object, object], names: list[str]) -> dict[str, Prior]:
    chosen = dict.fromkeys(names, _checked("prior", priors[REST])) if REST in priors else {}
    for key, prior in priors.items():
        if key is REST:
            continue
        name = next((t for t in (key, f"`{key}`") if t in names), None)
        if not isinstance(name, str):
            near = [t for t in names if t.startswith(f"{key}[")]
            near = near or difflib.get_close_matches(str(key), names, cutoff=0.5)
            hint = f"Did you mean {listing(near)}?" if near else f"They are: {listing(names)}."
            raise InputError(f"prior= names {key!r}, which is not one of the slopes. {hint}")
        chosen[name] = _checked(f"The prior of {name}", prior)
    return chosen
