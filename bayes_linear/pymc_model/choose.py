"""Which parameterisation suits a problem."""

from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.pymc_model import horseshoe
from bayes_linear.pymc_model.parameterisation import Parameterisation
from bayes_linear.pymc_model.whitened import GivenSigma, Reduced, WhitenedRows


def for_sampling(problem: Problem) -> Parameterisation:
    if problem.latent:
        from bayes_linear.pymc_model import latent

        return (latent.HorseshoeWithEffects if problem.joint else latent.WhitenedWithEffects)(
            problem
        )
    at = approximate(problem)
    if problem.joint:
        return (
            horseshoe.HorseshoeCollapsed if is_least_squares(problem) else horseshoe.HorseshoeRows
        )(problem, at)
    if not is_least_squares(problem):
        return WhitenedRows(problem, at)
    # With this many rows σ is known to about 10%, too well for θ's spread to depend on it.
    settled = (
        problem.priors.bounds or not problem.inferred_parameters or problem.n >= 3 * problem.d + 50
    )
    return (Reduced if settled else GivenSigma)(problem, at)
