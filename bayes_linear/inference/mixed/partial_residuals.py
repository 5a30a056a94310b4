"""The shape that a smooth's partial residuals call for, by their marginal likelihood.

Hold all the other terms, and make the likelihood Gaussian as in a step of reweighted least squares.
A smooth is then a weighted regression on its own columns alone. Each row has

    the response  (the present curve) + score/information,    and the weight  information,

where the score and the information are the row's, in the linear predictor. Rows are gathered into
bins, so trying a shape costs the same however many there are.

The rows have ν degrees of freedom once the straight part of a spline is taken out, as in REML, and
its bends have the prior N(0, τ²σ²). Let sᵢ be the lengths of the bends' orthogonal columns, and cᵢ
the response along them. At the best sd σ of the noise, the restricted marginal likelihood is

    −½·Σ log(1 + τ²sᵢ²) − (ν/2)·log(what no column explains + Σ cᵢ²/(1 + τ²sᵢ²)).

A `Shape` is a number of knots, and the power of their spacing by which the penalty is weighted.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.inference.conjugate.prior_scale import ridge_terms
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

_GAIN = 3.0  # nats that more knots must gain. Noise alone seldom gains so much
_AS_GOOD = 1.0  # nats, within which the simpler of two shapes is taken
_KNOTS_TRIED = 4  # higher numbers of knots in one round. A fifth is dear, and the next round has it
_LEVELS_TRIED = 12  # of a pooled smooth, the largest. They all get one shape, so a sample will do
# Bins along each column, by the smooth's number of columns: three or four to the closest knots.
_BINS = {1: 900, 2: 45}
# Different rows for each value of x, from which two equal rows can be equal by chance. A rule of
# thumb: it lies between a table with no replicates and one with two of each.
_REPLICATED = 1.5
# From no curve to no penalty, in units of the standard error of the slowest bend.
_TAUS = np.geomspace(1e-3, 1e12, 120)
_TINY = np.finfo(float).tiny

type PointFit = tuple[Array, Scales, Effects]  # β, the family's parameters and the effects


@dataclass(frozen=True, eq=False)
class PartialResiduals:
    """Those of one curve, in bins."""

    encoder: CurveEncoder
    xs: Array  # (column, bin): the weighted means of the smooth's columns
    root_weight: Array  # (bin,): the root of the summed information
    response: Array  # (bin,): the weighted mean response, times that root
    within: float  # the sum of squares that is left within the bins
    n: float  # the number of independent rows
    copies: float  # how many equal rows each of those stands for

    def shape(self, gain: float = _GAIN) -> Shape:
        """The curve's own, unless more knots `gain` so many nats. Then the fewest that do as well.

        The power is chosen first, at the present knots.
        """
        curve = self.encoder.curve
        distinct = [len(np.unique(x)) for x in self.xs]
        if min(distinct) < 3:  # which cannot show a bend
            return curve.shape
        shape, best = self._best_power()

        finer = {}
        for knots in self.encoder.higher_knots[:_KNOTS_TRIED]:
            finer[knots] = self._log_evidence_of(Shape(knots, shape.power))
            if knots >= max(distinct):
                break
        highest = max(finer.values(), default=-np.inf)
        if highest > best + gain:
            fewest = next(knots for knots, value in finer.items() if value >= highest - _AS_GOOD)
            return Shape(fewest, shape.power)
        return shape

    def log_evidence(self, margins: Sequence[Margin]) -> float:
        """The marginal likelihood at the best τ, under a spline with a margin for each column."""
        columns = row_products([margin(x) for margin, x in zip(margins, self.xs, strict=True)])
        # The square triangle of a QR decomposition stands in for the bins.
        R = np.linalg.qr(np.column_stack([self.root_weight[:, None] * columns, self.response]), "r")
        R = np.pad(R, ((0, R.shape[1] - len(R)), (0, 0)))
        X = R[:, :-1]
        y = R[:, -1]
        try:
            straight_basis, bent_basis = whole_basis(margins, X)
        except TooFewValues:
            return -np.inf
        straight = X @ straight_basis  # orthonormal
        bends = X @ bent_basis  # orthogonal, to each other and to those
        bends = bends[:, np.linalg.norm(bends, axis=0) * _TAUS.max() > 1]  # those that a τ can show

        s = np.linalg.norm(bends, axis=0)
        c = y @ bends / s
        residuals = y - straight @ (y @ straight) - bends @ (c / s)
        unexplained = self.within + (residuals**2).sum()
        log_det, penalised = ridge_terms(s, c, _TAUS)
        nu = self.n - straight.shape[1]
        squares = np.maximum(unexplained + penalised, _TINY)
        return float((-log_det - nu * np.log(squares)).max() / 2)

    def _best_power(self) -> tuple[Shape, float]:
        """The best shape with the present number of knots, and its marginal likelihood."""
        curve = self.encoder.curve
        present = self.log_evidence(curve.margins)
        others = [Shape(curve.shape.knots, power) for power in curve.higher_powers]
        if others:
            highest, shape = max((self._log_evidence_of(other), other) for other in others)
            if highest > present + _AS_GOOD:
                return shape, highest
        return curve.shape, present

    def _log_evidence_of(self, shape: Shape) -> float:
        """With knots laid over the bins."""
        margins = [
            Margin.over(np.unique(x), shape.knots, period, shape.power)[0]
            for x, period in zip(self.xs, self.encoder.curve.call.periods, strict=True)
        ]
        return self.log_evidence(margins)


def partial_residuals(
    design: Design, problem: Problem, smooths: Mapping[int, CurveEncoder], fit: PointFit
) -> Iterator[tuple[int, PartialResiduals]]:
    """For the smooths with these numbers among the latent terms: each number, with its residuals.

    A pooled smooth comes several times, once for each of its largest levels.
    """
    tables = _working_rows(design, problem, smooths, fit)
    _, _, effects = fit
    for k, encoder in smooths.items():
        term = problem.latent[k]
        table = np.hstack(tables.pop(k))
        levels = [0] if term.dense else np.argsort(-term.rows)[:_LEVELS_TRIED].tolist()
        for level in levels:
            in_level = table[0] == level
            if not in_level.any():
                continue
            counts, score, information, *xs = table[1:, in_level]
            curve = effects[k][:, 0] if term.dense else effects[k][level]
            yield k, _binned(encoder, curve, counts, score, information, xs)


def _working_rows(
    design: Design, problem: Problem, smooths: Mapping[int, CurveEncoder], fit: PointFit
) -> dict[int, list[Array]]:
    """One pass over the rows, which gives for each smooth a table for each block.

    Its lines are the rows' level, count, score and information, and then the smooth's columns.
    """
    family = problem.family
    tables: dict[int, list[Array]] = {k: [] for k in smooths}
    rows = problem.require_rows("Choosing the knots")
    for selected, block in scenarios.training(design, rows, Choices.of(design.latent, "include")):
        at = evaluate(problem, block, *fit)
        scores = at.score()
        informations = at.information()
        for k, encoder in smooths.items():
            term = problem.latent[k]
            _, used, xs, multiplier = encoder.curve.read(selected)  # of the curve, from by=
            score = multiplier * of_output(family, scores, term.output)[used]
            information = multiplier**2 * of_output(family, informations, term.output, 2)[used]
            levels = block.latent[term.part].codes[used]
            table = np.array([levels, block.weights[used], score, information, *xs])
            tables[k].append(table[:, information > 0])
    return tables


def _binned(
    encoder: CurveEncoder,
    effects: Array,
    counts: Array,
    score: Array,
    information: Array,
    xs: Sequence[Array],
) -> PartialResiduals:
    """One curve's rows, binned by the ranks of the distinct values, as knots are placed."""
    ranks = [np.unique(x, return_inverse=True)[1] for x in xs]
    bins_per_column = _BINS[len(xs)]
    bins = cell_numbers(len(score), (rank * bins_per_column // (rank.max() + 1) for rank in ranks))
    weight = np.bincount(bins, information)
    _, first_in_bin = np.unique(bins, return_index=True)
    means = []
    for x in xs:
        anchor = x[first_in_bin]  # so that a bin of equal values has just that value as its mean
        means.append(anchor + np.bincount(bins, information * (x - anchor[bins])) / weight)

    root_weight = np.sqrt(weight)
    residuals = np.bincount(bins, score) / root_weight
    response = residuals + root_weight * (encoder.at(means) @ effects)

    # The noise's variance is a ratio of sums, so that no one row swamps it.
    squared_scores = (score**2 / counts).sum()
    n, copies = _independent_rows(ranks, counts, score, squared_scores)
    total_squares = n * copies * squared_scores / information.sum()
    within = max(float(total_squares - residuals @ residuals), 0.0)
    return PartialResiduals(encoder, np.array(means), root_weight, response, within, n, copies)


def _independent_rows(
    ranks: Sequence[Any], counts: Array, score: Array, squared_scores: float
) -> tuple[float, float]:
    """Their number, and how many copies each stands for.

    Where x seldom has two different rows, equal rows are copies or weights. Taken for replicates
    they would show no noise, and the curve would be drawn through every point.
    """
    rounded_residuals = (score / counts).astype(np.float32)  # so that equal rows compare equal
    residual_codes, _ = pd.factorize(rounded_residuals)
    kind_of_row = cell_numbers(len(score), [*ranks, residual_codes])
    different_rows = kind_of_row.max() + 1
    different_xs = cell_numbers(len(score), ranks).max() + 1
    if different_rows >= _REPLICATED * different_xs:
        return float(counts.sum()), 1.0
    copies = (np.bincount(kind_of_row, score) ** 2).sum() / max(squared_scores, _TINY)
    return float(different_rows), copies
