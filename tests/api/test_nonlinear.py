"""`bl.nonlinear`, from the call to the answers.

Slow and obvious statements of each model, in NumPy and SciPy, are the second opinion.
"""

import json
import re
import shutil
from functools import cache

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize, stats

import bayes_linear as bl
from bayes_linear.cli import main
from bayes_linear.inference.samplers.hmc.run import density_of, rows_to_read
from bayes_linear.inputs.tables import opening
from bayes_linear.model.families.nonlinear import Nonlinear
from benchmarks import curves
from tests.inference.samplers.harness import (
    LIMIT,
    assert_matches_quadrature,
    assert_same_distribution,
    draws_of,
)
from tests.studies import data, flat

N = bl.Normal
normal = stats.norm.logpdf

ENZYME = "rate ~ top * conc / (exp(log_half) + conc)"
ENZYME_PRIORS = {"top": N(200, 100), "log_half": N(-2, 2)}
RYEGRASS = "rootl ~ low + (high - low) / (1 + (conc / exp(log_ed50)) ** exp(log_slope))"
RYEGRASS_PRIORS = {"low": N(0, 5), "high": N(8, 5), "log_ed50": N(1, 2), "log_slope": N(1, 1)}
TWO_RATES = "conc ~ a1 * exp(-exp(k1) * time) + a2 * exp(-exp(k2) * time)"
BY_SUBJECT = "~ 1 + (1 | Subject)"
PUROMYCIN = data("datasets", "Puromycin")
DOSES = np.repeat([0.0, 1, 2, 4, 8, 16], 3)


def curve(formula, rows, prior, formulas=None, **options):
    """A parameter's formula is ~ 1 unless `formulas` has another."""
    parameters = {name: "~ 1" for name in prior if ":" not in name} | (formulas or {})
    return bl.nonlinear(formula, rows, parameters=parameters, prior=prior, **options)


def enzyme(rows=PUROMYCIN, **options):
    return curve(ENZYME, rows, ENZYME_PRIORS, {"top": "~ state"}, **options)


@cache
def enzyme_fit():
    return enzyme().sample(seed=1)


def theophylline(prior=None, varying=curves.VARYING, rows=None):
    prior = prior or {name: N(*numbers) for name, numbers in curves.PRIORS.items()}
    rows = curves.table("theophylline") if rows is None else rows
    return curve(curves.FORMULA, rows, prior, dict.fromkeys(varying, BY_SUBJECT))


@cache
def theophylline_fit():
    return theophylline().sample(seed=1)


def intercepts(fit, *names):
    """Draws, each (S, 1)."""
    return [draws_of(fit, f"{name}: Intercept").reshape(-1, 1) for name in names]


def assert_has_posterior(fit, log_density, **ranges):
    """`log_density` takes each parameter as (..., 1). `ranges` has its ends and its cells."""
    axes = [low + (high - low) * (np.arange(n) + 0.5) / n for low, high, n in ranges.values()]
    with np.errstate(all="ignore"):
        values = log_density(*(x[..., None] for x in np.meshgrid(*axes, indexing="ij")))
    mass = np.nan_to_num(np.exp(values - np.nanmax(values)))
    mass /= mass.sum()
    marginals = {
        f"{name}: Intercept": (axis, np.moveaxis(mass, j, 0).reshape(len(axis), -1).sum(axis=1))
        for j, (name, axis) in enumerate(zip(ranges, axes, strict=True))
    }
    assert_matches_quadrature(fit, marginals)


# Beside R.


@pytest.mark.reference
@pytest.mark.parametrize("name", ["enzyme", "ryegrass", "theophylline"])
def test_the_reference_studies(name, reference):
    cases = json.loads((reference / "studies" / "cases.json").read_text())
    (case,) = (case for case in cases if case["name"] == name)
    prior = {key: N(*stated["Normal"]) for key, stated in case["arguments"]["prior"].items()}
    path = reference / "studies" / case["data"]
    fit = curve(case["formula"], path, prior, case["arguments"]["parameters"]).sample(seed=1)
    theirs = pd.DataFrame(case["estimates"]).T
    ours = fit.summary().loc[theirs.index]
    assert ((ours["mean"] - theirs["estimate"]).abs() < case["within"] * theirs["se"]).all()
    assert (ours["sd"] / theirs["se"]).between(*case["sd_ratio"]).all()


@pytest.mark.parametrize("sd", [1e3, 1e6])
def test_under_wide_priors_the_mode_is_least_squares(sd):
    """Nearly every draw of such priors overflows, or gives a flat curve."""
    rows = data("drc", "ryegrass")

    def mean(conc, low, high, log_ed50, log_slope):
        return low + (high - low) / (1 + (conc / np.exp(log_ed50)) ** np.exp(log_slope))

    least, _ = optimize.curve_fit(mean, rows.conc, rows.rootl, [0, 8, 1, 1], xtol=1e-14, ftol=1e-14)
    found = curve(RYEGRASS, rows, dict.fromkeys(RYEGRASS_PRIORS, N(0, sd))).closed_form()
    assert found.converged
    assert_allclose(found.coef, least, atol=1e-5)


