"""The textbook model's free variables as one vector x, and a fit's draws from draws of that.

x has, in turn:

- φ: the logarithm of each of the family's inferred parameters, and then for each latent term the
  logarithm of each inferred sd and the inverse hyperbolic tangent of each correlation;
- the coefficients that have priors of their own, in the order of the model's variables;
- under a joint prior, its coefficients over their prior sds, z, and the logarithms of its scales;
- each latent term's standardised effects u, (J, q), whose effects are Λ(φ)·u.

For y ~ x + (1 | g) with three levels it is [log σ, log τ, intercept, slope, u₁, u₂, u₃].
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.system import system_of
from bayes_linear.inference.samplers.collector import Collector
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.problem import Problem, under_joint_prior
from bayes_linear.pymc_model.variables import coefficient_variables, latent_name

type Shapes = dict[str, tuple[int, ...]]  # by each variable's name in the model

_AT_ONCE = 2**19  # numbers that are turned into effects at a time, so that copies stay small


@dataclass(frozen=True, eq=False)
class Layout:
    problem: Problem

    @cached_property
    def coordinates(self) -> ScaleCoordinates:
        return ScaleCoordinates(self.problem, self.problem.inferred_parameters)

    @cached_property
    def shapes(self) -> Shapes:
        coefficients: Shapes = {
            variable.name: (len(variable.places),) if variable.dim else ()
            for variable in coefficient_variables(self.problem)
        }
        return self._scale_shapes() | coefficients | self._joint_shapes() | self._effect_shapes()

    @cached_property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @cached_property
    def places(self) -> list[int]:
        """In θ, of the coefficients that have priors of their own, as x orders them."""
        return [j for variable in coefficient_variables(self.problem) for j in variable.places]

    # The parts of x.

    @property
    def phi(self) -> slice:
        return slice(0, self.coordinates.size)

    @property
    def coefficients(self) -> slice:
        return slice(self.phi.stop, self.phi.stop + len(self.places))

    @property
    def effects(self) -> slice:
        count = sum(math.prod(term.shape) for term in self.problem.latent)
        return slice(self.size - count, self.size)

    def span(self, name: str) -> slice:
        """Of one variable."""
        before = list(self.shapes)[: list(self.shapes).index(name)]
        start = sum(math.prod(self.shapes[other]) for other in before)
        return slice(start, start + math.prod(self.shapes[name]))

    def draws(self, x: Array, settings: Settings, statistics: dict[str, Any]) -> Draws:
        """From draws of x, (chain, draw, size)."""
        problem, x = self.problem, x.reshape(-1, self.size)
        psi = self.coordinates.constrain(x[:, self.phi])
        theta = np.empty((len(x), problem.d))
        theta[:, self.places] = x[:, self.coefficients]
        joint_scales = {}
        if problem.joint:
            for name, shape in self._joint_shapes().items():
                if name != "z":
                    joint_scales[name] = np.exp(x[:, self.span(name)]).reshape(-1, *shape)
            prior_sd = problem.joint.conditional_sd(joint_scales, self.coordinates.scales(psi))
            theta[:, problem.joint.span] = prior_sd * x[:, self.span("z")]
        if not problem.latent:
            scales = self.coordinates.report(psi)
            return settings.collect(problem, theta, scales, statistics, joint_scales)
        collector = self._with_effects(settings, psi, theta, x[:, self.effects])
        return collector.draws(statistics, joint_scales)

    def _with_effects(self, settings: Settings, psi: Array, theta: Array, u: Array) -> Collector:
        system, collector = system_of(self.problem), Collector(self.problem, settings)
        by_chain = np.arange(len(u)).reshape(settings.chains, settings.draws)
        batches = min(math.ceil(u.size / _AT_ONCE), settings.draws)
        for batch in np.array_split(by_chain, batches, axis=1):
            some = batch.ravel()
            standardised = np.vstack([u[some].T, system.gamma(theta[some])])
            effects = system.scaled(self.coordinates.precisions(psi[some]), standardised)
            collector.add(psi[batch], effects.reshape(-1, *batch.shape))
        return collector

    def _scale_shapes(self) -> Shapes:
        shapes: Shapes = dict.fromkeys(self.problem.inferred_parameters, ())
        for k, term in enumerate(self.problem.latent):
            name = latent_name(self.problem, k)
            shapes |= {f"{name}_tau_{j}": () for j in term.inferred}
            for span in term.spans:
                if len(span) > 1:
                    shapes[f"{name}_cholesky_{span.start}"] = (math.comb(len(span), 2),)
            if term.persistent:
                shapes[f"{name}_rho"] = ()
        return shapes

    def _joint_shapes(self) -> Shapes:
        if not self.problem.joint:
            return {}
        by_slope = (len(under_joint_prior(self.problem)),)
        return {"z": by_slope, "local": by_slope, "tau": (), "c2": ()}

    def _effect_shapes(self) -> Shapes:
        """In the order of the `System`, which has the terms of most levels first."""
        if not self.problem.latent:
            return {}
        return {
            f"{latent_name(self.problem, k)}_z": term.shape[:1] if term.linked else term.shape
            for k, term in system_of(self.problem).terms.items()
        }
