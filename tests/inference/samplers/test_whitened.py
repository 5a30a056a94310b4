"""Hamiltonian Monte Carlo with no latent terms: its density, its mass matrices, and its rows."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayes_linear as bl
from bayes_linear.inference.samplers.hmc import likelihood, run
from bayes_linear.inference.samplers.hmc.mass_matrix import DiagonalMassMatrix, SubspaceMassMatrix
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.runtime import workers
from tests.cases import wide
from tests.groups import DATA
from tests.inference.samplers import harness

ROWS = DATA.assign(grade=np.digitize(DATA.y, [-0.5, 0.7]), time=np.exp(DATA.y / 2))
ROWS["share"] = ROWS.time / (1 + ROWS.time)
WORDS = sparse.csr_array(np.random.default_rng(0).poisson(0.2, (len(ROWS), 5)).astype(float))
MODELS = {
    "triangle": lambda: bl.linear("y ~ x * z", ROWS, prior=bl.StudentT(3, 0, 1)),
    "known sigma": lambda: bl.linear("y ~ x", ROWS, sigma=2),
    "funnel": lambda: bl.linear(*wide(8, 12), prior=bl.StudentT(3, 0, 1), intercept=bl.Flat()),
    "bounds": lambda: bl.linear("y ~ x + z", ROWS, prior=bl.Truncated(bl.Normal(), 0, 0.3)),
    "alpha": lambda: bl.negative_binomial("count ~ x", ROWS, offset="z", weights="w"),
    "nu": lambda: bl.linear("y ~ x", ROWS, noise="student"),
    "shared scores": lambda: bl.beta("share ~ x", ROWS, weights="w"),
    "known precision": lambda: bl.beta("share ~ x", ROWS, precision=5),
    "cutpoints": lambda: bl.ordinal("grade ~ x + z", ROWS[:12]),
    "baseline": lambda: bl.survival("time ~ x", ROWS, event="event"),
    "outputs": lambda: bl.poisson("count ~ x", ROWS, zero_inflation="~ z"),
    "sparse": lambda: bl.multinomial(WORDS, ROWS.grade),
    "sparse baseline": lambda: bl.survival(WORDS, ROWS.time, event=ROWS.event),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_density_is_the_posteriors_with_the_jacobian_and_the_gradient_is_its(name, monkeypatch):
    monkeypatch.setattr(likelihood, "_PIECE", 300)
    problem = MODELS[name]()._problem
    density, posterior = (
        run.density_of(problem, run.rows_to_read(problem), 2),
        LogPosterior(problem),
    )
    gaps, steps = [], 1e-5 * np.eye(density.size)
    for w in np.random.default_rng(0).normal(0, 0.3, (3, density.size)):
        state = density.at(w + np.vstack([0 * w, steps, -steps]))
        x = np.hstack([state.x, state.phi])
        _, log_jacobian = np.linalg.slogdet(np.subtract(*np.split(x[1:], 2)) / 2e-5)
        expected = posterior.value(*posterior.unpack(x[:1]))[0] + log_jacobian
        gaps.append(state.log_density[0] - expected)

        slopes = np.subtract(*np.split(state.log_density[1:], 2)) / 2e-5
        assert_allclose(state.gradient[0, : problem.d], slopes[: problem.d], atol=1e-5)
        # In the scales it is a forward difference, off by half a step of 1e-4 times the curvature.
        # For log σ that is 2·(n + slope).
        assert_allclose(state.gradient[0], slopes, rtol=2e-4, atol=2e-4 * problem.n)
        assert_allclose(density.at(w[None], value=False).gradient[0], state.gradient[0], atol=1e-6)
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("diagonal", [False, True])
def test_a_mass_matrix_learns_a_gaussian_from_points_that_are_not_its_draws(diagonal):
    root = np.diag([0.1, 1, 5]) + (0 if diagonal else np.tri(3, k=-1) / 2)
    covariance = root @ root.T
    points = 3 + np.random.default_rng(0).uniform(size=(100_000, 3))
    first = SubspaceMassMatrix.of(sparse.eye_array(3, format="csr"), np.ones(3))
    first = DiagonalMassMatrix(np.ones(3)) if diagonal else first
    learnt = first.refitted(points, -points @ np.linalg.inv(covariance))
    assert_allclose(learnt.velocity(learnt.force(np.eye(3))), covariance, rtol=0.1, atol=1e-3)


def test_gaussian_noise_needs_no_rows_under_any_prior(tmp_path):
    model = bl.linear("y ~ x + z", ROWS, prior=bl.Laplace(0, 0.1))
    held = model.sample(seed=1, sampler="hmc")
    held.save(tmp_path / "fit.nc")
    discarded = bl.load(tmp_path / "fit.nc").model.sample(seed=2)
    assert discarded.sampler == "hmc"
    harness.assert_same_distribution(
        *(f.idata["posterior"]["beta"].values for f in (held, discarded))
    )


@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
def test_thousands_of_sparse_columns_need_no_square_or_dense_matrix():
    rng, n, d = np.random.default_rng(0), 2000, 6000
    X = sparse.random_array((n, d), density=8 / d, rng=rng, format="csr")
    model = bl.logistic(X, rng.random(n) < 0.5, prior=bl.Normal(0, 1))
    model.closed_form()
    tracemalloc.start()
    fit = model.sample(4, tune=10, seed=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert fit.sampler == "hmc" and peak < 8 * n * d / 2


@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
@pytest.mark.slow_for("funnel|sparse")
@pytest.mark.parametrize("name", ["alpha", "funnel", "sparse"])
def test_a_worker_process_gives_the_same_draws(name, monkeypatch):
    monkeypatch.setattr(run, "_AMPLE_WORK", 1)
    model, betas = MODELS[name](), []
    for cores in (1, 2):
        monkeypatch.setattr(workers, "cores", lambda cores=cores: cores)
        betas.append(model.sample(10, tune=10, seed=1, sampler="hmc").idata["posterior"]["beta"])
    assert betas[0].equals(betas[1])


_FIRST_FITS = """
import sys, numpy as np, bayes_linear as bl
rng = np.random.default_rng(0)
X, y = rng.normal(size=(60, 2)), rng.gamma(3, size=60)
for model in bl.gamma(X, y), bl.survival(X, y, event=y < 4), bl.linear(X, y, noise="student"):
    model.sample(seed=1).summary()
print(sorted({"pymc", "pytensor", "numba", "nutpie"} & set(sys.modules)))
"""


@pytest.mark.slow
def test_a_first_fit_loads_no_compiler():
    assert subprocess.check_output([sys.executable, "-c", _FIRST_FITS], text=True) == "[]\n"
