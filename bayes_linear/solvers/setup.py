"""From a design, its rows and the user's arguments to a `Problem`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.passes import reduce_rows
from bayes_linear.design.rows import Block, JoinedRows, MemoryRows, Rows
from bayes_linear.errors import InputError, listing, warn
from bayes_linear.noise import Bernoulli, Noise
from bayes_linear.problem import defaults, qr
from bayes_linear.problem.moments import Moments
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.approximation import approximate
from bayes_linear.solvers.separation import certainly_overlaps, separating_terms
from bayes_linear.solvers.soundness import require_identified

_LARGEST = 1e75  # the fourth power of a column's size must not overflow or underflow


def build(
    design: Design,
    rows: Rows,
    *,
    noise: Noise,
    prior: object | Mapping[str, object],
    intercept: object,
    sigma: object,
    center: bool,
) -> Problem:
    binary = isinstance(noise, Bernoulli)
    moments, R = _summarise(rows, binary, (*design.terms, design.response))
    centre = np.zeros(rows.d)
    if center and design.has_intercept:
        centre[1:] = moments.mean[1:-1]
    scales = defaults.Scales(design, moments, binary)
    problem = Problem(
        terms=design.terms,
        has_intercept=design.has_intercept,
        priors=defaults.term_priors(scales, prior, intercept, centred=center),
        centre=centre,
        noise=noise,
        sigma=None if binary else defaults.sigma_prior(scales, sigma),
        moments=moments,
        factor=R,
        rows=rows,
    )
    return _checked(problem)


def extend(problem: Problem, rows: Rows) -> Problem:
    """The problem with more rows, and the same priors and centring point."""
    if rows.n == 0:
        return problem
    moments, R = _summarise(rows, problem.logistic, (*problem.terms, "the response"))
    if problem.factor is not None and R is not None:
        R = qr.merge(problem.factor, R)
    old = problem.rows if problem.reducible else problem.require_rows("update()")
    # A factor is all that Gaussian noise needs, so a file of old rows is free to go away.
    keep = old is not None and (old.in_memory or not problem.reducible)
    joined = JoinedRows(old, rows) if old is not None and keep else None
    return _checked(replace(problem, moments=problem.moments.merge(moments), factor=R, rows=joined))


def emptied(problem: Problem) -> Problem:
    """The linear problem with no rows at all, whose posterior is its prior."""
    rows, width = problem.require_rows("Emptying"), problem.d + 1
    none = MemoryRows(rows.load("Emptying")[:0], next(rows.frames()).iloc[:0])
    moments = Moments(0, 0.0, *np.zeros((3, width)), *np.full((2, width), np.nan))
    return replace(problem, moments=moments, factor=np.zeros((1, width)), rows=none)


def restore(problem: Problem, rows: Rows) -> Problem:
    """The problem with its discarded rows handed back, once they prove to be the same rows."""
    known = problem.moments
    if rows.n != known.count:
        raise InputError(
            f"The model was fitted to {known.count:,} rows, and `data` has {rows.n:,} usable "
            "ones. Pass the training rows."
        )
    columns = (*problem.terms, "the response")
    given = reduce_rows(rows, partial(Moments.of, binary=problem.logistic), Moments.merge)
    gap = np.maximum(np.abs(given.mean - known.mean), np.abs(given.sd - known.sd))
    allowed = 1e-6 * known.sd + 1e-9 * known.rms
    if differing := np.flatnonzero(gap > allowed).tolist():
        names = [columns[j] for j in differing]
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


def _summarise(rows: Rows, binary: bool, names: tuple[str, ...]) -> tuple[Moments, Array | None]:
    def summarise(block: Block) -> tuple[Moments, Any]:
        # A linear model's offset is part of its response, which is checked below.
        if binary and (np.abs(block.offset) > _LARGEST).any():
            raise InputError("The offset is too large to compute with. It is counted in logits.")
        with np.errstate(over="ignore", invalid="ignore"):
            return Moments.of(block, binary=binary), None if binary else qr.factor(block)

    def merge(a: tuple[Moments, Any], b: tuple[Moments, Any]) -> tuple[Moments, Any]:
        return a[0].merge(b[0]), None if binary else qr.merge(a[1], b[1])

    with np.errstate(over="ignore", invalid="ignore"):
        moments, R = reduce_rows(rows, summarise, merge)
        size = moments.rms * np.sqrt(moments.n)
    zero = moments.constant & (moments.low == 0)
    if extreme := np.flatnonzero(~zero & ~((size > 1 / _LARGEST) & (size < _LARGEST))).tolist():
        raise InputError(
            f"The values of {listing([names[j] for j in extreme])} are too large or too small to "
            "compute with. Change their units."
        )
    return moments, R


def _checked(problem: Problem) -> Problem:
    """Refuse a problem whose coefficients have no posterior, and warn of separated classes."""
    flat = problem.priors.flat
    if problem.factor is not None:
        require_identified(problem, problem.factor[:, :-1])
        return problem
    if flat.any():
        R = reduce_rows(problem.require_rows("Fitting"), qr.factor, qr.merge)
        require_identified(problem, R[:, :-1])
    near_mode = approximate(problem).expansion
    if near_mode is None or certainly_overlaps(problem, near_mode):
        return problem
    if flat.any() and (terms := separating_terms(problem, flat)):
        raise InputError(
            f"{_separation(problem, terms)} Under a flat prior the coefficients grow without "
            "limit, so there is no mode and no posterior. Use a proper prior, such as the default."
        )
    # A horseshoe is chosen for wide tables, where separation is the rule and its slab the remedy.
    expected = flat.all() or problem.priors.horseshoe is not None
    if not expected and (terms := separating_terms(problem, np.ones_like(flat))):
        warn(
            f"{_separation(problem, terms)} Only the prior keeps the coefficients finite, so "
            "their size reflects the prior as much as the data."
        )
    return problem


def _separation(problem: Problem, terms: list[str]) -> str:
    if problem.moments.constant[-1]:
        return "Every row has the same outcome, which is complete separation."
    names = listing([term for term in terms if term != "Intercept"])
    return f"Separation: the outcome of some or all rows is predicted perfectly by {names}."
