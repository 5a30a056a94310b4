from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from bayes_linear import InputError, linear, logistic, plots
from bayes_linear.classifiers import GaussianBayes, GaussianNaiveBayes, LeastSquares
from tests.plots import fits
from tests.plots.classification.scores import DATA
from tests.plots.reading import legend


class StandIn:
    """A fit whose log odds are a + b − c − 5, give or take `spread`."""

    variables = ("a", "b", "c")
    model = SimpleNamespace(event="yes")

    def __init__(self, spread):
        self.spread = spread

    def predict(self, rows, interval):
        centre = rows.a + rows.b - rows.c - 5
        shifts = {"mean": 0, "lower": -self.spread, "upper": self.spread}
        return pd.DataFrame({name: expit(centre + shift) for name, shift in shifts.items()})


def contours(figure):
    drawn = (each for each in figure.axes[0].collections if isinstance(each, ContourSet))
    return [pd.DataFrame(each.get_paths()[0].vertices, columns=["a", "b"]) for each in drawn]


@pytest.mark.parametrize("rule", [LeastSquares(), GaussianBayes("quadratic"), GaussianNaiveBayes()])
def test_a_boundary_lies_where_the_score_is_zero(rule):
    rule.fit(DATA[["c", "b", "a"]], DATA.kind)
    (line,) = contours(plots.decision_boundary(rule, DATA, "a", "b", "kind"))
    on_line = line.assign(c=DATA.c.median())[["c", "b", "a"]]
    assert_allclose(rule.decision_function(on_line), 0, atol=1e-3)


@pytest.mark.parametrize(("event", "expected"), [(None, 0.9), ("no", 0.1)])
def test_threshold_and_event_for_a_classifier_of_unnamed_columns(event, expected):
    rule = GaussianBayes().fit(DATA[["b", "a"]].to_numpy(), DATA.kind)
    data = DATA[["b", "kind", "a"]]
    figure = plots.decision_boundary(rule, data, "a", "b", "kind", threshold=0.9, event=event)
    assert_allclose(rule.predict_proba(contours(figure)[0][["b", "a"]].to_numpy())[:, 1], expected)


@pytest.mark.parametrize("spread", [0.1, 1.5])
def test_a_fit_gets_a_band_between_its_quantiles(spread):
    figure = plots.decision_boundary(StandIn(spread), DATA, "a", "b", "kind", threshold=0.8)
    line, band = (each.a + each.b - DATA.c.median() - 5 - logit(0.8) for each in contours(figure))
    assert_allclose(line, 0, atol=1e-6)
    assert_allclose([band.min(), band.max()], [-spread, spread], atol=1e-6)
    assert legend(figure)[2:] == ["boundary", "90% interval"]


def test_a_logistic_fit_is_at_the_threshold_on_its_line():
    data = DATA.assign(g=np.where(DATA.c > 3, "common", "rare"))
    fit = fits.sample(logistic("kind ~ a + b + g", data))
    line, band = contours(plots.decision_boundary(fit, data, "a", "b", "kind", threshold=0.3))

    def probabilities(rows):
        slopes = np.outer(rows.a, fits.draws(fit, "a")) + np.outer(rows.b, fits.draws(fit, "b"))
        return expit(fits.draws(fit, "Intercept") + slopes)

    assert_allclose(probabilities(line).mean(axis=1), 0.3, atol=1e-3)
    # Away from the frame, the band's outline is where 5% of the draws are on the other side.
    outline = band[((band > 1.01) & (band < 9.99)).all(axis=1)]
    above = (probabilities(outline) > 0.3).mean(axis=1)
    assert_allclose([above.min(), above.max()], [0.05, 0.95], atol=0.01)
    assert_allclose(np.minimum(above, 1 - above), 0.05, atol=0.01)


def test_a_linear_fit_has_no_boundary():
    fit = linear("c ~ a + b", DATA).sample(seed=1, sampler="exact")
    with pytest.raises(InputError, match="probabilities"):
        plots.decision_boundary(fit, DATA, "a", "b")


def test_several_models_and_hand_rules():
    rules = {"hand": lambda rows: rows.a > 4.5, "never": lambda rows: rows.a > 99}
    figure = plots.decision_boundary(rules, DATA, "a", "b")
    assert legend(figure) == ["hand", "never (not in view)"]
    assert_allclose(contours(figure)[0].a, 4.5, atol=0.05)


def test_no_entry_of_the_legend_hides_another():
    figure = plots.decision_boundary({"yes": StandIn(1), "b": StandIn(2)}, DATA, "a", "b", "kind")
    models = ["yes (model)", "yes (model): 90% interval", "b", "b: 90% interval"]
    assert legend(figure) == ["no", "yes", *models]


def test_user_text_stays_text(tmp_path):
    data = DATA.rename(columns={"a": "$x$"}).replace({"yes": r"$\bad{$", "no": "_no"})
    figure = plots.decision_boundary({"$m$": lambda rows: rows.b > 5}, data, "$x$", "b", "kind")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(tmp_path / "plot.svg")
    for text in ("$x$", r"$\bad{$", "_no", "$m$"):
        assert f">{text}</text>" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": "z"}, "named 'z'"),
        ({"x": "b"}, "different columns"),
        ({"x": "kind"}, "finite numbers"),
        ({"label": DATA.kind}, "name of a column"),
        ({"data": DATA.to_numpy()}, "DataFrame"),
        ({"data": DATA.assign(a=1)}, "constant"),
        ({"data": DATA.drop(columns="c")}, "named 'c'"),
        ({"event": "maybe"}, "not a value"),
        ({"threshold": 50}, "probability"),
        ({"model": LeastSquares()}, "fitted"),
        ({"model": lambda rows: rows.a}, "True or False"),
        ({"model": LeastSquares().fit(DATA[["c"]], DATA.kind)}, "neither"),
        ({"model": LeastSquares().fit(DATA[["a"]].to_numpy(), DATA.kind)}, "unnamed"),
        ({"model": LeastSquares().fit(DATA[["a"]], DATA.kind), "threshold": 0.2}, "no probab"),
    ],
)
def test_bad_input(change, message):
    arguments = {"model": StandIn(1), "data": DATA, "x": "a", "y": "b", "label": "kind"}
    with pytest.raises(InputError, match=message):
        plots.decision_boundary(**arguments | change)
