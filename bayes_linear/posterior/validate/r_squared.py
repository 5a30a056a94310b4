"""The Bayesian R² of Gelman, Goodrich, Gabry and Vehtari (2019).

In each of S draws, with μ the rows' expected responses,

    R² = var(μ) / (var(μ) + the variance that is left).

The first variance is over the rows. What is left is the rows' average variance about μ, as the
model has it. Student noise may have none, so there the variance of the residuals y − μ stands in.
"""

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.noise import LocationScale
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import describe, tails
from bayes_linear.posterior.subsets import affordable, each_piece, training_rows


def r2(fitted: FittedModel, interval: float = 0.9) -> pd.Series:
    """Its `mean`, `sd`, `lower` and `upper`."""
    tails(interval)
    family = fitted.problem.family
    if fitted.levels or isinstance(family, Survival):
        what = "Levels" if fitted.levels else "Censored times"
        raise InputError(f"{what} have no variance for r2() to explain. Use score() or loo().")
    rows = training_rows(fitted.problem, "r2()")
    n = fitted.problem.n
    if n <= 1:
        raise InputError("r2() needs more than one row, or weights that add up to more than 1.")
    few = affordable(fitted)
    noise_has_shape = bool(family.parameters.keys() - {family.noise_parameter})
    by_residuals = isinstance(family, LocationScale) and noise_has_shape
    origin = few.at(next(rows.blocks())[:1]).mean()  # sums of squares about it keep their digits

    def sums(block: Block) -> Array:
        """Each is (S,). They are of μ and its square, and then of what is left."""
        at = few.at(block)
        w = block.observations
        mu = at.mean()
        if by_residuals:
            residuals = block.y[:, None] - mu
            left = [w @ residuals, w @ residuals**2]
        else:
            left = [_total_variance(at.variance(), w, len(few.beta))]
        mu -= origin
        return np.array([w @ mu, w @ mu**2, *left])

    def variance(total: Array, squares: Array) -> Array:
        return np.maximum(squares - total**2 / n, 0) / (n - 1)

    sum_of_mu, sum_of_squares, *left = np.asarray(sum(each_piece(rows, sums, few.piece, "R²")))
    explained = variance(sum_of_mu, sum_of_squares)
    unexplained = variance(*left) if by_residuals else left[0] / n
    return describe((explained / (explained + unexplained))[None], ["r2"], interval).iloc[0]


def _total_variance(variances: Array, w: Array, S: int) -> Array:
    """The rows' weighted sum, (S,), of variances that are (rows, S), or the same in every row."""
    return w @ variances if np.ndim(variances) == 2 else np.full(S, w.sum() * variances)
