"""What the classifiers share: two labels, checked input, and a score whose sign is the answer."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_linear.arrays import Array
from bayes_linear.docstrings import arguments, help_from
from bayes_linear.errors import InputError

type ClassPrior = Mapping[Hashable, float] | Sequence[float] | None

CLASSIFYING = arguments("""
    X: A frame or an array of numbers, (n, d).
    class_prior: `{label: probability}`, or a pair in the labels' sorted order. By default it
        is their shares in the training rows.
""") | {
    "fitted_rule": (
        '>>> X, y = [[1], [2], [3], [4], [5], [6]], ["a", "a", "a", "b", "b", "b"]\n'
        ">>> rule = bl.classifiers.GaussianBayes().fit(X, y)"
    )
}


@help_from(CLASSIFYING)
class BinaryClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A subclass learns from rows labelled 0 and 1, and gives positive scores to class 1."""

    @abstractmethod
    def _learn(self, X: Array, y: NDArray[np.intp]) -> None: ...

    @abstractmethod
    def _decide(self, X: Array) -> Array: ...

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from labelled rows, and return the classifier.

        Args:
            $X
            y: Each row's label, (n,). Any two labels will do.

        Example:
            $fitted_rule
            >>> rule.classes_.tolist()
            ['a', 'b']
        """
        require_same_rows(X, y)
        if y is not None and pd.isna(np.asarray(y, dtype=object)).any():
            raise InputError("y has missing labels (NaN). Drop those rows from X and y.")
        with as_input_error():
            rows, labels = validate_data(self, X, y, **self._accepted(X))
        self.classes_, codes = two_classes(labels)
        self._learn(rows, codes)
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """A score for each row, (n,), which is positive for `classes_[1]`.

        Args:
            $X

        Example:
            $fitted_rule
            >>> rule.decision_function([[2], [5]]).round(1)
            array([-4.5,  4.5])
        """
        check_is_fitted(self)
        with as_input_error():
            rows = validate_data(self, X, reset=False, **self._accepted(X))
        return self._decide(rows)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The label of each row, (n,).

        Args:
            $X

        Example:
            $fitted_rule
            >>> rule.predict([[2], [5]]).tolist()
            ['a', 'b']
        """
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    def _accepted(self, X: ArrayLike) -> dict[str, Any]:
        """Arguments for scikit-learn's validation, once what it would not name is ruled out."""
        if isinstance(X, pd.DataFrame):
            for problem, columns in (
                ("are not numbers", X.select_dtypes(["string", "datetime", "datetimetz"]).columns),
                ("have missing values (NaN)", X.columns[X.isna().any()]),
            ):
                if len(columns):
                    raise InputError(
                        f"The columns {list(columns)} {problem}. Replace those values with "
                        "numbers, or leave them out."
                    )
        return {"dtype": np.float64, "accept_sparse": get_tags(self).input_tags.sparse and "csr"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@help_from(CLASSIFYING)
class BayesRule(BinaryClassifier):
    """A classifier whose score is the log odds of `classes_[1]`."""

    class_prior: ClassPrior

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each row's probability of each class, (n, 2), in the order of `classes_`.

        Args:
            $X

        Example:
            $fitted_rule
            >>> rule.predict_proba([[3], [4]]).round(2)
            array([[0.82, 0.18],
                   [0.18, 0.82]])
        """
        log_odds = self.decision_function(X)
        return expit(np.column_stack([-log_odds, log_odds]))

    def _class_prior(self, counts: NDArray[np.intp]) -> Array:
        """The probabilities (2,) of `classes_`: those asked for, or else the shares of `counts`."""
        given: Any = self.class_prior
        if given is None:
            return counts / counts.sum()
        labels = self.classes_.tolist()
        if isinstance(given, Mapping | pd.Series):
            given = [given.get(label) for label in labels] if len(given) == 2 else []
        prior = numbers(given, "class_prior")
        if prior.shape != (2,) or not (prior > 0).all() or not np.isclose(prior.sum(), 1):
            raise InputError(
                f"class_prior must give {labels[0]!r} and {labels[1]!r} positive probabilities "
                f"that sum to 1, not {self.class_prior!r}."
            )
        return prior


def numbers(value: Any, name: str) -> Array:
    """A setting as an array of floats."""
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers in a regular shape, not {value!r}.") from error


def is_finite_number(value: object) -> bool:
    return isinstance(value, Real) and bool(np.isfinite(float(value)))


def require_same_rows(X: object, y: object) -> None:
    if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series) and not X.index.equals(y.index):
        raise InputError(
            "X and y have different indexes, so their rows may not match. Align them, as with "
            "y.loc[X.index], or pass y.to_numpy() to pair them by position."
        )


def two_classes(y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    try:
        classes, codes = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise InputError("y mixes text and numbers. Use labels of one type.") from error
    # scikit-learn's estimator checks look for "one class", "continuous" and the first sentence.
    if len(classes) == 1:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}. Give rows of both.")
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. y has {len(classes)} values, starting "
            f"{classes[:5].tolist()}. Recode it to two labels, or use bl.linear if it is "
            "continuous."
        )
    return classes, codes


@contextmanager
def as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error
