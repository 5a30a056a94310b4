"""Averages over rows that repeat, against the same sums taken one row at a time."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import bayes_linear as bl
from bayes_linear.posterior.effects import averages

pytestmark = pytest.mark.filterwarnings("ignore:The draws should not be trusted")


@cache
def answers():
    """20 people answer 18 items. The rows have few values of anything, and unequal weights."""
    rng = np.random.default_rng(0)
    person, item = np.indices((20, 18)).reshape(2, -1)
    x, dose = person % 3, 1.0 + item % 2
    eta = 0.4 * x - 0.3 * dose + rng.normal(size=20)[person] + rng.normal(0, 0.5, 18)[item]
    y = 1 * (rng.random(len(x)) < expit(eta))
    shift, count = 0.5 * (item % 3 == 0), rng.integers(1, 4, len(x))
    rows = pd.DataFrame({"y": y, "x": x, "dose": dose, "person": person, "item": item})
    rows = rows.assign(shift=shift, count=count)
    formula = "y ~ x + offset(shift) + (1 + dose | person) + (1 | item)"
    fit = bl.logistic(formula, rows, weights="count").sample(seed=1, chains=2, draws=20)
    return fit, rows


def row_by_row(fit, rows, *, of_these_items):
    """Each row's chance over the population of people, (draw, row), by the trapezoidal rule."""
    names, values = fit._draws().parameters(fit.model._problem.names)
    draw = dict(zip(names, values.reshape(len(names), -1, 1), strict=True))
    a, b = draw["sd(Intercept|person)"], draw["sd(dose|person)"] * rows["dose"].to_numpy()
    variance = a**2 + b**2 + 2 * draw["cor(Intercept,dose|person)"] * a * b
    if not of_these_items:
        variance += draw["sd(Intercept|item)"] ** 2
    groups = {"person": "exclude", "item": "include" if of_these_items else "exclude"}
    eta = fit.predict_draws(rows, kind="link", groups=groups).values.reshape(variance.shape)
    z = np.linspace(-8, 8, 161)
    chances = expit(eta[..., None] + np.sqrt(variance)[..., None] * z)
    return np.average(chances, axis=-1, weights=np.exp(-(z**2) / 2))


@pytest.mark.parametrize("by", ["dose", "item"])  # few cells, and so many that W is sparse
def test_means_by_cell(by):
    fit, rows = answers()
    found = fit.means({"x": [2]}, by=by, draws=True).values.reshape(40, -1)
    chances = row_by_row(fit, rows.assign(x=2), of_these_items=by == "item")
    for k, (_, cell) in enumerate(rows.groupby(by)):
        expected = np.average(chances[:, cell.index], axis=1, weights=cell["count"])
        assert_allclose(found[:, k], expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["x", "dose"])
def test_slopes(name):
    (fit, rows), h = answers(), 1e-5
    up, down = (
        row_by_row(fit, rows.assign(**{name: rows[name] + step}), of_these_items=False)
        for step in (h, -h)
    )
    expected = np.average((up - down) / (2 * h), axis=1, weights=rows["count"])
    assert_allclose(fit.effects(name, draws=True).values.ravel(), expected, atol=1e-5)


def test_rows_with_equal_columns_may_have_unequal_slopes():
    rows = pd.DataFrame({"x": np.tile([-2.0, -1, 1, 2, 2], 8), "y": np.arange(40) % 3})
    fit = bl.poisson("y ~ I(x**2)", rows).sample(seed=1, chains=2, draws=20)
    intercept, slope = fit.idata["posterior"]["beta"].values.reshape(-1, 2, 1).swapaxes(0, 1)
    x = rows["x"].to_numpy()
    expected = (2 * slope * x * np.exp(intercept + slope * x**2)).mean(axis=1)
    assert_allclose(fit.effects("x", draws=True).values.ravel(), expected, atol=1e-12)


def test_each_kind_of_row_is_integrated_once(monkeypatch):
    fit, _ = answers()
    counts = []

    def counting(fitted, terms, rows, mean=averages.population_mean):
        counts.append(len(rows))
        return mean(fitted, terms, rows)

    monkeypatch.setattr(averages, "population_mean", counting)
    fit.means(draws=True)
    assert counts == [3 * 2 * 2]  # values of x, of the dose and of the offset
