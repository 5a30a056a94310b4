"""PyMC's own compiled log density and gradient of a model, kept for the next model like it.

PyTensor keeps machine code on disk, but to build a function from it again takes about as long as
a small fit. So a few functions are kept here. One serves any model whose log density is the same
graph, and is given that model's data. Graphs are compared and not names, so a user's prior that
reads a global is built anew when the global changes.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from bayes_linear.pymc_model.startup import building

# isort: split
import numpy as np
import pymc as pm
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import graph_inputs

from bayes_linear.arrays import Array
from bayes_linear.runtime import progress

type LogDensity = Callable[[Array], tuple[Any, Array]]  # the value and the gradient, of a vector


@dataclass(frozen=True, eq=False)
class _Graph:
    """A log density, of the free `variables` with these `shapes`, and of some `data`."""

    logp: Any
    variables: list[Any]
    shapes: list[tuple[int, ...]]
    data: list[Any]

    def is_like(self, other: "_Graph") -> bool:
        ours, theirs = [*self.variables, *self.data], [*other.variables, *other.data]
        if self.shapes != other.shapes or [x.type for x in ours] != [x.type for x in theirs]:
            return False
        return equal_computations([self.logp], [other.logp], ours, theirs)


# The functions that no thread is using, oldest first. Few sessions go back to more kinds of model.
_idle: deque[tuple[_Graph, LogDensity]] = deque(maxlen=16)


@contextmanager
def log_density_of(model: pm.Model, shapes: Mapping[str, tuple[int, ...]]) -> Iterator[LogDensity]:
    """The model's `logp_dlogp_function`, for this thread alone while the block lasts.

    `shapes` names every free variable, in the order that the vector has their transformed values.
    """
    with building():
        graph = _graph_of(model, shapes)
        kept = next((entry for entry in _idle if entry[0].is_like(graph)), None)
        if kept is None:
            kept = graph, _compile(model, graph)
        else:
            _idle.remove(kept)
            for old, new in zip(kept[0].data, graph.data, strict=True):
                old.set_value(new.get_value(borrow=True), borrow=True)
    yield kept[1]
    with building():
        for datum in kept[0].data:
            _let_go(datum)
        _idle.append(kept)


def _graph_of(model: pm.Model, shapes: Mapping[str, tuple[int, ...]]) -> _Graph:
    logp = model.logp()
    variables = [model.rvs_to_values[model[name]] for name in shapes]
    data = [x for x in graph_inputs([logp]) if hasattr(x, "get_value")]
    return _Graph(logp, variables, list(shapes.values()), data)


def _compile(model: pm.Model, graph: _Graph) -> LogDensity:
    zeros = {x.name: np.zeros(s) for x, s in zip(graph.variables, graph.shapes, strict=True)}
    with progress.waiting("Compiling, once for this kind of model"):
        function = model.logp_dlogp_function(
            graph.variables, initial_point=zeros, ravel_inputs=True, trust_input=True
        )
        function(np.zeros(sum(x.size for x in zeros.values())))  # the first call compiles
    return function


def _let_go(datum: Any) -> None:
    """A function that is kept must not keep a table alive."""
    value = datum.get_value(borrow=True)
    if np.ndim(value) > 0:
        datum.set_value(np.empty([size or 0 for size in datum.type.shape], value.dtype))
