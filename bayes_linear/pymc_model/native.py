"""A parameterisation as nutpie takes it: a C function, compiled once for each structure.

`nutpie.compile_pymc_model` fixes the number of parameters and keeps nothing on disk, so every
new table and every new process would pay several seconds. The cache here holds no data, so fits
that share it cannot affect each other.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.pymc_model import cache
from bayes_linear.pymc_model.libraries import nutpie_core
from bayes_linear.pymc_model.parameterisation import GRAPHS, Parameterisation, building
from bayes_linear.runtime import progress

_compiled: dict[Hashable, Any] = {}


def native(form: Parameterisation) -> Any:
    """nutpie's model. It records the free variables, in a row, as `x`."""
    with GRAPHS:
        code = _log_density(form), _kept("copy", "copy", lambda compiler: compiler.copier())
    density, copy = (
        x.library.get_pointer_to_function(x.fndesc.llvm_cfunc_wrapper_name) for x in code
    )
    data, rows, size = [np.asarray(x, float, order="C") for x in form.data.values()], [], 0
    for shape in form.free.values():
        rows.append((size, count := int(np.prod(shape)), 1))
        size += count
    table = np.array(rows + [(x.ctypes.data, *x.shape, 1, 1)[:3] for x in data], np.int64)
    core, alive, sizes = nutpie_core(), (code, data, table), {"x_dim": size}

    def start(seed: int) -> Array:
        return np.random.default_rng(seed).uniform(-2, 2, size)

    return core.PyMcModel(
        core.LogpFunc(density, table.ctypes.data, alive),
        core.ExpandFunc(size, size, copy, table.ctypes.data, alive),
        core.PyVariable.new_variables(["x"], ["float64"], [(size,)], sizes, {"x": ("x_dim",)}),
        size,
        sizes,
        {},
        start,
        None,
    )


def _log_density(form: Parameterisation) -> Any:
    if structure := form.structure:
        return _kept(structure, repr(structure), lambda compiler: compiler.Graph(form).compile())
    from bayes_linear.pymc_model import compiler

    # A user's prior may read a global, so only its graph says what it is.
    with building():
        if (known_by := compiler.fingerprint(form)) not in _compiled:
            graph = compiler.Graph(form)
            key = graph.key()
            _kept(
                known_by,
                key and repr((key, list(form.free), list(form.data))),
                lambda _: graph.compile(),
            )
    return _compiled[known_by]


def _kept(known_by: Hashable, key: str | None, compile_with: Callable[[Any], Any]) -> Any:
    if known_by not in _compiled:
        if (code := key and cache.load(key)) is None:
            with progress.waiting("Compiling, once for this kind of model"), building():
                from bayes_linear.pymc_model import compiler

                code = compile_with(compiler)
            if key:
                cache.save(key, code)
        _compiled[known_by] = code
    return _compiled[known_by]
