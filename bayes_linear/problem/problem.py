"""A model as plain numbers: what every solver, graph and sampler starts from."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.passes import reduce_rows
from bayes_linear.design.rows import Rows
from bayes_linear.errors import InputError
from bayes_linear.noise import Bernoulli, GaussianNoise, Noise
from bayes_linear.priors import ScalePrior, TermPriors
from bayes_linear.problem.moments import Moments

HELD_NU = 4.0  # with ν and σ both free the density is unbounded, so modes are found at this ν


@dataclass(frozen=True, eq=False)
class Problem:
    """y ~ noise(η, σ), with η = offset + (X − centre)·θ and independent priors on θ.

    θ is the vector that the priors are written on. It equals the reported β except in its first
    element when predictors are centred: that is then the prediction at `centre`.
    """

    terms: tuple[str, ...]
    has_intercept: bool
    priors: TermPriors
    centre: Array  # (d,), zero for the intercept and wherever nothing is centred
    noise: Noise
    sigma: float | ScalePrior | None  # known, inferred, or absent as in a logistic model
    moments: Moments
    factor: Array | None  # of √w·[X, y − offset], for linear models
    rows: Rows | None  # None once discarded

    @property
    def d(self) -> int:
        return len(self.terms)

    @property
    def n(self) -> float:
        """The number of rows, counted by their weights."""
        return self.moments.n

    @property
    def logistic(self) -> bool:
        return isinstance(self.noise, Bernoulli)

    @property
    def reducible(self) -> bool:
        """Whether the likelihood needs only `reduced`, and not the rows."""
        return isinstance(self.noise, GaussianNoise)

    @property
    def kinked(self) -> bool:
        return self.noise.kinked or bool(self.priors.kink.any())

    @property
    def held_nu(self) -> float | None:
        """The ν at which modes are found."""
        return HELD_NU if isinstance(self.noise.shape, ScalePrior) else self.noise.shape

    @property
    def inferred(self) -> dict[str, ScalePrior]:
        """The priors of `sigma` and `nu`, where they are inferred."""
        given = {"sigma": self.sigma, "nu": self.noise.shape}
        return {name: prior for name, prior in given.items() if isinstance(prior, ScalePrior)}

    @cached_property
    def reduced(self) -> tuple[Array, Array]:
        """(A, b), of at most d + 1 rows, with ‖b − Aθ‖² = Σw(y − η)² for every θ."""
        assert self.factor is not None
        A = self.factor[:, :-1]
        return A - np.outer(A[:, 0], self.centre), self.factor[:, -1]

    def to_beta(self, theta: Array) -> Array:
        beta = np.array(theta)
        beta[..., 0] -= theta @ self.centre
        return beta

    def to_theta(self, beta: Array) -> Array:
        theta = np.array(beta)
        theta[..., 0] += beta @ self.centre
        return theta

    def require_rows(self, purpose: str) -> Rows:
        if self.rows is None:
            raise InputError(
                f"{purpose} needs the training rows, which this model no longer holds. "
                "Pass them all, old and new, as `data`."
            )
        return self.rows

    def log_likelihood(self, theta: Array, sigma: Any = None, nu: Any = None) -> Any:
        """The total over rows, for θ of shape (..., d) and σ and ν of shape (...)."""
        if self.reducible:
            A, b = self.reduced
            squares = ((b - theta @ A.T) ** 2).sum(axis=-1)
            return -squares / (2 * sigma**2) - self.n * np.log(np.sqrt(2 * np.pi) * sigma)
        noise, centre = self.noise, self.centre
        sigma, nu = (None if x is None else np.asarray(x)[..., None] for x in (sigma, nu))

        def total(block: Any) -> Any:
            eta = theta @ (block.X - centre).T + block.offset
            return noise.log_likelihood(block.y, eta, sigma, nu) @ block.weights

        rows = self.require_rows("The log density")
        return reduce_rows(rows, total, np.add, width=theta.size // self.d)

    def log_prior(self, theta: Array, sigma: Any = None) -> Any:
        """Of θ, and of σ if it is inferred. A held ν's prior is no part of it."""
        on_sigma = self.sigma.log_density(sigma) if isinstance(self.sigma, ScalePrior) else 0.0
        return self.priors.log_density(theta) + on_sigma

    def log_density(self, theta: Array, sigma: Any = None) -> Any:
        """The log of likelihood × prior, with no Jacobian: what a mode maximises."""
        return self.log_likelihood(theta, sigma, self.held_nu) + self.log_prior(theta, sigma)


def remembered[T](compute: Callable[[Problem], T]) -> Callable[[Problem], T]:
    """Compute once for each problem. The result must not refer to the problem."""
    results: WeakKeyDictionary[Problem, T] = WeakKeyDictionary()

    @functools.wraps(compute)
    def recall(problem: Problem) -> T:
        if problem not in results:
            results[problem] = compute(problem)
        return results[problem]

    return recall
