"""What values a response can take. Reading, predictive checks and plots go by this."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes

type Fault = tuple[Any, str]  # a mask of the rows that break a rule, and the rule in words


@dataclass(frozen=True)
class Support:
    """A `labelled` response is read as each label's place, 0, 1, ..., among any stated `levels`.

    It may come with a column that says how many observations each row is, or that scales each
    row's noise. `counted_by` and `scaled_by` are the roles of those.
    """

    kind: Literal["real", "proportion", "count", "ordinal", "nominal"]
    labelled: bool = False
    levels: tuple[Any, ...] | None = None
    counted_by: str = ""
    scaled_by: str = ""

    @property
    def categorical(self) -> bool:
        """Whether the mean is a probability for each level, along a leading axis."""
        return self.kind in ("ordinal", "nominal")

    @property
    def discrete(self) -> bool:
        return self.kind != "real"

    @property
    def known(self) -> list[str]:
        """The roles of the columns that come with the response."""
        return [role for role in (self.counted_by, self.scaled_by) if role]

    def known_faults(self, known: Mapping[str, Array]) -> Iterator[tuple[str, str, Any, str]]:
        """For each of those that is given: its role, its name in words, and then as `faults`."""
        if (role := self.counted_by) in known:
            rule = "It must be a whole number, 0 or more"
            yield role, f"The number of {role}", ~is_count(known[role]), rule
        if (role := self.scaled_by) in known:
            usable = (known[role] > 1e-100) & (known[role] < 1e100)
            yield role, "The standard error", ~usable, "It must be finite and above 0"

    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        """`known` has what else was given of each row."""
        yield from ()


class _Counts(Support):
    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        yield ~is_count(y), "Counts are whole numbers, 0 or more"


class _Successes(_Counts):
    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        yield (
            (y > 0) & (y < 1),
            "With trials= the response counts the successes. For a proportion p of n trials, "
            'write bl.logistic("round(p * n) ~ ...", data, trials="n")',
        )
        yield from super().faults(y)
        yield y > known[self.counted_by], "There cannot be more successes than trials"


def is_count(x: Array) -> Any:
    return (x >= 0) & (x == np.floor(x)) & (x <= 2**53)


def level_named(argument: str, name: Any, levels: tuple[Any, ...]) -> Any:
    """By value, then by spelling: the command line has only text."""
    for level in (*(x for x in levels if x == name), *(x for x in levels if str(x) == str(name))):
        return level
    raise InputError(f"{argument}={name!r} is not one of the levels, {in_quotes(levels)}.")


REAL = Support("real")
BINARY = Support("proportion", labelled=True)
MEASURED = Support("real", scaled_by="se")
SUCCESSES = _Successes("proportion", counted_by="trials")
COUNT = _Counts("count")
