"""The mode by `pm.find_MAP`, on a whitened model where it can be trusted to arrive."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linear.graphs.parameterisation import building
from bayes_linear.graphs.whitened import Reduced, RowWise
from bayes_linear.problem.problem import Problem, remembered
from bayes_linear.solvers.approximation import Approximation, approximate, by_information
from bayes_linear.solvers.mode import Mode, closed_form

START = 3.0  # posterior sds from the closed form, in every coordinate
_OPTIONS = {"ftol": 0, "gtol": 1e-10, "maxcor": 60, "maxiter": 20_000, "maxfun": 40_000}


def whitening_at(problem: Problem, mode: Mode) -> Approximation:
    """Coordinates centred on a mode, in which a unit is about one posterior sd."""
    theta = problem.centring.to_theta(mode.beta)
    if problem.family.noise is None:
        return replace(approximate(problem), theta=theta, scales=mode.scales)
    at = by_information(problem, theta, mode.scales["sigma"], (2 * max(problem.n, 1)) ** -0.5)
    return replace(at, scales=mode.scales)


@remembered
def find_map(problem: Problem) -> Mode:
    at = whitening_at(problem, closed_form(problem))
    form = (Reduced if problem.reducible else RowWise)(problem, at, for_mode=True)
    point: dict[str, Any] = dict.fromkeys(form.free, START)
    point["z"] = START * (-1.0) ** np.arange(problem.d)
    with building():
        model = form.model()
        finished = True
        for rounding in _roundings(problem) if form.rounded else [None]:
            if rounding is not None:
                model.set_data("rounding", rounding)
            point, result = _climb(model, point)
            finished &= int(result["status"]) != 1  # L-BFGS-B's code for running out of steps

    # The optimiser's own verdict is no guide: it calls reaching rounding error a failure, and
    # stalling a success. At a sharp corner the gradient is no guide either.
    level = form.rounded or float(np.abs(result["jac"]).max()) < 1e-5
    z = np.concatenate([np.ravel(point[name]) for name in form.free])
    theta, found = form.unpack(z[None], np.random.default_rng(0))
    scales = problem.scales(**{name: float(values[0]) for name, values in found.items()})
    return Mode(problem.centring.to_beta(theta[0]), scales, finished and level, "pm.find_MAP")


def _roundings(problem: Problem) -> list[float]:
    """A corner stalls the optimiser, so it is sharpened in steps until it costs next to nothing."""
    corners = problem.d + problem.n * problem.kinked_rows
    steps = [1.0]
    while steps[-1] * corners > 1e-4:
        steps.append(steps[-1] / 100)
    return steps


def _climb(model: Any, start: dict[str, Any]) -> tuple[dict[str, Any], Any]:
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
        )
    point = {name: found["posterior"][name].values[0, 0] for name in start}
    return point, found["optimizer_result"]
