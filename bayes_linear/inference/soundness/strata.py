"""Refusing a term that the strata leave nothing to learn from.

Each stratum has a level of its own. So a column that is the same throughout each stratum, as a
hospital's size is where the strata are hospitals, has a coefficient that only the priors decide.
"""

import numpy as np

from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.model.problem import Problem

_ROWS = 1000  # at a time. The first few nearly always show that every column varies
_ROUNDING = 1e-12  # of a column's size


def require_variation_within_strata(problem: Problem) -> None:
    family = problem.family
    if problem.rows is None or not (isinstance(family, Survival) and family.strata):
        return
    slopes = np.array(problem.coefficients.predictors[0].slopes, np.intp)
    first_rows: dict[float, np.ndarray] = {}  # by stratum
    is_alike = np.ones(len(slopes), bool)
    for rows in (some for block in problem.rows.blocks() for some in block.split(_ROWS)):
        X = dense(rows.X[:, problem.coefficients.columns[slopes]])
        strata = rows.known["stratum"].tolist()
        firsts = [first_rows.setdefault(k, x) for k, x in zip(strata, X, strict=True)]
        is_alike &= np.isclose(X, firsts, _ROUNDING, 0).all(axis=0)
        if not is_alike.any():
            return
    raise InputError(
        f"Within each stratum, {listing([problem.names[j] for j in slopes[is_alike]])} never "
        "changes, so the strata's baselines take up its effect. Leave it out, or use a group, as "
        "in (1 | centre), in place of strata=."
    )
