"""Where a classifier changes its answer."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike
from scipy.ndimage import zoom
from scipy.special import logit

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.metrics.labels import read_labels
from bayes_linear.plots.figures import INK, PALETTE, figure_and_axes
from bayes_linear.plots.points import add_legend, complete_rows, require_columns, scatter

# Points along each side of the grid. A fit needs quantiles over all its draws at every point.
_FINE, _COARSE = 201, 41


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
    data = complete_rows(data, x, y, label)
    if label is not None:
        _, event = read_labels(data[label], event)
    figure, ax = figure_and_axes(ax, 6.8, 4.2)
    legend = scatter(ax, data, x, y, label, event, amount=0.3, seed=0)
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
    add_legend(ax, legend)
    return figure


def _mesh(data: pd.DataFrame, x: Hashable, y: Hashable, side: int = _FINE) -> tuple[Array, ...]:
    """ScaleCoordinates (side, side) over the data's range and no further, as splines require."""
    for name in (x, y):
        if data[name].nunique() < 2:
            raise InputError(f"The column {name!r} is constant. Choose one that varies.")
    spans = (np.linspace(float(data[name].min()), float(data[name].max()), side) for name in (x, y))
    return tuple(np.meshgrid(*spans))


def _grid(
    data: pd.DataFrame, columns: list[Any], x: Hashable, y: Hashable, side: int
) -> pd.DataFrame:
    """`side`² rows of `columns`, in which only `x` and `y` vary."""
    require_columns(data, columns)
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
