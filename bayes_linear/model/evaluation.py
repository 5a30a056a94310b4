"""A problem's family, evaluated on some rows at their linear predictor η.

Row i has the log likelihood ℓᵢ and the weight wᵢ, which counts it so many times. Its score is
dℓᵢ/dη. A result is (n,) for n rows, or (n, S) where η has S draws. A family with several outputs
has one more axis in front of η and of the score, and two in front of a second derivative.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.base import Family, has_several_outputs, of_output
from bayes_linear.model.problem import Effects, Problem, Scales, cached_per_problem


@runtime_checkable
class SplitsLikelihood(Protocol):
    """A family whose log likelihood has dear terms with no η in them, such as log y!."""

    def log_likelihood_in_eta(self, y: Any, eta: Any, **given: Any) -> Any:
        """The log likelihood without those terms."""


@runtime_checkable
class HasCurvature(Protocol):
    """A family whose `derivatives` give a positive stand-in for a curvature of either sign."""

    def curvature(self, y: Any, eta: Any, **given: Any) -> Any:
        """−d²ℓ/dη² exactly.

        Laplace's method always takes it. Newton's does wherever its sum over the rows is positive.
        """


@runtime_checkable
class SharesWork(Protocol):
    """A family most of whose work depends on η alone, and so serves all its parameters' values."""

    def score_and_terms(
        self, y: Any, eta: Any, sets: Sequence[Scales], **given: Any
    ) -> tuple[Any, list[Any]]:
        """As `Evaluation.score_and_terms`. The terms are doubles, whatever η is."""


def log_likelihood_in_eta(family: Family) -> Callable[..., Any]:
    """The family's cheapest function of (y, η) that changes with η as its log likelihood does."""
    if isinstance(family, SplitsLikelihood):
        return family.log_likelihood_in_eta
    return family.log_likelihood


@dataclass(frozen=True, eq=False)
class Evaluation:
    problem: Problem
    rows: Block
    eta: Array
    scales: Scales

    def column(self, values: Array) -> Array:
        """One value for each row, (n,), as (n, 1) if η has an axis of draws."""
        axes_without_draws = 2 if has_several_outputs(self.problem.family) else 1
        return values[:, None] if self.eta.ndim > axes_without_draws else values

    @property
    def given(self) -> dict[str, Any]:
        """The family's keyword arguments: its parameters, and what is known of each row."""
        known = {role: self.column(values) for role, values in self.rows.known.items()}
        return {**self.scales, **known}

    @property
    def covariates(self) -> dict[str, Array]:
        """What the mean reads of each row beside η."""
        roles = self.problem.family.support.covariates
        return {role: self.column(self.rows.known[role]) for role in roles}

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call one of the family's methods that take y and η first."""
        return method(self.column(self.rows.y), self.eta, *arguments, **self.given)

    def moved(self, step: Array, output: int = 0) -> Self:
        """With `step` added to one output of η, which is broadcast to its shape."""
        family = self.problem.family
        shape = (len(self.eta), *step.shape) if has_several_outputs(family) else step.shape
        eta = np.array(np.broadcast_to(self.eta, shape))
        of_output(family, eta, output)[...] += step
        return replace(self, eta=eta)

    # Of each row, counted once whatever its weight.

    def log_likelihood(self) -> Array:
        return self.call(self.problem.family.log_likelihood)

    def log_likelihood_in_eta(self) -> Array:
        """ℓ without any terms that have no η in them. It serves where the scales stay fixed."""
        return self.call(log_likelihood_in_eta(self.problem.family))

    def per_row_terms(self) -> Array:
        """The terms of ℓ that a sampler must work out on every row.

        With `likelihood.per_response_terms` they make up ℓ, but for a constant.
        """
        if self.problem.inferred_parameters and not self.problem.family.support.discrete:
            return self.log_likelihood()
        return self.log_likelihood_in_eta()

    def score_and_terms(self, sets: Sequence[Scales]) -> tuple[Array, list[Array]]:
        """For a sampler: the score, and `per_row_terms` at each of some sets of the parameters."""
        family = self.problem.family
        if isinstance(family, SharesWork):
            return self.call(family.score_and_terms, sets)
        terms = [Evaluation(self.problem, self.rows, self.eta, x).per_row_terms() for x in sets]
        return self.call(family.score), terms

    def mean(self) -> Array:
        return self.problem.family.mean(self.eta, **self.scales, **self.covariates)

    def variance(self) -> Array:
        return self.problem.family.variance(self.eta, **self.given)

    def draw(self, rng: np.random.Generator) -> Array:
        return self.problem.family.draw(rng, self.eta, **self.given)

    # Of each row, times its weight.

    def score(self) -> Array:
        return self._weighted(self.call(self.problem.family.score))

    def derivatives(self) -> tuple[Array, Array]:
        """The score, and the row's weight in a step of reweighted least squares."""
        score, weight = self.call(self.problem.family.derivatives)
        return self._weighted(score), self._weighted(weight)

    def information(self) -> Array:
        """The information about η, which is never negative."""
        return self._weighted(self.call(self.problem.family.information))

    def curvature(self) -> Array:
        """What Laplace's method weighs the rows by."""
        family = self.problem.family
        if isinstance(family, HasCurvature):
            return self._weighted(self.call(family.curvature))
        return self.information()

    def _weighted(self, values: Array) -> Array:
        return self.column(self.rows.weights) * values

    # Of the rows' total, Σ wᵢ·ℓᵢ.

    def gradient(self) -> Array:
        """The gradient in the coefficients, (d,) or (S, d)."""
        return self.pullback(self.score())

    def pullback(self, score: Array) -> Array:
        """Xᵀ·score, which turns a derivative in each row's η into one in the coefficients."""
        by_output = score if has_several_outputs(self.problem.family) else [score]
        by_term = [
            sum(by_output[output].T @ X for output, X in term.matrices(self.rows).items())
            for term in self.problem.terms
        ]
        return np.concatenate(by_term, axis=-1)

    def parameter_score(self, name: str) -> Any:
        """The derivative in the logarithm of one of the family's parameters: a number, or (S,)."""
        method = functools.partial(self.problem.family.parameter_score, name)
        return self.rows.weights @ self.call(method)


