"""What turns a table's columns into one latent term's rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.latent.grouping import Grouping
from bayes_linear.inputs.design.latent.rows import LatentRows
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.transforms import State


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoder(ABC):
    """The term has an effect for each of `columns` in each of the levels that `labels` names.

    `kind` is the formula's word for it, and `side` the name of that formula. The effects within
    each of `blocks` of so many columns are correlated. `spread` is the typical size of a row's Z.
    """

    kind: str
    side: str
    name: str
    state: Mapping[str, State]
    grouping: Grouping = field(default_factory=Grouping)
    columns: tuple[str, ...] = ("Intercept",)
    blocks: tuple[int, ...] = (1,)
    spread: float = 1.0
    sites: Any = field(default_factory=lambda: np.empty(0, complex))  # as `SeriesRows` has them

    @property
    @abstractmethod
    def labels(self) -> list[Any]: ...

    @abstractmethod
    def rows(self, selected: SelectedRows, codes: Any) -> LatentRows:
        """`codes` are the rows' in the grouping, or None if its effects are to be left out."""

    def training_rows(self, selected: SelectedRows) -> LatentRows:
        return self.rows(selected, self.grouping.codes(selected))

    @abstractmethod
    def slope(self, selected: SelectedRows, variable: str) -> Array:
        """The derivative of the rows' Z."""

    @property
    def steps(self) -> tuple[str, ...]:
        """The columns, other than the grouping's, that choose which effect a row has."""
        return ()

    @property
    def may_alternate(self) -> bool:
        """Whether neighbouring effects may be opposed. For that they must be whole steps apart."""
        return False

    def with_sites(self, sites: Any) -> dict[str, State]:
        """The state that gives it an effect at each of these sites too."""
        return {}


class Lesson(NamedTuple):
    """One pass: a summary of any rows, which has a `merge`, and from the whole to a state."""

    summarise: Callable[[SelectedRows], Any]
    learn: Callable[[Any], State]


@dataclass(frozen=True, eq=False)
class Distinct:
    """The distinct values of each of some pieces."""

    pieces: tuple[Any, ...]

    @staticmethod
    def of(values: Any) -> Distinct:
        return Distinct((np.unique(values),))

    def merge(self, other: Distinct) -> Distinct:
        return Distinct(self.pieces + other.pieces)

    @property
    def values(self) -> Any:
        return np.unique(np.concatenate(self.pieces)) if len(self.pieces) > 1 else self.pieces[0]
