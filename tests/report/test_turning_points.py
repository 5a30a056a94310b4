import numpy as np
import pytest

from bayes_linear.report.turning_points import turning_points


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        ([0, 5, 4.9, 9, 2], [0, 3, 4]),
        ([0, 5, 3, 9, 2], [0, 1, 2, 3, 4]),
        ([0.2, 0, 4, 9, 2, 2.1], [1, 3, 4]),
        ([0, 5, 4.9, 9], []),
        ([3, 2, 1], []),
        ([1], []),
    ],
)
def test_only_swings_of_a_tenth_of_the_range_count(curve, expected):
    assert list(turning_points(np.tile(curve, (40, 1)).T)) == expected


@pytest.mark.parametrize(("dissenting", "expected"), [(2, [0, 1, 2]), (3, [])])
def test_a_fall_counts_only_if_nearly_all_draws_have_it(dissenting, expected):
    curves = np.tile([0.0, 9, 4], (100, 1)).T
    curves[2, :dissenting] = 10
    assert list(turning_points(curves)) == expected
