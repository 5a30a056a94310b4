"""A collapsed sampler for Gaussian noise with latent terms. No step of it reads a row.

Given the scales ψ, which are σ and the terms' sds and correlations, the coefficients and effects x
are Gaussian, and can be integrated out. So the few scales are sampled from their marginal, which
has no funnel, and x is then drawn exactly:

    ψ ~ p(ψ | y) by independence Metropolis,    x ~ p(x | ψ, y).

Crossed terms cannot be integrated out together at a linear cost. They take turns, each given the
others' effects, as in the collapsed Gibbs sampler of Papaspiliopoulos, Stumpf-Fétizon and Zanella
(2021).

    block.py      the scales that move together, and their Metropolis steps
    proposal.py   the density that proposes them: a warped `mixture.py`
    run.py        tuning, and keeping the draws
"""

from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes.starts import between_priors_and_data
from bayes_linear.inference.multimodality import separate_modes
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares
from bayes_linear.runtime.memory import require_room_for_effects

DESCRIPTION = "a sampler of the scales, with the effects integrated out"
# Scales that move together. It is a rule of thumb: beyond it few proposals are accepted, and "hmc"
# does better.
_MOST_SCALES = 16


def refusal(problem: Problem) -> str | None:
    gaussian = problem.latent and is_least_squares(problem)
    if gaussian and (has_normal_priors(problem) or _is_needed_for_modes(problem)):
        return None
    return "is for group-level terms, smooths and series, with Gaussian noise and normal priors"


def _is_needed_for_modes(problem: Problem) -> bool:
    """Under other priors "hmc" mixes better, but would keep to one of several modes."""
    from bayes_linear.inference.mixed.collapsed_likelihood import CollapsedLikelihood
    from bayes_linear.inference.mixed.system import squares_of, system_of

    require_room_for_effects([term.shape for term in problem.latent])
    if problem.joint or problem.priors.bounds or len(separate_modes(problem)) < 2:
        return False
    # It proposes the coefficients as if those priors were flat, so they must agree with the data.
    if next(between_priors_and_data(problem.without_latent), None) is not None:
        return False
    nests = CollapsedLikelihood.of_each_nest(system_of(problem), squares_of(problem))
    return len(nests) == 1


def suits(problem: Problem) -> bool:
    """Whether it would do better than "hmc", which would have to load any rows of a file.

    A smooth's scales move with every term's. They count twice, since they make a density dearer.
    """
    of_smooths = sum(term.size for term in problem.latent if term.dense)
    of_a_group = max((term.size for term in problem.latent if not term.dense), default=0)
    few = 2 * of_smooths + of_a_group <= _MOST_SCALES
    return few or not problem.require_rows("Sampling").in_memory


def sample(problem: Problem, settings: Settings) -> Draws:
    from bayes_linear.inference.samplers.collapsed.run import run  # which imports SciPy's sparse

    return run(problem, settings)
