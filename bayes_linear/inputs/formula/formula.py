"""From the text of a formula to its response, terms and offsets.

formulaic supplies the grammar. Terms are multiplied out here, where the work can be bounded.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bayes_linear.errors import InputError
from bayes_linear.inputs.formula.bars import BarText, nested_as_products, without_bars
from bayes_linear.inputs.formula.calls import Call
from bayes_linear.inputs.formula.expressions import columns_in
from bayes_linear.inputs.formula.factors import Factor, column_factor, read_factor, shortened
from bayes_linear.inputs.formula.foreign import refuse_parts, refuse_response
from bayes_linear.inputs.formula.limits import (
    MAX_COLUMNS,
    MAX_DEPTH,
    MAX_LENGTH,
    MAX_PIECES,
    MAX_PRODUCTS,
    check_columns,
)

_UNREADABLE = "Cannot read the formula"

# A product of factors, by their places in a list. The empty one is the intercept.
type _Product = tuple[int, ...]
type _Sum = dict[frozenset[int], _Product]


@dataclass(frozen=True)
class Bar:
    """A group-level term: `predictors` that vary by the levels of the columns `by` together."""

    by: tuple[str, ...]
    predictors: tuple[tuple[Factor, ...], ...]
    independent: bool
    side: str = ""  # the name of the formula that has it


@dataclass(frozen=True)
class Terms:
    """A formula multiplied out. Each predictor is a product of factors; the intercept is `()`."""

    response: Factor
    predictors: tuple[tuple[Factor, ...], ...]
    offsets: tuple[Factor, ...] = ()
    bars: tuple[Bar, ...] = ()
    calls: tuple[Call, ...] = ()
    sides: tuple[tuple[str, tuple[tuple[Factor, ...], ...]], ...] = ()  # further formulas, by name

    @functools.cached_property
    def factors(self) -> tuple[Factor, ...]:
        """Those in the predictors, latent terms and side formulas included, each once."""
        products = [*self.predictors, *(term for bar in self.bars for term in bar.predictors)]
        products += [term for _, predictors in self.sides for term in predictors]
        products += [call.factors for call in self.calls]
        return tuple({f.name: f for term in products for f in term}.values())

    @functools.cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that predictors and offsets read."""
        return _columns((*self.factors, *self.offsets))

    @functools.cached_property
    def groupings(self) -> tuple[tuple[str, ...], ...]:
        """The columns that name the levels of groups, and those that name series."""
        within = (call.within for call in self.calls if call.within)
        return tuple(dict.fromkeys([*(bar.by for bar in self.bars), *within]))

    @functools.cached_property
    def ids(self) -> tuple[str, ...]:
        """The columns that do nothing but name groups."""
        named = dict.fromkeys(column for by in self.groupings for column in by)
        return tuple(column for column in named if column not in self.variables)

    def beside(self, side: str, other: Terms) -> Terms:
        """With a further formula, whose latent terms join these."""
        return replace(
            self,
            bars=(*self.bars, *(replace(bar, side=side) for bar in other.bars)),
            calls=(*self.calls, *(replace(call, side=side) for call in other.calls)),
            sides=(*self.sides, (side, other.predictors)),
        )


