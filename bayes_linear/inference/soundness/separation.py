"""Finding predictors that separate the rows, along which the likelihood rises for ever.

In a logistic regression, a row with y = 1 never loses likelihood as its linear predictor η rises,
and a row with y = 0 as it falls. Call ±η that row's margin. Other families have margins too, and a
row that limits η on both sides has both. Each margin is linear in the d coefficients θ, so together
they are M·θ. The rows are separated if some direction δ has

    M·δ ≥ 0,    and    M·δ ≠ 0

(Albert and Anderson 1984). Under a flat prior there is then no mode and no posterior.

A linear programme finds such a δ (Konis 2007). It is slow, so a cheap proof of overlap comes first.
"""

from functools import partial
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

# For the proof of overlap. It needs each score to change by less than its own size, and asks for
# half of that as a margin against rounding.
_MOST_CHANGE = 0.5
_RANK_TOLERANCE = 1e-10  # of the weighted columns, below which a direction takes no step
_LEAST_SCORE = 1e-12  # so that nothing is divided by 0

# For the linear programme, in which each column has a range of 1 and the largest part of δ is 1.
_SLACK = 1e-7  # a margin that counts as 0. It is the solver's own tolerance
_EMPHASIS = (
    1e3  # by which constraints are scaled up, so that that tolerance cannot leave them wrong
)
_IN_DIRECTION = 1e-6  # the least part of δ for which a column is named
_INTERCEPT_COST = 1e-3  # beside 1 for a slope, so that intercepts move freely and few slopes do
_BATCH = 500  # margins that are added at a time. A rule of thumb: more make fewer passes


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
    if not isinstance(problem.family, Escapes | HasMargins) or _certainly_overlaps(problem):
        return False
    flat = problem.priors.flat
    names = _separating_columns(problem, flat) if flat.any() else []
    if names:
        raise InputError(
            f"{_describe(problem, names)} Under a flat prior the coefficients grow without "
            "limit, so there is no mode and no posterior. Use a proper prior, such as the default."
        )
    # A joint prior is chosen for wide tables, where separation is the rule and it is the remedy.
    if flat.all() or problem.joint:
        return False
    all_but_baseline = np.arange(problem.d) < problem.coefficients.baseline.start
    names = _separating_columns(problem, all_but_baseline)
    # A level with no rows, which only its cutpoint answers to, has had a warning of its own.
    cutpoints = {problem.names[j] for j in problem.priors.increasing}
    if set(names) - cutpoints:
        warn(
            f"{_describe(problem, names)} Only the prior keeps the coefficients finite, so "
            "their size reflects the prior as much as the data."
        )
    return bool(names)


def _describe(problem: Problem, names: list[str]) -> str:
    if problem.moments.constant[-1]:
        return "Every row has the same outcome, which is complete separation."
    slopes = [problem.names[j] for j in problem.coefficients.slopes if problem.names[j] in names]
    if not slopes:
        return f"No row limits {listing(names)}, which is separation."
    predictors = listing(slopes)
    return f"Separation: the outcome of some or all rows is predicted perfectly by {predictors}."


def _certainly_overlaps(problem: Problem) -> bool:
    """A proof, in one cheap pass, that no direction separates the rows.

    None does if and only if Mᵀa = 0 for some a > 0 (Stiemke's lemma). The rows' scores in their
    margins are positive. After a linearised Newton step with no prior they have that zero sum, and
    they are still positive if the step changes none of them by as much as its size.
    """
    gaussian = approximate(problem)
    expansion = gaussian.expansion
    assert expansion is not None
    R, lengths = equilibrated(expansion.R)
    R_inverse = np.linalg.pinv(R, rcond=_RANK_TOLERANCE)
    step = R_inverse @ (R_inverse.T @ (expansion.gradient / lengths)) / lengths
    change = partial(_largest_change, step=step, exact=expansion.exact)
    return over_rows(problem, change, max, expansion.theta, gaussian.scales) < _MOST_CHANGE


def _largest_change(at: Evaluation, step: Array, *, exact: bool) -> float:
    """The most that a step in θ changes any margin's score as a share of it, or changes η.

    `exact` says that the step came from the family's curvature, and not from its weights.
    """
    family = at.problem.family
    score, weight = (at.score(), at.curvature()) if exact else at.derivatives()
    eta_change = np.atleast_2d(at.problem.eta(at.rows, step, offset=False))  # (output, n)
    W = weight.reshape(len(eta_change), *eta_change.shape)
    score_change = np.einsum("abn,bn->an", W, eta_change)

    if isinstance(family, HasMargins):
        levels = at.rows.y.astype(np.intp)
        to_margins = np.linalg.pinv(family.margins)[levels]  # (n, output, margin)
        size = np.abs(np.vecmat(score.T, to_margins))
        change = np.abs(np.vecmat(score_change.T, to_margins))
        used = family.margins.any(axis=2)[levels]
        shares = change[used] / (size[used] + _LEAST_SCORE)
        return max(shares.max(), np.abs(eta_change).max())
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.fmax(np.abs(score_change / score), np.abs(eta_change))
    return shares[np.abs(_escape_signs(at)) == 1].max(initial=0)


