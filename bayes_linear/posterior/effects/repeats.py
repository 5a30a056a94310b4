"""Rows that have the same mean in every draw, so that an average need work it out only once.

A row's mean depends on its predictors and its levels, and not on its response. Once a scenario has
set some columns, and a population has taken the place of the levels, few kinds of row may be left.
In a study of 316 people who each answer 24 items, 7,584 rows come down to a few dozen.

With μ the means of the n rows, and M the (n, kinds) matrix that has a 1 at each row's kind,

    W·μ = (W·M)·(the mean of one row of each kind).

Nothing is rounded or binned: two rows are of one kind only if all their numbers are equal.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.inputs.design.cells import cell_numbers
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import as_csr, is_sparse

# Kinds to a row, beyond which merging would save too little. It changes no answer, and ends the
# search at the first column that is a continuous measurement.
_MOST_KINDS = 0.8


def merged(W: Any, blocks: Sequence[Block], integrated: Collection[int]) -> tuple[Any, list[Block]]:
    """W·M, and one row of each kind from each of the `blocks`; or all as they were.

    W is (cell, n), dense or sparse. The blocks have the same n rows, such as their columns and
    those columns' derivatives. The levels of the latent parts that are `integrated` are ignored.
    """
    kind_of_row = _kinds(blocks, integrated)
    if kind_of_row is None:
        return W, list(blocks)
    n = len(kind_of_row)
    _, examples = np.unique(kind_of_row, return_index=True)
    M = as_csr((np.ones(n), kind_of_row, np.arange(n + 1)), shape=(n, len(examples)))
    return W @ M, [block[examples] for block in blocks]


def _kinds(blocks: Sequence[Block], integrated: Collection[int]) -> NDArray[np.intp] | None:
    """A number from 0 for each row, or None where the rows are better left as they are."""
    rows = blocks[0]
    # The mean of a row in a person's path depends on that person's other rows.
    if is_sparse(rows.X) or "is_first" in rows.known or not len(rows):
        return None
    kind_of_row = np.zeros(len(rows), np.intp)
    for block in blocks:
        for column in _columns(block, integrated):
            codes, _ = pd.factorize(column, use_na_sentinel=False)
            kind_of_row = cell_numbers(len(rows), [kind_of_row, codes])
            if kind_of_row.max() + 1 > _MOST_KINDS * len(rows):
                return None
    return kind_of_row


def _columns(rows: Block, integrated: Collection[int]) -> Iterator[Any]:
    """All that a mean can read of the rows, each (n,)."""
    yield from rows.X.T
    yield rows.offset
    yield from rows.known.values()
    for part, latent in enumerate(rows.latent):
        yield from latent.Z.T
        if part not in integrated:
            yield latent.keys
