import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from tests.cases import D, dataset, model_of


def test_linear_defaults_are_scaled_to_the_data():
    priors, sd = bl.linear("y ~ x", D).priors, D.y.std()
    assert priors["Intercept"].parameters == pytest.approx({"mu": 4, "sigma": 2.5 * sd})
    assert priors["x"].parameters == pytest.approx({"mu": 0, "sigma": 2.5 * sd / D.x.std()})
    assert priors["sigma"].lam == pytest.approx(1 / sd)


def test_an_offset_is_taken_off_the_response_first():
    priors = bl.linear("y ~ x", D, offset=2.0 * D.x).priors
    assert priors["Intercept"].mu == pytest.approx(-2)
    assert priors["sigma"].lam == pytest.approx(1 / (D.y - 2 * D.x).std())


def test_logistic_defaults_cap_the_step_of_a_rare_dummy():
    wells = dataset("wells")
    frame = wells.assign(rare=3.0 * np.isin(np.arange(len(wells)), [1, 2, 3, 4]))
    priors = bl.logistic("switch ~ dist + assoc + rare", frame).priors
    assert priors["Intercept"] == bl.Normal(0, 2.5)
    assert priors["dist"].sigma == pytest.approx(2.5 / wells.dist.std())
    assert priors["assoc"].sigma == pytest.approx(2.5 / wells.assoc.std())
    assert priors["rare"].sigma == pytest.approx(10 / 3)


def test_group_means_are_not_pulled_to_zero_without_an_intercept():
    frame = pd.DataFrame({"g": list("aaabbb"), "y": [99, 100, 101, 101, 102, 103]})
    assert list(bl.linear("y ~ 0 + g", frame).closed_form().coef) == pytest.approx([100, 102], 1e-4)


def test_an_uncentred_default_intercept_leaves_distant_predictors_alone():
    found = bl.linear("y ~ x", D.assign(x=D.x + 2000), center=False).closed_form()
    assert found.coef["x"] == pytest.approx(0.6, abs=0.02)


@pytest.mark.parametrize("factor", [1e6, 1e-6])
@pytest.mark.parametrize("column", ["target", "bmi"])
def test_units_do_not_matter(column, factor):
    frame = dataset("diabetes")
    scaled = frame.assign(**{column: frame[column] * factor})
    before = model_of("diabetes").find_map().predict(frame)
    after = bl.linear("target ~ .", scaled).find_map().predict(scaled)
    np.testing.assert_allclose(after, before * (factor if column == "target" else 1), rtol=1e-7)


@pytest.mark.parametrize("column", ["x", "y"])
def test_a_constant_is_an_error_and_never_a_scale_of_zero(column):
    with pytest.raises(bl.InputError, match=f"{column} is constant"):
        bl.linear("y ~ x", D.assign(**{column: 0.1}))


def test_an_empty_cell_still_fits():
    frame = pd.DataFrame({"g": list("aabb" * 3), "h": list("uvuu" * 3), "y": np.arange(12) % 5})
    with pytest.warns(bl.FitWarning, match="b.*v"):
        model = bl.linear("y ~ g * h", frame)
    assert model.closed_form().coef["g[T.b]:h[T.v]"] == 0


def test_priors_by_term_leave_defaults_for_the_rest():
    priors = model_of("stackloss", prior={"air_flow": bl.Laplace(0, 1)}).priors
    assert priors["air_flow"] == bl.Laplace(0, 1)
    assert priors["water_temp"] == model_of("stackloss").priors["water_temp"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": {"xx": bl.Flat()}}, "Did you mean x"),
        ({"prior": "normal"}, "prior must be"),
        ({"prior": bl.HalfNormal(1)}, "prior must be"),
        ({"prior": {"x": bl.Horseshoe()}}, "shared by all the slopes"),
        ({"prior": bl.Horseshoe(1)}, "expected_nonzero below"),
        ({"intercept": 3}, "intercept must be"),
        ({"sigma": 0}, "greater than 0"),
        ({"sigma": bl.Normal(0, 1)}, "HalfNormal"),
        ({"noise": "cauchy"}, '"student"'),
        ({"center": "no"}, "True or False"),
    ],
)
def test_bad_arguments_name_their_cause(options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.linear("y ~ x", D, **options)


ALIKE = {"y": [-0.30, -0.29, -0.31, -0.30], "se": [0.2, 0.25, 0.3, 0.2], "g": range(4)}


@pytest.mark.parametrize("groups", ["", " + (1 | g)"])
@pytest.mark.parametrize("sigma", ["se", 0.23])
def test_no_default_is_narrower_than_a_known_noise(sigma, groups):
    model = bl.linear(f"y ~ 1{groups}", ALIKE, sigma=sigma)
    fit = model.sample(seed=1, sampler="auto" if groups else "exact")
    alone = np.sum(np.power(ALIKE["se"], -2.0)) ** -0.5
    assert fit.summary().loc["Intercept", "sd"] > 0.93 * alone
    assert not groups or 1 / model.priors["sd(Intercept|g)"].lam > 0.2


@pytest.mark.parametrize(("make", "response"), [(bl.linear, "y"), (bl.poisson, "count")])
def test_columns_that_depend_on_each_other_are_split_by_a_default_with_a_warning(make, response):
    rng, strain = np.random.default_rng(0), np.arange(6).repeat(10)
    rows = {"strain": strain, "geno": strain // 3, "x": rng.normal(size=60)}
    rows |= {"y": rng.normal(size=60), "count": rng.poisson(3, 60)}
    formula = f"{response} ~ x + geno + C(strain)"
    with pytest.warns(bl.FitWarning, match=r"columns geno, C\(strain\)\[T.3\].* depend on each"):
        make(formula, rows)
    assert make(formula, rows, prior=bl.Normal(0, 1)).terms  # a ridge on purpose
