"""The rows' cross-products A, cut into the blocks that `cholesky.py` eliminates.

This is all the work that does not depend on the scales. The terms of one nest come first, from the
innermost out. The corner has the rest: any terms that are crossed with the nest, and then A's dense
border. For pupils within schools, crossed with teachers, the upper half of A is

               pupil   school   teacher   border
    pupil        H       C      across      C
    school               H      across      C
    teacher                     corner    corner
    border                                corner

A term has J levels of q effects. H is block diagonal, with a q × q block for each level. A pupil's
row of C has entries only for that pupil's own school, and for the border. So a term's [H, C] is one
dense array, (q, columns, J), and is worked on for all the levels at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.mixed.layout import Layout, Products
from bayes_linear.inference.mixed.nesting import Parents, find_nests, sparse_terms

# Limits on the crossed effects, whose block is dense and costs the cube of their number. At the
# first it takes 288 MB. At the second it costs a 64th as much, and can be factorised freely.
MOST_CROSSED = 6000
FEW_CROSSED = 1500
# Eliminating a series fills in all its entries with the crossed terms. This many take 400 MB.
_MOST_FILL = 5e7
# A batch of levels has about 1 MB of [H, C], so that it stays in the cache. With 100,000 levels of
# two effects, one batch of them all made a density take 1.75 times as long.
_CACHED = 2**17
_FEWEST_LEVELS = 500  # in a batch. A rule of thumb: with fewer, NumPy's calls outweigh their work
# The times of a series up to which a dense T × T inverse is used. A rule of thumb: a product with
# it does T times the arithmetic of substitution, but is one call of BLAS.
_LONGEST_PERIOD = 64


class TooCrossed(InputError):
    """The dense part of the factor would be too large."""


class Outer(NamedTuple):
    """A later term of the nest, as an inner term sees it."""

    term: int
    parent: Any  # (J,): the outer level in which each inner level lies
    columns: slice  # of the inner term's [H, C]


class Batch(NamedTuple):
    """Some levels of a term that are eliminated together. They depend on no others.

    In a balanced panel all the series have the same gaps and the same H, and so share one factor.
    `period` is then their length, and otherwise 0. The corner needs only the sums of squares and
    products of their C, so a `summary` can stand in: the C of a few made-up series with those sums.
    """

    levels: slice
    period: int = 0
    summary: Array | None = None


@dataclass(frozen=True, eq=False)
class Blocks:
    """Each list has an entry for each term of the `nest`, but `across` is empty if none crosses."""

    layout: Layout
    nest: Sequence[int]
    rows: list[Array]  # [H, C], (..., q, columns, J)
    outer: list[list[Outer]]
    batches: list[list[Batch]]
    across: list[Any]  # sparse, (J·q, crossed effects)
    corner: Array
    corner_layout: Layout  # of the crossed and the dense terms
    corner_places: Any  # in x
    border: int  # how many of the last columns, of C and of the corner, are A's border

    @property
    def crossed(self) -> int:
        """The number of crossed effects, which come first in the corner."""
        return len(self.corner_places) - self.border

    def border_columns(self, position: int) -> slice:
        """Those of [H, C], for the term at this position in the nest."""
        return slice(self.rows[position].shape[-2] - self.border, None)


def whole_blocks(layout: Layout, A: Products, most_crossed: int = MOST_CROSSED) -> Blocks:
    """With every term: the nest of the one with the most levels, and all others in the corner."""
    nests, parents = find_nests(layout, A)
    nest = nests[0]
    crossed = [k for k in sparse_terms(layout, A) if k not in nest]
    count = len(layout.places(crossed))
    series = [k for k in nest if layout.terms[k].linked]
    fill = count * len(layout.places(series))
    if count > most_crossed or fill > _MOST_FILL * most_crossed / MOST_CROSSED:
        raise TooCrossed(
            f"The groups or series are crossed, and beside the largest they have {count:,} "
            "effects, which is too many to factorise. Use sample(), which has no such limit."
        )
    return cut_into_blocks(layout, A, nest, parents, crossed)


def cut_into_blocks(
    layout: Layout,
    A: Products,
    nest: Sequence[int],
    parents: Parents,
    crossed: Sequence[int] = (),
    *,
    summarise: bool = True,
) -> Blocks:
    """For a nest, some crossed terms and the border. Any other sparse terms are left out.

    A caller that will change C must not ask to `summarise` it.
    """
    rows = []
    outer = []
    batches = []
    for position, k in enumerate(nest):
        outer.append(_outer_terms(layout, k, nest[position + 1 :], parents))
        rows.append(_rows_of_term(layout, A, k, outer[-1]))
        if crossed:  # whose sparse block is eliminated in one piece
            batches.append([Batch(slice(None))])
            continue
        gaps = layout.terms[k].gaps
        plain = [Batch(levels) for levels in _cached_levels(rows[-1], gaps)]
        if position == 0 and layout.terms[k].linked:  # a later term's H changes with the scales
            summarised = summarise and not outer[-1]
            plain = [_shared(batch, rows[-1], gaps, summarise=summarised) for batch in plain]
        batches.append(plain)

    places = layout.places(crossed)
    across = []
    corner = A.xx
    if crossed:
        across = [A.zz[layout.spans[k]][:, places] for k in nest]
        among_crossed = A.zz[places][:, places].toarray()
        corner = np.block([[among_crossed, A.zx[places]], [A.zx[places].T, A.xx]])
    dense_terms = [k for k in layout.terms if k not in sparse_terms(layout, A)]
    return Blocks(
        layout=layout,
        nest=nest,
        rows=rows,
        outer=outer,
        batches=batches,
        across=across,
        corner=corner,
        corner_layout=layout.only([*crossed, *dense_terms]),
        corner_places=np.append(places, A.sparse_size + np.arange(len(A.xx))),
        border=len(A.xx),
    )


def _outer_terms(layout: Layout, k: int, later: Sequence[int], parents: Parents) -> list[Outer]:
    outer = []
    start = layout.terms[k].shape[1]  # after H
    for term in later:
        stop = start + layout.terms[term].shape[1]
        outer.append(Outer(term, parents[k, term], slice(start, stop)))
        start = stop
    return outer


def _rows_of_term(layout: Layout, A: Products, k: int, outer: Sequence[Outer]) -> Array:
    """Term k's [H, C], (q, columns, J)."""
    index = np.arange(layout.m)
    places = layout.by_level(index, k)
    parts = [A.level_blocks(layout, k)]
    for term, parent, _ in outer:
        places_of_parents = layout.by_level(index, term)[:, parent]
        i, j = np.broadcast_arrays(places[:, None], places_of_parents)
        parts.append(A.zz[i.flatten(), j.flatten()].reshape(i.shape))
    parts.append(A.zx[places].mT)
    return np.concatenate(parts, axis=1)


