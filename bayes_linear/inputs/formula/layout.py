"""The columns of the design matrix: which there are, what they are called, and their values."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import as_csr, stacked
from bayes_linear.inputs.formula.contrasts import Coding, Contrast
from bayes_linear.inputs.formula.expressions import Column, Node, evaluate
from bayes_linear.inputs.formula.factors import Factor, shortened
from bayes_linear.inputs.formula.formula import Terms
from bayes_linear.inputs.formula.limits import MAX_CROSSED, check_columns
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.runtime.threads import across_cores

_BLOCK = 65_536  # rows encoded at a time, so that intermediate results stay small

_MANY = 200  # columns, from which a sparse matrix pays

type Levels = tuple[Any, ...]
# Factors by name, each with whether it has lost a column to something earlier in the model.
type _Scope = dict[str, bool]


@dataclass(frozen=True, eq=False)
class Part:
    """The columns that one factor brings to a product."""

    factor: Factor
    names: tuple[str, ...]
    levels: Levels | None = None
    coding: Coding | None = None

    def read(self, selected: SelectedRows, state: Mapping[str, State]) -> Any:
        name, node = self.factor.name, self.factor.node
        if self.levels is None:
            return numbers(name, node, selected, state)
        return codes(name, categories(name, node, selected, state), self.levels, selected)

    def column(self, values: Any, j: int) -> Any:
        """Column `j`, given what `read` returned."""
        if self.coding is None:
            return values if values.ndim == 1 else values[:, j - len(self.names)]
        if self.coding.matrix is None:
            return values == self.coding.picks[j]
        return self.coding.matrix[values, j]

    @property
    def filled(self) -> int:
        """How many of its columns a row can have that are not 0."""
        return 1 if self.coding and self.coding.matrix is None else len(self.names)

    def entries(self, values: Any) -> tuple[Any, Any]:
        """The places and the values, (n, filled), of those columns."""
        if self.coding and self.coding.matrix is None:
            places = np.full(len(self.levels or ()), -1)
            places[list(self.coding.picks)] = np.arange(len(self.names))
            return places[values, None].clip(0), places[values, None] >= 0
        each = np.column_stack([self.column(values, j) for j in range(self.filled)])
        return np.broadcast_to(np.arange(self.filled), each.shape), each


@dataclass(frozen=True, eq=False)
class Layout:
    """Each product gives a column for every choice of one column from each of its parts."""

    products: tuple[tuple[Part, ...], ...]
    names: tuple[str, ...]
    crossed: tuple[bool, ...]
    plain: Mapping[str, int]  # the raw columns that are design columns as they stand

    @property
    def has_intercept(self) -> bool:
        return not self.products[0]

    @property
    def mostly_zeros(self) -> bool:
        """Whether the columns are many, and no row has a tenth of them that are not 0."""
        filled = sum(math.prod(part.filled for part in parts) for parts in self.products)
        return len(self.names) >= max(10 * filled, _MANY)

    def beside(self, other: Layout, prefix: str) -> Layout:
        """These columns, and then the other's under names with a `prefix`."""
        names = (*self.names, *(prefix + name for name in other.names))
        check_columns(len(names), "The model")
        return Layout(
            self.products + other.products, names, self.crossed + other.crossed, self.plain
        )

    def fill(self, X: Array, selected: SelectedRows, state: Mapping[str, State]) -> None:
        """Write the design matrix of `selected`, which have no missing values, into `X`."""
        blocks = [
            (X[k * _BLOCK :][:_BLOCK], block) for k, block in enumerate(selected.split(_BLOCK))
        ]
        list(across_cores(lambda pair: self._fill(*pair, state), blocks))

    def _fill(self, X: Array, block: SelectedRows, state: Mapping[str, State]) -> None:
        columns, values = zip(X.T, self.names, strict=True), dict[str, Any]()
        for parts in self.products:
            for part in parts:
                if part.factor.name not in values:
                    values[part.factor.name] = part.read(block, state)
            for choice in choices(parts):
                column, name = next(columns)
                pairs = zip(parts, choice, strict=True)
                first, *others = [p.column(values[p.factor.name], j) for p, j in pairs] or [1]
                column[:] = first
                if others:
                    with np.errstate(all="ignore"):
                        for other in others:
                            column *= other
                    check_finite(name, column, block)
            if len(parts) == 1 and parts[0].levels is None:
                del values[parts[0].factor.name]  # or they would add up to a second copy of X

    def sparse(self, selected: SelectedRows, state: Mapping[str, State]) -> Any:
        """The matrix that `fill` would write."""
        blocks = [self._sparse(block, state) for block in selected.split(_BLOCK)]
        return stacked(blocks) if blocks else as_csr((0, len(self.names)))

    def _sparse(self, block: SelectedRows, state: Mapping[str, State]) -> Any:
        n, start, found = len(block), 0, []
        for parts in self.products:
            places, values, width = np.full((n, 1), start), np.ones((n, 1)), 1
            for part in parts:
                own, factors = (x[:, :, None] for x in part.entries(part.read(block, state)))
                places = (places[:, None] + width * own).reshape(n, -1)
                with np.errstate(all="ignore"):
                    values = (values[:, None] * factors).reshape(n, -1)
                width *= len(part.names)
            check_finite(":".join(part.factor.name for part in parts), values, block)
            found.append((values, places.astype(np.int32)))
            start += width
        values, places = map(np.hstack, zip(*found, strict=True))
        ends = np.arange(n + 1, dtype=np.int32) * values.shape[1]
        X = as_csr((values.ravel(), places.ravel(), ends), shape=(n, start))
        X.eliminate_zeros()
        return X


