import numpy as np
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

from bayes_linear import plots
from tests.plots.classification.scores import DATA, SCORES
from tests.plots.reading import drawn, the


def test_between_two_scores_the_steps_and_bands_are_those_of_the_rows_flagged():
    ax = Figure().subplots()
    assert (
        plots.precision_recall(DATA.kind, SCORES, threshold=0.3, interval=0.8, ax=ax) is ax.figure
    )
    assert the(ax, "threshold").get_xdata() == [0.3, 0.3]
    is_event = DATA.kind == "yes"
    for threshold in (0.2, 0.4, 0.6):
        flagged = threshold <= SCORES
        hits = (flagged & is_event).sum()
        totals = {"precision": flagged.sum(), "recall": is_event.sum()}
        for (name, total), band in zip(totals.items(), drawn(ax, "band"), strict=True):
            assert_allclose(heights_at(the(ax, name).get_path(), threshold), [hits / total])
            jeffreys = stats.beta.ppf([0.1, 0.9], hits + 0.5, total - hits + 0.5)
            assert_allclose(heights_at(band.get_paths()[0], threshold), jeffreys)


def heights_at(path, x):
    """Where an upright line at x crosses a path of steps."""
    (x0, y0), (x1, _) = path.vertices[:-1].T, path.vertices[1:].T
    return np.sort(y0[(x0 - x) * (x1 - x) < 0])
