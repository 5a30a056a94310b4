"""Which rows of a survival model are of one person.

A person whose predictors change has a row for each stretch of time, from its entry to its time:

    id   start   stop   dose
    7    0       30     1
    7    30      90     2

The likelihood is a product over the rows whoever they belong to. But a chance of surviving is a
person's, and so is what cross-validation leaves out. `subject="id"` says who is who.

Where events recur, a person who has had one is apt to have more, so their rows are not independent.
Each person is then a cluster, as in `coxph` (Lin and others 2000), unless they have a group's term.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.survey import Survey
from bayes_linear.inputs.tables.columns.chunk import name_row

# Rows plainly continue one another if this share of the late entries take up where another row left
# off, and they account for this share of the rows that end then. Both are rules of thumb.
_OF_ENTRIES, _OF_ENDS = 0.95, 0.5
# Where people enter late too, it is enough that this share of all rows do so beyond chance.
_BEYOND_CHANCE = 0.1
_FEWEST_CONTINUING = 5  # since a few may do so by chance


@dataclass(frozen=True, eq=False)
class Subjects:
    """`codes` has each row's place among the `labels`."""

    codes: NDArray[np.intp]
    labels: pd.Index

    @staticmethod
    def of(column: Any, name: str | None = None) -> Subjects:
        codes, labels = pd.factorize(np.asarray(column))
        if labels.dtype.kind == "f" and (labels == labels.round()).all():
            labels = labels.astype(np.int64)
        return Subjects(codes, pd.Index(labels, name=name))

    @staticmethod
    def in_training(design: Design, rows: Rows) -> Subjects:
        name = design.spec.subject
        column = np.concatenate([np.asarray(frame[name]) for frame in rows.frames()])
        return Subjects.of(column, name)

    def in_turn(self, block: Block) -> NDArray[np.intp]:
        """The order that puts each person's rows together, from their first to their last."""
        return np.lexsort([entries(block), self.codes])


def entries(block: Block) -> Array:
    return block.known.get("entry", np.zeros(len(block)))


def with_clusters(design: Design, rows: Rows) -> Design:
    """The design, with each person a cluster if events recur and the model can be corrected."""
    spec = design.spec
    can_correct = not spec.terms.groupings and spec.missing != "impute"
    if spec.subject and can_correct and _recur(design, rows):
        return replace(design, spec=replace(spec, survey=spec.survey or Survey()))
    return design


def _recur(design: Design, rows: Rows) -> bool:
    has_event = np.concatenate([block.known["event"] > 0 for block in rows.blocks()])
    return bool(np.bincount(Subjects.in_training(design, rows).codes, has_event).max() > 1)


def require_sound(design: Design, rows: Rows) -> None:
    """Refuse rows of one person that overlap in time, or that differ in their weights.

    Also refuse recurring events, unless each person is a cluster or has a group-level effect.
    """
    if not design.spec.subject:
        return
    block = Block.join([replace(b, X=np.empty((len(b), 0)), latent=()) for b in rows.blocks()])
    subjects = Subjects.in_training(design, rows)
    order = subjects.in_turn(block)
    earlier, later = order[:-1], order[1:]
    same_person = subjects.codes[earlier] == subjects.codes[later]
    rules = [
        (
            entries(block)[later] < block.y[earlier],
            "overlap in time. Each row of a subject must enter, by entry=, no earlier than the "
            "last ended. For rows that run side by side, as two eyes do, use a term like (1 | id)",
        ),
        (
            block.weights[later] != block.weights[earlier],
            "have different weights. A weight counts a whole subject",
        ),
    ]
    for broken, rule in rules:
        if (pairs := np.flatnonzero(same_person & broken)).size:
            a, b = earlier[pairs[0]], later[pairs[0]]
            places = f"{name_row(block.index[a])} and {name_row(block.index[b])}"
            who = f"{design.spec.subject} = {subjects.labels[subjects.codes[a]]}"
            raise InputError(f"The rows of {who} at {places} {rule}.")

    name = design.spec.subject
    has_own_effect = any(name in by for by in design.spec.terms.groupings)
    if not (design.spec.survey or has_own_effect) and _recur(design, rows):
        raise InputError(
            f"Some of {name} have several events, so their rows are not independent. Add "
            f"(1 | {name}) to the formula, or keep each one's rows only up to the first event."
        )


def require_one_row_each(design: Design, rows: Rows, purpose: str) -> None:
    """Refuse to count rows as people where they plainly continue one another."""
    if design.spec.subject or "entry" not in design.spec.inputs:
        return
    entry, y, event = np.hstack([[entries(b), b.y, b.known["event"]] for b in rows.blocks()])
    if continuing := _continuing(entry, y, event):
        raise InputError(
            f"{continuing:,.0f} rows enter just as another ends, so people seem to have several "
            f"rows, and {purpose} would count those who last long many times. Build the model "
            'with subject="id", the column that says whose each row is. If each row is '
            "a different person, that column is just their numbers."
        )


def _continuing(entry: Array, y: Array, event: Array) -> float:
    """How many rows enter just as another ends, or 0 if chance could account for them."""
    late = pd.Series(entry[entry > entry.min()]).value_counts()
    # A row may go on after an event too, if events recur. Among many ties that would be chance.
    ends = pd.Series(y).value_counts()
    ends = ends.where(ends <= 2, pd.Series(y[event == 0]).value_counts())
    ending = ends.reindex(late.index).fillna(0)
    count = float(np.minimum(late, ending).sum())
    if count < _FEWEST_CONTINUING:
        return 0
    if count >= max(_OF_ENTRIES * late.sum(), _OF_ENDS * ending.sum()):
        return count
    # On a grid, about as many would enter by chance one step before another ends.
    step = np.diff(np.unique([entry, y])).min()
    later = ends.sort_index().reindex(late.index + step, method="nearest", tolerance=step / 4)
    excess = count - np.minimum(late.to_numpy(), later.fillna(0).to_numpy()).sum()
    return count if excess >= max(_BEYOND_CHANCE * len(y), 4 * np.sqrt(count)) else 0


def as_paths(block: Block, codes: NDArray[np.intp]) -> Block:
    """Rows that are already `in_turn`, with the stretch of its person's life that each stands for.

    A row's predictors hold from its entry until the next row's. The first row's reach back to time
    0, and the last row's hold for ever.
    """
    is_first = np.append(True, codes[1:] != codes[:-1])
    start = np.where(is_first, 0.0, entries(block))
    stop = np.append(np.where(is_first, np.inf, start)[1:], np.inf)
    known = {**block.known, "is_first": is_first, "start": start, "stop": stop}
    return replace(block, known=known)


def first_rows(block: Block) -> NDArray[np.intp]:
    """The place of each person's first row. Unless the rows are paths, each is a person."""
    return np.flatnonzero(block.known.get("is_first", np.ones(len(block))))


def person_of_row(paths: Block) -> NDArray[np.intp]:
    return paths.known["is_first"].cumsum().astype(np.intp) - 1


def pieces(block: Block, size: int) -> Iterator[slice]:
    """Consecutive slices of about `size` rows. None parts the rows of a path."""
    firsts = first_rows(block)
    cuts = np.unique(firsts[np.searchsorted(firsts, np.arange(0, len(block), size), "right") - 1])
    return map(slice, cuts.tolist(), [*cuts[1:].tolist(), len(block)])
