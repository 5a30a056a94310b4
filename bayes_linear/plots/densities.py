"""The draws of each parameter, against a density that is known without them."""

from collections.abc import Callable
from typing import Any

import arviz_plots as azp
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import stats

from bayes_linear.arrays import Array
from bayes_linear.check.references import exact_mixture
from bayes_linear.errors import InputError
from bayes_linear.inference.modes.found import Mode, scale_values
from bayes_linear.inference.modes.mode import closed_form
from bayes_linear.inference.modes.posterior import exact_posterior, has_exact_posterior
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import has_kinked_likelihood
from bayes_linear.plots import canvas, choose
from bayes_linear.plots.choose import Terms
from bayes_linear.plots.figures import BLUE, INK, ORANGE, SKY
from bayes_linear.posterior.fitted import FittedModel

type Density = Callable[[Array], Array]


def _find_map(problem: Problem) -> Mode:
    from bayes_linear.pymc_model.find_map import find_map  # which imports PyMC

    return find_map(problem)


_SOLVERS: dict[str, tuple[Callable[[Problem], Mode], dict[str, Any]]] = {
    "closed form": (closed_form, {"color": INK, "marker": "o", "ms": 10, "mfc": "white"}),
    "find_MAP": (_find_map, {"color": ORANGE, "marker": "x", "ms": 5.5, "mew": 1.8}),
}


def crosscheck(fitted: FittedModel, given: canvas.Given, *, terms: Terms = None) -> Figure:
    """Histograms of the draws under the exact density, with the mode found both ways."""
    problem, chosen = fitted.problem, choose.parameters(fitted, terms)
    frame, axes = canvas.grid(given, chosen.labels, canvas.ONE_TERM)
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
        at = [*mode.beta, *scale_values(problem, mode).values()]
        for ax, j, term in zip(axes, chosen.positions, chosen.names, strict=True):
            if j < problem.d or term not in problem.held_parameters:
                style = style | {"transform": ax.get_xaxis_transform(), "clip_on": False}
                marks = ax.plot([at[j]], [0], ls="", zorder=4, gid=name, **style)
                legend[name if mode.converged else f"{name} (not converged)"] = marks[0]
    else:
        if held := problem.held_parameters:
            notes += [f"The mode is that with {name} held at {x:g}." for name, x in held.items()]
        elif problem.latent:
            notes.append("The closed form finds the scales first, and find_MAP holds them there.")
        elif not exact or "sigma" in chosen.names:
            notes.append("The marks are the joint mode, which need not be at each panel's peak.")
        if has_kinked_likelihood(problem):
            notes.append("With Laplace noise, several modes can be equally high.")
    for ax in axes:
        canvas.without_heights(ax)
        ax.tick_params(axis="x", pad=5)
    return canvas.finish(frame, legend, *notes, chosen.note)


def prior_posterior(fitted: FittedModel, given: canvas.Given, *, terms: Terms = None) -> Figure:
    """Each prior's density where the posterior is, on the scale that the prior is written on."""
    problem, chosen = fitted.problem, choose.parameters(fitted, terms)
    titles, values = list(chosen.labels), chosen.values
    theta, moved = problem.centring.to_theta(fitted.draws.beta), problem.centring.moved
    for k, j in enumerate(chosen.positions):
        if j < problem.d and moved[j]:
            titles[k], values[k] = f"{titles[k]}, at the means", theta[..., j]
    on_scales = _priors_on_scales(fitted)
    for k, name in enumerate(chosen.names):
        if chosen.positions[k] >= problem.d and on_scales[name][1] is not None:
            titles[k] = f"{titles[k]}, at the means"
            values[k] = on_scales[name][1].reshape(values[k].shape)
    if not np.ptp(values, axis=(1, 2)).all():
        raise InputError('Draws that never move have no density. Use "trace" to find them.')
    frame, axes = canvas.grid(given, titles, canvas.ONE_TERM)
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
    for ax, j, name, draws in zip(axes, chosen.positions, chosen.names, values, strict=True):
        low, high = _span(draws)
        low, high = low - (high - low) / 2, high + (high - low) / 2
        if j >= problem.d:
            low, high = (
                (max(low, -1 if draws.min() < 0 else 0), min(high, 1))
                if "cor(" in name.partition("sd(")[0]
                else (max(low, high / 1e6), high)
            )
        x = np.linspace(low, high, 201)
        _draw_prior(ax, problem, j, x, on_scales[name][0] if j >= problem.d else None)
        ax.set_xlim(x[0], x[-1])
        canvas.without_heights(ax)
    legend: canvas.Legend = {
        "prior": Line2D([], [], color=ORANGE),
        "posterior": Line2D([], [], color=BLUE),
    }
    note = "A prior that is low and level across its panel has little say."
    return canvas.finish(frame, legend, note, chosen.note)


def _priors_on_scales(fitted: FittedModel) -> dict[str, tuple[Density | None, Any]]:
    """Each one's density, and its draws if the prior is not on what the summary reports."""

    def density(prior: Any) -> Density | None:
        return (lambda x: np.exp(prior.log_density(x))) if prior.proper else None

    problem = fitted.problem
    found: dict[str, tuple[Density | None, Any]] = {
        name: (density(prior), None) for name, prior in problem.inferred_parameters.items()
    }
    for k, term in enumerate(problem.latent):
        root = term.centring @ fitted.roots[k]
        sd = np.linalg.norm(root, axis=-1)
        for j in term.reported_sds:
            own = j in term.inferred
            found[term.sd_name(j)] = (
                density(term.sds[j]) if own else np.zeros_like,
                sd[:, j] if own and term.moved[j] else None,
            )
        for name, (a, b) in zip(term.names[len(term.reported_sds) :], term.pairs, strict=False):
            span = term.block_of(a)
            shape = term.lkj(span) - 1 + len(span) / 2
            values = np.vecdot(root[:, a], root[:, b]) / (sd[:, a] * sd[:, b])
            found[name] = stats.beta(shape, shape, -1, 2).pdf, values if term.moved[a] else None
        on_rho = stats.uniform(term.least_rho, 1 - term.least_rho)
        found |= dict.fromkeys(term.names[-1:] * term.persistent, (on_rho.pdf, None))
    return found


def _draw_prior(ax: Axes, problem: Problem, j: int, x: Array, on_scale: Density | None) -> None:
    if j >= problem.d:
        density, joint = on_scale(x) if on_scale else None, False
    else:
        term = next(term for term in problem.terms if j < term.span.stop)
        density = term.density(j - term.span.start, x, problem.family.parameters)
        joint = term is problem.joint
    if density is None:
        text = "improper prior" if joint else "flat prior"
        ax.text(0.02, 0.9, text, color=ORANGE, fontsize=9, transform=ax.transAxes)
        return
    if joint:
        ax.set_ylim(top=ax.get_ylim()[1])  # the spike at zero has no top
    ax.plot(x, density, color=ORANGE, zorder=3, gid="prior")


def _exact_densities(problem: Problem) -> list[Density]:
    """The marginal density of each term, then of σ if it is inferred."""
    weights, means, sds = exact_mixture(problem)
    densities = [_mixture(weights, mean, sd) for mean, sd in zip(means.T, sds.T, strict=True)]
    if problem.inferred_parameters:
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
