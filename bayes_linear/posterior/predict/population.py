"""The expected response of a row, averaged over the population of some groups' levels.

Given a draw, a row's effects add N(0, v) to η, where v = Σ zᵀ·Cov·z over the terms. So the average
is an integral in one dimension for each output that has effects, and no level is simulated.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.rows import Block
from bayes_linear.posterior.cubature import gauss_hermite, sobol
from bayes_linear.posterior.fitted import FittedModel

NODES = 16  # about how many an integral takes
_MOST_NODES = 4000


def to_read(fitted: FittedModel, groups: Groups | Choices) -> tuple[Choices, list[int]]:
    """How rows are to be read, and the places of the terms to integrate over.

    A population's rows name no level, and under the identity its effects add nothing to a mean.
    """
    choices = Choices.of(fitted.design.latent, groups, averaged=True)
    if fitted.linear:
        return choices.swapped(population="exclude"), []
    latent = fitted.problem.latent
    among = [k for k in fitted.problem.grouped if choices[latent[k].part] == "population"]
    return choices.swapped(population="new"), among


def population_mean(
    fitted: FittedModel, among: list[int], rows: Block, step: Block | None = None
) -> Array:
    """(rows, S), or (level, rows, S): E mean(η + √v·z), or its derivative along `step`."""
    parts = {fitted.problem.latent[k].part for k in among}
    without = ["exclude" if part in parts else "include" for part in range(len(rows.latent))]
    at, v = fitted.at(rows.regrouped(without)), _covariances(fitted, among, rows, rows)
    if step is not None:
        along, dv = fitted.at(step.regrouped(without)), _covariances(fitted, among, rows, step)
    total: Any = 0.0
    growth = at.growth if set(v) == {0} else None
    for weight, shifts in _product_rule(list(v.values()), growth, at.steepness):
        moved, direction = at, along if step is not None else None
        for output, (shift, slope) in zip(v, shifts, strict=True):
            moved = moved.moved(shift, output)
            direction = direction and direction.moved(2 * slope * dv[output], output)
        total += weight * (moved.mean_change(direction.eta) if direction else moved.mean())
    return total


def _covariances(
    fitted: FittedModel, among: list[int], rows: Block, others: Block
) -> dict[int, Array]:
    """By output, (rows, S): of what the effects add to η, for each row's Z here and in `others`."""
    found: dict[int, Array] = {}
    for k in among:
        term, root = fitted.problem.latent[k], fitted.roots[k]
        Z, other = rows.latent[term.part].Z, others.latent[term.part].Z
        pairs = (Z[:, :, None] * other[:, None, :]).reshape(len(Z), -1)
        found[term.output] = (
            found.get(term.output, 0) + pairs @ (root @ root.mT).reshape(len(root), -1).T
        )
    return found


def _product_rule(
    each: list[Array], growth: float | None, steepness: float
) -> Iterator[tuple[float, Any]]:
    """Weights; and for each variance the shift of η at which to take the mean, and its derivative.

    A grid is too large beyond two outputs, so Sobol's points and their opposites serve.
    """
    if growth is not None:  # E exp(k·√v·z) = exp(k·(k·v/2))
        yield 1.0, [(growth * each[0] / 2, growth / 2)]
        return
    sds = [np.sqrt(v.clip(0)) for v in each]
    half_inverses = [0.5 / np.where(sd > 0, sd, np.inf) for sd in sds]
    counts = tuple(min(int(6 + 8 * steepness**2 * v.max()), _MOST_NODES) for v in each)
    # The wider the normal, the more nodes a link's bend needs.
    grid = len(each) == 1 or (len(each) == 2 and max(counts) < 100)
    points, weights = gauss_hermite(counts) if grid else sobol(len(each))
    for point, weight in zip(points, weights, strict=True):
        yield weight, [(z * sd, z * x) for z, sd, x in zip(point, sds, half_inverses, strict=True)]
