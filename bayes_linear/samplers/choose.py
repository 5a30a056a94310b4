"""From a sampler's name to its draws."""

from typing import Protocol

from bayes_linear.draws import Draws
from bayes_linear.errors import InputError
from bayes_linear.problem.problem import Problem
from bayes_linear.samplers import collapsed, exact, hmc, nuts, tall
from bayes_linear.samplers.collector import require_room
from bayes_linear.samplers.settings import Settings
from bayes_linear.solvers.soundness import require_posterior


class Sampler(Protocol):
    DESCRIPTION: str

    def refusal(self, problem: Problem) -> str | None:
        """Why it cannot serve this problem, if it cannot."""

    def sample(self, problem: Problem, settings: Settings) -> Draws: ...


SAMPLERS: dict[str, Sampler] = {
    "nuts": nuts,
    "exact": exact,
    "tall": tall,
    "collapsed": collapsed,
    "hmc": hmc,
}


def run(problem: Problem, name: str, settings: Settings) -> tuple[str, Draws]:
    """The name of the sampler that ran, and its draws."""
    if name not in ("auto", *SAMPLERS):
        names = ", ".join(f'"{known}"' for known in SAMPLERS)
        raise InputError(f'sampler must be "auto" or one of {names}, not {name!r}.')
    require_room(problem, settings, name)
    require_posterior(problem)
    if name != "auto" and (reason := SAMPLERS[name].refusal(problem)):
        raise InputError(f'sampler="{name}" {reason}. Use sampler="auto" or "nuts".')
    if name == "auto" and not exact.refusal(problem) and exact.suits(problem):
        name = "exact"
    if name == "auto" and not collapsed.refusal(problem) and collapsed.suits(problem):
        name = "collapsed"
    if name == "auto" and not hmc.refusal(problem):
        name = "hmc"
    if name != "auto":
        return name, SAMPLERS[name].sample(problem, settings)

    if not tall.refusal(problem) and tall.suits(problem):
        try:
            return "tall", tall.sample(problem, settings, only_if_sound=True)
        except tall.Unsound as unsound:
            purpose = f'"tall" does not suit this model, because {unsound.reason}, and NUTS'
            problem.require_rows("Sampling").require_room(purpose)
    return "nuts", nuts.sample(problem, settings)
