"""Whether a model has a posterior and a mode at all, with errors that say why not."""

from functools import partial

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.passes import reduce_rows
from bayes_linear.errors import InputError, listing
from bayes_linear.problem import qr
from bayes_linear.problem.predictors import Predictor
from bayes_linear.problem.problem import Evaluation, Problem, remembered
from bayes_linear.problem.qr import equilibrated, triangle
from bayes_linear.solvers.approximation import approximate
from bayes_linear.solvers.influence import warn_of_decisive_defaults
from bayes_linear.solvers.newton import expand, newton
from bayes_linear.solvers.separation import announce_separation

# Exactly dependent columns of length one leave a singular value near 1e-16. NIST's Filip, which
# is legitimate, has 2e-10.
RANK_TOLERANCE = 1e-12


def vetted(problem: Problem) -> Problem:
    """Refuse a problem whose coefficients have no posterior, and warn where priors decide them."""
    if problem.wide:  # whose slopes have proper priors
        if problem.priors.flat.any() and problem.moments.constant[-1] and not problem.family.noise:
            raise InputError(
                "Every row has the same outcome, so the intercept needs a proper prior."
            )
        return problem
    _require_identified(problem.pooled)
    if not announce_separation(problem.pooled):
        warn_of_decisive_defaults(problem.pooled)
    return problem


def _require_identified(problem: Problem) -> None:
    """Refuse flat priors on columns that depend on each other."""
    if not problem.priors.flat.any():
        return
    R = problem.triangle
    if R is None:
        R = reduce_rows(problem.require_rows("Fitting"), qr.of_rows, qr.merge, sparse=True)
    for predictor in problem.predictors:
        _require_independent(problem, R[:, :-1], predictor)


def _require_independent(problem: Problem, R: Array, predictor: Predictor) -> None:
    flat = predictor.span.start + np.flatnonzero(problem.priors.flat[predictor.span])
    if not len(flat):
        return
    # Centring changes which combinations a flat prior leaves free, but not the size of the
    # rounding error in a column, so lengths are taken before it.
    centred = problem.centring.triangle(R) / equilibrated(R)[1]
    _, s, Vt = np.linalg.svd(triangle(centred[:, problem.columns[flat]]))
    null = Vt[np.count_nonzero(s > RANK_TOLERANCE) :]
    if len(null):
        names = [problem.names[j] for j in flat[np.linalg.norm(null, axis=0) > 1e-6]]
        if len(flat) > problem.moments.count:
            cause = f"are linearly dependent, with only {problem.moments.count} rows"
        else:
            cause = "are linearly dependent" if len(names) > 1 else "is constant"
        raise InputError(
            f"{listing(names)} {cause}, so under a flat prior the data cannot determine the "
            "coefficients. Drop a column, or use a proper prior such as Normal."
        )


@remembered
def _fit_and_rank(problem: Problem) -> tuple[bool, int]:
    """Whether X fits y exactly, and the rank of X."""
    if problem.triangle is None:  # it is wide, and all that is known is its shape
        return problem.d >= problem.moments.count, min(problem.d, int(np.ceil(problem.n)))
    R = equilibrated(problem.triangle)[0]
    A, b = R[:, :-1], R[:, -1]
    if len(R) > problem.d and np.abs(np.diag(R)).min() > 1e-6:
        return False, problem.d
    x, _, rank, _ = np.linalg.lstsq(A, b, rcond=RANK_TOLERANCE)
    rounding = 16 * np.finfo(float).eps * (1 + np.abs(x).sum())
    return bool(np.linalg.norm(b - A @ x) <= rounding or rank == len(R)), int(rank)


def _infers_noise(problem: Problem) -> bool:
    return problem.family.noise is not None and "sigma" in problem.free


def _collapse(problem: Problem) -> InputError:
    return InputError(
        f"The {problem.d} terms fit all {problem.moments.count} rows exactly, so sigma collapses "
        "to 0 and the density grows without bound. Pass the noise scale as sigma=<number>."
    )


def require_noise(problem: Problem, beta: Array) -> None:
    """Where σ has a formula, it can close in on rows that the mean fits exactly."""

    def least(at: Evaluation) -> float:
        assert at.problem.family.location_scale is not None
        return at.problem.family.location_scale(at.eta)[1].min()

    theta, scales = problem.centring.to_theta(beta), problem.scales()
    if problem.reduce(least, min, theta, scales) < 1e-9 * problem.moments.sd[-1]:
        raise InputError(
            "sigma collapses to 0 on some rows, which the terms fit exactly. Merge levels that "
            "have only a row or two, or give sigma= fewer terms or a tighter sigma_prior."
        )


def require_mode(problem: Problem) -> None:
    for term in problem.terms:
        if term.refusal:
            raise InputError(term.refusal)
    if _infers_noise(problem) and _fit_and_rank(problem)[0]:
        raise _collapse(problem)


def require_posterior(problem: Problem) -> None:
    if reason := problem.family.refusal():
        raise InputError(reason)
    for term in problem.groups:
        # Far out, the density of τ falls as τ to the power of the levels that flat priors leave.
        fewest = 2 + len(term.columns) * int(problem.priors.flat.any())
        if len(term.rows) < fewest and not all(p.proper for p in term.inferred.values()):
            raise InputError(
                f"With flat priors, the sds of {term.name} have a posterior only with at least "
                f"{fewest} levels, and there are {len(term.rows)}. Use a proper group_sd."
            )
    if problem.family.identity and problem.family.several and problem.priors.flat.any():
        closed = newton(
            partial(expand, problem.pooled, scales=problem.scales()),
            problem.priors,
            approximate(problem.pooled).theta,
        )
        require_noise(problem.pooled, problem.centring.to_beta(closed[0]))
    if not _infers_noise(problem):
        return
    exact, rank = _fit_and_rank(problem)
    # Near 0 the density of σ goes as σ^(rank − n), which has no integral if a row is to spare.
    if exact and problem.n >= rank + 1:
        raise _collapse(problem)
    flat = int(problem.priors.flat.sum())
    if not problem.free["sigma"].proper and problem.n <= flat + 1:
        raise InputError(
            f"With flat priors on sigma and on {flat} coefficients, a posterior needs more than "
            f"{flat + 1} rows, and there are {problem.n:g}. Use a proper prior on sigma."
        )
