"""Plots for classification. Each returns a Matplotlib figure, and draws on `ax` if given one."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import zoom
from scipy.special import logit

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, warn
from bayes_linear.figures import BLUE, GREY, INK, ORANGE, PALETTE, figure_and_axes, literal
from bayes_linear.metrics.labels import read_labels, read_scores
from bayes_linear.metrics.rates import tabulate, threshold_counts

__all__ = ["decision_boundary", "jitter", "precision_recall"]

type Legend = list[tuple[Artist, str]]

# Points along each side of the grid. A fit needs quantiles over all its draws at every point.
_FINE, _COARSE = 201, 41


def jitter(
    data: pd.DataFrame,
    x: Hashable,
    y: Hashable,
    label: Hashable = None,
    *,
    event: Hashable = None,
    amount: float = 0.3,
    seed: int | None = 0,
    ax: Axes | None = None,
) -> Figure:
    """Scatter the columns `x` and `y`, coloured by the two classes in the column `label`.

    A column of whole numbers is moved at random by up to `amount`, so that equal rows all show.
    """
    if not (isinstance(amount, Real) and 0 <= amount < np.inf):
        raise InputError(f"amount must be a number, 0 or more, not {amount!r}.")
    data = _complete_rows(data, x, y, label)
    figure, ax = figure_and_axes(ax, 6.0, 4.2)
    _add_legend(ax, _scatter(ax, data, x, y, label, event, amount, seed))
    return figure


def decision_boundary(
    model: Any,
    data: pd.DataFrame,
    x: Hashable,
    y: Hashable,
    label: Hashable = None,
    *,
    event: Hashable = None,
    threshold: float = 0.5,
    interval: float | None = 0.9,
    ax: Axes | None = None,
) -> Figure:
    """Draw where a model changes its answer, over the `jitter` plot of `data`.

    `model` is a logistic fit, a fitted classifier, a function from a frame to True for the event,
    or `{name: model}` for several. Its other columns are held at their median or commonest value.
    `threshold` is a probability of the event. A fit also gets a band, where the credible `interval`
    of that probability holds the threshold.
    """
    if not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise InputError(f"threshold must be a probability between 0 and 1, not {threshold!r}.")
    if x == y:
        raise InputError(f"x and y are both {x!r}. Choose two different columns.")
    data = _complete_rows(data, x, y, label)
    if label is not None:
        _, event = read_labels(data[label], event)
    figure, ax = figure_and_axes(ax, 6.8, 4.2)
    legend = _scatter(ax, data, x, y, label, event, amount=0.3, seed=0)
    # Contours would pull the axes in to the data's very range, and cut the outermost points.
    ax.use_sticky_edges = False
    models = model if isinstance(model, Mapping) else {"boundary": model}
    colours = (INK, *PALETTE[2:])
    for position, (name, each) in enumerate(models.items()):
        colour = colours[position % len(colours)]
        if hasattr(each, "variables"):
            margin, doubt = _fit_margins(each, data, x, y, threshold, interval)
        else:
            margin, doubt = _classifier_margin(each, data, x, y, label, event, threshold), None
        crosses = margin.min() < 0 < margin.max()
        if crosses:
            ax.contour(*_mesh(data, x, y), margin, [0], colors=colour, linewidths=1.8)
        legend.append(
            (Line2D([], [], color=colour), f"{name}{'' if crosses else ' (not in view)'}")
        )
        if interval is not None and doubt is not None and doubt.max() > 0:
            levels = [0, doubt.max()]
            ax.contourf(*_mesh(data, x, y), doubt, levels, colors=[colour], alpha=0.18, zorder=0)
            legend.append((Patch(color=colour, alpha=0.18), f"{100 * interval:g}% interval"))
    _add_legend(ax, legend)
    return figure


def precision_recall(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    event: Hashable = None,
    threshold: float | None = None,
    interval: float = 0.9,
    ax: Axes | None = None,
) -> Figure:
    """Precision and recall against the threshold, with credible bands; `threshold` is marked."""
    _, event = read_labels(y, event)
    thresholds, tp, fp = threshold_counts(*read_scores(y, scores, event))
    # More steps than this cannot be seen, and their intervals are slow to compute.
    steps = _visible(-thresholds, 2000)
    curve = tabulate(thresholds[steps], tp[steps], fp[steps], interval)
    figure, ax = figure_and_axes(ax, 6.8, 3.6)
    legend: Legend = []
    for name, colour in (("precision", BLUE), ("recall", ORANGE)):
        # A threshold between two scores acts as the higher of them does: hence "pre".
        (line,) = ax.step(curve["threshold"], curve[name], where="pre", color=colour)
        band = curve[f"{name}_lower"], curve[f"{name}_upper"]
        ax.fill_between(curve["threshold"], *band, step="pre", color=colour, alpha=0.18, lw=0)
        legend.append((line, name))
    legend.append((Patch(color=GREY, alpha=0.3), f"{100 * interval:g}% interval"))
    if threshold is not None:
        legend.append((ax.axvline(threshold, color=INK, ls="--", lw=1), f"at {threshold:.3g}"))
    ax.set(xlabel="threshold", ylim=(0, 1.02))
    ax.set_ylabel(literal(f"rate for the event {event}"))
    _add_legend(ax, legend)
    return figure


def _visible(thresholds: Array, most: int) -> NDArray[np.intp]:
    """Positions of the rising steps to draw: spread evenly by rank, and also along the axis."""
    by_rank = np.linspace(0, len(thresholds) - 1, most).round().astype(int)
    by_value = thresholds.searchsorted(np.linspace(thresholds[0], thresholds[-1], most))
    return np.union1d(by_rank, by_value)


def _complete_rows(data: pd.DataFrame, x: Hashable, y: Hashable, label: Hashable) -> pd.DataFrame:
    if not isinstance(data, pd.DataFrame):
        raise InputError(f"data must be a pandas DataFrame, not {type(data).__name__}.")
    used = [x, y] if label is None else [x, y, label]
    _require_columns(data, used)
    for name in (x, y):
        if not pd.api.types.is_numeric_dtype(data[name]) or np.isinf(data[name]).any():
            raise InputError(f"The column {name!r} must hold finite numbers to go on an axis.")
    complete = data.dropna(subset=used)
    if complete.empty:
        raise InputError(f"No row has values for all of {used}.")
    if len(complete) < len(data):
        warn(f"Rows with missing values are not drawn: {len(data) - len(complete)} of {len(data)}.")
    return complete


def _require_columns(data: pd.DataFrame, names: list[Any]) -> None:
    for name in names:
        if not isinstance(name, Hashable):
            raise InputError(f"Pass the name of a column, not a {type(name).__name__}.")
        if list(data.columns).count(name) != 1:
            raise InputError(f"data needs one column named {name!r}. It has {list(data.columns)}.")


def _scatter(
    ax: Axes,
    data: pd.DataFrame,
    x: Hashable,
    y: Hashable,
    label: Hashable,
    event: Hashable,
    amount: float,
    seed: int | None,
) -> Legend:
    rng = np.random.default_rng(seed)
    points = np.array(data[[x, y]], dtype=float)
    for column, axis, name in zip(points.T, (ax.xaxis, ax.yaxis), (x, y), strict=True):
        axis.set_label_text(literal(name))
        if (column == column.round()).all():
            column += rng.uniform(-amount, amount, len(column))
            axis.set_major_locator(MaxNLocator(nbins="auto", steps=[1, 2, 5, 10], integer=True))
    style: dict[str, Any] = {"s": 14, "alpha": 0.55, "linewidths": 0}
    if label is None:
        ax.scatter(*points.T, color=BLUE, **style)
        return []
    is_event, _ = read_labels(data[label], event)
    return [
        (ax.scatter(*points[rows].T, color=colour, marker=marker, **style), str(names.iloc[0]))
        for rows, colour, marker in ((~is_event, BLUE, "o"), (is_event, ORANGE, "^"))
        if len(names := data[label][rows])
    ]


def _add_legend(ax: Axes, legend: Legend) -> None:
    if legend:
        handles, names = [handle for handle, _ in legend], [literal(name) for _, name in legend]
        ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _mesh(data: pd.DataFrame, x: Hashable, y: Hashable, side: int = _FINE) -> tuple[Array, ...]:
    """Coordinates (side, side) over the data's range and no further, as splines require."""
    for name in (x, y):
        if data[name].nunique() < 2:
            raise InputError(f"The column {name!r} is constant. Choose one that varies.")
    spans = (np.linspace(float(data[name].min()), float(data[name].max()), side) for name in (x, y))
    return tuple(np.meshgrid(*spans))


