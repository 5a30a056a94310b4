"""What every kind of plot promises: the caller's axes, no pyplot, and helpful errors."""

import subprocess
import sys
from dataclasses import replace

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import bayes_linear as bl
from bayes_linear.plots.kinds import KINDS
from tests.curves import fit_of
from tests.plots import fits
from tests.plots.fits import AWKWARD, D
from tests.plots.reading import drawn, points, the, words

ONE_TERM = {"terms": "dose"}
# For each kind: a fit that it suits, and the options that make it one panel.
ONE_PANEL = {
    "coefficients": (fits.linear, {}),
    "means": (fits.linear, {"variables": "arm"}),
    "effects": (fits.linear, {}),
    "forest": (fits.studies, {}),
    "pairs": (fits.linear, {"terms": ["dose", "sigma"]}),
    "prior_posterior": (fits.linear, ONE_TERM),
    "crosscheck": (fits.linear, ONE_TERM),
    "trace": (fits.linear, ONE_TERM),
    "rank": (fits.linear, ONE_TERM),
    "energy": (fits.grouped_logistic, {}),
    "curve": (fits.linear, {}),
    "smooths": (lambda: fit_of("s(x)"), {}),
    "survival": (fits.lognormal, {}),
    "hazard_ratio": (fits.lognormal, {}),
    "residuals": (fits.linear, {}),
    "qq": (fits.linear, {}),
    "prior_predictive": (fits.linear, {}),
    "predictive": (fits.linear, {}),
    "rootogram": (fits.poisson, {}),
    "calibration": (fits.logistic, {}),
    "roc": (fits.logistic, {}),
    "pareto_k": (fits.linear, {}),
    "caterpillar": (fits.grouped_logistic, {}),
    "shrinkage": (fits.grouped_logistic, {}),
    "imputations": (fits.imputed, {}),
    "forecast": (fits.series, {"over": fits.LATER}),
}
NEED_ROWS = ["curve", "residuals", "predictive", "pareto_k"]
ARVIZ_SETTINGS = {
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


def plot(kind, **more):
    fit, options = ONE_PANEL[kind]
    return fit().plot(kind, **options, **more)


def marks(ax):
    """The coordinates of every line, point and shape."""
    shapes = [path.vertices for x in ax.collections for path in x.get_paths()]
    shapes += [x.get_patch_transform().transform(x.get_path().vertices) for x in ax.patches]
    return [x.get_xydata() for x in ax.lines] + [points(x) for x in ax.collections] + shapes


@pytest.mark.parametrize("kind", KINDS)
def test_the_callers_axes_get_the_same_marks_whatever_arvizs_settings(kind):
    open_figures = plt.get_fignums()
    (expected,) = plot(kind).axes
    figure = Figure()
    beside, ax = figure.subplots(1, 2)
    with az.rc_context(ARVIZ_SETTINGS):
        assert plot(kind, ax=ax) is figure
    assert marks(ax)
    np.testing.assert_equal(marks(ax), marks(expected))
    assert figure.axes == [beside, ax] and not beside.has_data()
    assert not (figure.legends or figure.texts)
    assert plt.get_fignums() == open_figures


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_can_be_laid_out_without_a_warning(kind):
    assert plot(kind)._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", ["prior_posterior", "energy", "predictive", "survival"])
def test_logarithmic_axes_stay_so_where_a_plot_would_start_them_at_zero(kind):
    ax = Figure().add_subplot(xscale="log", yscale="log")
    plot(kind, ax=ax)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert min(*ax.get_xlim(), *ax.get_ylim()) > 0


def test_an_axis_keeps_the_callers_labels():
    ax = Figure().add_subplot()
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    plot("trace", ax=ax)
    assert ax.get_yticklabels()[1].get_text().endswith("%")


@pytest.mark.parametrize("kind", ["coefficients", "pairs", "trace", "curve"])
def test_names_are_not_read_as_formulas(kind):
    model = bl.linear(D[["x"]].set_axis([AWKWARD], axis=1), D["y"].rename(AWKWARD * 2), sigma=1)
    figure = fits.sample(model, "exact").plot(kind)
    figure.draw_without_rendering()  # which would fail on a formula
    assert AWKWARD in words(figure)


def test_a_fit_without_rows_asks_for_them_only_where_they_are_needed():
    model = fits.linear().model
    fit = replace(fits.linear(), model=replace(model, _problem=replace(model._problem, rows=None)))
    assert drawn(fit.plot("crosscheck", terms="dose"), "find_MAP")
    for kind in NEED_ROWS:
        with pytest.raises(bl.InputError, match="needs the training rows"):
            fit.plot(kind)
    _, residuals = points(the(fit.plot("residuals", data=D), "rows"))
    np.testing.assert_allclose(residuals, D.y - fits.eta(fit, D).mean(axis=1))


@pytest.mark.parametrize("kind", [*NEED_ROWS, "pairs"])
def test_a_model_of_no_rows_says_what_it_lacks(kind):
    fit = fits.sample(bl.normal_mean([], mu0=3, sigma0=2, sigma=1), "exact")
    with pytest.raises(bl.InputError, match=r"no rows|no predictor|2 to 10"):
        fit.plot(kind)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("tree", {}, "Choose from coefficients, means"),
        (
            "trace",
            {"variable": "x"},
            "takes terms, ax. variable= is for effects, curve, hazard_ratio, residuals",
        ),
        ("predictive", {"colour": "red"}, "It takes ax"),
        ("means", {"comparison": "ratio"}, "comparison= is for effects"),
        ("means", {"variable": "x"}, "Did you mean variables="),
        ("means", {"ax": [1]}, "one set of Matplotlib's axes"),
        ("trace", {"ax": Figure().add_subplot()}, "one panel, and this has 4. Choose one"),
        ("trace", {"terms": ["sigm"]}, "Did you mean 'sigma'"),
        ("trace", {"terms": []}, "terms is empty"),
        ("trace", {"terms": 3}, "no parameter 3"),
        ("curve", {"variable": "y"}, "Choose from dose, arm"),
        ("curve", {"interval": 90}, "between 0 and 1"),
        ("effects", {"variable": "z"}, "'z' is not one"),
        ("effects", {"values": range(30), "pairs": "all"}, "150 answers fit"),
        ("coefficients", {"standardise": "no"}, "True, False or None"),
        ("coefficients", {"terms": "sigma", "exponentiate": True}, "no ratio for sigma"),
        ("caterpillar", {}, "needs a group-level term"),
        ("shrinkage", {}, "needs a group-level term"),
        ("smooths", {}, r"needs a term such as s\(x\)"),
        ("forest", {}, "estimates with their standard errors"),
        ("roc", {}, "for logistic models"),
        ("calibration", {}, 'Use "predictive"'),
        ("rootogram", {}, 'Use "predictive"'),
        ("survival", {}, 'Use "predictive"'),
        ("energy", {}, 'use "trace"'),
    ],
)
def test_what_cannot_be_drawn_says_what_to_use(kind, options, message):
    with pytest.raises(bl.InputError, match=message):
        fits.linear().plot(kind, **options)


@pytest.mark.parametrize(
    ("beta", "message"), [(np.ones((2, 3, 3)), "4 draws"), (np.full((2, 9, 3), np.inf), "finite")]
)
def test_draws_that_are_too_few_or_not_finite_are_refused(beta, message):
    with pytest.raises(bl.InputError, match=message):
        fits.with_draws(fits.linear().model, beta).plot()


def test_plots_load_neither_scikit_learn_nor_pymc_nor_pyplot():
    code = "import sys, bayes_linear.plots.kinds; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "matplotlib" in loaded.split()
    assert not {"sklearn", "pymc", "arviz_plots", "matplotlib.pyplot"} & set(loaded.split())


@pytest.mark.filterwarnings("ignore::bayes_linear.FitWarning")
def test_arvizs_settings_change_no_table():
    def tables():
        fit = fits.sample(bl.linear("score ~ x + (1 | site)", D[:60]), "collapsed")
        return [*map(repr, (fit.summary(), fit.diagnostics, fit.check())), fit.loo().elpd]

    expected = tables()
    with az.rc_context(ARVIZ_SETTINGS):
        assert tables() == expected
