"""`linear` and `logistic` as scikit-learn estimators."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_expit, log_softmax, logsumexp

from bayes_linear.api.constructors import linear, logistic, multinomial
from bayes_linear.api.model import Model
from bayes_linear.api.passages import BUILDING, SAMPLING
from bayes_linear.api.sampling_options import Counts
from bayes_linear.arrays import Array
from bayes_linear.check.references import exact_mixture
from bayes_linear.docstrings import arguments, help_from
from bayes_linear.errors import InputError, require, warn
from bayes_linear.inference.conjugate.regression import has_exact_posterior
from bayes_linear.inference.soundness.requirements import require_posterior
from bayes_linear.inputs.design.matrices import position_names
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import NamedMatrix, as_csr, dense, is_sparse
from bayes_linear.inputs.formula.spec import RESERVED
from bayes_linear.inputs.tables.columns.cells import fold
from bayes_linear.model.building.stated import REST
from bayes_linear.model.priors import Normal, Prior
from bayes_linear.posterior.predict.prediction import tabulate
from bayes_linear.posterior.sampling import quickest

require("sklearn", extra="sklearn", purpose="bayes_linear.sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    _check_sample_weight,
    check_is_fitted,
    validate_data,
)

from bayes_linear.classifiers.base import (  # noqa: E402
    as_input_error,
    require_same_rows,
    two_classes,
)

__all__ = ["BayesianLinearRegression", "BayesianLogisticRegression"]

_ROUNDING = 1e-13  # a column that varies by less than this share of its size is constant
_NOISELESS = 1e-6  # σ as a share of y's size, when the columns fit y exactly

_PASSAGES = BUILDING | SAMPLING
_PASSAGES |= arguments("""
    sampler: `"auto"` takes the quickest, which gives exact draws where the model has them.
        Or `"nuts"`, `"hmc"`, `"exact"` or `"tall"`.
    random_state: A whole number or a `RandomState`, which makes the fit repeatable.
    X: A frame, an array or a sparse matrix of numbers, (n, d).
    sample_weight: How many times each row counts, even if that is not a whole number.
""") | {
    "regressor": (
        ">>> from bayes_linear.sklearn import BayesianLinearRegression\n"
        '>>> diabetes = bl.datasets.load("diabetes")\n'
        '>>> X, y = diabetes[["bmi", "bp"]], diabetes["target"]\n'
        ">>> regressor = BayesianLinearRegression(random_state=1).fit(X, y)"
    ),
    "classifier": (
        ">>> from bayes_linear.sklearn import BayesianLogisticRegression\n"
        '>>> cancer = bl.datasets.load("breast_cancer")\n'
        '>>> X, y = cancer[["clump_thickness", "size_uniformity"]], cancer["diagnosis"]\n'
        ">>> classifier = BayesianLogisticRegression(random_state=1).fit(X, y)"
    ),
}


class _Regression(BaseEstimator):
    """From scikit-learn's arguments to a model's, and from its fit back to coefficients."""

    def _training(
        self, X: Any, y: Any, sample_weight: Any, **checks: Any
    ) -> tuple[Any, Any, dict[str, Any]]:
        """The columns that carry information, y, and the arguments that both models take."""
        require_same_rows(X, y)
        with as_input_error():
            checks |= {"accept_sparse": "csr", "dtype": np.float64, "ensure_min_samples": 2}
            X, y = validate_data(self, _uniform(X), y, **checks)
            weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        if not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        # A fold often lacks a rare category. Nothing can be learnt from such a column, and no
        # default prior can be scaled to it.
        self._sparse = is_sparse(X)
        low, high = (np.ravel(dense(x)) for x in (X.min(axis=0), X.max(axis=0)))
        constant = high - low <= _ROUNDING * np.abs(high)
        self._used = ~(constant if self.intercept is not False else constant & (high == 0))

        prior = self.prior
        unused = set(self._names[~self._used])
        if self._sparse and isinstance(prior, Mapping | Prior):  # they stay, as columns of zeros
            stated = prior if isinstance(prior, Mapping) else {REST: prior}
            prior = {**stated, **dict.fromkeys(unused, Normal())}
        elif isinstance(prior, Mapping):
            prior = {term: p for term, p in prior.items() if term not in unused}
        X = self._frame(X)
        if self._sparse:
            X = NamedMatrix(X, tuple(self._names.tolist()))
        return X, y, {"prior": prior, "intercept": self.intercept, "weights": Counts(weights)}

    @property
    def _names(self) -> NDArray[Any]:
        return np.array(getattr(self, "feature_names_in_", position_names(self.n_features_in_)))

    def _frame(self, X: Any) -> Any:
        if self._sparse:
            return as_csr(as_csr(X) * self._used)
        used = X if self._used.all() else X[:, self._used]
        return (
            used
            if is_sparse(used)
            else pd.DataFrame(used, columns=self._names[self._used].tolist(), copy=False)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _sample(self, model: Model) -> tuple[Array, Array]:
        """Set `fit_`, and give the posterior means of each output's intercept and slopes."""
        seed = self.random_state
        if seed is not None and not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        self.fit_ = model.sample(
            self.draws,
            chains=self.chains,
            seed=None if seed is None else int(seed),
            sampler=quickest(model._problem) if self.sampler == "auto" else self.sampler,
            tune=self.tune,
            target_accept=self.target_accept,
        )
        mean, problem = self._posterior_mean(), model._problem
        intercepts = np.zeros(len(problem.family.outputs))
        slopes = np.zeros((len(intercepts), self.n_features_in_))
        for own in problem.coefficients.predictors:
            intercepts[own.place] = mean[own.span.start] if own.intercept else 0.0
            slopes[own.place, self._used] = mean[own.slopes][self._used if self._sparse else ...]
        return intercepts, slopes

    def _posterior_mean(self) -> Array:
        problem = self.fit_.model._problem
        if not has_exact_posterior(problem):
            return self.fit_._fitted().beta.mean(axis=0)
        # Without Monte Carlo error, close scores in a grid search keep their true order.
        weights, means, _ = exact_mixture(problem)
        return weights @ means

    def _new_rows(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "fit_")
        with as_input_error():
            return validate_data(
                self, _uniform(X), accept_sparse="csr", dtype=np.float64, reset=False
            )


