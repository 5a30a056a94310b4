"""The mode that `closed_form()` reports, by classical solvers and with nothing from PyMC."""

from bayes_linear.inference.modes.joint_mode import joint_mode
from bayes_linear.inference.modes.mode import Mode
from bayes_linear.inference.soundness.requirements import require_mode
from bayes_linear.model.problem import Problem, cached_per_problem


@cached_per_problem
def closed_form(problem: Problem) -> Mode:
    """The joint mode, or with latent terms the scales' mode with the effects integrated out."""
    require_mode(problem)
    if not problem.latent:
        return joint_mode(problem)
    # Mixed models need SciPy's sparse solvers, which other models should not wait to import.
    from bayes_linear.inference.mixed.marginal_mode import marginal_mode

    return marginal_mode(problem)
