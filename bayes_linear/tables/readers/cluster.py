"""A Dask frame, summarised where its partitions live."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import pandas as pd
from dask.callbacks import Callback

from bayes_linear import progress
from bayes_linear.errors import InputError
from bayes_linear.tables.columns.header import match_names
from bayes_linear.tables.source import Chunk, Table

_FAN_IN = 8  # summaries merged by one task
_POLL = 0.2  # seconds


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
                yield _compute(task, [task], lambda _: None)
                report(number)

    def reduce[T](
        self, columns: Sequence[str], summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        # Bound in partials, so that Dask does not look inside the functions for tasks of its own.
        summarise_one = dask.delayed(functools.partial(summarise), pure=False)
        merge_some = dask.delayed(functools.partial(_merge, merge), pure=False)
        level = leaves = [summarise_one(task) for task in self._chunk_tasks(columns)]
        while len(level) > 1:
            level = [merge_some(*group) for group in itertools.batched(level, _FAN_IN)]
        with progress.bar("Reading partitions", len(leaves)) as report:
            return _compute(level[0], leaves, report)

    def _chunk_tasks(self, columns: Sequence[str]) -> list[Any]:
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


def _compute(root: Any, leaves: list[Any], report: Callable[[float], None]) -> Any:
    """The value of `root`, reporting how many of the `leaves` beneath it are done."""
    client = getattr(dask.base.get_scheduler(collections=[root]), "__self__", None)
    if hasattr(client, "submit"):
        return _compute_on(client, root, leaves, report)
    keys, done = {leaf.key for leaf in leaves}, itertools.count(1)

    def finished(key: Any, *_: Any) -> None:
        if key in keys:
            report(next(done))

    with Callback(posttask=finished):
        return root.compute(optimize_graph=False)


def _compute_on(client: Any, root: Any, leaves: list[Any], report: Callable[[float], None]) -> Any:
    from distributed import KilledWorker, wait

    # Futures of the leaves themselves would keep every summary alive until the end.
    marks = [dask.delayed(_nothing, pure=False)(leaf) for leaf in leaves]
    answer, *parts = client.compute([root, *marks], optimize_graph=False)
    try:
        while not answer.done():
            with contextlib.suppress(TimeoutError):
                wait(answer, timeout=_POLL)
            report(sum(part.done() for part in parts))
        return answer.result()
    except KilledWorker as error:
        raise InputError(
            "Workers died repeatedly on one partition, most likely for want of memory. "
            'Use smaller ones: data.repartition(partition_size="100MB").'
        ) from error
    finally:
        client.cancel([answer, *parts])  # after Ctrl-C or an error, the cluster stops too


def _nothing(_: Any) -> None:
    return None
