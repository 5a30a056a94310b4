"""Leaving out a whole level of a group, or a whole series, as if it were new.

A level's own effects rest mostly on its own rows. Without those rows their posterior would be so
different that importance sampling would fail. So in each draw the rows' likelihood is first
integrated over those effects, and those of any levels nested in it (`integrated_likelihood.py`).
What is left depends only on parameters that all levels inform, and `loo.py` can treat the level as
one row. This is the marginal leave-one-out of Merkle, Furr and Rabe-Hesketh (2019).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.subjects import Subjects
from bayes_linear.model.properties import is_least_squares
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import affordable, thinned, training_rows
from bayes_linear.posterior.validate import loo
from bayes_linear.posterior.validate.integrated_likelihood import integrated_log_likelihood
from bayes_linear.posterior.validate.pointwise import LeftOut, Outcomes, warn_of_influence
from bayes_linear.runtime import progress
from bayes_linear.runtime.threads import serial_blas

if TYPE_CHECKING:
    from arviz_stats import ELPDData

_PURPOSE = "Leaving out a level"

# Quadrature reads each row dozens of times for a draw, so it affords fewer draws than other work.
# These trade time against Monte Carlo error, by rule of thumb.
_QUADRATURE_CELLS = 10**7  # rows × draws
_FEWEST_DRAWS = 1000


class Levels(NamedTuple):
    """The levels of a group or of some series, or the subjects of a survival model.

    `codes` has each training row's place among them. A subject has the weight of each of its rows,
    and stands for so many people. Any other level has the weight 1.
    """

    name: str
    labels: pd.Index
    codes: Any
    weights: Array

    @staticmethod
    def of(fitted: FittedModel, group: object) -> Levels:
        names = groups_of(fitted)
        if not names:
            raise InputError(
                "This needs a term such as (1 | g) or ar1(t | g), and the model has none."
            )
        if not isinstance(group, str) or group not in names:
            raise InputError(f"Name one of the model's groups, {in_quotes(names)}, not {group!r}.")
        rows = training_rows(fitted.problem, _PURPOSE)
        if group == fitted.design.spec.subject:
            people = Subjects.in_training(fitted.design, rows)
            weights = np.empty(len(people.labels))
            weights[people.codes] = np.concatenate([block.weights for block in rows.blocks()])
            return Levels(group, people.labels, people.codes, weights)
        part = _parts_by_group(fitted)[group]
        codes = np.concatenate([block.latent[part].units for block in rows.blocks()])
        labels = pd.Index(fitted.design.latent[part].grouping.labels)
        return Levels(group, labels, codes, np.ones(len(labels)))

    @property
    def outcomes(self) -> Outcomes:
        """The levels as units. They have no one response, so that is 1."""
        ones = np.ones(len(self.labels))
        return Outcomes(y=ones, observed=ones, weights=self.weights, index=self.labels)

    def one_copy(self, block: Block) -> Block:
        """The training rows, with the weights that they have in one copy of their level."""
        return replace(block, weights=block.weights / self.weights[self.codes])


def groups_of(fitted: FittedModel) -> list[str]:
    """The names of all whose levels can be left out whole."""
    subject = fitted.design.spec.subject
    return list(dict.fromkeys([*_parts_by_group(fitted), *([subject] if subject else [])]))


def _parts_by_group(fitted: FittedModel) -> dict[str, int]:
    """For each grouping's name, the place among the design's latent terms of one that has it."""
    groupings = [encoder.grouping for encoder in fitted.design.latent]
    return {grouping.name: part for part, grouping in enumerate(groupings) if grouping.by}


def loo_by(fitted: FittedModel, group: object) -> ELPDData:
    """ArviZ's result, with a pointwise figure for each level of the group."""
    from bayes_linear.posterior.validate.elpd import loo_result

    levels = Levels.of(fitted, group)
    name = levels.name
    left_out = leave_out(fitted, levels)
    warn_of_influence(left_out, by=name)
    draws = len(for_integrals(fitted).beta)
    return loo_result(left_out, draws, "level", note_on_levels(name, joint=True))


def note_on_levels(group: str, *, joint: bool) -> str:
    """Whether a level's rows were predicted together or one by one. The totals differ widely."""
    if joint:
        return (
            f"By whole level: all the rows of a new level of {group} are predicted together, as "
            f"both loo(by={group!r}) and kfold(by={group!r}, joint=True) predict them."
        )
    return (
        f"By row: each row of a new level of {group} is predicted by itself. For the figure of "
        f"loo(by={group!r}), which is by whole level, pass joint=True."
    )


@serial_blas()
def leave_out(fitted: FittedModel, levels: Levels) -> LeftOut:
    """The figures of each level. The `levels` may be those of another fit of the same rows."""
    fitted.require_likelihood(_PURPOSE)
    block = levels.one_copy(training_rows(fitted.problem, _PURPOSE).load(_PURPOSE))
    few = for_integrals(fitted)
    good_k = loo.limit_of_k(few, _PURPOSE)
    efficiency = loo.relative_efficiency(fitted)
    count = len(levels.labels)
    parts: list[loo.Estimates] = []
    with progress.bar("Leaving groups out", count) as report:
        for log_likelihood in each_level(few, block, levels.codes, range(count)):
            as_row = log_likelihood[None]
            log_ratios = -min(levels.weights[len(parts)], 1) * as_row
            parts.append(loo.psis_estimates(as_row, log_ratios, None, efficiency))
            report(len(parts))
    elpd, p, pareto_k, largest_weight, _ = loo.Estimates.join(parts)
    return LeftOut(levels.outcomes, elpd, p, pareto_k, largest_weight, good_k)


def for_integrals(fitted: FittedModel) -> FittedModel:
    """With as many draws as there is time to integrate at. Gaussian noise needs no quadrature."""
    few = affordable(fitted)
    if is_least_squares(fitted.problem):
        return few
    return thinned(few, max(_QUADRATURE_CELLS // fitted.problem.moments.count, _FEWEST_DRAWS))


def each_level(
    fitted: FittedModel, block: Block, codes: Any, levels: Iterable[int]
) -> Iterator[Array]:
    """For each of the `levels`, its rows' log likelihood in each draw, (S,), if it were new.

    `codes` has the level of each row of the block.
    """
    problem = fitted.problem
    nested_terms = [
        k
        for k in problem.grouped
        if _lies_within(block.latent[problem.latent[k].part].units, codes)
    ]
    ends = np.cumsum(np.bincount(codes))
    rows_by_level = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    for level in levels:
        yield integrated_log_likelihood(fitted, block[rows_by_level[level]], nested_terms)


def _lies_within(inner: Any, outer: Any) -> bool:
    """Whether all the rows that share an `inner` code share their `outer` one."""
    outer_of_inner = np.zeros(inner.max() + 1, np.intp)
    outer_of_inner[inner] = outer  # that of any one of its rows
    return np.array_equal(outer_of_inner[inner], outer)
