"""Which design columns are products or powers of others, and so depend on where zero is.

In `y ~ x + z + x:z`, adding c to x turns the column x:z into x:z + c·z. So z is *lower* than x:z,
and so is x. A default prior that ignores where zero is must know that.

Each column is multiplied out into a polynomial, of which only the monomials are kept, and not
their coefficients. Its variables are *atoms*: columns of the table, or expressions that are no
polynomials, such as log(x). One column is lower than another if each of its monomials is a proper
divisor of one of the other's, and it has no category that the other lacks.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from bayes_linear.inputs.formula.expressions import Constant, Learned, Node, Operation
from bayes_linear.inputs.formula.layout import Layout, Part, choices
from bayes_linear.inputs.formula.limits import MAX_DEGREE
from bayes_linear.inputs.formula.transforms import Poly, Scale

type Monomial = frozenset[tuple[Node, int]]  # each atom with its power
type Polynomial = frozenset[Monomial]

_ONE: Polynomial = frozenset([frozenset()])
# Bounds on the work, far above real use. An expression that passes one counts as an atom.
_MOST = 500  # monomials in a polynomial, and divisors that are tried of a monomial
_MOST_PAIRS = 20 * _MOST  # of monomials, in one multiplication
_POWERS = range(1, MAX_DEGREE + 1)


@dataclass(frozen=True)
class Product:
    """A design column that shifting a predictor would mix the columns `lower` into.

    For each atom of its leading monomial, `atoms` has the columns that hold that atom alone, and
    the atom's power.
    """

    lower: tuple[int, ...]
    atoms: tuple[tuple[tuple[int, ...], int], ...]


class _Column(NamedTuple):
    """A design column: its numeric factors multiplied out, and the names of its categories."""

    polynomial: Polynomial
    categories: frozenset[str]


def products(layout: Layout) -> dict[int, Product]:
    """The columns that have lower ones, by position.

    The intercept is left out of `lower`, since centring deals with it.
    """
    slopes = len(layout.names) - 1 if layout.has_intercept else len(layout.names)
    if len(layout.plain) == slopes:
        return {}
    columns = [_describe(parts, choice) for parts in layout.products for choice in choices(parts)]
    with_monomial: defaultdict[Monomial, list[int]] = defaultdict(list)
    for j, column in enumerate(columns):
        if column.categories or column.polynomial != _ONE:
            for monomial in column.polynomial:
                with_monomial[monomial].append(j)

    def lower(polynomial: Polynomial, categories: frozenset[str]) -> tuple[int, ...]:
        divisors = {divisor for monomial in polynomial for divisor in _divisors(monomial)}
        candidates = {j for divisor in divisors for j in with_monomial.get(divisor, ())}
        return tuple(
            j
            for j in sorted(candidates)
            if columns[j].polynomial <= divisors and columns[j].categories <= categories
        )

    if not any(lower(*column) for column in set(columns)):
        return {}
    # Without an intercept, the first category's columns add up to 1, and stand in for it.
    constant = columns[0].categories if columns[0].polynomial == _ONE else frozenset()
    described = {}
    for column in set(columns):
        leading = max(column.polynomial, key=lambda monomial: (_degree(monomial), repr(monomial)))
        atoms = tuple(
            (tuple(with_monomial.get(frozenset([(atom, 1)]), ())), power) for atom, power in leading
        )
        described[column] = Product(lower(column.polynomial, column.categories | constant), atoms)
    return {j: described[column] for j, column in enumerate(columns) if described[column].lower}


def _describe(parts: tuple[Part, ...], choice: tuple[int, ...]) -> _Column:
    polynomial = _ONE
    for part, j in zip(parts, choice, strict=True):
        if part.levels is not None:
            continue
        node = part.factor.node
        if isinstance(node, Learned) and isinstance(node.transform, Poly) and node.transform.raw:
            node = Operation("Pow", (node.argument, Constant(j + 1)))
        polynomial = _times(polynomial, _expand(node))
    categories = frozenset(part.factor.name for part in parts if part.levels is not None)
    return _Column(polynomial, categories)


def _degree(monomial: Monomial) -> int:
    return sum(power for _, power in monomial)


def _expand(node: Node) -> Polynomial:
    """The monomials of an expression. Shifts and scales, as in center(x), are passed over."""
    atom = frozenset([frozenset([(node, 1)])])
    match node:
        case Constant():
            return _ONE
        case Learned(_, Scale(), argument):
            polynomial = _expand(argument)
        case Operation("Add" | "Sub" | "USub" | "UAdd", arguments):
            polynomial = frozenset().union(*map(_expand, arguments))
        case Operation("Mult", (left, right)):
            polynomial = _times(_expand(left), _expand(right))
        case Operation("Div", (left, Constant())):
            polynomial = _expand(left)
        case Operation("Div", (left, right)) if not isinstance(left, Constant):
            polynomial = _times(_expand(left), _expand(Operation("Div", (Constant(1), right))))
        case Operation("square", (base,)):
            polynomial = _times(_expand(base), _expand(base))
        case Operation("Pow" | "power", (base, Constant(power))) if power in _POWERS:
            polynomial = reduce(_times, [_expand(base)] * int(power))
        case _:
            return atom
    return polynomial if len(polynomial) <= _MOST else atom


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    pairs = itertools.islice(itertools.product(left, right), _MOST_PAIRS)
    return frozenset(frozenset((Counter(dict(a)) + Counter(dict(b))).items()) for a, b in pairs)


def _divisors(monomial: Monomial) -> Iterator[Monomial]:
    """The proper divisors, which are all but the monomial itself."""
    options = [[(atom, k) for k in range(power + 1)] for atom, power in monomial]
    for powers in itertools.islice(itertools.product(*options), _MOST):
        divisor = frozenset((atom, power) for atom, power in powers if power)
        if divisor != monomial:
            yield divisor
