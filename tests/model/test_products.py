"""Default priors do not depend on where zero is, and give way where they would decide."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import bayes_linear as bl
from bayes_linear.inference.modes.approximation import approximate
from tests.cases import FLAT

YEAR = np.tile(np.arange(2011, 2021), 2)
SIGN = np.repeat([1, -1], 10)
YEARS = pd.DataFrame(
    {"year": YEAR, "g": np.repeat(["a", "b"], 10), "y": SIGN * (YEAR - 2015.5) + [0.3, -0.3] * 10}
)


def table(n=200):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    z = rng.uniform(0, 3, n)
    b = rng.integers(0, 2, n)
    g = rng.integers(0, 3, n)
    eta = 0.4 * x * (z - 1) - 0.3 * x**2 + 0.5 * x * (g == 1) + b / 2
    columns = {"x": x, "z": z, "b": b, "c": rng.integers(0, 2, n), "g": np.array(list("uvw"))[g]}
    columns |= {"y": eta + rng.normal(size=n), "event": rng.random(n) < special.expit(eta)}
    return pd.DataFrame(columns | {"count": rng.poisson(np.exp(eta) * rng.gamma(4, 1 / 2, n))})


DATA = table()
RIGHTS = [
    "x * g",
    "x * z",
    "b * c",
    "x * z * g",
    "g + g:x",
    "0 + g + g:x",
    "0 + g * x",
    "x + I(x**2)",
    "x + I(x * x) + I(x**3)",
    "poly(x, 2, raw=True) * b",
    "x + z + I(x * z / 2) + np.square(center(z))",
    "bs(x, df=4) * z",
    "C(g, contr.sum) * x",
]
FAMILIES = [
    (bl.linear, "y", {}),
    (bl.linear, "y", {"noise": "student"}),
    (bl.logistic, "event", {}),
    (bl.logistic, "event", {"link": "probit"}),
    (bl.poisson, "count", {}),
    (bl.negative_binomial, "count", {}),
]


@pytest.mark.parametrize("right", RIGHTS)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(family=st.sampled_from(FAMILIES), shifts=st.tuples(*[st.integers(-2020, 2020)] * 4))
@pytest.mark.slow_for(r"poly|bs|g:x")
def test_adding_constants_changes_no_prediction(right, family, shifts):
    make, response, options = family
    moved = DATA.assign(**{k: DATA[k] + shift for k, shift in zip("xzbc", shifts, strict=True)})
    found = []
    for data in (DATA, moved):
        model = make(f"{response} ~ {right}", data, **options)
        scales = [model.priors[term].sigma for term in model.terms]
        found.append([*model.closed_form().predict(data), *scales])
    # A cube of 2,000 has ten digits before the point, and leaves six.
    assert_allclose(*found, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("right", ["year * g", "g * (year + I(year**2))"])
def test_calendar_years(right):
    near = YEARS.assign(year=YEAR - 2015)
    fits = [bl.linear(f"y ~ {right}", d).sample(seed=1, sampler="exact") for d in (YEARS, near)]
    assert_allclose(fits[0].predict(YEARS), fits[1].predict(near), atol=1e-6)
    assert fits[0].check().ok
    if right == "year * g":
        assert fits[0].summary().loc["year:g[T.b]", "mean"] == pytest.approx(-2, abs=0.02)
        assert "at the predictors' means" in repr(fits[0].model).split("g[T.b]")[1]


def test_a_stated_prior_is_still_on_the_reported_coefficient(tmp_path):
    tight = {"g": bl.Normal(7, 1e-6), "x:z": bl.Normal(0.5, 1e-6)}
    model = bl.linear("y ~ x * z * g", DATA.assign(x=DATA.x + 1), prior=tight)
    assert_allclose(model.closed_form().coef[["g[T.v]", "g[T.w]", "x:z"]], [7, 7, 0.5], atol=1e-6)
    model.sample(seed=1, sampler="exact").save(tmp_path / "fit.nc")
    assert_allclose(bl.load(tmp_path / "fit.nc").model.closed_form().coef, model.closed_form().coef)


def test_a_horseshoe_ignores_zero_too():
    tables = YEARS, YEARS.assign(year=YEAR - 2015)
    problems = [bl.linear("y ~ year * g", d, prior=bl.Horseshoe())._problem for d in tables]
    assert_allclose(*(problem.terms[-1].column_sd for problem in problems))
    assert_allclose(*(approximate(problem).theta for problem in problems), atol=1e-8)


def test_a_cell_of_one_row_borrows_its_spread():
    data = DATA.assign(g=DATA.g.mask(DATA.index == 0, "once"))
    found = [bl.linear("y ~ x * C(g, Treatment('u'))", data.assign(x=data.x + k)) for k in (0, 999)]
    assert_allclose(*([p.scale for p in list(model.priors.values())[:-1]] for model in found))


@pytest.mark.parametrize(
    ("make", "formula", "data"),
    [
        (bl.linear, "y ~ year + g + p", YEARS.assign(p=YEAR * (SIGN < 0))),
        (bl.linear, "y ~ 0 + g + year", YEARS.assign(y=YEAR - 2015 + SIGN + YEARS.y / 9)),
        (bl.linear, "y ~ x + twin", DATA.assign(twin=DATA.x + 1e-3 * DATA.y.abs())),
        (bl.linear, "y ~ x + twin + (1 | g)", DATA.assign(twin=DATA.x + 1e-3 * DATA.y.abs())),
        (bl.logistic, "event ~ x + twin", DATA.assign(twin=DATA.x + DATA.y / 200)),
        (bl.poisson, "count ~ x + twin", DATA.assign(twin=DATA.x + DATA.y / 200)),
    ],
    ids=["a product by hand", "no intercept", "twins", "groups", "logistic", "poisson"],
)
def test_a_default_prior_that_would_decide_gives_way(make, formula, data):
    intercept = None if "0 +" in formula else bl.Flat()
    found, flat = make(formula, data), make(formula, data, prior=bl.Flat(), intercept=intercept)
    sd, flat_sd = (
        approximate(m._problem.without_latent).beta_sd(m._problem.centring) for m in (found, flat)
    )
    assert (np.abs(found.closed_form().coef - flat.closed_form().coef) < 0.2 * flat_sd).all()
    assert_allclose(sd, flat_sd, rtol=0.05)


def test_a_chosen_prior_does_not():
    data = YEARS.assign(p=YEAR * (SIGN < 0))
    chosen = bl.linear("y ~ year + g + p", data, prior=bl.Normal(0, 0.01)).closed_form()
    flat = bl.linear("y ~ year + g + p", data, **FLAT).closed_form()
    assert abs(chosen.coef["p"]) < abs(flat.coef["p"]) / 100


def test_priors_are_named_in_any_order_and_by_factor():
    one, two = bl.Normal(0, 1), bl.Normal(0, 2)
    stated = {"z:x": one, "g[T.w]": one, "g": two, "b": two, "x:g": one}
    priors = bl.linear("y ~ x * z + g * x + C(b)", DATA, prior=stated).priors
    assert [priors[k] for k in ("x:z", "g[T.v]", "g[T.w]", "C(b)[T.1]")] == [one, two, one, two]
    assert priors["g[T.v]:x"] == priors["g[T.w]:x"] == one != priors["x"]
    with pytest.raises(bl.InputError, match="one term twice"):
        bl.linear("y ~ x * z", DATA, prior={"x:z": one, "z:x": two})
