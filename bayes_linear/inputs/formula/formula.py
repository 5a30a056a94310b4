"""From the text of a formula to its terms. No data is touched, and nothing is run as Python.

There are two steps, since `.` has no meaning until a table is at hand:

    formula = parse("y ~ . + (1 | g)")
    dotted = formula.dot_columns(["y", "x", "z", "g"], spare=())      # ("x", "z")
    terms = formula.expand(dotted, intercept=True)                    # 1, x, z, and the bar
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bayes_linear.errors import InputError
from bayes_linear.inputs.formula import syntax
from bayes_linear.inputs.formula.algebra import multiply_out
from bayes_linear.inputs.formula.bars import WrittenBar, with_in_as_colon, without_bars
from bayes_linear.inputs.formula.expressions import columns_in
from bayes_linear.inputs.formula.foreign import refuse_parts, refuse_response
from bayes_linear.inputs.formula.limits import MAX_LENGTH
from bayes_linear.inputs.formula.messages import shortened
from bayes_linear.inputs.formula.terms import (
    Bar,
    Call,
    Factor,
    Term,
    Terms,
    column_factor,
    columns_read_by,
)
from bayes_linear.inputs.formula.tokens import Malformed, Token, tokenize


@dataclass(frozen=True)
class Formula:
    """A formula that has been read. `tree` is its right side, less the `bars`."""

    text: str  # as a model keeps it: as typed, but with : for %in% after a bar
    response: Factor
    tree: syntax.Tree
    bars: tuple[Bar, ...] = ()

    @functools.cached_property
    def factors(self) -> tuple[Factor, ...]:
        """Those of the tree, even if they are only subtracted."""
        return tuple(leaf for leaf in syntax.leaves(self.tree) if isinstance(leaf, Factor))

    @property
    def has_dot(self) -> bool:
        return syntax.Symbol.DOT in syntax.leaves(self.tree)

    @property
    def names(self) -> tuple[str, ...]:
        """The columns written in the formula."""
        latent = self._latent_terms
        return columns_read_by((self.response, *self.factors, *latent.factors)) + latent.ids

    def dot_columns(self, columns: Iterable[str], spare: Iterable[str]) -> tuple[str, ...]:
        """What `.` stands for: all columns but the response's, offsets', groups' and `spare`."""
        if not self.has_dot:
            return ()
        offsets = [factor for factor in self.factors if factor.is_offset]
        taken = {*columns_read_by([self.response, *offsets]), *spare}
        taken.update(column for by in self._latent_terms.groupings for column in by)
        return tuple(name for name in columns if name not in taken)

    def expand(self, dotted: Sequence[str], *, intercept: bool) -> Terms:
        """The terms, with the columns `dotted` for `.`. They are by degree, then as written."""
        terms = multiply_out(self.tree, [column_factor(name) for name in dotted])
        _refuse_interactions(terms)
        predictors: list[Term] = []
        offsets: list[Factor] = []
        calls: list[Call] = []
        for term in terms:
            if term and term[0].is_offset:
                offsets.append(term[0])
            elif term and term[0].call:
                calls.append(term[0].call)
            elif term or intercept:
                predictors.append(term)
        return Terms(self.response, tuple(predictors), tuple(offsets), self.bars, _apart(calls))

    @property
    def _latent_terms(self) -> Terms:
        calls = tuple(factor.call for factor in self.factors if factor.call)
        return Terms(self.response, (), (), self.bars, calls)


def parse(text: str) -> Formula:
    """Read a formula, and check each of its factors against the allow-list."""
    try:
        return _parse(text)
    except Malformed:
        raise _unreadable(text) from None


def side_terms(text: str) -> Terms:
    """The terms of a formula with no response, such as "~ x"."""
    left, _, right = text.partition("~")
    if left.strip():
        raise InputError(f"Leave out the left of ~ in {shortened(text)!r}, as in '~ x'.")
    try:
        formula = _parse(f"y ~ {right}")
    except Malformed:
        raise _unreadable(text) from None
    terms = formula.expand((), intercept=True)
    if terms.offsets or formula.has_dot or not terms.predictors:
        raise InputError(f"In {shortened(text)!r}, write out the terms, without . or offset().")
    return terms