def _grid(
    data: pd.DataFrame, columns: list[Any], x: Hashable, y: Hashable, side: int
) -> pd.DataFrame:
    """`side`² rows of `columns`, in which only `x` and `y` vary."""
    _require_columns(data, columns)
    if x not in columns and y not in columns:
        raise InputError(f"The model uses neither {x!r} nor {y!r}. Choose from {columns}.")
    moving = dict(zip((x, y), (side.ravel() for side in _mesh(data, x, y, side)), strict=True))
    held = {name: moving[name] if name in moving else _typical(data[name]) for name in columns}
    return pd.DataFrame(held)


def _typical(column: pd.Series) -> Any:
    """A value that occurs in the column, since a number may stand for a category."""
    values = column.dropna()
    if values.empty:
        return np.nan
    if pd.api.types.is_any_real_numeric_dtype(values):
        return values.quantile(0.5, interpolation="lower")
    return values.mode().iloc[0]


def _fit_margins(
    fit: Any, data: pd.DataFrame, x: Hashable, y: Hashable, threshold: float, interval: float | None
) -> tuple[Array, Array | None]:
    """Two surfaces on the mesh: one is 0 on the boundary, the other positive inside the band."""
    if fit.model.event is None:
        raise InputError("This fit does not predict probabilities. Use one from bl.logistic.")
    predicted = fit.predict(_grid(data, list(fit.variables), x, y, _COARSE), interval=interval)

    def surface(column: str) -> Array:
        # Log odds are nearly flat between grid points, so even a very thin band interpolates well.
        coarse = _log_odds_above(predicted[column], threshold).reshape(_COARSE, _COARSE)
        return zoom(coarse, _FINE / _COARSE, order=1, mode="nearest")

    doubt = None if interval is None else np.minimum(surface("upper"), -surface("lower"))
    return surface("mean"), doubt


