"""A latent term that is defined outside the package gets everything that ours do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from bayes_linear.inputs.formula import calls
from bayes_linear.model.building import latent
from bayes_linear.model.terms.latent import LatentTerm
from tests.curves import ROWS
from tests.inference.samplers.harness import assert_matches_quadrature, quadrature


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomWalk(LatentTerm):
    """rw(t): it starts at N(0, τ), and each step adds another."""

    def describe(self):
        return f"a random walk over {len(self.rows)} times"

    @staticmethod
    def transition(rho, gap, xp):
        return xp.ones_like(gap), xp.sqrt(gap)

    def new_effects(self, rows, psi, effects, normals):
        """Each later time on its own."""
        ahead = rows.sites.imag - self.sites.imag[-1]
        if (ahead < 0).any():
            raise bl.InputError(f"{self.name} forecasts, and fills in nothing.")
        tau = self.root(psi)[:, 0, 0]
        return np.array([effects[-1] + tau * np.sqrt(h) * normals(round(1e3 * h)) for h in ahead])


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(calls.CALLS, "rw", calls.series)
    monkeypatch.setitem(latent.KINDS, "rw", RandomWalk)


WALK = ROWS[ROWS.t % 1 == 0][:60].assign(y=lambda d: d.y + d.t / 8)
T = WALK.t.to_numpy()
COVARIANCE = 1 + np.minimum.outer(T, T) - T.min()  # at τ = 1, since the median gap is 1


def model():
    priors = {"intercept": bl.Normal(0, 2), "sigma": bl.HalfNormal(2), "group_sd": bl.HalfNormal(1)}
    return bl.linear("y ~ rw(t)", WALK, **priors)


def log_density(sigma, tau):
    normal = stats.multivariate_normal(cov=4 + tau**2 * COVARIANCE + sigma**2 * np.eye(len(T)))
    return normal.logpdf(WALK.y) + stats.halfnorm.logpdf([sigma, tau], scale=[2, 1]).sum()


def test_both_modes():
    found = model().closed_form()
    sigma, tau = found.parameters[["sigma", "sd(rw(t))"]]
    assert found.log_density == pytest.approx(log_density(sigma, tau))
    for step in 0.003 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]):
        assert log_density(sigma + step[0], tau + step[1]) < found.log_density
    assert_allclose(model().find_map().group_effects(), found.group_effects(), atol=1e-6)


@pytest.mark.parametrize("sampler", ["collapsed", pytest.param("nuts", marks=pytest.mark.slow)])
def test_the_samplers_the_check_and_prediction(sampler):
    fit = model().sample(seed=1, sampler=sampler)
    axes = {"sigma": np.linspace(0.6, 2.1, 40), "sd(rw(t))": np.linspace(0.005, 1.6, 80)}
    assert_matches_quadrature(fit, quadrature(np.vectorize(log_density), axes))
    assert fit.diagnostics.ok and fit.check().ok and fit.check().complete
    sd = fit.predict(pd.DataFrame({"t": T.max() + np.array([0, 100])}), kind="mean")["sd"]
    added = 100 * (fit.summary().loc["sd(rw(t))", ["mean", "sd"]] ** 2).sum()
    assert (sd[1] ** 2 - sd[0] ** 2) / added == pytest.approx(1, abs=4.5 * (3 / 2000) ** 0.5)