# Each has nlme's estimates and standard errors, by maximum likelihood.
BESIDE_NLME = {
    "Orange": (
        "circumference ~ top / (1 + exp((middle - age) / width))",
        {"top": N(0, 1000), "middle": N(0, 1000), "width": N(0, 1000)},
        {"top": "~ (1 | Tree)"},
        [(191.05, 16.15), (722.56, 35.15), (344.17, 27.15)],
    ),
    "Loblolly": (
        "height ~ top + (start - top) * exp(-exp(log_rate) * age)",
        {"top": N(100, 50), "start": N(0, 20), "log_rate": N(-3, 2)},
        {"top": "~ (1 | Seed)"},
        [(101.45, 2.462), (-8.627, 0.318), (-3.2338, 0.0343)],
    ),
    "DNase": (
        "density ~ low + (high - low) / (1 + exp((middle - log(conc)) / width))",
        {"low": N(0, 1), "high": N(2, 2), "middle": N(1, 2), "width": N(1, 0.5)},
        dict.fromkeys(["low", "high", "middle"], "~ (1 | Run)"),
        [(0.0345, 0.0092), (2.3416, 0.0495), (1.4065, 0.0332), (1.0035, 0.0164)],
    ),
}


@pytest.mark.parametrize("name", BESIDE_NLME)
def test_with_groups_the_mode_is_close_to_nlme(name):
    formula, prior, formulas, theirs = BESIDE_NLME[name]
    found = curve(formula, data("datasets", name), prior, formulas).closed_form()
    estimate, se = np.transpose(theirs)
    assert found.converged
    assert (np.abs(found.coef - estimate) < se / 2).all()


def test_the_mode_is_found_where_a_prior_contradicts_the_data():
    """The residuals are then so large that plain steps of Gauss and Newton never settle."""
    rows = PUROMYCIN.query("state == 'treated'")
    found = curve(ENZYME, rows, {"top": N(50, 12), "log_half": N(-2, 2)}, sigma=90).closed_form()

    def residuals(x):
        misses = rows.rate - x[0] * rows.conc / (np.exp(x[1]) + rows.conc)
        return [*misses / 90, (x[0] - 50) / 12, (x[1] + 2) / 2]

    least = optimize.least_squares(residuals, [50, -2], xtol=1e-14, ftol=1e-14).x
    assert found.converged
    assert_allclose(found.coef, least, rtol=1e-5)


# The model.


def test_the_defaults_follow_from_each_parameters_prior():
    rows = PUROMYCIN.assign(run=np.arange(23) % 4, x=np.arange(23.0))
    formulas = {"top": "~ state + (1 | run)", "log_half": "~ x"}
    model = curve(ENZYME, rows, ENZYME_PRIORS | {"top: state": N(-40, 7)}, formulas)
    assert model.priors["top: Intercept"] == N(200, 100)
    assert model.priors["top: state[T.untreated]"] == N(-40, 7)
    assert model.priors["log_half: x"].sigma == pytest.approx(2 / rows.x.std())
    assert model.priors["top: sd(Intercept|run)"] == bl.Exponential(1 / 100)
    assert "with mu the curve" in repr(model)


def test_sigma_prior_is_for_the_noise_alone():
    priors = enzyme(sigma="~ conc", sigma_prior=N(1, 3)).priors
    assert priors["log_sigma: conc"] == N(1, 3)
    assert priors["top: Intercept"] == N(200, 100)


def rise(dose, e, b):
    return dose ** np.exp(b) / (np.exp(e) ** np.exp(b) + dose ** np.exp(b))


RISE = "1 / (1 + (exp(e) / dose) ** exp(b))"
# The right side, the arguments, and SciPy's distribution given the curve, the rows and the draws.
LIKELIHOODS = {
    "student": (
        RISE,
        {"noise": bl.StudentNoise(nu=4), "sigma": 0.1},
        lambda mu, rows, b: stats.t(4, mu, 0.1),
    ),
    "laplace": (RISE, {"noise": "laplace"}, lambda mu, rows, b: stats.laplace(mu, b["sigma"])),
    "known errors": (RISE, {"sigma": "se"}, lambda mu, rows, b: stats.norm(mu, rows.se)),
    "varying noise": (
        RISE,
        {"sigma": "~ se"},
        lambda mu, rows, b: stats.norm(
            mu, np.exp(b["log_sigma: Intercept"] + b["log_sigma: se"] * rows.se.to_numpy())
        ),
    ),
    "one trial": (RISE, {"family": "binomial"}, lambda mu, rows, b: stats.bernoulli(mu)),
    "binomial": (
        RISE,
        {"family": "binomial", "trials": "n"},
        lambda mu, rows, b: stats.binom(rows.n, mu),
    ),
    "poisson": (f"n * {RISE}", {"family": "poisson"}, lambda mu, rows, b: stats.poisson(20 * mu)),
}


