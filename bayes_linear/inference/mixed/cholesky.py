"""The blocked Cholesky factor of a mixed model, at many sets of scales at once.

It is the factor of Bates, Mächler, Bolker and Walker (2015). Let the effects be b = Λ·u with
u ~ N(0, K⁻¹), let the coefficients have the prior precision P, and let the rows have the weights
W/σ². Then v, which is u followed by the coefficients, has the posterior precision

    M = [ ΛᵀZᵀWZΛ/σ² + K    ΛᵀZᵀWX/σ²   ] = L·Lᵀ,    L = [ L_Z     0    ]
        [ XᵀWZΛ/σ²          XᵀWX/σ² + P ]                [ R_ZXᵀ   R_Xᵀ ].

L gives the mode by two substitutions, the determinant by its diagonal, and a draw as L⁻ᵀ of
standard normals. x is v with b in place of u, and A is the rows' cross-products over x.

The terms of a nest are eliminated one at a time, from the innermost out. With H a term's block on
the diagonal of A, C the rest of its rows, and A′ the part of A that comes after it,

    RᵀR = ΛᵀHΛ/σ² + K,    B = R⁻ᵀΛᵀC/σ,    A′ ← A′ − BᵀB.

Rᵀ is the term's block on the diagonal of L, and comes from `level_factors.py`. What is left at the
end is the dense corner, which has any crossed terms, any dense terms and the coefficients. It is
scaled by its own Λ/σ, gets its priors, and goes to LAPACK. B is never kept: substitution works it
out again from R and C.

For example, take y ~ 1 + (1 | g) with σ = 1, a flat prior, an sd τ, and nⱼ rows in level j. Then
H = C = nⱼ, so R = √(τ²nⱼ + 1) and B = τnⱼ/R. The corner is Σ nⱼ − Σ B² = Σ nⱼ/(τ²nⱼ + 1), which is
the precision of the intercept with the levels' effects integrated out.

Λ, K and σ may have leading axes, with an entry for each set of scales.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.blocks import (
    FEW_CROSSED,
    Batch,
    Blocks,
    TooCrossed,
    whole_blocks,
)
from bayes_linear.inference.mixed.layout import Layout, Precisions, Products
from bayes_linear.inference.mixed.level_factors import ChainFactor, LevelFactor, factorise, times
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.model.terms.precision import Precision

_PROBES_AT_ONCE = 2**22  # numbers, which take 32 MB
# For conjugate gradients. Their callers want only an approximation, so running out is no error.
_CG_TOLERANCE = 1e-7
_CG_STEPS = 2000


class Cholesky:
    """L, for these blocks of A and these scales. `prior` is P.

    With crossed terms there must be only one set of scales. Where rounding leaves a set without a
    factor, as it can at absurd scales, that set's results are NaN.
    """

    def __init__(
        self, blocks: Blocks, precisions: Precisions, prior: Any = (), sigma: Any = 1.0
    ) -> None:
        self._blocks = blocks
        self._prior = prior
        self._sigma = np.asarray(sigma)[..., None, None]
        terms = *blocks.nest, *blocks.corner_layout.terms
        self._roots = {k: precisions[k].root / self._sigma for k in terms}  # Λ/σ

        # What is left of A. Each elimination replaces the parts that come after its term.
        self._rows = list(blocks.rows)
        self._across = list(blocks.across)
        self._corner = blocks.corner
        # R, for each term of the nest and each batch of its levels.
        self._factors: list[list[tuple[slice, LevelFactor | ChainFactor]]] = []
        for position, k in enumerate(blocks.nest):
            scaled = replace(precisions[k], root=self._roots[k])
            batches = blocks.batches[position]
            self._factors.append(
                [(batch.levels, self._eliminate(position, batch, scaled)) for batch in batches]
            )
        self._corner_factor = _cholesky_or_nan(self._corner_of_M(precisions))

    def with_precisions(self, precisions: Precisions) -> Cholesky:
        """The factor for the same A, P and σ, and another Λ and K."""
        return Cholesky(self._blocks, precisions, self._prior, self._sigma[..., 0, 0])

    def log_det(self, without: int = 0) -> Any:
        """log|L| = ½·log|M|, or that of the leading block `without` so many last variables."""
        of_nest = sum(R.log_det for batches in self._factors for _, R in batches)
        diagonal = np.diagonal(self._corner_factor, axis1=-2, axis2=-1)
        included = diagonal.shape[-1] - without
        return of_nest + np.log(diagonal[..., :included]).sum(axis=-1)

    def corner(self, d: int) -> Array:
        """The last d rows and columns of L, (..., d, d).

        That is the factor of the last d variables' precision, with all the others integrated out.
        """
        return self._corner_factor[..., -d:, -d:]

    def solve(self, g: Array) -> Array:
        """M⁻¹·g."""
        return self.backward(self.forward(g))

    def forward(self, g: Array) -> Array:
        """L⁻¹·g. The further axes of g are those of the scales, or any if there is one set."""
        blocks = self._blocks
        y = np.array(g, float)
        # Σ BᵀR⁻ᵀg over the nest: what its terms take from the corner's part, before scaling.
        taken = np.zeros((*y.shape[1:], len(blocks.corner_places)))
        for position in range(len(blocks.nest)):
            self._forward_term(position, y, taken)
        taken = self._scale_corner(taken[..., None], transposed=True)[..., 0]
        remainder = np.moveaxis(y[blocks.corner_places], 0, -1) - taken
        solved = _solve_triangular(self._corner_factor, remainder, lower=True)
        y[blocks.corner_places] = np.moveaxis(solved, -1, 0)
        return y

    def backward(self, y: Array) -> Array:
        """L⁻ᵀ·y."""
        v = np.array(y, float)
        self.back_substitute(v)
        return v

    def back_substitute(self, y: Array, *, to_x: bool = False) -> None:
        """Overwrite y with v = L⁻ᵀ·y, or with x = Λ·v. Terms that were left out are not touched."""
        blocks = self._blocks
        y_corner = np.moveaxis(y[blocks.corner_places], 0, -1)
        v_corner = _solve_triangular(self._corner_factor.mT, y_corner, lower=False)
        corner_over_sigma = self._scale_corner(v_corner[..., None])[..., 0]
        result = corner_over_sigma * self._sigma[..., 0] if to_x else v_corner
        y[blocks.corner_places] = np.moveaxis(result, -1, 0)

        effects_over_sigma: dict[int, Array] = {}
        for position in reversed(range(len(blocks.nest))):
            k = blocks.nest[position]
            Cx = self._times_later(position, corner_over_sigma, effects_over_sigma)
            u = blocks.layout.by_level(y, k)
            for levels, R in self._factors[position]:
                remainder = u[..., None, levels] - R.whiten(Cx[..., None, levels])
                u[..., None, levels] = R.backward(remainder)
            if position > 0:  # so that some term is nested in it
                effects_over_sigma[k] = times(self._roots[k], u)
            if to_x:
                u[...] = times(self._roots[k] * self._sigma, u)

    def probes(self, without: int = 0) -> Iterator[Array]:
        """Columns of x, (size, few), such that the squares of a row's η sum to its variance.

        All the columns of Λ·L⁻ᵀ would do, but there is one for each effect. A row meets only one
        level of each term, so for a term of the nest one column can serve all the levels together.
        The variance is conditional on the last `without` variables.
        """
        layout = self._blocks.layout
        places = self._blocks.corner_places
        size = places[-1] + 1
        for k, batches in zip(self._blocks.nest, self._factors, strict=True):
            y = np.zeros((size, layout.terms[k].shape[1]))
            for levels, R in batches:
                layout.by_level(y, k)[..., levels] = R.probes()
            self.back_substitute(y, to_x=True)
            yield y
        integrated = places[: len(places) - without]
        for some_places in itertools.batched(integrated, _PROBES_AT_ONCE // size + 1):
            y = np.zeros((size, len(some_places)))
            y[some_places, range(len(some_places))] = 1
            self.back_substitute(y, to_x=True)
            yield y

    def _eliminate(
        self, position: int, batch: Batch, prior: Precision
    ) -> LevelFactor | ChainFactor:
        """Take BᵀB from all that follows one batch of a term's levels, and give their R."""
        q = prior.root.shape[-1]
        H = self._rows[position][..., :q, batch.levels]
        C = self._rows[position][..., q:, batch.levels] if batch.summary is None else batch.summary
        R = factorise(prior.of_levels(batch.levels), H, batch.period)
        B = R.whiten(C)  # (..., q, columns, J)
        B_crossed = R.whiten_sparse(self._across[position]) if self._across else None

        # The first columns of B are for the next outer term, and the rest line up with its C.
        for later, outer in enumerate(self._blocks.outer[position], position + 1):
            outer_q, _, outer_J = self._rows[later].shape[-3:]
            B_outer = B[..., :outer_q, :]
            BtB = np.einsum("...aij,...akj->...ikj", B_outer, B)
            by_parent = _sum_by_parent(BtB, outer.parent[batch.levels], outer_J)
            self._rows[later] = self._rows[later] - by_parent
            if B_crossed is not None:
                with_crossed = _sparse_by_parent(B_outer, outer.parent, outer_J).T @ B_crossed
                self._across[later] = sparse.csr_array(self._across[later] - with_crossed)
            B = B[..., outer_q:, :]

        # Only the border's columns are left.
        BtB = (B @ B.mT).sum(axis=-3)
        if B_crossed is not None:
            B_border = B.transpose(2, 0, 1).reshape(B_crossed.shape[0], B.shape[1])
            with_border = B_crossed.T @ B_border
            among_crossed = dense(B_crossed.T @ B_crossed)
            BtB = np.block([[among_crossed, with_border], [with_border.T, BtB]])
        self._corner = self._corner - BtB
        return R

    def _corner_of_M(self, precisions: Precisions) -> Array:
        """ΛᵀAΛ/σ² + K + P, for what is left of A once the nest is eliminated."""
        half = self._scale_corner(self._corner, transposed=True)
        M = self._scale_corner(half.mT, transposed=True)
        for k, span in self._blocks.corner_layout.spans.items():
            diagonal, below = precisions[k].bands()
            j = np.arange(span.start, span.stop)
            M[..., j, j] += diagonal
            if np.ndim(below):  # of a series. LAPACK reads only the lower triangle
                M[..., j[1:], j[:-1]] += below[..., 1:]
        d = len(self._prior)
        if d:
            M[..., -d:, -d:] += self._prior
        return M

    def _forward_term(self, position: int, y: Array, taken: Array) -> None:
        """Solve for one term's part of y in place, and pass its share on to all that follows.

        That share is BᵀR⁻ᵀg = Cᵀ·b, where b = (Λ/σ)·R⁻¹R⁻ᵀg.
        """
        blocks = self._blocks
        k = blocks.nest[position]
        rows = self._rows[position]
        y_term = blocks.layout.by_level(y, k)
        u = y_term.copy()
        for levels, R in self._factors[position]:
            solved = R.forward(u[..., None, levels])
            y_term[..., None, levels] = solved
            u[..., None, levels] = R.backward(solved)
        b = times(self._roots[k], u)

        for outer in blocks.outer[position]:
            y_outer = blocks.layout.by_level(y, outer.term)
            by_level = (rows[..., outer.columns, :] * b[..., None, :]).sum(axis=-3)
            by_parent = _sum_by_parent(by_level, outer.parent, y_outer.shape[-1])
            y_outer -= times(self._roots[outer.term].mT, by_parent)
        C_border = rows[..., blocks.border_columns(position), :]
        taken[..., blocks.crossed :] += np.matvec(C_border, b).sum(axis=-2)
        if blocks.crossed:
            b_flat = b.mT.reshape(*b.shape[:-2], -1)
            taken[..., : blocks.crossed] += b_flat @ self._across[position]

    def _times_later(self, position: int, corner: Array, effects: dict[int, Array]) -> Array:
        """A term's C times all that follows it, (..., q, J): the corner, and the outer effects."""
        blocks = self._blocks
        rows = self._rows[position]
        C_border = rows[..., blocks.border_columns(position), :]
        product = np.vecmat(corner[..., None, blocks.crossed :], C_border)
        for outer in blocks.outer[position]:
            of_parents = effects[outer.term][..., None, :, outer.parent]
            product += (rows[..., outer.columns, :] * of_parents).sum(axis=-2)
        if blocks.crossed:
            flat = corner[..., : blocks.crossed] @ self._across[position].T
            product += flat.reshape(product.mT.shape).mT
        return product

    def _scale_corner(self, columns: Array, *, transposed: bool = False) -> Array:
        """Λ/σ, or its transpose, times (..., corner, ·). The coefficients' Λ is the identity."""
        layout = self._blocks.corner_layout
        sets_of_roots = [root.shape[:-2] for root in self._roots.values()]
        sets = np.broadcast_shapes(self._sigma.shape[:-2], *sets_of_roots)
        scaled = columns / np.broadcast_to(self._sigma, (*sets, 1, 1))
        for k, span in layout.spans.items():
            root = self._roots[k][..., None, :, :]
            by_level = columns[..., span, :].reshape(
                *columns.shape[:-2], *layout.terms[k].shape, -1
            )
            product = times(root.mT if transposed else root, by_level)
            scaled[..., span, :] = product.reshape(scaled[..., span, :].shape)
        return scaled


