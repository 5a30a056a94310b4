"""Hamiltonian Monte Carlo on standardised effects: its density, its draws, and its run."""

import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats

import bayes_linear as bl
from bayes_linear.api.constructors import model_of
from bayes_linear.inference.mixed import stages
from bayes_linear.inference.mixed.system import system_of
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.samplers.hmc import moves, passes, run, standardised
from bayes_linear.inference.samplers.hmc.standardised import Standardised
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.runtime import workers
from tests.groups import DATA, RIGHTS, dense
from tests.inference.mixed.test_working_variance import panel
from tests.inference.samplers import harness
from tests.inference.samplers.test_grouped import TAU, everything
from tests.model.families.test_own_family import Gamma

ROWS = DATA[:90].assign(grade=lambda d: np.digitize(d.y, [-0.5, 0.7]))
MODELS = {
    "slopes": lambda: bl.logistic("event ~ x + (1 + x | c) + (1 + x + z | a)", ROWS, weights="w"),
    "alpha": lambda: bl.negative_binomial("count ~ x + (1 | b) + s(z, k=5)", ROWS, offset="z"),
    "student": lambda: bl.linear("y ~ x + (1 + z | c)", ROWS, noise="student"),
    "series": lambda: bl.poisson("count ~ s(z, k=5) + ar1(b | a) + (1 | a)", ROWS),
    "panel": lambda: bl.negative_binomial("y ~ (1 | g) + ar1(t | g)", panel(9, 8, 0.8, alpha=10)),
    "smooths": lambda: bl.logistic(
        "event ~ s(x, by=w) + s(z, by=w)", ROWS.assign(w=ROWS.w.map("w{}".format))
    ),
    "ordinal": lambda: bl.ordinal("grade ~ x + (1 | b)", ROWS, prior=bl.Truncated(bl.Laplace(), 0)),
    "noise": lambda: bl.linear("y ~ x + (1 | a)", ROWS, sigma="~ z + (1 | c)"),
}


@pytest.fixture(autouse=True)
def levels_apart_in_small_tables(monkeypatch):
    monkeypatch.setattr(standardised, "_LARGE", 0)


def density_of(model):
    return Standardised(model._problem, model._problem.rows.load("").distinct(), 2)


def binary_groups(levels, size=3):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(levels), size)
    return pd.DataFrame(
        {"y": rng.logistic(size=len(g)) < rng.normal(-1, 3, levels)[g], "school": g}
    )


@pytest.mark.parametrize("right", RIGHTS)
def test_the_density_is_the_textbooks_with_the_jacobian(right, monkeypatch):
    monkeypatch.setattr(stages, "_TOGETHER", 6)
    model = bl.negative_binomial(f"count ~ x + {right}", ROWS, center=False, weights="w")
    density, gaps = density_of(model), []
    system, coordinates = density.system, density.coordinates
    for w in np.random.default_rng(0).normal(0, 0.5, (3, density.size)):
        steps = 1e-5 * np.eye(len(w))
        state = density.at(w + np.vstack([0 * w, steps, -steps]))
        jacobian = np.linalg.slogdet(
            np.subtract(*np.split(np.hstack([state.x, state.phi])[1:], 2)) / 2e-5
        )[1]
        psi, x = coordinates.constrain(state.phi[0]), state.x[0]
        X, Z, G = dense(model, ROWS, coordinates.report(psi))
        beta, b = system.theta(x), np.concatenate([b.ravel() for b in system.effects(x)])
        p = psi[0] / (psi[0] + np.exp(X @ beta + Z @ b))
        expected = ROWS["w"] @ stats.nbinom.logpmf(ROWS["count"], psi[0], p) + jacobian
        expected += stats.multivariate_normal(cov=G).logpdf(b)
        expected += model._problem.priors.log_density(beta) + coordinates.log_prior(
            psi, jacobian=True
        )
        gaps.append(state.log_density[0] - expected)
    assert np.ptp(gaps) < 1e-5


