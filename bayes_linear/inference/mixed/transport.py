"""A map from standard normal z to the effects, which changes with the scales; and its derivative.

Each stage's effects are standardised by their mean and curvature given the scales and all that
comes before them, as if the data about them were Gaussian. That is the non-centred form where the
data say little and the centred form where they say much, so neither funnel is met (Kleppe 2019).
With the rows' information H about a stage, and their gradient g at b = 0,

    FFᵀ = κ·ΛᵀHΛ + K,    u = F⁻ᵀ(F⁻¹·κ·Λᵀg + z),    b = Λ·u.

For the last stage κ follows the noise's precision; elsewhere it is 1. Arrays have S points along
their first axis. `bar` marks the derivative of the log density in what it is named after.

Derivatives in the scales are differences, so a term needs none of its own: each point comes with
further `sets` of scales, in which one φ is nudged.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.level_factors import factorise, times
from bayes_linear.inference.mixed.stages import Stage, Stages
from bayes_linear.inputs.design.sparse import Operator
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.terms.precision import Precision

# From b̄ and ū to z̄, ḡ, and for each set the log density to first order, up to a constant. Without
# ū it takes that of u's prior.
type Pullback = Callable[[Array, Array | None], tuple[Array, Array, Any]]


class Mapped(NamedTuple):
    """`log_density` is that of φ and z, but for the likelihood and the coefficients' priors."""

    x: Array  # with the coefficients as c
    sets: Array  # of ψ, (S, sets, ·)
    log_density: Array
    log_jacobian: Array  # of z to u: that density without the priors of φ and u
    g: Array  # of the last stage
    u: list[Array]  # of each stage that has effects
    spans: list[slice]  # of those in x
    # From x̄ and ū to z̄ and φ̄. Given ū, (S, m), it is of the Jacobian and of the caller's own
    # density; given None, it has the priors of φ and u too.
    pullback: Callable[[Array, Array | None], tuple[Array, Array]]

    def standardised(self) -> Array:
        """u, (S, m), laid out as the effects are in x."""
        every = np.empty((len(self.x), max(span.stop for span in self.spans)))
        for span, u in zip(self.spans, self.u, strict=True):
            every[:, span] = u.swapaxes(1, -1).reshape(len(u), -1)
        return every


class Transport:
    def __init__(self, stages: Stages, coordinates: ScaleCoordinates) -> None:
        self.stages, self.coordinates = stages, coordinates
        self.nudge = np.minimum(coordinates.least_sd / 50, 1e-4)
        self._nudges = np.vstack([np.zeros(coordinates.size), np.diag(self.nudge)])
        unit = coordinates.problem.family.noise_parameter
        self._unit = [k for k, name in enumerate(coordinates.parameters) if name == unit]
        self._sigma = stages.coefficients.scales.get(unit or "", 1.0)
        self._couplings = [Operator(-stages.coupling[stage.span]) for stage in stages.each]
        self._maps = [_levels if stage.by_level else _Dense(stage) for stage in stages.each]
        self._sets = list(map(self._sets_of, stages.each))

    def __call__(self, phi: Array, z: Array, *, nudged: bool = False) -> Mapped:
        """Unless it is `nudged`, the pullback's φ̄ is 0."""
        coordinates = self.coordinates
        sets = coordinates.constrain(phi[:, None] + self._nudges[: None if nudged else 1])
        priors = coordinates.log_prior(sets, jacobian=True)
        x, log_density, pullbacks = np.zeros(z.shape), priors[:, 0], list[Pullback]()
        log_jacobian, every_u = np.zeros(len(z)), []
        for t, stage in enumerate(self.stages.each):
            g = self.stages.gradient[stage.span] + self._couplings[t].times(x)
            if not stage.stack.terms:
                x[:, stage.span] = z[:, stage.span] + g
                pullbacks.append(_unchanged)
                continue
            psi = sets[:, self._sets[t]] if nudged else sets
            x[:, stage.span], u, prior, jacobian, pullback = self._map(t, psi, g, z[:, stage.span])
            log_density = log_density + prior + jacobian
            log_jacobian += jacobian
            every_u.append(u)
            pullbacks.append(pullback)

        def whole_pullback(x_bar: Array, u_bar: Array | None) -> tuple[Array, Array]:
            z_bar = np.empty(z.shape)
            values = priors - priors[:, :1] if u_bar is None else np.zeros(priors.shape)
            for t in reversed(range(len(pullbacks))):
                span = self.stages.each[t].span
                in_u = None if u_bar is None else u_bar[:, span]
                z_bar[:, span], g_bar, own = pullbacks[t](x_bar[:, span], in_u)
                if t:
                    self._couplings[t].add_transposed(g_bar, x_bar)
                if nudged and own is not None:
                    values[:, self._sets[t]] += own - own[:, :1]
            return z_bar, values[:, 1:] / self.nudge if nudged else 0 * phi

        spans = [stage.span for stage in self.stages.each if stage.stack.terms]
        return Mapped(x, sets, log_density, log_jacobian, g, every_u, spans, whole_pullback)

    def last(self, phi: Array, g: Array, z: Array) -> tuple[Array, Array, Pullback]:
        """The b, the u and the pullback of the last stage alone."""
        b, u, _, _, pullback = self._map(-1, self.coordinates.constrain(phi[:, None]), g, z)
        return b, u, pullback

    def _map(
        self, t: int, psi: Array, g: Array, z: Array
    ) -> tuple[Array, Array, Array, Array, Pullback]:
        stage, spans = self.stages.each[t], self.coordinates.spans
        each = [term.precision(psi[..., spans[k]]) for k, term in stage.stack.terms.items()]
        sharper = self._sigma / psi[..., self._unit, None] if self._with_noise(stage) else 1.0
        return self._maps[t](stage, each, sharper, g, z)

    def _sets_of(self, stage: Stage) -> Any:
        """The first, and those in which a φ that the stage depends on is nudged."""
        spans = (self.coordinates.spans[k] for k in stage.stack.terms)
        return 1 + np.r_[[-1, *self._with_noise(stage)], *spans]

    def _with_noise(self, stage: Stage) -> list[int]:
        """The place of the noise's scale, if the stage's κ follows it."""
        return self._unit if stage.by_level and not stage.span.start else []


