"""Which sampler serves a problem, and its draws. `choose` is the rule of `sampler="auto"`."""

from typing import Protocol, runtime_checkable

from bayes_linear.errors import InputError
from bayes_linear.inference.conjugate.regression import exact_posterior, has_exact_posterior
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.mode import rounding_error
from bayes_linear.inference.samplers import collapsed, exact, hmc, tall
from bayes_linear.inference.samplers.collector import require_room
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inference.soundness.requirements import require_posterior
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.pymc_model import nuts

# A regression of ordinary size has fewer rows and terms than these. NUTS takes a few seconds for
# one, and its time grows with both. From so many rows most posteriors suit "tall".
_MANY_ROWS = nuts.MANY_ROWS
_MANY_TERMS = 200
# Posterior sds. The textbook model sums η from the columns as they are, whose terms may all but
# cancel. Its rounding must stay below a mean's Monte Carlo error, which is about 0.015 sds.
_MOST_ROUNDING = 0.01


@runtime_checkable
class MayBeLogistic(Protocol):
    """A family that is logistic regression under one of its links."""

    @property
    def is_logistic(self) -> bool: ...


class Sampler(Protocol):
    """A module of `inference/samplers`, or `pymc_model/nuts.py`."""

    DESCRIPTION: str

    def refusal(self, problem: Problem) -> str | None:
        """Why it cannot serve this problem, if it cannot."""

    def sample(self, problem: Problem, settings: Settings) -> Draws: ...


SAMPLERS: dict[str, Sampler] = {
    "exact": exact,
    "collapsed": collapsed,
    "hmc": hmc,
    "tall": tall,
    "nuts": nuts,
}


def choose(problem: Problem) -> str:
    """The sampler that "auto" takes. If "tall" then proves unsound, `run` turns to "hmc"."""
    if problem.joint:
        return "nuts"
    if problem.latent:
        serves = not collapsed.refusal(problem)
        return "collapsed" if serves and collapsed.suits(problem) else "hmc"
    if _is_ordinary_regression(problem) and not _would_defeat_nuts(problem):
        return "nuts"
    if is_least_squares(problem):
        return "exact" if has_exact_posterior(problem) else "hmc"
    # Sparse rows would be dense once "tall" had whitened them.
    if problem.moments.count >= _MANY_ROWS and not problem.require_rows("Sampling").sparse:
        return "tall"
    return "hmc"


def quickest(problem: Problem) -> str:
    """The `sampler=` for work that refits many times: as "auto", but with no needless NUTS."""
    if not _is_ordinary_regression(problem):
        return "auto"
    return "exact" if has_exact_posterior(problem) else "hmc"


def _is_ordinary_regression(problem: Problem) -> bool:
    """Linear with Gaussian noise, or logistic; with independent priors; small, and in memory."""
    if problem.latent or problem.joint or problem.rows is None or not problem.rows.in_memory:
        return False
    small = problem.moments.count < _MANY_ROWS and problem.d < _MANY_TERMS and not problem.wide
    logistic = isinstance(problem.family, MayBeLogistic) and problem.family.is_logistic
    return small and (is_least_squares(problem) or logistic)


def _would_defeat_nuts(problem: Problem) -> bool:
    """Whether σ has two modes, which no chain travels between, or PyMC would round too much."""
    if has_exact_posterior(problem) and len(exact_posterior(problem).basins) > 1:
        return True
    return rounding_error(problem, approximate(problem)) > _MOST_ROUNDING


def run(problem: Problem, name: str, settings: Settings) -> tuple[str, Draws]:
    """The name of the sampler that ran, and its draws."""
    if name not in ("auto", *SAMPLERS):
        names = ", ".join(f'"{known}"' for known in SAMPLERS)
        raise InputError(f'sampler must be "auto" or one of {names}, not {name!r}.')
    require_posterior(problem)
    if name == "auto":
        return _run_chosen(problem, settings)
    if reason := SAMPLERS[name].refusal(problem):
        general = "nuts" if problem.joint else "hmc"
        raise InputError(f'sampler="{name}" {reason}. Use sampler="auto" or "{general}".')
    require_room(problem, settings, name)
    return name, SAMPLERS[name].sample(problem, settings)


def _run_chosen(problem: Problem, settings: Settings) -> tuple[str, Draws]:
    name = choose(problem)
    require_room(problem, settings, name)
    if name != "tall":
        return name, SAMPLERS[name].sample(problem, settings)
    try:
        return name, tall.sample(problem, settings, only_if_sound=True)
    except tall.Unsound as unsound:
        purpose = f'"tall" does not suit this model, because {unsound.reason}, and "hmc"'
        problem.require_rows("Sampling").require_room(purpose)
    return "hmc", hmc.sample(problem, settings)
