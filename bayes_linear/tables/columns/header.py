"""Matching the names in a formula to the names in a table."""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence

from bayes_linear.errors import InputError, in_quotes
from bayes_linear.tables.columns.cells import fold


def match_names(
    found: Iterable[object], wanted: Sequence[str], table: str = "the data", advice: str = ""
) -> list[str]:
    """The names `found`, as text, respelled where that makes them one of the `wanted`."""
    names = [str(name) for name in found]
    counts = Counter(names)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"The column name {in_quotes(repeated)} is repeated in {table}. "
            f"Give each column its own name.{advice}"
        )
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
            near = [keys[key] for key in difflib.get_close_matches(fold(name), keys)]
            guess = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
            raise InputError(
                f"There is no column {name!r} in {table}.{guess} "
                f"Its columns are: {in_quotes(names) or 'none'}.{advice}"
            )
        names[names.index(alike[0])] = name
    return names
