"""Metropolis-Hastings for many rows, whose posterior is nearly Gaussian.

It reads few rows a draw where the family lets it and that pays, and otherwise weighs all its
proposals on every row at once.
"""

from bayes_linear.errors import InputError
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers import independence, rotation
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inference.samplers.subsampling import (
    BoundsThirdDerivative,
    Split,
    typical_leverage,
)
from bayes_linear.model.problem import Problem, narrowed
from bayes_linear.model.properties import is_least_squares
from bayes_linear.runtime import progress

DESCRIPTION = "a Metropolis sampler for tall tables"
_MOST_HEAVY_CELLS = 20_000_000
_DEARER = 15  # times, to read a row by itself than in a product of matrices
_NOT_GAUSSIAN = "its posterior is far from Gaussian"


class Unsound(InputError):
    """The posterior is too far from Gaussian for this sampler to be trusted or to pay."""

    def __init__(self, reason: str) -> None:
        super().__init__(f'sampler="tall" does not suit this model: {reason}. Use "hmc" or "auto".')
        self.reason = reason


def refusal(problem: Problem) -> str | None:
    if problem.latent or problem.joint:
        return "does not serve group-level terms, smooths, series or a horseshoe"
    if is_least_squares(problem):
        return (
            "is for logistic and other models that read their rows. With Gaussian noise the cost "
            "already does not depend on the number of rows"
        )
    return None


def sample(problem: Problem, settings: Settings, *, only_if_sound: bool = False) -> Draws:
    """With `only_if_sound`, raise `Unsound` in place of a run that NUTS would do better."""
    problem, count = narrowed(problem, 'sampler="tall"'), problem.moments.count
    if (
        not isinstance(problem.family, BoundsThirdDerivative)
        or problem.inferred_parameters
        or problem.priors.bounds
    ):
        draws = _on_every_row(problem, settings, only_if_sound)
    elif only_if_sound and typical_leverage(problem) > 0.5:
        raise Unsound("it has too few events for its number of terms")
    else:
        split = Split.of(problem)
        dear = split.rows_per_test * _DEARER > count
        draws = _on_every_row(problem, settings, True) if dear else None
        draws = draws or _on_few_rows(problem, split, settings, only_if_sound)
    if draws is None:
        raise Unsound(_NOT_GAUSSIAN)
    return draws


def _on_every_row(problem: Problem, settings: Settings, only_if_sound: bool) -> Draws | None:
    with progress.waiting("Fitting the proposal"):
        near = independence.nearest(problem)
        if near is None or (only_if_sound and independence.has_long_tail(near)):
            return None
    return independence.sample(near, settings, only_if_sound=only_if_sound)


def _on_few_rows(
    problem: Problem, split: Split, settings: Settings, only_if_sound: bool
) -> Draws | None:
    heavy, count = len(split.heavy), problem.moments.count
    if heavy * problem.d > _MOST_HEAVY_CELLS or (only_if_sound and heavy > count / 5):
        raise Unsound(f"{heavy:,} of its rows have high leverage")
    if only_if_sound and (split.rows_per_test > count / 3 or typical_leverage(problem) > 0.4):
        return None
    return rotation.sample(problem, split, settings, only_if_sound=only_if_sound)
