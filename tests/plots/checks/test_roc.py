import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit

from tests.plots import fits
from tests.plots.fits import D
from tests.plots.reading import drawn, legend, the


def by_counting(p, is_event):
    """The two rates at every threshold; and the share of pairs that rank the event first."""
    flagged = p >= np.append(np.inf, np.sort(p)[::-1])[:, None]
    rates = [flagged[:, ~is_event].mean(axis=1), flagged[:, is_event].mean(axis=1)]
    return rates, np.greater.outer(p[is_event], p[~is_event]).mean()


def test_the_curve_and_its_area_are_those_of_the_rows_given():
    rows = D[100:]
    figure = fits.logistic().plot("roc", over=rows)
    p = expit(fits.eta(fits.logistic(), rows)).mean(axis=1)
    rates, auc = by_counting(p, rows.ill.to_numpy() == "yes")
    assert_allclose(the(figure, "roc").get_data(), rates)
    assert legend(figure) == [f"ill = yes: AUC {auc:.3f}", "chance"]
    assert figure.axes[0].get_xlabel() == "false positive rate"


def test_each_level_is_set_against_the_rest():
    figure = fits.ordinal().plot("roc")
    predicted = fits.ordinal().predict(D)["mean"].unstack().loc[D.index]
    for level, line in zip(range(3), drawn(figure, "roc"), strict=True):
        rates, auc = by_counting(predicted[level].to_numpy(), D.grade.to_numpy() == level)
        assert_allclose(line.get_data(), rates)
        assert legend(figure)[level] == f"{level}: AUC {auc:.3f}"
