"""Matching the names in a formula to the names in a table."""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence

from bayes_linear.errors import InputError
from bayes_linear.inputs.cells import fold


def listing(values: Iterable[object], most: int = 12) -> str:
    """The first few values, quoted, for a message."""
    shown = [repr(value if len(str(value)) <= 60 else f"{str(value)[:57]}...") for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def match_names(
    found: Iterable[object], wanted: Sequence[str], table: str = "the data", advice: str = ""
) -> list[str]:
    """The names `found`, as text, respelled where that makes them one of the `wanted`."""
    names = [str(name) for name in found]
    counts = Counter(names)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"The column name {listing(repeated)} is repeated in {table}. "
            f"Give each column its own name.{advice}"
        )
    for name in dict.fromkeys(wanted):
        if name in counts:
            continue
        alike = [other for other in names if fold(other) == fold(name) and other not in wanted]
        if len(alike) > 1:
            raise InputError(
                f"{name!r} could be any of the columns {listing(alike)} of {table}. "
                "Spell it exactly, or rename them."
            )
        if not alike:
            keys = {fold(other): other for other in names}
            near = [keys[key] for key in difflib.get_close_matches(fold(name), keys)]
            guess = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
            raise InputError(
                f"There is no column {name!r} in {table}.{guess} "
                f"Its columns are: {listing(names) or 'none'}.{advice}"
            )
        names[names.index(alike[0])] = name
    return names
