import numpy as np
import pytest
from scipy import special

from bayes_linear.model.families.log_gamma import digamma, log_gamma


@pytest.mark.parametrize(
    ("ours", "scipys"), [(log_gamma, special.gammaln), (digamma, special.digamma)]
)
def test_they_are_scipys_over_the_whole_range(ours, scipys):
    x = np.append(np.geomspace(1e-300, 1e300, 2001), np.linspace(0.01, 30, 3000))
    np.testing.assert_allclose(ours(x), scipys(x), rtol=1e-12, atol=1e-12)