def test_so_is_that_of_a_panel_whose_information_follows_the_scales():
    rows = panel(9, 8, 0.8, alpha=10)
    model = bl.negative_binomial("y ~ (1 | g) + ar1(t | g)", rows)
    density, gaps = density_of(model), []
    system, coordinates = density.system, density.coordinates
    assert density.stages.in_order[-2].inner
    for w in np.random.default_rng(0).normal(0, 0.5, (3, density.size)):
        steps = 1e-5 * np.eye(len(w))
        state = density.at(w + np.vstack([0 * w, steps, -steps]))
        slopes = np.subtract(*np.split(np.hstack([state.x, state.phi])[1:], 2)) / 2e-5
        psi, x = coordinates.constrain(state.phi[0]), state.x[0]
        alpha, sd, tau, rho = coordinates.report(psi).values()
        beta, (of_groups, of_series) = system.theta(x), map(np.ravel, system.effects(x))
        mu = np.exp(beta + of_groups.repeat(8) + of_series)
        series = stats.multivariate_normal(cov=tau**2 * linalg.toeplitz(rho ** np.arange(8)))
        expected = stats.nbinom.logpmf(rows["y"], alpha, alpha / (alpha + mu)).sum()
        expected += stats.norm.logpdf(of_groups, 0, sd).sum()
        expected += series.logpdf(of_series.reshape(9, 8)).sum()
        expected += model._problem.priors.log_density(beta)
        expected += coordinates.log_prior(psi, jacobian=True) + np.linalg.slogdet(slopes)[1]
        gaps.append(state.log_density[0] - expected)
    assert np.ptp(gaps) < 1e-5


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_is_that_of_the_density(name):
    density = density_of(MODELS[name]())
    w = np.random.default_rng(0).normal(0, 0.3, density.size)
    steps = 1e-5 * np.eye(len(w))
    state = density.at(w + np.vstack([0 * w, steps, -steps]))
    slopes = np.subtract(*np.split(state.log_density[1:], 2)) / 2e-5
    size = density.system.size
    assert_allclose(state.gradient[0, :size], slopes[:size], atol=1e-5)
    # In the scales it is a one-sided difference, which only steers.
    assert_allclose(state.gradient[0, size:], slopes[size:], atol=0.05)
    assert_allclose(density.at(w[None], value=False).gradient[0], state.gradient[0], atol=1e-6)


@pytest.mark.parametrize(("mean", "single"), [(0, True), (16, False)])
def test_each_level_gets_its_own_rows_in_a_precision_that_suffices(mean, single):
    rng = np.random.default_rng(0)
    g = (1500 * rng.random(9000) ** 2).astype(int)
    h = rng.integers(30, size=9000)
    x = rng.random(9000)
    data = pd.DataFrame({"y": rng.poisson(np.exp(mean + x + np.sin(g))), "g": g, "h": h, "x": x})
    density = density_of(model := bl.poisson("y ~ x + (1 + x | g) + (1 | h)", data))
    system, rows = density.system, model._problem.rows.load("")
    w = np.pad(rng.normal(size=(2, system.size)), ((0, 0), (0, 4)))
    state = density.at(w)
    beta = model._problem.centring.to_beta(system.theta(state.x.T))
    eta = model._problem.eta(rows, beta, system.effects(state.x.T))
    each = data.y.to_numpy() * (eta[:, 0] - eta[:, 1]) - np.exp(eta[:, 1]) * np.expm1(
        eta[:, 0] - eta[:, 1]
    )
    found = np.subtract(*density._passes(state.x, {}, [{}])[1][:, 0])
    error = np.abs(found - np.bincount(rows.latent[0].codes, each)).max()
    assert error < 2e-4 and density._passes.dtype is (np.float32 if single else np.float64)
    by_level, gradient = density.of_levels(state, w[:, : density.separate])
    assert_allclose(by_level, state.level_log_densities, atol=1e-9)
    assert_allclose(gradient, state.gradient[:, : density.separate], atol=1e-6)


