"""How the sampler moved: the trace plot and the energy plot."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.plots.drawing.axes import without_heights
from bayes_linear.plots.drawing.canvas import Canvas, one_panel
from bayes_linear.plots.drawing.figures import BLUE, INK, ORANGE, PALETTE
from bayes_linear.plots.drawing.marks import draw_density
from bayes_linear.plots.selection.parameters import Terms, choose_parameters, parameter_panels
from bayes_linear.posterior.diagnose.diagnostics import LEAST_BFMI, diagnose
from bayes_linear.posterior.fitted import FittedModel


def trace(fitted: FittedModel, ax: Axes | None, *, terms: Terms = None) -> Figure:
    """Each parameter's draws in order, with a tick below them at each divergence of any chain."""
    chosen = choose_parameters(fitted, terms)
    canvas = parameter_panels(ax, chosen.labels)
    _, chains, length = chosen.draws.shape
    diverging = fitted.draws.stats.get("diverging", np.zeros((chains, length), bool))
    _, divergent_draws = np.nonzero(diverging)
    for panel, draws in zip(canvas.panels, chosen.draws, strict=True):
        draw_chains(canvas, panel, np.arange(length), draws, lw=0.5, alpha=0.7, rasterized=True)
        if len(divergent_draws):
            lowest = np.full(len(divergent_draws), draws.min())
            ticks = panel.scatter(divergent_draws, lowest, 30, INK, marker="|", gid="divergences")
            canvas.legend["divergence"] = ticks
    canvas.note(chosen.note)
    return canvas.finish("Draws in order. Sound chains overlap, and do not drift.")


def draw_chains(canvas: Canvas, panel: Axes, x: ArrayLike, lines: Array, **style: Any) -> None:
    """A line in its own colour for each chain. `lines` is (chain, x)."""
    for chain, (y, colour) in enumerate(zip(lines, cycle(PALETTE))):
        panel.plot(x, y, color=colour, gid="chain", **style)
        if len(lines) <= len(PALETTE):  # Otherwise a colour stands for several chains.
            canvas.legend[f"chain {chain}"] = Line2D([], [], color=colour)


def energy(fitted: FittedModel, ax: Axes | None) -> Figure:
    """The density of the energies E that were visited, and that of their changes Eₙ − Eₙ₋₁.

    Where the changes are much the narrower, a chain needs many draws to cross the range of E. The
    BFMI of Betancourt (2016) puts that in one number: the mean square of the changes, over the
    variance of E.
    """
    if "energy" not in fitted.draws.stats:
        raise InputError(
            'This sampler has no energies. Sample with sampler="nuts", or use "trace" or "rank".'
        )
    energies = fitted.draws.stats["energy"]  # (chain, draw)
    canvas = one_panel(ax)
    for name, values, colour in (
        ("marginal", energies - energies.mean(), BLUE),
        ("transition", np.diff(energies, axis=1), ORANGE),
    ):
        canvas.legend[name] = draw_density(canvas.ax, values, colour, shade=0.4, gid=name)
    without_heights(canvas.ax)
    canvas.ax.set_xlabel("energy, about its mean")
    bfmi = diagnose(fitted.draws, fitted.problem.names).bfmi
    assert bfmi is not None
    canvas.note(f"Least BFMI {bfmi.min():.2f}; at least {LEAST_BFMI} is wanted.")
    return canvas.finish(
        "Transitions much narrower than the marginal mean that the tails are explored slowly."
    )
