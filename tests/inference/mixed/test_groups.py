"""Each way of integrating the effects out, against the dense textbook formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import bayes_linear as bl
from bayes_linear.inference.mixed import cholesky
from bayes_linear.inference.mixed.collapsed_likelihood import CollapsedLikelihood
from bayes_linear.inference.mixed.laplace import Marginal
from bayes_linear.inference.mixed.system import squares_of, system_of
from tests.groups import DATA, RIGHTS, SCHOOLS, SLEEP, dense

PRIORS = {"prior": bl.Normal(0.5, 2), "intercept": bl.Normal(0.5, 2), "center": False}
FLAT = dict.fromkeys(["prior", "intercept", "group_sd"], bl.Flat())


def at_random(right, seed, **options):
    """A model, some scales, and the design, the response's covariance and its density there."""
    model = bl.linear(f"y ~ x + {right}", DATA, **PRIORS, **options)
    marginal = Marginal(model._problem)
    coordinates = marginal.coordinates
    psi = coordinates.constrain(np.random.default_rng(seed).normal(0, 0.6, coordinates.size))
    values = coordinates.report(psi)
    X, Z, G = dense(model, DATA, values)
    V = 4 * X @ X.T + Z @ G @ Z.T + values["sigma"] ** 2 * np.eye(len(X))
    return (
        marginal,
        psi,
        (X, Z, G, V),
        stats.multivariate_normal(X.sum(axis=1) / 2, V).logpdf(DATA.y),
    )


@pytest.mark.parametrize("right", RIGHTS)
def test_the_marginal_and_the_ridge_solution(right):
    marginal, psi, (X, Z, G, V), expected = at_random(right, 0)
    system, found = marginal.system, marginal.log_evidence(psi)
    assert found + np.log(2 * np.pi) + np.linalg.slogdet(system.fixed_fit.L)[1] == pytest.approx(
        expected
    )
    pull = np.linalg.solve(V, DATA.y - X.sum(axis=1) / 2)
    assert_allclose(system.theta(marginal.last.x), 0.5 + 4 * X.T @ pull)
    assert_allclose(
        np.concatenate([b.ravel() for b in system.effects(marginal.last.x)]),
        G @ Z.T @ pull,
        atol=1e-10,
    )
    sd = np.sqrt(np.diag(4 * np.eye(2) - 16 * X.T @ np.linalg.solve(V, X)))
    assert_allclose(system.beta_sd(marginal.last.factor), sd)


@pytest.mark.parametrize("right", [*RIGHTS[:2], "(1 | a) + (1 + x | c) + (1 | c:w)"])
def test_a_nest_has_the_same_marginal(right):
    gaps = []
    for seed in range(3):
        marginal = Marginal(bl.linear(f"y ~ x + {right}", DATA, **PRIORS)._problem)
        problem, coordinates = marginal.problem, marginal.coordinates
        psi = coordinates.constrain(np.random.default_rng(seed).normal(0, 0.6, coordinates.size))
        (nest,) = CollapsedLikelihood.of_each_nest(system_of(problem), squares_of(problem))
        precisions = coordinates.precisions(psi[None, None])
        found = nest.log_density(precisions, psi[None, None, 0])
        gaps.append(found.item() - marginal.log_evidence(psi))
    assert np.ptp(gaps) < 1e-8


def test_nesting_is_found_without_being_written():
    problem = bl.linear(f"y ~ {RIGHTS[2]} + (1 | a:w)", DATA)._problem
    found = CollapsedLikelihood.of_each_nest(system_of(problem), squares_of(problem))
    assert [[problem.latent[k].name for k in n.terms] for n in found] == [
        ["c", "a"],
        ["b"],
        ["a:w", "a"],
    ]


def test_conjugate_gradients_stand_in_for_a_factor_that_is_too_large(monkeypatch):
    problem = bl.linear(f"y ~ x + {RIGHTS[2]}", DATA)._problem
    system, products = system_of(problem), squares_of(problem).products
    coordinates = Marginal(problem).coordinates
    precisions = coordinates.precisions(coordinates.start({"sigma": 1.0}))
    v = np.random.default_rng(0).normal(size=(system.size, 2))
    exact = cholesky.solve(system, products, precisions, v)
    monkeypatch.setattr(cholesky, "FEW_CROSSED", 5)
    rough = cholesky.solve(system, products, precisions, v)
    assert_allclose(rough, exact, atol=1e-4)
    assert not np.array_equal(rough, exact)


