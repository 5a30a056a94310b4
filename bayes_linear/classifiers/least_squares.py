"""Classification by regressing the labels."""

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import Ridge

from bayes_linear.arrays import Array
from bayes_linear.classifiers.base import BinaryClassifier, is_finite_number
from bayes_linear.errors import InputError


class LeastSquares(BinaryClassifier):
    """Regress the labels, as −1 and +1, on the columns and a constant, and take the sign.

    It minimises ‖y − Xw − w₀‖² + λ‖w‖². After `fit`, `coef_` (d,) is w and `intercept_` is w₀. The
    score is not a probability, so there is no `predict_proba`.

    Args:
        penalty: Ridge's λ, which is 0 or more.

    Example:
        >>> rule = bl.classifiers.LeastSquares().fit([[1], [2], [4], [5]], ["a", "a", "b", "b"])
        >>> rule.predict([[2.5], [3.5]]).tolist()
        ['a', 'b']
    """

    def __init__(self, penalty: float = 0.0) -> None:
        self.penalty = penalty

    def _learn(self, X: Array, y: NDArray[np.intp]) -> None:
        if not is_finite_number(self.penalty) or self.penalty < 0:
            raise InputError(f"penalty must be a number, 0 or more, not {self.penalty!r}.")
        signs = 2.0 * y - 1
        if self.penalty > 0:
            self.coef_ = Ridge(alpha=self.penalty, solver="svd").fit(X, signs).coef_
        else:
            self.coef_ = _unpenalised(X, signs)
        self.intercept_ = float(signs.mean() - X.mean(axis=0) @ self.coef_)

    def _decide(self, X: Array) -> Array:
        return X @ self.coef_ + self.intercept_


def _unpenalised(X: Array, signs: Array) -> Array:
    """The slopes (d,). Where columns are dependent, the shortest on the standardised scale."""
    # Standardising keeps the solver's rank cut-off from discarding a column with small units.
    # An infinite scale gives a constant column the slope 0.
    scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    standardised = (X - X.mean(axis=0)) / scale
    return np.linalg.lstsq(standardised, signs - signs.mean(), rcond=1e-10)[0] / scale
