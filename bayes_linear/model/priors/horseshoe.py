"""The request for a horseshoe prior.

It has no density of its own, since its scales depend on the rows. Building a model turns it into
the term of `terms/horseshoe.py`, which has the formulas.
"""

from dataclasses import dataclass

from bayes_linear.arguments import require_number
from bayes_linear.model.priors.base import Distribution


@dataclass(frozen=True)
class Horseshoe(Distribution):
    """A prior for all slopes together, when few of many matter.

    It shrinks most to nearly zero and leaves the large ones alone. It acts on standardised columns,
    so units do not matter. It has no mode, so the model must be sampled.

    Args:
        expected_nonzero: A guess at how many slopes matter. By default it is 5 or half of them,
            whichever is fewer.

    Example:
        >>> diabetes = bl.datasets.load("diabetes")
        >>> model = bl.linear("target ~ .", diabetes, prior=bl.Horseshoe(expected_nonzero=3))
    """

    expected_nonzero: float | None = None

    def __post_init__(self) -> None:
        if self.expected_nonzero is not None:
            guess = require_number("expected_nonzero", self.expected_nonzero, positive=True)
            object.__setattr__(self, "expected_nonzero", guess)

    def __str__(self) -> str:
        return "Horseshoe()" if self.expected_nonzero is None else super().__str__()
