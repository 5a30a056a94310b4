"""A few rows that stand in for all the training rows, under Gaussian noise.

Let R be the triangle of the QR decomposition of [X, y], with the rows weighted and y less any
offset. Its rows have the same sum of squared residuals as the real ones, for every β. With n
observations and the noise sd σ, the log likelihood is

    −squares/(2σ²) − n·log(√(2π)·σ).

So each observation beyond R's rows adds what a row of zeros does. One such row is weighted by their
number, which is negative if R has more rows than there are observations.
"""

import numpy as np
import pandas as pd

from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.problem import Problem


def triangle_rows(problem: Problem) -> Block:
    """Where rows have known standard errors, their log likelihood lacks the constant −Σ log se."""
    assert problem.triangle is not None
    R = np.vstack([problem.triangle, np.zeros(problem.d + 1)])
    ones = np.ones(len(R))
    weights = np.append(ones[:-1], problem.n - len(problem.triangle))
    known = dict.fromkeys(problem.family.support.known, ones)
    return Block(R[:, :-1], R[:, -1], weights, np.zeros(len(R)), pd.RangeIndex(len(R)), known)
