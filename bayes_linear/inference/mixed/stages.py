"""The order in which effects are standardised, and what each stage's mean depends on.

The Gaussian near the posterior is written as a chain of conditionals, one for each stage, given the
stages before it and with those after it integrated out. That is a block Cholesky factorisation. It
is an incomplete one, which leaves out what would fill in between levels.

Smooths and groups of few levels come first, a few terms at a time, because the coefficients' spread
depends on their scales. Then come the coefficients, and then the other terms, from the fewest
levels to the most. For y ~ x + s(z) + (1 | school) + (1 | pupil) the stages are

    s(z),    the coefficients,    (1 | school),    (1 | pupil).

A stage's effects b have the log density g·b − ½·bᵀ(H + Q)·b, where Q is their prior precision, H is
the rows' information, and g is linear in the earlier stages. H and g are found here, once, at the
scales of the approximation. `transport.py` lets Q follow the scales, and with it H and g of
the term that has most levels and of the one that it is nested in (`working_variance.py`).

In x, as a `System` has it, the terms of many levels come first. The rest of x, with the few-level
terms and then the coefficients, is called the head. It is small, and its matrices are dense.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.cholesky import solve
from bayes_linear.inference.mixed.incomplete_cholesky import incomplete_cholesky
from bayes_linear.inference.mixed.layout import Layout, Products
from bayes_linear.inference.mixed.level_factors import block_diagonal
from bayes_linear.inference.mixed.nesting import find_nests
from bayes_linear.inference.mixed.system import System
from bayes_linear.inference.mixed.variational import LatentApproximation
from bayes_linear.inference.mixed.working_variance import Dispersion, InnerTerm
from bayes_linear.inference.modes.approximation import Approximation

# These are rules of thumb. A term in the head is standardised more exactly, but every gradient then
# factorises a dense matrix for its stage, whose work goes as the cube of the stage's effects.
_FEW = 300  # the most that a group's levels × the head's group effects may be
_FEWEST_PARENTS = 8  # levels, from which a group that holds a series is kept out of the head
_TOGETHER = 40  # effects in one stage of the head, unless a single term has more
_LEAST_EIGENVALUE = 1e-13  # of the head's curvature, scaled to a unit diagonal: about its rounding


class Stage(NamedTuple):
    """The `span` of x that has some terms' effects, or with no terms the coefficients."""

    span: slice
    layout: Layout
    H: Array  # (q, q, J) for one term of J levels with q effects each, or else a matrix
    # The parts of its levels' working variance that follow the scales.
    dispersion: Dispersion | None = None
    inner: InnerTerm | None = None

    @property
    def by_level(self) -> bool:
        """Whether it is a term of many levels, which are standardised one by one."""
        return self.H.ndim == 3


@dataclass(frozen=True, eq=False)
class Stages:
    """x is as `System` has it, but in place of its γ has the sampler's own coefficients, c.

    g is `gradient` − `coupling`·x, whose rows for a stage involve only earlier stages. The
    coefficients' own conditional is N(g, I). γ is `origin` + `to_gamma`·c.
    """

    in_order: list[Stage]  # that in which they are standardised
    gradient: Array
    coupling: Any  # sparse
    coefficients: Approximation  # the Gaussian that whitens θ
    origin: Array
    to_gamma: Array

    @staticmethod
    def of(system: System, gaussian: LatentApproximation, *, given_first: bool) -> "Stages":
        """With `given_first`, c is θ itself and is the first stage. Otherwise it is whitened."""
        parent = _parent_term(system, gaussian)
        many, few = _split(system, parent)
        head, response = _head(many, gaussian)
        prior = np.pad(few.precision(gaussian.precisions).toarray(), (0, system.problem.d))
        theta = system.theta(gaussian.x)
        gamma = slice(few.m, None)  # in the head

        # `root` is that of γ's covariance: by itself if it comes first, or else given the head.
        if given_first:
            root = np.linalg.cholesky(np.linalg.inv(head + prior)[gamma, gamma])
            to_gamma = np.linalg.inv(system.fixed_fit.L)
            c = theta
            layouts = [Layout({}), *_few_at_a_time(few)]
        else:
            root = np.linalg.inv(np.linalg.cholesky(head[gamma, gamma])).T
            to_gamma = root
            c = np.zeros(system.problem.d)
            layouts = [*_few_at_a_time(few), Layout({})]
        change = linalg.block_diag(np.eye(few.m), to_gamma)
        of_head = _head_stages(system, layouts, change.T @ head @ change, prior)
        of_many = _level_stages(many, gaussian, response @ change, parent)

        # At the approximation's mean, each stage is at its own conditional mean: (H + Q)·b = g.
        coupling = sparse.vstack([*of_many.couplings, *of_head.couplings], format="csr")
        precision = sparse.block_diag([*of_many.precisions, *of_head.precisions], format="csr")
        mean = np.append(gaussian.x[: system.m], c)
        return Stages(
            in_order=of_head.stages + of_many.stages,
            gradient=(precision + coupling) @ mean,
            coupling=coupling,
            coefficients=replace(
                system.fixed_fit,
                theta=theta,
                L=system.fixed_fit.L @ root,
                scales=gaussian.scales,
                expansion=None,
            ),
            origin=gaussian.x[system.m :] - to_gamma @ c,
            to_gamma=to_gamma,
        )

    def gamma(self, c: Array) -> Array:
        return self.origin + c @ self.to_gamma.T


class _Eliminated(NamedTuple):
    """Some stages, in their order; and in the order of x, sparse blocks of rows for them."""

    stages: list[Stage]
    couplings: list[Any]
    precisions: list[Any]  # H + Q, or 0 for the coefficients


