"""From the priors that the user states, and the defaults for the rest, to terms.

`prior=` is one prior for all the slopes, a horseshoe, or a mapping from names to priors. A name may
be a column's, as "g[T.b]", or a whole factor's or product's, as "g" or "x:g". Where a family has
several outputs, a name with an output's prefix, as "zero: x", is for that output alone.
"""

import difflib
from collections.abc import Mapping
from dataclasses import replace

from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.formula.layout import Layout, choices
from bayes_linear.model.building.defaults import Defaults
from bayes_linear.model.families.base import Family
from bayes_linear.model.priors import Flat, Horseshoe, Laplace, Normal, Prior, StudentT, Truncated
from bayes_linear.model.terms.base import Term
from bayes_linear.model.terms.fixed import FixedTerm
from bayes_linear.model.terms.predictors import Predictor

REST = object()  # as a key of `prior`: the slopes that no other key names
_BUILT_IN = (Flat, Normal, StudentT, Laplace)


def terms_of(
    defaults: Defaults, predictor: Predictor, prior: object, intercept: object
) -> tuple[Term, ...]:
    """The terms of one output of η. `prior` and `intercept` are the user's arguments, or None."""
    layout = defaults.layout
    output = predictor.output
    if output.side and intercept is None and isinstance(prior, Prior) and layout.has_intercept:
        intercept = prior  # a side formula has one argument for all its coefficients
    if isinstance(prior, Mapping):
        prior = _for_output(prior, output.prefix, defaults.family)
        if "Intercept" in prior and predictor.intercept:
            if intercept is not None:
                raise InputError("The intercept has two priors. Give it in intercept= alone.")
            intercept = prior.pop("Intercept")

    priors: list[Prior] = []
    by_default: list[int] = []  # the places among those of the priors that nobody chose
    if predictor.intercept:
        priors.append(_intercept_prior(defaults, predictor, intercept))
        if intercept is None:
            by_default.append(0)
    elif isinstance(intercept, Prior) and not layout.has_intercept:
        raise InputError("intercept= gives a prior, but the formula has no intercept. Drop one.")
    if not output.slopes:
        return FixedTerm.leading(predictor, priors, by_default)

    if isinstance(prior, Horseshoe):
        if output.prefix:
            raise InputError(
                f"A horseshoe serves the slopes of one linear predictor, and not {output.prefix!r} "
                "beside others. Use Laplace or StudentT priors to shrink them."
            )
        horseshoe = defaults.horseshoe(prior, predictor)
        return (*FixedTerm.leading(predictor, priors, by_default), horseshoe)

    stated = _by_column(prior if isinstance(prior, Mapping) else {REST: prior}, layout)
    for j in _slopes(layout):
        if j not in stated:
            by_default.append(len(priors))
        priors.append(stated.get(j) or defaults.slope(j))
    return FixedTerm.leading(predictor, priors, by_default)


def _slopes(layout: Layout) -> range:
    return range(int(layout.has_intercept), len(layout.names))


def _for_output(
    priors: Mapping[object, object], prefix: str, family: Family
) -> dict[object, object]:
    """The keys with no prefix, overruled by those with this output's, which is taken off."""
    prefixes = tuple(output.prefix for output in family.outputs if output.prefix)
    chosen = {key: prior for key, prior in priors.items() if not str(key).startswith(prefixes)}
    for key, prior in priors.items():
        if prefix and str(key).startswith(prefix):
            chosen[str(key).removeprefix(prefix)] = prior
    return chosen


def _intercept_prior(defaults: Defaults, predictor: Predictor, stated: object) -> Prior:
    if stated is None:
        return defaults.intercept(predictor.place)
    prior = _checked("intercept", stated)
    if predictor.output.threshold and prior.unbounded is not prior:
        raise InputError("The prior of the cutpoints cannot be Truncated.")
    return prior


def _checked(argument: str, prior: object) -> Prior:
    """The prior, once it proves to be one that a single coefficient can have."""
    if isinstance(prior, Horseshoe):
        raise InputError(
            f"{argument} cannot be a Horseshoe, which is one prior shared by all the slopes. "
            "Write prior=Horseshoe()."
        )
    if not isinstance(prior, Prior):
        raise InputError(
            f"{argument} must be a prior such as Normal(0, 1), StudentT(3, 0, 1), Laplace(0, 1) or "
            f"Flat(), not {prior!r}."
        )
    if isinstance(prior, Truncated):
        return replace(prior, prior=_checked(argument, prior.prior))
    kind = type(prior)
    if kind in _BUILT_IN:
        return prior
    if isinstance(prior, _BUILT_IN):
        raise InputError(
            f"{kind.__name__} extends a built-in prior, whose exact formulas would overrule its "
            "rho. Extend Prior instead."
        )
    if "__dataclass_fields__" not in vars(kind) and "__init__" in vars(kind):
        raise InputError(f"Make {kind.__name__} a @dataclass(frozen=True) of numbers.")
    # A copy has forgotten what was worked out from rho, which may have read other globals then.
    return prior.afresh()


def _by_column(priors: Mapping[object, object], layout: Layout) -> dict[int, Prior]:
    """The stated prior of each slope that has one. A column's overrules its whole factor's."""
    stated: dict[int, Prior] = {}
    if priors.get(REST) is not None:
        stated = dict.fromkeys(_slopes(layout), _checked("prior", priors[REST]))
    columns = {key: _columns_named(str(key), layout) for key in priors if key is not REST}
    named = list(columns.values())
    if len(set(named)) < len(named):
        twice = [repr(key) for key in columns if named.count(columns[key]) > 1]
        raise InputError(f"prior= names one term twice, as {listing(twice)}. Keep one.")
    for key in sorted(columns, key=lambda key: -len(columns[key])):
        stated |= dict.fromkeys(columns[key], _checked(f"The prior of {key}", priors[key]))
    return stated


def _columns_named(key: str, layout: Layout) -> tuple[int, ...]:
    """The column that `key` names, or all those of a factor or a product, in any order."""
    slopes = _slopes(layout)
    slope_names = layout.names[slopes.start :]
    if key in layout.plain:
        return (layout.plain[key],)
    for name in (key, f"`{key}`"):
        if name in slope_names:
            return (layout.names.index(name),)
    for spellings in _spellings(layout):
        columns = tuple(j for j in slopes if _factors_in(spellings[j]) == _factors_in(key))
        if columns:
            return columns
    close = difflib.get_close_matches(key, slope_names, cutoff=0.5)
    hint = f"Did you mean {listing(close)}?" if close else f"They are: {listing(slope_names)}."
    raise InputError(f"prior= names {key!r}, which is not one of the slopes. {hint}")


def _spellings(layout: Layout) -> list[list[str]]:
    """The ways to name each column: as C(g)[T.b], as C(g), as g, and a smooth's line as s(x)."""
    factors = [[p.factor for p in parts] for parts in layout.products for _ in choices(parts)]
    return [
        list(layout.names),
        [":".join(factor.name for factor in column) for column in factors],
        [":".join(factor.column or factor.name for factor in column) for column in factors],
        [":".join(factor.stands_for or factor.name for factor in column) for column in factors],
    ]


def _factors_in(name: str) -> list[str]:
    return sorted(part.strip() for part in name.split(":"))
