"""The tall sampler where it reads few rows: on awkward tables, tails included."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.inference.samplers.tall.remainders import Remainders, Split
from bayes_linear.inference.samplers.tall.subsampling import Subsampler
from tests.inference.samplers import harness


def two_groups(sizes, events):
    """Rows of two groups, and the exact posterior of the default model given its priors."""
    g = np.repeat([0.0, 1.0], sizes)
    y = np.concatenate([np.arange(n) < k for n, k in zip(sizes, events, strict=True)])

    def truth(model, axes):
        def log_density(a, b):
            counts = zip(sizes, events, (a, a + b), strict=True)
            rows = sum(k * eta - n * np.logaddexp(0, eta) for n, k, eta in counts)
            slope = stats.norm.logpdf(b, 0, model.priors["g"].sigma)
            return rows + slope + stats.norm.logpdf(a + b * g.mean(), 0, 2.5)

        return harness.quadrature(log_density, {k: np.linspace(*v, 1201) for k, v in axes.items()})

    return pd.DataFrame({"g": g, "y": y}), truth


@pytest.mark.slow_for("separated")
@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize(
    ("sizes", "events", "axes"),
    [
        ((999_995, 5), (300_000, 2), {"Intercept": (-0.86, -0.83), "g": (-9, 8)}),
        ((999_995, 5), (300_000, 0), {"Intercept": (-0.86, -0.83), "g": (-50, 5)}),
        ((99_000, 1_000), (30_000, 0), {"Intercept": (-0.88, -0.79), "g": (-50, -2)}),
        ((40_000, 10_000), (35, 15), {"Intercept": (-8.2, -6), "g": (-1.6, 2.4)}),
    ],
    ids=["seen 5 times", "seen 5 times, no event", "quasi-separated", "0.1% events"],
)
def test_against_quadrature(sizes, events, axes):
    frame, truth = two_groups(sizes, events)
    model = bl.logistic("y ~ g", frame)
    fit = model.sample(2000, seed=1)
    assert fit.sampler == "tall"
    assert fit.diagnostics.ok
    assert fit.idata["sample_stats"]["rows_touched"].mean() < len(frame) / 100
    harness.assert_matches_quadrature(fit, truth(model, axes))


def heavy_tailed(n=8000):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_t(1.5, n), rng.lognormal(0, 2, n), rng.standard_normal(n)])
    offset = rng.normal(0, 0.5, n)
    y = rng.random(n) < special.expit(X @ [0.3, 0, 1] - 2 + offset)
    return bl.logistic(X, y, weights=rng.integers(1, 3, n), offset=offset)


def rare_event(n=30_000):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 3))
    return bl.logistic(X, rng.random(n) < special.expit(X @ [0.7, -0.3, 0] - 6.4))


def counts(n=6000):
    rng = np.random.default_rng(0)
    X, exposure = rng.standard_t(5, (n, 3)), rng.lognormal(0, 1, n)
    return bl.poisson(X, rng.poisson(exposure * np.exp(X @ [0.3, 0, -0.2] - 3)), exposure=exposure)


def successes(n=5000):
    rng = np.random.default_rng(0)
    X, trials = rng.standard_t(5, (n, 3)), rng.integers(1, 4, n)
    y = rng.binomial(trials, special.ndtr(X @ [0.8, 0, -0.3] - 2))
    return bl.logistic(X, y, trials=trials, link="probit")


@pytest.mark.slow
@pytest.mark.parametrize("make", [heavy_tailed, rare_event, counts, successes])
def test_against_hmc(make):
    model = make()
    tall, hmc = model.sample(3000, seed=1), model.sample(seed=1, sampler="hmc")
    assert tall.sampler == "tall"
    harness.assert_same_distribution(*(f.idata["posterior"]["beta"].values for f in (tall, hmc)))


@pytest.mark.parametrize("make", [heavy_tailed, rare_event, counts, successes])
@pytest.mark.parametrize("length", [0.1, 1, 3, 10])
def test_the_bound_holds_for_every_light_row(make, length):
    problem = make()._problem
    split, rows = Split.of(problem), Remainders.of(problem, problem.rows.load(""))
    rng, light = np.random.default_rng(0), split.c > 0
    # The bound is tightest along a row's own direction, so those are the directions to try.
    along = rows.u[rng.choice(np.flatnonzero(light), 40)]
    z = length * along / np.linalg.norm(along, axis=1, keepdims=True) * rng.choice([-1, 1], (40, 1))
    proposal = np.vstack([-z[:20], length * rng.standard_normal((20, problem.d))])
    change = np.abs(rows.at(proposal @ rows.u.T) - rows.at(z @ rows.u.T))
    assert (change <= np.outer(split.M(z, proposal), split.c) + 1e-15)[:, light].all()


def test_subsampling_keeps_detailed_balance():
    """Forward over backward acceptance must equal the ratio that reading every row gives."""
    problem = rare_event()._problem
    split, rows = Split.of(problem), Remainders.of(problem, problem.rows.load(""))
    subsampler = Subsampler(problem, split, np.random.default_rng(0), tests=10_000)
    z, proposal = np.array([[2.0, 1.5, 0, 0]]), np.array([[-2.0, -1, 1, 0]])
    change = (rows.at(z @ rows.u.T) - rows.at(proposal @ rows.u.T)) @ (split.c > 0)
    ends = [np.repeat(x, 4000, axis=0) for x in (z, proposal)]
    there, back = (np.exp(np.minimum(subsampler.log_ratio(*e)[0], 0)) for e in (ends, ends[::-1]))
    error = np.hypot(*(stats.sem(x) / x.mean() for x in (there, back)))
    assert abs(change.item()) > 20 * error
    assert abs(np.log(there.mean() / back.mean()) - change.item()) < harness.LIMIT * error
    assert subsampler._of_every_row(z[0], proposal[0]) == pytest.approx(change.item())


def test_auto_leaves_an_unsound_table_to_hmc():
    rng = np.random.default_rng(0)
    few_events = bl.logistic(rng.standard_normal((5000, 6)), np.arange(5000) < 15)
    assert few_events.sample(seed=1).sampler == "hmc"
