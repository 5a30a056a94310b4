"""Rows that have a response, as a design encodes them: a checked `Block`, and its raw columns."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.inputs.design import censoring, coarse_times, ends, weighting
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block, MatrixRows, MemoryRows
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import is_sparse
from bayes_linear.inputs.design.values import level_codes, numbers


def in_memory(
    design: Design, selected: SelectedRows, X: Array | None = None, *, held_out: bool = False
) -> MemoryRows:
    """The rows, encoded once and kept. The arguments are those of `encode`."""
    block = encode(design, selected, X, held_out=held_out)
    frame = raw_columns(design, selected, None if design.sparse else block.X)
    if selected.matrix is None:
        return MemoryRows(block, frame)
    return MatrixRows(block, frame, design.spec.dotted, design.block_rows)


def encode(
    design: Design, selected: SelectedRows, X: Array | None = None, *, held_out: bool = False
) -> Block:
    """The rows as read-only numbers that share no memory with the user's.

    A dense design matrix is written into `X`, if that is given. Rows that are `held_out` are to be
    predicted and not fitted, so a smooth may bend where they lie beyond its knots.
    """
    support = design.spec.support
    X = design.matrix(selected, X)
    y, known = _as_written(design, selected)
    for bad, rule in support.faults(y, **known):
        selected.refuse(bad, design.response, y, f"{rule}. Correct or remove such rows")
    y, known = support.read(y, design.state.get(censoring.KEY), **known)
    weights = selected.input("weights") * weighting.factor(design)
    offset = design.offset(selected)
    for array in (X, y, weights, offset, *known.values()):
        if not is_sparse(array):
            array.flags.writeable = False
    if held_out:
        latent = tuple(term.rows(selected, term.grouping.codes(selected)) for term in design.latent)
    else:
        latent = design.latent_rows(selected)
    return Block(X, y, weights, offset, selected.index, known, latent, support)


def raw_columns(design: Design, selected: SelectedRows, X: Array | None = None) -> pd.DataFrame:
    """The rows' cleaned columns: views of the design matrix `X` if it has them, else copies."""
    columns = {}
    for name in selected.columns:
        if X is not None and name in design.layout.plain:
            columns[name] = X[:, design.layout.plain[name]]
        elif name in design.levels and name in design.schema.levels:
            used = [level for level in design.schema.levels[name] if level in design.levels[name]]
            columns[name] = selected[name].set_categories(used)
        else:
            columns[name] = selected[name].copy()
    return pd.DataFrame(columns, index=selected.index, copy=False)


def times_and_events(design: Design, selected: SelectedRows) -> tuple[Array, Any]:
    """Of a survival model's rows: each one's time, and whether it ends in an event of any cause."""
    known = design.known(selected, conditions=True)
    return _response(design, selected), _has_event(design, known)


def _has_event(design: Design, known: dict[str, Array]) -> Any:
    return np.any([known[role] for role in design.spec.support.conditions], axis=0)


def _as_written(design: Design, selected: SelectedRows) -> tuple[Array, dict[str, Array]]:
    """The response, and what comes with it. Of an interval, the first is the lower end."""
    known = design.known(selected, conditions=True)
    upper = design.spec.support.ended_by
    if design.spec.lower_end:
        y, known[upper] = ends.read(design.spec, selected, design.state)
        return y, known
    y = _response(design, selected)
    if coarse_times.are_coarse(design.state.get(coarse_times.KEY)):
        grid = design.state[coarse_times.KEY]
        events = _has_event(design, known)
        y, known[upper] = coarse_times.ends(grid, y, events, known.get("entry", 0.0))
    return y, known


def _response(design: Design, selected: SelectedRows) -> Array:
    """Its numbers, or the position of each row's label among the design's."""
    response = design.spec.terms.response
    if design.labels is None:
        return np.array(numbers(response.name, response.node, selected, design.state))
    if design.labels[0] is None:  # the training rows had only the event, which is 1
        return level_codes(response, design.labels[1:], selected, design.state).astype(float) + 1
    return level_codes(response, design.labels, selected, design.state).astype(float)
