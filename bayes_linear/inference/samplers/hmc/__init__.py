"""Hamiltonian Monte Carlo for latent terms under any likelihood. Nothing is compiled."""

from contextlib import ExitStack

from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.problem import Problem

DESCRIPTION = "Hamiltonian Monte Carlo on standardised effects"


def refusal(problem: Problem) -> str | None:
    if problem.latent and not problem.joint:
        return None
    return "is for group-level terms, smooths and series, without a horseshoe"


def suits(problem: Problem) -> bool:
    return True


def sample(problem: Problem, settings: Settings) -> Draws:
    from bayes_linear.inference.samplers.hmc.run import Run

    with ExitStack() as owned:
        run = Run(problem, settings, owned)
        run.tune()
        return run.draw()
