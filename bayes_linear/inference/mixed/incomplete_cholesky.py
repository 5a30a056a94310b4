"""An incomplete block Cholesky factorisation of a mixed model, for approximations alone.

Eliminating a term links any two levels of a later term that share one of its levels, and where
terms are crossed that makes the factor dense. This leaves those links out. It keeps only what each
level loses of its own information, so its cost is that of the sparse cross-products A.

A term has J levels of q effects. Let H, (q, q, J), be its levels' own information, C its rows of A
for the later terms, and Q its effects' prior precision. Each later level then loses its own block
of

    Cᵀ·(H + Q)⁻¹·C.

For a series (H + Q)⁻¹ is dense, so it is replaced by the block-diagonal matrix that acts alike on a
shift which all the levels share. For independent levels that changes nothing.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.layout import Layout, Precisions, Products
from bayes_linear.inference.mixed.level_factors import block_diagonal, factorise, times_columns
from bayes_linear.inference.mixed.nesting import sparse_terms


def incomplete_cholesky(
    layout: Layout, A: Products, precisions: Precisions
) -> Iterator[tuple[int, Array, Any]]:
    """For each term in turn, with the earlier ones integrated out: its number, H and C."""
    lost = {}
    for k, term in layout.terms.items():
        J, q = term.shape
        lost[k] = np.zeros((q, q, J))

    for k, span in layout.spans.items():
        H = A.level_blocks(layout, k)
        C = A.zz[span, span.stop :]
        if lost[k].any():
            remaining = _nearest_semidefinite(H - lost[k])
            C = _times_inverse(remaining, H) @ C  # which is taken to shrink as H does
            H = remaining
        yield k, H, C
        if not C.nnz:
            continue

        factor = factorise(precisions[k], H)
        response = times_columns(precisions[k].root, factor.backward(factor.whiten(H)))  # (H+Q)⁻¹H
        solved = _times_inverse(response, H) @ C
        for later in sparse_terms(layout, A):
            start = layout.spans[later].start - span.stop  # among the columns of C
            stop = layout.spans[later].stop - span.stop
            if start < 0:
                continue
            q = layout.terms[later].shape[1]
            for a, b in np.ndindex(q, q):
                entries = C[:, start + a : stop : q] * solved[:, start + b : stop : q]
                lost[later][a, b] += entries.sum(axis=0)


def _nearest_semidefinite(blocks: Array) -> Array:
    """Blocks, (q, q, J), with any negative eigenvalue set to 0. Leaving out links can make one."""
    values, vectors = np.linalg.eigh(blocks.T)
    return ((vectors * values.clip(0)[:, None]) @ vectors.mT).T


def _times_inverse(blocks: Array, H: Array) -> Any:
    """Each level's block times the pseudo-inverse of its H, as a sparse matrix."""
    products = blocks.transpose(2, 0, 1) @ np.linalg.pinv(H.T, hermitian=True)
    return block_diagonal(products.transpose(1, 2, 0))
