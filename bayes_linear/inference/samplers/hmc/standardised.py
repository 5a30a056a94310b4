"""The posterior of a problem with latent terms, in coordinates w where it is nearly N(0, I).

w is the z of `Transport`, and then a coordinate for each scale. Arrays have a row for each chain.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.approximation import approximate_latent
from bayes_linear.inference.mixed.stages import Stages
from bayes_linear.inference.mixed.system import system_of
from bayes_linear.inference.mixed.transport import Transport
from bayes_linear.inference.samplers.hmc.passes import Passes
from bayes_linear.inference.samplers.warp import Warp
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.likelihood import per_response_terms
from bayes_linear.model.problem import Problem

# From so many levels, and levels × rows, it pays to move each level by itself.
_MANY, _LARGE = 500, 10**7
_SHARP = 0.2  # the least posterior sd of a φ, below which its tail on the far side is short
# From so many rows single precision is tried, and kept if it costs the density so few nats.
_LONG, _MOST_ROUNDING = 5000, 2e-3


class State(NamedTuple):
    w: Array
    x: Array
    phi: Array
    g: Array  # as `Mapped` has it
    log_density: Array
    gradient: Array
    by_level: Array  # all of the log density that depends on each separate level's effects


class _Scales:
    """φ, as a function of coordinates that are 0 at the `centre`.

    Where many levels or rows cannot tell a scale from its limit, as when τ may be 0 or α infinite,
    its logarithm has a long tail on that side and a wall on the other, at which trajectories
    diverge. So there it is τ², or 1/α, that goes as softplus of the coordinate.
    """

    def __init__(self, coordinates: ScaleCoordinates, centre: Array) -> None:
        unit = coordinates.problem.family.noise_parameter
        own = [2 if name == unit else -1 for name in coordinates.parameters]
        self._power = np.append(own, np.full(coordinates.size - len(own), 2))
        self._centre, self._walled = centre, coordinates.positive & (coordinates.least_sd < _SHARP)
        for term, span in zip(coordinates.problem.latent, coordinates.spans, strict=True):
            self._walled[span] &= term.grouped and not term.linked  # whose levels count as fewer

    def __call__(self, w: Array) -> tuple[Array, Array, Array]:
        """φ, its slope, and the derivative of the slope's logarithm."""
        t = np.maximum(self._power * w + np.log(np.e - 1), -300)
        rise, size = expit(t), np.logaddexp(0, t)
        phi = self._centre + np.where(self._walled, np.log(size) / self._power, w)
        bend = self._walled * self._power * (1 - rise - rise / size)
        return phi, np.where(self._walled, rise / size, 1), bend


class Standardised:
    """The first `separate` of w are the effects of levels that are independent given the rest."""

    def __init__(self, problem: Problem, rows: Block, chains: float) -> None:
        """It is laid out for so many `chains` at once."""
        self.system = system = system_of(problem)
        self.coordinates = coordinates = ScaleCoordinates(
            system.problem, problem.inferred_parameters
        )
        near = approximate_latent(problem)
        self.stages = stages = Stages.of(system, near, given_first=False)
        self._transport = Transport(stages, coordinates)
        phi = coordinates.unconstrain(coordinates.join(near.scales, near.psi))
        self._scales = _Scales(coordinates, phi)
        self.size = system.size + len(phi)
        last, term = stages.each[-1], next(iter(system.terms.values()))
        many = term.shape[0] >= max(_MANY, _LARGE / len(rows))
        apart = many and last.by_level and not term.linked
        self.separate = last.span.stop * apart
        bounds, fixed = problem.priors.bounds, stages.coefficients
        self._warp = Warp.of(bounds, fixed.theta, fixed.L) if bounds else None

        self._constant = per_response_terms(problem)
        self._passes = Passes(system, rows, chains, np.float64)
        if (
            len(rows) >= _LONG and not problem.inferred_parameters
        ):  # whose differences need every digit
            self._try_single_precision(Passes(system, rows, chains, np.float32))

    @np.errstate(all="ignore")
    def _try_single_precision(self, single: Passes) -> None:
        w = np.zeros((6, self.size))
        w[:, : self.system.size] = 2 * np.random.default_rng(0).normal(size=(6, self.system.size))
        x, scales = self.at(w).x, self.system.problem.scales()
        errors = single(x, scales, [scales])[1] - self._passes(x, scales, [scales])[1]
        if np.ptp(errors.sum(axis=-1)) < _MOST_ROUNDING:
            self._passes = single

    def at(self, w: Array, *, value: bool = True) -> State:
        """Without the `value` only the gradient is right."""
        system, coordinates, priors = self.system, self.coordinates, self.system.problem.priors
        phi, slope, bend = self._scales(w[:, system.size :])
        mapped = self._transport(phi, w[:, : system.size], nudged=True)
        x, c, fixed = mapped.x, mapped.x[:, system.m :].copy(), self.stages.coefficients
        allowed, jacobian = self._warp(c) if self._warp else (c, 0.0)
        x[:, system.m :], theta = self.stages.gamma(allowed), fixed.theta_at(allowed)

        k = len(coordinates.parameters)
        sets = [coordinates.scales(mapped.sets[:, j]) for j in range(1 + k)]
        x_bar, levels = self._passes(x, sets[0], sets * bool(value or k))
        c_bar = x_bar[:, system.m :] @ self.stages.to_gamma - priors.subgradient(theta) @ fixed.L
        x_bar[:, system.m :] = self._warp.pullback(c, c_bar) if self._warp else c_bar
        z_bar, phi_bar = mapped.pullback(x_bar, None)

        log_density = by_level = mapped.log_density
        if value or k:
            totals = levels.sum(axis=-1)
            if k:
                every = mapped.sets[:, : 1 + k].reshape(-1, mapped.sets.shape[-1])
                totals += np.resize(self._constant(coordinates.scales(every)), totals.shape)
            phi_bar[:, :k] += (totals[:, 1:] - totals[:, :1]) / self._transport.nudge[:k]
            log_density = log_density + totals[:, 0] + priors.log_density(theta) + jacobian
            log_density += np.log(slope).sum(axis=1)
        if value and self.separate:
            by_level = _by_level(levels, mapped.u[-1])
        gradient = np.concatenate([z_bar, phi_bar * slope + bend], axis=1)
        return State(w, x, phi, mapped.g, log_density, gradient, by_level)

    def of_levels(self, old: State, z: Array) -> tuple[Array, Array]:
        """`by_level` at another z for the separate effects, and its gradient."""
        phi, x = old.phi, old.x.copy()
        x[:, : self.separate], u, pullback = self._transport.last(phi, old.g, z)
        scales = self.coordinates.scales(self.coordinates.constrain(phi))
        x_bar, levels = self._passes(x, scales, [scales], largest_alone=True)
        return _by_level(levels, u), pullback(x_bar[:, : self.separate], None)[0]


def _by_level(levels: Array, u: Array) -> Array:
    return levels[:, 0] - np.einsum("sqj,sqj->sj", u, u) / 2
