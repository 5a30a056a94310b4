"""Parameterisations with group-level terms: those without, and the effects by `Stages`."""

from collections import defaultdict
from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.graphs import horseshoe, whitened
from bayes_linear.graphs.parameterisation import Parameterisation
from bayes_linear.graphs.stages import Stages, sweep_data
from bayes_linear.priors import Exponential, ScalePrior
from bayes_linear.priors.base import stack
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.groups.approximation import approximate_groups
from bayes_linear.solvers.groups.system import system_of


class Grouped(Parameterisation):
    """It goes before a row-wise parameterisation of the coefficients, as a base class."""

    adaptation = "diag"
    given_first: bool

    def __init__(self, problem: Problem) -> None:
        system, near = system_of(problem), approximate_groups(problem)
        self.stages = Stages.of(system, near, given_first=self.given_first)
        super().__init__(problem.pooled, self.stages.coefficients)
        self.tune = max(self.tune, 400)
        self._coordinates = coordinates = Coordinates(problem, {})
        self.free |= {"z_phi": (coordinates.size,), "z_effects": (system.m,)}
        self.data |= sweep_data(self.stages, system.sparse_columns(self.held_rows))
        self.data |= _root_data(coordinates)
        self.data["phi"] = coordinates.unbounded(np.concatenate(near.psi))
        self.data["phi_spread"] = np.minimum(coordinates.spread, 0.4)

        # Exponential is always there, perhaps with no τ, so that flat ones share its code.
        places: dict[type[ScalePrior], dict[int, ScalePrior]] = defaultdict(dict, {Exponential: {}})
        for term, span in zip(problem.groups, coordinates.spans, strict=True):
            for place, prior in enumerate(term.inferred.values(), span.start):
                if prior.proper:
                    places[type(prior)][place] = prior
        self._on_sds: dict[type[ScalePrior], list[str]] = {}
        for k, (kind, priors) in enumerate(places.items()):
            parameters = stack(list(priors.values())) if priors else {"lam": ()}
            self._on_sds[kind] = list(parameters)
            self.data[f"sd{k}"] = np.eye(coordinates.size)[list(priors)]
            self.data |= {f"sd{k}_{name}": value for name, value in parameters.items()}

    @property
    def structure(self) -> Hashable | None:
        ours = all(kind.__module__.startswith("bayes_linear.") for kind in self._on_sds)
        inner = super().structure
        return (inner, *self._on_sds) if inner and ours else None

    def coefficients(self, v: Any, xp: Any) -> Any:
        """In the coordinates that `Stages` takes."""
        return self.theta(v, xp) if self.given_first else v.z

    def log_density(self, v: Any, xp: Any) -> Any:
        import pymc as pm

        from bayes_linear.graphs.sweep import sweep

        phi, m = v.phi + v.phi_spread * v.z_phi, v.z_effects.shape[0]
        log_sech = phi + np.log(2) - xp.softplus(2 * phi)
        roots = xp.exp(xp.matvec(v.by_sd, phi) + xp.matvec(v.by_sech, log_sech))
        roots *= xp.matvec(v.by_tanh, xp.tanh(phi)) + v.diagonal
        z = xp.concatenate([v.z_effects, self.coefficients(v, xp)])
        out, size = sweep(z, roots, v), z.shape[0]
        effects = out[size + 1 :]
        effects = v.first[:, None] * effects if self.problem.family.several else effects
        moved = {"eta": v.eta + effects} | ({} if self.given_first else {"z": out[m:size]})
        total = super().log_density(SimpleNamespace(**vars(v) | moved), xp) + out[size]  # type: ignore[safe-super]
        for k, (kind, names) in enumerate(self._on_sds.items()):
            prior = kind.pymc_class().dist(**{name: getattr(v, f"sd{k}_{name}") for name in names})
            total += pm.logp(prior, xp.exp(xp.matvec(getattr(v, f"sd{k}"), phi))).sum()
        return total + (v.positive * phi + v.exponents * log_sech).sum()

    def psi_and_x(self, points: Array) -> tuple[Array, Array]:
        """ψ, (S, ·), and x, (size, S), from rows of free variables."""
        v, coordinates = self.variables(points), self._coordinates
        psi = coordinates.natural(v.phi + v.phi_spread * v.z_phi)
        roots = [root.reshape(len(points), -1) for root in coordinates.roots(psi)]
        z = np.hstack([v.z_effects, self.coefficients(v, np)])
        x = self.stages.x(z, np.hstack([np.zeros((len(points), 1)), *roots]))
        if "warp_across" in self.data and not self.given_first:
            # The effects were standardised given the coefficients as they were before the warp.
            stages, m = self.stages, v.z_effects.shape[1]
            c = np.linalg.solve(stages.to_gamma, x[m:] - stages.origin[:, None]).T
            x[m:] += stages.to_gamma @ (self.allowed(c, v, np)[0] - c).T
        return np.hstack([*(self.scale(name, v, np) for name in self.problem.inferred), psi]), x


class Whitened(Grouped, whitened.RowWise):
    given_first = False


class Horseshoe(Grouped, horseshoe.RowWise):
    given_first = True


def _root_data(coordinates: Coordinates) -> dict[str, Array]:
    """Matrices that make every Λ of φ, so that one graph serves any terms.

    An entry is its row's τ, times its own partial correlation, times √(1 − c²) of each before it.
    """
    groups, k = coordinates.problem.groups, coordinates.size
    count = 1 + sum(term.shape[1] ** 2 for term in groups)
    by_sd, by_sech, by_tanh = np.zeros((3, count, k))
    diagonal, exponents, first = np.zeros(count), np.zeros(k), 1
    for term, span in zip(groups, coordinates.spans, strict=True):
        q, after = term.shape[1], span.start + len(term.inferred)
        entry = first + np.arange(q * q).reshape(q, q)
        diagonal[np.diag(entry)] = term.known
        for place, j in enumerate(term.inferred, span.start):
            by_sd[entry[j], place] = 1
        for place, (a, b) in enumerate(term.pairs, after):
            by_tanh[entry[b, a], place], by_sech[entry[b, a + 1 :], place] = term.known[b], 1
        exponents[after : span.stop], first = 2 * term.exponents[1], first + q * q
    matrices = {"by_sd": by_sd, "by_sech": by_sech, "by_tanh": by_tanh, "diagonal": diagonal}
    return matrices | {"positive": coordinates.positive, "exponents": exponents}
