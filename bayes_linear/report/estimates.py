"""The table that a paper would print, with which the report opens.

It has the lines of `table()`: ratios where the link is a logarithm or a logit, and otherwise the
coefficients. What says nothing alone is left out, which is a spline's columns and the intercept of
a table of ratios. The report's later table has every parameter.
"""

from collections.abc import Collection
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bayes_linear.display import Panel, rounded
from bayes_linear.errors import listing
from bayes_linear.model.families.base import Family
from bayes_linear.plots.drawing.text import percent
from bayes_linear.plots.selection.response import is_survival, response_name
from bayes_linear.posterior.effects import coefficients
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails


@runtime_checkable
class HasNotes(Protocol):
    """A family whose rows of the summary need a word of explanation."""

    @property
    def notes(self) -> dict[str, str]:
        """A sentence for each parameter, and under "" one for the coefficients."""


def family_notes(family: Family, wanted: Collection[str]) -> list[str]:
    """Those of its `notes` that it has under these names."""
    notes = family.notes if isinstance(family, HasNotes) else {}
    return [note for name, note in notes.items() if name in wanted]


def paper_table(fitted: FittedModel, interval: float) -> Panel:
    """Estimates and intervals as text, with a footnote. A model of smooths alone has no table."""
    design = fitted.design
    problem = fitted.problem
    ratios = bool(problem.coefficients.slopes) and problem.family.units.startswith("log ")
    lines = [line for line in coefficients.lines_of(fitted) if not line.spline]
    if ratios:
        lines = [line for line in lines if line.has_ratio and line.term]
    intercept_is_the_result = design.spec.terms.curve or not design.variables
    if not lines or not (intercept_is_the_result or any(line.term for line in lines)):
        return Panel("")

    estimated = [line.place is not None for line in lines]
    draws = fitted.beta[:, [line.place for line in lines if line.place is not None]].T
    figures = np.tile([1.0 if ratios else 0.0, np.nan, np.nan], (len(lines), 1))
    figures[estimated] = coefficients.estimates(draws, tails(interval), ratios=ratios)
    cells = [
        (estimate, f"{lower} to {upper}" if lower else "")
        for estimate, lower, upper in rounded(figures, ratios=ratios)
    ]
    name = coefficients.ratio_name(fitted) if ratios else "estimate"
    columns = [name, f"{percent(interval)} interval"]
    table = pd.DataFrame(cells, [line.label for line in lines], columns)
    title = name.replace("ratio", "ratios") if ratios else "estimates"
    return Panel(title.capitalize(), _footnote(fitted, ratios=ratios), table)


def _footnote(fitted: FittedModel, *, ratios: bool) -> tuple[str, ...]:
    spec = fitted.design.spec
    problem = fitted.problem
    count = problem.moments.count
    rows = "1 row" if count == 1 else f"{count:,} rows"
    sentences = [f"Posterior {'medians' if ratios else 'means'}, from {rows}."]
    if fitted.design.event is not None:
        sentences.append(f"The event is {response_name(fitted)}.")
    if problem.coefficients.slopes:
        groups = dict.fromkeys(":".join(bar.by) for bar in spec.terms.bars)
        within = f", and within one {' and '.join(groups)}" if groups else ""
        sentences.append(
            f"A {'ratio' if ratios else 'slope'} is for a rise of one in its term, or for its "
            f"level against the reference, with the other terms the same{within}."
        )
        sentences += family_notes(problem.family, [""])
    if is_survival(fitted) and spec.side_columns:
        varying = listing(dict.fromkeys(spec.side_columns))
        sentences.append(f"For {varying} it changes with time, and this is its average.")
    if spec.survey:
        sentences.append("The intervals allow for how the rows were sampled.")
    if fitted.draws.imputed.count:
        sentences.append("The intervals allow for the values that were imputed.")
    return tuple(sentences)
