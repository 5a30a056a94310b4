"""A problem and its draws together: everything that can be said of a row."""

from dataclasses import dataclass
from functools import cached_property

from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.rows import Block
from bayes_linear.draws import Draws
from bayes_linear.problem.problem import Evaluation, Problem, Scales

_CELLS = 2**18  # rows × draws worked on at once


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The S draws of all chains in a row. Results are (rows, S), so callers work in pieces."""

    design: Design
    problem: Problem
    draws: Draws

    @cached_property
    def beta(self) -> Array:
        """(S, d)."""
        return self.draws.beta.reshape(-1, self.problem.d)

    @cached_property
    def scales(self) -> Scales:
        return self.problem.scales(**{name: x.ravel() for name, x in self.draws.scales.items()})

    @property
    def kind(self) -> str:
        """Of the response: real, proportion or count."""
        return self.problem.family.support.kind

    @property
    def piece(self) -> int:
        """How many rows to work on at once."""
        return max(_CELLS // len(self.beta), 1)

    def at(self, rows: Block) -> Evaluation:
        return self.problem.at(rows, self.beta, self.scales)
