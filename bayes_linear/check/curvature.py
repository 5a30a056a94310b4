"""The rows' weights in Laplace's method, held against the curvature of PyMC's distribution.

The determinant has a weight W for each row, which the family supplies. The closed form and
`marginal.py` both take it from there, so they would agree on a wrong one. With ℓ a row's log
likelihood and η its linear predictor, W is one of

    the curvature, −d²ℓ/dη², for a family that has `HasCurvature`;
    Fisher's information, which is the mean of that over responses drawn from the model.

PyMC's curvature is a central difference of its score, dℓ/dη. It is taken at the observed responses
in the first case, and at simulated ones in the second. Either way W less that curvature must
average to 0 over the rows, within its Monte Carlo standard error (MCSE).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.comparisons import Comparison, chance_tolerance, compared
from bayes_linear.check.marginal import TextbookMarginal
from bayes_linear.model.evaluation import Evaluation, HasCurvature
from bayes_linear.model.families.base import of_output
from bayes_linear.model.properties import is_least_squares

CURVATURE = "rows' information against PyMC's curvature"

# Where the curvature varies by as much as its mean, so many rows give an MCSE of 0.7%.
_ROWS = 20_000
# Under Gaussian noise it does not depend on the response, so a few rows are enough.
_GAUSSIAN_ROWS = 100
# Of the difference, in units of η's standard error from one row, 1/√information. Its truncation
# error is then about 1e-8.
_STEP = 1e-4
# Where η has units of its own, a row's information counts as at least this share of the mean.
_LEAST_SHARE_OF_INFORMATION = 1e-6
# Relative to the mean information. It leaves room for the error of the difference where chance
# makes none.
_LEAST_MCSE = 1e-4


def check_curvature(marginal: TextbookMarginal) -> Iterator[Comparison]:
    """A row for each output of η that has a latent term."""
    problem = marginal.problem
    evaluation = _on_random_rows(marginal)
    labels = {term.output: term.prefix.strip(": ") for term in problem.latent}
    tolerance = chance_tolerance(len(labels))
    for output, label in labels.items():
        weights = of_output(problem.family, evaluation.curvature(), output, axes=2)
        information = of_output(problem.family, evaluation.information(), output, axes=2)
        by_pymc = _pymc_curvature(marginal, evaluation, output, information)

        misses = (weights - by_pymc) / information.mean()
        mcse = np.hypot(misses.std() / np.sqrt(len(misses)), _LEAST_MCSE)
        yield compared(
            CURVATURE,
            label,
            weights.mean(),
            by_pymc.mean(),
            gap=misses.mean() / mcse,
            tolerance=tolerance,
            unit="MCSE",
        )


def _on_random_rows(marginal: TextbookMarginal) -> Evaluation:
    """With simulated responses, if W is Fisher's information."""
    rng = np.random.default_rng(0)
    if is_least_squares(marginal.problem):
        places = np.unique(rng.integers(len(marginal.rows), size=_GAUSSIAN_ROWS))
    else:
        places = rng.integers(len(marginal.rows), size=_ROWS)
    evaluation = marginal.evaluation(marginal.rows[places])
    if isinstance(marginal.problem.family, HasCurvature):
        return evaluation
    return replace(evaluation, rows=replace(evaluation.rows, y=evaluation.draw(rng)))


def _pymc_curvature(
    marginal: TextbookMarginal, evaluation: Evaluation, output: int, information: Array
) -> Array:
    """−d²ℓ/dη² in one output, (n,). Like the `information`, it is times each row's weight."""
    family, rows = marginal.problem.family, evaluation.rows
    unweighted = information / rows.weights
    # A row with next to no information must not get a long step. On a link's scale, 1 is long.
    has_units = family.mean_is_eta or family.outputs[output].nonlinear
    least = _LEAST_SHARE_OF_INFORMATION * unweighted.mean() if has_units else 1
    h = _STEP / np.sqrt(unweighted + least)

    def score(step: Array) -> Array:
        eta = evaluation.moved(step, output).eta
        likelihood = marginal.density.likelihood_at(eta, evaluation.scales, rows)
        return of_output(family, likelihood.score, output)

    return (score(-h) - score(h)) / (2 * h)
