"""What every term provides."""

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
    """The coefficients in `span`, times the design's `columns`, as a part of η's `output`.

    `scales` is the family's parameters by name, on which a term's prior may depend.
    """

    span: slice
    columns: slice
    output: int = 0

    def matrices(self, rows: Any) -> dict[int, Any]:
        """What its coefficients multiply, for each output that they have a part in."""
        return {self.output: rows.X[:, self.columns]}

    @property
    @abstractmethod
    def priors(self) -> tuple[Distribution, ...]:
        """What `Model.priors` shows for each coefficient."""

    @property
    @abstractmethod
    def independent_priors(self) -> tuple[Prior, ...]:
        """An independent prior for each coefficient: its own, or a wide one in its place."""

    @property
    def by_default(self) -> NDArray[np.bool_]:
        """Which coefficients have a prior that the user did not choose."""
        return np.zeros(len(self.priors), bool)

    def widened(self, times: Array | float) -> Self:
        """With those priors so many `times` as wide."""
        return self

    @property
    def notes(self) -> tuple[str, ...]:
        """Lines for the printed model."""
        return ()

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: int, scales: Mapping[str, Any]) -> Array:
        """(size, coefficients) from the prior. A scale is a number or (size,)."""

    @abstractmethod
    def density(self, j: int, x: Array, scales: Mapping[str, Any]) -> Array | None:
        """The marginal prior density of its `j`th coefficient, or None if that is improper."""


class JointTerm(Term):
    """Coefficients that are independent and normal about 0, given their own `joint_scales`.

    The methods take S draws of each, along the first axis.
    Its `independent_priors` only guide the solvers.
    """

    word: ClassVar[str]  # as in "under a horseshoe"
    refusal: ClassVar[str]  # why there is no mode

    @abstractmethod
    def pymc(self, model: Any, names: Sequence[str], scales: Mapping[str, Any]) -> Any:
        """Add the textbook variables to a PyMC model, and give the coefficients as a vector."""

    @abstractmethod
    def pymc_values(
        self, theta: Array, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]
    ) -> dict[str, Array]:
        """Of the variables that `pymc` adds. Those with a second axis are by slope."""

    @abstractmethod
    def conditional_sd(
        self, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]
    ) -> Array: ...

    @abstractmethod
    def scores(
        self, theta: Array, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]
    ) -> dict[str, Array]:
        """The derivatives of the term's log density in the logarithms of the scales in it."""
