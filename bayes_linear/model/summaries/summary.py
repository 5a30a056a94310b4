"""The one pass over the rows that a problem is built from, and the checks that it allows."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.formula.limits import MAX_COLUMNS
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.summaries import qr
from bayes_linear.model.summaries.moments import Moments

_LARGEST = 1e75  # of a column's length, whose fourth power must neither overflow nor underflow


class Summary(NamedTuple):
    moments: Moments
    triangle: Array | None  # under additive noise, unless the columns are too many

    def merge(self, other: Summary) -> Summary:
        moments = self.moments.merge(other.moments)
        if self.triangle is None or other.triangle is None:
            return Summary(moments, None)
        return Summary(moments, qr.merge(self.triangle, other.triangle))


def summarise(rows: Rows, family: Family, names: tuple[str, ...]) -> Summary:
    """`names` are for errors: those of the design's columns, and then the response's."""
    with_triangle = additive_noise(family) is not None and rows.d <= MAX_COLUMNS
    with np.errstate(over="ignore", invalid="ignore"):
        summary = reduce_rows(rows, partial(_of_block, family, with_triangle), Summary.merge)
        _require_moderate_sizes(summary.moments, names)
    return summary


def _of_block(family: Family, with_triangle: bool, block: Block) -> Summary:
    # Where the mean is η the offset is a part of the response, and is checked with it.
    if not family.mean_is_eta and (np.abs(block.offset) > _LARGEST).any():
        raise InputError(
            f"The offset is too large to compute with. It is added to the {family.units}."
        )
    with np.errstate(over="ignore", invalid="ignore"):  # again, since this may be another thread
        return Summary(Moments.of(block, family), qr.of_rows(block) if with_triangle else None)


def _require_moderate_sizes(moments: Moments, names: tuple[str, ...]) -> None:
    length = moments.rms * np.sqrt(moments.n)
    moderate = (length > 1 / _LARGEST) & (length < _LARGEST)
    all_zero = moments.constant & (moments.low == 0)
    extreme = [names[j] for j in np.flatnonzero(~moderate & ~all_zero)]
    if extreme:
        raise InputError(
            f"The values of {listing(extreme)} are too large or too small to compute with. Change "
            "their units."
        )
