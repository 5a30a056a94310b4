"""A map from standard normal z to the effects, which changes with the scales.

Each stage's effects are standardised by their mean and curvature given the scales and all that
comes before them, as if the data about them were Gaussian. That is the non-centred form where the
data say little and the centred form where they say much, so neither funnel is met. With the rows'
information H about a stage, and their gradient g at b = 0,

    FFᵀ = κ·ΛᵀHΛ + K,    u = F⁻ᵀ(F⁻¹·κ·Λᵀg + z),    b = Λ·u.

Smooths and groups of few levels come first and together, because the coefficients' spread depends
on their scales. Then come the coefficients, and then the other terms, from the fewest levels to the
most. For the last, κ follows the noise's precision; elsewhere it is 1.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayes_linear.arrays import Array
from bayes_linear.problem.precision import block_diagonal
from bayes_linear.solvers.approximation import Approximation
from bayes_linear.solvers.latent.approximation import LatentApproximation, eliminated
from bayes_linear.solvers.latent.cholesky import Blocks, Cholesky, solve
from bayes_linear.solvers.latent.stack import Precisions, Products, Stack
from bayes_linear.solvers.latent.system import System

_FEW = 300  # the most that levels × effects may be, for the groups that are taken together


class Stage(NamedTuple):
    """The `span` of x that has these terms' effects, or with no terms the coefficients."""

    span: slice
    stack: Stack
    H: Products  # all in its sparse block for one term of many levels, and otherwise all dense


@dataclass(frozen=True, eq=False)
class Stages:
    """x is as `System` has it, but with the coefficients in the sampler's own coordinates, c.

    Given what comes before them, g is `gradient` − `coupling`·x, and the coefficients are z + g.
    γ is `origin` + `to_gamma`·c.
    """

    each: list[Stage]
    gradient: Array
    coupling: Any
    coefficients: Approximation
    origin: Array
    to_gamma: Array

    @staticmethod
    def of(system: System, near: LatentApproximation, *, given_first: bool) -> "Stages":
        """With `given_first`, c is θ itself and comes first. Otherwise it is whitened."""
        many, few = _split(system)
        head, response = _head(many, near)
        split, size, d = many.m, few.m, system.problem.d
        prior, L, theta = (
            few.precision(near.precisions).toarray(),
            system.near.L,
            system.theta(near.x),
        )
        if given_first:
            root = np.linalg.cholesky(np.linalg.inv(head + np.pad(prior, (0, d)))[size:, size:])
            to_gamma, c = np.linalg.inv(L), theta
        else:
            to_gamma = root = np.linalg.inv(np.linalg.cholesky(head[size:, size:])).T
            c = np.zeros(d)
        change = linalg.block_diag(np.eye(size), to_gamma)
        head, response = change.T @ head @ change, response @ change
        within, H = np.zeros_like(head), head[:size, :size]
        if given_first:
            within[:size, size:] = head[:size, size:]
        else:
            within[size:, :size] = head[size:, :size]
            H = H - head[:size, size:] @ head[size:, :size]
        first = [Stage(slice(split, system.m), few, _dense(H))] if size else []
        coefficients = Stage(slice(system.m, system.size), Stack({}), _dense(np.zeros((0, 0))))
        each = [coefficients, *first] if given_first else [*first, coefficients]

        # A line of `coupling` for each term, and the precision by which its mean gives `gradient`.
        lines, precisions, later = [], [], list[Stage]()
        for k, information, to_later in eliminated(
            many, _sparse(near.curvature.zz[:split, :split]), near.precisions
        ):
            span, own = many.spans[k], block_diagonal(information)
            later.insert(0, Stage(span, alone := many.only([k]), _sparse(own)))
            precisions.append(own + alone.precision(near.precisions))
            to_head = precisions[-1] @ response[span] + to_later @ response[span.stop :]
            parts = (alone.m, span.stop), to_later, to_head
            lines.append(sparse.hstack(list(map(sparse.csr_array, parts))))
        lines.append(sparse.csr_array(np.pad(within, ((0, 0), (split, 0)))))
        precisions.append(sparse.csr_array(np.pad(H + prior, (0, d))))
        coupling, x = sparse.vstack(lines, format="csr"), np.append(near.x[: system.m], c)
        gradient = (sparse.block_diag(precisions, format="csr") + coupling) @ x
        fixed = replace(system.near, theta=theta, L=L @ root, scales=near.scales, expansion=None)
        origin = near.x[system.m :] - to_gamma @ c
        return Stages(each + later, gradient, coupling, fixed, origin, to_gamma)

    def x(self, z: Array, precisions: Precisions, kappa: Array) -> Array:
        """x with γ, (size, S), from z, (S, size), at S sets of scales."""
        x = np.zeros(z.shape[::-1])
        for span, stack, H in self.each:
            g = self.gradient[span, None] - self.coupling[span] @ x
            if not stack.terms:
                x[span] = z[:, span].T + g
                continue
            nest = list(stack.terms) if len(H.zx) else []
            own = np.ones(len(z)) * (kappa if nest and not span.start else 1)
            factor = Cholesky(Blocks(stack, H, nest, {}), precisions, sigma=own**-0.5)
            x[span] = (
                factor.forward(stack.scaled(precisions, own * g, transposed=True)) + z[:, span].T
            )
            factor.back_substitute(x[span], to_x=True)
        m = len(x) - len(self.origin)
        x[m:] = self.origin[:, None] + self.to_gamma @ x[m:]
        return x


