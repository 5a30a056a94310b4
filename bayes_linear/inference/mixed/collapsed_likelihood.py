"""Under Gaussian noise, the scales' likelihood with the coefficients and one nest integrated out.

It is what the collapsed sampler evaluates, for many proposals at once, and it reads no row.

Let the effects be b = Λ·u with u ~ N(0, K⁻¹), and let L be the Cholesky factor of the posterior
precision of u and the d coefficients γ. With n observations and noise of sd σ,

    log p(y | scales) = −n·log σ + ½·log|K| − log|L| − ½·r² + constant,

where r² is the least penalised sum of squares: the residuals' over σ², plus the priors' (Bates,
Mächler, Bolker and Walker 2015). The response is appended to the cross-products as one more column.
The factor then has one more row, which ends in r, so no substitution is needed.

Only a nest, whose terms each lie within the next, is cheap to factorise for every proposal. So the
effects of any terms that are crossed with it are held, and come off the response.

The scales' arrays have the axes (chain, proposal) in front. x is the vector of all the effects b
and then γ, and has `system.size` entries.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.blocks import Blocks, cut_into_blocks
from bayes_linear.inference.mixed.cholesky import Cholesky
from bayes_linear.inference.mixed.layout import Precisions, Products
from bayes_linear.inference.mixed.nesting import Parents, find_nests
from bayes_linear.inference.mixed.system import Squares, System
from bayes_linear.model.properties import is_least_squares

# Nats of rounding error at which a σ counts as impossible. A series lets σ go near 0, where
# rounding could make up any density. It is ten times the error at which the draws are doubted.
_MOST_ROUNDING = 0.2

# A rough model of the time of one density, in units of one operation of NumPy on one number.
_OVERHEAD = 60  # for the scales' priors and the like
_PRODUCTS_IN_A_UNIT = 20  # of a product of matrices
_FACTORISATION_IN_A_UNIT = 50  # of the cube of the corner's width


class CollapsedLikelihood:
    """For one nest. It integrates out its `terms`, which are the nest's and any dense ones.

    `size` is about how many numbers one density holds, and `cost` about how many it works out.
    """

    def __init__(self, system: System, squares: Squares, nest: list[int], parents: Parents) -> None:
        self._system = system
        self._squares = squares
        held_terms = [k for k, term in system.terms.items() if k not in nest and not term.dense]
        self._held = system.places(held_terms)
        self._with_held = squares.products.zz[:, self._held] if held_terms else None
        # While terms are held the response's column changes, so it can have no summary.
        self._blocks = cut_into_blocks(
            system, _with_response(squares), nest, parents, summarise=not held_terms
        )
        self._prior = _prior_with_response(system)
        self.terms = [*nest, *self._blocks.corner_layout.terms]
        self.size, self.cost = _size_and_cost(self._blocks)

    @staticmethod
    def of_each_nest(system: System, squares: Squares) -> list[CollapsedLikelihood]:
        """One for each nest. Between them they have every term."""
        nests, parents = find_nests(system, squares.products)
        return [CollapsedLikelihood(system, squares, nest, parents) for nest in nests]

    def condition(self, x: Array) -> None:
        """Hold the other terms' effects at those of x, (size, chain).

        The response y becomes y − Z·b for those terms, so each chain has a last column of its own.
        """
        if self._with_held is None:
            return
        if self._blocks.corner.ndim == 2:
            self._blocks = _for_each_chain(self._blocks, x.shape[1])
        A = self._squares.products
        zy, xy = np.split(self._squares.zy, [A.sparse_size])
        b = x[self._held]

        new_zy = zy[:, None] - self._with_held @ b
        for k, rows in zip(self._blocks.nest, self._blocks.rows, strict=True):
            rows[:, 0, :, -1] = self._system.by_level(new_zy, k)
        new_xy = xy - b.T @ A.zx[self._held]
        explained = (b * (zy[self._held, None] + new_zy[self._held])).sum(axis=0)
        corner = self._blocks.corner[:, 0]
        corner[:, -1, :-1] = new_xy
        corner[:, :-1, -1] = new_xy
        corner[:, -1, -1] = self._squares.total - explained

    def parts(self, precisions: Precisions, sigma: Array) -> tuple[Array, Array]:
        """½·log|K| − log|L|, and r²."""
        return self._parts(self._factor(precisions, sigma), precisions)

    def log_density(self, precisions: Precisions, sigma: Array, z: Array | None = None) -> Array:
        """log p(y | scales) up to a constant, (chain, proposal).

        A coefficient's prior that is not normal counts as flat, unless standard normal `z`,
        (chain, proposal, d), is given. Its density at the γ that z draws is then one more factor.
        The result averages over z to the true likelihood.
        """
        problem = self._system.problem
        factor = self._factor(precisions, sigma)
        log_det, r_squared = self._parts(factor, precisions)
        total = log_det - problem.n * np.log(sigma) - r_squared / 2
        if z is not None:
            total += self._log_other_priors(factor, z)
        trusted = np.isfinite(total)
        if is_least_squares(problem) and problem.inferred_parameters:
            trusted &= self._squares.rounding(sigma) <= _MOST_ROUNDING
        return np.where(trusted, total, -np.inf)

    def draw(
        self,
        precisions: Precisions,
        sigma: Array,
        rng: np.random.Generator,
        x: Array,
        z: Array | None,
    ) -> None:
        """Write a draw of γ and of the `terms`' effects into x, (size + 1, chain, proposal).

        It is back substitution on standard normals, of which γ's are `z` if that is given. A last
        entry of −r gives the response the weight −1, which adds the posterior mean.
        """
        system = self._system
        factor = self._factor(precisions, sigma)
        for k in self.terms:
            span = system.spans[k]
            normals = rng.standard_normal((*sigma.shape, span.stop - span.start))
            x[span] = np.moveaxis(normals, -1, 0)
        if z is None:
            z = rng.standard_normal((*sigma.shape, system.problem.d))
        x[system.m : -1] = np.moveaxis(z, -1, 0)
        x[-1] = -factor.corner(1)[..., 0, 0]
        factor.back_substitute(x, to_x=True)

    def _factor(self, precisions: Precisions, sigma: Array) -> Cholesky:
        return Cholesky(self._blocks, precisions, self._prior, sigma)

    def _parts(self, factor: Cholesky, precisions: Precisions) -> tuple[Array, Array]:
        half_log_det_K = sum(precisions[k].log_det for k in self.terms)
        r = factor.corner(1)[..., 0, 0]
        return half_log_det_K - factor.log_det(without=1), r**2

    def _log_other_priors(self, factor: Cholesky, z: Array) -> Array:
        """At the γ that z draws: the log prior, less the normal part that the factor has."""
        problem = self._system.problem
        priors = problem.priors
        corner = factor.corner(problem.d + 1)
        of_gamma = corner[..., :-1, :-1]
        of_response = corner[..., -1, :-1]
        gamma = np.linalg.solve(of_gamma.mT, (of_response + z)[..., None])[..., 0]
        theta = self._system.fixed_fit.theta_at(gamma)
        return priors.log_density(theta) + (theta - priors.location) ** 2 @ priors.precision / 2


def _with_response(squares: Squares) -> Products:
    """The cross-products, with the response as the last column of the border."""
    A = squares.products
    zy, xy = np.split(squares.zy, [A.sparse_size])
    border = np.block([[A.xx, xy[:, None]], [xy, squares.total]])
    return Products(A.zz, np.column_stack([A.zx, zy]), border)


def _prior_with_response(system: System) -> Array:
    """The cross-products of the normal priors as made-up rows, (d + 1, d + 1).

    The coefficients are θ₀ + T·γ, so a prior of mean μ is a row of T with the response μ − θ₀.
    """
    priors = system.problem.priors
    rows = np.column_stack([system.fixed_fit.L, priors.location - system.fixed_fit.theta])
    root = rows.T * np.sqrt(priors.precision)
    return root @ root.T


def _for_each_chain(blocks: Blocks, chains: int) -> Blocks:
    """With copies of the arrays, which have the axes (chain, 1) in front."""
    rows = [np.tile(of_term, (chains, 1, 1, 1, 1)) for of_term in blocks.rows]
    return replace(blocks, rows=rows, corner=np.tile(blocks.corner, (chains, 1, 1, 1)))


def _size_and_cost(blocks: Blocks) -> tuple[int, float]:
    cells = 0
    for rows, batches in zip(blocks.rows, blocks.batches, strict=True):
        for batch in batches:
            cells += rows[..., batch.levels].size if batch.summary is None else batch.summary.size
    border = blocks.border - 1  # without the response
    width = border + sum(blocks.layout.terms[k].shape[1] for k in blocks.nest)
    of_nest = cells * (1 + width / _PRODUCTS_IN_A_UNIT)
    of_corner = border**2 * (border / _FACTORISATION_IN_A_UNIT + 1)
    return cells + border**2 + _OVERHEAD, of_nest + of_corner + _OVERHEAD