def _classifier_margin(
    model: Any,
    data: pd.DataFrame,
    x: Hashable,
    y: Hashable,
    label: Hashable,
    event: Hashable,
    threshold: float,
) -> Array:
    """A surface on the mesh that is 0 on the boundary."""
    columns = list(getattr(model, "feature_names_in_", [n for n in data.columns if n != label]))
    if callable(model):
        answers = np.asarray(model(_grid(data, columns, x, y, _FINE)))
        if answers.dtype != bool or answers.shape != (_FINE**2,):
            raise InputError("A function used as a model must return True or False for each row.")
        return answers.reshape(_FINE, _FINE) - 0.5
    classes = list(getattr(model, "classes_", []))
    if len(classes) != 2:
        raise InputError("model must be a logistic fit, or a classifier fitted to two classes.")
    if len(columns) != model.n_features_in_:
        raise InputError(
            f"The classifier takes {model.n_features_in_} unnamed columns, and data has {columns} "
            "besides the label. Pass just its columns, in order, or fit it on a DataFrame."
        )
    grid = _grid(data, columns, x, y, _FINE)
    rows = grid if hasattr(model, "feature_names_in_") else grid.to_numpy()
    if not hasattr(model, "predict_proba"):
        if threshold != 0.5:
            raise InputError(f"{type(model).__name__} gives no probabilities. Leave threshold out.")
        return model.decision_function(rows).reshape(_FINE, _FINE)
    # At one half both classes give the same line, so the plot's labels need not be the model's.
    column = 1 if threshold == 0.5 else read_labels(classes, event)[0].argmax()
    probability = model.predict_proba(rows)[:, column]
    return _log_odds_above(probability, threshold).reshape(_FINE, _FINE)


def _log_odds_above(probability: ArrayLike, threshold: float) -> Array:
    return logit(np.clip(np.asarray(probability), 1e-300, 1 - 1e-16)) - logit(threshold)
