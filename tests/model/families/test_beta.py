"""What is particular to shares."""

import pytest

import bayes_linear as bl
from tests.model.families.cases import study_of, with_cell

STUDY = study_of("beta")
DATA = STUDY.data


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (with_cell(DATA, "y", 0), {}, "row 7 is 0.*trials=.*hurdle="),
        (with_cell(DATA, "y", 1), {}, "row 7 is 1.*trials="),
        (DATA.assign(y=100 * DATA.y), {}, "by 100"),
        (DATA, {"precision": bl.Normal()}, "not a prior on a positive number"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(bl.InputError, match=message):
        STUDY.build(data, **options)
