"""Multiplying out the tree of a formula into its terms.

A term is a product of factors, and the intercept is the product of none. A tree stands for a set
of terms, in which a:b is b:a and a:a is a. For sets A and B:

    A + B        the terms of either
    A - B        the terms of A that B lacks
    A:B          each term of A times each term of B
    A * B        A + B + A:B
    A / B        A + (the product of all factors in A):B; B %in% A is the same
    A**k         A:A:...:A, k times

So (a + b)**2 - a is b + a:b. A short formula can make billions of terms, so the work is counted
as it is done, and stops at the bounds in `limits.py`.
"""

from collections.abc import Iterable, Sequence

from bayes_linear.errors import InputError
from bayes_linear.inputs.formula.limits import MAX_COLUMNS, MAX_PRODUCTS
from bayes_linear.inputs.formula.syntax import Chain, Power, Symbol, Tree, leaves
from bayes_linear.inputs.formula.terms import Factor, Term

# Factors are numbered, since numbers are quick to hash. A set of terms is a dict from each term's
# set of factors to the order in which they were first written.
type _Product = tuple[int, ...]
type _Sum = dict[frozenset[int], _Product]

_MOST_TERMS = 2 * MAX_COLUMNS  # above the limit, since terms may yet be subtracted
_FACTORS_PER_UNIT = 16  # a long product counts as one more for each so many factors


def multiply_out(tree: Tree, dot: Sequence[Factor]) -> list[Term]:
    """The terms by their number of factors, then as written. `dot` is what `.` stands for."""
    written = (leaf for leaf in leaves(tree) if isinstance(leaf, Factor))
    factors = list(dict.fromkeys([*written, *dot]))
    products = sorted(_Expansion(factors, dot).evaluate(tree).values(), key=len)
    return [tuple(factors[number] for number in product) for product in products]


class _Expansion:
    """The operations on sets of terms, with a count of the work that they have done."""

    def __init__(self, factors: Sequence[Factor], dot: Sequence[Factor]) -> None:
        self.factors = factors
        self.numbers = {factor: number for number, factor in enumerate(factors)}
        self.dot = [(self.numbers[factor],) for factor in dot]
        self.work = 0

    def evaluate(self, tree: Tree) -> _Sum:
        match tree:
            case Factor():
                return self.add({}, [(self.numbers[tree],)])
            case Symbol.INTERCEPT:
                return self.add({}, [()])
            case Symbol.DOT:
                return self.add({}, self.dot)
            case Symbol.NOTHING:
                return {}
            case Power(base, exponent):
                return self.power(self.evaluate(base), exponent)
            case Chain(first, rest):
                terms = self.evaluate(first)
                for operator, operand in rest:
                    terms = self.combine(operator, terms, self.evaluate(operand))
                return terms

    def combine(self, operator: str, left: _Sum, right: _Sum) -> _Sum:
        """`left operator right`. Either operand may be changed, to save a copy."""
        if operator == "+":
            return self.add(left, right.values())
        if operator == "-":
            for key in right:
                left.pop(key, None)
            return left
        if left.keys() == right.keys():
            self.refuse_square(left)
        if operator == ":":
            return self.cross(left, right)
        if operator == "*":
            return self.add(left, [*right.values(), *self.cross(left, right).values()])
        if operator == "/":
            return self.nest(left, right)
        return self.nest(right, left)

    def add(self, terms: _Sum, products: Iterable[_Product]) -> _Sum:
        """Put into `terms` those of the products that it lacks, and return it."""
        for product in products:
            self.work += 1 + len(product) // _FACTORS_PER_UNIT
            key = frozenset(product)
            if key not in terms:
                terms[key] = tuple(dict.fromkeys(product))
            if len(terms) > _MOST_TERMS or self.work > MAX_PRODUCTS:
                raise InputError(
                    f"The formula multiplies out to too many terms; the limit is {MAX_COLUMNS:,} "
                    "design columns. Use fewer columns or interactions of lower order."
                )
        return terms

    def cross(self, left: _Sum, right: _Sum) -> _Sum:
        return self.add({}, (a + b for a in left.values() for b in right.values()))

    def nest(self, outer: _Sum, inner: _Sum) -> _Sum:
        all_factors = tuple(number for product in outer.values() for number in product)
        nested = self.cross(self.add({}, [all_factors]), inner)
        return self.add(outer, nested.values())

    def power(self, base: _Sum, exponent: int) -> _Sum:
        self.refuse_square(base)
        terms = base
        for _ in range(min(exponent, len(base)) - 1):  # higher powers add nothing
            terms = self.cross(terms, base)
        return terms

    def refuse_square(self, base: _Sum) -> None:
        """One term crossed with itself is that term again, which nobody means by x * x."""
        if len(base) != 1 or frozenset() in base:
            return
        (product,) = base.values()
        name = " * ".join(self.factors[number].name for number in product)
        shown = name if len(product) == 1 else f"({name})"
        raise InputError(
            f"In a formula ^, ** and * cross terms, so {shown} crossed with itself is not its "
            f"square. For the square, write I({shown}**2)."
        )
