"""Whether a model has a posterior and a mode at all, with errors that say why not."""

from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing, warn
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.exact_fit import require_spread
from bayes_linear.inference.modes.influence import without_decisive_defaults
from bayes_linear.inference.modes.newton import newton
from bayes_linear.inference.modes.separation import announce_separation
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.model.evaluation import Evaluation, over_rows
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.families.noise import LocationScale, additive_noise
from bayes_linear.model.likelihood import reduced_rows
from bayes_linear.model.problem import Problem, cached_per_problem
from bayes_linear.model.summaries import qr
from bayes_linear.model.summaries.qr import equilibrated, triangle

# Exactly dependent columns of length one leave a singular value near 1e-16. NIST's Filip, which
# is legitimate, has 2e-10.
RANK_TOLERANCE = 1e-12


@runtime_checkable
class MayRefuse(Protocol):
    """A family that has no posterior under some priors on its parameters."""

    def refusal(self) -> str | None:
        """Why there is no posterior whatever the data, if there is none."""


def vetted(problem: Problem, crossed: Sequence[bool]) -> Problem:
    """Refuse a problem whose coefficients have no posterior, and keep defaults from deciding.

    `crossed` marks the design columns that are cells, since an empty one has had its own warning.
    """
    require_spread(problem)
    if problem.wide:  # whose slopes have proper priors
        if (
            problem.priors.flat.any()
            and problem.moments.constant[-1]
            and not additive_noise(problem.family)
        ):
            raise InputError(
                "Every row has the same outcome, so the intercept needs a proper prior."
            )
        return problem
    _require_identified(problem.without_latent)
    if announce_separation(problem.without_latent):
        return problem
    _warn_of_dependence(problem.without_latent, np.array(crossed)[problem.coefficients.columns])
    return without_decisive_defaults(problem)


def _require_identified(problem: Problem) -> None:
    """Refuse flat priors on columns that depend on each other."""
    for names, count in _dependent(problem, problem.priors.flat):
        if count > problem.moments.count:
            cause = f"are linearly dependent, with only {problem.moments.count} rows"
        else:
            cause = "are linearly dependent" if len(names) > 1 else "is constant"
        raise InputError(
            f"{listing(names)} {cause}, so under a flat prior the data cannot determine the "
            "coefficients. Drop a column, or use a proper prior such as Normal."
        )


def _warn_of_dependence(problem: Problem, crossed: NDArray[np.bool_]) -> None:
    """Where priors that the user did not choose are all that tells columns apart."""
    defaults = np.concatenate([term.by_default for term in problem.terms])
    if not defaults.any() or problem.moments.count <= problem.d:
        return  # a table with no more rows than columns is left to the prior on purpose
    here = approximate(problem).expansion if problem.triangle is None else None
    R = here.R if here else reduced_rows(problem)[0][: problem.d]
    if len(R) == problem.d and qr.condition(qr.triangle(R) if np.tril(R, -1).any() else R) < 1e9:
        return
    for names, _ in _dependent(problem, (defaults | problem.priors.flat) & ~crossed):
        warn(
            f"The columns {listing(names)} depend on each other, as when one factor is nested in "
            "another. The data cannot tell them apart, so the default prior splits them, and "
            "decides their coefficients and effects. Drop a column, make a nested factor a group, "
            "as in (1 | g), or state the priors with prior=."
        )
        return


def _dependent(problem: Problem, among: NDArray[np.bool_]) -> Iterator[tuple[list[str], int]]:
    """For each predictor that has any: the columns `among` some that depend on each other.

    With their names comes the number that were looked at.
    """
    if not among.any():
        return
    R = problem.triangle
    if R is None:
        R = reduce_rows(problem.require_rows("Fitting"), qr.of_rows, qr.merge)
    # Centring changes which combinations a flat prior leaves free, but not the size of the
    # rounding error in a column, so lengths are taken before it.
    centred = problem.centring.triangle(R[:, :-1]) / equilibrated(R[:, :-1])[1]
    for predictor in problem.coefficients.predictors:
        if len(own := predictor.span.start + np.flatnonzero(among[predictor.span])):
            _, s, Vt = np.linalg.svd(triangle(centred[:, problem.coefficients.columns[own]]))
            if len(null := Vt[np.count_nonzero(s > RANK_TOLERANCE) :]):
                yield [problem.names[j] for j in own[np.linalg.norm(null, axis=0) > 1e-6]], len(own)


@cached_per_problem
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
    return additive_noise(problem.family) is not None and "sigma" in problem.optimised_parameters


def _collapse(problem: Problem) -> InputError:
    return InputError(
        f"The {problem.d} terms fit all {problem.moments.count} rows exactly, so sigma collapses "
        "to 0 and the density grows without bound. Pass the noise scale as sigma=<number>."
    )


def require_noise(problem: Problem, beta: Array) -> None:
    """Where σ has a formula, it can close in on rows that the mean fits exactly."""

    def least(at: Evaluation) -> float:
        assert isinstance(at.problem.family, LocationScale)
        return at.problem.family.location_scale(at.eta)[1].min()

    theta, scales = problem.centring.to_theta(beta), problem.scales()
    if over_rows(problem, least, min, theta, scales) < 1e-9 * problem.moments.sd[-1]:
        raise InputError(
            "sigma collapses to 0 on some rows, which the terms fit exactly. Merge levels that "
            "have only a row or two, or give sigma= fewer terms or a tighter sigma_prior."
        )


def require_mode(problem: Problem) -> None:
    if problem.joint:
        raise InputError(problem.joint.refusal)
    if _infers_noise(problem) and _fit_and_rank(problem)[0]:
        raise _collapse(problem)


def require_posterior(problem: Problem) -> None:
    if isinstance(problem.family, MayRefuse) and (reason := problem.family.refusal()):
        raise InputError(reason)
    for term in problem.latent:
        # Far out, the density of τ falls as τ to the power of the levels that flat priors leave.
        fewest = 2 + len(term.columns) * int(problem.priors.flat.any())
        if len(term.rows) < fewest and not all(p.proper for p in term.inferred.values()):
            raise InputError(
                f"With flat priors, the sds of {term.name} have a posterior only with at least "
                f"{fewest} levels, and there are {len(term.rows)}. Use a proper group_sd."
            )
    if (
        problem.family.mean_is_eta
        and has_several_outputs(problem.family)
        and problem.priors.flat.any()
    ):
        theta = newton(
            problem.without_latent, approximate(problem.without_latent).theta, problem.scales()
        )[0]
        require_noise(problem.without_latent, problem.centring.to_beta(theta))
    if not _infers_noise(problem):
        return
    exact, rank = _fit_and_rank(problem)
    # Near 0 the density of σ goes as σ^(rank − n), which has no integral if a row is to spare.
    if exact and problem.n >= rank + 1:
        raise _collapse(problem)
    flat = int(problem.priors.flat.sum())
    if not problem.optimised_parameters["sigma"].proper and problem.n <= flat + 1:
        raise InputError(
            f"With flat priors on sigma and on {flat} coefficients, a posterior needs more than "
            f"{flat + 1} rows, and there are {problem.n:g}. Use a proper prior on sigma."
        )
