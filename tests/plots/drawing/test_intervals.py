import numpy as np
import pytest

from bayes_linear.plots.drawing.intervals import annotate_lines, draw_intervals, labelled_lines
from tests.plots.reading import printed_numbers


def drawn_lines(estimates, ratios=False):
    estimates = np.array(estimates, float)
    ax = labelled_lines(None, [str(k) for k in range(len(estimates))]).ax
    draw_intervals(ax, estimates)
    annotate_lines(ax, estimates, "effect", 1 if ratios else 0, ratios=ratios)
    return ax


@pytest.mark.parametrize(
    ("estimates", "expected"),
    [
        ([[1.234, 0.987, 1.456]], ["1.23 0.99 1.46"]),
        ([[-0.001, -52.4, 51.9]], ["0 -52 52"]),
        ([[1, np.nan, np.nan], [2.34, 1.01, 3.67]], ["1", "2.3 1.0 3.7"]),
        (
            [[1, 0, 2], [2, 1, 3], [0.5, 0.498, 0.502]],
            ["1.0 0.0 2.0", "2.0 1.0 3.0", "0.5000 0.4980 0.5020"],
        ),
        ([[2e-9, 1e-9, 3e-9]], ["2.0e-09 1.0e-09 3.0e-09"]),
    ],
)
def test_numbers_have_the_decimals_that_their_intervals_need(estimates, expected):
    assert [" ".join(line) for line in printed_numbers(drawn_lines(estimates))] == expected


def test_a_small_ratio_has_two_significant_figures_beside_larger_ones():
    ax = drawn_lines([[0.0781, 0.0172, 0.391], [3.1, 1.2, 8.4], [2.2, 0.9, 5.6]], ratios=True)
    assert printed_numbers(ax)[:2] == [["0.078", "0.017", "0.39"], ["3.10", "1.20", "8.40"]]


def test_the_first_line_is_at_the_top():
    bottom, top = drawn_lines([[1, 0, 2], [2, 1, 3]]).get_ylim()
    assert top < 0 and bottom > 1


@pytest.mark.parametrize(("lower", "scale"), [(0.5, "log"), (-0.5, "linear")])
def test_ratios_have_a_logarithmic_axis_only_if_all_are_positive(lower, scale):
    ax = drawn_lines([[1.5, lower, 4]], ratios=True)
    assert ax.get_xscale() == scale
    assert ("logarithmic" in ax.get_xlabel()) == (scale == "log")
