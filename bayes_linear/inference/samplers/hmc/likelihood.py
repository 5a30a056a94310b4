"""The log likelihood of a problem with no latent terms, made ready for thousands of evaluations.

It is asked for at S points θ, (S, d), at once. Each point comes with several sets of the family's
parameters, since derivatives in those are taken by differences. Of the family it needs only the
score, dℓ/dη, and the log likelihood ℓ.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import Operator, as_csr, is_sparse
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.likelihood import likelihood_of, per_response_terms
from bayes_linear.model.problem import Problem, Scales

# Values of η in a piece of the rows, so that the family's temporary arrays stay in the cache.
_PIECE = 2**15


class Likelihood(Protocol):
    def __call__(self, theta: Array, scales: Scales, sets: Sequence[Scales]) -> tuple[Array, Array]:
        """The gradient in θ at the `scales`, (S, d); and the value at each of the `sets`.

        The values are (S, sets), and lack a constant.
        """


class TriangleLikelihood:
    """Under Gaussian noise, from the QR triangle. It reads no row, and costs O(d²)."""

    def __init__(self, problem: Problem) -> None:
        self._likelihood = likelihood_of(replace(problem, rows=None))

    def __call__(self, theta: Array, scales: Scales, sets: Sequence[Scales]) -> tuple[Array, Array]:
        values = np.empty((len(theta), len(sets)))
        for k, given in enumerate(sets):
            values[:, k] = self._likelihood.value(theta, given)
        return self._likelihood.gradient(theta, scales), values


class RowLikelihood:
    """From rows in memory, which are split into pieces to suit so many `chains`.

    Dense rows are centred once, and multiply θ. Centring would fill sparse rows in, so those
    multiply the uncentred coefficients β, which are a sparse matrix times θ.
    """

    def __init__(self, problem: Problem, rows: Block, chains: float) -> None:
        self._per_response_terms = per_response_terms(problem)
        self._to_beta = None
        bare = replace(problem, rows=None, triangle=None)  # which a worker process is sent
        if is_sparse(rows.X):
            self._to_beta = Operator(problem.centring.matrix, chains)
            self._pieces = [_Piece(bare, rows, chains)]  # each piece would cost a pass over β
        else:
            size = max(int(_PIECE / chains / len(problem.family.outputs)), 1)
            self._pieces = [_Piece(bare, bare.centred(some), chains) for some in rows.split(size)]

    def __call__(self, theta: Array, scales: Scales, sets: Sequence[Scales]) -> tuple[Array, Array]:
        coefficients = theta if self._to_beta is None else self._to_beta.times(theta)
        gradient = np.zeros(theta.shape)
        values = np.zeros((len(theta), len(sets)))
        for piece in self._pieces:
            eta = piece.eta(coefficients)
            piece.add_gradient(eta, scales, gradient)
            for k, given in enumerate(sets):
                values[:, k] += piece.total(eta, given)
        for k, given in enumerate(sets):
            values[:, k] += self._per_response_terms(given)
        if self._to_beta is None:
            return gradient, values
        in_theta = np.zeros(theta.shape)
        self._to_beta.add_transposed(gradient, in_theta)
        return in_theta, values


class _Dense:
    """As `Operator`, for a dense matrix M."""

    def __init__(self, M: Array) -> None:
        self._transposed = np.ascontiguousarray(M.T, float)

    def times(self, x: Array) -> Array:
        return x @ self._transposed

    def add_transposed(self, y: Array, out: Array) -> None:
        out += y @ self._transposed.T


class _Piece:
    """Some n rows. Each term adds its matrix times its coefficients to an output of η."""

    def __init__(self, problem: Problem, rows: Block, chains: float) -> None:
        self._problem = problem
        self._several_outputs = has_several_outputs(problem.family)
        self._offset = np.zeros((len(problem.family.outputs), 1, len(rows)))
        self._offset[0] = rows.offset
        self._products: list[tuple[int, slice, Any]] = []
        for term in problem.terms:
            for output, M in term.matrices(rows).items():
                matrix = Operator(as_csr(M), chains) if is_sparse(M) else _Dense(M)
                self._products.append((output, term.span, matrix))
        self._rows = replace(rows, X=np.empty((len(rows), 0)))
        self._weighted = bool((rows.weights != 1).any())

    def eta(self, coefficients: Array) -> Array:
        """(n, S), or (outputs, n, S), as a family takes it.

        In memory each chain's rows are adjacent, so that NumPy's inner loops are long.
        """
        eta = self._offset.repeat(len(coefficients), axis=1)
        for output, span, matrix in self._products:
            eta[output] += matrix.times(coefficients[:, span])
        return eta.mT if self._several_outputs else eta[0].T

    def total(self, eta: Array, scales: Scales) -> Array:
        """Σ wᵢ·ℓᵢ for each chain, without the terms that depend on the response alone."""
        evaluation = Evaluation(self._problem, self._rows, eta, scales)
        return self._rows.weights @ evaluation.per_row_terms()

    def add_gradient(self, eta: Array, scales: Scales, gradient: Array) -> None:
        evaluation = Evaluation(self._problem, self._rows, eta, scales)
        score = evaluation.call(self._problem.family.score).mT
        if self._weighted:
            score = score * self._rows.weights
        by_output = score if self._several_outputs else [score]
        for output, span, matrix in self._products:
            matrix.add_transposed(by_output[output], gradient[:, span])
