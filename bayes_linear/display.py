"""How results show themselves: the same titled table as text, and as HTML in a notebook."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

_WIDTH = 80


def number(value: object, digits: int = 4) -> str:
    """So many significant `digits`, without an exponent for sizes that people read in full."""
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return ""
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.{max(digits - 1 - int(np.log10(abs(value))), 0)}f}"
    return f"{value:#.{digits}g}" if abs(value) >= 1e-3 else f"{value:.{digits - 1}g}"


def spelt(
    values: Sequence[object], digits: int = 6, form: Callable[[float, int], str] = "{:.{}g}".format
) -> list[str]:
    """A column's values: in so many `digits`, or enough to tell them apart; no date's midnight."""
    numbers = np.unique([float(x) for x in values if isinstance(x, int | float)])
    while digits < 17 and len({form(x, digits) for x in numbers}) < len(numbers):
        digits += 1
    return [
        form(x, digits) if isinstance(x, float) else str(x).removesuffix(" 00:00:00")
        for x in values
    ]


class WholeFrame(pd.DataFrame):
    """A frame that prints every column, where pandas would hide the middle ones: the intervals.

    Whatever is made from it, a pickle too, is a plain frame.
    """

    def __repr__(self) -> str:
        return self.to_string(
            float_format=lambda x: number(float(x)),
            line_width=shutil.get_terminal_size().columns,
            max_rows=pd.get_option("display.max_rows"),
        )

    def __reduce__(self) -> Any:
        return pd.DataFrame, (pd.DataFrame(self),)


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    lines: tuple[str, ...] = ()
    table: pd.DataFrame | None = None

    def text(self) -> str:
        parts = [self.title, *(fill(line, _WIDTH, subsequent_indent="  ") for line in self.lines)]
        if self.table is not None:
            header = ["", *map(str, self.table.columns)]
            rows = [header, *([str(k), *row] for k, row in self._cells())]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            pads = [str.ljust, *(str.rjust if right else str.ljust for right in self._numeric())]
            for row in rows:
                cells = zip(pads, row, widths, strict=True)
                parts.append("  ".join(pad(cell, width) for pad, cell, width in cells).rstrip())
        return "\n".join(parts)

    def html(self) -> str:
        # The classes stop Jupyter's MathJax from reading dollar signs in a name as a formula.
        parts = [f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>']
        parts += [f"<p>{escape(line)}</p>" for line in self.lines]
        return "".join([*parts, self.html_table(), "</div>"])

    def html_table(self) -> str:
        if self.table is None:
            return ""
        sides = ["left", *("right" if right else "left" for right in self._numeric())]

        def row(tag: str, cells: list[str]) -> str:
            pairs = zip(sides, cells, strict=True)
            inner = (f'<{tag} style="text-align:{s}">{escape(c)}</{tag}>' for s, c in pairs)
            return f"<tr>{''.join(inner)}</tr>"

        head = row("th", ["", *map(str, self.table.columns)])
        body = "".join(row("td", [str(k), *cells]) for k, cells in self._cells())
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"

    def _cells(self) -> list[tuple[object, list[str]]]:
        assert self.table is not None
        return [(k, [number(x) for x in row]) for k, *row in self.table.itertuples()]

    def _numeric(self) -> list[bool]:
        assert self.table is not None
        return [pd.api.types.is_numeric_dtype(dtype) for dtype in self.table.dtypes]


class Displayed:
    """Gives a result its printed and notebook forms, from one `_panel` method."""

    def _panel(self) -> Panel:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._panel().text()

    def _repr_html_(self) -> str:
        return self._panel().html()
