"""The QQ plot: the residuals in order, against those that the model expects.

If n residuals are independent with distribution function F, then F of the i-th smallest is
Beta(i, n + 1 − i). So that residual is drawn against F⁻¹ of this beta's median, within a band from
F⁻¹ of its 2.5% and 97.5% points. The band is for each point by itself.

For a model y = μ + σ·ε the residual is (y − μ) / σ, and F is the distribution of the noise ε. Other
models, and censored rows, have quantile residuals, whose F is the standard normal.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.noise import LocationScale
from bayes_linear.plots.checks.residuals import DRAWS, quantile_residuals
from bayes_linear.plots.drawing.canvas import one_panel
from bayes_linear.plots.drawing.figures import BLUE
from bayes_linear.plots.drawing.marks import draw_rows
from bayes_linear.plots.selection.rows import MOST_POINTS, sample_note
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import at_draws, generator, subsample, thinned, training_rows


def qq(fitted: FittedModel, ax: Axes | None) -> Figure:
    """A row with a weight counts as so many rows."""
    problem = fitted.of_responses("The QQ plot").problem
    if fitted.levels and not fitted.support.ordered:
        raise InputError('Levels in no order have no quantiles. Use "residuals".')
    training_rows(problem, "The QQ plot")
    canvas = one_panel(ax, 5.8, 4.4)
    if problem.latent:
        # Effects follow their own rows, so residuals about their means are too small. At any one
        # draw they have the distribution that the model says (Johnson 2007). That draw is repeated
        # so that there are still many simulated values for a quantile residual.
        fitted = at_draws(fitted, np.full(DRAWS, len(fitted.beta) - 1))
        canvas.note("The residuals are at one draw of the group effects.")
    else:
        fitted = thinned(fitted, DRAWS)

    rng = generator(0)
    block = subsample(problem, MOST_POINTS, rng, "The QQ plot")
    if isinstance(problem.family, LocationScale) and not block.support.censored_by:
        residuals, inverse_F = _standardised_residuals(fitted, block)
        name = "(observed − fitted) / sigma"
    else:
        residuals = quantile_residuals(fitted, block, rng)
        inverse_F = special.ndtri
        name = "quantile residual"

    n = len(block)
    i = np.arange(1, n + 1)
    lower, x, upper = inverse_F(special.betaincinv(i, n + 1 - i, [[0.025], [0.5], [0.975]]))
    band = canvas.ax.fill_between(x, lower, upper, color=BLUE, alpha=0.2, lw=0, gid="band")
    canvas.legend["95% expected here"] = band
    canvas.legend["row"] = draw_rows(canvas.ax, x, np.sort(residuals))
    canvas.ax.set(xlabel="expected under the model", ylabel=name)
    canvas.note(sample_note(n, round(problem.moments.weight)))
    return canvas.finish("Ends that leave the band show tails that the model lacks.")


def _standardised_residuals(
    fitted: FittedModel, block: Block
) -> tuple[Array, Callable[[Array], Array]]:
    """Each row's posterior mean of (y − μ) / σ; and F⁻¹, with the noise's shape at its median."""
    family = fitted.problem.family
    assert isinstance(family, LocationScale)
    pieces = []
    for piece in block.split(fitted.piece):
        at = fitted.at(piece)
        mu, sigma, noise = family.location_scale(at.eta, **at.given)
        pieces.append(((piece.y[:, None] - mu) / sigma).mean(axis=1))
    shape = {name: np.median(fitted.scales[name]) for name in noise.parameters}
    return np.concatenate(pieces), partial(noise.quantile, **shape)
