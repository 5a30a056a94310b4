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
from bayes_linear.inputs.cases import Cases, Losses
from bayes_linear.inputs.columns.schema import Schema
from bayes_linear.inputs.formulas.expressions import Learned, is_condition, learners_in
from bayes_linear.inputs.formulas.factors import Factor, column_factor
from bayes_linear.inputs.formulas.formula import Terms
from bayes_linear.inputs.formulas.layout import Levels, cannot_compute, categories, numbers
from bayes_linear.inputs.formulas.limits import MAX_COLUMNS, MAX_CROSSED, check_columns
from bayes_linear.inputs.formulas.transforms import State

type Group = tuple[Factor, ...]  # factors whose combinations of levels are wanted
type Seen = frozenset[tuple[Any, ...]]


@dataclass(frozen=True)
class Findings:
    """The answer to a `Lesson`. `counts` has the rows kept from each chunk, by its number."""

    counts: Mapping[int, int]
    losses: Losses
    summaries: Mapping[str, Any] = field(default_factory=dict)
    seen: Mapping[Group, Seen] = field(default_factory=dict)

    def merge(self, other: Findings) -> Findings:
        summaries, seen = dict(self.summaries), dict(self.seen)
        for text, summary in other.summaries.items():
            summaries[text] = summaries[text].merge(summary) if text in summaries else summary
        for group, cells in other.seen.items():
            if len(known := seen.get(group, frozenset())) <= MAX_COLUMNS:
                seen[group] = known | cells
        counts = {**self.counts, **other.counts}
        return Findings(counts, self.losses.merge(other.losses), summaries, seen)


@dataclass(frozen=True)
class Lesson:
    """What to find out in one pass, given the `state` that earlier passes fixed."""

    learners: tuple[Learned, ...]
    groups: tuple[Group, ...]
    state: Mapping[str, State]

    def study(self, cases: Cases, losses: Losses, number: int = 0) -> Findings:
        if not len(cases):
            return Findings({number: 0}, losses)
        summaries = {learner.text: self._summarise(learner, cases) for learner in self.learners}
        factors = {factor.name: factor for group in self.groups for factor in group}
        labels = {name: categories(name, f.node, cases, self.state) for name, f in factors.items()}
        seen = {group: _combinations([labels[f.name] for f in group]) for group in self.groups}
        return Findings({number: len(cases)}, losses, summaries, seen)

    def _summarise(self, learner: Learned, cases: Cases) -> Any:
        x = numbers(learner.text, learner.argument, cases, self.state)
        try:
            with np.errstate(all="ignore"):
                return learner.transform.summarise(x, cases.weights)
        except ValueError as error:
            raise cannot_compute(learner.text, error) from None


def _combinations(factors: list[pd.Categorical]) -> Seen:
    """Those that occur, but only as many as it takes to see that the limit is passed."""
    cell = np.zeros(len(factors[0]), np.int64)
    for labels in factors:
        cell = pd.factorize(cell * len(labels.categories) + labels.codes)[0]
    rows = np.empty(cell.max() + 1, np.intp)
    rows[cell] = np.arange(len(cell))
    rows = rows[: MAX_COLUMNS + 1]
    examples = [labels.categories.to_numpy()[labels.codes[rows]].tolist() for labels in factors]
    return frozenset(zip(*examples, strict=True))


