"""What the rows say of a term's levels at other scales, against dense matrices and exact means."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from bayes_linear.inference.mixed.stages import Stages
from bayes_linear.inference.mixed.system import system_of
from bayes_linear.inference.mixed.transport import Transport
from bayes_linear.inference.mixed.variational import approximate_for_sampling, approximate_latent
from bayes_linear.inference.mixed.working_variance import kappa
from bayes_linear.model.coordinates import ScaleCoordinates


def panel(groups, length, rho, level=3.0, alpha=None):
    """Counts about series with an sd of 0.3, in groups with an sd of 0.7."""
    rng = np.random.default_rng(0)
    b = rng.normal(size=(groups, length))
    for t in range(1, length):
        b[:, t] = rho * b[:, t - 1] + np.sqrt(1 - rho**2) * b[:, t]
    mean = np.exp(level + 0.3 * b + rng.normal(0, 0.7, (groups, 1))).ravel()
    g, t = np.indices(b.shape).reshape(2, -1)
    y = rng.poisson(rng.gamma(alpha, mean / alpha) if alpha else mean)
    return pd.DataFrame({"y": y, "g": g, "t": t})


def stages_of(model):
    problem = model._problem
    gaussian = approximate_for_sampling(problem)
    return gaussian, Stages.of(system_of(problem), gaussian, given_first=False).in_order


def test_a_series_is_standardised_near_the_mode_of_its_scales():
    model = bl.poisson("y ~ ar1(t)", panel(1, 500, 0.9))
    gaussian, _ = stages_of(model)
    found = model._problem.latent[0].report(gaussian.psi[0])
    assert_allclose(found, model.closed_form().parameters[1:], atol=0.02)


@pytest.mark.parametrize("alpha", [2, 1e4])
def test_a_count_has_the_information_of_its_formula_at_any_alpha(alpha):
    problem = bl.negative_binomial("y ~ ar1(t)", panel(1, 200, 0.8, alpha=10))._problem
    gaussian, system = approximate_latent(problem), system_of(problem)
    mu = np.exp(system.theta(gaussian.x) + system.effects(gaussian.x)[0][:, 0])
    dispersion = gaussian.dispersion
    found = kappa([(dispersion.shares, dispersion.ratio(np.array(alpha)))])
    assert_allclose(found, (1 / mu + 1 / gaussian.scales["alpha"]) / (1 / mu + 1 / alpha))


def test_the_noise_has_all_the_working_variance_and_its_tails_are_passed_over():
    rows = panel(10, 10, 0.5)
    dispersion = approximate_latent(
        bl.linear("log(y) ~ (1 | g)", rows, noise="student")._problem
    ).dispersion
    found = kappa([(dispersion.shares, dispersion.ratio(np.array(dispersion.value / 1000)))])
    assert_allclose(found, 1000**2, rtol=1e-6)


def test_absurd_scales_leave_it_finite():
    problem = bl.negative_binomial("y ~ ar1(t)", panel(1, 50, 0.8, alpha=10))._problem
    dispersion = approximate_latent(problem).dispersion
    with np.errstate(all="ignore"):
        r = dispersion.ratio(np.array([0, np.inf]))
    assert np.isfinite(kappa([(np.array([0.0, 0.5, 1.0]), r)])).all()


def test_with_no_noise_the_effects_come_to_the_logarithms_of_huge_counts():
    """Without the drift they would be too high by about 1/(2α), as α is at the mode."""
    rows = panel(1, 400, 0.8, level=12, alpha=30)
    problem = bl.negative_binomial("y ~ ar1(t)", rows)._problem
    gaussian, system = approximate_for_sampling(problem), system_of(problem)
    coordinates = ScaleCoordinates(problem, problem.inferred_parameters)
    stages = Stages.of(system, gaussian, given_first=False)
    phi = coordinates.unconstrain(coordinates.join({"alpha": 1e12}, gaussian.psi))
    *b, c = Transport(stages, coordinates)(phi[None], np.zeros((1, system.size))).x[0]
    eta = stages.coefficients.theta_at(np.array([c])) + b
    assert abs(np.mean(eta - np.log(rows["y"]))) < 0.2 / (2 * gaussian.scales["alpha"])


@pytest.mark.parametrize(("tau", "rho"), [(0.2, 0.5), (0.3, 0.9), (0.6, 0.995), (0.02, 0.9)])
def test_a_groups_information_follows_the_series_within_it(tau, rho):
    model = bl.poisson("y ~ (1 | g) + ar1(t | g)", panel(9, 40, 0.9))
    _, (*_, groups, series) = stages_of(model)
    term = model._problem.latent[groups.inner.number]
    r = groups.inner.ratio(term.precision(term.from_report(np.array([tau, rho]))))
    found = groups.H[0, 0] * kappa([(groups.inner.shares, r)])

    covariance = tau**2 * rho ** np.abs(np.subtract.outer(range(40), range(40)))
    exact = [np.linalg.inv(covariance + np.diag(1 / H)).sum() for H in series.H.reshape(9, 40)]
    assert_allclose(found, exact, rtol=0.2)  # while it changes a hundredfold


def test_for_a_group_within_a_group_that_is_exact():
    rng, (school, room, _) = np.random.default_rng(0), np.indices((20, 3, 4)).reshape(3, -1)
    y = rng.normal(size=20)[school] + rng.normal(size=(20, 3))[school, room] + rng.normal(size=240)
    model = bl.linear("y ~ (1 | school/room)", {"y": y, "school": school, "room": room})
    _, (*_, schools, _) = stages_of(model)
    sigma, tau = 0.2, 3.0
    rooms = model._problem.latent[schools.inner.number].precision(np.array([tau]))
    parts = [
        (schools.dispersion.shares, schools.dispersion.ratio(np.array(sigma))),
        (schools.inner.shares, schools.inner.ratio(rooms)),
    ]
    assert_allclose(1 / (schools.H[0, 0] * kappa(parts)), sigma**2 / 12 + tau**2 / 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: bl.poisson("y ~ (1 | g) + ar1(t | g)", panel(21, 60, 0.97)),
        lambda: bl.negative_binomial("y ~ ar1(t)", panel(1, 400, 0.4, level=9)),
    ],
    ids=["groups or series", "noise or series"],
)
def test_the_chains_travel_along_a_ridge(make):
    fit = make().sample(seed=1)
    assert fit.diagnostics.ok and fit.check().ok
    assert fit.idata["sample_stats"]["n_steps"].mean() < 12
