import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from tests.cases import FLAT, FLAT_COEFFICIENTS, D, dataset, wide


@pytest.mark.parametrize("make", [bl.linear, bl.logistic])
def test_flat_priors_name_the_dependent_columns(make):
    frame = dataset("wells").assign(total=lambda f: f.arsenic + 0.1 * f.dist)
    with pytest.raises(bl.InputError, match=r"^arsenic, dist, total are linearly dependent"):
        make("switch ~ .", frame, prior=bl.Flat())


def test_flat_priors_on_more_columns_than_rows():
    with pytest.raises(bl.InputError, match="only 30 rows"):
        bl.linear(*wide(), **FLAT)


def test_flat_priors_on_too_few_rows_have_a_mode_but_no_posterior():
    model = bl.linear("y ~ x", D.head(3), **FLAT)
    assert model.closed_form().coef["x"] == pytest.approx(1.5)
    with pytest.raises(bl.InputError, match="more than 3 rows"):
        model.sample()


def test_an_exact_fit_with_rows_to_spare_has_no_posterior():
    with pytest.raises(bl.InputError, match="sigma="):
        bl.linear("y ~ x", D.assign(y=2 * D.x)).sample()


def test_separation_under_flat_priors_is_an_error():
    frame = pd.DataFrame({"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]})
    with pytest.raises(bl.InputError, match=r"Separation.* x\..*proper prior"):
        bl.logistic("y ~ 0 + x", frame, prior=bl.Flat())


def test_separation_by_a_combination_names_only_its_terms():
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((2000, 3)), columns=list("abc"))
    frame = frame[(frame.a + frame.c).abs() > 0.3]
    with pytest.warns(bl.FitWarning, match=r"perfectly by a, c\."):
        bl.logistic("y ~ .", frame.assign(y=frame.a + frame.c > 0))


def test_one_overlapping_row_is_not_separation():
    x = np.linspace(-3, 3, 200)
    y = (x > 0) ^ (np.arange(200) == 102)
    assert bl.logistic(x, y, **FLAT_COEFFICIENTS).closed_form().converged
    found, flat = (bl.logistic(x, y, prior=p).closed_form().coef["x0"] for p in (None, bl.Flat()))
    assert found == pytest.approx(flat, rel=0.01)  # with no warning, and the default gave way


def test_all_ones_are_modelled_as_ones():
    with pytest.warns(bl.FitWarning, match="same outcome"):
        model = bl.logistic("y ~ x", D.assign(y=1))
    assert model.closed_form().predict(D).min() > 0.8


@pytest.mark.reference
def test_endometrial_has_a_finite_posterior_and_a_warning(reference):
    with pytest.warns(bl.FitWarning, match=r"perfectly by NV\."):
        model = bl.logistic("HG ~ .", pd.read_csv(reference / "classic" / "endometrial.csv"))
    fit = model.sample(seed=1)
    assert 2 < fit.summary().loc["NV", "mean"] < 12
    assert fit.check().ok