def _sum_by_parent(values: Array, parent: Any, parents: int) -> Array:
    """From (..., J) to (..., parents), by adding up the levels that have the same parent."""
    lines = values.size // len(parent)
    bins = (np.arange(lines)[:, None] * parents + parent).ravel()
    sums = np.bincount(bins, values.ravel(), lines * parents)
    return sums.reshape(*values.shape[:-1], parents)


def _sparse_by_parent(B: Array, parent: Any, parents: int) -> Any:
    """The sparse matrix in which each level's block of B, (q, w, J), is in its parent's columns."""
    q, w, J = B.shape
    one_block_in_each_row = B.transpose(2, 0, 1), parent, np.arange(J + 1)
    return sparse.bsr_array(one_block_in_each_row, shape=(J * q, parents * w)).tocsr()


def _cholesky_or_nan(M: Array) -> Array:
    """The lower factor of each matrix, (..., d, d). One that has none gets NaN."""
    try:
        if M.ndim == 2:
            return linalg.cholesky(M, lower=True, check_finite=False)
        return np.linalg.cholesky(M)
    except np.linalg.LinAlgError:
        if M.ndim == 2:
            return np.full_like(M, np.nan)
        return np.array([_cholesky_or_nan(one) for one in M])


def _solve_triangular(triangle: Array, g: Array, *, lower: bool) -> Array:
    """triangle⁻¹·g, along the last axis of g."""
    if triangle.ndim > 2:  # NumPy loops over many small matrices in compiled code
        return np.linalg.solve(triangle, g[..., None])[..., 0]
    return linalg.solve_triangular(triangle, g.T, lower=lower, check_finite=False).T


