"""The coefficients β for a reader: under plain labels, as ratios exp(β), and by their signs.

The summary's `arm[T.b]:dose` is labelled "arm = b × dose" here, and a factor's reference level gets
a line of its own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.formula.expressions import ARITHMETIC, Learned, Operation
from bayes_linear.inputs.formula.layout import Part, choices
from bayes_linear.inputs.formula.terms import Term
from bayes_linear.inputs.formula.transforms import Spline
from bayes_linear.model.terms.predictors import Predictor
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails

_RATIOS = {"log": "ratio", "logit": "odds ratio"}  # by the function around the response


class Line(NamedTuple):
    """A line of the table."""

    label: str
    place: int | None  # among the parameters; None for a reference level
    has_ratio: bool  # whether exp(β) means anything
    spline: bool = False  # whether it is one of a spline's columns
    term: Term = ()  # the factors of the formula that it comes from; none for an intercept


def table(fitted: FittedModel, interval: float, exponentiate: bool) -> pd.DataFrame:
    """`estimate`, `lower` and `upper`. A reference level has no interval."""
    ends = tails(interval)
    ratios = as_ratios(fitted, exponentiate)
    names, values = fitted.draws.parameters(fitted.problem.names)
    figures = estimates(values.reshape(len(names), -1), ends, ratios=ratios)

    lines = list(lines_of(fitted))
    if ratios:
        lines = [line for line in lines if line.has_ratio]
    else:  # the scales follow the coefficients
        lines += [Line(names[j], j, False) for j in range(fitted.problem.d, len(names))]
    reference = [1.0 if ratios else 0.0, np.nan, np.nan]
    rows = [reference if line.place is None else figures[line.place] for line in lines]
    index = pd.Index([line.label for line in lines], name="term")
    columns = pd.Index(["estimate", "lower", "upper"], name=ratio_name(fitted) if ratios else None)
    return pd.DataFrame(np.reshape(rows, (-1, 3)), index, columns)


def odds_ratios(fitted: FittedModel, interval: float) -> pd.DataFrame:
    """`median`, `lower` and `upper` of exp(β), for each slope that has a ratio."""
    problem = fitted.problem
    if problem.family.units != "log odds":
        raise InputError(
            "odds_ratios() is for logistic models with the logit link. Use summary() or effects()."
        )
    with_ratio = {line.place for line in lines_of(fitted) if line.has_ratio}
    places = [j for j in problem.coefficients.slopes if j in with_ratio]
    ratios = estimates(fitted.beta[:, places].T, tails(interval), ratios=True)
    index = pd.Index([problem.names[j] for j in places], name="term")
    return pd.DataFrame(ratios, index, ["median", "lower", "upper"])


def prob_positive(fitted: FittedModel) -> pd.Series:
    coefficients = fitted.problem.coefficients
    shares = (fitted.beta[:, coefficients.term_places] > 0).mean(axis=0)
    return pd.Series(shares, pd.Index(coefficients.term_names, name="term"), name="prob_positive")


def estimates(values: Array, ends: list[float], *, ratios: bool) -> Array:
    """An estimate and the quantiles at `ends`, (quantity, 3), from draws (quantity, S).

    The estimate is the mean. Of a ratio it is the median, since a few draws would decide the mean.
    """
    if ratios:
        with np.errstate(over="ignore"):
            return np.exp(np.quantile(values, [0.5, *ends], axis=1)).T
    return np.vstack([values.mean(axis=1), np.quantile(values, ends, axis=1)]).T


# What exp(β) means.


def as_ratios(fitted: FittedModel, exponentiate: object) -> bool:
    """The user's `exponentiate`, which is refused where the coefficients cannot be logarithms.

    A linear model's plain column may hold logarithms, as only its user knows, so that passes.
    """
    if not isinstance(exponentiate, bool | np.bool_):
        raise InputError(f"exponentiate must be True or False, not {exponentiate!r}.")
    if not exponentiate:
        return False
    family = fitted.problem.family
    may_be_logarithm = _transform_of_response(fitted) in ("", *_RATIOS, *ARITHMETIC)
    if family.units.startswith("log ") or (family.mean_is_eta and may_be_logarithm):
        return True
    raise InputError(
        "exponentiate=True is for coefficients that are logarithms: under a logit or log "
        "link, or with a response such as log(y) or a column of log ratios."
    )


def ratio_name(fitted: FittedModel) -> str:
    """What exp(β) is called: a ratio only if the link or the formula shows a logarithm."""
    family = fitted.problem.family
    if not family.units.startswith("log "):
        return _RATIOS.get(_transform_of_response(fitted), "exp(β)")
    quantity = family.units.removeprefix("log ")
    name = "ratio of means" if quantity == "mean" else f"{quantity} ratio"
    if any(output.ratios for output in family.outputs):
        name += ", or odds ratio of a zero"
    return name


def _transform_of_response(fitted: FittedModel) -> str:
    """The name of the outermost operation on the response, or "" if there is none."""
    response = fitted.design.spec.terms.response.node
    return response.name if isinstance(response, Operation) else ""


# Labels.


def labels(fitted: FittedModel) -> dict[str, str]:
    """Each coefficient's label in `table`, by its name in the summary."""
    names = fitted.problem.names
    return {names[line.place]: line.label for line in lines_of(fitted) if line.place is not None}


def lines_of(fitted: FittedModel) -> Iterator[Line]:
    """The lines of the coefficients and the reference levels, in order."""
    for predictor in fitted.problem.coefficients.predictors:
        output = predictor.output
        for j, (parts, picks) in enumerate(_columns_of(fitted, predictor), predictor.span.start):
            # One column of a spline cannot rise while the others stay, so it has no ratio.
            spline = any(map(_is_spline, parts))
            has_ratio = (output.ratios or not output.auxiliary) and not spline
            if not parts:  # an intercept or a cutpoint
                if not output.nuisance:
                    yield Line(fitted.problem.names[j], j, has_ratio)
                continue
            term = tuple(part.factor for part in parts)
            if len(parts) == 1 and picks == (0,):  # the first column of a main effect
                for level in _reference_levels(parts[0]):
                    yield Line(f"{output.prefix}{level} (reference)", None, has_ratio, term=term)
            label = " × ".join(map(_column_label, parts, picks))
            yield Line(output.prefix + label, j, has_ratio, spline, term)


def _columns_of(
    fitted: FittedModel, predictor: Predictor
) -> list[tuple[tuple[Part, ...], tuple[int, ...]]]:
    """Each design column is a product of parts, with one column picked from each part.

    The straight lines of smooths come last, and are left out.
    """
    layout, span = fitted.design.formulas[predictor.output.side]
    columns = [(parts, picks) for parts in layout.products for picks in choices(parts)]
    start = predictor.columns.start - span.start
    stop = predictor.columns.stop - span.start
    return columns[start : stop - predictor.lines]


def _reference_levels(part: Part) -> list[str]:
    """The labels of the levels that have no column, if each column is one level's indicator."""
    if not (part.coding and part.coding.picks):
        return []
    levels = range(len(part.levels or ()))
    return [_level_label(part, k) for k in levels if k not in part.coding.picks]


def _column_label(part: Part, j: int) -> str:
    if part.coding and part.coding.picks:
        return _level_label(part, part.coding.picks[j])
    return part.names[j]


def _level_label(part: Part, k: int) -> str:
    assert part.levels is not None
    return f"{part.factor.column or part.factor.name} = {part.levels[k]}"


def _is_spline(part: Part) -> bool:
    node = part.factor.node
    return isinstance(node, Learned) and isinstance(node.transform, Spline)
