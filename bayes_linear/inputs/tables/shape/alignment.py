"""A guard for text that is split at spaces, though its columns are of fixed width.

A label with a space mostly makes its row too long, which is an error. But an empty cell in the same
row makes up for it, and the cells between the two then fall in the wrong columns:

    town       county   rent
    Northwood  Essex    1900
    New Ash             2100        would be the town New, in the county Ash

Such a row shows itself by being blank where the other rows have a column.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

_SPACE_IN_LABEL = re.compile(r"[^\W\d]\S* \S|\S \S*[^\W\d]")


@dataclass(frozen=True)
class Alignment:
    """The places on a line that each column takes. There are none if columns do not line up."""

    spans: tuple[slice, ...] = ()

    @staticmethod
    def of(lines: Sequence[str], width: int) -> Alignment:
        """From the first lines of a table of `width` columns, its header among them."""
        lines = [line.expandtabs() for line in lines if line.strip() and line[:2] != "# "]
        places = zip_longest(*lines, fillvalue=" ")
        inked = "".join("x" if "".join(place).strip() else " " for place in places)
        runs = (slice(*run.span()) for run in re.finditer("x+", inked))
        # A run that few lines reach is the second word of some long label.
        spans = [s for s in runs if 2 * sum(bool(x[s].strip()) for x in lines) > len(lines)]
        return Alignment(tuple(spans) if len(spans) == width else ())

    def is_broken_by(self, line: str) -> bool:
        """Whether the line leaves a column blank, and has words that may be one label."""
        if not self.spans or '"' in line or line.startswith("#"):
            return False
        line = line.expandtabs()
        first, *others = (bool(line[span].strip()) for span in self.spans)
        return any(others) and not (first and all(others)) and bool(_SPACE_IN_LABEL.search(line))
