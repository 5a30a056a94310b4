"""The closed form of a model with groups, smooths or series, held against the textbook model.

That closed form has two stages. The scales ψ maximise their density with the effects integrated
out. Then the effects b, and mostly the coefficients β too, maximise the joint density given ψ,
which is a ridge regression or a sequence of them. Each stage has its comparisons:

    What is held             Against                         Catches a fault in
    `find_map()`, given ψ    the package's ridge             the elimination of the effects
    the same, intercepts     the shrinkage formula           what both of those are given
    the reported b and β     PyMC's mode given ψ             the way back to what is reported
    the reported ψ           Newton's step, `marginal.py`    the determinant, the priors, the search
    the reported sds         PyMC's covariance               the way from ψ to sds and correlations
    the rows' weights        PyMC's curvature                what both determinants are given

The first three are exact but for rounding, and take the tolerance of any other mode.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.comparisons import Comparison, compared, compared_in_sds, unavailable
from bayes_linear.check.curvature import check_curvature
from bayes_linear.check.marginal import TextbookMarginal
from bayes_linear.check.marginal_mode import newton_step_in_beta, newton_step_in_scales
from bayes_linear.check.reported_scales import check_reported_scales
from bayes_linear.inference.mixed.conditional_mode import ConditionalMode, GivenScales
from bayes_linear.inference.mixed.marginal_mode import ridge_at
from bayes_linear.inference.modes.mode import Mode, scale_values
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.pymc_model.objective import mode_rows

RIDGE = "find_MAP against ridge, given the scales"
SHRINKAGE = "find_MAP against the shrinkage formula"
CONDITIONAL = "closed form against PyMC's mode given the scales"
MARGINAL = "closed form against PyMC's marginal mode"

# In posterior sds. Both sides find the marginal mode by finite differences, so it is far less exact
# than the others. This is a rule of thumb: about the Monte Carlo error of a default fit's mean.
_MARGINAL_TOLERANCE = 0.02
# So many draws give each effect's sd to about 13%, which is enough for the unit of a tolerance.
_DRAWS_FOR_SD = 30


class _Sds(NamedTuple):
    """The posterior sds given the scales, which are the units of the gaps."""

    beta: Array  # (d,)
    effects: list[Array]  # of each latent term, (J, q)


def check_latent_modes(
    problem: Problem, mode: Mode, by_pymc: Mode, tolerance: float
) -> Iterator[Comparison]:
    """`mode` is the closed form, and `by_pymc` is `find_map()`, which holds the same scales."""
    given, ridge = ridge_at(problem, mode)
    system = given.system
    sds = _sds(given, ridge)

    if ridge.converged:
        beta = problem.centring.to_beta(system.theta(ridge.x))
        yield from compared_in_sds(RIDGE, problem.names, by_pymc.beta, beta, sds.beta, tolerance)
        effects = system.effects(ridge.x)
        yield from _worst_effects(RIDGE, problem, by_pymc.effects, effects, sds, tolerance)
    else:
        yield unavailable(RIDGE, "the iterated ridge converges too slowly to be a reference")

    for k, term in enumerate(problem.latent):
        independent_intercepts = term.columns == ("Intercept",) and not (term.dense or term.linked)
        if independent_intercepts and is_least_squares(problem):
            shrunk = _shrunk_means(problem, by_pymc, k, tau=given.precisions[k].root.item())
            yield _worst(
                SHRINKAGE, term.name, by_pymc.effects[k], shrunk, sds.effects[k], tolerance
            )

    marginal = TextbookMarginal(problem, mode, system.covariance_root(ridge.factor))
    yield from _against_marginal(problem, mode, marginal, sds, tolerance)


def _against_marginal(
    problem: Problem, mode: Mode, marginal: TextbookMarginal, sds: _Sds, tolerance: float
) -> Iterator[Comparison]:
    """All that the closed form reports."""
    textbook = marginal.density.reported(marginal.point)
    yield from _worst_effects(CONDITIONAL, problem, mode.effects, textbook.effects, sds, tolerance)

    names = problem.names
    if marginal.holds_coefficients:  # so the determinant has a say in β, as it has in ψ
        beta = newton_step_in_beta(marginal)
        yield from compared_in_sds(MARGINAL, names, mode.beta, beta, sds.beta, _MARGINAL_TOLERANCE)
    else:
        beta = textbook.beta
        yield from compared_in_sds(CONDITIONAL, names, mode.beta, beta, sds.beta, tolerance)

    step = newton_step_in_scales(marginal)
    yield from compared_in_sds(
        MARGINAL, step.names, marginal.psi, step.psi, step.sds, _MARGINAL_TOLERANCE
    )
    reported = scale_values(problem, mode)
    yield from check_reported_scales(problem, "closed form's", reported, textbook)
    yield from check_curvature(marginal)


def _sds(given: GivenScales, ridge: ConditionalMode) -> _Sds:
    system = given.system
    normals = np.random.default_rng(0).standard_normal((system.size, _DRAWS_FOR_SD))
    deviations = system.effects(given.x(ridge.factor.backward(normals)))
    return _Sds(system.beta_sd(ridge.factor), [b.std(axis=-1) for b in deviations])


def _shrunk_means(problem: Problem, mode: Mode, k: int, tau: float) -> Array:
    """The intercepts of term k, (J, 1), by the formula for partial pooling under Gaussian noise:

        b = r̄ · nτ²/(nτ² + σ²).

    A level has n rows, counted by their precisions, and r̄ is their mean residual from all of the
    model but that level's own effect. τ is the intercepts' sd, and σ that of the noise.
    """
    rows = mode_rows(problem)
    levels = rows.latent[problem.latent[k].part].codes
    n = np.bincount(levels, rows.precision)
    residuals = rows.y - problem.eta(rows, mode.beta, mode.effects)
    mean_residual = np.bincount(levels, rows.precision * residuals) / n + mode.effects[k][:, 0]
    shrinkage = n * tau**2 / (n * tau**2 + mode.scales["sigma"] ** 2)
    return (shrinkage * mean_residual)[:, None]


def _worst_effects(
    name: str,
    problem: Problem,
    values: Sequence[Array],
    references: Sequence[Array],
    sds: _Sds,
    tolerance: float,
) -> Iterator[Comparison]:
    """A row for each latent term."""
    for k, term in enumerate(problem.latent):
        yield _worst(name, term.title, values[k], references[k], sds.effects[k], tolerance)


def _worst(
    name: str, title: str, values: Array, references: Array, sds: Array, tolerance: float
) -> Comparison:
    """Of one term's effects, (J, q), the one that is furthest off."""
    gaps = (values - references) / np.where(sds > 0, sds, 1.0)  # an effect whose τ is 0 has no sd
    j = np.argmax(np.abs(gaps))
    value, reference, gap = values.flat[j], references.flat[j], gaps.flat[j]
    term = f"effects of {title}"
    return compared(name, term, value, reference, gap=gap, tolerance=tolerance, unit="sd")
