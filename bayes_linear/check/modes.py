"""What `closed_form()` and `find_map()` report, held against each other and the textbook model."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.comparisons import Comparison, compared, unavailable
from bayes_linear.check.marginal import PlainMarginal
from bayes_linear.check.stationarity import steepest_slope
from bayes_linear.check.textbook import reported_scales
from bayes_linear.errors import InputError
from bayes_linear.inference.mixed.mode import ridge_at
from bayes_linear.inference.modes.approximation import Approximation, approximate
from bayes_linear.inference.modes.found import Mode, rounding_error, scale_values, whitening_at
from bayes_linear.inference.modes.mode import closed_form
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_kinked, is_least_squares
from bayes_linear.pymc_model.find_map import Whitened, find_map, mode_rows

MODE_TOLERANCE = 1e-6  # posterior sds
MARGINAL_TOLERANCE = 0.02  # posterior sds, for a mode that is found by differences
KINKED_TOLERANCE = 1e-3  # nats
MAP, ROWS = "find_MAP against the closed form", "gradient on the raw rows"
MARGINAL = "closed form against PyMC's marginal mode"
CONDITIONAL = "closed form against PyMC's mode given the scales"


def check_modes(problem: Problem) -> Iterator[Comparison]:
    try:
        mode = closed_form(problem)
        at = approximate(problem.without_latent) if problem.latent else whitening_at(problem, mode)
    except InputError as why:
        yield unavailable(MAP, why)
        return
    tolerance = max(MODE_TOLERANCE, rounding_error(problem, at))
    try:
        arrived = find_map(problem).converged, mode.converged
        if not all(arrived):
            yield compared("both solvers converged", "", arrived, 1, 0.5, "")
        if problem.latent:
            yield from _with_effects(problem, mode, tolerance)
        else:
            yield from _against_map(problem, mode, at, tolerance)
    except InputError as why:
        yield unavailable(MAP, why)
    try:
        if not problem.latent:
            slope = steepest_slope(problem, at)
            yield compared(ROWS, "", (slope, 0), slope, tolerance, "1/sd")
    except InputError as why:
        yield unavailable(ROWS, why)


def _against_map(
    problem: Problem, mode: Mode, at: Approximation, tolerance: float
) -> Iterator[Comparison]:
    found = find_map(problem)
    if is_kinked(problem):
        # A mode on a corner need not be unique, so values are compared and not positions.
        rows, origin = mode_rows(problem), np.zeros(len(problem.optimised_parameters) + problem.d)
        values = [Whitened(problem, x, rows)(origin)[0] for x in (whitening_at(problem, found), at)]
        yield compared(MAP, "log density", values, values[0] - values[1], KINKED_TOLERANCE, "nats")
        return
    names, free = [*problem.names, *problem.optimised_parameters], problem.optimised_parameters
    values, expected = ([*x.beta, *(x.scales[name] for name in free)] for x in (found, mode))
    sds = [*at.beta_sd(problem.centring), *(mode.scales[name] * at.spreads[name] for name in free)]
    yield from _each(MAP, names, values, expected, sds, tolerance)


def _with_effects(problem: Problem, mode: Mode, tolerance: float) -> Iterator[Comparison]:
    found, (given, ridge) = find_map(problem), ridge_at(problem, mode)
    system, sd = given.system, given.system.beta_sd(ridge.factor)
    # Thirty draws tell each effect's sd well enough for a tolerance.
    z = np.random.default_rng(0).standard_normal((system.size, 30))
    sds = [b.std(axis=-1) for b in system.effects(given.x(ridge.factor.backward(z)))]

    def effects(name: str, values: Sequence[Array], expected: Sequence[Array]) -> list[Comparison]:
        each = zip(problem.latent, values, expected, sds, strict=True)
        return [_worst(name, term.title, b, other, sd, tolerance) for term, b, other, sd in each]

    name, beta = "find_MAP against ridge, given the scales", system.theta(ridge.x)
    if ridge.converged:
        beta = problem.centring.to_beta(beta)
        yield from _each(name, problem.names, found.beta, beta, sd, tolerance)
        yield from effects(name, found.effects, system.effects(ridge.x))
    else:
        yield unavailable(name, "the iterated ridge converges too slowly to be a reference")
    for k, term in enumerate(problem.latent):
        if (
            is_least_squares(problem)
            and term.columns == ("Intercept",)
            and not (term.dense or term.linked)
        ):
            name, b = "find_MAP against the shrinkage formula", found.effects[k][:, 0]
            shrunk = _shrunk(problem, found, k, given.precisions[k].root.item())
            yield _worst(name, term.name, b, shrunk, sds[k][:, 0], tolerance)

    marginal = PlainMarginal(problem, mode, system.covariance_root(ridge.factor))
    plain = marginal.conditional_mode()
    yield from effects(CONDITIONAL, mode.effects, plain.effects)
    if marginal.conditions_on_coefficients:
        yield from _each(
            MARGINAL, problem.names, mode.beta, marginal.best_beta(), sd, MARGINAL_TOLERANCE
        )
    else:
        yield from _each(CONDITIONAL, problem.names, mode.beta, plain.beta, sd, tolerance)
    yield from _each(MARGINAL, *marginal.best_scales(), MARGINAL_TOLERANCE)
    yield from reported_scales(problem, "closed form's", scale_values(problem, mode), plain)
    yield from marginal.weights_against_pymc()


def _shrunk(problem: Problem, mode: Mode, k: int, tau: float) -> Array:
    """Each level's mean residual without its own effect, times nτ²/(nτ² + σ²)."""
    rows = mode_rows(problem)
    residual = rows.y - problem.eta(rows, mode.beta, mode.effects)
    codes = rows.latent[problem.latent[k].part].codes
    n = np.bincount(codes, rows.precision)
    own = np.bincount(codes, rows.precision * residual) / n + mode.effects[k][:, 0]
    return n * tau**2 / (n * tau**2 + mode.scales["sigma"] ** 2) * own


def _each(
    name: str, terms: Sequence[str], values: object, expected: object, sds: object, tolerance: float
) -> Iterator[Comparison]:
    for term, (value, reference, sd) in zip(
        terms, np.transpose([values, expected, sds]), strict=True
    ):
        yield compared(name, term, (value, reference), (value - reference) / sd, tolerance, "sd")


def _worst(
    name: str, group: str, values: Array, expected: Array, sd: Array, tolerance: float
) -> Comparison:
    """Of a term's effects, the one that is furthest off."""
    gaps = (values - expected) / np.where(sd > 0, sd, 1.0)  # an effect whose τ is 0 has no sd
    at = np.argmax(np.abs(gaps))
    pair = values.flat[at], expected.flat[at]
    return compared(name, f"effects of {group}", pair, gaps.flat[at], tolerance, "sd")
