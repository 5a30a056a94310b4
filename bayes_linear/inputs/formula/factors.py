"""Read one factor of a formula, such as `np.log(x)` or `C(g, contr.sum)`.

This is the allow-list: whatever is not turned into a node of `expressions` here is refused.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bayes_linear.errors import InputError
from bayes_linear.inputs.formula import transforms
from bayes_linear.inputs.formula.calls import CALLS, Call
from bayes_linear.inputs.formula.contrasts import SCHEMES, Contrast
from bayes_linear.inputs.formula.expressions import (
    ARITHMETIC,
    COMPARISONS,
    FUNCTIONS,
    LOGIC,
    Column,
    Constant,
    Learned,
    Match,
    Node,
    Operation,
    columns_in,
)
from bayes_linear.inputs.formula.foreign import advice_on
from bayes_linear.inputs.formula.limits import MAX_FACTOR_LENGTH, MAX_NESTED, MAX_OPERATIONS

TRANSFORMS: dict[str, Callable[..., transforms.Transform]] = {
    "center": transforms.center,
    "scale": transforms.Scale,
    "standardize": transforms.standardize,
    "poly": transforms.Poly,
    "bs": transforms.Spline,
    "ns": transforms.natural_spline,
}
_CONSTANTS = {"np.pi": math.pi, "np.e": math.e}
_SYNTAX = {"True", "False", "None", "in", "not", "and", "or", "if", "else", "for", "is"}
_TEXT = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_PIECES = re.compile(
    rf"(?P<text>{_TEXT})"
    r"|`(?P<quoted>[^`]*)`"
    r"|(?P<colon>:)"
    r"|(?<![\w.])(?P<word>[^\W\d][\w.]*+)(?!\s*(?:\(|=(?!=)))"
)
# Python would skip a comment, and only warn of a number that runs into a word. @ stands in for ":".
_MISREAD = re.compile(r"[#@]|(?<![\w.])\.?\d[\d._]*+(?:[eE][+-]?\d+)?+[^\W\d]")


@dataclass(frozen=True)
class Factor:
    """`contrast` is set by `C(...)`, and `levels` by its argument of that name.

    A `call` is a latent term, which is no column. A smooth's line `stands_for` a slope on a column.
    """

    name: str
    node: Node
    contrast: Contrast | None = None
    levels: tuple[Any, ...] | None = None
    is_offset: bool = False
    call: Call | None = None
    stands_for: str | None = None

    @property
    def column(self) -> str | None:
        """The column's name, if the factor is a column as it stands or in `C(...)`."""
        return self.node.name if isinstance(self.node, Column) else None

    @property
    def basis(self) -> range | None:
        """The numbers of its columns, if it is `poly` or a spline."""
        return self.node.transform.fields if isinstance(self.node, Learned) else None


def column_factor(name: str) -> Factor:
    return Factor(name, Column(name))


def read_factor(code: str) -> Factor:
    """The factor that `code` describes, named as formulaic names it."""
    try:
        return (reader := _Reader(code)).factor(reader.tree)
    except (SyntaxError, RecursionError, MemoryError):
        reason = "it is not a well-formed expression, or is nested too deeply"
    except OverflowError:
        reason = "a number in it is too large"
    except ValueError as error:
        reason = str(error)
    raise InputError(f"Cannot use {shortened(code)} in a formula: {reason}.")


def refuse_joined_terms(call: Call) -> None:
    """An error for ar1(t + x | g) or s(x * z), which read as several terms and compute as one.

    It is for a formula that is being typed. A saved fit may have one.
    """
    for factor in call.arguments:
        if factor.column is not None:
            continue
        parts = _operands(_Reader(factor.name).tree, ast.Add, ast.Mult)
        terms = [x for x in parts if not (isinstance(x, ast.Constant) and x.value in (0, 1))]
        if len(terms) > 1 and all(isinstance(x, ast.Name | ast.Call) for x in terms):
            raise InputError(
                f"In {shortened(call.name)}, {shortened(factor.name)} would be computed as one "
                f"number. If that is meant, write I({shortened(factor.name)}). Otherwise give each "
                "column a term of its own, as in ar1(t | g) + (0 + x | g) or s(x) + s(z); a "
                "surface is s(x, z)."
            )


