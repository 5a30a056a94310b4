"""The package's log density, held against the textbook model's at a few of the draws.

A sampler and its reference rest on much the same code, and agree if that is wrong. This catches
such a fault: in the centring, the linear predictor, an offset or a weight, a family's likelihood, a
prior, or a Jacobian. There are two comparisons:

- The log likelihood of some raw rows, from the draws as they are reported. That is how `loo` and
  `predict` take them. Its constants matter to `loo`, so the two values must be equal.
- The log posterior, as the samplers and the references have it. If the two differ by a constant
  they are one posterior, so each is taken less its mean over the draws.

The package's density is of the scales without bounds, φ, and PyMC's is of its own variables, s:

    log p(φ) = log p(s) + log |det ∂s/∂φ|.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.comparisons import Comparison, Unavailable, compared, unavailable
from bayes_linear.check.reported_scales import check_reported_scales
from bayes_linear.errors import InputError
from bayes_linear.inference.conjugate.regression import exact_posterior, has_exact_posterior
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.conditional_mode import GivenScales
from bayes_linear.inference.mixed.system import squares_of
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.mode import rounding_error
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, under_joint_prior
from bayes_linear.model.properties import is_least_squares
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.pymc_model.density import Point, TextbookDensity, textbook_density
from bayes_linear.pymc_model.triangle import triangle_rows

DENSITY = "draws' log density against PyMC's"
LIKELIHOOD = "draws' log likelihood against PyMC's"

# In nats. Two log densities that are this close have means within about a thousandth of an sd.
_TOLERANCE = 1e-3
# Where rounding can exceed that, the tolerance is so many times its estimate, which is rough.
_ROUNDING_MARGIN = 10
# And a long sum has a rounding error of its own, relative to its size: 45 times float64's.
_ROUNDING_OF_SUM = 1e-14
# No Monte Carlo error enters, so a few draws are enough. Each costs a pass over the rows.
_DRAWS = 6
# A fault in a likelihood shows on this many rows as well as on more.
_MOST_ROWS = 10_000
# Of the central differences for the correlations' Jacobian, whose error is then about 1e-10.
_STEP = 1e-6


def check_densities(problem: Problem, draws: Draws) -> Iterator[Comparison]:
    try:
        chosen = _evenly_spaced(draws)
        points = [_as_point(problem, draw) for draw in chosen]
        # A shift of so many sds changes the log density at a draw by about as many nats.
        rounding = rounding_error(problem, approximate(problem.without_latent))
    except InputError as why:
        yield unavailable(DENSITY, why)
        return
    tolerance = max(_TOLERANCE, _ROUNDING_MARGIN * rounding)

    try:
        yield from _log_likelihoods(problem, chosen, points, tolerance)
    except InputError as why:
        yield unavailable(LIKELIHOOD, why)
    try:
        yield from _log_posteriors(problem, points, tolerance)
    except InputError as why:
        yield unavailable(DENSITY, why)
    if problem.latent:
        reported = {name: value.item() for name, value in chosen[0].scales.items()}
        textbook = textbook_density(problem).reported(points[0])
        yield from check_reported_scales(problem, "draws'", reported, textbook)


def _evenly_spaced(draws: Draws) -> list[Draws]:
    """A few single draws, with their effects in double precision."""
    last = draws.beta[..., 0].size - 1
    places = np.unique(np.linspace(0, last, _DRAWS).astype(int))
    chosen = [draws.at(place) for place in places]
    return [replace(draw, effects=tuple(b.astype(float) for b in draw.effects)) for draw in chosen]


def _as_point(problem: Problem, draw: Draws) -> Point:
    """One draw, as values of the textbook model's variables."""
    scales = problem.scales(**{name: draw.scales[name] for name in problem.inferred_parameters})
    point = Point(problem.centring.to_theta(draw.beta), scales)
    if problem.latent:
        coordinates = ScaleCoordinates(problem, {})
        all_scales = coordinates.from_report(draw.scales, 1)[0]
        psi = [of_term for _, of_term in coordinates.by_term(all_scales)]
        z = [term.standardised(psi[k], draw.effects[k]) for k, term in enumerate(problem.latent)]
        point = replace(point, psi=psi, z=z)
    if problem.joint:  # whose method takes a leading axis of draws
        joint_scales = {name: x[None] for name, x in draw.require_joint_scales().items()}
        slopes = point.theta[None, problem.joint.span]
        values = problem.joint.pymc_values(slopes, joint_scales, scales)
        point = replace(point, joint={name: x[0] for name, x in values.items()})
    return point


def _log_likelihoods(
    problem: Problem, draws: Sequence[Draws], points: Sequence[Point], tolerance: float
) -> Iterator[Comparison]:
    """On evenly spaced rows of the first block."""
    rows = next(problem.require_rows("This comparison").blocks())
    if not len(rows):
        return
    rows = rows[:: math.ceil(len(rows) / _MOST_ROWS)]

    ours, by_pymc, stood_in = [], [], []
    for draw, point in zip(draws, points, strict=True):
        with np.errstate(all="ignore"):
            evaluation = evaluate(problem, rows, draw.beta, point.scales, draw.effects)
            ours.append(rows.weights @ evaluation.log_likelihood())
        likelihood = textbook_density(problem).likelihood(point, rows)
        by_pymc.append(likelihood.value)
        stood_in.append(likelihood.stood_in)
    yield _worst(LIKELIHOOD, np.array(ours), np.array(by_pymc), tolerance)
    if np.median(stood_in) > _TOLERANCE:
        raise Unavailable(
            "PyMC's distribution loses its digits on rows as extreme as some of these, so there "
            "the package's own formula stood in for it"
        )