def of_matrix(terms: Terms) -> Layout:
    """`lay_out` for the columns of a sparse X, which may be very many. Any may be all zeros."""
    products = tuple(tuple([Part(f, (f.name,)) for f in term]) for term in terms.predictors)
    names = tuple([term[0].name if term else "Intercept" for term in terms.predictors])
    plain = {name: j for j, name in enumerate(names) if name != "Intercept"}
    return Layout(products, names, (True,) * len(names), plain)


def lay_out(terms: Terms, levels: Mapping[str, Levels], reserved: tuple[str, ...]) -> Layout:
    """`levels` has an entry for the name of each categorical factor."""
    factors = {factor.name: factor for factor in terms.factors}
    parts: dict[tuple[str, bool], Part] = {}
    spanned: set[frozenset[str]] = set()
    products: list[tuple[Part, ...]] = []
    crossed: list[bool] = []
    for term in terms.predictors:
        for scope in _scopes(term, levels, spanned):
            for key in scope.items():
                if key not in parts:
                    parts[key] = _part(factors[key[0]], levels.get(key[0]), reduced=key[1])
            products.append(tuple(parts[key] for key in scope.items()))
            width = math.prod(len(part.names) for part in products[-1])
            check_columns(len(crossed) + width, f"With {shortened(':'.join(scope))}, the model")
            crossed += [sum(factor.name in levels for factor in term) > 1] * width

    names: list[str] = []
    plain = {}
    for product in products:
        if len(product) == 1 and product[0].levels is None and product[0].factor.column:
            plain[product[0].factor.column] = len(names)
        for choice in choices(product):
            name = ":".join(part.names[j] for part, j in zip(product, choice, strict=True))
            names.append((f"`{name}`" if name in reserved else name) if product else "Intercept")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two terms would both be called {in_quotes(repeated)}. Rename a column.")
    return Layout(tuple(products), tuple(names), tuple(crossed), plain)


def numbers(name: str, node: Node, selected: SelectedRows, state: Mapping[str, State]) -> Array:
    """The finite values of the term `name`: (n,), or (n, k) for a basis."""
    try:
        with np.errstate(all="ignore"):
            values = evaluate(node, selected, state)
    except ValueError as error:
        raise cannot_compute(name, error) from None
    if not values.ndim:
        values = np.full(len(selected), values)
    check_finite(name, values, selected)
    return values


