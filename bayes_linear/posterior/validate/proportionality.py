"""Whether each term's effect on the hazard changes with time: Grambsch and Therneau's (1994) test.

It is the score test for adding x·g(t) to the log hazard, where g is Kaplan and Meier's share with
an event by t, as in R's `cox.zph`. Time is cut into short periods, in each of which a row has O
events and is expected to have E (`follow_up.py`). With x centred on its mean in each period and
stratum, weighted by E, period k has

    the score Uₖ = Σ x·(O − E),    and the information Iₖ = Σ x·xᵀ·E.

Let Aⱼ = Σ gₖʲ·Iₖ. Once the constant effects are allowed for, the trends have

    the score U = Σ gₖ·Uₖ − A₁·A₀⁻¹·Σ Uₖ,    with the variance V = A₂ − A₁·A₀⁻¹·A₁.

A term's statistic is Uᵀ·V⁻¹·U over its columns, which is χ² if its effect is as the model says. It
is taken at the posterior mean, with no replicates, so it hardly depends on the sampler's seed.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.inputs.formula.layout import choices
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.model.families.survival.life_table import LifeTable
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import training_rows
from bayes_linear.posterior.validate.follow_up import FollowUp

_PERIODS = 32  # with which a straight trend loses a thousandth of its information
# These hold the test to a few seconds. The work goes as rows × columns².
_MOST_ROWS, _MOST_WORK = 200_000, 4e8
_MOST_COLUMNS = 500
_LEAST_VARIANCE = 1e-9  # of a trend, beside that of the constant effect. Less is rounding error


class Trend(NamedTuple):
    """The test of one term, or of all together."""

    statistic: float
    degrees: int
    advice: str

    @property
    def p_value(self) -> float:
        return float(special.chdtrc(self.degrees, self.statistic))

    @property
    def usual_range(self) -> Array:
        """Which holds 90% of the statistics where there is no trend."""
        return special.chdtri(self.degrees, [0.95, 0.05])


def trends(fitted: FittedModel, rng: np.random.Generator) -> dict[str, Trend]:
    """By name: one for each term and cause, and last one for all. Varying terms need none."""
    family, design = fitted.problem.family, fitted.design
    assert isinstance(family, Survival)
    layout, _ = design.formulas[""]
    slopes = range(layout.has_intercept, len(layout.names))
    if not 0 < len(slopes) <= _MOST_COLUMNS:
        return {}
    follow_up = _at_posterior_mean(fitted, int(_MOST_WORK / len(slopes) ** 2), rng)
    X = dense(follow_up.at.rows.X[:, slopes.start : slopes.stop])
    X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    names = np.array(layout.names[slopes.start :])
    terms = np.array(_term_of_each_column(design)[slopes.start :])
    is_tested = ~np.isin(names, family.varying_columns)

    tests: dict[str, Trend] = {}
    overall = np.zeros(2)
    for cause, prefix in enumerate(family.prefixes):
        U, V = _trend_scores(follow_up, X, cause)
        for term in dict.fromkeys(terms[is_tested].tolist()):
            own = is_tested & (terms == term)
            statistic, degrees = _chi_squared(U, V, own)
            advice = _advice(family, term, prefix, names[own], U[own])
            if degrees:
                tests[f"{family.assumption}, {prefix}{term}"] = Trend(statistic, degrees, advice)
        overall += _chi_squared(U, V, is_tested)
    if tests:
        clearest = min(tests.values(), key=lambda test: (test.p_value, -test.statistic))
        tests[family.assumption] = Trend(overall[0], int(overall[1]), clearest.advice)
    return tests


def _at_posterior_mean(fitted: FittedModel, most: int, rng: np.random.Generator) -> FollowUp:
    rows = training_rows(fitted.problem, "predictive_check()")
    count = min(rows.n, most, _MOST_ROWS)
    block = rows.take(np.sort(rng.choice(rows.n, count, replace=False)))
    effects = [b[..., None] for b in fitted.mean_effects]
    at = evaluate(fitted.problem, block, fitted.mean_beta[None], fitted.median_scales, effects)
    return FollowUp.real(at, rng)


def _term_of_each_column(design: Design) -> list[str]:
    """As `varying=` would name it. A smooth's line goes by its column."""
    layout, _ = design.formulas[""]
    return [
        ":".join(part.factor.stands_for or part.factor.name for part in parts)
        for parts in layout.products
        for _ in choices(parts)
    ]


def _trend_scores(follow_up: FollowUp, X: Array, cause: int) -> tuple[Array, Array]:
    """U and V. V is 0 in any direction that the rows say nothing of."""
    rows = follow_up.at.rows
    stratum = rows.known.get("stratum", np.zeros(len(rows))).astype(np.intp)
    by_stratum = sparse.csr_array((np.ones(len(rows)), (stratum, np.arange(len(rows)))))
    table = LifeTable.of(rows.y, rows.weights, rows.known["event"] > 0, rows.known.get("entry"))
    edges = follow_up.real_event_times(np.arange(1, _PERIODS) / _PERIODS)
    survival = table.at(table.survival, [-1, *edges, np.inf], 1)
    g = 1 - (survival[:-1] + survival[1:]) / 2

    scores, informations = [], []
    for observed, expected in follow_up.periods(edges, cause):
        O, E = rows.weights * observed[:, 0], rows.weights * expected[:, 0]  # noqa: E741
        total = np.maximum(by_stratum @ E, 1e-300)
        centred = X - ((by_stratum @ (E[:, None] * X)) / total[:, None])[stratum]
        # A stratum's level in a period is free, as it is in Cox's partial likelihood.
        E = E * ((by_stratum @ O) / total)[stratum]
        scores.append(O @ centred)
        informations.append(centred.T @ (E[:, None] * centred))
    A0, A1, A2 = np.tensordot([g**0, g, g**2], informations, axes=1)
    explained = A1 @ np.linalg.pinv(A0, hermitian=True)
    U = g @ scores - explained @ np.sum(scores, axis=0)
    variances, directions = np.linalg.eigh(A2 - explained @ A1)
    variances[variances <= _LEAST_VARIANCE * A0.max()] = 0
    return U, directions * variances @ directions.T


def _chi_squared(U: Array, V: Array, columns: Any) -> tuple[float, int]:
    """The statistic of some columns together, and its degrees of freedom."""
    values, vectors = np.linalg.eigh(V[np.ix_(columns, columns)])
    informed = values > _LEAST_VARIANCE * V.max()
    scores = U[columns] @ vectors[:, informed]
    return float(scores**2 @ (1 / values[informed])), int(informed.sum())


def _advice(family: Survival, term: str, prefix: str, columns: Array, U: Array) -> str:
    finding = f"The effect of {prefix}{term} changes with time more than the model allows"
    if len(columns) == 1:
        finding = (
            f"The effect of {prefix}{columns[0]} changes with time: its hazard ratio "
            f"{'rises' if U[0] > 0 else 'falls'} more than the model allows"
        )
    baseline = "" if family.units == "log hazard" else ' with distribution="flexible"'
    return (
        f'{finding}, so its coefficient is an average. Let it change, by varying="{term}"'
        f"{baseline}; or give each level of a label its own baseline, by strata=."
    )