def _log_posteriors(
    problem: Problem, points: Sequence[Point], tolerance: float
) -> Iterator[Comparison]:
    by_pymc = _textbook_log_posteriors(problem, points)
    with np.errstate(all="ignore"):
        ours = np.array([_our_log_posterior(problem, point) for point in points])

    if is_least_squares(problem) and problem.latent:
        # Ours comes from sums of squares, which cancel where the levels lie far apart.
        tolerance += _ROUNDING_MARGIN * squares_of(problem).rounding(points[0].scales["sigma"])
    tolerance += _ROUNDING_OF_SUM * np.abs(by_pymc[np.isfinite(by_pymc)]).max(initial=0)
    if len(points) > 1:
        yield _worst(DENSITY, ours - ours.mean(), by_pymc - by_pymc.mean(), tolerance)


def _textbook_log_posteriors(problem: Problem, points: Sequence[Point]) -> Array:
    """log p(φ) at each point, on all the rows."""
    density = textbook_density(problem)
    of_block = functools.partial(_textbook_log_likelihoods, density, points)
    if is_least_squares(problem) and not problem.latent:
        log_likelihoods = of_block(triangle_rows(problem))
    else:
        log_likelihoods = problem.require_rows("This comparison").reduce(of_block, np.add)
    log_priors = [density.prior(point)[0] + _log_jacobian(problem, point) for point in points]
    return log_likelihoods + log_priors


def _textbook_log_likelihoods(
    density: TextbookDensity, points: Sequence[Point], rows: Block
) -> Array:
    return np.array([density.likelihood(point, rows).value for point in points])


def _our_log_posterior(problem: Problem, point: Point) -> Any:
    """log p(φ) by the code that the model's sampler and reference use.

    A joint prior such as the horseshoe is left out, as it is from the textbook density.
    """
    theta, scales = point.theta, point.scales
    if has_exact_posterior(problem):
        return exact_posterior(problem).log_density(theta, scales["sigma"])
    if problem.latent:
        coordinates = ScaleCoordinates(problem, problem.inferred_parameters)
        psi = coordinates.join(scales, point.psi)
        given = GivenScales(problem, scales, coordinates.precisions(psi))
        effects = [point.z[k].ravel() for k in given.system.terms]
        given_scales, _, _ = given.expand(np.concatenate([*effects, given.system.gamma(theta)]))
        total = given_scales + coordinates.log_prior(psi, jacobian=True)
    else:
        total = LogPosterior(problem).value(theta[None], scales)[0]
    # Those totals have normal priors that stand in for the joint one.
    stand_ins = (problem.priors.each[j].log_density(theta[j]) for j in under_joint_prior(problem))
    return total - sum(stand_ins)


def _log_jacobian(problem: Problem, point: Point) -> float:
    """log |det ∂s/∂φ|, but for a constant. For a positive scale φ = log s, which gives log s."""
    total = sum(np.log(point.scales[name]) for name in problem.inferred_parameters)
    for term, psi in zip(problem.latent, point.psi, strict=True):
        sds = psi[: len(term.inferred)]
        total += np.log(sds).sum()
        if term.persistent:  # its ρ is tanh φ, stretched to run from `least_rho` to 1
            rho = term.rho(psi)
            total += np.log((rho - term.least_rho) * (1 - rho))
        if term.pairs:
            total += _log_jacobian_of_correlations(term, psi)
    return total


def _log_jacobian_of_correlations(term: LatentTerm, psi: Array) -> float:
    """tanh φ are the partial correlations, and s is their Cholesky factor below its diagonal.

    It is taken by differences, so that it shares no formula with the package's own Jacobian.
    """
    sds, partial_correlations = np.split(psi, [len(term.inferred)])
    phi = np.arctanh(partial_correlations)
    columns, rows = np.transpose(term.pairs)

    def below_diagonal(phi: Array) -> Array:
        _, cholesky = term.factors(np.concatenate([sds, np.tanh(phi)]))
        return cholesky[rows, columns]

    steps = _STEP * np.eye(len(phi))
    jacobian = [(below_diagonal(phi + h) - below_diagonal(phi - h)) / (2 * _STEP) for h in steps]
    return np.linalg.slogdet(jacobian).logabsdet


def _worst(name: str, ours: Array, by_pymc: Array, tolerance: float) -> Comparison:
    """The draw at which the two differ most."""
    gaps = ours - by_pymc
    s = np.argmax(np.abs(gaps))
    return compared(name, "", ours[s], by_pymc[s], gap=gaps[s], tolerance=tolerance, unit="nats")
