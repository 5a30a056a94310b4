"""One stage's map from standard normal z to its effects b, and its derivatives.

The effects are b = Λ·u with the prior u ~ N(0, K⁻¹), where Λ and K depend on the scales. The rows
are taken to add κ·(g·b − ½·bᵀH·b) to the log density, which makes u Gaussian. So

    F·Fᵀ = κ·ΛᵀHΛ + K,    u = F⁻ᵀ·(F⁻¹·κ·Λᵀg + z),    log|du/dz| = −log|F|.

Take one level with one effect, Λ = τ and K = κ = 1. Then b = (τ²·g)/(1 + τ²H) + τ·z/√(1 + τ²H).
Where the rows say little, τ²H ≪ 1, that is about τ·z, the non-centred form. Where they say much it
is g/H + z/√H, the centred form. So neither form's funnel is met.

Arrays have S points along their first axis. Each point has several sets of scales: its own, and
others in which one scale is a step further. `in_y` is the derivative of the log density in y.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.level_factors import factorise, times
from bayes_linear.inference.mixed.stages import Stage
from bayes_linear.model.terms.precision import Precision


class Reweighting(NamedTuple):
    """At each set of scales H becomes κ·H, and g becomes κ·(g + shift). Both are (S, sets, J)."""

    kappa: Array
    shift: Array


class Pulled(NamedTuple):
    """The derivatives of a log density plus the map's log Jacobian."""

    in_z: Array
    in_g: Array
    by_set: Array  # (S, sets): that sum at each set, to first order and up to a constant


class StageEffects(NamedTuple):
    b: Array  # (S, effects), as x has them
    u: Array  # (S, q, J) for a term of J levels with q effects each, or else as b
    log_prior: Array  # of u, (S,)
    log_jacobian: Array  # (S,)
    # It takes `in_b` and `in_u`, both shaped as b. If `in_u` is None, it counts u's prior itself.
    pullback: Callable[[Array, Array | None], Pulled]


class LevelMap:
    """For one term of many levels. The map is cheap enough to work out for every set of scales."""

    def __init__(self, stage: Stage) -> None:
        self._H = stage.H

    def __call__(
        self, precisions: list[Precision], rows: Reweighting | None, g: Array, z: Array
    ) -> StageEffects:
        """Λ is (S, sets, q, q). Without a reweighting of the `rows`, κ is 1."""
        (precision,) = precisions
        root = precision.root
        H, g = self._H, self._as_column(g)
        if rows is not None:
            kappa, shift = (x[:, :, None, None] for x in rows)
            H, g = kappa * H, kappa * (g + shift)
        factor = factorise(precision, H)
        u = factor.backward(factor.whiten(g) + self._as_column(z))[..., 0, :]
        b = times(root, u)
        log_prior = precision.log_density(u)
        log_jacobian = -factor.log_det

        def pullback(in_b: Array, in_u: Array | None) -> Pulled:
            own_prior, own_factor = precision.of_first_set(), factor.of_first_set()
            in_b = self._as_column(in_b)[..., 0, :]
            if in_u is None:
                in_u, of_u = own_prior.gradient(u[:, :1]), log_prior
            else:
                in_u = self._as_column(in_u)[..., 0, :]
                of_u = np.vecdot(u, in_u).sum(axis=-1)
            in_z = own_factor.forward((times(own_prior.root.mT, in_b) + in_u)[..., None, :])
            in_g = times(own_prior.root, own_factor.backward(in_z.copy())[..., 0, :])
            if rows is not None:
                in_g *= rows.kappa[:, :1, None]
            by_set = np.vecdot(b, in_b).sum(axis=-1) + (of_u + log_jacobian)
            return Pulled(_flat(in_z), _flat(in_g), by_set)

        return StageEffects(_flat(b), u[:, 0], log_prior[:, 0], log_jacobian[:, 0], pullback)

    def _as_column(self, values: Array) -> Array:
        """From (S, J·q) to (S, 1, q, 1, J), which a factor takes as one column for every set."""
        q, _, J = self._H.shape
        return values.reshape(-1, 1, J, 1, q).swapaxes(2, 4)


def _flat(values: Array) -> Array:
    """The first set of (S, sets, q, ..., J), as (S, J·q)."""
    return values[:, 0].swapaxes(1, -1).reshape(len(values), -1)


class DenseMap:
    """For a few small terms together, whose Λ is block diagonal, and for which K = I and κ = 1.

    F is dense, and too dear to find for every set of scales. So the derivative is taken in the
    entries of Λ, and each set only says how far those move.
    """

    def __init__(self, stage: Stage) -> None:
        self._H = stage.H
        # Number the entries of all the terms' q × q roots from 1, and lay them out as Λ has them.
        blocks, first = [], 1
        for term in stage.layout.terms.values():
            J, q = term.shape
            blocks += [first + np.arange(q * q).reshape(q, q)] * J
            first += q * q
        numbers = linalg.block_diag(*blocks)
        self._filled = np.flatnonzero(numbers)  # the places in Λ that are not always 0
        self._entries = numbers.flat[self._filled] - 1  # and the entry that is at each
        self._identity = np.eye(len(numbers))
        self._lower_half = np.tri(len(numbers)) - self._identity / 2

    def __call__(self, precisions: list[Precision], rows: None, g: Array, z: Array) -> StageEffects:
        S = len(z)
        roots = [precision.root.reshape(*precision.root.shape[:2], -1) for precision in precisions]
        entries = np.concatenate(roots, axis=-1)[..., self._entries]  # (S, sets, filled)
        root = np.zeros((S, *self._H.shape))
        root.reshape(S, -1)[:, self._filled] = entries[:, 0]

        H_root = self._H @ root
        F_inverse = _inverse_factors(root.mT @ H_root + self._identity)
        y = np.matvec(F_inverse, np.vecmat(g, root))  # F⁻¹·r, where r = Λᵀg
        u = np.vecmat(y + z, F_inverse)
        log_jacobian = np.log(F_inverse.diagonal(0, 1, 2)).sum(axis=1)

        def pullback(in_b: Array, in_u: Array | None) -> Pulled:
            in_z = np.matvec(F_inverse, np.vecmat(in_b, root) + (-u if in_u is None else in_u))
            in_r = np.vecmat(in_z, F_inverse)
            # With M = F·Fᵀ, F moves by F·(the lower half of F⁻¹·dM·F⁻ᵀ) (Murray 2016). N has a term
            # for each place where F comes: in the Jacobian, in y, and in u.
            N = self._identity + _outer(in_z, y) + _outer(y + z, in_z)
            in_M = -F_inverse.mT @ (N * self._lower_half) @ F_inverse
            # And Λ comes in M, in b, and in r.
            in_root = H_root @ (in_M + in_M.mT) + _outer(in_b, u) + _outer(g, in_r)
            by_set = np.matvec(entries, in_root.reshape(S, -1)[:, self._filled])
            return Pulled(in_z, np.matvec(root, in_r), by_set)

        return StageEffects(np.matvec(root, u), u, -np.vecdot(u, u) / 2, log_jacobian, pullback)


def _outer(a: Array, b: Array) -> Array:
    return a[:, :, None] * b[:, None]


def _inverse_factors(matrices: Array) -> Array:
    """F⁻¹ of each, in place, or NaN if it is not positive definite.

    LAPACK one by one is quicker than NumPy's inverse, which assumes no triangle.
    """
    for M in matrices:
        F, failed = lapack.dpotrf(M, lower=True)
        M[...] = np.nan if failed else lapack.dtrtri(F, lower=True)[0]
    return matrices
