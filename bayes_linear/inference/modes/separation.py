"""Finding predictors that separate the rows: along them the likelihood rises for ever."""

from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing, warn
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inputs.design.passes import add
from bayes_linear.model.evaluation import Evaluation, over_rows
from bayes_linear.model.problem import Problem
from bayes_linear.model.summaries.qr import equilibrated

_BATCH = 500  # rows added to the linear programme at a time
_SLACK = 1e-7


@runtime_checkable
class Escapes(Protocol):
    """A family in which some rows' likelihood never falls as η goes to one end."""

    def escape(self, y: Array, **known: Array) -> Array:
        """1 or −1 for a row whose likelihood never falls as η rises or falls, and otherwise 0.

        With several outputs it is (output, n), and NaN in one that a row does not depend on.
        """


@runtime_checkable
class HasMargins(Protocol):
    """A categorical family, in which what matters is differences between the outputs of η."""

    @property
    def margins(self) -> Array:
        """(level, margin, output). A row's likelihood falls only if a margin of its level does."""


def announce_separation(problem: Problem) -> bool:
    """An error under flat priors, and a warning under proper ones. Says whether there was any."""
    flat, every = problem.priors.flat, np.arange(problem.d) < problem.coefficients.baseline.start
    if not isinstance(problem.family, Escapes | HasMargins) or _certainly_overlaps(problem):
        return False
    if flat.any() and (names := _separating(problem, flat)):
        raise InputError(
            f"{_describe(problem, names)} Under a flat prior the coefficients grow without "
            "limit, so there is no mode and no posterior. Use a proper prior, such as the default."
        )
    # A joint prior is chosen for wide tables, where separation is the rule and it is the remedy.
    names = [] if flat.all() or problem.joint else _separating(problem, every)
    # A level with no rows, which only its cutpoint answers to, has had a warning of its own.
    if set(names) - {problem.names[j] for j in problem.priors.increasing}:
        warn(
            f"{_describe(problem, names)} Only the prior keeps the coefficients finite, so "
            "their size reflects the prior as much as the data."
        )
    return bool(names)


def _describe(problem: Problem, names: list[str]) -> str:
    if problem.moments.constant[-1]:
        return "Every row has the same outcome, which is complete separation."
    if not (
        slopes := listing(
            problem.names[j] for j in problem.coefficients.slopes if problem.names[j] in names
        )
    ):
        return f"No row limits {listing(names)}, which is separation."
    return f"Separation: the outcome of some or all rows is predicted perfectly by {slopes}."


def _escape(at: Evaluation) -> Array:
    """(output, n)."""
    assert isinstance(at.problem.family, Escapes)
    return np.atleast_2d(at.problem.family.escape(at.rows.y, **at.rows.known))


def _margins(at: Evaluation, scale: Array) -> Array:
    """A row for each margin that must not fall, as a function of θ·scale."""
    problem, X = at.problem, at.rows.X[:, at.problem.coefficients.columns] / scale
    outputs = [p.place for p in problem.coefficients.predictors for _ in np.r_[p.span]] + [
        -1
    ] * len(problem.coefficients.baseline)
    if not isinstance(problem.family, HasMargins):
        each = ((X * np.equal(outputs, k), signs) for k, signs in enumerate(_escape(at)))
        return np.vstack([part for x, signs in each for part in (x[signs >= 0], -x[signs <= 0])])
    own = problem.family.margins[:, :, outputs][at.rows.y.astype(np.intp)]
    return (own * X[:, None]).reshape(-1, problem.d)


def _certainly_overlaps(problem: Problem) -> bool:
    """A proof, in one cheap pass, that no direction separates the rows.

    None does if and only if Σ aᵢxᵢ = 0 for some a with the sign of each row that could escape.
    The scores after a linearised, unpenalised Newton step sum to zero in that way, and they keep
    their signs as long as the step changes none of them by as much as its size.
    """
    near = approximate(problem)
    here = near.expansion
    assert here is not None
    R, lengths = equilibrated(here.R)
    pseudo = np.linalg.pinv(R, rcond=1e-10)
    step = pseudo @ (pseudo.T @ (here.gradient / lengths)) / lengths

    def largest(at: Evaluation) -> float:
        score, weight = (at.score(), at.curvature()) if here.exact else at.derivatives()
        moved = np.atleast_2d(at.problem.eta(at.rows, step, offset=False))
        change = np.einsum("abn,bn->an", weight.reshape(len(moved), *moved.shape), moved)
        if isinstance(at.problem.family, HasMargins):
            margins = at.problem.family.margins
            y = at.rows.y.astype(np.intp)
            shares = np.linalg.pinv(margins)[y]
            size, change = (np.abs(np.vecmat(x.T, shares)) for x in (score, change))
            used = margins.any(axis=2)[y]
            return max((change[used] / (size[used] + 1e-12)).max(), np.abs(moved).max())
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = np.fmax(np.abs(change / score), np.abs(moved))
        return shares[np.abs(_escape(at)) == 1].max(initial=0)

    return over_rows(problem, largest, max, here.theta, near.scales) < 0.5


def _separating(problem: Problem, among: NDArray[np.bool_]) -> list[str]:
    """The names in a sparse direction along which no row's likelihood falls and some row's rises.

    It is empty if there is no such direction in the columns `among`. The linear programme starts
    with no rows and takes on those that its answer gets wrong, so it never holds a tall table.
    """
    from scipy.optimize import linprog

    moments, near = problem.moments, approximate(problem)
    step = (moments.high - moments.low)[:-1]
    scale = np.where(step > 0, step, np.where(moments.sd > 0, moments.sd, 1.0)[:-1])[
        problem.coefficients.columns
    ]

    def signed(at: Evaluation) -> Array:
        return _margins(at, scale)[:, among]

    def summed(at: Evaluation) -> Array:
        return signed(at).sum(axis=0)

    total = over_rows(problem, summed, np.add, near.theta, near.scales, dense=True)
    if not np.abs(total).max() > _SLACK:
        return []
    cost = np.ones(problem.d)
    cost[[p.span.start for p in problem.coefficients.predictors if p.intercept]] = (
        1e-3  # so nearly free
    )
    kept = total[None] / np.abs(total).max()
    if bounds := problem.priors.bounds:
        walls = bounds.A[np.isfinite(bounds.lower)], -bounds.A[np.isfinite(bounds.upper)]
        kept = np.vstack([kept, 1e3 * np.vstack(walls)[:, among]])
    while True:
        least = np.append(1.0, np.zeros(len(kept) - 1))
        result = linprog(np.tile(cost[among], 2), A_ub=np.hstack([-kept, kept]), b_ub=-least)
        if not result.success:
            return []
        direction = np.subtract(*np.split(result.x, 2))
        direction /= np.abs(direction).max()

        def worst(at: Evaluation, direction: Array = direction) -> tuple[list[Array]]:
            return ([_most_wrong(signed(at), direction)],)

        (found,) = over_rows(problem, worst, add, near.theta, near.scales, dense=True)
        if not len(wrong := _most_wrong(np.vstack(found), direction)):
            return [str(t) for t in np.array(problem.names)[among][np.abs(direction) > 1e-6]]
        # Scaled up, so that the solver's own tolerance cannot leave these rows wrong again.
        kept = np.vstack([kept, 1e3 * wrong])


def _most_wrong(signed: Array, direction: Array) -> Array:
    margin = signed @ direction
    wrong = np.flatnonzero(margin < -_SLACK)
    return signed[wrong[np.argsort(margin[wrong])[:_BATCH]]]
