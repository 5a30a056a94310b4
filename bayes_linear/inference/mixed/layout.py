"""Where each latent term's effects lie in one long vector, and symmetric matrices over it.

A term has J levels with q effects each. The vector x has each term's centred effects b, level by
level, and after the last term anything else, such as the coefficients. For (1 + t | g) with two
levels, (1 | h) with two levels and one coefficient γ, it is

    x = (g₁'s intercept, g₁'s slope, g₂'s intercept, g₂'s slope, h₁, h₂, γ).

The vector v is laid out alike, with the standardised effects u in place of b. Each level has
b = Λ·u for a lower-triangular q × q matrix Λ, and u ~ N(0, K⁻¹) over a term's levels. Both vectors
may have further axes after the first, such as one for draws.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.level_factors import times
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.model.terms.precision import Precision

type Precisions = Sequence[Precision]  # each term's Λ and K, by its number


@dataclass(frozen=True, eq=False)
class Layout:
    """Some terms, in the order of x. Each is known by its number k among the problem's `latent`."""

    terms: Mapping[int, LatentTerm]

    @cached_property
    def spans(self) -> dict[int, slice]:
        """Each term's part of x."""
        spans = {}
        start = 0
        for k, term in self.terms.items():
            stop = start + math.prod(term.shape)
            spans[k] = slice(start, stop)
            start = stop
        return spans

    @cached_property
    def m(self) -> int:
        """The number of effects, of all the terms together."""
        return sum(math.prod(term.shape) for term in self.terms.values())

    def only(self, terms: Iterable[int]) -> Layout:
        """The layout of a shorter vector, which has just these terms."""
        return Layout({k: self.terms[k] for k in terms})

    def places(self, terms: Iterable[int]) -> Any:
        """The indices in x of these terms' effects."""
        by_term = [np.arange(self.spans[k].start, self.spans[k].stop) for k in terms]
        return np.concatenate([np.empty(0, np.intp), *by_term])

    def levels(self, x: Any, k: int) -> Any:
        """A view of term k's part of x, (J, q, ...). Writing to it changes x."""
        return x[self.spans[k]].reshape(*self.terms[k].shape, *x.shape[1:])

    def by_level(self, x: Any, k: int) -> Any:
        """The same view with the levels last, (..., q, J), as a `Precision` takes it."""
        further_axes = range(2, x.ndim + 1)
        return self.levels(x, k).transpose(*further_axes, 1, 0)

    def scaled(self, precisions: Precisions, v: Array, *, transposed: bool = False) -> Array:
        """Λ·v, which is x. If `transposed` it is Λᵀ·v, which takes a gradient in x to one in v."""
        x = np.array(v)
        for k in self.terms:
            root = precisions[k].root
            effects = self.by_level(x, k)
            effects[...] = times(root.mT if transposed else root, effects)
        return x

    def precision(self, precisions: Precisions) -> Any:
        """Q = Λ⁻ᵀKΛ⁻¹, the sparse (m, m) prior precision of the effects b."""
        if not self.terms:
            return sparse.csr_array((0, 0))
        by_term = [precisions[k].matrix(term.shape[0]) for k, term in self.terms.items()]
        return sparse.block_diag(by_term, format="csr")


@dataclass(frozen=True, eq=False)
class Products:
    """A symmetric matrix over x, such as the weighted cross-products of the design's columns:

        [ zz    zx ]     [ ZᵀWZ   ZᵀWX ]
        [ zxᵀ   xx ]  =  [ XᵀWZ   XᵀWX ].

    `zz` is sparse, and is for the terms in which a row has only one level. The rest is the dense
    border, which is for any dense terms, such as smooths, and then the coefficients.
    """

    zz: Any
    zx: Array
    xx: Array

    @property
    def sparse_size(self) -> int:
        """How much of x comes before the border."""
        return len(self.zx)

    def __add__(self, other: Products) -> Products:
        return Products(self.zz + other.zz, self.zx + other.zx, self.xx + other.xx)

    def __mul__(self, factor: float) -> Products:
        return Products(self.zz * factor, self.zx * factor, self.xx * factor)

    def __matmul__(self, x: Array) -> Array:
        b = x[: self.sparse_size]
        border = x[self.sparse_size :]
        return np.concatenate([self.zz @ b + self.zx @ border, self.zx.T @ b + self.xx @ border])

    def diagonal(self, offset: int = 0) -> Array:
        """The diagonal, or one `offset` above it. The part that lies in `zx` is given as zeros."""
        return np.concatenate(
            [self.zz.diagonal(offset), np.zeros(offset), self.xx.diagonal(offset)]
        )

    def with_corner(self, added: Array) -> Products:
        """With a square matrix added to the last rows and columns."""
        padded = np.pad(added, (len(self.xx) - len(added), 0))
        return Products(self.zz, self.zx, self.xx + padded)

    def level_blocks(self, layout: Layout, k: int) -> Array:
        """The q × q block on the diagonal for each of term k's levels, (q, q, J)."""
        span = layout.spans[k]
        J, q = layout.terms[k].shape
        blocks = np.empty((q, q, J))
        for offset in range(q):
            band = self.diagonal(offset)
            for a in range(q - offset):
                entries = band[span.start + a : span.stop : q]
                blocks[a, a + offset] = entries
                blocks[a + offset, a] = entries
        return blocks
