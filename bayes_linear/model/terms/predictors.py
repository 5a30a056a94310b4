"""Which coefficients make each output of η, and from which design columns.

Each output takes the intercept, the slopes or both from one formula. In a multinomial model every
level but the reference takes all the columns. In an ordinal model the first output takes the
slopes, and each cutpoint takes the column of ones.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.outputs import Output
from bayes_linear.model.priors import Prior


@runtime_checkable
class HasBaseline(Protocol):
    """A family with coefficients of its own, which multiply columns that it makes itself."""

    @property
    def coefficients(self) -> dict[str, Prior | str]:
        """Their names, each with its prior or the name of a penalty.

        Those that share a penalty have one normal prior, whose sd is learnt.
        """

    def basis(self, rows: Block) -> dict[int, Array]:
        """The matrix that they multiply, (n, coefficients), by the place of each output of η."""

    def textbook_basis(self, rows: Block) -> dict[int, Array]:
        """The same by other code, for the PyMC model, so that the check can compare the two."""

    def learn(self, design: Design, rows: Rows) -> Family:
        """The family once it has seen these rows, which may follow others."""


def baseline_priors(family: Family) -> dict[str, Prior | str]:
    """The family's `coefficients`, or none if it has no baseline."""
    return family.coefficients if isinstance(family, HasBaseline) else {}


def textbook_bases(family: Family, rows: Block) -> dict[int, Array]:
    """The family's `textbook_basis`, or none."""
    if isinstance(family, HasBaseline) and family.coefficients:
        return family.textbook_basis(rows)
    return {}


@dataclass(frozen=True)
class Predictor:
    """The coefficients in `span` multiply the design's `columns`, for the output at `place`."""

    place: int
    output: Output
    span: slice
    columns: slice
    intercept: bool  # whether the first coefficient is one
    lines: int = 0  # how many of the last are smooths' lines

    @property
    def slopes(self) -> range:
        """The places of its coefficients other than an intercept."""
        return range(self.span.start + int(self.intercept), self.span.stop)


def predictors_of(design: Design, family: Family) -> tuple[tuple[Predictor, ...], tuple[str, ...]]:
    """A predictor for each output that has coefficients, and the names of all the coefficients."""
    predictors = []
    names: list[str] = []
    for place, output in enumerate(family.outputs):
        layout, of_formula = design.formulas[output.side]
        if not layout.has_intercept:
            _require_no_need_of_intercept(output)
        # The part of the formula's columns that this output takes.
        first_slope = int(layout.has_intercept)
        start = 0 if output.intercept else first_slope
        stop = len(layout.names) if output.slopes else first_slope
        if start == stop:
            continue
        lines = [parts for parts in layout.products if parts and parts[0].factor.stands_for]
        predictor = Predictor(
            place=place,
            output=output,
            span=slice(len(names), len(names) + stop - start),
            columns=slice(of_formula.start + start, of_formula.start + stop),
            intercept=start < first_slope,
            lines=len(lines) if output.slopes else 0,
        )
        predictors.append(predictor)
        names += [output.threshold or output.prefix + name for name in layout.names[start:stop]]
    names += baseline_priors(family)
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"Two coefficients would be called {in_quotes(repeated)}. Rename one.")
    return tuple(predictors), tuple(names)


def _require_no_need_of_intercept(output: Output) -> None:
    if output.threshold or output.nuisance:
        subject = "The cutpoints take" if output.threshold else "The baseline takes"
        raise InputError(
            f"{subject} the place of the intercept, so there is none to remove. "
            "Leave out intercept=False, and any 0 or -1 in the formula."
        )
