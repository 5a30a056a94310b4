"""A figure that pyplot does not hold, and the package's colours."""

import io
from typing import Any

import numpy as np
from matplotlib import colormaps, figure
from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
YELLOW = "#E69F00"
SKY = "#56B4E9"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, YELLOW, SKY)

INK = "#222222"  # the data
SLATE = "#555555"  # text of the second rank
GREY = "#888888"  # lines of reference


class Figure(figure.Figure):
    """A figure that pyplot does not hold, so it is never left open and never shown twice."""

    def _repr_png_(self) -> bytes:
        # A notebook learns to show Matplotlib's own figures only once pyplot has drawn one.
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=self.dpi)
        return image.getvalue()


def new_figure(width: float = 6.0, height: float = 4.0) -> Figure:
    """An empty figure, sized in inches."""
    return Figure(figsize=(width, height), layout="constrained")


def tidy(ax: Axes) -> Axes:
    """Give axes the package's look."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_prop_cycle(color=PALETTE)
    return ax


def colours(count: int) -> list[Any]:
    """So many distinct colours: the palette's, or a ramp if it has too few."""
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    # The last tenth of the ramp is a yellow that is hard to see on white.
    return list(colormaps["viridis"](np.linspace(0, 0.9, count)))
