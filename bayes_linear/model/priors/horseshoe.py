"""The request for a horseshoe prior.

It has no density of its own, since its scales depend on the rows. Building a model turns it into
the term of `terms/horseshoe.py`, which has the formulas.
"""

from dataclasses import dataclass

from bayes_linear.arguments import require_number
from bayes_linear.model.priors.base import Distribution


@dataclass(frozen=True)
class Horseshoe(Distribution):
    """Shrinks most slopes to nearly zero and leaves the few large ones alone.

    `expected_nonzero` is a guess at how many slopes matter; by default, 5 or half of them,
    whichever is fewer. The prior acts on standardised columns, so units do not matter.
    """

    expected_nonzero: float | None = None

    def __post_init__(self) -> None:
        if self.expected_nonzero is not None:
            guess = require_number("expected_nonzero", self.expected_nonzero, positive=True)
            object.__setattr__(self, "expected_nonzero", guess)

    def __str__(self) -> str:
        return "Horseshoe()" if self.expected_nonzero is None else super().__str__()
