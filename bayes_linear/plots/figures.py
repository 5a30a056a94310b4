"""What every plot shares: a figure outside pyplot, the palette, and text that stays text."""

import io

from matplotlib import figure
from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PURPLE, YELLOW, SKY = PALETTE = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
)
INK, GREY = "#222222", "#888888"


class Figure(figure.Figure):
    """A figure that pyplot does not hold, so it is never left open and never shown twice."""

    def _repr_png_(self) -> bytes:
        # A notebook learns to show Matplotlib's own figures only once pyplot has drawn one.
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=self.dpi)
        return image.getvalue()


def new_figure(width: float = 6.0, height: float = 4.0) -> Figure:
    """An empty figure, sized in inches. Add axes with `.subplots`, and pass each to `tidy`."""
    return Figure(figsize=(width, height), layout="constrained")


def figure_and_axes(
    ax: Axes | None, width: float = 6.0, height: float = 4.0
) -> tuple[figure.Figure, Axes]:
    """The caller's axes, in the caller's style, or else new ones; and the figure that has them."""
    if ax is None:
        ax = tidy(new_figure(width, height).subplots())
    return ax.figure.figure, ax


def tidy(ax: Axes) -> Axes:
    """Give axes the package's look."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_prop_cycle(color=PALETTE)
    return ax


def literal(text: object) -> str:
    """`text` escaped so that Matplotlib prints it as it is, and not "$x$" as a formula."""
    return str(text).replace("$", r"\$")