@pytest.mark.slow_for("student|known|one trial")
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_each_likelihood_with_a_dose_of_0(name, tmp_path):
    right, options, distribution = LIKELIHOODS[name]
    rows = pd.DataFrame({"dose": DOSES.repeat(5), "n": 20, "se": np.resize([0.05, 0.1, 0.2], 90)})
    truth = {"sigma": 0.1, "log_sigma: Intercept": -3.0, "log_sigma: se": 5.0}
    y = distribution(rise(rows.dose.to_numpy(), 1.2, 0.7), rows, truth).rvs(random_state=0)
    fit = curve(f"y ~ {right}", rows.assign(y=y), {"e": N(1, 2), "b": N(0, 1)}, **options)
    fit = fit.sample(seed=1)

    b = {term: draws_of(fit, term).reshape(-1, 1) for term in fit.summary().index}
    theirs = distribution(rise(rows.dose.to_numpy(), *intercepts(fit, "e", "b")), rows, b)
    density = getattr(theirs, "logpmf" if "family" in options else "logpdf")
    assert_allclose(flat(fit.to_arviz(predictive=False)["log_likelihood"]["y"]), density(y))
    drawn = flat(fit.predict_draws(rows, seed=1))
    error = LIMIT * np.sqrt(theirs.var().mean(axis=0) / len(drawn))
    assert (np.abs(drawn.mean(axis=0) - theirs.mean().mean(axis=0)) <= error + 1e-12).all()
    check = fit.check()
    assert check.ok and check.complete == (name != "laplace"), check

    fit.save(tmp_path / "fit.nc")
    assert_frame_equal(bl.load(tmp_path / "fit.nc").predict(rows), fit.predict(rows))


def test_a_weight_counts_a_row_that_many_times_and_an_update_adds_rows():
    rows = PUROMYCIN.assign(w=1 + np.arange(23) % 3)
    repeated = rows.loc[rows.index.repeat(rows.w)]
    expected = curve(ENZYME, repeated, ENZYME_PRIORS, sigma=20).closed_form().coef
    weighted = curve(ENZYME, rows, ENZYME_PRIORS, sigma=20, weights="w")
    updated = curve(ENZYME, repeated[:9], ENZYME_PRIORS, sigma=20).update(repeated[9:])
    assert_allclose(weighted.closed_form().coef, expected, rtol=1e-7)
    assert_allclose(updated.closed_form().coef, expected, rtol=1e-7)


def test_a_streamed_file_gives_the_same_mode(tmp_path, monkeypatch):
    rows = pd.concat([PUROMYCIN] * 30)  # more than the search for starts samples
    rows.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    monkeypatch.setattr(opening, "CHUNK_ROWS", 400)
    streamed = enzyme(tmp_path / "rows.csv")
    assert not streamed._problem.rows.in_memory
    assert_allclose(streamed.closed_form().coef, enzyme(rows).closed_form().coef, rtol=1e-7)


def test_a_curve_reads_labels_and_transforms_as_a_formula_does():
    prior = dict.fromkeys("abc", N(0, 1e6))
    found = curve("rate ~ a + b * scale(conc) + c * (state == 'untreated')", PUROMYCIN, prior)
    line = bl.linear("rate ~ scale(conc) + state", PUROMYCIN, prior=bl.Flat(), intercept=bl.Flat())
    new = PUROMYCIN[10:15]
    assert_allclose(found.closed_form().predict(new), line.closed_form().predict(new), rtol=1e-7)


def test_a_smooth_in_a_parameter_follows_its_truth():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(200), "t": rng.uniform(0, 4, 200)})
    rows["y"] = rng.normal((10 + 2 * np.sin(6 * rows.x)) * np.exp(-rows.t / 2), 0.3)
    prior = {"a": N(10, 5), "k": N(0, 1)}
    fit = curve("y ~ a * exp(-exp(k) * t)", rows, prior, {"a": "~ s(x)"}).sample(seed=1)
    x = np.linspace(0.05, 0.95, 7)
    a = flat(fit.predict_draws({"x": x, "t": 0 * x}, kind="link").sel(level="a"))
    assert (np.abs(a.mean(axis=0) - 10 - 2 * np.sin(6 * x)) < LIMIT * a.std(axis=0)).all()
    assert a.std(axis=0).max() < 0.3


# The posterior, where it is awkward.


