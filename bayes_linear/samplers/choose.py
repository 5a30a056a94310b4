"""From a sampler's name to its draws."""

from bayes_linear.draws import Draws
from bayes_linear.errors import InputError
from bayes_linear.problem.problem import Problem
from bayes_linear.samplers import exact, nuts, tall
from bayes_linear.samplers.settings import Settings
from bayes_linear.solvers.soundness import require_posterior

SAMPLERS = {"nuts": nuts.sample, "exact": exact.sample, "tall": tall.sample}


def run(problem: Problem, name: str, settings: Settings) -> tuple[str, Draws]:
    """The name of the sampler that ran, and its draws."""
    if name not in ("auto", *SAMPLERS):
        raise InputError(f'sampler must be "auto", "nuts", "exact" or "tall", not {name!r}.')
    require_posterior(problem)
    if name != "auto":
        return name, SAMPLERS[name](problem, settings)

    many_rows = problem.moments.count >= tall.FEWEST_ROWS
    if problem.logistic and problem.priors.horseshoe is None and many_rows:
        try:
            return "tall", tall.sample(problem, settings, only_if_sound=True)
        except tall.Unsound as unsound:
            purpose = f'"tall" does not suit this model, because {unsound.reason}, and NUTS'
            problem.require_rows("Sampling").require_room(purpose)
    return "nuts", nuts.sample(problem, settings)
