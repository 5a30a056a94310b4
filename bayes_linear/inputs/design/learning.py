"""From a spec and passes over the training rows to a `Design`.

The steps are the same wherever the rows live, since they are only read through a `Pass`:

1. The first pass serves all that waits on nothing: plain transforms, the levels of categories, and
   those of groupings. Most models need no other.
2. Further passes serve transforms within transforms, and categories made of transforms.
3. With the levels known, smooths, series, strata and censoring learn what they need.
4. If a condition seems to pass over a misspelt label, one more pass counts those rows.

The caller makes the first pass, so that it can count the rows and survey a file at the same time.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_linear.errors import InputError
from bayes_linear.inputs.design import censoring, coarse_times, conditions, levels, strata
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.encoding import times_and_events
from bayes_linear.inputs.design.labels import choose_labels, choose_levels, event_by_code
from bayes_linear.inputs.design.latent import by_level, series, smooths
from bayes_linear.inputs.design.lessons import (
    Lesson,
    Pass,
    Summaries,
    Summariser,
    conclusions,
    learn,
    summarisers_of,
)
from bayes_linear.inputs.design.levels import Combinations, Crossing, Seen
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.values import numbers
from bayes_linear.inputs.formula.expressions import Learned, Node, columns_in, learners_in
from bayes_linear.inputs.formula.factors import refuse_joined_terms
from bayes_linear.inputs.formula.layout import Levels
from bayes_linear.inputs.formula.messages import cannot_compute
from bayes_linear.inputs.formula.spec import ModelSpec, quoted
from bayes_linear.inputs.formula.terms import column_factor
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.inputs.tables.columns.schema import Schema


def require_suitable(spec: ModelSpec, schema: Schema) -> None:
    """The errors that the columns' types show, before any pass."""
    response = spec.terms.response
    for call in spec.terms.calls:
        refuse_joined_terms(call)
    if not spec.support.labelled and levels.is_categorical(response, schema):
        raise InputError(
            f"The response of this model is numbers, but {response.name} holds labels. "
            "Use a logistic model without trials= for two, and an ordinal or multinomial for more."
        )
    if spec.support.censored_by:
        _require_plain_numbers(spec, schema)


def first_summarisers(spec: ModelSpec, schema: Schema) -> dict[Any, Summariser]:
    """What the first pass is to find out."""
    transforms = summarisers_of(_transform_lessons(spec, {}))
    categories = _crossing_summarisers(levels.crossings(spec, schema), {})
    return transforms | categories | grouping_summarisers(spec)


def learn_design(
    spec: ModelSpec, schema: Schema, label: Any, first: Summaries, run_pass: Pass
) -> Design:
    """Go on from the summaries of the `first` pass. `label` is the event, if the user named one."""
    state = conclusions(_transform_lessons(spec, {}), first)
    state = learn(partial(_transform_lessons, spec), state, run_pass)
    seen = _combinations(levels.crossings(spec, schema), state, first, run_pass)

    labels = _response_labels(spec, schema, seen, label)
    schema = _with_labels(schema, spec.terms.response.column, labels)
    column_levels, factor_levels = _levels(spec, schema, seen)
    design = Design(
        spec=spec,
        schema=replace(schema, ids=frozenset([*spec.terms.ids, *spec.unit_columns])),
        state=state,
        factor_levels=factor_levels,
        levels=column_levels,
        labels=labels,
        dropped=0,
        group_levels=((),) * len(spec.terms.groupings),
    )
    design = with_group_levels(design, first)

    state = state | by_level.choices_to_keep(design)
    design = replace(design, state=learn(partial(_later_lessons, design), state, run_pass))

    conditions.note_slips(spec, design.schema, run_pass)
    if any(design.crossed):
        levels.warn_of_empty_cells(seen, factor_levels)
    return design


def grouping_summarisers(spec: ModelSpec) -> dict[Any, Summariser]:
    """Those that find the levels of each grouping. Its columns are the key."""
    return {by: partial(Combinations.of_grouping, by) for by in spec.terms.groupings}


def with_group_levels(design: Design, summaries: Summaries) -> Design:
    """The design with any further levels that the `grouping_summarisers` found."""
    return design.with_levels({by: summaries[by].values for by in design.spec.terms.groupings})


def learners_of(spec: ModelSpec) -> list[Learned]:
    """Each transform in the model that needs a state, once."""
    computed = (factor for factor in spec.evaluated if factor.column is None)
    learners = {learner.text: learner for f in computed for learner in learners_in(f.node)}
    return list(learners.values())


def _can_compute(node: Node, state: Mapping[str, State]) -> bool:
    return all(learner.text in state for learner in learners_in(node))


def _transform_lessons(spec: ModelSpec, state: Mapping[str, State]) -> dict[str, Lesson]:
    """Those of the transforms whose arguments can be computed with this state."""
    return {
        learner.text: Lesson(partial(_summarise, learner, state), partial(_conclude, learner))
        for learner in learners_of(spec)
        if _can_compute(learner.argument, state)
    }


