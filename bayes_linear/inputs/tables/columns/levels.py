"""The levels of a column of labels, from the spellings that it holds.

    "yes" 40 times, "Yes " twice, "no" 30 times, "n/a" once      gives      ("no", "yes")

Gaps are left out, spellings of one label are merged with a note, and the rest are put in order.
`asked` says that the formula uses the column as labels, as C(g) does; case then counts. `dotted`
says that only `.` asked for it, so that a column of names or ids is more likely a mistake.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable

import pyarrow as pa

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.tables.columns import cells
from bayes_linear.inputs.tables.columns.cells import Notation
from bayes_linear.inputs.tables.columns.header import in_formula
from bayes_linear.inputs.tables.columns.summary import MAX_ASKED, MAX_LEVELS, ColumnSummary, Level
from bayes_linear.inputs.tables.columns.types import has_words

MAX_DATES = 31  # more than this, in a form that is not read, are a time axis and not groups
_MOSTLY_DISTINCT = 0.8  # levels to a row, above which a column that `.` takes in is one of ids


def levels(
    name: str,
    summary: ColumnSummary,
    notation: Notation,
    *,
    asked: bool,
    response: bool,
    dotted: bool,
) -> tuple[Level, ...]:
    """The levels in order, each in its commonest spelling."""
    categorical = summary.categories is not None
    only_numbers = bool(summary.count(*cells.NUMBERS)) and not has_words(summary)
    numbered = asked and only_numbers and not categorical  # such as the ids 01, 02 and 10
    spellings = _without_gaps(name, summary, weak=numbered)
    groups = _group(spellings, cells.tidy)
    if response or not (asked or categorical):
        merged = _group(spellings, cells.fold)
        # Yes and yes are never the two outcomes, unless a categorical says so.
        groups = merged if len(merged) > 1 or (response and not categorical) else groups
    _check_count(name, summary, groups, notation, asked=asked, dotted=dotted)
    _note_merged(name, groups, response=response)
    if summary.categories:
        place = {category: i for i, category in enumerate(summary.categories)}
        groups.sort(key=lambda group: min(place.get(spelling, len(place)) for spelling in group))
    chosen = [cells.tidy(g[0]) if isinstance(g[0], str) else g[0] for g in groups]
    if numbered:
        return _by_value(list(map(str, chosen)))
    return tuple(chosen if summary.categories else sorted(chosen, key=_numbers_first))


def _without_gaps(name: str, summary: ColumnSummary, *, weak: bool) -> Counter[Level]:
    """The spellings that are labels. With `weak`, cells such as - and . are gaps too."""
    spellings = summary.spellings or Counter()
    keys = {spelling: cells.fold(cells.as_text(spelling)) for spelling in spellings}
    gaps = {""} if summary.categories is not None else set(cells.GAPS)
    if weak:
        gaps |= cells.WEAK_GAPS
    if "na" in gaps and "na" in keys.values():
        filled = Counter({text: n for text, n in spellings.items() if keys[text] not in gaps})
        others = [str(group[0]).strip() for group in _group(filled, cells.fold)]
        among_codes = all(re.fullmatch("[A-Z]{2,5}", label) for label in others)
        if among_codes and not {"YES", "NO"} & set(others):
            gaps.remove("na")  # North America or Namibia
            warn(
                f"In column {name!r}, 'NA' stands among codes such as {in_quotes(others[:2])}, so "
                "it was read as a label. If it means a missing value, empty those cells."
            )
    return Counter({text: n for text, n in spellings.items() if keys[text] not in gaps})


def _group(spellings: Counter[Level], key: Callable[[str], str]) -> list[list[Level]]:
    """The spellings of each label, commonest first."""
    groups: defaultdict[str, list[Level]] = defaultdict(list)
    for spelling in sorted(spellings, key=lambda s: (-spellings[s], str(s).strip(), str(s))):
        groups[key(cells.as_text(spelling))].append(spelling)
    return list(groups.values())


def _check_count(
    name: str,
    summary: ColumnSummary,
    groups: list[list[Level]],
    notation: Notation,
    *,
    asked: bool,
    dotted: bool,
) -> None:
    """An error if the labels are too many to be meant as levels."""
    leave_out = f" To leave the column out, write '. - {in_formula(name)}'." if dotted else ""
    most = MAX_ASKED if asked else MAX_LEVELS
    if summary.spellings is None or len(groups) > most:
        remedy = "Group them into fewer."
        if summary.count(*cells.NUMBERS, *cells.TIMES) > most and not asked:
            word = summary.first.get(cells.Kind.TEXT)
            remedy += f" It has values among text such as {word}. {notation.missing_advice}"
        raise InputError(
            f"Column {name!r} has more than {most:,} different labels, and each would need "
            f"its own coefficient. {remedy}{leave_out}"
        )
    rows = sum(summary.spellings[spelling] for group in groups for spelling in group)
    if dotted and len(groups) > max(2, _MOSTLY_DISTINCT * rows):
        raise InputError(
            f"'.' takes in column {name!r}, which has {len(groups):,} different labels in "
            f"{rows:,} rows, so nearly every row would get its own coefficient. "
            f"Group them into fewer.{leave_out}"
        )
    dated = all(re.fullmatch(cells.DATE, str(group[0]).strip()) for group in groups)
    if dated and len(groups) > MAX_DATES and not asked and summary.categories is None:
        raise InputError(
            f"Column {name!r} holds {len(groups):,} different dates. {notation.dates_advice} "
            f"For one coefficient a date, write C({in_formula(name)}).{leave_out}"
        )


def _note_merged(name: str, groups: list[list[Level]], *, response: bool) -> None:
    if merged := [group for group in groups if len(group) > 1]:
        cased = any(len({cells.tidy(str(text)) for text in group}) > 1 for group in merged)
        advice = (
            f"To keep upper and lower case apart, write C({in_formula(name)})."
            if cased and not response
            else "Rename them if they are different things."
        )
        shown = "; ".join(" = ".join(map(repr, group)) for group in merged[:5])
        warn(
            f"In column {name!r}, labels that differ only in case, padding or Unicode form count "
            f"as one: {shown}. {advice}"
        )


def _by_value(labels: list[str]) -> tuple[Level, ...]:
    """Labels that all look like numbers, with 2 before 10. Long ids are the ints of a frame."""
    texts = pa.array(labels, pa.large_string())
    if cells.matches(texts, cells.INT64).all():
        return tuple(sorted(map(int, labels)))
    values = cells.read(texts).numbers(".").tolist()
    return tuple(label for _, label in sorted(zip(values, labels, strict=True)))


def _numbers_first(level: Level) -> tuple[bool, Level]:
    return isinstance(level, str), level
