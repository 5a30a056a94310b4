"""Small tables and models that several test files share."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

import bayes_linear as bl

D = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
FLAT = {"prior": bl.Flat(), "intercept": bl.Flat(), "sigma": bl.Flat()}
FLAT_COEFFICIENTS = {"prior": bl.Flat(), "intercept": bl.Flat()}
RESPONSES = {
    "diabetes": "target",
    "stackloss": "stack_loss",
    "breast_cancer": "diagnosis",
    "wells": "switch",
}


@dataclass(frozen=True)
class ElasticNet(bl.Prior):
    l1: float
    l2: float

    def rho(self, beta, xp):
        return self.l1 * xp.abs(beta) + self.l2 * beta**2 / 2


@cache
def dataset(name):
    return bl.datasets.load(name).dropna()


def arrays(name):
    """X and y as floats."""
    frame, response = dataset(name), RESPONSES[name]
    y = frame[response] == "malignant" if name == "breast_cancer" else frame[response]
    return frame.drop(columns=response).to_numpy(float), y.to_numpy(float)


def model_of(name, **options):
    make = bl.logistic if name in ("breast_cancer", "wells") else bl.linear
    return make(f"{RESPONSES[name]} ~ .", dataset(name), **options)


def wide(n=30, d=60):
    """More columns than rows, and three of them matter."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    return X, X[:, :3].sum(axis=1) + rng.standard_normal(n)
