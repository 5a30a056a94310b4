"""The log likelihood of a problem with no latent terms, made ready for thousands of evaluations.

It is asked for at S points θ, (S, d), at once, each with the logarithms φ, (S, k), of the family's
inferred parameters. Of the family it needs only the score, dℓ/dη, and the log likelihood ℓ: the
derivatives in φ are forward differences, unless the family has a cheaper way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import Operator, as_csr, is_sparse
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.likelihood import likelihood_of, per_response_terms, row_sum
from bayes_linear.model.problem import Problem, Scales

# Values of η in a piece of the rows, so that the family's temporary arrays stay in the cache.
_PIECE = 2**15


@runtime_checkable
class SharesScores(Protocol):
    """A family whose derivatives in η and in its parameters share most of their work."""

    def scores(self, y: Any, eta: Any, **given: Any) -> tuple[Any, dict[str, Any]]:
        """The score; and by name, the derivative in the logarithm of each parameter.

        They are of `Evaluation.per_row_terms`, which for a continuous response is all of ℓ.
        """


@dataclass(frozen=True, eq=False)
class Stencil:
    """The family's parameters at φ, and at the further points that forward differences need."""

    scales: Scales
    stepped: Sequence[Scales]  # in the jth of these, the jth entry of φ is one step further
    steps: Array  # (k,)

    def differentiate(self, f: Callable[[Scales], Any], value: bool) -> tuple[Any, Any]:
        """The gradient of f in φ, (S, k), and its value, (S,).

        The gradient is 0 if φ is empty, and so then is the value unless it is asked for.
        """
        if not self.stepped:
            return 0.0, f(self.scales) if value else 0.0
        here = f(self.scales)
        rises = np.stack([f(scales) - here for scales in self.stepped], axis=-1)
        return rises / self.steps, here


class Evaluated(NamedTuple):
    in_theta: Array  # the gradient, (S, d)
    in_phi: Any  # (S, k)
    value: Any  # (S,), less a constant. It means nothing unless it was asked for


class Likelihood(Protocol):
    def __call__(self, theta: Array, stencil: Stencil, value: bool) -> Evaluated: ...


class TriangleLikelihood:
    """Under Gaussian noise, from the QR triangle. It reads no row, and costs O(d²)."""

    def __init__(self, problem: Problem) -> None:
        self._likelihood = likelihood_of(replace(problem, rows=None))

    def __call__(self, theta: Array, stencil: Stencil, value: bool) -> Evaluated:
        in_phi, total = stencil.differentiate(partial(self._likelihood.value, theta), value)
        return Evaluated(self._likelihood.gradient(theta, stencil.scales), in_phi, total)


class SummedLikelihood:
    """From dense rows in memory, of a family that `SumsRows`."""

    def __init__(self, problem: Problem, rows: Block, chains: float) -> None:
        self._sums = [row_sum(problem, some) for some in rows.split(max(int(_PIECE / chains), 1))]

    def __call__(self, theta: Array, stencil: Stencil, value: bool) -> Evaluated:
        pieces = (total(theta, value=value, gradient=True) for total in self._sums)
        values, gradients = zip(*pieces, strict=True)
        return Evaluated(np.sum(gradients, axis=0), 0.0, sum(values))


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

    def __call__(self, theta: Array, stencil: Stencil, value: bool) -> Evaluated:
        coefficients = theta if self._to_beta is None else self._to_beta.times(theta)
        gradient = np.zeros(theta.shape)
        in_phi, total = stencil.differentiate(self._per_response_terms, value)
        for piece in self._pieces:
            score, its_in_phi, its_total = piece.evaluate(piece.eta(coefficients), stencil, value)
            piece.add_gradient(score, gradient)
            in_phi = in_phi + its_in_phi
            total = total + its_total
        if self._to_beta is None:
            return Evaluated(gradient, in_phi, total)
        in_theta = np.zeros(theta.shape)
        self._to_beta.add_transposed(gradient, in_theta)
        return Evaluated(in_theta, in_phi, total)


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

    def evaluate(self, eta: Array, stencil: Stencil, value: bool) -> tuple[Array, Any, Any]:
        """Each row's score; and of the rows' total, the gradient in φ and the value."""
        family = self._problem.family
        evaluation = Evaluation(self._problem, self._rows, eta, stencil.scales)
        if not (stencil.stepped and isinstance(family, SharesScores)):
            in_phi, total = stencil.differentiate(partial(self._total, eta), value)
            return evaluation.call(family.score), in_phi, total
        score, by_name = evaluation.call(family.scores)
        sums = [self._rows.weights @ by_name[name] for name in self._problem.inferred_parameters]
        return score, np.stack(sums, axis=-1), self._total(eta, stencil.scales) if value else 0.0

    def _total(self, eta: Array, scales: Scales) -> Array:
        """Σ wᵢ·ℓᵢ for each chain, without the terms that depend on the response alone."""
        evaluation = Evaluation(self._problem, self._rows, eta, scales)
        return self._rows.weights @ evaluation.per_row_terms()

    def add_gradient(self, score: Array, gradient: Array) -> None:
        score = score.mT
        if self._weighted:
            score = score * self._rows.weights
        by_output = score if self._several_outputs else [score]
        for output, span, matrix in self._products:
            matrix.add_transposed(by_output[output], gradient[:, span])
