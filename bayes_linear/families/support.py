"""What values a response can take. Reading, predictive checks and plots go by this."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayes_linear.arrays import Array

type Fault = tuple[Any, str]  # a mask of the rows that break a rule, and the rule in words


@dataclass(frozen=True)
class Support:
    """A `labelled` response has two values, which are read as 0 and 1."""

    kind: Literal["real", "proportion", "count"]
    labelled: bool = False

    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        """`known` has what else was given of each row."""
        yield from ()


class _Counts(Support):
    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        yield ~is_count(y), "Counts are whole numbers, 0 or more"
        if "trials" in known:
            yield y > known["trials"], "There cannot be more successes than trials"


def is_count(x: Array) -> Any:
    return (x >= 0) & (x == np.floor(x)) & (x <= 2**53)


REAL = Support("real")
BINARY = Support("proportion", labelled=True)
SUCCESSES = _Counts("proportion")
COUNT = _Counts("count")
