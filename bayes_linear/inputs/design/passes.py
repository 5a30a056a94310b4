"""One pass over the rows, in pieces that fit the processor's cache."""

import functools
from collections.abc import Callable
from typing import Any

from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.runtime.threads import across_cores

_CELLS = 2**18  # numbers in a piece


def reduce_rows[T](
    rows: Rows,
    summarise: Callable[[Block], T],
    merge: Callable[..., Any],
    width: int = 0,
    *,
    dense: bool = False,
) -> T:
    """Summarise every piece of `rows` and merge the summaries, earlier rows on the left.

    `width` is how many numbers `summarise` makes for each row, if that is more than d. One that
    needs more of X than its products asks for `dense` pieces.
    """
    # A piece has several rows for each column, or merging d × d summaries would dominate.
    size = max(_CELLS // width, 1) if width > rows.d else max(_CELLS // rows.d, 4 * rows.d)
    if rows.sparse and not dense:
        size = max(_CELLS // width, 1) if width else 4 * _CELLS
    elif rows.sparse:
        summarise = functools.partial(_made_dense, summarise)
    return rows.reduce(functools.partial(_reduce_block, summarise, merge, size), merge)


def _made_dense[T](summarise: Callable[[Block], T], block: Block) -> T:
    return summarise(block.dense())


def _reduce_block[T](
    summarise: Callable[[Block], T], merge: Callable[[T, T], T], size: int, block: Block
) -> T:
    return functools.reduce(merge, across_cores(summarise, list(block.split(size)) or [block]))


def add(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    """Merge tuples element by element: numbers and arrays are summed, and lists are joined."""
    return tuple(a + b for a, b in zip(left, right, strict=True))
