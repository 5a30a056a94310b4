"""Correct digits of least squares on NIST's reference sets: python -m benchmarks.nist FOLDER.

The folder holds a CSV for each set and `certified.json`.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_linear as bl
from bayes_linear.arrays import Array


def problems(folder: Path) -> Iterator[tuple[str, Array, Array, bool, Array]]:
    """For each set: its name, X without the ones, y, whether it has an intercept, and the truth."""
    for name, case in json.loads((folder / "certified.json").read_text()).items():
        frame = pd.read_csv(folder / case["data"], dtype=float)
        X = frame.drop(columns="y").to_numpy()
        if X.shape[1] == 1:
            X = X ** np.arange(1, case["degree"] + 1)
        yield name, X, frame["y"].to_numpy(), case["intercept"], np.array(case["estimates"], float)


def digits(found: Array, certified: Array) -> float:
    """Of the worst coefficient. The certified values have 15."""
    return -np.log10(max(np.abs(found / certified - 1).max(), 1e-15))


def ours(X: Array, y: Array, intercept: bool) -> Array:
    model = bl.linear(X, y, prior=bl.Flat(), intercept=bl.Flat() if intercept else False, sigma=1)
    return model.closed_form().coef.to_numpy()


def main(folder: Path) -> None:
    import warnings

    import statsmodels.api as sm
    from sklearn.linear_model import LinearRegression

    warnings.simplefilter("ignore")  # the peers warn of the conditioning that is being tested
    print("| Set | bayes_linear | NumPy | statsmodels | scikit-learn |\n|---|---|---|---|---|")
    for name, X, y, intercept, certified in problems(folder):
        full = np.column_stack([np.ones(len(y)), X]) if intercept else X
        fitted = LinearRegression(fit_intercept=intercept).fit(X, y)
        answers = [
            ours(X, y, intercept),
            np.linalg.lstsq(full, y)[0],
            sm.OLS(y, full).fit(method="qr").params,
            np.append(fitted.intercept_, fitted.coef_)[not intercept :],
        ]
        print(f"| {name} |", *(f"{max(digits(a, certified), 0):.1f} |" for a in answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
