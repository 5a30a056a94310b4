"""The forecast plot: the response so far, and then what `predict` says of some later rows.

The band is for a new row's response, at each time by itself. Where the later rows have responses
they are drawn over it, and it should hold its share of them. Each series has a panel.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent.choices import Groups
from bayes_linear.inputs.formula.spec import OFFSETS
from bayes_linear.plots.drawing.axes import date_ticks, name_axis, whole_ticks
from bayes_linear.plots.drawing.canvas import Canvas, one_panel, titled_panels
from bayes_linear.plots.drawing.figures import BLUE, GREY, INK, ORANGE
from bayes_linear.plots.drawing.marks import draw_rows
from bayes_linear.plots.drawing.text import label, percent
from bayes_linear.plots.predictions.conditional import with_centre
from bayes_linear.plots.selection.response import centre_name, is_survival, mean_name
from bayes_linear.plots.selection.timelines import Timeline, Timelines
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails
from bayes_linear.posterior.predict.prediction import predict

# What there is room for.
_MOST_PANELS = 12
_MOST_TIMES = 2000  # of one series' history
_FEW_TIMES = 30  # A history with fewer has a dot at each.


def forecast(
    fitted: FittedModel,
    ax: Axes | None,
    *,
    over: Any = None,
    variable: str | None = None,
    by: str | list[str] | None = None,
    interval: float = 0.9,
    scale: str = "model",
    groups: Groups = "include",
) -> Figure:
    """`over` has the rows to forecast. `interval`, `scale` and `groups` are as for `predict`.

    `variable` is the column of time, and `by` has the columns that tell the series apart. Both are
    by default found from the model.
    """
    tails(interval)
    _require_suitable(fitted)
    if over is None:
        raise InputError(
            'Pass the rows to forecast, as in plot("forecast", over=future). They need the '
            "columns that predict() reads."
        )
    fitted = fitted.on_scale(scale)
    timelines = Timelines.of(fitted, over, variable, by)
    predicted = predict(fitted, over, {}, interval, "outcome", groups)
    if predicted["lower"].isna().all():
        raise InputError("No row of over= can be predicted. Fill in its missing predictors.")

    series = timelines.first(_MOST_PANELS)
    if timelines.by:
        titles = [one.name for one in series]
        canvas = titled_panels(ax, titles, advice="Pass the rows of one series as over=.")
    else:
        canvas = one_panel(ax, 6.4, 3.8)
    for panel, one in zip(canvas.panels, series, strict=True):
        _draw_history(canvas, panel, timelines, one, joined=not fitted.support.labelled)
        _draw_forecast(canvas, panel, timelines, one, predicted, _band_name(fitted, interval))
        _name_axes(panel, fitted, timelines, small=len(series) > 1)
    if len(series) < timelines.count:
        canvas.note(f"The first {len(series)} of {timelines.count:,} series in the rows given.")
    canvas.note(timelines.note)
    return canvas.finish()


def _require_suitable(fitted: FittedModel) -> None:
    if is_survival(fitted):
        raise InputError('A time to an event has no history to go on from. Use "survival".')
    if fitted.levels or fitted.design.spec.lower_end:
        raise InputError(
            "The forecast plot needs a response that is one number in each row. Use predict(), "
            'or the "curve" along the time.'
        )
    for role in OFFSETS:
        if role in fitted.design.spec.arrays:
            raise InputError(
                f"The model was given its {role} as an array, so it has none for later rows. Put "
                f'them in a column of the table, and build the model with {role}="name".'
            )


def _band_name(fitted: FittedModel, interval: float) -> str:
    if fitted.probability:
        return f"{percent(interval)} for the probability"
    centre = centre_name(fitted)  # A quantile says nothing of a new row.
    return f"{percent(interval)} for {'a new row' if centre == 'mean' else f'the {centre}'}"


def _draw_history(
    canvas: Canvas, ax: Axes, timelines: Timelines, series: Timeline, *, joined: bool
) -> None:
    """A line, or points if it is not to be `joined` or has several rows at a time."""
    past = series.past
    if past.empty:
        canvas.note("A series that is new has no history.")
        return
    times = past["time"].unique()
    if len(times) > _MOST_TIMES:
        past = past[past["time"] >= times[-_MOST_TIMES]]
        canvas.note(f"The history is cut to its last {_MOST_TIMES:,} times.")
    x, y = _positions(timelines, past["time"]), past["response"].to_numpy()
    if joined and past["time"].is_unique:
        marker = "." if len(x) < _FEW_TIMES else ""
        (canvas.legend["history"],) = ax.plot(x, y, color=INK, lw=1, marker=marker)
    else:
        canvas.legend["history"] = draw_rows(ax, x, y)
    canvas.legend["history"].set_gid("history")
    ax.axvline(x[-1], color=GREY, lw=0.8, ls=":", zorder=1, gid="present")


def _draw_forecast(
    canvas: Canvas,
    ax: Axes,
    timelines: Timelines,
    series: Timeline,
    predicted: pd.DataFrame,
    band_name: str,
) -> None:
    future = series.future
    predicted = with_centre(predicted.iloc[future.index])
    if not predicted["centre"].equals(predicted["mean"]):
        canvas.note("Where the forecast's tail is too heavy for a mean, the line is its median.")
    figures = predicted[["centre", "lower", "upper"]].set_axis(future["time"]).dropna()
    at_each_time = figures[~figures.index.duplicated()]
    if not np.allclose(figures, at_each_time.loc[figures.index], rtol=1e-6, atol=0):
        raise InputError(
            f"over= has rows with the same {timelines.time.name} and different forecasts, so "
            "they make no one line. Name the column that tells them apart with by=, or pass one "
            "row for each time."
        )
    x = _positions(timelines, at_each_time.index)
    centre, lower, upper = at_each_time.to_numpy().T
    (canvas.legend["forecast"],) = ax.plot(x, centre, color=BLUE, gid="forecast")
    style: dict[str, Any] = {"color": BLUE, "alpha": 0.22, "gid": "band"}
    if len(x) == 1:  # where a line and a band would have no width
        canvas.legend["forecast"].set(marker="o")
        canvas.legend[band_name] = ax.vlines(x, lower, upper, lw=7, **style)
    else:
        canvas.legend[band_name] = ax.fill_between(x, lower, upper, lw=0, **style)

    seen = future[np.isfinite(future["response"])]
    if len(seen):
        x = _positions(timelines, seen["time"])
        dots = ax.scatter(x, seen["response"], 12, ORANGE, lw=0, zorder=3, gid="observed")
        canvas.legend["what happened"] = dots


def _positions(timelines: Timelines, times: Any) -> Any:
    """Dates are Matplotlib's own, so that the caller can add to the axes by date."""
    x, scale = np.asarray(times, float), timelines.scale
    return date2num(scale.dates(x)) if scale and scale.dated else x


def _name_axes(ax: Axes, fitted: FittedModel, timelines: Timelines, *, small: bool) -> None:
    scale = timelines.scale
    size = 8 if small else None
    if scale and scale.dated:
        date_ticks(ax.xaxis)
        scale = None
    else:
        whole_ticks(ax.xaxis, timelines.future["time"])
    name_axis(ax.xaxis, timelines.time.name, scale, np.array(ax.get_xlim()), size)
    ax.set_ylabel(label(mean_name(fitted), 22 if small else 40), fontsize=size)