@pytest.mark.parametrize("power", ["(dose / exp(e)) ** b", "exp(b * (log(dose) - e))"])
def test_a_dose_of_0_under_a_power_counts_as_its_limit(power):
    """A slope b below 1 makes the derivative in the dose infinite there."""
    y = np.random.default_rng(0).normal(8 / (1 + (DOSES / 3) ** 0.8), 0.3)
    prior = {"top": N(8, 5), "e": N(1, 1), "b": N(1, 0.3)}
    fit = curve(f"y ~ top / (1 + {power})", {"dose": DOSES, "y": y}, prior, sigma=0.3)

    def log_density(top, e, b):
        of_priors = normal(top, 8, 5) + normal(e, 1, 1) + normal(b, 1, 0.3)
        return normal(y, top / (1 + (DOSES / np.exp(e)) ** b), 0.3).sum(axis=-1) + of_priors[..., 0]

    ranges = {"top": (7, 9, 60), "e": (0.4, 1.7, 60), "b": (0.5, 1.4, 60)}
    assert_has_posterior(fit.sample(seed=1), log_density, **ranges)


def test_a_curve_that_is_undefined_for_half_of_its_prior_is_not_biased():
    """No control died, so the posterior is highest where the probability turns negative."""
    dead = np.random.default_rng(0).binomial(20, rise(DOSES, 1.2, 0.7))
    formula = "dead ~ c + (1 - c) * dose**2 / (dose**2 + exp(2 * e))"
    prior = {"c": N(0, 0.1), "e": N(1, 2)}
    model = curve(formula, {"dose": DOSES, "dead": dead}, prior, family="binomial", trials=20)
    fit = model.sample(seed=1)

    def log_density(c, e):
        of_rows = stats.binom.logpmf(dead, 20, c + (1 - c) * rise(DOSES, e, np.log(2)))
        return of_rows.sum(axis=-1) + (normal(c, 0, 0.1) + normal(e, 1, 2))[..., 0]

    assert fit.diagnostics.ok
    assert_has_posterior(fit, log_density, c=(0, 0.15, 1500), e=(0.8, 1.7, 80))


@pytest.mark.filterwarnings("ignore:The draws should not be trusted yet")
def test_a_mode_at_which_the_curve_is_infinitely_steep_does_not_trap_the_chains():
    x = np.linspace(1, 5, 30)
    y = 2 * np.sqrt(x - 1) + 0.5 * np.resize([-0.2, 1, -1], 30)
    model = curve("y ~ c * sqrt(x - a)", {"x": x, "y": y}, {"c": N(0, 3), "a": N(1, 1)}, sigma=0.5)

    def log_density(c, a):
        of_priors = normal(c, 0, 3) + normal(a, 1, 1)
        return normal(y, c * np.sqrt(x - a), 0.5).sum(axis=-1) + of_priors[..., 0]

    with pytest.warns(bl.FitWarning, match="stopped before it reached the mode"):
        assert model.closed_form().coef["a: Intercept"] == pytest.approx(1, abs=1e-3)
    assert_has_posterior(model.sample(seed=1), log_density, c=(1.5, 2.4, 90), a=(0.2, 1, 1600))


def test_a_curve_that_overflows_for_most_of_its_prior_is_not_biased():
    t = np.linspace(0, 1000, 20)
    y = np.random.default_rng(0).normal(2 * np.exp(t / 500), 1)
    model = curve("y ~ a * exp(k * t)", {"t": t, "y": y}, {"a": N(0, 9), "k": N(5, 9)}, sigma=1)

    def log_density(a, k):
        of_priors = normal(a, 0, 9) + normal(k, 5, 9)
        return normal(y, a * np.exp(k * t), 1).sum(axis=-1) + of_priors[..., 0]

    assert_has_posterior(model.sample(seed=1), log_density, a=(0.8, 3.5, 200), k=(1e-3, 3e-3, 200))
    assert np.isinf(model.sample_prior(50, seed=1)["prior_predictive"]["y"]).any()


def test_a_plateau_that_the_data_never_reach_is_wide_and_left_to_the_prior():
    conc = np.linspace(0.002, 0.02, 12)
    rate = np.random.default_rng(0).normal(200 * conc / (0.3 + conc), 2)
    model = curve(ENZYME, {"conc": conc, "rate": rate}, ENZYME_PRIORS, sigma=2)
    with pytest.warns(bl.FitWarning) as caught:
        fit = model.sample(seed=1)

    def log_density(top, log_half):
        of_rows = normal(rate, top * conc / (np.exp(log_half) + conc), 2)
        return of_rows.sum(axis=-1) + (normal(top, 200, 100) + normal(log_half, -2, 2))[..., 0]

    assert any("The prior decides top: Intercept" in str(x.message) for x in caught)
    assert "The prior decides top: Intercept" in repr(fit)
    assert "The prior decides" not in repr(enzyme_fit())
    assert fit.summary().loc["top: Intercept", "sd"] > 70
    assert_has_posterior(fit, log_density, top=(0, 700, 700), log_half=(-6, 1, 500))