def side_text(text: str) -> str:
    """A formula with no response, as a model keeps it. It is checked on the way."""
    side_terms(text)
    return with_in_as_colon(text)


@functools.lru_cache(maxsize=64)
def _parse(typed: str) -> Formula:
    if len(typed) > MAX_LENGTH:
        raise InputError(
            f"The formula has {len(typed):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Write `y ~ .` to use all columns."
        )
    text = with_in_as_colon(typed)
    tokens = tokenize(text)
    refuse_response(text, tokens)
    refuse_parts(text, tokens)
    tokens, written_bars = without_bars(text, tokens)
    tildes = [position for position, token in enumerate(tokens) if token.is_operator("~")]
    if len(tildes) != 1:
        raise Malformed
    response = _response(tokens[: tildes[0]])
    tree = syntax.right_side(tokens[tildes[0] + 1 :])
    return Formula(text, response, tree, _bars(response, written_bars))


def _response(tokens: Sequence[Token]) -> Factor:
    response = syntax.left_side(tokens)
    if not isinstance(response, Factor):
        raise InputError(
            "The left of ~ must be one response. Put arithmetic inside I(...), as in I(a - b) ~ x."
        )
    if response.is_offset or response.basis or not columns_in(response.node):
        raise InputError(f"{response.name} cannot be a response. Use a column or a function of it.")
    return response


def _bars(response: Factor, written_bars: Iterable[WrittenBar]) -> tuple[Bar, ...]:
    """A bar for each term on the right of each written one: (1 | a/b) is (1 | a) + (1 | a:b)."""
    bars = []
    first_orders: dict[frozenset[str], tuple[str, ...]] = {}  # so that b:a is an earlier a:b
    for written in written_bars:
        varying, groupings = _sides_of_bar(response, written)
        for grouping in groupings:
            by = tuple(dict.fromkeys(str(factor.column) for factor in grouping))
            by = first_orders.setdefault(frozenset(by), by)
            bars.append(Bar(by, varying, written.independent))
    return tuple(bars)


def _sides_of_bar(response: Factor, bar: WrittenBar) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
    """The terms that vary, and the terms whose levels they vary by."""
    shown = shortened(bar.text)
    try:
        left = Formula(bar.text, response, syntax.right_side(bar.left))
        right = Formula(bar.text, response, syntax.right_side(bar.right))
    except Malformed:
        raise _unreadable(shown) from None
    varying = left.expand((), intercept=True)
    groups = right.expand((), intercept=False)
    if varying.calls or groups.calls:
        raise InputError(f"{shown} cannot hold a smooth or a series. Write s(x, by=g).")
    if varying.offsets or not varying.predictors or left.has_dot or right.has_dot:
        raise InputError(f"In {shown}, write out the terms that vary, without . or offset().")
    if groups.offsets or not groups.factors or not all(f.column for f in groups.factors):
        raise InputError(f"In {shown}, the groups must be columns, as in g, a:b or a/b.")
    return varying.predictors, groups.predictors


def _refuse_interactions(terms: Iterable[Term]) -> None:
    """Offsets and calls have no columns to multiply, so each must stand alone."""
    crossed = [factor for term in terms if len(term) > 1 for factor in term]
    if any(factor.is_offset for factor in crossed):
        raise InputError("offset(...) cannot be part of an interaction. Add it on its own.")
    if any(factor.call for factor in crossed):
        raise InputError(
            "A smooth or a series cannot be part of an interaction. For one in each level of "
            "g, write g + s(x, by=g) or ar1(t | g); for a surface, s(x, z)."
        )


def _apart(calls: Sequence[Call]) -> tuple[Call, ...]:
    """The calls, with longer names where two share one, as s(t) and s(t, period=12) do."""
    keys = [call.key for call in calls]
    return tuple(call.distinguished() if keys.count(call.key) > 1 else call for call in calls)


def _unreadable(text: str) -> InputError:
    return InputError(
        f"Cannot read the formula {shortened(text)!r}. It should look like 'y ~ x + z', with "
        "brackets and quotes closed, an operator between terms, and backticks around any "
        "column name that has spaces or signs in it, as in `unit price`."
    )
