"""The densities that the draws are held against, held in turn against the textbook model's.

A sampler and its reference rest on much the same code, and agree if that is wrong. So at a few of
the draws PyMC works out the log density too. If the two differ by a constant, they are one
posterior.
"""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.comparisons import Comparison, compared, unavailable
from bayes_linear.errors import InputError
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.conditional import GivenScales
from bayes_linear.inference.mixed.system import squares_of
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.found import rounding_error
from bayes_linear.inference.modes.posterior import exact_posterior, has_exact_posterior
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, under_joint_prior
from bayes_linear.model.properties import is_least_squares
from bayes_linear.pymc_model.density import (
    PlainDensity,
    Point,
    Reported,
    plain_density,
    triangle_rows,
)

TOLERANCE = 1e-3  # nats. Log densities that close have means within a thousandth of an sd
DENSITY, LIKELIHOOD = "draws' log density against PyMC's", "draws' log likelihood against PyMC's"
_POINTS, _ROWS = 6, 10_000


def check_densities(problem: Problem, draws: Draws) -> Iterator[Comparison]:
    try:
        picked = list(_picked(problem, draws))
        error = rounding_error(problem, approximate(problem.without_latent))
    except InputError as why:
        yield unavailable(DENSITY, why)
        return
    tolerance, points = max(TOLERANCE, 10 * error), [point for point, _ in picked]
    for name, comparisons in (
        (LIKELIHOOD, _likelihoods(problem, picked, tolerance)),
        (DENSITY, _densities(problem, points, tolerance)),
    ):
        try:
            yield from comparisons
        except InputError as why:
            yield unavailable(name, why)
    if problem.latent:
        point, drawn = picked[0]
        scales = {name: x.item() for name, x in drawn.scales.items()}
        yield from reported_scales(
            problem, "draws'", scales, plain_density(problem).reported(point)
        )


def reported_scales(
    problem: Problem, whose: str, values: Mapping[str, float], plain: Reported
) -> Iterator[Comparison]:
    """The latent terms' scales as they are reported, and as the textbook model has them."""
    for term, root, rho in zip(problem.latent, plain.roots, plain.links[::3], strict=True):
        sd = np.sqrt(np.diag(covariance := root @ root.T))
        with np.errstate(invalid="ignore"):
            correlations = [covariance[a, b] / (sd[a] * sd[b]) for a, b in term.pairs]
        correlations += [rho if sd[0] else np.nan] * term.persistent
        sizes = [*(sd[j] or 1.0 for j in term.reported_sds), *[1.0] * len(correlations)]
        expected = [*sd[term.reported_sds], *correlations]
        for name, reference, size in zip(term.names, expected, sizes, strict=True):
            gap = (
                0
                if np.isnan([values[name], reference]).all()
                else (values[name] - reference) / size
            )
            pair = values[name], reference
            yield compared(
                f"{whose} scales as PyMC reports them", name, pair, gap, 1e-4, "relative"
            )


def _picked(problem: Problem, draws: Draws) -> Iterator[tuple[Point, Draws]]:
    """A few evenly spaced draws: as the textbook model's variables, and as they are reported."""
    for place in np.unique(np.linspace(0, draws.beta[..., 0].size - 1, _POINTS).astype(int)):
        one = draws.at(place)
        one = replace(one, effects=tuple(b.astype(float) for b in one.effects))
        scales = problem.scales(**{name: one.scales[name] for name in problem.inferred_parameters})
        point = Point(problem.centring.to_theta(one.beta), scales)
        if problem.latent:
            coordinates = ScaleCoordinates(problem, {})
            each = coordinates.by_term(coordinates.from_report(one.scales, 1)[0])
            z = [
                term.standardised(psi, b) for (term, psi), b in zip(each, one.effects, strict=True)
            ]
            point = replace(point, psi=[psi for _, psi in each], z=z)
        if term := problem.joint:
            own = {name: x[None] for name, x in one.require_joint_scales().items()}
            values = term.pymc_values(point.theta[None, term.span], own, scales)
            point = replace(point, joint={name: x[0] for name, x in values.items()})
        yield point, one


