"""Finding predictors that separate the two classes of a logistic model."""

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.design.passes import add, reduce_rows
from bayes_linear.design.rows import Block
from bayes_linear.problem.problem import Problem
from bayes_linear.problem.qr import equilibrated
from bayes_linear.solvers.newton import Expansion

_BATCH = 500  # rows added to the linear programme at a time
_SLACK = 1e-7


def certainly_overlaps(problem: Problem, near_mode: Expansion) -> bool:
    """A proof, in one cheap pass, that no direction separates the classes.

    They overlap if and only if positive weights a exist with Σ aᵢ·(2yᵢ − 1)·xᵢ = 0. The residuals
    |y − p| after a linearised, unpenalised Newton step sum to zero in that way, and they are
    positive as long as the step moves no logit by as much as 1.
    """
    R, lengths = equilibrated(near_mode.R)
    pseudo = np.linalg.pinv(R, rcond=1e-10)
    step, centre = pseudo @ (pseudo.T @ (near_mode.gradient / lengths)) / lengths, problem.centre

    def largest(block: Block) -> float:
        return np.abs(block.X @ step - centre @ step).max()

    return reduce_rows(problem.require_rows("Fitting"), largest, max) < 0.5


def separating_terms(problem: Problem, among: NDArray[np.bool_]) -> list[str]:
    """The terms of a sparse direction along which no row's likelihood falls and some row's rises.

    It is empty if there is no such direction in the columns `among`. The linear programme starts
    with no rows and takes on those that its answer gets wrong, so it never holds a tall table.
    """
    from scipy.optimize import linprog

    rows, moments, centre = problem.require_rows("Fitting"), problem.moments, problem.centre
    step = (moments.high - moments.low)[:-1]
    scale = np.where(step > 0, step, np.where(moments.sd > 0, moments.sd, 1.0)[:-1])

    def signed(block: Block) -> Array:
        return ((block.X - centre) / scale)[:, among] * (2 * block.y - 1)[:, None]

    total = reduce_rows(rows, lambda block: signed(block).sum(axis=0), np.add)
    if not np.abs(total).max() > _SLACK:
        return []
    cost = np.ones(problem.d)
    cost[0] = 1e-3 if problem.has_intercept else 1  # only a threshold, so nearly free
    kept = total[None] / np.abs(total).max()
    while True:
        least = np.append(1.0, np.zeros(len(kept) - 1))
        result = linprog(np.tile(cost[among], 2), A_ub=np.hstack([-kept, kept]), b_ub=-least)
        if not result.success:
            return []
        direction = np.subtract(*np.split(result.x, 2))
        direction /= np.abs(direction).max()

        def worst(block: Block, direction: Array = direction) -> tuple[list[Array]]:
            return ([_most_wrong(signed(block), direction)],)

        wrong = _most_wrong(np.vstack(reduce_rows(rows, worst, add)[0]), direction)
        if not len(wrong):
            return [str(t) for t in np.array(problem.terms)[among][np.abs(direction) > 1e-6]]
        # Scaled up, so that the solver's own tolerance cannot leave these rows wrong again.
        kept = np.vstack([kept, 1e3 * wrong])


def _most_wrong(signed: Array, direction: Array) -> Array:
    margin = signed @ direction
    wrong = np.flatnonzero(margin < -_SLACK)
    return signed[wrong[np.argsort(margin[wrong])[:_BATCH]]]
