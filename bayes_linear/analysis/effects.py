"""What the coefficients mean: average effects on the response, odds ratios and signs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear import progress
from bayes_linear.analysis.derivatives import design_slope, jumps, layout_slope, moves
from bayes_linear.analysis.diagnostics import describe, tails
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.subsets import affordable, training_rows
from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.formulas.expressions import columns_in
from bayes_linear.design.formulas.layout import numbers
from bayes_linear.design.rows import Block, Rows
from bayes_linear.design.selection import SelectedRows
from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.threads import serial_blas


@serial_blas()
def effects(
    fitted: FittedModel, variable: str, values: Sequence[Any] | None, interval: float
) -> pd.DataFrame:
    """`mean`, `sd`, `lower`, `upper` and `prob_positive` of a slope, or of each contrast."""
    design = fitted.design
    tails(interval)
    if isinstance(variable, str) and variable in design.spec.terms.ids:
        raise InputError(f"{variable} names groups. Their effects are in group_effects().")
    if not isinstance(variable, str) or variable not in design.variables:
        known = in_quotes(design.variables) if design.variables else "none"
        raise InputError(
            f"effects() takes a column that the predictors read, and {variable!r} is not one. "
            f"This model reads {known}."
        )
    rows = training_rows(fitted.problem, "effects()")
    values = _levels(design, rows, variable) if values is None else _vet(design, variable, values)
    if values is None:
        _require_slope(design, variable)
        names = [variable]
    else:
        first, *others = (_label(design, variable, value) for value in values)
        names = [f"{variable}: {other} vs {first}" for other in others]

    # A linear model's average is that of the design, which is cheap however many draws there are.
    few = fitted if fitted.problem.family.noise else affordable(fitted)
    total, done = np.zeros((len(names), len(few.beta))), 0
    with progress.bar("Averaging effects", rows.n) as report:
        for selected, block in _paired(rows, design.block_rows):
            if values is None:
                total += _slope(few, selected, block, variable)
            else:
                levels = np.array(
                    [_level(few, selected, block, variable, value) for value in values]
                )
                total += levels[1:] - levels[0]
            report(done := done + len(block))
    table = describe(total / fitted.problem.n, pd.Index(names, name="effect"), interval)
    return table.assign(prob_positive=(total > 0).mean(axis=1))


def odds_ratios(fitted: FittedModel, interval: float) -> pd.DataFrame:
    """By the median, because a few large draws decide the mean of exp(β)."""
    problem = fitted.problem
    if problem.family.units != "log odds":
        raise InputError(
            "odds_ratios() is for logistic models with the logit link. Use summary() or effects()."
        )
    with np.errstate(over="ignore"):
        ratios = np.exp(np.quantile(fitted.beta, [0.5, *tails(interval)], axis=0))
    table = pd.DataFrame(
        ratios.T, pd.Index(problem.names, name="term"), ["median", "lower", "upper"]
    )
    return table.iloc[int(problem.has_intercept) :]


def prob_positive(fitted: FittedModel) -> pd.Series:
    terms = pd.Index(fitted.problem.names, name="term")
    return pd.Series((fitted.beta > 0).mean(axis=0), terms, name="prob_positive")


def _slope(fitted: FittedModel, selected: SelectedRows, block: Block, variable: str) -> Array:
    """Σw·dμ/dx, for each draw."""
    dX, d_offset = design_slope(fitted.design, selected, variable)
    state, groups = fitted.design.state, []
    for grouping, part in zip(fitted.design.groupings, block.groups, strict=True):
        dZ = [layout_slope(layout, state, selected, variable) for layout in grouping.layouts]
        groups.append(part._replace(Z=np.hstack(dZ)))
    each = [np.isfinite(x).all(axis=1) for x in (dX, d_offset[:, None], *(g.Z for g in groups))]
    if not (finite := np.logical_and.reduce(each)).all():
        row = int(finite.argmin())
        raise InputError(
            f"The slope in {variable} is not finite at {selected.where(row)}, where it is "
            f"{selected[variable][row]:g}, so it has no average. {_ask_for_contrast(variable)}"
        )
    problem, w = fitted.problem, block.observations
    moved = replace(block, X=dX, offset=d_offset, groups=tuple(groups))
    if problem.family.noise:
        return _total(fitted, moved)
    total = np.zeros(len(fitted.beta))
    for k in _pieces(fitted, len(block)):
        slope = problem.family.mean_slope(fitted.at(block[k]).eta, **fitted.scales)
        change = w[k] @ (slope * fitted.at(moved[k]).eta)
        total += change.reshape(-1, len(total)).sum(axis=0)  # over the outputs
    return total


def _level(
    fitted: FittedModel, selected: SelectedRows, block: Block, variable: str, value: Any
) -> Array:
    """Σw·μ for each draw, with the variable set to `value` in every row."""
    design, w = fitted.design, block.weights
    if isinstance(selected[variable], pd.Categorical):
        kind = selected[variable].dtype
        code = kind.categories.tolist().index(value)
        column: Any = pd.Categorical.from_codes(np.full(len(w), code), dtype=kind)
    else:
        column = np.full(len(w), float(value))
    changed = replace(selected, columns={**selected.columns, variable: column})
    X, offset = np.empty(block.X.shape, order="F"), block.offset.copy()
    design.layout.fill(X, changed, design.state)
    for factor in design.spec.terms.offsets:
        new, old = (numbers(factor.name, factor.node, c, design.state) for c in (changed, selected))
        offset += new - old
    pairs = zip(design.groupings, block.groups, strict=True)
    groups = tuple(part._replace(Z=g.matrix(changed, design.state)) for g, part in pairs)
    return _total(fitted, replace(block, X=X, offset=offset, groups=groups))


def _total(fitted: FittedModel, block: Block) -> Array:
    """Σw·μ for each draw. Where μ is η, that is η of the rows' sum."""
    w, problem = block.observations, fitted.problem
    if problem.family.noise:
        summed = replace(block[:1], X=w[None] @ block.X, offset=w[None] @ block.offset)
        total = problem.pooled.eta(summed, fitted.beta)[0]
        for term, part, b in zip(problem.groups, block.groups, fitted.effects, strict=True):
            used = np.flatnonzero(sums := w @ term.matrix(part))
            total += np.einsum("j,js->s", sums[used], b.reshape(len(sums), -1)[used])
        return total
    return np.asarray(sum(w[k] @ fitted.at(block[k]).mean() for k in _pieces(fitted, len(w))))


