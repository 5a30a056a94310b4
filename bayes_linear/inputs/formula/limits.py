"""Bounds far above real use, so that a runaway formula is refused before it costs anything."""

from bayes_linear.errors import InputError
from bayes_linear.runtime.memory import require_memory

MAX_LENGTH = 200_000  # characters in a formula
MAX_PIECES = 20_000  # factors, operators and brackets in a formula
MAX_DEPTH = 30  # brackets within brackets
MAX_FACTOR_LENGTH = 10_000  # characters in one call, such as I(...)
MAX_OPERATIONS = 100  # operations within operations in one call, as in I(a + b + c + ...)
MAX_NESTED = 5  # transforms within transforms, each of which costs a pass over the rows
MAX_PRODUCTS = 1_000_000  # terms formed, repeats included, while a formula is multiplied out
MAX_COLUMNS = 5_000  # of the design matrix; also bounds terms and levels
MAX_CROSSED = 8  # categorical factors in one interaction
MAX_DEGREE = 20  # of poly, bs and contr.poly
MAX_KNOTS = 500  # of bs, and its df

_SMALL = 100e6  # bytes that are not worth asking the system about


def check_columns(count: int, cause: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{cause} makes more than {MAX_COLUMNS:,} design columns, which is the limit. "
            "Use fewer terms, interactions or levels."
        )


def check_memory(n: int, d: int) -> None:
    """Refuse an (n, d) matrix that would not fit in the memory that is free."""
    needed = 8 * n * d
    if needed > _SMALL:
        require_memory(
            needed,
            f"The design matrix of {n:,} rows and {d:,} columns",
            "Use fewer columns, or the path of a CSV or Parquet file, which is read in pieces.",
        )
