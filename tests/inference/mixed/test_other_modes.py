"""A group's sd, or a level's effect, that has two modes is sampled rightly or gets a warning."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.inference.mixed.sd_scan import starts_from_scan
from tests.groups import DATA, RIGHTS, SLEEP, SLOPES
from tests.inference.samplers import harness

Q20 = stats.norm.ppf((np.arange(20) + 0.5) / 20)
STUDIES = pd.DataFrame(
    {"y": [*0.01 * Q20, 0.53, -0.53, 0.53, -0.53], "se": [0.01] * 20 + [0.1] * 4, "g": range(24)}
)


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (bl.Normal(0, 1), stats.norm()),
        (bl.StudentT(3, 0, 1), stats.t(3)),
        (bl.Laplace(0.003, 0.004), stats.laplace(0.003, 0.004)),
    ],
    ids=["normal", "student", "laplace"],
)
def test_precise_studies_that_agree_and_imprecise_ones_that_do_not(prior, density):
    fit = bl.linear("y ~ 1 + (1 | g)", STUDIES, sigma="se", intercept=prior).sample(seed=1)
    mu, tau = np.ix_(np.linspace(-0.2, 0.2, 1601), np.geomspace(1e-6, 1, 600))
    each = (stats.norm.logpdf(y, mu, np.hypot(tau, se)) for y, se, _ in STUDIES.values)
    mass = special.softmax(sum(each) + density.logpdf(mu) + np.log(tau) - tau / STUDIES.y.std())
    summary = fit.summary()
    expected = [(mass * mu).sum(), (mass * tau).sum()]
    assert (abs(summary["mean"] - expected) < 4.5 * summary["mcse_mean"]).all()
    assert fit.check().ok
    if not prior.kink:
        assert fit.model.closed_form().parameters["sd(Intercept|g)"] < 0.01


@pytest.mark.slow
def test_large_levels_that_agree_and_small_ones_that_do_not():
    k = [*np.round(1e5 + 300 * Q20), 104, 102]
    rows = pd.DataFrame({"k": k, "n": [1e6] * 20 + [400] * 2, "g": range(22)})
    model = bl.logistic("k ~ 1 + (1 | g)", rows, trials="n")
    assert model.closed_form().parameters["sd(Intercept|g)"] < 0.003
    # By quadrature the far mode holds 0.5%, and NUTS cannot reach it from the near one.
    with pytest.warns(bl.FitWarning, match=r"near sd\(Intercept\|g\) = 0.3\d* holds about 0.[3-9]"):
        fit = model.sample(seed=1)
    assert fit.summary().loc["sd(Intercept|g)", "upper"] < 0.005


def test_a_prior_on_the_sd_that_contradicts_the_levels():
    rows = pd.DataFrame({"y": 1.9 * Q20, "se": 1.0, "g": range(20)})
    model = bl.linear("y ~ 1 + (1 | g)", rows, sigma="se", group_sd=bl.HalfStudentT(2, 0.01))
    check = model.sample(seed=1).check()
    assert len(starts_from_scan(model._problem)) == 2
    assert check.ok and check.table["comparison"].str.contains("quadrature").any()


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.slow
def test_single_far_rows_beside_large_levels_raise_no_alarm(seed):
    y = [*np.random.default_rng(seed).normal(size=6000), 4.778, -4.778, 4.778, -4.778]
    g = [*np.arange(12).repeat(500), 12, 13, 14, 15]
    check = bl.linear("y ~ 1 + (1 | g)", {"y": y, "g": g}).sample(seed=1).check()
    assert check.ok and check.table["comparison"].str.contains("quadrature").any(), check


def test_ordinary_groups_have_no_further_mode():
    models = [bl.linear(SLOPES, SLEEP), *(bl.linear(f"y ~ x + {right}", DATA) for right in RIGHTS)]
    models += [bl.poisson(f"count ~ x + {right}", DATA) for right in RIGHTS]
    assert not any(starts_from_scan(model._problem) for model in models)


def split_level(odd, formula="y ~ 1 + (1 | g)"):
    rng, g = np.random.default_rng(0), np.arange(12).repeat(8)
    y = [*(10 * rng.normal(size=12)[g] + rng.standard_t(4, 96)), *odd]
    rows = pd.DataFrame({"y": y, "g": [*map(str, g), *["odd"] * len(odd)]})
    return bl.linear(formula, rows, noise=bl.StudentNoise(4), sigma=1, group_sd=10)


@pytest.mark.parametrize(
    ("odd", "near"),
    [((-15, 15), 15), ((-15, -15, 15), -15), ((0, 30, 30), 30), ((-5, 5, 30, 30), 30)],
)
def test_the_closed_form_takes_a_levels_higher_mode(odd, near):
    found = split_level(odd).closed_form()
    assert found.coef["Intercept"] + found.group_effects()["odd"].item() == pytest.approx(
        near, abs=1
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_a_level_with_two_modes_is_named(seed):
    """Two rows at each put 12 nats between the modes. With one it is 6, which chains can cross."""
    with pytest.warns(bl.FitWarning, match="effects of g have two modes in 'odd'"):
        fit = split_level((-15, -15, 15, 15)).sample(seed=seed, sampler="nuts")
    assert fit.check().table["status"].eq("passed").any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
def test_forked_chains_travel_between_a_levels_modes_or_are_not_called_sound():
    fit = split_level((-15, 15)).sample(seed=1)
    effect = fit.idata["group_0"]["effect"].sel(level="odd").values[..., 0]
    above = 1.0 * (effect + harness.draws_of(fit, "Intercept") > 0)
    # The two rows are about as far from the other levels' mean, so each mode has about half.
    travels = np.abs(np.diff(above)).sum(axis=1).min() > 15
    near_half = abs(above.mean() - 0.5) < harness.LIMIT * harness.az.mcse(above)
    assert (travels and near_half) or not fit.diagnostics.ok


@pytest.mark.slow
def test_an_outlier_among_many_rows_is_no_second_mode():
    assert split_level((-15, -14, -15, -16, 15)).sample(seed=1).diagnostics.ok


@pytest.mark.parametrize("seed", range(3))
def test_counts_that_vary_less_than_a_poissons_have_no_mode_in_a_flat_alpha(seed):
    g = np.arange(10).repeat(20)
    rows = {"y": np.random.default_rng(seed).binomial(10, 0.3 + 0.03 * g), "g": g}
    with pytest.raises(bl.InputError, match=r"no mode.*alpha goes to infinity"):
        bl.negative_binomial("y ~ 1 + (1 | g)", rows, alpha=bl.Flat()).closed_form()
