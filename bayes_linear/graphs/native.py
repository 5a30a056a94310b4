"""Compiling a parameterisation, once for each structure, into a C function for nutpie.

`nutpie.compile_pymc_model` fixes the number of parameters and keeps nothing on disk, so every
new table and every new process would pay several seconds. Here the shapes arrive with the data
at each call, and the machine code is kept on disk. The cache holds no data, so
fits that share it cannot affect each other.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from nutpie import _lib
from nutpie.compile_pymc import address_as_void_pointer
from nutpie.sample import CompiledModel
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import graph_replace
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src

from bayes_linear import progress
from bayes_linear.arrays import Array
from bayes_linear.graphs import cache
from bayes_linear.graphs.parameterisation import Parameterisation, building

# Numba cannot cache a closure over a compiled function, but PyTensor can cache source under a key.
# `header` is the address and length of the numbers, then of their layout. A positive return
# tells nutpie to treat the point as a divergence.
_LOG_DENSITY = """
def entry(size, x, gradient, value, header):
    try:
        numbers = carray(pointer(header[0]), header[1], np.float64)
        layout = carray(pointer(header[2]), header[3], np.int64)
        logp, slope = graph(carray(x, size), numbers, layout)
    except Exception:
        return 1
    value[0] = total = logp.item()
    for k in range(size):
        gradient[k] = slope[k]
        total += slope[k]
    return 0 if np.isfinite(total) else 3
"""
_COPY = """
def entry(size, _, x, out, header):
    for k in range(size):
        out[k] = x[k]
    return 0
"""


@dataclass(frozen=True)
class _Code:
    log_density: Any
    copy: Any


_compiled: dict[Hashable, _Code] = {}


@dataclass(frozen=True)
class NativeModel(CompiledModel):
    """What `nutpie.sample` needs. It records the free variables, in a row, as `x`."""

    code: _Code
    size: int
    arrays: tuple[Any, ...]  # the header, and what it points to, which must outlive the sampler
    start: Callable[[int], Array]

    @property
    def n_dim(self) -> int:
        return self.size

    def _make_sampler(self, settings: Any, init_mean: Any, cores: int, *rest: Any) -> Any:
        header, sizes = self.arrays[0].ctypes.data, {"x_dim": self.size}
        model = _lib.PyMcModel(
            _lib.LogpFunc(self.code.log_density.address, header, self),
            _lib.ExpandFunc(self.size, self.size, self.code.copy.address, header, self),
            _lib.PyVariable.new_variables(
                ["x"], ["float64"], [(self.size,)], sizes, {"x": ("x_dim",)}
            ),
            self.size,
            sizes,
            {},
            self.start,
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, *rest)


def native(form: Parameterisation) -> NativeModel:
    with building():
        # A user's prior may read a global, so only its graph says what it is.
        key = form.structure or (tuple(form.data), cache.fingerprint(form.model().potentiallogp))
        if key not in _compiled:
            # With fast-math, code just compiled rounds differently from the same code loaded from
            # the cache, and a seed would give other draws on its first run than on later ones.
            strict = pytensor.config.change_flags(numba__fastmath=False)
            with strict, progress.waiting("Compiling, once for this kind of model"):
                _compiled[key] = cache.on_disk(lambda: _compile(form))
    data = [np.asarray(value, float) for value in form.data.values()]
    numbers = np.concatenate([value.ravel() for value in data])
    layout = np.array(_layout(list(form.free.values())) + _layout([x.shape for x in data]))
    header = np.array([numbers.ctypes.data, len(numbers), layout.ctypes.data, len(layout)])
    size = form.size

    def start(seed: int) -> Array:
        return np.random.default_rng(seed).uniform(-2, 2, size)

    return NativeModel(None, _compiled[key], size, (header, numbers, layout), start)


def _layout(shapes: list[tuple[int, ...]]) -> list[int]:
    """Where each array starts and stops in their concatenation, and its rows and columns."""
    layout, start = [], 0
    for shape in shapes:
        stop = start + int(np.prod(shape))
        layout += [start, stop, *(*shape, 1, 1)[:2]]
        start = stop
    return layout


def _compile(form: Parameterisation) -> _Code:
    model = form.model()
    x, numbers, layout = pt.dvector("x"), pt.dvector("numbers"), pt.lvector("layout")
    sources = [(model.rvs_to_values[model[name]], x) for name in form.free]
    sources += [(model[name], numbers) for name in form.data]
    views = {}
    for k, (variable, source) in enumerate(sources):
        start, stop, rows, columns = (layout[4 * k + j] for j in range(4))
        view = source[start:stop] if variable.ndim else source[start]
        views[variable] = view.reshape((rows, columns)) if variable.ndim == 2 else view

    # The free variables are flat, so the potentials are the whole density.
    logp = rewrite_pregrad(model.potentiallogp)
    free = [variable for variable, source in sources if source is x]
    slopes = pytensor.grad(logp, free, disconnected_inputs="ignore")
    outputs = [logp, pt.concatenate([pt.atleast_1d(slope) for slope in slopes])]
    outputs = graph_replace(outputs, views, strict=False)
    graph = compile_graph([x, numbers, layout], outputs, mode="NUMBA").vm.jit_fn

    vector, size = numba.types.CPointer(numba.float64), numba.uint64
    header = numba.types.CPointer(numba.int64)
    key = CACHED_SRC_FUNCTIONS.get(graph.py_func)
    # PyTensor wraps the graph in order to cache it, and each layer is optimised over again.
    graph = graph.py_func.__globals__["jitable_func"] if key else graph
    return _Code(
        _c_function(_LOG_DENSITY, (size, vector, vector, vector, header), graph, key),
        _c_function(_COPY, (size, size, vector, vector, header), None, "copy"),
    )


def _c_function(source: str, arguments: tuple[Any, ...], graph: Any, key: str | None) -> Any:
    names = {"np": np, "carray": numba.carray, "pointer": address_as_void_pointer, "graph": graph}
    names["__name__"] = __name__
    digest = key and sha256(f"{source}{key}".encode()).hexdigest()
    function = compile_numba_function_src(source, "entry", names, cache_key=digest)
    return numba.cfunc(numba.int64(*arguments), cache=key is not None)(function)
