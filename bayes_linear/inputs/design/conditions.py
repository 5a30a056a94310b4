"""A note for a label that a condition passes over, and that looks like a slip for the one it names.

Under `status == 'died'` a cell `died.` is simply false. No coefficient or level would show it.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from typing import NamedTuple

from bayes_linear.errors import warn
from bayes_linear.inputs.design.lessons import Pass
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.expressions import Column, Match, walk
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.tables.columns.cells import fold
from bayes_linear.inputs.tables.columns.schema import Schema

# Signs that carry no meaning in a label. Those of ER+, A-, A*, <5 and 1.5 do.
_STRAY = re.compile(r"""[\s_'"`!?()]|[.,;:](?!\d)|(?<=[^\W\d])-(?=[^\W\d])""")
_ALIKE = 0.75  # difflib's ratio for one wrong letter in four
_RARE = 0.2  # a misspelling has at most this share of the rows of the word itself
_LONGEST_CODE = 3  # letters. Labels as short as II and III differ by one on purpose


class Suspect(NamedTuple):
    """A `label` of the `column` that is like the one `named`."""

    column: str
    label: str
    named: str


@dataclass(frozen=True)
class Sightings:
    """By (column, label): how many rows have it, and where the first is."""

    rows: Counter[tuple[str, str]]
    first: dict[tuple[str, str], str]

    def merge(self, other: Sightings) -> Sightings:
        return Sightings(self.rows + other.rows, other.first | self.first)


def note_slips(spec: ModelSpec, schema: Schema, run_pass: Pass) -> None:
    """Warn of each such label that the rows have. They are read only if one is suspected."""
    suspects = _suspects(spec, schema)
    if suspects:
        summaries = run_pass({"sightings": partial(_sightings, suspects)})
        _note(suspects, summaries["sightings"])


def _suspects(spec: ModelSpec, schema: Schema) -> list[Suspect]:
    """Those of the formula's conditions, and of `event=`."""
    compared: dict[str, set[object]] = {}  # what each column is compared with
    for factor in spec.evaluated:
        for node in walk(factor.node):
            if isinstance(node, Match) and isinstance(node.argument, Column):
                compared.setdefault(node.argument.name, set()).update(node.choices)
    return [
        Suspect(column, label, named)
        for column, choices in compared.items()
        for label in schema.levels.get(column, ())
        if isinstance(label, str) and label not in choices
        for named in sorted(choice for choice in choices if isinstance(choice, str))
        if _same_letters(label, named) or _misspelt(label, named)
    ]


def _sightings(suspects: Sequence[Suspect], selected: SelectedRows) -> Sightings:
    sightings = Sightings(Counter(), {})
    for column, label in {(x.column, label) for x in suspects for label in (x.label, x.named)}:
        has = selected[column] == label
        if has.any():
            sightings.rows[column, label] = int(has.sum())
            sightings.first[column, label] = selected.where(int(has.argmax()))
    return sightings


def _note(suspects: Sequence[Suspect], seen: Sightings) -> None:
    for column, label, named in suspects:
        rows = seen.rows[column, label]
        rare = rows <= max(_RARE * seen.rows[column, named], 1)
        if rows and (rare or _same_letters(label, named)):
            more = f" and in {rows - 1:,} more" if rows > 1 else ""
            warn(
                f"Column {column!r} has {label!r} at {seen.first[column, label]}{more}, which the "
                f"condition does not take for {named!r}. If they are the same, correct it, or "
                f"compare with both: in {[named, label]}."
            )


def _same_letters(a: str, b: str) -> bool:
    return _STRAY.sub("", fold(a)) == _STRAY.sub("", fold(b))


def _misspelt(label: str, named: str) -> bool:
    """Whether just one word differs, by a letter. Codes such as II, B or 12a are no words."""
    words = fold(label).split(), fold(named).split()
    pairs = [(a, b) for a, b in zip(*words, strict=False) if a != b]
    if len(words[0]) != len(words[1]) or len(pairs) != 1:
        return False
    a, b = pairs[0]
    alike = abs(len(a) - len(b)) <= 1 and SequenceMatcher(None, a, b).ratio() >= _ALIKE
    return alike and b.isalpha() and max(len(a), len(b)) > _LONGEST_CODE
