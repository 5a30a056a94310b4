"""Which parameters a plot shows. They are counted through the coefficients, then the scales."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.formula.terms import columns_read_by
from bayes_linear.plots.drawing.canvas import Canvas, titled_panels
from bayes_linear.posterior.effects import coefficients
from bayes_linear.posterior.fitted import FittedModel

type Terms = str | Iterable[str] | None  # as the user writes terms=

_MOST_PANELS = 66  # eleven rows of six


@dataclass(frozen=True, eq=False)
class Parameters:
    """Some of a fit's parameters."""

    positions: list[int]  # among them all
    names: list[str]  # as `summary()` has them
    labels: list[str]  # as `table()` has them
    draws: Array  # (parameter, chain, draw)
    note: str  # if some were left out for want of room
    references: list[coefficients.Line]  # the reference levels of any factors that were named


def choose_parameters(fitted: FittedModel, terms: Terms) -> Parameters:
    """Those with these names or labels, in that order. By default, all that there is room for.

    The name of a factor, or of its column, stands for all its coefficients.
    """
    all_names, draws = fitted.draws.parameters(fitted.problem.names)
    note = ""
    if terms is None:
        wanted, note = _as_many_as_fit(fitted, all_names)
    elif isinstance(terms, str) or not isinstance(terms, Iterable):
        wanted = [terms]
    else:
        wanted = list(terms)
    if not wanted:
        raise InputError(f"terms is empty. Choose from {listing(all_names)}.")

    label_of = coefficients.labels(fitted)
    name_of = {label: name for name, label in label_of.items() if label not in all_names}
    positions: list[int] = []
    references = []
    for term in wanted:
        name = name_of.get(term, term) if isinstance(term, str) else term
        is_term = isinstance(name, str) and name not in all_names
        lines = _lines_of_term(fitted, name) if is_term else []
        places = [line.place for line in lines if line.place is not None]
        positions += places or [position_of(name, all_names, "parameter")]
        references += [line for line in lines if line.place is None]
    positions = list(dict.fromkeys(positions))
    names = [all_names[j] for j in positions]
    labels = [label_of.get(name, name) for name in names]
    return Parameters(positions, names, labels, draws[positions], note, references)


def _lines_of_term(fitted: FittedModel, name: str) -> list[coefficients.Line]:
    """The lines of a term such as "C(year)", "year" or "arm:year".

    A column that is in no term by itself gets those of its interactions.
    """
    lines = [line for line in coefficients.lines_of(fitted) if line.term]

    def spellings(line: coefficients.Line) -> list[str]:
        as_written = [factor.name for factor in line.term]
        return [":".join(as_written), ":".join(columns_read_by(line.term))]

    own = [line for line in lines if name in spellings(line)]
    return own or [line for line in lines if name in columns_read_by(line.term)]


def _as_many_as_fit(fitted: FittedModel, all_names: list[str]) -> tuple[list[str], str]:
    """The summary's rows, or the first coefficients and all the scales; and a note in that case."""
    names = [name for name in all_names if name not in fitted.problem.coefficients.hidden]
    if len(names) <= _MOST_PANELS:
        return names, ""
    scales = list(fitted.draws.scales)
    note = f"{_MOST_PANELS} of {len(names)} parameters; terms= chooses others."
    return names[: _MOST_PANELS - len(scales)] + scales, note


def parameter_panels(ax: Axes | None, titles: list[str]) -> Canvas:
    """A panel for each parameter."""
    return titled_panels(ax, titles, advice="Choose one with terms=.")


def position_of(name: Any, names: list[str], what: str) -> int:
    """Where the name is. `what` is the word for it, in the error if it is not there."""
    if isinstance(name, str) and name in names:
        return names.index(name)
    if not names:
        advice = "It has none."
    elif close := get_close_matches(str(name), names, n=1):
        advice = f"Did you mean {close[0]!r}?"
    else:
        advice = f"Choose from {listing(names)}."
    raise InputError(f"The model has no {what} {name!r}. {advice}")


def clearest_slopes(fitted: FittedModel, count: int) -> list[str]:
    """The slopes whose means are the most posterior sds from zero, in the model's order.

    A model without slopes gives its other coefficients.
    """
    problem = fitted.problem
    visible = [j for j, name in enumerate(problem.names) if name not in problem.coefficients.hidden]
    candidates = sorted(set(problem.coefficients.slopes) & set(visible)) or visible
    with np.errstate(all="ignore"):
        z = np.abs(fitted.beta.mean(axis=0) / fitted.beta.std(axis=0))[candidates]
    largest = np.argsort(-z)[:count]
    return [problem.names[candidates[k]] for k in sorted(largest)]


def central_range(draws: Array) -> tuple[float, float]:
    """Where the draws are, without the few that a heavy tail throws far out.

    It is the range of their middle 98%, widened by a quarter on each side where draws reach so far.
    """
    low, high = np.quantile(draws, [0.01, 0.99])
    margin = (high - low) / 4
    return max(low - margin, draws.min()), min(high + margin, draws.max())
