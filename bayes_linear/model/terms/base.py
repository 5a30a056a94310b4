"""What every term provides. A term is some coefficients with their prior, and their part of η.

In the methods, `scales` is the family's parameters by name, on which a term's prior may depend.
Each is a number, or has an entry for each of S draws.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.model.priors import Distribution, Prior


@dataclass(frozen=True, eq=False, kw_only=True)
class Term(ABC):
    """It adds X[:, columns]·θ[span] to one `output` of η."""

    span: slice
    columns: slice
    output: int = 0

    def matrices(self, rows: Any) -> dict[int, Any]:
        """What its coefficients multiply, (n, coefficients), in each output that they add to."""
        return {self.output: rows.X[:, self.columns]}

    @property
    @abstractmethod
    def priors(self) -> tuple[Distribution, ...]:
        """What `Model.priors` shows for each coefficient."""

    @property
    @abstractmethod
    def independent_priors(self) -> tuple[Prior, ...]:
        """What the solvers take for each coefficient: its prior, or a wide one in its place."""

    @property
    def by_default(self) -> NDArray[np.bool_]:
        """Which coefficients have a prior that the user did not choose."""
        return np.zeros(len(self.priors), bool)

    def widened(self, times: Array | float) -> Self:
        """The term with those priors so many `times` as wide."""
        return self

    @property
    def notes(self) -> tuple[str, ...]:
        """Lines for the printed model."""
        return ()

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: int, scales: Mapping[str, Any]) -> Array:
        """Draws from the prior, (size, coefficients)."""

    @abstractmethod
    def density(self, j: int, x: Array, scales: Mapping[str, Any]) -> Array | None:
        """The marginal prior density of its coefficient j at x, or None if that is improper."""


class JointTerm(Term):
    """Coefficients that share a prior: given its `joint_scales`, they are normal about 0.

    The methods take S draws of those scales, along the first axis, and θ as (S, coefficients).
    The term's `independent_priors` only guide the solvers to where the data point.
    """

    word: ClassVar[str]  # as in "under a horseshoe"
    refusal: ClassVar[str]  # why there is no mode

    @abstractmethod
    def conditional_sd(self, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]) -> Array:
        """Each coefficient's prior sd given the scales, (S, coefficients)."""

    @abstractmethod
    def scores(
        self, theta: Array, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]
    ) -> dict[str, Array]:
        """The derivative of the term's log density in the logarithm of each scale in it."""

    @abstractmethod
    def pymc(self, model: Any, names: Sequence[str], scales: Mapping[str, Any]) -> Any:
        """Add the textbook variables to a PyMC model, and give the coefficients as a vector."""

    @abstractmethod
    def pymc_values(
        self, theta: Array, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]
    ) -> dict[str, Array]:
        """The draws of the variables that `pymc` adds. Those with a second axis are by slope."""
