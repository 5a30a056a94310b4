"""The caller's own axes and ArviZ's settings break no plot, and change no figure."""

import arviz as az
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import bayes_linear as bl

ONE = {"terms": ["x"]}
BY_ARVIZ = {
    "trace": ONE,
    "rank": ONE,
    "prior_posterior": ONE,
    "pairs": {"terms": ["Intercept", "x"]},
    "energy": {},
    "predictive": {},
    "calibration": {},
}
ON_AXES = BY_ARVIZ | {"crosscheck": ONE}
SETTINGS = {
    "data.sample_dims": ["sample"],
    "data.index_origin": 1,
    "data.save_warmup": True,
    "stats.ci_kind": "hdi",
    "stats.ci_prob": 0.5,
    "stats.ic_pointwise": False,
    "stats.ic_scale": "deviance",
    "plot.backend": "none",
    "plot.density_kind": "ecdf",
}

pytestmark = pytest.mark.filterwarnings("ignore:The draws should not be trusted")


def fitted(binary=False):
    rng = np.random.default_rng(0)
    x, g = rng.random(80), np.arange(80) % 8
    y = 3 + 2 * x + rng.normal(0, 0.3, 8)[g] + rng.normal(0, 0.3, 80)
    rows = {"y": y > 4 if binary else y, "x": x, "g": g}
    model = (bl.logistic if binary else bl.linear)("y ~ x + (1 | g)", rows)
    return model.sample(100, seed=1, sampler="hmc")


@pytest.fixture(scope="module")
def plot():
    linear, logistic = fitted(), fitted(binary=True)
    return lambda kind, **more: (logistic if kind == "calibration" else linear).plot(
        kind, **ON_AXES[kind], **more
    )


@pytest.mark.parametrize("kind", ON_AXES)
@pytest.mark.parametrize("name", ["xscale", "yscale"])
def test_a_logarithmic_axis_stays_so(plot, kind, name):
    ax = Figure().add_subplot(**{name: "log"})
    plot(kind, ax=ax).draw_without_rendering()
    assert ax.has_data() and ax.properties()[name] == "log"


def test_an_axis_keeps_the_callers_labels(plot):
    ax = Figure().add_subplot()
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    plot("trace", ax=ax).draw_without_rendering()
    assert ax.get_yticklabels()[1].get_text().endswith("%")


@pytest.mark.parametrize("kind", BY_ARVIZ)
def test_arvizs_settings_change_no_plot(plot, kind):
    def marks():
        (ax,) = plot(kind).axes
        return [x.get_xydata() for x in ax.lines] + [x.get_offsets().data for x in ax.collections]

    expected = marks()
    with az.rc_context(SETTINGS):
        np.testing.assert_equal(marks(), expected)
        assert list(az.rcParams["data.sample_dims"]) == ["sample"]
    assert expected


def test_arvizs_settings_change_no_figure():
    def figures():
        fit = fitted()
        return [*map(repr, (fit.summary(), fit.diagnostics, fit.check())), fit.loo().elpd]

    expected = figures()
    with az.rc_context(SETTINGS):
        assert figures() == expected
