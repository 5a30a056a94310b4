"""What is particular to noise with a formula of its own."""

import numpy as np

import bayes_linear as bl
from tests.model.families.particulars import verdicts


def test_a_linear_model_of_noise_that_grows_names_the_formula():
    rng = np.random.default_rng(0)
    x = rng.normal(2, 1, 200)
    rows = {"x": x, "y": rng.normal(x, np.exp(0.4 * x))}
    assert 'sigma="~' in verdicts(bl.linear("y ~ x", rows), "exact")["residual spread trend"]
    cured = verdicts(bl.linear("y ~ x", rows, sigma="~ x"))
    assert cured["residual spread trend"] == "The model reproduces this."
