"""From a design, its rows and the user's arguments to a `Problem`."""

from dataclasses import replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.formulas.degrees import products
from bayes_linear.design.passes import reduce_rows
from bayes_linear.design.rows import Block, Rows
from bayes_linear.errors import InputError, listing
from bayes_linear.families.base import Family
from bayes_linear.problem import qr
from bayes_linear.problem.centring import Centring
from bayes_linear.problem.defaults import Defaults
from bayes_linear.problem.groups import group_terms
from bayes_linear.problem.moments import Moments
from bayes_linear.problem.problem import Problem
from bayes_linear.problem.products import Residuals
from bayes_linear.problem.stated import terms_of

_LARGEST = 1e75  # the fourth power of a column's size must not overflow or underflow

type _Summary = tuple[Moments, Array | None]


def build(
    design: Design,
    rows: Rows,
    family: Family,
    *,
    prior: object,
    intercept: object,
    center: bool,
    group_sd: object = None,
) -> Problem:
    moments, R = summarise(rows, family, (*design.names, design.response))
    centre = np.zeros(rows.d)
    if center and design.has_intercept:
        centre[1:] = moments.mean[1:-1]

    def measure() -> Residuals:
        found, triangle = products(design.layout), R
        if found and (triangle is None or "se" in design.spec.inputs):
            triangle = reduce_rows(rows, qr.of_observations, qr.merge)
        return Residuals.of(found, triangle, moments, design.has_intercept)

    defaults = Defaults(design, family, moments, center, measure)
    terms = terms_of(defaults, prior, intercept)
    # A joint prior is scaled to the data as the defaults are.
    scaled = np.concatenate([term.by_default | bool(term.refusal) for term in terms])
    mixing = (
        defaults.residuals.mixing(scaled) if scaled[int(design.has_intercept) :].any() else None
    )
    family, centring = family.with_defaults(defaults.response), Centring(centre[None], mixing)
    groups = group_terms(replace(defaults, family=family), rows, group_sd)
    parts = family, terms, centring, moments, R, rows, groups
    return Problem(design.names, design.has_intercept, *parts)


def summarise(rows: Rows, family: Family, names: tuple[str, ...]) -> _Summary:
    """The moments, and the triangle if the family has additive noise, in one pass."""
    additive = family.noise is not None

    def of(block: Block) -> _Summary:
        # With additive noise the offset is part of the response, which is checked below.
        if not additive and (np.abs(block.offset) > _LARGEST).any():
            raise InputError(
                f"The offset is too large to compute with. It is added to the {family.units}."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            return Moments.of(block, family), qr.of_rows(block) if additive else None

    with np.errstate(over="ignore", invalid="ignore"):
        moments, R = reduce_rows(rows, of, merge)
        size = moments.rms * np.sqrt(moments.n)
    zero = moments.constant & (moments.low == 0)
    if extreme := np.flatnonzero(~zero & ~((size > 1 / _LARGEST) & (size < _LARGEST))).tolist():
        raise InputError(
            f"The values of {listing([names[j] for j in extreme])} are too large or too small to "
            "compute with. Change their units."
        )
    return moments, R


def merge(a: _Summary, b: _Summary) -> _Summary:
    return a[0].merge(b[0]), None if a[1] is None or b[1] is None else qr.merge(a[1], b[1])
