"""The expected response of a row, averaged over the population that its groups' levels come from.

This is the marginal, or population-averaged, mean (Zeger, Liang and Albert 1988). Let m(η) be the
mean at the linear predictor η. In one draw, a term whose effects have the covariance Σ adds a
normal variable of variance ZᵀΣZ to η, where Z holds the row's columns for that term. With v the sum
of those variances over the terms, and z a standard normal, the marginal mean is

    E m(η + √v·z).

So it is an integral in one dimension for each output of η that has effects, and no level is
simulated. If m is a multiple of exp(k·η), the integral is m(η + k·v/2). Otherwise it is taken by
quadrature.

A slope is the derivative of the same sum. Both η and v change with the predictor, so a node at the
shift δ(v) = √v·z moves by dη + δ′(v)·dv.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.posterior.cubature import gauss_hermite, sobol
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predictive import Predictive

TYPICAL_NODES = 16  # about how many an integral takes, for judging the cost of an average

# The wider the normal is against the bend in m, the more nodes it takes to resolve that bend. So
# their number is a line in v, by a rule of thumb that the tests hold against finer quadrature.
_NODES_AT_NO_VARIANCE = 6
_NODES_PER_UNIT_VARIANCE = 8
_PROBES = np.linspace(
    -3, 3, 121
)  # sds, at which a curve's bend is measured. They show a k up to 80
# These bound the time.
_MOST_NODES = 4000
_MOST_NODES_ON_A_GRID = 99  # along each of two axes


class _Node(NamedTuple):
    """A term of the sum. By output of η, it has δ(v) and δ′(v), which are (rows, S)."""

    weight: float
    shifts: dict[int, Array]
    shift_slopes: dict[int, Any]


def to_read(fitted: FittedModel, groups: Groups | Choices) -> tuple[Choices, list[int]]:
    """How rows are to be read under the user's `groups`, and the terms to integrate over.

    A population's rows name no level, so they are read as new. Where the mean is linear, effects
    average to 0, so they are left out and there is nothing to integrate.
    """
    choices = Choices.of(fitted.design.latent, groups, averaged=True)
    if fitted.linear:
        return choices.swapped(population="exclude"), []
    latent = fitted.problem.latent
    terms = [k for k in fitted.problem.grouped if choices[latent[k].part] == "population"]
    return choices.swapped(population="new"), terms


def population_mean(fitted: FittedModel, terms: list[int], rows: Block) -> Array:
    """The marginal mean over the latent `terms`: (rows, S), after any axis of levels or times."""
    at = _without_effects(fitted, terms, rows)
    total: Any = 0.0
    for node in _nodes(at, _covariances(fitted, terms, rows, rows)):
        total += node.weight * _shifted(at, node.shifts).mean()
    return total


def population_slope(fitted: FittedModel, terms: list[int], rows: Block, d_rows: Block) -> Array:
    """The marginal mean's derivative in a predictor. `d_rows` has that of the rows' columns."""
    at = _without_effects(fitted, terms, rows)
    d_at = _without_effects(fitted, terms, d_rows)  # its η is dη, since η is linear in the columns
    dv = {output: 2 * c for output, c in _covariances(fitted, terms, rows, d_rows).items()}
    total: Any = 0.0
    for node in _nodes(at, _covariances(fitted, terms, rows, rows)):
        d_shifts = {output: slope * dv[output] for output, slope in node.shift_slopes.items()}
        total += node.weight * _shifted(at, node.shifts).slope(_shifted(d_at, d_shifts))
    return total


def _without_effects(fitted: FittedModel, terms: list[int], rows: Block) -> Predictive:
    parts = {fitted.problem.latent[k].part for k in terms}
    choices = ["exclude" if part in parts else "include" for part in range(len(rows.latent))]
    return fitted.at(rows.regrouped(choices))


def _shifted(at: Predictive, shifts: dict[int, Array]) -> Predictive:
    for output, shift in shifts.items():
        at = at.moved(shift, output)
    return at


def _covariances(
    fitted: FittedModel, terms: list[int], rows: Block, others: Block
) -> dict[int, Array]:
    """Z₁ᵀΣZ₂ summed over the terms, (rows, S), by output. Z₁ is of `rows`, and Z₂ of `others`."""
    totals: dict[int, Array] = {}
    for k in terms:
        term = fitted.problem.latent[k]
        Sigma = fitted.roots[k] @ fitted.roots[k].mT  # (S, q, q) for q columns
        Z1 = rows.latent[term.part].Z
        Z2 = others.latent[term.part].Z
        outer_products = Z1[:, :, None] * Z2[:, None, :]  # (rows, q, q)
        covariance = outer_products.reshape(len(Z1), -1) @ Sigma.reshape(len(Sigma), -1).T
        totals[term.output] = totals.get(term.output, 0) + covariance
    return totals


def _nodes(at: Predictive, v: dict[int, Array]) -> Iterator[_Node]:
    """The terms of the sum, for the variances v by output."""
    k = at.growth
    if k is not None and set(v) == {0}:
        yield _Node(1.0, {0: k * v[0] / 2}, {0: k / 2})
        return
    sd = {output: np.sqrt(variance.clip(0)) for output, variance in v.items()}
    sd_slope = {output: 0.5 / np.where(x > 0, x, np.inf) for output, x in sd.items()}  # d√v/dv
    points, weights = _rule([_on_logit_scale(at, output, v[output]) for output in v])
    for point, weight in zip(points, weights, strict=True):
        z = dict(zip(v, point, strict=True))
        shifts = {output: z[output] * sd[output] for output in v}
        shift_slopes = {output: z[output] * sd_slope[output] for output in v}
        yield _Node(weight, shifts, shift_slopes)


def _on_logit_scale(at: Predictive, output: int, variance: Array) -> float:
    """The largest variance, in units in which the mean bends as a logistic curve does.

    A curve's parameter has units of its own, so its bend is measured, in the draw of the middle
    variance. A logistic curve in k·z has a steepest slope of k/4 times its whole rise.
    """
    if not at.problem.family.outputs[output].nonlinear:
        return at.steepness**2 * variance.max()
    by_draw = variance.max(axis=0)
    s = np.argsort(by_draw)[len(by_draw) // 2]
    scales = {name: x[s] if np.ndim(x) else x for name, x in at.scales.items()}
    one_draw = Evaluation(at.problem, at.rows, at.eta[..., [s]], scales)
    means = one_draw.moved(np.sqrt(variance[:, [s]].clip(0)) * _PROBES, output).mean()
    with np.errstate(all="ignore"):
        slope = np.abs(np.diff(means)).max() / (_PROBES[1] - _PROBES[0])
        k = 4 * slope / np.ptp(means, axis=1).max()
    return float(k**2) if np.isfinite(k) else 0.0


def _rule(variances: list[float]) -> tuple[Array, Array]:
    """Gauss-Hermite's, unless its grid would be too large. The variances are on a logit's scale."""
    counts = tuple(
        min(int(_NODES_AT_NO_VARIANCE + _NODES_PER_UNIT_VARIANCE * v), _MOST_NODES)
        for v in variances
    )
    if len(counts) == 1 or (len(counts) == 2 and max(counts) <= _MOST_NODES_ON_A_GRID):
        return gauss_hermite(counts)
    return sobol(len(counts))