def categories(
    name: str, node: Node, selected: SelectedRows, state: Mapping[str, State]
) -> pd.Categorical:
    """The values of a factor that is used as labels."""
    if isinstance(node, Column) and isinstance(selected.columns[node.name], pd.Categorical):
        return selected[node.name]
    places, distinct = pd.factorize(numbers(name, node, selected, state) + 0.0)  # -0.0 is 0.0
    return pd.Categorical.from_codes(places, distinct, validate=False)


def codes(
    name: str, values: pd.Categorical, levels: Levels, selected: SelectedRows
) -> NDArray[np.intp]:
    """The place of each value among `levels`."""
    places = {level: place for place, level in enumerate(levels)}
    table = np.array([places.get(value, -1) for value in values.categories.tolist()], np.intp)
    found = table[values.codes]
    if (found < 0).any():
        row = int(found.argmin())
        value = str(values[row]).removesuffix(".0")
        raise InputError(
            f"{name} has the level {value!r} at {selected.where(row)}, which the model was not "
            f"built with. The known levels are {in_quotes(levels)}."
        )
    return found


def cannot_compute(name: str, reason: Exception) -> InputError:
    return InputError(f"Cannot compute {shortened(name)}: {str(reason).rstrip('.')}.")


def check_finite(name: str, values: Array, selected: SelectedRows) -> None:
    if not (finite := np.isfinite(values)).all():
        place = tuple(np.argwhere(~finite)[0])
        what = "undefined (NaN)" if np.isnan(values[place]) else f"infinite ({values[place]})"
        raise InputError(
            f"{shortened(name)} is {what} at {selected.where(place[0])}. "
            "Correct or remove such rows, or use a transform that suits their values."
        )


def choices(parts: tuple[Part, ...]) -> Iterator[tuple[int, ...]]:
    """The first factor varies fastest."""
    ranges = [range(len(part.names)) for part in reversed(parts)]
    return (choice[::-1] for choice in itertools.product(*ranges))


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
        return Part(factor, tuple(f"{name}[{field}]" for field in factor.basis[reduced:]))
    return Part(factor, (name,))


def _scopes(
    term: tuple[Factor, ...], levels: Mapping[str, Levels], spanned: set[frozenset[str]]
) -> list[_Scope]:
    """The products that add what `term` spans beyond `spanned`, which is brought up to date.

    A factor whose columns sum to one is the constant plus a reduced factor. Multiplying those out
    gives pieces that do not overlap; the new ones are kept, and joined up again where they can be.
    """
    whole = [
        factor.name
        for factor in term
        if factor.name in levels
        or getattr(getattr(factor.node, "transform", None), "include_intercept", False)
    ]
    if len(whole) > MAX_CROSSED:
        raise InputError(f"An interaction can cross at most {MAX_CROSSED} categorical factors.")
    pieces = []
    for kept in itertools.product((True, False), repeat=len(whole)):
        left_out = {name for name, keep in zip(whole, kept, strict=True) if not keep}
        piece = {f.name: f.name in whole for f in term if f.name not in left_out}
        if frozenset(piece) not in spanned:
            spanned.add(frozenset(piece))
            pieces.append(piece)
    return _joined(pieces)


def _joined(pieces: Iterable[_Scope]) -> list[_Scope]:
    """A piece and the same piece times a reduced factor make the piece times the full factor."""
    done: list[_Scope] = []
    for piece in sorted(pieces, key=len):
        for other in done:
            if len(other) + 1 == len(piece) and other.items() <= piece.items():
                (extra,) = piece.keys() - other.keys()
                if piece[extra]:
                    done.remove(other)
                    done = _joined([*done, piece | {extra: False}])
                    break
        else:
            done.append(piece)
    return done
