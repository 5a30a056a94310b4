"""Naive Bayes: the columns are independent, given the class. scikit-learn does the sums."""

import numpy as np
from numpy.typing import NDArray
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.utils import Tags

from bayes_linear.arrays import Array
from bayes_linear.classifiers.base import CLASSIFYING, BayesRule, ClassPrior, is_finite_number
from bayes_linear.docstrings import help_from
from bayes_linear.errors import InputError, warn


@help_from(CLASSIFYING)
class BernoulliNaiveBayes(BayesRule):
    """Naive Bayes for a bag of words, dense or sparse. A value above 0 means "present".

    After `fit`, `probabilities_` (2, d) holds each word's posterior mean probability in each class,
    and `class_prior_` (2,) the classes' own.

    Args:
        smoothing: Above 0. Each word's probability has the prior Beta(`smoothing`, `smoothing`).
        $class_prior

    Example:
        >>> words, labels = [[1, 0], [1, 1], [0, 1], [0, 1]], ["spam", "spam", "ham", "ham"]
        >>> bl.classifiers.BernoulliNaiveBayes().fit(words, labels).predict([[1, 0]]).tolist()
        ['spam']
    """

    def __init__(self, smoothing: float = 1.0, *, class_prior: ClassPrior = None) -> None:
        self.smoothing = smoothing
        self.class_prior = class_prior

    def _learn(self, X: Array, y: NDArray[np.intp]) -> None:
        if not is_finite_number(self.smoothing) or self.smoothing <= 0:
            raise InputError(
                f"smoothing must be a positive number, not {self.smoothing!r}. Without it, one "
                "unseen word would rule out a class."
            )
        self.class_prior_ = self._class_prior(np.bincount(y))
        self._model = BernoulliNB(alpha=self.smoothing, class_prior=self.class_prior_).fit(X, y)
        self.probabilities_ = np.exp(self._model.feature_log_prob_)

    def _decide(self, X: Array) -> Array:
        return np.diff(self._model.predict_joint_log_proba(X))[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@help_from(CLASSIFYING)
class GaussianNaiveBayes(BayesRule):
    """Naive Bayes for numbers: within each class, the columns are independent and normal.

    After `fit` it has `means_` (2, d), `variances_` (2, d) and `class_prior_` (2,).

    Args:
        $class_prior

    Example:
        >>> X, y = [[1, 20], [2, 10], [4, 40], [5, 30]], ["a", "a", "b", "b"]
        >>> bl.classifiers.GaussianNaiveBayes().fit(X, y).predict([[2, 15]]).tolist()
        ['a']
    """

    def __init__(self, *, class_prior: ClassPrior = None) -> None:
        self.class_prior = class_prior

    def _learn(self, X: Array, y: NDArray[np.intp]) -> None:
        self.class_prior_ = self._class_prior(np.bincount(y))
        groups = [X[y == k] for k in (0, 1)]
        self.means_ = np.array([rows.mean(axis=0) for rows in groups])
        self.variances_ = np.array([rows.var(axis=0) for rows in groups])

        self._varies = np.ptp(X, axis=0) > 0
        if not self._varies.any():
            raise InputError("Every column of X is constant. Give columns that vary.")
        spiked = self._varies & np.any([np.ptp(rows, axis=0) == 0 for rows in groups], axis=0)
        if spiked.any():
            names = getattr(self, "feature_names_in_", np.arange(X.shape[1]))[spiked].tolist()
            warn(
                f"The columns {names} are constant within a class, so they will outweigh all the "
                "others. Leave them out, or use BernoulliNaiveBayes."
            )
        # scikit-learn adds a share of the largest variance to every variance, which drowns a
        # column with small units unless all are on one scale.
        self._scale = X[:, self._varies].std(axis=0)
        self._model = GaussianNB(priors=self.class_prior_).fit(self._rescale(X), y)

    def _decide(self, X: Array) -> Array:
        return np.diff(self._model.predict_joint_log_proba(self._rescale(X)))[:, 0]

    def _rescale(self, X: Array) -> Array:
        return X[:, self._varies] / self._scale
