"""The test statistics of a predictive check, in the sets that a family chooses among.

Each set is a function of responses y and of `at`, which has their n rows at S draws of the linear
predictor η. y is (n, 1) for the data and (n, S) for the replicates. The function gives statistics
by name, each with a figure for every draw. Only the replicates judge a statistic, so none needs a
known distribution, or any constant factor.

A statistic that would be undefined, such as a trend along predictions that are all equal, is left
out. That never depends on y, so the data and the replicates have the same ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import dense, is_sparse
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import of_output
from bayes_linear.model.families.noise import LocationScale
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import limits_of

type Statistics = dict[str, Array]

_MOST_LEVELS = 12  # that get statistics of their own, so that the table stays readable
_FEWEST_ROWS = 5  # for the residuals to have a shape
_ROUNDING = 1e-6  # an sd of squared standard scores below which they lie on a line
_TINY = 1e-100  # in place of a variance of 0, whose numerator is 0 too
_FIFTHS = {"lowest": 0, "middle": 2, "highest": 4}

PROPORTIONAL_ODDS = "proportional odds"
UNEVEN_SPREAD = "residual spread along a predictor"
_LOG_SKEWNESS = "skewness of the log residuals"

# What to do about a statistic that fails, unless the family knows better.
DEFAULT_ADVICE = "Try a transform, a spline or an interaction."
_CHECK_LEVEL = "Check the priors, and that there is an intercept."
_LOOK_FOR_BOUND = "Look for a bound on the response, or for outliers."
_TRANSFORM = "Try a transform of the response."
ADVICE = {
    "mean": _CHECK_LEVEL,
    "sd": "Check sigma and the priors.",
    "minimum": _LOOK_FOR_BOUND,
    "maximum": _LOOK_FOR_BOUND,
    "residual skewness": _TRANSFORM,
    "residual kurtosis": "Look for wrong values.",
    "residual spread trend": _TRANSFORM,
    UNEVEN_SPREAD: 'Let the noise vary with it, as in sigma="~ x".',
    _LOG_SKEWNESS: (
        "Large values are commoner than the model allows, so intervals may be too narrow. Compare "
        'a linear model of the logarithm, whose answers scale="original" puts in these units.'
    ),
    "event rate": _CHECK_LEVEL,
    "dispersion": "Look for a missing predictor, or for outliers.",
    "share of zeros": "Look for rows that could only be 0, and fit the others.",
    "survival": "Look for a missing predictor, or for one whose effect changes with time.",
    PROPORTIONAL_ODDS: "Try a multinomial model, in which each level has slopes of its own.",
}
ADVICE_ONLY_IF_HIGHER = (
    "residual kurtosis",
    "dispersion",
    "share of zeros",
    "survival, by period",
    _LOG_SKEWNESS,
    PROPORTIONAL_ODDS,
)


@runtime_checkable
class HasIntervals(Protocol):
    """A family some of whose rows show only an interval, though their replicates are exact."""

    def draw_within(self, rng: np.random.Generator, y: Array, eta: Array, **given: Any) -> Array:
        """The responses, with a value from the model for each such row."""


@dataclass(frozen=True, eq=False)
class Replicator(Evaluation):
    """Rows whose replicates are censored at their `limits`, (2, n, 1), as the real ones were."""

    limits: Array

    @staticmethod
    def of(fitted: FittedModel, rows: Block, rng: np.random.Generator) -> "Replicator":
        at = fitted.at(rows)
        return Replicator(at.problem, at.rows, at.eta, at.scales, limits_of(rows, rng)[..., None])

    def draw(self, rng: np.random.Generator) -> Array:
        return super().draw(rng).clip(*self.limits)

    def completed(self, rng: np.random.Generator) -> Array:
        """The real responses, (n, 1); or (n, S), if each draw places some within intervals."""
        family, y = self.problem.family, self.rows.y[:, None]
        if isinstance(family, HasIntervals):
            return family.draw_within(rng, y, self.eta, **self.given)
        return y


# Numbers.


def _shape(y: Array, at: Evaluation) -> Statistics:
    """The response's level, spread and extremes, and the shape of its residuals."""
    statistics = {
        "mean": y.mean(axis=0),
        "sd": y.std(axis=0),
        "minimum": y.min(axis=0),
        "maximum": y.max(axis=0),
    }
    if len(y) < _FEWEST_ROWS:
        return statistics
    e = _standardised(_pearson_residuals(y, at))
    squares = e * e  # products, which are many times faster than powers
    statistics["residual skewness"] = (squares * e).mean(axis=0)
    statistics["residual kurtosis"] = (squares * squares).mean(axis=0)
    statistics |= _along_predictions(e, at.mean())

    family = at.problem.family
    noise_is_learnt = isinstance(family, LocationScale) and not family.support.scaled_by
    if noise_is_learnt and at.problem.coefficients.slopes:
        statistics[UNEVEN_SPREAD] = furthest_from_zero(spread_trends(y, at))
    if family.support.positive:
        statistics[_LOG_SKEWNESS] = _log_skewness(y, at)
    return statistics


