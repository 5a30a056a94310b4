"""Adding the smooths' lines to a formula's predictors.

A spline's penalty leaves its line free, so the line is an ordinary column of X, and Z holds only
the bends. That column must not repeat one that the formula has already:

    y ~ s(x)                    gets x − x̄
    y ~ x + s(x)                gets nothing
    y ~ s(x, by=g)              gets a line in each level of g
    y ~ s(x) + s(x, by=g)       the same, since those lines add up to the common one
    y ~ x + s(x, by=g)          gets a line in each level but the first
"""

import itertools
from collections.abc import Sequence

from bayes_linear.inputs.design.latent.curves import SmoothEncoder
from bayes_linear.inputs.formula.expressions import Learned, Node
from bayes_linear.inputs.formula.terms import Factor, Term
from bayes_linear.inputs.formula.transforms import Scale


def with_lines(predictors: tuple[Term, ...], smooths: Sequence[SmoothEncoder]) -> tuple[Term, ...]:
    """The predictors, and then such lines of the smooths as nothing else in the formula spans."""
    spanned = set(map(unscaled, predictors))
    lines: list[Factor] = []
    by_level_first = sorted(smooths, key=lambda smooth: not smooth.curve.levels)
    for call, curves in itertools.groupby(by_level_first, key=lambda smooth: smooth.curve.call):
        spanned_by_call: set[frozenset[Node]] = set()
        for smooth in curves:
            for xs, line in smooth.lines():
                product = unscaled([*xs, call.by] if call.by else xs)
                # What all the levels' lines add up to. If that is spanned, the first is spare.
                total = unscaled(xs) if smooth.curve.levels else product
                is_spare = total in spanned and total not in spanned_by_call
                if product not in spanned and not is_spare:
                    lines.append(line)
                spanned_by_call |= {product, total}
        spanned |= spanned_by_call
    # A number in by= is a column like any other. The lines proper, which no table shows, come last.
    lines.sort(key=lambda line: line.stands_for is not None)
    return (*predictors, *((line,) for line in lines))


def unscaled(term: Sequence[Factor]) -> frozenset[Node]:
    """What a term multiplies, with x for center(x) or scale(x), which span the same line."""
    nodes = set()
    for factor in term:
        node = factor.node
        if isinstance(node, Learned) and isinstance(node.transform, Scale):
            node = node.argument
        nodes.add(node)
    return frozenset(nodes)