@dataclass(frozen=True)
class Formula:
    """`steps` is the right-hand side in postfix order: operators, and places in `factors`."""

    text: str
    response: Factor
    factors: tuple[Factor, ...]
    steps: tuple[str | int, ...]
    bars: tuple[Bar, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The columns written in the formula."""
        return _columns((self.response, *self.factors, *self._latent.factors)) + self._latent.ids

    @property
    def _latent(self) -> Terms:
        calls = tuple(factor.call for factor in self.factors if factor.call)
        return Terms(self.response, (), (), self.bars, calls)

    def dot_columns(self, columns: Iterable[str], spare: Iterable[str]) -> tuple[str, ...]:
        """What `.` stands for: all columns but the response's, offsets', groups' and `spare`."""
        if "." not in self.steps:
            return ()
        offsets = [factor for factor in self.factors if factor.is_offset]
        taken = {*_columns([self.response, *offsets]), *spare}
        taken.update(column for by in self._latent.groupings for column in by)
        return tuple(name for name in columns if name not in taken)

    def expand(self, dotted: Sequence[str], *, intercept: bool) -> Terms:
        """The terms in formulaic's order: by degree, then as written."""
        places = {factor: place for place, factor in enumerate(self.factors)}
        dot = [(places.setdefault(column_factor(name), len(places)),) for name in dotted]
        factors = list(places)
        products = sorted(_Expansion(factors, dot).run(self.steps), key=len)
        terms = [tuple(factors[place] for place in product) for product in products]
        offsets = tuple(factor for term in terms for factor in term if factor.is_offset)
        if any(len(term) > 1 and factor.is_offset for term in terms for factor in term):
            raise InputError("offset(...) cannot be part of an interaction. Add it on its own.")
        calls = tuple(factor.call for term in terms for factor in term if factor.call)
        if any(len(term) > 1 and factor.call for term in terms for factor in term):
            raise InputError(
                "A smooth or a series cannot be part of an interaction. For one in each level of "
                "g, write g + s(x, by=g) or ar1(t | g); for a surface, s(x, z)."
            )
        keys = [call.key for call in calls]  # a trend and its seasons have the same
        calls = tuple(x.distinguished() if keys.count(x.key) > 1 else x for x in calls)
        predictors = (t for t in terms if (not (t[0].is_offset or t[0].call) if t else intercept))
        return Terms(self.response, tuple(predictors), offsets, self.bars, calls)


def checked(terms: Terms) -> Terms:
    if not terms.predictors:
        raise InputError("The model has no terms. Keep the intercept, or add a predictor.")
    check_columns(len(terms.predictors), "The model")
    if "Intercept" in terms.variables:
        raise InputError(
            "A column is named 'Intercept', which is the name of the model's own constant term. "
            "Rename the column, or drop it if it holds ones."
        )
    if set(columns_in(terms.response.node)) <= {*terms.variables, *terms.ids}:
        raise InputError(
            f"The response, {terms.response.name}, is also among the predictors. "
            "Remove it from the right-hand side."
        )
    keys = [call.key for call in terms.calls]
    if twice := [call.name for call in terms.calls if keys.count(call.key) > 1]:
        raise InputError(f"{twice[0]} is in the formula twice. Keep one.")
    if len(terms.factors) < len({*terms.factors, *(f for t in terms.predictors for f in t)}):
        raise InputError("A column has the same name as an expression in the formula. Rename it.")
    return terms


@functools.lru_cache(maxsize=64)
def parse(text: str) -> Formula:
    """Read a formula and check every factor against the allow-list. No data is touched."""
    if len(text) > MAX_LENGTH:
        raise InputError(
            f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Write `y ~ .` to use all columns."
        )
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    try:
        refuse_response(text, tokens := _tokens(text))
        refuse_parts(text, tokens)
        rest, written = without_bars(text, tokens)
        outline, factors = _outline(rest)
        tree = DefaultFormulaParser().get_ast(outline)
    except (FormulaicError, AttributeError, IndexError) as error:
        # Its messages about the outline would show stand-ins, not what the user wrote.
        raise _malformed(text) from error
    left, right = tree.args if _symbol(tree) == "~" and len(tree.args) == 2 else (None, None)
    if left is None:
        raise _malformed(text)
    if _symbol(left) or not left.token.startswith("f"):
        raise InputError(
            "The left of ~ must be one response. Put arithmetic inside I(...), as in I(a - b) ~ x."
        )
    response = factors[int(left.token[1:])]
    if response.is_offset or response.basis or not columns_in(response.node):
        raise InputError(f"{response.name} cannot be a response. Use a column or a function of it.")
    steps = tuple(_postfix(right))
    used = {step: factors[step] for step in steps if isinstance(step, int)}
    places = {step: place for place, step in enumerate(used)}
    steps = tuple(places[step] if isinstance(step, int) else step for step in steps)
    return Formula(text, response, tuple(used.values()), steps, _bars(written))


def spelt_out(text: str) -> str:
    """A formula that was typed, as it is kept.

    To `parse`, (1 | k %in% g) is (1 | g/k), as the fits that release 0.2.0 saved need it to be.
    """
    parse(text)
    return nested_as_products(text, _tokens(text))


def side_terms(text: str) -> Terms:
    """Of a formula with no response, such as "~ x"."""
    left, _, right = text.partition("~")
    if left.strip():
        raise InputError(f"Leave out the left of ~ in {shortened(text)!r}, as in '~ x'.")
    try:
        formula = parse(f"y ~ {right}")
    except InputError as error:
        raise _malformed(text) if str(error).startswith(_UNREADABLE) else error from None
    terms = formula.expand((), intercept=True)
    if terms.offsets or "." in formula.steps or not terms.predictors:
        raise InputError(f"In {shortened(text)!r}, write out the terms, without . or offset().")
    return terms


def _bars(written: Iterable[BarText]) -> tuple[Bar, ...]:
    """Each side is read as a formula of its own. `a/b` on the right gives `a` and `a:b`."""
    bars: list[Bar] = []
    orders: dict[frozenset[str], tuple[str, ...]] = {}
    for bar in written:
        shown = shortened(f"({bar.left}|{bar.right})")
        try:
            sides = [parse(f"y ~ {side}") for side in (bar.left, bar.right)]
        except InputError as error:
            if not str(error).startswith(_UNREADABLE):
                raise
            raise _malformed(shown) from None
        left, right = (side.expand((), intercept=not k) for k, side in enumerate(sides))
        if left.calls or right.calls:
            raise InputError(f"{shown} cannot hold a smooth or a series. Write s(x, by=g).")
        if left.offsets or not left.predictors or any("." in side.steps for side in sides):
            raise InputError(f"In {shown}, write out the terms that vary, without . or offset().")
        if right.offsets or not right.factors or not all(f.column for f in right.factors):
            raise InputError(f"In {shown}, the groups must be columns, as in g, a:b or a/b.")
        for product in right.predictors:
            by = tuple(dict.fromkeys(str(factor.column) for factor in product))
            bars.append(Bar(orders.setdefault(frozenset(by), by), left.predictors, bar.independent))
    return tuple(bars)


def _columns(factors: Iterable[Factor]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for factor in factors for name in columns_in(factor.node)))


