"""Whether a column holds labels, times or numbers, and the errors for one that mixes them.

The majority decides, but the minority is never swallowed. One typo among a thousand numbers must
not turn them into a thousand dummies:

    1.5, 2.5, 3.5, oops        an error that names the cell
    a, b, c, 1                 labels
    0.3, 1.7, 2.2, ND × 50     an error, since ND seems to stand for lost values
    10mg, 20mg, 10mg, 20mg     labels, since they are few and repeat

The counts below are rules of thumb. Where one errs, C(name) says that the column is labels.
"""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.tables.columns import cells, times
from bayes_linear.inputs.tables.columns.cells import NUMBERS, TIMES, Kind, Notation
from bayes_linear.inputs.tables.columns.header import in_formula
from bayes_linear.inputs.tables.columns.summary import Cell, ColumnSummary

_WORDS = (Kind.TEXT, Kind.TRUTH)
_HEADINGS = 3  # rows of text under a header, at most
_MARKERS = 5  # different ones in a column of measurements, at most
_DOSES = 10  # different numbers that may well be labels, if they repeat


def holds_labels(name: str, summary: ColumnSummary, notation: Notation) -> bool:
    """For a column of which the formula says nothing. Stray text among values is an error."""
    if summary.categories is not None or _are_seasons(summary) or _are_bands(summary):
        return True
    values = summary.count(*NUMBERS, Kind.MEASURE, *TIMES)
    if not values:
        return _only_words(summary)
    if values < summary.count(*_WORDS):
        _refuse_markers(name, summary, notation)
        return True
    if values == summary.count(Kind.MEASURE):
        raise InputError(
            f"Column {name!r} holds measurements with a unit or a sign, such as "
            f"{summary.first[Kind.MEASURE]}. Write them as plain numbers, in one unit. "
            f"If the column is labels, write C({in_formula(name)})."
        )
    dated = summary.count(*TIMES) > summary.count(*NUMBERS, Kind.MEASURE)
    strays = (Kind.MEASURE, *_WORDS, *(NUMBERS if dated else TIMES))
    if summary.count(*strays):
        raise _stray(name, summary, strays, "times" if dated else "numbers", notation)
    return False


def holds_labels_if_asked(summary: ColumnSummary, *, response: bool) -> bool:
    """For a column that is used as labels. It stays numbers where that tells the same ones apart.

    So 1, 2 and 10 in a file are what they are in a frame, and can be used as numbers as well.
    """
    if summary.categories is not None:
        return True
    if not summary.count(*NUMBERS, Kind.MEASURE):
        return _only_words(summary)
    if has_words(summary):
        return True
    if response:
        return False
    if not summary.first:  # it arrived as numbers
        return any(abs(int(number)) > cells.EXACT_INTEGERS for number in summary.spellings or ())
    return summary.spellings is None or not _survive_as_numbers(number_spellings(summary))


def has_words(summary: ColumnSummary) -> bool:
    """Whether a column has labels other than numbers."""
    named_none = Kind.WEAK_GAP in summary.first and any(
        cells.fold(str(text)) == "none" for text in summary.spellings or ()
    )
    return named_none or bool(summary.count(Kind.MEASURE, *_WORDS))


def number_spellings(summary: ColumnSummary) -> pa.Array:
    """The different ways in which the column's numbers are written."""
    texts = pa.array({str(text).strip() for text in summary.spellings or ()}, pa.large_string())
    return texts.filter(cells.read(texts).is_number)


def time_kind(
    name: str, summary: ColumnSummary, notation: Notation
) -> tuple[Kind, times.Extent, str | None] | None:
    """The one kind of time that a column holds, if any; its extent; and its dates' format."""
    form = None
    if Kind.UNCLEAR_DATE in summary.first:
        _refuse_mixed_times(name, summary)
        form = _date_format(name, summary, notation)
        summary = summary.formats[form]
    _refuse_mixed_times(name, summary)
    return next(((kind, summary.extent, form) for kind in TIMES if summary.count(kind)), None)


