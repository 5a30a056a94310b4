"""Newton's method for the d coefficients θ, as a sequence of weighted ridge or lasso problems.

It is iteratively reweighted least squares, with the family's parameters held. One pass over the
rows expands the log likelihood about θ,

    ℓ(θ + Δ) ≈ ℓ(θ) + g·Δ − ‖RΔ‖²/2,    RᵀR = XᵀWX,

where X is the centred design, W has the rows' weights, and R is upper triangular. The smooth part
of each prior is replaced by a normal one with the same slope, which adds to the diagonal of RᵀR.
The step goes to the top of that quadratic, with any corners and bounds of the priors kept exactly.
"""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.ascent import TIGHT, Step, ascend
from bayes_linear.inference.modes.bounded import within_bounds
from bayes_linear.inference.modes.lasso import lasso
from bayes_linear.inputs.design.passes import add
from bayes_linear.inputs.design.sparse import cross, gram_of
from bayes_linear.model.evaluation import Evaluation, HasCurvature, over_rows
from bayes_linear.model.likelihood import RowSum, SumsRows, likelihood_of, over_sums, reduced_rows
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.priors import IndependentPriors
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.properties import is_least_squares, is_nonlinear
from bayes_linear.model.summaries import qr

_WILD = 10  # times the size of θ. A rule of thumb for a step that no mode nearby could need


@dataclass(frozen=True, eq=False)
class Expansion:
    """The log likelihood at θ + Δ is about value + gradient·Δ − ‖RΔ‖²/2, plus a constant."""

    theta: Array
    value: float
    gradient: Array
    R: Array
    exact: bool = False  # whether W is the family's `curvature`, and not its weights

    def covariance_root(self, precision: Array) -> Any:
        """L, for which LLᵀ is the inverse of RᵀR + diag(precision)."""
        return qr.inverse(qr.with_prior(self.R, precision))


class NewtonResult(NamedTuple):
    theta: Array
    expansion: Expansion  # the last, which may be one short step before θ
    converged: bool


def newton(
    problem: Problem, start: Array, scales: Scales, tolerance: float = TIGHT
) -> NewtonResult:
    """Ascend from `start` until a step is shorter than `tolerance` posterior sds."""
    priors = problem.priors

    @np.errstate(over="ignore", invalid="ignore")  # a step that goes so far is halved
    def log_posterior(theta: Array) -> tuple[float, Expansion]:
        expansion = expand(problem, theta, scales)
        return expansion.value + priors.log_density(theta), expansion

    def allowed(theta: Array) -> Array:
        return priors.bounds.clipped(theta) if priors.bounds else theta

    step_from = partial(_step, priors=priors)
    expansion, last_step, converged = ascend(
        log_posterior,
        step_from,
        allowed(start),
        tolerance,
        accelerated=is_nonlinear(problem),
        allowed=allowed,
    )
    # The last step is known, so it is taken without a further pass to test it. But under separation
    # a step that is short in sds can be of any size.
    theta = expansion.theta
    target = last_step.point(1)
    wild = np.linalg.norm(target - theta) > _WILD * (1 + np.linalg.norm(theta))
    if converged and is_nonlinear(problem):  # whose domain may end within the shortest step
        wild |= not np.isfinite(likelihood_of(problem).value(target, scales))
    return NewtonResult(target if converged and not wild else theta, expansion, converged)


def expand(problem: Problem, theta: Array, scales: Scales) -> Expansion:
    """Expand the log likelihood about θ.

    R is the Cholesky factor of XᵀWX, for the first W that leaves it well conditioned: the exact
    curvature, which may be negative, or else the family's weights. Failing both it comes from a QR
    decomposition of √W·X, which is slower and loses half as many digits.
    """
    if is_least_squares(problem):  # which needs no pass over the rows
        A, b = reduced_rows(problem)
        sigma = scales["sigma"]
        value = likelihood_of(problem).value(theta, scales)
        return Expansion(theta, value, A.T @ (b - A @ theta) / sigma**2, A / sigma)

    for exact in (True, False) if isinstance(problem.family, HasCurvature) else (False,):
        if exact and isinstance(problem.family, SumsRows):
            value, gradient, gram = over_sums(problem, partial(_of_sum, theta))
        else:
            of_rows = partial(_sums, exact=exact)
            value, gradient, gram = over_rows(problem, of_rows, add, theta, scales)
        R, failed = lapack.dpotrf(gram)
        if not (failed or qr.condition(R) > qr.GRAM_CONDITION):
            return Expansion(theta, value, gradient, R, exact)
    R = over_rows(problem, _weighted_triangle, qr.merge, theta, scales, dense=True)
    return Expansion(theta, value, gradient, R)


