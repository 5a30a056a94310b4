import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import bayes_linear as bl
from tests.plots import fits
from tests.plots.reading import band, drawn, the


def rank_plot(beta, terms="dose"):
    return fits.with_draws(fits.linear().model, beta).plot("rank", terms=terms)


def test_a_line_is_the_chains_share_of_the_lowest_draws_less_the_uniform():
    beta = np.random.default_rng(0).normal(size=(4, 150, 3))
    in_order = np.sort(beta[..., 1], axis=None)
    for line, chain in zip(drawn(rank_plot(beta), "chain"), beta[..., 1], strict=True):
        z, height = line.get_data()
        shares = [np.isin(chain, in_order[: round(600 * share)]).mean() for share in z]
        assert_allclose(height, shares - z, atol=1e-12)


def test_the_band_holds_99_in_100_whole_lines_of_uniform_values():
    rng = np.random.default_rng(1)
    z, lower, upper = band(the(rank_plot(rng.normal(size=(2, 150, 3))), "band"))
    values = np.sort(rng.random((4000, 150)))
    lines = np.array([np.searchsorted(row, z) for row in values]) / 150 - z
    inside = ((lower - 1e-12 <= lines) & (lines <= upper + 1e-12)).all(axis=1)
    # The band itself rests on 2,000 simulations.
    error = np.sqrt(0.01 * 0.99 * (1 / 4000 + 1 / 2000))
    assert inside.mean() == pytest.approx(0.99, abs=3 * error)


def test_a_stray_chain_leaves_the_band_and_slow_but_sound_ones_do_not():
    noise = np.random.default_rng(5).normal(size=(4, 2000, 3))
    beta = signal.lfilter([0.6], [1, -0.8], noise, axis=1)  # an autoregression, with sd 1
    beta[0, :, 1] += 1

    def leaves(terms):
        figure = rank_plot(beta, terms)
        _, lower, upper = band(the(figure, "band"))
        lines = np.array([line.get_ydata() for line in drawn(figure, "chain")])
        return (lines < lower).any(axis=1), (lines > upper).any(axis=1)

    assert not np.any(leaves("Intercept"))
    assert list(leaves("dose")[0]) == [True, False, False, False]


def test_one_chain_has_nothing_to_be_ranked_against():
    with pytest.raises(bl.InputError, match="compares chains"):
        rank_plot(np.random.default_rng(0).normal(size=(1, 50, 3)))
