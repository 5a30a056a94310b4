"""The decision boundary: where a model changes its answer, in the plane of two columns.

The model is asked about every point of a square grid. That gives a `margin`: a surface that is
positive where the answer is the event and negative elsewhere, such as the log odds less those of
the threshold. The boundary is its contour at 0.

A Bayesian fit also has a lower and an upper margin, from the ends of the probability's interval.
The band is where the first is below 0 and the second above, so that the answer is in doubt.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import cycle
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
from bayes_linear.plots.classification.points import complete_rows, draw_classes, require_columns
from bayes_linear.plots.drawing.figures import INK, PALETTE
from bayes_linear.plots.drawing.text import percent
from bayes_linear.plots.selection.predictors import typical_value

# Points along each side of the grid. A fit needs quantiles of all its draws at every point, so it
# is asked on the coarse grid, and its margins are interpolated to the fine one.
_FINE = 201
_COARSE = 41

_COLOURS = (INK, *PALETTE[2:])  # The palette's first two are the classes'.


@dataclass(frozen=True, eq=False)
class _Plane:
    """The rectangle that the columns `x` and `y` of the `data` span."""

    data: pd.DataFrame
    x: Hashable
    y: Hashable

    def mesh(self, side: int = _FINE) -> tuple[Array, ...]:
        """The two coordinates, each (side, side). They go no further than the data, for splines."""
        axes = []
        for name in (self.x, self.y):
            column = self.data[name]
            if column.nunique() < 2:
                raise InputError(f"The column {name!r} is constant. Choose one that varies.")
            axes.append(np.linspace(float(column.min()), float(column.max()), side))
        return tuple(np.meshgrid(*axes))

    def rows(self, columns: list[Any], side: int = _FINE) -> pd.DataFrame:
        """A row of these columns for each point of the mesh. The others are at typical values."""
        require_columns(self.data, columns)
        if self.x not in columns and self.y not in columns:
            raise InputError(
                f"The model uses neither {self.x!r} nor {self.y!r}. Choose from {columns}."
            )
        x, y = self.mesh(side)
        moving = {self.x: x.ravel(), self.y: y.ravel()}
        held = {name: typical_value(self.data[name]) for name in columns if name not in moving}
        values = moving | held
        return pd.DataFrame({name: values[name] for name in columns})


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
    """Draw where a model changes its answer, over the `jitter` plot of two columns.

    The model's other columns are held at their median or commonest value.

    Args:
        model: A logistic fit, a fitted classifier, or a function from a frame to True for the
            event. Or `{name: model}`, for several.
        data: A pandas frame with the model's columns.
        x: The column along the horizontal axis.
        y: The column along the vertical axis.
        label: The column of the two classes, which colours the points.
        event: The class that `threshold` is about. By default it is 1, True, or the later. A fit
            keeps its own.
        threshold: The probability of the event at which the line is drawn.
        interval: A fit gets a band, where this credible interval of the probability holds the
            threshold. None leaves it out.
        ax: Matplotlib axes to draw on. By default there is a new figure.

    Example:
        >>> cancer, pair = bl.datasets.load("breast_cancer"), ["clump_thickness", "size_uniformity"]
        >>> fit = bl.logistic(cancer[pair], cancer["diagnosis"]).sample(seed=1)
        >>> figure = bl.plots.decision_boundary(fit, cancer, *pair, "diagnosis")
    """
    if not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise InputError(f"threshold must be a probability between 0 and 1, not {threshold!r}.")
    if x == y:
        raise InputError(f"x and y are both {x!r}. Choose two different columns.")
    data = complete_rows(data, x, y, label)
    if label is not None:
        _, event = read_labels(data[label], event)
    plane = _Plane(data, x, y)
    canvas = draw_classes(ax, data, x, y, label, event)
    ax = canvas.ax
    # Contours would pull the axes in to the data's very range, and cut the outermost points.
    ax.use_sticky_edges = False

    models = model if isinstance(model, Mapping) else {"boundary": model}
    for (key, rule), colour in zip(models.items(), cycle(_COLOURS)):
        doubt = None
        if hasattr(rule, "variables"):
            margin, doubt = _margins_of_fit(rule, plane, threshold, interval)
        elif callable(rule):
            margin = _margin_of_function(rule, plane, label)
        else:
            margin = _margin_of_classifier(rule, plane, label, event, threshold)

        name = f"{key} (model)" if str(key) in canvas.legend else str(key)  # A class has that name.
        if margin.min() < 0 < margin.max():
            ax.contour(*plane.mesh(), margin, [0], colors=colour, linewidths=1.8, gid="boundary")
            canvas.legend[name] = Line2D([], [], color=colour)
        else:
            canvas.legend[f"{name} (not in view)"] = Line2D([], [], color=colour)
        if interval is not None and doubt is not None and doubt.max() > 0:
            style: dict[str, Any] = {"colors": [colour], "alpha": 0.18, "zorder": 0, "gid": "band"}
            ax.contourf(*plane.mesh(), doubt, [0, doubt.max()], **style)
            whose = f"{name}: " if len(models) > 1 else ""
            canvas.legend[f"{whose}{percent(interval)} interval"] = Patch(color=colour, alpha=0.18)
    return canvas.finish()


def _margins_of_fit(
    fit: Any, plane: _Plane, threshold: float, interval: float | None
) -> tuple[Array, Array | None]:
    """The margin of the mean probability, and a surface that is positive just within the band."""
    if fit.model.event is None:
        raise InputError("This fit does not predict probabilities. Use one from bl.logistic.")
    predicted = fit.predict(plane.rows(list(fit.variables), _COARSE), interval=interval)

    def margin(column: str) -> Array:
        # Log odds are nearly linear between grid points, so even a thin band interpolates well.
        coarse = _log_odds_above(predicted[column], threshold).reshape(_COARSE, _COARSE)
        return zoom(coarse, _FINE / _COARSE, order=1, mode="nearest")

    if interval is None:
        return margin("mean"), None
    return margin("mean"), np.minimum(margin("upper"), -margin("lower"))


def _margin_of_function(rule: Any, plane: _Plane, label: Hashable) -> Array:
    answers = np.asarray(rule(plane.rows(_columns_read(rule, plane, label))))
    if answers.dtype != bool or answers.shape != (_FINE**2,):
        raise InputError("A function used as a model must return True or False for each row.")
    return np.where(answers, 0.5, -0.5).reshape(_FINE, _FINE)


def _margin_of_classifier(
    classifier: Any, plane: _Plane, label: Hashable, event: Hashable, threshold: float
) -> Array:
    """For anything with the methods of a fitted classifier of scikit-learn."""
    classes = list(getattr(classifier, "classes_", []))
    if len(classes) != 2:
        raise InputError("model must be a logistic fit, or a classifier fitted to two classes.")
    columns = _columns_read(classifier, plane, label)
    if len(columns) != classifier.n_features_in_:
        raise InputError(
            f"The classifier takes {classifier.n_features_in_} unnamed columns, and data has "
            f"{columns} besides the label. Pass just its columns, in order, or fit it on a "
            "DataFrame."
        )
    frame = plane.rows(columns)
    rows = frame if hasattr(classifier, "feature_names_in_") else frame.to_numpy()

    if not hasattr(classifier, "predict_proba"):
        if threshold != 0.5:
            name = type(classifier).__name__
            raise InputError(f"{name} gives no probabilities. Leave threshold out.")
        return classifier.decision_function(rows).reshape(_FINE, _FINE)
    if threshold == 0.5:  # Either class gives the same line, so the labels need not be the model's.
        event_column = 1
    else:
        is_event, _ = read_labels(classes, event)
        event_column = int(is_event.argmax())
    probability = classifier.predict_proba(rows)[:, event_column]
    return _log_odds_above(probability, threshold).reshape(_FINE, _FINE)


def _columns_read(rule: Any, plane: _Plane, label: Hashable) -> list[Any]:
    """Those that the rule names, or else all but the label."""
    if hasattr(rule, "feature_names_in_"):
        return list(rule.feature_names_in_)
    return [name for name in plane.data.columns if name != label]


def _log_odds_above(probability: ArrayLike, threshold: float) -> Array:
    """A probability of exactly 0 or 1 is moved just inside, so that the result is finite."""
    return logit(np.clip(np.asarray(probability), 1e-300, 1 - 1e-16)) - logit(threshold)
