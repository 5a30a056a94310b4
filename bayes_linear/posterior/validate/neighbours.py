"""Whether the residuals of neighbouring rows are alike, where the model has them independent.

If they are, the rows hold less information than the model counts, and its intervals are too narrow.
In a panel of states and years, say, a state that is above its line in one year tends to be so in
the next. Nothing says which column is time, or which rows belong together, so each likely
arrangement of the rows is tried. Over an arrangement's pairs (i, j) of residuals e,

    z = Σ eᵢeⱼ / √(Σ eᵢ²eⱼ²).

This is the score test for a correlation within those pairs. Its denominator keeps it near N(0, 1)
for independent rows, even if their noise is skewed, heavy-tailed or uneven. The check's statistic
is the z that is furthest from 0. The replicates get the same choice, which allows for the search.

That allowance costs power. So the likeliest fault of a grouped model, a slope that differs between
its own groups, is also a statistic by itself.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.cells import cell_numbers
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Rows
from bayes_linear.inputs.design.sparse import as_csr
from bayes_linear.inputs.formula.formula import Terms
from bayes_linear.inputs.formula.spec import quoted
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.families.survival import Survival
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import limits_of, thinned
from bayes_linear.posterior.validate.follow_up import FollowUp
from bayes_linear.posterior.validate.statistics import Checked, furthest

NEIGHBOURS, SLOPES = "neighbouring residuals", "slopes that vary by group"

# These five bound the work at a second or two, whatever the size of the table.
_SORTED_ROWS = 100_000  # the first of the table, among which neighbours are looked for
_SORTED_CELLS = 10**7  # of those rows' columns
_EVALUATED_ROWS = 12_000  # shared among the arrangements
_EVALUATED_CELLS = 400 * _EVALUATED_ROWS  # rows × draws, so the most rows get 400 draws
_MOST_COLUMNS = 5  # that are tried as levels, and as many as times

_STRETCHES = 10  # spread over an arrangement that has more rows than its share
_FEWEST_CELLS = 8  # fewer are a matter of the mean's shape, which the other statistics test
_RUN = 10  # consecutive rows, whose 45 pairs show a weak likeness that their 9 steps would not
_PLAIN = 3.0  # a z that independent rows reach about once in 400 times
_NEARLY = 0.7  # of the greatest z. An arrangement that reaches it explains about as much

type Codes = NDArray[np.intp]  # for each row, the rank of its value among the distinct ones


@dataclass(frozen=True, eq=False)
class Arrangement:
    """The `rows` at these places in the table, sorted so that each of their `cells` is together.

    Without `series`, the pairs are all those within a cell. With it, a cell's residuals are added
    up, and paired with the next cell's in the same series. `columns` are those that make the cells.
    Each residual is first multiplied by its row's `factor`: 1, or a column whose slope may vary.
    """

    rows: Codes
    cells: Codes
    series: Codes | None
    factor: Array
    columns: frozenset[str]
    where: str
    remedy: str
    of_group_slope: bool = False

    def at_most(self, size: int) -> Arrangement:
        """Whole stretches are kept, since rows taken at random would lose their neighbours."""
        if len(self.rows) <= size:
            return self
        length = size // _STRETCHES
        starts = np.linspace(0, len(self.rows) - length, _STRETCHES).astype(int)
        kept = (starts[:, None] + np.arange(length)).ravel()
        series = None if self.series is None else self.series[kept]
        rows, cells, factor = self.rows[kept], self.cells[kept], self.factor[kept]
        return replace(self, rows=rows, cells=cells, series=series, factor=factor)

    def z(self, e: Array, places: Codes) -> Array:
        """(S,), from the residuals (n, outputs, S) of the rows at these sorted `places`."""
        starts = np.flatnonzero(np.diff(self.cells, prepend=-1))
        members, ends = np.searchsorted(places, self.rows), np.append(starts, len(self.rows))

        def in_cells(values: Array, power: int) -> Array:
            """Each cell's sum of (factor·e)^power, from the rows' `values` of e^power."""
            return as_csr((self.factor**power, members, ends), shape=(len(starts), len(e))) @ values

        totals = in_cells(flat := e.reshape(len(e), -1), 1)
        if self.series is None:  # Σ aᵢaⱼ over a cell's pairs is half of (Σa)² − Σa²
            squares = in_cells(flat := flat**2, 2)
            # As in an analysis of variance, a pair's weight is 1 over its cell's size. Otherwise
            # the few largest cells would decide.
            sizes = np.diff(ends)[:, None]
            products = (totals**2 - squares) / (2 * sizes)
            squared_products = (squares**2 - in_cells(flat**2, 4)) / (2 * sizes**2)
        else:
            products = (totals[:-1] * totals[1:])[np.diff(self.series[starts]) == 0]
            squared_products = products**2
        top, bottom = (x.reshape(-1, e.shape[-1]).sum(axis=0) for x in (products, squared_products))
        z = np.divide(top, np.sqrt(np.abs(bottom)), out=np.zeros_like(top), where=bottom != 0)
        if self.series is not None:
            return z
        # A series may alternate, but no term makes the rows of a group unlike each other.
        return _unskewed(z.clip(0), np.diff(ends))


def _unskewed(z: Array, sizes: Codes) -> Array:
    """A few large cells make z as skewed as a χ², and its long tail would hide other arrangements.

    Wilson and Hilferty's cube root mends that. For normal residuals in cells of these `sizes` the
    skewness is γ = 6·triples/pairs^1.5, where each is counted with its weight.
    """
    pairs, triples = ((special.comb(sizes, k) / sizes**k).sum() for k in (2, 3))
    if not triples:
        return z
    gamma = 6 * triples / pairs**1.5
    return 6 / gamma * (np.cbrt(1 + gamma * z / 2) - 1) + gamma / 6


class Likeness(NamedTuple):
    """The statistic of the data and of a replicate, (S,) each, and what to do if they differ."""

    observed: Array
    simulated: Array
    advice: str


def likeness(fitted: FittedModel, rows: Rows, rng: np.random.Generator) -> dict[str, Likeness]:
    """By the statistic's name. It is empty if the rows have no neighbours to compare."""
    predictors, responses = _first_rows(fitted.design, rows, fitted.problem.moments.weight)
    if not (arrangements := list(_arrangements(fitted.design, predictors, responses))):
        return {}
    outputs = [k for k, output in enumerate(fitted.problem.family.outputs) if not output.auxiliary]
    room = max(_EVALUATED_ROWS // len(outputs), _STRETCHES * _RUN * len(arrangements))
    if len(predictors) > room:
        arrangements = [each.at_most(room // len(arrangements)) for each in arrangements]
    places = np.unique(np.concatenate([each.rows for each in arrangements]))
    block = rows.take(places)
    few = thinned(fitted, _EVALUATED_CELLS // min(len(block) * len(outputs), _EVALUATED_ROWS))
    at = Checked(**vars(few.at(block)), limits=limits_of(block, rng)[..., None])
    observed, simulated = (
        np.array([each.z(e, places) for each in arrangements])
        for e in (_residuals(y, at, outputs) for y in (block.y[:, None], at.draw(rng)))
    )
    slopes, found = [k for k, each in enumerate(arrangements) if each.of_group_slope], {}
    for name, among in ((NEIGHBOURS, list(range(len(arrangements)))), (SLOPES, slopes)):
        if among:
            advice = _advice([arrangements[k] for k in among], observed[among].mean(axis=1))
            found[name] = Likeness(furthest(observed[among]), furthest(simulated[among]), advice)
    return found


def _residuals(y: Array, at: Checked, outputs: list[int]) -> Array:
    """(n, outputs, S): the score in η, which under Gaussian noise is (y − η)/σ².

    Times and ranks take the simpler difference between what is seen and what is expected.
    """
    family = at.problem.family
    if isinstance(family, Survival):
        e = FollowUp(at, y, y < at.limits[1]).martingale_residuals()[None]
    elif family.support.ordered:
        chances = at.mean()
        e = (y - np.tensordot(np.arange(len(chances)), chances, 1))[None]
    else:
        score = family.score(y, at.eta, **at.given)
        e = score[outputs] if has_several_outputs(family) else score[None]
    return np.ascontiguousarray(e.swapaxes(0, 1) / np.abs(e).max())  # so that e⁴ stays in range


def _advice(arrangements: list[Arrangement], z: Array) -> str:
    """That of the first arrangement that explains about as much as any does."""
    clear = np.flatnonzero(np.abs(z) >= _NEARLY * np.abs(z).max())
    chosen = clear[0] if len(clear) else 0
    if arrangements[chosen].series is None:
        # A series gives the rows of each time one effect, so it does a group's work as well.
        grouped = {arrangements[k].columns for k in clear} - {frozenset()}
        serial = z * [each.series is not None and each.columns in grouped for each in arrangements]
        chosen = serial.argmax() if serial.max() > _PLAIN else chosen
    found = arrangements[chosen]
    if z[chosen] < 0:
        return f"Residuals alternate {found.where}. {found.remedy}"
    return f"Residuals are alike {found.where}, so intervals may be too narrow. {found.remedy}"


def _first_rows(design: Design, rows: Rows, weight: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The predictors' columns, and the forms of the response that rows may have been sorted by.

    Both are indexed by the rows' places. `weight` is the total of all the rows' weights.
    """
    terms = design.spec.terms
    names = [] if design.spec.sparse else [*terms.variables, *terms.ids]
    count = min(rows.n, _SORTED_ROWS, _SORTED_CELLS // max(len(names), 1))
    event = design.spec.support.condition
    forms = (
        pd.DataFrame({"y": b.y, "rate": b.observed, "event": b.known.get(event, b.y)})
        for b in rows.blocks()
    )
    responses = _head(forms, count)
    predictors = _head((frame[names] for frame in rows.frames()), count) if names else responses[[]]

    # Where responses seldom agree, a row that repeats the last is a weight written out.
    copy = (responses["y"].diff() == 0) & (predictors == predictors.shift()).all(axis="columns")
    if not design.spec.support.discrete and responses["y"].nunique() > (~copy).sum() / 2:
        return predictors[~copy], responses[~copy]
    # Otherwise weights make the table a tally of outcomes, whose lines are no observations.
    return (predictors, responses) if weight == rows.n else (predictors[:0], responses[:0])


def _head(frames: Iterator[pd.DataFrame], count: int) -> pd.DataFrame:
    found = []
    while count > 0:
        found.append(next(frames).iloc[:count])
        count -= len(found[-1])
    return pd.concat(found, ignore_index=True)


def _arrangements(
    design: Design, predictors: pd.DataFrame, responses: pd.DataFrame
) -> Iterator[Arrangement]:
    """The simplest remedy comes first, and the rows' order, which names no column, comes last."""
    if (n := len(predictors)) < _FEWEST_CELLS:
        return
    codes = {name: pd.factorize(predictors[name], sort=True)[0] for name in predictors}
    labels, times = _roles(design, predictors, codes)
    terms = design.spec.terms
    groupings = [by for by in terms.groupings if len(by) > 1]
    levels = [(name,) for name in labels] + groupings[:_MOST_COLUMNS]

    def joint(names: Any) -> Codes:
        return cell_numbers(n, (codes[name] for name in names), sort=True)

    def arranged(
        cells: Codes, series: Codes | None, words: _Words, factor: Any = 1.0, group: bool = False
    ) -> Iterator[Arrangement]:
        """If it has enough pairs of cells, or enough cells with a pair."""
        order, factor = np.argsort(cells, kind="stable"), factor * np.ones(n)
        sizes = np.bincount(cells, factor != 0)
        if (
            (sizes > 1).sum() if series is None else len(sizes) - series.max() - 1
        ) >= _FEWEST_CELLS:
            rows, within = predictors.index.to_numpy(), None if series is None else series[order]
            yield Arrangement(rows[order], cells[order], within, factor[order], *words, group)

    def departures(name: str, by: tuple[str, ...]) -> Array:
        """Of a column's ranks from their mean in each level, so that no one value decides."""
        return codes[name] - pd.Series(codes[name]).groupby(joint(by)).transform("mean").to_numpy()

    numeric = [name for name in times if pd.api.types.is_numeric_dtype(predictors[name])]
    binary = [name for name in labels if codes[name].max() == 1]
    for x in (name for name in times if name not in labels):
        yield from arranged(codes[x], joint(()), _along(x, (), terms, numeric=True))
        yield from arranged(codes[x], None, _same((x,)))
    for by in levels:
        group = any(bar.by == by for bar in terms.bars)
        for t in (name for name in times if name not in by):
            words = _along(t, by, terms, numeric=t in numeric)
            yield from arranged(joint((*by, t)), joint(by), words)
            yield from arranged(joint(by), None, words, departures(t, by), group)
        for x in (name for name in binary if name not in by):
            yield from arranged(joint(by), None, _slope(x, by), departures(x, by), group)
    several = [name for name in dict.fromkeys([*labels, *times]) if name not in binary]
    for pair in itertools.combinations(several, 2):
        if pair[0] in labels:
            yield from arranged(joint(pair), None, _same(pair))

    keys = [(), *((name,) for name in (*labels, *times)), labels, list(codes)[: 2 * _MOST_COLUMNS]]
    if not any(_sorted_by(responses, joint(key)) for key in keys):
        yield from arranged(np.arange(n), joint(()), _in_order(()))
        yield from arranged(np.arange(n) // _RUN, None, _in_order(()))
        for by in levels:
            in_turn = cell_numbers(n, [joint(by), np.arange(n)], sort=True)
            yield from arranged(in_turn, joint(by), _in_order(by))


def _roles(
    design: Design, predictors: pd.DataFrame, codes: dict[str, Codes]
) -> tuple[list[str], list[str]]:
    """The columns that may name units, those with most levels first; and those that may be time."""
    distinct = {name: int(each.max()) + 1 for name, each in codes.items()}
    declared = {*design.levels, *itertools.chain(*design.spec.terms.groupings)}
    labels = [name for name in codes if name in declared or distinct[name] == 2]

    def likely_time(name: str) -> tuple[bool, bool, int]:
        """Dates, then whole numbers, then the rest; and of each kind the finest."""
        column = predictors[name]
        whole = pd.api.types.is_numeric_dtype(column) and bool((column % 1 == 0).all())
        return name in design.schema.times, whole, distinct[name]

    times = sorted((name for name in codes if distinct[name] > 2), key=likely_time, reverse=True)
    labels.sort(key=distinct.__getitem__, reverse=True)
    return labels[:_MOST_COLUMNS], times[:_MOST_COLUMNS]


def _sorted_by(responses: pd.DataFrame, key: Codes) -> bool:
    """Whether the response only rises, or only falls, for as long as the key stays the same.

    Neighbours are then alike because they were put together, and their order shows nothing.
    """
    steps = np.diff(responses.to_numpy(), axis=0)[np.diff(key) == 0]
    one_way = (steps > 0).any(axis=0) != (steps < 0).any(axis=0)
    return bool(one_way.any()) and len(steps) > len(key) / 3  # runs of two rows give a half


# An arrangement's columns, where its pairs are, and the remedy.
type _Words = tuple[frozenset[str], str, str]


def _along(time: str, by: tuple[str, ...], terms: Terms, *, numeric: bool) -> _Words:
    t, g = quoted(time), ":".join(map(quoted, by))
    where = f"at neighbouring values of {t}" + (f" within each {g}" if by else "")
    remedy = "For a series in time add " + (f"ar1({t} | {g})" if by else f"ar1({t})")
    varying = (f.column for bar in terms.bars if bar.by == by for x in bar.predictors for f in x)
    if not numeric:
        remedy += f", with {t} as a number or a date"
    elif not by:
        remedy += f"; for a curve, s({t})"
    elif time not in varying:
        remedy += f"; for a slope in each level, ({t} | {g})"
    return frozenset((*by, time)), where, f"{remedy}."


def _slope(column: str, by: tuple[str, ...]) -> _Words:
    x, g = quoted(column), ":".join(map(quoted, by))
    remedy = f"Let the effect of {x} vary, with ({x} | {g})."
    return frozenset((*by, column)), f"in rows with the same {g} and {x}", remedy


def _same(columns: tuple[str, ...]) -> _Words:
    names = list(map(quoted, columns))
    fixed = "their interaction" if len(names) > 1 else f"s({names[0]})"
    remedy = f"Add (1 | {':'.join(names)}), or (1 | g) for a cluster g behind it; or {fixed}."
    return frozenset(columns), f"in rows with the same {' and '.join(names)}", remedy


def _in_order(by: tuple[str, ...]) -> _Words:
    if g := ":".join(map(quoted, by)):
        remedy = f"If the rows are in order of a time t, add ar1(t | {g})."
        return frozenset(), f"in consecutive rows of each {g}", remedy
    remedy = (
        "If the rows come in clusters g, add (1 | g). If they are in order of a time t, add "
        "ar1(t), or ar1(t | g) for several series. If they were sorted by the response, shuffle "
        "them and check again."
    )
    return frozenset(), "in consecutive rows", remedy
