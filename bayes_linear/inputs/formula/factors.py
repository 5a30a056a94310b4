"""Reading one factor of a formula, such as `np.log(x)` or `C(g, contr.sum)`.

This is the allow-list. Python parses the code, and its tree is translated here into the nodes of
`expressions.py`. Whatever has no translation is refused, so no formula can run code:

    log(center(x) + 1)      Operation("log", [Operation("Add", [Learned(x), Constant(1)])])
    open("file")            an error
"""

import ast
import re
from collections.abc import Callable
from typing import Any

from bayes_linear.errors import InputError
from bayes_linear.inputs.formula import transforms
from bayes_linear.inputs.formula.calls import CALLS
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
from bayes_linear.inputs.formula.limits import MAX_NESTED, MAX_OPERATIONS
from bayes_linear.inputs.formula.messages import shortened
from bayes_linear.inputs.formula.python_code import CONSTANTS, Code, operands_of
from bayes_linear.inputs.formula.terms import Call, Factor, column_factor

TRANSFORMS: dict[str, Callable[..., transforms.Transform]] = {
    "center": transforms.center,
    "scale": transforms.Scale,
    "standardize": transforms.standardize,
    "poly": transforms.Poly,
    "bs": transforms.Spline,
    "ns": transforms.natural_spline,
}
_BASES = ("poly", "bs", "ns")  # which have several columns, so nothing can be computed from them


def read_factor(code: str) -> Factor:
    """The factor that `code` describes, named as formulaic names it."""
    return _read(code, _Reader.factor)


def read_arithmetic(code: str) -> Node:
    """What I(code) would compute."""
    return _read(code, lambda reader, tree: reader.node(tree, 1))


def _read[T](code: str, translate: Callable[["_Reader", ast.expr], T]) -> T:
    try:
        parsed = Code(code)
        return translate(_Reader(parsed), parsed.tree)
    except (SyntaxError, RecursionError, MemoryError):
        reason = "it is not a well-formed expression, or is nested too deeply"
    except OverflowError:
        reason = "a number in it is too large"
    except ValueError as error:
        reason = str(error)
    raise InputError(f"Cannot use {shortened(code)} in a formula: {reason}.")


def refuse_joined_terms(call: Call) -> None:
    """An error for ar1(t + x | g) or s(x * z), which look like several terms and compute as one."""
    for factor in call.arguments:
        if factor.column is not None:
            continue
        parts = operands_of(Code(factor.name).tree, ast.Add, ast.Mult)
        terms = [x for x in parts if not (isinstance(x, ast.Constant) and x.value in (0, 1))]
        if len(terms) > 1 and all(isinstance(x, ast.Name | ast.Call) for x in terms):
            raise InputError(
                f"In {shortened(call.name)}, {shortened(factor.name)} would be computed as one "
                f"number. If that is meant, write I({shortened(factor.name)}). Otherwise give each "
                "column a term of its own, as in ar1(t | g) + (0 + x | g) or s(x) + s(z); a "
                "surface is s(x, z)."
            )


