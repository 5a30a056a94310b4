"""The check passes sound fits, and fails when a fault is planted."""

from dataclasses import replace

import numpy as np
import pytest

import bayes_linear as bl
from bayes_linear.check import importance
from bayes_linear.check.draws import check_draws
from bayes_linear.inference.modes import joint_mode
from bayes_linear.inference.samplers import exact
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.pymc_model import objective
from bayes_linear.pymc_model.density import TextbookDensity
from tests.cases import FLAT, D, model_of, wide

MAP, ROWS = "find_MAP against the closed form", "gradient on the raw rows"


def failures(fit):
    check = fit.check()
    failed = set(check.table.loc[check.table["status"] == "failed", "comparison"])
    assert check.ok == (not failed)
    return failed


def diabetes():
    return model_of("diabetes").sample(seed=1, sampler="exact")


@pytest.mark.slow_for(r"student|heavy|laplace|mean")
@pytest.mark.parametrize(
    "make",
    [
        lambda: model_of("diabetes"),
        lambda: model_of("breast_cancer"),
        lambda: model_of("stackloss", noise="laplace"),
        lambda: model_of("stackloss", noise="student"),
        pytest.param(
            lambda: model_of("stackloss", prior=bl.Laplace(0, 0.1)), marks=pytest.mark.slow
        ),
        lambda: bl.linear("y ~ x", D, **FLAT),
        lambda: bl.normal_mean(D.y, mu0=0, sigma0=1, sigma=1),
    ],
    ids=["linear", "logistic", "laplace", "student", "lasso", "heavy tails", "mean"],
)
def test_a_sound_fit_passes_every_comparison(make):
    check = make().sample(seed=1, sampler="hmc").check()
    assert check.ok, check
    assert check.complete, check
    assert f"All {len(check.table)} comparisons passed" in repr(check)


def test_a_penalty_off_by_one_percent(monkeypatch):
    real = joint_mode.ridge
    monkeypatch.setattr(joint_mode, "ridge", lambda A, b, penalty, m: real(A, b, 1.01 * penalty, m))
    monkeypatch.setattr(joint_mode, "polish", lambda problem, beta, sigma: beta)
    assert failures(diabetes()) == {MAP, ROWS}


def test_a_missing_half(monkeypatch):
    real = TextbookDensity.prior
    monkeypatch.setattr(TextbookDensity, "prior", lambda *given: [x + x for x in real(*given)])
    assert MAP in failures(diabetes())


def test_a_leaked_jacobian(monkeypatch):
    """It adds log σ, as one observation fewer does."""
    real = objective.triangle_rows

    def one_fewer(problem):
        rows = real(problem)
        rows.weights[-1] -= 1
        return rows

    monkeypatch.setattr(objective, "triangle_rows", one_fewer)
    assert failures(diabetes()) == {MAP}


def test_a_wrong_triangle_that_both_sides_share(monkeypatch):
    monkeypatch.setattr(joint_mode, "polish", lambda problem, beta, sigma: beta)
    model = model_of("diabetes")
    wrong = model._problem.triangle.copy()
    wrong[3, -1] *= 1.001
    model = replace(model, _problem=replace(model._problem, triangle=wrong))
    assert failures(model.sample(seed=1, sampler="exact")) == {ROWS}


@pytest.mark.slow
def test_a_wrong_corner(monkeypatch):
    real = joint_mode.lad
    monkeypatch.setattr(joint_mode, "lad", lambda X, y, *rest: real(X, y + 0.01, *rest))
    assert failures(model_of("stackloss", noise="laplace").sample(seed=1, sampler="hmc")) == {
        MAP,
        ROWS,
    }


@pytest.mark.parametrize("name", ["diabetes", "breast_cancer"])
@pytest.mark.parametrize(("shift", "stretch"), [(0.2, 1), (0, 0.8)])
def test_draws_shifted_or_too_narrow(name, shift, stretch):
    fit = model_of(name).sample(seed=1, sampler="hmc")
    one = fit.idata["posterior"]["beta"].values[..., 2]
    one[:] = one.mean() + stretch * (one - one.mean()) + shift * one.std()
    table = fit.check().table
    assert set(table.loc[table["status"] == "failed", "term"]) == {fit.model.terms[2]}


