"""The coefficients for a reader: under plain labels, as ratios, and by their signs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_linear.analysis.diagnostics import tails
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.design.formulas.expressions import Learned, Operation
from bayes_linear.design.formulas.layout import Part, choices
from bayes_linear.design.formulas.transforms import Spline
from bayes_linear.errors import InputError


class _Line(NamedTuple):
    label: str
    place: int | None  # among the parameters; None for a reference level
    has_ratio: bool


def table(fitted: FittedModel, interval: float, exponentiate: bool) -> pd.DataFrame:
    """`estimate`, `lower` and `upper`. A reference level has no interval."""
    ends, problem = tails(interval), fitted.problem
    if not isinstance(exponentiate, bool | np.bool_):
        raise InputError(f"exponentiate must be True or False, not {exponentiate!r}.")
    names, values = fitted.draws.parameters(problem.names)
    values, lines = values.reshape(len(names), -1), list(_lines(fitted))
    figures = np.vstack([values.mean(axis=1), np.quantile(values, ends, axis=1)]).T
    if exponentiate:
        response = fitted.design.spec.terms.response.node
        logged = isinstance(response, Operation) and response.name == "log"
        if not (problem.family.units.startswith("log ") or (logged and problem.family.identity)):
            raise InputError(
                "exponentiate=True is for coefficients that are logarithms: under a logit or log "
                "link, or with a response such as log(y)."
            )
        lines = [line for line in lines if line.has_ratio]
        with np.errstate(over="ignore"):
            figures = np.exp(np.quantile(values, [0.5, *ends], axis=1)).T
    else:
        lines += [_Line(names[j], j, False) for j in range(problem.d, len(names))]
    reference = [float(exponentiate), np.nan, np.nan]
    rows = [reference if line.place is None else figures[line.place] for line in lines]
    index = pd.Index([line.label for line in lines], name="term")
    return pd.DataFrame(np.reshape(rows, (-1, 3)), index, ["estimate", "lower", "upper"])


def odds_ratios(fitted: FittedModel, interval: float) -> pd.DataFrame:
    """By the median, because a few large draws decide the mean of exp(β)."""
    problem = fitted.problem
    if problem.family.units != "log odds":
        raise InputError(
            "odds_ratios() is for logistic models with the logit link. Use summary() or effects()."
        )
    ends, wanted = tails(interval), {line.place for line in _lines(fitted) if line.has_ratio}
    places = [j for j in problem.slopes if j in wanted]
    with np.errstate(over="ignore"):
        ratios = np.exp(np.quantile(fitted.beta[:, places], [0.5, *ends], axis=0))
    index = pd.Index([problem.names[j] for j in places], name="term")
    return pd.DataFrame(ratios.T, index, ["median", "lower", "upper"])


def prob_positive(fitted: FittedModel) -> pd.Series:
    terms = pd.Index(fitted.problem.term_names, name="term")
    return pd.Series(
        (fitted.beta[:, fitted.problem.term_places] > 0).mean(axis=0), terms, name="prob_positive"
    )


def _lines(fitted: FittedModel) -> Iterator[_Line]:
    for predictor in fitted.problem.predictors:
        output, (layout, whole) = predictor.output, fitted.design.formulas[predictor.output.side]
        columns = [(parts, pick) for parts in layout.products for pick in choices(parts)]
        own = columns[predictor.columns.start - whole.start : predictor.columns.stop - whole.start]
        for j, (parts, pick) in enumerate(own[: len(own) - predictor.lines], predictor.span.start):
            # One column of a spline cannot rise while the others stay, so it has no ratio.
            has_ratio = (output.ratios or not output.auxiliary) and not any(map(_is_spline, parts))
            if not parts:
                yield from [_Line(fitted.problem.names[j], j, has_ratio)] * (not output.nuisance)
                continue
            if len(parts) == 1 and pick == (0,) and parts[0].coding and parts[0].coding.picks:
                for k in set(range(len(parts[0].levels or ()))) - set(parts[0].coding.picks):
                    yield _Line(
                        f"{output.prefix}{_level(parts[0], k)} (reference)", None, has_ratio
                    )
            yield _Line(output.prefix + " × ".join(map(_label, parts, pick)), j, has_ratio)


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