def _malformed(text: str) -> InputError:
    return InputError(
        f"{_UNREADABLE} {shortened(text)!r}. It should look like 'y ~ x + z', with "
        "brackets and quotes closed, an operator between terms, and backticks around any "
        "column name that has spaces or signs in it, as in `unit price`."
    )


def _tokens(text: str) -> list[Any]:
    from formulaic.parser.algos import tokenize

    tokens = list(itertools.islice(tokenize(text), MAX_PIECES + 1))
    if len(tokens) > MAX_PIECES:
        raise InputError(
            f"The formula has more than {MAX_PIECES:,} names, operators and brackets. "
            "Write `y ~ .` to use all columns."
        )
    return tokens


def _outline(text: str) -> tuple[str, list[Factor]]:
    """The formula with f0, f1, ... for its factors, so that formulaic sees no code or odd name."""
    factors: dict[Factor, int] = {}
    pieces, depth = [], 0
    for token in _tokens(text):
        kind, piece = token.kind.value, token.token
        if kind in ("name", "python"):
            factor = column_factor(piece) if kind == "name" else read_factor(piece)
            piece = f"f{factors.setdefault(factor, len(factors))}"
        elif kind == "context":
            depth += 1 if piece in "([" else -1
            if depth > MAX_DEPTH:
                raise InputError(f"The formula has brackets more than {MAX_DEPTH} deep.")
        elif kind == "operator" and piece in ("**-", "^-"):
            raise InputError("For a negative power of a column, write I(x**-1).")
        elif kind == "operator" and piece == "in":
            piece = "%in%"
        elif kind == "operator" and (len(piece) > MAX_DEPTH or piece.strip("~+-*/:^")):
            raise _malformed(text)
        pieces.append(piece)
    return " ".join(pieces), list(factors)


def _symbol(tree: Any) -> str | None:
    return tree.operator.symbol if hasattr(tree, "operator") else None


