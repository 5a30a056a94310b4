"""The total log likelihood of the training rows, L = Σ wᵢ·ℓᵢ, and its derivatives.

`likelihood_of` chooses how it is worked out, and its callers need not know:

- Under Gaussian noise with sd σ, the rows' QR triangle gives a small A and b for which
  ‖b − Aθ‖² = Σ wᵢ(yᵢ − ηᵢ)². With n observations, L = −‖b − Aθ‖²/(2σ²) − n·log(√(2π)·σ).
- Otherwise it takes a pass over the rows, wherever they are and whether dense or sparse. At many
  points, and for Newton's method, a family that `SumsRows` takes each piece of them whole.

θ is (d,) for one point, or (S, d) for S points at once. Each scale is then a number or (S,).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol, runtime_checkable

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.passes import add, reduce_rows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation, over_rows, without_rows
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.problem import Effects, Problem, Scales, cached_per_problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.runtime.threads import across_cores

# A sum takes so many points at a time, and as many rows as then stay in the cache.
_SUMMED_POINTS = 16


class RowSum(Protocol):
    def __call__(self, theta: Array, *, value: bool, gradient: bool) -> tuple[Array, Array]:
        """Some rows' part of L, (S,), and its gradient, (S, d), if asked for."""

    def curvature(self, theta: Array) -> Array:
        """Minus that part's second derivative at one θ, (d, d)."""


@runtime_checkable
class SumsRows(Protocol):
    """A family with no parameters, whose rows share much of the work of their likelihoods."""

    def summed(self, rows: Block, X: Array) -> RowSum:
        """Of dense, centred rows, where X is their columns of the main formula."""


def row_sum(problem: Problem, rows: Block) -> RowSum:
    assert isinstance(problem.family, SumsRows)
    rows = problem.centred(rows.dense())
    return problem.family.summed(rows, rows.X[:, problem.coefficients.predictors[0].columns])


@runtime_checkable
class HasGaussianConstant(Protocol):
    """A Gaussian family whose log likelihood has a term that sums of squares cannot give."""

    def gaussian_constant(self, totals: Array) -> float:
        """That term, from the sums of the family's `totals`."""


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """Only `value` takes the effects of latent terms. The rest is for a problem that has none."""

    problem: Problem

    @property
    @abstractmethod
    def size(self) -> int:
        """About how many rows one evaluation reads."""

    @abstractmethod
    def value(self, theta: Array, scales: Scales, effects: Effects = ()) -> Any:
        """L, with all its constants: a number, or (S,)."""

    def value_less_constant(self, theta: Array, scales: Scales) -> Array:
        """At S points, for a sampler, which can do without the dear terms that never change."""
        return self.value(theta, scales)

    @abstractmethod
    def gradient(self, theta: Array, scales: Scales) -> Array:
        """dL/dθ at S points, (S, d)."""

    @abstractmethod
    def parameter_score(self, name: str, theta: Array, scales: Scales) -> Any:
        """The derivative of L in the logarithm of one of the family's parameters."""

    @abstractmethod
    def value_and_gradient(self, theta: Array, scales: Scales) -> tuple[Array, Array]:
        """What a sampler needs at S points, in one pass.

        That is L up to a constant, (S,), and its gradient, (S, d + k), in θ and then in the
        logarithms of the k inferred parameters.
        """


def likelihood_of(problem: Problem) -> Likelihood:
    if is_least_squares(problem) and not problem.latent:
        return _FromTriangle(problem)
    return _FromSums(problem) if isinstance(problem.family, SumsRows) else _FromRows(problem)


class _FromTriangle(Likelihood):
    @property
    def size(self) -> int:
        return self.problem.d

    def value(self, theta: Array, scales: Scales, effects: Effects = ()) -> Any:
        return gaussian_log_likelihood(self.problem, self._squares(theta), scales["sigma"])

    def gradient(self, theta: Array, scales: Scales) -> Array:
        A, b = reduced_rows(self.problem)
        return (b - theta @ A.T) @ A / np.reshape(scales["sigma"], (-1, 1)) ** 2

    def parameter_score(self, name: str, theta: Array, scales: Scales) -> Any:
        return self._squares(theta) / scales["sigma"] ** 2 - self.problem.n

    def value_and_gradient(self, theta: Array, scales: Scales) -> tuple[Array, Array]:
        names = self.problem.inferred_parameters
        in_scales = [self.parameter_score(name, theta, scales) for name in names]
        gradient = np.column_stack([self.gradient(theta, scales), *in_scales])
        return self.value(theta, scales), gradient

    def _squares(self, theta: Array) -> Any:
        A, b = reduced_rows(self.problem)
        return ((b - theta @ A.T) ** 2).sum(axis=-1)