def _along_predictions(e: Array, mean: Array) -> Statistics:
    """Two correlations of standardised residuals e with the standardised predictions z.

    One is of |e| with z. The other is of e with the part of z² that no line in z explains, as in
    Ramsey's (1969) RESET.
    """
    if not _varies(mean):
        return {}
    z = _standardised(mean)
    statistics = {"residual spread trend": (_standardised(np.abs(e)) * z).mean(axis=0)}
    quadratic = z * z - 1 - z * (z * z * z).mean(axis=0)
    if quadratic.std(axis=0).min() > _ROUNDING:
        statistics["residual curvature"] = (e * _standardised(quadratic)).mean(axis=0)
    return statistics


def spread_trends(y: Array, at: Evaluation) -> Array:
    """The correlation of each slope's column with the residuals' size, (slope, S).

    This is Glejser's (1969) test. Unlike the trend along the predictions, it sees an arm that
    changes the spread and not the mean.
    """
    X = _columns_of_slopes(at)
    if not is_sparse(X):  # centring keeps the digits of the variance, but would fill a sparse X
        X = X - X.mean(axis=0)
    variance = (X * X).mean(axis=0) - X.mean(axis=0) ** 2
    sd = np.sqrt(np.maximum(variance, 0))[:, None]
    sizes = _standardised(np.abs(_pearson_residuals(y, at)))
    return (X.T @ sizes / len(y)) / np.where(sd > 0, sd, np.inf)


def _log_skewness(y: Array, at: Evaluation) -> Array:
    """The skewness of e = log y − η where y > 0, as 6·(log mean(exp e) − mean e − var e/2)/(sd e)³.

    The bracket is the sum of e's cumulants from the third on, each over its factorial, and is 0 for
    a normal. Against a gamma it is as keen as the likelihood ratio (Cox 1961).
    """
    eta = of_output(at.problem.family, at.eta)
    if y.shape[1] == 1:  # the draws' own error would blur the data's residuals towards a normal
        eta = eta.mean(axis=1, keepdims=True)
    positive = y > 0

    def average(values: Array) -> Array:
        return np.where(positive, values, 0).sum(axis=0) / positive.sum(axis=0)

    e = np.log(y) - eta
    e = e - average(e)
    variance = average(e * e)
    return 6 * (np.log(average(np.exp(e))) - variance / 2) / variance**1.5


def _known_errors(y: Array, at: Evaluation) -> Statistics:
    """Where each row's standard error is known: Cochran's Q over n."""
    return {"dispersion": np.square(_pearson_residuals(y, at)).mean(axis=0)}


def _censored(y: Array, at: Replicator) -> Statistics:
    """On each side, the share at the limit, or the extreme if that side has no limit."""
    statistics = by_fifth("mean", y, at.mean(), at)
    statistics["sd"] = y.std(axis=0)
    lower, upper = at.limits
    if np.isfinite(lower).any():
        statistics["share at the lower limit"] = (y == lower).mean(axis=0)
    else:
        statistics["minimum"] = y.min(axis=0)
    if np.isfinite(upper).any():
        statistics["share at the upper limit"] = (y == upper).mean(axis=0)
    else:
        statistics["maximum"] = y.max(axis=0)
    return statistics


def _quantile(y: Array, at: Evaluation) -> Statistics:
    """Of a model that says only what share of the responses lies below η."""
    return by_fifth("share below the quantile", (y < at.eta).astype(float), at.eta, at)


def _pearson_residuals(y: Array, at: Evaluation) -> Array:
    """y less its mean, over the noise's scale, or where there is none over the response's sd."""
    family = at.problem.family
    if isinstance(family, LocationScale):
        _, scale, _ = family.location_scale(at.eta, **at.given)
    else:
        scale = at.variance() ** 0.5
    return (y - at.mean()) / scale


# Events and counts.


def _rates(y: Array, at: Evaluation) -> Statistics:
    statistics = by_fifth("event rate", y, at.mean(), at)
    if (at.rows.observations != 1).any():  # single trials cannot be overdispersed
        statistics |= _dispersion_and_zeros(y, at)
    return statistics


def _counts(y: Array, at: Evaluation) -> Statistics:
    statistics = by_fifth("mean", y, at.mean(), at) | _dispersion_and_zeros(y, at)
    statistics["maximum"] = y.max(axis=0)
    return statistics


def _zeros(y: Array, at: Evaluation) -> Statistics:
    """For a family whose second output of η is that of a zero."""
    return by_fifth("share of zeros", y == 0, at.eta[1], at)


