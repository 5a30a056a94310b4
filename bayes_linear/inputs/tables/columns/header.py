"""Matching the names in a formula to the names in a table.

    match_names([" Price", "x"], wanted=["price"])      # ["price", "x"]

A name that is spelt exactly always wins. Otherwise case, padding and Unicode form are ignored.
"""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence

from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.tables.columns.cells import fold

_APART = "\0"  # between a repeated name and the position that tells it from the others


def match_names(
    written: Iterable[object], wanted: Sequence[str], table: str = "the data", advice: str = ""
) -> list[str]:
    """The names as `written`, as text, respelled where that makes them one of the `wanted`.

    A repeated name is an error only once it is used. Until then it is made unique.
    """
    names = [as_written(str(name)) for name in written]
    counts = Counter(names)
    if repeated := [name for name in dict.fromkeys(wanted) if counts[name] > 1]:
        raise _repeated(repeated, table, advice)
    for name in dict.fromkeys(wanted):
        if name in counts:
            continue
        alike = [other for other in names if fold(other) == fold(name) and other not in wanted]
        if len(alike) > 1:
            raise InputError(
                f"{name!r} could be any of the columns {in_quotes(alike)} of {table}. "
                "Spell it exactly, or rename them."
            )
        if not alike:
            keys = {fold(other): other for other in names}
            close = [keys[key] for key in difflib.get_close_matches(fold(name), keys)]
            guess = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
            raise InputError(
                f"There is no column {name!r} in {table}.{guess} "
                f"Its columns are: {in_quotes(names) or 'none'}.{advice}"
            )
        names[names.index(alike[0])] = name
    return [f"{name}{_APART}{i}" if counts[name] > 1 else name for i, name in enumerate(names)]


def as_written(name: str) -> str:
    """A column's name as the table has it, repeated or not."""
    return name.partition(_APART)[0]


def refuse_repeated(used: Iterable[str]) -> None:
    """For the columns that a model reads without naming them, as through `.`."""
    if repeated := dict.fromkeys(as_written(name) for name in used if _APART in name):
        raise _repeated(repeated, "the data")


def in_formula(name: str) -> str:
    """A column's name as a formula must have it."""
    return name if name.isidentifier() else f"`{name}`"


def _repeated(names: Iterable[str], table: str, advice: str = "") -> InputError:
    return InputError(
        f"The column name {in_quotes(names)} is repeated in {table}. "
        f"Give each column its own name.{advice}"
    )