@dataclass(frozen=True)
class Syllabus:
    """All that there is to learn for a model."""

    learners: tuple[Learned, ...]
    groups: tuple[Group, ...]

    @staticmethod
    def of(terms: Terms, schema: Schema, *, binary: bool) -> Syllabus:
        factors = (terms.response, *terms.factors, *terms.offsets)
        learners = {
            learner.text: learner
            for factor in factors
            if factor.column is None
            for learner in learners_in(factor.node)
        }
        singles = [factor for factor in terms.factors if is_categorical(factor, schema)]
        singles += [column_factor(name) for name in terms.variables if name in schema.levels]
        singles += [terms.response] * binary
        crossings: dict[frozenset[Factor], Group] = {}
        for term in terms.predictors:
            group = tuple(factor for factor in term if is_categorical(factor, schema))
            if 1 < len(group) <= MAX_CROSSED:
                crossings.setdefault(frozenset(group), group)
        groups = dict.fromkeys([*((factor,) for factor in singles), *crossings.values()])
        return Syllabus(tuple(learners.values()), tuple(groups))

    def lesson(self, state: Mapping[str, State], seen: Mapping[Group, Seen]) -> Lesson:
        """All that is not yet known and can be learned now."""

        def ready(node: Any) -> bool:
            return all(learner.text in state for learner in learners_in(node))

        return Lesson(
            tuple(one for one in self.learners if one.text not in state and ready(one.argument)),
            tuple(g for g in self.groups if g not in seen and all(ready(f.node) for f in g)),
            dict(state),
        )

    def learn(
        self, first: Findings, run: Callable[[Lesson], Findings]
    ) -> tuple[dict[str, State], dict[Group, Seen]]:
        """Go on from the findings of the first lesson until all is known."""
        state: dict[str, State] = {}
        seen: dict[Group, Seen] = {}
        findings, lesson = first, self.lesson(state, seen)
        while True:
            for learner in lesson.learners:
                try:
                    state[learner.text] = learner.transform.learn(findings.summaries[learner.text])
                    if not np.isfinite(state[learner.text]).all():
                        raise ValueError("its values are too large. Divide them by a constant")
                except ValueError as error:
                    raise cannot_compute(learner.text, error) from None
            seen.update(findings.seen)
            lesson = self.lesson(state, seen)
            if not (lesson.learners or lesson.groups):
                return state, seen
            findings = run(lesson)


def is_categorical(factor: Factor, schema: Schema) -> bool:
    return factor.contrast is not None or holds_labels(factor, schema)


def holds_labels(factor: Factor, schema: Schema) -> bool:
    return factor.column in schema.levels


def ordered_values(factor: Factor, seen: Mapping[Group, Seen], schema: Schema) -> Levels:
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


def levels_of(factor: Factor, seen: Mapping[Group, Seen], schema: Schema) -> Levels:
    """A factor's levels in order. Whole numbers are ints, so that names do not depend on dtypes."""
    levels = ordered_values(factor, seen, schema)
    check_columns(len(levels), f"{factor.name}, with a column for each of its values,")
    if all(isinstance(level, float) and level.is_integer() for level in levels):
        levels = tuple(map(int, levels))
    if factor.levels is None:
        return levels
    if unlisted := [level for level in levels if level not in factor.levels]:
        raise InputError(f"The data has {in_quotes(unlisted)}, which {factor.name} does not list.")
    if absent := [level for level in factor.levels if level not in levels]:
        raise InputError(
            f"{factor.name} lists {in_quotes(absent)}, which no row has. "
            f"The levels in the data are {in_quotes(levels)}."
        )
    return factor.levels


def warn_of_empty_cells(seen: Mapping[Group, Seen], levels: Mapping[str, Levels]) -> None:
    """Name the combinations never seen, unless a smaller interaction accounts for them."""
    reported: list[set[str]] = []
    for group in sorted((group for group in seen if len(group) > 1), key=len):
        names = {factor.name for factor in group}
        if any(smaller <= names for smaller in reported):
            continue
        cells = itertools.product(*(levels[factor.name] for factor in group))
        if empty := [cell for cell in cells if cell not in seen[group]]:
            reported.append(names)
            shown = [
                " with ".join(f"{f.name} = {v!r}" for f, v in zip(group, cell, strict=True))
                for cell in empty[:5]
            ]
            more = f" (and {len(empty) - 5:,} more)" if len(empty) > 5 else ""
            warn(
                f"The interaction {':'.join(f.name for f in group)} has an empty cell: no row has "
                f"{', or '.join(shown)}{more}. What the model says there rests on the prior. "
                "To avoid that, merge levels or drop the interaction."
            )
