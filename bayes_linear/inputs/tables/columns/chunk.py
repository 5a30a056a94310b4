"""Some consecutive rows of a table, with all that is needed to read their cells.

A chunk knows how its table writes numbers and gaps, and where each row came from. So an error about
its third row can say "line 100003 of sales.csv".
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from bayes_linear.inputs.tables.columns.cells import Notation
from bayes_linear.inputs.tables.columns.markers import without_markers
from bayes_linear.inputs.tables.columns.value_labels import Coded


def name_row(label: Any) -> str:
    return f"row {label}"


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows of a table, with their cells as they arrived."""

    frame: pd.DataFrame
    number: int = 0  # the place of the chunk in its table, the same on every pass
    locate: Callable[[Any], str] = name_row  # from an index label to words for a message
    notation: Notation = Notation()  # noqa: RUF009 (frozen)
    origin: str = ""  # shared by the chunks of one table
    coded: Mapping[str, Coded] = field(default_factory=dict)  # the columns with value labels

    def column(self, name: str, na: Sequence[str] = ()) -> pd.Series:
        """A column, with gaps for the table's markers of missing values and for those in `na`."""
        mark = self.notation.stated or self.notation.shown or "."
        return without_markers(self.frame[name], [*self.notation.na, *na], mark)

    def with_codes(self, names: Collection[str]) -> Chunk:
        """The chunk with codes in place of value labels, in any of these columns that has them."""
        frame = self.frame.copy(deep=False)
        for name in self.coded.keys() & names:
            if not self.coded[name].is_text:
                frame[name] = self.coded[name].codes
        return replace(self, frame=frame)

    def where(self, position: int) -> str:
        """The place of a row in words, such as "row 17" or "line 19 of sales.csv"."""
        return self.locate(self.frame.index[position])
