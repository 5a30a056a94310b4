"""What is particular to positive amounts."""

import pytest

import bayes_linear as bl
from tests.model.families.cases import study_of, with_cell
from tests.model.families.particulars import assert_units_change_nothing, verdicts

STUDY = study_of("gamma")


def test_units_change_nothing():
    assert_units_change_nothing(STUDY)


@pytest.mark.parametrize("response", ["y", "log(y)"])
def test_a_linear_model_of_amounts_names_the_gamma(response):
    model = bl.linear(f"{response} ~ x + g", STUDY.data)
    assert "bl.gamma" in verdicts(model, "exact")["residual skewness"]


@pytest.mark.parametrize(
    ("value", "message"), [(0, "y at row 7 is 0.*hurdle="), (-1, "row 7 is -1.*negative")]
)
def test_a_bad_cell_is_named(value, message):
    with pytest.raises(bl.InputError, match=message):
        STUDY.build(with_cell(STUDY.data, "y", value))
