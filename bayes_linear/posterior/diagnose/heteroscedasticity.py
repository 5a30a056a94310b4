"""Whether the noise's spread changes with a predictor, and what that does in original units.

Where log y = μ + σ(x)·ε with normal ε, the mean of y is exp(μ + σ(x)²/2). A model with one σ gives
two arms with equal μ the same mean, however their spreads differ (Manning 1998).

In general let g undo the response's transform, and let κ = g″/g′. To second order, the mean of
g(μ + σ(x)·ε) is that of the model with one σ whose μ is higher by

    κ·(σ(x)² − σ²)/2 ≈ κ·σ²·u(x),    where u(x) = σ(x)/σ − 1.

Glejser's (1969) test estimates u(x), by regressing the residuals' sizes on the design's columns X.
The change in μ is then linear in X, so it is a change in the coefficients, which we call the tilt.

No answer is corrected by so rough a figure. `perturbations.py` refuses one that the tilt would move
too far.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.formula.layout import choices
from bayes_linear.model.problem import Problem
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.retransformation import InverseTransform

# The level of the test, over all columns together. It is low, as a false alarm refuses an answer.
_TEST_LEVEL = 0.005
_MOST_NAMED = 5  # terms, in the advice

# The share by which an answer may be off. These are judgements, and the manual states them.
# Predictions get more, as they have the rest of the model's approximations to bear too.
TOLERATED_IN_AVERAGES = 0.03
TOLERATED_IN_PREDICTIONS = 0.1


class UnevenSpreadError(InputError):
    """An answer in original units needs a spread that the model does not have."""


def uneven_spread(
    problem: Problem,
    design: Design,
    inverse: InverseTransform,
    rows: Block,
    mu: Array,
    sigma: Array,
) -> dict[str, Array]:
    """The `tilt` of each coefficient, and the `evidence` for it, which is a z-score.

    Both are (d,), and 0 unless the test finds a change in spread that is large enough to matter.

    μ and σ are (rows, draws). Residuals at draws, unlike those at a mean, have the same spread in
    rows of high leverage and in small groups as anywhere else.
    """
    record = {"tilt": np.zeros(problem.d), "evidence": np.zeros(problem.d)}
    predictor = problem.coefficients.predictors[0]  # that of μ
    if problem.wide or not predictor.slopes or not problem.family.mean_is_eta:
        return record
    w = rows.weights
    X = rows.dense().X[:, predictor.columns]
    centred = X - np.average(X, axis=0, weights=w)
    u = _relative_sizes((rows.y[:, None] - mu) / sigma, w)

    tested = _columns_to_test(design, design.names[predictor.columns], X)
    z = np.zeros(len(tested))
    z[tested] = _z_scores(centred[:, tested], u, w)
    critical = -special.ndtri(_TEST_LEVEL / 2 / max(int(tested.sum()), 1))  # Bonferroni's
    significant = np.abs(z) > critical
    if not significant.any():
        return record

    root_w = np.sqrt(w)
    slopes = np.linalg.lstsq(root_w[:, None] * centred[:, significant], root_w * u)[0]
    slopes *= 1 - critical / np.abs(z).max()  # the least that the test leaves plausible
    kappa = np.median(np.abs(inverse.curvature(mu.mean(axis=1))))
    change_in_mu = kappa * np.mean(sigma**2) * centred[:, significant] @ slopes
    if kappa * np.ptp(change_in_mu) > TOLERATED_IN_AVERAGES:
        # The residuals together have the right average over the rows, so the tilt keeps it.
        change_in_mu -= special.logsumexp(kappa * change_in_mu, b=w / w.sum()) / kappa
        record["tilt"][predictor.span] = np.linalg.lstsq(X, change_in_mu)[0]
        record["evidence"][predictor.span] = np.where(significant, z, 0)
    return record


def _relative_sizes(r: Array, w: Array) -> Array:
    """An estimate of u in each row, (rows,), from standardised residuals r, (rows, draws).

    Glejser's test takes |r|. Where the noise is skewed, that is open to error in μ. Taking away
    r·mean(sign r) frees it of that (Im 2000; Machado and Santos Silva 2000).
    """
    mean_sign = np.average(np.sign(r).mean(axis=1), weights=w)
    sizes = (np.abs(r) - mean_sign * r).mean(axis=1)
    return sizes / np.average(sizes, weights=w) - 1


def _columns_to_test(design: Design, names: tuple[str, ...], X: Array) -> NDArray[np.bool_]:
    """Those that vary, but for any that the formula for σ has already."""
    modelled = set[str]()
    for side, (layout, _) in design.formulas.items():
        if side:  # the formula for μ has the side ""
            modelled.update(layout.names)
    return (np.ptp(X, axis=0) > 0) & [name not in modelled for name in names]


def _z_scores(centred: Array, u: Array, w: Array) -> Array:
    """For each column x, the score Σ w·x·u over the larger of two standard errors.

    White's is not misled by one wild residual in a rare level, nor the usual one by a few that
    happen to be alike.
    """
    squares = (w[:, None] * centred) ** 2
    white_variance = u**2 @ squares
    usual_variance = np.average(u**2, weights=w) * squares.sum(axis=0)
    variance = np.maximum(white_variance, usual_variance) + np.finfo(float).tiny
    return (w * u) @ centred / np.sqrt(variance)


def uneven_spread_error(fitted: FittedModel) -> UnevenSpreadError:
    """The error that names the predictors at fault, and says what to fit instead."""
    assert fitted.inverse is not None
    column = fitted.inverse.column
    factors = _factors_by_evidence(fitted)[:_MOST_NAMED]
    formula = " + ".join(factors)
    beside = ", beside the terms that it has" if fitted.design.spec.sides else ""
    return UnevenSpreadError(
        f"The spread of {fitted.design.response} changes with {' and '.join(factors)}, which "
        f"the model does not allow for, so an answer in the units of {column} would be wrong. "
        f'Let the spread vary, with sigma="~ {formula}"{beside}; or model the mean of {column} '
        "itself, with bl.gamma."
    )


def _factors_by_evidence(fitted: FittedModel) -> list[str]:
    """The formula's factors behind the significant columns, with the clearest first."""
    predictor = fitted.problem.coefficients.predictors[0]
    evidence = np.abs(fitted.draws.residuals["evidence"][predictor.span])
    products = fitted.design.layout.products
    parts_by_column: Any = [parts for parts in products for _ in choices(parts)][predictor.columns]
    significant = [j for j in np.argsort(-evidence) if evidence[j]]
    return list(dict.fromkeys(part.factor.name for j in significant for part in parts_by_column[j]))
