"""What is particular to Poisson counts, and their exposures."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayes_linear as bl
from tests.cases import FLAT_COEFFICIENTS
from tests.model.families.cases import study_of
from tests.model.families.particulars import (
    assert_modes_are,
    verdicts,
)

STUDY = study_of("poisson")
DATA = STUDY.data


def test_flat_modes_are_statsmodels():
    fit = smf.glm("y ~ x + g", DATA, family=sm.families.Poisson(), exposure=DATA.years).fit(
        tol=1e-14
    )
    assert_modes_are(STUDY.build(**FLAT_COEFFICIENTS), fit.params.to_dict(), fit.llf)


def test_an_exposure_as_an_array():
    X, expected = DATA[["x"]], STUDY.build(formula="y ~ x").closed_form()
    found = bl.poisson(X, DATA.y, exposure=DATA.years).closed_form()
    assert_allclose(found.predict(X, exposure=DATA.years), expected.predict(DATA))
    with pytest.raises(bl.InputError, match="need exposure="):
        found.predict(X)


def test_an_exposure_is_an_offset_of_its_logarithm():
    by_offset = bl.poisson("y ~ x + offset(log(years))", DATA)
    assert by_offset.priors == STUDY.build(DATA[["y", "x", "years"]], "y ~ .").priors
    assert by_offset.priors["Intercept"].mu == pytest.approx(
        np.log(DATA.y.sum() / DATA.years.sum())
    )


def test_an_exposure_of_zero_is_refused():
    with pytest.raises(bl.InputError, match="above 0"):
        STUDY.build(exposure=0)


def test_the_rootogram_counts_the_rows():
    (points,) = STUDY.fit.plot("rootogram").findobj(lambda x: x.get_gid() == "observed")
    assert list(points.get_offsets()[:5, 1]) == list(np.bincount(DATA.y)[:5])
    assert points.get_offsets()[:, 1].sum() == len(DATA)


def test_a_poisson_model_of_wider_counts_is_caught_and_outranked():
    wide = study_of("negative binomial")
    narrow = STUDY.build(wide.data).sample(500, seed=1)
    found = narrow.predictive_check()["verdict"]
    assert found[["dispersion", "share of zeros"]].str.contains("negative binomial").all()
    with warnings.catch_warnings(action="ignore", category=bl.FitWarning):  # of influential rows
        ranked = bl.compare({"narrow": narrow, "wide": wide.fit})
    assert ranked["verdict"].to_dict() == {
        "wide": "Predicts best.",
        "narrow": "Worse than the best.",
    }


def test_a_model_with_too_many_zeros_names_the_hurdle():
    never_zero = DATA.assign(y=1 + np.random.default_rng(0).poisson(0.5, len(DATA)))
    assert "Try hurdle=" in verdicts(bl.poisson("y ~ x", never_zero))["share of zeros"]
