"""Finding the group-level terms, such as (1 + x | g), among the tokens of a formula.

The notation is lme4's. Each such term is in brackets of its own and is added to the rest, so it
can be taken out, and its two sides read as formulas in their own right:

    y ~ x + (1 + x | g) - 1      gives      y ~ x - 1      and      1 + x      by      g
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bayes_linear.errors import InputError
from bayes_linear.inputs.formula.tokens import Token, group_end, tokenize


@dataclass(frozen=True)
class WrittenBar:
    """The tokens on each side of a bar. The effects are `independent` if the bar is double."""

    text: str
    left: Sequence[Token]
    right: Sequence[Token]
    independent: bool


def without_bars(formula: str, tokens: Sequence[Token]) -> tuple[list[Token], list[WrittenBar]]:
    """The tokens of the rest of the formula, and its group-level terms."""
    rest: list[Token] = []
    bars = []
    for start, end in _groups(tokens):
        group = tokens[start:end]
        if not any(token.is_bar for token in group):
            rest += group
            continue
        if not _is_added(tokens[:start], tokens[end:]):
            raise _misplaced()
        bars.append(_written_bar(formula, group))
        if rest[-1].is_operator("+"):
            rest.pop()
    return rest, bars


def with_in_as_colon(formula: str) -> str:
    """The formula with `k:g` for each `k %in% g` after a bar, which is what it means in lme4.

    As in R, `k %in% (a + b)` is `k:(a:b)`. Outside the bars `%in%` keeps formulaic's meaning.
    """
    if "%in%" not in formula:
        return formula
    tokens = tokenize(formula)
    colons = set()
    for position in ins_after_bars(tokens):
        outer = tokens[position + 1 : group_end(tokens, position + 1)]
        colons.add(tokens[position])
        colons.update(token for token in outer if token.is_operator("+", "*", "/"))
    for token in sorted(colons, key=lambda token: token.start, reverse=True):
        formula = f"{formula[: token.start].rstrip()}:{formula[token.end :].lstrip()}"
    return formula


def ins_after_bars(tokens: Sequence[Token]) -> Iterator[int]:
    """The position of each %in% that is on the right of a bar."""
    for start, end in _groups(tokens):
        after_bar = False
        for position in range(start, end):
            after_bar = after_bar or tokens[position].is_bar
            if after_bar and tokens[position].is_operator("%in%"):
                yield position


def _groups(tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """The start and end of each outermost pair of brackets, and of each token outside them."""
    start = 0
    while start < len(tokens):
        end = group_end(tokens, start)
        yield start, end
        start = end


def _is_added(before: Sequence[Token], after: Sequence[Token]) -> bool:
    """Whether what stands between these tokens is a whole term of the sum, with a plain +."""
    if not before or (after and not after[0].is_operator("+", "-")):
        return False
    if before[-1].is_operator("~"):
        return True
    return before[-1].is_operator("+") and len(before) > 1 and before[-2].kind != "operator"


def _written_bar(formula: str, group: Sequence[Token]) -> WrittenBar:
    inside = group[1:-1]
    bars = [position for position, token in enumerate(inside) if token.is_bar]
    outermost = {start for start, _ in _groups(inside)}
    if group[-1].kind != "closing" or len(bars) != 1 or bars[0] not in outermost:
        raise _misplaced()
    (bar,) = bars
    text = formula[group[0].start : group[-1].end]
    return WrittenBar(text, inside[:bar], inside[bar + 1 :], inside[bar].text == "||")


def _misplaced() -> InputError:
    return InputError(
        "Group-level terms are added to the others, each in brackets of its own and with one bar, "
        "as in y ~ x + (1 + x | g) + (1 | h)."
    )
