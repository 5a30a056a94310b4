"""Text that is written once, and appears in the `help()` of many functions.

Under `@help_from(passages)`, a line of a docstring that holds only names, such as

    $weights $offset

gives way to the passages of those names, one below the other, at that line's indentation.
"""

import re
from collections.abc import Callable, Mapping
from inspect import cleandoc, isfunction
from textwrap import indent

_NAMES = re.compile(r"^( *)(\$\w+(?: \$\w+)*)$", re.MULTILINE)


def help_from[T](passages: Mapping[str, str]) -> Callable[[T], T]:
    """Fill in the docstring of a function, or those of a class and its methods, in place."""

    def expand(line: re.Match[str]) -> str:
        names = line[2].replace("$", "").split()
        return indent("\n".join(passages[name] for name in names), line[1])

    def fill(owner: T) -> T:
        for each in (owner, *filter(isfunction, vars(owner).values())):
            if each.__doc__:  # `python -OO` leaves none
                each.__doc__ = _NAMES.sub(expand, each.__doc__)
        return owner

    return fill


def arguments(text: str) -> dict[str, str]:
    """A passage for each entry of a list that is laid out as under `Args:`, by its name."""
    entries = re.split(r"\n(?=\w)", cleandoc(text).strip())
    return {entry.partition(":")[0]: entry for entry in entries}
