"""What the smooths add to a formula's predictors: their lines, and their levels' heights."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bayes_linear.inputs.design.latent.curves import SmoothEncoder
from bayes_linear.inputs.formula.calls import SmoothCall
from bayes_linear.inputs.formula.expressions import Learned, Node
from bayes_linear.inputs.formula.factors import Factor
from bayes_linear.inputs.formula.transforms import Scale

if TYPE_CHECKING:
    from bayes_linear.inputs.design.design import Design

type Predictors = tuple[tuple[Factor, ...], ...]


def with_lines(predictors: Predictors, smooths: Sequence[SmoothEncoder]) -> Predictors:
    """The predictors, and then such lines of the smooths as nothing else in the formula spans."""
    spanned, found = set(map(_like, predictors)), []
    by_level_first = sorted(smooths, key=lambda smooth: not smooth.curve.levels)
    for call, curves in itertools.groupby(by_level_first, key=lambda smooth: smooth.curve.call):
        added = set[frozenset[Node]]()
        for smooth in curves:
            for xs, line in smooth.lines():
                product = _like([*xs, call.by] if call.by else xs)
                # The lines of all the levels add up to a common one, so the first is then spare.
                common = _like(xs) if smooth.curve.levels else product
                if product not in spanned and (common in added or common not in spanned):
                    found.append((line,))
                added |= {product, common}
        spanned |= added
    return (*predictors, *sorted(found, key=lambda term: term[0].stands_for is not None))


def with_heights(
    predictors: Predictors, call: SmoothCall, design: Design, *, pooled: bool
) -> Predictors:
    """With the factor of by= for the levels' heights; or without it, where they are `pooled`."""
    assert call.by is not None
    if pooled:
        return tuple(term for term in predictors if not _is_factor(term, call.by, design))
    return (*predictors, (call.by,))


def lacks_heights(call: SmoothCall, design: Design, *, pooled: bool) -> bool:
    """Whether nothing else in its formula gives each level of by= a height.

    Pooled heights take the place of the plain factor, unless another term is coded by it.
    """
    terms, by = design.spec.terms, call.by
    assert by is not None
    predictors = dict(terms.sides).get(call.side, terms.predictors)
    grouped = (bar for bar in terms.bars if (bar.side, bar.by) == (call.side, (by.column,)))
    if any(() in bar.predictors for bar in grouped):
        return False
    with_it = [term for term in predictors if by.node in _like(term)]
    if pooled and () in predictors and all(len(term) == 1 for term in with_it):
        return True
    return not any(all(_has_levels(factor, design) for factor in term) for term in with_it)


def _is_factor(term: Sequence[Factor], by: Factor, design: Design) -> bool:
    return _like(term) == {by.node} and _has_levels(term[0], design)


def _has_levels(factor: Factor, design: Design) -> bool:
    return factor.name in design.factor_levels or factor.column in design.schema.booleans


def _like(product: Sequence[Factor]) -> frozenset[Node]:
    def raw(node: Node) -> Node:
        return (
            node.argument
            if isinstance(node, Learned) and isinstance(node.transform, Scale)
            else node
        )

    return frozenset(raw(factor.node) for factor in product)
