"""The family's and the latent terms' inferred scales as one vector, for searches and samplers."""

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


@dataclass(frozen=True, eq=False)
class ScaleCoordinates:
    """ψ is the family's `parameters`, then each term's ψ. φ is the same without bounds."""

    problem: Problem
    parameters: Mapping[str, ScalePrior]

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum([len(self.parameters), *(term.size for term in self.problem.latent)])
        return list(itertools.starmap(slice, itertools.pairwise(ends.tolist())))

    @property
    def size(self) -> int:
        return len(self.parameters) + sum(term.size for term in self.problem.latent)

    @property
    def names(self) -> list[str]:
        """The rows of the summary that are nearest in meaning to each part of ψ."""
        found = list(self.parameters)
        for term in self.problem.latent:
            found += [*map(term.sd_name, term.inferred), *term.names[len(term.reported_sds) :]]
        return found

    @cached_property
    def positive(self) -> Any:
        """Which are not correlations."""
        each = (np.arange(term.size) < len(term.inferred) for term in self.problem.latent)
        return np.concatenate([np.ones(len(self.parameters), bool), *each])

    @cached_property
    def least_sd(self) -> Array:
        """About the least that the posterior sd of each φ can be."""
        each = (np.full(term.size, term.shape[0] ** -0.5) for term in self.problem.latent)
        return np.concatenate([np.full(len(self.parameters), (2 * self.problem.n) ** -0.5), *each])

    def constrain(self, phi: Array) -> Array:
        return np.where(self.positive, np.exp(np.minimum(phi, 300)), np.tanh(phi))

    def unconstrain(self, psi: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(self.positive, np.log(psi), np.arctanh(psi))

    def start(self, scales: Scales) -> Array:
        """ψ with the family's parameters at `scales`, moderate sds, no correlations and ρ = ½."""
        terms = [
            np.concatenate(
                [
                    term.typical[list(term.inferred)] / 2,
                    np.zeros(len(term.pairs)),
                    [term.stretched(0.5)] * term.persistent,
                ]
            )
            for term in self.problem.latent
        ]
        return self.join(scales, terms)

    def join(self, scales: Scales, terms: Sequence[Array]) -> Array:
        own = [np.asarray(scales[name], float)[..., None] for name in self.parameters]
        return np.concatenate([*own, *terms], axis=-1)

    def by_term(self, psi: Array) -> list[tuple[LatentTerm, Array]]:
        return [
            (t, psi[..., span]) for t, span in zip(self.problem.latent, self.spans, strict=True)
        ]

    def scales(self, psi: Array) -> dict[str, Any]:
        """All the family's parameters."""
        return self.problem.scales(**{name: psi[..., k] for k, name in enumerate(self.parameters)})

    def precisions(self, psi: Array) -> list[Precision]:
        return [term.precision(own) for term, own in self.by_term(psi)]

    def log_prior(self, psi: Array, *, jacobian: bool) -> Any:
        total = sum(term.log_prior(own, jacobian=jacobian) for term, own in self.by_term(psi))
        for k, prior in enumerate(self.parameters.values()):
            total = total + prior.log_density(psi[..., k]) + jacobian * np.log(psi[..., k])
        return total

    def report(self, psi: Array) -> dict[str, Any]:
        """By the names of the summary."""
        found = {name: psi[..., k] for k, name in enumerate(self.parameters)}
        for term, own in self.by_term(psi):
            found |= dict(zip(term.names, np.moveaxis(term.report(own), -1, 0), strict=True))
        return found

    def from_report(self, values: Mapping[str, Array], size: int) -> Array:
        """ψ, (size, ·), from so many draws of each."""
        terms = [
            term.from_report(np.reshape([values[name] for name in term.names], (-1, size)).T)
            for term in self.problem.latent
        ]
        own = {name: np.ravel(values[name]) for name in self.parameters}
        return self.join(own, [*terms, np.empty((size, 0))])
