"""The columns of η, for a family that has several."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Output:
    """One column of η, made of the `intercept`, the `slopes`, both or neither of a formula.

    The coefficients of an `auxiliary` output describe the response's distribution, and are not
    among the model's terms. A `threshold` is the name of a lone intercept that the first output is
    compared with; thresholds increase.
    """

    prefix: str = ""  # of its coefficients' names
    side: str = ""  # the name of its formula, if that is not the model's own
    intercept: bool = True
    slopes: bool = True
    auxiliary: bool = False
    threshold: str = ""
    # From the response to the default priors, if the family's own do not serve: the intercept's
    # centre and sd, and the sd of the change that one sd of a column makes.
    defaults: Callable[[Any], tuple[float, float, float]] | None = None
