"""Which latent terms are nested in which, as the rows show it, whatever the formula says.

An inner term is nested in an outer one if each of its levels shares rows with only one level of the
outer, its parent. A nest is a list of terms in which each is nested in all that follow it. Their
Cholesky factor has no entry that their cross-products lack, so its cost grows with the levels
alone.

For example, let pupils be within classes, and let teachers teach several classes each, all within
schools. Then the nests are (pupil, class, school) and (teacher, school).
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_linear.inference.mixed.layout import Layout, Products

# For the numbers of an inner term and of an outer one: the parent of each inner level, (J,).
type Parents = Mapping[tuple[int, int], Any]


def sparse_terms(layout: Layout, A: Products) -> list[int]:
    """The terms that lie before the dense border of A, the rows' cross-products."""
    return [k for k, span in layout.spans.items() if span.start < A.sparse_size]


def find_nests(layout: Layout, A: Products) -> tuple[list[list[int]], Parents]:
    """Nests that cover the sparse terms, and the parents. With no such term, one nest is empty.

    The first nest starts with the term that has the most levels.
    """
    order = sparse_terms(layout, A)
    parents = {}
    for inner, outer in itertools.combinations(order, 2):
        parent = _parent_levels(layout, A, inner, outer)
        if parent is not None:
            parents[inner, outer] = parent

    nests: list[list[int]] = []
    for position, innermost in enumerate(order):
        if any(innermost in nest for nest in nests):
            continue
        nest = [innermost]
        for outer in order[position + 1 :]:
            if all((inner, outer) in parents for inner in nest):
                nest.append(outer)
        nests.append(nest)
    return nests or [[]], parents


def _parent_levels(layout: Layout, A: Products, inner: int, outer: int) -> Any:
    """The level of `outer` in which each level of `inner` lies, or None if one lies in several."""
    shared = A.zz[layout.spans[inner], layout.spans[outer]].tocoo()
    inner_levels = shared.row // layout.terms[inner].shape[1]
    outer_levels = shared.col // layout.terms[outer].shape[1]
    # The times of one series depend on each other, so they must all have one parent. A level that
    # follows no other has a gap of NaN, and starts a chain; a group's level is a chain by itself.
    chain = np.cumsum(np.isnan(layout.terms[inner].gaps)) - 1
    parent_of_chain = np.zeros(chain[-1] + 1, np.intp)
    parent_of_chain[chain[inner_levels]] = outer_levels
    if not np.array_equal(parent_of_chain[chain[inner_levels]], outer_levels):
        return None
    return parent_of_chain[chain]
