"""Errors and warnings as single lines that speak of flags, not of Python arguments."""

import re
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from bayes_linear.errors import FitWarning

_PHRASES = {
    r"prior=\{'(.+?)': Normal\(0, 1\)\}": r"--prior '\1=normal:0,1'",
    r"bl\.File\(path, dates=(.*?)\), or --dates on the command line": r"--dates \1",
    r"bl\.File\(path, [^)]*\),? or (--.+?) on the command line": r"\1",
    r"\w+= \((--\w+)\)": r"\1",
    r"(?<= )target_accept(?= )|^target_accept(?= )": "--target-accept",
    r"Raise tune and draws": "Raise --tune and --draws",
}
# A keyword argument that stands alone: not inside a call such as Normal(mu=0, sigma=1).
_KEYWORD = re.compile(r"""(?<!\S)(\w+)=(?![^()]*\))(?:["']([\w.-]+)["']|(?=([\w<-]))|)""")


def in_flags(message: str, options: Collection[str]) -> str:
    """`missing="drop"` becomes `--missing drop`, for each of the command's `options`."""

    def flag(found: re.Match[str]) -> str:
        name, quoted, bare = found.groups()
        if name not in options:
            return found[0]
        return f"--{name.replace('_', '-')}{' ' if quoted or bare else ''}{quoted or ''}"

    for phrase, replacement in _PHRASES.items():
        message = re.sub(phrase, replacement, message)
    return _KEYWORD.sub(flag, message)


def complain(kind: str, message: str, options: Collection[str]) -> None:
    line = " ".join(map(str.strip, in_flags(message, options).splitlines()))
    print(f"{kind}: {line}", file=sys.stderr)


@contextmanager
def plain_warnings(options: Collection[str]) -> Iterator[None]:
    """Show each warning once, with no file name or line of code."""
    seen = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            complain("warning", str(message), options)

    with warnings.catch_warnings(action="always", category=FitWarning):
        warnings.showwarning = show
        yield
