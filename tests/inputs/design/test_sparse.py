"""Sparse rows give what the same rows give when dense, and wide ones need no d × d matrix."""

import tracemalloc
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

import bayes_linear as bl
from bayes_linear.inputs.formula.layout import Layout
from bayes_linear.model.building import build
from bayes_linear.sklearn import BayesianLogisticRegression
from tests.inference.samplers import harness

RNG = np.random.default_rng(0)
X = RNG.poisson(0.2, (300, 6)).astype(float)
X[:, 0], X[:, 1] = RNG.normal(2000, 3, 300), X[:, 1] > 0
ETA = (X - X.mean(axis=0)) @ [0.2, 1, -1, 0.5, 0, 0]
Y = ETA + RNG.normal(size=300)
EVENT = RNG.logistic(size=300) < ETA
WEIGHTS = RNG.integers(3, size=300)
GRADE = np.digitize(Y, [-1, 1])
RIDGE = {"prior": bl.Normal(0, 1), "intercept": bl.Flat()}
MODELS = {
    "linear": lambda X: bl.linear(X, Y, weights=WEIGHTS),
    "no intercept": lambda X: bl.linear(X, Y, intercept=False),
    "lasso": lambda X: bl.linear(X, Y, prior=bl.Laplace(0, 0.05)),
    "absolute": lambda X: bl.linear(X, Y, noise="laplace"),
    "student": lambda X: bl.linear(X, Y, noise="student"),
    "logistic": lambda X: bl.logistic(X, EVENT, weights=WEIGHTS),
    "logistic lasso": lambda X: bl.logistic(X, EVENT, prior=bl.Laplace(0, 0.1)),
    "counts": lambda X: bl.negative_binomial(X, np.exp(Y).round()),
    "ordinal": lambda X: bl.ordinal(X, GRADE),
    "multinomial": lambda X: bl.multinomial(X, GRADE),
}


@cache
def words(n=400, d=6000):
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(n), 8), (d * rng.random(8 * n) ** 4).astype(int)
    X = sparse.csr_array((np.ones(8 * n), places), shape=(n, d))
    return X, X @ rng.normal(size=d)


def draws(fit):
    return fit.idata["posterior"]["beta"].values


@pytest.mark.parametrize("name", MODELS)
def test_priors_and_modes_are_those_of_the_dense_matrix(name):
    ours, slow = MODELS[name](sparse.csc_matrix(X)), MODELS[name](X)
    assert list(map(str, ours.priors.values())) == list(map(str, slow.priors.values()))
    assert_allclose(ours.closed_form().parameters, slow.closed_form().parameters, 1e-6, 1e-8)
    assert_allclose(
        ours.closed_form().predict(sparse.coo_array(X)), slow.closed_form().predict(X), 1e-6
    )


@pytest.mark.parametrize("name", ["logistic", "logistic lasso", "counts", "multinomial"])
def test_the_wide_solver_finds_the_same_mode(name, monkeypatch):
    monkeypatch.setattr(build, "_WIDE", 1)
    found = MODELS[name](sparse.csr_array(X)).closed_form()
    assert "conjugate gradients" in found.method
    assert_allclose(found.parameters, MODELS[name](X).closed_form().parameters, 1e-6, 1e-8)


