"""The parts of a formula, once it has been read and multiplied out.

In `log(y) ~ a * C(g) + offset(t) + s(x) + (1 + a | site)`:

    factors      log(y), a, C(g), offset(t) and s(x)
    predictors   the terms (), (a,), (C(g),) and (a, C(g)); the first is the intercept
    offsets      offset(t)
    calls        s(x), a latent term whose argument is the factor x
    bars         the terms () and (a,), by the column site

A factor may be a call, and a call's arguments are factors, so the two are defined together.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from bayes_linear.inputs.formula.contrasts import Contrast
from bayes_linear.inputs.formula.expressions import Column, Learned, Node, columns_in

type Term = tuple[Factor, ...]  # a product of factors


@dataclass(frozen=True)
class Factor:
    """A column or a function of some, under the `name` that a summary shows."""

    name: str
    node: Node  # how its values are computed
    contrast: Contrast | None = None  # set by C(...)
    levels: tuple[Any, ...] | None = None  # set by C(..., levels=)
    is_offset: bool = False
    call: Call | None = None  # set for a latent term, which has no values of its own
    stands_for: str | None = None  # for a smooth's line, the column that it is a slope on

    @property
    def column(self) -> str | None:
        """The column's name, if the factor is a column as it stands or in `C(...)`."""
        return self.node.name if isinstance(self.node, Column) else None

    @property
    def basis(self) -> range | None:
        """The numbers of its columns, if it is `poly` or a spline."""
        return self.node.transform.fields if isinstance(self.node, Learned) else None


@dataclass(frozen=True)
class Call:
    """A latent term that is written `function(arguments | within, by=)`."""

    function: str
    arguments: tuple[Factor, ...]
    within: tuple[str, ...] = ()
    by: Factor | None = None
    side: str = ""  # the name of the formula that has it; the main one's is empty
    suffix: str = ""  # ends its name, where another call would have the same

    @property
    def name(self) -> str:
        arguments = ",".join(factor.name for factor in self.arguments)
        within = "|" + ":".join(self.within) if self.within else ""
        return f"{self.function}({arguments}{within}{self.suffix})"

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.arguments if self.by is None else (*self.arguments, self.by)

    @property
    def key(self) -> str:
        """What its entries in a design's state start with. Saved fits hold these keys."""
        by = f":{self.by.name}" if self.by else ""
        return f"{self.side}~{self.name}{by}"

    def distinguished(self) -> Call:
        """The same call with a longer name, if there is more to say of it."""
        return self


@dataclass(frozen=True)
class Bar:
    """A group-level term: `predictors` that vary by the levels of the columns `by` together."""

    by: tuple[str, ...]
    predictors: tuple[Term, ...]
    independent: bool
    side: str = ""  # the name of the formula that has it


@dataclass(frozen=True)
class Terms:
    """All the terms of a model.

    `sides` has the name and the predictors of each further formula, such as that of log σ. The
    bars and calls of those formulas are among `bars` and `calls`. The `strata` are labels that make
    no columns. A nonlinear model has no `predictors` of its own. It has a `curve`, which reads the
    `covariates`, each under the role that the family is given it by.
    """

    response: Factor
    predictors: tuple[Term, ...]
    offsets: tuple[Factor, ...] = ()
    bars: tuple[Bar, ...] = ()
    calls: tuple[Call, ...] = ()
    sides: tuple[tuple[str, tuple[Term, ...]], ...] = ()
    strata: tuple[Factor, ...] = ()
    curve: Factor | None = None
    covariates: tuple[tuple[str, Factor], ...] = ()

    @functools.cached_property
    def factors(self) -> tuple[Factor, ...]:
        """Those in the predictors, latent terms and side formulas included, each once."""
        terms = list(self.predictors)
        terms += [term for bar in self.bars for term in bar.predictors]
        terms += [term for _, predictors in self.sides for term in predictors]
        terms += [call.factors for call in self.calls]
        terms.append(self.strata)
        return tuple({factor.name: factor for term in terms for factor in term}.values())

    @functools.cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that a curve, predictors and offsets read."""
        return columns_read_by((*dict(self.covariates).values(), *self.factors, *self.offsets))

    @functools.cached_property
    def groupings(self) -> tuple[tuple[str, ...], ...]:
        """Each set of columns that names the levels of a group, or names series."""
        of_bars = [bar.by for bar in self.bars]
        of_series = [call.within for call in self.calls if call.within]
        return tuple(dict.fromkeys(of_bars + of_series))

    @functools.cached_property
    def ids(self) -> tuple[str, ...]:
        """The columns that do nothing but name groups."""
        named = dict.fromkeys(column for by in self.groupings for column in by)
        return tuple(column for column in named if column not in self.variables)

    def beside(self, side: str, other: Terms) -> Terms:
        """These terms with those of a further formula, which is named `side`."""
        return replace(
            self,
            bars=(*self.bars, *(replace(bar, side=side) for bar in other.bars)),
            calls=(*self.calls, *(replace(call, side=side) for call in other.calls)),
            sides=(*self.sides, (side, other.predictors)),
        )


def column_factor(name: str) -> Factor:
    return Factor(name, Column(name))


def columns_read_by(factors: Iterable[Factor]) -> tuple[str, ...]:
    """The names of the table's columns that these factors need, each once."""
    return tuple(dict.fromkeys(name for factor in factors for name in columns_in(factor.node)))
