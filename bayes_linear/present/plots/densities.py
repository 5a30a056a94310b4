"""The draws of each parameter, against a density that is known without them."""

from collections.abc import Callable
from typing import Any

import arviz_plots as azp
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayes_linear.analysis.check.references import exact_mixture
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.figures import BLUE, INK, ORANGE, SKY, Figure
from bayes_linear.graphs.optimise import find_map
from bayes_linear.present.plots import canvas, choose
from bayes_linear.present.plots.choose import Terms
from bayes_linear.priors import Horseshoe, ScalePrior
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.mode import Mode, closed_form
from bayes_linear.solvers.posterior import exact_posterior, has_exact_posterior

type Density = Callable[[Array], Array]

_SOLVERS: dict[str, tuple[Callable[[Problem], Mode], dict[str, Any]]] = {
    "closed form": (closed_form, {"color": INK, "marker": "o", "ms": 10, "mfc": "white"}),
    "find_MAP": (find_map, {"color": ORANGE, "marker": "x", "ms": 5.5, "mew": 1.8}),
}


def crosscheck(fitted: FittedModel, *, terms: Terms = None) -> Figure:
    """Histograms of the draws under the exact density, with the mode found both ways."""
    problem, chosen = fitted.problem, choose.parameters(fitted, terms)
    figure, axes = canvas.grid(chosen.names)
    exact = _exact_densities(problem) if has_exact_posterior(problem) else None
    legend: canvas.Legend = {}
    for ax, j, values in zip(axes, chosen.positions, chosen.values, strict=True):
        low, high = _span(values)
        counts, edges = np.histogram(values, 40, (low, high))
        heights = counts / values.size / np.diff(edges)
        legend["draws"] = ax.stairs(heights, edges, fill=True, color=SKY, alpha=0.6)
        if exact is not None:
            x = np.linspace(low, high, 200)
            (legend["exact density"],) = ax.plot(x, exact[j](x), color=INK, lw=1.3, gid="exact")
    notes = ["" if exact else "This model has no exact density."]
    for name, (solve, style) in _SOLVERS.items():
        try:
            mode = solve(problem)
        except InputError as why:
            notes.append(f"No mode is marked. {why}" if name == "closed form" else str(why))
            break
        at: list[Any] = [*mode.beta, mode.sigma]  # ν is held, so it has no mode
        for ax, j in zip(axes, chosen.positions, strict=True):
            if j < problem.d + isinstance(problem.sigma, ScalePrior):
                marks = ax.plot([at[j]], [0], ls="", clip_on=False, zorder=4, gid=name, **style)
                legend[name if mode.converged else f"{name} (not converged)"] = marks[0]
    else:
        if "nu" in fitted.draws.scales:
            notes.append(f"The mode is that with nu held at {problem.held_nu:g}.")
        elif not exact or "sigma" in chosen.names:
            notes.append("The marks are the joint mode, which need not be at each panel's peak.")
        if problem.noise.kinked:
            notes.append("With Laplace noise, several modes can be equally high.")
    for ax in axes:
        canvas.without_heights(ax)
        ax.tick_params(axis="x", pad=5)
    return canvas.finish(figure, legend, *notes, chosen.note)


def prior_posterior(fitted: FittedModel, *, terms: Terms = None) -> Figure:
    """Each prior's density where the posterior is, on the scale that the prior is written on."""
    problem, chosen = fitted.problem, choose.parameters(fitted, terms)
    titles, values = list(chosen.names), chosen.values
    if 0 in chosen.positions and problem.centre.any():
        k = chosen.positions.index(0)
        titles[k], values[k] = (
            "Intercept, at the means",
            problem.to_theta(fitted.draws.beta)[..., 0],
        )
    if not np.ptp(values, axis=(1, 2)).all():
        raise InputError('Draws that never move have no density. Use "trace" to find them.')
    figure, axes = canvas.grid(titles)
    data = canvas.posterior(values)
    azp.plot_dist(
        data,
        plot_collection=canvas.collection(data["posterior"].dataset, axes),
        kind="kde",
        visuals={
            "dist": {"color": BLUE},
            "face": {"color": BLUE, "alpha": 0.15},  # type: ignore[dict-item]
            "credible_interval": False,
            "point_estimate": False,
            "point_estimate_text": False,
            "title": False,
            "remove_axis": False,
        },
    )
    priors = [*problem.priors.each, *[problem.sigma] * ("sigma" in fitted.draws.scales)]
    priors.append(problem.noise.shape)
    for ax, j, draws in zip(axes, chosen.positions, values, strict=True):
        low, high = _span(draws)
        low, high = low - (high - low) / 2, high + (high - low) / 2
        x = np.linspace(max(low, high / 1e6) if j >= problem.d else low, high, 201)
        _draw_prior(ax, problem, j, priors[j], x)
        ax.set_xlim(x[0], x[-1])
        canvas.without_heights(ax)
    legend: canvas.Legend = {
        "prior": Line2D([], [], color=ORANGE),
        "posterior": Line2D([], [], color=BLUE),
    }
    note = "A prior that is low and level across its panel has little say."
    return canvas.finish(figure, legend, note, chosen.note)


def _draw_prior(ax: Axes, problem: Problem, j: int, prior: object, x: Array) -> None:
    horseshoe = isinstance(prior, Horseshoe)
    if not getattr(problem.sigma if horseshoe else prior, "proper", True):
        text = "improper prior" if horseshoe else "flat prior"
        ax.text(0.02, 0.9, text, color=ORANGE, fontsize=9, transform=ax.transAxes)
        return
    if horseshoe:
        density = _horseshoe_density(problem, j - problem.has_intercept, x)
        ax.set_ylim(top=ax.get_ylim()[1])  # the spike at zero has no top
    else:
        density = np.exp(prior.log_density(x))  # type: ignore[attr-defined]
    ax.plot(x, density, color=ORANGE, zorder=3, gid="prior")


def _horseshoe_density(problem: Problem, slope: int, x: Array, size: int = 4000) -> Array:
    """A normal density averaged over draws of its scale, which is smooth even in the tails."""
    horseshoe, rng = problem.priors.horseshoe, np.random.default_rng(0)
    assert horseshoe is not None
    given = problem.sigma
    sigma = given.draw(rng, (size, 1)) if isinstance(given, ScalePrior) else given or 1.0
    local, tau = np.abs(rng.standard_cauchy((2, size, 1)))
    sd = horseshoe.sd(local, tau, 1 / rng.gamma(2, 1 / 2, (size, 1)), sigma)[:, slope]
    return _mixture(np.full(size, 1 / size), np.zeros(size), sd)(x)


def _exact_densities(problem: Problem) -> list[Density]:
    """The marginal density of each term, then of σ if it is inferred."""
    weights, means, sds = exact_mixture(problem)
    densities = [_mixture(weights, mean, sd) for mean, sd in zip(means.T, sds.T, strict=True)]
    if isinstance(problem.sigma, ScalePrior):
        sigma, mass, _ = exact_posterior(problem).grid
        densities.append(lambda x: np.interp(x, sigma, mass / np.gradient(sigma), 0, 0))
    return densities


def _mixture(weights: Array, means: Array, sds: Array) -> Density:
    return lambda x: (
        np.exp(-(((x[:, None] - means) / sds) ** 2) / 2) @ (weights / (sds * np.sqrt(2 * np.pi)))
    )


def _span(values: Array) -> tuple[float, float]:
    """Where the draws are, without the few that a heavy tail throws far out."""
    low, high = np.quantile(values, [0.01, 0.99])
    margin = (high - low) / 4
    return max(low - margin, values.min()), min(high + margin, values.max())
