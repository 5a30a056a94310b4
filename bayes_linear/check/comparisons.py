"""One row of the check's table, and the tolerance of a comparison that chance can upset."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_linear.errors import InputError

# The chance that sound draws fail any of a set of comparisons. A check has up to three such sets,
# and the manual promises that under 0.1% of sound fits fail.
_FALSE_ALARMS = 2e-4
# A standard error rests on an effective sample size, which is itself an estimate. For NUTS that
# runs about 5% high and varies by 8%, which gives the gaps heavier tails than a normal's.
_ALLOWANCE_FOR_ESS = 1.1


class Unavailable(InputError):
    """A comparison cannot be made for this fit. The message says why."""


class Comparison(NamedTuple):
    """The fields are the columns of `Check.table`. `gap` and `tolerance` are in the `unit`."""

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
    name: str, term: str, value: Any, reference: Any, *, gap: Any, tolerance: float, unit: str
) -> Comparison:
    """It passes if the gap, of either sign, is within the tolerance. A gap that is NaN fails."""
    size = abs(float(gap))
    status = "passed" if size <= tolerance else "failed"
    return Comparison(name, term, float(value), float(reference), size, tolerance, unit, status, "")


def compared_in_sds(
    name: str, terms: Sequence[str], values: Any, references: Any, sds: Any, tolerance: float
) -> list[Comparison]:
    """A row for each term, whose gap is in its posterior sds."""
    gaps = np.subtract(values, references) / sds
    return [
        compared(name, term, value, reference, gap=gap, tolerance=tolerance, unit="sd")
        for term, value, reference, gap in zip(terms, values, references, gaps, strict=True)
    ]


def unavailable(name: str, why: object) -> Comparison:
    """A row that neither passes nor fails."""
    return Comparison(name, "", np.nan, np.nan, np.nan, np.nan, "", "unavailable", str(why))


def chance_tolerance(comparisons: int) -> float:
    """The tolerance of each of so many comparisons, in Monte Carlo standard errors (MCSE).

    A sound gap is standard normal. By Bonferroni's inequality, each tail of each comparison may
    have an equal share of the false alarms. That gives 4.4 for 3 comparisons, and 5.5 for 300.
    """
    each_tail = _FALSE_ALARMS / 2 / comparisons
    return float(-_ALLOWANCE_FOR_ESS * special.ndtri(each_tail))
