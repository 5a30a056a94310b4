import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import D
from tests.plots.reading import band, bars, points, the, words


def test_the_line_is_the_isotonic_regression_on_the_posterior_mean_probabilities():
    rows = D[:60]
    figure = fits.logistic().plot("calibration", over=rows)
    p = expit(fits.eta(fits.logistic(), rows)).mean(axis=1)
    y = (rows.ill == "yes").to_numpy()[np.argsort(p)]
    # At i it is the largest, over starts up to i, of the least mean of a run from there past i.
    runs = np.array([[y[a : b + 1].mean() if a <= b else 0 for b in range(60)] for a in range(60)])
    expected = [runs[: i + 1, i:].min(axis=1).max() for i in range(60)]
    assert_allclose(the(figure, "observed").get_data(), [np.sort(p), expected], atol=1e-9)
    assert_allclose(*the(figure, "diagonal").get_data())
    assert "On the rows given" in words(figure)


def test_rows_that_are_alike_are_pooled_and_their_band_is_binomial():
    rows = pd.DataFrame({"x": [-2, 0, 2], "events": [30, 20, 90], "trials": 100})
    model = bl.logistic("events ~ x", rows, trials="trials")
    figure = fits.with_draws(model, np.broadcast_to([0.0, 1.0], (4, 250, 2))).plot("calibration")
    p = expit(rows.x)
    # The first two rates fall, so they are pooled.
    assert_allclose(the(figure, "observed").get_data(), [p, [0.25, 0.25, 0.9]])
    ends = stats.binom.ppf([[0.05], [0.95]], 100, p) / 100
    assert_allclose(band(the(figure, "band")), [p, *ends], atol=0.0101)  # within one trial


def test_each_level_has_its_rates_in_eight_bins_with_jeffreys_intervals():
    figure = fits.ordinal().plot("calibration")
    predicted = fits.ordinal().predict(D)["mean"].unstack().loc[D.index]
    assert len(figure.axes) == 3
    for level, ax in enumerate(figure.axes):
        p = predicted[level].to_numpy()
        bins = np.argsort(p).reshape(8, 30)
        events = (D.grade.to_numpy() == level)[bins].sum(axis=1)
        assert_allclose(points(the(ax, "observed")), [p[bins].mean(axis=1), events / 30])
        ends = stats.beta.ppf([[0.05], [0.95]], events + 0.5, 30.5 - events)
        mixed = (events > 0) & (events < 30)
        assert_allclose(bars(the(ax, "intervals"))[1:, mixed], ends[:, mixed])
