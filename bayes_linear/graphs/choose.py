"""Which parameterisation suits a problem."""

from bayes_linear.graphs import horseshoe
from bayes_linear.graphs.parameterisation import Parameterisation
from bayes_linear.graphs.whitened import Conditional, Reduced, RowWise
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.approximation import approximate


def for_sampling(problem: Problem) -> Parameterisation:
    if problem.groups:
        from bayes_linear.graphs import grouped

        return (grouped.Whitened if problem.independent else grouped.Horseshoe)(problem)
    at = approximate(problem)
    if not problem.independent:
        return (horseshoe.Collapsed if problem.reducible else horseshoe.RowWise)(problem, at)
    if not problem.reducible:
        return RowWise(problem, at)
    # With this many rows σ is known to about 10%, too well for θ's spread to depend on it.
    settled = problem.priors.bounds or not problem.inferred or problem.n >= 3 * problem.d + 50
    return (Reduced if settled else Conditional)(problem, at)
