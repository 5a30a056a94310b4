"""Gaussian noise: the scales' density with the coefficients and one nest of terms integrated out.

The response is one more column of the cross-products, so the last entry of the Cholesky factor is
the root of the penalised sum of squares. Arrays have the axes (chain, proposal) in front.
"""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.cholesky import Blocks, Cholesky, Parents, nests
from bayes_linear.inference.mixed.stack import Precisions, Products
from bayes_linear.inference.mixed.system import Squares, System
from bayes_linear.model.properties import is_least_squares

_MOST_ROUNDING = 0.2  # nats


class Evidence:
    """`terms` are the nest's and the dense ones. The others' effects are held by `condition`."""

    def __init__(self, system: System, squares: Squares, nest: list[int], parents: Parents) -> None:
        A, (zy, xy) = squares.products, np.split(squares.zy, [len(squares.products.zx)])
        with_y = Products(
            A.zz, np.column_stack([A.zx, zy]), np.block([[A.xx, xy[:, None]], [xy, squares.total]])
        )
        self._system, self._squares = system, squares
        # While other terms are held the response's column changes, so it can have no summary.
        alone = all(k in nest or term.dense for k, term in system.terms.items())
        self._blocks = Blocks(system, with_y, nest, parents, summarise=alone)
        self.terms = [*nest, *self._blocks.in_corner.terms]
        priors, near = system.problem.priors, system.near
        root = np.column_stack([near.L, priors.location - near.theta]).T * np.sqrt(priors.precision)
        self._prior = root @ root.T
        self._held = system.places(k for k in system.terms if k not in self.terms)
        self._across = A.zz[:, self._held] if len(self._held) else None
        width = len(A.xx) + sum(system.terms[k].shape[1] for k in nest)
        each = zip(self._blocks.rows, self._blocks.batches, strict=True)
        cells = sum(
            (rows[..., x.levels] if x.summary is None else x.summary).size
            for rows, own in each
            for x in own
        )
        # About how many numbers one density holds, and how many it works out.
        self.size = cells + len(A.xx) ** 2 + 60
        self.cost = cells * (1 + width / 20) + len(A.xx) ** 2 * (len(A.xx) / 50 + 1) + 60

    @staticmethod
    def each(system: System, squares: Squares) -> list["Evidence"]:
        found, parents = nests(system, squares.products)
        return [Evidence(system, squares, nest, parents) for nest in found]

    def condition(self, x: Array) -> None:
        """Hold the other terms' effects at x, which is (size, chains)."""
        if self._across is None:
            return
        squares, blocks, b = self._squares, self._blocks, x[self._held]
        zy, xy = np.split(squares.zy, [len(squares.products.zx)])
        if blocks.corner.ndim == 2:
            blocks.rows = [np.tile(rows, (x.shape[1], 1, 1, 1, 1)) for rows in blocks.rows]
            blocks.corner = np.tile(blocks.corner, (x.shape[1], 1, 1, 1))
        left = zy[:, None] - self._across @ b
        for k, rows in zip(blocks.nest, blocks.rows, strict=True):
            rows[:, 0, :, -1] = self._system.by_level(left, k)
        corner = blocks.corner[:, 0]
        corner[:, -1, :-1] = corner[:, :-1, -1] = xy - b.T @ squares.products.zx[self._held]
        corner[:, -1, -1] = squares.total - (b * (zy[self._held, None] + left[self._held])).sum(
            axis=0
        )

    def parts(self, precisions: Precisions, sigma: Array) -> tuple[Array, Array]:
        """½·log|K| − log|F|, and the penalised sum of squares over σ²."""
        return self._parts(Cholesky(self._blocks, precisions, self._prior, sigma), precisions)

    def _parts(self, factor: Cholesky, precisions: Precisions) -> tuple[Array, Array]:
        of_priors = sum(precisions[k].log_det for k in self.terms)
        return of_priors - factor.log_det(without=1), factor.L[..., -1, -1] ** 2

    def log_density(self, precisions: Precisions, sigma: Array, z: Array | None = None) -> Array:
        """−n·log σ + ½·log|K| − log|F| − ½·(the penalised sum of squares), up to a constant.

        A prior that is not normal counts as flat, unless standard normal `z` is given. Its density
        at the γ that z draws is then a factor, which averages to the true evidence.
        """
        problem = self._system.problem
        factor = Cholesky(self._blocks, precisions, self._prior, sigma)
        log_det, squares = self._parts(factor, precisions)
        total = log_det - problem.n * np.log(sigma) - squares / 2
        if z is not None:
            L, priors = factor.corner(problem.d + 1), problem.priors
            gamma = np.linalg.solve(L[..., :-1, :-1].mT, (L[..., -1, :-1] + z)[..., None])[..., 0]
            theta = self._system.near.theta_at(gamma)
            total += (
                priors.log_density(theta) + (theta - priors.location) ** 2 @ priors.precision / 2
            )
        # A series lets σ near 0, where rounding could make up any density.
        lost = (
            is_least_squares(problem)
            and bool(problem.inferred_parameters)
            and self._squares.rounding(sigma) > _MOST_ROUNDING
        )
        return np.where(np.isfinite(total) & np.logical_not(lost), total, -np.inf)

    def draw(
        self,
        precisions: Precisions,
        sigma: Array,
        rng: np.random.Generator,
        x: Array,
        z: Array | None,
    ) -> None:
        """Write γ and these terms' effects into x, (size + 1, chains, proposals).

        It is F⁻ᵀ of standard normals, and of a last entry that gives the response the weight −1.
        """
        system, factor = self._system, Cholesky(self._blocks, precisions, self._prior, sigma)
        for span in (system.spans[k] for k in self.terms):
            x[span] = np.moveaxis(
                rng.standard_normal((*sigma.shape, span.stop - span.start)), -1, 0
            )
        z = rng.standard_normal((*sigma.shape, system.problem.d)) if z is None else z
        x[system.m : -1], x[-1] = np.moveaxis(z, -1, 0), -factor.L[..., -1, -1]
        factor.back_substitute(x, to_x=True)
