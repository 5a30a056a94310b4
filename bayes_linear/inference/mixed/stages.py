"""The order in which effects are standardised, and what each stage's mean depends on.

It is a block Cholesky factorisation of the approximation, which leaves out what would fill in
between levels. Smooths and groups of few levels come first, a few terms at a time, because the
coefficients' spread depends on their scales. Then come the coefficients, and then the other terms,
from the fewest levels to the most. `transport.py` has what is done with each stage.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.approximation import LatentApproximation, eliminated
from bayes_linear.inference.mixed.cholesky import solve
from bayes_linear.inference.mixed.level_factors import block_diagonal
from bayes_linear.inference.mixed.stack import Products, Stack
from bayes_linear.inference.mixed.system import System
from bayes_linear.inference.modes.approximation import Approximation

_FEW = 300  # the most that levels × effects may be, for the groups that come first
_TOGETHER = 40  # effects of those in one stage, whose work goes as the cube of that


class Stage(NamedTuple):
    """The `span` of x that has these terms' effects, or with no terms the coefficients."""

    span: slice
    stack: Stack
    H: Array  # the rows' information: (q, q, J) for one term of many levels, or else a matrix

    @property
    def by_level(self) -> bool:
        return self.H.ndim == 3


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
        prior = few.precision(near.precisions).toarray()
        L = system.near.L
        theta = system.theta(near.x)
        if given_first:
            root = np.linalg.cholesky(np.linalg.inv(head + np.pad(prior, (0, d)))[size:, size:])
            to_gamma, c = np.linalg.inv(L), theta
        else:
            to_gamma = root = np.linalg.inv(np.linalg.cholesky(head[size:, size:])).T
            c = np.zeros(d)
        change = linalg.block_diag(np.eye(size), to_gamma)
        head, response = change.T @ head @ change, response @ change
        stacks = (
            [Stack({}), *_few_at_a_time(few)] if given_first else [*_few_at_a_time(few), Stack({})]
        )
        each, within, own_head = _dense_stages(system, stacks, head, np.pad(prior, (0, d)))

        # A line of `coupling` for each term, and the precision by which its mean gives `gradient`.
        lines, precisions, later = [], [], list[Stage]()
        for k, information, to_later in eliminated(
            many, _sparse(near.curvature.zz[:split, :split]), near.precisions
        ):
            span, own = many.spans[k], block_diagonal(information)
            later.insert(0, Stage(span, alone := many.only([k]), information))
            precisions.append(own + alone.precision(near.precisions))
            to_head = precisions[-1] @ response[span] + to_later @ response[span.stop :]
            parts = (alone.m, span.stop), to_later, to_head
            lines.append(sparse.hstack(list(map(sparse.csr_array, parts))))
        lines.append(sparse.csr_array(np.pad(within, ((0, 0), (split, 0)))))
        precisions.append(sparse.csr_array(own_head))
        coupling, x = sparse.vstack(lines, format="csr"), np.append(near.x[: system.m], c)
        gradient = (sparse.block_diag(precisions, format="csr") + coupling) @ x
        fixed = replace(system.near, theta=theta, L=L @ root, scales=near.scales, expansion=None)
        origin = near.x[system.m :] - to_gamma @ c
        return Stages(each + later, gradient, coupling, fixed, origin, to_gamma)

    def gamma(self, c: Array) -> Array:
        return self.origin + c @ self.to_gamma.T


def _split(system: System) -> tuple[Stack, Stack]:
    """The terms that have a stage each, and the rest."""
    order, count = list(system.terms), 0
    sizes = [np.prod(term.shape) * (not term.dense) for term in system.terms.values()]
    for t, term in enumerate(system.terms.values()):
        count = t + 1 if term.linked or sum(sizes[t:]) * term.shape[0] > _FEW else count
    return system.only(order[:count]), system.only(order[count:])


def _few_at_a_time(few: Stack) -> list[Stack]:
    found: list[list[int]] = []
    for k in few.terms:
        if not found or few.only([*found[-1], k]).m > _TOGETHER:
            found.append([])
        found[-1].append(k)
    return list(map(few.only, found))


def _dense_stages(
    system: System, stacks: list[Stack], head: Array, prior: Array
) -> tuple[list[Stage], Array, Array]:
    """Eliminate the last stage first. It gives `coupling` within the head, and its precisions."""
    split, left = system.size - len(head), head.copy()
    each, (coupling, precisions) = list[Stage](), np.zeros((2, *head.shape))
    earlier = np.ones(len(head), bool)
    for stack in reversed(stacks):
        start = system.spans[next(iter(stack.terms))].start if stack.terms else system.m
        span = slice(start, start + (stack.m or system.problem.d))
        own = slice(span.start - split, span.stop - split)
        each.insert(0, Stage(span, stack, left[own, own][: stack.m, : stack.m].copy()))
        earlier[own] = False
        coupling[own] = across = left[own] * earlier
        precision = left[own, own] + prior[own, own]
        precisions[own, own] = precision * bool(stack.terms)
        left -= across.T @ np.linalg.solve(precision, across) if earlier.any() else 0
    return each, coupling, precisions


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
