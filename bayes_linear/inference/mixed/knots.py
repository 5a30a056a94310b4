"""How many knots each smooth needs, where the formula does not say.

A model is first laid out with the fewest, and roughly fitted. There are then two signs of too few
knots. Either one gives the smooth more, and the model is fitted again, until neither shows.

- Its partial residuals have a far higher marginal likelihood under more knots. That finds wiggles
  so quick that the present knots see only noise, and fit a line.
- It uses most of its degrees of freedom. The basis, and not the penalty, is then what holds the
  curve back, and the band knows nothing of that bias (Wood 2017, §5.9).

More knots than are needed cost time, and change the curve very little. Where a column is skewed,
the same marginal likelihood says whether the penalty should follow the knots' spacing. A `Shape` is
the number of knots, and the power of the spacing by which the penalty is weighted.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_linear.errors import InputError
from bayes_linear.inference.mixed.cholesky import solve
from bayes_linear.inference.mixed.laplace import Marginal
from bayes_linear.inference.mixed.other_modes import separate_modes_with_effects
from bayes_linear.inference.mixed.partial_residuals import partial_residuals
from bayes_linear.inference.mixed.sd_scan import factorises_quickly
from bayes_linear.inference.mixed.system import information, system_of
from bayes_linear.inference.mixed.variational import LatentApproximation, approximate_latent
from bayes_linear.inference.soundness.requirements import require_posterior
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

# The share of its degrees of freedom beyond which a smooth gets more knots. With this one, the
# bands of docs/calibration.md cover the truth as often as they should.
_MOST_FREEDOM = 0.8
# Where rows come in this many copies, the fit spends its freedom on noise, which is then no sign.
_MOST_COPIES = 2
# Pooled levels have few rows each, and one may ask for more by chance. So a quarter of them must.
_POOLED_QUANTILE = 0.75
_PROBES = 16  # for a trace. In a smooth's basis the matrix is nearly diagonal, so few will do

type Shapes = dict[SmoothCall, Shape]
type Smooths = dict[int, CurveEncoder]  # by their numbers among the problem's latent terms


def with_enough_knots(design: Design, problem: Problem) -> tuple[Design, Problem]:
    """A model that has no posterior is left as it is, to be refused when it is fitted."""
    while adjustable := _adjustable_smooths(design, problem):
        shapes: Shapes = {}
        with contextlib.suppress(InputError), progress.waiting("Choosing the knots"):
            require_posterior(problem)
            shapes = _better_shapes(design, problem, adjustable)
        if not shapes:
            break
        design, problem = _reshaped(design, problem, shapes)
    return design, problem


def with_knots_over(design: Design, problem: Problem, added: Rows) -> tuple[Design, Problem]:
    """For a model to which these rows were `added`: knots that reach them, and enough of them."""
    outgrown = smooths.outgrown(design, map(SelectedRows.of, added.frames()))
    if outgrown:
        design, problem = _reshaped(design, problem, outgrown)
    return with_enough_knots(design, problem)


def _adjustable_smooths(design: Design, problem: Problem) -> Smooths:
    """Those whose formula has no `k=`, and that have a higher shape left to try."""
    adjustable = {}
    for k, term in enumerate(problem.latent):
        encoder = design.latent[term.part]
        if not isinstance(encoder, CurveEncoder) or encoder.curve.call.knots is not None:
            continue
        if encoder.higher_knots or encoder.curve.higher_powers:
            adjustable[k] = encoder
    return adjustable


def _better_shapes(design: Design, problem: Problem, adjustable: Smooths) -> Shapes:
    """The shapes to change to next.

    The levels and outputs of one call to s() share a shape, which the most demanding decides.
    """
    curves = {encoder.curve.call: encoder.curve for encoder in adjustable.values()}  # one of each
    of_single: Shapes = {}
    of_pooled: Shapes = {}
    for call, shapes in _shapes_asked_for(design, problem, adjustable).items():
        curve = curves[call]
        quantile = _POOLED_QUANTILE if curve.pooled else 1
        knots, power = np.quantile(shapes, quantile, axis=0, method="lower")
        shape = Shape(int(knots), float(power))
        if shape == curve.shape:
            continue
        if curve.pooled:
            of_pooled[call] = shape
        else:
            of_single[call] = shape
    # Pooled levels would each take up whatever their common curve still lacks, so they wait for it.
    return of_single or of_pooled


def _shapes_asked_for(
    design: Design, problem: Problem, adjustable: Smooths
) -> dict[SmoothCall, list[Shape]]:
    """For each call, the shape that each of its curves asks for, by the two signs."""
    fit = _rough_fit(problem)
    if not np.isfinite(fit.x).all():
        return {}
    cramped = [
        k
        for k, encoder in adjustable.items()
        if encoder.higher_knots and _freedom_used(problem, fit, k) > _MOST_FREEDOM
    ]
    system = system_of(problem)
    point = problem.centring.to_beta(system.theta(fit.x)), fit.scales, system.effects(fit.x)

    asked: dict[SmoothCall, list[Shape]] = {}
    for k, residuals in partial_residuals(design, problem, adjustable, point):
        encoder = adjustable[k]
        shape = residuals.shape()
        if shape == encoder.curve.shape and k in cramped and residuals.copies < _MOST_COPIES:
            shape = Shape(encoder.higher_knots[0], shape.power)
        asked.setdefault(encoder.curve.call, []).append(shape)
    return asked


def _rough_fit(problem: Problem) -> LatentApproximation:
    """Under Gaussian noise it is at the scales' marginal mode, which needs no rows in memory."""
    gaussian = is_least_squares(problem) and has_normal_priors(problem)
    if not (gaussian and factorises_quickly(problem)):
        return approximate_latent(problem)
    marginal = Marginal(problem)
    coordinates = marginal.coordinates
    modes = separate_modes_with_effects(problem)
    start = modes[0].phi if modes else coordinates.unconstrain(marginal.start)
    phi = marginal.rough_mode(start)
    if not np.isfinite(marginal.log_density(phi)):
        raise InputError("The model's density cannot be computed.")

    psi = coordinates.constrain(phi)
    scales = coordinates.scales(psi)
    x = marginal.last.x
    curvature = information(problem, x, scales).with_corner(marginal.system.prior(x).precision)
    psi_by_term = [term_psi for _, term_psi in coordinates.by_term(psi)]
    return LatentApproximation(x, scales, psi_by_term, curvature, coordinates.precisions(psi))


