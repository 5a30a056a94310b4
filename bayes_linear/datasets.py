"""Small real data sets. Their credits are in `data/README.md`."""

from pathlib import Path

import pandas as pd

from bayes_linear.errors import InputError

__all__ = ["NAMES", "load"]

NAMES = ("breast_cancer", "diabetes", "sleepstudy", "stackloss", "wells")


def load(name: str) -> pd.DataFrame:
    """A fresh copy of one of `NAMES`."""
    if name not in NAMES:
        raise InputError(f"There is no data set {name!r}. Choose from {', '.join(NAMES)}.")
    package = Path(__file__).parent
    # A wheel carries the folder inside the package; a checkout has it alongside.
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return pd.read_csv(folder / f"{name}.csv")
