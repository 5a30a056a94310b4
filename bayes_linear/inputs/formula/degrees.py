"""Which design columns are products or powers of others, and so depend on where zero is."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from bayes_linear.inputs.formula.expressions import Constant, Learned, Node, Operation
from bayes_linear.inputs.formula.layout import Layout, Part, choices
from bayes_linear.inputs.formula.transforms import Poly, Scale

# A monomial holds the power of each atom: a column, or any expression that is not a polynomial.
type Monomial = frozenset[tuple[Node, int]]
type Polynomial = frozenset[Monomial]

_ONE: Polynomial = frozenset([frozenset()])
_MOST = 500  # monomials in a polynomial, or divisors of one, beyond which it is not taken apart


@dataclass(frozen=True)
class Product:
    """A design column that shifting a predictor would mix the columns `lower` into.

    `atoms` has the columns that hold each of its atoms alone, with the atom's power.
    """

    lower: tuple[int, ...]
    atoms: tuple[tuple[tuple[int, ...], int], ...]


def products(layout: Layout) -> dict[int, Product]:
    """By column. The intercept is left out of `lower`, since centring deals with it."""
    if len(layout.plain) + layout.has_intercept == len(layout.names):
        return {}
    columns = [_describe(parts, pick) for parts in layout.products for pick in choices(parts)]
    by_monomial: defaultdict[Monomial, list[int]] = defaultdict(list)
    for j, (polynomial, labels) in enumerate(columns):
        for monomial in polynomial if labels or polynomial != _ONE else ():
            by_monomial[monomial].append(j)
    # Without an intercept, a factor's columns may add up to one.
    constant = columns[0][1] if columns[0][0] == _ONE else frozenset()

    def lower(polynomial: Polynomial, labels: frozenset[str]) -> tuple[int, ...]:
        below = {divisor for monomial in polynomial for divisor in _divisors(monomial)}
        near = {j for divisor in below for j in by_monomial.get(divisor, ())}
        return tuple(j for j in sorted(near) if columns[j][0] <= below and columns[j][1] <= labels)

    if not any(lower(*column) for column in set(columns)):
        return {}
    found = {}
    for polynomial, labels in set(columns):
        top = max(polynomial, key=lambda monomial: (sum(p for _, p in monomial), repr(monomial)))
        alone = ((by_monomial.get(frozenset([(atom, 1)]), ()), power) for atom, power in top)
        atoms = tuple((tuple(places), power) for places, power in alone)
        found[polynomial, labels] = Product(lower(polynomial, labels | constant), atoms)
    return {j: found[column] for j, column in enumerate(columns) if found[column].lower}


def _describe(parts: tuple[Part, ...], pick: tuple[int, ...]) -> tuple[Polynomial, frozenset[str]]:
    """A column's numeric factors multiplied out, and the names of its categorical ones."""
    polynomial = _ONE
    for part, j in zip(parts, pick, strict=True):
        if part.levels is None:
            node = part.factor.node
            if (
                isinstance(node, Learned)
                and isinstance(node.transform, Poly)
                and node.transform.raw
            ):
                node = Operation("Pow", (node.argument, Constant(j + 1)))
            polynomial = _times(polynomial, _expand(node))
    return polynomial, frozenset(part.factor.name for part in parts if part.levels is not None)


def _expand(node: Node) -> Polynomial:
    atom = frozenset([frozenset([(node, 1)])])
    match node:
        case Constant():
            return _ONE
        case Learned(_, Scale(), argument):
            found = _expand(argument)
        case Operation("Add" | "Sub" | "USub" | "UAdd", arguments):
            found = frozenset().union(*map(_expand, arguments))
        case Operation("Mult", (left, right)):
            found = _times(_expand(left), _expand(right))
        case Operation("Div", (left, Constant())):
            found = _expand(left)
        case Operation("Div", (left, right)) if not isinstance(left, Constant):
            found = _times(_expand(left), _expand(Operation("Div", (Constant(1), right))))
        case Operation("square", (base,)):
            found = _times(_expand(base), _expand(base))
        case Operation("Pow" | "power", (base, Constant(power))) if power in range(1, 21):
            found = reduce(_times, [_expand(base)] * int(power))
        case _:
            return atom
    return found if len(found) <= _MOST else atom


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    pairs = itertools.islice(itertools.product(left, right), 20 * _MOST)
    return frozenset(frozenset((Counter(dict(a)) + Counter(dict(b))).items()) for a, b in pairs)


def _divisors(monomial: Monomial) -> Iterator[Monomial]:
    """All but the monomial itself."""
    options = [[(atom, k) for k in range(power + 1)] for atom, power in monomial]
    for powers in itertools.islice(itertools.product(*options), _MOST):
        if (divisor := frozenset(pair for pair in powers if pair[1])) != monomial:
            yield divisor
