"""How an average over a survey's rows would vary with who was sampled.

An average m = Σ w·μ / Σ w is uncertain twice over: in the model behind each μ, which the draws
carry, and in the rows, which are a sample. To first order, a cluster adds

    a = Σ w·(μ − m) / Σ w    over its rows

to the second error, as it adds its score u to the first. With A and U the deviations of those
totals within their strata, the second has the variance AᵀA, and UᵀA is its covariance with the sum
of the scores. So each draw gets the part of that error which its own coefficients imply, and the
rest at random. For an intercept and its slopes, the two together give the error of R's `svymean`.
"""

from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.sandwich import Scores
from bayes_linear.posterior.subsets import generator
from bayes_linear.runtime.memory import require_memory

_COPIES = 4  # of A, while it is worked on


def sampling_errors(
    fitted: FittedModel, places: Any, cells: Any, weights: Array, values: Array
) -> Array:
    """The second error at each draw, (scenario, cell, level, S).

    The other arguments are of the rows that were averaged: the place of each among the training
    rows, its cell, its weight, and its μ at the posterior mean, (row, scenario, level).
    """
    problem, record = fitted.problem, fitted.draws.correction
    scores = Scores.of(fitted.design, problem, problem.require_rows("An average"))
    clusters = scores.clusters
    _, scenarios, levels = values.shape
    count = int(cells.max()) + 1
    needed = _COPIES * 8 * len(clusters) * count * scenarios * levels
    require_memory(needed, "The sampling error of so many averages", "Ask for fewer at once.")

    cell = cells.astype(np.intp)
    shares = weights / np.bincount(cell, weights)[cell]
    means = np.zeros((count, scenarios, levels))
    np.add.at(means, cell, shares[:, None, None] * values)
    totals = np.zeros((len(clusters), count, scenarios, levels))
    cluster = clusters.of_row[places.astype(np.intp)]
    np.add.at(totals, (cluster, cell), shares[:, None, None] * (values - means[cell]))
    # A has no more independent columns than there are clusters, and only those need be drawn.
    basis, loadings = np.linalg.qr(clusters.deviations(totals.reshape(len(clusters), -1)))

    x = scores.unknowns(fitted)
    shared = basis.T @ scores.deviations(x.mean(axis=0))
    implied = shared @ record["pull"] @ (x - x.mean(axis=0)).T
    left, axes = np.linalg.eigh(np.eye(len(shared)) - shared @ record["inverse"] @ shared.T)
    normals = generator(0).standard_normal((len(left), len(x)))
    normals -= normals.mean(axis=1, keepdims=True)
    rest = axes * np.sqrt(left.clip(0)) @ normals * record["stretch"].ravel()
    errors = loadings.T @ (implied + rest)
    return errors.reshape(count, scenarios, levels, -1).swapaxes(0, 1)
