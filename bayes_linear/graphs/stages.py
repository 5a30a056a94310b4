"""A map from standard normal z to the effects, which changes with the scales.

Each level's effects are standardised by their mean and curvature given the scales and all that
comes before them, as if the data about them were Gaussian. That is the non-centred form where the
data say little and the centred form where they say much, so neither funnel is met.

Terms with few levels come first and together, because the coefficients' spread depends on their
scales. Then come the coefficients, and then the other terms, from the fewest levels to the most.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayes_linear.arrays import Array
from bayes_linear.solvers.approximation import Approximation
from bayes_linear.solvers.groups.approximation import GroupApproximation, eliminated
from bayes_linear.solvers.groups.elimination import block_diagonal, solve
from bayes_linear.solvers.groups.levels import back_substitute, eliminate
from bayes_linear.solvers.groups.system import Products, System

_FEW = 300  # the most that levels × effects may be, for the terms that are taken together


class Stage(NamedTuple):
    """J levels of q effects from `start` in x. With no `information` they are coefficients."""

    start: int
    J: int
    information: Array  # (J, q, q)
    entries: Any  # (q, q): where Λ's are in the flat roots of all terms, after a first 0


@dataclass(frozen=True, eq=False)
class Stages:
    """x is as `System` has it, but with the coefficients in the sampler's own coordinates, c.

    Given what comes before them, the data pull on a stage's effects by `pull` − `coupling`·x.
    The coefficients are shifted by that much. γ is `origin` + `to_gamma`·c.
    """

    each: list[Stage]
    pull: Array
    coupling: Any
    coefficients: Approximation
    origin: Array
    to_gamma: Array

    @staticmethod
    def of(system: System, near: GroupApproximation, *, given_first: bool) -> "Stages":
        """With `given_first`, c is θ itself and comes first. Otherwise it is whitened."""
        shapes, m, d, Q = system.shapes, system.m, system.fixed.d, near.curvature
        sizes = [J * q for J, q in shapes]
        many = sum(sum(sizes[t:]) * J > _FEW for t, (J, _) in enumerate(shapes))
        split = sum(sizes[:many])
        few = m - split
        priors = [
            block_diagonal(np.broadcast_to(precision, (J, q, q)))
            for precision, (J, q) in zip(near.precisions, shapes, strict=True)
        ]
        prior = sparse.block_diag(priors, format="csr")

        # The head is the terms of few levels and γ, with the other terms integrated out.
        across = np.hstack([Q.zz[:split, split:].toarray(), Q.zx[:split]])
        head = np.block([[Q.zz[split:, split:].toarray(), Q.zx[split:]], [Q.zx[split:].T, Q.xx]])
        response = across
        if split:
            whole = Products((Q.zz + prior)[:split, :split], np.zeros((split, 0)), np.zeros((0, 0)))
            response = solve(whole, shapes[:many], across)
            head = _definite(head - across.T @ response, np.diag(head))

        L, theta = system.near.L, system.theta(near.x)
        if given_first:
            total = head + linalg.block_diag(prior[split:, split:].toarray(), np.zeros((d, d)))
            root = np.linalg.cholesky(np.linalg.inv(total)[few:, few:])
            to_gamma, c = np.linalg.inv(L), theta
        else:
            to_gamma = root = np.linalg.inv(np.linalg.cholesky(head[few:, few:])).T
            c = np.zeros(d)
        change = linalg.block_diag(np.eye(few), to_gamma)
        head, response = change.T @ head @ change, response @ change
        within, H = np.zeros_like(head), head[:few, :few]
        if given_first:
            within[:few, few:] = head[:few, few:]
        else:
            within[few:, :few] = head[few:, :few]
            H = H - head[:few, few:] @ head[few:, :few]

        entries = _entries(system)
        together = [
            np.kron(np.eye(J, dtype=int), e)
            for e, (J, _) in zip(entries[many:], shapes[many:], strict=True)
        ]
        each = [Stage(split, 1, H[None], linalg.block_diag(*together))] if few else []
        each.insert(
            0 if given_first else len(each), Stage(m, d, np.zeros((0, 0, 0)), np.zeros((0, 0)))
        )
        lines, own, start = [], [], 0
        later: list[Stage] = []
        found = eliminated(Q.zz[:split, :split], shapes[:many], near.precisions)
        for t, (information, to_later) in enumerate(found):
            stop = start + sizes[t]
            own.append(block_diagonal(information + near.precisions[t]))
            to_head = own[-1] @ response[start:stop] + to_later @ response[stop:]
            lines.append(
                sparse.hstack(
                    [sparse.csr_array((sizes[t], stop)), to_later, sparse.csr_array(to_head)]
                )
            )
            later.insert(0, Stage(start, shapes[t][0], information, entries[t]))
            start = stop
        lines.append(sparse.csr_array(np.hstack([np.zeros((few + d, split)), within])))
        own.append(sparse.csr_array(np.pad(H + prior[split:, split:], (0, d))))
        coupling, x = sparse.vstack(lines, format="csr"), np.append(near.x[:m], c)
        pull = (sparse.block_diag(own, format="csr") + coupling) @ x
        fixed = replace(system.near, theta=theta, L=L @ root, scales=near.scales, expansion=None)
        return Stages(each + later, pull, coupling, fixed, near.x[m:] - to_gamma @ c, to_gamma)

    def x(self, z: Array, roots: Array) -> Array:
        """x with γ, (size, S), from z, (S, size), and the flat roots, (S, ·)."""
        x = np.zeros(z.shape[::-1])
        for start, J, information, entries in self.each:
            q = len(entries)
            own = slice(start, start + J * max(q, 1))
            pull = self.pull[own, None] - self.coupling[own] @ x
            if not q:
                x[own] = z[:, own].T + pull
                continue
            rows = np.empty((len(z), q, q + 1, J))
            rows[:, :, :q], rows[:, :, q] = information.transpose(1, 2, 0), pull.reshape(J, q, -1).T
            factor = eliminate(root := roots[:, entries], rows)
            u = back_substitute(factor, factor[:, :, q] + z[:, own].reshape(-1, J, q).mT)
            x[own] = (root @ u).T.reshape(J * q, -1)
        m = len(x) - len(self.origin)
        x[m:] = self.origin[:, None] + self.to_gamma @ x[m:]
        return x


def _entries(system: System) -> list[Any]:
    """For each term in the order of x."""
    sizes = [term.shape[1] ** 2 for term in system.groups]
    starts = np.cumsum([1, *sizes])
    return [
        starts[k] + np.arange(sizes[k]).reshape(system.groups[k].shape[1], -1) for k in system.order
    ]


def _definite(matrix: Array, sizes: Array) -> Array:
    """Without what a rough solve, or rounding, has made negative."""
    scale = np.sqrt(np.outer(sizes, sizes)).clip(1e-300)
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / scale)
    return vectors * np.maximum(values, 1e-13) @ vectors.T * scale


NAMES = ("plan", "information", "entries", "pull", "ends", "places", "weights", "columns", "values")


def sweep_data(stages: Stages, Z: Any) -> dict[str, Array]:
    """What `graphs/sweep.py` needs, by `NAMES`. Every row of the sparse Z has as many entries."""
    plan = [(stage.start, stage.J, len(stage.entries)) for stage in stages.each]
    arrays: tuple[Any, ...] = (
        np.ravel(plan),
        np.concatenate([stage.information.ravel() for stage in stages.each]),
        np.concatenate([stage.entries.ravel() for stage in stages.each]),
        stages.pull,
        *(stages.coupling.indptr, stages.coupling.indices, stages.coupling.data),
        *(Z.indices.reshape(Z.shape[0], -1), Z.data.reshape(Z.shape[0], -1)),
    )
    return {f"sweep_{name}": array for name, array in zip(NAMES, arrays, strict=True)}
