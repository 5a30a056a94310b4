"""Taking the group-level terms, such as (1 + x | g), out of the text of a formula."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bayes_linear.errors import InputError


@dataclass(frozen=True)
class BarText:
    """What stands on each side of the bar. `independent` is for a double one."""

    left: str
    right: str
    independent: bool


def without_bars(text: str, tokens: Sequence[Any]) -> tuple[str, list[BarText]]:
    """The rest of the formula, and its group-level terms. `tokens` are formulaic's."""
    rest, bars, done = "", [], 0
    opened: list[int] = []
    bar = None
    for k, token in enumerate(tokens):
        kind, piece = token.kind.value, token.token
        if kind == "operator" and "|" in piece:
            if len(opened) != 1 or bar is not None or not piece.startswith("|"):
                raise _misplaced()
            bar = token
        elif kind == "context" and piece in "([":
            opened.append(k)
        elif kind == "context" and opened and (first := opened.pop()) >= 0 and bar and not opened:
            before = tokens[first - 1].token if first else ""
            after = tokens[k + 1].token if k + 1 < len(tokens) else "+"
            if before not in ("~", "+") or after[0] not in "+-" or bar.token not in ("|", "||"):
                raise _misplaced()
            start, stop = tokens[first].source_start, token.source_start
            sides = text[start + 1 : bar.source_start], text[bar.source_end + 1 : stop]
            bars.append(BarText(*sides, independent=bar.token == "||"))
            rest += text[done:start].rstrip()[:-1] + ("~ 1" if before == "~" else "")
            done, bar = stop + 1, None
    if bar is not None:
        raise _misplaced()
    return rest + text[done:], bars


def nested_as_products(text: str, tokens: Sequence[Any]) -> str:
    """`k %in% g` after a bar as `k:g`, which is all that it means in lme4.

    As in R, `k %in% (a + b)` is `k:a:b`.
    """
    pieces, done, depth, barred, previous = [], 0, 0, False, ""
    outer = None  # the depth at which the brackets after %in% began
    for token in tokens:
        kind, piece, start = token.kind.value, token.token, token.source_start
        if kind == "context" and piece in "([":
            outer = depth if outer is None and previous == "in" else outer
            depth += 1
        elif kind == "context":
            depth -= 1
            outer, barred = None if depth == outer else outer, barred and depth > 0
        elif kind == "operator" and "|" in piece:
            barred = True
        elif kind == "operator" and barred and (piece == "in" or (outer and piece in "+*/")):
            pieces += [text[done:start].rstrip(), ":"]
            done = len(text) - len(text[start + len("%in%" if piece == "in" else piece) :].lstrip())
        previous = piece if kind == "operator" else ""
    return "".join(pieces) + text[done:]


def _misplaced() -> InputError:
    return InputError(
        "Group-level terms are added to the others, each in brackets of its own and with one bar, "
        "as in y ~ x + (1 + x | g) + (1 | h)."
    )
