"""`Stages.x` for one point, and its pullback, as a PyTensor operation that Numba compiles.

For a level, with P = ΛᵀHΛ + I = LLᵀ and the pull g: u = L⁻ᵀ(L⁻¹Λᵀg + z), and the effects are Λu.
"""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bayes_linear.arrays import Array
from bayes_linear.graphs.stages import NAMES


def sweep(z: Any, roots: Any, v: Any) -> Any:
    """x; the log density of the standardised effects, with the Jacobian; then each row's Z·b."""
    return _Sweep(backward=False)(z, roots, z, z, *(getattr(v, f"sweep_{name}") for name in NAMES))


class _Sweep(Op):
    """Backward, it also takes the output and its cotangent, and gives those of z and the roots."""

    __props__ = ("backward",)

    def __init__(self, backward: bool) -> None:
        self.backward = backward

    def make_node(self, *inputs: Any) -> Any:
        return Apply(self, list(inputs), [pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = _kernel(self.backward, *inputs)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        z, roots, _, _, *data = inputs
        both, size = _Sweep(backward=True)(z, roots, outputs[0], cotangents[0], *data), z.shape[0]
        fixed = (grad_not_implemented(self, k, x) for k, x in enumerate(data, 4))
        return [both[:size], both[size:], z.zeros_like(), z.zeros_like(), *fixed]


def _kernel(
    backward: bool,
    z: Array,
    roots: Array,
    found: Array,
    cotangent: Array,
    plan: Array,
    information: Array,
    entries: Array,
    pull: Array,
    ends: Array,
    places: Array,
    weights: Array,
    columns: Array,
    values: Array,
) -> Array:
    size, count, (n, width) = len(z), len(plan) // 3, values.shape
    out = np.zeros(size + (len(roots) if backward else 1 + n))
    x, x_bar = np.zeros(size), np.zeros(size)
    if backward:
        for i in range(size):
            x[i], x_bar[i] = found[i], cotangent[i]
        for i in range(n):
            for k in range(width):
                x_bar[np.uint32(columns[i, k])] += values[i, k] * cotangent[size + 1 + i]
    h, e = (len(information), len(entries)) if backward else (0, 0)
    for step in range(count):
        stage = 3 * (count - 1 - step if backward else step)
        start, J, q = int(plan[stage]), int(plan[stage + 1]), int(plan[stage + 2])
        if backward:
            h, e = h - J * q * q, e - q * q
        # Λ and its cotangent; HΛ; L; L⁻¹; two to work in. Then g, L⁻¹Λᵀg, u and their cotangents.
        M, V = np.zeros((7, q + 1, q + 1)), np.zeros((7, q + 1))
        for a in range(q * q):
            M[0, a // q, a % q] = roots[int(entries[e + a])]
        for j in range(J):
            i = start + j * max(q, 1)
            for a in range(max(q, 1)):
                total = pull[i + a]
                for k in range(int(ends[i + a]), int(ends[i + a + 1])):
                    total -= weights[k] * x[np.uint32(places[k])]
                V[0, a] = total
            if q == 0 and backward:
                out[i] = V[6, 0] = x_bar[i]
            elif q == 0:
                x[i] = z[i] + V[0, 0]

            for a in range(q):
                for b in range(q):
                    total = 0.0
                    for k in range(b, q):
                        total += information[h + (j * q + a) * q + k] * M[0, k, b]
                    M[2, a, b] = total
            for a in range(q):
                for b in range(a + 1):
                    total = 1.0 * (a == b)
                    for k in range(a, q):
                        total += M[0, k, a] * M[2, k, b]
                    for k in range(b):
                        total -= M[3, a, k] * M[3, b, k]
                    M[3, a, b] = math.sqrt(abs(total)) if a == b else total * M[4, b, b]
                M[4, a, a] = 1 / M[3, a, a]
                for b in range(a):
                    total = 0.0
                    for k in range(b, a):
                        total -= M[3, a, k] * M[4, k, b]
                    M[4, a, b] = total * M[4, a, a]
                total = 0.0
                for k in range(a, q):
                    total += M[0, k, a] * V[0, k]
                for k in range(a):
                    total -= M[3, a, k] * V[1, k]
                V[1, a] = total * M[4, a, a]
            for a in range(q):
                total = 0.0
                for k in range(a, q):
                    total += M[4, k, a] * (V[1, k] + z[i + k])
                V[2, a] = total

            if not backward:
                for a in range(q):
                    out[size] += math.log(M[4, a, a]) - V[2, a] ** 2 / 2
                    for k in range(a + 1):
                        x[i + a] += M[0, a, k] * V[2, k]
                continue

            for a in range(q):  # the cotangents of u, and of z
                total = -cotangent[size] * V[2, a]
                for k in range(a, q):
                    total += M[0, k, a] * x_bar[i + k]
                V[3, a], total = total, 0.0
                for k in range(a + 1):
                    total += M[4, a, k] * V[3, k]
                out[i + a] = V[4, a] = total
                for b in range(a + 1):  # LᵀP̄L, made symmetric
                    total = -(V[1, a] + z[i + a]) * V[4, b] - V[4, a] * V[1, b]
                    M[5, a, b] = M[5, b, a] = total - cotangent[size] * (a == b)
            for a in range(q):  # that of Λᵀg
                V[5, a] = 0.0
                for k in range(a, q):
                    V[5, a] += M[4, k, a] * V[4, k]
                for b in range(q):
                    total = 0.0
                    for k in range(b, q):
                        total += M[5, a, k] * M[4, k, b]
                    M[6, a, b] = total
            for a in range(q):  # P̄ + P̄ᵀ
                for b in range(a + 1):
                    total = 0.0
                    for k in range(a, q):
                        total += M[4, k, a] * M[6, k, b]
                    M[5, a, b] = M[5, b, a] = total
            for a in range(q):  # those of Λ, and of g
                V[6, a] = 0.0
                for b in range(a + 1):
                    total = x_bar[i + a] * V[2, b] + V[0, a] * V[5, b]
                    for k in range(q):
                        total += M[2, a, k] * M[5, k, b]
                    M[1, a, b] += total
                    V[6, a] += M[0, a, b] * V[5, b]
            for a in range(max(q, 1)):
                total = V[6, a]
                for k in range(int(ends[i + a]), int(ends[i + a + 1])):
                    x_bar[np.uint32(places[k])] -= weights[k] * total
        if backward:
            for a in range(q * q):
                out[size + int(entries[e + a])] += M[1, a // q, a % q]
        else:
            h, e = h + J * q * q, e + q * q
    if not backward:
        for i in range(size):
            out[i] = x[i]
        for i in range(n):
            total = 0.0
            for k in range(width):
                total += values[i, k] * x[np.uint32(columns[i, k])]
            out[size + 1 + i] = total
    return out


_compiled = numba_njit(_kernel, fastmath=False, error_model="numpy")


@register_funcify_and_cache_key(_Sweep)
def _compile_sweep(op: _Sweep, **_: Any) -> tuple[Any, str]:
    backward = np.bool_(op.backward)

    def directed(*arrays: Array) -> Array:
        return _compiled(backward, *arrays)

    return numba_njit(directed), f"sweep{int(backward)}"
