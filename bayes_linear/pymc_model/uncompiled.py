"""A PyTensor graph as a function that runs on NumPy, one operation after another.

By default PyTensor simplifies a graph and compiles it with Numba, which takes seconds for each kind
of model. The check and `find_map()` evaluate a graph some tens or hundreds of times, so for them it
is quicker to do neither. It also leaves PyMC's formulas as PyMC wrote them.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from bayes_linear.pymc_model.startup import building

# isort: split
import numpy as np
import pymc as pm
import pytensor

type Graph = tuple[Sequence[Any], Sequence[Any]]  # the input tensors, and the output tensors

# PyTensor's "py" linker calls NumPy. Its documented "fast_compile" set of rewrites would take
# several times as long to build as these three, which are named by their tags:
#   merge                   works a repeated expression out once;
#   canonicalize_db         gives `pm.compile` the pass in which it removes PyMC's checks;
#   local_second_to_alloc   broadcasts by NumPy, where the linker would loop over rows in Python.
# PyTensor passes over a tag that it does not know, and the tests hold each to its effect.
_MODE = pytensor.Mode(linker="py", optimizer="merge").including(
    "canonicalize_db", "local_second_to_alloc"
)


class NumPyFunction:
    """Of the graph that `build` makes. Threads may share one.

    A parameter that is out of its range gives NaN or an infinity in the rows concerned. PyMC's own
    checks would raise an error, or give −∞ in every row.
    """

    def __init__(self, build: Callable[[], Graph]) -> None:
        self._lock = threading.Lock()  # a PyTensor function keeps its inputs in itself
        # With a C++ compiler, PyTensor would use it on an inner graph, such as a mixture's.
        with building(), pytensor.config.change_flags(cxx=""):
            inputs, outputs = build()
            with pm.Model(check_bounds=False, model=None):
                self._function = pm.compile(inputs, outputs, mode=_MODE, on_unused_input="ignore")

    def __call__(self, *arrays: Any) -> list[Any]:
        with self._lock, np.errstate(all="ignore"):
            return self._function(*arrays)
