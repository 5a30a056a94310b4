"""Five rows whose least-squares slope is 0.6, and the numbers that a model makes of a table."""

import json

import numpy as np
import pandas as pd

import bayes_linear as bl
from bayes_linear.design.design import Design
from bayes_linear.design.prepare import prepare
from tests.cases import FLAT

D = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})


def slope(data, **options):
    return bl.linear("y ~ x", data, **FLAT, **options).closed_form().coef["x"]


def design(formula, data, **options):
    """The design, as it comes back from a saved fit."""
    found, _ = prepare(formula, data, binary=False, **options)
    return Design.from_dict(json.loads(json.dumps(found.to_dict())))


def encoded(design, data):
    """The design's columns for new rows, less the intercept."""
    return np.concatenate([rows.X for rows in design.predictors(data)])[:, 1:].tolist()