def _parent_term(system: System, gaussian: LatentApproximation) -> int | None:
    """The next term that the one of most levels is nested in, if both are of one effect a level."""
    nest = find_nests(system, gaussian.curvature)[0][0][:2]
    if len(nest) < 2 or any(system.terms[k].shape[1] > 1 for k in nest):
        return None
    return nest[1]


def _split(system: System, parent: int | None) -> tuple[Layout, Layout]:
    """The terms that have a stage each, and those of the head, whose H cannot follow the scales."""
    terms = list(system.terms.values())
    group_effects = [0 if term.dense else math.prod(term.shape) for term in terms]
    count = 0
    for t, (k, term) in enumerate(system.terms.items()):
        holds_a_series = k == parent and terms[0].linked and term.shape[0] >= _FEWEST_PARENTS
        if term.linked or holds_a_series or term.shape[0] * sum(group_effects[t:]) > _FEW:
            count = t + 1
    places = list(system.terms)
    return system.only(places[:count]), system.only(places[count:])


def _few_at_a_time(few: Layout) -> list[Layout]:
    batches: list[list[int]] = []
    for k in few.terms:
        if not batches or few.only([*batches[-1], k]).m > _TOGETHER:
            batches.append([])
        batches[-1].append(k)
    return [few.only(batch) for batch in batches]


def _head(many: Layout, gaussian: LatentApproximation) -> tuple[Array, Array]:
    """The head's curvature with the `many` integrated out, and their response to it.

    With the curvature [[A + Q, C], [Cᵀ, D]] the response is R = (A + Q)⁻¹·C: their mean moves by
    −R times a move of the head. The head's curvature is the Schur complement, D − Cᵀ·R.
    """
    curvature, split = gaussian.curvature, many.m
    zz, zx = curvature.zz, curvature.zx
    C = np.hstack([zz[:split, split:].toarray(), zx[:split]])
    D = np.block([[zz[split:, split:].toarray(), zx[split:]], [zx[split:].T, curvature.xx]])
    if not split:
        return D, C
    response = solve(many, _without_border(zz[:split, :split]), gaussian.precisions, C)
    complement = D - C.T @ response
    # An iterative solve, or rounding, may have made it indefinite.
    scale = np.sqrt(np.outer(np.diag(D), np.diag(D))).clip(1e-300)
    values, vectors = np.linalg.eigh((complement + complement.T) / 2 / scale)
    return vectors * np.maximum(values, _LEAST_EIGENVALUE) @ vectors.T * scale, response


def _head_stages(system: System, layouts: list[Layout], head: Array, prior: Array) -> _Eliminated:
    """Gaussian elimination of the head, from its last stage to its first."""
    split = system.size - len(head)
    remaining = head.copy()  # the curvature of the earlier stages, with the later integrated out
    earlier = np.ones(len(head), bool)
    coupling, precisions = np.zeros(head.shape), np.zeros(head.shape)
    stages: list[Stage] = []
    for layout in reversed(layouts):
        if layout.terms:
            start = system.spans[next(iter(layout.terms))].start
            span = slice(start, start + layout.m)
        else:
            span = slice(system.m, system.size)
        block = slice(span.start - split, span.stop - split)
        H = remaining[block, block].copy()
        precision = H + prior[block, block]
        stages.insert(0, Stage(span, layout, H))
        if layout.terms:
            precisions[block, block] = precision
        earlier[block] = False
        coupling[block] = np.where(earlier, remaining[block], 0)
        if earlier.any():
            remaining -= coupling[block].T @ np.linalg.solve(precision, coupling[block])
    rows = sparse.csr_array(np.pad(coupling, ((0, 0), (split, 0))))
    return _Eliminated(stages, [rows], [sparse.csr_array(precisions)])


def _level_stages(
    many: Layout, gaussian: LatentApproximation, response: Array, parent: int | None
) -> _Eliminated:
    """A stage for each term of many levels.

    Their coupling to each other is the incomplete factorisation's. That to the head is chosen so
    that together they have the exact `response` to it.
    """
    curvature = _without_border(gaussian.curvature.zz[: many.m, : many.m])
    result = _Eliminated([], [], [])
    for k, H, to_smaller_terms in incomplete_cholesky(many, curvature, gaussian.precisions):
        span, layout = many.spans[k], many.only([k])
        precision = block_diagonal(H) + layout.precision(gaussian.precisions)
        to_head = precision @ response[span] + to_smaller_terms @ response[span.stop :]
        to_larger_terms = sparse.csr_array((layout.m, span.stop))  # and to itself: all 0
        blocks = [to_larger_terms, sparse.csr_array(to_smaller_terms), sparse.csr_array(to_head)]
        stage = Stage(span, layout, H, None if span.start else gaussian.dispersion)
        if k == parent:
            stage = _as_parent(stage, curvature.level_blocks(many, k), many, gaussian)
        result.stages.insert(0, stage)
        result.couplings.append(sparse.hstack(blocks))
        result.precisions.append(precision)
    return result


def _as_parent(stage: Stage, A: Array, many: Layout, gaussian: LatentApproximation) -> Stage:
    """With the parts of its working variance, 1/H. Without the inner term that would be 1/A."""
    of_rows = np.divide(stage.H, A, out=np.ones(A.shape), where=A > 0)[0, 0].clip(0, 1)
    number = next(iter(many.terms))
    inner = InnerTerm(number, gaussian.precisions[number].variance_of_mean, 1 - of_rows)
    dispersion = gaussian.dispersion
    if dispersion:
        dispersion = replace(dispersion, shares=of_rows * dispersion.shares.mean(), drift=0.0)
    return stage._replace(dispersion=dispersion, inner=inner)


def _without_border(zz: Any) -> Products:
    return Products(zz, np.zeros((zz.shape[0], 0)), np.zeros((0, 0)))
