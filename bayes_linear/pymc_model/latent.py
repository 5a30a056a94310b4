"""Parameterisations with latent terms: those without, and the effects by `Stages`."""

from collections import defaultdict
from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.approximation import approximate_latent
from bayes_linear.inference.mixed.stages import Stages
from bayes_linear.inference.mixed.system import system_of
from bayes_linear.inference.mixed.transport import Transport
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.priors import Exponential, ScalePrior
from bayes_linear.model.priors.base import stack
from bayes_linear.model.problem import Problem
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.pymc_model import horseshoe, whitened
from bayes_linear.pymc_model.parameterisation import Parameterisation

KERNEL_DATA = ("plan", "information", "entries", "gradient", "ends", "places", "weights")


class WithEffects(Parameterisation):
    """It goes before a row-wise parameterisation of the coefficients, as a base class."""

    adaptation = "diag"
    given_first: bool

    def __init__(self, problem: Problem) -> None:
        system, near = system_of(problem), approximate_latent(problem)
        self.stages = Stages.of(system, near, given_first=self.given_first)
        super().__init__(problem.without_latent, self.stages.coefficients)
        self._transport = Transport(
            self.stages, ScaleCoordinates(problem, problem.inferred_parameters)
        )
        self.tune = max(self.tune, 400)
        self._coordinates = coordinates = ScaleCoordinates(problem, {})
        self.free |= {"z_phi": (coordinates.size,), "z_effects": (system.m,)}
        self.data["phi"] = coordinates.unconstrain(np.concatenate(near.psi))
        self.data["phi_spread"] = np.minimum(coordinates.least_sd, 0.4)
        Z = [
            [
                sparse.csr_array(x)
                for dense in (False, True)
                for x in system.columns(self.held_rows, k, dense=dense)
            ]
            for k in range(len(problem.family.outputs))
        ]
        (whole := sparse.block_array(Z, format="csr")).resize(whole.shape[0], system.size)
        self.hold_sparse("Z", whole)
        roots = self._hold_roots()
        self.data |= _kernel_data(self.stages, roots, self._hold_links())

        # Exponential is always there, perhaps with no τ, so that flat ones share its code.
        places: dict[type[ScalePrior], dict[int, ScalePrior]] = defaultdict(dict, {Exponential: {}})
        for term, span in zip(problem.latent, coordinates.spans, strict=True):
            for place, prior in enumerate(term.inferred.values(), span.start):
                if prior.proper:
                    places[type(prior)][place] = prior
        self._on_sds: dict[type[ScalePrior], list[str]] = {}
        for k, (kind, priors) in enumerate(places.items()):
            parameters = stack(list(priors.values())) if priors else {"lam": ()}
            self._on_sds[kind] = list(parameters)
            self.data[f"sd{k}"] = np.eye(coordinates.size)[list(priors)]
            self.data |= {f"sd{k}_{name}": value for name, value in parameters.items()}

    def _hold_roots(self) -> dict[int, Any]:
        """Matrices that make the kernel's 0, 1, κ and every Λ, so that one graph serves any terms.

        An entry is its row's τ, times its own partial correlation, times √(1 − c²) of each before
        it. This gives each one's place in the kernel's scales, and 0 for an entry that is always 0.
        """
        coordinates, terms = self._coordinates, self._coordinates.problem.latent
        count, k = 3 + sum(term.shape[1] ** 2 for term in terms), coordinates.size
        by_sd, by_sech, by_tanh = np.zeros((3, count, k))
        diagonal, exponents, first, places = np.pad([0.0, 1, 1], (0, count - 3)), np.zeros(k), 3, {}
        for t, (term, span) in enumerate(zip(terms, coordinates.spans, strict=True)):
            q, after = term.shape[1], span.start + len(term.inferred)
            entry = first + np.arange(q * q).reshape(q, q)
            diagonal[np.diag(entry)] = term.known
            for place, j in enumerate(term.inferred, span.start):
                by_sd[entry[term.sd_of == j], place] = 1
            for place, (a, b) in enumerate(term.pairs, after):
                by_tanh[entry[b, a], place], by_sech[entry[b, a + 1 :], place] = term.known[b], 1
            exponents[after : span.stop], first = 2 * term.exponents[1], first + q * q
            places[t] = entry * ((diagonal + by_tanh.sum(axis=1))[entry] > 0)
        self.data |= {"by_sd": by_sd, "by_sech": by_sech, "by_tanh": by_tanh, "diagonal": diagonal}
        self.data |= {"positive": coordinates.positive, "exponents": exponents}
        self.data["of_kappa"] = np.arange(count) == 2
        return places

    def _hold_links(self) -> dict[int, int]:
        """For each kind of linked term, all its levels' gaps. It gives where each term's begin."""
        coordinates, terms = self._coordinates, self._coordinates.problem.latent
        self._linked: list[type[LatentTerm]] = list(
            dict.fromkeys(type(t) for t in terms if t.linked)
        )
        starts, first = {}, len(self.data["diagonal"])
        for j, kind in enumerate(self._linked):
            gaps, by_rho, least = [], [], []
            for k in (k for k, term in enumerate(terms) if type(term) is kind):
                gaps.append(terms[k].gaps)
                rho = np.eye(1, coordinates.size, coordinates.spans[k].stop - 1) * kind.persistent
                by_rho.append(rho.repeat(len(gaps[-1]), axis=0))
                least.append(np.full(len(gaps[-1]), terms[k].least_rho))
                starts[k], first = first, first + 2 * len(gaps[-1])
            every = np.concatenate(gaps)
            self.data |= {f"gaps{j}": np.nan_to_num(every, nan=1), f"follows{j}": ~np.isnan(every)}
            self.data[f"by_rho{j}"] = np.vstack(by_rho).T
            self.data[f"least_rho{j}"] = np.concatenate(least)
        return starts

    @property
    def structure(self) -> Hashable | None:
        kinds, inner = (*self._on_sds, *self._linked), super().structure
        ours = all(kind.__module__.startswith("bayes_linear.") for kind in kinds)
        return (inner, *kinds) if inner and ours else None

    def log_kappa(self, v: Any) -> Any:
        """κ is the noise's precision, over that in the approximation."""
        return -2 * self.log_ratio(self.problem.family.noise_parameter or "", v)

    def coefficients(self, v: Any, xp: Any) -> Any:
        """In the coordinates that `Stages` takes."""
        return self.theta(v, xp) if self.given_first else v.z

    def log_density(self, v: Any, xp: Any) -> Any:
        import pymc as pm

        from bayes_linear.pymc_model.stage_kernel import staged

        phi, m = v.phi + v.phi_spread * v.z_phi, v.z_effects.shape[0]
        log_sech = phi + np.log(2) - xp.softplus(2 * phi)
        logs = (
            xp.matvec(v.by_sd, phi)
            + xp.matvec(v.by_sech, log_sech)
            + v.of_kappa * self.log_kappa(v)
        )
        scales = [xp.exp(logs) * (xp.matvec(v.by_tanh, xp.tanh(phi)) + v.diagonal)]
        for j, term in enumerate(self._linked):
            least = getattr(v, f"least_rho{j}")
            rho = least + (1 - least) * xp.vecmat(xp.sigmoid(2 * phi), getattr(v, f"by_rho{j}"))
            a, s = term.transition(rho, getattr(v, f"gaps{j}"), xp)
            follows = getattr(v, f"follows{j}")
            scales.append(xp.stack([follows * a, follows / s**2 + 1 - follows], axis=1).ravel())
        z = xp.concatenate([v.z_effects, self.coefficients(v, xp)])
        x, total = staged(
            z, xp.concatenate(scales), *(getattr(v, f"stages_{k}") for k in KERNEL_DATA)
        )
        effects = self.sparse_times("Z", x, v, xp)
        eta = v.eta + (
            effects.reshape(v.eta.shape, ndim=2)
            if has_several_outputs(self.problem.family)
            else effects
        )
        moved = {"eta": eta} | ({} if self.given_first else {"z": x[m:]})
        total += super().log_density(SimpleNamespace(**vars(v) | moved), xp)  # type: ignore[safe-super]
        for k, (kind, names) in enumerate(self._on_sds.items()):
            prior = kind.pymc_class().dist(**{name: getattr(v, f"sd{k}_{name}") for name in names})
            total += pm.logp(prior, xp.exp(xp.matvec(getattr(v, f"sd{k}"), phi))).sum()
        return total + (v.positive * phi + v.exponents * log_sech).sum()

    def psi_and_x(self, points: Array) -> tuple[Array, Array]:
        """ψ, (S, ·), and x, (size, S), from rows of free variables."""
        v, stages = self.variables(points), self.stages
        logs = [np.log(self.scale(name, v, np)) for name in self.problem.inferred_parameters]
        phi = np.hstack([*logs, v.phi + v.phi_spread * v.z_phi])
        x = self._transport(phi, np.hstack([v.z_effects, self.coefficients(v, np)])).x
        # The effects were standardised given the coefficients as they were before any warp.
        c = x[:, v.z_effects.shape[1] :]
        c[...] = stages.gamma(c if self.given_first else self.allowed(c, v, np)[0])
        return self._transport.coordinates.constrain(phi), x.T


