"""Latent terms' effects in one vector, and symmetric matrices over it.

x has each term's centred effects b, level by level, and then anything else. v is the same with the
effects standardised: b = Λ·u. Both may have further axes after the first.
"""

from __future__ import annotations

import itertools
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

type Precisions = Sequence[Precision]  # by each term's place in the problem


@dataclass(frozen=True, eq=False)
class Stack:
    terms: Mapping[int, LatentTerm]  # by their places in the problem, in the order of x

    @cached_property
    def spans(self) -> dict[int, slice]:
        ends = np.cumsum([0, *(np.prod(term.shape) for term in self.terms.values())]).tolist()
        return dict(
            zip(self.terms, itertools.starmap(slice, itertools.pairwise(ends)), strict=True)
        )

    @cached_property
    def m(self) -> int:
        """The number of effects."""
        return max((span.stop for span in self.spans.values()), default=0)

    def only(self, places: Iterable[int]) -> Stack:
        return Stack({k: self.terms[k] for k in places})

    def places(self, terms: Iterable[int]) -> Any:
        """Those of some terms' effects in x."""
        return np.concatenate([np.empty(0, np.intp), *(np.r_[self.spans[k]] for k in terms)])

    def levels(self, x: Any, k: int) -> Any:
        """A view of one term's part of x: (J, q, ...)."""
        return x[self.spans[k]].reshape(*self.terms[k].shape, *x.shape[1:])

    def by_level(self, x: Any, k: int) -> Any:
        """The same as a `Precision` takes it: (..., q, J)."""
        return self.levels(x, k).transpose(*range(2, x.ndim + 1), 1, 0)

    def scaled(self, precisions: Precisions, v: Array, *, transposed: bool = False) -> Array:
        """Λ·v, which is x. Transposed, it takes a gradient in x to that in v."""
        x = np.array(v)
        for k in self.terms:
            root, own = precisions[k].root, self.by_level(x, k)
            own[...] = times(root.mT if transposed else root, own)
        return x

    def precision(self, precisions: Precisions) -> Any:
        """Q, of the effects as x has them."""
        each = [precisions[k].matrix(term.shape[0]) for k, term in self.terms.items()]
        return sparse.block_diag(each, format="csr") if each else sparse.csr_array((0, 0))


@dataclass(frozen=True, eq=False)
class Products:
    """A symmetric matrix over x. `zz` is sparse, and the rest is its dense border."""

    zz: Any
    zx: Array
    xx: Array

    def __add__(self, other: Products) -> Products:
        return Products(self.zz + other.zz, self.zx + other.zx, self.xx + other.xx)

    def __mul__(self, factor: float) -> Products:
        return Products(self.zz * factor, self.zx * factor, self.xx * factor)

    def __matmul__(self, x: Array) -> Array:
        b, rest = x[: len(self.zx)], x[len(self.zx) :]
        return np.concatenate([self.zz @ b + self.zx @ rest, self.zx.T @ b + self.xx @ rest])

    def with_corner(self, added: Array) -> Products:
        """With a matrix added to the last rows and columns."""
        return Products(self.zz, self.zx, self.xx + np.pad(added, (len(self.xx) - len(added), 0)))

    def own(self, stack: Stack, k: int) -> Array:
        """The blocks on the diagonal for one term's levels, (q, q, J)."""
        span, (J, q) = stack.spans[k], stack.terms[k].shape
        blocks = np.empty((q, q, J))
        for offset in range(q):
            band = np.append(self.zz.diagonal(offset), [*[0] * offset, *self.xx.diagonal(offset)])
            for a in range(q - offset):
                blocks[a, a + offset] = blocks[a + offset, a] = band[span.start + a : span.stop : q]
        return blocks
