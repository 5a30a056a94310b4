"""The blocked Cholesky factor F of M = ΛᵀAΛ/σ² + K, the precision of v, at many scales at once.

A is the rows' cross-products. The terms of a nest go first: each level of one lies within one level
of the next, so nothing fills in, and the work grows with the levels alone. What is left is a dense
corner: any crossed terms, the dense terms, and the coefficients. Eliminating a term is

    RᵀR = ΛᵀHΛ/σ² + K,    B = R⁻ᵀΛᵀC/σ,    A ← A − BᵀB,

where H is the term's block on A's diagonal, and C the rest of its rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.mixed.level_factors import factorise, times
from bayes_linear.inference.mixed.stack import Precisions, Products, Stack
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.model.terms.precision import Precision

MOST_CROSSED, QUICK = 6000, 1500  # effects in the corner
_MOST_FILL = 5e7  # numbers, where a series meets crossed terms
_PROBES = 2**22  # numbers at a time
_SHORT = 64  # times of a series, up to which a dense inverse is quicker than substitution
_CACHED, _FEWEST_LEVELS = 2**17, 500  # numbers of one set of scales that are worked on at once

type Parents = Mapping[tuple[int, int], Any]  # for an inner term and an outer, each level's level


class TooCrossed(InputError):
    """The dense part of the factor would be too large."""


def nests(stack: Stack, A: Products) -> tuple[list[list[int]], Parents]:
    """As few as cover the sparse terms. One that two crossed ones are nested in belongs to both."""
    order, parents = [k for k, span in stack.spans.items() if span.start < len(A.zx)], {}
    for pair in itertools.combinations(order, 2):
        if (found := _parents(stack, A, *pair)) is not None:
            parents[pair] = found
    chains: list[list[int]] = []
    for place, first in enumerate(order):
        if not any(first in chain for chain in chains):
            chains.append(chain := [first])
            for outer in order[place + 1 :]:
                chain += [outer] * all((inner, outer) in parents for inner in chain)
    return chains or [[]], parents


def _parents(stack: Stack, A: Products, inner: int, outer: int) -> Any:
    """The level of `outer` that each level of `inner` lies in, or None if one lies in several."""
    entries, term = A.zz[stack.spans[inner], stack.spans[outer]].tocoo(), stack.terms[inner]
    own, other = entries.row // term.shape[1], entries.col // stack.terms[outer].shape[1]
    unit = np.cumsum(np.isnan(term.gaps)) - 1  # levels that follow each other go together
    parent = np.zeros(unit[-1] + 1, np.intp)
    parent[unit[own]] = other
    return parent[unit] if np.array_equal(parent[unit[own]], other) else None


class Batch(NamedTuple):
    """Some `levels` of a term that are eliminated together, and follow no others.

    Series that have the same gaps and the same H have a `period`, and share their factor. The
    `summary` is then the C of a few made-up series with the same sums of squares and products.
    """

    levels: slice
    period: int = 0
    summary: Array | None = None


def _batches(rows: Array, gaps: Array, size: int, innermost: bool, summarise: bool) -> list[Batch]:
    starts, found = np.flatnonzero(np.isnan(gaps)), []
    cuts = starts[np.unique(starts // size, return_index=True)[1]].tolist()
    may_share = innermost and len(starts) < len(gaps) and rows.shape[1] > 1
    for some in map(slice, cuts, [*cuts[1:], None]):
        T = _period(gaps[some], rows[0, 0, some]) if may_share else 0
        found.append(Batch(some, T, _summary(rows[0, 1:, some], T) if T and summarise else None))
    return found


def _period(gaps: Array, H: Array) -> int:
    """The length of the chains, if they are short and all alike; or else 0."""
    own = np.array([np.nan_to_num(gaps, nan=-1), H])
    T = int(np.argmax(np.append(own[0, 1:], -1) < 0)) + 1  # the first chain's length
    count, rest = divmod(len(gaps), T)
    alike = count > 1 and not rest and np.allclose(own[:, T:], own[:, :-T], rtol=1e-12, atol=0)
    return T if alike and 1 < T <= _SHORT else 0


def _summary(C: Array, T: int) -> Array:
    by_series = C.reshape(len(C), -1, T).swapaxes(0, 1)
    few = np.linalg.qr(by_series.reshape(len(by_series), -1), "r")
    return few.reshape(len(few), len(C), T).swapaxes(0, 1).reshape(1, len(C), -1)


class Blocks:
    """A in the order of elimination, for a `nest` and any `crossed` terms. Others are left out.

    `rows` has each term's [H, C], (q, ·, J). C is for the levels of later terms that each level
    lies in, and then for A's border. `across` has the rest of C, for the crossed terms.
    """

    def __init__(
        self,
        stack: Stack,
        A: Products,
        nest: Sequence[int],
        parents: Parents,
        crossed: Sequence[int] = (),
        *,
        summarise: bool = True,
    ) -> None:
        self.stack, self.nest, self.border = stack, nest, len(A.xx)
        self.outer = [[(s, parents[k, s]) for s in nest[t + 1 :]] for t, k in enumerate(nest)]
        self.in_corner = stack.only(
            [*crossed, *(k for k, x in stack.spans.items() if x.start >= len(A.zx))]
        )
        c = stack.places(crossed)
        self.places = np.append(c, len(A.zx) + np.arange(len(A.xx)))  # the corner's, in x
        self.corner = (
            np.block([[A.zz[c][:, c].toarray(), A.zx[c]], [A.zx[c].T, A.xx]]) if crossed else A.xx
        )
        self.across = [A.zz[stack.spans[k]][:, c] for k in nest if crossed]
        self.rows, self.batches, index = [], [], np.arange(stack.m)
        for k, outer in zip(nest, self.outer, strict=True):
            own, parts = stack.by_level(index, k), [A.own(stack, k)]
            for s, parent in outer:
                i, j = np.broadcast_arrays(own[:, None], stack.by_level(index, s)[:, parent])
                parts.append(A.zz[i.flatten(), j.flatten()].reshape(i.shape))
            self.rows.append(rows := np.concatenate([*parts, A.zx[own].mT], axis=1))
            size = rows.shape[-1] if crossed else max(_CACHED // rows[..., 0].size, _FEWEST_LEVELS)
            innermost = k == nest[0] and not crossed
            self.batches.append(
                _batches(rows, stack.terms[k].gaps, size, innermost, summarise and not outer)
            )

    @staticmethod
    def whole(stack: Stack, A: Products, most: int = MOST_CROSSED) -> Blocks:
        """With every term."""
        (nest, *_), parents = nests(stack, A)
        crossed = [k for k, x in stack.spans.items() if k not in nest and x.start < len(A.zx)]
        count, linked = len(stack.places(crossed)), [k for k in nest if stack.terms[k].linked]
        if count > most or count * len(stack.places(linked)) > _MOST_FILL * most / MOST_CROSSED:
            raise TooCrossed(
                f"The groups or series are crossed, and beside the largest they have {count:,} "
                "effects, which is too many to factorise. Use sample(), which has no such limit."
            )
        return Blocks(stack, A, nest, parents, crossed)


class Cholesky:
    """`prior` is added to M's last rows and columns. With crossed terms there is one set of scales.

    Where rounding leaves a set without a factor, as it can at absurd scales, its results are NaN.
    """

    def __init__(
        self, blocks: Blocks, precisions: Precisions, prior: Any = (), sigma: Any = 1.0
    ) -> None:
        self._blocks, self._sigma = blocks, np.asarray(sigma)[..., None, None]
        self._prior = prior
        self._roots = {
            k: precisions[k].root / self._sigma for k in (*blocks.nest, *blocks.in_corner.terms)
        }
        self._rows = list(blocks.rows)
        self._across = list(blocks.across)
        self._corner = blocks.corner
        self._factors: list[list[tuple[slice, Any]]] = []
        for t, k in enumerate(blocks.nest):
            own = replace(precisions[k], root=self._roots[k])
            self._factors.append(
                [(x.levels, self._eliminate(t, x, own)) for x in blocks.batches[t]]
            )
        M = self._scaled(self._scaled(self._corner, transposed=True).mT, transposed=True)
        for k, span in blocks.in_corner.spans.items():
            (diagonal, left), j = precisions[k].bands(), np.r_[span]
            M[..., j, j] += diagonal
            M[..., j[1:], j[:-1]] += left[..., 1:] if np.ndim(left) else 0
        if len(prior):
            M[..., -len(prior) :, -len(prior) :] += prior
        self.L = _cholesky(M)  # the corner of F

    def _eliminate(self, t: int, batch: Batch, precision: Precision) -> Any:
        """Some levels of the nest's term t."""
        rows, across, q = self._rows, self._across, precision.root.shape[-1]
        some, period, summary = batch
        factor = factorise(precision.of_levels(some), rows[t][..., :q, some], period)
        B = factor.whiten(rows[t][..., q:, some] if summary is None else summary)
        crossing = factor.whiten_sparse(across[t]) if across else None
        for s, (_, parent) in enumerate(self._blocks.outer[t], t + 1):
            width, J = rows[s].shape[-3], rows[s].shape[-1]
            lost = np.einsum("...aij,...akj->...ikj", B[..., :width, :], B)
            rows[s] = rows[s] - _by_parent(lost, parent[some], J)
            if crossing is not None:
                blocks = B[:, :width].transpose(2, 0, 1), parent, np.arange(len(parent) + 1)
                to_outer = sparse.bsr_array(blocks, shape=(len(parent) * q, J * width))
                across[s] = sparse.csr_array(across[s] - to_outer.tocsr().T @ crossing)
            B = B[..., width:, :]
        lost = (B @ B.mT).sum(axis=-3)
        if crossing is not None:
            side = crossing.T @ B.transpose(2, 0, 1).reshape(crossing.shape[0], B.shape[1])
            lost = np.block([[dense(crossing.T @ crossing), side], [side.T, lost]])
        self._corner = self._corner - lost
        return factor

    def at(self, precisions: Precisions) -> Cholesky:
        return Cholesky(self._blocks, precisions, self._prior, self._sigma[..., 0, 0])

    def probes(self, without: int = 0) -> Iterator[Array]:
        """Columns of x, a few at a time, whose squares sum to the variance of any row's η.

        They are those of F⁻ᵀ, `without` so many last ones. A row has one level of each term, so one
        column serves all the levels of a term in the nest.
        """
        stack, places = self._blocks.stack, self._blocks.places
        size = places[-1] + 1
        for k, batches in zip(self._blocks.nest, self._factors, strict=True):
            y = np.zeros((size, stack.terms[k].shape[1]))
            for some, factor in batches:
                stack.by_level(y, k)[..., some] = factor.probes()
            self.back_substitute(y, to_x=True)
            yield y
        for own in itertools.batched(places[: len(places) - without], _PROBES // size + 1):
            y = np.zeros((size, len(own)))
            y[own, range(len(own))] = 1
            self.back_substitute(y, to_x=True)
            yield y

    def log_det(self, without: int = 0) -> Any:
        """log|F|, or that of its block `without` so many last rows."""
        logs = np.log(np.diagonal(self.L, axis1=-2, axis2=-1))[..., : self.L.shape[-1] - without]
        return sum(x.log_det for batches in self._factors for _, x in batches) + logs.sum(axis=-1)

    def corner(self, d: int) -> Array:
        """The factor of the last d variables' precision, with all the others integrated out."""
        return self.L[..., -d:, -d:]

    def forward(self, v: Array) -> Array:
        """F⁻¹·v. Its further axes are those of the scales, or any if there is one set."""
        blocks, stack, y = self._blocks, self._blocks.stack, np.array(v, float)
        lost = np.zeros((*y.shape[1:], len(blocks.places)))
        for t, k in enumerate(blocks.nest):
            own, root = stack.by_level(y, k), self._roots[k]
            u, start = own.copy(), root.shape[-1]
            for some, factor in self._factors[t]:
                own[..., None, some] = white = factor.forward(u[..., None, some])
                u[..., None, some] = factor.backward(white)
            b = times(root, u)
            for s, parent in blocks.outer[t]:
                outer = stack.by_level(y, s)
                C = self._rows[t][..., start : (start := start + outer.shape[-2]), :]
                each = _by_parent((C * b[..., None, :]).sum(axis=-3), parent, outer.shape[-1])
                outer -= times(self._roots[s].mT, each)
            crossed = lost.shape[-1] - blocks.border
            lost[..., crossed:] += np.matvec(self._rows[t][..., start:, :], b).sum(axis=-2)
            if crossed:
                lost[..., :crossed] += b.mT.reshape(*b.shape[:-2], -1) @ self._across[t]
        own = (
            np.moveaxis(y[blocks.places], 0, -1)
            - self._scaled(lost[..., None], transposed=True)[..., 0]
        )
        y[blocks.places] = np.moveaxis(_solve(self.L, own, lower=True), -1, 0)
        return y

    def backward(self, y: Array) -> Array:
        """F⁻ᵀ·y."""
        self.back_substitute(v := np.array(y, float))
        return v

    def back_substitute(self, y: Array, *, to_x: bool = False) -> None:
        """Overwrite y with v = F⁻ᵀ·y, or with its x. Terms that were left out are not touched."""
        blocks, stack = self._blocks, self._blocks.stack
        v = _solve(self.L.mT, np.moveaxis(y[blocks.places], 0, -1), lower=False)
        later, crossed = self._scaled(v[..., None])[..., 0], v.shape[-1] - blocks.border  # x/σ
        y[blocks.places] = np.moveaxis(later * self._sigma[..., 0] if to_x else v, -1, 0)
        effects: dict[int, Array] = {}
        for t, k in reversed(list(enumerate(blocks.nest))):
            rows, root, own = self._rows[t], self._roots[k], stack.by_level(y, k)
            start = root.shape[-1]
            Cx = np.vecmat(
                later[..., None, crossed:], rows[..., rows.shape[-2] - blocks.border :, :]
            )
            for s, parent in blocks.outer[t]:
                C = rows[..., start : (start := start + effects[s].shape[-2]), :]
                Cx += (C * effects[s][..., None, :, parent]).sum(axis=-2)
            if crossed:
                Cx += (later[..., :crossed] @ self._across[t].T).reshape(Cx.mT.shape).mT
            for some, factor in self._factors[t]:
                white = own[..., None, some] - factor.whiten(Cx[..., None, some])
                own[..., None, some] = factor.backward(white)
            if t:
                effects[k] = times(root, own)
            if to_x:
                own[...] = times(root * self._sigma, own)

    def solve(self, v: Array) -> Array:
        """M⁻¹·v."""
        return self.backward(self.forward(v))

    def _scaled(self, values: Array, *, transposed: bool = False) -> Array:
        """Λ/σ times columns that run over the corner."""
        stack = self._blocks.in_corner
        sets = np.broadcast_shapes(
            self._sigma.shape[:-2], *(x.shape[:-2] for x in self._roots.values())
        )
        found = values / np.broadcast_to(self._sigma, (*sets, 1, 1))
        for k, span in stack.spans.items():
            root, own = self._roots[k][..., None, :, :], values[..., span, :]
            own = own.reshape(*own.shape[:-2], *stack.terms[k].shape, -1)
            found[..., span, :] = times(root.mT if transposed else root, own).reshape(
                found[..., span, :].shape
            )
        return found


def _by_parent(values: Array, parent: Any, count: int) -> Array:
    lines = values.size // len(parent)
    places = (np.arange(lines)[:, None] * count + parent).ravel()
    return np.bincount(places, values.ravel(), lines * count).reshape(*values.shape[:-1], count)


def _cholesky(M: Array) -> Array:
    try:
        return (
            np.linalg.cholesky(M)
            if M.ndim > 2
            else linalg.cholesky(M, lower=True, check_finite=False)
        )
    except np.linalg.LinAlgError:
        return np.array(list(map(_cholesky, M))) if M.ndim > 2 else np.nan * M


def _solve(T: Array, v: Array, *, lower: bool) -> Array:
    """T⁻¹·v along the last axis, for triangular T."""
    if T.ndim > 2:
        return np.linalg.solve(T, v[..., None])[..., 0]
    return linalg.solve_triangular(T, v.T, lower=lower, check_finite=False).T


def solve(stack: Stack, A: Products, precisions: Precisions, g: Array) -> Array:
    """(A + Q)⁻¹·g: by the factor where that is quick, or else roughly, by conjugate gradients."""
    from scipy.sparse.linalg import LinearOperator, cg

    try:
        factor = Cholesky(Blocks.whole(stack, A, QUICK), precisions)
        return stack.scaled(precisions, factor.solve(stack.scaled(precisions, g, transposed=True)))
    except TooCrossed:
        (Q := stack.precision(precisions)).resize(len(g), len(g))
        whole = LinearOperator(Q.shape, lambda x: A @ x + Q @ x, dtype=float)
        scaling = sparse.diags_array(1 / (np.append(A.zz.diagonal(), np.diag(A.xx)) + Q.diagonal()))
        found = [
            cg(whole, side, M=scaling, rtol=1e-7, maxiter=2000)[0]
            for side in g.reshape(len(g), -1).T
        ]
        return np.transpose(found).reshape(g.shape)
