"""The posterior of a problem with latent terms, in coordinates where it is nearly N(0, I).

The coordinates are w = (z, v). v gives the scales φ, as `scales.py` describes. Given those, the
`Transport` takes z to the effects b = Λ·u and to c, the whitened coefficients. A `Warp` keeps c
within any bounds, and θ = θ₀ + L·c. With the Jacobians of all three maps,

    log p(w) = log likelihood(b, θ, φ) + log p(θ) + log p(u | φ) + log p(φ) + log Jacobians.

x is the vector of a `System`: the m effects, and then the coefficients in its own coordinates γ.

The gradient in z is exact. That in φ is a forward difference. It only steers a trajectory, whose
Metropolis test uses the exact density. Arrays have a row for each of S chains.

For the same reason a trajectory can be steered by any function near the log likelihood (Rasmussen
2003). Where the rows are many and the effects few, its `_Quadratic` expansion is near enough. The
steps then read no row, and the test reads each once.
"""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.layout import Products
from bayes_linear.inference.mixed.stages import Stages
from bayes_linear.inference.mixed.system import information, system_of
from bayes_linear.inference.mixed.transport import Transport
from bayes_linear.inference.mixed.variational import approximate_for_sampling
from bayes_linear.inference.samplers.hmc.density import State
from bayes_linear.inference.samplers.hmc.mass_matrix import MassMatrix, SubspaceMassMatrix
from bayes_linear.inference.samplers.hmc.passes import Passes
from bayes_linear.inference.samplers.hmc.scales import ScaleMap
from bayes_linear.inference.samplers.warp import Warp
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import SharesWork
from bayes_linear.model.likelihood import per_response_terms
from bayes_linear.model.problem import Effects, Problem
from bayes_linear.model.properties import is_nonlinear

# Levels move separately where they are so many, and the table so large. Both are rules of thumb:
# below them, the few more steps of a joint move cost less than a second kind of move does.
_MANY_LEVELS = 500
_LARGE = 10**7  # levels × rows
# The least posterior sd of a φ, below which it has a wall. That is from 25 levels. With fewer, the
# far side has the prior's long tail, which softplus would only lengthen.
_WALLED_SD = 0.2
_MOST_FIRST_SD = 0.5  # of a scale. Tuning soon widens one that is too small
# Single precision is tried from so many rows, below which the time goes to Python. It is kept if it
# moves the log density by under so many nats, and so any probability by under 0.2%.
_MANY_ROWS = 5000
_MOST_ROUNDING = 2e-3
_TRIAL_POINTS, _TRIAL_SD = 6, 2.0  # at which it is tried: further out than the chains will go
# From as many rows the quadratic is tried, at points so many times further out than the chains'. It
# steers if its error there has an sd of under so many nats. That error goes as the cube of the
# distance, so among the chains it is about 0.1, which has one move in twenty refused.
_STEERING_POINTS, _STEERING_SD, _MOST_REMAINDER = 32, 1.5, 0.35


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """The log likelihood's Taylor expansion about x₀, less its value: g·δ − ½·δᵀAδ, δ = x − x₀."""

    x0: Array
    g: Array
    A: Products

    def gradient(self, x: Array) -> Array:
        return self.g - (self.A @ (x - self.x0).T).T

    def value(self, x: Array) -> Array:
        return np.vecdot(x - self.x0, self.g + self.gradient(x)) / 2


@dataclass(frozen=True, eq=False)
class EffectsState(State):
    """With what a move of the J separate levels starts from. Without such levels it is unused."""

    g: Array  # the g of the last stage, as `transport.py` defines it
    level_log_densities: Array  # (S, J): all of the log density that depends on each one's effects


