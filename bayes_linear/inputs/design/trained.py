"""What the user asked for, with all that the training rows fixed.

These values are all that a saved fit holds of its design. The layout of X and the encoders of the
latent terms follow from them, and `Design` adds those.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bayes_linear.inputs.formula.layout import Levels
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.inputs.tables.columns.schema import Schema


@dataclass(frozen=True, eq=False)
class TrainedSpec:
    spec: ModelSpec
    # The type of each raw column.
    schema: Schema = field(repr=False)
    # The numbers that transforms, smooths and series learnt, such as a mean or some knots.
    state: Mapping[str, State] = field(repr=False)
    # The levels of each categorical factor, such as "g" or "C(x > 0)".
    factor_levels: Mapping[str, Levels] = field(repr=False)
    # The levels in use of each raw column that is read as labels.
    levels: Mapping[str, Levels]
    # (other, event) for a binary response, the levels of a categorical one, or else None.
    labels: tuple[Any, ...] | None
    # How many training rows were left out for missing values.
    dropped: int
    # The levels of each of `spec.terms.groupings`. Each has a value of each of its columns.
    group_levels: tuple[tuple[tuple[Any, ...], ...], ...] = field(default=(), repr=False)
