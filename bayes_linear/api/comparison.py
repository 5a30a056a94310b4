"""Fits of the same data, ranked by how well they predict rows left out."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear.api.fit import Fit
from bayes_linear.arrays import Array
from bayes_linear.display import WholeFrame
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.retransformation import InverseTransform
from bayes_linear.posterior.subsets import training_rows
from bayes_linear.posterior.validate import loo_groups
from bayes_linear.posterior.validate.kfold import by_folds
from bayes_linear.posterior.validate.loo import leave_out
from bayes_linear.posterior.validate.pointwise import LeftOut, Outcomes, warn_of_influence

# Below these a difference, or its standard error, means little (Sivula and others, 2020).
_LEAST_DIFFERENCE = 4
_FEWEST_ROWS = 100


def compare(
    fits: Mapping[Any, Fit],
    *,
    by: str | None = None,
    method: str = "loo",
    k: int = 10,
    seed: int = 0,
    data: Any = None,
) -> pd.DataFrame:
    """Rank fits by how well they predict rows that were left out.

    The table has a row for each fit, best first, with a `verdict` in words. `elpd` is the score,
    `elpd_diff` the gap to the best, and `dse` that gap's standard error. `weight` is the fit's
    share in the mixture that predicts best (stacking). Fits with a survey, `cluster=`, `quantile=`
    or imputed values cannot be compared.

    Args:
        fits: `{name: fit}`, two or more, of the same response on the same rows. Transforms of one
            column, such as `log(wage)` and `wage`, are compared in the column's own units.
        by: A group, whose levels are left out whole. At least one of the fits must have it.
        method: `"loo"`, which needs no refits, or `"kfold"`, which refits each on the same folds.
        k: For `"kfold"`, the number of folds.
        seed: For `"kfold"`, a whole number that decides the folds.
        data: The training rows, for fits that no longer hold them: one table, or `{name: rows}`.

    Example:
        >>> diabetes = bl.datasets.load("diabetes")
        >>> small = bl.linear("target ~ bmi", diabetes).sample(seed=1)
        >>> large = bl.linear("target ~ bmi + bp", diabetes).sample(seed=1)
        >>> bl.compare({"small": small, "large": large})[["elpd_diff", "dse", "verdict"]].round()
               elpd_diff  dse               verdict
        fit
        large        0.0  0.0        Predicts best.
        small      -17.0  6.0  Worse than the best.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError('compare() takes two or more fits by name, as in {"a": fit, "b": other}.')
    fitted = {name: _restored(name, fit, data, fits) for name, fit in fits.items()}
    if not isinstance(method, str) or method not in ("loo", "kfold"):
        raise InputError(f'method must be "loo" or "kfold", not {method!r}.')
    for each in fitted.values():
        each.require_likelihood("compare()")
    jacobians = _require_same_data(fitted)
    by = by or next(filter(None, (each.design.spec.subject for each in fitted.values())), None)
    levels = None if by is None else _shared_levels(fitted, by)
    results = {}
    for name, model in fitted.items():
        if method == "kfold":
            left_out = by_folds(model, k, seed, levels, joint=bool(levels))
        elif levels:
            left_out = loo_groups.leave_out(model, levels)
        else:
            left_out = leave_out(model, "compare()")
        warn_of_influence(left_out, f"In {name!r}: ", by)
        jacobian = jacobians[name]
        if levels:  # a level's density has the Jacobians of all its rows
            weights = Outcomes.of(training_rows(model.problem, "compare()")).weights
            weights = weights / levels.weights[levels.codes]
            jacobian = np.bincount(levels.codes, weights * jacobian, len(left_out.elpd))
        results[name] = replace(left_out, elpd=left_out.elpd + jacobian)
    return _ranking(results, "levels" if levels else "rows")


def _ranking(results: Mapping[Any, LeftOut], unit: str) -> pd.DataFrame:
    """The table of ArviZ's `compare`, which itself cannot count a row more than once."""
    order = sorted(results, key=lambda name: -results[name].total_elpd.estimate)
    best = results[order[0]]
    shares = _stacking(np.array([results[name].elpd for name in order]), best.outcomes.weights)
    table = []
    for rank, (name, share) in enumerate(zip(order, shares, strict=True)):
        total = results[name].total_elpd
        line = {"rank": rank, "elpd": total.estimate, "se": total.se, "weight": share}
        table.append(line | _against(results[name], best, unit))
    return WholeFrame(table, pd.Index(order, name="fit", tupleize_cols=False))


