"""What values a response can take. Reading, predictive checks and plots go by this."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from bayes_linear.arrays import Array

type Fault = tuple[Any, str]  # a mask of the rows that break a rule, and the rule in words


@dataclass(frozen=True)
class Support:
    """A `labelled` response has two values, which are read as 0 and 1."""

    kind: Literal["real", "proportion", "count"]
    labelled: bool = False

    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        yield from ()


REAL = Support("real")
BINARY = Support("proportion", labelled=True)
