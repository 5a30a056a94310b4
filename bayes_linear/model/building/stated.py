"""From the priors that the user states, and the defaults for the rest, to terms."""

import difflib
from collections.abc import Mapping
from dataclasses import replace

from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.formula.layout import Layout, choices
from bayes_linear.model.building.defaults import Defaults
from bayes_linear.model.priors import Flat, Horseshoe, Laplace, Normal, Prior, StudentT, Truncated
from bayes_linear.model.terms.base import Term
from bayes_linear.model.terms.fixed import FixedTerm
from bayes_linear.model.terms.predictors import Predictor

_PRIORS = "a prior such as Normal(0, 1), StudentT(3, 0, 1), Laplace(0, 1) or Flat()"
REST = object()  # as a key of `prior`: the slopes that no other key names


def terms_of(
    defaults: Defaults, predictor: Predictor, prior: object, intercept: object
) -> tuple[Term, ...]:
    """Of one predictor. A key of `prior` with its output's prefix is for that output alone."""
    layout, output = defaults.layout, predictor.output
    if output.side and intercept is None and isinstance(prior, Prior):
        intercept = prior if layout.has_intercept else None
    if isinstance(prior, Mapping):
        prefixes = tuple(other.prefix for other in defaults.family.outputs if other.prefix)
        own = {k: p for k, p in prior.items() if output.prefix and str(k).startswith(output.prefix)}
        prior = {key: p for key, p in prior.items() if not str(key).startswith(prefixes)}
        prior |= {key.removeprefix(output.prefix): p for key, p in own.items()}
        if "Intercept" in prior and predictor.intercept:
            if intercept is not None:
                raise InputError("The intercept has two priors. Give it in intercept= alone.")
            intercept = prior.pop("Intercept")
    each: list[Prior] = []
    if predictor.intercept:
        each = [defaults.intercept() if intercept is None else _checked("intercept", intercept)]
        if output.threshold and each[0].unbounded is not each[0]:
            raise InputError("The prior of the cutpoints cannot be Truncated.")
    elif isinstance(intercept, Prior) and not layout.has_intercept:
        raise InputError("intercept= gives a prior, but the formula has no intercept. Drop one.")
    unchosen = [0] * (predictor.intercept and intercept is None)
    if output.slopes and isinstance(prior, Horseshoe):
        if output.prefix:
            raise InputError(
                f"A horseshoe serves the slopes of one linear predictor, and not {output.prefix!r} "
                "beside others. Use Laplace or StudentT priors to shrink them."
            )
        return (*FixedTerm.leading(predictor, each, unchosen), defaults.horseshoe(prior, predictor))
    if output.slopes:
        chosen = _by_name(prior if isinstance(prior, Mapping) else {REST: prior}, layout)
        for j in range(layout.has_intercept, len(layout.names)):
            unchosen += [len(each)] * (j not in chosen)
            each.append(chosen.get(j) or defaults.slope(j))
    return FixedTerm.leading(predictor, each, unchosen)


def _checked(argument: str, prior: object) -> Prior:
    if isinstance(prior, Horseshoe):
        raise InputError(
            f"{argument} cannot be a Horseshoe, which is one prior shared by all the slopes. "
            "Write prior=Horseshoe()."
        )
    if not isinstance(prior, Prior):
        raise InputError(f"{argument} must be {_PRIORS}, not {prior!r}.")
    if isinstance(prior, Truncated):
        return replace(prior, prior=_checked(argument, prior.prior))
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


def _by_name(priors: Mapping[object, object], layout: Layout) -> dict[int, Prior]:
    """By column. The prior of a single column overrules that of its whole factor."""
    slopes, chosen = range(layout.has_intercept, len(layout.names)), {}
    if priors.get(REST) is not None:
        chosen = dict.fromkeys(slopes, _checked("prior", priors[REST]))
    found = {key: _columns(str(key), layout) for key in priors if key is not REST}
    if len(set(found.values())) < len(found):
        twice = [repr(key) for key in found if list(found.values()).count(found[key]) > 1]
        raise InputError(f"prior= names one term twice, as {listing(twice)}. Keep one.")
    for key in sorted(found, key=lambda key: -len(found[key])):
        chosen |= dict.fromkeys(found[key], _checked(f"The prior of {key}", priors[key]))
    return chosen


def _columns(key: str, layout: Layout) -> tuple[int, ...]:
    """The column that `key` names, or all those of a factor or a product, in any order."""
    first, names = int(layout.has_intercept), layout.names
    if key in layout.plain:
        return (layout.plain[key],)
    for name in (key, f"`{key}`"):
        if name in names[first:]:
            return (names.index(name),)
    factors = [[p.factor for p in parts] for parts in layout.products for _ in choices(parts)]
    for spellings in (
        names,
        [":".join(factor.name for factor in each) for each in factors],
        [":".join(factor.column or factor.name for factor in each) for each in factors],
        [":".join(factor.stands_for or factor.name for factor in each) for each in factors],
    ):
        if found := [j for j in range(first, len(names)) if _parts(spellings[j]) == _parts(key)]:
            return tuple(found)
    near = difflib.get_close_matches(key, names[first:], cutoff=0.5)
    hint = f"Did you mean {listing(near)}?" if near else f"They are: {listing(names[first:])}."
    raise InputError(f"prior= names {key!r}, which is not one of the slopes. {hint}")


def _parts(name: str) -> list[str]:
    return sorted(part.strip() for part in name.split(":"))