def _restored(name: Hashable, fit: Any, data: Any, fits: Mapping[Any, Fit]) -> FittedModel:
    if not isinstance(fit, Fit):
        raise InputError(f"{name!r} is a {type(fit).__name__}, not a fit. Pass model.sample().")
    if isinstance(data, Mapping) and set(data) <= set(fits):
        data = data.get(name)
    return fit._fitted(data if fit.model._problem.rows is None else None)


def _shared_levels(fitted: Mapping[Any, FittedModel], by: object) -> loo_groups.Levels:
    """A fit that lacks the group, such as one that pools its levels, takes them from the others."""
    every = {name: loo_groups.groups_of(each) for name, each in fitted.items()}
    if not (having := [name for name in fitted if by in every[name]]):
        known = list(dict.fromkeys(group for groups in every.values() for group in groups))
        raise InputError(
            f"by= takes a group of one of the fits, as g is in (1 | g), and {by!r} is not one. "
            f"They have {in_quotes(known) if known else 'none'}."
        )
    first, *others = (loo_groups.Levels.of(fitted[name], by) for name in having)
    for name, other in zip(having[1:], others, strict=True):
        if not np.array_equal(pd.factorize(first.codes)[0], pd.factorize(other.codes)[0]):
            raise InputError(
                f"{having[0]!r} and {name!r} cannot be compared: their rows differ in {by}."
            )
    return first


def _require_same_data(fitted: Mapping[Any, FittedModel]) -> dict[Any, Any]:
    """Gives what each fit's log densities lack to be those of the response that all share."""
    outcomes = {
        name: Outcomes.of(training_rows(each.problem, f"compare(), for {name!r},"))
        for name, each in fitted.items()
    }
    first, *others = fitted
    jacobians: dict[Any, Any] = dict.fromkeys(fitted, 0.0)
    transformed = any(not each.design.spec.terms.response.column for each in fitted.values())
    same = all(np.array_equal(outcomes[first].y, outcomes[name].y) for name in others)
    if transformed and not same and not any(each.support.discrete for each in fitted.values()):
        for name, each in fitted.items():
            outcomes[name], jacobians[name] = _in_own_units(name, each, outcomes[name])
    for name in others:
        if reason := _difference(fitted[first], outcomes[first], fitted[name], outcomes[name]):
            raise InputError(f"{first!r} and {name!r} cannot be compared: {reason}")
    return jacobians


def _in_own_units(name: Hashable, fitted: FittedModel, own: Outcomes) -> tuple[Outcomes, Array]:
    """Of the column that the response is a transform of; and what that adds to a log density."""
    try:
        inverse = InverseTransform.of(fitted.design)
    except InputError as error:
        raise InputError(
            f"{name!r} cannot be compared with a fit of another response: {error}"
        ) from None
    frames = training_rows(fitted.problem, "compare()").frames()
    column = np.concatenate([frame[inverse.column].to_numpy(float) for frame in frames])
    seen, undone = own.sides == 0, inverse(own.y)
    jacobian = np.where(seen, -inverse.log_slope(own.y), 0.0)
    agrees = np.isclose(undone, column, 1e-6, 1e-9 * np.nanstd(column))
    if not (np.isfinite(jacobian).all() and agrees[seen].all()):
        raise InputError(
            f"{name!r} cannot be compared with a fit of another response: {fitted.design.response} "
            f"is not one-to-one with a finite slope at every value of {inverse.column}, as sqrt is "
            "not at 0. Add a constant inside it."
        )
    sides = own.sides * np.sign(inverse(own.y.max() + 1) - inverse(own.y.max()))
    upper, truncation = (
        np.where(np.isfinite(end), inverse(np.where(np.isfinite(end), end, own.y)), end)
        for end in (own.upper, own.truncation)
    )
    y = np.where(agrees, column, undone)
    return replace(own, y=y, sides=sides, upper=upper, truncation=truncation), jacobian


