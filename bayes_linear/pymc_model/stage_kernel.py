"""`Transport` for one point, and its pullback, as PyTensor operations that Numba compiles.

Each stage's F is a band matrix: `F[i·width + k]` is k places left of the diagonal in row i. The
pullback runs each step backwards, and `bar` marks the cotangent of what it is named after. That of
the Cholesky factorisation is Smith's (1995).

`scales` is 0, 1 and κ; every entry of every Λ; then each linked level's a and 1/s² in turn,
which are called its `lean` and its `sharpness`.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable
from pytensor.gradient import grad_not_implemented
from pytensor.link.numba.dispatch.basic import numba_njit

from bayes_linear.arrays import Array
from bayes_linear.pymc_model.kernels import Kernel

_inner = register_jitable(error_model="numpy")
_TRANSPOSED, _AS_IT_IS = np.True_, np.False_  # for Python's own, Numba would compile a copy each


def staged(z: Any, scales: Any, *data: Any) -> tuple[Any, Any]:
    """x; and the log density of the standardised effects, with the Jacobian."""
    x, log_density, *_ = _FORWARD(z, scales, *data)
    return x, log_density[0]


def forward(
    z: Array,
    scales: Array,
    plan: Array,
    information: Array,
    entries: Array,
    gradient: Array,
    ends: Array,
    places: Array,
    weights: Array,
) -> tuple[Array, ...]:
    """x, the log density, and for the pullback each stage's g, y = F⁻¹·κ·Λᵀg, u and F."""
    x, g, y, u = np.zeros(len(z)), np.zeros(len(z)), np.zeros(len(z)), np.zeros(len(z))
    bands, log_density = np.zeros(int(plan[-1, 8])), np.zeros(1)
    for stage in range(len(plan) - 1):
        own, q, width, kappa, link, H, root, F = _stage(plan, stage, information, entries, bands)
        for i in range(own.start, own.stop):
            total = gradient[i]
            for k in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
                total -= weights[k] * x[np.uint32(places[k])]
            g[i], x[i] = total, 0.0 if q else z[i] + total
        if q:
            _add_matrix(F, width, H, q, root, scales, scales[kappa], link)
            _cholesky(F, width)
            _add_root_times(y[own], g[own], q, root, scales, scales[kappa], _TRANSPOSED)
            _solve_lower(F, width, y[own])
            for i in range(own.start, own.stop):
                u[i] = y[i] + z[i]
            _solve_upper(F, width, u[own])
            _add_root_times(x[own], u[own], q, root, scales, 1.0, _AS_IT_IS)
            log_density[0] += _log_density(u[own], F, width, scales, link)
    return x, log_density, g, y, u, bands


def backward(
    x_seed: Array,
    density_seed: Array,
    g: Array,
    y: Array,
    u: Array,
    bands: Array,
    scales: Array,
    plan: Array,
    information: Array,
    entries: Array,
    ends: Array,
    places: Array,
    weights: Array,
) -> tuple[Array, Array]:
    """The cotangents of z and of the scales. Here r is κ·Λᵀg, and M is FFᵀ."""
    x_bar = np.zeros(len(g))
    z_bar = np.zeros(len(g))
    r_bar = np.zeros(len(g))
    g_bar = np.zeros(len(g))
    scales_bar, seed = np.zeros(len(scales)), density_seed[0]
    for i in range(len(g)):
        x_bar[i] = x_seed[i]
    for stage in range(len(plan) - 2, -1, -1):
        own, q, width, kappa, link, H, root, F = _stage(plan, stage, information, entries, bands)
        if q:
            # That of u gathers in z_bar, and the two substitutions take it to those of z and r.
            _add_root_times(z_bar[own], x_bar[own], q, root, scales, 1.0, _TRANSPOSED)
            _log_density_pullback(u[own], scales, link, seed, z_bar[own], scales_bar)
            _solve_lower(F, width, z_bar[own])
            for i in range(own.start, own.stop):
                r_bar[i] = z_bar[i]
            _solve_upper(F, width, r_bar[own])
            _add_root_times(g_bar[own], r_bar[own], q, root, scales, scales[kappa], _AS_IT_IS)
            M_bar = np.zeros(len(F))
            for i in range(own.start, own.stop):
                row = (i - own.start) * width
                for k in range(min(width, i - own.start + 1)):
                    M_bar[row + k] = -u[i] * z_bar[i - k] - r_bar[i] * y[i - k]
                M_bar[row] -= seed / F[row]
            _cholesky_pullback(F, width, M_bar)
            _add_matrix_pullback(M_bar, width, H, q, root, scales, kappa, link, scales_bar)
            for e in range(len(root)):
                k, a, place = _entry(root, e)
                of_b = of_r = 0.0
                for i in range(own.start, own.stop, q):
                    of_b, of_r = of_b + x_bar[i + k] * u[i + a], of_r + g[i + k] * r_bar[i + a]
                scales_bar[place] += of_b + scales[kappa] * of_r
                scales_bar[kappa] += scales[place] * of_r
        for i in range(own.start, own.stop):
            if not q:
                z_bar[i] = g_bar[i] = x_bar[i]
            total = g_bar[i]
            for j in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
                x_bar[np.uint32(places[j])] -= weights[j] * total
    return z_bar, scales_bar


