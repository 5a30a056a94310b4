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

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing, warn
from bayes_linear.inference.convergence import standardised
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.posterior.cubature import gauss_hermite
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import (
    each_piece,
    generator,
    row_labels,
    thinned,
    training_rows,
)
from bayes_linear.runtime import progress
from bayes_linear.runtime.threads import serial_blas

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

MOST_ROWS = 4000  # up to here every row gets PSIS
INFLUENTIAL_ROWS = 1000
SAMPLED_ROWS = 1500
_FEWEST_DRAWS = 100
_NODES, _MIRRORED = 9, 24
_HARMLESS = 5  # times the average importance weight


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The response of every training row."""

    y: Array
    observed: Array  # on the scale of the mean
    weights: Array
    index: pd.Index
    sides: Array | float = 0.0  # as `Support` has them
    truncation: Array | float = -np.inf

    @property
    def weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @staticmethod
    def of(rows: Rows) -> Outcomes:
        parts, indexes = [], []
        for b in rows.blocks():
            censoring = (ask(b.y, **b.known) for ask in (b.support.sides, b.support.truncation))
            parts.append([b.y, b.observed, b.weights, *censoring])
            indexes.append(b.index)
        y, observed, weights, sides, truncation = np.hstack(parts)
        return Outcomes(y, observed, weights, indexes[0].append(indexes[1:]), sides, truncation)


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
    mean: Array  # (level, n), if it was asked for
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
    found = leave_out(fitted, "loo()")
    warn_of_influence(found)
    return as_arviz(found, len(fitted.beta), about=about_rows(fitted))


def about_rows(fitted: FittedModel) -> str:
    series = [fitted.design.latent[t.part] for t in fitted.problem.latent if t.linked]
    if not series:
        return ""
    whole = [f"loo(by={one.grouping.name!r})" for one in series if one.grouping.by]
    return (
        "A row that is left out is filled in from the times on both sides of it, so this tells "
        "little about forecasts. For those, fit the earlier rows and score() the later ones"
        + (f"; {whole[0]} leaves out a whole series." if whole else ".")
    )


def shared_figures(found: LeftOut, samples: int, dim: str) -> tuple[dict[str, Any], Any]:
    """The fields that all of ArviZ's results have, and what makes a further one of an array."""
    import xarray as xr

    coords = xr.Coordinates({dim: row_labels(found.outcomes.index)})
    by_row = partial(xr.DataArray, coords=coords, dims=dim)
    elpd, se, _ = found.total(found.elpd, found.errors[0])
    return {
        "elpd": elpd,
        "se": se,
        "p": found.total(found.p, found.errors[1])[0],
        "n_samples": samples,
        "n_data_points": round(found.outcomes.weights.sum()),
        "scale": "log",
        "warning": bool(len(found.unreliable)),
        "good_k": None if np.isnan(found.good_k) else found.good_k,
        "elpd_i": by_row(found.elpd, name="elpd_i"),
    }, by_row


def as_arviz(found: LeftOut, samples: int, dim: str = "row", about: str = "") -> ELPDData:
    from bayes_linear.posterior.validate.elpd import Loo, Subsampled

    figures, by_row = shared_figures(found, samples, dim)
    figures["pareto_k"] = by_row(found.pareto_k, name="pareto_k")
    figures["p_loo_i"] = by_row(found.p, name="p_loo_i")
    if not len(found.sample):
        return Loo(**figures).described(about, weighted=found.outcomes.weighted)
    approximate = found.elpd.copy()
    approximate[found.sample] -= found.errors[0]
    return Subsampled(
        **figures,
        subsample_size=len(found.sample),
        subsampling_se=found.total(found.elpd, found.errors[0])[2],
        loo_subsample_observations=found.sample,
        elpd_loo_approx=by_row(approximate),
    ).described(about, weighted=found.outcomes.weighted)


def loo_predict(fitted: FittedModel) -> pd.DataFrame:
    """`mean`, `observed` and `pareto_k` for every training row, on the training index."""
    found = leave_out(fitted, "loo_predict()", means=True)
    warn_of_influence(found)
    observed: Any = found.outcomes.observed
    k, levels = found.pareto_k, fitted.levels
    if levels:
        observed, k = np.equal.outer(observed, range(len(levels))).ravel(), k.repeat(len(levels))
    elif fitted.design.labels is not None:
        observed = np.array(fitted.design.labels, dtype=object)[observed.astype(int)]
    columns = {"mean": found.mean.T.ravel(), "observed": observed, "pareto_k": k}
    return pd.DataFrame(columns, fitted.axis.within(found.outcomes.index)).infer_objects()


def warn_of_influence(found: LeftOut, prefix: str = "", by: str | None = None) -> None:
    what, refit = ("level", f"by={by!r}, joint=True") if by else ("row", "")
    if count := len(rows := found.unreliable):
        names = listing([str(label) for label in found.outcomes.index[rows]])
        warn(
            f"{prefix}Leave-one-out is unreliable, and likely too hopeful, for {count} influential "
            f"{what}{'s' * (count > 1)} (Pareto k up to {found.pareto_k[rows[0]]:.2f}, limit "
            f"{found.good_k:.2f}), with index {names}. Look for wrong values there. If they are "
            f"right, use kfold({refit}), which refits the model; or sample more "
            'draws, use tighter priors or, in a linear model, noise="student".'
        )