class Standardised:
    """A `Density`, laid out for so many `chains` at once.

    The first `separate` of w are the effects of the term that has most levels, if those are many
    and independent given the rest. In a curve, any other parameters' effects for the same levels
    follow. `separate_spans` has each such term's part of w.
    """

    def __init__(self, problem: Problem, rows: Block, chains: float) -> None:
        gaussian = approximate_for_sampling(problem)
        self.system = system_of(problem)
        self.coordinates = ScaleCoordinates(self.system.problem, problem.inferred_parameters)
        self.size = self.system.size + self.coordinates.size
        self.stages = Stages.of(self.system, gaussian, given_first=False)
        self._transport = Transport(self.stages, self.coordinates)

        centre = self.coordinates.unconstrain(self.coordinates.join(gaussian.scales, gaussian.psi))
        self._scales = ScaleMap.of(self.coordinates, centre, _walled(self.coordinates))
        self._first_sds = np.minimum(self.coordinates.least_sd, _MOST_FIRST_SD)
        bounds, coefficients = problem.priors.bounds, self.stages.coefficients
        self._warp = Warp.of(bounds, coefficients.theta, coefficients.L) if bounds else None

        last_stage = self.stages.in_order[-1]
        largest = next(iter(self.system.terms.values()))
        many = largest.shape[0] >= max(_MANY_LEVELS, _LARGE / len(rows))
        independent = last_stage.by_level and not largest.linked
        self.separate_spans = self._with_same_levels(rows) if many and independent else []
        self.separate = self.separate_spans[-1].stop if self.separate_spans else 0

        self._per_response_terms = per_response_terms(problem)
        self._passes = Passes(self.system, rows, chains, np.float64)
        self._steering: _Quadratic | None = None
        # A difference in one of the family's parameters needs every digit of the rows' terms.
        keeps_digits = not problem.inferred_parameters or isinstance(problem.family, SharesWork)
        if len(rows) >= _MANY_ROWS and keeps_digits:
            single = Passes(self.system, rows, chains, np.float32)
            if self._rounding_of(single) < _MOST_ROUNDING:
                self._passes = single
        if len(rows) >= _MANY_ROWS and not (problem.inferred_parameters or self.separate):
            x0, scales = gaussian.x, gaussian.scales
            (g,), _ = self._passes(x0[None], scales, [])
            quadratic = _Quadratic(x0, g, information(problem, x0, scales, exact=True))
            if self._remainder_of(quadratic) < _MOST_REMAINDER:
                self._steering = quadratic

    def at(self, w: Array, *, value: bool = True) -> EffectsState:
        size, m = self.system.size, self.system.m
        priors, coefficients = self.system.problem.priors, self.stages.coefficients

        # Forwards, from w to x.
        scales = self._scales(w[:, size:])
        mapped = self._transport(scales.phi, w[:, :size], nudged=True)
        x = mapped.x
        c = x[:, m:].copy()
        allowed, warp_log_jacobian = self._warp(c) if self._warp else (c, 0.0)
        x[:, m:] = self.stages.gamma(allowed)
        theta = coefficients.theta_at(allowed)

        # The rows. Set 0 is φ itself. In set 1 + j the family's jth parameter is a step further.
        k = len(self.coordinates.parameters)
        sets = [self.coordinates.scales(mapped.sets[:, j]) for j in range(1 + k)]
        if self._steering:
            in_x = self._steering.gradient(x)
            by_level = self._passes.values(x, sets[0]) if value else np.empty((len(w), 0, 0))
        else:
            in_x, by_level = self._passes(x, sets[0], sets if value or k else [])

        # Backwards, from the gradient in x to that in w.
        in_c = in_x[:, m:] @ self.stages.to_gamma - priors.subgradient(theta) @ coefficients.L
        in_x[:, m:] = self._warp.pullback(c, in_c) if self._warp else in_c
        in_z, in_phi = mapped.pullback(in_x, None)
        log_likelihoods = by_level.sum(axis=-1)
        if k:
            every_set = mapped.sets[:, : 1 + k].reshape(-1, self.coordinates.size)
            of_responses = self._per_response_terms(self.coordinates.scales(every_set))
            log_likelihoods += np.resize(of_responses, log_likelihoods.shape)
            rises = log_likelihoods[:, 1:] - log_likelihoods[:, :1]
            rises[np.isneginf(log_likelihoods[:, 0])] = 0  # as where a curve is undefined
            in_phi[:, :k] += rises / self._transport.steps[:k]
        gradient = np.concatenate([in_z, scales.pullback(in_phi)], axis=1)

        log_density = mapped.log_density
        level_log_densities = np.empty((len(w), 0))
        if value:
            log_density = log_density + log_likelihoods[:, 0] + priors.log_density(theta)
            log_density += warp_log_jacobian + scales.log_jacobian
        if value and self.separate:
            u = np.concatenate(mapped.u[-len(self.separate_spans) :], axis=1)
            level_log_densities = _level_log_densities(by_level, u)
        return EffectsState(w, log_density, gradient, x, scales.phi, mapped.g, level_log_densities)

    def reading(self, rows: Block) -> Self:
        other = copy.copy(self)
        other._passes = Passes(self.system, rows, 1, np.float64)
        other._steering = None
        return other

    def unpacked(self, x: Array) -> tuple[Array, Effects]:
        return self.system.fixed_fit.theta_at(x[self.system.m :]), self.system.effects(x)

    def of_levels(self, state: EffectsState, z: Array) -> tuple[Array, Array]:
        """`level_log_densities` with the separate effects at another z, and the gradient in it."""
        if len(self.separate_spans) > 1:  # whose stages depend on each other, level by level
            moved = self.at(np.hstack([z, state.w[:, self.separate :]]))
            return moved.level_log_densities, moved.gradient[:, : self.separate]
        last = self._transport.last(state.phi, state.g, z)
        x = state.x.copy()
        x[:, : self.separate] = last.b
        scales = self.coordinates.scales(self.coordinates.constrain(state.phi))
        in_x, by_level = self._passes(x, scales, [scales], largest_alone=True)
        in_z, _, _ = last.pullback(in_x[:, : self.separate], None)
        return _level_log_densities(by_level, last.u), in_z

    def first_mass_matrix(self) -> MassMatrix:
        """It can learn the directions in which the standardising is apt to be wrong.

        Those are the scales, the coefficients, the effects of small terms, and a shift of all the
        levels of any other term, which a crossed term can take back at little cost.
        """
        shifts = self._shifts()
        first = min(stage.span.start for stage in self.stages.in_order if not stage.by_level)
        axes = sparse.eye_array(self.size - first, self.size, k=first)
        directions = sparse.vstack([*map(sparse.csr_array, shifts[:, None]), axes], format="csr")
        sds = [
            *map(self._sd_along, shifts),
            *np.ones(self.system.size - first),
            *self._first_sds,
        ]
        return SubspaceMassMatrix.of(directions[:, self.separate :], sds)

    def _with_same_levels(self, rows: Block) -> list[slice]:
        """The spans of the last stage, and in a curve of those before it that have its levels."""
        spans: list[slice] = []
        largest = next(iter(self.system.terms.values()))
        for stage in reversed(self.stages.in_order):
            if not stage.by_level or (spans and not is_nonlinear(self.system.problem)):
                break
            (term,) = stage.layout.terms.values()
            alike = np.array_equal(rows.latent[term.part].codes, rows.latent[largest.part].codes)
            if term.linked or term.shape[0] != largest.shape[0] or not alike:
                break
            spans.append(stage.span)
        return spans

    def _shifts(self) -> Array:
        """Unit vectors in w, each of which moves one effect of all a term's levels about equally.

        A level's z is its effect times about √H, where H is its rows' information.
        """
        shifts = []
        for stage in self.stages.in_order:
            if stage.by_level and stage.span.start >= self.separate:
                q = len(stage.H)
                for a in range(q):
                    shift = np.zeros(self.size)
                    shift[stage.span.start + a : stage.span.stop : q] = np.sqrt(
                        stage.H[a, a] + 1e-12
                    )
                    shifts.append(shift / np.linalg.norm(shift))
        return np.reshape(shifts, (-1, self.size))

    @np.errstate(all="ignore")
    def _sd_along(self, direction: Array) -> float:
        """By the curvature, and at least 1. It can be hundreds, which tuning would find slowly."""
        down, up = self.at(np.outer([-1, 1], direction), value=False).gradient @ direction
        curvature = (down - up) / 2
        return float(curvature**-0.5) if 0 < curvature < 1 else 1.0

    @np.errstate(all="ignore")
    def _rounding_of(self, other: Passes) -> float:
        """By how many nats the `other` way to read the rows changes differences of the density."""
        size = self.system.size
        w = np.zeros((_TRIAL_POINTS, self.size))
        w[:, :size] = _TRIAL_SD * np.random.default_rng(0).normal(size=(_TRIAL_POINTS, size))
        state = self.at(w)
        x = state.x
        scales = self.coordinates.scales(self.coordinates.constrain(state.phi))
        _, theirs = other(x, scales, [scales])
        _, ours = self._passes(x, scales, [scales])
        return float(np.ptp((theirs - ours).sum(axis=-1)))

    @np.errstate(all="ignore")
    def _remainder_of(self, quadratic: _Quadratic) -> float:
        """The sd of the log likelihood less the `quadratic`, in nats."""
        w = _STEERING_SD * np.random.default_rng(0).normal(size=(_STEERING_POINTS, self.size))
        w[:, self.system.size :] *= self._first_sds
        x = self.at(w, value=False).x
        exact = self._passes.values(x, self.system.problem.scales()).sum(axis=(1, 2))
        return float(np.std(exact - quadratic.value(x)))


def _walled(coordinates: ScaleCoordinates) -> NDArray[np.bool_]:
    """Which scales go by softplus. The levels of a smooth or a series count as few."""
    walled = coordinates.positive & (coordinates.least_sd < _WALLED_SD)
    for term, span in zip(coordinates.problem.latent, coordinates.spans, strict=True):
        walled[span] &= term.grouped and not term.linked
    return walled


def _level_log_densities(log_likelihoods: Array, u: Array) -> Array:
    """From each level's log likelihood, (S, sets, J), and its standard normal u, (S, q, J)."""
    return log_likelihoods[:, 0] - np.einsum("sqj,sqj->sj", u, u) / 2
