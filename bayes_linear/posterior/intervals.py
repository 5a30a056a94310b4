"""Central posterior intervals, and the table of a mean, an sd and an interval."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError


def tails(interval: object) -> list[float]:
    """The probabilities at the two ends of a central interval: 0.05 and 0.95 for 0.9."""
    mass = require_number("interval", interval)
    if not 0 < mass < 1:
        raise InputError(f"interval is a probability between 0 and 1, such as 0.9, not {interval}.")
    return [(1 - mass) / 2, (1 + mass) / 2]


def describe(values: Array, index: Any, interval: float) -> pd.DataFrame:
    """`mean`, `sd`, `lower` and `upper` for each row of `values`, which is (quantity, draw)."""
    lower, upper = np.quantile(values, tails(interval), axis=1)
    sd = values.std(axis=1, ddof=1) if values.shape[1] > 1 else np.nan
    columns = {"mean": values.mean(axis=1), "sd": sd, "lower": lower, "upper": upper}
    return pd.DataFrame(columns, index)
