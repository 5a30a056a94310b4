"""What is particular to a response that is 0 or not by a formula of its own."""

import numpy as np
import pytest

import bayes_linear as bl
from tests.model.families.cases import study_of, with_cell
from tests.model.families.particulars import assert_units_change_nothing

STUDY = study_of("hurdle gamma")
DATA = STUDY.data


def test_the_mean_is_of_the_whole_response_and_the_zeros_have_odds_ratios():
    assert abs(STUDY.fit.means()["mean"].item() - DATA.y.mean()) < DATA.y.sem()
    assert "zero: x" in STUDY.fit.table(exponentiate=True).index


def test_units_change_nothing():
    assert_units_change_nothing(STUDY)


def test_a_level_that_is_all_zeros_is_separation():
    data = DATA.assign(closed=DATA.site == 0, y=DATA.y * (DATA.site > 0))
    with pytest.warns(bl.FitWarning, match="zero: closed"):
        STUDY.build(data, hurdle="~ closed")


def test_the_rootogram_gives_zero_its_own_bar():
    counts = np.random.default_rng(0).negative_binomial(1, 0.01, len(DATA))
    data = DATA.assign(y=(DATA.y > 0) * counts)
    fit = bl.negative_binomial("y ~ x", data, hurdle="~ x").sample(500, seed=1)
    (ax,) = fit.plot("rootogram").axes
    (points,) = (x for x in ax.collections if x.get_gid() == "observed")
    assert len(points.get_offsets()) < 45
    assert points.get_offsets()[0].tolist() == [ax.get_xticks()[0], (data.y == 0).sum()]
    assert ax.get_xticklabels()[0].get_text() == "0"


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (with_cell(DATA, "y", -1), {}, "row 7 is -1.*negative"),
        (DATA.assign(y=0), {}, "Every row is 0"),
        (DATA, {"hurdle": None, "zero_prior": bl.Normal()}, "zero_prior= is for"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(bl.InputError, match=message):
        STUDY.build(data, **options)
