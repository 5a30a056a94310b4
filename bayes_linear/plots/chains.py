"""How the sampler behaved."""

import arviz_plots as azp
import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayes_linear.errors import InputError
from bayes_linear.inference.convergence import standardised
from bayes_linear.plots import canvas, choose
from bayes_linear.plots.choose import Terms
from bayes_linear.plots.figures import BLUE, INK, ORANGE, PALETTE
from bayes_linear.posterior.diagnose.diagnostics import LEAST_BFMI, diagnose
from bayes_linear.posterior.fitted import FittedModel


def trace(fitted: FittedModel, given: canvas.Given, *, terms: Terms = None) -> Figure:
    """Each parameter's draws in order, a colour for each chain."""
    chosen = choose.parameters(fitted, terms)
    frame, axes = canvas.grid(given, chosen.labels, canvas.ONE_TERM)
    data = canvas.posterior(chosen.values, fitted.draws.stats)
    target, legend = _by_chain(data, axes)
    azp.plot_trace(
        data,
        plot_collection=target,
        visuals={
            "trace": {"width": 0.5, "alpha": 0.7, "rasterized": True},
            "title": False,
            "xlabel": False,
            "ticklabels": False,
        },
    )
    if np.any(fitted.draws.stats.get("diverging", False)):
        legend["divergence"] = Line2D([], [], color=INK, marker="|", ls="")
    note = "Draws in order. Sound chains overlap, and do not drift."
    return canvas.finish(frame, legend, note, chosen.note)


def rank(fitted: FittedModel, given: canvas.Given, *, terms: Terms = None) -> Figure:
    """How far each chain's ranks, among the draws of all chains, are from uniform."""
    chosen = choose.parameters(fitted, terms)
    if chosen.values.shape[1] < 2:
        raise InputError('The rank plot compares chains. Sample with chains=4, or use "trace".')
    frame, axes = canvas.grid(given, chosen.labels, canvas.ONE_TERM)
    # The envelope is for independent draws. Chains that disagree have a tiny ESS, though, and
    # thinning them to it would leave too few draws to show that they do.
    ess = np.nan_to_num(array_stats.ess(standardised(chosen.values)[0]), nan=1).min()
    length = chosen.values.shape[2]
    step = max(min(round(chosen.values[0].size / ess), length // 100), length // 1000, 1)
    data = canvas.posterior(chosen.values[..., ::step])
    target, legend = _by_chain(data, axes)
    azp.plot_rank(
        data,
        plot_collection=target,
        method="envelope",
        thin=False,
        envelope_prob=0.99,
        # The band for one chain is much like that for several, which takes ten seconds to simulate.
        stats={"ecdf_pit": {"n_chains": 1, "n_simulations": 500}},
        visuals={"ecdf_lines": {"width": 1}, "title": False, "xlabel": False, "remove_axis": False},
    )
    legend["99% band"] = Patch(color=INK, alpha=0.1, lw=0)
    note = "Distribution of fractional ranks, less the uniform. Chains that agree stay in the band."
    return canvas.finish(frame, legend, note, chosen.note)


def energy(fitted: FittedModel, given: canvas.Given) -> Figure:
    """The energies that NUTS visited, against the changes in energy from one draw to the next."""
    draws = fitted.draws
    if "energy" not in draws.stats:
        raise InputError(
            'This sampler has no energies. Sample with sampler="nuts", or use "trace" or "rank".'
        )
    data = canvas.posterior(choose.parameters(fitted, None).values, draws.stats)
    frame, ax = canvas.single(given)
    colours = {"marginal": BLUE, "transition": ORANGE}
    layout = xr.Dataset({"energy_": ("energy", [0, 0])}, {"energy": list(colours)})
    azp.plot_energy(
        data,
        plot_collection=canvas.collection(
            layout, ax, aes={"color": ["energy"]}, color=list(colours.values())
        ),
        backend="matplotlib",
        kind="kde",
        show_bfmi=False,
        visuals={"legend": False, "title": False},
    )
    canvas.without_heights(ax)
    ax.set_xlabel("energy, about its mean")
    bfmi = diagnose(draws, fitted.problem.names).bfmi
    assert bfmi is not None
    return canvas.finish(
        frame,
        {name: Patch(color=colour, alpha=0.5) for name, colour in colours.items()},
        "Transitions much narrower than the marginal mean that the tails are explored slowly.",
        f"Least BFMI {bfmi.min():.2f}; at least {LEAST_BFMI} is wanted.",
    )


def _by_chain(data: xr.DataTree, axes: list[Axes]) -> tuple[azp.PlotCollection, canvas.Legend]:
    draws = data["posterior"].dataset
    colours = PALETTE[: draws.sizes["chain"]]
    aes = {"color": ["chain"], "overlay": ["chain"]}
    legend: canvas.Legend = {}
    if len(colours) == draws.sizes["chain"]:  # beyond that, a colour is not one chain's
        legend = {f"chain {k}": Line2D([], [], color=colour) for k, colour in enumerate(colours)}
    return canvas.collection(draws, axes, aes=aes, color=list(colours)), legend
