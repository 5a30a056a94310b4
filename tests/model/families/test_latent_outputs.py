"""Groups, smooths and series in the formulas of sigma and of zeros, and in each level's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayes_linear as bl
from bayes_linear.check.modes import check_modes
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.population import population_mean
from bayes_linear.posterior.predict.prior import prior_draws
from bayes_linear.posterior.validate import loo_groups
from tests.curves import ROWS
from tests.model.families.cases import SITES, study_of

CHOICES = ROWS.assign(
    choice=np.array(["bus", "car", "foot"])[np.digitize(ROWS.y, [-0.4, 0.5])],
    four=np.digitize(ROWS.y, [-0.6, 0, 0.7]),
)


def from_prior(model, size=3):
    """Draws that need no compiling."""
    draws = prior_draws(model._problem, size, np.random.default_rng(0))
    return FittedModel(model._design, model._problem, draws), model._problem.rows.load("")


@pytest.mark.slow_for(r"sigma$|ordinal")
@pytest.mark.parametrize(
    ("make", "names"),
    [
        (
            lambda: bl.linear("y ~ s(x) + (1 | h)", ROWS, sigma="~ s(x, k=5) + (1 | g)"),
            ["sd(Intercept|h)", "sd(s(x))", "log_sigma: sd(Intercept|g)", "log_sigma: sd(s(x))"],
        ),
        (
            lambda: bl.linear("y ~ x", ROWS, sigma="~ ar1(t)"),
            ["log_sigma: sd(ar1(t))", "log_sigma: cor(ar1(t))"],
        ),
        (
            lambda: bl.multinomial("choice ~ z + s(x, k=5) + (1 | h)", CHOICES),
            [f"{x}: sd({term})" for x in ("car", "foot") for term in ("Intercept|h", "s(x)")],
        ),
        (
            lambda: bl.ordinal("four ~ s(x) + ar1(t | g)", CHOICES),
            ["sd(s(x))", "sd(ar1(t|g))", "cor(ar1(t|g))"],
        ),
        (lambda: bl.negative_binomial("count ~ s(x)", ROWS), ["alpha", "sd(s(x))"]),
    ],
    ids=["sigma", "a series in sigma", "multinomial", "ordinal", "negative binomial"],
)
def test_the_closed_form_is_the_textbook_models(make, names):
    model = make()
    assert list(model.closed_form().parameters.index[-len(names) :]) == names
    rows = list(check_modes(model._problem))
    assert {row.status for row in rows} == {"passed"}, [x for x in rows if x.status != "passed"]


@pytest.mark.parametrize("argument", ["hurdle", "zero_inflation"])
@pytest.mark.slow_for("inflation")
def test_latent_terms_in_the_formula_of_the_zeros(argument):
    study = study_of("zero-inflated poisson", grouped=True)
    model = bl.poisson(study.formula, study.data, **{argument: "~ s(z, k=4) + x + (1 | site)"})
    assert "zero: sd(Intercept|site)" in model.closed_form().parameters
    assert {row.status for row in check_modes(model._problem)} == {"passed"}


@pytest.mark.slow
def test_a_level_is_left_out_under_varying_noise():
    fit = study_of("varying noise", grouped=True).fit
    assert np.isfinite(fit.loo(by="site").elpd) and len(fit.group_effects()) == SITES


def test_the_default_sd_in_sigma_has_no_units():
    model = bl.linear("y ~ (1 | g)", ROWS.assign(y=100 * ROWS.y), sigma="~ (1 | g)")
    assert model.priors["log_sigma: sd(Intercept|g)"] == bl.Exponential(1)
    assert 1 / model.priors["sd(Intercept|g)"].lam == pytest.approx(100 * ROWS.y.std())


def test_a_groups_effects_have_every_output():
    effects = bl.multinomial("choice ~ (1 | h)", CHOICES).closed_form().group_effects("h")
    assert list(effects.index[:3]) == [
        (0, "car: Intercept"),
        (0, "foot: Intercept"),
        (1, "car: Intercept"),
    ]


@pytest.mark.parametrize(("response", "tolerance"), [("choice", 1e-5), ("four", 3e-3)])
def test_the_population_is_integrated_over_every_output(response, tolerance):
    fitted, rows = from_prior(bl.multinomial(f"{response} ~ (1 | h)", CHOICES), 2)
    sds = np.reshape(list(fitted.draws.scales.values()), (-1, 2))
    z = np.linspace(-6, 6, 61)
    points = np.array(np.meshgrid(*[z] * len(sds))).reshape(len(sds), -1)
    weights = special.softmax(-(points**2).sum(axis=0) / 2)
    for k, found in enumerate(population_mean(fitted, fitted.problem.grouped, rows[:1])[:, 0].T):
        eta = np.pad(fitted.beta[k, :, None] + sds[:, k, None] * points, ((1, 0), (0, 0)))
        assert_allclose(found, special.softmax(eta, axis=0) @ weights, atol=tolerance)


def test_a_level_is_left_out_of_both_formulas():
    priors = {"intercept": bl.Normal(0, 0.3), "sigma_prior": bl.Normal(0, 0.1), "group_sd": 0.4}
    fitted, rows = from_prior(bl.linear("y ~ (1 | g)", ROWS, sigma="~ (1 | g)", **priors), 1)
    (found,) = loo_groups.each_level(fitted, rows, ROWS.g.to_numpy(), [1])
    (mu, log_sigma), y, b = fitted.beta[0], ROWS.y[ROWS.g == 1].to_numpy(), np.linspace(-2, 2, 201)
    each = stats.norm.logpdf(y, mu + b[:, None, None], np.exp(log_sigma + b[:, None])).sum(axis=-1)
    density = np.exp(each) * np.outer(*[stats.norm.pdf(b, 0, 0.4)] * 2)
    expected = np.log(integrate.trapezoid(integrate.trapezoid(density, b), b))
    assert found.item() == pytest.approx(expected, abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: bl.multinomial("choice ~ z + s(x, k=6) + (1 | h) + ar1(t | g)", CHOICES),
        lambda: bl.linear("y ~ s(x) + (1 | h)", ROWS, sigma="~ s(x, k=5) + (1 | g)"),
        lambda: bl.linear("y ~ s(x) + ar1(t | g) + (1 | g)", ROWS, noise="student"),
        lambda: bl.linear("y ~ z + t + h + s(x) + ar1(t | g)", ROWS, prior=bl.Horseshoe(1)),
    ],
    ids=["multinomial", "sigma", "student", "horseshoe"],
)
def test_the_draws_are_sound_and_the_workflow_follows(make, tmp_path):
    fit = make().sample(seed=1)
    assert fit.diagnostics.ok and fit.check().ok
    fit.save(tmp_path / "fit.nc")
    later = CHOICES[:5].assign(t=40)
    pd.testing.assert_frame_equal(bl.load(tmp_path / "fit.nc").predict(later), fit.predict(later))
    assert np.isfinite(fit.effects("x", groups="population")["mean"]).all()
    fit.report(tmp_path / "fit.html")
    assert "Curves and series" in (tmp_path / "fit.html").read_text()
