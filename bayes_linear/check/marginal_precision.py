"""The matrix of Laplace's method, written out in full and factorised by SuperLU.

v has each latent term's standardised effects, level by level. It may then have the coefficients θ,
as distances along some axes. A level's effects are b = Λ·u, where u is its part of v. So

    AᵀWA + K = Rᵀ·[Z, U]ᵀW[Z, U]·R + K.

R is block diagonal, with Λ for each level and the identity for θ. [Z, U] takes the effects and θ to
the linear predictor η: Z has the sparse columns of groups and series, and U the dense ones of
smooths and of θ. W has each row's curvature in η, and K is the prior precision of v.

Where a family has several outputs, the n rows of each are one below another. Λ, K and η are taken
from the textbook model, and not from the package's solvers.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.laplace import is_restricted
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation, HasCurvature
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.pymc_model.density import Link, Point, textbook_density


@dataclass(frozen=True, eq=False)
class EffectsPrecision:
    problem: Problem
    rows: Block
    axes: Array | None  # (d, d), or None if v does not have θ

    @cached_property
    def order(self) -> list[int]:
        """Of the latent terms in v. Those with most levels come first, so the factor is sparse."""
        terms = self.problem.latent
        return sorted(range(len(terms)), key=lambda k: (terms[k].dense, -terms[k].shape[0]))

    def factor_for_steps(self, point: Point) -> SuperLU:
        """Over all of v, with the weights of Newton's method."""
        return _factorise(self._matrix(point, for_steps=True))

    def factor_for_determinant(self, point: Point) -> SuperLU:
        """Over what is integrated out, with the weights of Laplace's method."""
        matrix = self._matrix(point, for_steps=False)
        if self.axes is not None and not is_restricted(self.problem):
            effects = matrix.shape[0] - self.problem.d
            matrix = matrix[:effects, :effects]
        return _factorise(matrix)

    def _matrix(self, point: Point, *, for_steps: bool) -> Any:
        textbook = textbook_density(self.problem).reported(point)
        roots, priors = [], []
        for k in self.order:
            J, q = self.problem.latent[k].shape
            roots.append(sparse.kron(sparse.eye_array(J), textbook.roots[k], "csr"))
            priors.append(_prior_precision(J * q, textbook.links[k]))
        if self.axes is not None:
            roots.append(sparse.eye_array(self.problem.d))
            # A prior that is not normal has the same stand-in for its curvature as in the solvers.
            priors.append((self.axes.T * self.problem.priors.ridge_weight(point.theta)) @ self.axes)
        R = sparse.block_diag(roots, format="csr")
        K = sparse.block_diag(priors, format="csr")
        return R.T @ self._information(point, for_steps=for_steps) @ R + K

    def _information(self, point: Point, *, for_steps: bool) -> Any:
        """[Z, U]ᵀW[Z, U] at a point."""
        problem = self.problem
        if is_least_squares(problem):
            return self._information_at_unit_noise / point.scales["sigma"] ** 2
        eta = textbook_density(problem).eta(point, self.rows)
        evaluation = Evaluation(problem, self.rows, eta, point.scales)
        if for_steps and not isinstance(problem.family, HasCurvature):
            _, weights = evaluation.derivatives()
            return self._weighted_products(weights)
        return self._weighted_products(evaluation.curvature())

    @cached_property
    def _information_at_unit_noise(self) -> Any:
        return self._weighted_products(self.rows.precision)

    def _weighted_products(self, weights: Array) -> Any:
        """[Z, U]ᵀW[Z, U], from `weights` that are (n,) or (outputs, outputs, n)."""
        outputs = len(self.problem.family.outputs)
        by_output = weights.reshape(outputs, outputs, -1)
        blocks = [[sparse.diags_array(diagonal) for diagonal in line] for line in by_output]
        W = sparse.block_array(blocks, format="csr")
        Z, U = self._sparse_columns, self._dense_columns
        ZtW = Z.T.tocsr() @ W
        ZtWU = ZtW @ U
        return sparse.block_array([[ZtW @ Z, ZtWU], [ZtWU.T, U.T @ (W @ U)]], format="csr")

    @cached_property
    def _sparse_columns(self) -> Any:
        """Z. Row i has its q values in the columns of its level."""
        n = len(self.rows)
        height = n * len(self.problem.family.outputs)
        blocks = [sparse.csr_array((height, 0))]
        for term in (self.problem.latent[k] for k in self.order):
            if term.dense:
                continue
            J, q = term.shape
            part = self.rows.latent[term.part]
            rows = n * term.output + np.arange(n).repeat(q)
            columns = (part.codes[:, None] * q + np.arange(q)).ravel()
            entries = part.Z.ravel(), (rows, columns)
            blocks.append(sparse.csr_array(entries, shape=(height, J * q)))
        return sparse.hstack(blocks, format="csr")

    @cached_property
    def _dense_columns(self) -> Array:
        """U: each smooth's basis, and then the change in η along each of the axes."""
        problem = self.problem
        shape = len(problem.family.outputs), len(self.rows)
        blocks = [np.empty((*shape, 0))]
        for term in (problem.latent[k] for k in self.order):
            if term.dense:
                basis = self.rows.latent[term.part].Z
                block = np.zeros((*shape, basis.shape[1]))
                block[term.output] = basis
                blocks.append(block)
        if self.axes is not None:
            axes_in_beta = problem.centring.to_beta(self.axes.T).T
            block = np.zeros((*shape, problem.d))
            for fixed in problem.terms:
                for output, X in fixed.matrices(self.rows).items():
                    block[output] += X @ axes_in_beta[fixed.span]
            blocks.append(block)
        U = np.concatenate(blocks, axis=-1)
        return U.reshape(shape[0] * shape[1], U.shape[-1])


def _prior_precision(size: int, link: Link) -> Any:
    """K = BᵀB, where B·u has the independent standard normals (uⱼ − aⱼ·uⱼ₋₁)/sⱼ."""
    a = np.broadcast_to(link.a, size)
    s = np.broadcast_to(link.s, size)
    B = sparse.diags_array([1 / s, -(a / s)[1:]], offsets=[0, -1], format="csr")
    B.eliminate_zeros()
    return B.T @ B


def _factorise(matrix: Any) -> SuperLU:
    """In the given order, and with no pivoting, which a positive definite matrix does not need."""
    return splu(
        matrix.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )


def half_log_det(factor: SuperLU) -> float:
    """Of the matrix that was factorised. The lower factor has ones on its diagonal."""
    return np.log(np.abs(factor.U.diagonal())).sum() / 2