def test_two_rates_that_can_swap_are_named():
    prior = {"a1": N(1, 2), "k1": N(0, 2), "a2": N(1, 2), "k2": N(0, 2)}
    rows = pd.DataFrame({"time": np.linspace(0.1, 8, 40)})
    mean = 3 * np.exp(-3 * rows.time) + np.exp(-rows.time / 4)
    rows["conc"] = np.random.default_rng(0).normal(mean, 0.03)
    with pytest.warns(bl.FitWarning, match="more than one mode.* about 50%.*k1: .*k2: .* swap"):
        assert not curve(TWO_RATES, rows, prior).sample(seed=1).diagnostics.ok
    ordered = TWO_RATES.replace("exp(k1)", "exp(k2 + exp(k1))")
    assert curve(ordered, rows, prior).sample(seed=1).diagnostics.ok


def test_two_rates_that_can_swap_are_named_in_a_model_with_groups():
    model = theophylline({"lke": N(-1, 2), "lka": N(-1, 2), "lcl": N(-3, 1)}, varying=["lcl"])
    with pytest.warns(bl.FitWarning, match="modes differ in lke: Intercept, lka: Intercept"):
        assert not model.sample(seed=1).diagnostics.ok


def test_the_groups_can_overrule_the_order_that_the_priors_prefer():
    """Without them the rates fit alike either way round, and these priors have them swapped."""
    model = theophylline({"lke": N(0, 1.5), "lka": N(-2, 1.5), "lcl": N(-3, 1)})
    assert (
        model.sample(seed=1).hypothesis("`lka: Intercept` > `lke: Intercept`")["probability"] == 1
    )


@pytest.mark.slow
def test_nuts_draws_from_the_same_posterior_with_a_dose_of_0():
    formula = "rootl ~ low + (high - low) / (1 + exp(b * (log(conc) - e)))"
    prior = {"low": N(0, 5), "high": N(8, 5), "e": N(1, 2), "b": N(3, 1)}
    model = curve(formula, data("drc", "ryegrass"), prior)
    fits = [model.sample(seed=1, sampler=name) for name in ("hmc", "nuts")]
    assert_same_distribution(*(fit.idata["posterior"]["beta"].values for fit in fits))


@pytest.mark.slow
def test_the_check_passes_a_model_with_groups():
    check = theophylline_fit().check()
    assert check.ok and check.complete, check


def test_subjects_that_move_one_by_one_have_the_same_posterior(monkeypatch):
    """As they do in a large table, with their effects in both parameters together."""
    model = theophylline(rows=curves.table("25"))
    together = model.sample(seed=1)
    for name in ("_MANY_LEVELS", "_LARGE"):
        monkeypatch.setattr(f"bayes_linear.inference.samplers.hmc.standardised.{name}", 0)
    assert density_of(model._problem, rows_to_read(model._problem), 1).separate == 50

    def stacked(fit):
        effects = [fit.idata[f"group_{k}"]["effect"].values[:, :, :5, 0] for k in (0, 1)]
        return np.dstack([*(draws_of(fit, name) for name in fit.summary().index), *effects])

    assert_same_distribution(stacked(together), stacked(model.sample(seed=2)))


def test_the_check_sees_a_wrong_curve(monkeypatch):
    fit = enzyme().sample(seed=1)
    right = Nonlinear._base_eta
    monkeypatch.setattr(Nonlinear, "_base_eta", lambda *given: 1.01 * right(*given))
    assert not fit.check().ok


def test_the_samplers_quick_pass_is_the_plain_one(monkeypatch):
    """It shares the curve between the values of σ, and works it out in single precision."""
    problem = theophylline(rows=curves.table("500"))._problem
    quick = density_of(problem, rows_to_read(problem), 2)
    w = np.random.default_rng(0).normal(size=(2, quick.size)) @ np.diag(
        np.append(np.ones(quick.size - 3), [0.01] * 3)
    )
    found = quick.at(w)
    monkeypatch.setattr("bayes_linear.model.evaluation.SharesWork", int)
    monkeypatch.setattr("bayes_linear.inference.samplers.hmc.standardised.SharesWork", int)
    plain = density_of(problem, rows_to_read(problem), 2)
    assert (quick._passes.dtype, plain._passes.dtype) == (np.float32, np.float64)
    assert_allclose(found.log_density, plain.at(w).log_density, rtol=0, atol=2e-3)
    assert_allclose(found.gradient, plain.at(w).gradient, rtol=1e-4, atol=1e-2)


# The answers.


def enzyme_rate(fit, conc, state):
    top, log_half = intercepts(fit, "top", "log_half")
    top = top + draws_of(fit, "top: state[T.untreated]").reshape(-1, 1) * np.equal(
        state, "untreated"
    )
    return top * np.asarray(conc) / (np.exp(log_half) + np.asarray(conc))


