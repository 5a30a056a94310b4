"""Small Cholesky factors for all of a term's levels at once, with the levels on the last axis."""

import numpy as np

from bayes_linear.arrays import Array


def eliminate(root: Array, rows: Array) -> Array:
    """From [H, C], (..., q, w, J), to [R, R⁻ᵀΛᵀC], where RᵀR = ΛᵀHΛ + I and Λ is (..., q, q).

    Only the upper triangle of R is set.
    """
    q, w, J = rows.shape[-3:]
    flat = rows.reshape(*rows.shape[:-3], q, w * J)
    out = root.mT * flat if q == 1 else root.mT @ flat
    out = out.reshape(*out.shape[:-1], w, J)
    out[..., :q, :] = (
        root[..., None] * out[..., :1, :] if q == 1 else root.mT[..., None, :, :] @ out[..., :q, :]
    )
    for a in range(q):
        out[..., a, a, :] += 1
        for c in range(a):
            out[..., a, a:, :] -= out[..., c, a, None, :] * out[..., c, a:, :]
        out[..., a, a:, :] *= 1 / np.sqrt(out[..., a, a, None, :])
    return out


def log_det(factor: Array) -> Array:
    """Of every level's R together."""
    return np.log(np.diagonal(factor, axis1=-3, axis2=-2)).sum(axis=(-2, -1))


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
