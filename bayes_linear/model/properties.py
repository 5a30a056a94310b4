"""The mathematical properties of a problem by which an algorithm is chosen."""

from typing import Protocol, runtime_checkable

from bayes_linear.inputs.design.design import Design
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.problem import Problem


@runtime_checkable
class IsWorking(Protocol):
    """A family whose likelihood is not believed, and that estimates one thing of the response."""

    @property
    def estimand(self) -> str:
        """That thing, as in "0.9 quantile". It takes the place of the mean."""

    @property
    def share_below(self) -> float:
        """Of the responses, that lie below it."""

    @property
    def power(self) -> float:
        """To which the likelihood is raised, so that its spread is roughly right."""


def is_corrected(design: Design, family: Family) -> bool:
    """Whether the likelihood is only a working one, so that the draws' spread must be replaced."""
    return design.spec.survey is not None or isinstance(family, IsWorking)


@runtime_checkable
class MayBeKinked(Protocol):
    """A family whose noise is not added to η itself, and may yet have a corner."""

    @property
    def kinked(self) -> bool: ...


def is_least_squares(problem: Problem) -> bool:
    """Whether the rows enter the likelihood only through sums of squares that can be formed.

    That needs Gaussian noise, and few enough columns for a d × d matrix.
    """
    noise = additive_noise(problem.family)
    return noise is not None and noise.quadratic and not problem.wide


def has_normal_priors(problem: Problem) -> bool:
    """Whether every coefficient's prior is normal or flat."""
    return not problem.joint and problem.priors.gaussian


def is_log_concave(problem: Problem) -> bool:
    """Whether the log posterior is concave in the coefficients, so that it has one mode in them."""
    return problem.family.convex and all(prior.convex for prior in problem.priors.each)


def is_nonlinear(problem: Problem) -> bool:
    """Whether the mean is a curve of the user's, which may bend, level off or end anywhere."""
    return any(output.nonlinear for output in problem.family.outputs)


def has_kinked_likelihood(problem: Problem) -> bool:
    """Whether each row's log likelihood has a corner at its mean, as under Laplace noise."""
    if isinstance(problem.family, MayBeKinked):
        return problem.family.kinked
    noise = additive_noise(problem.family)
    return noise is not None and noise.kinked


def tilt_of(problem: Problem) -> float:
    """t, where the loss at that corner is |e| + t·e; otherwise 0."""
    noise = additive_noise(problem.family)
    return noise.tilt if noise else 0.0


def is_kinked(problem: Problem) -> bool:
    """Whether the log posterior has corners, from the likelihood or from a prior."""
    return has_kinked_likelihood(problem) or bool(problem.priors.kink.any())
