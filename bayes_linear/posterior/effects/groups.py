"""The effects of each level, and how far they are pooled."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inference.mixed.level_factors import factorise
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.rows import LatentRows
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import of_output
from bayes_linear.model.problem import Problem
from bayes_linear.posterior.diagnose.diagnostics import describe, tails
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import thinned, training_rows

_WORK = 4 * 10**6  # draws × levels × columns², over which the pooling is averaged


def group_names(problem: Problem) -> list[str]:
    """Of the groups and the series."""
    return list(dict.fromkeys(problem.latent[k].name for k in problem.grouped))


def places_of(problem: Problem, group: object) -> list[int]:
    """The terms of one group or series, by output. None will do where there is only one."""
    if not (names := group_names(problem)):
        raise InputError("This needs a group-level term, such as (1 | g), and the model has none.")
    if group is None and len(names) == 1:
        group = names[0]
    if not isinstance(group, str) or group not in names:
        raise InputError(f"Name one of the model's groups, {in_quotes(names)}, not {group!r}.")
    return [k for k in problem.grouped if problem.latent[k].name == group]


def index_of(design: Design, problem: Problem, places: Sequence[int]) -> pd.MultiIndex:
    terms = [problem.latent[k] for k in places]
    columns = [term.prefix + column for term in terms for column in term.columns]
    labels = design.latent[terms[0].part].labels
    return pd.MultiIndex.from_product([labels, columns], names=["level", "term"])


def group_effects(fitted: FittedModel, group: object, interval: float) -> pd.DataFrame:
    tails(interval)
    places = places_of(fitted.problem, group)
    each = [fitted.effects[k] for k in places]
    draws = (np.hstack(each) if len(each) > 1 else each[0]).reshape(-1, len(fitted.beta))
    parts = np.array_split(draws, -(-len(draws) // fitted.piece))
    table = pd.concat([describe(part.astype(float), None, interval) for part in parts])
    rows = (counts := fitted.problem.latent[places[0]].rows).repeat(len(draws) // len(counts))
    table = table.assign(rows=rows if (rows % 1).any() else rows.astype(int))
    table["pooling"] = np.hstack([pooling(fitted, k) for k in places]).ravel()
    return table.set_axis(index_of(fitted.design, fitted.problem, places))


def pooling(fitted: FittedModel, k: int) -> Array:
    """(J, q): each effect's variance given the scales and all other terms, over its prior's."""
    H, unit = fitted.draws.information[k].T, fitted.problem.family.noise_parameter
    few = thinned(fitted, max(_WORK // H.size, 100))
    (term, psi), total = few.terms[k], np.zeros(H.shape[1:])
    sharper = (np.median(fitted.scales[unit]) / few.scales[unit]) ** 2 if unit else 1.0
    sharper = np.broadcast_to(sharper, len(psi))[:, None, None, None]
    for some in np.array_split(np.arange(len(psi)), -(-len(psi) * H.size // 2**19)):
        prior = term.precision(psi[some])
        targets = (term.uncentring @ prior.root).mT  # each reported effect is one of these times u
        after, before = (factorise(prior, x * H).variances(targets) for x in (sharper[some], 0))
        total += (after / before).sum(axis=0)
    return np.transpose(total) / len(psi)


def unpooled(fitted: FittedModel, k: int) -> Array:
    """(J, q): the effects that each level's own rows point to; NaN where they are too few.

    It is one Newton step from the posterior means, which with Gaussian noise is least squares.
    """
    term, problem = fitted.problem.latent[k], fitted.problem
    (J, q), scales = term.shape, {name: np.median(x) for name, x in fitted.scales.items()}
    score, H, own = np.zeros(J * q), np.zeros((J, q, q)), partial(of_output, problem.family)
    for block in training_rows(problem, "The shrinkage plot").blocks():
        at = Evaluation(problem, block, fitted.mean_eta(block), scales)
        part = block.latent[term.part]
        Z, weight = term.centred(part).Z * term.typical, own(at.information(), term.output, 2)
        score += own(at.score(), term.output) @ LatentRows(part.codes, Z).matrix(J)
        for a, b in np.ndindex(q, q):
            H[:, a, b] += np.bincount(part.codes, weight * Z[:, a] * Z[:, b], J)
    values = np.linalg.eigvalsh(H)
    enough, step = values[:, 0] > 1e-9 * values[:, -1], np.full((J, q), np.nan)
    step[enough] = np.linalg.solve(H[enough], score.reshape(J, q, 1)[enough])[..., 0]
    return fitted.effects[k].mean(axis=-1, dtype=float) + step * term.typical @ term.uncentring.T
