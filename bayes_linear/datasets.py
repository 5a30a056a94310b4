"""Small real data sets. Their credits are in `data/README.md`."""

from pathlib import Path

import pandas as pd

from bayes_linear.errors import InputError

__all__ = ["NAMES", "load"]

NAMES = ("breast_cancer", "diabetes", "sleepstudy", "stackloss", "wells")


def load(name: str) -> pd.DataFrame:
    """A fresh copy of a small real data set, as a pandas frame.

    Args:
        name: One of these, which `bl.datasets.NAMES` lists.
            "breast_cancer"  The `diagnosis` of 699 biopsies, with nine scores. 16 lack one.
            "diabetes"       The disease's progress in 442 patients, `target`, with ten predictors.
            "sleepstudy"     The `Reaction` time of each `Subject` of 18, over ten `Days`.
            "stackloss"      A chemical plant's `stack_loss` in 21 runs, with three predictors.
            "wells"          Whether 3,020 households chose to `switch` from an unsafe well.

    Example:
        >>> bl.datasets.load("sleepstudy").head(2)
           Reaction  Days  Subject
        0  249.5600     0      308
        1  258.7047     1      308
    """
    if name not in NAMES:
        raise InputError(f"There is no data set {name!r}. Choose from {', '.join(NAMES)}.")
    package = Path(__file__).parent
    # A wheel carries the folder inside the package; a checkout has it alongside.
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return pd.read_csv(folder / f"{name}.csv")
