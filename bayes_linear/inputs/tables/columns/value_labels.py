"""A column of codes with labels for some or all of them, as Stata, SPSS and SAS keep one.

    values          labels                           read as
    1, 2, 3         1 Low, 2 Middle, 3 High          the labels, in the order of their codes
    1, 2, 3, 4, 5   1 Disagree, 5 Agree              numbers
    18, ..., 97     97 "97 or older"                 numbers
    18, ..., 99     99 Refused                       numbers, with a note that names na=

The training rows settle which it is. New rows may happen to hold only the two ends of a scale, so a
chunk keeps both the codes and the labels, and the schema asks for the one that it needs.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from bayes_linear.errors import in_quotes, listing, warn
from bayes_linear.inputs.tables.columns.cells import as_text, fold, tidy
from bayes_linear.inputs.tables.columns.header import in_formula
from bayes_linear.inputs.tables.columns.markers import without_markers

type Code = int | float | str

# How English codebooks say that there is no answer. In other languages only the code can show it.
_NO_ANSWER = re.compile(
    r"\b(refus\w+|declined to|(don.?t|do not|doesn.?t|does not) (know|remember|apply)|missing"
    r"|unknown|no (answer|response|reply|data)|non-?response|inapplicable|skip(ped)?|prefer not"
    r"|not (applicable|answered|ascertained|asked|available|stated|known|reported|in universe)"
    r"|can.?t (choose|say)|dk|iap|niu|n/a)\b|^na$"
)
_BOUND = re.compile(r"[+<>≤≥]|\b(or|and|over|under|than)\b")  # as in "97 or older"
_SCALE_POINTS = frozenset({*range(8), 10, 100})  # usual on a scale, and seldom codes for no answer
_ANCHORS = 3  # labels on a scale of numbers: its two ends and its middle


@dataclass(frozen=True, eq=False)
class Coded:
    """The `codes` of some rows, which are numbers or text, and the file's `labels` for codes."""

    codes: pd.Series
    labels: Mapping[Code, str]

    @staticmethod
    def of(codes: pd.Series, written: Mapping[Any, str]) -> Coded:
        """A label that is blank, or that only repeats its code, is no label."""
        labels = {code: tidy(label) for code, label in written.items()}
        return Coded(codes, {c: x for c, x in labels.items() if x not in ("", ".", as_text(c))})

    def at(self, index: pd.Index) -> Coded:
        """The rows that have these labels in the table's index."""
        return replace(self, codes=self.codes.loc[index])

    def without(self, markers: Sequence[str]) -> Coded:
        """With gaps for the user's markers of missing values, each a code or a label."""
        keys = set(map(_marker_key, markers))
        named = [code for code, label in self.labels.items() if _marker_key(label) in keys]
        codes = without_markers(self.codes, markers, ".")
        return replace(self, codes=codes.mask(codes.isin(named)))

    @cached_property
    def values(self) -> list[Any]:
        """The codes that occur, in order."""
        return sorted(self.codes.dropna().unique().tolist())

    @property
    def is_text(self) -> bool:
        return not pd.api.types.is_numeric_dtype(self.codes)

    @cached_property
    def levels(self) -> dict[str, Code]:
        """The code of each level, in order. Codes that share a label stay apart, as "Other (8)"."""
        uses = Counter(map(fold, self.labels.values()))
        uses.update(fold(as_text(code)) for code in self.values if code not in self.labels)

        def level(code: Code) -> str:
            if code not in self.labels:
                return as_text(code)
            label = self.labels[code]
            return label if uses[fold(label)] == 1 else f"{label} ({as_text(code)})"

        return {level(code): code for code in self.values}

    def as_labels(self) -> pd.Series:
        """An ordered categorical of the `levels`."""
        places = pd.Index(self.values, dtype=self.codes.dtype).get_indexer(self.codes)
        labels = pd.Categorical.from_codes(places, list(self.levels), ordered=True)
        return pd.Series(labels, self.codes.index, name=self.codes.name)

    def as_read(self) -> pd.Series:
        """Labels if the codes are text or all have one, and otherwise numbers."""
        all_labelled = bool(self.values) and all(code in self.labels for code in self.values)
        return self.as_labels() if self.is_text or all_labelled else self.codes

    def note_non_answers(self) -> None:
        """Warn of labelled codes that are taken for values, and seem to mean that there is none."""
        doubtful = [code for code in self.values if self._seems_no_answer(code)]
        if doubtful:
            shown = listing(f"{as_text(code)} ({self.labels[code]!r})" for code in doubtful)
            labels = in_quotes(self.labels[code] for code in doubtful)
            warn(
                f"Column {self.codes.name!r} has {shown}, which the file does not declare missing, "
                "so it was used like any other value. If it means that there is no answer, pass "
                f"bl.File(path, na=[{labels}]), or --na with each label on the command line."
            )

    def note_other_numbers(self) -> None:
        """Warn if the labels are numbers, as when Stata's encode makes 1 and 2 of 2010 and 2011."""
        labelled = [code for code in self.values if code in self.labels]
        if labelled and all(re.fullmatch(r"-?[\d.]+", self.labels[code]) for code in labelled):
            warn(
                f"Column {self.codes.name!r} was read as its codes, such as "
                f"{as_text(labelled[0])} where the label is {self.labels[labelled[0]]!r}. To use "
                "the labels as numbers, save them as a column of numbers."
            )

    def note_unlabelled(self) -> None:
        """Warn of categories that are read as numbers only because a few codes lack a label."""
        bare = [code for code in self.values if code not in self.labels]
        labelled = [c for c in self.values if c in self.labels and not self._seems_no_answer(c)]
        if not bare or len(bare) >= len(labelled):
            return
        if len(labelled) <= _ANCHORS and labelled[0] < bare[0] and bare[-1] < labelled[-1]:
            return
        name = str(self.codes.name)
        warn(
            f"Column {name!r} has labels for most of its values, but none for "
            f"{listing(map(as_text, bare))}, so it was read as numbers. For a level of each value, "
            f"write C({in_formula(name)}). Name a code that means missing with "
            "bl.File(path, na=[...]), or --na on the command line."
        )

    def _seems_no_answer(self, code: Any) -> bool:
        """Whether its label says so, or it stands apart from the other values, as -1 and 99 do."""
        if code not in self.labels:
            return False
        label = fold(self.labels[code])
        if _NO_ANSWER.search(label):
            return True
        if self.is_text or code in _SCALE_POINTS:
            return False
        if as_text(code) in label.replace(",", "") and _BOUND.search(label):
            return False
        low, high = self._ordinary_range
        if code < 0 <= low:
            return self.values[0] != -self.values[-1]  # a scale may run from -2 to 2
        return not low - 1 <= code <= high + 1

    @cached_property
    def _ordinary_range(self) -> tuple[float, float]:
        """That of the values with no label; or, if all have one, of the first run of codes."""
        if bare := [code for code in self.values if code not in self.labels]:
            return bare[0], bare[-1]
        counted = [code for code in self.values if code >= 0] or self.values
        run = [code for steps, code in enumerate(counted) if code == counted[0] + steps]
        return counted[0], (run if len(run) > 1 else counted)[-1]  # 10, 20, 30 have no run


def _marker_key(label: str) -> str:
    return fold(label).replace("’", "'")
