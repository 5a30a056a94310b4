"""Metropolis-Hastings for tall tables, whose posterior is nearly Gaussian. Both its ways are exact.

On a few rows, where the family can bound its third derivative and that pays:

    few_rows.py      proposals from the Gaussian at the mode, and the chain
    remainders.py    what that Gaussian misses of each row, and a bound on it
    subsampling.py   a Metropolis test that reads only a random few of those remainders

Otherwise on every row:

    gaussian.py      a Gaussian fitted to the posterior
    every_row.py     independent proposals from it, thousands of which are weighed in one pass
"""

from bayes_linear.errors import InputError
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inference.samplers.tall import every_row, few_rows, gaussian
from bayes_linear.inference.samplers.tall.remainders import (
    BoundsThirdDerivative,
    Split,
    typical_leverage,
)
from bayes_linear.model.problem import Problem, narrowed
from bayes_linear.model.properties import is_least_squares
from bayes_linear.runtime import progress

DESCRIPTION = "a Metropolis sampler for tall tables"

# These are rules of thumb about time and mixing. The draws are exact whichever way they go.
_DEARER = 15  # times, to read a row by itself than in a product of matrices
# A row's leverage is the posterior sd of its η. Where that is typically above the first, the few
# rows' bounds are too loose to pay. Above the second the posterior is skewed whatever is read.
_MOST_LEVERAGE_FOR_FEW, _MOST_LEVERAGE = 0.4, 0.5
_MOST_HEAVY_SHARE = 1 / 5  # of the rows, that are read at every step
_MOST_HEAVY_NUMBERS = 20_000_000  # in those rows, 160 MB
_MOST_READ_SHARE = 1 / 3  # of the rows, for one test


class Unsound(InputError):
    """The posterior is too far from Gaussian for this sampler to be trusted or to pay."""

    def __init__(self, reason: str = "its posterior is far from Gaussian") -> None:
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
    """With `only_if_sound`, raise `Unsound` in place of a run that "hmc" would do better."""
    problem = narrowed(problem, 'sampler="tall"')
    if not _can_read_few_rows(problem):
        return _on_every_row(problem, settings, only_if_sound=only_if_sound)
    if only_if_sound and typical_leverage(problem) > _MOST_LEVERAGE:
        raise Unsound("it has too few events for its number of terms")
    split = Split.of(problem)
    if split.rows_per_test * _DEARER > problem.moments.count:
        try:
            return _on_every_row(problem, settings, only_if_sound=True)
        except Unsound:
            pass  # the other way can follow a long tail, such as a rare category has
    return _on_few_rows(problem, split, settings, only_if_sound=only_if_sound)


def _can_read_few_rows(problem: Problem) -> bool:
    """The bound is on the remainders in η alone, about a mode that is free to be anywhere."""
    bounded = isinstance(problem.family, BoundsThirdDerivative)
    return bounded and not problem.inferred_parameters and not problem.priors.bounds


def _on_every_row(problem: Problem, settings: Settings, *, only_if_sound: bool) -> Draws:
    with progress.waiting("Fitting the proposal"):
        fitted = gaussian.fit(problem)
        if fitted is None or (only_if_sound and gaussian.has_long_tail(fitted)):
            raise Unsound
    draws = every_row.sample(fitted, settings, only_if_sound=only_if_sound)
    if draws is None:
        raise Unsound
    return draws


def _on_few_rows(
    problem: Problem, split: Split, settings: Settings, *, only_if_sound: bool
) -> Draws:
    heavy, rows = len(split.heavy), problem.moments.count
    too_many = heavy * problem.d > _MOST_HEAVY_NUMBERS
    if too_many or (only_if_sound and heavy > _MOST_HEAVY_SHARE * rows):
        raise Unsound(f"{heavy:,} of its rows have high leverage")
    reads_too_many = split.rows_per_test > _MOST_READ_SHARE * rows
    if only_if_sound and (reads_too_many or typical_leverage(problem) > _MOST_LEVERAGE_FOR_FEW):
        raise Unsound
    draws = few_rows.sample(problem, split, settings, only_if_sound=only_if_sound)
    if draws is None:
        raise Unsound
    return draws
