"""The columns of η, for a family that has several.

A hurdle model has two outputs: the log mean of the sizes, and the log odds of a zero. An ordinal
model has its η, and one more output for each cutpoint.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


class Sizes(NamedTuple):
    """The sizes of an output's default priors."""

    centre: float  # of the intercept
    sd: float  # of the intercept
    reach: float  # the sd of the change that one sd of a column makes
    effect: float  # a large latent effect


@dataclass(frozen=True)
class Output:
    """One column of η, made of the `intercept`, the `slopes`, both or neither of a formula.

    The coefficients of an `auxiliary` output describe the response's distribution, and are not
    among the model's terms. A `threshold` is the name of a lone intercept that the first output is
    compared with; thresholds increase. A `nonlinear` output is a parameter of the user's curve.
    Only its prior says what its scale is.
    """

    prefix: str = ""  # of its coefficients' names
    side: str = ""  # the name of its formula, if that is not the model's own
    intercept: bool = True
    slopes: bool = True
    auxiliary: bool = False
    threshold: str = ""
    ratios: bool = False  # whether it is auxiliary, and yet its slopes are log ratios
    nuisance: bool = False  # whether its intercept says nothing alone, and is a row of no table
    nonlinear: bool = False
    defaults: Callable[[Any], Sizes] | None = None  # from the response, if not the family's own