class _FromRows(Likelihood):
    @property
    def size(self) -> int:
        return self.problem.moments.count

    def value(self, theta: Array, scales: Scales, effects: Effects = ()) -> Any:
        return over_rows(self.problem, _total, np.add, theta, scales, "The log density", effects)

    def value_less_constant(self, theta: Array, scales: Scales) -> Array:
        total = over_rows(self.problem, _per_row_terms, np.add, theta, scales, "Sampling")
        return total + per_response_terms(self.problem)(scales)

    def gradient(self, theta: Array, scales: Scales) -> Array:
        return over_rows(self.problem, Evaluation.gradient, np.add, theta, scales)

    def parameter_score(self, name: str, theta: Array, scales: Scales) -> Any:
        score = partial(Evaluation.parameter_score, name=name)
        return over_rows(self.problem, score, np.add, theta, scales)

    def value_and_gradient(self, theta: Array, scales: Scales) -> tuple[Array, Array]:
        value, gradient = over_rows(self.problem, _of_piece, add, theta, scales, "Sampling")
        return value + per_response_terms(self.problem)(scales), gradient


class _FromSums(_FromRows):
    def value(self, theta: Array, scales: Scales, effects: Effects = ()) -> Any:
        if effects or theta.ndim == 1:
            return super().value(theta, scales, effects)
        return self._pass(theta, gradient=False)[0]

    def value_less_constant(self, theta: Array, scales: Scales) -> Array:
        return self.value(theta, scales)

    def value_and_gradient(self, theta: Array, scales: Scales) -> tuple[Array, Array]:
        return self._pass(theta, gradient=True)

    def _pass(self, theta: Array, *, gradient: bool) -> tuple[Array, Array]:
        return over_sums(self.problem, partial(_in_batches, theta, gradient))


def over_sums(problem: Problem, summarise: Callable[[RowSum], tuple[Any, ...]]) -> Any:
    """Apply `summarise` to the `RowSum` of each piece of the rows, and add up the results.

    A `RowSum` takes longer to set up than to evaluate, so those of dense rows in memory are kept.
    """
    rows = problem.require_rows("The log density")
    if rows.in_memory and not rows.sparse:
        return reduce(add, across_cores(summarise, _kept_sums(problem)))
    bare = without_rows(problem)
    return reduce_rows(
        rows, lambda block: summarise(row_sum(bare, block)), add, _SUMMED_POINTS, dense=True
    )


@cached_per_problem
def _kept_sums(problem: Problem) -> list[RowSum]:
    rows = problem.require_rows("The log density")
    return reduce_rows(rows, lambda block: ([row_sum(problem, block)],), add, _SUMMED_POINTS)[0]


def _in_batches(theta: Array, gradient: bool, total: RowSum) -> tuple[Array, Array]:
    few = np.split(theta, range(_SUMMED_POINTS, len(theta), _SUMMED_POINTS))
    values, gradients = zip(*(total(x, value=True, gradient=gradient) for x in few), strict=True)
    return np.concatenate(values), np.concatenate(gradients)


def _per_row_terms(at: Evaluation) -> Any:
    return at.rows.weights @ at.per_row_terms()


def _total(at: Evaluation) -> Any:
    return at.rows.weights @ at.log_likelihood()


def _of_piece(at: Evaluation) -> tuple[Array, Array]:
    """The total of the terms of each row, and the gradient in θ and the parameters' logarithms."""
    in_scales = [at.parameter_score(name) for name in at.problem.inferred_parameters]
    return _per_row_terms(at), np.column_stack([at.gradient(), *in_scales])


@cached_per_problem
def reduced_rows(problem: Problem) -> tuple[Array, Array]:
    """A and b, of at most d + 1 rows, for which ‖b − Aθ‖² = Σ w(y − η)² at every θ."""
    assert problem.triangle is not None and not problem.latent
    return problem.centring.triangle(problem.triangle[:, :-1]), problem.triangle[:, -1]


def gaussian_log_likelihood(problem: Problem, squares: Any, sigma: Any) -> Any:
    """L under Gaussian noise, from the sum of `squares`, Σ w(y − η)²."""
    normalising = problem.n * np.log(np.sqrt(2 * np.pi) * sigma)
    return gaussian_constant(problem) - squares / (2 * sigma**2) - normalising


def gaussian_constant(problem: Problem) -> float:
    """What L has beyond that formula: −Σ log se, where rows have known standard errors."""
    if isinstance(problem.family, HasGaussianConstant):
        return problem.family.gaussian_constant(problem.moments.totals)
    return 0.0


@cached_per_problem
def per_response_terms(problem: Problem) -> Callable[[Scales], Any]:
    """What L has beyond `Evaluation.per_row_terms`, as a function of S sets of scales.

    These terms have no η in them. For counts they are the dear ones, such as log Γ(y + α), and
    they are worked out once for each distinct count, of which there are few.
    """
    family = problem.family
    if not (family.support.discrete and problem.inferred_parameters):
        return lambda scales: 0.0
    distinct = problem.require_rows("Sampling").reduce(_distinct_responses, _distinct_responses)
    bare = without_rows(problem)
    outputs = (len(family.outputs),) if has_several_outputs(family) else ()
    any_eta = np.zeros((*outputs, len(distinct), 1))

    def total(scales: Scales) -> Any:
        at = Evaluation(bare, distinct, any_eta, scales)
        return distinct.weights @ (at.log_likelihood() - at.per_row_terms())

    return total


def _distinct_responses(*blocks: Block) -> Block:
    """A row for each distinct response, with the total weight of the rows that have it."""
    responses = [
        replace(block, X=np.empty((len(block), 0)), offset=np.zeros(len(block)), latent=())
        for block in blocks
    ]
    return Block.join(responses).distinct()
