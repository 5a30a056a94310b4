import matplotlib.pyplot as plt
import pytest
from numpy.testing import assert_array_equal

from bayes_linear import FitWarning, plots
from tests.plots.classification.scores import DATA
from tests.plots.reading import legend


def test_jitter_moves_whole_numbers_only_and_keeps_the_classes():
    data = DATA.assign(b=DATA.b + 0.5).astype({"a": float})
    before, figures = data.copy(), plt.get_fignums()
    figure = plots.jitter(data, "a", "b", "kind")
    assert legend(figure) == ["no", "yes"]
    for points, (_, rows) in zip(figure.axes[0].collections, data.groupby("kind"), strict=True):
        a, b = points.get_offsets().T
        assert 0.25 < abs(a - rows.a.to_numpy()).max() <= 0.3
        assert_array_equal(b, rows.b)
    assert data.equals(before)
    assert plt.get_fignums() == figures


def test_rows_that_cannot_be_drawn_are_counted():
    data = DATA.assign(a=DATA.a.astype("Int64").mask(DATA.index < 3))
    with pytest.warns(FitWarning, match="3 of 201"):
        figure = plots.jitter(data, "a", "b")
    assert len(figure.axes[0].collections[0].get_offsets()) == 198
