"""What turns a table's columns into one latent term's rows.

A latent term has J levels with q effects each. Row i adds zᵢ·b[codeᵢ] to the linear predictor,
where b is (J, q), and an encoder gives each row's code and its q numbers z:

    term                    its levels                  z
    (1 + x | g)             those of g                  1 and x
    ar1(t | g)              each time of each series    1
    s(x, by=g), pooled      those of g                  the spline's columns

A single smooth is the exception. Its levels are its columns, and every row has all of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.latent.grouping import Grouping
from bayes_linear.inputs.design.latent.rows import LatentRows, Sites
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.transforms import State


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoder(ABC):
    """The term has an effect for each of `columns` in each of the levels that `labels` names."""

    kind: str  # "|", "s", "pooled s" or "ar1", by which the model chooses the effects' prior
    side: str  # the name of the formula that has it; the main one's is empty
    name: str
    state: Mapping[str, State]  # the design's
    grouping: Grouping = field(default_factory=Grouping)
    columns: tuple[str, ...] = ("Intercept",)
    blocks: tuple[int, ...] = (1,)  # the sizes of the runs of columns whose effects are correlated
    spread: float = 1.0  # the typical size of a row's z
    sites: Any = field(default_factory=lambda: np.empty(0, complex))  # the `Sites` of a series

    @property
    @abstractmethod
    def labels(self) -> list[Any]:
        """The name of each level."""

    @abstractmethod
    def rows(self, selected: SelectedRows, codes: Any) -> LatentRows:
        """Its part in rows that are to be predicted.

        `codes` are the rows' levels in the grouping, or None if its effects are to be left out.
        """

    def training_rows(self, selected: SelectedRows) -> LatentRows:
        """Its part in rows that are to be fitted."""
        return self.rows(selected, self.grouping.codes(selected))

    @abstractmethod
    def slope(self, selected: SelectedRows, variable: str) -> Array:
        """The derivative of the Z of `rows` in one raw column. It has the shape of Z."""

    @property
    def steps(self) -> tuple[str, ...]:
        """The columns, other than the grouping's, that choose which effect a row has."""
        return ()

    @property
    def may_alternate(self) -> bool:
        """Whether neighbouring effects may be opposed. For that they must be whole steps apart."""
        return False

    def with_sites(self, sites: Sites) -> dict[str, State]:
        """The entries of the state that give it an effect at each of these sites too."""
        return {}
