"""The density that NUTS sees, against the textbook model's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from bayes_linear.inference.mixed.system import system_of
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.pymc_model.choose import for_sampling
from bayes_linear.pymc_model.latent import KERNEL_DATA
from bayes_linear.pymc_model.stage_kernel import backward, forward
from tests.groups import DATA, RIGHTS, dense

ROWS = DATA[:90]


@pytest.mark.parametrize("right", RIGHTS)
def test_the_density_is_the_textbooks_with_the_jacobian(right):
    model = bl.poisson(f"count ~ x + {right}", ROWS, center=False, group_sd={"a": bl.HalfNormal(2)})
    problem, rng, gaps = model._problem, np.random.default_rng(0), []
    form, system, coordinates = (
        for_sampling(problem),
        system_of(problem),
        ScaleCoordinates(problem, {}),
    )
    graph = form.model()
    logp = graph.compile_logp(mode="FAST_COMPILE")
    for point in rng.normal(size=(2, form.size)):
        steps = 1e-5 * np.eye(form.size)
        psi, x = form.psi_and_x(point + np.vstack([0 * point, steps, -steps]))
        mapped = np.hstack([coordinates.unconstrain(psi), x.T])
        jacobian = np.linalg.slogdet(np.subtract(*np.split(mapped[1:], 2)) / 2e-5)[1]
        X, Z, G = dense(model, ROWS, coordinates.report(psi[0]))
        beta = system.theta(x[:, 0])
        b = np.concatenate([b.ravel() for b in system.effects(x[:, 0])])
        expected = stats.poisson.logpmf(ROWS["count"], np.exp(X @ beta + Z @ b)).sum()
        expected += stats.multivariate_normal(cov=G).logpdf(b) + problem.priors.log_density(beta)
        expected += coordinates.log_prior(psi[0], jacobian=True) + jacobian
        v = vars(form.variables(point[None]))
        gaps.append(logp({name: v[name][0] for name in form.free}) - expected)
    assert np.ptp(gaps) < 1e-5


@pytest.mark.parametrize("right", [*RIGHTS, "s(z) + ar1(b | a) + (1 | a)"])
def test_the_pullback_is_the_derivative(right):
    form = for_sampling(bl.poisson(f"count ~ x + {right}", ROWS)._problem)
    data = [np.asarray(form.data[f"stages_{name}"], float) for name in KERNEL_DATA]
    size, rng = len(form.stages.gradient), np.random.default_rng(0)
    links = np.outer(form.data.get("follows0", []), [1, 0]).ravel()
    links[1::2] = 1
    used = np.r_[0, np.ones(len(form.data["diagonal"]) - 1), links]
    point = np.append(rng.normal(size=size), rng.uniform(0.2, 1, len(used)) * used)

    def outputs(at):
        return np.concatenate(forward(at[:size], at[size:], *data)[:2])

    seed, kept = rng.normal(size=size + 1), forward(point[:size], point[size:], *data)[2:]
    found = backward(seed[:size], seed[size:], *kept, point[size:], *data[:3], *data[4:])
    for way in rng.normal(size=(3, len(point))) * np.append(np.ones(size), used):
        change = (outputs(point + 1e-6 * way) - outputs(point - 1e-6 * way)) / 2e-6
        assert np.concatenate(found) @ way == pytest.approx(seed @ change, rel=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:PyTensor could not link to a BLAS")
def test_the_plain_model_is_the_textbooks():
    import pymc as pm

    model = bl.linear("y ~ x + (1 + x + z | a) + (1 | b)", ROWS, group_sd={"b": 0.5})
    plain, mode = model.to_pymc(), "FAST_COMPILE"
    names = [
        "beta",
        "a_effect",
        "b_effect",
        "a_sd",
        "sigma",
        "a_cholesky_0",
        "a_tau_0",
        "a_tau_1",
        "a_tau_2",
    ]
    mean = plain["y"].owner.op.dist_params(plain["y"].owner)[0]
    beta, a, b, sd, _, L, *tau, eta = pm.draw(
        [*map(plain.__getitem__, names), mean], random_seed=1, mode=mode
    )
    columns = np.column_stack([np.ones(len(ROWS)), ROWS.x, ROWS.z])
    own = b[np.unique(ROWS.b, return_inverse=True)[1], 0]
    assert_allclose(eta, columns[:, :2] @ beta + np.vecdot(columns, a[ROWS.a]) + own)
    at_zero = np.array([1, -ROWS.x.mean(), -ROWS.z.mean()]) * tau
    assert_allclose(np.diag(R := L @ L.T), 1)
    assert_allclose(sd, [np.sqrt(at_zero @ R @ at_zero), *tau[1:]])
    assert np.isfinite(plain.compile_logp(mode=mode)(plain.initial_point()))
