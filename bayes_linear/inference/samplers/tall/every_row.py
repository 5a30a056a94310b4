"""The independence sampler on every row, for a posterior that is nearly Gaussian in any family.

Proposals are Student-t in the whitened coordinates z of a fitted `Gaussian`, which has k of them.
None depends on where a chain is, so one pass over the rows weighs hundreds, by products of
matrices. A draw costs about one evaluation of the likelihood, and no gradient.

The proposals' efficiency is Kish's: mean(w)²/mean(w²), for their weights w = posterior/proposal.
It is about the share of them that count as independent draws. The constants are rules of thumb.
"""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.independence import student_draws, student_log_kernel, walk
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inference.samplers.tall.gaussian import Gaussian
from bayes_linear.runtime import progress

_TUNE = 50  # proposals of each chain, which measure the efficiency and are then dropped
_BATCH = 500  # proposals weighed at once, if the rows are in memory. A file is read once for all
# The t's degrees of freedom are 5k + 50: tails heavier than the posterior's, for little efficiency.
_FREEDOM_PER_COORDINATE, _LEAST_FREEDOM = 5, 50
_LEAST_EFFICIENCY = 0.25  # of a sound run
# A draw takes one proposal if the efficiency is good, and otherwise as many as are worth 1.2 draws.
_GOOD_EFFICIENCY, _WORTH_OF_A_DRAW, _MOST_STEPS = 0.85, 1.2, 8


def sample(gaussian: Gaussian, settings: Settings, *, only_if_sound: bool) -> Draws | None:
    """With `only_if_sound`, None if the proposals' weights prove too uneven."""
    problem, chains = gaussian.posterior.problem, settings.chains
    rng = np.random.default_rng(settings.seed)
    tune = _TUNE if settings.tune is None else settings.tune

    first_z, first_log_weights = _propose(gaussian, rng, chains, 1 + tune)  # with each one's start
    efficiency = _efficiency(first_log_weights)
    if only_if_sound and efficiency < _LEAST_EFFICIENCY:
        return None
    steps = 1
    if efficiency <= _GOOD_EFFICIENCY:
        steps = int(min(np.ceil(_WORTH_OF_A_DRAW / efficiency), _MOST_STEPS))

    later_z, later_log_weights = _propose(gaussian, rng, chains, steps * settings.draws)
    z = np.hstack([first_z, later_z])
    log_weights = np.hstack([first_log_weights, later_log_weights])
    if only_if_sound and _efficiency(log_weights) < _LEAST_EFFICIENCY:
        return None

    proposals = z.shape[1] - 1
    visited = walk(log_weights, rng.standard_exponential((chains, proposals)))
    accepted = visited == np.arange(1, 1 + proposals)
    kept = visited[:, tune + steps - 1 :: steps]
    draws = np.take_along_axis(z, kept[..., None], axis=1)
    theta, scales = gaussian.posterior.unpack(gaussian.points(np.concatenate(draws)).x)
    stats = {
        "acceptance_rate": accepted[:, tune:].reshape(chains, -1, steps).mean(axis=2),
        "rows_touched": np.full(kept.shape, steps * problem.moments.count),
    }
    inferred = {name: scales[name] for name in problem.inferred_parameters}
    return settings.collect(problem, theta, inferred, stats)


def _propose(
    gaussian: Gaussian, rng: np.random.Generator, chains: int, count: int
) -> tuple[Array, Array]:
    """So many proposals for each chain, (chain, count, k), and their log weights."""
    k = len(gaussian.mean)
    freedom = _FREEDOM_PER_COORDINATE * k + _LEAST_FREEDOM
    z = student_draws(rng, np.full(chains * count, freedom), k)
    log_weights = -student_log_kernel(np.vecdot(z, z), freedom, k)
    in_memory = gaussian.posterior.problem.require_rows("Sampling").in_memory
    size = _BATCH if in_memory else len(z)
    with progress.bar("Sampling", len(z)) as report, np.errstate(all="ignore"):
        for start in range(0, len(z), size):
            batch = slice(start, start + size)
            log_weights[batch] += gaussian.log_posterior(z[batch])
            report(start)
    return z.reshape(chains, count, k), log_weights.reshape(chains, count)


def _efficiency(log_weights: Array) -> float:
    top = log_weights.max()
    if not np.isfinite(top):  # every proposal is outside the bounds
        return 1 / log_weights.size
    weights = np.exp(log_weights - top)
    return float(weights.mean() ** 2 / (weights**2).mean())
