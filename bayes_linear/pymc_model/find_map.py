"""The mode by `pm.find_MAP` on the textbook model, in coordinates where it is sure to arrive.

The closed form supplies only those coordinates. Poor ones would slow the search, and move no mode.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import bayes_linear.pymc_model.startup  # noqa: F401  (before PyMC)

# isort: split
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode as Linking
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from scipy.linalg import null_space

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.mode import ridge_at
from bayes_linear.inference.modes.approximation import Approximation, approximate
from bayes_linear.inference.modes.found import Mode, rounding_error, whitening_at
from bayes_linear.inference.modes.mode import closed_form
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.problem import Problem, cached_per_problem, narrowed
from bayes_linear.model.properties import has_kinked_likelihood, is_kinked, is_least_squares
from bayes_linear.pymc_model.density import Likelihood, Point, plain_density, triangle_rows
from bayes_linear.pymc_model.startup import building

START = 3.0  # posterior sds from the closed form, in every coordinate
_ARRIVED, _LEVEL = 1e-9, 1e-5  # gradients: at which to stop, and up to which a stop is a mode
_SHORT = 0.1  # a step, in sds, whose gain is taken from the gradient
_CLIFF = 100  # nats for each square sd, where a Gaussian falls by a half
_OPTIONS = {"ftol": 0, "maxcor": 60, "maxls": 60, "maxiter": 20_000, "maxfun": 40_000}

type Objective = Callable[[Array], tuple[float, Array]]  # a log density and its gradient


@cached_per_problem
def find_map(problem: Problem) -> Mode:
    if problem.latent:
        return _with_scales_held(problem, closed_form(problem))
    if problem.wide and is_kinked(problem):
        return find_map(narrowed(problem, "find_map() under priors with a corner"))
    at = whitening_at(problem, closed_form(problem))
    error, (at, box), k = (
        rounding_error(problem, at),
        _boxed(problem, at),
        len(problem.optimised_parameters),
    )
    z = np.clip(START * (-1.0) ** np.arange(problem.d), *box / 2)
    if problem.priors.bounds:  # a start on a bound that the mode is on would prove nothing
        z = np.select([box[0] == 0, box[1] == 0], np.clip([[START], [-START]], *box / 2), z)
    z = np.append(np.full(k, START), z)
    box = np.hstack([np.full((2, k), [[-np.inf], [np.inf]]), box])
    whitened, converged = Whitened(problem, at, mode_rows(problem)), True
    z = z if is_kinked(problem) else _within_reach(whitened, z)
    for rounding in _roundings(problem) if is_kinked(problem) else [0.0]:
        objective = replace(whitened, rounding=rounding)
        z, finished, steepest = _maximise(objective, z, error, box, smooth=not rounding)
        # The optimiser's own verdict is no guide: it calls reaching rounding error a failure, and
        # stalling a success. At a sharp corner the gradient is no guide either.
        converged &= finished and (is_kinked(problem) or steepest < max(_LEVEL, 10 * error))
    point = whitened.point(z)
    beta = plain_density(problem).reported(point).beta
    return Mode(beta, point.scales, converged, "pm.find_MAP")


def _within_reach(objective: Objective, z: Array) -> Array:
    """A nearer start, if this one lies beyond a cliff, such as where a hazard turns negative."""
    top = objective(0 * z)[0]
    while not objective(z)[0] > top - _CLIFF * (1 + z @ z) and z @ z > 1:
        z = z / 2
    return z


def mode_rows(problem: Problem) -> Block:
    if is_least_squares(problem) and not problem.latent:
        return triangle_rows(problem)
    return problem.require_rows("find_map()").load("find_map()")


@dataclass(frozen=True, eq=False)
class Whitened:
    """The log density of z: the free scales' logarithms and then θ, in sds from `at`.

    A corner −|x| becomes the smooth −√(x² + rounding²).
    """

    problem: Problem
    at: Approximation
    rows: Block
    rounding: float = 0.0

    def point(self, z: Array) -> Point:
        at, free, bounds = self.at, self.problem.optimised_parameters, self.problem.priors.bounds
        scales = {
            k: at.scales[k] * np.exp(at.spreads[k] * x) for k, x in zip(free, z, strict=False)
        }
        theta = at.theta_at(z[len(free) :])
        return Point(bounds.clipped(theta) if bounds else theta, self.problem.scales(**scales))

    def __call__(self, z: Array) -> tuple[float, Array]:
        problem, point, k = self.problem, self.point(z), len(self.problem.optimised_parameters)
        density, priors = plain_density(problem), problem.priors
        found = density.likelihood(point, self.rows)
        if is_least_squares(problem):
            found = _with_other_rows(found, problem.n - len(self.rows), point)
        if self.rounding and has_kinked_likelihood(problem):
            found = self._rounded_rows(found, point.scales["sigma"])
        value, gradient = density.prior(point)
        value, gradient = value + found.value, gradient + density.gradient(point, self.rows, found)
        if self.rounding:
            gain, slope = _round_off(priors.kink * (point.theta - priors.location), self.rounding)
            value, gradient[k:] = value + gain.sum(), gradient[k:] + priors.kink * slope
        spreads = [self.at.spreads[name] for name in problem.optimised_parameters]
        return value, np.append(gradient[:k] * spreads, gradient[k:] @ self.at.L)

    def _rounded_rows(self, found: Likelihood, sigma: float) -> Likelihood:
        errors, w = (self.rows.y - found.eta) / sigma, self.rows.weights
        gain, slope = _round_off(errors, self.rounding)
        return found._replace(
            value=found.value + w @ gain,
            score=found.score - w * slope / sigma,
            scale_scores=found.scale_scores - w @ (slope * errors),
        )


def _with_other_rows(found: Likelihood, count: float, point: Point) -> Likelihood:
    value = found.value - count * np.log(point.scales["sigma"])
    return found._replace(value=value, scale_scores=found.scale_scores - count)


def _round_off(x: Array, rounding: float) -> tuple[Array, Array]:
    """What rounding adds to −|x|, and its derivative."""
    smooth = np.hypot(x, rounding)
    return np.abs(x) - smooth, np.sign(x) - x / smooth


def _roundings(problem: Problem) -> list[float]:
    """A corner stalls the optimiser, so it is sharpened in steps until it costs next to nothing."""
    corners = problem.d + problem.n * has_kinked_likelihood(problem)
    steps = [1.0]
    while steps[-1] * corners > 1e-4:
        steps.append(steps[-1] / 100)
    return steps


def _boxed(problem: Problem, at: Approximation) -> tuple[Approximation, Array]:
    """Coordinates in which each bound is on an axis of its own, and z's limits, (2, d)."""
    box, bounds = np.full((2, problem.d), [[-np.inf], [np.inf]]), problem.priors.bounds
    if bounds is None:
        return at, box
    across = bounds.A @ at.L
    sd = np.linalg.norm(across, axis=1)
    limits = ([bounds.lower, bounds.upper] - bounds.A @ at.theta) / sd
    box[:, : len(sd)] = np.where(np.abs(limits) < 1e-12, 0, limits)
    return replace(at, L=at.L @ np.hstack([np.linalg.pinv(across) * sd, null_space(across)])), box


