"""A nonlinear formula, whose right side is arithmetic on columns and on named parameters.

    formula = read_nonlinear("rate ~ top * conc / (half + conc)", ("top", "half"))
    formula.curve.node        # the arithmetic, in which a parameter is a `Column` like any other
    formula.covariates        # (("conc_values", the factor conc),)

The right side goes through the allow-list of `factors.py`, so it is never run as Python. It has no
terms: each parameter has a side formula for those.

A *covariate* is a number that the curve reads of each row. It is a column, or what only a design
can work out: a comparison with a label, as in g == "a", or a transform such as center(x). All else
is left in the curve, so log(dose) may be −∞ in a row if the curve is finite there.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.formula.derivatives import moves
from bayes_linear.inputs.formula.expressions import (
    Column,
    Learned,
    Match,
    Node,
    children,
    columns_in,
)
from bayes_linear.inputs.formula.factors import read_arithmetic
from bayes_linear.inputs.formula.formula import Formula, parse
from bayes_linear.inputs.formula.messages import shortened
from bayes_linear.inputs.formula.terms import Factor, Terms, columns_read_by
from bayes_linear.inputs.formula.tokens import Malformed, tokenize


@dataclass(frozen=True)
class NonlinearFormula:
    """It answers as a `Formula` does. Each covariate has the role that a family gets it by."""

    text: str
    response: Factor
    curve: Factor
    covariates: tuple[tuple[str, Factor], ...]

    @property
    def names(self) -> tuple[str, ...]:
        """The columns written in the formula."""
        return columns_read_by((self.response, *(factor for _, factor in self.covariates)))

    def dot_columns(self, columns: Iterable[str], spare: Iterable[str]) -> tuple[str, ...]:
        return ()

    def expand(self, dotted: Sequence[str], *, intercept: bool) -> Terms:
        return Terms(self.response, (), curve=self.curve, covariates=self.covariates)


def read_formula(text: str, parameters: tuple[str, ...]) -> Formula | NonlinearFormula:
    """A formula of terms, or a nonlinear one if there are `parameters`."""
    return read_nonlinear(text, parameters) if parameters else parse(text)


@functools.lru_cache(maxsize=64)
def read_nonlinear(text: str, parameters: tuple[str, ...]) -> NonlinearFormula:
    left, right = sides_of(text)
    response = parse(f"{left} ~ 1").response
    curve = Factor(right, read_arithmetic(right))
    for name in parameters:
        _require_use(name, curve, response)
    nodes = dict.fromkeys(_covariates_in(curve.node, parameters))
    covariates = tuple(_with_role(place, node) for place, node in enumerate(nodes))
    return NonlinearFormula(text, response, curve, covariates)


def sides_of(text: str) -> tuple[str, str]:
    """What stands before the first ~, and after it on one line."""
    try:
        tilde = next((token for token in tokenize(text) if token.is_operator("~")), None)
    except Malformed:
        tilde = None
    if tilde is None:
        raise InputError(
            f"Cannot read the formula {shortened(text)!r}. It should look like "
            "'y ~ top * x / (half + x)', with its brackets closed."
        )
    lines = text[tilde.end :].splitlines()
    return text[: tilde.start].strip(), " ".join(line.strip() for line in lines).strip()


def _require_use(parameter: str, curve: Factor, response: Factor) -> None:
    if parameter in columns_in(response.node):
        raise InputError(f"The parameter {parameter!r} is in the response. Keep it right of ~.")
    if parameter not in columns_in(curve.node):
        raise InputError(
            f"The parameter {parameter!r} is not used in {shortened(curve.name)}. Use it there, or "
            "take it out of parameters=."
        )
    if not moves(curve.node, parameter):
        raise InputError(
            f"The parameter {parameter!r} moves the curve only in jumps, which no gradient can "
            f"follow. Write a steep step, such as 1 / (1 + exp(({parameter} - x) / 0.1))."
        )


def _covariates_in(node: Node, parameters: tuple[str, ...]) -> Iterator[Node]:
    if not isinstance(node, Column | Match | Learned):
        for child in children(node):
            yield from _covariates_in(child, parameters)
        return
    inside = [name for name in columns_in(node) if name in parameters]
    if not inside:
        yield node
    elif not isinstance(node, Column):
        what = node.text if isinstance(node, Learned) else "A test of equality"
        raise InputError(f"{what} is for columns, and {in_quotes(inside[:1])} is a parameter.")


def _with_role(place: int, node: Node) -> tuple[str, Factor]:
    """The role names data in `to_pymc()` too, so it is a plain word that nothing else there is."""
    name = node.text if isinstance(node, Learned) else ", ".join(columns_in(node))
    plain = isinstance(node, Column) and name.isidentifier()
    return f"{name}_values" if plain else f"covariate_{place}", Factor(name, node)
