"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (PSIS).

PSIS costs about a millisecond a row. On a tall table every row first gets a cheap approximation;
PSIS then replaces it for the most influential rows, and measures its error on a random sample
(the difference estimator of Magnusson, Andersen, Jonasson and Vehtari, 2020).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear import progress
from bayes_linear.analysis.convergence import standardised
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.subsets import each_piece, generator, row_labels, training_rows
from bayes_linear.arrays import Array
from bayes_linear.design.rows import Block, Rows
from bayes_linear.errors import InputError, listing, warn
from bayes_linear.problem.problem import Evaluation
from bayes_linear.problem.qr import triangle
from bayes_linear.threads import serial_blas

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

MOST_ROWS = 4000  # up to here every row gets PSIS
INFLUENTIAL_ROWS = 1000
SAMPLED_ROWS = 1500
_FEWEST_DRAWS = 100
_NODES = 9
_HARMLESS = 5  # times the average importance weight


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The response of every training row."""

    y: Array
    observed: Array  # on the scale of the mean
    weights: Array
    index: pd.Index

    @staticmethod
    def of(rows: Rows) -> Outcomes:
        parts = ((b.y, b.observed, b.weights, b.index) for b in rows.blocks())
        y, observed, weights, index = zip(*parts, strict=True)
        arrays = np.concatenate(y), np.concatenate(observed), np.concatenate(weights)
        return Outcomes(*arrays, index[0].append([*index[1:]]))


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Figures for one copy of each row, (n,), from the posterior without that copy.

    On a tall table `pareto_k` is NaN where the figures are approximate. `sample` is then the random
    rows, and `errors` (2, sample) is what PSIS added to their `elpd` and `p`; it is zero for those
    that were influential, and so would have had PSIS anyway. `heaviest` is the largest
    importance weight over their average.
    """

    outcomes: Outcomes
    elpd: Array
    p: Array
    mean: Array
    pareto_k: Array
    heaviest: Array
    good_k: float
    sample: NDArray[np.intp]
    errors: Array

    @property
    def unreliable(self) -> NDArray[np.intp]:
        """The positions of the influential rows, worst first.

        Pareto k sees the shape of the weights' tail and not its size. A row that a classifier is
        very sure of has a high k, with weights that are all but equal, and does no harm.
        """
        high = np.flatnonzero((self.pareto_k > self.good_k) & (self.heaviest > _HARMLESS))
        return high[np.argsort(-self.pareto_k[high])]

    def total(self, values: Array, errors: Array) -> tuple[float, float, float]:
        """The weighted sum of `values`, its standard error, and the error from subsampling."""
        w, m = self.outcomes.weights, len(self.sample)
        total, n = w @ values, w.sum()
        se = np.sqrt(w @ (values - total / n) ** 2 * n / (n - 1)) if n > 1 else np.nan
        if not m:
            return float(total), float(se), 0.0
        rest, errors = len(w) - m, w[self.sample] * errors
        subsampling = np.sqrt(len(w) * rest / m * errors.var(ddof=1))
        return float(total + rest * errors.mean()), float(se), float(subsampling)


def loo(fitted: FittedModel) -> ELPDData:
    """ArviZ's pointwise result. With weights, `elpd_i` is for one copy of each row."""
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO, ELPDDataLOOSubsample

    found = leave_out(fitted, "loo()")
    warn_of_influence(found)
    coords = xr.Coordinates({"row": row_labels(found.outcomes.index)})
    by_row = partial(xr.DataArray, coords=coords, dims="row")
    elpd, se, subsampling_se = found.total(found.elpd, found.errors[0])
    figures: dict[str, Any] = {
        "elpd": elpd,
        "se": se,
        "p": found.total(found.p, found.errors[1])[0],
        "n_samples": len(fitted.beta),
        "n_data_points": round(fitted.problem.moments.weight),
        "scale": "log",
        "warning": bool(len(found.unreliable)),
        "good_k": found.good_k,
        "elpd_i": by_row(found.elpd, name="elpd_i"),
        "pareto_k": by_row(found.pareto_k, name="pareto_k"),
        "p_loo_i": by_row(found.p, name="p_loo_i"),
    }
    if not len(found.sample):
        return ELPDDataLOO(**figures)
    approximate = found.elpd.copy()
    approximate[found.sample] -= found.errors[0]
    return ELPDDataLOOSubsample(
        **figures,
        subsample_size=len(found.sample),
        subsampling_se=subsampling_se,
        loo_subsample_observations=found.sample,
        elpd_loo_approx=by_row(approximate),
    )


def loo_predict(fitted: FittedModel) -> pd.DataFrame:
    """`mean`, `observed` and `pareto_k` for every training row, on the training index."""
    found = leave_out(fitted, "loo_predict()")
    warn_of_influence(found)
    observed: Any = found.outcomes.observed
    if fitted.design.labels is not None:
        observed = np.array(fitted.design.labels, dtype=object)[observed.astype(int)]
    columns = {"mean": found.mean, "observed": observed, "pareto_k": found.pareto_k}
    return pd.DataFrame(columns, found.outcomes.index).infer_objects()


def warn_of_influence(found: LeftOut, prefix: str = "") -> None:
    if count := len(rows := found.unreliable):
        names = listing([str(label) for label in found.outcomes.index[rows]])
        warn(
            f"{prefix}Leave-one-out is unreliable, and likely too hopeful, for {count} influential "
            f"row{'s' * (count > 1)} (Pareto k up to {found.pareto_k[rows[0]]:.2f}, limit "
            f"{found.good_k:.2f}), with index {names}. Look for wrong values there. If they are "
            'right, sample more draws, use tighter priors or, in a linear model, noise="student"; '
            "or refit without each such row and predict it."
        )