def _operands(tree: ast.expr, *operators: type[ast.operator]) -> list[ast.expr]:
    """What those operators join, in order."""
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, operators):
        return _operands(tree.left, *operators) + _operands(tree.right, *operators)
    return [tree]


def with_double_equals(condition: str) -> str:
    """With == for each lone = that is outside quotes."""
    pattern = rf"({_TEXT}|`[^`]*`)|\s*(?<![=!<>])=(?![=<>])\s*"
    return re.sub(pattern, lambda found: found[1] or " == ", condition)


def shortened(text: str) -> str:
    return text if len(text) <= 120 else f"{text[:117]}..."


class _Reader:
    def __init__(self, code: str) -> None:
        if len(code) > MAX_FACTOR_LENGTH:
            raise ValueError(f"it is longer than {MAX_FACTOR_LENGTH:,} characters")
        self.nested = 0
        # Python would misread names such as Sepal.Length, class or µ, so it only sees aliases.
        self.names: dict[str, str] = {}
        self.spellings = {" @ ": ":"}
        self.prefix = "_column"
        while self.prefix in code:
            self.prefix += "_"
        if _MISREAD.search(_PIECES.sub(" ", code)):
            raise SyntaxError
        code = re.sub(r"^as\.(?=\w+\()", "as_", code)  # R's as.factor, which Python cannot parse
        self.tree = ast.parse(_PIECES.sub(self._alias, code).strip(), mode="eval").body

    def _alias(self, piece: re.Match[str]) -> str:
        word, quoted = piece["word"], piece["quoted"]
        if piece["text"]:
            if re.search(r"\\[^\\'\"nt]", piece["text"].replace("\\\\", "")):
                raise ValueError("write a backslash between quotes twice")
            return piece[0]
        if piece["colon"]:
            return " @ "
        if word in _SYNTAX or word in _CONSTANTS or (word or "").startswith("contr."):
            return piece[0]
        alias, name = f"{self.prefix}{len(self.names)}", word or quoted
        self.names[alias] = name
        self.spellings[alias] = word or f"`{name}`"
        return f" {alias} "

    def text(self, tree: ast.expr) -> str:
        pattern = rf"{_TEXT}|{self.prefix}\d+| @ "
        return re.sub(
            pattern, lambda alias: self.spellings.get(alias[0], alias[0]), ast.unparse(tree)
        )

    def factor(self, tree: ast.expr) -> Factor:
        called = self.text(tree.func) if isinstance(tree, ast.Call) else None
        if isinstance(tree, ast.Call) and called == "C":
            node = self.node(self.subject(tree), 1)
            contrast, levels = self.call(tree, _category, skip=1)
            return Factor(self.text(tree), node, contrast, levels)
        if isinstance(tree, ast.Call) and called == "offset":
            node = self.node(self.operands(tree, 1)[0], 1)
            return Factor(self.text(tree), node, is_offset=True)
        if isinstance(tree, ast.Call) and called in CALLS:
            return Factor(self.text(tree), Constant(0.0), call=self.latent(called, tree))
        node = self.node(tree, 0)
        return Factor(self.text(tree), node)

    def latent(self, function: str, tree: ast.Call) -> Call:
        written, within = [self.subject(tree), *tree.args[1:]], tuple[str, ...]()
        if isinstance(bar := written[0], ast.BinOp) and isinstance(bar.op, ast.BitOr):
            written[0], within = bar.left, self.grouping(bar.right)
            if re.search(r"\b(factor|numFactor|C)\(", self.text(bar.left)):  # as glmmTMB has it
                raise ValueError(f"write the time as a number or a date, as in {function}(t | g)")
        arguments, named = tuple(map(self.inner, written)), {k.arg: k.value for k in tree.keywords}
        if any(factor.contrast or not columns_in(factor.node) for factor in arguments):
            raise ValueError(f"{function} takes columns of numbers or times, and options by name")
        by = self.inner(named.pop("by")) if "by" in named else None
        if by and not columns_in(by.node):
            raise ValueError("by= takes a column")
        options = {str(name): self.literal(value) for name, value in named.items()}
        return CALLS[function](Call(function, arguments, within, by), **options)

    def grouping(self, tree: ast.expr) -> tuple[str, ...]:
        """The columns of g, or of a:b."""
        parts = _operands(tree, ast.MatMult)
        if any(isinstance(part, ast.BinOp) for part in parts) or not all(
            names := [self.inner(part).column for part in parts]
        ):
            raise ValueError("the right of | is one column, or a:b for each combination of levels")
        return tuple(dict.fromkeys(map(str, names)))

    def inner(self, tree: ast.expr) -> Factor:
        """An argument that is a factor in its own right."""
        if isinstance(tree, ast.Call) and self.text(tree.func) == "C":
            return self.factor(tree)
        node = self.node(tree, 1)
        return (
            column_factor(node.name) if isinstance(node, Column) else Factor(self.text(tree), node)
        )

    def node(self, tree: ast.expr, depth: int) -> Node:
        if depth > MAX_OPERATIONS:
            raise ValueError(f"it has more than {MAX_OPERATIONS} operations within each other")
        match tree:
            case ast.Name(id=alias) if alias in self.names:
                return Column(self.names[alias])
            case ast.Constant(value=int() | float() as value):
                return Constant(float(value))
            case ast.Attribute() if self.text(tree) in _CONSTANTS:
                return Constant(_CONSTANTS[self.text(tree)])
            case ast.BinOp(op=ast.BitXor()):
                raise ValueError("^ is not a power here. Write **, as in I(x**2)")
            case ast.BinOp(op=ast.MatMult()):
                raise ValueError(
                    f"{shortened(self.text(tree))} cannot be inside a call. Multiply numbers with "
                    "*, and make a column of the table for a combination of labels"
                )
            case ast.BinOp(left, op, right) if type(op).__name__ in ARITHMETIC | LOGIC:
                return self.operation(type(op).__name__, [left, right], depth)
            case ast.UnaryOp(op, operand) if type(op).__name__ in ARITHMETIC | LOGIC:
                return self.operation(type(op).__name__, [operand], depth)
            case ast.Compare(left, [op], [right]):
                return self.comparison(left, op, right, depth)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp():
                raise ValueError("join conditions with &, | and ~, as in I((0 < x) & (x < 1))")
            case ast.Call():
                return self.function(tree, depth)
        raise ValueError(f"{shortened(self.text(tree))} is not a column, a number or a transform")

    def operation(self, name: str, operands: list[ast.expr], depth: int) -> Operation:
        return Operation(name, tuple([self.node(operand, depth + 1) for operand in operands]))

    def comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr, depth: int) -> Node:
        equality = isinstance(op, ast.Eq | ast.NotEq)
        if equality and isinstance(left, ast.Constant):
            left, right = right, left
        if isinstance(op, ast.In | ast.NotIn):
            choices = self.literal(right)
        elif equality and isinstance(right, ast.Constant):
            choices = (self.literal(right),)
        elif type(op).__name__ in COMPARISONS:
            return self.operation(type(op).__name__, [left, right], depth)
        else:
            raise ValueError("compare with ==, not with `is`")
        if not _are_labels(choices):
            raise ValueError("compare with a number or a label, or use `in` with a list of them")
        match = Match(self.node(left, depth + 1), choices)
        return Operation("Invert", (match,)) if isinstance(op, ast.NotEq | ast.NotIn) else match

    def function(self, tree: ast.Call, depth: int) -> Node:
        name = self.text(tree.func)
        if name == "I":
            return self.node(self.operands(tree, 1)[0], depth + 1)
        if name == "Q":
            column = self.literal(self.operands(tree, 1)[0])
            if not isinstance(column, str):
                raise ValueError('Q takes a column name in quotes, as in Q("unit price")')
            return Column(column)
        if (bare := name.removeprefix("np.")) in FUNCTIONS:
            return self.operation(bare, self.operands(tree, FUNCTIONS[bare][1]), depth)
        if name in ("C", "offset", *CALLS) or (depth and name in ("poly", "bs", "ns")):
            raise ValueError(f"{name}(...) cannot be inside another expression")
        named = {str(option.arg): self.text(option.value) for option in tree.keywords}
        if advice := advice_on(name, [self.text(argument) for argument in tree.args], named):
            raise ValueError(f"that is another package's spelling. {advice}")
        if name not in TRANSFORMS:
            raise ValueError(
                f"{shortened(name)} is not an allowed transform. Those are I, C, Q, offset, "
                f"{', '.join([*TRANSFORMS, *CALLS])} and functions of single values, such as log. "
                "center and scale remember the training rows' mean and spread for prediction; "
                "compute anything else as a column of the table"
            )
        self.nested += 1
        if self.nested > MAX_NESTED:
            raise ValueError(f"it has more than {MAX_NESTED} transforms within each other")
        argument = self.node(self.subject(tree), depth + 1)
        self.nested -= 1
        if not columns_in(argument):
            raise ValueError(f"{name} needs a column")
        return Learned(self.text(tree), self.call(tree, TRANSFORMS[name], skip=1), argument)

    def subject(self, tree: ast.Call) -> ast.expr:
        if not tree.args:
            raise ValueError(f"{self.text(tree.func)} needs a column as its first argument")
        return tree.args[0]

    def operands(self, tree: ast.Call, count: int) -> list[ast.expr]:
        if tree.keywords and len(tree.args) < count:
            raise ValueError("to compare two values write ==, not =")
        if len(tree.args) != count or tree.keywords:
            raise ValueError(f"{self.text(tree.func)} takes {count} argument{'s' * (count > 1)}")
        return tree.args

    def call[T](self, tree: ast.Call, build: Callable[..., T], skip: int = 0) -> T:
        """`build` applied to the call's options, which are all written out in the formula."""
        options = [self.literal(option) for option in tree.args[skip:]]
        named = {str(option.arg): self.literal(option.value) for option in tree.keywords}
        try:
            return build(*options, **named)
        except TypeError:
            raise ValueError(f"{self.text(tree.func)} does not take those arguments") from None

    def literal(self, tree: ast.expr) -> Any:
        match tree:
            case ast.Constant(value=int() | float() as value):
                float(value)
                return value
            case ast.Constant(value=str() | None as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float()) as number):
                return -self.literal(number)
            case ast.List(items) | ast.Tuple(items):
                return tuple(self.literal(item) for item in items)
            case ast.Call() if self.text(tree.func) in SCHEMES:
                return self.call(tree, SCHEMES[self.text(tree.func)])
        if self.text(tree) in SCHEMES:
            return SCHEMES[self.text(tree)]()
        raise ValueError(
            f"{shortened(self.text(tree))} should be a plain number, quoted text or a list, or in "
            "C(...) one of contr.treatment, contr.sum, contr.helmert, contr.diff and contr.poly"
        )


def _are_labels(values: Any) -> bool:
    return isinstance(values, tuple) and all(isinstance(v, str | int | float) for v in values)


def _category(contrasts: Any = None, *, levels: Any = None) -> tuple[Contrast, Any]:
    if not isinstance(contrasts, Contrast | None):
        raise ValueError("the second argument of C is a contrast, such as contr.sum")
    if levels is not None and (not _are_labels(levels) or len(set(levels)) < len(levels)):
        raise ValueError("levels must be a list that has each level once")
    return contrasts or Contrast(), levels
