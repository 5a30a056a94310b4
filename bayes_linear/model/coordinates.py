"""All of a problem's scales as one vector, for the searches and the samplers.

ψ has some of the family's parameters, such as σ, and then each latent term's scales: its inferred
sds τ, its partial correlations, and a series' ρ stretched to (−1, 1). φ is the same without bounds:

    φ = log ψ for a parameter or an sd,    φ = arctanh ψ for a correlation.

For y ~ x + (1 + x | g) under Gaussian noise, ψ = (σ, τ of the intercepts, τ of the slopes, their
correlation). Both have the shape (..., size), with any leading axes for several sets of scales.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.priors import ScalePrior
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.model.terms.precision import Precision

_LARGEST_LOG = 300.0  # of a scale. A trial step beyond it would overflow once the scale is squared


@dataclass(frozen=True, eq=False)
class ScaleCoordinates:
    problem: Problem
    parameters: Mapping[str, ScalePrior]  # those of the family's that are in ψ, with their priors

    @property
    def size(self) -> int:
        return len(self.parameters) + sum(term.size for term in self.problem.latent)

    @cached_property
    def spans(self) -> list[slice]:
        """Each latent term's part of ψ."""
        sizes = [len(self.parameters), *(term.size for term in self.problem.latent)]
        ends = np.cumsum(sizes).tolist()
        return [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    @property
    def names(self) -> list[str]:
        """For each entry of ψ, the row of the summary that is nearest to it in meaning."""
        names = list(self.parameters)
        for term in self.problem.latent:
            names += [term.sd_name(j) for j in term.inferred]
            names += term.correlation_names()
        return names

    @cached_property
    def positive(self) -> Any:
        """Which entries are parameters or sds, and not correlations."""
        of_terms = [np.arange(term.size) < len(term.inferred) for term in self.problem.latent]
        return np.concatenate([np.ones(len(self.parameters), bool), *of_terms])

    @cached_property
    def least_sd(self) -> Array:
        """About the least that the posterior sd of each entry of φ can be.

        It is 1/√(2n) for log σ from n observations, and of the order of 1/√J from J levels.
        """
        of_family = np.full(len(self.parameters), (2 * self.problem.n) ** -0.5)
        of_terms = [np.full(term.size, term.shape[0] ** -0.5) for term in self.problem.latent]
        return np.concatenate([of_family, *of_terms])

    def constrain(self, phi: Array) -> Array:
        """ψ, from φ."""
        return np.where(self.positive, np.exp(np.minimum(phi, _LARGEST_LOG)), np.tanh(phi))

    def unconstrain(self, psi: Array) -> Array:
        """φ, from ψ."""
        with np.errstate(all="ignore"):
            return np.where(self.positive, np.log(psi), np.arctanh(psi))

    def start(self, scales: Scales) -> Array:
        """ψ with the family's parameters at `scales`, moderate sds, no correlations and ρ = ½."""
        of_terms = []
        for term in self.problem.latent:
            sds = term.typical[list(term.inferred)] / 2
            correlations = np.zeros(len(term.pairs))
            rho = [term.stretched(0.5)] if term.persistent else []
            of_terms.append(np.concatenate([sds, correlations, rho]))
        return self.join(scales, of_terms)

    def join(self, scales: Scales, terms: Sequence[Array]) -> Array:
        """ψ, from the family's parameters and each term's part."""
        of_family = [np.asarray(scales[name], float)[..., None] for name in self.parameters]
        return np.concatenate([*of_family, *terms], axis=-1)

    def by_term(self, psi: Array) -> list[tuple[LatentTerm, Array]]:
        """Each latent term, with its part of ψ."""
        pairs = zip(self.problem.latent, self.spans, strict=True)
        return [(term, psi[..., span]) for term, span in pairs]

    def scales(self, psi: Array) -> dict[str, Any]:
        """All the family's parameters. Those that are not in ψ are as known or as held."""
        return self.problem.scales(**self._parameters(psi))

    def precisions(self, psi: Array) -> list[Precision]:
        """The prior of each term's effects."""
        return [term.precision(part) for term, part in self.by_term(psi)]

    def log_prior(self, psi: Array, *, jacobian: bool) -> Any:
        """Up to a constant: the density of the scales, or with the `jacobian` that of φ."""
        total = sum(term.log_prior(part, jacobian=jacobian) for term, part in self.by_term(psi))
        for name, value in self._parameters(psi).items():
            total = total + self.parameters[name].log_density(value)
            if jacobian:
                total = total + np.log(value)
        return total

    def report(self, psi: Array) -> dict[str, Any]:
        """The scales as the summary has them, by name."""
        values = self._parameters(psi)
        for term, part in self.by_term(psi):
            values |= dict(zip(term.names, np.moveaxis(term.report(part), -1, 0), strict=True))
        return values

    def from_report(self, values: Mapping[str, Array], size: int) -> Array:
        """The inverse of `report`: ψ, (size, ·), from so many draws of each row of the summary."""
        of_family = {name: np.ravel(values[name]) for name in self.parameters}
        of_terms = [np.empty((size, 0))]  # which gives the shape where ψ is empty
        for term in self.problem.latent:
            reported = np.reshape([values[name] for name in term.names], (-1, size))
            of_terms.append(term.from_report(reported.T))
        return self.join(of_family, of_terms)

    def _parameters(self, psi: Array) -> dict[str, Any]:
        return {name: psi[..., k] for k, name in enumerate(self.parameters)}
