"""The panels of a plot, with one legend above them and notes below.

A plot asks for its panels, draws on them, and ends with `finish`:

    canvas = one_panel(ax)
    canvas.legend["data"] = canvas.ax.scatter(x, y)
    canvas.note("A random 4,000 of 50,000 rows.")
    return canvas.finish("How to read the plot.")

If the caller gave axes, they are the one panel. They keep their style, and nothing else in their
figure is touched. Sizes are in inches, and like the sizes of type they were chosen by eye.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_linear.errors import InputError
from bayes_linear.plots.drawing.axes import small
from bayes_linear.plots.drawing.figures import SLATE, new_figure, tidy
from bayes_linear.plots.drawing.text import label, literal

# Text is laid out before there is a renderer to measure it, so its width is guessed by counting.
_LETTERS_PER_INCH = 14  # in a legend or a note
_TITLE_LETTERS_PER_INCH = 10.5
_LETTERS_PER_KEY = 6  # the room that a legend's sample of a line takes, with its padding

MARGIN = 0.6  # the height that a legend and a note add to a figure


@dataclass(frozen=True, eq=False)
class Canvas:
    """Axes to draw on. `legend` and `notes` are filled while drawing, and written by `finish`."""

    panels: list[Axes]
    borrowed: bool  # whether the one panel is the caller's
    legend: dict[str, Artist] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def ax(self) -> Axes:
        """The first panel, which is often the only one."""
        return self.panels[0]

    @property
    def figure(self) -> Figure:
        figure = self.ax.get_figure(root=True)
        assert figure is not None
        return figure

    def note(self, text: str) -> None:
        """Add a sentence to go below the plot, unless it is empty or is there already."""
        if text and text not in self.notes:
            self.notes.append(text)

    def finish(self, caption: str = "", clear: float = 0) -> Figure:
        """Write the legend, and then the caption followed by the notes.

        `clear` is how many points below the horizontal axis's name are already written on.
        """
        frame = self.ax if self.borrowed else self.figure
        letters_across = _LETTERS_PER_INCH * frame.bbox.width / self.figure.dpi
        if self.legend:
            names = [literal(name) for name in self.legend]
            frame.legend(list(self.legend.values()), names, **self._legend_style(letters_across))
        if text := " ".join([caption, *self.notes]).strip():
            self._write_below(label(text, width=max(int(letters_across), 30), lines=12), clear)
        return self.figure

    def _legend_style(self, letters_across: float) -> dict[str, Any]:
        style = {"columnspacing": 1.2, "handlelength": 1.4, "handletextpad": 0.5}
        if self.borrowed and self.ax.get_title():  # which is where the legend would go
            return {**style, "loc": "best", "fontsize": 8, "frameon": True}
        above = {**style, "ncols": self._legend_columns(letters_across), "frameon": False}
        if self.borrowed:
            return {**above, "loc": "lower center", "bbox_to_anchor": (0.5, 1), "fontsize": 8}
        return {**above, "loc": "outside upper center", "fontsize": 9}

    def _legend_columns(self, letters_across: float) -> int:
        """One for each entry if they fit on a line, or else as many as fit of the widest."""
        widths = [len(name) + _LETTERS_PER_KEY for name in self.legend]
        if sum(widths) < letters_across:
            return len(widths)
        return max(int(letters_across // max(widths)), 1)

    def _write_below(self, text: str, clear: float) -> None:
        if not self.borrowed:
            self.figure.supxlabel(text, fontsize=8.5, color=SLATE, gid="note")
            return
        self.ax.annotate(
            text,
            xy=(0.5, 0),
            xycoords=self.ax.xaxis.label,
            xytext=(0, -4 - clear),
            textcoords="offset points",
            ha="center",
            va="top",
            size=7.5,
            color=SLATE,
            gid="note",
        )


def one_panel(ax: Axes | None, width: float = 5.8, height: float = 3.8) -> Canvas:
    """The caller's axes, or else a new figure of this size."""
    return several_panels(ax, count=1, columns=1, width=width, height=height)


def several_panels(
    ax: Axes | None, count: int, columns: int, width: float, height: float, advice: str = ""
) -> Canvas:
    """So many panels, row by row, in a figure of this size.

    The caller's axes can hold only one. `advice` tells the caller how to ask for only one.
    """
    if ax is None:
        figure = new_figure(width, height)
        rows = math.ceil(count / columns)
        panels = [tidy(figure.add_subplot(rows, columns, k + 1)) for k in range(count)]
        return Canvas(panels, borrowed=False)
    if not isinstance(ax, Axes):
        raise InputError(f"ax takes one set of Matplotlib's axes, not a {type(ax).__name__}.")
    if count > 1:
        raise InputError(f"ax= is for a plot of one panel, and this has {count}. {advice}".strip())
    return Canvas([ax], borrowed=True)


def titled_panels(ax: Axes | None, titles: Sequence[str], advice: str = "") -> Canvas:
    """A small panel for each title, in a grid that is about square."""
    count = len(titles)
    columns = _columns(count)
    rows = math.ceil(count / columns)
    width, height = _panel_size(count)
    canvas = several_panels(ax, count, columns, width * columns, height * rows + MARGIN, advice)
    for panel, title in zip(canvas.panels, titles, strict=True):
        small(panel)
        # A fixed y spares Matplotlib a search for one, which is slow with many panels.
        panel.set_title(label(title, int(_TITLE_LETTERS_PER_INCH * width)), fontsize=10, y=1)
    return canvas


def _columns(count: int) -> int:
    most = 4 if count <= 24 else 6
    return min(math.ceil(math.sqrt(count)), most)


def _panel_size(count: int) -> tuple[float, float]:
    if count == 1:
        return 5.8, 3.0
    if count <= 9:
        return 2.9, 2.0
    return 2.3, 1.6
