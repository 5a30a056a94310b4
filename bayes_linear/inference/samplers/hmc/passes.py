"""Quick passes over the rows of a problem with latent terms, for S points x at once.

x has the effects and the whitened coefficients, as a `System` lays them out. η is linear in it:

    η = η₀ + (the largest term's effects, by level) + Z·x + U·x.

U is dense, with the columns of the smooths and the coefficients, and Z is sparse, with those of the
other groups. The rows are sorted by the levels of the largest term, the one with most levels. So
its effects reach the rows by repeating each, and sums by level are sums of adjacent rows. Levels of
one size lie together, since a processor is several times quicker over loops that are all as long.

Of the family a pass needs only the score, dℓ/dη, and the log likelihood ℓ, which it gets together.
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

# A piece of the rows is to stay in the processor's cache. So it has at most so many values of η,
# and so many numbers in U; but at least so many rows, or the time would go to Python.
_PIECE_ETA, _PIECE_COLUMNS, _FEWEST_ROWS = 2**16, 2**18, 1000
_FEW_CHAINS = 4  # up to which scattered sums and long products are quicker one chain at a time
_SHORT_RUN = 12  # rows, on average, below which a sparse product sums them quicker than NumPy does


class Passes:
    """For so many `chains`. Each row is worked out in floats of `dtype`, and sums are doubles."""

    def __init__(self, system: System, rows: Block, chains: float, dtype: Any) -> None:
        largest = next(iter(system.terms.values()))
        self.dtype = dtype
        self._levels = largest.shape[0]
        dense_columns = system.problem.d + sum(t.shape[0] for t in system.terms.values() if t.dense)
        size = min(_PIECE_ETA / chains, _PIECE_COLUMNS / dense_columns)
        size = max(size / len(system.problem.family.outputs), _FEWEST_ROWS)
        codes = rows.latent[largest.part].codes
        order = np.lexsort([codes, np.bincount(codes)[codes]])
        pieces = np.array_split(order, max(round(len(rows) / size), 1))
        self._pieces = [_Piece(system, rows[places], chains, dtype) for places in pieces]

    def __call__(
        self, x: Array, scales: Scales, sets: Sequence[Scales], *, largest_alone: bool = False
    ) -> tuple[Array, Array]:
        """The log likelihood's gradient in x at the `scales`, and its value at each of the `sets`.

        The value is by the J levels of the largest term, (S, sets, J). With `largest_alone` the
        gradient is only in that term's effects.
        """
        gradient = np.zeros(x.shape)
        by_level = np.zeros((len(x), len(sets), self._levels))
        for piece in self._pieces:
            score, terms = piece.at(x, scales).score_and_terms(sets)
            for k, by_row in enumerate(terms):
                piece.add_log_likelihood(by_row, by_level[:, k])
            piece.add_gradient(score, gradient, largest_alone)
        return gradient, by_level

    def values(self, x: Array, scales: Scales) -> Array:
        """The log likelihood alone, by level and as one set: (S, 1, J)."""
        by_level = np.zeros((len(x), 1, self._levels))
        for piece in self._pieces:
            piece.add_log_likelihood(piece.at(x, scales).per_row_terms(), by_level[:, 0])
        return by_level


class _Runs:
    """The runs of rows that share a level, from codes in which each level comes in one run."""

    def __init__(self, codes: Any, chains: float) -> None:
        n = len(codes)
        self._starts = np.flatnonzero(np.diff(codes, prepend=-1))
        self._levels = codes[self._starts]
        bounds = np.append(self._starts, n)
        self._counts = np.diff(bounds)
        self._summing = {}  # the (runs, rows) matrix of ones, in each type of float
        if chains <= _FEW_CHAINS and self._counts.mean() < _SHORT_RUN:
            ones = sparse.csr_array((np.ones(n), np.arange(n), bounds))
            self._summing = {np.dtype(x): ones.astype(x) for x in (np.float32, np.float64)}

    def to_rows(self, values: Array, dtype: Any) -> Array:
        """From (S, levels) to (S, rows)."""
        of_runs = values.take(self._levels, axis=1).astype(dtype, copy=False)
        return of_runs.repeat(self._counts, axis=1)

    def add_to_levels(self, values: Array, out: Array, dtype: Any = None) -> None:
        """Sum (S, rows) within levels, in floats of `dtype`, and add that to (S, levels)."""
        if self._summing:
            ones = self._summing[np.dtype(dtype or values.dtype)]
            totals = np.array([ones @ chain for chain in values], float)
        else:
            totals = np.add.reduceat(values, self._starts, axis=1, dtype=dtype).astype(float)
        if len(out) > _FEW_CHAINS:
            out[:, self._levels] += totals
            return
        for chain, chain_totals in zip(out, totals, strict=True):
            np.add.at(chain, self._levels, chain_totals)


class _Piece:
    """Some n rows, sorted by level. The outputs of η are laid end to end in the rows of Z and U."""

    def __init__(self, system: System, rows: Block, chains: float, dtype: Any) -> None:
        largest = next(iter(system.terms.values()))
        jacobian = system.jacobian(rows)
        rows = jacobian.rows  # which are centred
        self._problem = system.problem
        self._dtype = dtype
        self._runs = _Runs(rows.latent[largest.part].codes, chains)

        eta = system.problem.without_latent.eta(rows, system.fixed_fit.theta)
        self._first_eta = eta.reshape(-1, len(rows)).astype(dtype)  # η₀, (outputs, n)
        self._Ut = np.ascontiguousarray(jacobian.U.reshape(eta.size, -1).T, dtype)
        self._dense = slice(-len(self._Ut), None)  # of x

        # For each column of the largest term: the places of its effects in x, and its values, or
        # None for an intercept's ones. A smooth's columns are in U.
        J, q = largest.shape
        self._output = largest.output
        self._columns: list[tuple[slice, Array | None]] = []
        if not largest.dense:
            for a, column in enumerate(largest.centred(rows.latent[largest.part]).Z.T):
                values = None if (column == 1).all() else column.astype(dtype)
                self._columns.append((slice(a, J * q, q), values))
        Z = sparse.vstack(jacobian.Z, format="csr").astype(dtype)
        Z.data[Z.indices < J * len(self._columns)] = 0
        Z.eliminate_zeros()
        self._Z = Operator(Z, chains) if Z.nnz else None

        # The family reads no more of the rows than these.
        known = {role: values.astype(dtype) for role, values in rows.known.items()}
        self._rows = replace(rows[np.arange(0)], y=rows.y.astype(dtype), known=known)
        self._weights = rows.weights.astype(dtype) if (rows.weights != 1).any() else None

    def eta(self, x: Array) -> Array:
        """(n, S), or (outputs, n, S), as a family takes it.

        In memory each chain's rows are adjacent, so that NumPy's inner loops are long.
        """
        eta = x[:, self._dense].astype(self._dtype) @ self._Ut
        if self._Z:
            eta += self._Z.times(x)
        eta = eta.reshape(len(x), *self._first_eta.shape)
        eta += self._first_eta
        for places, column in self._columns:
            effects = self._runs.to_rows(x[:, places], self._dtype)
            eta[:, self._output] += effects if column is None else effects * column
        return eta.transpose(1, 2, 0) if has_several_outputs(self._problem.family) else eta[:, 0].T

    def at(self, x: Array, scales: Scales) -> Evaluation:
        return Evaluation(self._problem, self._rows, self.eta(x), scales)

    def add_log_likelihood(self, by_row: Array, by_level: Array) -> None:
        self._runs.add_to_levels(self._weighted(by_row.T), by_level, float)

    def add_gradient(self, score: Array, gradient: Array, largest_alone: bool) -> None:
        by_chain = score.transpose(2, 0, 1) if score.ndim == 3 else score.T[:, None]
        score = self._weighted(by_chain)  # (S, outputs, n)
        for places, column in self._columns:
            of_output = score[:, self._output]
            in_effect = of_output if column is None else of_output * column
            self._runs.add_to_levels(in_effect, gradient[:, places])
        if largest_alone:
            return
        end_to_end = score.reshape(len(score), -1)
        few = len(score) <= _FEW_CHAINS
        in_dense = np.matvec(self._Ut, end_to_end) if few else end_to_end @ self._Ut.T
        gradient[:, self._dense] += in_dense
        if self._Z:
            self._Z.add_transposed(end_to_end, gradient)

    def _weighted(self, values: Array) -> Array:
        return values if self._weights is None else values * self._weights