def _likelihoods(
    problem: Problem, picked: list[tuple[Point, Draws]], tolerance: float
) -> Iterator[Comparison]:
    """Of some raw rows, from the draws as they are reported, as `loo` and `predict` take them."""
    rows = next(problem.require_rows("This comparison").blocks())
    if not len(rows):
        return
    rows, ours, theirs, rounded = rows[:: -(-len(rows) // _ROWS)], [], [], []
    for point, drawn in picked:
        with np.errstate(all="ignore"):
            at = evaluate(problem, rows, drawn.beta, point.scales, drawn.effects)
            ours.append(rows.weights @ at.log_likelihood())
        theirs.append((found := plain_density(problem).likelihood(point, rows)).value)
        rounded.append(found.rounded)
    yield _worst(LIKELIHOOD, np.array(ours), np.array(theirs), tolerance)
    if np.median(rounded) > TOLERANCE:
        raise InputError(
            "PyMC's distribution loses its digits on rows as extreme as some of these, so there "
            "the package's own formula stood in for it"
        )


def _densities(problem: Problem, points: list[Point], tolerance: float) -> Iterator[Comparison]:
    density = plain_density(problem)
    if is_least_squares(problem) and not problem.latent:
        theirs = _totals(density, points, rows := triangle_rows(problem))
        theirs -= (problem.n - len(rows)) * np.log([point.scales["sigma"] for point in points])
    else:
        totals = functools.partial(_totals, density, points)
        theirs = problem.require_rows("This comparison").reduce(totals, np.add)
    theirs += [density.prior(point)[0] + _log_jacobian(problem, point) for point in points]
    with np.errstate(all="ignore"):
        ours = np.array([_log_density(problem, point) for point in points])
    if is_least_squares(problem) and problem.latent:
        tolerance += 10 * squares_of(problem).rounding(points[0].scales["sigma"])
    tolerance += 1e-14 * np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max()
    if len(points) > 1:
        yield _worst(DENSITY, ours - ours.mean(), theirs - theirs.mean(), tolerance)


def _totals(density: PlainDensity, points: list[Point], rows: Block) -> Array:
    return np.array([density.likelihood(point, rows).value for point in points])


def _log_density(problem: Problem, point: Point) -> Any:
    """As the references have it, in unbounded scales, and without any joint prior."""
    theta, scales = point.theta, point.scales
    if has_exact_posterior(problem):
        return exact_posterior(problem).log_density(theta, scales["sigma"])
    if not problem.latent:
        total = LogPosterior(problem).value(theta[None], scales)[0]
    else:
        coordinates = ScaleCoordinates(problem, problem.inferred_parameters)
        psi = coordinates.join(scales, point.psi)
        given = GivenScales(problem, scales, coordinates.precisions(psi))
        v = np.concatenate(
            [*(point.z[k].ravel() for k in given.system.terms), given.system.gamma(theta)]
        )
        total = given.expand(v)[0] + coordinates.log_prior(psi, jacobian=True)
    return total - sum(
        problem.priors.each[j].log_density(theta[j]) for j in under_joint_prior(problem)
    )


def _log_jacobian(problem: Problem, point: Point) -> float:
    """From the unbounded scales to PyMC's: each τ and ρ, and R's factor below its diagonal."""
    total, h = sum(np.log(point.scales[name]) for name in problem.inferred_parameters), 1e-6
    for term, psi in zip(problem.latent, point.psi, strict=True):
        total += np.log(psi[: (k := len(term.inferred))]).sum()
        if term.persistent:
            total += np.log((term.rho(psi) - term.least_rho) * (1 - term.rho(psi)))
        if term.pairs:
            steps = np.array([h, -h])[:, None, None] * np.eye(len(term.pairs))
            moved = np.tile(psi, (2, len(term.pairs), 1))
            moved[..., k:] = np.tanh(np.arctanh(psi[k:]) + steps)
            columns, rows = np.transpose(term.pairs)
            up, down = term.factors(moved)[1][..., rows, columns]
            total += np.linalg.slogdet((up - down) / (2 * h))[1]
    return total


def _worst(name: str, ours: Array, theirs: Array, tolerance: float) -> Comparison:
    at = np.argmax(np.abs(ours - theirs))
    return compared(name, "", (ours[at], theirs[at]), ours[at] - theirs[at], tolerance, "nats")
