"""PyMC's own compiled log density and gradient of a model, kept for the next model like it.

PyTensor keeps machine code on disk, but to build a function from it again takes about as long as
a small fit. So a few functions are kept here. One serves any model whose log density is the same
graph, and is given that model's data. Graphs are compared and not names, so a user's prior that
reads a global is built anew when the global changes.

The function takes each variable apart. `logp_dlogp_function` would take one vector, but its code
has their sizes in it, and so is compiled again for each number of columns.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from bayes_linear.pymc_model.startup import building

# isort: split
import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph import graph_inputs
from pytensor.graph.basic import equal_computations

from bayes_linear.arrays import Array
from bayes_linear.runtime import progress

type LogDensity = Callable[[Array], Sequence[Any]]  # the value and the gradient, of a vector


@dataclass(frozen=True, eq=False)
class _Graph:
    """A log density, of the free `variables` as PyMC transforms them, and of some `data`."""

    logp: Any
    variables: list[Any]
    data: list[Any]

    def is_like(self, other: "_Graph") -> bool:
        ours, theirs = [*self.variables, *self.data], [*other.variables, *other.data]
        if [x.type for x in ours] != [x.type for x in theirs]:
            return False
        return equal_computations([self.logp], [other.logp], ours, theirs)


# The functions that no thread is using, oldest first. Few programs go back to more kinds of model.
_idle: deque[tuple[_Graph, Any]] = deque(maxlen=16)


@contextmanager
def log_density_of(model: pm.Model, shapes: Mapping[str, tuple[int, ...]]) -> Iterator[LogDensity]:
    """The model's `logp` and `dlogp`, for this thread alone while the block lasts.

    `shapes` names every free variable, in the order that the vector has their transformed values.
    """
    sizes = [math.prod(shape) for shape in shapes.values()]
    point = np.zeros(sum(sizes))
    parts = np.split(point, np.cumsum(sizes)[:-1])
    views = [part.reshape(shape) for part, shape in zip(parts, shapes.values(), strict=True)]
    with building():
        graph, function = _function(model, [model[name] for name in shapes], views)

    def log_density(x: Array) -> Sequence[Any]:
        point[:] = x
        return function(*views)

    yield log_density
    with building():
        for datum in graph.data:
            _let_go(datum)
        _idle.append((graph, function))


def _function(model: pm.Model, free: list[Any], example: list[Array]) -> tuple[_Graph, Any]:
    """One that is idle, with this model's data; or else a new one."""
    logp = model.logp()
    data = [x for x in graph_inputs([logp]) if isinstance(x, SharedVariable)]
    graph = _Graph(logp, [model.rvs_to_values[variable] for variable in free], data)
    for kept in _idle:
        if kept[0].is_like(graph):
            _idle.remove(kept)
            for old, new in zip(kept[0].data, graph.data, strict=True):
                old.set_value(new.get_value(borrow=True), borrow=True)
            return kept
    with progress.waiting("Compiling, once for this kind of model"):
        function = model.compile_fn(
            [logp, model.dlogp(free)], inputs=graph.variables, point_fn=False, trust_input=True
        )
        function(*example)  # the first call is the one that compiles
    return graph, function


def _let_go(datum: Any) -> None:
    """A function that is kept must not keep a table alive."""
    value = datum.get_value(borrow=True)
    if np.ndim(value) > 0:
        datum.set_value(np.empty([size or 0 for size in datum.type.shape], value.dtype))
