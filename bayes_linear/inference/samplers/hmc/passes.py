"""Quick passes over the rows of a problem with latent terms, for S points x at once.

All that is asked of the family is its kernel and its score.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.system import System
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import Operator
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.problem import Scales

# Numbers of a piece that stay in the processor's cache: in η, and in its dense columns.
_CACHED, _COLUMNS = 2**16, 2**18
_SMALL, _WIDE = 16, 300  # rows of a level; and levels of a layer


class Passes:
    """`kind` is the type of float in which each row is worked out. The results are doubles."""

    def __init__(self, system: System, rows: Block, chains: float, kind: Any) -> None:
        self._largest = term = next(iter(system.terms.values()))
        order = np.argsort(rows.latent[term.part].codes, kind="stable")
        width = system.problem.d + sum(t.shape[0] for t in system.terms.values() if t.dense)
        size = min(_CACHED / chains, _COLUMNS / width) / len(system.problem.family.outputs)
        parts = np.array_split(order, max(round(len(rows) / max(size, 1000)), 1))
        self._pieces = [_Piece(system, rows[some], chains, kind) for some in parts]

    def __call__(
        self, x: Array, scales: Scales, sets: Sequence[Scales], *, largest_alone: bool = False
    ) -> tuple[Array, Array]:
        """The gradient in x at the `scales`; and at each of the `sets`, the log likelihood of each
        level of the largest term, (S, set, J)."""
        x_bar, totals = np.zeros(x.shape), np.zeros((len(x), len(sets), self._largest.shape[0]))
        for piece in self._pieces:
            eta = piece.eta(x)
            for k, given in enumerate(sets):
                piece.add_log_likelihood(eta, given, totals[:, k])
            piece.add_gradient(eta, scales, x_bar, largest_alone)
        return x_bar, totals


class _Levels:
    """An `order` of some rows, in which values pass between rows and levels without a search.

    The rows of a level are adjacent. But a level costs NumPy as much as fifty rows do, so where
    levels are small, layers come first: each has one more row of every level that has one left.
    """

    def __init__(self, codes: Any) -> None:
        """The `codes` are sorted."""
        levels, starts, counts = np.unique(codes, return_index=True, return_counts=True)
        left = (int((counts > r).sum()) for r in range(_SMALL * (counts.mean() < _SMALL)))
        self._widths = [width for width in left if width >= _WIDE]
        by_size, layers = np.argsort(-counts, kind="stable"), len(self._widths)
        self._levels, starts, counts = levels[by_size], starts[by_size], counts[by_size] - layers
        self._counts = counts[counts > 0]
        self._starts = np.cumsum(self._counts) - self._counts
        rest = (starts[counts > 0] + layers - self._starts).repeat(self._counts)
        firsts = (starts[:width] + r for r, width in enumerate(self._widths))
        self.order = np.concatenate([*firsts, rest + np.arange(len(rest))])

    def spread(self, values: Array, kind: Any) -> Array:
        own = values.take(self._levels, axis=1).astype(kind, copy=False)
        rest = own[:, : len(self._counts)].repeat(self._counts, axis=1)
        return np.hstack([*(own[:, :w] for w in self._widths), rest]) if self._widths else rest

    def add_totals(self, values: Array, out: Array, kind: Any = None) -> None:
        totals, start = np.zeros((len(out), len(self._levels)), values.dtype), 0
        for width in self._widths:
            totals[:, :width] += values[:, start : (start := start + width)]
        totals = totals.astype(float, copy=False)
        if len(self._counts):
            rest = np.add.reduceat(values[:, start:], self._starts, axis=1, dtype=kind)
            totals[:, : len(self._counts)] += rest
        if len(out) > 4:
            out[:, self._levels] += totals
        else:  # for which NumPy has a quicker way
            for line, own in zip(out, totals, strict=True):
                np.add.at(line, self._levels, own)


class _Piece:
    def __init__(self, system: System, rows: Block, chains: float, kind: Any) -> None:
        term, self._problem, self._kind = next(iter(system.terms.values())), system.problem, kind
        self._levels = _Levels(rows.latent[term.part].codes)
        rows = (jacobian := system.jacobian(rows[self._levels.order])).rows
        eta = system.problem.without_latent.eta(rows, system.near.theta)
        self._eta = eta.reshape(-1, len(rows)).astype(kind)
        self._Ut = np.ascontiguousarray(jacobian.U.reshape(eta.size, -1).T, kind)
        self._weights = rows.weights.astype(kind) if (rows.weights != 1).any() else None
        known = {role: x.astype(kind) for role, x in rows.known.items()}
        self._rows = replace(
            rows[np.arange(0)], y=rows.y.astype(kind), known=known
        )  # no more is read

        # The largest term's columns, as the places of their effects in x and any values but 1.
        (J, q), self._output = term.shape, term.output
        self._columns = [
            (slice(a, J * q, q), None if (z == 1).all() else z.astype(kind))
            for a, z in enumerate(() if term.dense else term.centred(rows.latent[term.part]).Z.T)
        ]
        others = sparse.vstack(jacobian.Z, format="csr").astype(kind)
        others.data[others.indices < J * len(self._columns)] = 0
        others.eliminate_zeros()
        self._others = Operator(others, chains) if others.nnz else None

    def eta(self, x: Array) -> Array:
        """With the axes that a family takes, though each chain's rows are adjacent in memory."""
        eta = x[:, -len(self._Ut) :].astype(self._kind) @ self._Ut
        if self._others:
            eta += self._others.times(x)
        eta = eta.reshape(len(x), *self._eta.shape)
        eta += self._eta
        for places, z in self._columns:
            effects = self._levels.spread(x[:, places], self._kind)
            eta[:, self._output] += effects if z is None else effects * z
        return eta.transpose(1, 2, 0) if has_several_outputs(self._problem.family) else eta[:, 0].T

    def add_log_likelihood(self, eta: Array, scales: Scales, totals: Array) -> None:
        each = Evaluation(self._problem, self._rows, eta, scales).per_row_terms()
        self._levels.add_totals(self._weighted(each.T), totals, float)

    def add_gradient(self, eta: Array, scales: Scales, x_bar: Array, largest_alone: bool) -> None:
        score = Evaluation(self._problem, self._rows, eta, scales).call(self._problem.family.score)
        score = self._weighted(score.transpose(2, 0, 1) if score.ndim == 3 else score.T[:, None])
        for places, z in self._columns:
            own = score[:, self._output]
            self._levels.add_totals(own if z is None else own * z, x_bar[:, places])
        if not largest_alone:
            x_bar[:, -len(self._Ut) :] += (flat := score.reshape(len(score), -1)) @ self._Ut.T
            if self._others:
                self._others.add_transposed(flat, x_bar)

    def _weighted(self, values: Array) -> Array:
        return values if self._weights is None else values * self._weights