def _unchanged(c_bar: Array, u_bar: Array | None) -> tuple[Array, Array, None]:
    return c_bar, c_bar.copy(), None


def _levels(
    stage: Stage, precisions: list[Precision], sharper: Any, g: Array, z: Array
) -> tuple[Array, Array, Array, Array, Pullback]:
    """One term of many levels. `sharper` is √κ.

    It gives b, u, u's prior, the Jacobian and the pullback.
    """
    (precision,), (q, _, J) = precisions, stage.H.shape
    root, sharp_root = precision.root, precision.root * sharper

    def column(values: Array) -> Array:
        return values.reshape(-1, 1, J, 1, q).swapaxes(2, 4)

    def flat(values: Array) -> Array:
        return values[:, 0].swapaxes(1, -1).reshape(len(values), -1)

    factor = factorise(replace(precision, root=sharp_root), stage.H)
    white = factor.whiten(column(g) if np.isscalar(sharper) else column(g) * sharper[..., None])
    u = factor.backward(white + column(z))[..., 0, :]
    b, prior = times(root, u), precision.log_density(u)

    def pullback(b_bar: Array, u_bar: Array | None) -> tuple[Array, Array, Array]:
        b_bar = column(b_bar)[..., 0, :]
        if u_bar is None:
            u_bar, log_density = precision.gradient(u), prior - factor.log_det
        else:
            u_bar = column(u_bar)[..., 0, :]
            log_density = np.vecdot(u, u_bar).sum(axis=-1) - factor.log_det
        z_bar = factor.forward((times(root.mT, b_bar) + u_bar)[..., None, :])
        g_bar = times((sharp_root * sharper)[:, :1], factor.backward(z_bar.copy())[:, :1, :, 0])
        return flat(z_bar), flat(g_bar), np.vecdot(b, b_bar).sum(axis=-1) + log_density

    return flat(b), u[:, 0], prior[:, 0], -factor.log_det[:, 0], pullback


class _Dense:
    """As `_levels`, for a few small terms together, whose Λ is block diagonal."""

    def __init__(self, stage: Stage) -> None:
        shapes = [term.shape for term in stage.stack.terms.values()]
        firsts = np.cumsum([1, *(q * q for _, q in shapes)])
        blocks = (
            first + np.arange(q * q).reshape(q, q)
            for first, (J, q) in zip(firsts, shapes, strict=False)
            for _ in range(J)
        )
        places = linalg.block_diag(np.zeros((0, 0), int), *blocks)
        # Where Λ is not 0, and which entry of the terms' roots is there.
        self._filled = np.flatnonzero(places)
        self._entries = places.flat[self._filled] - 1
        self._identity = np.eye(len(places))
        self._lower = np.tri(len(places)) - self._identity / 2

    def __call__(
        self, stage: Stage, precisions: list[Precision], sharper: Any, g: Array, z: Array
    ) -> tuple[Array, Array, Array, Array, Pullback]:
        roots = [precision.root.reshape(*precision.root.shape[:2], -1) for precision in precisions]
        entries = np.concatenate(roots, axis=-1)[..., self._entries]
        root = np.zeros((len(z), *stage.H.shape))
        root.reshape(len(z), -1)[:, self._filled] = entries[:, 0]
        H_root = stage.H @ root
        T = _inverse_factors(root.mT @ H_root + self._identity)  # F⁻¹
        y = np.matvec(T, np.vecmat(g, root))
        u = np.vecmat(y + z, T)
        log_jacobian = np.log(T.diagonal(0, 1, 2)).sum(axis=1)

        def pullback(b_bar: Array, u_bar: Array | None) -> tuple[Array, Array, Array]:
            z_bar = np.matvec(T, np.vecmat(b_bar, root) + (-u if u_bar is None else u_bar))
            r_bar = np.vecmat(z_bar, T)  # for r = Λᵀg
            # F moves by F·(the lower half of F⁻¹·dM·F⁻ᵀ), where M = FFᵀ (Murray 2016).
            N = self._identity + _outer(z_bar, y) + _outer(y + z, z_bar)
            M_bar = -T.mT @ (N * self._lower) @ T
            root_bar = H_root @ (M_bar + M_bar.mT) + _outer(b_bar, u) + _outer(g, r_bar)
            moved = np.matvec(entries, root_bar.reshape(len(z), -1)[:, self._filled])
            return z_bar, np.matvec(root, r_bar), moved

        return np.matvec(root, u), u, -np.vecdot(u, u) / 2, log_jacobian, pullback


def _outer(a: Array, b: Array) -> Array:
    return a[:, :, None] * b[:, None]


def _inverse_factors(matrices: Array) -> Array:
    """In place. LAPACK one by one is quicker than NumPy's inverse, which assumes no triangle."""
    for M in matrices:
        F, failed = lapack.dpotrf(M, lower=True)
        M[...] = np.nan if failed else lapack.dtrtri(F, lower=True)[0]
    return matrices
