import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special

import bayes_linear as bl
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula import derivatives, expressions


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    n = 300
    data = pd.DataFrame({"x": rng.uniform(0.5, 3, n), "z": rng.normal(size=n)})
    data = data.assign(g=rng.choice(list("abc"), n), flag=rng.random(n) < 0.5)
    data = data.assign(k=rng.integers(1, 4, n), d=rng.integers(0, 2, n))
    eta = data.x - 2 + data.z * data.flag + (data.g == "b")
    return data.assign(y=eta + rng.normal(size=n), b=rng.random(n) < special.expit(eta))


def exact(formula, data, **options):
    return bl.linear(formula, data, **options).sample(seed=1, sampler="exact")


def change(fit, low, high, weights=None, **options):
    means = [fit.predict(rows, None, **options)["mean"] for rows in (low, high)]
    return np.average(means[1] - means[0], weights=weights)


def difference(fit, data, h=1e-5, **options):
    return change(fit, data.assign(x=data.x - h), data.assign(x=data.x + h), **options) / (2 * h)


def test_effects_agree_with_statsmodels_on_wells():
    wells = bl.datasets.load("wells")
    formula = f"{wells.columns[0]} ~ {' + '.join(wells.columns[1:])}"
    fit = bl.logistic(formula, wells, prior=bl.Flat(), intercept=bl.Flat()).sample(
        seed=1, sampler="hmc"
    )
    wanted = smf.logit(formula, wells).fit(disp=0).get_margeff(dummy=True).summary_frame()
    found = pd.concat([fit.effects(name) for name in wanted.index])
    assert sum("1 vs 0" in name for name in found.index) == 1
    ess, se = fit.summary()["ess_bulk"].min(), wanted["Std. Err."].to_numpy()
    # A posterior mean and a maximum differ by about 1/√n standard errors.
    allowed = 4 / np.sqrt(ess) + 1 / np.sqrt(len(wells))
    assert (np.abs(found["mean"].to_numpy() - wanted["dy/dx"].to_numpy()) < allowed * se).all()
    np.testing.assert_allclose(found["sd"], se, rtol=allowed)


@pytest.mark.parametrize(
    "terms",
    [
        "x * g * z",
        "poly(x, 3) * g + scale(x):flag",
        "poly(x, 2, raw=True):bs(z, df=4)",
        "bs(x, df=5) + bs(x, df=4):d",
        "bs(log(x), df=4, lower_bound=0, upper_bound=1, extrapolation='clip')",
        "x:log(x) + I(z / x) + offset(sqrt(x))",
    ],
)
def test_a_slope_is_the_derivative_of_the_predictions(data, terms):
    fit = exact(f"y ~ {terms}", data)
    assert fit.effects("x")["mean"].item() == pytest.approx(difference(fit, data), rel=1e-6)


def test_logistic_effects_with_weights_and_offsets(data):
    offset = data.z.to_numpy() / 2
    model = bl.logistic("b ~ x * g + flag + offset(log(x))", data, weights="k", offset=offset)
    fit, options = model.sample(seed=1, sampler="hmc"), {"weights": data.k, "offset": offset}
    assert fit.effects("x")["mean"].item() == pytest.approx(difference(fit, data, **options))
    found = pd.concat([fit.effects("g"), fit.effects("flag"), fit.effects("x", values=[1, 2.5])])
    pairs = [("g", "a", "b"), ("g", "a", "c"), ("flag", False, True), ("x", 1, 2.5)]
    assert list(found.index) == [f"{name}: {b} vs {a}" for name, a, b in pairs]
    wanted = [
        change(fit, data.assign(**{name: a}), data.assign(**{name: b}), **options)
        for name, a, b in pairs
    ]
    np.testing.assert_allclose(found["mean"], wanted)

    ratios, summary = fit.odds_ratios(), fit.summary().iloc[1:]
    ends = ["lower", "upper"]
    pd.testing.assert_frame_equal(ratios[ends], np.exp(summary[ends]))
    np.testing.assert_array_equal(ratios["median"] > 1, fit.prob_positive().iloc[1:] > 0.5)


def test_a_plain_linear_effect_is_the_coefficient(data):
    fit = exact(data[["x", "z"]].to_numpy(), data.y.to_numpy())
    found, columns = fit.effects("x1", 0.8).loc["x1"], ["mean", "sd", "lower", "upper"]
    np.testing.assert_allclose(found[columns], fit.summary(0.8).loc["x1", columns])
    assert found["prob_positive"] == fit.prob_positive()["x1"]


def test_a_logarithm_near_zero(data):
    data = data.assign(x=np.geomspace(1e-12, 10, len(data)))
    fit = exact("y ~ log(x) + center(x)", data)
    beta = fit.summary()["mean"]
    wanted = beta["log(x)"] * (1 / data.x).mean() + beta["center(x)"]
    assert fit.effects("x")["mean"].item() == pytest.approx(wanted, rel=1e-10)


@pytest.mark.parametrize("name", [*expressions.FUNCTIONS, *expressions.ARITHMETIC])
def test_every_function_has_the_right_derivative(name):
    count = (expressions.FUNCTIONS.get(name) or (0, expressions.ARITHMETIC[name].nin))[1]
    values = np.random.default_rng(0).uniform(0.1, 0.9, (count, 20)) + (name == "arccosh")
    frame = pd.DataFrame(values.T, columns=list("abc")[:count])
    node = expressions.Operation(name, tuple(map(expressions.Column, frame)))
    for column in frame:
        low, high = (
            expressions.evaluate(
                node, SelectedRows.of(frame.assign(**{column: frame[column] + h})), {}
            )
            for h in (-1e-6, 1e-6)
        )
        found = derivatives.slope(node, column, SelectedRows.of(frame), {})
        np.testing.assert_allclose(found, (high - low) / 2e-6, rtol=1e-6, atol=1e-8)


def test_numbers_used_as_labels(data):
    fit = exact("y ~ C(k) + I(g == 'b')", data)
    assert list(fit.effects("k").index) == ["k: 2 vs 1", "k: 3 vs 1"]
    np.testing.assert_allclose(fit.effects("k")["mean"], fit.summary()["mean"].iloc[1:3])
    found = fit.effects("g", values=["c", "b"])
    assert found.loc["g: b vs c", "mean"] == pytest.approx(fit.summary()["mean"].iloc[3])


def test_effects_without_a_slope_say_what_to_do(data):
    with pytest.raises(bl.InputError, match=r"only in steps.*values="):
        exact("y ~ I(x > 1)", data).effects("x")
    with pytest.warns(bl.FitWarning, match="leaves out any jump"):
        exact("y ~ x + C(x > 1)", data).effects("x")
    with pytest.raises(bl.InputError, match=r"not finite.*values="):
        exact("y ~ sqrt(k - 1)", data).effects("k")
    fit = exact("y ~ x + g", data)
    for message, call in {
        "reads 'x', 'g'": lambda: fit.effects("g[T.b]"),
        "no level 'q'": lambda: fit.effects("g", values=["a", "q"]),
        "two or more": lambda: fit.effects("x", values=1),
        "finite number": lambda: fit.effects("x", values=["a", "b"]),
        "logistic": fit.odds_ratios,
    }.items():
        with pytest.raises(bl.InputError, match=message):
            call()
