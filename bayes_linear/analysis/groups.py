"""The effects of each level, and how far they are pooled."""

import numpy as np
import pandas as pd

from bayes_linear.analysis.diagnostics import describe, tails
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.subsets import thinned, training_rows
from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.rows import GroupRows
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.problem.problem import Evaluation

_WORK = 4 * 10**6  # draws × levels × columns², over which the pooling is averaged


def place_of(design: Design, group: object) -> int:
    """Which grouping is meant. None will do where there is only one."""
    names = [grouping.name for grouping in design.groupings]
    if not names:
        raise InputError("This needs a group-level term, such as (1 | g), and the model has none.")
    if group is None and len(names) == 1:
        return 0
    if not isinstance(group, str) or group not in names:
        raise InputError(f"Name one of the model's groups, {in_quotes(names)}, not {group!r}.")
    return names.index(group)


def index_of(design: Design, k: int) -> pd.MultiIndex:
    grouping = design.groupings[k]
    return pd.MultiIndex.from_product([grouping.labels, grouping.columns], names=["level", "term"])


def group_effects(fitted: FittedModel, group: object, interval: float) -> pd.DataFrame:
    tails(interval)
    k = place_of(fitted.design, group)
    term, draws = fitted.problem.groups[k], fitted.effects[k].reshape(-1, len(fitted.beta))
    parts = np.array_split(draws, -(-len(draws) // fitted.piece))
    table = pd.concat([describe(part.astype(float), None, interval) for part in parts])
    rows = term.rows.repeat(term.shape[1])
    table = table.assign(rows=rows if (rows % 1).any() else rows.astype(int))
    table["pooling"] = _pooling(fitted, k).ravel()
    return table.set_axis(index_of(fitted.design, k))


def _pooling(fitted: FittedModel, k: int) -> Array:
    """Each effect's variance given the scales and all other terms, over its prior variance."""
    from bayes_linear.solvers.groups.levels import eliminate

    term, H, unit = (
        fitted.problem.groups[k],
        fitted.draws.information[k],
        fitted.problem.family.unit,
    )
    q, few = term.shape[1], thinned(fitted, max(_WORK // H.size, 100))
    sharper = np.median(fitted.scales[unit]) / few.scales[unit] if unit else 1.0
    centred = term.centring @ few.roots[k] * np.reshape(sharper, (-1, 1, 1))
    total = np.zeros((q, term.shape[0]))
    # The variance is ‖R⁻ᵀΛᵀt‖², where the effect as it is reported is t·b.
    targets = np.broadcast_to(term.uncentring.T[..., None], (q, q, term.shape[0]))
    rows = np.concatenate([H.transpose(1, 2, 0), targets], axis=1)
    for roots in np.array_split(centred, -(-len(centred) * rows.size // 2**20)):
        variance = (eliminate(roots, rows)[:, :, q:] ** 2).sum(axis=1)
        total += (variance / ((term.uncentring @ roots) ** 2).sum(axis=-1)[..., None]).sum(axis=0)
    return total.T / len(centred)


def unpooled(fitted: FittedModel, k: int) -> Array:
    """(J, q): the effects that each level's own rows point to; NaN where they are too few.

    It is one Newton step from the posterior means, which with Gaussian noise is least squares.
    """
    term, problem = fitted.problem.groups[k], fitted.problem
    (J, q), scales = term.shape, {name: np.median(x) for name, x in fitted.scales.items()}
    score, H, first = np.zeros(J * q), np.zeros((J, q, q)), problem.family.first
    for block in training_rows(problem, "The shrinkage plot").blocks():
        at, codes = (
            Evaluation(problem, block, fitted.mean_eta(block), scales),
            block.groups[k].codes,
        )
        Z, weight = block.groups[k].Z @ term.uncentring * term.typical, first(at.information(), 2)
        score += first(at.score()) @ term.matrix(GroupRows(codes, Z))
        for a, b in np.ndindex(q, q):
            H[:, a, b] += np.bincount(codes, weight * Z[:, a] * Z[:, b], J)
    values = np.linalg.eigvalsh(H)
    enough, step = values[:, 0] > 1e-9 * values[:, -1], np.full((J, q), np.nan)
    step[enough] = np.linalg.solve(H[enough], score.reshape(J, q, 1)[enough])[..., 0]
    return fitted.effects[k].mean(axis=-1, dtype=float) + step * term.typical @ term.uncentring.T
