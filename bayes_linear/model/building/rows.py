"""A problem with other rows: more of them, none, or the discarded ones handed back."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.inputs.design.rows import Block, JoinedRows, MemoryRows, Rows
from bayes_linear.model.building.build import learnt, merge, summarise, warn_of_sampling_weights
from bayes_linear.model.building.latent import count_levels
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.model.summaries.moments import Moments


def extend(problem: Problem, design: Design, rows: Rows) -> Problem:
    """The problem with more rows, and the same priors and centring."""
    if rows.n == 0:
        return problem
    added = summarise(rows, problem.family, (*design.names, "the response"))
    warn_of_sampling_weights(added[0])
    moments, R = merge((problem.moments, problem.triangle), added)
    # A triangle is all that Gaussian noise needs, so a file of old rows is free to go away.
    enough = is_least_squares(problem) and not problem.latent
    old = problem.rows if enough else problem.require_rows("update()")
    keep = old is not None and (old.in_memory or not enough)
    joined = JoinedRows(old, rows) if old is not None and keep else None
    family = learnt(problem.family, rows)
    problem = replace(problem, family=family, moments=moments, triangle=R, rows=joined)
    if joined is None or not problem.latent:
        return problem
    linked = any(term.linked for term in problem.latent)  # whose times may now have other places
    return with_latent_of(
        design, replace(problem, rows=joined.encoded_by(design) if linked else joined)
    )


def with_latent_of(design: Design, problem: Problem) -> Problem:
    """With the levels and columns that the design's latent terms now have, and the same priors."""
    counted, terms = count_levels(problem.require_rows("Fitting"), design, problem.family), []
    for term in problem.latent:
        own, encoder = counted[term.part], design.latent[term.part]
        centre = np.pad(term.centre, (0, len(encoder.columns) - len(term.centre)))
        shape = {"columns": encoder.columns, "blocks": encoder.blocks, "sites": encoder.sites}
        terms.append(replace(term, rows=own.rows, checksum=own.checksum, centre=centre, **shape))
    return replace(problem, latent=tuple(terms))


def with_rows(problem: Problem, block: Block) -> Problem:
    """The problem on some of its rows, with the same priors, centring and levels."""
    rows = MemoryRows(block, pd.DataFrame())
    moments, R = summarise(rows, problem.family, ("a column",) * (rows.d + 1))
    latent = tuple(
        replace(
            term, rows=np.bincount(block.latent[term.part].codes, block.weights, len(term.rows))
        )
        for term in problem.latent
    )
    return replace(problem, moments=moments, triangle=R, rows=rows, latent=latent)


def emptied(problem: Problem) -> Problem:
    """The linear problem with no rows at all, whose posterior is its prior."""
    rows, width = problem.require_rows("Emptying"), problem.d + 1
    none = MemoryRows(rows.load("Emptying")[:0], next(rows.frames()).iloc[:0])
    arrays = *np.zeros((3, width)), *np.full((2, width), np.nan), np.zeros(0)
    moments = Moments(0, 0.0, 0.0, *arrays)
    return replace(problem, moments=moments, triangle=np.zeros((1, width)), rows=none)


def restore(problem: Problem, design: Design, rows: Rows) -> Problem:
    """The problem with its discarded rows handed back, once they prove to be the same rows."""
    known = problem.moments
    if rows.n != known.count:
        raise InputError(
            f"The model was fitted to {known.count:,} rows, and `data` has {rows.n:,} usable "
            "ones. Pass the training rows."
        )
    columns = (
        *(design.names if has_several_outputs(problem.family) else problem.names),
        "the response",
    )
    given = reduce_rows(rows, partial(Moments.of, family=problem.family), Moments.merge)
    gap = np.maximum(np.abs(given.mean - known.mean), np.abs(given.sd - known.sd))
    allowed = 1e-6 * known.sd + 1e-9 * known.rms
    names = [columns[j] for j in np.flatnonzero(gap > allowed)]
    if not np.allclose([given.n, *given.totals], [known.n, *known.totals], rtol=1e-6, atol=0):
        names.append("its totals")
    counted = count_levels(rows, design, problem.family)
    names = names or [term.name for term in problem.latent if not counted[term.part].is_of(term)]
    if names:
        raise InputError(
            f"`data` is not what the model was fitted to: it differs in {listing(names)}. "
            "Pass the training rows."
        )
    covariance_gap = np.abs(given.products - known.products) / known.n
    if (covariance_gap > allowed * (known.sd + allowed)[-1] + known.sd * allowed[-1]).any():
        raise InputError(
            "`data` is not what the model was fitted to: its columns are paired differently, as "
            "when one is sorted without the others. Pass the training rows."
        )
    return replace(problem, rows=rows)