class _Reader:
    """Translates the parts of one tree. What is not allowed raises `ValueError` with a reason.

    `depth` is the number of operations that enclose a part.
    """

    def __init__(self, code: Code) -> None:
        self.text = code.text
        self.columns = code.columns
        self.open_transforms = 0  # those that enclose the part being read

    def factor(self, tree: ast.expr) -> Factor:
        """A whole factor. Only here may the function be C, offset or a latent term's."""
        if isinstance(tree, ast.Call):
            function = self.text(tree.func)
            if function == "C":
                node = self.node(self.first_argument(tree), 1)
                contrast, levels = self.with_options(_category, tree, skip=1)
                return Factor(self.text(tree), node, contrast, levels)
            if function == "offset":
                (argument,) = self.arguments(tree, 1)
                node = self.node(argument, 1)
                return Factor(self.text(tree), node, is_offset=True)
            if function in CALLS:
                call = self.latent_term(function, tree)
                return Factor(self.text(tree), Constant(0.0), call=call)
        node = self.node(tree, 0)
        return Factor(self.text(tree), node)

    def latent_term(self, function: str, tree: ast.Call) -> Call:
        """A call such as s(x, z, by=g, k=5) or ar1(t | g)."""
        first = self.first_argument(tree)
        within: tuple[str, ...] = ()
        if isinstance(first, ast.BinOp) and isinstance(first.op, ast.BitOr):
            within = self.grouping(first.right)
            first = first.left
            if re.search(r"\b(factor|numFactor|C)\(", self.text(first)):  # as glmmTMB has it
                raise ValueError(f"write the time as a number or a date, as in {function}(t | g)")
        arguments = tuple(map(self.inner_factor, [first, *tree.args[1:]]))
        if any(factor.contrast or not columns_in(factor.node) for factor in arguments):
            raise ValueError(f"{function} takes columns of numbers or times, and options by name")
        keywords = {keyword.arg: keyword.value for keyword in tree.keywords}
        by = self.inner_factor(keywords.pop("by")) if "by" in keywords else None
        if by and not columns_in(by.node):
            raise ValueError("by= takes a column")
        options = {str(name): self.literal(value) for name, value in keywords.items()}
        return CALLS[function](Call(function, arguments, within, by), **options)

    def grouping(self, tree: ast.expr) -> tuple[str, ...]:
        """The columns of g, or of a:b, on the right of a series' bar."""
        names = []
        for part in operands_of(tree, ast.MatMult):
            name = None if isinstance(part, ast.BinOp) else self.inner_factor(part).column
            if not name:
                raise ValueError(
                    "the right of | is one column, or a:b for each combination of levels"
                )
            names.append(name)
        return tuple(dict.fromkeys(names))

    def inner_factor(self, tree: ast.expr) -> Factor:
        """An argument of a latent term, which is a factor in its own right."""
        if isinstance(tree, ast.Call) and self.text(tree.func) == "C":
            return self.factor(tree)
        node = self.node(tree, 1)
        if isinstance(node, Column):
            return column_factor(node.name)
        return Factor(self.text(tree), node)

    def node(self, tree: ast.expr, depth: int) -> Node:
        """Any part that has a value in each row."""
        if depth > MAX_OPERATIONS:
            raise ValueError(f"it has more than {MAX_OPERATIONS} operations within each other")
        match tree:
            case ast.Name(id=alias) if alias in self.columns:
                return Column(self.columns[alias])
            case ast.Constant(value=int() | float() as value):
                return Constant(float(value))
            case ast.Attribute() if self.text(tree) in CONSTANTS:
                return Constant(CONSTANTS[self.text(tree)])
            case ast.BinOp(op=ast.BitXor()):
                raise ValueError("^ is not a power here. Write **, as in I(x**2)")
            case ast.BinOp(op=ast.MatMult()):  # the user's colon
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
        """Equality with a constant, or `in` a list, is a `Match`, which serves labels too."""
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
            (argument,) = self.arguments(tree, 1)
            return self.node(argument, depth + 1)
        if name == "Q":
            (argument,) = self.arguments(tree, 1)
            column = self.literal(argument)
            if not isinstance(column, str):
                raise ValueError('Q takes a column name in quotes, as in Q("unit price")')
            return Column(column)
        bare_name = name.removeprefix("np.")
        if bare_name in FUNCTIONS:
            _, count = FUNCTIONS[bare_name]
            return self.operation(bare_name, self.arguments(tree, count), depth)
        if name in ("C", "offset", *CALLS) or (depth and name in _BASES):
            raise ValueError(f"{name}(...) cannot be inside another expression")
        if name in TRANSFORMS:
            return self.transform(name, tree, depth)
        raise self.unknown_function(name, tree)

    def transform(self, name: str, tree: ast.Call, depth: int) -> Learned:
        self.open_transforms += 1
        if self.open_transforms > MAX_NESTED:
            raise ValueError(f"it has more than {MAX_NESTED} transforms within each other")
        argument = self.node(self.first_argument(tree), depth + 1)
        self.open_transforms -= 1
        if not columns_in(argument):
            raise ValueError(f"{name} needs a column")
        return Learned(self.text(tree), self.with_options(TRANSFORMS[name], tree, skip=1), argument)

    def unknown_function(self, name: str, tree: ast.Call) -> ValueError:
        positional = [self.text(argument) for argument in tree.args]
        named = {str(keyword.arg): self.text(keyword.value) for keyword in tree.keywords}
        if advice := advice_on(name, positional, named):
            return ValueError(f"that is another package's spelling. {advice}")
        return ValueError(
            f"{shortened(name)} is not an allowed transform. Those are I, C, Q, offset, "
            f"{', '.join([*TRANSFORMS, *CALLS])} and functions of single values, such as log. "
            "center and scale remember the training rows' mean and spread for prediction; "
            "compute anything else as a column of the table"
        )

    def first_argument(self, tree: ast.Call) -> ast.expr:
        if not tree.args:
            raise ValueError(f"{self.text(tree.func)} needs a column as its first argument")
        return tree.args[0]

    def arguments(self, tree: ast.Call, count: int) -> list[ast.expr]:
        """Those of a function that takes exactly `count`, and no options."""
        if tree.keywords and len(tree.args) < count:
            raise ValueError("to compare two values write ==, not =")
        if len(tree.args) != count or tree.keywords:
            arguments = "argument" if count == 1 else "arguments"
            raise ValueError(f"{self.text(tree.func)} takes {count} {arguments}")
        return tree.args

    def with_options[T](self, build: Callable[..., T], tree: ast.Call, skip: int = 0) -> T:
        """`build` applied to the call's arguments after the first `skip`, which are literals."""
        positional = [self.literal(argument) for argument in tree.args[skip:]]
        named = {str(keyword.arg): self.literal(keyword.value) for keyword in tree.keywords}
        try:
            return build(*positional, **named)
        except TypeError:
            raise ValueError(f"{self.text(tree.func)} does not take those arguments") from None

    def literal(self, tree: ast.expr) -> Any:
        """An option's value: a number, text, None, a tuple of those, or a contrast."""
        match tree:
            case ast.Constant(value=int() | float() as value):
                float(value)  # which raises OverflowError for a whole number that no float holds
                return value
            case ast.Constant(value=str() | None as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float()) as number):
                return -self.literal(number)
            case ast.List(items) | ast.Tuple(items):
                return tuple(self.literal(item) for item in items)
            case ast.Call() if self.text(tree.func) in SCHEMES:
                return self.with_options(SCHEMES[self.text(tree.func)], tree)
        if self.text(tree) in SCHEMES:
            return SCHEMES[self.text(tree)]()
        raise ValueError(
            f"{shortened(self.text(tree))} should be a plain number, quoted text or a list, or in "
            "C(...) one of contr.treatment, contr.sum, contr.helmert, contr.diff and contr.poly"
        )


def _are_labels(values: Any) -> bool:
    return isinstance(values, tuple) and all(isinstance(v, str | int | float) for v in values)


def _category(contrasts: Any = None, *, levels: Any = None) -> tuple[Contrast, Any]:
    """The options of C(...)."""
    if not isinstance(contrasts, Contrast | None):
        raise ValueError("the second argument of C is a contrast, such as contr.sum")
    if levels is not None and (not _are_labels(levels) or len(set(levels)) < len(levels)):
        raise ValueError("levels must be a list that has each level once")
    return contrasts or Contrast(), levels
