"""Metropolis's tests decided on a sample of the rows, wherever the rest could not change them.

Over a nearly Gaussian posterior, the log likelihood of all the rows less that of a weighted sample
is a quadratic but for thousandths of a nat: the difference estimator of Quiroz, Kohn, Villani and
Tran (2019). A test that is closer than twice the largest error yet seen is made on every row, and
each of those measures the error again. So the chains are those that every row would give.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.inference.samplers.proposals import walk
from bayes_linear.inputs.design.passes import add
from bayes_linear.inputs.design.rows import MemoryRows
from bayes_linear.model.evaluation import Evaluation, over_rows
from bayes_linear.model.likelihood import per_response_terms
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem

_FEWEST_ROWS, _SAMPLED = 20_000, 20  # that are worth it; and in the sample, over their square root
_PROBES, _TRIED = 6, 16  # pairs of points that measure the rows; and points that try the estimate
_MARGIN = 2.0


@dataclass(frozen=True, eq=False)
class Screen:
    """Points are x = (θ, the scales' logarithms), and u = (x − centre)·whitening.

    The rows that are not in the problem of the `few` add slope·u + u·bend·u/2, and a constant.
    """

    few: Problem
    centre: Array
    whitening: Array
    slope: Array
    bend: Array

    @staticmethod
    def of(problem: Problem, points: Array, of_all: Array) -> "Screen | None":
        """From typical points and their opposites, (2k, k), and the `scores` there. None where it
        would not pay."""
        rows = problem.require_rows("Sampling")
        if rows.n < _FEWEST_ROWS or not rows.in_memory:
            return None
        centre, k = points.mean(axis=0), points.shape[1]
        probes = np.vstack([centre, points[:k][:_PROBES], points[k:][:_PROBES]])
        sizes = np.concatenate(_over_rows(problem, _remainders, list.__add__, probes))
        chances = np.minimum(_SAMPLED * rows.n**0.5 * (sizes / sizes.sum() + 0.1 / rows.n), 1)
        if not len(kept := np.flatnonzero(np.random.default_rng(0).random(rows.n) < chances)):
            return None
        block = rows.take(kept)
        block = replace(block, weights=block.weights / chances[kept])
        few = replace(problem, rows=MemoryRows(block, pd.DataFrame()))
        u, R = np.linalg.qr(points - centre)
        slopes = (of_all - scores(few, points)) @ R.T
        return Screen(few, centre, np.linalg.inv(R), slopes.mean(axis=0), u.T @ slopes)

    def log_likelihood(self, x: Array) -> Array:
        u = (x - self.centre) @ self.whitening
        return log_likelihood(self.few, x) + np.vecdot(u, self.slope + u @ self.bend / 2)


def log_likelihood(problem: Problem, x: Array) -> Array:
    """At each point, up to a constant."""
    return _over_rows(problem, _total, np.add, x) + per_response_terms(problem)(
        LogPosterior(problem).unpack(x)[1]
    )


def scores(problem: Problem, x: Array) -> Array:
    """The gradient of that."""
    return np.column_stack(_over_rows(problem, _scores, add, x))


def _over_rows(problem: Problem, summarise: Any, merge: Any, x: Array) -> Any:
    return over_rows(problem, summarise, merge, *LogPosterior(problem).unpack(x), "Sampling")


def _total(at: Evaluation) -> Any:
    return at.rows.weights @ at.per_row_terms()


def _scores(at: Evaluation) -> tuple[Any, ...]:
    return at.gradient(), *map(at.parameter_score, at.problem.inferred_parameters)


def _remainders(at: Evaluation) -> list[Array]:
    """About how much of each row is no quadratic: its second differences, to the power 3/2."""
    each = at.log_likelihood()
    second = np.add(*np.split(each[:, 1:], 2, axis=1)) - 2 * each[:, :1]
    return [at.rows.weights * np.abs(second).mean(axis=1) ** 1.5]


@np.errstate(invalid="ignore")
def settled(
    estimates: Array, sizes: Array, exact: Callable[[Any], Array], slack: Array
) -> tuple[Any, Any]:
    """What `walk` gives for the exact log weights, and which of those it took.

    The error of an estimate, (chain, point), is a constant plus some multiple of its size. `exact`
    takes a mask of the points.
    """
    weights, known = estimates.copy(), ~np.isfinite(estimates)  # which bounds have ruled out
    wanted, errors, constant = np.zeros(known.shape, bool), np.zeros(known.shape), None
    wanted.flat[np.r_[: min(_TRIED, sizes.size), np.argsort(sizes, axis=None)[-_TRIED:]]] = True
    while True:
        if (wanted := wanted & ~known).any():
            found = exact(wanted)
            if constant is None:
                constant = np.nan_to_num(np.median(found - estimates[wanted]), neginf=0)
            weights[wanted], known = found - constant, known | wanted
            errors[wanted] = np.abs(weights - estimates)[wanted] / sizes[wanted]
        at, doubt = walk(weights, slack), np.where(known, 0, _MARGIN * errors.max() * sizes)
        held = partial(np.take_along_axis, indices=np.pad(at[:, :-1], ((0, 0), (1, 0))), axis=1)
        close = np.abs(weights[:, 1:] + slack - held(weights)) < np.hypot(doubt[:, 1:], held(doubt))
        wanted = np.pad(close, ((0, 0), (1, 0)))
        wanted[close.nonzero()[0], held(np.indices(known.shape)[1])[close]] = True
        if not (wanted & ~known).any():
            return at, known & np.isfinite(estimates)
