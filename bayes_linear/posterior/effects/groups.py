"""The effects of each level of a group, and how far they are pooled.

A term has J levels with q effects b each. An effect's pooling factor (Gelman and Pardoe 2006) is
here its variance given the scales and all other terms, over its prior variance. For a level with n
rows of noise σ, and an intercept of sd τ, that is

    (σ²/n) / (σ²/n + τ²).

It is near 1 where the effect rests on the other levels, and near 0 where it rests on its own rows.
In general n/σ² gives way to H, the information that the level's rows have about b.
"""

import math
from collections.abc import Sequence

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
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import describe, tails
from bayes_linear.posterior.subsets import thinned, training_rows

# The pooling factor is averaged over as many draws as these allow. They count draws × J × q².
_MOST_WORK = 4 * 10**6  # in all, which bounds the time
_WORK_AT_ONCE = 2**19  # which bounds the memory
_FEWEST_DRAWS = 100  # their mean is off by a tenth of the factor's posterior sd

_SINGULAR = 1e-9  # of H's largest eigenvalue. A least one below this is taken for rounding error


def group_names(problem: Problem) -> list[str]:
    """The names of the model's groups and series, each once."""
    return list(dict.fromkeys(problem.latent[k].name for k in problem.grouped))


def places_of(problem: Problem, group: object) -> list[int]:
    """The places of a group's latent terms, one for each output. None will do for a lone group."""
    names = group_names(problem)
    if not names:
        raise InputError("This needs a group-level term, such as (1 | g), and the model has none.")
    if group is None and len(names) == 1:
        group = names[0]
    if not isinstance(group, str) or group not in names:
        raise InputError(f"Name one of the model's groups, {in_quotes(names)}, not {group!r}.")
    return [k for k in problem.grouped if problem.latent[k].name == group]


def index_of(design: Design, problem: Problem, places: Sequence[int]) -> pd.MultiIndex:
    """(level, term), for the effects of these latent terms of one group."""
    terms = [problem.latent[k] for k in places]
    columns = [term.prefix + column for term in terms for column in term.columns]
    labels = design.latent[terms[0].part].labels
    return pd.MultiIndex.from_product([labels, columns], names=["level", "term"])


def group_effects(fitted: FittedModel, group: object, interval: float) -> pd.DataFrame:
    """`mean`, `sd`, `lower` and `upper` of each effect, its level's `rows`, and its `pooling`."""
    tails(interval)
    places = places_of(fitted.problem, group)
    by_term = [fitted.effects[k] for k in places]
    effects = np.hstack(by_term) if len(by_term) > 1 else by_term[0]  # which may be large to copy
    J, q, S = effects.shape
    pieces = np.array_split(effects.reshape(J * q, S), math.ceil(J * q / fitted.piece))
    table = pd.concat([describe(piece.astype(float), None, interval) for piece in pieces])

    rows = fitted.problem.latent[places[0]].rows.repeat(q)
    table["rows"] = rows if (rows % 1).any() else rows.astype(int)
    table["pooling"] = np.hstack([pooling(fitted, k) for k in places]).ravel()
    return table.set_axis(index_of(fitted.design, fitted.problem, places))


def pooling(fitted: FittedModel, k: int) -> Array:
    """The pooling factor of each effect of term k, (J, q), averaged over the draws."""
    H = fitted.draws.information[k].T  # (q, q, J), at the median scales
    few = thinned(fitted, max(_MOST_WORK // H.size, _FEWEST_DRAWS))
    term, psi = few.terms[k]
    S = len(psi)

    # The information goes as 1/σ², so each draw has its own multiple of H.
    multiple = np.ones(S)
    sigma = fitted.problem.family.noise_parameter
    if sigma:
        multiple *= (fitted.median_scales[sigma] / few.scales[sigma]) ** 2

    total = np.zeros(H.shape[1:])
    for draws in np.array_split(np.arange(S), math.ceil(S * H.size / _WORK_AT_ONCE)):
        prior = term.precision(psi[draws])
        # The factors are of standardised effects u. A reported effect is a column of this times u.
        combinations = (term.uncentring @ prior.root).mT
        given_rows = factorise(prior, multiple[draws, None, None, None] * H)
        without_rows = factorise(prior, 0 * H)
        ratios = given_rows.variances(combinations) / without_rows.variances(combinations)
        total += ratios.sum(axis=0)
    return total.T / S


def unpooled(fitted: FittedModel, k: int) -> Array:
    """The effects that each level's own rows point to, (J, q), or NaN where those are too few.

    It is b + H⁻¹·score: one Newton step from the posterior means, with no prior. Under Gaussian
    noise that is least squares.
    """
    problem = fitted.problem
    term = problem.latent[k]
    J, q = term.shape
    score = np.zeros(J * q)
    H = np.zeros((J, q, q))
    for block in training_rows(problem, "The shrinkage plot").blocks():
        at = Evaluation(problem, block, fitted.mean_eta(block), fitted.median_scales)
        row_scores = of_output(problem.family, at.score(), term.output)
        row_information = of_output(problem.family, at.information(), term.output, axes=2)
        part = block.latent[term.part]
        Z = term.centred(part).Z * term.typical  # in like units, so H's eigenvalues compare
        score += row_scores @ LatentRows(part.codes, Z).matrix(J)
        for a, b in np.ndindex(q, q):
            H[:, a, b] += np.bincount(part.codes, row_information * Z[:, a] * Z[:, b], J)

    eigenvalues = np.linalg.eigvalsh(H)
    identified = eigenvalues[:, 0] > _SINGULAR * eigenvalues[:, -1]
    step = np.full((J, q), np.nan)
    step[identified] = np.linalg.solve(H[identified], score.reshape(J, q, 1)[identified])[..., 0]
    return fitted.mean_effects[k] + (step * term.typical) @ term.uncentring.T
