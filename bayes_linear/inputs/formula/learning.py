"""What the training rows fix for good: the state of each transform and the levels of each factor.

One pass learns all that does not wait on something else, so only nested transforms need more.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.design.cells import cell_numbers
from bayes_linear.inputs.design.selection import DroppedRows, SelectedRows
from bayes_linear.inputs.formula.expressions import Learned, is_condition, learners_in
from bayes_linear.inputs.formula.factors import Factor, column_factor
from bayes_linear.inputs.formula.formula import Terms
from bayes_linear.inputs.formula.layout import Levels, cannot_compute, categories, numbers
from bayes_linear.inputs.formula.limits import MAX_COLUMNS, MAX_CROSSED, check_columns
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.inputs.tables.columns.schema import Schema

type Crossing = tuple[Factor, ...]  # factors whose combinations of levels are wanted
type Seen = frozenset[tuple[Any, ...]]


@dataclass(frozen=True)
class PassResult:
    """The answer to a `StatePass`. `counts` has the rows kept from each chunk, by its number."""

    counts: Mapping[int, int]
    dropped: DroppedRows
    summaries: Mapping[str, Any] = field(default_factory=dict)
    seen: Mapping[Crossing, Seen] = field(default_factory=dict)
    levels: Mapping[tuple[str, ...], Seen] = field(default_factory=dict)  # of each grouping

    def merge(self, other: PassResult) -> PassResult:
        summaries, seen = dict(self.summaries), dict(self.seen)
        for text, summary in other.summaries.items():
            summaries[text] = summaries[text].merge(summary) if text in summaries else summary
        for crossing, cells in other.seen.items():
            if len(known := seen.get(crossing, frozenset())) <= MAX_COLUMNS:
                seen[crossing] = known | cells
        counts = {**self.counts, **other.counts}
        levels = dict(self.levels)
        levels |= {by: keys | levels.get(by, frozenset()) for by, keys in other.levels.items()}
        return PassResult(counts, self.dropped.merge(other.dropped), summaries, seen, levels)


@dataclass(frozen=True)
class StatePass:
    """What to find out in one pass, given the `state` that earlier passes fixed.

    `others` make further summaries of the rows, by the key of the state that each is for.
    """

    learners: tuple[Learned, ...]
    crossings: tuple[Crossing, ...]
    state: Mapping[str, State]
    others: Mapping[str, Callable[[SelectedRows], Any]] = field(default_factory=dict)

    def study(self, selected: SelectedRows, dropped: DroppedRows, number: int = 0) -> PassResult:
        if not len(selected):
            return PassResult({number: 0}, dropped)
        summaries = {learner.text: self._summarise(learner, selected) for learner in self.learners}
        summaries |= {key: summarise(selected) for key, summarise in self.others.items()}
        factors = {factor.name: factor for crossing in self.crossings for factor in crossing}
        labels = {
            name: categories(name, f.node, selected, self.state) for name, f in factors.items()
        }
        seen = {
            crossing: _combinations([labels[f.name] for f in crossing])
            for crossing in self.crossings
        }
        return PassResult({number: len(selected)}, dropped, summaries, seen)

    def _summarise(self, learner: Learned, selected: SelectedRows) -> Any:
        x = numbers(learner.text, learner.argument, selected, self.state)
        try:
            with np.errstate(all="ignore"):
                return learner.transform.summarise(x, selected.observations)
        except ValueError as error:
            raise cannot_compute(learner.text, error) from None


def _combinations(factors: list[pd.Categorical]) -> Seen:
    """Those that occur, but only as many as it takes to see that the limit is passed."""
    cell = cell_numbers(len(factors[0]), (labels.codes for labels in factors))
    rows = np.empty(cell.max() + 1, np.intp)
    rows[cell] = np.arange(len(cell))
    rows = rows[: MAX_COLUMNS + 1]
    examples = [labels.categories.to_numpy()[labels.codes[rows]].tolist() for labels in factors]
    return frozenset(zip(*examples, strict=True))


@dataclass(frozen=True)
class StatePlan:
    """All that there is to learn for a model."""

    learners: tuple[Learned, ...]
    crossings: tuple[Crossing, ...]

    @staticmethod
    def of(terms: Terms, schema: Schema, *, labelled: bool) -> StatePlan:
        factors = (terms.response, *terms.factors, *terms.offsets)
        learners = {
            learner.text: learner
            for factor in factors
            if factor.column is None
            for learner in learners_in(factor.node)
        }
        singles = [factor for factor in terms.factors if is_categorical(factor, schema)]
        singles += [column_factor(name) for name in terms.variables if name in schema.levels]
        singles += [terms.response] * labelled
        crossed: dict[frozenset[Factor], Crossing] = {}
        for term in terms.predictors:
            crossing = tuple(factor for factor in term if is_categorical(factor, schema))
            if 1 < len(crossing) <= MAX_CROSSED:
                crossed.setdefault(frozenset(crossing), crossing)
        crossings = dict.fromkeys([*((factor,) for factor in singles), *crossed.values()])
        return StatePlan(tuple(learners.values()), tuple(crossings))

    def next_pass(self, state: Mapping[str, State], seen: Mapping[Crossing, Seen]) -> StatePass:
        """All that is not yet known and can be learned now."""

        def ready(node: Any) -> bool:
            return all(learner.text in state for learner in learners_in(node))

        return StatePass(
            tuple(one for one in self.learners if one.text not in state and ready(one.argument)),
            tuple(g for g in self.crossings if g not in seen and all(ready(f.node) for f in g)),
            dict(state),
        )

    def learn(
        self, first: PassResult, run: Callable[[StatePass], PassResult]
    ) -> tuple[dict[str, State], dict[Crossing, Seen]]:
        """Go on from the result of the first pass until all is known."""
        state: dict[str, State] = {}
        seen: dict[Crossing, Seen] = {}
        result, state_pass = first, self.next_pass(state, seen)
        while True:
            for learner in state_pass.learners:
                try:
                    state[learner.text] = learner.transform.learn(result.summaries[learner.text])
                    if not np.isfinite(state[learner.text]).all():
                        raise ValueError("its values are too large. Divide them by a constant")
                except ValueError as error:
                    raise cannot_compute(learner.text, error) from None
            seen.update(result.seen)
            state_pass = self.next_pass(state, seen)
            if not (state_pass.learners or state_pass.crossings):
                return state, seen
            result = run(state_pass)


def is_categorical(factor: Factor, schema: Schema) -> bool:
    return factor.contrast is not None or holds_labels(factor, schema)


def holds_labels(factor: Factor, schema: Schema) -> bool:
    return factor.column in schema.levels


def ordered_values(factor: Factor, seen: Mapping[Crossing, Seen], schema: Schema) -> Levels:
    """The values that a factor took, in order, and of the type that the user gave them."""
    values = {value for (value,) in seen[factor,]}
    column = factor.column or ""
    if values & {np.inf, -np.inf}:
        raise InputError(f"{factor.name} has an infinite value as a level. Give that level a name.")
    if holds_labels(factor, schema):
        return tuple(level for level in schema.levels[column] if level in values)
    if is_condition(factor.node) or column in schema.booleans:
        return tuple(map(bool, sorted(values)))
    if column in schema.integers:
        if max(map(abs, values)) > 2**53:
            raise InputError(
                f"Column {column!r} has whole numbers too long to tell apart as floats. "
                "Convert it to text."
            )
        return tuple(map(int, sorted(values)))
    return tuple(sorted(values))


def levels_of(factor: Factor, seen: Mapping[Crossing, Seen], schema: Schema) -> Levels:
    """A factor's levels in order. Whole numbers are ints, so that names do not depend on dtypes."""
    levels = ordered_values(factor, seen, schema)
    check_columns(len(levels), f"{factor.name}, with a column for each of its values,")
    if all(isinstance(level, float) and level.is_integer() for level in levels):
        levels = tuple(map(int, levels))
    if factor.levels is None:
        return levels
    listed, present = set(factor.levels), set(levels)
    if unlisted := [level for level in levels if level not in listed]:
        raise InputError(f"The data has {in_quotes(unlisted)}, which {factor.name} does not list.")
    if absent := [level for level in factor.levels if level not in present]:
        raise InputError(
            f"{factor.name} lists {in_quotes(absent)}, which no row has. "
            f"The levels in the data are {in_quotes(levels)}."
        )
    return factor.levels


def warn_of_empty_cells(seen: Mapping[Crossing, Seen], levels: Mapping[str, Levels]) -> None:
    """Name the combinations never seen, unless a smaller interaction accounts for them."""
    reported: list[set[str]] = []
    for crossing in sorted((crossing for crossing in seen if len(crossing) > 1), key=len):
        names = {factor.name for factor in crossing}
        if any(smaller <= names for smaller in reported):
            continue
        cells = itertools.product(*(levels[factor.name] for factor in crossing))
        if empty := [cell for cell in cells if cell not in seen[crossing]]:
            reported.append(names)
            shown = [
                " with ".join(f"{f.name} = {v!r}" for f, v in zip(crossing, cell, strict=True))
                for cell in empty[:5]
            ]
            more = f" (and {len(empty) - 5:,} more)" if len(empty) > 5 else ""
            warn(
                f"The interaction {':'.join(f.name for f in crossing)} has an empty cell: no row "
                f"has {', or '.join(shown)}{more}. What the model says there rests on the prior. "
                "To avoid that, merge levels or drop the interaction."
            )
