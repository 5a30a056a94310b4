"""The independence sampler (Tierney 1994), and the Student-t from which its proposals come.

A proposal x′ is drawn from a density q that does not depend on where the chain is. With the weight
w = p/q, it is accepted with probability min(1, w(x′)/w(x)). So all the proposals can be drawn and
weighed beforehand, in products of matrices, and the chain is then a quick walk through a list.

The chain sticks wherever w is large. It mixes well only if q has heavier tails than p.
"""

from typing import Any

import numpy as np

from bayes_linear.arrays import Array


def walk(log_weights: Array, slack: Array) -> Any:
    """Which point each chain is at after each proposal, (chain, proposal).

    The log weights are (chain, 1 + proposal), since a chain starts at its point 0. A proposal's
    `slack` is a standard exponential, −log U: it is accepted if its log weight falls short of the
    present point's by less. With log weights [0, −1, 2] and slack [0.5, 0.1] the walk is [0, 2].
    """
    bars = log_weights[:, 1:] + slack
    return np.array(list(map(_walk_one_chain, log_weights.tolist(), bars.tolist())))


def _walk_one_chain(log_weights: list[float], bars: list[float]) -> list[int]:
    present, visited = 0, []
    for proposal, bar in enumerate(bars, 1):
        if bar > log_weights[present]:
            present = proposal
        visited.append(present)
    return visited


def student_draws(rng: np.random.Generator, freedom: Array, k: int) -> Array:
    """A standard Student-t point of k dimensions for each of these degrees of freedom."""
    z = rng.standard_normal((*freedom.shape, k))
    return z * np.sqrt(freedom / rng.chisquare(freedom))[..., None]


def student_log_kernel(squares: Array, freedom: Any, k: int) -> Array:
    """Its log density at points of these squared lengths, up to a constant."""
    return -(freedom + k) / 2 * np.log1p(squares / freedom)
