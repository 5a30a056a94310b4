"""From a parameterisation's PyMC model to a C function, by PyTensor and Numba.

The shapes arrive with the data at each call, so one function serves every table.
"""

import itertools
from collections.abc import Hashable
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_funcify_ensure_cache

from bayes_linear.pymc_model.parameterisation import Parameterisation

# `table` has the address, rows and columns of each datum, after the start and length in x of each
# free variable. A positive return tells nutpie to treat the point as a divergence.
_LOG_DENSITY = """
def entry(size, x, gradient, value, table):
    try:
        found = graph(*({arguments}))
    except Exception:
        return 1
    value[0] = total = found[0][()]
{gather}
    for k in range(size):
        total += gradient[k]
    return 0 if abs(total) < np.inf else 3
"""
_COPY = """
def entry(size, _, x, out, table):
    for k in range(size):
        out[k] = x[k]
    return 0
"""
_VECTOR, _TABLE = numba.types.CPointer(numba.float64), numba.types.CPointer(numba.int64)
_GATHER = """
    for k in range(table[{k} + 1]):
        gradient[table[{k}] + k] = found[{output}][{element}]"""


@intrinsic
def _view(context: Any, base: Any, start: Any, shape: Any) -> Any:
    """An array of float64 that begins `start` numbers after a pointer or an address."""
    kind = numba.types.Array(numba.float64, len(shape), "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, offset, sizes = values
        if isinstance(base, numba.types.Integer):
            pointer = builder.inttoptr(pointer, context.get_data_type(numba.float64).as_pointer())
        lengths = numba.core.cgutils.unpack_tuple(builder, sizes, len(shape))
        item = context.get_constant(numba.intp, 8)
        array = context.make_array(kind)(context, builder)
        strides = [builder.mul(item, lengths[1]), item] if len(shape) == 2 else [item] * len(shape)
        data = builder.gep(pointer, [offset])
        context.populate_array(
            array, data=data, shape=lengths, strides=strides, itemsize=item, meminfo=None
        )
        return array._getvalue()

    return kind(base, start, shape), emit


def fingerprint(form: Parameterisation) -> Hashable:
    """Equal for two graphs just when they do the same to the same named inputs."""
    places: dict[Any, Hashable] = {}
    steps: list[Hashable] = [tuple(form.data)]

    def place(variable: Any) -> Hashable:
        if isinstance(variable, Constant):
            return variable.signature()
        return places.get(variable, (variable.name, variable.type.ndim))

    for node in toposort([form.model().potentiallogp]):
        steps.append((node.op, *map(place, node.inputs)))
        places |= {variable: (len(steps), k) for k, variable in enumerate(node.outputs)}
    return tuple(steps)


class Graph:
    """The log density and its gradient, of the free variables and then the data."""

    def __init__(self, form: Parameterisation) -> None:
        model = form.model()
        free = [model.rvs_to_values[model[name]] for name in form.free]
        given = {
            x: pt.tensor(shape=(None,) * x.ndim) for x in (*free, *(model[k] for k in form.data))
        }
        # The free variables are flat, so the potentials are the whole density.
        logp = rewrite_pregrad(model.potentiallogp)
        outputs = graph_replace(
            [logp, *pytensor.grad(logp, free, disconnected_inputs="ignore")], given, strict=False
        )
        with pytensor.config.change_flags(numba__cache=False):
            function = compile_graph(
                list(given.values()), outputs, mode="NUMBA", on_unused_input="ignore"
            )
        self._graph = function.maker.fgraph
        self._free = len(free)
        self._ranks = [x.ndim for x in given]

    def key(self) -> str | None:
        """PyTensor's own digest of it, if it has one."""
        with pytensor.config.change_flags(numba__cache=True):
            return numba_funcify_ensure_cache(self._graph)[1]

    def compile(self) -> Any:
        arguments, gather = [], ""
        for j, rank in enumerate(self._ranks):
            k, shape = 3 * j, "".join(f"table[{3 * j + 1 + axis}], " for axis in range(rank))
            place = f"x, table[{k}]" if j < self._free else f"table[{k}], 0"
            arguments.append(f"view({place}, ({shape}))")
            if j < self._free:
                gather += _GATHER.format(k=k, output=j + 1, element="k" if rank else "()")
        # PyTensor's own cache wraps each operation in a second function, which doubles the work.
        with pytensor.config.change_flags(numba__cache=False):
            # Numba cannot read a call, or a tuple, of over 30 arguments.
            joined = " + ".join(
                f"({', '.join(some)},)" for some in itertools.batched(arguments, 30)
            )
            source = _LOG_DENSITY.format(arguments=joined, gather=gather)
            graph = numba_funcify(self._graph)
            return _c_function(
                source, (numba.uint64, _VECTOR, _VECTOR, _VECTOR, _TABLE), graph=graph
            )


def copier() -> Any:
    """What nutpie records of a point: the point."""
    return _c_function(_COPY, (numba.uint64, numba.uint64, _VECTOR, _VECTOR, _TABLE))


def _c_function(source: str, arguments: tuple[Any, ...], **names: Any) -> Any:
    """Of the `entry` that our own source defines. It is in no module, so loading imports none."""
    names |= {"np": np, "view": _view, "__name__": "builtins"}
    exec(source, names)
    with global_compiler_lock:
        function: Any = CFunc(names["entry"], (arguments, numba.int64), {}, {})
        compiled = function._compile_uncached()
        compiled.library.enable_object_caching()
        compiled.library._ensure_finalized()
        return compiled
