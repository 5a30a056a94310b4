"""One line of the check's table."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

FALSE_ALARMS = 2e-4  # the chance that sound draws fail any comparison; 0.1% is promised
# An ESS is itself an estimate. For NUTS it runs about 5% high and varies by 8%, which gives the
# gaps heavier tails than a normal's.
_ESS_DOUBT = 1.1


class Comparison(NamedTuple):
    comparison: str
    term: str
    value: float
    reference: float
    gap: float
    tolerance: float
    unit: str
    status: str
    note: str


def compared(
    name: str, term: str, values: Any, gap: Any, tolerance: float, unit: str
) -> Comparison:
    """`values` are ours and the reference. A gap that is not a number fails."""
    status, (value, reference) = "passed" if abs(gap) <= tolerance else "failed", map(float, values)
    return Comparison(name, term, value, reference, abs(float(gap)), tolerance, unit, status, "")


def unavailable(name: str, why: object) -> Comparison:
    return Comparison(name, "", np.nan, np.nan, np.nan, np.nan, "", "unavailable", str(why))


def chance_tolerance(comparisons: int) -> float:
    """In standard errors, for each of so many."""
    return float(-_ESS_DOUBT * special.ndtri(FALSE_ALARMS / 2 / comparisons))