def solve(layout: Layout, A: Products, precisions: Precisions, g: Array) -> Array:
    """(A + Q)⁻¹·g, where Q = Λ⁻ᵀKΛ⁻¹ is the prior precision of b, and g is (size,) or (size, S).

    It is Λ·M⁻¹·Λᵀg where the factor is quick to make. Otherwise it is found only roughly.
    """
    try:
        blocks = whole_blocks(layout, A, FEW_CROSSED)
    except TooCrossed:
        return _by_conjugate_gradients(A, layout.precision(precisions), g)
    v = Cholesky(blocks, precisions).solve(layout.scaled(precisions, g, transposed=True))
    return layout.scaled(precisions, v)


def _by_conjugate_gradients(A: Products, Q: Any, g: Array) -> Array:
    """With the diagonal as the preconditioner."""
    from scipy.sparse.linalg import LinearOperator, cg

    size = len(g)
    Q.resize(size, size)
    matrix = LinearOperator((size, size), lambda x: A @ x + Q @ x, dtype=float)
    preconditioner = sparse.diags_array(1 / (A.diagonal() + Q.diagonal()))
    solutions = [
        cg(matrix, column, M=preconditioner, rtol=_CG_TOLERANCE, maxiter=_CG_STEPS)[0]
        for column in g.reshape(size, -1).T
    ]
    return np.transpose(solutions).reshape(g.shape)
