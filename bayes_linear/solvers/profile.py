"""The mode over a family's parameters, with Newton's method finding θ at each of their values."""

from functools import cache, partial

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.problem.problem import Problem, Scales
from bayes_linear.solvers.newton import Expansion, expand, newton, scale_slope

_FURTHEST = 40.0  # in a parameter's logarithm
_ROUNDS = 200


class Profile:
    """An ascent from `theta` and `scales`, which follow it.

    With `jacobian` it is a rough one, for the density of the parameters' logarithms.
    """

    def __init__(self, problem: Problem, theta: Array, scales: Scales, *, jacobian: bool) -> None:
        self.problem, self.theta, self.jacobian = problem, theta, jacobian
        self.scales = problem.scales(**{name: scales.get(name, 1.0) for name in problem.free})
        self.converged = self._moving = True

    def scales_alone(self, tolerance: float = 0.01) -> Scales:
        """The best scales with θ where it is."""
        self._moving = False
        for name in self.problem.free:
            self._settle(name, tolerance)
        self._moving = True
        return dict(self.scales)

    def maximise(self) -> Expansion:
        """Take the parameters in turn until none moves. Gives Newton's last expansion."""
        free, still = self.problem.free, 1e-3 if self.jacobian else 1e-11
        for _ in range(_ROUNDS):
            moves = [self._settle(name, still / 10) for name in free]
            if len(free) < 2 or max(moves) < still:
                return self._solve()
        here, self.converged = self._solve(), False
        return here

    def spread(self, name: str) -> float:
        """The sd of a parameter's logarithm that the curvature at the top implies."""
        top = np.log(self.scales[name])
        drop = self._slope(name, top - 0.1) - self._slope(name, top + 0.1)
        self.scales[name] = np.exp(top)
        return float(max(drop / 0.2, 0.25) ** -0.5)

    def _solve(self) -> Expansion:
        problem, tolerance = self.problem, 0.5 if self.jacobian else 1e-9
        expand_at = partial(expand, problem, scales=self.scales)
        self.theta, here, self.converged = newton(expand_at, problem.priors, self.theta, tolerance)
        return here

    def _slope(self, name: str, log_value: float) -> float:
        self.scales[name] = float(np.exp(log_value))
        if self._moving:
            self._solve()
        return scale_slope(self.problem, name, self.theta, self.scales) + self.jacobian

    def _settle(self, name: str, tolerance: float) -> float:
        """Move one parameter to where the profile is level, and say how far that was."""
        from scipy.optimize import brentq

        slope = cache(partial(self._slope, name))
        near = start = float(np.log(self.scales[name]))
        step = np.sign(slope(start)) / 2
        while slope(near + step) * step > 0:
            near, step = near + step, 2 * step if abs(step) < 4 else step
            if abs(near) > _FURTHEST:
                if self.jacobian:
                    self.scales[name] = float(np.exp(start))
                    return 0.0
                raise InputError(
                    f"There is no mode: the density rises as {name} goes to "
                    f"{'infinity' if step > 0 else '0'}. Give {name} another prior, or a number."
                )
        found = brentq(slope, near, near + step, xtol=tolerance) if step else start
        self.scales[name] = float(np.exp(found))
        return abs(found - start)
