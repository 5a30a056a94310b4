"""What every sampler is told, and how it hands its draws back."""

from dataclasses import dataclass
from typing import Any

from bayes_linear.arguments import require_count, require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.draws import Draws
from bayes_linear.model.problem import Problem


@dataclass(frozen=True)
class Settings:
    """`tune` and `target_accept` left at None are the sampler's to choose."""

    draws: int
    chains: int
    seed: int
    tune: int | None = None
    target_accept: float | None = None

    def __post_init__(self) -> None:
        require_count("draws", self.draws, 1)
        require_count("chains", self.chains, 1)
        require_count("seed", self.seed, 0)
        if self.tune is not None:
            require_count("tune", self.tune, 0)
        accept = self.target_accept
        if accept is not None and not 0 < require_number("target_accept", accept) < 1:
            raise InputError(f"target_accept must be between 0 and 1, not {accept!r}.")

    def collect(
        self,
        problem: Problem,
        theta: Array,
        scales: dict[str, Array],
        stats: dict[str, Any],
        joint_scales: dict[str, Array] | None = None,
    ) -> Draws:
        """`Draws` by chain, from draws that are laid out one chain after another.

        θ is (..., d), and is turned into the reported β. The `stats` are already (chain, draw).
        """
        shape = (self.chains, self.draws)
        joint_scales = joint_scales or {}
        return Draws(
            beta=problem.centring.to_beta(theta).reshape(*shape, problem.d),
            scales={name: values.reshape(shape) for name, values in scales.items()},
            stats=stats,
            joint_scales={k: x.reshape(*shape, *x.shape[1:]) for k, x in joint_scales.items()},
        )
