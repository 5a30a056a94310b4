"""Which columns a model's terms make in the design matrix, and what they are called.

A term makes a column for each choice of one column from each of its factors. The hard part is
that no column may be a combination of others, whatever terms are present. The method is patsy's,
which formulaic shares.

A category with a column for each level is *full*, and with one column fewer it is *reduced*. Write
g for the full one and g⁻ for the reduced one. The full columns span the constant, so g = 1 + g⁻,
and a term of full factors multiplies out into pieces that do not overlap:

    g:h = 1 + g⁻ + h⁻ + g⁻:h⁻

Each term keeps the pieces that no earlier term has, and joins them again where it can. In
`1 + g + g:h` the first two terms have 1 and g⁻. That leaves h⁻ + g⁻:h⁻, which is g:h⁻.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.formula.contrasts import Coding, Contrast
from bayes_linear.inputs.formula.expressions import Learned
from bayes_linear.inputs.formula.limits import MAX_CROSSED, check_columns
from bayes_linear.inputs.formula.messages import cannot_compute, shortened
from bayes_linear.inputs.formula.terms import Factor, Term, Terms, columns_read_by
from bayes_linear.inputs.formula.transforms import Spline

# Rules of thumb for when a sparse matrix is quicker than a dense one.
_SPARSE_FROM = 200  # columns
_COLUMNS_PER_NONZERO = 10  # in every row

type Levels = tuple[Any, ...]
type _Piece = dict[str, bool]  # for the name of each of its factors, whether that is reduced


@dataclass(frozen=True, eq=False)
class Part:
    """The columns that one factor brings to a product. A category has `levels` and a `coding`."""

    factor: Factor
    names: tuple[str, ...]
    levels: Levels | None = None
    coding: Coding | None = None

    @property
    def is_dummies(self) -> bool:
        """Whether each column is 1 for one level, and 0 for the others."""
        return self.coding is not None and self.coding.matrix is None

    @property
    def most_nonzeros(self) -> int:
        """How many of its columns can be other than 0 in one row."""
        return 1 if self.is_dummies else len(self.names)


@dataclass(frozen=True, eq=False)
class Layout:
    """The design's columns. Each product has one for each of the `choices` of its parts."""

    products: tuple[tuple[Part, ...], ...]
    names: tuple[str, ...]
    crossed: tuple[bool, ...]  # for each column, whether it may rightly be all zeros
    plain: Mapping[str, int]  # the position of each raw column that is a design column as it stands

    @property
    def has_intercept(self) -> bool:
        return self.products[:1] == ((),)

    @property
    def mostly_zeros(self) -> bool:
        """Whether the matrix is best held as a sparse one."""
        nonzeros = sum(math.prod(part.most_nonzeros for part in parts) for parts in self.products)
        return len(self.names) >= max(_COLUMNS_PER_NONZERO * nonzeros, _SPARSE_FROM)

    @property
    def columns_read(self) -> list[tuple[str, ...]]:
        """For each design column, the table's columns that it is made of."""
        return [
            columns_read_by(part.factor for part in parts)
            for parts in self.products
            for _ in choices(parts)
        ]

    def beside(self, other: Layout, prefix: str) -> Layout:
        """These columns, and then the other's under names with a `prefix`."""
        names = (*self.names, *(prefix + name for name in other.names))
        check_columns(len(names), "The model")
        return Layout(
            self.products + other.products, names, self.crossed + other.crossed, self.plain
        )


def lay_out(terms: Terms, levels: Mapping[str, Levels], reserved: tuple[str, ...]) -> Layout:
    """The columns of `terms.predictors`. `levels` has an entry for each categorical factor.

    A column that would have one of the `reserved` names gets backticks around it.
    """
    factors = {factor.name: factor for factor in terms.factors}
    parts: dict[tuple[str, bool], Part] = {}  # so that each factor is coded once each way
    spanned: set[frozenset[str]] = set()
    products: list[tuple[Part, ...]] = []
    crossed: list[bool] = []
    for term in terms.predictors:
        # An interaction of categories has a column of zeros for each cell that no row is in.
        crosses_categories = sum(factor.name in levels for factor in term) > 1
        for piece in _joined(_new_pieces(term, levels, spanned)):
            for name, reduced in piece.items():
                if (name, reduced) not in parts:
                    parts[name, reduced] = _part(factors[name], levels.get(name), reduced=reduced)
            product = tuple(parts[key] for key in piece.items())
            width = math.prod(len(part.names) for part in product)
            check_columns(len(crossed) + width, f"With {shortened(':'.join(piece))}, the model")
            products.append(product)
            crossed += [crosses_categories] * width
    names, plain = _names(products, reserved)
    return Layout(tuple(products), names, tuple(crossed), plain)


