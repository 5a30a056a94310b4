"""What Hamiltonian Monte Carlo asks of a posterior.

It is a density over coordinates w, in which it should be nearly N(0, I). A poor choice of w costs
steps, never correctness. Every array has a row for each of S chains.
"""

from dataclasses import dataclass
from typing import Any, Protocol, Self

from bayes_linear.arrays import Array
from bayes_linear.inference.samplers.hmc.mass_matrix import MassMatrix
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.problem import Effects


@dataclass(frozen=True, eq=False)
class State:
    """Where the chains are."""

    w: Array  # (S, size)
    log_density: Array  # (S,), up to a constant
    gradient: Array  # of that in w, (S, size)
    x: Array  # the effects and coefficients that w stands for, as `Collector.add` takes them
    phi: Array  # the scales that it stands for, without bounds, as `ScaleCoordinates` has them

    def restore(self, earlier: "State", chains: Any) -> None:
        """Put the `chains` of a mask back where they were `earlier`, in place."""
        for name, values in vars(self).items():
            values[chains] = getattr(earlier, name)[chains]


class Density(Protocol):
    size: int  # of w
    separate: int  # how many of w, at its start, have moves of their own and are no part of a path
    coordinates: ScaleCoordinates

    def at(self, w: Array, *, value: bool = True) -> State:
        """Without the `value`, which the inner steps of a path do not need, it may be wrong."""

    def first_mass_matrix(self) -> MassMatrix:
        """The one from which tuning starts."""

    def reading(self, rows: Block) -> Self:
        """One chain's posterior on other values of the same rows, in the same coordinates."""

    def unpacked(self, x: Array) -> tuple[Array, Effects]:
        """The θ and the effects of one chain's x."""