def _dispersion_and_zeros(y: Array, at: Evaluation) -> Statistics:
    """Dispersion is the mean squared Pearson residual, which is 1 where the variance is right."""
    trials = at.rows.observations[:, None]
    squares = (y - trials * at.mean()) ** 2 / np.maximum(trials * at.variance(), _TINY)
    return {"dispersion": squares.mean(axis=0), "share of zeros": (y == 0).mean(axis=0)}


# Levels, where y is each row's place among them.


def _levels(y: Array, at: Evaluation) -> Statistics:
    """The share of each level: overall, and among the rows in which it is likeliest."""
    labels = at.problem.family.support.levels or ()
    chances = at.mean()
    statistics: Statistics = {}
    for k, label in enumerate(labels[:_MOST_LEVELS]):
        statistics |= by_fifth(f"share of {label}", y == k, chances[k], at, fifths=("highest",))
    return statistics


def _ranks(y: Array, at: Evaluation) -> Statistics:
    """For ordered levels. The first output of η is the predictors', and the rest cutpoints."""
    labels = at.problem.family.support.levels or ()
    statistics = {}
    for k, label in enumerate(labels[:_MOST_LEVELS]):
        statistics[f"share of {label}"] = (y == k).mean(axis=0)
    statistics |= by_fifth("mean rank", y + 1, at.eta[0], at)
    if len(labels) > 2 and at.problem.coefficients.slopes:
        statistics[PROPORTIONAL_ODDS] = slope_gaps(y, at).max(axis=0)
    return statistics


def slope_gaps(y: Array, at: Evaluation) -> Array:
    """How far each slope differs between the cutpoints, (slope, S), as in Brant's (1990) test.

    Cutpoint k makes a logistic regression of whether y ≤ k. Let Uₖ and Iₖ be its score and its
    information for one centred column. One Newton step moves its slope by Uₖ/Iₖ, and a slope that
    all cutpoints share by c = ΣUₖ/ΣIₖ. The gap is the root of Σ Iₖ·(Uₖ/Iₖ − c)².
    """
    X = dense(_columns_of_slopes(at))
    X = X - X.mean(axis=0)
    cumulative = at.mean().cumsum(axis=0)[:-1]  # the chance that y ≤ k: (cutpoint, n, S)
    score = np.array([X.T @ (np.where(y <= k, 1, 0) - p) for k, p in enumerate(cumulative)])
    information = np.array([X.T**2 @ (p * (1 - p)) for p in cumulative]).clip(_TINY)
    common = score.sum(axis=0) / information.sum(axis=0)
    return np.sqrt(((score - common * information) ** 2 / information).sum(axis=0))


# Shared steps.


def by_fifth(
    name: str, y: Array, prediction: Array, at: Evaluation, fifths: tuple[str, ...] = (*_FIFTHS,)
) -> Statistics:
    """The average observation: overall, and in some fifths of the rows by their `prediction`.

    Equal predictions stay together, so a fifth may hold more than its share.
    """
    trials = at.rows.observations[:, None]
    statistics = {name: y.sum(axis=0) / trials.sum()}
    if not _varies(prediction):
        return statistics
    ranks = np.linspace(0, 1, 6) * (len(prediction) - 1)
    edges = np.sort(prediction, axis=0)[ranks.round().astype(int)]  # quicker than np.quantile
    for fifth in fifths:
        k = _FIFTHS[fifth]
        inside = (edges[k] <= prediction) & (prediction <= edges[k + 1])
        total = np.where(inside, y, 0).sum(axis=0)
        statistics[f"{name}, {fifth} fifth"] = total / np.where(inside, trials, 0).sum(axis=0)
    return statistics


def furthest_from_zero(values: Array) -> Array:
    """For each draw, whichever of the values (·, S) is largest in size, with its sign: (S,)."""
    return values[np.abs(values).argmax(axis=0), np.arange(values.shape[1])]


def _columns_of_slopes(at: Evaluation) -> Any:
    coefficients = at.problem.coefficients
    return at.rows.X[:, coefficients.columns[coefficients.slopes]]


def _varies(values: Array) -> bool:
    """Whether (n, S) values differ between the rows in every draw."""
    return bool(np.ptp(values, axis=0).all())


def _standardised(values: Array) -> Array:
    return (values - values.mean(axis=0)) / values.std(axis=0)


STATISTICS: dict[str, Callable[[Array, Replicator], Statistics]] = {
    "shape": _shape,
    "errors": _known_errors,
    "limits": _censored,
    "quantile": _quantile,
    "rates": _rates,
    "counts": _counts,
    "zeros": _zeros,
    "levels": _levels,
    "ranks": _ranks,
}
