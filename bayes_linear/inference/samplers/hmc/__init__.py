"""Hamiltonian Monte Carlo for any likelihood, with or without latent terms. Nothing is compiled.

The closed forms give coordinates in which the posterior is nearly a standard normal. There a
trajectory of one or a few steps gives a nearly independent draw, so none of NUTS's search for the
right length is needed, and many chains can move in step as the rows of one array.

    density.py        what the sampler asks of a posterior
    whitened.py       that posterior where there are no latent terms; `likelihood.py` reads its rows
    standardised.py   and where there are; `passes.py` reads its rows
    scales.py         the coordinates of the scales, in both
    moves.py          the trajectories and their Metropolis tests
    mass_matrix.py    what is learnt of the shape while tuning
    run.py            tuning, and keeping the draws
"""

from contextlib import ExitStack

from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.problem import Problem

DESCRIPTION = "Hamiltonian Monte Carlo on a whitened posterior"


def refusal(problem: Problem) -> str | None:
    return "does not serve a horseshoe" if problem.joint else None


def sample(problem: Problem, settings: Settings) -> Draws:
    from bayes_linear.inference.samplers.hmc.run import Run  # which imports SciPy's sparse arrays

    with ExitStack() as resources:
        run = Run(problem, settings, resources)
        run.tune()
        return run.draw()
