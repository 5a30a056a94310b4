"""The mode by `pm.find_MAP`, on a whitened model where it can be trusted to arrive."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import null_space

from bayes_linear.arrays import Array
from bayes_linear.graphs.parameterisation import Parameterisation, building
from bayes_linear.graphs.whitened import Reduced, RowWise
from bayes_linear.problem.problem import Problem, remembered
from bayes_linear.problem.qr import inverse, with_prior
from bayes_linear.solvers.approximation import Approximation, approximate, by_information
from bayes_linear.solvers.found import Mode
from bayes_linear.solvers.mode import closed_form
from bayes_linear.solvers.newton import expand

START = 3.0  # posterior sds from the closed form, in every coordinate
_SHORT, _NEAR = 1e-7, 0.1  # gradients between which a stop is polished
_OPTIONS = {"ftol": 0, "gtol": 1e-10, "maxcor": 60, "maxiter": 20_000, "maxfun": 40_000}


def whitening_at(problem: Problem, mode: Mode) -> Approximation:
    """Coordinates centred on a mode, in which a unit is about one posterior sd."""
    theta = problem.centring.to_theta(mode.beta)
    if problem.family.noise is None or problem.wide:
        near = replace(approximate(problem), theta=theta, scales=mode.scales, expansion=None)
        if problem.wide:
            return near
        R = with_prior(expand(problem, theta, mode.scales).R, near.precision)
        return replace(near, L=inverse(R))
    at = by_information(problem, theta, mode.scales["sigma"], (2 * max(problem.n, 1)) ** -0.5)
    return replace(at, scales=mode.scales)


@remembered
def find_map(problem: Problem) -> Mode:
    if problem.groups:
        return _with_scales_held(problem, closed_form(problem))
    if problem.wide and problem.kinked:
        return find_map(problem.narrowed("find_map() under priors with a corner"))
    at = whitening_at(problem, closed_form(problem))
    at, box = _boxed(problem, at)
    form = (Reduced if problem.reducible else RowWise)(problem, at, for_mode=True)
    point: dict[str, Any] = dict.fromkeys(form.free, START)
    point["z"] = np.clip(START * (-1.0) ** np.arange(problem.d), *box / 2)
    if problem.priors.bounds:  # a start on a bound that the mode is on would prove nothing
        point["z"] = np.select(
            [box[0] == 0, box[1] == 0], np.clip([[START], [-START]], *box / 2), point["z"]
        )
    box = np.hstack([np.full((2, form.size - problem.d), [[-np.inf], [np.inf]]), box])
    with building():
        model = form.model()
        finished = True
        for rounding in _roundings(problem) if form.rounded else [None]:
            if rounding is not None:
                model.set_data("rounding", rounding)
            point, result = _climb(model, point, bounds=box.T if problem.priors.bounds else None)
            finished &= int(result["status"]) != 1  # L-BFGS-B's code for running out of steps
        z = np.concatenate([np.ravel(point[name]) for name in form.free])
        fall = result["jac"].values
        moving = np.clip(z - fall, *box) != z  # or else a bound holds it
        steepest = float(np.abs(fall[moving]).max(initial=0))
        if finished and not form.rounded and _SHORT * (not problem.wide) < steepest < _NEAR:
            z, steepest = _polish(form, model, z, (box[0] < z) & (z < box[1]))

    # The optimiser's own verdict is no guide: it calls reaching rounding error a failure, and
    # stalling a success. At a sharp corner the gradient is no guide either.
    level = form.rounded or steepest < 1e-5
    theta, found = form.unpack(z[None], np.random.default_rng(0))
    scales = problem.scales(**{name: float(values[0]) for name, values in found.items()})
    theta = problem.priors.bounds.clipped(theta[0]) if problem.priors.bounds else theta[0]
    return Mode(problem.centring.to_beta(theta), scales, finished and level, "pm.find_MAP")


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
    """The joint density has no top as a τ goes to 0, so the scales stay at the closed form's."""
    from bayes_linear.graphs.held import Held
    from bayes_linear.solvers.groups.marginal import ridge_at

    given, top = ridge_at(problem, mode)
    form, system = Held(given, top), given.system
    with building():
        model = form.model()
        start, bounds = START * (-1.0) ** np.arange(system.size), problem.priors.bounds
        for _ in range(20 if problem.priors.increasing and bounds else 0):
            start = (
                start if bounds and bounds.inside(system.theta(form.x(2 * start))) else start / 2
            )
        point, result = _climb(model, {"z": start})
        z, slope = point["z"], -result["jac"].values
        if _SHORT < np.abs(slope).max() < _NEAR:
            # Rounding hides any gain, but the curvature is about 1, so the gradient is the step.
            gradient = model.compile_dlogp(mode="FAST_COMPILE")
            for _ in range(40):
                slope = gradient({"z": (z := z + slope / 2)})
    x, level = form.x(z), bool(np.abs(slope).max() < 1e-5)
    beta, method = problem.centring.to_beta(system.theta(x)), "pm.find_MAP, given the scales"
    return replace(mode, beta=beta, effects=system.effects(x), converged=level, method=method)


def _polish(form: Parameterisation, model: Any, start: Array, loose: Any) -> tuple[Array, float]:
    """Go on by PyMC's gradient alone, from where rounding hides any gain in the density."""
    from scipy.optimize import root

    gradient = model.compile_dlogp([model[name] for name in form.free], mode="FAST_COMPILE")

    z = start.copy()

    def slope(shifted: Array) -> Array:
        z[loose] = shifted - 1
        v = vars(form.variables(z[None]))
        return gradient({name: v[name].reshape(shape) for name, shape in form.free.items()})[loose]

    with np.errstate(all="ignore"):
        # It measures steps against the distance from zero, which is where the answer lies.
        if form.problem.wide:
            found = root(slope, start + 1, method="krylov", options={"fatol": 1e-10, "maxiter": 20})
        else:
            found = root(slope, start[loose] + 1, tol=1e-13)
    z[loose] = found.x - 1
    return z, float(np.abs(found.fun).max())


def _roundings(problem: Problem) -> list[float]:
    """A corner stalls the optimiser, so it is sharpened in steps until it costs next to nothing."""
    corners = problem.d + problem.n * problem.kinked_rows
    steps = [1.0]
    while steps[-1] * corners > 1e-4:
        steps.append(steps[-1] / 100)
    return steps


def _climb(model: Any, start: dict[str, Any], bounds: Any = None) -> tuple[dict[str, Any], Any]:
    import pymc as pm

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "The optimizer did not converge")
        found = pm.find_MAP(
            model=model,
            initvals=start,
            jitter=False,
            progressbar=False,
            return_inferencedata=True,
            # One optimisation is too short to repay compiling the graph.
            compile_kwargs={"mode": "FAST_COMPILE"},
            options=dict(_OPTIONS),
            bounds=bounds,
        )
    point = {name: found["posterior"][name].values[0, 0] for name in start}
    return point, found["optimizer_result"]
