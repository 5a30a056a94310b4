from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

from bayes_linear import FitWarning, InputError, linear, logistic, metrics, plots
from bayes_linear.classifiers import GaussianBayes, GaussianNaiveBayes, LeastSquares
from bayes_linear.plots.figures import new_figure

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.integers(1, 11, (201, 3)), columns=list("abc"))
SCORES = expit(DATA.a + DATA.b - 11)
DATA["kind"] = np.where(RNG.random(201) < SCORES, "yes", "no")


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


def legend(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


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
    fit = logistic("kind ~ a + b + g", data).sample(seed=1)
    line, _ = contours(plots.decision_boundary(fit, data, "a", "b", "kind", threshold=0.3))
    assert_allclose(fit.predict(line.assign(g="common"))["mean"], 0.3, atol=1e-3)


def test_a_linear_fit_has_no_boundary():
    fit = linear("c ~ a + b", DATA).sample(seed=1, sampler="exact")
    with pytest.raises(InputError, match="probabilities"):
        plots.decision_boundary(fit, DATA, "a", "b")


def test_several_models_and_hand_rules():
    rules = {"hand": lambda rows: rows.a > 4.5, "never": lambda rows: rows.a > 99}
    figure = plots.decision_boundary(rules, DATA, "a", "b")
    assert legend(figure) == ["hand", "never (not in view)"]
    assert_allclose(contours(figure)[0].a, 4.5, atol=0.05)


def test_precision_and_recall_are_the_curves():
    ax = new_figure().subplots()
    assert plots.precision_recall(DATA.kind, SCORES, threshold=0.3, ax=ax) is ax.figure
    curve = metrics.precision_recall_curve(DATA.kind, SCORES)
    assert_array_equal(ax.lines[0].get_xydata(), curve[["threshold", "precision"]])
    assert_array_equal(ax.lines[1].get_xydata(), curve[["threshold", "recall"]])
    assert ax.lines[2].get_xdata()[0] == 0.3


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