def _separating_columns(problem: Problem, among: NDArray[np.bool_]) -> list[str]:
    """The names in a separating δ of few columns `among` these, or none if there is no such δ.

    The programme minimises Σ cost·|δ|, with M·δ ≥ 0 and the sum of M·δ positive. It starts with no
    row of M, and takes on those that its answer gets wrong. So it never holds a tall table.
    """
    gaussian = approximate(problem)
    margins = partial(_margins, ranges=_column_ranges(problem), among=among)

    def summed_margins(at: Evaluation) -> Array:
        return margins(at).sum(axis=0)

    def wrong_margins(at: Evaluation, delta: Array) -> tuple[list[Array]]:
        return ([_most_wrong(margins(at), delta)],)

    total = over_rows(problem, summed_margins, np.add, gaussian.theta, gaussian.scales, dense=True)
    if not np.abs(total).max() > _SLACK:
        return []
    total = total / np.abs(total).max()
    cost = np.ones(problem.d)
    for predictor in problem.coefficients.predictors:
        if predictor.intercept:
            cost[predictor.span.start] = _INTERCEPT_COST
    constraints = _EMPHASIS * _bound_constraints(problem)[:, among]

    while True:
        delta = _sparsest_direction(cost[among], total, constraints)
        if delta is None:
            return []
        find_wrong = partial(wrong_margins, delta=delta)
        (pieces,) = over_rows(problem, find_wrong, add, gaussian.theta, gaussian.scales, dense=True)
        wrong = _most_wrong(np.vstack(pieces), delta)
        if len(wrong) == 0:
            places = np.flatnonzero(among)[np.abs(delta) > _IN_DIRECTION]
            return [problem.names[j] for j in places]
        constraints = np.vstack([constraints, _EMPHASIS * wrong])


def _sparsest_direction(cost: Array, total: Array, constraints: Array) -> Array | None:
    """The δ of least cost with total·δ ≥ 1 and constraints·δ ≥ 0, scaled to a largest part of 1."""
    from scipy.optimize import linprog

    A = np.vstack([total, constraints])
    least = np.append(1.0, np.zeros(len(constraints)))
    # The variables are δ's positive and negative parts.
    result = linprog(np.tile(cost, 2), A_ub=np.hstack([-A, A]), b_ub=-least)
    if not result.success:
        return None
    positive, negative = np.split(result.x, 2)
    delta = positive - negative
    return delta / np.abs(delta).max()


def _bound_constraints(problem: Problem) -> Array:
    """Rows, (·, d), that keep δ from running into any bound of the priors."""
    bounds = problem.priors.bounds
    if not bounds:
        return np.empty((0, problem.d))
    return np.vstack([bounds.A[np.isfinite(bounds.lower)], -bounds.A[np.isfinite(bounds.upper)]])


def _column_ranges(problem: Problem) -> Array:
    """For each coefficient, (d,): its column's range, or failing that its sd, or 1."""
    moments = problem.moments
    ranges = moments.high - moments.low
    ranges = np.where(ranges > 0, ranges, np.where(moments.sd > 0, moments.sd, 1.0))
    return ranges[problem.coefficients.columns]


def _margins(at: Evaluation, ranges: Array, among: NDArray[np.bool_]) -> Array:
    """M for some rows and `among` these coefficients, with each column divided by its range."""
    problem = at.problem
    X = at.rows.X[:, problem.coefficients.columns] / ranges
    output_of_coefficient = np.full(problem.d, -1)  # a baseline's belong to none
    for predictor in problem.coefficients.predictors:
        output_of_coefficient[predictor.span] = predictor.place

    if isinstance(problem.family, HasMargins):
        signs = problem.family.margins[:, :, output_of_coefficient][at.rows.y.astype(np.intp)]
        return (signs * X[:, None]).reshape(-1, problem.d)[:, among]
    parts = []
    for output, signs in enumerate(_escape_signs(at)):
        of_output = np.where(output_of_coefficient == output, X, 0)
        parts += [of_output[signs >= 0], -of_output[signs <= 0]]  # a sign of 0 has both
    return np.vstack(parts)[:, among]


def _escape_signs(at: Evaluation) -> Array:
    """(output, n)."""
    assert isinstance(at.problem.family, Escapes)
    return np.atleast_2d(at.problem.family.escape(at.rows.y, **at.rows.known))


def _most_wrong(M: Array, delta: Array) -> Array:
    """The rows of M whose margins fall furthest along δ."""
    margins = M @ delta
    wrong = np.flatnonzero(margins < -_SLACK)
    return M[wrong[np.argsort(margins[wrong])[:_BATCH]]]
