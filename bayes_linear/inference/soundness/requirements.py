"""Whether a model has a posterior and a mode at all, with errors that say why not.

There are three moments at which to ask. `vetted` runs when a model is built, and looks at the
coefficients. `require_mode` and `require_posterior` run when one or the other is wanted, since a
model can have either without the other.

Most of it concerns the noise's scale σ. If d columns of rank r fit all n rows exactly, the density
grows without bound as σ goes to 0, so there is no mode. Near 0 the posterior of σ then goes as
σ^(r − n), which has no integral if a row is to spare.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing, warn
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.newton import newton
from bayes_linear.inference.modes.sigma import require_noise
from bayes_linear.inference.soundness.default_priors import without_decisive_defaults
from bayes_linear.inference.soundness.exact_fit import require_spread
from bayes_linear.inference.soundness.separation import announce_separation
from bayes_linear.inference.soundness.strata import require_variation_within_strata
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.likelihood import reduced_rows
from bayes_linear.model.problem import Problem, cached_per_problem
from bayes_linear.model.properties import has_kinked_likelihood, is_nonlinear
from bayes_linear.model.summaries import qr

# Exactly dependent columns of length one leave a singular value near 1e-16. NIST's Filip, which
# is legitimate, has 2e-10.
_RANK_TOLERANCE = 1e-12
_IN_NULL_SPACE = 1e-6  # a column's part in a unit vector of the null space, above mere rounding
# Cheap tests on a triangle, which clear nearly every model with a wide margin over that tolerance:
# its condition number, and the least of its diagonal when its columns have length one.
_CLEARLY_INDEPENDENT = 1e9
_CLEARLY_NOT_ZERO = 1e-6
_ROUNDINGS = 16  # in a residual that counts as 0, for each unit of the coefficients' size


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
    require_variation_within_strata(problem)
    if problem.wide:  # whose slopes have proper priors, so only the intercept can run off
        one_outcome = problem.moments.constant[-1] and not additive_noise(problem.family)
        if one_outcome and problem.priors.flat.any():
            raise InputError(
                "Every row has the same outcome, so the intercept needs a proper prior."
            )
        return problem
    fixed = problem.without_latent
    _require_identified(fixed)
    if is_nonlinear(problem):
        approximate(fixed)  # which refuses a curve that is nowhere defined
    if announce_separation(fixed):
        return problem
    _warn_of_dependence(fixed, np.array(crossed)[problem.coefficients.columns])
    return without_decisive_defaults(problem)


def require_mode(problem: Problem) -> None:
    if problem.joint:
        raise InputError(problem.joint.refusal)
    if is_nonlinear(problem) and has_kinked_likelihood(problem):
        raise InputError(
            "A curve's mode is found by its curvature, and Laplace noise has none. Use sample(), "
            "or Student-t noise."
        )
    if _infers_noise(problem) and _least_squares_fit(problem).is_exact:
        raise _collapse(problem)


def require_posterior(problem: Problem) -> None:
    reason = problem.family.refusal() if isinstance(problem.family, MayRefuse) else None
    if reason:
        raise InputError(reason)
    _require_enough_levels(problem)
    sigma_has_formula = problem.family.mean_is_eta and has_several_outputs(problem.family)
    if sigma_has_formula and problem.priors.flat.any():
        fixed = problem.without_latent
        theta = newton(fixed, approximate(fixed).theta, problem.scales()).theta
        require_noise(fixed, problem.centring.to_beta(theta))
    if _infers_noise(problem):
        _require_posterior_of_sigma(problem)


def _require_enough_levels(problem: Problem) -> None:
    """Far out, a latent term's sd τ has the likelihood τ^−(the levels that flat priors leave).

    Under a flat prior on τ, that has an integral only if at least two are left.
    """
    for term in problem.latent:
        if all(prior.proper for prior in term.inferred.values()):
            continue
        taken_by_flat_priors = len(term.columns) if problem.priors.flat.any() else 0
        fewest = 2 + taken_by_flat_priors
        if len(term.rows) < fewest:
            raise InputError(
                f"With flat priors, the sds of {term.name} have a posterior only with at least "
                f"{fewest} levels, and there are {len(term.rows)}. Use a proper group_sd."
            )


def _require_posterior_of_sigma(problem: Problem) -> None:
    """It needs an integral near 0, and far out, where it goes as σ^(flat priors − n)."""
    fit = _least_squares_fit(problem)
    if fit.is_exact and problem.n >= fit.rank + 1:
        raise _collapse(problem)
    flat = int(problem.priors.flat.sum())
    if not problem.optimised_parameters["sigma"].proper and problem.n <= flat + 1:
        raise InputError(
            f"With flat priors on sigma and on {flat} coefficients, a posterior needs more than "
            f"{flat + 1} rows, and there are {problem.n:g}. Use a proper prior on sigma."
        )


class _Fit(NamedTuple):
    is_exact: bool  # whether the columns fit every row
    rank: int  # of the columns


@cached_per_problem
def _least_squares_fit(problem: Problem) -> _Fit:
    """From the QR triangle of the columns and the response."""
    d = problem.d
    if problem.triangle is None:  # it is wide, and all that is known is its shape
        return _Fit(d >= problem.moments.count, min(d, int(np.ceil(problem.n))))
    R, _ = qr.equilibrated(problem.triangle)
    if len(R) > d and np.abs(np.diag(R)).min() > _CLEARLY_NOT_ZERO:
        return _Fit(False, d)
    A = R[:, :-1]
    b = R[:, -1]
    x, _, rank, _ = np.linalg.lstsq(A, b, rcond=_RANK_TOLERANCE)
    rounding = _ROUNDINGS * np.finfo(float).eps * (1 + np.abs(x).sum())
    return _Fit(bool(np.linalg.norm(b - A @ x) <= rounding or rank == len(R)), int(rank))


def _infers_noise(problem: Problem) -> bool:
    return additive_noise(problem.family) is not None and "sigma" in problem.optimised_parameters


def _collapse(problem: Problem) -> InputError:
    return InputError(
        f"The {problem.d} terms fit all {problem.moments.count} rows exactly, so sigma collapses "
        "to 0 and the density grows without bound. Pass the noise scale as sigma=<number>."
    )


class _Dependence(NamedTuple):
    names: list[str]  # of the columns that depend on each other
    examined: int  # how many columns were looked at together


def _require_identified(problem: Problem) -> None:
    """Refuse flat priors on columns that depend on each other."""
    dependence = _first_dependence(problem, problem.priors.flat)
    if dependence is None:
        return
    if dependence.examined > problem.moments.count:
        cause = f"are linearly dependent, with only {problem.moments.count} rows"
    elif len(dependence.names) > 1:
        cause = "are linearly dependent"
    else:
        cause = "is constant"
    raise InputError(
        f"{listing(dependence.names)} {cause}, so under a flat prior the data cannot determine the "
        "coefficients. Drop a column, or use a proper prior such as Normal."
    )


def _warn_of_dependence(problem: Problem, crossed: NDArray[np.bool_]) -> None:
    """Where priors that the user did not choose are all that tells columns apart."""
    defaults = np.concatenate([term.by_default for term in problem.terms])
    # A table with no more rows than columns is left to the prior on purpose.
    if not defaults.any() or problem.moments.count <= problem.d or _clearly_independent(problem):
        return
    dependence = _first_dependence(problem, (defaults | problem.priors.flat) & ~crossed)
    if dependence is not None:
        warn(
            f"The columns {listing(dependence.names)} depend on each other, as when one factor is "
            "nested in another. The data cannot tell them apart, so the default prior splits them, "
            "and decides their coefficients and effects. Drop a column, make a nested factor a "
            "group, as in (1 | g), or state the priors with prior=."
        )


def _clearly_independent(problem: Problem) -> bool:
    """By a root of the columns' cross-products that is at hand, so that no pass is needed."""
    expansion = approximate(problem).expansion if problem.triangle is None else None
    root: Array = expansion.R if expansion else reduced_rows(problem)[0][: problem.d]
    if len(root) != problem.d:
        return False
    if np.tril(root, -1).any():
        root = qr.triangle(root)
    return qr.condition(root) < _CLEARLY_INDEPENDENT


def _first_dependence(problem: Problem, among: NDArray[np.bool_]) -> _Dependence | None:
    """In the first linear predictor that has any, `among` these coefficients."""
    if not among.any():
        return None
    R = problem.triangle
    if R is None:
        R = reduce_rows(problem.require_rows("Fitting"), qr.of_rows, qr.merge)
    # Centring changes which combinations a flat prior leaves free, but not the size of the
    # rounding error in a column, so lengths are taken before it.
    _, lengths = qr.equilibrated(R[:, :-1])
    centred = problem.centring.triangle(R[:, :-1]) / lengths
    for predictor in problem.coefficients.predictors:
        places = predictor.span.start + np.flatnonzero(among[predictor.span])
        if len(places) == 0:
            continue
        _, s, Vt = np.linalg.svd(qr.triangle(centred[:, problem.coefficients.columns[places]]))
        null_space = Vt[np.count_nonzero(s > _RANK_TOLERANCE) :]
        if len(null_space):
            involved = places[np.linalg.norm(null_space, axis=0) > _IN_NULL_SPACE]
            return _Dependence([problem.names[j] for j in involved], len(places))
    return None
