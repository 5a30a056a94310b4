"""The plot of each prior over its posterior, which shows how much say the prior has.

The posterior is a kernel density estimate from the draws, and the prior is its own density. They
can be compared only on the scale that the prior is written on. The prior of an intercept is on its
value at the predictors' means, and so is that of a group's intercepts. There the draws are moved to
that scale, and the panel's title says "at the means".
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import stats

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.plots.drawing.axes import set_limits, without_heights
from bayes_linear.plots.drawing.figures import BLUE, ORANGE
from bayes_linear.plots.drawing.marks import draw_density
from bayes_linear.plots.selection.parameters import (
    Terms,
    central_range,
    choose_parameters,
    parameter_panels,
)
from bayes_linear.posterior.fitted import FittedModel

_POINTS = 201  # along a prior's density
_NEAR_ZERO = 1e-6  # of a panel's upper end. A scale's panel starts no lower, since 0 has no density


@dataclass(frozen=True, eq=False)
class _Prior:
    """One parameter's prior."""

    density: Callable[[Array], Array | None]  # It gives None if the prior is improper.
    support: str  # "real", "positive" or "correlation"
    centred_draws: Array | None = None  # if the prior is not on what the summary reports
    joint: bool = False  # whether it is a margin of a prior such as the horseshoe


def prior_posterior(fitted: FittedModel, ax: Axes | None, *, terms: Terms = None) -> Figure:
    """A panel for each parameter, over twice the range of its posterior."""
    chosen = choose_parameters(fitted, terms)
    priors = _coefficient_priors(fitted) + _scale_priors(fitted)
    titles = []
    posteriors = []
    for j, title, draws in zip(chosen.positions, chosen.labels, chosen.draws, strict=True):
        centred = priors[j].centred_draws
        titles.append(title if centred is None else f"{title}, at the means")
        posteriors.append(draws if centred is None else centred)
    if not all(np.ptp(draws) for draws in posteriors):
        raise InputError('Draws that never move have no density. Use "trace" to find them.')

    canvas = parameter_panels(ax, titles)
    canvas.legend["prior"] = Line2D([], [], color=ORANGE)
    for panel, j, draws in zip(canvas.panels, chosen.positions, posteriors, strict=True):
        canvas.legend["posterior"] = draw_density(panel, draws, BLUE, shade=0.15, gid="posterior")
        low, high = _panel_range(draws, priors[j].support)
        _draw_prior(panel, priors[j], np.linspace(low, high, _POINTS))
        set_limits(panel.xaxis, low, high)
        without_heights(panel)
    canvas.note(chosen.note)
    return canvas.finish("A prior that is low and level across its panel has little say.")


def _panel_range(draws: Array, support: str) -> tuple[float, float]:
    low, high = central_range(draws)
    margin = (high - low) / 2
    low -= margin
    high += margin
    if support == "positive":
        return max(low, _NEAR_ZERO * high), high
    if support == "correlation":
        least = -1 if draws.min() < 0 else 0
        return max(low, least), min(high, 1)
    return low, high


def _draw_prior(panel: Axes, prior: _Prior, x: Array) -> None:
    density = prior.density(x)
    if density is None:
        text = "improper prior" if prior.joint else "flat prior"
        panel.text(0.02, 0.9, text, color=ORANGE, fontsize=9, transform=panel.transAxes)
        return
    if prior.joint:  # Its spike at zero has no top, so the posterior sets the panel's height.
        panel.set_ylim(top=panel.get_ylim()[1])
    panel.plot(x, density, color=ORANGE, zorder=3, gid="prior")


def _coefficient_priors(fitted: FittedModel) -> list[_Prior]:
    """One for each coefficient, in order. They are on θ, which is β with the predictors centred."""
    problem = fitted.problem
    theta = problem.centring.to_theta(fitted.beta)  # (draw, coefficient)
    moved = problem.centring.moved

    def density(term: Any, k: int, x: Array) -> Array | None:
        return term.density(k, x, problem.family.parameters)

    return [
        _Prior(
            partial(density, term, j - term.span.start),
            "real",
            theta[:, j] if moved[j] else None,
            joint=term is problem.joint,
        )
        for term in problem.terms
        for j in range(term.span.start, term.span.stop)
    ]


def _scale_priors(fitted: FittedModel) -> list[_Prior]:
    """One for each scale, in order: the family's, such as σ, and those of the latent terms."""
    problem = fitted.problem
    priors = {
        name: _Prior(partial(_scale_density, prior), "positive")
        for name, prior in problem.inferred_parameters.items()
    }
    for term, root in zip(problem.latent, fitted.roots, strict=True):
        priors |= _latent_priors(term, root)
    return [priors[name] for name in fitted.draws.scales]


def _latent_priors(term: LatentTerm, root: Array) -> dict[str, _Prior]:
    """Those of a latent term's sds and correlations, by name.

    `root` is (draw, q, q), and root·rootᵀ is the covariance of a level's q effects as reported.
    """
    centred_root = term.centring @ root
    covariance = centred_root @ centred_root.mT
    sd = np.linalg.norm(centred_root, axis=-1)
    priors = {}
    for j in term.reported_sds:
        if j in term.inferred:
            centred = sd[:, j] if term.moved[j] else None
            prior = _Prior(partial(_scale_density, term.sds[j]), "positive", centred)
        else:  # It is known at the means, and what is reported at zero has no prior of its own.
            prior = _Prior(np.zeros_like, "positive")
        priors[term.sd_name(j)] = prior

    for name, (a, b) in zip(term.correlation_names(), term.pairs, strict=False):
        # Under LKJ(η) on a block of m columns, each correlation is Beta(η − 1 + m/2, the same),
        # stretched to (−1, 1) (Lewandowski, Kurowicka and Joe 2009).
        block = term.block_of(a)
        shape = term.lkj(block) - 1 + len(block) / 2
        centred = covariance[:, a, b] / (sd[:, a] * sd[:, b]) if term.moved[a] else None
        priors[name] = _Prior(stats.beta(shape, shape, -1, 2).pdf, "correlation", centred)

    if term.persistent:  # A series' correlation from one step to the next is uniform.
        uniform = stats.uniform(term.least_rho, 1 - term.least_rho)
        priors[term.names[-1]] = _Prior(uniform.pdf, "correlation")
    return priors


def _scale_density(prior: Any, x: Array) -> Array | None:
    return np.exp(prior.log_density(x)) if prior.proper else None
