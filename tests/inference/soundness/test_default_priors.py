"""A default prior gives way to the rows, but not to a likelihood that only levels off."""

import numpy as np
import pytest

import bayes_linear as bl


@pytest.mark.parametrize("seed", range(3))
def test_counts_with_no_excess_zeros_keep_the_default_on_their_share(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 4))
    counts = rng.poisson(np.exp(1.5 + X @ [0.3, -0.2, 0.1, 0]))
    inflated = np.where(rng.random(300) < 0.3, 0, counts)
    without, with_excess = (
        bl.poisson(X, y, zero_inflation="~ 1").priors["zero: Intercept"] for y in (counts, inflated)
    )
    assert without == with_excess
