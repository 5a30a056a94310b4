"""How many knots each smooth needs, where the formula does not say.

A model is first laid out with the fewest, and roughly fitted. Then there are two signs of too few,
and either moves the smooth up its `ladder`, until neither shows:

- Its partial residuals have a far higher marginal likelihood under more knots. That finds wiggles
  so quick that the present knots see only noise, and fit a line.
- It uses most of its degrees of freedom. The basis, and not the penalty, is then what holds the
  curve back, and the band knows nothing of that bias (Wood 2017, §5.9).

More knots than are needed cost time, and change the curve very little. Where a column is skewed,
the same marginal likelihood says whether the penalty should follow the knots' spacing.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_linear.errors import InputError
from bayes_linear.inference.mixed.approximation import LatentApproximation, approximate_latent
from bayes_linear.inference.mixed.cholesky import solve
from bayes_linear.inference.mixed.marginal import Marginal
from bayes_linear.inference.mixed.partial_residuals import partial_residuals
from bayes_linear.inference.mixed.rivals import factorises_quickly
from bayes_linear.inference.mixed.system import information, system_of
from bayes_linear.inference.modes.peaks import peaks
from bayes_linear.inference.modes.soundness import require_posterior
from bayes_linear.inputs.design import scenarios
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent import smooths
from bayes_linear.inputs.design.latent.choices import Choices
from bayes_linear.inputs.design.latent.curves import CurveEncoder, Shape
from bayes_linear.inputs.design.rows import Rows
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.calls import SmoothCall
from bayes_linear.model.building.rows import with_latent_of
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares
from bayes_linear.runtime import progress

_FULL = 0.8  # of the penalised coefficients. With it the bands of docs/calibration.md cover
_MOST_COPIES = 2  # of a row. With more, the fit spends its freedom on noise, which is no sign
_PROBES = 16  # for a trace. In a smooth's basis the matrix is nearly diagonal, so few will do

type Shapes = dict[SmoothCall, Shape]


def with_enough_knots(design: Design, problem: Problem) -> tuple[Design, Problem]:
    """A model that has no posterior is left as it is, to be refused when it is fitted."""
    while free := _free(design, problem):
        shapes: Shapes = {}
        with contextlib.suppress(InputError), progress.waiting("Choosing the knots"):
            require_posterior(problem)
            shapes = _better_shapes(design, problem, free)
        if not shapes:
            break
        design, problem = _reshaped(design, problem, shapes)
    return design, problem


def with_knots_over(design: Design, problem: Problem, added: Rows) -> tuple[Design, Problem]:
    """For a model to which these rows were `added`: knots that reach them, and enough of them."""
    if outgrown := smooths.outgrown(design, map(SelectedRows.of, added.frames())):
        design, problem = _reshaped(design, problem, outgrown)
    return with_enough_knots(design, problem)


def _free(design: Design, problem: Problem) -> dict[int, CurveEncoder]:
    """The smooths whose shape can still change, by their places among the latent terms."""
    return {
        k: encoder
        for k, encoder in enumerate(design.latent[term.part] for term in problem.latent)
        if isinstance(encoder, CurveEncoder) and encoder.curve.call.knots is None
        if encoder.higher_knots or encoder.curve.higher_powers
    }


def _better_shapes(design: Design, problem: Problem, free: dict[int, CurveEncoder]) -> Shapes:
    """A call's levels and outputs share a shape, which is what the most demanding asks for.

    Pooled levels have few rows each, and one may ask by chance, so a quarter of them must.
    """
    system, near = system_of(problem), _rough_fit(problem)
    if not np.isfinite(near.x).all():
        return {}
    fit = problem.centring.to_beta(system.theta(near.x)), near.scales, system.effects(near.x)
    full = {k: free[k].higher_knots and _freedom_used(problem, near, k) > _FULL for k in free}
    asked: dict[SmoothCall, list[Shape]] = {}
    for k, residuals in partial_residuals(design, problem, free, fit):
        curve, wanted = free[k].curve, residuals.shape()
        if wanted == curve.shape and full[k] and residuals.copies < _MOST_COPIES:
            wanted = Shape(free[k].higher_knots[0], wanted.power)
        asked.setdefault(curve.call, []).append(wanted)
    single: Shapes = {}
    pooled: Shapes = {}
    curves = {encoder.curve.call: encoder.curve for encoder in free.values()}  # any one of each
    for call, shapes in asked.items():
        curve = curves[call]
        knots, power = np.quantile(shapes, 0.75 if curve.pooled else 1, axis=0, method="lower")
        if (wanted := Shape(int(knots), float(power))) != curve.shape:
            (pooled if curve.pooled else single)[call] = wanted
    # Pooled levels would each take up whatever their common curve still lacks, so they wait for it.
    return single or pooled


def _rough_fit(problem: Problem) -> LatentApproximation:
    """Under Gaussian noise it is at the scales' marginal mode, which needs no rows in memory."""
    if not (
        is_least_squares(problem) and has_normal_priors(problem) and factorises_quickly(problem)
    ):
        return approximate_latent(problem)
    marginal = Marginal(problem)
    coordinates, system = marginal.coordinates, marginal.system
    start = next((peak.phi for peak in peaks(problem)), coordinates.unconstrain(marginal.start))
    if not np.isfinite(marginal.log_density(phi := marginal.rough_mode(start))):
        raise InputError("The model's density cannot be computed.")
    psi, x = coordinates.constrain(phi), marginal.last.x
    scales, each = coordinates.scales(psi), [own for _, own in coordinates.by_term(psi)]
    curvature = information(problem, x, scales).with_corner(system.prior(x)[2])
    return LatentApproximation(x, scales, each, curvature, coordinates.precisions(psi))


def _freedom_used(problem: Problem, near: LatentApproximation, k: int) -> float:
    """Term k's effective degrees of freedom, over its number of effects.

    That is 1 less the mean posterior variance of its standardised effects, with all other terms
    integrated out. The trace is Hutchinson's estimate: the mean of eᵀ·V·e over random signs e.
    """
    system, (J, q) = system_of(problem), problem.latent[k].shape
    signs, probes = (
        np.random.default_rng(0).choice([-1, 1], (J, q, _PROBES)),
        np.zeros((system.size, _PROBES)),
    )
    system.levels(probes, k)[...] = signs / np.diag(near.precisions[k].root)[:, None]
    variances = probes * solve(system, near.curvature, near.precisions, probes)
    return float(1 - variances.sum() / signs.size)


def _reshaped(design: Design, problem: Problem, shapes: Shapes) -> tuple[Design, Problem]:
    rows, every = problem.require_rows("Choosing the knots"), Choices.of(design.latent, "include")

    def weighted() -> Iterator[SelectedRows]:
        for selected, block in scenarios.training(design, rows, every):
            yield replace(selected, inputs={"weights": block.observations})

    changed = smooths.reshaped(design, shapes, weighted)
    return changed, with_latent_of(changed, replace(problem, rows=rows.encoded_by(changed)))
