"""From a sampler's name to its draws."""

from typing import Protocol

from bayes_linear.errors import InputError
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes.soundness import require_posterior
from bayes_linear.inference.samplers import collapsed, exact, hmc, tall
from bayes_linear.inference.samplers.collector import require_room
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.problem import Problem
from bayes_linear.pymc_model import nuts


class Sampler(Protocol):
    DESCRIPTION: str

    def refusal(self, problem: Problem) -> str | None:
        """Why it cannot serve this problem, if it cannot."""

    def suits(self, problem: Problem) -> bool:
        """Whether it would serve better than those after it."""

    def sample(self, problem: Problem, settings: Settings) -> Draws: ...


# In the order in which "auto" prefers them.
SAMPLERS: dict[str, Sampler] = {
    "exact": exact,
    "collapsed": collapsed,
    "hmc": hmc,
    "tall": tall,
    "nuts": nuts,
}


def run(problem: Problem, name: str, settings: Settings) -> tuple[str, Draws]:
    """The name of the sampler that ran, and its draws."""
    if name not in ("auto", *SAMPLERS):
        names = ", ".join(f'"{known}"' for known in SAMPLERS)
        raise InputError(f'sampler must be "auto" or one of {names}, not {name!r}.')
    require_posterior(problem)
    if chosen := name == "auto":
        name = next(k for k, x in SAMPLERS.items() if not x.refusal(problem) and x.suits(problem))
    elif reason := SAMPLERS[name].refusal(problem):
        raise InputError(f'sampler="{name}" {reason}. Use sampler="auto" or "nuts".')
    require_room(problem, settings, name)
    if chosen and name == "tall":
        try:
            return name, tall.sample(problem, settings, only_if_sound=True)
        except tall.Unsound as unsound:
            purpose = f'"tall" does not suit this model, because {unsound.reason}, and NUTS'
            problem.require_rows("Sampling").require_room(purpose)
            name = "nuts"
    return name, SAMPLERS[name].sample(problem, settings)
