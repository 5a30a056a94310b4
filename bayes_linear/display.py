"""How results show themselves: the same titled table as text, and as HTML in a notebook."""

import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array

_WIDTH = 80

# Beyond either of these, a number is shorter with an exponent.
_MOST_DECIMALS = 6
_LARGEST_PLAIN = 1e7


def number(value: object, digits: int = 4) -> str:
    """So many significant `digits`, without an exponent for sizes that people read in full."""
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return ""
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.{max(digits - 1 - int(np.log10(abs(value))), 0)}f}"
    return f"{value:#.{digits}g}" if abs(value) >= 1e-3 else f"{value:.{digits - 1}g}"


def rounded(lines: Array, *, ratios: bool = False) -> list[list[str]]:
    """Estimates with their intervals, as text. A line has the estimate, any sd, and the two ends.

    The numbers of a line share the decimals that give its interval's width, and its sd, two
    significant figures: 12.3 (9.8 to 14.6). It takes one more to be like most other lines.

    Ratios have two decimals at least, as in 1.50 (1.04 to 2.20). If one is below 0.1 or reaches 10,
    they share their significant figures instead: 0.078 (0.017 to 0.39).
    """
    needed = [_decimals_needed(line) for line in lines]
    usual = round(np.median([count for count in needed if count is not None] or [0]))
    texts = []
    for line, decimals in zip(lines.tolist(), needed, strict=True):
        if decimals is None:  # as for a reference level, which has no interval
            texts.append(["" if math.isnan(x) else f"{x:z.4g}" for x in line])
            continue
        finite = [abs(x) for x in line if math.isfinite(x)]
        if ratios and min(finite) > 0 and not 0.1 <= min(finite) <= max(finite) < 10:
            figures = max(decimals + _exponent(finite[0]) + 1, 2)
            texts.append([_in_figures(x, figures) for x in line])
        elif decimals > _MOST_DECIMALS or max(finite) > _LARGEST_PLAIN:
            figures = max(decimals + _exponent(max(finite)) + 1, 2)
            texts.append([_in_figures(x, figures) for x in line])
        else:
            decimals = max(decimals + (usual > decimals), 2 if ratios else 0)
            texts.append(["" if math.isnan(x) else f"{x:z,.{decimals}f}" for x in line])
    return texts


def _decimals_needed(line: Array) -> int | None:
    """It is −1 where tens would do, and None if the line has no interval."""
    _, *sd, lower, upper = line.tolist()
    if not 0 < upper - lower < math.inf:
        return None
    return 1 - _exponent(min([upper - lower, *(x for x in sd if x > 0)]))


def _exponent(value: float) -> int:
    """The power of ten of the first significant figure."""
    return math.floor(math.log10(abs(value))) if value else 0


def _in_figures(value: float, figures: int) -> str:
    """So many significant figures; but a whole number that is read in full keeps all its digits."""
    if not math.isfinite(value):
        return number(value)
    decimals = figures - 1 - _exponent(float(f"{value:.{figures}g}"))
    if abs(value) > _LARGEST_PLAIN or (decimals > _MOST_DECIMALS and abs(value) < 1):
        return f"{value:.{figures - 1}e}"
    return f"{value:z,.{max(decimals, 0)}f}"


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
    rounded_together: int = 0  # how many of the table's first columns make a line of `rounded`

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
        cells = [(k, [number(x) for x in row]) for k, *row in self.table.itertuples()]
        if count := self.rounded_together:
            together = rounded(self.table.iloc[:, :count].to_numpy(float))
            for (_, row), texts in zip(cells, together, strict=True):
                row[:count] = texts
        return cells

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
