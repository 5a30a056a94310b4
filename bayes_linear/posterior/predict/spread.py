"""Whether the noise's spread changes with a predictor, and what that does in original units.

Where log y has the sd σ(x), the mean of y is exp(μ + σ(x)²/2). A model with one σ gives two arms
with equal μ the same mean, however their spreads differ (Manning 1998). In general the mean of
h(μ + σ·ε) is about that of a model whose μ is higher by κ·(σ(x)² − σ²)/2, where κ = h″/h′.
With σ(x) linear in the design's columns, that is a change in the coefficients: the tilt.

No answer is corrected by so rough a figure. One that the tilt would move too far is refused.
"""

from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.formula.layout import choices
from bayes_linear.model.problem import Problem
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.original import Inverse

_LEVEL = 0.005  # of the test, over all columns together
_MOST_NAMED = 5  # terms, in the advice

# The share by which an average must be off to matter; and predictions, in root mean square over
# the rows, which have the rest of the model's approximations to bear too.
MATTERS, MATTERS_TO_ROWS = 0.03, 0.1


class UnevenSpreadError(InputError):
    """An answer in original units needs a spread that the model does not have."""


def uneven_spread(
    problem: Problem, design: Design, inverse: Inverse, rows: Block, mu: Array, sigma: Array
) -> dict[str, Array]:
    """`tilt` and `evidence`, (d,): the latter is a z-score where the test finds one, and else 0.

    μ and σ are (rows, draws). Residuals at draws, unlike those at a mean, have the same spread in
    rows of high leverage and in small groups as anywhere else.
    """
    tilt, evidence = np.zeros((2, problem.d))
    own = problem.coefficients.predictors[0]
    if problem.wide or not own.slopes:
        return {"tilt": tilt, "evidence": evidence}
    X, w, r = rows.dense().X[:, own.columns], rows.weights, (rows.y[:, None] - mu) / sigma
    # Glejser's test regresses |r| on a column. The second term frees it of error in μ, to which it
    # is otherwise open where the noise is skewed (Im 2000; Machado and Santos Silva 2000).
    u = (np.abs(r) - np.average(np.sign(r).mean(axis=1), weights=w) * r).mean(axis=1)
    u = u / np.average(u, weights=w) - 1  # about σ(x)/σ − 1
    centred = X - np.average(X, axis=0, weights=w)
    # A column that the formula for σ has is dealt with there.
    dealt = {x for side, (layout, _) in design.formulas.items() if side for x in layout.names}
    tested = (np.ptp(X, axis=0) > 0) & [name not in dealt for name in design.names[own.columns]]
    scores = np.zeros(len(tested))
    scores[tested] = _scores(centred[:, tested], u, w)
    critical = -special.ndtri(_LEVEL / 2 / max(int(tested.sum()), 1))
    if (found := np.abs(scores) > critical).any():
        root = np.sqrt(w)
        slopes = np.linalg.lstsq(root[:, None] * centred[:, found], root * u)[0]
        slopes *= 1 - critical / np.abs(scores).max()  # the least that the test leaves plausible
        bend = np.median(np.abs(inverse.bend(mu.mean(axis=1))))
        change = bend * np.mean(sigma**2) * centred[:, found] @ slopes  # in each row's μ
        if bend * np.ptp(change) > MATTERS:
            # The residuals together have the right average over the rows, so the tilt keeps it.
            change -= special.logsumexp(bend * change, b=w / w.sum()) / bend
            tilt[own.span] = np.linalg.lstsq(X, change)[0]
            evidence[own.span] = scores * found
    return {"tilt": tilt, "evidence": evidence}


def _scores(centred: Array, u: Array, w: Array) -> Array:
    """Of u's slope on each column, by the larger of two standard errors.

    White's is not misled by one wild residual in a rare level, nor the usual one by a few that
    happen to be alike.
    """
    squares = (w[:, None] * centred) ** 2
    variance = np.maximum(u**2 @ squares, np.average(u**2, weights=w) * squares.sum(axis=0))
    return (w * u) @ centred / np.sqrt(variance + np.finfo(float).tiny)


def refusal(fitted: FittedModel) -> UnevenSpreadError:
    assert fitted.inverse is not None
    design, own = fitted.design, fitted.problem.coefficients.predictors[0]
    evidence = np.abs(fitted.draws.residuals["evidence"][own.span])
    columns: Any = [parts for parts in design.layout.products for _ in choices(parts)][own.columns]
    clearest = (columns[j] for j in np.argsort(-evidence) if evidence[j])
    terms = list(dict.fromkeys(part.factor.name for parts in clearest for part in parts))
    formula, column = " + ".join(terms[:_MOST_NAMED]), fitted.inverse.column
    kept = ", beside the terms that it has" * bool(design.spec.sides)
    return UnevenSpreadError(
        f"The spread of {design.response} changes with {' and '.join(terms[:_MOST_NAMED])}, which "
        f"the model does not allow for, so an answer in the units of {column} would be wrong. "
        f'Let the spread vary, with sigma="~ {formula}"{kept}; or model the mean of {column} '
        "itself, with bl.gamma."
    )
