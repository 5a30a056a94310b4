"""The one factorisation, on every way in which terms can meet, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from bayes_linear.inference.mixed import blocks
from bayes_linear.inference.mixed.collapsed_likelihood import CollapsedLikelihood
from bayes_linear.inference.mixed.laplace import Marginal
from bayes_linear.inference.mixed.system import squares_of
from tests.curves import ROWS, covariance

PRIORS = {"prior": bl.Normal(0, 2), "intercept": bl.Normal(0, 2), "center": False}
# Series with the same uneven times, which share one factor, and outnumber their summary's.
PANEL = ROWS.assign(g=np.arange(150) // 3, t=np.resize([0, 1, 3], 150))
TABLES = pytest.mark.parametrize("rows", [ROWS, PANEL], ids=["ragged", "balanced"])
NESTED = ["s(x)", "ar1(t)", "ar1(t | g)", "ar1(t | g) + (1 | g) + s(x)"]
CROSSED = ["ar1(t | g) + (1 | g) + (1 | h) + s(x)", "ar1(t | g) + ar1(t)", "(1 | t) + ar1(t | g)"]


def at_random(right, seed, rows=ROWS):
    marginal = Marginal(bl.linear(f"y ~ x + {right}", rows, **PRIORS)._problem)
    coordinates = marginal.coordinates
    psi = coordinates.constrain(np.random.default_rng(seed).normal(0, 0.6, coordinates.size))
    values = coordinates.report(psi)
    G = 4 * (1 + np.outer(rows.x, rows.x)) + covariance(rows, values)
    return marginal, psi, G, G + values["sigma"] ** 2 * np.eye(len(rows))


def eta_of(problem, system, x):
    beta = problem.centring.to_beta(system.theta(x))
    return problem.eta(problem.rows.load(""), beta, system.effects(x))


def test_only_a_balanced_panel_shares_its_factor():
    for rows, period in [(ROWS, 0), (PANEL, 3), (PANEL.iloc[1:], 0)]:
        marginal = at_random("ar1(t | g)", 0, rows)[0]
        (evidence,) = CollapsedLikelihood.of_each_nest(
            marginal.system, squares_of(marginal.problem)
        )
        ((piece,),) = evidence._blocks.batches
        assert piece.period == period and (piece.summary is not None) == bool(period)


@TABLES
@pytest.mark.parametrize("right", NESTED + CROSSED)
def test_the_marginal_and_the_ridge_solution(right, rows):
    marginal, psi, G, V = at_random(right, 0, rows)
    system = marginal.system
    found = (
        marginal.log_evidence(psi) + np.log(2 * np.pi) + np.linalg.slogdet(system.fixed_fit.L)[1]
    )
    assert found == pytest.approx(stats.multivariate_normal(cov=V).logpdf(ROWS.y), rel=1e-9)
    fitted = eta_of(marginal.problem, system, marginal.last.x)
    assert_allclose(fitted, G @ np.linalg.solve(V, ROWS.y), atol=1e-8)


@TABLES
@pytest.mark.parametrize("cached", [2**17, 1], ids=["whole", "in pieces"])
@pytest.mark.parametrize("right", NESTED)
def test_many_scales_at_once_give_the_density_and_the_draws(right, cached, rows, monkeypatch):
    monkeypatch.setattr(blocks, "_CACHED", cached)
    monkeypatch.setattr(blocks, "_FEWEST_LEVELS", 10)
    each = [at_random(right, seed, rows) for seed in range(3)]
    marginal, psi, G, V = each[0]
    problem, system, coordinates = marginal.problem, marginal.system, marginal.coordinates
    (evidence,) = CollapsedLikelihood.of_each_nest(system, squares_of(problem))
    points = np.array([[own[1] for own in each]])
    found = evidence.log_density(coordinates.precisions(points), points[..., 0])[0]
    assert np.ptp(found - [stats.multivariate_normal(cov=x[3]).logpdf(ROWS.y) for x in each]) < 1e-8

    S = 4000
    points, x = np.tile(psi, (1, S, 1)), np.empty((system.size + 1, 1, S))
    evidence.draw(coordinates.precisions(points), points[..., 0], np.random.default_rng(0), x, None)
    eta, sd = eta_of(problem, system, x[:-1, 0]), np.sqrt(np.diag(G - G @ np.linalg.solve(V, G)))
    assert np.abs((eta.mean(axis=1) - G @ np.linalg.solve(V, ROWS.y)) / sd).max() < 4.5 / S**0.5
    assert np.abs(eta.std(axis=1) / sd - 1).max() < 4.5 / (2 * S) ** 0.5


def test_one_absurd_set_of_scales_spoils_no_other():
    marginal, psi, *_ = at_random("ar1(t | g)", 0)
    (evidence,) = CollapsedLikelihood.of_each_nest(marginal.system, squares_of(marginal.problem))
    points = np.array([[psi, [1e-120, 1e130, 1.0], [1e130, 1e-130, -1.0], psi]])
    with np.errstate(all="ignore"):
        found = evidence.log_density(marginal.coordinates.precisions(points), points[..., 0])[0]
    assert found[0] == found[3] > max(found[1:3])


@pytest.mark.parametrize("kind", ["white noise", "no noise", "a level for each series"])
@pytest.mark.slow
def test_a_series_whose_mode_is_on_a_bound(kind):
    rng = np.random.default_rng(1)
    g, t = np.indices((5, 30)).reshape(2, -1)
    y = {
        "white noise": np.diff(rng.normal(size=151)),
        "no noise": rng.normal(size=(5, 31)).cumsum(axis=1)[:, 1:].ravel() + np.sin(t / 2) * 3,
        "a level for each series": rng.normal(0, 2, 5)[g] + np.diff(rng.normal(size=151)),
    }[kind]
    model = bl.linear("y ~ ar1(t | g)", {"y": y, "t": t, "g": g})
    fit = model.sample(seed=1)
    assert model.closed_form().converged and fit.diagnostics.ok
    assert fit.check().ok, fit.check()