def binary_posterior(data, axes):
    z, counts = np.linspace(-6, 6, 241), np.bincount(data.groupby("school").y.sum())

    def log_density(mu, tau):
        p = special.expit(mu[..., None] + tau[..., None] * z)
        each = (
            n * np.log(p**k * (1 - p) ** (3 - k) @ stats.norm.pdf(z)) for k, n in enumerate(counts)
        )
        return sum(each) + stats.norm.logpdf(mu, 0, 2.5) - tau

    return harness.quadrature(log_density, axes)


BINARY = {
    60: {"Intercept": np.linspace(-4.5, 2, 131), TAU: np.linspace(0.3, 8, 155)},
    600: {"Intercept": np.linspace(-2.2, 0, 111), TAU: np.linspace(1.8, 4.6, 141)},
}


@pytest.mark.parametrize("levels", BINARY, ids=["all together", "level by level"])
@pytest.mark.slow_for(r"level by level")
def test_small_binary_groups_do_not_inherit_laplaces_bias(levels):
    model = bl.logistic("y ~ (1 | school)", data := binary_groups(levels))
    fit, exact = model.sample(seed=1), binary_posterior(data, BINARY[levels])
    assert fit.sampler == "hmc" and fit.check().ok
    harness.assert_matches_quadrature(fit, exact)
    axis, mass = exact[TAU]
    assert mass[axis < model.closed_form().parameters[TAU]].sum() < 0.25


@pytest.mark.filterwarnings("ignore::bayes_linear.FitWarning")
@pytest.mark.parametrize("levels", BINARY, ids=["of a trajectory", "of a level"])
def test_a_lenient_acceptance_step_fails_the_check(levels, monkeypatch):
    real, axes = moves._accepted, 1 + (levels > 100)
    monkeypatch.setattr(moves, "_accepted", lambda e, rng: real(e - 3 * (e.ndim == axes), rng))
    assert not bl.logistic("y ~ (1 | school)", binary_groups(levels)).sample(seed=1).check().ok


@pytest.mark.slow_for("600")
@pytest.mark.parametrize("shape", [(20, 40), (60, 600)], ids=str)
def test_crossed_groups_with_large_counts_mix(shape):
    rng, (a, b) = np.random.default_rng(0), np.indices(shape).reshape(2, -1)
    y = rng.poisson(np.exp(7 + rng.normal(size=shape[0])[a] + rng.normal(size=shape[1])[b]))
    fit = bl.poisson("y ~ (1 | a) + (1 | b)", {"y": y, "a": a, "b": b}).sample(seed=1)
    effects = [fit.idata[f"group_{k}"]["effect"].values[..., 0].transpose(2, 0, 1) for k in (0, 1)]
    assert fit.diagnostics.ok and harness.az.ess(np.concatenate(effects)).min() > 400


def test_a_family_from_outside_the_package_gets_it():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(12), 4)
    y = rng.gamma(4, np.exp(rng.normal(0.5, 0.7, 12)[g]) / 4)
    options = {"intercept": bl.Normal(0, 1), "group_sd": bl.Exponential(1)}
    fit = model_of(Gamma(4.0), "y ~ (1 | school)", {"y": y, "school": g}, **options).sample(seed=1)
    z = np.linspace(-6, 6, 241)

    def log_density(mu, tau):
        eta = mu[..., None] + tau[..., None] * z
        each = (np.exp(-16 * eta - 4 * total * np.exp(-eta)) for total in np.bincount(g, y))
        return sum(np.log(x @ stats.norm.pdf(z)) for x in each) - mu**2 / 2 - tau

    axes = {"Intercept": np.linspace(-1, 2, 121), TAU: np.arange(0.005, 2.2, 0.01)}
    assert fit.sampler == "hmc"
    harness.assert_matches_quadrature(fit, harness.quadrature(log_density, axes))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["slopes", "alpha", "series"])
def test_against_nuts(name):
    ours, nuts = (MODELS[name]().sample(seed=1, sampler=sampler) for sampler in ("hmc", "nuts"))
    harness.assert_same_distribution(everything(ours), everything(nuts))


@pytest.mark.slow
def test_against_the_collapsed_sampler():
    model = bl.linear(f"y ~ x + {RIGHTS[2]}", DATA, weights="w")
    ours, collapsed = model.sample(seed=1, sampler="hmc"), model.sample(seed=1)
    harness.assert_same_distribution(everything(ours), everything(collapsed))