def test_it_is_the_shrinkage_formula():
    data, mu = SLEEP[:-25], 290
    known = {"sigma": 30, "group_sd": 20, "intercept": bl.Normal(mu, 1e-6)}
    model = bl.linear("Reaction ~ 1 + (1 | Subject)", data, **known)
    each = data.groupby("Subject")["Reaction"]
    means = each.apply(
        lambda y: bl.normal_mean(y, mu0=mu, sigma0=20, sigma=30).closed_form().coef.item()
    )
    for found in (model.closed_form(), model.find_map()):
        assert_allclose(mu + found.group_effects("Subject"), means)
    table = (fit := model.sample(seed=1)).group_effects("Subject")
    assert fit.check().ok
    assert_allclose(table["pooling"], 900 / (400 * each.size() + 900))
    assert_allclose(table["rows"], each.size())
    assert (
        np.abs(mu + table["mean"].to_numpy() - means) < 4.5 * table["sd"].to_numpy() / np.sqrt(4000)
    ).all()


def test_a_scale_may_rest_at_zero_and_need_not():
    found = bl.linear("y ~ (1 | school)", SCHOOLS, sigma="se", **FLAT).closed_form()
    assert found.parameters["sd(Intercept|school)"] == 0 == found.group_effects().abs().max()
    assert found.coef.item() == pytest.approx(np.average(SCHOOLS.y, weights=SCHOOLS.se**-2))

    def reml(tau):
        w = 1 / (tau**2 + SCHOOLS.se**2)
        return w @ (y - np.average(y, weights=w)) ** 2 - np.log(w).sum() + np.log(w.sum())

    y = 1.3 * SCHOOLS.y
    found = bl.linear("y ~ (1 | school)", SCHOOLS.assign(y=y), sigma="se", **FLAT).closed_form()
    assert found.parameters.iloc[1] == pytest.approx(
        optimize.minimize_scalar(reml, bounds=(0, 50)).x, abs=0.01
    )


def test_the_mode_under_priors_is_the_marginals():
    model = bl.linear("y ~ x + (1 + x | a)", DATA, **PRIORS)
    found = model.closed_form()

    def height(values):
        X, Z, G = dense(model, DATA, values)
        V = 4 * X @ X.T + Z @ G @ Z.T + values["sigma"] ** 2 * np.eye(len(X))
        priors = sum(model.priors[name].log_density(values[name]) for name in values.index[2:5])
        lkj = np.log1p(-(values.iloc[5] ** 2))
        return stats.multivariate_normal(X.sum(axis=1) / 2, V).logpdf(DATA.y) + priors + lkj

    assert found.log_density == pytest.approx(height(found.parameters))
    for step in 0.003 * np.vstack([np.eye(6)[2:], -np.eye(6)[2:]]):
        assert height(found.parameters + step) < found.log_density


def test_what_has_no_closed_form_or_no_posterior_says_why():
    with pytest.raises(bl.InputError, match="corner"):
        bl.linear("y ~ (1 | a)", DATA, noise="laplace").closed_form()
    with pytest.raises(bl.InputError, match="at least 3 levels"):
        bl.linear("y ~ (1 | event)", DATA, **FLAT).sample()
    model = bl.linear("y ~ x + (1 | a)", DATA)
    for call in (
        model.choose_ridge,
        model.log_marginal_likelihood,
        lambda: model.closed_form("gradient"),
    ):
        with pytest.raises(bl.InputError, match="group-level"):
            call()
    for sampler in ("exact", "tall"):
        with pytest.raises(bl.InputError, match="group-level"):
            model.sample(sampler=sampler)
    with pytest.raises(bl.InputError, match="is for group-level terms"):
        bl.linear("y ~ x", DATA).sample(sampler="collapsed")