def of_matrix(terms: Terms) -> Layout:
    """`lay_out` for the columns of a sparse X, which may be very many. Any may be all zeros."""
    products = tuple(tuple([Part(f, (f.name,)) for f in term]) for term in terms.predictors)
    names = tuple([term[0].name if term else "Intercept" for term in terms.predictors])
    plain = {name: j for j, name in enumerate(names) if name != "Intercept"}
    return Layout(products, names, (True,) * len(names), plain)


def choices(parts: tuple[Part, ...]) -> Iterator[tuple[int, ...]]:
    """For each column of a product, the column that it takes of each part.

    The first part's varies fastest.
    """
    ranges = [range(len(part.names)) for part in reversed(parts)]
    return (choice[::-1] for choice in itertools.product(*ranges))


def _names(
    products: Sequence[tuple[Part, ...]], reserved: tuple[str, ...]
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The `names` and the `plain` columns of a layout."""
    names: list[str] = []
    plain = {}
    for product in products:
        if len(product) == 1 and product[0].levels is None and product[0].factor.column:
            plain[product[0].factor.column] = len(names)
        for choice in choices(product):
            name = ":".join(part.names[j] for part, j in zip(product, choice, strict=True))
            if not product:
                name = "Intercept"
            elif name in reserved:
                name = f"`{name}`"
            names.append(name)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two terms would both be called {in_quotes(repeated)}. Rename a column.")
    return tuple(names), plain


def _part(factor: Factor, levels: Levels | None, *, reduced: bool) -> Part:
    name = factor.name
    if levels is not None:
        try:
            with np.errstate(all="ignore"):
                coding = (factor.contrast or Contrast()).coding(levels, reduced=reduced)
        except ValueError as error:
            raise cannot_compute(name, error) from None
        return Part(factor, tuple(f"{name}[{field}]" for field in coding.fields), levels, coding)
    if factor.basis:
        fields = factor.basis[1:] if reduced else factor.basis
        return Part(factor, tuple(f"{name}[{field}]" for field in fields))
    return Part(factor, (name,))


def _spans_constant(factor: Factor, levels: Mapping[str, Levels]) -> bool:
    """Whether its full columns add up to 1, as a category's and a whole B-spline basis's do."""
    if factor.name in levels:
        return True
    transform = factor.node.transform if isinstance(factor.node, Learned) else None
    return isinstance(transform, Spline) and transform.include_intercept


def _new_pieces(
    term: Term, levels: Mapping[str, Levels], spanned: set[frozenset[str]]
) -> list[_Piece]:
    """The pieces of a term that are not yet `spanned`. They are added to that set."""
    reducible = [factor.name for factor in term if _spans_constant(factor, levels)]
    if len(reducible) > MAX_CROSSED:
        raise InputError(f"An interaction can cross at most {MAX_CROSSED} categorical factors.")
    pieces = []
    for kept in itertools.product((True, False), repeat=len(reducible)):
        left_out = {name for name, keep in zip(reducible, kept, strict=True) if not keep}
        piece = {f.name: f.name in reducible for f in term if f.name not in left_out}
        if frozenset(piece) not in spanned:
            spanned.add(frozenset(piece))
            pieces.append(piece)
    return pieces


def _joined(pieces: Iterable[_Piece]) -> list[_Piece]:
    """The same span in fewer pieces, by the rule that P + P:g⁻ is P:g for any piece P."""
    joined: list[_Piece] = []
    for piece in sorted(pieces, key=len):
        for smaller in joined:
            if len(smaller) + 1 == len(piece) and smaller.items() <= piece.items():
                (extra,) = piece.keys() - smaller.keys()
                if piece[extra]:
                    joined.remove(smaller)
                    joined = _joined([*joined, piece | {extra: False}])
                    break
        else:
            joined.append(piece)
    return joined
