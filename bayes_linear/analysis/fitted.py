"""A problem and its draws together: everything that can be said of a row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.rows import Block
from bayes_linear.draws import Draws
from bayes_linear.problem.problem import Problem

_CELLS = 2**18  # rows × draws worked on at once


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The S draws of all chains in a row. Results are (rows, S), so callers work in pieces."""

    design: Design
    problem: Problem
    draws: Draws

    @cached_property
    def beta(self) -> Array:
        """(S, d)."""
        return self.draws.beta.reshape(-1, self.problem.d)

    @cached_property
    def sigma(self) -> Any:
        """(S,) if it is inferred, else a number or None."""
        return self._scale("sigma", self.problem.sigma)

    @cached_property
    def nu(self) -> Any:
        return self._scale("nu", self.problem.noise.shape)

    @property
    def piece(self) -> int:
        """How many rows to work on at once."""
        return max(_CELLS // len(self.beta), 1)

    def eta(self, X: Array, offset: Array) -> Array:
        return X @ self.beta.T + offset[:, None]

    def mean(self, X: Array, offset: Array) -> Array:
        """The expected response; for a logistic model, the probability of the event."""
        return self.problem.noise.mean(self.eta(X, offset))

    def outcome(self, X: Array, offset: Array, rng: np.random.Generator) -> Array:
        return self.problem.noise.draw(rng, self.eta(X, offset), self.sigma, self.nu)

    def log_likelihood(self, block: Block) -> Array:
        """Of each row, counted once whatever its weight."""
        eta = self.eta(block.X, block.offset)
        return self.problem.noise.log_likelihood(block.y[:, None], eta, self.sigma, self.nu)

    def _scale(self, name: str, given: Any) -> Any:
        return self.draws.scales[name].ravel() if name in self.draws.scales else given
