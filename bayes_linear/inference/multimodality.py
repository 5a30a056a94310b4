"""The separate modes of a posterior, between which a sampler may never travel."""

from bayes_linear.inference.modes.multistart import LocalMode, separate_modes_without_effects
from bayes_linear.model.problem import Problem


def separate_modes(problem: Problem) -> list[LocalMode]:
    """The heaviest first. It is empty where there is no reason to look for a second."""
    if not problem.latent:
        return separate_modes_without_effects(problem)
    # Mixed models need SciPy's sparse solvers, which other models should not wait to import.
    from bayes_linear.inference.mixed.other_modes import separate_modes_with_effects

    return separate_modes_with_effects(problem)
