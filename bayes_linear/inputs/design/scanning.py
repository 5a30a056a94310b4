"""Building a design from a table that is not in memory: a large file, or a Dask frame.

Every pass reads the whole table again, so they are kept few. One surveys the cells, to decide the
columns' types, and then `learning.py` asks for one or more. If every column arrives as numbers, as
in Parquet, the types are not in doubt, and one pass does for both.

The functions that take a chunk may run on a cluster's workers.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bayes_linear.errors import InputError
from bayes_linear.inputs.design import learning, lessons
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.encoding import encode
from bayes_linear.inputs.design.lessons import Summaries, Summarisers
from bayes_linear.inputs.design.reading import schema_of, usable_rows, used_as_labels
from bayes_linear.inputs.design.selection import DroppedRows
from bayes_linear.inputs.design.streamed import StreamedRows
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.formula.transforms import Spline
from bayes_linear.inputs.tables.columns.cells import typed_kind
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.schema import Schema, Survey, survey
from bayes_linear.inputs.tables.source import Table


@dataclass(frozen=True)
class _Scan:
    """What a pass found in some chunks."""

    counts: Mapping[int, int]  # the usable rows of each chunk, by its number
    dropped: DroppedRows
    summaries: Summaries

    def merge(self, other: _Scan) -> _Scan:
        return _Scan(
            {**self.counts, **other.counts},
            self.dropped.merge(other.dropped),
            lessons.merge(self.summaries, other.summaries),
        )

    def check(self, missing: str) -> None:
        self.dropped.check(sum(self.counts.values()), missing)


@dataclass(frozen=True)
class _FirstLook:
    """The survey of some chunks, with their first scan if all their columns came as numbers."""

    survey: Survey
    scan: _Scan | None

    def merge(self, other: _FirstLook) -> _FirstLook:
        scan = self.scan.merge(other.scan) if self.scan and other.scan else None
        return _FirstLook(self.survey.merge(other.survey), scan)


def prepare_streamed(table: Table, spec: ModelSpec, label: Any) -> tuple[Design, StreamedRows]:
    """The design of the table, and its rows. `label` is the event, if the user named one."""
    _require_streamable(spec)
    if_all_numbers = learning.first_summarisers(spec, Schema(spec.columns))
    look_at = partial(_first_look, spec, used_as_labels(spec), if_all_numbers)
    look = table.reduce(spec.columns, look_at, _FirstLook.merge)
    schema = schema_of(look.survey, spec)
    learning.require_suitable(spec, schema)

    def scan(summarisers: Summarisers) -> _Scan:
        return table.reduce(spec.columns, partial(_scan, schema, spec, summarisers), _Scan.merge)

    first = look.scan
    if first is None or schema.levels:
        first = scan(learning.first_summarisers(spec, schema))
    first.check(spec.missing)
    design = learning.learn_design(
        spec, schema, label, first.summaries, lambda summarisers: scan(summarisers).summaries
    )
    design = replace(design, dropped=first.dropped.rows)
    return design, StreamedRows(table, design, first.counts)


def more_streamed(design: Design, table: Table, *, held_out: bool) -> tuple[Design, StreamedRows]:
    """Further rows for a design, which gains any new levels of its groups. It takes one pass."""
    scan = table.reduce(design.spec.columns, partial(_vet, design), _Scan.merge)
    scan.check(design.spec.missing)
    design = learning.with_group_levels(design, scan.summaries)
    design = replace(design, dropped=design.dropped + scan.dropped.rows)
    return design, StreamedRows(table, design, scan.counts, held_out=held_out)


def _require_streamable(spec: ModelSpec) -> None:
    if spec.missing == "impute":
        raise InputError('missing="impute" needs the rows in memory. Read them into a DataFrame.')
    if spec.arrays:
        raise InputError(
            f"With a large file or a Dask frame, {' and '.join(spec.arrays)} must be given by the "
            "names of columns."
        )
    for learner in learning.learners_of(spec):
        if isinstance(learner.transform, Spline) and learner.transform.n_quantiles:
            raise InputError(
                f"{learner.text} puts its knots at quantiles, which needs all rows in memory. "
                "With a large file or a Dask frame, give them, as in bs(x, knots=[...])."
            )


def _scan(schema: Schema, spec: ModelSpec, summarisers: Summarisers, chunk: Chunk) -> _Scan:
    selected, dropped = usable_rows(chunk, schema, spec)
    return _Scan({chunk.number: len(selected)}, dropped, lessons.summarise(summarisers, selected))


def _first_look(
    spec: ModelSpec, as_labels: frozenset[str], summarisers: Summarisers, chunk: Chunk
) -> _FirstLook:
    all_numbers = all(typed_kind(column) is not None for _, column in chunk.frame.items())
    scan = _scan(Schema(spec.columns), spec, summarisers, chunk) if all_numbers else None
    return _FirstLook(survey(chunk, as_labels=as_labels), scan)


def _vet(design: Design, chunk: Chunk) -> _Scan:
    """Scan a chunk for its groups' levels, and encode it once so that a bad row is refused now."""
    selected, dropped = usable_rows(chunk, design.schema, design.spec)
    for piece in selected.split(design.block_rows):
        encode(design, piece)
    summaries = lessons.summarise(learning.grouping_summarisers(design.spec), selected)
    return _Scan({chunk.number: len(selected)}, dropped, summaries)
