"""A problem with other rows: more of them, fewer, none, or the discarded ones handed back.

The priors and the centring always stay as they were, so the model is the same one.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.inputs.design.rows import Block, JoinedRows, MemoryRows, Rows
from bayes_linear.model.building.build import with_learnt_baseline
from bayes_linear.model.building.latent import count_levels
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.model.summaries.moments import Moments
from bayes_linear.model.summaries.summary import Summary, summarise

# How far the moments of the same rows may differ, once written to a file and read again. Both are
# rules of thumb, far above rounding and far below what a changed row of a small table does.
_OF_SPREAD = 1e-6  # as a share of a column's sd, or of a total
_OF_SIZE = 1e-9  # and of its root mean square, for a column that is far from zero


def extend(problem: Problem, design: Design, rows: Rows) -> Problem:
    """The problem with these rows added."""
    if rows.n == 0:
        return problem
    added = summarise(rows, problem.family, (*design.names, "the response"))
    moments, triangle = Summary(problem.moments, problem.triangle).merge(added)
    joined = _joined_rows(problem, rows)
    family = with_learnt_baseline(problem.family, design, rows)
    problem = replace(problem, family=family, moments=moments, triangle=triangle, rows=joined)
    if joined is None or not problem.latent:
        return problem
    if any(term.linked for term in problem.latent):  # a series' times may now have other places
        problem = replace(problem, rows=joined.encoded_by(design))
    return with_latent_of(design, problem)


def _joined_rows(problem: Problem, added: Rows) -> Rows | None:
    if problem.latent or not is_least_squares(problem):
        return JoinedRows(problem.require_rows("update()"), added)
    # The triangle is all that Gaussian noise needs, so a file of old rows is free to go away.
    if problem.rows is None or not problem.rows.in_memory:
        return None
    return JoinedRows(problem.rows, added)


def with_latent_of(design: Design, problem: Problem) -> Problem:
    """The problem with the levels and columns that the design's latent terms now have."""
    counts = count_levels(problem.require_rows("Fitting"), design, problem.family)
    terms = []
    for term in problem.latent:
        encoder = design.latent[term.part]
        new_columns = len(encoder.columns) - len(term.centre)
        changed = replace(
            term,
            columns=encoder.columns,
            blocks=encoder.blocks,
            sites=encoder.sites,
            centre=np.pad(term.centre, (0, new_columns)),
            rows=counts[term.part].rows,
            checksum=counts[term.part].checksum,
        )
        terms.append(changed)
    return replace(problem, latent=tuple(terms))


def with_rows(problem: Problem, block: Block) -> Problem:
    """The problem on some of its rows. It keeps all its levels, though some may have no row."""
    rows = MemoryRows(block, pd.DataFrame())
    moments, triangle = summarise(rows, problem.family, ("a column",) * (rows.d + 1))
    terms = []
    for term in problem.latent:
        by_level = np.bincount(block.latent[term.part].codes, block.weights, len(term.rows))
        terms.append(replace(term, rows=by_level))
    return replace(problem, moments=moments, triangle=triangle, rows=rows, latent=tuple(terms))


def emptied(problem: Problem) -> Problem:
    """The linear problem with no rows at all, whose posterior is its prior."""
    rows = problem.require_rows("Emptying")
    no_rows = MemoryRows(rows.load("Emptying")[:0], next(rows.frames()).iloc[:0])
    width = problem.d + 1
    moments = Moments(
        count=0,
        weight=0.0,
        n=0.0,
        mean=np.zeros(width),
        squares=np.zeros(width),
        products=np.zeros(width),
        low=np.full(width, np.nan),
        high=np.full(width, np.nan),
        totals=np.zeros(0),
    )
    return replace(problem, moments=moments, triangle=np.zeros((1, width)), rows=no_rows)


def restore(problem: Problem, design: Design, rows: Rows) -> Problem:
    """The problem with its discarded rows handed back, once they prove to be the same rows."""
    kept = problem.moments
    if rows.n != kept.count:
        raise InputError(
            f"The model was fitted to {kept.count:,} rows, and `data` has {rows.n:,} usable "
            "ones. Pass the training rows."
        )
    given = reduce_rows(rows, partial(Moments.of, family=problem.family), Moments.merge)
    names = design.names if has_several_outputs(problem.family) else problem.names
    different = _different_columns(kept, given, (*names, "the response"))
    if not different:
        counts = count_levels(rows, design, problem.family)
        different = [term.name for term in problem.latent if not counts[term.part].is_of(term)]
    if different:
        raise InputError(
            f"`data` is not what the model was fitted to: it differs in {listing(different)}. "
            "Pass the training rows."
        )
    if not _paired_alike(kept, given):
        raise InputError(
            "`data` is not what the model was fitted to: its columns are paired differently, as "
            "when one is sorted without the others. Pass the training rows."
        )
    return replace(problem, rows=rows)


def _tolerance(moments: Moments) -> Array:
    return _OF_SPREAD * moments.sd + _OF_SIZE * moments.rms


def _different_columns(kept: Moments, given: Moments, names: tuple[str, ...]) -> list[str]:
    gap = np.maximum(np.abs(given.mean - kept.mean), np.abs(given.sd - kept.sd))
    different = [names[j] for j in np.flatnonzero(gap > _tolerance(kept))]
    if not np.allclose([given.n, *given.totals], [kept.n, *kept.totals], rtol=_OF_SPREAD, atol=0):
        different.append("its totals")
    return different


def _paired_alike(kept: Moments, given: Moments) -> bool:
    """Whether each column has the same covariance with the response, within their tolerances."""
    tolerance = _tolerance(kept)
    allowed = tolerance * (kept.sd[-1] + tolerance[-1]) + kept.sd * tolerance[-1]
    return not (np.abs(given.products - kept.products) / kept.n > allowed).any()