def fisher_information(problem: Problem, theta: Array, scales: Scales) -> Array:
    """XᵀWX, (d, d), where W is the rows' information and not their weights in a step."""
    return over_rows(
        problem, lambda at: _gram_of_terms(at, at.information()), np.add, theta, scales
    )


def scale_slope(problem: Problem, name: str, theta: Array, scales: Scales) -> Any:
    """The derivative of log(likelihood × prior) in a parameter's logarithm, with no Jacobian."""
    posterior = LogPosterior(problem)
    of_rows = posterior.likelihood.parameter_score(name, theta, scales)
    with_jacobian = of_rows + posterior.prior_score(name, scales[name])
    return with_jacobian - 1


def _step(expansion: Expansion, priors: IndependentPriors) -> Step:
    """To the Δ that maximises slope·Δ − ‖SΔ‖²/2, less the priors' corners, within their bounds."""
    theta = expansion.theta
    S = qr.with_prior(expansion.R, priors.ridge_weight(theta))
    slope = expansion.gradient - priors.gradient(theta)
    if priors.kink.any():  # the lasso has its corners at 0, so it works from the priors' locations
        slope_at_locations = slope + S.T @ (S @ (theta - priors.location))
        target = priors.location + lasso(S, slope_at_locations, priors.kink)
    else:
        target = theta + qr.solve_gram(S, slope)
    if priors.bounds and not priors.bounds.inside(target):
        target = within_bounds(S, theta, slope, priors)

    def point(share: float) -> Array:
        """A whole step lands exactly on any corner or bound."""
        return target if share == 1 else theta + share * (target - theta)

    return Step(float(np.linalg.norm(S @ (target - theta))), point)


def _sums(at: Evaluation, *, exact: bool) -> tuple[Any, Array, Array]:
    """ℓ, g and XᵀWX of some rows."""
    score, weight = (at.score(), at.curvature()) if exact else at.derivatives()
    value = at.rows.weights @ at.log_likelihood_in_eta()
    if weight.ndim == 1 and not exact:  # one output, and no negative weight
        return value, at.pullback(score), gram_of(at.rows.X, weight)
    return value, at.pullback(score), _gram_of_terms(at, weight)


def _of_sum(theta: Array, total: RowSum) -> tuple[Any, Array, Array]:
    """ℓ, g and XᵀWX of some rows, from a family that sums them itself."""
    value, gradient = total(theta[None], value=True, gradient=True)
    return value[0], gradient[0], total.curvature(theta)


def _gram_of_terms(at: Evaluation, weight: Array) -> Array:
    parts = [
        (term.span, output, X)
        for term in at.problem.terms
        for output, X in term.matrices(at.rows).items()
    ]
    return gram_by_blocks(parts, weight, at.problem.d)


def gram_by_blocks(parts: list[tuple[slice, int, Any]], weight: Array, size: int) -> Array:
    """XᵀWX, where each row's weight may be a matrix over the outputs of its linear predictor.

    Each part is the span of some coefficients, an output, and what they multiply in it.
    """
    W = weight if weight.ndim > 1 else weight[None, None]
    is_used = W.any(axis=2)
    gram = np.zeros((size, size))
    for first, second in itertools.combinations_with_replacement(parts, 2):
        span_1, output_1, X_1 = first
        span_2, output_2, X_2 = second
        if not is_used[output_1, output_2]:
            continue
        block = cross(X_1, W[output_1, output_2], X_2)
        gram[span_1, span_2] += block
        if first is not second:
            gram[span_2, span_1] += block.T
    return gram


def _weighted_triangle(at: Evaluation) -> Array:
    """The QR triangle of √W·X, for some rows. It may overwrite their centred columns."""
    _, weight = at.derivatives()
    X = at.rows.X
    if weight.ndim == 1:
        return qr.triangle(np.multiply(X, np.sqrt(weight)[:, None], out=X))
    # Each row becomes one row for each eigenvector of its weight.
    values, vectors = np.linalg.eigh(np.moveaxis(weight, -1, 0))
    roots = vectors * np.sqrt(values.clip(0))[:, None]  # (row, output, eigenvector)
    by_term = [
        sum(roots[:, output, :, None] * M[:, None] for output, M in term.matrices(at.rows).items())
        for term in at.problem.terms
    ]
    return qr.triangle(np.concatenate(by_term, axis=-1).reshape(-1, at.problem.d))
