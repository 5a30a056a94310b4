"""The derivative of the linear predictor η in x, the vector of effects and coefficients.

η is linear in x, so for each of its outputs this is one matrix, [Z, U]. Z is sparse, and has the
columns of the terms in which a row has only one level. U is dense, and has the columns of any
smooths and then those of the coefficients. There are n rows, and x has `size` entries.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.layout import Products
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import scaled_rows

_CACHED = 2**17  # numbers that are worked on at once: 1 MB, about what a core's cache holds


@dataclass(frozen=True, eq=False)
class Jacobian:
    rows: Block  # with centred columns
    Z: list[Any]  # for each output, (n, sparse columns)
    U: Array  # (output, n, dense columns)

    def times(self, x: Array) -> Array:
        """[Z, U]·x, the change that x makes in η, (output, n, ...)."""
        b, border = self._split(x)
        return self.U @ border + [Z @ b for Z in self.Z]

    def pullback(self, score: Array) -> Array:
        """[Z, U]ᵀ·score, which turns a derivative in η into one in x, (size, ...)."""
        by_output = score if len(self.Z) > 1 else score[None]
        in_sparse = sum(Zt @ part for Zt, part in zip(self._Zt, by_output, strict=True))
        in_dense = self._stacked_U.T @ by_output.reshape(-1, *by_output.shape[2:])
        return np.concatenate([in_sparse, in_dense])

    def products(self, weight: Array) -> Products:
        """[Z, U]ᵀ·W·[Z, U], where each row's `weight` is (n,) or (output, output, n)."""
        outputs, n, _ = self.U.shape
        W = weight.reshape(outputs, outputs, n)
        WU = np.einsum("abn,bnd->and", W, self.U) if outputs > 1 else W[0, ..., None] * self.U

        sparse_size = self.Z[0].shape[1]
        zz = sparse.csr_array((sparse_size, sparse_size))
        for a, b in np.ndindex(outputs, outputs):
            if self.Z[a].nnz and self.Z[b].nnz:
                block = self._Zt[a] @ scaled_rows(self.Z[b], W[a, b])
                zz = zz + block if zz.nnz else block  # adding to nothing would copy it
        zx = sum(self._Zt[a] @ WU[a] for a in range(outputs))
        xx = self._stacked_U.T @ WU.reshape(self._stacked_U.shape)
        return Products(zz, np.asarray(zx), xx)

    def covariance(self, root: Array) -> Array:
        """That of each row's η, (output, output, n), if x has the covariance root·rootᵀ."""
        b, border = self._split(root)
        covariance = np.empty((len(self.Z), *self.U.shape[:2]))
        rows_at_once = _CACHED // root.shape[1] + 1
        for start in range(0, len(self.rows), rows_at_once):
            rows = slice(start, start + rows_at_once)
            eta = self.U[:, rows] @ border  # (output, row, column of the root)
            for output, Z in enumerate(self.Z):
                eta[output] += Z[rows] @ b
            covariance[..., rows] = np.einsum("anc,bnc->abn", eta, eta)
        return covariance

    def _split(self, x: Array) -> list[Array]:
        """The parts that Z and U multiply."""
        return np.split(x, [self.Z[0].shape[1]])

    @property
    def _stacked_U(self) -> Array:
        """With the outputs' rows one below another."""
        return self.U.reshape(-1, self.U.shape[-1])

    @cached_property
    def _Zt(self) -> list[Any]:
        return [Z.T.tocsr() for Z in self.Z]
