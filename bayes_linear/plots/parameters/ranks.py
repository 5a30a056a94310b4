"""The rank plot of Säilynoja, Bürkner and Vehtari (2022): whether the chains agree.

Rank a parameter's draws among those of all chains, and divide by their number. If the chains have
one distribution, each chain's fractional ranks are uniform. So its line is F(z) − z, where F(z) is
the share of its n draws whose fractional rank is at most z. A chain that lies too high dips below
0, and one that is too narrow dips and then rises.

For n independent uniform values, n·F(z) is binomial(n, z). The band lies between that
distribution's quantiles γ and 1 − γ at each z. γ is found by simulation, so that 99% of whole
lines stay within the band. Ranks among several chains vary a little less than such values do, so
the band errs on the wide side.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.convergence import standardised
from bayes_linear.plots.drawing.figures import INK
from bayes_linear.plots.drawing.text import percent
from bayes_linear.plots.parameters.chains import draw_chains
from bayes_linear.plots.selection.parameters import Terms, choose_parameters, parameter_panels
from bayes_linear.posterior.fitted import FittedModel

_COVERAGE = 0.99  # high, since a figure has many lines and one that strays is an alarm
_STEPS = 100  # of z, which is about as fine as a small panel shows
_SIMULATIONS = 2000  # so that 20 lines lie beyond the band, and fix its coverage to about 0.2%

# About how many draws a chain keeps when it is thinned. Chains that disagree have a tiny ESS, and
# thinning them to it would leave too few draws to show that they do. Very long chains would show
# differences too small to matter.
_FEWEST_KEPT = 100
_MOST_KEPT = 1000


def rank(fitted: FittedModel, ax: Axes | None, *, terms: Terms = None) -> Figure:
    """A panel for each parameter, with a line for each chain."""
    chosen = choose_parameters(fitted, terms)
    if chosen.draws.shape[1] < 2:
        raise InputError('The rank plot compares chains. Sample with chains=4, or use "trace".')
    canvas = parameter_panels(ax, chosen.labels)
    kept = _nearly_independent(chosen.draws)
    z = np.arange(_STEPS + 1) / _STEPS
    lower, upper = _simultaneous_band(kept.shape[2], z)
    for panel, draws in zip(canvas.panels, kept, strict=True):
        ranks = stats.rankdata(draws).reshape(draws.shape) / draws.size
        F = (ranks[:, :, None] <= z).mean(axis=1)
        draw_chains(canvas, panel, z, F - z, lw=1)
        band = panel.fill_between(z, lower - z, upper - z, color=INK, alpha=0.1, lw=0, gid="band")
        canvas.legend[f"{percent(_COVERAGE)} band"] = band
    canvas.note(chosen.note)
    return canvas.finish(
        "Distribution of fractional ranks, less the uniform. Chains that agree stay in the band."
    )


def _nearly_independent(draws: Array) -> Array:
    """(parameter, chain, draw), thinned to about the least effective sample size among them."""
    from arviz_stats.base import array_stats  # which is slow to load, and few plots need

    _, chains, length = draws.shape
    unit_draws, _ = standardised(draws)
    least_ess = np.nan_to_num(array_stats.ess(unit_draws), nan=1).min()
    step = round(chains * length / least_ess)
    step = min(step, length // _FEWEST_KEPT)
    step = max(step, length // _MOST_KEPT, 1)
    return draws[:, :, ::step]


def _simultaneous_band(n: int, z: Array) -> tuple[Array, Array]:
    """The lower and upper limits of F at each z, for n independent uniform values."""
    rng = np.random.default_rng(0)
    inner = z[1:-1]  # F is 0 and 1 at the ends, whatever the values
    counts = rng.multinomial(n, np.diff(z), _SIMULATIONS).cumsum(axis=1)[:, :-1]  # n·F(z)
    tail = np.minimum(stats.binom.cdf(counts, n, inner), stats.binom.sf(counts - 1, n, inner))
    gamma = np.quantile(tail.min(axis=1), 1 - _COVERAGE)
    lower, upper = stats.binom.ppf([[gamma], [1 - gamma]], n, inner) / n
    return np.r_[0, lower, 1], np.r_[0, upper, 1]
