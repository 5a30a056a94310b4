"""One chain's completed table, and the step that gives its gaps new values.

For each incomplete column in turn, its regression on the others is drawn from the completed table.
Each gap then gets a few proposals from it. One of those and the present value is chosen, with a
chance in proportion to the row's likelihood. That leaves their product invariant, as a Metropolis
test of one proposal does, and moves more often (Tjelmeland 2004).

Rows that belong together, as those of a group or a subject do, get one of two things more:

- A column that is the same throughout each group is imputed for the group. A gap takes the value of
  another row of it, and otherwise all its rows take one value, by the product of their likelihoods.
- Any other column has the mean of the group's other rows among its regressors.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.samplers.imputation import regressions
from bayes_linear.inference.samplers.imputation.regressions import Regression
from bayes_linear.inputs.design import gaps
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.gaps import Predictor
from bayes_linear.inputs.design.rows import Block, MemoryRows, Rows
from bayes_linear.inputs.design.scenarios import with_columns
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import as_csr
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.problem import Effects, Problem, Scales

# Proposals for a gap. So many rows cost little more than Python's own time, so few gaps get more.
_FEWEST_PROPOSALS, _MOST_PROPOSALS, _CHEAP_ROWS = 2, 15, 2000
_MOST_REGRESSORS = 300  # A sweep costs rows × their square. The manual states this
_FEWEST_AGREEMENTS = 10  # rows that repeat their group's value, for that not to be chance

type Values = dict[str, Array]  # by column, as `Predictor` has them


def regressors(columns: Sequence[Predictor], values: Mapping[str, Array]) -> Array:
    """The ones, and then each column's own: (n, 1 + all their widths)."""
    parts = [column.regressors(values[column.name]) for column in columns]
    return np.asfortranarray(np.column_stack([np.ones(len(parts[0])), *parts]))


def spans(columns: Sequence[Predictor]) -> dict[str, slice]:
    """Of each column among the `regressors`."""
    ends = (1 + np.cumsum([column.width for column in columns])).tolist()
    return {c.name: slice(end - c.width, end) for c, end in zip(columns, ends, strict=True)}


def completed(design: Design, rows: Rows, imputed: Mapping[str, Array]) -> MemoryRows:
    """The rows with each gap filled. `imputed` has the values of each column's gaps, in order."""
    frame = pd.concat(rows.frames())
    selected = SelectedRows.of(frame)
    columns = {}
    for column in gaps.incomplete(design):
        values, gap = column.read(selected), frame[gaps.marker(column.name)].to_numpy(int)
        values[gap >= 0] = imputed[column.name][gap[gap >= 0]]
        columns[column.name] = column.column(values)
    selected = replace(selected, columns={**selected.columns, **columns})
    block = with_columns(design, selected, rows.load("Imputing"))
    return MemoryRows(block, pd.DataFrame(selected.columns, frame.index, copy=False))


