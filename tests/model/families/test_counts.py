"""What the Poisson and the negative binomial share."""

import numpy as np
import pytest
from scipy import stats

import bayes_linear as bl
from bayes_linear.model.families.negative_binomial import NegativeBinomial
from bayes_linear.model.families.poisson import Poisson
from tests.model.families.cases import study_of, with_cell
from tests.model.families.particulars import assert_level_is_separated, verdicts

BOTH = pytest.mark.parametrize(
    "study", [study_of("poisson"), study_of("negative binomial")], ids=lambda study: study.name
)


@pytest.mark.parametrize("size", [0.05, 3, 400, 1e9])
@pytest.mark.parametrize("alpha", [None, 0.4, 1e13])
def test_intervals_of_counts_invert_the_mixture_over_all_draws(size, alpha):
    rng = np.random.default_rng(0)
    eta = np.log(size) + rng.normal(0, [[1e-6], [0.3]], (2, 4000))
    if alpha is None:
        found, theirs = Poisson().quantiles([0.05, 0.95], eta), stats.poisson(np.exp(eta))
    else:
        alpha = alpha * rng.lognormal(0, 0.1, 4000)
        found = NegativeBinomial().quantiles([0.05, 0.95], eta, alpha=alpha)
        theirs = stats.nbinom(alpha, alpha / (alpha + np.exp(eta)))
    for p, k in zip([0.05, 0.95], found, strict=True):
        below, at = (theirs.cdf(k[:, None] - step).mean(axis=1) for step in (1, 0))
        assert (k % 1 == 0).all()
        # A node stands for 1/256 of the draws.
        assert (below < p + 1 / 256).all() and (at > p - 1 / 256).all()


@pytest.mark.parametrize(("name", "alpha"), [("poisson", None), ("negative binomial", 5)])
@pytest.mark.slow_for("negative")
def test_counts_near_a_billion(name, alpha):
    rng, study = np.random.default_rng(0), study_of(name)
    frailty = rng.gamma(alpha, 1 / alpha, study.size) if alpha else 1
    mean = 1e9 * study.data.years * np.exp(0.1 * study.data.x)
    data = study.data.assign(y=rng.poisson(mean * frailty))
    fit = study.build(data).sample(seed=1)
    check, slope = fit.check(), fit.summary().loc["x"]
    assert check.ok, check
    (why,) = check.table.query("status == 'unavailable'")["note"]
    assert "PyMC's distribution loses its digits" in why
    assert abs(slope["mean"] - 0.1) < 4.5 * slope["sd"]
    found = fit.predict(data.head(60))
    assert data.y.head(60).between(found["lower"], found["upper"]).mean() > 0.75


@BOTH
def test_a_level_of_zeros_is_separation(study):
    assert_level_is_separated(study)


@BOTH
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("y", -1, "y at row 7 is -1"),
        ("y", 2.5, "y at row 7 is 2.5"),
        ("years", 0, "exposure, column 'years', at row 7 is 0"),
        ("years", -2, "exposure, column 'years', at row 7 is -2"),
    ],
)
def test_a_bad_cell_is_named(study, column, value, message):
    with pytest.raises(bl.InputError, match=message):
        study.build(with_cell(study.data, column, value))


@BOTH
def test_other_exposures_are_other_rows(study):
    with pytest.raises(bl.InputError, match="not what the model was fitted to"):
        study.model.closed_form(data=study.data.assign(years=2 * study.data.years))


@pytest.mark.parametrize("make", [bl.poisson, bl.negative_binomial])
def test_a_model_with_too_few_zeros_names_those_that_would_serve(make):
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(size=900), "y": (rng.random(900) < 0.6) * rng.poisson(8, 900)}
    verdict = verdicts(make("y ~ x", rows))["share of zeros"]
    assert "hurdle=" in verdict and "zero_inflation=" in verdict
