"""Which steps whiten a problem. Each rests on a Gaussian near its posterior, from the closed forms.

Without latent terms or a horseshoe there is one: x = mode + L·w.
"""

import numpy as np
from scipy import linalg, sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.stages import Stages
from bayes_linear.inference.mixed.system import system_of
from bayes_linear.inference.mixed.transport import Transport
from bayes_linear.inference.mixed.variational import approximate_latent
from bayes_linear.inference.modes.approximation import Approximation, approximate
from bayes_linear.inference.samplers.given_sigma import GivenSigma, has_funnel
from bayes_linear.inference.samplers.warp import Warp
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares
from bayes_linear.model.summaries.qr import triangle
from bayes_linear.model.terms.horseshoe import HorseshoeTerm
from bayes_linear.pymc_model.whitening.effects import GivenScales
from bayes_linear.pymc_model.whitening.horseshoe import GivenHorseshoeScales, with_normal_priors
from bayes_linear.pymc_model.whitening.layout import Layout
from bayes_linear.pymc_model.whitening.steps import (
    Affine,
    Step,
    ThetaGivenSigma,
    Whitening,
    WithinBounds,
)

# Tuning draws. Where the Gaussian is close, only the step size is left to find; nutpie's own
# default serves where the mass matrix has something to learn.
_BRIEF, _USUAL = 100, 400
_WIDEST_SCALE = 0.4  # the sd at which a latent term's φ starts, however few its levels


def whitening_of(problem: Problem) -> Whitening:
    layout = Layout(problem)
    if isinstance(problem.joint, HorseshoeTerm):
        # The local scales have long tails. They call for shorter steps, and for a mass matrix from
        # the draws' own variances. Even so a move is worth about a quarter of an independent draw,
        # at which R-hat would often fail for one slope among hundreds.
        steps = _for_horseshoe(layout, problem.joint)
        return Whitening(
            layout, steps, _USUAL, target_accept=0.9, adaptation="draw_diag", thinning=2
        )
    if problem.latent:
        return Whitening(layout, _for_latent_terms(layout), _USUAL)

    gaussian = approximate(problem)
    scales = _scales(layout, gaussian)
    if has_funnel(problem):
        given_sigma = ThetaGivenSigma(GivenSigma(problem, gaussian), np.array(layout.places))
        return Whitening(layout, [scales, given_sigma], _USUAL)
    affine = _side_by_side(scales, _coefficients(layout, gaussian))
    steps = [*_within_bounds(layout, gaussian), affine]
    nearly_gaussian = has_normal_priors(problem) and not problem.priors.bounds and not problem.wide
    has_scales = problem.inferred_parameters and not is_least_squares(problem)
    if nearly_gaussian and not has_scales:
        return Whitening(layout, steps, _BRIEF, nearly_normal=True)
    return Whitening(layout, steps, _USUAL)


def _for_latent_terms(layout: Layout) -> list[Step]:
    scales, stages = _stages(layout, layout.problem, coefficients_first=False)
    effects = GivenScales(layout, Transport(stages, layout.coordinates))
    gaussian = stages.coefficients
    return [scales, effects, *_within_bounds(layout, gaussian), _coefficients(layout, gaussian)]


def _for_horseshoe(layout: Layout, term: HorseshoeTerm) -> list[Step]:
    normal = with_normal_priors(layout.problem, term)
    effects = []
    if normal.latent:
        scales, stages = _stages(layout, normal, coefficients_first=True)
        gaussian = stages.coefficients
        effects.append(GivenScales(layout, Transport(stages, layout.coordinates), gaussian.theta))
    else:
        gaussian = approximate(normal)
        scales = _scales(layout, gaussian)
    return [
        *_within_bounds(layout, gaussian),
        _side_by_side(scales, _coefficients(layout, gaussian)),
        GivenHorseshoeScales(layout, term, gaussian),
        *effects,
    ]


def _stages(layout: Layout, problem: Problem, *, coefficients_first: bool) -> tuple[Affine, Stages]:
    """The step for the scales, and the order in which the effects are standardised."""
    coordinates, approximation = layout.coordinates, approximate_latent(problem)
    phi = coordinates.unconstrain(coordinates.join(approximation.scales, approximation.psi))
    scales = Affine(layout.phi, phi, np.diag(np.minimum(coordinates.least_sd, _WIDEST_SCALE)))
    return scales, Stages.of(system_of(problem), approximation, given_first=coefficients_first)


def _scales(layout: Layout, gaussian: Approximation) -> Affine:
    names = layout.problem.inferred_parameters
    centre = np.log([gaussian.scales[name] for name in names])
    return Affine(layout.phi, centre, np.diag([gaussian.spreads[name] for name in names]))


def _coefficients(layout: Layout, gaussian: Approximation) -> Affine:
    places = layout.places
    return Affine(layout.coefficients, gaussian.theta[places], _root(layout, gaussian)[places])


def _root(layout: Layout, gaussian: Approximation) -> Array:
    """L, (d, ·), of the coefficients that have priors of their own. Its other rows are 0."""
    if not layout.problem.joint:
        return sparse.csr_array(gaussian.L) if layout.problem.wide else gaussian.L
    root = np.zeros((layout.problem.d, len(layout.places)))
    root[layout.places] = triangle(gaussian.L[layout.places].T).T
    return root


def _within_bounds(layout: Layout, gaussian: Approximation) -> list[Step]:
    bounds = layout.problem.priors.bounds
    if bounds is None:
        return []
    warp = Warp.of(bounds, gaussian.theta, _root(layout, gaussian))
    return [WithinBounds(layout.coefficients, warp)]


def _side_by_side(first: Affine, second: Affine) -> Affine:
    """Two adjacent steps as one, which saves a tenth of a small model's time."""
    if sparse.issparse(second.root):
        root = sparse.block_diag([first.root, second.root], format="csr")
    else:
        root = linalg.block_diag(first.root, second.root)
    span = slice(first.span.start, second.span.stop)
    return Affine(span, np.concatenate([first.centre, second.centre]), root)
