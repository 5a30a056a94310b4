"""The encoder of group-level terms: columns whose effects vary by the level of a grouping.

All the terms of a formula that have one grouping share an encoder. For

    (1 + x | g) + (0 + z + w || g)

its columns are Intercept, x, z and w, in blocks of 2, 1 and 1: only the first two are correlated.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design import design_matrix
from bayes_linear.inputs.design.latent.encoder import Encoder
from bayes_linear.inputs.design.latent.grouping import Grouping
from bayes_linear.inputs.design.latent.rows import LatentRows
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.layout import Layout, Levels, lay_out
from bayes_linear.inputs.formula.terms import Bar, Terms
from bayes_linear.inputs.formula.transforms import State

MOST_COLUMNS = 30  # of one grouping. So many can have 435 correlations


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupEncoder(Encoder):
    layouts: tuple[Layout, ...]  # the columns on the left of each bar

    def __post_init__(self) -> None:
        if twice := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise InputError(
                f"{in_quotes(twice)} varies by {self.name} in two terms. Keep one; a term has "
                f"an intercept unless it starts with 0, as in (0 + x | {self.name})."
            )
        if len(self.columns) > MOST_COLUMNS:
            raise InputError(
                f"{len(self.columns)} columns vary by {self.name}, and the limit is "
                f"{MOST_COLUMNS}. For a factor f of many levels, write (1 | {self.name}:f)."
            )

    @property
    def labels(self) -> list[Any]:
        return self.grouping.labels

    def rows(self, selected: SelectedRows, codes: Any) -> LatentRows:
        Z = np.zeros((len(selected), len(self.columns)), order="F")
        if codes is None:
            return LatentRows(np.zeros(len(Z), np.int64), Z)
        start = 0
        for layout in self.layouts:
            stop = start + len(layout.names)
            design_matrix.fill(Z[:, start:stop], layout, selected, self.state)
            start = stop
        return LatentRows(codes, Z)

    def slope(self, selected: SelectedRows, variable: str) -> Array:
        return np.hstack(
            [design_matrix.slope(layout, selected, self.state, variable) for layout in self.layouts]
        )


def group_encoders(
    terms: Terms,
    factor_levels: Mapping[str, Levels],
    groupings: Mapping[tuple[str, ...], Grouping],
    state: Mapping[str, State],
) -> Iterator[Encoder]:
    """An encoder for each grouping in each formula."""
    together: dict[tuple[str, tuple[str, ...]], list[Bar]] = {}
    for bar in terms.bars:
        together.setdefault((bar.side, bar.by), []).append(bar)
    for (side, by), bars in together.items():
        layouts, blocks = [], []
        for bar in bars:
            layouts.append(lay_out(Terms(terms.response, bar.predictors), factor_levels, ()))
            width = len(layouts[-1].names)
            blocks += [1] * width if bar.independent else [width]
        yield GroupEncoder(
            kind="|",
            side=side,
            name=groupings[by].name,
            state=state,
            grouping=groupings[by],
            columns=tuple(name for layout in layouts for name in layout.names),
            blocks=tuple(blocks),
            layouts=tuple(layouts),
        )