def _difference(a: FittedModel, in_a: Outcomes, b: FittedModel, in_b: Outcomes) -> str | None:
    if a.support.discrete != b.support.discrete:
        return "one gives probabilities and the other densities. Compare models of one kind."
    same_rows = "Fit both to the same rows in the same order, dropping missing values first."
    if len(in_a.y) != len(in_b.y):
        return f"they have {len(in_a.y):,} and {len(in_b.y):,} rows. {same_rows}"
    # Rows that are merely numbered, as an array's are, can stand for rows with any labels.
    numbers = pd.RangeIndex(len(in_a.y))
    numbered = (not f.design.dropped and o.index.equals(numbers) for f, o in ((a, in_a), (b, in_b)))
    if not in_a.index.equals(in_b.index) and not any(numbered):
        return f"their rows have different indexes. {same_rows}"
    alike = (in_a.sides == in_b.sides) & np.isclose(in_a.upper, in_b.upper, rtol=1e-9, atol=0)
    if count := np.count_nonzero(~alike):
        return (
            f"for {count:,} rows one gives a probability, of a censored value or of a zero, where "
            "the other gives a density or another probability. Fit both with the same censoring."
        )
    if not np.array_equal(in_a.causes, in_b.causes):
        return "they tell different causes apart. Fit both with the same event=."
    if not np.allclose(in_a.truncation, in_b.truncation, rtol=1e-9, atol=0):
        return "their rows enter at different times. Fit both with the same entry=."
    labels = a.design.labels
    y, theirs = in_b.y, b.design.labels
    if labels and theirs and set(theirs) <= set(labels):
        y = np.array([labels.index(label) for label in theirs], float)[y.astype(int)]
    elif a.levels and not theirs and not any(isinstance(level, str) for level in a.levels):
        in_a = replace(in_a, y=np.array(a.levels, float)[in_a.y.astype(int)])
    elif b.levels and not labels and not any(isinstance(level, str) for level in b.levels):
        y = np.array(b.levels, float)[y.astype(int)]
    if not np.allclose(in_a.y, y, rtol=1e-12, atol=0):
        if a.design.response == b.design.response:
            return f"their rows have different values of {a.design.response}. {same_rows}"
        return (
            f"their responses, {a.design.response} and {b.design.response}, differ. Fit both to "
            "the same column, with any transform written in the formula."
        )
    if not np.allclose(in_a.weights, in_b.weights, rtol=1e-12, atol=0):
        return "their rows have different weights. Fit both with the same weights."
    return None


def _against(left_out: LeftOut, best: LeftOut, unit: str) -> dict[str, Any]:
    gap, dse, subsampling = left_out.elpd_difference(best)
    if left_out is best:
        verdict = "Predicts best."
    elif -gap < max(_LEAST_DIFFERENCE, 2 * np.hypot(dse, subsampling)):
        verdict = "Not clearly worse than the best."
    elif left_out.outcomes.weights.sum() < _FEWEST_ROWS:
        verdict = f"Worse than the best, though with so few {unit} dse is often too small."
    else:
        verdict = "Worse than the best."
    return {
        "p": left_out.total_p.estimate,
        "elpd_diff": gap,
        "dse": dse,
        **({"subsampling_dse": subsampling} if left_out.subsample else {}),
        "influential": len(left_out.unreliable),
        "verdict": verdict,
    }


def _stacking(elpd: Array, weights: Array) -> Array:
    """The mixture of fits with the highest weighted log score, from `elpd` of shape (fits, n)."""
    from scipy.optimize import LinearConstraint, minimize

    density, weights = special.softmax(elpd, axis=0), weights / weights.sum()

    def loss(shares: Array) -> tuple[float, Array]:
        mixture = np.maximum(shares @ density, 1e-100)
        return -weights @ np.log(mixture), -density @ (weights / mixture)

    count = len(elpd)
    shares = minimize(
        loss,
        np.full(count, 1 / count),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * count,
        constraints=LinearConstraint(np.ones(count), 1, 1),
        tol=1e-14,
    ).x.clip(0)
    return shares / shares.sum()
