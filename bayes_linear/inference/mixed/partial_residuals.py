"""The shape that a smooth's partial residuals call for, by their marginal likelihood.

With all other terms held and the likelihood made Gaussian, a smooth is a weighted regression on its
own columns alone. Rows are gathered into bins, so trying a shape costs the same however many
there are.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.inputs.design import scenarios
from bayes_linear.inputs.design.cells import cell_numbers
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.choices import Choices
from bayes_linear.inputs.design.latent.curves import CurveEncoder, Shape
from bayes_linear.inputs.design.latent.splines import (
    Margin,
    TooFewValues,
    row_products,
    whole_basis,
)
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.families.base import of_output
from bayes_linear.model.problem import Effects, Problem, Scales

_GAIN, _AS_GOOD = 3.0, 1.0  # nats: which noise seldom gains by more knots; and a loss of no account
_BINS = {1: 900, 2: 45}  # along each column, by their number: three or four to the closest knots
_LEVELS_TRIED = 12  # of a pooled smooth's, which all have one shape
_REPLICATED = 1.5  # different rows to each value of x, from which equal rows can be equal by chance
_TAUS = np.geomspace(1e-3, 1e12, 120)[:, None]  # over the standard error of the slowest bend

type PointFit = tuple[Array, Scales, Effects]  # β, the family's parameters and the effects


@dataclass(frozen=True, eq=False)
class PartialResiduals:
    """Of one curve, in bins. Each has a column of `xs`, and √information as its `weight`.

    `values` are the curve plus the working residuals, times that weight. `within` is the sum of
    squares that is left within the bins, of `n` independent rows that each stand for `copies`.
    """

    encoder: CurveEncoder
    xs: Array
    weight: Array
    values: Array
    within: float
    n: float
    copies: float

    def shape(self, gain: float = _GAIN) -> Shape:
        """The curve's own, unless more knots `gain` so much. Then the fewest that do as well."""
        curve, distinct = self.encoder.curve, list(map(np.unique, self.xs))
        shape, best = curve.shape, self.log_evidence(curve.margins)
        if min(map(len, distinct)) < 3:
            return shape

        def log_evidence(other: Shape) -> float:
            pairs = zip(distinct, curve.call.periods, strict=True)
            return self.log_evidence(
                [Margin.over(x, other.knots, period, other.power)[0] for x, period in pairs]
            )

        steeper = {x: log_evidence(x) for x in (Shape(shape.knots, p) for p in curve.higher_powers)}
        if max(steeper.values(), default=-np.inf) > best + _AS_GOOD:
            best, shape = max((value, other) for other, value in steeper.items())
        finer = {}
        for k in self.encoder.higher_knots[:4]:  # a fifth is dear, and the fourth leads on to it
            finer[k] = log_evidence(Shape(k, shape.power))
            if k >= max(map(len, distinct)):
                break
        if not (most := max(finer.values(), default=-np.inf)) > best + gain:
            return shape
        return Shape(next(k for k, value in finer.items() if value >= most - _AS_GOOD), shape.power)

    def log_evidence(self, margins: Sequence[Margin]) -> float:
        """Under a spline of these margins, at the best τ and the best sd of the noise.

        With sᵢ the lengths of the orthogonal penalised columns and cᵢ the values along them, it is
        −½·Σ log(1 + τ²sᵢ²) − (ν/2)·log(what no column explains + Σ cᵢ²/(1 + τ²sᵢ²)),
        where ν is n less the number of columns that have no penalty, as in REML.
        """
        X = row_products([margin(x) for margin, x in zip(margins, self.xs, strict=True)])
        R = np.linalg.qr(np.column_stack([self.weight[:, None] * X, self.values]), "r")
        R = np.pad(R, ((0, R.shape[1] - len(R)), (0, 0)))
        X, z = R[:, :-1], R[:, -1]
        try:
            straight, bends = (X @ basis for basis in whole_basis(margins, X))
        except TooFewValues:
            return -np.inf
        bends = bends[:, np.linalg.norm(bends, axis=0) * _TAUS.max() > 1]
        s = np.linalg.norm(bends, axis=0)
        c = z @ bends / s
        unexplained = self.within + ((z - straight @ (z @ straight) - bends @ (c / s)) ** 2).sum()
        widths, freedom = 1 + (_TAUS * s) ** 2, self.n - straight.shape[1]
        squares = np.maximum(unexplained + (c**2 / widths).sum(axis=1), np.finfo(float).tiny)
        return float((-np.log(widths).sum(axis=1) - freedom * np.log(squares)).max() / 2)


def partial_residuals(
    design: Design, problem: Problem, smooths: Mapping[int, CurveEncoder], fit: PointFit
) -> Iterator[tuple[int, PartialResiduals]]:
    """Of the smooths at these places, in one pass. A pooled one gives its largest levels'."""
    parts: dict[int, list[Array]] = {k: [] for k in smooths}
    rows = problem.require_rows("Choosing the knots")
    for selected, block in scenarios.training(design, rows, Choices.of(design.latent, "include")):
        at = evaluate(problem, block, *fit)
        scores, informations = at.score(), at.information()
        for k, encoder in smooths.items():
            term, (_, own, xs, factor) = problem.latent[k], encoder.curve.read(selected)
            score = factor * of_output(problem.family, scores, term.output)[own]
            information = factor**2 * of_output(problem.family, informations, term.output, 2)[own]
            levels = block.latent[term.part].codes[own]
            table = np.array([levels, block.weights[own], score, information, *xs])
            parts[k].append(table[:, information > 0])
    for k, encoder in smooths.items():
        term, table, effects = problem.latent[k], np.hstack(parts.pop(k)), fit[2][k]
        for level in [0] if term.dense else np.argsort(-term.rows)[:_LEVELS_TRIED].tolist():
            if (own := table[0] == level).any():
                curve = effects[:, 0] if term.dense else effects[level]
                yield k, _binned(encoder, curve, *table[1:, own])


def _binned(
    encoder: CurveEncoder,
    effects: Array,
    counts: Array,
    score: Array,
    information: Array,
    *xs: Array,
) -> PartialResiduals:
    """By the ranks of the distinct values, as knots are placed."""
    count, ranks = _BINS[len(xs)], [np.unique(x, return_inverse=True)[1] for x in xs]
    bins = cell_numbers(len(score), (rank * count // (rank.max() + 1) for rank in ranks))
    weight, first = np.bincount(bins, information), np.unique(bins, return_index=True)[1]
    # About a value of its own, so that a bin of equal values has just that value.
    means = [x[first] + np.bincount(bins, information * (x - x[first][bins])) / weight for x in xs]

    # Where x seldom has two different rows, equal ones are copies or weights. Taken for replicates
    # they would show no noise, and the curve would be drawn through every point.
    n, variance = float(counts.sum()), (score**2 / counts).sum()
    residual = pd.factorize((score / counts).astype(np.float32))[0]
    different, copies = cell_numbers(len(score), [*ranks, residual]), 1.0
    if different.max() + 1 < _REPLICATED * (cell_numbers(len(score), ranks).max() + 1):
        copies = (np.bincount(different, score) ** 2).sum() / max(variance, np.finfo(float).tiny)
        n = float(different.max() + 1)
    # The noise's variance is a ratio of sums, so that no one row swamps it.
    squares = n * copies * variance / information.sum()
    residuals = np.bincount(bins, score) / np.sqrt(weight)
    values = residuals + np.sqrt(weight) * (encoder.at(means) @ effects)
    within = max(float(squares - residuals @ residuals), 0.0)
    return PartialResiduals(encoder, np.array(means), np.sqrt(weight), values, within, n, copies)
