"""A map from standard normal z to the effects, which changes with the scales; and its derivative.

It is the dynamic rescaling of Kleppe (2019). Effects whose spread depends on a scale make a funnel,
which no constant change of variables can undo. So each stage of `stages.py` is standardised by its
mean and curvature given the scales and the earlier stages, as if the rows said something Gaussian
about it. `stage_maps.py` has that formula. Here the stages are chained:

    g = gradient − coupling·x,    then this stage's part of x from g, z and the scales.

x has the effects b = Λ·u, and then the whitened coefficients c. The scales are ψ, or φ without
their bounds. The rows' information was found at one set of scales. Where it depends much on them,
it is multiplied by the κ of `working_variance.py`.

Derivatives in φ are forward differences, so that a term needs none of its own. Each point comes
with further sets of scales, in each of which one φ is a step further.

Arrays have S points along their first axis. `in_y` is the derivative of the log density in y.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.stage_maps import DenseMap, LevelMap, Reweighting, StageEffects
from bayes_linear.inference.mixed.stages import Stage, Stages
from bayes_linear.inference.mixed.working_variance import kappa
from bayes_linear.inputs.design.sparse import Operator
from bayes_linear.model.coordinates import ScaleCoordinates

# A forward difference is the derivative half a step away. So a step is at most this share of a
# posterior sd, and at most this long, which leaves it twelve digits to work with.
_STEP_IN_SDS, _LONGEST_STEP = 1 / 50, 1e-4


def difference_steps(coordinates: ScaleCoordinates) -> Array:
    """The step in each φ for a forward difference of the log posterior."""
    return np.minimum(coordinates.least_sd * _STEP_IN_SDS, _LONGEST_STEP)


class Mapped(NamedTuple):
    x: Array
    sets: Array  # of ψ, (S, sets, scales). The first is the point's own
    log_jacobian: Array  # of z to u
    log_density: Array  # that, plus the log priors of φ and u
    g: Array  # of the last stage
    u: list[Array]  # of each stage that has effects
    spans: list[slice]  # of those stages in x
    # From `in_x`, which it overwrites, and `in_u`, (S, m), to `in_z` and `in_phi`. It adds the
    # Jacobian's derivatives. If `in_u` is None it adds those of the priors of φ and u too.
    pullback: Callable[[Array, Array | None], tuple[Array, Array]]

    def standardised(self) -> Array:
        """u, (S, m), laid out as the m effects are in x."""
        every = np.empty((len(self.x), max(span.stop for span in self.spans)))
        for span, u in zip(self.spans, self.u, strict=True):
            every[:, span] = u.swapaxes(1, -1).reshape(len(u), -1)
        return every


class _Link:
    """A stage, with what the transport needs to work it out."""

    def __init__(self, stage: Stage, stages: Stages, coordinates: ScaleCoordinates) -> None:
        self.span = stage.span
        self.gradient = stages.gradient[stage.span]
        self.pull = Operator(-stages.coupling[stage.span])  # of x on g
        self._terms = [(term, coordinates.spans[k]) for k, term in stage.layout.terms.items()]
        self.has_effects = bool(self._terms)
        if self.has_effects:
            self._map: Any = LevelMap(stage) if stage.by_level else DenseMap(stage)

        # The sets that matter to it: the point's own, and those that move a scale that it reads.
        self._coordinates = coordinates
        self._dispersion, self._inner = stage.dispersion, stage.inner
        spans = [span for _, span in self._terms]
        if self._inner:
            spans.append(coordinates.spans[self._inner.number])
        places = [j for span in spans for j in range(span.start, span.stop)]
        if self._dispersion:
            self._dispersion_place = list(coordinates.parameters).index(self._dispersion.name)
            places.append(self._dispersion_place)
        self.sets = np.array([0, *(1 + j for j in places)])

    def effects(self, psi: Array, g: Array, z: Array) -> StageEffects:
        """ψ is (S, sets, scales)."""
        precisions = [term.precision(psi[..., span]) for term, span in self._terms]
        return self._map(precisions, self._reweighting(psi), g, z)

    def _reweighting(self, psi: Array) -> Reweighting | None:
        parts = []
        shift = np.zeros((1, 1, 1))
        if self._dispersion:
            r = self._dispersion.ratio(psi[..., self._dispersion_place])
            parts.append((self._dispersion.shares, r))
            shift = (r - 1) * self._dispersion.drift
        if self._inner:
            term, its_psi = self._coordinates.by_term(psi)[self._inner.number]
            parts.append((self._inner.shares, self._inner.ratio(term.precision(its_psi))))
        return Reweighting(kappa(parts), shift) if parts else None


class Transport:
    def __init__(self, stages: Stages, coordinates: ScaleCoordinates) -> None:
        self._coordinates = coordinates
        self.steps = difference_steps(coordinates)
        self._shifts = np.vstack([np.zeros(coordinates.size), np.diag(self.steps)])
        self._links = [_Link(stage, stages, coordinates) for stage in stages.in_order]
        self._spans = [link.span for link in self._links if link.has_effects]

    def __call__(self, phi: Array, z: Array, *, nudged: bool = False) -> Mapped:
        """φ is (S, scales), and z is (S, size). Only a map that is `nudged` has a pullback."""
        shifts = self._shifts if nudged else self._shifts[:1]
        sets = self._coordinates.constrain(phi[:, None] + shifts)
        scale_priors = self._coordinates.log_prior(sets, jacobian=True)
        x = np.zeros(z.shape)
        log_density, log_jacobian = scale_priors[:, 0], np.zeros(len(z))
        by_stage: list[StageEffects | None] = []
        for link in self._links:
            g = link.gradient + link.pull.times(x)
            if not link.has_effects:
                x[:, link.span] = z[:, link.span] + g
                by_stage.append(None)
                continue
            effects = link.effects(sets[:, link.sets] if nudged else sets, g, z[:, link.span])
            x[:, link.span] = effects.b
            log_jacobian += effects.log_jacobian
            log_density = log_density + effects.log_prior + effects.log_jacobian
            by_stage.append(effects)
        u = [effects.u for effects in by_stage if effects is not None]
        pullback = partial(self._pullback, by_stage, scale_priors)
        return Mapped(x, sets, log_jacobian, log_density, g, u, self._spans, pullback)

    def last(self, phi: Array, g: Array, z: Array) -> StageEffects:
        """The last stage alone, given its g."""
        return self._links[-1].effects(self._coordinates.constrain(phi[:, None]), g, z)

    def _pullback(
        self,
        by_stage: list[StageEffects | None],
        scale_priors: Array,
        in_x: Array,
        in_u: Array | None,
    ) -> tuple[Array, Array]:
        """From the last stage to the first. Each passes its `in_g` on to the earlier ones."""
        in_z = np.empty(in_x.shape)
        rises = np.zeros(scale_priors.shape)  # of the log density, from set 0 to each set
        if in_u is None:
            rises += scale_priors - scale_priors[:, :1]
        for link, effects in zip(reversed(self._links), reversed(by_stage), strict=True):
            if effects is None:
                in_z[:, link.span] = in_x[:, link.span]
                in_g = in_z[:, link.span]
            else:
                stage_in_u = None if in_u is None else in_u[:, link.span]
                in_z[:, link.span], in_g, by_set = effects.pullback(in_x[:, link.span], stage_in_u)
                rises[:, link.sets] += by_set - by_set[:, :1]
            if link is not self._links[0]:
                link.pull.add_transposed(in_g, in_x)
        return in_z, rises[:, 1:] / self.steps
