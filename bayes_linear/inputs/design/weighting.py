"""What the rows' weights mean, and their scale.

Whole weights count rows. A survey's say how many in the population a row stands for, which tells
nothing of how much the sample knows, so they are scaled to average 1. Weights that are not whole
cannot be counts, and are taken for a survey's.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.errors import InputError, warn
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block, MemoryRows, Rows
from bayes_linear.inputs.survey import Survey

KEY = "weights="  # of the state: the number by which the user's weights are multiplied
_WHOLE = 1e-6  # how near a whole number a weight must be, as after a sum of fractions
# Counts of at least this, on so many rows whose responses all differ, are more likely a survey's.
_LARGE_COUNT, _FEWEST_ROWS, _ALL_DIFFER = 5, 20, 0.9


def with_meaning(design: Design, rows: Rows) -> Design:
    """The design, with a survey if the weights that were to be counts cannot be."""
    spec = design.spec
    if "weights" not in spec.inputs or spec.sampling_weights:
        return design
    if not are_whole(rows):
        spec = replace(spec, survey=spec.survey or Survey(), sampling_weights=True)
        return replace(design, spec=spec)
    first = next(rows.blocks())
    all_differ = len(np.unique(first.y)) >= max(_ALL_DIFFER * len(first), _FEWEST_ROWS)
    if all_differ and first.weights.min() >= _LARGE_COUNT and not spec.survey:
        warn(
            f"Each row counts as {first.weights.min():,.0f} or more equal rows, though no two rows "
            "are alike. If the weights are a survey's, that makes the intervals far too narrow: "
            "pass survey=bl.Survey(weights=...) in place of weights=."
        )
    return design


def are_whole(rows: Rows) -> bool:
    return bool(rows.reduce(_are_whole, min))


def _are_whole(block: Block) -> Any:
    return (np.abs(block.weights - np.rint(block.weights)) <= _WHOLE).all()


def scaled(design: Design, rows: Rows, power: float) -> tuple[Design, Rows]:
    """The rows in memory, with their likelihood to this `power`, and a survey's weights scaled."""
    block = rows.load("A survey, cluster= or quantile=")
    factor = power / float(block.weights.mean() if design.spec.sampling_weights else 1)
    design = replace(design, state={**design.state, KEY: (factor,)})
    block = replace(block, weights=block.weights * factor)
    if isinstance(rows, MemoryRows):
        return design, rows.with_block(block)
    return design, MemoryRows(block, pd.concat(rows.frames()))


def factor(design: Design) -> float:
    """By which the rows' weights are the user's."""
    return design.state.get(KEY, (1.0,))[0]


def require_counts(design: Design, added: Rows, weight_so_far: float) -> None:
    """Refuse further rows whose weights cannot be counts, if those of the first rows were."""
    are_counts = "weights" in design.spec.inputs and KEY not in design.state
    if are_counts and weight_so_far.is_integer() and added.n and not are_whole(added):
        raise InputError(
            "The model's weights count rows, and these are not whole numbers. If they are a "
            "survey's, build the model with all the rows."
        )