def evaluate(
    problem: Problem, rows: Block, coefficients: Array, scales: Scales, effects: Effects = ()
) -> Evaluation:
    """At β on rows as they are, or at θ on centred ones. The coefficients are (d,) or (S, d)."""
    eta = problem.eta(rows, coefficients, effects)
    baseline = problem.coefficients.baseline
    if baseline:  # whose coefficients the family needs for a draw or a survival curve
        scales = {**scales, "coefficients": coefficients[..., baseline.start :].T}
    return Evaluation(problem, rows, eta, scales)


def over_rows[T](
    problem: Problem,
    summarise: Callable[[Evaluation], T],
    merge: Callable[..., Any],
    theta: Array,
    scales: Scales,
    purpose: str = "Fitting",
    effects: Effects = (),
    *,
    dense: bool = False,
) -> T:
    """Evaluate the centred training rows at θ piece by piece, and merge the pieces' summaries.

    The rows may be in memory, in files or on a cluster. The X of a piece may be sparse, and then
    serves only for products, unless `summarise` asks for it to be `dense`.
    """
    bare = without_rows(problem)

    def summarise_piece(block: Block) -> T:
        return summarise(evaluate(bare, bare.centred(block), theta, scales, effects))

    # About how many numbers a row makes: η for each draw, or at one point a matrix of weights.
    outputs = len(problem.family.outputs)
    baseline = problem.coefficients.baseline
    per_output = theta.size // problem.d if theta.ndim > 1 else outputs
    width = outputs * (per_output + len(baseline))
    dense = dense or problem.centring.mixing is not None or bool(baseline)
    return reduce_rows(problem.require_rows(purpose), summarise_piece, merge, width, dense=dense)


@cached_per_problem
def without_rows(problem: Problem) -> Problem:
    """All that has to travel to a cluster."""
    return replace(problem, rows=None, triangle=None)
