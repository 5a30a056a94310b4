import numpy as np
from numpy.testing import assert_array_equal

from tests.plots import fits
from tests.plots.reading import colour_in_legend, drawn, legend, points, the, words


def test_a_trace_is_each_chains_draws_in_order_in_the_colour_of_its_name():
    fit = fits.linear()
    figure = fit.plot("trace", terms=["sigma", "dose"])
    for ax, name in zip(figure.axes, ["sigma", "dose"], strict=True):
        assert ax.get_title() == name
        chains = fits.draws(fit, name).reshape(4, -1)
        for k, (line, chain) in enumerate(zip(drawn(ax, "chain"), chains, strict=True)):
            assert_array_equal(line.get_data(), [range(250), chain])
            assert line.get_color() == colour_in_legend(figure, f"chain {k}")
    assert len({line.get_color() for line in drawn(ax, "chain")}) == 4
    assert "divergence" not in legend(figure)


def test_divergences_are_ticked_at_their_draws_and_too_many_chains_go_unnamed():
    diverging = np.zeros((7, 50), bool)
    diverging[[0, 2, 6], [5, 40, 17]] = True
    beta = np.random.default_rng(0).normal(size=(7, 50, 3))
    fit = fits.with_draws(fits.linear().model, beta, stats={"diverging": diverging})
    figure = fit.plot("trace", terms="dose")
    assert list(points(the(figure, "divergences"))[0]) == [5, 40, 17]
    assert len(drawn(figure, "chain")) == 7 and legend(figure) == ["divergence"]


def test_the_energy_plot_has_the_energies_their_changes_and_the_least_bfmi():
    fit = fits.grouped_logistic()
    figure = fit.plot("energy")
    energy = fit.idata["sample_stats"]["energy"].values
    changes = energy[:, 1:] - energy[:, :-1]
    fits.assert_is_density_of(the(figure, "marginal"), energy - energy.mean())
    fits.assert_is_density_of(the(figure, "transition"), changes)
    bfmi = (changes**2).mean(axis=1) / energy.var(axis=1, ddof=1)
    assert f"Least BFMI {bfmi.min():.2f}" in words(figure)
    assert colour_in_legend(figure, "marginal") == the(figure, "marginal").get_color()
