import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_linear as bl
from bayes_linear.plots.selection.predictors import typical_value
from tests.plots import fits
from tests.plots.reading import listed, points, the, words


def test_parameters_are_chosen_by_name_or_by_label_and_shown_by_label():
    figure = fits.logged().plot("trace", terms=["month = 8", "C(month)[T.4]", "month = 4"])
    assert [ax.get_title() for ax in figure.axes] == ["month = 8", "month = 4"]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        (["month"], ["month = 4", "month = 8"]),
        (["x", "C(month)", "month = 8"], ["x", "month = 4", "month = 8"]),
        ("arm:month", ["arm = a × month = 4", "arm = a × month = 8"]),
    ],
)
def test_a_factors_name_stands_for_all_its_rows(terms, expected):
    assert list(listed(fits.logged().plot(terms=terms).axes[0])) == expected
    assert [ax.get_title() for ax in fits.logged().plot("trace", terms=terms).axes] == expected


def test_a_factors_ratios_come_with_its_reference():
    lines = listed(fits.logged().plot(terms=["x", "month"], exponentiate=True).axes[0])
    assert list(lines) == ["x", "month = 2 (reference)", "month = 4", "month = 8"]


def test_a_column_with_no_term_of_its_own_stands_for_its_interactions():
    fit = fits.sample(bl.linear("y ~ dose + x:C(month)", fits.D), "exact")
    assert list(listed(fit.plot(terms="month").axes[0])) == [f"x × month = {k}" for k in (2, 4, 8)]


def test_of_too_many_slopes_the_clearest_are_shown_and_the_rest_are_counted():
    rng = np.random.default_rng(0)
    model = bl.linear(rng.normal(size=(150, 103)), rng.normal(size=150), sigma=1)
    beta = rng.normal(5, 1, (2, 50, 104))
    beta[..., [3, 50, 103]] -= 5
    figure = fits.with_draws(model, beta).plot()
    assert list(listed(figure.axes[0])) == [f"x{j}" for j in range(103) if j not in (2, 49, 102)]
    assert "The 100 of 103 slopes" in words(figure)


@pytest.mark.slow
def test_many_terms_stay_legible_and_panels_keep_room_for_the_scales():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(150, 70)) * np.logspace(-6, 6, 70)
    fit = fits.sample(bl.linear(X, rng.normal(size=150)), "exact")
    figure = fit.plot()
    figure.draw_without_rendering()
    boxes = [tick.get_window_extent() for tick in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 70
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    panels = fit.plot("prior_posterior")
    assert [ax.get_title() for ax in panels.axes[-2:]] == ["x63", "sigma"]
    assert "66 of 72 parameters" in words(panels)


def test_a_tall_model_of_arrays_with_an_offset_shows_a_sample_and_says_so():
    rng = np.random.default_rng(4)
    X, offset = rng.normal(size=(20_000, 2)), rng.normal(0, 50, 20_000)
    y = 2 * X[:, 1] + offset + rng.normal(size=20_000)
    fit = fits.sample(bl.linear(X, y, offset=offset), "exact")
    for kind, slope in (("curve", 2), ("residuals", 0)):
        figure = fit.plot(kind, variable="x1")
        x, heights = points(the(figure, "rows"))
        assert len(set(x) & set(X[:, 1])) == 4000
        assert stats.linregress(x, heights).slope == pytest.approx(slope, abs=4 / np.sqrt(4000))
        assert "A random 4,000 of 20,000 rows" in words(figure)


@pytest.mark.parametrize(
    ("values", "weights", "expected"),
    [
        ([4, 1, 3, 2], 1.0, 2),
        ([4, 1, 3, 2], np.array([5.0, 1, 1, 1]), 4),
        ([np.nan, 7, np.nan], 1.0, 7),
        (["b", "a", "b"], 1.0, "b"),
        (["b", "a", "b"], np.array([1.0, 3, 1]), "a"),
        ([True, False, True], 1.0, True),
    ],
)
def test_a_typical_value_is_one_that_occurs(values, weights, expected):
    assert typical_value(pd.Series(values, index=[0] * len(values)), weights) == expected
