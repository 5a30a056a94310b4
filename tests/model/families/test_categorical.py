"""What ordered and unordered levels share: labels of text, and two levels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from bayes_linear.cli import fitting
from bayes_linear.cli.parser import parser
from tests.cases import FLAT_COEFFICIENTS
from tests.model.families.cases import study_of

LEVELS = ["low", "mid", "high"]
ROWS = study_of("ordinal logit").data
ROWS = ROWS.assign(y=np.array(LEVELS)[ROWS.y])


@pytest.mark.parametrize(
    ("command", "levels", "last_rows"),
    [
        ("ordinal --levels low,mid,high", LEVELS, ["cut(low|mid)", "cut(mid|high)"]),
        ("multinomial --reference low", sorted(LEVELS), ["high: x", "mid: Intercept", "mid: x"]),
    ],
    ids=["ordinal", "multinomial"],
)
def test_answers_are_labelled_by_level(command, levels, last_rows, tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    name, *flags = command.split()
    arguments = parser().parse_args([name, str(tmp_path / "rows.csv"), "y ~ x", *flags])
    fitting._model(arguments).sample(500, seed=1).save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc")
    assert list(fit.summary().index[1:]) == last_rows
    table = fit.predict(ROWS)
    assert table.index.names == ["row", "level"] and list(table.loc[0].index) == levels
    assert list(fit.classify(ROWS)) == list(table["mean"].unstack().idxmax(axis=1))
    assert set(np.unique(fit.predict_draws(ROWS[:3], seed=1))) == set(levels)
    for level, share in ROWS.y.value_counts(normalize=True).items():
        assert table["mean"].xs(level, level="level").mean() == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("make", [bl.ordinal, bl.multinomial])
def test_two_levels_give_the_logistic_slopes(make):
    rows = ROWS.assign(y=1 * (ROWS.y == "high"))
    expected = bl.logistic("y ~ x + g", rows, **FLAT_COEFFICIENTS).closed_form().coef
    found = make("y ~ x + g", rows, **FLAT_COEFFICIENTS).closed_form().coef
    assert_allclose(found.iloc[-3:], expected.iloc[1:])
