import json
import pickle

import numpy as np
import pytest
from scipy import stats

from bayes_linear import InputError
from bayes_linear.metrics import choose_threshold

RUNS = 400
# Three Monte Carlo standard errors of a share near 0.9.
MARGIN = 3 * np.sqrt(0.9 * 0.1 / RUNS)
FINE = (np.arange(20_000) + 0.5) / 20_000

# Scores are uniform on a grid, each with its chance of being an event. So the recall and precision
# of any threshold on endless new rows are exact sums.
POPULATIONS = {
    "calibrated": (FINE, FINE),
    "steep": (FINE, stats.logistic.cdf(FINE, 0.6, 0.06)),
    "tied": (np.arange(1.0, 11), np.linspace(0.02, 0.97, 10)),
    "just short": (FINE, np.full(len(FINE), 0.795)),
    "not monotone": (FINE, np.where(FINE > 0.9, 0.7, np.where(FINE > 0.5, 0.9, 0.3))),
}


def simulate(population, measure, required, probability):
    """For each sample, the chosen threshold's rate on new rows; NaN where none was promised."""
    (scores, chance), rng, rates = POPULATIONS[population], np.random.default_rng(0), []
    for _ in range(RUNS):
        rows = rng.integers(len(scores), size=600)
        y = rng.random(600) < chance[rows]
        try:
            chosen = choose_threshold(
                y, scores[rows], probability=probability, **{measure: required}
            )
        except InputError:
            rates.append(np.nan)
            continue
        flagged = chance[scores >= chosen]
        rates.append(flagged.sum() / chance.sum() if measure == "recall" else flagged.mean())
    return np.array(rates)


@pytest.mark.parametrize("population", ["calibrated", "steep", "tied"])
def test_a_promised_recall_holds_on_new_rows(population):
    rates = simulate(population, "recall", 0.98, 0.9)
    assert np.mean(rates >= 0.98) > 0.9 - MARGIN
    if population != "tied":
        assert np.mean(rates >= 0.98) < 0.99, "and not by flagging everything"


@pytest.mark.parametrize("population", POPULATIONS)
def test_a_promised_precision_holds_on_new_rows(population):
    rates = simulate(population, "precision", 0.8, 0.9)
    assert np.mean(rates < 0.8) < 0.1 + MARGIN
    if population == "steep":
        assert np.mean(rates < 0.9) > 0.95, "and not by refusing, or by flagging next to nothing"


@pytest.mark.parametrize(("measure", "required"), [("recall", 0.98), ("precision", 0.8)])
def test_a_point_estimate_would_break_the_promise(measure, required):
    assert np.mean(simulate("steep", measure, required, None) < required) > 0.1 + MARGIN


def test_promised_recall_is_the_order_statistic():
    k = next(k for k in range(1, 201) if stats.beta.sf(0.9, k, 201 - k) >= 0.95)
    assert choose_threshold(np.ones(200), -np.arange(1, 201), recall=0.9, probability=0.95) == -k


@pytest.mark.parametrize("measure", ["recall", "precision"])
def test_too_few_rows_says_how_many_it_takes(measure):
    options = {measure: 0.98, "probability": 0.9}
    with pytest.raises(InputError, match=r"Too few rows.* 114 "):
        choose_threshold(np.ones(113), np.arange(113), **options)
    assert choose_threshold(np.ones(114), np.arange(114), **options) == 0


@pytest.mark.parametrize("seed", range(5))
def test_plain_requirements_match_a_search(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random(200).round(1 + seed % 2)
    y = rng.random(200) < scores
    candidates = sorted(set(scores), reverse=True)

    expected = next(t for t in candidates if np.mean(scores[y] >= t) >= 0.9)
    assert choose_threshold(y, scores, recall=0.9) == expected
    precise = [t for t in candidates if y[scores >= t].mean() >= 0.7]
    expected = max(precise, key=lambda t: y[scores >= t].sum())
    assert choose_threshold(y, scores, precision=0.7) == expected
    expected = min(candidates, key=lambda t: sum(scores[~y] >= t) + 4 * sum(scores[y] < t))
    assert choose_threshold(y, scores, costs={"false_positive": 1, "false_negative": 4}) == expected


def test_flagging_nothing_can_be_cheapest():
    chosen = choose_threshold([1, 0], [0.2, 0.9], costs={"false_positive": 9, "false_negative": 1})
    assert chosen > 0.9
    assert chosen.precision.total == 0


def test_a_threshold_is_a_float_that_explains_itself():
    chosen = choose_threshold(["b", "a", "b", "a"], [0.1, 0.25, 0.5, 0.75], recall=1, event="a")
    assert json.dumps(chosen) == f"{chosen}" == "0.25"
    assert "precision 0.6667 (2 of 3;" in repr(chosen)
    copy = pickle.loads(pickle.dumps(chosen))
    assert (copy, copy.recall) == (0.25, chosen.recall)
    with pytest.raises(AttributeError):
        chosen.recall = None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"recall": 0.9, "precision": 0.9}, "exactly one"),
        ({"recall": 98}, "at most 1"),
        ({"recall": 1, "probability": 0.9}, "No number of rows"),
        ({"recall": 0.9, "probability": 1}, "probability must"),
        ({"precision": 0.9}, "the best is 0.5"),
        ({"costs": (1, 2)}, "false_positive"),
        ({"costs": {"false_positive": 1, "false_negative": -1}}, "positive numbers"),
        ({"costs": {"false_positive": 1, "false_negative": 1}, "probability": 0.9}, "not with"),
    ],
)
def test_bad_requirements(options, message):
    with pytest.raises(InputError, match=message):
        choose_threshold([1, 0], [0.2, 0.9], **options)
