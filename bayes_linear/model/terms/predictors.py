"""Which coefficients make each output of η, and from which design columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design.design import Design
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.outputs import Output
from bayes_linear.model.priors import Prior


@runtime_checkable
class HasBaseline(Protocol):
    """A family with coefficients of its own, which multiply functions of the response."""

    @property
    def coefficients(self) -> dict[str, Prior | None]:
        """Their names and priors. Those with no prior share a normal one, whose sd is learnt."""

    def basis(self, y: Array, **known: Any) -> dict[int, Array]:
        """The matrix that they multiply, (n, coefficients), by the place of each output of η."""

    def learn(self, responses: Sequence[tuple[Array, Array, Mapping[str, Array]]]) -> Family:
        """The family once it has seen the (y, weights, known) of each block of rows."""


def baseline_priors(family: Family) -> dict[str, Prior | None]:
    """The family's `coefficients`, or none if it has no baseline."""
    return family.coefficients if isinstance(family, HasBaseline) else {}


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
        return range(self.span.start + self.intercept, self.span.stop)


def predictors_of(design: Design, family: Family) -> tuple[tuple[Predictor, ...], tuple[str, ...]]:
    """One for each output that has coefficients, and the names of those and the family's own."""
    found, names = [], list[str]()
    for place, output in enumerate(family.outputs):
        layout, whole = design.formulas[output.side]
        if output.threshold and not layout.has_intercept:
            raise InputError(
                "The cutpoints take the place of the intercept, so there is none to remove. "
                "Leave out intercept=False, and any 0 or -1 in the formula."
            )
        if output.nuisance and not layout.has_intercept:
            raise InputError(
                "The baseline takes the place of the intercept, so there is none to remove. "
                "Leave out intercept=False, and any 0 or -1 in the formula."
            )
        first = int(layout.has_intercept)
        start, stop = first * (not output.intercept), len(layout.names) if output.slopes else first
        if stop > start:
            span = slice(len(names), len(names) + stop - start)
            columns = slice(whole.start + start, whole.start + stop)
            lines = sum(1 for p in layout.products if p and p[0].factor.stands_for) * output.slopes
            found.append(Predictor(place, output, span, columns, start < first, lines))
            names += [output.threshold or output.prefix + name for name in layout.names[start:stop]]
    names += baseline_priors(family)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two coefficients would be called {in_quotes(repeated)}. Rename one.")
    return tuple(found), tuple(names)