@help_from(_PASSAGES)
class BayesianLinearRegression(RegressorMixin, _Regression):
    """`bl.linear` as a scikit-learn regressor, for pipelines and cross-validation.

    Args:
        $prior $intercept
        sigma: The noise's scale if it is known, or its prior.
        $noise $center $draws $chains $sampler $tune $target_accept $random_state

    Attributes:
        coef_: The slopes' posterior means, (d,). A constant column is left out, and gets 0.
        intercept_: The intercept's posterior mean.
        fit_: The `bl.Fit`, for summaries, diagnostics, plots and the cross-check.

    Example:
        $regressor
        >>> regressor.coef_.round(1)
        array([8.5, 1.4])
    """

    def __init__(
        self,
        *,
        prior: Any = None,
        intercept: Any = None,
        sigma: Any = None,
        noise: Any = "gaussian",
        center: bool = True,
        draws: int = 1000,
        chains: int = 4,
        sampler: str = "auto",
        tune: int | None = None,
        target_accept: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior = prior
        self.intercept = intercept
        self.sigma = sigma
        self.noise = noise
        self.center = center
        self.draws = draws
        self.chains = chains
        self.sampler = sampler
        self.tune = tune
        self.target_accept = target_accept
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Build the model and sample it, and return the estimator.

        Args:
            $X
            y: The response, (n,).
            $sample_weight

        Example:
            $regressor
            >>> summary = regressor.fit_.summary()
        """
        frame, response, options = self._training(X, y, sample_weight, y_numeric=True)
        options |= {"noise": self.noise, "center": self.center}
        model = linear(frame, response, sigma=self.sigma, **options)
        if self.sigma is None and _collapses(model):
            sigma = _NOISELESS * float(np.std(response))
            warn(f"X fits y exactly, so the noise cannot be inferred. Using sigma={sigma:.2g}.")
            model = linear(frame, response, sigma=sigma, **options)
        intercepts, slopes = self._sample(model)
        self.intercept_, self.coef_ = float(intercepts[0]), slopes[0]
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Each row's predictive mean, (n,).

        Args:
            $X
            return_std: Whether to give each row's sd too, as a pair. It includes the noise.

        Example:
            $regressor
            >>> mean, sd = regressor.predict(X[:2], return_std=True)
            >>> mean.round(), sd.round()
            (array([210., 101.]), array([60., 60.]))
        """
        rows = self._new_rows(X)
        mean = rows @ self.coef_ + self.intercept_
        if not return_std:
            return mean
        return mean, self.fit_.predict(self._frame(rows), interval=None)["sd"].to_numpy(copy=True)


@help_from(_PASSAGES)
class BayesianLogisticRegression(ClassifierMixin, _Regression):
    """`bl.logistic` as a scikit-learn classifier, for pipelines and cross-validation.

    With more than two classes it is `bl.multinomial`, against the first.

    Args:
        $prior $intercept $center $draws $chains $sampler $tune $target_accept $random_state

    Attributes:
        classes_: The labels, sorted. Of two, the second is the event.
        coef_: The slopes' posterior means: (1, d), or (classes, d) with zeros first. A constant
            column is left out, and gets 0.
        intercept_: The intercepts' posterior means, (1,) or (classes,).
        fit_: The `bl.Fit`, for summaries, diagnostics, plots and the cross-check.

    Example:
        $classifier
        >>> classifier.coef_.round(1)
        array([[0.6, 1.2]])
    """

    def __init__(
        self,
        *,
        prior: Any = None,
        intercept: Any = None,
        center: bool = True,
        draws: int = 1000,
        chains: int = 4,
        sampler: str = "auto",
        tune: int | None = None,
        target_accept: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior = prior
        self.intercept = intercept
        self.center = center
        self.draws = draws
        self.chains = chains
        self.sampler = sampler
        self.tune = tune
        self.target_accept = target_accept
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Build the model and sample it, and return the estimator.

        Args:
            $X
            y: Each row's label, (n,).
            $sample_weight

        Example:
            $classifier
            >>> classifier.classes_.tolist()
            ['benign', 'malignant']
        """
        frame, labels, options = self._training(X, y, sample_weight)
        several = len(pd.unique(labels)) > 2
        if several:
            with as_input_error():
                check_classification_targets(labels)
        self.classes_, codes = (
            np.unique(labels, return_inverse=True) if several else two_classes(labels)
        )
        # A model reads labels as cells: "NA" is a gap unless it is a category, and "A" is "a".
        distinct = len({fold(str(label)) for label in self.classes_}) == len(self.classes_)
        names = pd.Index(self.classes_ if distinct else range(len(self.classes_)))
        response = pd.Series(pd.Categorical.from_codes(codes, names))
        make = multinomial if several else partial(logistic, event=names[1])
        model = make(frame, response, center=self.center, **options)
        self.intercept_, self.coef_ = self._sample(model)
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """The log odds (n,) of `classes_[1]`, from its probability averaged over the posterior.

        That is nearer to 0 than `X @ coef_.T + intercept_` where the coefficients are uncertain.
        With more than two classes it is the logarithm of each one's probability, (n, classes).

        Args:
            $X

        Example:
            $classifier
            >>> classifier.decision_function(X[:2]).round(1)
            array([-2.8,  0.6])
        """
        rows, fitted = self._frame(self._new_rows(X)), self.fit_._fitted()

        def log_odds(block: Block) -> Array:
            # In logarithms, so that rows whose probability rounds to 0 or 1 are still ranked.
            event = log_expit(eta := fitted.at(block).eta)
            return (logsumexp(event, axis=1) - logsumexp(event - eta, axis=1))[:, None]

        def log_probabilities(block: Block) -> Array:
            each = log_softmax(fitted.at(block).eta, axis=0)
            return logsumexp(each, axis=-1).T - np.log(len(fitted.beta))

        if fitted.levels:
            places = range(len(fitted.levels))
            return tabulate(
                fitted.design, rows, {}, log_probabilities, places, fitted.piece
            ).to_numpy(copy=True)
        table = tabulate(fitted.design, rows, {}, log_odds, ["value"], fitted.piece)
        return table["value"].to_numpy(copy=True)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each row's probability of each class, (n, classes), in the order of `classes_`.

        Args:
            $X

        Example:
            $classifier
            >>> classifier.predict_proba(X[:2]).round(2)
            array([[0.95, 0.05],
                   [0.35, 0.65]])
        """
        log_odds = self.decision_function(X)
        return (
            np.exp(log_odds) if log_odds.ndim > 1 else expit(np.column_stack([-log_odds, log_odds]))
        )

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The most probable label of each row, (n,).

        Args:
            $X

        Example:
            $classifier
            >>> classifier.predict(X[:2]).tolist()
            ['benign', 'malignant']
        """
        found = self.decision_function(X)
        return self.classes_[found.argmax(axis=1) if found.ndim > 1 else (found > 0).astype(int)]


def _uniform(X: Any) -> Any:
    """A frame with sparse columns as one that is all sparse floats with a fill of 0, or all dense.

    Only a dense design can tell a column called sigma from the parameter.
    """
    dtypes = X.dtypes.items() if isinstance(X, pd.DataFrame) else ()
    if not (sparse := {name: kind for name, kind in dtypes if isinstance(kind, pd.SparseDtype)}):
        return X
    fills = [kind.fill_value for kind in sparse.values() if pd.notna(kind.fill_value)]
    if fills.count(0) == X.shape[1] and not sparse.keys() & {"Intercept", *RESERVED}:
        return X.astype(pd.SparseDtype(float, 0))
    return X.apply(np.asarray)


def _collapses(model: Model) -> bool:
    """Under σ's default prior, an exact fit is the only way to have no posterior."""
    try:
        require_posterior(model._problem)
    except InputError:
        return True
    return False