def _pieces(fitted: FittedModel, n: int) -> Iterator[slice]:
    return (slice(start, start + fitted.piece) for start in range(0, n, fitted.piece))


def _paired(rows: Rows, size: int) -> Iterator[tuple[SelectedRows, Block]]:
    """The same rows as raw columns and as numbers. No block spans two frames."""
    blocks = (piece for block in rows.blocks() for piece in block.split(size))
    for frame in rows.frames():
        start = 0
        while start < len(frame):
            block = next(blocks)
            yield SelectedRows.of(frame.iloc[start : start + len(block)]), block
            start += len(block)


def _known(design: Design, variable: str) -> Sequence[Any] | None:
    return design.levels.get(variable) or design.schema.levels.get(variable)


def _levels(design: Design, rows: Rows, variable: str) -> Sequence[Any] | None:
    """The values to contrast, or None for a column that has a slope."""
    if levels := _known(design, variable):
        return levels
    seen: set[float] = set()
    for frame in rows.frames():
        if not frame[variable].isin([0, 1]).all():
            return None
        seen.update(frame[variable].unique())
    return (0, 1) if len(seen) == 2 else None


def _vet(design: Design, variable: str, values: Any) -> list[Any]:
    if np.ndim(values) != 1 or len(values) < 2:
        raise InputError(f"values must list two or more values of {variable}, not {values!r}.")
    levels = _known(design, variable)
    if levels is None:
        plain = (int(v) if isinstance(v, bool | np.bool_) else v for v in values)
        return [require_number("Each of values", value) for value in plain]
    if unknown := [value for value in values if value not in levels]:
        raise InputError(f"{variable} has no level {unknown[0]!r}. It has {in_quotes(levels)}.")
    return list(values)


def _label(design: Design, variable: str, value: Any) -> str:
    if variable in design.schema.booleans:
        return str(bool(value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _require_slope(design: Design, variable: str) -> None:
    terms = design.spec.terms
    factors = [f for f in (*terms.factors, *terms.offsets) if variable in columns_in(f.node)]
    numeric = [f for f in factors if f.name not in design.factor_levels]
    steps = in_quotes([f.name for f in factors if f not in numeric or jumps(f.node, variable)])
    if not any(moves(factor.node, variable) for factor in numeric):
        raise InputError(
            f"{variable} acts only in steps, through {steps}, so it has no slope. "
            f"{_ask_for_contrast(variable)}"
        )
    if steps:
        warn(f"The slope leaves out any jump in {steps}. {_ask_for_contrast(variable)}")


def _ask_for_contrast(variable: str) -> str:
    return f"To compare two values, call effects({variable!r}, values=[low, high])."
