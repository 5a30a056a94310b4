import arviz as az
import numpy as np
import pytest
from arviz_stats.base import array_stats as stats

import bayes_linear as bl
from bayes_linear.inference.convergence import figures
from bayes_linear.inference.draws import Draws
from bayes_linear.posterior.diagnose.diagnostics import diagnose
from tests.cases import model_of


def healthy():
    rng = np.random.default_rng(0)
    stats = {name: np.zeros((4, 500), bool) for name in ("diverging", "reached_max_treedepth")}
    stats |= {"energy": rng.standard_normal((4, 500)), "tree_depth": np.full((4, 500), 3)}
    return Draws(rng.standard_normal((4, 500, 2)), {}, stats)


def test_the_summary_is_arvizs_unrounded():
    fit = model_of("diabetes").sample(seed=1, sampler="hmc")
    ours = fit.summary(0.8)
    theirs = az.summary(fit.idata, ci_prob=0.8, ci_kind="eti", round_to="none")
    assert list(ours.index) == [*fit.model.terms, "sigma"]
    assert " ".join(ours.columns) == "mean sd lower upper mcse_mean ess_bulk ess_tail r_hat"
    theirs = theirs.rename(columns={"eti80_lb": "lower", "eti80_ub": "upper"})
    same = ours.columns.drop("ess_tail")
    np.testing.assert_allclose(ours[same], theirs[same], rtol=1e-6)
    tail = az.ess(fit.idata, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(ours["ess_tail"], np.append(tail["beta"], tail["sigma"]))
    np.testing.assert_allclose(fit.diagnostics.bfmi, az.bfmi(fit.idata)["energy"])


@pytest.mark.parametrize("length", [8, 101, 500])
def test_figures_equal_arvizs_own_with_ties_and_odd_lengths(length):
    values = np.random.default_rng(0).standard_t(3, (3, 4, length)).cumsum(axis=2)
    values[1] = values[1].round()
    theirs = [stats.mcse(values), stats.ess(values), stats.ess(values, method="tail", prob=0.05)]
    np.testing.assert_allclose(figures(values), np.transpose([*theirs, stats.rhat(values)]))


def test_healthy_draws_have_no_problems_in_any_units():
    draws = healthy()
    tiny = diagnose(Draws(draws.beta * 1e-20), ("a", "b"))
    assert tiny.ok
    np.testing.assert_allclose(
        tiny.table["ess_bulk"], diagnose(draws, ("a", "b")).table["ess_bulk"]
    )
    assert tiny.divergences is None


@pytest.mark.parametrize(
    ("part", "where", "value", "message"),
    [
        ("beta", np.s_[0, :, 1], np.linspace(1, 2, 500), "chains disagree about b"),
        ("beta", np.s_[:, :, 0], np.sin(np.arange(500) / 12), "draws of a are worth as few"),
        ("beta", np.s_[:, :, 0], np.nan, "draws of a never move, or are not finite"),
        ("beta", np.s_[:, :, 1], 0.1, "draws of b never move"),
        ("diverging", np.s_[1, :3], True, "3 of 2000 transitions diverged"),
        ("reached_max_treedepth", np.s_[0], True, "25% of the trajectories"),
        ("energy", np.s_[2], np.arange(500), "BFMI"),
    ],
)
def test_each_fault_is_named(part, where, value, message):
    draws = healthy()
    (draws.beta if part == "beta" else draws.stats[part])[where] = value
    found = diagnose(draws, ("a", "b"))
    assert not found.ok
    assert any(message in problem for problem in found.problems), found.problems


@pytest.mark.parametrize(
    ("options", "message"),
    [({"draws": 20}, "draws="), ({"draws": 1}, "too few"), ({"chains": 1}, "chains=4")],
)
def test_a_bad_fit_warns_without_being_asked(options, message):
    with pytest.warns(bl.FitWarning, match=message) as caught:
        fit = model_of("diabetes").sample(seed=1, sampler="hmc", **options)
    assert caught[0].filename == __file__
    assert "should not be trusted" in repr(fit)