def _cached_levels(rows: Array, gaps: Array) -> list[slice]:
    """Runs of levels that fit in the cache. A series is never cut: its first gap is NaN."""
    size = max(_CACHED // rows[..., 0].size, _FEWEST_LEVELS)
    chain_starts = np.flatnonzero(np.isnan(gaps))
    _, first_in_run = np.unique(chain_starts // size, return_index=True)
    starts = chain_starts[first_in_run].tolist()
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], None], strict=True)]


def _shared(batch: Batch, rows: Array, gaps: Array, *, summarise: bool) -> Batch:
    """A batch of series, for which q is 1, with their period and summary if they are all alike."""
    H = rows[0, 0, batch.levels]
    C = rows[0, 1:, batch.levels]
    period = _period(gaps[batch.levels], H) if len(C) else 0
    if period and summarise:
        return Batch(batch.levels, period, _summary(C, period))
    return Batch(batch.levels, period)


def _period(gaps: Array, H: Array) -> int:
    """The length of the series, if there are several, all short and alike. Otherwise it is 0."""
    starts = np.flatnonzero(np.isnan(gaps))
    if len(starts) < 2:
        return 0
    period = int(starts[1])
    if len(gaps) % period or not 1 < period <= _LONGEST_PERIOD:
        return 0
    pattern = np.array([np.nan_to_num(gaps, nan=-1), H])
    repeats = np.allclose(pattern[:, period:], pattern[:, :-period], rtol=1e-12, atol=0)
    return period if repeats else 0


def _summary(C: Array, period: int) -> Array:
    """From C, (columns, J), to (1, columns, few·period).

    With a row for each series that has all its numbers, the made-up series are the QR triangle's.
    """
    columns = len(C)
    by_series = C.reshape(columns, -1, period).swapaxes(0, 1).reshape(-1, columns * period)
    made_up = np.linalg.qr(by_series, "r")
    return made_up.reshape(-1, columns, period).swapaxes(0, 1).reshape(1, columns, -1)
