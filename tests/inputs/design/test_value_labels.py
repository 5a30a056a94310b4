"""A column with value labels gives its codes wherever the model needs numbers."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import bayes_linear as bl
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.prepare import prepare

RNG = np.random.default_rng(0)
CODES = pd.DataFrame(
    {
        "grade": RNG.integers(1, 6, 60),
        "died": RNG.integers(0, 2, 60),
        "smokes": RNG.integers(1, 3, 60),
        "y": RNG.exponential(size=60),
    }
)
LABELS = {
    "grade": dict(enumerate(["Poor", "Fair", "Good", "Very good", "Excellent"], 1)),
    "died": {0: "Living", 1: "Dead"},
    "smokes": {1: "Yes", 2: "No"},
}


@pytest.fixture
def path(tmp_path):
    pyreadstat.write_sav(CODES, tmp_path / "d.sav", variable_value_labels=LABELS)
    return tmp_path / "d.sav"


def block(model):
    return model._problem.rows.reduce(lambda rows: rows, None)


@pytest.mark.parametrize(
    ("build", "formula", "options"),
    [
        (bl.linear, "y ~ I(grade)", {}),
        (bl.linear, "y ~ log(grade) + I(smokes == 1)", {}),
        (bl.linear, "y ~ C(grade) + I(grade > 2):I(died)", {}),
        (bl.linear, "y ~ s(grade, k=3)", {}),
        (bl.linear, "grade ~ y", {}),
        (bl.linear, "y ~ 1", {"weights": "grade"}),
        (bl.logistic, "I(smokes == 1) ~ y", {}),
        (bl.survival, "y ~ I(grade)", {"event": "died"}),
        (bl.survival, "y ~ I(grade)", {"event": "smokes == 2"}),
    ],
)
def test_the_model_is_that_of_the_codes(build, formula, options, path):
    ours, theirs = (block(build(formula, data, **options)) for data in (path, CODES))
    for part in ("X", "y", "weights", "known"):
        np.testing.assert_equal(getattr(ours, part), getattr(theirs, part))


def test_a_condition_on_a_label_leaves_the_column_labels(path):
    design, _ = prepare("y ~ smokes + I(smokes == 'Yes'):I(grade)", path)
    assert design.levels["smokes"] == ("Yes", "No")


def test_labels_do_not_silently_become_a_slope(path):
    with pytest.raises(InputError, match=r"write C\(grade\) .* or I\(grade\)"):
        prepare("y ~ grade + I(grade > 2):died", path)


def test_the_event_among_other_codes_than_0_and_1_must_be_named(path):
    with pytest.raises(InputError, match="event='Yes' or event='No'"):
        bl.logistic("smokes ~ y", path)
    for event in ("Yes", 1, "1"):
        assert bl.logistic("smokes ~ y", path, event=event).event == "Yes"
