"""One pass over the encoded rows, in pieces that fit the processor's cache, on all cores.

Whatever needs a sum over the rows is written as a summary of one `Block`, and a way to merge two
summaries. It then serves rows in memory, in files and on a cluster alike:

    def sums(block):
        return block.weights.sum(), block.weights @ block.X

    total_weight, column_sums = reduce_rows(rows, sums, add)
"""

import functools
from collections.abc import Callable
from typing import Any

from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.runtime.threads import across_cores

_CELLS = 2**18  # numbers in a piece, which take 2 MB
_ROWS_PER_COLUMN = 4  # in a piece at least, or merging d × d summaries would cost the most
_SPARSE_ROWS = 2**20  # in a piece of a sparse X, whose rows take little room


def reduce_rows[T](
    rows: Rows,
    summarise: Callable[[Block], T],
    merge: Callable[..., Any],
    width: int = 0,
    *,
    dense: bool = False,
) -> T:
    """Summarise every piece of `rows` and merge the summaries, earlier rows on the left.

    `width` is how many numbers `summarise` makes for each row, if that is more than d. A summary
    that needs more of a sparse X than its products asks for `dense` pieces.
    """
    size = _piece_rows(rows.d, width, sparse=rows.sparse and not dense)
    if rows.sparse and dense:
        summarise = functools.partial(_made_dense, summarise)
    return rows.reduce(functools.partial(_reduce_block, summarise, merge, size), merge)


def add(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    """Merge tuples element by element: numbers and arrays are summed, and lists are joined."""
    return tuple(a + b for a, b in zip(left, right, strict=True))


def _piece_rows(d: int, width: int, *, sparse: bool) -> int:
    """How many rows make a piece. The d columns of a sparse X take next to no room."""
    if width > d or (sparse and width):
        return max(_CELLS // width, 1)
    if sparse:
        return _SPARSE_ROWS
    return max(_CELLS // d, _ROWS_PER_COLUMN * d)


def _made_dense[T](summarise: Callable[[Block], T], block: Block) -> T:
    return summarise(block.dense())


def _reduce_block[T](
    summarise: Callable[[Block], T], merge: Callable[[T, T], T], size: int, block: Block
) -> T:
    pieces = list(block.split(size)) or [block]  # no rows still have a summary
    return functools.reduce(merge, across_cores(summarise, pieces))