@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
def test_the_draws_do_not_depend_on_the_cores(monkeypatch):
    model = bl.logistic("y ~ (1 | school)", binary_groups(600))
    monkeypatch.setattr(run, "_AMPLE_WORK", 1)
    found = []
    for cores in (1, 2):
        monkeypatch.setattr(workers, "cores", lambda cores=cores: cores)
        found.append(everything(model.sample(30, chains=3, tune=20, seed=1)))
    assert_array_equal(*found)
    assert len(np.unique(found[0][:, -1, 0])) == 3


def test_draws_that_are_worth_little_are_thinned(monkeypatch):
    monkeypatch.setattr(run, "_TURN_WITH_EFFECTS", 0.35)
    fit = bl.poisson("count ~ x + (1 | a)", ROWS).sample(seed=1)
    assert fit.diagnostics.table["ess_bulk"].min() > 600 and fit.check().ok


@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
def test_a_divergence_shortens_the_steps_unless_the_user_chose_them(monkeypatch):
    monkeypatch.setattr(moves, "_DIVERGENT", 0.2)
    model = bl.poisson("count ~ x + (1 | a)", ROWS)
    chosen, left = (model.sample(100, seed=1, target_accept=target) for target in (0.9, None))
    steps = [fit.idata["sample_stats"]["n_steps"].mean() for fit in (chosen, left)]
    assert (
        chosen.diagnostics.divergences > left.diagnostics.divergences and steps[1] > 1.5 * steps[0]
    )
    assert "diverged" in " ".join(chosen.diagnostics.problems)


@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
@pytest.mark.parametrize("options", [{"draws": 1, "tune": 0}, {"draws": 7, "tune": 3, "chains": 1}])
def test_the_shortest_runs(options):
    fit = bl.logistic("y ~ (1 | school)", binary_groups(600)).sample(**options, seed=1)
    assert fit.idata["group_0"]["effect"].shape == (
        options.get("chains", 4),
        options["draws"],
        600,
        1,
    )


@pytest.mark.parametrize("formula", ["count ~ x + z + w", "count ~ x + z + w + (1 | a)"])
def test_it_refuses_a_horseshoe(formula):
    with pytest.raises(bl.InputError, match=r'does not serve a horseshoe.*"nuts"'):
        bl.poisson(formula, ROWS, prior=bl.Horseshoe()).sample(sampler="hmc")


_LONG_FIT = """
import sys, numpy as np, bayes_linear as bl
rng = np.random.default_rng(0)
rows = {"y": rng.integers(2, size=80_000), "x": rng.random(80_000), "g": np.arange(80_000) % 50}
try:
    bl.logistic("y ~ x + (1 | g)", rows).sample(100_000, tune=10, progress=True)
except KeyboardInterrupt:
    print("stopped", "pytensor" in sys.modules or "numba" in sys.modules)
"""


@pytest.mark.slow
def test_a_long_fit_shows_progress_compiles_nothing_and_stops_at_ctrl_c():
    script = f"import signal; signal.signal(2, signal.default_int_handler){_LONG_FIT}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        shown = b""
        while shown.count(b"Sampling") < 2 and (more := process.stderr.read1()):
            shown += more
        process.send_signal(signal.SIGINT)
        assert b"Tuning" in shown and process.communicate(timeout=60)[0] == b"stopped False\n"


@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
@pytest.mark.parametrize("name", ["slopes", "alpha"])
def test_its_fit_can_be_pickled(name):
    fit = MODELS[name]().sample(20, tune=10, seed=1)
    assert pickle.loads(pickle.dumps(fit)).summary().equals(fit.summary())


def wave(n, rare=0):
    """A smooth's worth of events, and a column that is 1 in so many rows with none."""
    rng = np.random.default_rng(0)
    x = rng.random(n)
    y = rng.logistic(size=n) < np.sin(6 * x)
    return pd.DataFrame({"y": y, "x": x, "rare": 1 * (~y & (np.cumsum(~y) <= rare))})