def _refuse_mixed_times(name: str, summary: ColumnSummary) -> None:
    """A spreadsheet that took 01/03/2024 for 3 January leaves 27/03/2024 beside it as text."""
    kinds = [kind for kind in TIMES if summary.count(kind)]
    if len(kinds) > 1:
        both = " with ".join(f"{times.WORDS[kind]} ({summary.first[kind]})" for kind in kinds[:2])
        raise InputError(f"Column {name!r} mixes {both}. Write them all in one way.")


def _date_format(name: str, summary: ColumnSummary, notation: Notation) -> str:
    """The one format that fits every date in the column."""
    misfits = {form: read.first.get(Kind.UNCLEAR_DATE) for form, read in summary.formats.items()}
    fitting = [form for form, cell in misfits.items() if cell is None]
    if len(fitting) == 1:
        return fitting[0]
    first = summary.first[Kind.UNCLEAR_DATE]
    if fitting:
        fault = f"such as {first}, whose day, month and year can be read in more than one way"
    elif not notation.dates and set(misfits.values()) == {first}:
        fault = f"such as {first}, whose format or century is not clear"
    else:
        fault = " and ".join(f"{cell} is not {form}" for form, cell in misfits.items())
        fault = f"that fit no one format: {fault}"
    raise InputError(
        f"Column {name!r} holds dates {fault}. {notation.dates_advice} "
        f"For one coefficient a date, write C({in_formula(name)})."
    )


def is_percent(name: str, summary: ColumnSummary) -> bool:
    """Whether a column of numbers is percentages. Beside them, 0.5 could be 0.5% or 50%."""
    if not summary.percents:
        return False
    if summary.percents < summary.count(*NUMBERS):
        raise InputError(
            f"Column {name!r} mixes percentages, such as {summary.first_percent}, with plain "
            "numbers. Write them all with a % sign, or all without."
        )
    warn(f"Column {name!r} holds percentages, and was read in per cent: 12% is 12, not 0.12.")
    return True


def decimal_mark(name: str, summary: ColumnSummary, notation: Notation) -> str:
    """The decimal mark of a numeric column, or an error if its numbers can be read two ways."""
    if len(summary.currencies) > 1:
        raise InputError(
            f"Column {name!r} mixes the currencies {in_quotes(sorted(summary.currencies))}. "
            "Convert it to one."
        )
    first = summary.first
    mark = cells.choose_mark(set(first), notation)
    if mark is None:
        raise two_ways(name, first.get(Kind.COMMA_OR_GROUP) or first[Kind.POINT_OR_GROUP], notation)
    grouped = first.get(Kind.COMMA_OR_GROUP if mark == "." else Kind.POINT_OR_GROUP)
    if Kind.POINT in first and Kind.COMMA in first:
        warn(
            f"Column {name!r} has both {first[Kind.POINT]} and {first[Kind.COMMA]}. "
            "Points and commas were both read as decimal marks."
        )
    elif grouped and not notation.stated:
        warn(
            f"In column {name!r}, {grouped} was read as {re.sub('[.,]', '', grouped.text)}, since "
            f"other cells have {mark!r} as their decimal mark. To be sure: {notation.advice}"
        )
    return mark


def two_ways(name: str, cell: Cell, notation: Notation) -> InputError:
    """The error for a cell such as 1,234, where nothing shows the decimal mark."""
    small, large = (re.sub("[.,]", mark, cell.text.strip()) for mark in (".", ""))
    return InputError(f"In column {name!r}, {cell} could be {small} or {large}. {notation.advice}")


def _only_words(summary: ColumnSummary) -> bool:
    """For a column with no numbers: whether it has labels, and not just gaps or truth values."""
    weak = summary.count(Kind.WEAK_GAP) and not summary.count(Kind.TRUTH)
    return bool(summary.count(Kind.TEXT) or weak)


