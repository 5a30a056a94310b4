import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import D
from tests.plots.reading import plain, points, the, words


def test_each_row_has_its_k_and_an_influential_one_is_named_by_its_index():
    rows = D[:80].copy()
    rows.loc["$17$", ["dose", "y"]] = 5000, -50
    fit = fits.sample(bl.linear("y ~ dose", rows), "exact")
    with pytest.warns(bl.FitWarning):
        k = fit.loo().pareto_k.values
    figure = fit.plot("pareto_k")
    assert_allclose(points(the(figure, "rows")), [range(80), k])
    assert_allclose(the(figure, "limit").get_ydata(), 1 - 1 / np.log10(fits.DRAWS))
    assert_allclose(points(the(figure, "unreliable")), [[17], [k[17]]])
    assert (plain(the(figure, "name")), the(figure, "name").xy) == ("$17$", (17, k[17]))
    assert "1 of 80 rows are above the limit" in words(figure)