def _with_scales_held(problem: Problem, mode: Mode) -> Mode:
    """The joint density has no maximum as a τ goes to 0, so the scales stay the closed form's."""
    assert mode.psi is not None
    given, ridge = ridge_at(problem, mode)
    rows = mode_rows(problem)
    density = plain_density(problem)
    system, factor, bounds = given.system, given.factor(ridge.v), problem.priors.bounds
    psi = [
        own for _, own in ScaleCoordinates(problem, problem.optimised_parameters).by_term(mode.psi)
    ]
    ends = (
        len(problem.optimised_parameters)
        + problem.d
        + np.cumsum([0, *(np.prod(t.shape) for t in problem.latent)])
    )

    def point(z: Array) -> Point:
        v = ridge.v + factor.backward(z)
        return Point(
            system.theta(v), mode.scales, psi, [system.levels(v, k) for k in range(len(psi))]
        )

    def objective(z: Array) -> tuple[float, Array]:
        value, gradient = density.log_density(point(z), rows)
        theta, *effects = np.split(gradient, ends[:-1])
        in_v = [
            *(effects[k] for k in system.terms),
            theta[len(problem.optimised_parameters) :] @ system.near.L,
        ]
        return value, factor.forward(np.concatenate(in_v))

    z = START * (-1.0) ** np.arange(system.size)
    for _ in range(20):
        z = z if not bounds or bounds.inside(point(2 * z).theta) else z / 2
    error = rounding_error(problem, approximate(problem.without_latent))
    z, _, steepest = _maximise(objective, _within_reach(objective, z), error)
    beta, effects, *_ = density.reported(point(z))
    level, method = steepest < max(_LEVEL, 10 * error), "pm.find_MAP, given the scales"
    return replace(mode, beta=beta, effects=effects, converged=level, method=method)


def _maximise(
    objective: Objective, start: Array, error: float, box: Any = None, *, smooth: bool = True
) -> tuple[Array, bool, float]:
    """Where `pm.find_MAP` stops, whether it had steps to spare, and the steepest slope there."""
    box = np.full((2, len(start)), [[-np.inf], [np.inf]]) if box is None else box
    with building(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "The optimizer did not converge")
        warnings.filterwarnings("ignore", "Warmup samples")  # under ArviZ's `data.save_warmup`
        with pm.Model(model=None) as model:
            z = pm.Flat("z", shape=len(start))
            pm.Potential("textbook", _Density(objective, len(start), smooth)(z)[0])
        found = pm.find_MAP(
            model=model,
            initvals={"z": start},
            jitter=False,
            progressbar=False,
            return_inferencedata=True,
            compile_kwargs={"mode": Linking("py", None)},
            options=_OPTIONS | {"gtol": max(_ARRIVED, error / 10)},
            bounds=box.T if np.isfinite(box).any() else None,
        )
    z, result = found["posterior"]["z"].values[0, 0], found["optimizer_result"]
    slope = result["jac"].values
    moving = np.clip(z - slope, *box) != z  # or else a bound holds it
    finished = int(result["status"]) != 1  # L-BFGS-B's code for running out of steps
    return z, finished, float(np.abs(slope[moving]).max(initial=0))


class _Density(Op):
    """An objective, less its value at 0, with its gradient as a second output.

    Near the mode, rounding hides what a step gains. So where the objective is `smooth`, a short
    step's gain is the integral of the gradient along it, by the trapezoid rule.
    """

    def __init__(self, objective: Objective, size: int, smooth: bool) -> None:
        self._objective, self._short = objective, _SHORT * smooth
        self._origin = objective(np.zeros(size))[0]
        self._last = np.full(size, np.inf), 0.0, np.zeros(size)

    def make_node(self, z: Any) -> Any:
        return Apply(self, [z], [pt.dscalar(), z.type()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        z, (before, last_value, last_gradient) = inputs[0].copy(), self._last
        value, gradient = self._objective(z)
        value -= self._origin
        if np.linalg.norm(z - before) < self._short:
            value = last_value + (gradient + last_gradient) @ (z - before) / 2
        self._last = z, value, gradient
        outputs[0][0], outputs[1][0] = np.array(value), gradient.copy()

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        return [cotangents[0] * outputs[1]]
