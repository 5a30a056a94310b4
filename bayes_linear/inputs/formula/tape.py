"""An expression's value and its derivatives in many inputs, by reverse-mode differentiation.

The tree is laid out as a list of steps, in which a part that is written twice comes once. For
a * exp(-k * t), with the inputs a, k and t in the slots 0, 1 and 2, the steps fill

    slot 3 = USub(1),    slot 4 = Mult(3, 2),    slot 5 = exp(4),    slot 6 = Mult(0, 5).

A pass backwards gives each slot its adjoint, the derivative of the last slot in it, from the table
of partial derivatives in `derivatives.py` (Griewank and Walther 2008).

A dose of 0 takes an expression through 0 or ∞ on the way to a finite value, as in (0/e)**b or
exp(b·log 0). The value there is the same for all nearby e and b, so its derivatives in them are 0.
The chain rule gives 0·∞ instead, which is NaN. So a path that gives NaN is taken to add nothing.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.inputs.formula.derivatives import PARTIALS
from bayes_linear.inputs.formula.expressions import Constant, Node, Operation, apply


class Step(NamedTuple):
    name: str  # of an operation
    arguments: tuple[int, ...]  # their slots


class Tape:
    """The slots hold the inputs, and then the constants and the operations in turn.

    Derivatives are in the inputs whose slots are `moving`. The caller silences NumPy's warnings.
    """

    def __init__(self, expression: Node, inputs: Sequence[Node], moving: range) -> None:
        self._steps: list[Step | float] = []
        self._slots = {node: slot for slot, node in enumerate(inputs)}
        self._moving = moving
        self._moves = [slot in moving for slot in range(len(inputs))]
        # Each argument that moves its step: the step's slot, the step, and the argument's place.
        self._edges: list[tuple[int, Step, int]] = []
        self.result = self._record(expression)
        uses = Counter(step.arguments[place] for _, step, place in self._edges)
        self._ends_paths = [slot in moving or uses[slot] > 1 for slot in range(len(self._moves))]

    def forward(self, inputs: Sequence[Any]) -> list[Any]:
        """The value of every slot. The inputs broadcast."""
        values = list(inputs)
        for step in self._steps:
            if isinstance(step, Step):
                values.append(apply(step.name, [values[slot] for slot in step.arguments]))
            else:
                values.append(step)
        return values

    def backward(self, values: list[Any], seed: Any, *, strict: bool = False) -> list[Any]:
        """`seed` times the derivative in each moving input. If `strict`, 0·∞ is left as NaN."""
        adjoints = {self.result: seed}
        for slot, step, place in reversed(self._edges):
            if slot not in adjoints:  # it is only compared with something
                continue
            arguments = [values[argument] for argument in step.arguments]
            partial = PARTIALS[step.name][place](values[slot], *arguments)
            is_one = isinstance(partial, int) and partial == 1
            path = adjoints[slot] if is_one else adjoints[slot] * partial
            # A NaN stays one along a path, so it need be looked for only where paths meet or end.
            argument = step.arguments[place]
            if self._ends_paths[argument] and not strict and np.isnan(np.sum(path)):
                path = np.where(np.isnan(path), 0.0, path)
            adjoints[argument] = adjoints[argument] + path if argument in adjoints else path
        return [adjoints.get(slot, 0.0) for slot in self._moving]

    def _record(self, node: Node) -> int:
        """The node's slot, once it and all below it have one."""
        if node in self._slots:
            return self._slots[node]
        edges = []
        if isinstance(node, Constant):
            self._steps.append(node.value)  # a plain float, which takes the precision of the inputs
        else:
            assert isinstance(node, Operation)
            step = Step(node.name, tuple(map(self._record, node.arguments)))
            self._steps.append(step)
            if step.name in PARTIALS:  # all others are flat, but for their jumps
                places = [k for k, slot in enumerate(step.arguments) if self._moves[slot]]
                edges = [(len(self._moves), step, place) for place in places]
        self._edges += edges
        self._slots[node] = len(self._moves)
        self._moves.append(bool(edges))
        return self._slots[node]
