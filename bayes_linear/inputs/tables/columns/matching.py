"""Finding the known level that each cell stands for.

New rows are seldom written just as the training rows were. A cell is matched by its spelling; or
else regardless of case; or else by its value, since another reader may have turned "01" into 1.0:

    the levels      "North"     "01"
    match           "north "    1.0
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.tables.columns import cells
from bayes_linear.inputs.tables.columns.cells import Kind
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.summary import Cell, Level

_GAP = -1


@dataclass(frozen=True)
class Matcher:
    """The levels of the column `name`.

    Where they were `declared`, as by C(g), another spelling may be another thing, and gets a note.
    Where they are `open`, as a group's are, a cell that is none of them is a further level.
    """

    name: str
    levels: tuple[Level, ...]
    declared: bool
    open: bool = False

    def labels(self, column: pd.Series, chunk: Chunk) -> pd.Categorical:
        """The column as a categorical of the levels. Each distinct spelling is matched once."""
        encoded = cells.texts(column).dictionary_encode()
        spellings = encoded.dictionary.to_pylist()
        rows = encoded.indices.to_numpy()  # each row's position among the spellings
        typed = cells.typed_kind(column)

        def cell(at: int) -> Cell:
            return Cell(spellings[at], chunk.where(int(np.argmax(rows == at))))

        if self.declared and typed in (Kind.WHOLE, Kind.POINT):
            unclear = np.flatnonzero(self._unclear(encoded.dictionary, typed))
            if len(unclear):
                raise InputError(
                    f"Column {self.name!r} has the number {cell(unclear[0])}, which could be more "
                    f"than one of the levels {in_quotes(self.levels)}. Read the column as text."
                )

        codes = [self._exact.get(text) for text in spellings]
        others = [at for at, code in enumerate(codes) if code is None]
        values = _values([spellings[at] for at in others]) if others else []
        doubtful = []
        further: dict[Level, int] = {}
        for at, value in zip(others, values, strict=True):
            code, sure = self._nearest(spellings[at], value, typed=typed is not None)
            if self.open and (code is None or not sure):
                level = self._further(spellings[at], value)
                code = further.setdefault(level, len(self.levels) + len(further))
                sure = True
            if code is None:
                raise InputError(
                    f"Column {self.name!r} has the level {cell(at)}, which the model was not built "
                    f"with. The known levels are {in_quotes(self.levels)}."
                )
            codes[at] = code
            if self.declared and not sure:
                doubtful.append((at, code))
        if doubtful:
            at, code = doubtful[0]
            warn(
                f"In column {self.name!r}, {cell(at)} was read as the level {self.levels[code]!r}. "
                "Spell the levels as the training rows did."
            )
        row_codes = np.array(codes, dtype=np.int32)[rows]
        dtype = pd.CategoricalDtype([*self.levels, *further]) if further else self._dtype
        return pd.Categorical.from_codes(row_codes, dtype=dtype, validate=False)

    def _further(self, text: str, value: float) -> Level:
        """A new level: a number among levels that are numbers, and otherwise text."""
        text = cells.tidy(text)
        if self.levels and isinstance(self.levels[0], str):
            return text
        if re.fullmatch(cells.INT64, text):
            return int(text)
        return value if re.fullmatch(cells.PLAIN, text) and np.isfinite(value) else text

    def _nearest(self, text: str, value: float, *, typed: bool) -> tuple[int | None, bool]:
        """The code of a spelling that is not a level's own, and whether that is beyond doubt."""
        if cells.tidy(text) in self._exact:
            return self._exact[cells.tidy(text)], True
        key = cells.fold(text)
        if key in self._folded:
            return self._folded[key], not isinstance(self.levels[self._folded[key]], str)
        if key in cells.GAPS or (self.declared and key in cells.WEAK_GAPS and self._numbered):
            return _GAP, True
        code = self._by_value.get(value)
        if code is None or typed or not self.declared or not isinstance(self.levels[code], str):
            return code, True
        if not re.fullmatch(cells.PLAIN, key):
            return None, True  # 1.10 is not 1.1
        return code, re.fullmatch(cells.PLAIN, self._texts[code]) is not None

    def _unclear(self, numbers: pa.Array, typed: Kind) -> np.ndarray:
        """Numbers that several levels share, and floats too large to have kept their digits."""
        values = cells.read(numbers).values
        return np.isin(values, self._shared) | (
            (typed == Kind.POINT) & (np.abs(values) >= cells.EXACT_INTEGERS)
        )

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(list(self.levels))

    @cached_property
    def _texts(self) -> list[str]:
        return [cells.as_text(level) for level in self.levels]

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self._texts)}

    @cached_property
    def _folded(self) -> dict[str, int]:
        return _codes([cells.fold(text) for text in self._texts])

    @cached_property
    def _by_value(self) -> dict[float, int]:
        return _codes(_values(self._texts))

    @cached_property
    def _shared(self) -> list[float]:
        """The values that several levels have, as 1.1 and 1.10 do."""
        return [value for value, count in Counter(_values(self._texts)).items() if count > 1]

    @cached_property
    def _numbered(self) -> bool:
        """Whether every level is a number."""
        return not np.isnan(cells.read(pa.array(self._texts, pa.large_string())).values).any()


def _codes[K: Hashable](keys: Sequence[K]) -> dict[K, int]:
    """The place of each key that occurs once."""
    counts = Counter(keys)
    return {key: code for code, key in enumerate(keys) if counts[key] == 1}


def _values(texts: list[str]) -> list[float]:
    """The number that each text is, or NaN. So is one too long for a float to tell from others."""
    numbers = cells.read(pa.array(texts, pa.large_string())).values
    return np.where(np.abs(numbers) < cells.EXACT_INTEGERS, numbers, np.nan).tolist()
