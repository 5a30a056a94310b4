"""Which tuned model suits a problem."""

from bayes_linear.graphs.horseshoe import CollapsedHorseshoe, RowWiseHorseshoe
from bayes_linear.graphs.parameterisation import Parameterisation
from bayes_linear.graphs.whitened import Conditional, Reduced, RowWise
from bayes_linear.priors import ScalePrior
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.approximation import approximate


def for_sampling(problem: Problem) -> Parameterisation:
    at = approximate(problem)
    if problem.priors.horseshoe is not None:
        return (CollapsedHorseshoe if problem.reducible else RowWiseHorseshoe)(problem, at)
    if not problem.reducible:
        return RowWise(problem, at)
    # With this many rows σ is known to about 10%, too well for θ's spread to depend on it.
    settled = not isinstance(problem.sigma, ScalePrior) or problem.n >= 3 * problem.d + 50
    return (Reduced if settled else Conditional)(problem, at)