def _summarise(learner: Learned, state: Mapping[str, State], selected: SelectedRows) -> Any:
    x = numbers(learner.text, learner.argument, selected, state)
    try:
        with np.errstate(all="ignore"):
            return learner.transform.summarise(x, selected.observations)
    except ValueError as error:
        raise cannot_compute(learner.text, error) from None


def _conclude(learner: Learned, summary: Any) -> State:
    try:
        state = learner.transform.learn(summary)
    except ValueError as error:
        raise cannot_compute(learner.text, error) from None
    if not np.isfinite(state).all():
        raise cannot_compute(learner.text, "its values are too large. Divide them by a constant")
    return state


def _crossing_summarisers(
    crossings: Iterable[Crossing], state: Mapping[str, State]
) -> dict[Any, Summariser]:
    """Those of the crossings whose factors can be computed with this state."""
    return {
        crossing: partial(Combinations.of_crossing, crossing, state)
        for crossing in crossings
        if all(_can_compute(factor.node, state) for factor in crossing)
    }


def _combinations(
    crossings: list[Crossing], state: Mapping[str, State], first: Summaries, run_pass: Pass
) -> Seen:
    """Those of each crossing. One such as C(center(x) > 0) had to wait for the state."""
    waiting = [crossing for crossing in crossings if crossing not in first]
    later = run_pass(_crossing_summarisers(waiting, state)) if waiting else {}
    summaries = {**first, **later}
    return {crossing: summaries[crossing] for crossing in crossings}


def _response_labels(spec: ModelSpec, schema: Schema, seen: Seen, label: Any) -> Levels | None:
    """The response's labels in the order in which they are modelled, if it has any."""
    response, support = spec.terms.response, spec.support
    if not support.labelled:
        return None
    if support.categorical:
        present = levels.levels_of(response, seen, schema)
        order = response.levels or schema.orders.get(response.column or "")
        return choose_levels(response.name, present, support, order)
    values = levels.levels_of if response.levels else levels.ordered_values
    outcomes = values(response, seen, schema)
    codes = schema.codes.get(response.column or "")
    if codes and not response.levels:
        label = event_by_code(response.name, outcomes, codes, label)
    return choose_labels(response.name, outcomes, label)


def _with_labels(schema: Schema, column: str | None, labels: Levels | None) -> Schema:
    """Later rows may bring a label of the response that the training rows lack."""
    if not column or column not in schema.levels or labels is None or labels[0] is None:
        return schema
    known = tuple(dict.fromkeys([*schema.levels[column], *labels]))
    return replace(schema, levels={**schema.levels, column: known})


def _levels(
    spec: ModelSpec, schema: Schema, seen: Seen
) -> tuple[dict[str, Levels], dict[str, Levels]]:
    """The levels in use, by raw column and by factor."""
    by_column = {
        name: levels.levels_of(column_factor(name), seen, schema)
        for name in spec.terms.variables
        if name in schema.levels
    }
    by_factor = {}
    for factor in spec.terms.factors:
        if not levels.is_categorical(factor, schema):
            continue
        used = levels.levels_of(factor, seen, schema)
        if len(used) == 1:
            raise InputError(
                f"{factor.name} has only one level, {used[0]!r}, in the rows that are used, so "
                "it explains nothing. Remove it from the model."
            )
        by_factor[factor.name] = used
        if factor.column is not None:
            by_column[factor.column] = used
    return by_column, by_factor


def _later_lessons(design: Design, state: Mapping[str, State]) -> dict[str, Lesson]:
    """Those that need the levels to be known."""
    trained = replace(design, state=state)
    spec = design.spec
    lessons = smooths.lessons(trained) | series.lessons(trained, design.groupings)
    lessons |= strata.lessons(trained)
    if spec.lower_end:  # The user has said how each response was recorded.
        return lessons
    if spec.support.conditions:
        lessons[coarse_times.KEY] = coarse_times.lesson(partial(times_and_events, trained))
    return lessons | censoring.lessons(spec, state)


def _require_plain_numbers(spec: ModelSpec, schema: Schema) -> None:
    """A censored response is compared with its limits, so none of them may be times or labels."""
    limits = (spec.named.get(role) for role in spec.support.censored_by)
    timed = [x for x in (*columns_in(spec.terms.response.node), *limits) if x in schema.times]
    if timed:
        raise InputError(
            f"Column {timed[0]!r} holds dates or durations, and this model needs numbers in one "
            "unit, such as the days that (end - start).dt.days gives."
        )
    for name in (factor.column for factor in spec.conditions.values()):
        if name and name in schema.levels:
            examples = [f'event="{quoted(name)} == {level!r}"' for level in schema.levels[name][:3]]
            raise InputError(
                f"Column {name!r} holds labels. Say which is the event: {' or '.join(examples)}."
            )
