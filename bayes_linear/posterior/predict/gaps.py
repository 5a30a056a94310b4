"""Predictions for rows that lack a predictor, averaged over what it could be.

Each such row gets R completions, from each column's regression on the other predictors. Where a row
lacks several, they are drawn in turn until they agree. Draw s of the fit then uses completion
s mod R. Every row is completed from the same random numbers, so its answer depends on no other row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.samplers.imputation.regressions import Regression
from bayes_linear.inference.samplers.imputation.table import regressors, spans
from bayes_linear.inputs.design import gaps
from bayes_linear.inputs.design.gaps import Predictor
from bayes_linear.inputs.design.new_rows import NewRows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.scenarios import with_columns
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predictive import Predictive
from bayes_linear.posterior.subsets import at_draws

_COMPLETIONS = 50  # at evenly spaced quantiles, so that one gap's mean and variance are exact
_SWEEPS = 25  # after which two gaps that correlate at 0.9 have forgotten their start
_CELLS = 2**22  # rows × draws that are worked on at once


@dataclass(frozen=True, eq=False)
class Completions:
    """R blocks of the same rows."""

    fitted: FittedModel
    blocks: list[Block]

    @staticmethod
    def of(fitted: FittedModel, selected: SelectedRows, block: Block) -> "Completions":
        """`selected` has the rows with their gaps, and `block` has them with any stand-ins."""
        design = fitted.design
        R = min(_COMPLETIONS, len(fitted.beta))
        columns = gaps.predictors(design)
        repeated = selected.take(np.tile(np.arange(len(selected)), R))
        repeated = SelectedRows(
            {name: repeated[name] for name in selected.columns},
            repeated.index,
            range(len(repeated)),
        )
        is_gap = {column.name: np.asarray(pd.isna(repeated[column.name])) for column in columns}
        raw = dict(gaps.with_typical_values(design, repeated).columns)
        repeated = replace(repeated, columns=raw)
        values = {column.name: column.read(repeated) for column in columns}
        typical = {name: x.copy() for name, x in values.items()}
        _fill(fitted, columns, values, is_gap, R)
        for column in columns:
            raw[column.name] = column.column(values[column.name])
            is_possible = gaps.can_compute(design, repeated, column.name)
            is_kept = is_possible | ~is_gap[column.name]
            raw[column.name] = column.column(
                np.where(is_kept, *(x[column.name] for x in (values, typical)))
            )
        pieces = repeated.split(len(selected))
        return Completions(fitted, [with_columns(design, piece, block) for piece in pieces])

    def by_draw(self, compute: Callable[[Predictive], Array]) -> Array:
        """`compute` at every draw, (..., rows, S)."""
        S, R = len(self.fitted.beta), len(self.blocks)
        parts = [
            compute(at_draws(self.fitted, np.arange(r, S, R)).at(block))
            for r, block in enumerate(self.blocks)
        ]
        result = np.empty((*parts[0].shape[:-1], S))
        for r, part in enumerate(parts):
            result[..., r::R] = part
        return result

    def figures(self, probabilities: list[float], with_noise: bool) -> Array:
        """As `row_summaries.summariser` gives them."""
        mu = self.by_draw(lambda at: at.mean())
        variance = mu.var(axis=-1)
        if with_noise:
            mixed = replace(self.fitted.at(self.blocks[0]), eta=self.by_draw(lambda at: at.eta))
            variance += mixed.variance().mean(axis=-1)
            quantiles: Any = mixed.quantiles(probabilities) if probabilities else []
        else:
            quantiles = np.quantile(mu, probabilities, axis=-1)
        return np.array([mu.mean(axis=-1), np.sqrt(variance), *quantiles]).T


def each_piece(fitted: FittedModel, rows: NewRows) -> Iterator[tuple[Any, Completions]]:
    """The places of some of the rows that have gaps, with their completions."""
    size = max(_CELLS // (len(fitted.beta) * max(fitted.axis.size, 1)), 1)
    for start in range(0, len(rows.with_gaps), size):
        assert rows.raw is not None
        places = rows.with_gaps[start : start + size]
        selected = rows.raw.take(start + np.arange(len(places)))
        yield places, Completions.of(fitted, selected, rows.block[places])


def _fill(
    fitted: FittedModel,
    columns: list[Predictor],
    values: dict[str, Array],
    is_gap: dict[str, NDArray[np.bool_]],
    R: int,
) -> None:
    """Gibbs sampling of the gaps, in place. The rows are R copies of some, one below another."""
    W, span_of = regressors(columns, values), spans(columns)
    quantiles = special.ndtri((np.arange(R) + 0.5) / R)
    normals = quantiles / quantiles.std() if R > 1 else quantiles
    copy_of_row = np.arange(len(W)) // (len(W) // R)
    sweeps = _SWEEPS if np.sum(list(is_gap.values()), axis=0).max() > 1 else 1
    for sweep in range(_SWEEPS - sweeps, _SWEEPS):
        for k, column in enumerate(columns):
            if (rows := np.flatnonzero(is_gap[column.name])).size:
                span = span_of[column.name]
                regression = Regression(column, fitted.draws.imputed.regressions[column.name])
                noise = np.random.default_rng([sweep, k]).permutation(normals)[copy_of_row[rows]]
                values[column.name][rows] = regression.values(np.delete(W[rows], span, 1), noise)
                W[rows, span] = column.regressors(values[column.name][rows])
