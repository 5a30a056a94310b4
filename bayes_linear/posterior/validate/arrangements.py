"""The likely ways in which a table's rows are neighbours, each with the term that would model it.

`autocorrelation.py` tests them. An arrangement sorts the rows into cells, and pairs them in one of
two ways. For a panel of states and years, some are:

    cells          pairs                                        remedy
    year           every two rows of a cell                     (1 | year)
    state, year    each cell with the next of the same state    ar1(year | state)
    state          every two rows of a cell, times their years  (year | state)

Only the formula's columns are known, and the order of the rows. A column may serve as a label of
units, as a time, or as both.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.cells import cell_numbers
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Rows
from bayes_linear.inputs.formula.spec import quoted
from bayes_linear.inputs.formula.terms import Terms

# These bound the time of sorting, whatever the size of the table.
_SORTED_ROWS = 100_000  # the first of the table, among which neighbours are looked for
_SORTED_VALUES = 10**7  # in those rows' columns
_MOST_COLUMNS = 5  # that are tried as labels, and as many as times

# These are rules of thumb.
_FEWEST_CELLS = 8  # fewer are a matter of the mean's shape, which the other statistics test
_RUN = 10  # consecutive rows, whose 45 pairs show a weak likeness that their 9 steps would not
_STRETCHES = 10  # that are kept of an arrangement which is too long, spread evenly over it
FEWEST_KEPT = _STRETCHES * _RUN  # rows of it, so that a stretch is as long as a run
# Of the steps from row to row, the share that must stay within a run of one key for the rows to
# count as sorted in such runs. Runs of two rows give a half.
_LEAST_SHARE_IN_RUNS = 1 / 3

type Codes = NDArray[np.intp]  # for each row, the rank of its value among the distinct ones


class Wording(NamedTuple):
    """The `columns` behind an arrangement, `where` its pairs are, and the `remedy`."""

    columns: frozenset[str]
    where: str
    remedy: str


@dataclass(frozen=True, eq=False)
class Arrangement:
    """The `rows` at these places in the table, sorted so that each of their `cells` is together.

    Without `series`, the pairs are all those within a cell. With it, a cell's residuals are added
    up, and paired with the next cell's in the same series. Each residual is first multiplied by its
    row's `multiplier`: 1, or a column whose slope may vary. Those four have an entry for each row.

    `of_group_slope` says that it tests a slope within the levels of one of the model's own groups.
    """

    rows: Codes
    cells: Codes
    series: Codes | None
    multiplier: Array
    wording: Wording
    of_group_slope: bool = False

    def at_most(self, size: int) -> Arrangement:
        """Whole stretches are kept, since rows taken at random would lose their neighbours."""
        if len(self.rows) <= size:
            return self
        length = size // _STRETCHES
        starts = np.linspace(0, len(self.rows) - length, _STRETCHES).astype(int)
        return self.take((starts[:, None] + np.arange(length)).ravel())

    def take(self, places: Codes) -> Arrangement:
        return replace(
            self,
            rows=self.rows[places],
            cells=self.cells[places],
            series=None if self.series is None else self.series[places],
            multiplier=self.multiplier[places],
        )

    @property
    def has_enough_cells(self) -> bool:
        """Enough that have a pair of rows, or in series enough that follow another."""
        sizes = np.bincount(self.cells, self.multiplier != 0)
        if self.series is None:
            return bool(np.count_nonzero(sizes > 1) >= _FEWEST_CELLS)
        return len(sizes) - int(self.series.max() + 1) >= _FEWEST_CELLS


def likely_arrangements(design: Design, rows: Rows, weight: float) -> tuple[list[Arrangement], int]:
    """The arrangements, and how many rows each has. `weight` is the total of the rows' weights.

    The simplest remedy comes first, and the rows' order, which names no column, comes last.
    """
    predictors, responses = _observations(design, rows, weight)
    if len(predictors) < _FEWEST_CELLS:
        return [], len(predictors)
    table = _Table.of(design, predictors)
    candidates = itertools.chain(
        _by_one_number(table),
        _within_units(table),
        _by_two_columns(table),
        _by_order_of_rows(table, responses),
    )
    return [x for x in candidates if x.has_enough_cells], len(predictors)


# The rows and their columns.


def _observations(design: Design, rows: Rows, weight: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The first rows' predictors, and the forms of the response that they may be sorted by.

    Both are indexed by the rows' places in the table.
    """
    terms = design.spec.terms
    names = [] if design.spec.sparse else [*terms.variables, *terms.ids]
    count = min(rows.n, _SORTED_ROWS, _SORTED_VALUES // max(len(names), 1))
    forms = (
        pd.DataFrame({"y": b.y, "rate": b.observed, "event": b.known.get("event", b.y)})
        for b in rows.blocks()
    )
    responses = _head(forms, count)
    predictors = _head((frame[names] for frame in rows.frames()), count) if names else responses[[]]

    # Where responses seldom agree, a row that repeats the last is a weight written out.
    same_predictors = (predictors == predictors.shift()).all(axis="columns")
    is_distinct = ~(same_predictors & (responses["y"].diff() == 0))
    mostly_different = responses["y"].nunique() > is_distinct.sum() / 2
    if mostly_different and not design.spec.support.discrete:
        return predictors[is_distinct], responses[is_distinct]
    # Otherwise weights make the table a tally of outcomes, whose lines are no observations.
    if weight != rows.n:
        return predictors[:0], responses[:0]
    return predictors, responses


def _head(frames: Iterator[pd.DataFrame], count: int) -> pd.DataFrame:
    parts = []
    while count > 0:
        parts.append(next(frames).iloc[:count])
        count -= len(parts[-1])
    return pd.concat(parts, ignore_index=True)


@dataclass(frozen=True, eq=False)
class _Table:
    """The predictors, as `codes` too, and which columns may be `labels` of units or `times`."""

    terms: Terms
    predictors: pd.DataFrame
    codes: dict[str, Codes]
    labels: list[str]
    times: list[str]

    @staticmethod
    def of(design: Design, predictors: pd.DataFrame) -> _Table:
        codes = {name: pd.factorize(predictors[name], sort=True)[0] for name in predictors}
        distinct = {name: int(column.max()) + 1 for name, column in codes.items()}
        declared = {*design.levels, *itertools.chain(*design.spec.terms.groupings)}
        labels = [name for name in codes if name in declared or distinct[name] == 2]
        labels.sort(key=distinct.__getitem__, reverse=True)

        def likeness_to_time(name: str) -> tuple[bool, bool, int]:
            """Dates, then whole numbers, then the rest; and of each kind the finest."""
            column = predictors[name]
            whole = pd.api.types.is_numeric_dtype(column) and bool((column % 1 == 0).all())
            return name in design.schema.times, whole, distinct[name]

        times = [name for name in codes if distinct[name] > 2]
        times.sort(key=likeness_to_time, reverse=True)
        terms = design.spec.terms
        return _Table(terms, predictors, codes, labels[:_MOST_COLUMNS], times[:_MOST_COLUMNS])

    def __len__(self) -> int:
        return len(self.predictors)

    @property
    def units(self) -> list[tuple[str, ...]]:
        """The sets of columns that may name a unit: each label, and the model's crossed groups."""
        crossed = [by for by in self.terms.groupings if len(by) > 1]
        return [(name,) for name in self.labels] + crossed[:_MOST_COLUMNS]

    @property
    def binary(self) -> list[str]:
        return [name for name in self.labels if self.codes[name].max() == 1]

    def cells(self, names: Sequence[str]) -> Codes:
        """A code for each combination of these columns' values. With none, all rows have 0."""
        return cell_numbers(len(self), (self.codes[name] for name in names), sort=True)

    def in_cells(self, cells: Codes, wording: Wording) -> Arrangement:
        """Pairs within each cell."""
        return self._sorted(cells, None, np.ones(len(self)), wording)

    def in_series(self, cells: Codes, by: Sequence[str], wording: Wording) -> Arrangement:
        """Pairs of successive cells, within each combination of the columns `by`."""
        return self._sorted(cells, self.cells(by), np.ones(len(self)), wording)

    def in_slopes(self, name: str, by: tuple[str, ...], wording: Wording) -> Arrangement:
        """Pairs within each unit, whose residuals are multiplied by a column, centred in that unit.

        The column's ranks stand for its values, so that no one value decides.
        """
        cells = self.cells(by)
        ranks = self.codes[name]
        centred = ranks - pd.Series(ranks).groupby(cells).transform("mean").to_numpy()
        is_group = any(bar.by == by for bar in self.terms.bars)
        return replace(self._sorted(cells, None, centred, wording), of_group_slope=is_group)

    def _sorted(
        self, cells: Codes, series: Codes | None, multiplier: Array, wording: Wording
    ) -> Arrangement:
        unsorted = Arrangement(self.predictors.index.to_numpy(), cells, series, multiplier, wording)
        return unsorted.take(np.argsort(cells, kind="stable"))


# The candidates.


def _by_one_number(table: _Table) -> Iterator[Arrangement]:
    """Along each number, and among the rows that share its value."""
    for x in table.times:
        if x not in table.labels:
            yield table.in_series(table.codes[x], (), _along(x, (), table.terms, numeric=True))
            yield table.in_cells(table.codes[x], _sharing((x,)))


def _within_units(table: _Table) -> Iterator[Arrangement]:
    """A series in each unit, or a slope of its own."""
    for by in table.units:
        for t in table.times:
            if t not in by:
                numeric = pd.api.types.is_numeric_dtype(table.predictors[t])
                wording = _along(t, by, table.terms, numeric=numeric)
                yield table.in_series(table.cells((*by, t)), by, wording)
                yield table.in_slopes(t, by, wording)
        for x in table.binary:
            if x not in by:
                yield table.in_slopes(x, by, _varying_effect(x, by))


def _by_two_columns(table: _Table) -> Iterator[Arrangement]:
    """Among the rows that share a label and one more column. Binary ones were tried as slopes."""
    columns = [x for x in dict.fromkeys([*table.labels, *table.times]) if x not in table.binary]
    for pair in itertools.combinations(columns, 2):
        if pair[0] in table.labels:
            yield table.in_cells(table.cells(pair), _sharing(pair))


def _by_order_of_rows(table: _Table, responses: pd.DataFrame) -> Iterator[Arrangement]:
    """Consecutive rows, overall and in each unit, unless they were sorted by the response."""
    single_columns = [[name] for name in (*table.labels, *table.times)]
    first_columns = list(table.codes)[: 2 * _MOST_COLUMNS]
    for key in ([], *single_columns, table.labels, first_columns):
        if _sorted_by_response(responses, table.cells(key)):
            return
    order = np.arange(len(table))
    yield table.in_series(order, (), _in_order(()))
    yield table.in_cells(order // _RUN, _in_order(()))
    for by in table.units:
        order_within_units = cell_numbers(len(table), [table.cells(by), order], sort=True)
        yield table.in_series(order_within_units, by, _in_order(by))


def _sorted_by_response(responses: pd.DataFrame, key: Codes) -> bool:
    """Whether the response only rises, or only falls, for as long as the key stays the same.

    Neighbours are then alike because they were put together, and their order shows nothing.
    """
    steps = np.diff(responses.to_numpy(), axis=0)[np.diff(key) == 0]
    one_way = (steps > 0).any(axis=0) != (steps < 0).any(axis=0)
    return bool(one_way.any()) and len(steps) > _LEAST_SHARE_IN_RUNS * len(key)


# Their wording.


def _along(time: str, by: tuple[str, ...], terms: Terms, *, numeric: bool) -> Wording:
    t = quoted(time)
    g = _grouping(by)
    if by:
        where = f"at neighbouring values of {t} within each {g}"
        remedy = f"For a series in time add ar1({t} | {g})"
    else:
        where = f"at neighbouring values of {t}"
        remedy = f"For a series in time add ar1({t})"
    bars = [bar for bar in terms.bars if bar.by == by]
    varying = {factor.column for bar in bars for term in bar.predictors for factor in term}
    if not numeric:
        remedy += f", with {t} as a number or a date"
    elif not by:
        remedy += f"; for a curve, s({t})"
    elif time not in varying:
        remedy += f"; for a slope in each level, ({t} | {g})"
    return Wording(frozenset((*by, time)), where, f"{remedy}.")


def _varying_effect(column: str, by: tuple[str, ...]) -> Wording:
    x = quoted(column)
    g = _grouping(by)
    remedy = f"Let the effect of {x} vary, with ({x} | {g})."
    return Wording(frozenset((*by, column)), f"in rows with the same {g} and {x}", remedy)


def _sharing(columns: tuple[str, ...]) -> Wording:
    names = list(map(quoted, columns))
    fixed = "their interaction" if len(names) > 1 else f"s({names[0]})"
    remedy = f"Add (1 | {_grouping(columns)}), or (1 | g) for a cluster g behind it; or {fixed}."
    return Wording(frozenset(columns), f"in rows with the same {' and '.join(names)}", remedy)


def _in_order(by: tuple[str, ...]) -> Wording:
    if by:
        g = _grouping(by)
        remedy = f"If the rows are in order of a time t, add ar1(t | {g})."
        return Wording(frozenset(), f"in consecutive rows of each {g}", remedy)
    remedy = (
        "If the rows come in clusters g, add (1 | g). If they are in order of a time t, add "
        "ar1(t), or ar1(t | g) for several series. If they were sorted by the response, shuffle "
        "them and check again."
    )
    return Wording(frozenset(), "in consecutive rows", remedy)


def _grouping(columns: tuple[str, ...]) -> str:
    """As a formula has it."""
    return ":".join(map(quoted, columns))