@serial_blas()
def leave_out(fitted: FittedModel, purpose: str, *, means: bool = False) -> LeftOut:
    rows, good_k = training_rows(fitted.problem, purpose), limit_of_k(fitted, purpose)
    outcomes = Outcomes.of(rows)
    if rows.n <= MOST_ROWS:
        figures = _smoothed(fitted, rows.load(purpose), means)
        sample, errors = np.empty(0, np.intp), np.empty((2, 0))
    else:
        figures, sample, errors = _subsampled(fitted, rows, means)
    elpd, p, k, heaviest = figures[:4]
    return LeftOut(outcomes, elpd, p, figures[4:], k, heaviest, good_k, sample, errors)


def limit_of_k(fitted: FittedModel, purpose: str) -> float:
    if (size := len(fitted.beta)) < _FEWEST_DRAWS:
        raise InputError(
            f"{purpose} needs at least {_FEWEST_DRAWS} draws, and the fit has {size}. "
            "Sample with draws=1000."
        )
    return min(1 - 1 / float(np.log10(size)), 0.7)


def _subsampled(
    fitted: FittedModel, rows: Rows, means: bool
) -> tuple[Array, NDArray[np.intp], Array]:
    """The figures of `_smoothed` for a tall table, with the `sample` and `errors` of `LeftOut`."""
    figures = _approximate(fitted, rows, means)
    influential = np.argpartition(figures[1], -INFLUENTIAL_ROWS)[-INFLUENTIAL_ROWS:]
    # The sample depends on the number of rows alone, so that fits to be compared share it.
    sample = np.sort(generator(0).choice(rows.n, SAMPLED_ROWS, replace=False))
    chosen, before = np.union1d(influential, sample), figures[:2, sample]
    figures[:, chosen] = _smoothed(fitted, rows.take(chosen), means)
    errors = np.where(np.isin(sample, influential), 0.0, figures[:2, sample] - before)
    return figures, sample, errors


def _smoothed(fitted: FittedModel, block: Block, means: bool) -> Array:
    """A line each for elpd, p, Pareto k and the heaviest weight, then any mean; by PSIS."""
    r_eff, parts, done = relative_efficiency(fitted), [], 0
    with progress.bar("Leaving rows out", len(block)) as report:
        for piece in block.split(fitted.piece):
            log_lik = (at := fitted.at(piece)).log_likelihood()
            mean = at.mean() if means else None
            parts.append(psis_figures(log_lik, _removed(piece, log_lik), mean, r_eff))
            report(done := done + len(piece))
    return np.hstack(parts)


def psis_figures(log_lik: Array, removed: Array, mean: Array | None, r_eff: float) -> Array:
    equal = np.full(log_lik.shape[1], -np.log(log_lik.shape[1]))
    log_w, k = zip(*(_psis(row, r_eff) for row in removed), strict=True)
    heaviest = np.exp(np.max(log_w, axis=1)) * len(equal)
    elpd, p, *means = _figures(log_lik, mean, equal, np.array(log_w))
    return np.array([elpd, p, k, heaviest, *means])


def _approximate(fitted: FittedModel, rows: Rows, means: bool) -> Array:
    """As `_smoothed`, but by quadrature over a normal η, with the scales at their medians.

    With several outputs the points are a few draws of η, and their mirror images.
    """
    problem = fitted.problem
    scales = {name: np.median(values) for name, values in fitted.scales.items()}
    nodes, mass = gauss_hermite((_NODES,))
    log_mass, few = np.log(mass), thinned(fitted, _FEWEST_DRAWS)

    if has_several_outputs(problem.family):
        log_mass = np.full(2 * _MIRRORED, -np.log(2 * _MIRRORED))
        few = thinned(fitted, _MIRRORED)

    def compute(block: Block) -> Array:
        eta = fitted.mean_eta(block)[..., None]
        if has_several_outputs(problem.family):
            away = few.at(block).eta - eta
            eta = eta + np.concatenate([away, -away], axis=-1)
        else:
            sd = few.at(block).eta.std(axis=1) if fitted.root is None else fitted.sd_eta(block)
            eta = eta + sd[:, None] * nodes[:, 0]
        at = Evaluation(problem, block, eta, scales)
        log_lik = at.log_likelihood()
        log_w = log_mass - _removed(block, log_lik)
        log_w -= log_sum(log_w)[:, None]
        elpd, p, *rest = _figures(log_lik, at.mean() if means else None, log_mass, log_w)
        return np.array([elpd, p, *np.full((2, len(block)), np.nan), *rest])

    return np.hstack(
        list(each_piece(rows, compute, fitted.linear_piece, "Finding influential rows"))
    )


def _removed(block: Block, log_lik: Array) -> Array:
    """The log likelihood that is left out: one copy of a row, or all of a lighter one."""
    return np.minimum(block.weights, 1)[:, None] * log_lik


def _figures(log_lik: Array, mean: Array | None, log_mass: Array, log_w: Array) -> list[Array]:
    """elpd, p and the mean, from points weighted by `log_mass` with the row and `log_w` without."""
    elpd = log_sum(log_lik + log_w)
    means = () if mean is None else np.atleast_2d((np.exp(log_w) * mean).sum(axis=-1))
    return [elpd, log_sum(log_lik + log_mass) - elpd, *means]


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
    return -log_lik - log_sum(-log_lik), 0.0 if np.ptp(log_lik) < 1 else np.inf


def relative_efficiency(fitted: FittedModel) -> float:
    from arviz_stats.base import array_stats as az

    values = fitted.draws.parameters(fitted.problem.names)[1]
    if values.shape[1] == 1 or values.shape[2] < 4:
        return 1.0
    return float(az.ess(standardised(values)[0], method="mean").mean() / len(fitted.beta))


def log_sum(x: Array) -> Array:
    """log Σ exp along the last axis; several times faster than SciPy's."""
    top = x.max(axis=-1)
    return top + np.log(np.exp(x - top[..., None]).sum(axis=-1))
