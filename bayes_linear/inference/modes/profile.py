"""The mode over a family's parameters, such as σ or α, by their profile posterior.

At each value of a parameter, Newton's method finds the best coefficients θ. The density is level in
θ there, so the profile's slope is just the partial derivative in the parameter. Its root is found
by Brent's method, in the parameter's logarithm. Several parameters take turns.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.modes.ascent import TIGHT
from bayes_linear.inference.modes.newton import Expansion, newton, scale_slope
from bayes_linear.inference.modes.wide import newton_cg
from bayes_linear.model.problem import Problem, Scales

# The search for a change of sign, in a logarithm. Its steps double from the first to the longest,
# and it gives up at a factor of 8e13, beyond which rounding decides the slope.
_FIRST_STEP = 0.5
_LONGEST_STEP = 4
_FURTHEST = 32.0

# Turns end when no logarithm moves by more than this: for a rough ascent, and for an exact one.
_ROUGHLY_STILL = 1e-3
_STILL = 1e-11
_MOST_TURNS = 200  # a guard
_ROUGH_THETA = 0.5  # sds from θ's mode, at which a Gaussian serves about as well as at the mode

_CURVATURE_STEP = 0.1  # in a logarithm, to each side of the mode
_LEAST_CURVATURE = 0.25  # so that where the profile is level, the logarithm's sd is at most 2


def stationary_point(slope: Callable[[float], float], start: float, tolerance: float) -> float:
    """The root of a derivative that is met uphill from `start`, or ±∞ if there is none."""
    from scipy.optimize import brentq

    slope = cache(slope)
    step = np.sign(slope(start)) * _FIRST_STEP
    if step == 0:
        return start
    before_root = start
    while slope(before_root + step) * step > 0:
        before_root += step
        if abs(step) < _LONGEST_STEP:
            step *= 2
        if abs(before_root + step - start) > _FURTHEST:
            return step * np.inf
    return brentq(slope, before_root, before_root + step, xtol=tolerance)


def no_mode(problem: Problem, name: str, *, rises: bool) -> InputError:
    """For a parameter whose density `rises` for ever as it grows, or else as it goes to 0."""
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
    """An ascent from a point. `theta` and `scales` follow it.

    A `rough` one is for an approximation. It has loose tolerances, maximises the density of the
    parameters' logarithms, and leaves a parameter that has no mode where it started.
    """

    def __init__(self, problem: Problem, theta: Array, scales: Scales, *, rough: bool) -> None:
        starts = {name: float(scales[name]) for name in problem.optimised_parameters}
        self.theta = theta
        self.scales = problem.scales(**starts)
        self.converged = True
        self._problem = problem
        self._rough = rough

    def maximise(self) -> Expansion:
        """Move θ and the parameters to the mode. It gives Newton's last expansion."""
        names = self._problem.optimised_parameters
        still = _ROUGHLY_STILL if self._rough else _STILL
        for _ in range(_MOST_TURNS):
            moves = [self._move_parameter(name, still / 10, theta_follows=True) for name in names]
            if len(names) < 2 or max(moves) < still:
                return self.maximise_theta()
        expansion = self.maximise_theta()
        self.converged = False
        return expansion

    def maximise_theta(self) -> Expansion:
        """Move θ alone."""
        solver = newton_cg if self._problem.wide else newton
        tolerance = _ROUGH_THETA if self._rough else TIGHT
        result = solver(self._problem, self.theta, self.scales, tolerance)
        self.theta = result.theta
        self.converged = result.converged
        return result.expansion

    def maximise_scales(self, tolerance: float) -> Scales:
        """Move each parameter once, to within `tolerance` in its logarithm, with θ where it is."""
        for name in self._problem.optimised_parameters:
            self._move_parameter(name, tolerance, theta_follows=False)
        return dict(self.scales)

    def spread(self, name: str) -> float:
        """The sd of a parameter's logarithm that the profile's curvature at the mode implies."""
        mode = np.log(self.scales[name])
        below = self._slope(name, mode - _CURVATURE_STEP, theta_follows=True)
        above = self._slope(name, mode + _CURVATURE_STEP, theta_follows=True)
        self.scales[name] = np.exp(mode)
        curvature = (below - above) / (2 * _CURVATURE_STEP)
        return float(max(curvature, _LEAST_CURVATURE) ** -0.5)

    def _slope(self, name: str, log_value: float, *, theta_follows: bool) -> float:
        self.scales[name] = float(np.exp(log_value))
        if theta_follows:
            self.maximise_theta()
        slope = scale_slope(self._problem, name, self.theta, self.scales)
        return slope + 1 if self._rough else slope  # the Jacobian of the logarithm has a slope of 1

    def _move_parameter(self, name: str, tolerance: float, *, theta_follows: bool) -> float:
        """To where the density is level. It gives how far the logarithm moved."""
        start = float(np.log(self.scales[name]))
        slope = partial(self._slope, name, theta_follows=theta_follows)
        root = stationary_point(slope, start, tolerance)
        if np.isinf(root):
            if not self._rough:
                raise no_mode(self._problem, name, rises=root > 0)
            root = start
        self.scales[name] = float(np.exp(root))
        return abs(root - start)
