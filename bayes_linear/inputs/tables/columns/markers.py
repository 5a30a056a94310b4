"""The cells that the user has named as missing.

With `bl.File(path, na=["***", -200])`, the cells `***`, `-200` and `-200.0` are gaps in any column.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_linear.inputs.tables.columns import cells
from bayes_linear.inputs.tables.columns.cells import Kind


def without_markers(column: pd.Series, markers: Sequence[str], mark: str) -> pd.Series:
    """The column with gaps for `markers`. Numbers match by value, with the decimal `mark`."""
    if not markers or column.dtype.kind in "bmM":
        return column
    written = pa.array(markers, pa.large_string())
    numbers = _numbers(written, mark)
    if cells.typed_kind(column) in (Kind.WHOLE, Kind.POINT):
        if column.dtype.kind == "f":  # -999.9 is another number in 32 bits
            with np.errstate(over="ignore"):
                numbers = numbers.astype(f"f{getattr(column.dtype, 'itemsize', 8)}")
        marked = np.isin(cells.typed_numbers(column), numbers)
    else:
        texts = pc.utf8_trim_whitespace(cells.texts(column))
        marked = np.asarray(pc.is_in(texts, written))
        if not np.isnan(numbers).all():
            marked = marked | np.isin(_numbers(texts, mark), numbers)
    if not marked.any():
        return column
    # NumPy's integers would turn to floats, and long ids lose their last digits.
    return (column.convert_dtypes() if column.dtype.kind in "iu" else column).mask(marked)


def _numbers(texts: pa.Array, mark: str) -> np.ndarray:
    reading = cells.read(texts)
    code = cells.matches(texts, r"0\d+")  # 099 is not 99
    return np.where(reading.is_number & ~code, reading.numbers(mark), np.nan)
