"""Numbering the cells of a cross-classification: the combinations of codes that rows have.

first column     0  1  0  1
second column    2  2  2  0
cell             0  1  0  2
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def cell_numbers(n: int, columns: Iterable[Any], *, sort: bool = False) -> NDArray[np.intp]:
    """For each of n rows, a number from 0 up. Each column has whole codes from 0.

    Cells are numbered as they first appear, or with `sort` by the first column and then the next.
    """
    cells = np.zeros(n, np.intp)
    for codes in columns:
        # Numbering them afresh after each column keeps these pairs from overflowing.
        pairs = cells * (int(codes.max(initial=0)) + 1) + codes
        cells, _ = pd.factorize(pairs, sort=sort)
    return cells


def values_in_cells(
    cells: NDArray[np.intp], factors: Iterable[pd.Categorical], most: int | None = None
) -> list[list[Any]]:
    """For each factor that the `cells` cross, its value in each cell, or in the first `most`."""
    example_rows = np.empty(cells.max(initial=-1) + 1, np.intp)
    example_rows[cells] = np.arange(len(cells))
    return [
        factor.categories.take(factor.codes[example_rows[:most]]).tolist() for factor in factors
    ]
