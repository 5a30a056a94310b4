"""The statistics of a predictive check, in the sets that a family chooses among.

Each takes responses, (rows, S) or (rows, 1), and gives one figure for each draw.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.inputs.design.sparse import dense, is_sparse
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import of_output
from bayes_linear.model.families.noise import LocationScale
from bayes_linear.posterior.validate.follow_up import FollowUp

_SHAPE = "Try a transform of the response."
_LEVEL = "Check the priors, and that there is an intercept."
_BOUND = "Look for a bound on the response, or for outliers."
BEND = "Try a transform, a spline or an interaction."
PARALLEL = "proportional odds"
UNEVEN = "residual spread along a predictor"
_LOG_SKEWNESS = "skewness of the log residuals"
_MOST_LEVELS = 12  # that get statistics of their own

# What to do about a statistic that fails, unless the family knows better.
ADVICE = {
    "mean": _LEVEL,
    "sd": "Check sigma and the priors.",
    "minimum": _BOUND,
    "maximum": _BOUND,
    "residual skewness": _SHAPE,
    "residual kurtosis": "Look for wrong values.",
    "residual spread trend": _SHAPE,
    UNEVEN: 'Let the noise vary with it, as in sigma="~ x".',
    _LOG_SKEWNESS: (
        "Large values are commoner than the model allows, so intervals may be too narrow. Compare "
        'a linear model of the logarithm, whose answers scale="original" puts in these units.'
    ),
    "event rate": _LEVEL,
    "dispersion": "Look for a missing predictor, or for outliers.",
    "share of zeros": "Look for rows that could only be 0, and fit the others.",
    "survival": "Look for many tied times, or for a missing predictor.",
    PARALLEL: "Try a multinomial model, in which each level has slopes of its own.",
}
# The advice does not hold where these are too low.
ONLY_IF_HIGHER = (
    "residual kurtosis",
    "dispersion",
    "share of zeros",
    "survival, by period",
    _LOG_SKEWNESS,
    PARALLEL,
)


@dataclass(frozen=True, eq=False)
class Checked(Evaluation):
    """A draw is censored at each row's `limits`, (2, n, 1), as the real response was."""

    limits: Array

    def draw(self, rng: np.random.Generator) -> Array:
        return super().draw(rng).clip(*self.limits)


def _shapes(y: Array, at: Evaluation) -> dict[str, Array]:
    found = {"mean": y.mean(0), "sd": y.std(0), "minimum": y.min(0), "maximum": y.max(0)}
    if len(y) < 5:
        return found
    family, mean, e = at.problem.family, at.mean(), _standard(_pearson(y, at))
    squares = e * e
    found["residual skewness"] = (squares * e).mean(0)
    found["residual kurtosis"] = (squares * squares).mean(0)
    if np.ptp(mean, axis=0).all():
        z = _standard(mean)
        found["residual spread trend"] = (_standard(np.abs(e)) * z).mean(0)
        bend = z * z - 1 - z * (z * z * z).mean(0)  # the part of z² that no line explains
        if bend.std(0).min() > 1e-6:
            found["residual curvature"] = (e * _standard(bend)).mean(0)
    if (
        isinstance(family, LocationScale)
        and not family.support.scaled_by
        and at.problem.coefficients.slopes
    ):
        found[UNEVEN] = furthest(spread_trends(y, at))
    if family.support.positive:
        found[_LOG_SKEWNESS] = _log_skewness(y, at)
    return found


def _pearson(y: Array, at: Evaluation) -> Array:
    """Residuals over the noise's scale, or where there is none over the response's sd."""
    family = at.problem.family
    if isinstance(family, LocationScale):
        return (y - at.mean()) / family.location_scale(at.eta, **at.given)[1]
    return (y - at.mean()) / at.variance() ** 0.5


def spread_trends(y: Array, at: Evaluation) -> Array:
    """(slope, S): the correlation of each column with the residuals' size, as in Glejser's test.

    Unlike the trend along the predictions, it sees an arm that changes the spread and not the mean.
    """
    X = at.rows.X[:, at.problem.coefficients.columns[at.problem.coefficients.slopes]]
    X = X if is_sparse(X) else X - X.mean(axis=0)
    sd = np.sqrt(np.maximum((X * X).mean(axis=0) - X.mean(axis=0) ** 2, 0))[:, None]
    covariance = X.T @ _standard(np.abs(_pearson(y, at))) / len(y)
    return covariance / np.where(sd > 0, sd, np.inf)


def _log_skewness(y: Array, at: Evaluation) -> Array:
    """Of e = log y − η where y > 0, as 6·(log mean(exp e) − mean e − var e/2)/(sd e)³.

    The bracket is the sum of e's cumulants from the third on, each over its factorial, and is 0 for
    a normal. Against a gamma it is as keen as the likelihood ratio (Cox 1961). The data's residuals
    are about the mean η, since the draws' own error would blur them towards a normal.
    """
    eta, above = of_output(at.problem.family, at.eta), y > 0
    e = np.where(above, np.log(y) - (eta if y.shape[1] > 1 else eta.mean(1, keepdims=True)), 0)
    e = (e - e.sum(0) / (count := above.sum(0))) * above
    variance = (e * e).sum(0) / count
    return 6 * (np.log((np.exp(e) * above).sum(0) / count) - variance / 2) / variance**1.5


