"""NUTS, by nutpie, on a parameterisation of the PyMC model."""

from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.collector import Collector
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.problem import Problem
from bayes_linear.pymc_model.choose import for_sampling
from bayes_linear.pymc_model.libraries import nutpie_core
from bayes_linear.pymc_model.native import native
from bayes_linear.pymc_model.parameterisation import Parameterisation
from bayes_linear.runtime import progress
from bayes_linear.runtime.threads import cores

# ArviZ's name for each statistic that is kept, and nutpie's.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}
_CAUTIOUS = (0.95, 0.995)  # acceptance rates to try in turn while there are divergences

DESCRIPTION = "the No-U-Turn sampler"


def refusal(problem: Problem) -> None:
    """It serves every problem."""


def suits(problem: Problem) -> bool:
    return True


def sample(problem: Problem, settings: Settings) -> Draws:
    form = for_sampling(problem)
    rng = np.random.default_rng(settings.seed)
    if settings.target_accept is not None:
        targets = [settings.target_accept]
    else:
        targets = [form.target_accept, *(t for t in _CAUTIOUS if t > form.target_accept)]
    for target in targets:
        points, stats = _run(form, settings, target, seed=int(rng.integers(2**63)))
        if not stats["diverging"].any():
            break
    if problem.latent:
        return _with_effects(problem, settings, form, points).draws(
            stats, form.joint_scales(points)
        )
    found, joint_scales = form.unpack(points, rng), form.joint_scales(points)
    del points  # which a wide problem has no room to keep
    return settings.collect(problem, *found, stats, joint_scales)


def _with_effects(problem: Problem, settings: Settings, form: Any, points: Array) -> Collector:
    collector, chains = Collector(problem, settings), settings.chains
    by_chain = points.reshape(chains, settings.draws, -1)
    cells = points.size + len(points) * sum(t.shape[0] for t in problem.latent if t.dense) ** 2
    for part in np.array_split(by_chain, min(-(-cells // 2**19), settings.draws), axis=1):
        psi, x = form.psi_and_x(part.reshape(-1, points.shape[1]))
        collector.add(psi.reshape(*part.shape[:2], -1), x.reshape(-1, *part.shape[:2]))
    return collector


def _run(
    form: Parameterisation, settings: Settings, target: float, seed: int
) -> tuple[Array, dict[str, Any]]:
    core = nutpie_core()
    # nutpie needs one tuning draw to find a step size at all.
    tune = form.tune if settings.tune is None else max(int(settings.tune), 1)
    draws, chains, done = int(settings.draws), int(settings.chains), 0

    def count(states: list[Any]) -> None:
        nonlocal done
        done = sum(state.finished_draws for state in states)

    options = {"diag": core.PyNutsSettings.Diag, "low_rank": core.PyNutsSettings.LowRank}[
        form.adaptation
    ](seed)
    options.update(
        {"num_tune": tune, "num_draws": draws, "num_chains": chains, "target_accept": target}
    )
    silent, store = core.ProgressType.none(), core.PyStorage.arrow()
    running = core.PySampler.from_pymc(
        options, min(chains, cores()), native(form), silent, count, 100, store
    )
    with progress.bar("Sampling", chains * (tune + draws)) as report:
        try:
            while (trace := _wait(running)) is None:
                report(done)
        except BaseException:
            running.abort()
            raise
        report(chains * (tune + draws))

    points, stats = trace.get_arrow_trace()
    return np.vstack([_column(chain, "x", draws) for chain in points]), {
        ours: np.array([_column(chain, theirs, draws)[:, 0] for chain in stats])
        for ours, theirs in _STATS.items()
    }


def _wait(running: Any) -> Any:
    try:
        running.wait(0.1)  # and no longer, or Ctrl-C would not be heard
    except TimeoutError:
        return None
    return running.take_results()


def _column(batch: Any, name: str, draws: int) -> Any:
    """The last `draws` rows of an Arrow column, as (draws, width)."""
    import pyarrow as pa

    column = pa.array(batch.column(name))[-draws:]
    values = column.flatten() if hasattr(column, "flatten") else column
    return values.to_numpy(zero_copy_only=False).reshape(draws, -1)