@dataclass(frozen=True, eq=False)
class _Gaps:
    """Of one column. A *unit* is the rows that take one value together, which is mostly one row."""

    column: Predictor
    missing: NDArray[np.intp]  # the rows that lack it
    rows: NDArray[np.intp]  # those of them that no other row of their group settles
    unit: NDArray[np.intp]  # of each of those, counted from 0
    group: NDArray[np.intp] | None  # of every row, if rows belong together
    is_shared: bool  # whether the column is the same throughout each group
    proposals: int
    block: Block  # of `rows`, once for the present values and once for each proposal

    @staticmethod
    def of(column: Predictor, design: Design, frame: pd.DataFrame, block: Block, x: Array) -> _Gaps:
        """It puts into the values x any that a row's group settles."""
        is_missing = frame[gaps.marker(column.name)].to_numpy() >= 0
        group, is_shared = _group_for(design, frame, x, ~is_missing)
        rows = missing = np.flatnonzero(is_missing)
        unit = np.arange(len(rows))
        if group is not None and is_shared:
            of_group = np.empty(group.max() + 1)
            of_group[group] = x
            of_group[group[~is_missing]] = x[~is_missing]
            x[:] = of_group[group]
            rows = np.flatnonzero(~np.isin(group, group[~is_missing]))
            unit, _ = pd.factorize(group[rows])
        proposals = int(
            np.clip(_CHEAP_ROWS // max(len(rows), 1), _FEWEST_PROPOSALS, _MOST_PROPOSALS)
        )
        repeated = replace(block, X=np.empty((len(block), 0)))[np.tile(rows, 1 + proposals)]
        return _Gaps(column, missing, rows, unit, group, is_shared, proposals, repeated)


def _group_for(
    design: Design, frame: pd.DataFrame, x: Array, is_seen: Any
) -> tuple[NDArray[np.intp] | None, bool]:
    """The coarsest grouping within which x is constant, and True; or else the finest, if any."""
    by = [*design.spec.terms.groupings, *([(design.spec.subject,)] if design.spec.subject else [])]
    groupings = [frame.groupby(list(names), observed=True).ngroup().to_numpy() for names in by]
    groupings = sorted((codes for codes in groupings if codes.max() + 1 < len(x)), key=np.max)
    for codes in groupings:
        distinct = pd.Series(x[is_seen]).groupby(codes[is_seen]).nunique()
        if distinct.max() == 1 and is_seen.sum() - len(distinct) >= _FEWEST_AGREEMENTS:
            return codes, True
    return (groupings[-1] if groupings else None), False


class Table:
    """The training rows, with the present value of each gap. It is changed in place."""

    def __init__(self, design: Design, problem: Problem) -> None:
        rows = problem.require_rows("Imputing")
        frame = pd.concat(rows.frames())
        self._design = design
        self._problem = replace(problem, rows=None, triangle=None)
        self._columns = gaps.predictors(design)
        self._spans = spans(self._columns)
        self._raw = dict(SelectedRows.of(frame).columns)
        self._values = {x.name: x.read(SelectedRows.of(frame)) for x in self._columns}
        self._gaps = [
            _Gaps.of(column, design, frame, rows.load("Imputing"), self._values[column.name])
            for column in gaps.incomplete(design)
        ]
        self._W = regressors(self._columns, self._values)
        self._regressions: dict[str, Regression] = {}
        block = completed(design, rows, self.imputed).load("Imputing").dense()
        self.block = block[np.arange(len(block))]  # a copy of each array

    @property
    def imputed(self) -> Values:
        """The present values of each column's gaps."""
        return {x.column.name: self._values[x.column.name][x.missing] for x in self._gaps}

    def sweep(
        self, rng: np.random.Generator, beta: Array, scales: Scales, effects: Effects
    ) -> None:
        """Give every gap its turn, at one draw of the user's model."""
        for of_column in self._gaps:
            if not len(of_column.rows):
                continue
            candidates = self._candidates(of_column, rng)  # (1 + proposals, units)
            is_possible, rows = self._encoded(of_column, candidates[:, of_column.unit])
            with np.errstate(all="ignore"):
                by_row = evaluate(
                    self._problem, rows, beta, scales, effects
                ).log_likelihood_in_eta()
            by_row = np.where(is_possible & np.isfinite(by_row), by_row, -np.inf)
            by_unit = [np.bincount(of_column.unit, x) for x in by_row.reshape(len(candidates), -1)]
            chosen = np.argmax(by_unit + rng.gumbel(size=candidates.shape), axis=0)
            self._move(of_column, chosen[of_column.unit], candidates, rows)

    def _candidates(self, of_column: _Gaps, rng: np.random.Generator) -> Array:
        column, group = of_column.column, of_column.group
        span, values = self._spans[column.name], self._values[column.name]
        W = np.hstack([self._W[:, : span.start], self._W[:, span.stop :]])
        firsts = at = of_column.rows[np.unique(of_column.unit, return_index=True)[1]]
        fitted_values = values
        if group is not None:
            sizes = np.bincount(group)[:, None]
            members = as_csr((np.ones(len(group)), group, np.arange(len(group) + 1))).T
            if of_column.is_shared:
                W, at = members @ W / sizes, group[firsts]
                fitted_values = values[np.unique(group, return_index=True)[1]]
            else:
                # Shrunk by one row at the column's mean, so that a row alone has one too.
                own = self._W[:, span] - self._W[:, span].mean(axis=0)
                W = np.hstack([W, ((members @ own)[group] - own) / sizes[group]])
        regression = regressions.fit(
            column, W, fitted_values, rng, self._regressions.get(column.name)
        )
        self._regressions[column.name] = regression
        normals = rng.standard_normal((of_column.proposals, len(firsts)))
        return np.vstack([values[firsts], regression.values(W[at], normals)])

    def _encoded(self, of_column: _Gaps, by_row: Array) -> tuple[Any, Block]:
        """Which candidates the formula can take, and their rows. Others keep the present value."""
        column = of_column.column
        places = np.tile(of_column.rows, len(by_row))
        columns = {name: self._raw[name][places] for name in self._design.variables}
        for other in self._gaps:
            values = self._values[other.column.name][places]
            columns[other.column.name] = other.column.column(values)
        columns[column.name] = column.column(by_row.ravel())
        selected = SelectedRows(columns, of_column.block.index, range(len(places)))
        is_possible = gaps.can_compute(self._design, selected, column.name)
        if not is_possible.all():
            present = self._values[column.name][places]
            columns[column.name] = column.column(np.where(is_possible, by_row.ravel(), present))
        return is_possible, with_columns(self._design, selected, of_column.block).dense()

    def _move(self, of_column: _Gaps, chosen: Any, candidates: Array, rows: Block) -> None:
        """Take the `chosen` candidate of each row, whose numbers are among those of `rows`."""
        column, moved = of_column.column, np.flatnonzero(chosen)
        target, source = of_column.rows[moved], chosen[moved] * len(chosen) + moved
        values = candidates[chosen[moved], of_column.unit[moved]]
        self._values[column.name][target] = values
        self._W[target, self._spans[column.name]] = column.regressors(values)
        self.block.X[target] = rows.X[source]
        for role, known in self.block.known.items():
            known[target] = rows.known[role][source]
        for part, new in zip(self.block.latent, rows.latent, strict=True):
            part.Z[target] = new.Z[source]


def require_imputable(design: Design, problem: Problem) -> None:
    """Refuse what the sampler cannot serve, before any work."""
    if (count := sum(column.width for column in gaps.predictors(design))) > _MOST_REGRESSORS:
        raise InputError(
            f'missing="impute" takes at most {_MOST_REGRESSORS} columns and levels among the '
            f"predictors, and there are {count:,}. Make a label of many levels a group, (1 | g)."
        )
    if not gaps.incomplete(design):
        return
    if problem.joint:
        raise InputError(
            f'missing="impute" does not serve {problem.joint.word}. Use Laplace priors.'
        )
    if (problem.require_rows("Imputing").load("Imputing").weights != 1).any():
        raise InputError(
            'missing="impute" takes no weights, since each copy of a row has a missing value of '
            "its own. Write the rows out, as with data.loc[data.index.repeat(weights)]."
        )


def for_predictions(design: Design, rows: Rows, tables: Sequence[Values]) -> dict[str, Array]:
    """The mode of each predictor's regression on the others, in these completed tables together."""
    columns = gaps.predictors(design)
    frames = [next(completed(design, rows, imputed).frames()) for imputed in tables]
    selected = SelectedRows.of(pd.concat(frames))
    values = {column.name: column.read(selected) for column in columns}
    W, span_of = regressors(columns, values), spans(columns)
    return {
        x.name: regressions.fit(
            x, np.delete(W, span_of[x.name], 1), values[x.name], None
        ).coefficients
        for x in columns
        if len(x.levels) <= gaps.MOST_LEVELS
    }
