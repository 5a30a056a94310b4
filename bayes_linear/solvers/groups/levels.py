"""Small Cholesky factors for all of a term's levels at once, with the levels on the last axis."""

import numpy as np

from bayes_linear.arrays import Array


def times(matrix: Array, values: Array) -> Array:
    """matrix @ values, which for a 1 × 1 matrix is several times quicker as a plain product."""
    return matrix * values if matrix.shape[-1] == 1 else matrix @ values


def eliminate(root: Array, rows: Array) -> Array:
    """From [H, C], (..., q, w, J), to [R, R⁻ᵀΛᵀC], where RᵀR = ΛᵀHΛ + I and Λ is (..., q, q).

    Only the upper triangle of R is set.
    """
    q, w, J = rows.shape[-3:]
    flat = rows.reshape(*rows.shape[:-3], q, w * J)
    out = times(root.mT, flat)
    out = out.reshape(*out.shape[:-1], w, J)
    square = out[..., :q, :]
    for a in range(q):  # in place, because Λ is lower triangular
        square[..., a, :] *= root[..., a, a, None, None]
        for c in range(a + 1, q):
            square[..., a, :] += root[..., c, a, None, None] * square[..., c, :]
    for a in range(q):
        out[..., a, a, :] += 1
        for c in range(a):
            out[..., a, a:, :] -= out[..., c, a, None, :] * out[..., c, a:, :]
        out[..., a, a:, :] *= 1 / np.sqrt(out[..., a, a, None, :])
    return out


def log_det(factor: Array) -> Array:
    """Of every level's R together."""
    each = (np.log(factor[..., a, a, :]).sum(axis=-1) for a in range(factor.shape[-3]))
    return np.asarray(sum(each))


def forward_substitute(factor: Array, v: Array) -> Array:
    """R⁻ᵀ·v, for v of shape (..., q, J), which it overwrites."""
    for a in range(v.shape[-2]):
        for c in range(a):
            v[..., a, :] -= factor[..., c, a, :] * v[..., c, :]
        v[..., a, :] /= factor[..., a, a, :]
    return v


def back_substitute(factor: Array, v: Array) -> Array:
    """R⁻¹·v, for v of shape (..., q, J), which it overwrites."""
    q = v.shape[-2]
    for a in reversed(range(q)):
        for c in range(a + 1, q):
            v[..., a, :] -= factor[..., a, c, :] * v[..., c, :]
        v[..., a, :] /= factor[..., a, a, :]
    return v
