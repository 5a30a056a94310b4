"""The quick form of `python -m benchmarks.calibration`."""

import numpy as np
import pytest

from benchmarks import alarms, calibration, population
from benchmarks.calibration import KEPT, PLANTED, PLANTED_IN, QUICK, calibrate, uniformity

REPLICATIONS = 60


# The quickest cases.
ALWAYS = (
    "exact, d > n",
    "gaussian, large n",
    "poisson",
    "collapsed, slopes",
    "collapsed, smooth",
    "tall",
)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in ALWAYS)) for name in QUICK]
)
def test_ranks_are_uniform(name):
    slow = QUICK[name].groups or QUICK[name].sampler in ("tall", "nuts")
    result = calibrate(name, 40 if slow else REPLICATIONS)
    assert result.uniform, result
    assert result.autocorrelation < 0.2, "the draws need more thinning"


@pytest.mark.parametrize("fault", PLANTED)
def test_a_wrong_sampler_is_caught(fault):
    assert not calibrate(PLANTED_IN, REPLICATIONS, sampler=PLANTED[fault]).uniform


def test_uniform_ranks_raise_no_more_alarms_than_stated():
    rng, trials, level = np.random.default_rng(0), 300, 0.1
    p = [uniformity(rng.integers(0, KEPT + 1, (REPLICATIONS, 3)), rng) for _ in range(trials)]
    assert 0 < np.mean(np.less(p, level)) < level + 3 * np.sqrt(level * (1 - level) / trials)


def test_the_command_fails_unless_every_verdict_is_the_expected_one(monkeypatch, capsys):
    monkeypatch.setattr(calibration, "CASES", {PLANTED_IN: QUICK[PLANTED_IN]})
    monkeypatch.setattr(calibration, "PLANTED", {"none": lambda *args: sampler(*args)})
    monkeypatch.setattr("sys.argv", ["calibration", "--replications", "10"])
    sampler = calibration.package_sampler
    assert calibration.main() == 1
    assert capsys.readouterr().out.count("| yes |") == 2


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=[pytest.mark.slow] * (case != population.CASES[0]))
        for case in population.CASES
        if case[0] == "drawn"
    ],
    ids=", ".join,
)
@pytest.mark.slow
def test_intervals_for_the_population_cover(case):
    covered, _ = population.coverage(case, REPLICATIONS)
    assert abs(covered - 0.9) < 4.5 * np.sqrt(0.9 * 0.1 / REPLICATIONS)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ALWAYS, "hmc, slopes", "gaussian, d > n"])
def test_the_check_passes_data_drawn_from_the_model(name):
    assert all(alarms.checked(name, seed).ok for seed in range(8))
