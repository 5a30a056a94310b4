"""Estimates one above another, each with its interval and its figures printed beside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayes_linear.arrays import Array
from bayes_linear.plots import canvas
from bayes_linear.plots.figures import BLUE, GREY, INK

MOST_LINES = 150
_DIGIT = 5.8  # points across, in the type that figures are printed in


def frame_for(given: canvas.Given, labels: Sequence[str]) -> tuple[canvas.Frame, Axes]:
    """Axes with a line for each label, the first at the top and at height 0."""
    names = [canvas.label(name, 44, 1) for name in labels]
    frame, ax = canvas.single(given, 4.6 + 0.065 * max(map(len, names)), 1.3 + 0.25 * len(names))
    ax.set_yticks(range(len(names)), names, fontsize=9)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    if given is None:  # the caller's axes keep their own ticks
        ax.locator_params(axis="x", nbins=5)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color="#EEEEEE")
    ax.set_axisbelow(True)
    return frame, ax


def draw(ax: Axes, figures: Array, at: Any = None, colour: Any = BLUE, **marks: Any) -> Any:
    """`figures` is (line, 3): the estimate and the interval's ends, which may be NaN."""
    at = np.arange(len(figures)) if at is None else at
    ax.hlines(at, figures[:, 1], figures[:, 2], colour, lw=1.4, gid="intervals")
    marks = {"s": 26, "color": colour, "zorder": 3, "gid": "estimates"} | marks
    return ax.scatter(figures[:, 0], at, **marks)


def complete(ax: Axes, figures: Array, name: str, null: float | None, *, ratios: bool) -> None:
    """Name the axis, mark the value of no effect, and print each line's figures."""
    if null is not None:
        ax.axvline(null, color=GREY, lw=0.8, zorder=1)
    if ratios := ratios and bool(np.nanmin(figures) > 0):
        canvas.ratio_axis(ax.xaxis)
    ax.set_xlabel(canvas.label(name + " (logarithmic axis)" * ratios, 45))
    texts = _printed(figures)
    reach = 8 + _DIGIT * max(len(estimate) for estimate, _ in texts)
    style: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
    style |= {"va": "center", "size": 9}
    for k, (estimate, interval) in enumerate(texts):
        ax.annotate(estimate, (1, k), (reach, 0), ha="right", color=INK, gid="printed", **style)
        ax.annotate(interval, (1, k), (reach + 6, 0), color="#555555", **style)


def _printed(figures: Array) -> list[tuple[str, str]]:
    """To the decimal that gives a typical interval's width two figures, or a narrow one's one."""
    with np.errstate(invalid="ignore"):  # exp(β) can overflow
        widths = figures[:, 2] - figures[:, 1]
    if not (real := np.isfinite(widths) & (widths > 0)).any():
        return [(f"{estimate:.3g}", "") for estimate in figures[:, 0]]
    usual, found = (
        min(np.median(widths[real]), np.median(np.abs(figures[real, 1:]).max(axis=1))),
        [],
    )
    for line, width, has in zip(figures, widths, real, strict=True):
        places = max(-int(np.floor(np.log10(min(usual / 10, width / 3 if has else usual)))), 0)
        form = ".3g" if places > 6 or np.nanmax(np.abs(line)) > 1e7 else f"z,.{places}f"
        estimate, lower, upper = (format(x, form).replace("-", "−") for x in line)
        found.append((estimate, f"({lower} to {upper})" * bool(has)))
    return found
