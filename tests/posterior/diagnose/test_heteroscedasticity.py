"""An answer in original units is refused where it needs a spread that the model does not have."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.report.findings import findings

ORIGINAL = {"scale": "original"}
RATIO = {"comparison": "ratio", **ORIGINAL}


def trial(spread, n=600, noise=lambda rng, n: rng.normal(size=n), seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"arm": np.resize(["a", "b"], n), "dose": rng.uniform(0, 2, n)})
    return d.assign(y=np.exp(0.5 * d.dose + spread(d) * noise(rng, n)))


def by_arm(first, second):
    return lambda d: np.where(d.arm == "a", first, second)


def fit_of(rows, formula="log(y) ~ arm + dose"):
    return bl.linear(formula, rows).sample(500, seed=1, sampler="exact")


@cache
def uneven():
    return fit_of(rows := trial(by_arm(0.5, 1.2))), rows


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit, _: fit.effects("arm", **RATIO),
        lambda fit, _: fit.effects("arm", draws=True, **ORIGINAL),
        lambda fit, _: fit.means(by="arm", **ORIGINAL),
        lambda fit, _: fit.plot("means", variables="arm", **ORIGINAL),
        lambda fit, rows: fit.predict(rows, **ORIGINAL),
        lambda fit, rows: fit.predict_draws(rows[:1], **ORIGINAL),
    ],
)
def test_arms_of_unequal_spread_are_not_compared(ask):
    with pytest.raises(bl.InputError, match=r'changes with arm.*sigma="~ arm".*bl\.gamma'):
        ask(*uneven())


def test_nor_by_a_loaded_fit(tmp_path):
    fit, rows = uneven()
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(bl.InputError, match='sigma="~ arm"'):
        bl.load(tmp_path / "fit.nc").effects("arm", over=rows, **RATIO)


def test_what_the_spread_does_not_touch_is_answered():
    fit, rows = uneven()
    truth = np.exp(0.5 * rows.dose + by_arm(0.5, 1.2)(rows) ** 2 / 2).mean()
    for found, expected in (
        (fit.means(**ORIGINAL), truth),
        (fit.effects("dose", values=[0, 1], **RATIO), np.exp(0.5)),
        (fit.effects("arm"), 0),
    ):
        assert abs(found["mean"].item() - expected) < 3 * found["sd"].item()


def test_the_report_keeps_to_the_logarithm_and_says_why():
    found = findings(uneven()[0]._fitted(), 0.9)
    assert [one.name for one in found.predictors] == ["arm", "dose"] and not found.fitted.inverse
    assert 'sigma="~ arm"' in found.lines[-1]


@pytest.mark.slow
def test_the_advice_gives_the_ratio():
    fit = bl.linear("log(y) ~ arm + dose", uneven()[1], sigma="~ arm").sample(seed=1)
    found = fit.effects("arm", **RATIO).iloc[0]
    assert abs(found["mean"] - 1.81) < 3 * found["sd"] < 0.7


@pytest.mark.parametrize("response", ["log(y)", "log10(y)", "cbrt(y)"])
def test_a_spread_that_changes_with_a_number(response):
    fit = fit_of(trial(lambda d: 0.3 + 0.5 * d.dose), f"{response} ~ arm + dose")
    with pytest.raises(bl.InputError, match='sigma="~ dose"'):
        fit.effects("dose", **ORIGINAL)


def test_a_difference_that_is_certain_and_too_small_to_matter():
    rows = trial(by_arm(0.2, 0.25), n=20_000)
    found = fit_of(rows).effects("arm", **RATIO)
    assert found["mean"].item() == pytest.approx(np.exp((0.25**2 - 0.2**2) / 2), rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, n: rng.standard_t(3, n),
        lambda rng, n: rng.exponential(size=n),
        lambda rng, n: np.log(rng.exponential(size=n)),
    ],
    ids=["heavy", "skewed up", "skewed down"],
)
def test_a_constant_spread_is_seldom_refused(noise):
    """At the test's level of 0.5%, over 4 alarms in 150 have a chance of 0.001."""
    fits = (fit_of(trial(lambda _: 0.7, 200, noise, seed)) for seed in range(150))
    assert sum(fit._draws().residuals["tilt"].any() for fit in fits) <= 4