@serial_blas()
def leave_out(fitted: FittedModel, purpose: str) -> LeftOut:
    rows, size = training_rows(fitted.problem, purpose), len(fitted.beta)
    if size < _FEWEST_DRAWS:
        raise InputError(
            f"{purpose} needs at least {_FEWEST_DRAWS} draws, and the fit has {size}. "
            "Sample with draws=1000."
        )
    good_k, outcomes = min(1 - 1 / float(np.log10(size)), 0.7), Outcomes.of(rows)
    if rows.n <= MOST_ROWS or fitted.problem.family.outputs > 1:
        figures = _smoothed(fitted, rows.load(purpose))
        sample, errors = np.empty(0, np.intp), np.empty((2, 0))
    else:
        figures, sample, errors = _subsampled(fitted, rows)
    elpd, p, mean, k, heaviest = figures
    return LeftOut(outcomes, elpd, p, mean, k, heaviest, good_k, sample, errors)


def _subsampled(fitted: FittedModel, rows: Rows) -> tuple[Array, NDArray[np.intp], Array]:
    """The figures of `_smoothed` for a tall table, with the `sample` and `errors` of `LeftOut`."""
    figures = _approximate(fitted, rows)
    influential = np.argpartition(figures[1], -INFLUENTIAL_ROWS)[-INFLUENTIAL_ROWS:]
    # The sample depends on the number of rows alone, so that fits to be compared share it.
    sample = np.sort(generator(0).choice(rows.n, SAMPLED_ROWS, replace=False))
    chosen, before = np.union1d(influential, sample), figures[:2, sample]
    figures[:, chosen] = _smoothed(fitted, rows.take(chosen))
    errors = np.where(np.isin(sample, influential), 0.0, figures[:2, sample] - before)
    return figures, sample, errors


def _smoothed(fitted: FittedModel, block: Block) -> Array:
    """(5, rows): elpd, p, the mean, Pareto k and the heaviest weight, by PSIS."""
    r_eff, parts, done = _relative_efficiency(fitted), [], 0
    equal = np.full(len(fitted.beta), -np.log(len(fitted.beta)))
    with progress.bar("Leaving rows out", len(block)) as report:
        for piece in block.split(fitted.piece):
            at = fitted.at(piece)
            log_lik, mean = at.log_likelihood(), at.mean()
            log_w, k = zip(*(_psis(row, r_eff) for row in _removed(piece, log_lik)), strict=True)
            heaviest = np.exp(np.max(log_w, axis=1)) * len(equal)
            parts.append(np.array([*_figures(log_lik, mean, equal, np.array(log_w)), k, heaviest]))
            report(done := done + len(piece))
    return np.hstack(parts)


def _approximate(fitted: FittedModel, rows: Rows) -> Array:
    """As `_smoothed`, but by quadrature over a normal η, with the scales at their medians."""
    problem, centre = fitted.problem, fitted.beta.mean(axis=0)
    root = triangle((fitted.beta - centre) / np.sqrt(len(fitted.beta)))
    scales = {name: np.median(values) for name, values in fitted.scales.items()}
    nodes, mass = np.polynomial.hermite_e.hermegauss(_NODES)
    log_mass = np.log(mass / mass.sum())

    def compute(block: Block) -> Array:
        sd = np.linalg.norm(problem.eta(block, root, offset=False), axis=1)
        eta = problem.eta(block, centre)[:, None] + sd[:, None] * nodes
        at = Evaluation(problem, block, eta, scales)
        log_lik = at.log_likelihood()
        log_w = log_mass - _removed(block, log_lik)
        log_w -= _log_sum(log_w)[:, None]
        figures = _figures(log_lik, at.mean(), log_mass, log_w)
        return np.array([*figures, *np.full((2, len(block)), np.nan)])

    return np.hstack(list(each_piece(rows, compute, 2**13, "Finding influential rows")))


def _removed(block: Block, log_lik: Array) -> Array:
    """The log likelihood that is left out: one copy of a row, or all of a lighter one."""
    return np.minimum(block.weights, 1)[:, None] * log_lik


def _figures(log_lik: Array, mean: Array, log_mass: Array, log_w: Array) -> list[Array]:
    """elpd, p and the mean, from points weighted by `log_mass` with the row and `log_w` without."""
    elpd = _log_sum(log_lik + log_w)
    return [elpd, _log_sum(log_lik + log_mass) - elpd, (np.exp(log_w) * mean).sum(axis=1)]


def _psis(log_lik: Array, r_eff: float) -> tuple[Array, float]:
    """Normalised log weights and Pareto k, for one row."""
    from arviz_stats.base import array_stats as az

    # ArviZ cannot fit a tail to ratios that are tied, as when no parameter bears on the row.
    try:
        with np.errstate(all="ignore"):
            log_w, k = az.psislw(log_lik, r_eff)
    except ValueError:
        log_w, k = log_lik, np.nan
    if np.isfinite(k) and not np.isnan(log_w).any():
        return log_w, float(k)
    return -log_lik - _log_sum(-log_lik), 0.0 if np.ptp(log_lik) < 1 else np.inf


def _relative_efficiency(fitted: FittedModel) -> float:
    from arviz_stats.base import array_stats as az

    values = fitted.draws.parameters(fitted.problem.names)[1]
    if values.shape[1] == 1 or values.shape[2] < 4:
        return 1.0
    return float(az.ess(standardised(values)[0], method="mean").mean() / len(fitted.beta))


def _log_sum(x: Array) -> Array:
    """log Σ exp along the last axis; several times faster than SciPy's."""
    top = x.max(axis=-1)
    return top + np.log(np.exp(x - top[..., None]).sum(axis=-1))
