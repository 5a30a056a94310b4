"""Numbering the cells of a cross-classification: the combinations of codes that rows have."""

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
        cells = pd.factorize(cells * (int(codes.max(initial=0)) + 1) + codes, sort=sort)[0]
    return cells