class WhitenedWithEffects(WithEffects, whitened.WhitenedRows):
    given_first = False


class HorseshoeWithEffects(WithEffects, horseshoe.HorseshoeRows):
    given_first = True


def _kernel_data(stages: Stages, roots: dict[int, Any], links: dict[int, int]) -> dict[str, Any]:
    """What `graphs/stage_kernel.py` needs.

    By term, `roots` has where each entry of Λ is in its scales, and `links` where its links begin.
    """
    plan, information, entries, ends = [], [], [], np.zeros(3, int)
    for stage in stages.each:
        span, terms, H = stage.span, stage.stack.terms, stage.H
        if stage.by_level:
            (k,) = terms
            own, places, link = H.T, roots[k], links.get(k, 0)
        else:
            each = (np.kron(np.eye(term.shape[0]), roots[k]) for k, term in terms.items())
            own, places, link = H, linalg.block_diag(np.zeros((0, 0)), *each), 0
        width, kappa = len(places) + bool(link), 1 + bool(stage.by_level and not span.start)
        plan.append([span.start, span.stop, len(places), width, kappa, link, *ends])
        information.append(own.ravel())
        entries.append(np.column_stack([np.argwhere(places), places[places > 0]]))
        ends += own.size, len(entries[-1]), (span.stop - span.start) * width
    coupling = stages.coupling.indptr, stages.coupling.indices, stages.coupling.data
    arrays = (
        [*plan, [0] * 6 + [*ends]],
        np.concatenate(information),
        np.concatenate(entries),
        stages.gradient,
    )
    return {f"stages_{name}": x for name, x in zip(KERNEL_DATA, (*arrays, *coupling), strict=True)}
