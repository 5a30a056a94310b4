"""The mode over a family's parameters, with Newton's method finding θ at each of their values."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.modes.newton import Expansion, newton, scale_slope
from bayes_linear.inference.modes.wide import newton_cg
from bayes_linear.model.problem import Problem, Scales

_FURTHEST = 32.0  # from where a parameter's logarithm starts
_ROUNDS = 200


def stationary_point(slope: Callable[[float], float], start: float, tolerance: float) -> float:
    """The root of a derivative that is met uphill from `start`; ±∞ if there is none."""
    from scipy.optimize import brentq

    slope, near = cache(slope), start
    step = np.sign(slope(start)) / 2
    while slope(near + step) * step > 0:
        near, step = near + step, 2 * step if abs(step) < 4 else step
        if abs(near + step - start) > _FURTHEST:
            return step * np.inf
    return brentq(slope, near, near + step, xtol=tolerance) if step else start


def no_mode(problem: Problem, name: str, *, rises: bool) -> InputError:
    """For a parameter whose density `rises` for ever, or else does so towards 0."""
    if name == problem.family.noise_parameter and not (rises or problem.latent):
        return InputError(
            f"{name} collapses to 0 at the mode, because so many rows can be fitted exactly. "
            f"Pass the noise scale as {name}=<number>."
        )
    return InputError(
        f"There is no mode: the density rises as {name} goes to {'infinity' if rises else '0'}. "
        f"Give {name} another prior, or a number."
    )


class Profile:
    """An ascent from `theta` and `scales`, which follow it.

    With `jacobian` it is a rough one, for the density of the parameters' logarithms.
    """

    def __init__(self, problem: Problem, theta: Array, scales: Scales, *, jacobian: bool) -> None:
        self.problem, self.theta, self.jacobian = problem, theta, jacobian
        self.scales = problem.scales(
            **{name: float(scales[name]) for name in problem.optimised_parameters}
        )
        self.converged = True

    def scales_alone(self, tolerance: float = 0.01) -> Scales:
        """The best scales with θ where it is."""
        for name in self.problem.optimised_parameters:
            self._settle(name, tolerance, moving=False)
        return dict(self.scales)

    def maximise(self) -> Expansion:
        """Take the parameters in turn until none moves. Gives Newton's last expansion."""
        free, still = self.problem.optimised_parameters, 1e-3 if self.jacobian else 1e-11
        for _ in range(_ROUNDS):
            moves = [self._settle(name, still / 10, moving=True) for name in free]
            if len(free) < 2 or max(moves) < still:
                return self.solve()
        here, self.converged = self.solve(), False
        return here

    def spread(self, name: str) -> float:
        """The sd of a parameter's logarithm that the curvature at the mode implies."""
        mode = np.log(self.scales[name])
        drop = self._slope(name, mode - 0.1) - self._slope(name, mode + 0.1)
        self.scales[name] = np.exp(mode)
        return float(max(drop / 0.2, 0.25) ** -0.5)

    def solve(self) -> Expansion:
        """Move θ alone."""
        method, tolerance = (
            newton_cg if self.problem.wide else newton,
            0.5 if self.jacobian else 1e-9,
        )
        self.theta, here, self.converged = method(self.problem, self.theta, self.scales, tolerance)
        return here

    def _slope(self, name: str, log_value: float, moving: bool = True) -> float:
        self.scales[name] = float(np.exp(log_value))
        if moving:
            self.solve()
        return scale_slope(self.problem, name, self.theta, self.scales) + self.jacobian

    def _settle(self, name: str, tolerance: float, *, moving: bool) -> float:
        """Move one parameter to where the profile is level, and say how far that was."""
        start = float(np.log(self.scales[name]))
        found = stationary_point(partial(self._slope, name, moving=moving), start, tolerance)
        if np.isinf(found) and not self.jacobian:
            raise no_mode(self.problem, name, rises=found > 0)
        found = start if np.isinf(found) else found
        self.scales[name] = float(np.exp(found))
        return abs(found - start)
