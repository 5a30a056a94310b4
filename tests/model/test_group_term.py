"""The algebra of a group's scales."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from bayes_linear.model.coordinates import ScaleCoordinates
from tests.groups import DATA

PROBLEM = bl.linear("y ~ (1 + x + z + w | a) + (0 + b | a)", DATA, group_sd={"sd(z|a)": 2})._problem
(TERM,) = PROBLEM.latent


def test_a_report_gives_back_its_scales():
    psi = TERM.draw(np.random.default_rng(0), 50)
    assert_allclose(TERM.from_report(TERM.report(psi)), psi, atol=1e-9)


def test_every_correlation_has_lkjs_marginal():
    root = TERM.root(TERM.draw(np.random.default_rng(0), 5000))
    root /= np.linalg.norm(root, axis=-1, keepdims=True)
    for a, b in TERM.pairs:
        assert (
            stats.kstest(np.vecdot(root[:, a], root[:, b]), stats.beta(3, 3, -1, 2).cdf).pvalue
            > 1e-4
        )
    assert not root[:, 4, :4].any()


def test_the_two_densities_differ_by_the_jacobian():
    coordinates, gaps = ScaleCoordinates(PROBLEM, {}), []

    def stated(phi):
        root = TERM.root(coordinates.constrain(phi))
        sd = np.linalg.norm(root, axis=-1)
        R = root @ root.T / np.outer(sd, sd)
        return np.array([*sd[list(TERM.inferred)], *(R[pair] for pair in TERM.pairs)]), R

    for phi in np.random.default_rng(0).normal(0, 0.7, (3, TERM.size)):
        psi, (values, R) = coordinates.constrain(phi), stated(phi)
        slopes = [(stated(phi + h)[0] - stated(phi - h)[0]) / 2e-6 for h in 1e-6 * np.eye(len(phi))]
        plain = sum(p.log_density(x) for p, x in zip(TERM.inferred.values(), values, strict=False))
        plain += np.linalg.slogdet(R)[1]
        assert_allclose(TERM.log_prior(psi, jacobian=False), plain)
        gaps.append(TERM.log_prior(psi, jacobian=True) - plain - np.linalg.slogdet(slopes)[1])
    assert_allclose(gaps, 0, atol=1e-6)