def test_gaps_of_sound_draws_are_standard_normal():
    """The tolerance is a normal quantile, so this is what keeps false alarms under 0.1%."""
    problem = bl.linear("y ~ x", D)._problem
    gaps = np.array(
        [
            [row.gap for row in check_draws(problem, exact.sample(problem, settings))]
            for settings in (Settings(250, 4, seed) for seed in range(60))
        ]
    )
    squares = (gaps**2).mean(axis=1)
    assert abs(squares.mean() - 1) < 4.5 * squares.std() / np.sqrt(len(squares))


def test_a_missing_reference_neither_passes_nor_fails():
    fit = model_of("breast_cancer").sample(seed=1, sampler="hmc")
    check = replace(
        fit, model=replace(fit.model, _problem=replace(fit.model._problem, rows=None))
    ).check()
    assert set(check.table["status"]) == {"unavailable"}
    assert not check.ok and not check.complete
    assert check.verdict.startswith("Nothing could be compared")

    table = bl.linear(*wide()).sample(seed=1, sampler="exact").check().table
    assert "sigma=" in table["note"].iloc[0]
    assert set(table["status"].iloc[1:]) == {"passed"}


HORSESHOES = pytest.mark.parametrize(
    "make",
    [
        lambda: model_of("diabetes", prior=bl.Horseshoe()),
        lambda: bl.linear(*wide(), prior=bl.Horseshoe()),
        pytest.param(
            lambda: model_of("breast_cancer", prior=bl.Horseshoe()), marks=pytest.mark.slow
        ),
    ],
    ids=["linear", "wide", "logistic"],
)


@pytest.mark.slow_for("linear")
@HORSESHOES
@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
@pytest.mark.slow
def test_a_horseshoe_passes_and_fails_for_each_fault(make):
    fit = make().sample(seed=1)
    assert not failures(fit)
    for group, name, fault in [
        ("posterior", "beta", lambda x: x + 0.3 * x.std(axis=(0, 1))),
        ("posterior", "beta", lambda x: x - 0.3 * (x - x.mean(axis=(0, 1)))),
        ("latent", "tau", lambda x: 1.5 * x),
    ]:
        wrong = replace(fit, idata=fit.idata.copy(deep=True))
        values = wrong.idata[group][name].values
        values[:] = fault(values)
        assert failures(wrong), name


@pytest.mark.slow
def test_a_horseshoe_sampled_with_the_wrong_global_scale():
    model = model_of("diabetes", prior=bl.Horseshoe())
    fixed, slopes = model._problem.terms
    terms = fixed, replace(slopes, global_scale=2 * slopes.global_scale)
    wrong = replace(model, _problem=replace(model._problem, terms=terms)).sample(seed=1)
    assert failures(replace(wrong, model=model))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_one_far_row_raises_no_alarm(seed):
    rng = np.random.default_rng(seed)
    x = np.append(rng.standard_normal(19_999), 10_000)
    y = rng.random(20_000) < 1 / (1 + np.exp(-0.02 * seed * x))
    check = bl.logistic(x, y).sample(seed=1).check()
    assert MAP in set(check.table.query("status == 'passed'")["comparison"])
    assert check.ok, check


def test_identities_stand_in_where_importance_sampling_cannot(monkeypatch):
    monkeypatch.setattr(importance, "_MOST_K", -np.inf)
    fit = model_of("breast_cancer").sample(seed=1, sampler="hmc")
    assert not failures(fit) and not fit.check().complete
    one = fit.idata["posterior"]["beta"].values[..., 2]
    one += 0.3 * one.std()
    assert "mean gradient" in failures(fit)


def test_a_wrong_model_passes_and_the_verdict_says_what_it_vouches_for():
    x = np.linspace(-1, 1, 100)
    check = bl.linear("y ~ x", {"x": x, "y": x**2}).sample(seed=1, sampler="exact").check()
    assert check.ok
    assert check.verdict.endswith("the computation, and not for the choice of model.")
