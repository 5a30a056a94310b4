"""What every route to a mode gives."""

from dataclasses import dataclass

from bayes_linear.arrays import Array
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Problem, Scales


@dataclass(frozen=True, eq=False)
class Mode:
    """The last three fields are for a problem with group-level terms."""

    beta: Array
    scales: Scales  # all the family's parameters: free, held and known
    converged: bool
    method: str
    effects: tuple[Array, ...] = ()
    psi: Array | None = None  # as `Coordinates` has it, with the free parameters
    log_density: float | None = None  # with the effects integrated out


def scale_values(problem: Problem, mode: Mode) -> dict[str, float]:
    """By `problem.scale_names`."""
    found = dict(mode.scales)
    if mode.psi is not None:
        found |= Coordinates(problem, problem.free).report(mode.psi)
    return {name: float(found[name]) for name in problem.scale_names}
