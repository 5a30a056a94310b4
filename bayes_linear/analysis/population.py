"""The expected response of a row, averaged over the population of every group's levels.

Given a draw, a row's effects add N(0, v) to η, where v = Σ zᵀ·Cov·z over the terms. So the average
is an integral in one dimension, and no level is simulated.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.arrays import Array
from bayes_linear.design.rows import Block

NODES = 16  # about how many an integral takes
_MOST_NODES = 4000


def population_mean(fitted: FittedModel, rows: Block, step: Block | None = None) -> Array:
    """(rows, S), or (level, rows, S): E mean(η + √v·z), or its derivative along `step`."""
    at, v = fitted.pooled.at(replace(rows, groups=())), _covariance(fitted, rows, rows)
    if step is not None:
        along = fitted.pooled.at(replace(step, groups=()))
        dv = 2 * _covariance(fitted, rows, step)
    total: Any = 0.0
    for weight, shift, slope in _rule(v, at.growth):
        moved = at.moved(shift)
        total += weight * (
            moved.mean() if step is None else moved.mean_change(along.moved(slope * dv).eta)
        )
    return total


def _covariance(fitted: FittedModel, rows: Block, others: Block) -> Array:
    """(rows, S): of what a level's effects add to η, for each row's Z here and in `others`."""
    total = np.zeros((len(rows), len(fitted.beta)))
    for root, (_, Z), (_, other) in zip(fitted.roots, rows.groups, others.groups, strict=True):
        pairs = (Z[:, :, None] * other[:, None, :]).reshape(len(Z), -1)
        total += pairs @ (root @ root.mT).reshape(len(root), -1).T
    return total


def _rule(v: Array, growth: float | None) -> Iterator[tuple[float, Array, Any]]:
    """Weights, the shifts of η at which to take the mean, and the shifts' derivatives in v."""
    if growth is not None:  # E exp(k·√v·z) = exp(k·(k·v/2))
        yield 1.0, growth * v / 2, growth / 2
        return
    sd = np.sqrt(v.clip(0))
    half_inverse = 0.5 / np.where(sd > 0, sd, np.inf)
    for z, weight in zip(*_gauss_hermite(min(int(6 + 8 * v.max()), _MOST_NODES)), strict=True):
        yield weight, z * sd, z * half_inverse


@cache
def _gauss_hermite(count: int) -> tuple[Array, Array]:
    """The wider the normal, the more nodes a link's bend needs. Most of those carry no weight."""
    nodes, weights = special.roots_hermitenorm(count)
    kept = np.abs(nodes) < 7.5
    return nodes[kept], weights[kept] / weights[kept].sum()
