"""The closed form, held against the textbook model's mode. This catches a fault in a solver.

`closed_form()` comes from the package's own algebra, and `find_map()` from `pm.find_MAP` on PyMC's
density. Both are exact but for rounding, so they must agree to a tiny part of a posterior sd. A
ridge penalty that is 1% off fails, as does a Jacobian that does not belong in a mode.

Under Gaussian noise both read the rows' QR triangle. So `stationarity.py` also takes PyMC's
gradient from the raw rows. With latent terms the comparisons are those of `latent_modes.py`.
"""

from collections.abc import Iterator

import numpy as np

from bayes_linear.check.comparisons import Comparison, compared, compared_in_sds, unavailable
from bayes_linear.check.latent_modes import check_latent_modes
from bayes_linear.check.stationarity import steepest_slope
from bayes_linear.errors import InputError
from bayes_linear.inference.closed_form import closed_form
from bayes_linear.inference.modes.approximation import Approximation, approximate
from bayes_linear.inference.modes.mode import Mode, rounding_error, whitening_at
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_kinked
from bayes_linear.pymc_model.find_map import find_map
from bayes_linear.pymc_model.objective import WhitenedDensity, mode_rows

MAP = "find_MAP against the closed form"
ROWS = "gradient on the raw rows"

# In posterior sds. Both searches stop within about 1e-9, which leaves a factor of a thousand. It is
# widened where the columns are so ill-conditioned that rounding alone can move a mode further.
_TOLERANCE = 1e-6
# In nats. `find_map()` rounds the corners of a density off, at a cost of up to 1e-4.
_TOLERANCE_AT_CORNERS = 1e-3


def check_modes(problem: Problem) -> Iterator[Comparison]:
    try:
        mode = closed_form(problem)
        if problem.latent:
            gaussian = approximate(problem.without_latent)
        else:
            gaussian = whitening_at(problem, mode)
    except InputError as why:
        yield unavailable(MAP, why)
        return
    tolerance = max(_TOLERANCE, rounding_error(problem, gaussian))

    try:
        by_pymc = find_map(problem)
        if not (by_pymc.converged and mode.converged):
            name = "both solvers converged"
            yield compared(
                name, "", by_pymc.converged, mode.converged, gap=1, tolerance=0.5, unit=""
            )
        if problem.latent:
            yield from check_latent_modes(problem, mode, by_pymc, tolerance)
        elif is_kinked(problem):
            yield _heights(problem, by_pymc, gaussian)
        else:
            yield from _positions(problem, mode, by_pymc, gaussian, tolerance)
    except InputError as why:
        yield unavailable(MAP, why)

    if problem.latent:
        return
    try:
        # In units of posterior sds, a gradient is about the distance to the mode.
        slope = steepest_slope(problem, gaussian)
        yield compared(ROWS, "", slope, 0, gap=slope, tolerance=tolerance, unit="1/sd")
    except InputError as why:
        yield unavailable(ROWS, why)


def _positions(
    problem: Problem, mode: Mode, by_pymc: Mode, gaussian: Approximation, tolerance: float
) -> list[Comparison]:
    """Each coefficient, and each of the family's parameters that has a mode."""
    parameters = problem.optimised_parameters
    values = [*by_pymc.beta, *(by_pymc.scales[name] for name in parameters)]
    references = [*mode.beta, *(mode.scales[name] for name in parameters)]
    # A spread is the sd of a parameter's logarithm.
    parameter_sds = [mode.scales[name] * gaussian.spreads[name] for name in parameters]
    sds = [*gaussian.beta_sd(problem.centring), *parameter_sds]
    return compared_in_sds(MAP, [*problem.names, *parameters], values, references, sds, tolerance)


def _heights(problem: Problem, by_pymc: Mode, at_closed_form: Approximation) -> Comparison:
    """PyMC's log density at each answer, since a mode on a corner need not be unique.

    For example, any point between the two middle values of a sample is a median.
    """
    rows = mode_rows(problem)
    origin = np.zeros(len(problem.optimised_parameters) + problem.d)
    value, _ = WhitenedDensity(problem, whitening_at(problem, by_pymc), rows)(origin)
    reference, _ = WhitenedDensity(problem, at_closed_form, rows)(origin)
    gap = value - reference
    return compared(
        MAP, "log density", value, reference, gap=gap, tolerance=_TOLERANCE_AT_CORNERS, unit="nats"
    )
