"""What values a response can take. Reading, predictive checks and plots go by this."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes

type Fault = tuple[Any, str]  # a mask of the rows that break a rule, and the rule in words


@dataclass(frozen=True)
class Support:
    """A `labelled` response is read as each label's place, 0, 1, ..., among any stated `levels`."""

    kind: Literal["real", "proportion", "count", "ordinal", "nominal"]
    labelled: bool = False
    levels: tuple[Any, ...] | None = None

    @property
    def categorical(self) -> bool:
        """Whether the mean is a probability for each level, along a leading axis."""
        return self.kind in ("ordinal", "nominal")

    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        """`known` has what else was given of each row."""
        yield from ()


class _Counts(Support):
    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        if "trials" in known:
            yield (
                (y > 0) & (y < 1),
                "With trials= the response counts the successes. For a proportion p of n trials, "
                'write bl.logistic("round(p * n) ~ ...", data, trials="n")',
            )
        yield ~is_count(y), "Counts are whole numbers, 0 or more"
        if "trials" in known:
            yield y > known["trials"], "There cannot be more successes than trials"


def is_count(x: Array) -> Any:
    return (x >= 0) & (x == np.floor(x)) & (x <= 2**53)


def level_named(argument: str, name: Any, levels: tuple[Any, ...]) -> Any:
    """By value, then by spelling: the command line has only text."""
    for level in (*(x for x in levels if x == name), *(x for x in levels if str(x) == str(name))):
        return level
    raise InputError(f"{argument}={name!r} is not one of the levels, {in_quotes(levels)}.")


REAL = Support("real")
BINARY = Support("proportion", labelled=True)
SUCCESSES = _Counts("proportion")
COUNT = _Counts("count")
