"""The No-U-Turn sampler (Hoffman and Gelman 2014) on the textbook model.

The log density and its gradient are PyMC's own, of the model that `to_pymc()` returns, and nutpie
runs the chains. Between the two stands a change of variables x = T(w), which the closed form
chooses so that w is nearly standard normal. For most models it is

    x = mode + L·w,    with the gradient Lᵀ·∇log p(x),

where LLᵀ is the covariance of the Gaussian at the mode. NUTS then needs few steps and little
tuning, whatever the columns' units. Any T gives the same posterior, so a poor one costs only time.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.pymc_model.triangle import triangle_rows
from bayes_linear.pymc_model.variables import coefficient_variables
from bayes_linear.runtime import progress

DESCRIPTION = "the No-U-Turn sampler, on the PyMC model"

# Acceptance rates to try in turn while there are divergences. Each about halves the step.
_CAUTIOUS = (0.95, 0.995)
# nutpie's settings for a posterior that is nearly normal. Its integrator then follows a normal's
# circles exactly, so steps can be long, and a step's size is the angle turned. A tree of three
# steps ends once they make half a turn. So the step is held to the least that does so even when
# jitter shortens it by a tenth: a longer one saves nothing, and one near π only flips w's sign.
_FOR_NEARLY_NORMAL = {"exact_normal_trajectory": True, "max_step_size": math.pi / 3 / 0.9}
# Rows from which a regression takes NUTS several seconds, and it pays not to read them all.
MANY_ROWS = 4_000
# The name of each statistic that is kept: ArviZ's, and nutpie's.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}


def refusal(problem: Problem) -> None:
    """It serves every problem."""


def sample(problem: Problem, settings: Settings) -> Draws:
    from bayes_linear.pymc_model.compiled import log_density_of
    from bayes_linear.pymc_model.whitening.choose import whitening_of

    model = model_to_sample(problem)
    whitening = whitening_of(problem)
    if settings.target_accept is None:
        targets = [t for t in _CAUTIOUS if t > whitening.target_accept]
        targets.insert(0, whitening.target_accept)
    else:
        targets = [settings.target_accept]

    rng = np.random.default_rng(settings.seed)
    with log_density_of(model, whitening.layout.shapes) as log_density:
        for target in targets:
            run = replace(settings, target_accept=target, seed=int(rng.integers(2**63)))
            x, statistics = _run_chains(whitening, whitening.wrap(log_density), run)
            if not statistics["diverging"].any():
                break
    return whitening.layout.draws(x, settings, statistics)


def model_to_sample(problem: Problem) -> Any:
    """The textbook model, with its levels and columns numbered."""
    from bayes_linear.pymc_model.textbook import Labels, textbook_model

    model = textbook_model(problem, _rows(problem), Labels.numbered(problem))
    if not problem.priors.bounds:
        return model
    # PyMC would sample the logarithm of a distance from a bound, even one that is far away. That
    # bends the posterior, so the whitening keeps the coefficients within their bounds instead.
    from pymc.model.transform.conditioning import remove_value_transforms

    from bayes_linear.pymc_model.startup import building

    with building():
        coefficients = [model[variable.name] for variable in coefficient_variables(problem)]
        return remove_value_transforms(model, coefficients)


def _rows(problem: Problem) -> Block:
    """The training rows; or under Gaussian noise, if they are many or gone, their triangle."""
    rows = problem.rows
    ordinary = rows is not None and rows.in_memory and 0 < rows.n < MANY_ROWS
    if ordinary or problem.latent or not is_least_squares(problem):
        return problem.require_rows("NUTS").load("NUTS on this model")
    return triangle_rows(problem)


def _run_chains(
    whitening: Any, log_density: Callable[[Array], Any], settings: Settings
) -> tuple[Array, dict[str, Array]]:
    """Draws of x, (chain, draw, size), and the sampler's statistics, each (chain, draw)."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    size = whitening.layout.size
    # nutpie needs one tuning draw to find a step size at all.
    tune = whitening.tune if settings.tune is None else max(int(settings.tune), 1)
    thinning = whitening.thinning
    moves = thinning * int(settings.draws)
    done = 0

    def record(w: Array) -> dict[str, Array]:
        nonlocal done
        done += 1
        return {"x": whitening.to_model(w)}

    target = from_pyfunc(
        size,
        make_logp_fn=lambda: log_density,
        make_expand_fn=lambda *seeds: record,
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(size,)],
        expanded_names=["x"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-2, 2, size),
    )
    running = nutpie.sample(
        target,
        draws=moves,
        tune=tune,
        chains=int(settings.chains),
        seed=settings.seed,
        target_accept=settings.target_accept,
        adaptation=whitening.adaptation,
        cores=1,  # each gradient holds Python's lock, so more would only queue for it
        save_warmup=False,
        progress_bar=False,
        blocking=False,  # or Ctrl-C would return part of a fit
        **(_FOR_NEARLY_NORMAL if whitening.nearly_normal else {}),
    )
    trace = None
    with progress.bar("Sampling", settings.chains * (tune + moves)) as report:
        try:
            while trace is None:
                trace = _wait(running)
                report(done)
        except BaseException:
            running.cancel()
            raise
    every = {ours: trace["sample_stats"][theirs].values for ours, theirs in _STATISTICS.items()}
    statistics = {name: values[:, ::thinning] for name, values in every.items()}
    statistics["diverging"] = every["diverging"].reshape(settings.chains, -1, thinning).any(axis=2)
    return trace["posterior"]["x"].values[:, ::thinning], statistics


def _wait(running: Any) -> Any:
    """The trace, or None if it is not ready in a tenth of a second."""
    try:
        return running.wait(timeout=0.1)
    except TimeoutError:
        return None