def _freedom_used(problem: Problem, fit: LatentApproximation, k: int) -> float:
    """Term k's effective degrees of freedom, over its number of effects.

    That is 1 − tr(V)/(number of effects), where V is the posterior covariance of its standardised
    effects. The trace is Hutchinson's estimate: the mean of eᵀVe over vectors e of random signs.
    """
    system = system_of(problem)
    signs = np.random.default_rng(0).choice([-1, 1], (*problem.latent[k].shape, _PROBES))
    prior_sd = np.diag(fit.precisions[k].root)
    probes = np.zeros((system.size, _PROBES))
    system.levels(probes, k)[...] = signs / prior_sd[:, None]
    quadratic_forms = probes * solve(system, fit.curvature, fit.precisions, probes)
    return float(1 - quadratic_forms.sum() / signs.size)


def _reshaped(design: Design, problem: Problem, shapes: Shapes) -> tuple[Design, Problem]:
    """The model with these smooths' bases made anew from the training rows."""
    rows = problem.require_rows("Choosing the knots")
    every_term = Choices.of(design.latent, "include")

    def weighted_rows() -> Iterator[SelectedRows]:
        for selected, block in scenarios.training(design, rows, every_term):
            yield replace(selected, inputs={"weights": block.observations})

    changed = smooths.reshaped(design, shapes, weighted_rows)
    return changed, with_latent_of(changed, replace(problem, rows=rows.encoded_by(changed)))
