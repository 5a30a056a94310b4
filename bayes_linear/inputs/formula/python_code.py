"""Python's syntax tree for the code of one factor. The code is parsed, and never run.

Python would misread column names such as Sepal.Length, class or µ, and has no backticks and no
a:b. So it is shown an alias for each name, and @ for each colon:

    log(Sepal.Length) + `unit price`      is parsed as      log(_column0) + _column1

`Code.text` turns any part of the tree back into the user's words, in standard spacing.
"""

import ast
import math
import re

from bayes_linear.inputs.formula.limits import MAX_FACTOR_LENGTH
from bayes_linear.inputs.formula.tokens import QUOTED_TEXT

CONSTANTS = {"np.pi": math.pi, "np.e": math.e}

_KEYWORDS = {"True", "False", "None", "in", "not", "and", "or", "if", "else", "for", "is"}
_COLON = " @ "
# What may need an alias. A word before ( is a function, and one before = is an option's name.
_PIECES = re.compile(
    rf"(?P<text>{QUOTED_TEXT})"
    r"|`(?P<backticked>[^`]*)`"
    r"|(?P<colon>:)"
    r"|(?<![\w.])(?P<word>[^\W\d][\w.]*+)(?!\s*(?:\(|=(?!=)))"
)
# Python would skip a comment, and only warn of a number that runs into a word. An @ of the user's
# would pass for a colon.
_MISREAD = re.compile(r"[#@]|(?<![\w.])\.?\d[\d._]*+(?:[eE][+-]?\d+)?+[^\W\d]")


class Code:
    """The `tree` of some code, and the name of the column for each alias in it.

    Code that cannot be parsed raises `SyntaxError`, or `ValueError` with a reason.
    """

    def __init__(self, code: str) -> None:
        if len(code) > MAX_FACTOR_LENGTH:
            raise ValueError(f"it is longer than {MAX_FACTOR_LENGTH:,} characters")
        if _MISREAD.search(_PIECES.sub(" ", code)):
            raise SyntaxError
        self.columns: dict[str, str] = {}
        self._spellings = {_COLON: ":"}
        self._prefix = "_column"
        while self._prefix in code:
            self._prefix += "_"
        code = re.sub(r"^as\.(?=\w+\()", "as_", code)  # R's as.factor, which gets advice
        self.tree = ast.parse(_PIECES.sub(self._alias, code).strip(), mode="eval").body

    def text(self, tree: ast.expr) -> str:
        """A part of the tree, with each name as the user spelt it."""
        aliases = rf"{QUOTED_TEXT}|{self._prefix}\d+|{_COLON}"
        return re.sub(
            aliases, lambda match: self._spellings.get(match[0], match[0]), ast.unparse(tree)
        )

    def _alias(self, piece: re.Match[str]) -> str:
        """What Python is shown in place of one of the `_PIECES`."""
        if piece["text"]:
            if re.search(r"\\[^\\'\"nt]", piece["text"].replace("\\\\", "")):
                raise ValueError("write a backslash between quotes twice")
            return piece[0]
        if piece["colon"]:
            return _COLON
        word = piece["word"] or ""
        if word in _KEYWORDS or word in CONSTANTS or word.startswith("contr."):
            return word
        alias = f"{self._prefix}{len(self.columns)}"
        self.columns[alias] = word or piece["backticked"]
        self._spellings[alias] = piece[0]
        return f" {alias} "


def operands_of(tree: ast.expr, *operators: type[ast.operator]) -> list[ast.expr]:
    """What these operators join, in order: a, b and c for a + b + c."""
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, operators):
        return operands_of(tree.left, *operators) + operands_of(tree.right, *operators)
    return [tree]


def with_double_equals(condition: str) -> str:
    """The condition with == for each lone = that is outside quotes."""
    quoted_or_equals = rf"({QUOTED_TEXT}|`[^`]*`)|\s*(?<![=!<>])=(?![=<>])\s*"
    return re.sub(quoted_or_equals, lambda match: match[1] or " == ", condition)