def _are_bands(summary: ColumnSummary) -> bool:
    """Bounds and doses with no plain number among them, such as <6m and >6m, or 10mg and 20mg.

    They are no measurements if they are few and repeat, or stand beside ranges such as 25-29.
    """
    if summary.count(*NUMBERS, *TIMES) or not summary.count(Kind.MEASURE) or not summary.spellings:
        return False
    texts = pa.array({cells.fold(str(text)) for text in summary.spellings}, pa.large_string())
    different = np.count_nonzero(cells.read(texts).kinds == Kind.MEASURE)
    few = different <= min(_DOSES, summary.count(Kind.MEASURE) / 2)
    return bool(few or cells.matches(texts, r".*\d ?(-|–|to) ?\d.*").any())


def _are_seasons(summary: ColumnSummary) -> bool:
    """Whether every cell is a season such as 2010-11, which alone would pass for a month."""
    if Kind.DATE not in summary.first or not summary.spellings:
        return False
    labels = (cells.fold(str(text)) for text in summary.spellings)
    years = (re.fullmatch(r"(\d{4})-(\d\d)", text) for text in labels if text not in cells.GAPS)
    return all(pair and (int(pair[1]) + 1) % 100 == int(pair[2]) for pair in years)


def _survive_as_numbers(spellings: pa.Array) -> bool:
    """Whether they are written as a program writes numbers, and no two are the same number."""
    texts = spellings.to_pylist()
    places = {len(text) - len(re.split("[.,]", text)[0]) for text in texts}
    fixed = len(places) == 1 and cells.matches(spellings, rf"{cells.PLAIN_WHOLE}[.,]\d+").all()
    if not fixed and not cells.matches(spellings, cells.PLAIN).all():
        return False
    different = {re.sub(r"^\+|[.,]0$|^-(?=0(?:[.,]0+)?$)", "", text) for text in texts}
    return len(different) == len(np.unique(cells.read(spellings).values))


def _refuse_markers(name: str, summary: ColumnSummary, notation: Notation) -> None:
    """A few words, however common, among values that seldom repeat, stand for lost values."""
    cells_with_values = summary.count(*NUMBERS, Kind.MEASURE, *TIMES)
    if summary.spellings is None:
        return  # too many to be labels, which is an error of its own
    texts = pa.array(list(map(str, summary.spellings)), pa.large_string())
    kinds = times.among(texts, cells.read(texts)).kinds
    words = texts.filter(np.isin(kinds, _WORDS)).to_pylist()
    values = int(np.isin(kinds, [*NUMBERS, Kind.MEASURE, *TIMES]).sum())
    measured = values > max(1, min(_DOSES, cells_with_values / 2))
    if measured and len(words) <= min(values, _MARKERS):
        first = next(cell for kind, cell in summary.first.items() if kind in _WORDS)
        raise InputError(
            f"Column {name!r} has {values:,} different values among cells marked "
            f"{in_quotes(sorted(words))}, first {first}. Put a value in place of each marker: one "
            f"below a limit of detection is not missing. {notation.missing_advice} "
            f"If the column is labels, write C({in_formula(name)})."
        )


def _stray(
    name: str, summary: ColumnSummary, strays: tuple[Kind, ...], held: str, notation: Notation
) -> InputError:
    """The error for a column that is mostly `held`, but has cells of the kinds `strays`."""
    first = next((cell for kind, cell in summary.first.items() if kind in strays), None)
    if first and first.on_top and summary.count(*strays) <= _HEADINGS:
        advice = notation.heading_advice  # as labels, those rows would be fitted
    else:
        advice = f"If the column is labels, write C({in_formula(name)})."
    return InputError(
        f"Column {name!r} is mostly {held}, but holds {first or 'plain numbers'}. Correct such "
        f"cells to plain {held} or empty them. {notation.missing_advice} {advice}"
    )
