"""What values a response can take. Reading, predictive checks and plots go by this.

Each family has a `Support`. That of a binomial model, `SUCCESSES`, says that the response is a
whole number, that its mean is a probability, and that a column of trials comes with it. Its
`faults` are the rows that break those rules, such as 7 successes in 5 trials.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes

type Fault = tuple[Any, str]  # a mask of the rows that break a rule, and the rule in words
type ColumnFault = tuple[str, str, Any, str]  # the same, after a column's role and its title

# Bounds on a standard error, which keep 1/se² far from overflow.
_LEAST_SE = 1e-100
_MOST_SE = 1e100


@dataclass(frozen=True)
class Support:
    """A `labelled` response is read as each label's place, 0, 1, ..., among any stated `levels`.

    Columns may come with it, each in a role that the family is given it by: one that says how many
    observations each row is (`counted_by`), one that scales each row's noise (`scaled_by`), and
    those that say how it was `censored_by`. Of the last, the `conditions` say which rows end in an
    event, and may be written as "status == 2". One may be the upper end of a response that is only
    the lower, and is what the response is `ended_by`.

    If the mean is a curve, the right of the formula is arithmetic on its `parameters` and on some
    columns. Those come in the roles `covariates`, and the mean cannot be found without them.
    """

    discrete: bool = False  # whether its values are whole numbers, each with a probability
    probability: bool = False  # whether its mean is that of an event, or of each level
    categorical: bool = False  # whether the mean has a leading axis of levels
    ordered: bool = False  # whether those have an order
    positive: bool = False  # whether it is an amount whose mean is above 0
    labelled: bool = False
    levels: tuple[Any, ...] | None = None
    counted_by: str = ""
    scaled_by: str = ""
    censored_by: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()
    ended_by: str = ""
    parameters: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()

    @property
    def binary(self) -> bool:
        return self.probability and not self.categorical

    @property
    def counts(self) -> bool:
        return self.discrete and not self.probability

    @property
    def known(self) -> list[str]:
        """The roles that a new response cannot be simulated without."""
        return [role for role in (self.counted_by, self.scaled_by) if role]

    def known_faults(self, known: Mapping[str, Array]) -> Iterator[ColumnFault]:
        """The rules for the columns in `known`. In one, {column} stands for the column's name."""
        if self.counted_by in known:
            role = self.counted_by
            rule = "It must be a whole number, 0 or more"
            yield role, f"The number of {role}", ~is_count(known[role]), rule
        if self.scaled_by in known:
            role = self.scaled_by
            usable = (known[role] > _LEAST_SE) & (known[role] < _MOST_SE)
            yield role, "The standard error", ~usable, "It must be finite and above 0"

    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        """The rules for the response. `known` has what else was given of each row."""
        yield from ()

    def read(
        self, y: Array, rounding: tuple[float, ...] | None = None, **known: Array
    ) -> tuple[Array, dict[str, Array]]:
        """The response and what is known of it, as the likelihood takes them.

        A row within `rounding` of a limit is at it.
        """
        return y, known

    def ends(self, y: Array, **known: Array) -> tuple[Array, Array]:
        """The interval in which each row's value is known to lie. An open end is infinite."""
        return y, y

    def is_exact(self, y: Array, **known: Array) -> Any:
        """Which rows have a value that was seen, and not only an interval."""
        low, high = self.ends(y, **known)
        return low == high

    def truncation(self, y: Array, **known: Array) -> Array:
        """The value that each row's response was known to be above, or it would not be a row."""
        return np.full(len(y), -np.inf)

    def limits(self, rng: np.random.Generator, y: Array, weights: Array, **known: Array) -> Array:
        """(2, n): where a replicate of each row would be censored, below and above."""
        return np.full((2, len(y)), [[-np.inf], [np.inf]])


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
    """The level that equals `name`, or else is spelt like it: the command line has only text."""
    equal = [level for level in levels if level == name]
    spelt_alike = [level for level in levels if str(level) == str(name)]
    if not equal and not spelt_alike:
        raise InputError(f"{argument}={name!r} is not one of the levels, {in_quotes(levels)}.")
    return (equal or spelt_alike)[0]


REAL = Support()
BINARY = Support(discrete=True, probability=True, labelled=True)
MEASURED = Support(scaled_by="se")
SUCCESSES = _Successes(discrete=True, probability=True, counted_by="trials")
COUNT = _Counts(discrete=True, positive=True)
LEVELS = Support(discrete=True, probability=True, categorical=True, labelled=True)
