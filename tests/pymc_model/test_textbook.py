"""The model that `to_pymc()` returns, against formulas written out here."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from bayes_linear.pymc_model.effects import PartialCorrelations
from bayes_linear.pymc_model.whitening.layout import Layout
from tests.cases import arrays, model_of
from tests.groups import DATA

ROWS, UNCOMPILED = DATA[:90], "FAST_COMPILE"


def test_a_linear_models_density_is_the_textbooks():
    X, y = arrays("stackloss")
    priors = {"prior": bl.Normal(0, 2), "intercept": bl.Normal(20, 5), "sigma": bl.Exponential(0.3)}
    plain = model_of("stackloss", **priors).to_pymc()
    slopes = np.array([0.7, 1.3, -0.2])
    point = {"sigma_log__": np.log(3.0), "centred_intercept": 17.0, "slopes": slopes}
    expected = (
        stats.norm.logpdf(y, 17 + (X - X.mean(axis=0)) @ slopes, 3).sum()
        + stats.norm.logpdf(slopes, 0, 2).sum()
        + stats.norm.logpdf(17, 20, 5)
        + stats.expon.logpdf(3, scale=1 / 0.3)
    )
    logp = plain.compile_logp(jacobian=False, mode=UNCOMPILED)
    assert logp(point) == pytest.approx(expected)
    assert not plain.potentials


@pytest.mark.parametrize(
    ("name", "options"),
    [("diabetes", {}), ("stackloss", {"noise": "laplace"}), ("breast_cancer", {})],
)
def test_an_estimates_log_density_is_the_models(name, options):
    model = model_of(name, **options)
    mode, X = model.closed_form(), arrays(name)[0]
    intercept, *slopes = mode.coef
    point = {"centred_intercept": intercept + X.mean(axis=0) @ slopes, "slopes": np.array(slopes)}
    point |= {"sigma_log__": np.log(mode.sigma)} if mode.sigma else {}
    logp = model.to_pymc().compile_logp(jacobian=False, mode=UNCOMPILED)
    assert mode.log_density == pytest.approx(logp(point), rel=1e-10)


def test_a_grouped_model_is_the_textbooks():
    model = bl.linear("y ~ x + (1 + x + z | a) + (1 | b)", ROWS, group_sd={"b": 0.5})
    plain = model.to_pymc()
    names = ["beta", "a_effect", "b_effect", "a_sd", "a_cholesky_0"]
    names += ["a_tau_0", "a_tau_1", "a_tau_2"]
    mean = plain["y"].owner.op.dist_params(plain["y"].owner)[0]
    outputs = plain.replace_rvs_by_values([*map(plain.__getitem__, names), mean])
    rng, shapes = np.random.default_rng(0), Layout(model._problem).shapes
    point = {plain.rvs_to_values[plain[k]].name: rng.normal(size=x) for k, x in shapes.items()}
    evaluate = plain.compile_fn(
        outputs, inputs=plain.value_vars, mode=UNCOMPILED, on_unused_input="ignore"
    )
    beta, a, b, sd, L, *tau, eta = evaluate(point)
    columns = np.column_stack([np.ones(len(ROWS)), ROWS.x, ROWS.z])
    of_b = b[np.unique(ROWS.b, return_inverse=True)[1], 0]
    assert_allclose(eta, columns[:, :2] @ beta + np.vecdot(columns, a[ROWS.a]) + of_b)
    at_zero, R = np.array([1, -ROWS.x.mean(), -ROWS.z.mean()]) * tau, L @ L.T
    assert_allclose(np.diag(R), 1)
    assert_allclose(sd, [np.sqrt(at_zero @ R @ at_zero), *tau[1:]])
    assert np.isfinite(plain.compile_logp(mode=UNCOMPILED)(point))


def test_partial_correlations_are_those_of_the_matrix_and_map_back():
    transform, x = PartialCorrelations(4), np.random.default_rng(0).normal(size=(2, 6))
    L = transform.backward(pt.as_tensor(x)).eval(mode=UNCOMPILED)
    assert_allclose(transform.forward(pt.as_tensor(L)).eval(mode=UNCOMPILED), x)
    R = L[0] @ L[0].T
    assert_allclose(np.diag(R), 1)
    precision = np.linalg.inv(R)  # the last pair's is given both of the others
    assert np.tanh(x[0, -1]) == pytest.approx(
        -precision[2, 3] / np.sqrt(precision[2, 2] * precision[3, 3])
    )


def test_under_lkj_each_partial_correlation_has_its_beta_distribution():
    """With n rows, that of (a, b) is Beta(s, s) on (−1, 1), with s = η + (n − 2 − a)/2."""
    with pm.Model() as model:
        pm.LKJCorr("L", n=4, eta=2, default_transform=PartialCorrelations(4))
    logp, shapes = model.compile_logp(mode=UNCOMPILED), np.array([3, 3, 3, 2.5, 2.5, 2])
    for x in np.random.default_rng(0).normal(size=(3, 6)):
        c = np.tanh(x)
        expected = stats.beta.logpdf(c, shapes, shapes, -1, 2) + np.log(1 - c**2)
        assert logp({"L_partial__": x}) == pytest.approx(expected.sum())
