"""Labels, predictions and scores, checked and paired row by row."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.labels import choose_labels

type Flags = NDArray[np.bool_]


def read_labels(y: ArrayLike, event: Hashable, *, either: bool = False) -> tuple[Flags, Hashable]:
    """Which rows (n,) are the event, and its label. With `either`, any choice would do."""
    labels = _column(y, "y")
    event = _choose_event(_levels(labels), event, either)
    return _equals(labels, event), event


def read_scores(y: ArrayLike, scores: ArrayLike, event: Hashable) -> tuple[Flags, Array]:
    """Which rows (n,) are the event, and their finite scores (n,)."""
    actual, _ = read_labels(y, event)
    column = _beside(y, scores, "the scores").infer_objects()
    if not pd.api.types.is_numeric_dtype(column):
        raise InputError(
            f"The scores must be numbers, such as probabilities, not {column.tolist()[0]!r}."
        )
    values = column.to_numpy(dtype=float)
    if not np.isfinite(values).all():
        row = column.index[~np.isfinite(values)].tolist()[0]
        raise InputError(f"The score in row {row!r} is not finite. Drop or mend that row.")
    return actual, values


def read_predictions(
    y: ArrayLike,
    predicted: ArrayLike,
    threshold: float | None,
    event: Hashable,
    *,
    either: bool = False,
) -> tuple[Flags, Flags]:
    """Which rows (n,) are the event, and which (n,) were classed as it.

    With `either`, only their agreement matters, so predicted labels need no event.
    """
    if threshold is not None:
        if not isinstance(threshold, Real) or np.isnan(threshold):
            raise InputError(f"threshold must be a number, not {threshold!r}.")
        actual, scores = read_scores(y, predicted, event)
        return actual, scores >= threshold

    labels, guesses = _column(y, "y"), _beside(y, predicted, "the predictions")
    if _is_boolean(guesses) and not _is_boolean(labels):
        return read_labels(y, event)[0], guesses.to_numpy(dtype=bool)
    levels = _levels(labels)
    strangers = [label for label in guesses.unique().tolist() if label not in levels]
    # A few rows may all be of one class; the predictions can then name the other.
    if len(levels) == 1 and len(strangers) == 1 and _alike(levels[0], strangers[0]):
        levels = sorted([*levels, strangers.pop()])
    if strangers:
        raise InputError(
            f"The predictions hold {strangers[:3]}, but the labels in y are {levels}. Use the same "
            "labels, or pass threshold= if these are scores."
        )
    event = _choose_event(levels, event, either)
    return _equals(labels, event), _equals(guesses, event)


def _column(values: Any, name: str) -> pd.Series:
    if np.ndim(values) != 1:
        raise InputError(
            f"Expected one value a row for {name}, but got shape {np.shape(values)}. Pass one "
            'column, such as fit.predict(data)["mean"] or predict_proba(X)[:, 1].'
        )
    column = pd.Series(values)
    if column.empty:
        raise InputError(f"There are no rows in {name}.")
    if (missing := column.isna()).any():
        raise InputError(
            f"Values are missing (NaN) in {name}: {missing.sum()} of {len(column)}, first in row "
            f"{column.index[missing].tolist()[0]!r}. Drop those rows from both arguments."
        )
    return column


def _beside(y: Any, values: Any, name: str) -> pd.Series:
    column = _column(values, name)
    if len(column) != len(y):
        raise InputError(f"y has {len(y)} rows and {name} have {len(column)}. Pass the same rows.")
    if isinstance(y, pd.Series) and isinstance(values, pd.Series):  # noqa: SIM102
        if not y.index.equals(values.index):
            raise InputError(
                f"y and {name} have different indexes, so their rows may not match. Align them "
                "with .loc, or pass .to_numpy() to pair them by position."
            )
    return column


def _levels(labels: pd.Series) -> list[Any]:
    """The one or two labels, in sorted or categorical order."""
    if isinstance(labels.dtype, pd.CategoricalDtype):
        if len(labels.cat.categories) > 2:
            labels = labels.cat.remove_unused_categories()
        levels = labels.cat.categories.tolist()
    else:
        try:
            levels = sorted(labels.unique().tolist())
        except TypeError as error:
            raise InputError("y mixes text and numbers. Use labels of one type.") from error
    if len(levels) > 2:
        raise InputError(
            f"y must hold two labels, but has {len(levels)}, starting {levels[:5]}. The true "
            "labels come first, then the predictions or scores."
        )
    return levels


def _choose_event(levels: list[Any], event: Hashable, either: bool) -> Hashable:
    """The same choice that a logistic model makes, so that its probabilities line up."""
    if either and event is None and set(levels) == {1, 2}:
        return 2
    return choose_labels("y", tuple(levels), event)[1]


def _alike(label: Any, other: Any) -> bool:
    """Whether `other` could be the second label: text beside text, a whole number beside one."""
    if isinstance(label, Real):
        return isinstance(other, Real | np.bool_) and float(other).is_integer()
    return isinstance(other, type(label))


def _is_boolean(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column.unique().tolist()) == "boolean"


def _equals(labels: pd.Series, event: Hashable) -> Flags:
    codes, levels = pd.factorize(labels)
    return np.array([level == event for level in levels.tolist()])[codes]
