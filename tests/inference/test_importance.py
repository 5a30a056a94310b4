import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

from bayes_linear.inference import importance

Z = stats.norm.ppf((np.random.default_rng(0).permutation(4000) + 0.5) / 4000)


@pytest.fixture
def psislw(monkeypatch):
    """Puts another function in the place of ArviZ's, as a later version might."""
    importance._arviz_sign.cache_clear()
    yield lambda function: monkeypatch.setattr(array_stats, "psislw", function)
    importance._arviz_sign.cache_clear()


def test_the_weights_move_a_normal_to_the_target():
    log_weights, _ = importance.pareto_smoothed(stats.norm.logpdf(Z, 0.5) - stats.norm.logpdf(Z))
    weights = np.exp(log_weights)
    assert weights.sum() == pytest.approx(1)
    assert weights @ Z == pytest.approx(0.5, abs=np.linalg.norm(weights * (Z - 0.5)))


@pytest.mark.parametrize("k", [0.2, 0.9])
def test_k_is_the_shape_of_the_ratios_tail(k):
    ratios = stats.genpareto.ppf(stats.norm.cdf(Z), k)
    error = (1 + k) / np.sqrt(3 * np.sqrt(len(Z)))  # of a fit to the largest 3·√S
    assert importance.pareto_smoothed(np.log(ratios))[1] == pytest.approx(k, abs=error)


def test_the_sign_that_arviz_takes_does_not_matter(psislw):
    log_weights, k = importance.pareto_smoothed(Z)
    installed = array_stats.psislw
    importance._arviz_sign.cache_clear()
    psislw(lambda values, **options: installed(-values, **options))
    np.testing.assert_array_equal(importance.pareto_smoothed(Z)[0], log_weights)
    assert importance.pareto_smoothed(Z)[1] == k


def test_any_other_convention_is_an_error(psislw):
    psislw(lambda values, **options: (np.exp(values), 0.0))
    with pytest.raises(RuntimeError, match="arviz-stats"):
        importance.pareto_smoothed(Z)