@pytest.mark.slow_for("True")
@pytest.mark.parametrize(
    ("name", "wide"),
    [
        ("logistic", False),
        ("logistic", True),
        pytest.param("multinomial", True, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_nuts_finds_the_same_posterior(name, wide, monkeypatch):
    monkeypatch.setattr(build, "_WIDE", 1 if wide else 1000)
    fit = MODELS[name](sparse.csr_array(X)).sample(seed=1)
    harness.assert_same_distribution(draws(fit), draws(MODELS[name](X).sample(seed=1)))
    check = fit.check()
    assert check.ok and check.complete, check
    draws(fit)[..., -1] += 0.3 * draws(fit)[..., -1].std()
    assert not fit.check().ok


def test_the_questions_have_the_dense_answers(tmp_path):
    ours, slow = (bl.linear(M, Y).sample(seed=1, sampler="exact") for M in (sparse.csr_array(X), X))
    ours.save(tmp_path / "fit.nc")
    loaded, rows = bl.load(tmp_path / "fit.nc"), (sparse.csr_array(X), Y)
    for ask in (
        lambda fit, **more: fit.effects("x1", by="x2", **more),
        lambda fit, **more: fit.loo_predict(**more)["mean"],
        lambda fit, **more: fit.r2(**more),
        lambda fit, **more: fit.plot("curve", variable="x0", **more).axes[0].lines[0].get_ydata(),
        lambda fit, **_: fit.score(rows),
        lambda fit, **_: fit.predict(rows[0]),
        lambda fit, **_: fit.predict(X),
        lambda fit, **_: fit.model.update((X[:9], Y[:9])).update(rows).closed_form().coef,
    ):
        assert_allclose([ask(ours), ask(loaded, data=rows)], [ask(slow)] * 2, rtol=1e-6)


def test_missing_infinite_and_repeated_entries():
    gappy = X.copy()
    gappy[[3, 7], [2, 4]] = np.nan
    with pytest.raises(bl.InputError, match="1 in 'x2'"):
        bl.linear(sparse.csr_array(gappy), Y)
    ours, slow = (
        bl.linear(M, Y, missing="drop").closed_form() for M in (sparse.csr_array(gappy), gappy)
    )
    with pytest.warns(bl.FitWarning, match="predicted as NaN"):
        assert_allclose(ours.predict(sparse.csr_array(gappy)), slow.predict(gappy))
    with pytest.raises(bl.InputError, match="x2 is infinite"):
        bl.linear(sparse.csr_array(np.nan_to_num(gappy, nan=np.inf)), Y)
    half = sparse.csr_array(X / 2)
    twice = sparse.csr_array(
        (half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr), X.shape
    )
    assert_allclose(bl.linear(twice, Y).closed_form().coef, bl.linear(X, Y).closed_form().coef)
    assert twice.nnz == 2 * half.nnz


@pytest.mark.parametrize("gap", [0, 1e-7])
def test_columns_that_repeat_exactly_or_nearly(gap):
    M = np.column_stack([X[:, 1:], X[:, 2] + gap * (X[:, 2] > 0) * Y])
    make = partial(bl.linear, prior=bl.Flat(), intercept=bl.Flat())
    if gap:
        found = [make(each, ETA**2).closed_form().coef for each in (sparse.csr_array(M), M)]
        assert_allclose(*found, rtol=1e-5)
    else:
        with pytest.raises(bl.InputError, match="linearly dependent"):
            make(sparse.csr_array(M), Y)


@pytest.mark.slow_for("contr")
@pytest.mark.parametrize("right", ["x + g", "0 + g + poly(x, 2)", "x * g + C(h, contr.sum)"])
def test_a_factor_of_many_levels(right, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(50, 1, 3000), "h": rng.integers(3, size=3000)})
    rows = rows.assign(
        g="g" + (np.arange(3000) % 210).astype(str), y=rows["x"] + rng.normal(size=3000)
    )
    ours = bl.linear(f"y ~ {right}", rows)
    assert ours._problem.rows.sparse
    fit = ours.sample(seed=1)
    assert fit.sampler == "exact" and fit.check().ok
    found = ours.closed_form().coef, fit.predict(rows[:50]), fit.effects("x")
    monkeypatch.setattr(Layout, "mostly_zeros", False)
    slow = (model := bl.linear(f"y ~ {right}", rows)).sample(seed=1)
    expected = model.closed_form().coef, slow.predict(rows[:50]), slow.effects("x")
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a, b, 1e-6, 1e-6)


@pytest.mark.parametrize("l1", [False, True])
def test_a_wide_mode_is_scikit_learns_and_nothing_is_dense(l1):
    X, eta = words()
    prior = bl.penalties.logistic_prior(1.0, l1=l1)
    tracemalloc.start()
    found = bl.logistic(X, eta > 0, prior=prior, intercept=bl.Flat()).closed_form()
    p = found.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.shape[0] * X.shape[1] / 2
    # Columns that repeat leave a lasso's coefficients open, so it is held to its gradient.
    pull, slopes = ((eta > 0) - p.to_numpy()) @ X, found.coef.iloc[1:].to_numpy()
    if l1:
        assert_allclose(pull[slopes != 0], np.sign(slopes[slopes != 0]), atol=1e-7)
        assert np.abs(pull).max() < 1 + 1e-7
    else:
        peer = LogisticRegression(solver="newton-cg", tol=1e-12).fit(X, eta > 0)
        assert_allclose(slopes, peer.coef_[0], atol=1e-7)


def test_wide_ridge():
    X, y = words()
    found, peer = bl.linear(X, y, sigma=2, **RIDGE).closed_form(), Ridge(4, tol=1e-12).fit(X, y)
    assert_allclose(found.coef, [peer.intercept_, *peer.coef_], atol=1e-7)


def test_the_textbook_model_of_a_wide_matrix():
    X, eta = words()
    model = bl.logistic(X, eta > 0, center=False, **RIDGE).to_pymc()
    point = {"intercept": 0.3, "slopes": np.cos(np.arange(X.shape[1]))}
    found = model.compile_logp([model["y"]], mode="FAST_COMPILE")(point)
    assert found == pytest.approx(
        special.log_expit(np.where(eta > 0, 1, -1) * (0.3 + X @ point["slopes"])).sum()
    )


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda X, y: bl.linear(X.toarray(), y), "not sparse"),
        (lambda X, y: bl.linear(X, y, prior=bl.Flat()), "flat prior on slopes"),
        (lambda X, y: bl.linear(X, y, prior=bl.Horseshoe()), "horseshoe"),
        (lambda X, y: bl.linear(X, y).closed_form(), "sigma=<number>"),
        (lambda X, y: bl.linear(X, y).sample(sampler="exact"), "5,000 columns"),
        (lambda X, y: bl.linear(X, y[1:]), "399 values"),
        (lambda X, y: bl.linear(X, y, sigma=1).closed_form().predict(X[:, 1:]), "6000 columns"),
    ],
)
def test_what_a_wide_matrix_cannot_have(ask, message):
    with pytest.raises(bl.InputError, match=message):
        ask(*words())


@pytest.mark.slow
def test_the_estimator_gives_a_column_of_zeros_no_weight():
    M = sparse.csr_array(np.column_stack([X, np.zeros(300)]))
    ours = BayesianLogisticRegression(prior=bl.Flat(), random_state=1).fit(M, EVENT)
    assert ours.coef_[0, -1] == 0
    assert_allclose(ours.predict_proba(np.column_stack([X, np.ones(300)])), ours.predict_proba(M))


@pytest.mark.slow
@pytest.mark.reference
def test_the_posterior_of_a_bag_of_words(reference):
    messages = pd.read_csv(reference / "classic" / "sms_spam.csv", keep_default_na=False)
    X = CountVectorizer().fit_transform(messages["text"])
    fit = bl.logistic(X, messages["label"], **RIDGE).sample(seed=1)
    check = fit.check()
    assert fit.diagnostics.ok and check.ok and check.complete, check
    assert fit.score((X, messages["label"]))["error_rate"] < 0.01
