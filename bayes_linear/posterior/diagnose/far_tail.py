"""Whether an answer has a posterior mean and an sd.

Any draws have an average, even where the posterior has no mean. Under a logarithm the population's
mean is exp(η + τ²/2), and the posterior of τ falls off too slowly for that to have an expectation,
however many levels there are. With sixty levels it matters only at values of τ that no run would
ever draw. With five, the average of the draws is that of the largest, and changes with the seed.

So we ask how far from the median the one draw in a million lies. A mean or an sd is given only if
such a draw would not sway it. That distance is never read from the largest draws, which are the
seed's doing. It is extrapolated from quantiles that are well known: the answer's own, and those of
each scale that the answer grows with.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.model.priors import ScalePrior
from bayes_linear.posterior.diagnose.diagnostics import describe
from bayes_linear.posterior.fitted import FittedModel

_RARE = 1e-6  # so one run of 4,000 draws in 250 has a draw that is further out
_RARE_SCORE = -special.ndtri(_RARE)

# A draw that is x sds out moves the mean of 4,000 by x/4,000 sds, and adds x²/4,000 to their
# variance. These are the x that move the mean by a quarter of an sd, and that double the sd.
_SWAYS_MEAN, _SWAYS_SD = 1000, 110
_FEWEST = 400  # draws, for their 99% quantile to mean something


def may_be_heavy(fitted: FittedModel) -> bool:
    """A probability is bounded, and a linear mean has the tails of its coefficients."""
    return not (fitted.linear or fitted.probability or fitted.horizon)


def summarise(values: Array, index: Any, interval: float, distance: Array | None) -> pd.DataFrame:
    """As `describe`, with a `median`. The `distance` is as for `swayed`, or None if it is short."""
    with np.errstate(over="ignore", invalid="ignore"):
        table = describe(values, index, interval).assign(median=np.median(values, axis=1))
    if distance is not None:
        table[["mean", "sd"]] = table[["mean", "sd"]].mask(swayed(values, distance).T)
    return table


def swayed(values: Array, distance: Array) -> NDArray[np.bool_]:
    """(2, quantity): whether a rare draw would sway the mean of these draws; and their sd.

    `distance` is how far out that draw is known to be, from what `values` cannot show.
    """
    with np.errstate(all="ignore"):
        low, median, high = np.quantile(values, [0.05, 0.5, 0.95], axis=1)
        sd = (high - low) / 3.29 + 1e-9 * np.abs(median)  # of a normal, and above rounding error
        if values.shape[1] >= _FEWEST:
            # A lognormal tail: the logarithm of the distance is a line in the normal score.
            near, far = np.quantile(np.abs(values - median[:, None]), [0.9, 0.99], axis=1) + sd
            first, second = special.ndtri([0.9, 0.99])
            own = far * (far / near) ** ((_RARE_SCORE - second) / (second - first))
            distance = np.maximum(distance, np.where(sd > 0, own, 0))
        return ~(distance <= np.multiply.outer([_SWAYS_MEAN, _SWAYS_SD], sd))


def may_be_zero(values: Array) -> NDArray[np.bool_]:
    """For each line of roughly normal draws. To divide by such a quantity leaves no mean."""
    return np.abs(values.mean(axis=-1)) <= _RARE_SCORE * values.std(axis=-1)


def with_far_scales(
    fitted: FittedModel, few: FittedModel, terms: Sequence[int]
) -> Iterator[tuple[int | None, FittedModel]]:
    """`few` of the draws, with one scale after another as large as it is once in a million draws.

    They are σ, and each τ of the latent `terms`, whose place comes with it.
    """
    problem, shape = fitted.problem, few.draws.beta.shape[:2]

    def having(scales: dict[str, Any]) -> FittedModel:
        changed = {name: np.reshape(x, shape) for name, x in scales.items()}
        return replace(few, draws=replace(few.draws, scales=few.draws.scales | changed))

    if prior := problem.inferred_parameters.get("sigma"):
        far = _far_quantile(fitted.scales["sigma"], problem.n - problem.d - 1, prior)
        yield None, having({"sigma": np.full(shape, far)})
    for k in terms:
        term, psi = fitted.terms[k]
        levels = float(term.shape[0])
        if term.linked:  # Bartlett's formula for how many independent times a series is worth
            rho = np.median(term.rho(psi))
            levels = max(np.isnan(term.gaps).sum(), levels * (1 - rho**2) / (1 + rho**2))
        for place, prior in enumerate(term.inferred.values()):
            moved = few.terms[k][1].copy()
            moved[:, place] = _far_quantile(psi[:, place], levels - 2, prior)
            yield k, having(dict(zip(term.names, term.report(moved).T, strict=True)))


def _far_quantile(draws: Array, df: float, prior: ScalePrior) -> float:
    """The value that a scale τ exceeds once in a million draws.

    Under a flat prior τ² is a + b/χ², with `df` degrees of freedom. The draws' median and 95%
    quantile give a and b. Beyond that quantile the tail is thinned as the prior falls.
    """
    p = np.geomspace(0.05, _RARE, 200)
    inverse = 1 / special.chdtri(max(df, 1), 1 - np.append(0.5, p))
    median, high = np.quantile(draws, [0.5, 0.95]) ** 2
    tau = np.sqrt(median + (high - median) * (inverse[1:] - inverse[0]) / (inverse[1] - inverse[0]))
    log_p = np.log(p) + np.minimum(prior.log_density(tau) - prior.log_density(tau[0]), 0)
    return float(np.interp(-np.log(_RARE), -log_p, tau))
