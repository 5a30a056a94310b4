"""Round trips. tests/inference/test_closed_form.py holds these priors against scikit-learn."""

import pytest

import bayes_linear as bl
from bayes_linear import penalties


def test_round_trips():
    assert penalties.ridge_alpha(penalties.ridge_prior(7, sigma=3), sigma=3) == pytest.approx(7)
    lasso = penalties.lasso_prior(7, sigma=3, n=40)
    assert penalties.lasso_alpha(lasso, sigma=3, n=40) == pytest.approx(7)
    for l1 in (False, True):
        assert penalties.logistic_c(penalties.logistic_prior(7, l1=l1)) == pytest.approx(7)


@pytest.mark.parametrize("prior", [bl.Laplace(0, 1), bl.Normal(1, 1), bl.Flat()])
def test_a_prior_that_is_not_that_penalty_is_refused(prior):
    with pytest.raises(bl.InputError, match="Normal prior with mu=0"):
        penalties.ridge_alpha(prior, sigma=1)
