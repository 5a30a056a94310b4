"""From the tokens of one side of a formula to a tree, by recursive descent.

The notation is Wilkinson and Rogers's, with formulaic's precedence. Each rule binds more tightly
than the one above it, and `_Parser` has a method for each:

    sum          products joined by + and -
    product      interactions joined by *, / and %in%
    interaction  powers joined by :
    power        an atom, with perhaps ** or ^ and a whole number
    atom         a name, a call, 1, the dot, or a sum in brackets

A formula's right side starts from the intercept, and 0 stands for -1. So `a * b + 0` is

    Chain(INTERCEPT, [("+", Chain(a, [("*", b)])), ("-", INTERCEPT)])
"""

from __future__ import annotations

import enum
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from bayes_linear.errors import InputError
from bayes_linear.inputs.formula.factors import read_factor
from bayes_linear.inputs.formula.limits import MAX_DEPTH
from bayes_linear.inputs.formula.messages import shortened
from bayes_linear.inputs.formula.terms import Factor, column_factor
from bayes_linear.inputs.formula.tokens import CLOSING, Malformed, Token

_EXPONENT_DIGITS = 5  # far more than any formula that passes the limit on its terms could need


class Symbol(enum.Enum):
    INTERCEPT = "1"
    DOT = "."  # all columns that have no other use
    NOTHING = ""  # what the sign in (-a + b) takes a from


@dataclass(frozen=True)
class Chain:
    """`first`, combined with each (operator, operand) of the `rest` from left to right.

    It is flat, so a sum of 2,000 columns is not a tree 2,000 deep.
    """

    first: Tree
    rest: tuple[tuple[str, Tree], ...]


@dataclass(frozen=True)
class Power:
    base: Tree
    exponent: int


type Tree = Factor | Symbol | Chain | Power


def left_side(tokens: Sequence[Token]) -> Tree:
    """The tree of what stands before ~."""
    parser = _Parser(tokens)
    return parser.finished(parser.sum(Symbol.NOTHING))


def right_side(tokens: Sequence[Token]) -> Tree:
    """The tree of what stands after ~, or on one side of a bar. It starts from the intercept."""
    if not tokens:
        return Symbol.INTERCEPT
    parser = _Parser(tokens)
    return parser.finished(parser.sum(Symbol.INTERCEPT))


def leaves(tree: Tree) -> Iterator[Factor | Symbol]:
    """The factors and symbols of a tree, as they were written."""
    match tree:
        case Chain(first, rest):
            yield from leaves(first)
            for _, operand in rest:
                yield from leaves(operand)
        case Power(base):
            yield from leaves(base)
        case _:
            yield tree


class _Parser:
    """Each rule takes its tokens from the front of `tokens`, and raises `Malformed` if it can't."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = deque(tokens)
        self.depth = 0  # brackets that are open

    def sum(self, start: Symbol) -> Tree:
        """The products are added to `start`, or taken from it."""
        rest = [(self.sign(), self.product())]
        while self.next_is("+", "-"):
            rest.append((self.sign(), self.product()))
        if start is Symbol.NOTHING and len(rest) == 1 and rest[0][0] == "+":
            return rest[0][1]
        return Chain(start, tuple(rest))

    def sign(self) -> str:
        """The one sign that any run of + and - amounts to. A 0 after them becomes -1."""
        negative = False
        while self.next_is("+", "-"):
            if self.take().text == "-":
                negative = not negative
        if self.next_is("0"):
            self.tokens[0] = replace(self.tokens[0], text="1")
            negative = not negative
        return "-" if negative else "+"

    def product(self) -> Tree:
        return self.chain(self.interaction, "*", "/", "%in%")

    def interaction(self) -> Tree:
        return self.chain(self.power, ":")

    def chain(self, operand: Callable[[], Tree], *operators: str) -> Tree:
        first = operand()
        rest = []
        while self.next_is(*operators):
            rest.append((self.take().text, operand()))
        return Chain(first, tuple(rest)) if rest else first

    def power(self) -> Tree:
        base = self.atom()
        if not self.next_is("**", "^"):
            return base
        operator = self.take().text
        if self.next_is("-"):
            raise InputError("For a negative power of a column, write I(x**-1).")
        exponent = self.whole_number()
        if not exponent or self.next_is("**", "^"):
            raise InputError(
                f"{operator} crosses terms, as in (a + b + c)**2, and takes a whole number. "
                "For a power of a column, write I(x**2)."
            )
        return Power(base, exponent)

    def whole_number(self) -> int | None:
        """The number that comes next, in any brackets; or None if something else does."""
        brackets = []
        token = self.take()
        while token.kind == "opening":
            brackets.append(CLOSING[token.text])
            token = self.take()
        if token.kind != "literal" or not token.text.isdecimal():
            return None
        if any(self.take().text != closing for closing in reversed(brackets)):
            return None
        return int(token.text) if len(token.text) <= _EXPONENT_DIGITS else None

    def atom(self) -> Tree:
        token = self.take()
        match token.kind:
            case "name":
                return column_factor(token.text)
            case "code":
                return read_factor(token.text)
            case "literal" if token.text in ("1", "."):
                return Symbol(token.text)
            case "literal":
                raise InputError(
                    f"{shortened(token.text)} cannot be a term. Put arithmetic inside I(...), as "
                    "in I(2 * x), and backticks around a column name that is a number or has "
                    "spaces."
                )
            case "opening":
                return self.bracketed(CLOSING[token.text])
        raise Malformed

    def bracketed(self, closing: str) -> Tree:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InputError(f"The formula has brackets more than {MAX_DEPTH} deep.")
        tree = self.sum(Symbol.NOTHING)
        if not self.next_is(closing):
            raise Malformed
        self.take()
        self.depth -= 1
        return tree

    def next_is(self, *texts: str) -> bool:
        """Whether the next token is one of these, and not a column with such a name."""
        if not self.tokens or self.tokens[0].kind in ("name", "code"):
            return False
        return self.tokens[0].text in texts

    def take(self) -> Token:
        if not self.tokens:
            raise Malformed
        return self.tokens.popleft()

    def finished(self, tree: Tree) -> Tree:
        """The tree, provided that it used up every token."""
        if self.tokens:
            raise Malformed
        return tree
