"""A plot as an image that lies within the page, so that the page loads nothing."""

import base64
import io
import warnings
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl

from bayes_linear.errors import FitWarning, InputError
from bayes_linear.plots.kinds import plot
from bayes_linear.posterior.fitted import FittedModel

_PIXELS_PER_INCH = 105  # on the page, where a plot's type is then about as large as a caption's
_RASTER_DPI = 144  # of clouds of points, which are kept as pixels


@dataclass(frozen=True)
class Picture:
    """A plot as a data URL with its width in pixels, or else the reason that it is `missing`."""

    source: str = ""
    width: int = 0
    missing: str = ""


def picture(fitted: FittedModel, kind: str, **options: Any) -> Picture:
    """The plot of that kind, as SVG. One fit always gives the same bytes."""
    try:
        # What a plot would warn of, the page's verdict tells.
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            figure = plot(fitted, kind, **options)
    except InputError as why:
        return Picture(missing=str(why))

    # Text is left for the browser to set, which has the scripts that Matplotlib's font lacks. The
    # salt fixes the ids of the image's parts, which are otherwise random.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": kind}
    image = io.BytesIO()
    with mpl.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        figure.savefig(image, format="svg", dpi=_RASTER_DPI, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return Picture(source, round(_PIXELS_PER_INCH * figure.get_figwidth()))
