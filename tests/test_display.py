import numpy as np
import pandas as pd
import pytest

from bayes_linear.display import Panel, rounded


def text(lines, **options):
    return [" ".join(line).strip() for line in rounded(np.array(lines, float), **options)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ([12.345, 9.81, 14.56], "12.3 9.8 14.6"),
        ([-0.001, -52.4, 51.9], "0 -52 52"),
        ([5000.2012, 5000.19, 5000.2134], "5,000.201 5,000.190 5,000.213"),
        ([0.5241, 0.0581, 0.432, 0.6212], "0.524 0.058 0.432 0.621"),  # with an sd
        ([2e-9, 1.1e-9, 3e-9], "2.0e-09 1.1e-09 3.0e-09"),
        ([1.2345e9, 1.2301e9, 1.239e9], "1.2345e+09 1.2301e+09 1.2390e+09"),
        ([3, 3, 3], "3 3 3"),
        ([0, np.nan, np.nan], "0"),
        ([np.nan] * 3, ""),
    ],
)
def test_an_interval_has_the_decimals_of_its_estimate(line, expected):
    assert text([line]) == [expected]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ([0.0781, 0.0172, 0.391], "0.078 0.017 0.39"),
        ([1.5, 1.043, 2.2], "1.50 1.04 2.20"),
        ([0.9691, 0.9617, 0.9772], "0.969 0.962 0.977"),
        ([12.34, 0.621, 250.2], "12 0.62 250"),
        ([0.3, 0.09996, 2], "0.30 0.10 2.0"),
        ([2, 0.5, np.inf], "2 0.5 inf"),
    ],
)
def test_a_ratio_has_two_significant_figures_at_least(line, expected):
    assert text([line], ratios=True) == [expected]


def test_a_line_takes_one_more_decimal_to_be_like_the_others():
    lines = [[0.5, 0.3, 0.7]] * 3 + [[2, 1, 3], [200, 100, 300]]
    assert text(lines)[2:] == ["0.50 0.30 0.70", "2.00 1.00 3.00", "200 100 300"]


def test_a_panel_rounds_only_its_first_columns_together():
    table = pd.DataFrame([[12.345, 9.81, 14.56, 0.123456]], ["x"])
    last_line = Panel("", table=table, rounded_together=3).text().splitlines()[-1]
    assert last_line.split() == ["x", "12.3", "9.8", "14.6", "0.1235"]