@_inner
def _stage(plan: Array, stage: int, information: Array, entries: Array, bands: Array) -> Any:
    """Its span, its columns to a level, its band's width, and where its κ and its links are in the
    scales; then its H, the entries of its Λ, and its F."""
    row, following = plan[stage], plan[stage + 1]
    H, root = information[int(row[6]) : int(following[6])], entries[int(row[7]) : int(following[7])]
    own, F = slice(int(row[0]), int(row[1])), bands[int(row[8]) : int(following[8])]
    return own, int(row[2]), int(row[3]), int(row[4]), int(row[5]), H, root, F


@_inner
def _entry(root: Array, e: int) -> tuple[int, int, int]:
    """One of Λ's that is not always 0: its row, its column, and its place in the scales."""
    return int(root[e, 0]), int(root[e, 1]), int(root[e, 2])


@_inner
def _add_root_times(
    out: Array, v: Array, q: int, root: Array, scales: Array, factor: float, transposed: bool
) -> None:
    """out += factor·Λ·v, or Λᵀ, level by level."""
    for e in range(len(root)):
        k, a, place = _entry(root, e)
        row, column, entry = a if transposed else k, k if transposed else a, factor * scales[place]
        for i in range(0, len(v), q):
            out[i + row] += entry * v[i + column]


@_inner
def _add_matrix(
    M: Array, width: int, H: Array, q: int, root: Array, scales: Array, kappa: float, link: int
) -> None:
    """M += κ·ΛᵀHΛ + K."""
    HL, size = _times_root(H, q, root, scales), len(M) // width
    for e in range(len(root)):
        k, a, place = _entry(root, e)
        for b in range(a + 1):
            for i in range(0, size, q):
                M[(i + a) * width + a - b] += kappa * scales[place] * HL[(i + k) * q + b]
    for i in range(size):
        M[i * width] += scales[link + 2 * i + 1] if link else 1.0
    for i in range(1, size if link else 0):
        lean, sharpness = scales[link + 2 * i], scales[link + 2 * i + 1]
        M[(i - 1) * width] += lean * lean * sharpness
        M[i * width + 1] -= lean * sharpness


@_inner
def _add_matrix_pullback(
    M_bar: Array,
    width: int,
    H: Array,
    q: int,
    root: Array,
    scales: Array,
    kappa: int,
    link: int,
    scales_bar: Array,
) -> None:
    HL, size = _times_root(H, q, root, scales), len(M_bar) // width
    for e in range(len(root)):
        k, a, place = _entry(root, e)
        total = 0.0  # of H·Λ·(M̄ + M̄ᵀ) over the levels
        for b in range(q):
            entry, twice = max(a, b) * width + abs(a - b), 2.0 if a == b else 1.0
            for i in range(0, size, q):
                total += twice * M_bar[i * width + entry] * HL[(i + k) * q + b]
        scales_bar[place] += scales[kappa] * total
        scales_bar[kappa] += scales[place] * total / 2
    for i in range(size if link else 0):
        scales_bar[link + 2 * i + 1] += M_bar[i * width]
    for i in range(1, size if link else 0):
        lean, sharpness = scales[link + 2 * i], scales[link + 2 * i + 1]
        before, left = M_bar[(i - 1) * width], M_bar[i * width + 1]
        scales_bar[link + 2 * i] += sharpness * (2 * lean * before - left)
        scales_bar[link + 2 * i + 1] += lean * (lean * before - left)


