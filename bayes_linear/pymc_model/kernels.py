"""`pytensor.tensor`, with faster forms of the operations that a gradient spends its time in.

PyTensor's softplus and its derivative call the C library three times for every row, and its
matrix-vector product goes through the routine for two matrices. The forms here agree with
those to rounding error. Parameterisations get this module as their `xp`.
"""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numba.extending import intrinsic
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from scipy.special import expit

from bayes_linear.arrays import Array

# Loops over arrays, unlike tuples, are unrolled, which lets the loop over rows vectorise.
_EXP = np.array([1 / math.factorial(k) for k in range(15, -1, -1)])  # exp(x) for |x| ≤ 40/64
_ATANH = 2 / np.arange(33.0, 0, -2)  # 2·atanh(s)/s in s², for s ≤ 1/3


@intrinsic
def _multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c in one instruction, which the compiler may not choose for itself here."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fma(*values)

    return a(a, b, c), emit


class Kernel(Op):
    """A compiled `function` of arrays that gives so many vectors."""

    __props__ = ("function",)
    count = 1

    def __init__(self, function: Any) -> None:
        self.function = function

    def make_node(self, *inputs: Any) -> Any:
        return Apply(self, list(inputs), [pt.dvector() for _ in range(self.count)])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        found = self.function.py_func(*inputs)
        for output, value in zip(outputs, found if self.count > 1 else [found], strict=True):
            output[0] = value


@register_funcify_and_cache_key(Kernel)
def _compile(op: Kernel, **_: Any) -> tuple[Any, str]:
    return op.function, op.function.__name__


class _Softplus(Kernel):
    """log(1 + eˣ) of a vector, and its derivative as a second output."""

    count = 2

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0], outputs[1][0] = np.logaddexp(0, inputs[0]), expit(inputs[0])

    def infer_shape(self, *arguments: Any) -> Any:
        return arguments[-1] * 2

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        slope = outputs[1]
        curved = not isinstance(cotangents[1].type, DisconnectedType)
        return [slope * (cotangents[0] + cotangents[1] * (1 - slope) if curved else cotangents[0])]


class _Product(Kernel):
    """M·x or Mᵀ·x, from x and before it the data of M."""

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        fixed = (grad_not_implemented(self, k, x) for k, x in enumerate(inputs[:-1]))
        return [*fixed, type(self)(_TRANSPOSES[self.function])(*inputs[:-1], cotangents[0])]


class _DenseProduct(_Product):
    def infer_shape(self, *arguments: Any) -> Any:
        return [(arguments[-1][0][int(self.function is _transposed_product)],)]


@numba_njit(fastmath=False, error_model="numpy")
def _softplus(x: Array) -> tuple[Array, Array]:
    value, slope = np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        # e = exp(−|x|), as the 64th power of a series. Below exp(−40) it changes no sum.
        reduced, e = -min(abs(x[i]), 40.0) / 64, 0.0
        for k in range(len(_EXP)):
            e = _multiply_add(e, reduced, _EXP[k])
        for _ in range(6):
            e *= e
        inverse = 1 / ((1 + e) * (2 + e))
        s, series = e * (1 + e) * inverse, 0.0  # log(1 + e) = 2·atanh(e/(2 + e))
        for k in range(len(_ATANH)):
            series = _multiply_add(series, s * s, _ATANH[k])
        value[i] = (x[i] + abs(x[i])) / 2 + s * series
        slope[i] = (1.0 if x[i] > 0 else e) * (2 + e) * inverse
    return value, slope


# A sparse M is the ends, places and values of a CSR matrix, and its width.
@numba_njit
def _sparse_product(ends: Array, places: Array, values: Array, width: Array, x: Array) -> Array:
    out = np.empty(len(ends) - 1)
    for i in range(len(out)):
        total = 0.0
        for k in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
            total += values[k] * x[np.uint32(places[k])]
        out[i] = total
    return out


@numba_njit
def _transposed_sparse(ends: Array, places: Array, values: Array, width: Array, x: Array) -> Array:
    out = np.zeros(int(width[0]))
    for i in range(len(x)):
        own = x[i]
        for k in range(np.uint64(ends[i]), np.uint64(ends[i + 1])):
            out[np.uint32(places[k])] += values[k] * own
    return out


# Loops compile in a fraction of the time of a call to BLAS. Four rows at a time make them as quick.


@numba_njit(fastmath={"reassoc", "contract"})
def _product(M: Array, x: Array) -> Array:
    out, last = np.empty(len(M)), len(M) - 1
    for i in range(0, len(M), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a = b = c = d = 0.0
        for n in range(len(x)):
            a = a + M[i, n] * x[n]
            b = b + M[j, n] * x[n]
            c = c + M[k, n] * x[n]
            d = d + M[m, n] * x[n]
        out[i], out[j], out[k], out[m] = a, b, c, d
    return out


@numba_njit(fastmath={"reassoc", "contract"})
def _transposed_product(M: Array, x: Array) -> Array:
    out, last = np.empty(M.shape[1]), len(M) - 1
    for n in range(len(out)):
        out[n] = 0.0
    for i in range(0, len(M), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = x[i], x[j] * (j > i), x[k] * (k > j), x[m] * (m > k)
        for n in range(len(out)):
            out[n] += a * M[i, n] + b * M[j, n] + c * M[k, n] + d * M[m, n]
    return out


_TRANSPOSES = {_product: _transposed_product, _sparse_product: _transposed_sparse}
_TRANSPOSES |= {transposed: product for product, transposed in _TRANSPOSES.items()}


def softplus(x: Any) -> Any:
    return _Softplus(_softplus)(x)[0]


def vecmat(x: Any, M: Any) -> Any:
    return _DenseProduct(_transposed_product)(M, x)


def matvec(M: Any, x: Any) -> Any:
    return _DenseProduct(_product)(M, x)


def sparse_matvec(parts: Any, x: Any) -> Any:
    return _Product(_sparse_product)(*parts, x)


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(pt, name)