def _postfix(tree: Any) -> Iterator[str | int]:
    """Without recursion, because a sum of 2,000 columns is a tree 2,000 deep."""
    waiting = [tree]
    while waiting:
        tree = waiting.pop()
        symbol = _symbol(tree)
        if isinstance(tree, str):
            yield tree
        elif symbol in ("**", "^"):
            exponent = "" if _symbol(tree.args[1]) else tree.args[1].token
            if not (exponent.isdecimal() and len(exponent) < 6 and int(exponent) > 0):
                raise InputError(
                    f"{symbol} crosses terms, as in (a + b + c)**2, and takes a whole number. "
                    "For a power of a column, write I(x**2)."
                )
            waiting += [f"**{exponent}", tree.args[0]]
        elif symbol == "~":
            raise InputError("A formula has only one ~, between the response and the predictors.")
        elif symbol:
            waiting += [f"sign{symbol}" if len(tree.args) == 1 else symbol, *reversed(tree.args)]
        elif tree.token.startswith("f"):
            yield int(tree.token[1:])
        elif tree.token == "1":
            yield "1"
        else:
            raise InputError(
                f"{shortened(tree.token)} cannot be a term. Put arithmetic inside I(...), as in "
                "I(2 * x), and backticks around a column name that is a number or has spaces."
            )


class _Expansion:
    """The algebra of terms, on a budget."""

    def __init__(self, factors: list[Factor], dot: Sequence[_Product]) -> None:
        self.factors, self.dot, self.budget = factors, dot, MAX_PRODUCTS

    def run(self, steps: Iterable[str | int]) -> Iterable[_Product]:
        stack: list[_Sum] = []
        for step in steps:
            if isinstance(step, int):
                stack.append(self.sum([(step,)]))
            elif step in ("1", "."):
                stack.append(self.sum([()] if step == "1" else self.dot))
            elif step.startswith("sign"):
                stack[-1] = {} if step == "sign-" else stack[-1]
            elif step.startswith("**"):
                stack[-1] = self.power(stack[-1], int(step[2:]))
            else:
                right = stack.pop()
                stack[-1] = self.combine(step, stack[-1], right)
        return stack[0].values()

    def sum(self, products: Iterable[_Product], into: _Sum | None = None) -> _Sum:
        found = {} if into is None else into
        for product in products:
            self.budget -= 1 + len(product) // 16
            key = frozenset(product)
            if key not in found:
                found[key] = tuple(dict.fromkeys(product))
            # Twice the limit, since terms may yet be subtracted.
            if len(found) > 2 * MAX_COLUMNS or self.budget < 0:
                raise InputError(
                    f"The formula multiplies out to too many terms; the limit is {MAX_COLUMNS:,} "
                    "design columns. Use fewer columns or interactions of lower order."
                )
        return found

    def cross(self, left: _Sum, right: _Sum) -> _Sum:
        return self.sum(a + b for a in left.values() for b in right.values())

    def combine(self, operator: str, left: _Sum, right: _Sum) -> _Sum:
        if operator == "+":
            return self.sum(right.values(), into=left)
        if operator == "-":
            for key in right:
                left.pop(key, None)
            return left
        if left.keys() == right.keys():
            self.refuse_square(left)
        if operator == ":":
            return self.cross(left, right)
        if operator == "*":
            return self.sum([*right.values(), *self.cross(left, right).values()], into=left)
        outer, inner = (right, left) if operator == "in" else (left, right)
        common = self.sum([tuple(place for product in outer.values() for place in product)])
        return self.sum(self.cross(common, inner).values(), into=outer)

    def power(self, base: _Sum, exponent: int) -> _Sum:
        self.refuse_square(base)
        result = base
        for _ in range(min(exponent, len(base)) - 1):
            result = self.cross(result, base)
        return result

    def refuse_square(self, base: _Sum) -> None:
        """A term crossed with itself is that term again, which nobody means."""
        if len(base) == 1 and (product := next(iter(base.values()))):
            name = " * ".join(self.factors[place].name for place in product)
            shown = name if len(product) == 1 else f"({name})"
            raise InputError(
                f"In a formula ^, ** and * cross terms, so {shown} crossed with itself is not its "
                f"square. For the square, write I({shown}**2)."
            )