@pytest.mark.filterwarnings("ignore:Separation")
def test_the_quadratic_steers_only_where_it_is_near():
    near = density_of(bl.logistic("y ~ s(x, k=6)", wave(20_000)))
    assert near._steering
    assert not density_of(bl.logistic("y ~ s(x, k=6) + rare", wave(20_000, rare=3)))._steering

    w = np.random.default_rng(0).normal(0, 0.5, (3, near.size))
    rows = bl.logistic("y ~ s(x, k=6)", wave(20_000))._problem.rows.load("")
    steered, exact = near.at(w), near.reading(rows).at(w)
    assert_allclose(steered.log_density, exact.log_density, atol=standardised._MOST_ROUNDING)
    assert 0 < np.abs(steered.gradient - exact.gradient).max() < 0.1


def test_a_quadratic_that_is_far_off_still_gives_the_exact_posterior(monkeypatch):
    monkeypatch.setattr(standardised, "_MANY_ROWS", 0)
    monkeypatch.setattr(standardised, "_MOST_REMAINDER", np.inf)
    y, g = np.array([3, 5, 9, 14, 22, 40]), np.arange(6)
    options = {"intercept": bl.Normal(2, 1), "group_sd": bl.Exponential(1)}
    model = bl.poisson("y ~ (1 | school)", {"y": y, "school": g}, **options)
    assert density_of(model)._steering
    eta = np.linspace(-3, 5, 161)

    def log_density(mu, tau):
        of_eta = stats.norm.pdf(eta, mu[..., None], tau[..., None])
        each = of_eta @ stats.poisson.pmf(y, np.exp(eta)[:, None])
        return np.log(each).sum(axis=-1) - (mu - 2) ** 2 / 2 - tau

    axes = {"Intercept": np.linspace(-0.5, 4.5, 101), TAU: np.arange(0.11, 4, 0.02)}
    fit = model.sample(seed=1, target_accept=0.6)
    harness.assert_matches_quadrature(fit, harness.quadrature(log_density, axes))


def test_chains_fork_to_share_the_reading_of_many_columns():
    def plan(formula):
        problem = bl.logistic(formula, wave(70_000).assign(g=lambda d: d.index % 5000))._problem
        return run._Plan.of(problem, problem.rows.load(""), Settings(1000, chains=4, seed=1))

    assert (plan("y ~ s(x, k=24)").forks, plan("y ~ x + (1 | g)").forks) == (10, 1)


@pytest.mark.parametrize("chains", [2, 5])
@pytest.mark.parametrize("levels", [40, 1500], ids=["long runs", "short runs"])
def test_a_pass_gives_the_sums_over_the_rows(levels, chains, monkeypatch):
    """The levels are of unequal sizes, and some lie across two pieces."""
    monkeypatch.setattr(passes, "_PIECE_ETA", 1)
    rng = np.random.default_rng(0)
    g = pd.factorize((levels * rng.random(4000) ** 2).astype(int), sort=True)[0]
    data = pd.DataFrame({"y": rng.poisson(1.0, 4000), "x": rng.normal(size=4000), "g": g})
    problem = bl.poisson("y ~ x + (1 | g)", data, center=False)._problem
    system, fit = system_of(problem), approximate(problem.without_latent)
    x = rng.normal(0, 0.3, (chains, system.size))
    reader = passes.Passes(system, problem.rows.load(""), chains, np.float64)
    gradient, by_level = reader(x, {}, [{}])
    assert_array_equal(reader.values(x, {}), by_level)

    X = np.column_stack([np.ones(4000), data["x"]])
    eta = x[:, g] + (fit.theta + x[:, -2:] @ fit.L.T) @ X.T
    score = data["y"].to_numpy() - np.exp(eta)
    in_effects = [np.bincount(g, of_chain) for of_chain in score]
    assert_allclose(gradient, np.hstack([in_effects, score @ X @ fit.L]), atol=1e-9)
    first, second = stats.poisson.logpmf(data["y"].to_numpy(), np.exp(eta[:2]))
    assert_allclose(by_level[0, 0] - by_level[1, 0], np.bincount(g, first - second), atol=1e-9)