def test_predictions_means_and_effects_follow_the_curves_columns():
    fit, conc, state = enzyme_fit(), PUROMYCIN.conc, PUROMYCIN.state.to_numpy(object)
    mu = enzyme_rate(fit, conc, state)
    sigma = draws_of(fit, "sigma").reshape(-1, 1)
    found = fit.predict(PUROMYCIN.drop(columns="rate"))
    assert_allclose(found["mean"], mu.mean(axis=0))
    assert_allclose(found["sd"] ** 2, mu.var(axis=0, ddof=1) + np.mean(sigma**2))
    below = stats.norm.cdf(found["lower"], mu, sigma).mean(axis=0)
    assert_allclose(below, 0.05, atol=LIMIT * np.sqrt(0.05 * 0.95 / len(mu)))

    def assert_same(answer, by_row):
        assert_allclose(answer.values.ravel(), by_row.mean(axis=1), rtol=1e-6)

    assert_same(fit.means({"conc": [0.3]}, draws=True), enzyme_rate(fit, 0.3, state))
    change = enzyme_rate(fit, conc, "untreated") - enzyme_rate(fit, conc, "treated")
    assert_same(fit.effects("state", draws=True), change)
    slope = (enzyme_rate(fit, conc + 1e-6, state) - enzyme_rate(fit, conc - 1e-6, state)) / 2e-6
    assert_same(fit.effects("conc", draws=True), slope)


