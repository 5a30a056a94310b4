"""The samplers of group-level terms: against quadrature, each other, and awkward tables."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayes_linear as bl
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers import collector
from bayes_linear.inference.samplers.collapsed.mixture import Mixture
from bayes_linear.inference.samplers.collapsed.proposal import Proposal
from bayes_linear.posterior.diagnose.missed_modes import missed_modes
from tests.groups import DATA, RIGHTS, SCHOOLS, schools_fit
from tests.inference.samplers import harness

TAU = "sd(Intercept|school)"


@pytest.mark.slow_for("nuts")
@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_eight_schools(sampler):
    fit, y, se = schools_fit(sampler), SCHOOLS.y, SCHOOLS.se

    def log_density(mu, tau):
        rows = sum(stats.norm.logpdf(y[j], mu, np.hypot(se[j], tau)) for j in range(8))
        scale = stats.gmean(se)  # which is above sd(y)
        return rows + stats.norm.logpdf(mu, y.mean(), 2.5 * scale) - tau / scale

    axes = {"Intercept": np.linspace(-30, 45, 201), TAU: np.arange(0.0005, 45, 0.001)}
    harness.assert_matches_quadrature(fit, harness.quadrature(log_density, axes))
    assert not fit.diagnostics.divergences and fit.check().ok

    mu, tau = np.ix_(axes["Intercept"], axes[TAU][50::100])
    mass, pooling = special.softmax(log_density(mu, tau)), 225 / (225 + tau**2)
    found = fit.group_effects("school").iloc[0]
    assert abs(found["mean"] - (mass * (1 - pooling) * (28 - mu)).sum()) < 4.5 * found["sd"] / 50
    assert abs(found["pooling"] - (mass * pooling).sum()) < 4.5 * 0.17 / 50


def everything(fit):
    """The summary's rows, and the first level's effects of each term."""
    effects = (
        fit.idata[f"group_{k}"]["effect"][:, :, 0] for k in range(len(fit.model._problem.latent))
    )
    return np.dstack([*(harness.draws_of(fit, name) for name in fit.summary().index), *effects])


@pytest.mark.slow
@pytest.mark.parametrize("right", RIGHTS)
def test_the_two_samplers_agree(right):
    model = bl.linear(f"y ~ x + {right}", DATA, weights="w")
    collapsed, nuts = model.sample(seed=1), model.sample(seed=1, sampler="nuts")
    assert collapsed.sampler == "collapsed" and collapsed.check().ok
    harness.assert_same_distribution(everything(collapsed), everything(nuts))


def awkward(sizes, tau):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(size=len(g))
    eta = 0.5 * x + rng.normal(0, tau, len(sizes))[g]
    outcomes = {"y": eta + rng.normal(size=len(g)), "event": rng.logistic(size=len(g)) < eta}
    return pd.DataFrame({"g": g, "x": x, "count": rng.poisson(np.exp(2 + eta))} | outcomes)


AWKWARD = {
    "three groups": awkward([100] * 3, 1),
    "no spread": awkward([15] * 30, 0),
    "one group of 90%": awkward([540, *[3] * 20], 1),
}


@pytest.mark.slow_for("nuts")
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize(
    ("make", "response", "sampler"),
    [
        (bl.linear, "y", "auto"),
        (bl.linear, "y", "nuts"),
        (bl.logistic, "event", "auto"),
        (bl.poisson, "count", "auto"),
    ],
)
def test_awkward_groups_sample_cleanly(name, make, response, sampler):
    fit = make(f"{response} ~ x + (1 | g)", AWKWARD[name]).sample(seed=1, sampler=sampler)
    assert fit.diagnostics.ok and fit.check().ok


@pytest.mark.parametrize(
    "make",
    [
        lambda: bl.negative_binomial("count ~ x + (1 | b)", DATA),
        lambda: bl.logistic("event ~ x + z + w + (1 | a)", DATA, prior=bl.Horseshoe()),
    ],
    ids=["negative binomial", "horseshoe"],
)
@pytest.mark.slow
def test_other_families_and_priors(make):
    fit = make().sample(seed=1)
    assert fit.diagnostics.ok and fit.check().ok


def test_a_seed_repeats_and_many_effects_are_kept_compactly(monkeypatch):
    model = bl.linear(f"y ~ x + {RIGHTS[0]}", DATA)
    first = everything(model.sample(seed=1))
    monkeypatch.setattr(collector, "_COMPACT", 0)
    again = model.sample(seed=1)
    assert again.idata["group_0"]["effect"].dtype == np.float32
    np.testing.assert_allclose(everything(again), first, rtol=1e-7)
    assert again.check().ok


@pytest.mark.parametrize("ridge", [0, 3])
def test_a_proposal_has_the_density_that_it_states(ridge):
    rng = np.random.default_rng(0)
    start = Proposal(Mixture.of(np.ones(1), np.zeros((1, 2)), np.eye(2)[None]))
    proposal = start.refitted(np.log(rng.gamma(1, size=(3000, 2))) @ [[1, ridge], [0, 1]])
    assert (proposal.shear != np.eye(2)).any() == bool(ridge)
    points = proposal.draw(rng, (40_000,))
    target = stats.norm.logpdf(points @ [[1, -ridge], [0, 1]], -0.5).sum(axis=1)
    ratios = np.exp(target - proposal.log_density(points))
    assert (
        len(proposal.mixture.shares) > 2
        and proposal.knots is not None
        and abs(ratios.mean() - 1) < 4.5 * stats.sem(ratios)
    )


def test_a_second_mode_is_sampled_or_announced():
    data = awkward([10] * 30, 0.3)

    def sample(far):
        options = {"intercept": bl.Normal(far, 0.8), "group_sd": bl.HalfCauchy(1), "sigma": 1}
        return bl.linear("y ~ (1 | g)", data, **options).sample(seed=1)

    means, tau = data.groupby("g")["y"].mean(), np.geomspace(1e-3, 100, 2000)

    def share_of_the_far_mode(far):
        V = (tau[:, None, None] ** 2 + 0.1) * np.eye(30) + 0.64
        heights = (
            -np.linalg.slogdet(V)[1] / 2
            - (means - far).to_numpy() @ np.linalg.solve(V, (means - far).to_numpy()).T / 2
        )
        return special.softmax(heights + np.log(tau / (1 + tau**2)))[tau > 2].sum()

    far = optimize.brentq(lambda far: share_of_the_far_mode(far) - 0.5, 5, 20, xtol=0.01)
    with warnings.catch_warnings(action="ignore", category=bl.FitWarning):  # of a low ESS
        fit = sample(far)
    beyond = 1.0 * (harness.draws_of(fit, "sd(Intercept|g)") > 2)
    assert abs(beyond.mean() - share_of_the_far_mode(far)) < harness.LIMIT * harness.az.mcse(beyond)
    draws, near = fit._draws(), beyond == 0
    half = Draws(draws.beta[near][None], {k: x[near][None] for k, x in draws.scales.items()})
    assert not draws.doubts and "more than one mode" in missed_modes(fit.model._problem, half)[0]


def test_an_exact_fit_is_never_called_sound():
    with pytest.warns(bl.FitWarning, match="fit every row exactly"):
        bl.linear("y ~ (1 | a)", DATA.assign(y=DATA.a**2)).sample(100, seed=1)


def far_apart(levels, ratio):
    """A table whose levels lie `ratio` times as far apart as the rows within them."""
    rng, g = np.random.default_rng(0), np.repeat(np.arange(levels), 5)
    y = rng.normal(0, ratio, levels)[g] + rng.normal(size=len(g))
    return pd.DataFrame({"y": y, "g": g})


@pytest.mark.parametrize(("levels", "ratio"), [(2000, 1e2), (20, 1e4)])
def test_levels_far_apart_leave_the_noise_within_them(levels, ratio):
    data = far_apart(levels, ratio)
    fit = bl.linear("y ~ (1 | g)", data, sigma=bl.Flat()).sample(seed=1)
    # Nothing is pooled, so σ² is inverse gamma, from the squares within the levels.
    squares = ((data.y - data.groupby("g").y.transform("mean")) ** 2).sum()
    variance = harness.draws_of(fit, "sigma") ** 2
    gap = variance.mean() - squares / (4 * levels - 3)
    assert abs(gap) < harness.LIMIT * harness.az.mcse(variance)
    assert fit.sampler == "collapsed" and fit.check().ok


def test_noise_that_is_lost_in_rounding_is_announced():
    with pytest.warns(bl.FitWarning, match="lost in rounding"):
        fit = bl.linear("y ~ (1 | g)", far_apart(20, 3e6)).sample(seed=1)
    assert not (check := fit.check()).ok and "lost in rounding" in check.table["note"].iloc[-1]


@pytest.mark.slow_for(r"\*")
@pytest.mark.parametrize("right", ["(C(w) | b)", "(x * z | c)"])
def test_many_scales_near_zero_sample_cleanly(right):
    fit = bl.linear(f"y ~ x + {right}", DATA).sample(seed=1)
    assert fit.sampler == "collapsed" and fit.diagnostics.ok and fit.check().ok


@pytest.mark.slow
@pytest.mark.parametrize("rows", [300, 5000])
def test_a_trend_beside_a_random_walk_samples_cleanly(rows):
    """The series' τ and ρ lie on a narrow ridge, and the smooth's τ may be 0."""
    rng = np.random.default_rng(1)
    y = 0.1 * rng.normal(size=rows).cumsum() + 0.3 * rng.normal(size=rows)
    fit = bl.linear("y ~ s(t) + ar1(t)", {"t": np.arange(rows), "y": y}).sample(seed=1)
    assert fit.sampler == "collapsed" and fit.diagnostics.ok and fit.check().ok
