"""The Bayes rule for two Gaussian classes."""

from collections.abc import Hashable, Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from bayes_linear.arrays import Array
from bayes_linear.classifiers.base import CLASSIFYING, BayesRule, ClassPrior, numbers
from bayes_linear.docstrings import help_from
from bayes_linear.errors import InputError
from bayes_linear.inference.conjugate.normal_mean import is_covariance, shrink_vector_mean


@help_from(CLASSIFYING)
class GaussianBayes(BayesRule):
    """Linear or quadratic discriminant analysis: the more probable of two Gaussian classes.

    After `fit` it has `means_` (2, d), `covariances_` (2, d, d) and `class_prior_` (2,). The log
    odds of a linear rule are `X @ coef_ + intercept_`.

    Args:
        boundary: `"linear"` for one covariance that both classes share (LDA), or `"quadratic"`
            for one each (QDA).
        $class_prior
        mu0: With `sigma0`, the mean of a normal prior on each class's mean. By default it is the
            mean of all rows.
        sigma0: The sd of that prior, which helps where a class has few rows. Both are in the
            data's units: one number, one for each column (d,), or for each class too (2, d).

    Example:
        $fitted_rule
        >>> rule.means_.ravel()
        array([2., 5.])
    """

    def __init__(
        self,
        boundary: Literal["linear", "quadratic"] = "linear",
        *,
        class_prior: ClassPrior = None,
        mu0: ArrayLike | None = None,
        sigma0: ArrayLike | None = None,
    ) -> None:
        self.boundary = boundary
        self.class_prior = class_prior
        self.mu0 = mu0
        self.sigma0 = sigma0

    @classmethod
    def from_parameters(
        cls,
        means: ArrayLike,
        covariance: ArrayLike,
        *,
        class_prior: ClassPrior = None,
        classes: Sequence[Hashable] = (0, 1),
    ) -> Self:
        """The rule for known classes, ready to predict. No classifier has a lower error on them.

        Args:
            means: Each class's mean, (2, d).
            covariance: (d, d) for a linear rule, or (2, d, d) for a quadratic one.
            class_prior: `{label: probability}`, or a pair. By default both are equally likely.
            classes: The two labels, in the order that the other arguments follow.

        Example:
            >>> rule = bl.classifiers.GaussianBayes.from_parameters([[0], [2]], [[1]])
            >>> rule.predict([[0.9], [1.1]]).tolist()
            [0, 1]
        """
        means, covariance = numbers(means, "means"), numbers(covariance, "covariance")
        if means.ndim != 2 or len(means) != 2 or not means.size or not np.isfinite(means).all():
            raise InputError("means must hold two rows of finite numbers, one for each class.")
        d = means.shape[1]
        if covariance.shape not in ((d, d), (2, d, d)):
            raise InputError(
                f"covariance must have shape {(d, d)} or {(2, d, d)}, not {covariance.shape}."
            )
        covariances = np.broadcast_to(covariance, (2, d, d))
        if not all(map(is_covariance, covariances)):
            raise InputError("covariance must be finite, symmetric and positive definite.")
        if len(classes) != 2 or len(set(classes)) != 2:
            raise InputError(f"classes must be two different labels, not {classes!r}.")

        rule = cls("linear" if covariance.ndim == 2 else "quadratic", class_prior=class_prior)
        rule.n_features_in_, rule.classes_ = d, np.array(classes)
        prior = rule._class_prior(np.ones(2, dtype=np.intp))
        # scikit-learn's scorers take it for granted that classes_ is sorted.
        order = np.argsort(rule.classes_)
        rule.classes_, rule.class_prior_ = rule.classes_[order], prior[order]
        rule.means_, rule.covariances_ = means[order], covariances[order]
        if class_prior is not None:
            rule.class_prior = dict(zip(rule.classes_.tolist(), prior[order].tolist(), strict=True))
        return rule

    @property
    def coef_(self) -> Array:
        """w = Σ⁻¹(μ₁ − μ₀), of shape (d,)."""
        if self.boundary != "linear":
            raise AttributeError("Only a linear boundary has coef_ and intercept_.")
        return cho_solve(cho_factor(self.covariances_[0]), self.means_[1] - self.means_[0])

    @property
    def intercept_(self) -> float:
        """w₀. With equal class priors it puts the boundary midway between the means."""
        return float(np.diff(np.log(self.class_prior_))[0] - self.coef_ @ self.means_.mean(axis=0))

    def _learn(self, X: Array, y: NDArray[np.intp]) -> None:
        if self.boundary not in ("linear", "quadratic"):
            raise InputError(f'boundary must be "linear" or "quadratic", not {self.boundary!r}.')
        counts = np.bincount(y)
        groups = [X[y == k] for k in (0, 1)]
        self.class_prior_ = self._class_prior(counts)
        if self.boundary == "linear":
            self.covariances_ = np.array(2 * [self._covariance(groups, "each class")])
        else:
            self.covariances_ = np.array(
                [
                    self._covariance([rows], f"class {label!r}")
                    for rows, label in zip(groups, self.classes_.tolist(), strict=True)
                ]
            )
        self.means_ = self._shrink(np.array([rows.mean(axis=0) for rows in groups]), counts)

    def _covariance(self, groups: list[Array], where: str) -> Array:
        """The unbiased estimate (d, d) of a covariance that `groups` share."""
        n, d = sum(map(len, groups)), groups[0].shape[1]
        if n - len(groups) < d:
            raise InputError(
                f"The covariance within {where} needs at least {d + len(groups)} rows for {d} "
                f"columns, and has {n}. Use fewer columns, or GaussianNaiveBayes."
            )
        constant = np.all([np.ptp(rows, axis=0) == 0 for rows in groups], axis=0)
        if constant.any():
            names = getattr(self, "feature_names_in_", np.arange(d))[constant].tolist()
            raise InputError(f"The columns {names} are constant within {where}. Leave them out.")
        residuals = np.concatenate([rows - rows.mean(axis=0) for rows in groups])
        covariance = residuals.T @ residuals / (n - len(groups))
        if not is_covariance(covariance):
            raise InputError(
                f"Within {where}, some columns are linear combinations of others. Leave those "
                "out, or use GaussianNaiveBayes or LeastSquares."
            )
        return covariance

    def _shrink(self, means: Array, counts: NDArray[np.intp]) -> Array:
        if self.sigma0 is None:
            if self.mu0 is not None:
                raise InputError("mu0 needs sigma0, which says how far a mean may lie from it.")
            return means
        overall = counts @ means / counts.sum()
        mu0 = _by_class(overall if self.mu0 is None else self.mu0, "mu0", means.shape)
        sigma0 = _by_class(self.sigma0, "sigma0", means.shape)
        if not (sigma0 > 0).all():
            raise InputError(f"sigma0 must be positive, not {self.sigma0!r}.")
        posteriors = (
            shrink_vector_mean(
                means[k], counts[k], mu0=mu0[k], cov0=np.diag(sigma0[k] ** 2), cov=cov
            )
            for k, cov in enumerate(self.covariances_)
        )
        return np.array([mean for mean, _ in posteriors])

    def _decide(self, X: Array) -> Array:
        if self.boundary == "linear":
            return X @ self.coef_ + self.intercept_
        return self._log_joint(X, 1) - self._log_joint(X, 0)

    def _log_joint(self, X: Array, k: int) -> Array:
        """log P(class k) + log p(x | class k), but for a constant that the classes share."""
        L = np.linalg.cholesky(self.covariances_[k])
        z = solve_triangular(L, (X - self.means_[k]).T, lower=True)
        return np.log(self.class_prior_[k]) - np.log(np.diag(L)).sum() - (z**2).sum(axis=0) / 2


def _by_class(value: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    array = numbers(value, name)
    if array.shape not in ((), shape[1:], shape) or not np.isfinite(array).all():
        raise InputError(
            f"{name} must be one finite number, or have shape {shape[1:]} or {shape}: {value!r}."
        )
    return np.broadcast_to(array, shape)
