"""A Dask frame, summarised where its partitions live.

`reduce` makes a task of each partition's summary, and merges those in a tree, so only one summary
comes back from the cluster. `chunks` fetches the partitions themselves, one at a time.
"""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import pandas as pd

from bayes_linear.errors import InputError
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.header import match_names, refuse_repeated
from bayes_linear.inputs.tables.source import Table
from bayes_linear.runtime import progress

_FAN_IN = 8  # summaries merged by one task


class DaskTable(Table):
    """One chunk for each partition, empty ones included."""

    def __init__(self, frame: Any, wanted: Sequence[str]) -> None:
        super().__init__(match_names(frame.columns, wanted), in_memory=False)
        self._frame = frame
        self._stored = dict(zip(self.columns, frame.columns, strict=True))

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        tasks = self._chunk_tasks(columns)
        with progress.bar("Fetching partitions", len(tasks)) as report:
            for number, task in enumerate(tasks, start=1):
                yield _compute(task)
                report(number)

    def reduce[T](
        self, columns: Sequence[str], summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        # Bound in partials, so that Dask does not look inside the functions for tasks of its own.
        summarise_one = dask.delayed(functools.partial(summarise), pure=False)
        merge_some = dask.delayed(functools.partial(_merge, merge), pure=False)
        level = [summarise_one(task) for task in self._chunk_tasks(columns)]
        while len(level) > 1:
            level = [merge_some(*group) for group in itertools.batched(level, _FAN_IN)]
        with progress.waiting("Reading partitions"):
            return _compute(level[0])

    def _chunk_tasks(self, columns: Sequence[str]) -> list[Any]:
        refuse_repeated(columns)
        partitions = self._frame[[self._stored[name] for name in columns]].to_delayed()
        make = dask.delayed(functools.partial(_chunk, list(columns), self._origin), pure=False)
        return [make(partition, number) for number, partition in enumerate(partitions)]


def _chunk(columns: list[str], origin: str, partition: pd.DataFrame, number: int) -> Chunk:
    frame = partition.set_axis(columns, axis="columns")
    return Chunk(frame, number, functools.partial(_locate, number), origin=origin)


def _locate(partition: int, label: Any) -> str:
    return f"row {label} of partition {partition}"


def _merge[T](merge: Callable[[T, T], T], *summaries: T) -> T:
    return functools.reduce(merge, summaries)


def _compute(task: Any) -> Any:
    """On Ctrl-C or an error, Dask itself withdraws the work from a cluster."""
    killed = getattr(sys.modules.get("distributed"), "KilledWorker", ())  # it may not be installed
    try:
        return task.compute(optimize_graph=False)
    except killed as error:
        raise InputError(
            "Workers died repeatedly on one partition, most likely for want of memory. "
            'Use smaller ones: data.repartition(partition_size="100MB").'
        ) from error