def _errors(y: Array, at: Evaluation) -> dict[str, Array]:
    """Where the noise's scale is known, this is Cochran's Q for each row."""
    return {"dispersion": np.square(_pearson(y, at)).mean(0)}


def _rates(y: Array, at: Evaluation) -> dict[str, Array]:
    found = _by_fifth("event rate", y, at.mean(), at)
    return found if (at.rows.observations == 1).all() else found | _scatter(y, at)


def _counts(y: Array, at: Evaluation) -> dict[str, Array]:
    return _by_fifth("mean", y, at.mean(), at) | _scatter(y, at) | {"maximum": y.max(0)}


def _zeros(y: Array, at: Evaluation) -> dict[str, Array]:
    return _by_fifth("share of zeros", y == 0, at.eta[1], at)


def _limits(y: Array, at: Checked) -> dict[str, Array]:
    found = _by_fifth("mean", y, at.mean(), at) | {"sd": y.std(0)}
    for side, limit, end in zip(("lower", "upper"), at.limits, ("minimum", "maximum"), strict=True):
        if np.isfinite(limit).any():
            found[f"share at the {side} limit"] = (y == limit).mean(0)
        else:
            found[end] = y.min(0) if side == "lower" else y.max(0)
    return found


def _survival(y: Array, at: Checked) -> dict[str, Array]:
    follow_up = FollowUp(at, y, y < at.limits[1])
    shares = follow_up.survival()
    each = zip(spelt(list(shares), 3), shares.values(), strict=True)
    found = {f"survival, at {time}": share for time, share in each}
    found["survival, by period"] = follow_up.misfit_by_period()
    if np.ptp(risk := follow_up.risk(), axis=0).all():
        found |= _by_fifth("share with the event", follow_up.event, risk, at)
    if len(trends := follow_up.trends()):
        found[follow_up.family.assumption] = np.square(trends).sum(axis=0)
    return found


def _levels(y: Array, at: Evaluation) -> dict[str, Array]:
    """The share of each level, and of the rows in which it is likeliest."""
    found, labels = dict[str, Array](), at.problem.family.support.levels or ()
    for k, (label, p) in enumerate(zip(labels[:_MOST_LEVELS], at.mean(), strict=False)):
        each = _by_fifth(f"share of {label}", y == k, p, at)
        found |= {
            name: x
            for name, x in each.items()
            if not name.endswith(("lowest fifth", "middle fifth"))
        }
    return found


def _ranks(y: Array, at: Evaluation) -> dict[str, Array]:
    labels, eta = at.problem.family.support.levels or (), at.eta[0]
    found = {f"share of {x}": (y == k).mean(0) for k, x in enumerate(labels[:_MOST_LEVELS])}
    found |= _by_fifth("mean rank", y + 1, eta, at)
    if len(labels) > 2 and at.problem.coefficients.slopes:
        found[PARALLEL] = slope_gaps(y, at).max(axis=0)
    return found


def slope_gaps(y: Array, at: Evaluation) -> Array:
    """(slope, S): how far the slopes of "above this cutpoint or not" differ between cutpoints.

    Each is one Newton step from the common slope, and they are compared as in Brant's (1990) test.
    """
    X = dense(at.rows.X[:, at.problem.coefficients.columns[at.problem.coefficients.slopes]])
    X = (X - X.mean(axis=0)).T
    scores, information = np.empty((2, len(at.eta) - 1, len(X), at.eta.shape[-1]))
    for k, below in enumerate(at.mean().cumsum(axis=0)[:-1]):
        scores[k], information[k] = X @ ((y <= k) - below), X**2 @ (below * (1 - below))
    information = np.maximum(information, 1e-100)
    common = scores.sum(axis=0) / information.sum(axis=0)
    return np.sqrt(((scores - common * information) ** 2 / information).sum(axis=0))


def _scatter(y: Array, at: Evaluation) -> dict[str, Array]:
    """Dispersion is the mean squared Pearson residual, which is 1 where the variance is right."""
    size = at.rows.observations[:, None]
    squares = (y - size * at.mean()) ** 2 / np.maximum(size * at.variance(), 1e-100)
    return {"dispersion": squares.mean(0), "share of zeros": (y == 0).mean(0)}


def _by_fifth(name: str, y: Array, mean: Array, at: Evaluation) -> dict[str, Array]:
    """The average observation, overall and by prediction. Equal predictions stay together."""
    size = at.rows.observations[:, None]
    found = {name: y.sum(0) / size.sum()}
    if np.ptp(mean, axis=0).all():
        edges = np.quantile(mean, np.linspace(0, 1, 6), axis=0, method="nearest")
        for fifth, k in (("lowest", 0), ("middle", 2), ("highest", 4)):
            inside = (edges[k] <= mean) & (mean <= edges[k + 1])
            found[f"{name}, {fifth} fifth"] = (y * inside).sum(0) / (size * inside).sum(0)
    return found


def furthest(values: Array) -> Array:
    """(S,): for each draw, whichever of the (k, S) values is furthest from 0."""
    return values[np.abs(values).argmax(axis=0), np.arange(values.shape[1])]


def _standard(values: Array) -> Array:
    return (values - values.mean(0)) / values.std(0)


STATISTICS: dict[str, Callable[[Array, Checked], dict[str, Array]]] = {
    "shape": _shapes,
    "errors": _errors,
    "rates": _rates,
    "counts": _counts,
    "zeros": _zeros,
    "limits": _limits,
    "survival": _survival,
    "ranks": _ranks,
    "levels": _levels,
}