def _split(system: System) -> tuple[Stack, Stack]:
    """The terms that have a stage each, and the rest."""
    order, count = list(system.terms), 0
    sizes = [np.prod(term.shape) * (not term.dense) for term in system.terms.values()]
    for t, term in enumerate(system.terms.values()):
        count = t + 1 if term.linked or sum(sizes[t:]) * term.shape[0] > _FEW else count
    return system.only(order[:count]), system.only(order[count:])


def _head(many: Stack, near: LatentApproximation) -> tuple[Array, Array]:
    """The curvature of all that follows the `many` in x, with those integrated out; and how far
    they move as it does."""
    A, split = near.curvature, many.m
    across = np.hstack([A.zz[:split, split:].toarray(), A.zx[:split]])
    head = np.block([[A.zz[split:, split:].toarray(), A.zx[split:]], [A.zx[split:].T, A.xx]])
    if not split:
        return head, across
    response = solve(many, _sparse(A.zz[:split, :split]), near.precisions, across)
    # A rough solve, or rounding, may have made it indefinite.
    left, scale = head - across.T @ response, np.sqrt(np.outer(*[np.diag(head)] * 2)).clip(1e-300)
    values, vectors = np.linalg.eigh((left + left.T) / 2 / scale)
    return vectors * np.maximum(values, 1e-13) @ vectors.T * scale, response


def _sparse(zz: Any) -> Products:
    return Products(zz, np.zeros((zz.shape[0], 0)), np.zeros((0, 0)))


def _dense(xx: Array) -> Products:
    return Products(sparse.csr_array((0, 0)), np.zeros((0, len(xx))), xx)


KERNEL_DATA = ("plan", "information", "entries", "gradient", "ends", "places", "weights")


def kernel_data(stages: Stages, roots: dict[int, Any], links: dict[int, int]) -> dict[str, Any]:
    """What `graphs/stage_kernel.py` needs, by `KERNEL_DATA`.

    By term, `roots` has where each entry of Λ is in its scales, and `links` where its links begin.
    """
    plan, information, entries, ends = [], [], [], np.zeros(3, int)
    for span, stack, H in stages.each:
        if len(H.zx):
            (k,) = stack.terms
            own, places, link = H.own(stack, k).T, roots[k], links.get(k, 0)
        else:
            each = (np.kron(np.eye(term.shape[0]), roots[k]) for k, term in stack.terms.items())
            own, places, link = H.xx, linalg.block_diag(np.zeros((0, 0)), *each), 0
        width, kappa = len(places) + bool(link), 1 + bool(len(H.zx) and not span.start)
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
