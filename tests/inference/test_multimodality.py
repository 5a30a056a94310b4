"""A posterior with two modes is sampled rightly, or the fit says that it was not."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes import joint_mode
from bayes_linear.inference.modes.multistart import mode_shares
from bayes_linear.inference.modes.saddles import way_up
from bayes_linear.inference.multimodality import separate_modes
from bayes_linear.posterior.diagnose.missed_modes import missed_modes
from tests.inference.samplers import harness


def standard(n):
    return pd.DataFrame({"y": stats.zscore(np.random.default_rng(0).normal(size=n))})


def torn(n=100, far=25.14, **options):
    prior = bl.Normal(far, 1)
    return bl.linear("y ~ 1", standard(n), intercept=prior, sigma=bl.HalfCauchy(1), **options)


def marginal(n, far, mu):
    """The posterior of the mean, with σ summed out on a fine grid."""
    sigma = np.geomspace(0.5, 2000, 20_001)[:, None]
    rows = -n * np.log(sigma) - (n + n * mu**2) / (2 * sigma**2)
    joint = rows + stats.halfcauchy.logpdf(sigma) + np.log(sigma) + stats.norm.logpdf(mu, far)
    return special.softmax(special.logsumexp(joint, axis=0))


def test_the_default_sampler_is_right():
    fit, mu = torn().sample(seed=1), np.linspace(-1, 27, 701)
    mass, row = marginal(100, 25.14, mu), fit.summary().loc["Intercept"]
    assert mass @ mu == pytest.approx(9.7, abs=0.1)
    assert abs(row["mean"] - mass @ mu) < harness.LIMIT * row["mcse_mean"]
    assert fit.check().ok


def test_nuts_says_what_it_missed_and_a_saved_fit_remembers(tmp_path):
    with pytest.warns(bl.FitWarning, match=r"more than one mode.*sigma = 2\d.*exact"):
        fit = torn().sample(seed=1, sampler="nuts")
    fit.save(tmp_path / "fit.nc")
    assert bl.load(tmp_path / "fit.nc").diagnostics.problems == fit.diagnostics.problems
    assert not fit.diagnostics.ok


@pytest.mark.parametrize("far", [330, 335, 338, 345])
def test_the_exact_posterior_finds_the_higher_of_two_narrow_modes(far):
    mu = np.concatenate([np.linspace(0, 0.08, 160), far - 36 + np.linspace(0, 16, 160)])
    cells = np.repeat([0.08, 16], 160)
    sigma = np.concatenate([np.linspace(0.95, 1.05, 300), np.linspace(280, 330, 300)])[:, None]
    joint = -1e4 * np.log(sigma) - (1e4 + 1e4 * mu**2) / (2 * sigma**2) - (mu - far) ** 2 / 2
    joint += np.log(cells * np.repeat([0.1, 50], 300)[:, None] / (1 + sigma**2))
    fit = torn(10_000, far).sample(seed=1, sampler="exact")
    share = (harness.draws_of(fit, "Intercept") > 1).mean()
    assert share == pytest.approx(special.softmax(joint)[:, 160:].sum(), abs=0.01)


def test_laplaces_shares_are_near_the_exact_ones():
    found = sorted(separate_modes(torn()._problem), key=lambda local: local.theta[0])
    mu = np.linspace(-1, 27, 701)
    assert mode_shares(found)[0] == pytest.approx(marginal(100, 25.14, mu)[mu < 3].sum(), abs=0.05)


CLUSTERS = pd.DataFrame({"y": np.r_[-20 + standard(30).y, 20 - standard(30).y]})
CAUCHY = {"noise": bl.StudentNoise(1), "intercept": bl.Normal(0, 100)}
LINES = CLUSTERS.assign(x=np.tile(np.linspace(-3, 3, 30), 2), y=lambda d: d.x * d.y)


def counts(far):
    y = np.random.default_rng(0).poisson(50, 40)
    return bl.negative_binomial("y ~ 1", {"y": y}, exposure=50, intercept=bl.Normal(far, 0.1))


def student_prior(far):
    return bl.linear("y ~ 1", {"y": [0.0]}, intercept=bl.StudentT(30, far, 0.1), sigma=1)


@pytest.mark.parametrize(
    ("make", "ends"),
    [
        (lambda far: torn(far=far, noise="laplace"), (20, 30)),
        (lambda far: torn(far=far, noise=bl.StudentNoise(30)), (20, 30)),
        (counts, (0.6, 3)),
        (student_prior, (9, 20)),
    ],
    ids=["laplace", "student", "negative binomial", "student prior"],
)
def test_a_prior_against_the_data_gives_two_modes_that_one_chain_misses(make, ends):
    def with_the_prior(far):
        return separate_modes(make(far)._problem)[0].theta[0] > 0.5 * far

    low, high = ends
    first = with_the_prior(low)
    for _ in range(7):  # to where the two modes change places
        low, high = (far, high) if with_the_prior(far := (low + high) / 2) == first else (low, far)
    problem = make(far)._problem
    found = separate_modes(problem)
    assert len(found) == 2 and mode_shares(found).min() > 0.01
    one, z = found[0], np.random.default_rng(0).standard_normal((4, 1000, 1))
    scales = {
        k: np.full((4, 1000), np.exp(x))
        for k, x in zip(problem.optimised_parameters, one.phi, strict=True)
    }
    (doubt,) = missed_modes(problem, Draws(one.theta + z @ one.L.T, scales))
    assert f"Intercept = {found[1].theta[0]:.3g}" in doubt


@pytest.mark.slow_for("y ~ 1")
@pytest.mark.parametrize(("formula", "data"), [("y ~ 1", CLUSTERS), ("y ~ x", LINES)])
@pytest.mark.slow
def test_rows_of_two_kinds_are_never_called_sound(formula, data):
    model = bl.linear(formula, data, sigma=1, **CAUCHY)
    with pytest.warns(bl.FitWarning, match="more than one mode"):  # as the chain stays in one
        fit = model.sample(seed=1, chains=1, sampler="nuts")
    assert "several modes" in fit.check().table["note"].iloc[-1]
    with pytest.warns(bl.FitWarning, match="should not be trusted"):  # or seldom crosses
        model.sample(seed=1)


@pytest.mark.parametrize("sigma", [1, None])
@pytest.mark.slow
def test_the_mode_is_not_the_trough(sigma):
    model = bl.linear("y ~ 1", CLUSTERS, sigma=sigma, **CAUCHY)
    found = model.closed_form()
    mu = np.linspace(-25, 25, 501)
    scale = np.geomspace(0.3, 30, 200)[:, None] if sigma is None else 1
    heights = sum(stats.cauchy.logpdf(y, mu, scale) for y in CLUSTERS.y) + stats.norm.logpdf(
        mu, 0, 100
    )
    heights += model.priors["sigma"].log_density(scale) if sigma is None else 0
    assert found.converged and found.log_density >= heights.max()
    assert abs(found.coef.item()) > 15


def test_a_climb_from_the_trough_itself_leaves_it():
    problem = bl.linear("y ~ 1", CLUSTERS, sigma=1, **CAUCHY)._problem
    assert way_up(problem, np.zeros(1), problem.scales()) is not None
    found = joint_mode._beyond_saddles(problem, np.zeros(1), problem.scales())
    assert abs(found.beta[0]) > 15 and way_up(problem, found.beta, found.scales) is None
