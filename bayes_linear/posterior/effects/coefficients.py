"""The coefficients for a reader: under plain labels, as ratios, and by their signs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.formula.expressions import ARITHMETIC, Learned, Operation
from bayes_linear.inputs.formula.layout import Part, choices
from bayes_linear.inputs.formula.transforms import Spline
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.fitted import FittedModel

_RATIOS = {"log": "ratio", "logit": "odds ratio"}  # by the function around the response


class Line(NamedTuple):
    label: str
    place: int | None  # among the parameters; None for a reference level
    has_ratio: bool
    spline: bool = False  # whether it is one column of one


def table(fitted: FittedModel, interval: float, exponentiate: bool) -> pd.DataFrame:
    """`estimate`, `lower` and `upper`. A reference level has no interval."""
    ends, problem = tails(interval), fitted.problem
    names, values = fitted.draws.parameters(problem.names)
    ratios, lines = as_ratios(fitted, exponentiate), list(lines_of(fitted))
    figures = estimates(values.reshape(len(names), -1), ends, ratios=ratios)
    if ratios:
        lines = [line for line in lines if line.has_ratio]
    else:
        lines += [Line(names[j], j, False) for j in range(problem.d, len(names))]
    reference = [float(exponentiate), np.nan, np.nan]
    rows = [reference if line.place is None else figures[line.place] for line in lines]
    index = pd.Index([line.label for line in lines], name="term")
    columns = pd.Index(["estimate", "lower", "upper"], name=ratio_name(fitted) if ratios else None)
    return pd.DataFrame(np.reshape(rows, (-1, 3)), index, columns)


def estimates(values: Array, ends: list[float], *, ratios: bool) -> Array:
    """(quantity, 3): the mean, or a ratio's median, whose mean few draws decide; then `ends`."""
    if ratios:
        with np.errstate(over="ignore"):
            return np.exp(np.quantile(values, [0.5, *ends], axis=1)).T
    return np.vstack([values.mean(axis=1), np.quantile(values, ends, axis=1)]).T


def ratio_name(fitted: FittedModel) -> str:
    """What exp of a coefficient is: a ratio only if the link or the formula shows a logarithm."""
    family = fitted.problem.family
    if not family.units.startswith("log "):
        return _RATIOS.get(_outermost(fitted), "exp(β)")
    what = family.units.removeprefix("log ")
    name = {"mean": "ratio of means"}.get(what, f"{what} ratio")
    return name + ", or odds ratio of a zero" * any(output.ratios for output in family.outputs)


def as_ratios(fitted: FittedModel, exponentiate: object) -> bool:
    """The argument, vetted. A linear model's column may hold logarithms, as only its user knows."""
    if not isinstance(exponentiate, bool | np.bool_):
        raise InputError(f"exponentiate must be True or False, not {exponentiate!r}.")
    family = fitted.problem.family
    if not exponentiate or family.units.startswith("log "):
        return bool(exponentiate)
    if not family.mean_is_eta or _outermost(fitted) not in ("", *_RATIOS, *ARITHMETIC):
        raise InputError(
            "exponentiate=True is for coefficients that are logarithms: under a logit or log "
            "link, or with a response such as log(y) or a column of log ratios."
        )
    return True


def _outermost(fitted: FittedModel) -> str:
    """The last operation on the response, if it has any."""
    response = fitted.design.spec.terms.response.node
    return response.name if isinstance(response, Operation) else ""


def labels(fitted: FittedModel) -> dict[str, str]:
    """Each coefficient's label in `table`, by its name in the summary."""
    names = fitted.problem.names
    return {names[line.place]: line.label for line in lines_of(fitted) if line.place is not None}


def odds_ratios(fitted: FittedModel, interval: float) -> pd.DataFrame:
    problem = fitted.problem
    if problem.family.units != "log odds":
        raise InputError(
            "odds_ratios() is for logistic models with the logit link. Use summary() or effects()."
        )
    ends, wanted = tails(interval), {line.place for line in lines_of(fitted) if line.has_ratio}
    places = [j for j in problem.coefficients.slopes if j in wanted]
    ratios = estimates(fitted.beta[:, places].T, ends, ratios=True)
    index = pd.Index([problem.names[j] for j in places], name="term")
    return pd.DataFrame(ratios, index, ["median", "lower", "upper"])


def prob_positive(fitted: FittedModel) -> pd.Series:
    terms = pd.Index(fitted.problem.coefficients.term_names, name="term")
    return pd.Series(
        (fitted.beta[:, fitted.problem.coefficients.term_places] > 0).mean(axis=0),
        terms,
        name="prob_positive",
    )


def lines_of(fitted: FittedModel) -> Iterator[Line]:
    for predictor in fitted.problem.coefficients.predictors:
        output, (layout, whole) = predictor.output, fitted.design.formulas[predictor.output.side]
        columns = [(parts, pick) for parts in layout.products for pick in choices(parts)]
        own = columns[predictor.columns.start - whole.start : predictor.columns.stop - whole.start]
        for j, (parts, pick) in enumerate(own[: len(own) - predictor.lines], predictor.span.start):
            # One column of a spline cannot rise while the others stay, so it has no ratio.
            spline = any(map(_is_spline, parts))
            has_ratio = (output.ratios or not output.auxiliary) and not spline
            if not parts:
                yield from [Line(fitted.problem.names[j], j, has_ratio)] * (not output.nuisance)
                continue
            if len(parts) == 1 and pick == (0,) and parts[0].coding and parts[0].coding.picks:
                for k in set(range(len(parts[0].levels or ()))) - set(parts[0].coding.picks):
                    yield Line(f"{output.prefix}{_level(parts[0], k)} (reference)", None, has_ratio)
            yield Line(output.prefix + " × ".join(map(_label, parts, pick)), j, has_ratio, spline)


def _label(part: Part, j: int) -> str:
    return (
        _level(part, part.coding.picks[j]) if part.coding and part.coding.picks else part.names[j]
    )


def _level(part: Part, k: int) -> str:
    assert part.levels is not None
    return f"{part.factor.column or part.factor.name} = {part.levels[k]}"


def _is_spline(part: Part) -> bool:
    node = part.factor.node
    return isinstance(node, Learned) and isinstance(node.transform, Spline)