@_inner
def _log_density(u: Array, F: Array, width: int, scales: Array, link: int) -> float:
    """Σ log N(uᵢ | a·uᵢ₋₁, s) − log|F|."""
    total = 0.0
    for i in range(len(u)):
        lean, sharpness = (scales[link + 2 * i], scales[link + 2 * i + 1]) if link else (0.0, 1.0)
        total += math.log(sharpness / F[i * width] ** 2) - sharpness * (u[i] - lean * u[i - 1]) ** 2
    return total / 2


@_inner
def _log_density_pullback(
    u: Array, scales: Array, link: int, seed: float, u_bar: Array, scales_bar: Array
) -> None:
    """Of all but log|F|."""
    for i in range(len(u)):
        lean, sharpness = (scales[link + 2 * i], scales[link + 2 * i + 1]) if link else (0.0, 1.0)
        innovation = u[i] - lean * u[i - 1]
        u_bar[i] -= seed * sharpness * innovation
        if lean:
            u_bar[i - 1] += seed * sharpness * innovation * lean
        if link:
            scales_bar[link + 2 * i] += seed * sharpness * innovation * u[i - 1]
            scales_bar[link + 2 * i + 1] += seed * (1 / sharpness - innovation**2) / 2


@_inner
def _times_root(H: Array, q: int, root: Array, scales: Array) -> Array:
    """H·Λ for each level."""
    found = np.zeros(len(H))
    for e in range(len(root)):
        k, b, place = _entry(root, e)
        for i in range(0, len(H), q):
            found[i + b] += H[i + k] * scales[place]
    return found


@_inner
def _cholesky(F: Array, width: int) -> None:
    """In place, row by row: Fᵢⱼ = (Mᵢⱼ − Σₖ FᵢₖFⱼₖ)/Fⱼⱼ."""
    for i in range(len(F) // width):
        first = max(i - width + 1, 0)
        for j in range(first, i + 1):
            total = F[i * width + i - j]
            for k in range(first, j):
                total -= F[i * width + i - k] * F[j * width + j - k]
            F[i * width + i - j] = math.sqrt(abs(total)) if i == j else total / F[j * width]


@_inner
def _cholesky_pullback(F: Array, width: int, bar: Array) -> None:
    """In place, from the cotangent of F to that of M's lower triangle."""
    for i in range(len(F) // width - 1, -1, -1):
        first = max(i - width + 1, 0)
        for j in range(i, first - 1, -1):
            total = bar[i * width + i - j] / F[j * width]
            if i == j:
                total /= 2
            else:
                bar[j * width] -= total * F[i * width + i - j]
            for k in range(first, j):
                bar[i * width + i - k] -= total * F[j * width + j - k]
                bar[j * width + j - k] -= total * F[i * width + i - k]
            bar[i * width + i - j] = total


@_inner
def _solve_lower(F: Array, width: int, v: Array) -> None:
    """v ← F⁻¹·v."""
    for i in range(len(v)):
        total = v[i]
        for k in range(1, min(width, i + 1)):
            total -= F[i * width + k] * v[i - k]
        v[i] = total / F[i * width]


@_inner
def _solve_upper(F: Array, width: int, v: Array) -> None:
    """v ← F⁻ᵀ·v."""
    for i in range(len(v) - 1, -1, -1):
        v[i] = own = v[i] / F[i * width]
        for k in range(1, min(width, i + 1)):
            v[i - k] -= F[i * width + k] * own


class _Backward(Kernel):
    count = 2


class _Forward(Kernel):
    count = 6

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        fixed = (grad_not_implemented(self, k, x) for k, x in enumerate(inputs[2:], 2))
        return [*_BACKWARD(*cotangents[:2], *outputs[2:], *inputs[1:5], *inputs[6:]), *fixed]


_FORWARD = _Forward(numba_njit(forward, fastmath=False, error_model="numpy"))
_BACKWARD = _Backward(numba_njit(backward, fastmath=False, error_model="numpy"))