@pytest.mark.parametrize("scale", ["model", "original"])
def test_a_slope_goes_through_the_curve_its_parameters_the_noise_and_the_groups(scale):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.uniform(1, 5, 120), "g": np.arange(120) % 10})
    half = np.exp(rng.normal(0, 0.5, 10))[rows.g]
    rows["y"] = np.exp(rng.normal(3 * rows.x / (half + rows.x), 0.05))
    prior = {"top": N(3, 2), "h": N(0, 1), "top: x": N(0, 0.01)}
    formulas = {"top": "~ x", "h": "~ (1 | g)"}
    model = curve("log(y) ~ top * x / (exp(h) + x)", rows, prior, formulas, sigma="~ x")
    with pytest.warns(bl.FitWarning):  # of so few draws
        fit = model.sample(20, chains=1, seed=1)
    options = {"scale": scale, "groups": "population", "draws": True}
    difference = fit.effects("x", values=[2 - 1e-4, 2 + 1e-4], **options) / 2e-4
    assert_allclose(fit.effects("x", at={"x": 2}, **options), difference, rtol=1e-5)

    if scale == "original":
        top, h = intercepts(fit, "top", "h")
        b = {term: draws_of(fit, term).reshape(-1, 1) for term in fit.summary().index}
        h = h + b["h: sd(Intercept|g)"] * stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
        sigma = np.exp(b["log_sigma: Intercept"] + 2 * b["log_sigma: x"])
        mean = np.exp((top + 2 * b["top: x"]) * 2 / (np.exp(h) + 2) + sigma**2 / 2).mean(axis=1)
        assert_allclose(fit.means({"x": [2]}, **options).values.ravel(), mean, rtol=0.01)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_a_populations_mean_does_not_depend_on_a_parameters_units(unit):
    """Each level's curve is a steep step, so a few nodes of quadrature would not do."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": np.tile(np.linspace(-3, 3, 30), 12), "g": np.arange(360) // 30})
    rows["y"] = rng.normal(1 / (1 + np.exp(6 * (rng.normal(size=12)[rows.g] - rows.x))), 0.05)
    formula = f"y ~ 1 / (1 + exp(6 * (m / {unit} - x)))"
    model = curve(formula, rows, {"m": N(0, 2 * unit)}, {"m": "~ (1 | g)"})
    fit = model.sample(seed=1)
    sd = draws_of(fit, "m: sd(Intercept|g)").reshape(-1, 1)[:100]
    m = intercepts(fit, "m")[0][:100] + sd * stats.norm.ppf((np.arange(5000) + 0.5) / 5000)
    found = fit.means({"x": [0.5]}, over=rows[:1], groups="population", draws=True)
    expected = stats.logistic.cdf(6 * (0.5 - m / unit)).mean(axis=1)
    assert_allclose(found.values.ravel()[:100], expected, atol=1e-3)


@pytest.mark.parametrize(("power", "finite"), [(3, True), (0.5, False)])
def test_the_slope_at_a_dose_of_0_is_its_limit(power, finite):
    y = np.random.default_rng(0).normal(rise(DOSES, 1, np.log(power)), 0.05)
    fit = curve(f"y ~ 1 / (1 + (exp(e) / x) ** {power})", {"x": DOSES, "y": y}, {"e": N(1, 1)})
    fit = fit.sample(seed=1)
    if finite:
        assert fit.effects("x", at={"x": 0})["mean"].item() == pytest.approx(0)
    else:
        with pytest.raises(bl.InputError, match="slope in x is not finite"):
            fit.effects("x")


def test_where_the_curve_is_undefined_there_is_no_answer():
    x = np.linspace(3, 9, 20)
    y = np.random.default_rng(0).normal(np.log(x - 1), 0.05)
    fit = curve("y ~ log(x - a)", {"x": x, "y": y}, {"a": N(0, 2)}).sample(seed=1)
    edge = np.quantile(intercepts(fit, "a"), 0.99)
    for kind in ("mean", "outcome"):
        with pytest.warns(bl.FitWarning, match="undefined for some draws"):
            found = fit.predict({"x": [edge, 5]}, kind=kind)
        assert found.isna().all(axis=1).tolist() == [True, False]
    with pytest.raises(bl.InputError, match="not finite in some rows and draws"):
        fit.effects("x", values=[edge, 5])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")
def test_leaving_out_a_subject_agrees_with_refitting_without_it():
    fit = theophylline_fit()
    by_weights = fit.loo(by="Subject")
    refitted = fit.kfold(12, by="Subject", joint=True)
    reliable = by_weights.pareto_k.values < 0.5
    assert reliable.sum() >= 6
    assert_allclose(by_weights.elpd_i.values[reliable], refitted.elpd_i.values[reliable], atol=0.2)


def test_the_figure_has_the_curve():
    figure = enzyme_fit().plot("curve", variable="conc", by="state")
    lines = [line for line in figure.axes[0].lines if line.get_gid() == "curve"]
    for line, state in zip(lines, ["treated", "untreated"], strict=True):
        x, y = line.get_data()
        assert_allclose(y, enzyme_rate(enzyme_fit(), x, state).mean(axis=0))


@pytest.mark.parametrize(
    "options", [{}, {"family": "binomial", "trials": 20}, {"family": "poisson"}]
)
@pytest.mark.slow_for("options[12]")
def test_the_report_is_whole(options, tmp_path):
    y = np.random.default_rng(0).binomial(20, rise(DOSES, 1.2, 0.7))
    formula = f"y ~ {1 if 'trials' in options else 20} * {RISE}"
    fit = curve(formula, {"dose": DOSES, "y": y}, {"e": N(1, 2), "b": N(0, 1)}, **options)
    fit.sample(seed=1).report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text("utf-8")
    assert "as dose changes" in page and "A plot is left out" not in page


def test_the_command_line(tmp_path, capsys):
    rows, saved = str(tmp_path / "rows.csv"), str(tmp_path / "fit.nc")
    PUROMYCIN.to_csv(rows, index=False)
    flags = ["--parameters", "top ~ state", "--parameters", "log_half", "--seed", "1", "--json"]
    flags += ["--prior", "top=normal:200,100", "--prior", "log_half=normal:-2,2"]
    assert main(["nonlinear", rows, ENZYME, *flags, "--save", saved]) == 0
    assert json.loads(capsys.readouterr().out)["summary"] == enzyme_fit().summary().to_dict("index")
    assert main(["effects", saved, rows, "conc", "--json"]) == 0
    (found,) = json.loads(capsys.readouterr().out)["effects"]
    assert found["mean"] == pytest.approx(enzyme_fit().effects("conc")["mean"].item())


# Bad input.


def code_that_writes(path):
    return [
        f"top * log_half * open('{path}', 'w').write('x')",
        f"top * log_half * __import__('pathlib').Path('{path}').touch()",
        f"top * log_half * (lambda: open('{path}', 'w'))()",
        f"top * log_half * exp([open('{path}', 'w') for x in conc])",
    ]


def test_the_expression_is_never_run_from_a_call_or_the_command_line(tmp_path, capsys):
    PUROMYCIN.to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--parameters=top", "--parameters=log_half"]
    flags += ["--prior=top=normal:0,1", "--prior=log_half=normal:0,1"]
    for code in code_that_writes(tmp_path / "ran"):
        with pytest.raises(bl.InputError, match="Cannot use"):
            curve(f"rate ~ {code}", PUROMYCIN, ENZYME_PRIORS)
        assert main(["nonlinear", str(tmp_path / "rows.csv"), f"rate ~ {code}", *flags]) == 2
        assert "Cannot use" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_the_expression_is_never_run_from_a_saved_fit(tmp_path):
    enzyme_fit().save(tmp_path / "fit.nc")
    holders = []  # of the formula: the family's record, and the design's

    def note(name, group):
        holders.extend((name, key) for key, x in group.attrs.items() if ENZYME in str(x))

    with h5py.File(tmp_path / "fit.nc") as file:
        note("/", file)
        file.visititems(note)
    assert len(holders) == 2
    for name, key in holders:
        changed = shutil.copy(tmp_path / "fit.nc", tmp_path / "changed.nc")
        with h5py.File(changed, "r+") as file:
            code = code_that_writes(tmp_path / "ran")[0]
            file[name].attrs[key] = file[name].attrs[key].replace(ENZYME, f"rate ~ {code}")
        with pytest.raises(bl.InputError, match="Cannot use"):
            bl.load(changed)
    assert not (tmp_path / "ran").exists()


BOTH = {"top": "~ 1", "log_half": "~ 1"}
MISTAKES = [
    ({"formula": f"{ENZYME} + base"}, "no column 'base'.* If 'base' is a parameter"),
    ({"parameters": BOTH | {"spare": "~ 1"}}, "parameter 'spare' is not used"),
    ({"prior": {"top": N(200, 100)}}, "parameter 'log_half' has no prior"),
    ({"prior": None}, "parameter 'top' has no prior"),
    ({"data": PUROMYCIN.assign(top=1.0)}, "'top' is both a parameter and a column"),
    ({"prior": ENZYME_PRIORS | {"top": bl.Flat()}}, "'top' needs a proper prior"),
    ({"prior": ENZYME_PRIORS | {"top": 200}}, "'top' needs a proper prior"),
    ({"prior": N(0, 1)}, "prior= takes one for each of 'top'"),
    ({"prior": ENZYME_PRIORS | {"tpo": N(0, 1)}}, "'tpo', which names no parameter"),
    ({"prior": ENZYME_PRIORS | {"top: x": N(0, 1)}}, "'x', which is not one of the slopes"),
    ({"prior": ENZYME_PRIORS | {"top: Intercept": N(0, 1)}}, "'top: Intercept' two priors"),
    ({"prior": ENZYME_PRIORS | {"log_sigma": N(0, 1)}}, "needs a formula, as in sigma="),
    ({"parameters": None}, "parameters= names the curve's parameters"),
    ({"parameters": BOTH | {"top": 200}}, "'top' takes a formula.* no starting value"),
    ({"parameters": BOTH | {"top": "~ 0 + state"}}, "'top' needs its intercept"),
    ({"parameters": BOTH | {"top": "~ rate"}}, "response, rate, is also among the predictors"),
    ({"formula": "rate ~ top * conc^log_half"}, r"\^ is not a power"),
    ({"formula": "top * conc / log_half"}, "Cannot read the formula"),
    ({"formula": "rate ~ top * (conc > log_half)"}, "'log_half' moves the curve only in jumps"),
    ({"formula": "rate ~ top * center(conc - log_half) * log_half"}, "'log_half' is a parameter"),
    ({"formula": "rate ~ top * state + log_half"}, "'state' holds labels"),
    ({"formula": "rate ~ top * log(conc - 0.03) + log_half"}, "rows labelled 0, 1, 12, 13,"),
    (
        {"formula": "rate ~ top * (conc - 0.02) + 0 * log_half", "family": "poisson"},
        "labelled 0, 1",
    ),
    ({"data": PUROMYCIN.eval("rate = 90 * conc / (1 + conc)")}, "fits every row exactly"),
    ({"data": PUROMYCIN.assign(conc=PUROMYCIN.conc.shift())}, "missing"),
    ({"family": "gamma"}, "family must be one of"),
    ({"trials": 5}, 'are for family="binomial"'),
    ({"family": "poisson", "sigma": 1}, "takes no sigma="),
]


@pytest.mark.parametrize(("changes", "message"), MISTAKES, ids=[x for _, x in MISTAKES])
def test_a_mistake_is_named(changes, message):
    call = {"formula": ENZYME, "data": PUROMYCIN, "parameters": BOTH, "prior": ENZYME_PRIORS}
    call |= changes
    with pytest.raises(bl.InputError, match=message):
        bl.nonlinear(call.pop("formula"), call.pop("data"), **call)


@pytest.mark.parametrize(
    "formula",
    [
        ENZYME,
        "rate ~ a * exp(-k * conc)",
        "rate ~ a * conc^b",
        "rate ~ 200 / (1 + (k / conc) ** 2)",
    ],
)
def test_a_curve_passed_to_linear_gets_a_call_that_works(formula):
    with pytest.raises(bl.InputError, match=r"write bl\.nonlinear\(") as error:
        bl.linear(formula, PUROMYCIN)
    call = re.search(r"bl\.nonlinear\(.*\)", str(error.value))[0]
    model = eval(call, {"bl": bl, "data": PUROMYCIN, "mean": 1, "sd": 10})
    assert model.rows == len(PUROMYCIN)


@pytest.mark.parametrize("right", ["conc * stat", "log(cnc) + stat", "conc + (1 + conc | run)"])
def test_a_misspelt_column_is_not_taken_for_a_parameter(right):
    with pytest.raises(bl.InputError, match="There is no column") as error:
        bl.linear(f"rate ~ {right}", PUROMYCIN)
    assert "nonlinear" not in str(error.value)
