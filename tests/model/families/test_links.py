"""The links, far from any data."""

import numpy as np
import pytest

from bayes_linear.model.families.binomial import Bernoulli


@pytest.mark.parametrize(
    ("link", "expected"), [("logit", -40), ("probit", -804.608442), ("cloglog", -40)]
)
def test_far_tails_are_finite(link, expected):
    family = Bernoulli(link)
    assert family.log_likelihood(1.0, np.array(-40.0)) == pytest.approx(expected)
    y, far = np.tile([0.0, 1], 4), np.repeat([-900.0, -40, 40, 900], 2)
    assert np.isfinite([family.log_likelihood(y, far), *family.derivatives(y, far)]).all()
