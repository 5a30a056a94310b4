"""Five rows whose least-squares slope is 0.6, and the numbers that a model makes of a table."""

import json

import numpy as np
import pandas as pd

import bayes_linear as bl
from bayes_linear.inputs.design.new_rows import new_rows
from bayes_linear.inputs.design.prepare import prepare
from bayes_linear.inputs.support import REAL
from bayes_linear.storage.design import design_from, design_record
from tests.cases import FLAT

D = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})


def slope(data, **options):
    return bl.linear("y ~ x", data, **FLAT, **options).closed_form().coef["x"]


def design(formula, data, **options):
    """The design, as it comes back from a saved fit."""
    found, _ = prepare(formula, data, **options)
    return design_from(json.loads(json.dumps(design_record(found))), REAL)


def encoded(design, data):
    """The design's columns for new rows, less the intercept."""
    return np.concatenate([rows.block.X for rows in new_rows(design, data, {})])[:, 1:].tolist()
