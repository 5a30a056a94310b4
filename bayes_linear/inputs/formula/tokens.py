"""Cutting the text of a formula into tokens.

A call is one token, however much is inside its brackets, and `factors.py` reads it later:

    y ~ log(x + 1) * `unit price` - 1

    y      ~          log(x + 1)   *          unit price   -          1
    name   operator   code         operator   name         operator   literal
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bayes_linear.errors import InputError
from bayes_linear.inputs.formula.limits import MAX_PIECES

type Kind = Literal["name", "code", "literal", "operator", "opening", "closing"]

QUOTED_TEXT = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
CLOSING = {"(": ")", "[": "]", "{": "}"}

_BACKTICKED = r"`(?:\\.|[^`\\])+`"
_TOKEN = re.compile(
    rf"(?P<backticked>{_BACKTICKED})"
    rf"|(?P<literal>{QUOTED_TEXT}|[0-9.]+(?![\w.]))"
    r"|(?P<name>[\w.]+)"
    r"|(?P<brace>\{)"
    r"|(?P<opening>[(\[])"
    r"|(?P<closing>[)\]])"
    r"|(?P<operator>%[^%]*%|\*\*|\|\||\S)",
    re.DOTALL,
)
_BRACKET_OR_QUOTED = re.compile(rf"{QUOTED_TEXT}|{_BACKTICKED}|[()\[\]{{}}]", re.DOTALL)


class Malformed(Exception):
    """The text is not a formula. Whoever catches this knows which text to show the user."""


@dataclass(frozen=True)
class Token:
    """It spans `formula[start:end]`. Its `text` lacks any backticks or braces around it."""

    kind: Kind
    text: str
    start: int
    end: int

    def is_operator(self, *symbols: str) -> bool:
        return self.kind == "operator" and self.text in symbols

    @property
    def is_bar(self) -> bool:
        return self.is_operator("|", "||")


def tokenize(formula: str) -> list[Token]:
    """The tokens in order. Any sign counts as an operator here, even one that means nothing."""
    tokens: list[Token] = []
    position = 0
    while match := _TOKEN.search(formula, position):
        tokens.append(_token(formula, match))
        position = tokens[-1].end
        if len(tokens) > MAX_PIECES:
            raise InputError(
                f"The formula has more than {MAX_PIECES:,} names, operators and brackets. "
                "Write `y ~ .` to use all columns."
            )
    return tokens


def group_end(tokens: Sequence[Token], start: int) -> int:
    """The position after the token at `start`, or after its brackets if it opens some.

    Brackets that are never closed run to the end of the tokens.
    """
    depth = 0
    for position in range(start, len(tokens)):
        if tokens[position].kind == "opening":
            depth += 1
        elif tokens[position].kind == "closing":
            depth -= 1
        if depth <= 0:
            return position + 1
    return len(tokens)


def _token(formula: str, match: re.Match[str]) -> Token:
    start, end = match.span()
    match match.lastgroup:
        case "backticked":
            return Token("name", formula[start + 1 : end - 1], start, end)
        case "brace":
            end = _after_brackets(formula, start)
            return Token("code", formula[start + 1 : end - 1], start, end)
        case "name" if formula.startswith(("(", "["), end):
            while formula.startswith(("(", "["), end):
                end = _after_brackets(formula, end)
            return Token("code", formula[start:end], start, end)
        case "name" | "literal" | "opening" | "closing" | "operator" as kind:
            return Token(kind, match[0], start, end)
    raise AssertionError(match)


def _after_brackets(formula: str, start: int) -> int:
    """The position after the bracket that closes the one at `start`."""
    opening = formula[start]
    depth = 0
    for match in _BRACKET_OR_QUOTED.finditer(formula, start):
        if match[0] == opening:
            depth += 1
        elif match[0] == CLOSING[opening]:
            depth -= 1
        if depth == 0:
            return match.end()
    raise Malformed
