"""The columns of a flexible baseline, written out the plain way, for the PyMC model.

`ProportionalHazards.basis` makes the same matrices by looking up each row's piece. This one reads
only the numbers that define the model, such as the knots, and calls none of that code. So a fault
in either shows in `check()`.

With x the standardised log time, a curve is

    log H₀ = slope·x + Σ bendₖ·hingeₖ(x),

where a hinge is (x − knot)₊ for a knot at or after 0, and (knot − x)₊ for one before it.
"""

from collections.abc import Sequence

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.model.families.survival.baseline import Baseline
from bayes_linear.model.families.survival.curve import Curve
from bayes_linear.model.families.survival.periods import Periods


def of(
    rows: Block, baselines: Sequence[Baseline], periods: Periods | None, late: bool, intervals: bool
) -> dict[int, Array]:
    """The matrix that all the baselines' coefficients multiply, by the place of each output."""
    edges = periods.edges if periods else ()
    entry = rows.known.get("entry", np.zeros(len(rows)))
    since = rows.known.get("since", rows.y)
    times = [entry] if late or periods else []
    for start, end in [(entry, since), (since, rows.y)][: 1 + intervals]:
        times += [np.minimum(np.maximum(edge, start), end) for edge in edges] + [end]

    steps = _steps(rows, periods) if periods else []
    no_steps = np.zeros((len(rows), steps[0].shape[1] if steps else 0))
    by_cause = []
    for baseline in baselines:
        slope = _columns(baseline, rows, rows.y)[1]
        outputs = [np.hstack([slope, no_steps])]
        outputs += [np.hstack([0 * slope, step]) for step in steps]
        outputs += [np.hstack([_columns(baseline, rows, t)[0], no_steps]) for t in times]
        by_cause.append(outputs)

    matrices = {}
    for cause, outputs in enumerate(by_cause):
        for place, own in enumerate(outputs, cause * (1 + len(outputs)) + 1):
            blocks = [own if k == cause else 0 * other[0] for k, other in enumerate(by_cause)]
            matrices[place] = np.hstack(blocks)
    return matrices


def _columns(baseline: Baseline, rows: Block, t: Array) -> tuple[Array, Array]:
    """Of log H₀(t) and of its slope: each curve's in its own strata, and then the heights'."""
    stratum = rows.known.get("stratum", np.zeros(len(rows))).astype(int)
    levels, slopes = [], []
    for k, curve in enumerate(baseline.curves):
        is_own = (np.array(baseline.curve_of)[stratum] == k)[:, None]
        level, slope = _spline(curve, t)
        levels.append(is_own * level)
        slopes.append(is_own * slope)
    dummies = 1.0 * np.equal.outer(stratum, range(1, len(baseline.heights)))
    return np.hstack([*levels, dummies]), np.hstack([*slopes, 0 * dummies])


def _spline(curve: Curve, t: Array) -> tuple[Array, Array]:
    """The slope is in log(t − origin). At a knot it is that of the piece before."""
    at_risk = t > curve.origin
    log_time = np.log(t - curve.origin, where=at_risk, out=np.full(len(t), curve.centre))
    x = (log_time - curve.centre) / curve.spread
    x1, rho1, x2, rho2 = curve.quiet
    dx = (1 + (rho1 - 1) * (x < x1) + (rho2 - 1) * (x > x2)) / curve.spread
    x = x + (rho1 - 1) * np.minimum(x - x1, 0) + (rho2 - 1) * np.maximum(x - x2, 0)

    unit = curve.slopes[sum(knot < 0 for knot in curve.knots)]
    levels, slopes = [unit * x], [unit * dx]
    for k, knot in enumerate(curve.knots):
        unit = max(curve.slopes[k : k + 2])
        if knot < 0:
            levels.append(unit * np.maximum(knot - x, 0))
            slopes.append(-unit * dx * (x <= knot))
        else:
            levels.append(unit * np.maximum(x - knot, 0))
            slopes.append(unit * dx * (x > knot))
    return np.column_stack(levels), np.column_stack(slopes)


def _steps(rows: Block, periods: Periods) -> list[Array]:
    """For each period: every standardised column, times whether each edge has been passed."""
    X = dense(rows.X[:, periods.ones + 1 : periods.ones + 1 + len(periods.names)])
    Z = (X - periods.means) / periods.sds
    return [
        np.column_stack(
            [z * ((j > k) - later) for z in Z.T for k, later in enumerate(periods.later)]
        )
        for j in range(len(periods.edges) + 1)
    ]
