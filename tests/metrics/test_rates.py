import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as theirs

from bayes_linear import FitWarning, InputError, datasets, metrics

Y = np.array([0, 0, 0, 1, 0, 1, 1, 1, 1])
P = np.array([0.1, 0.2, 0.5, 0.3, 0.7, 0.5, 0.8, 0.8, 0.9])


def test_the_hand_rule_on_breast_cancer():
    cancer = datasets.load("breast_cancer")
    rule = (cancer.marginal_adhesion > 4) | (cancer.size_uniformity > 4)
    precision, recall, error = (
        measure(cancer.diagnosis, rule)
        for measure in (metrics.precision, metrics.recall, metrics.error_rate)
    )
    assert (precision.count, precision.total, recall.total) == (197, 197 + 12, 197 + 44)
    assert (error.total, f"{error:.4f}") == (699, "0.0801")


def test_losses_match_scikit_learn():
    assert metrics.square_loss(Y, P) == pytest.approx(theirs.brier_score_loss(Y, P))
    assert metrics.logistic_loss(Y, P) == pytest.approx(theirs.log_loss(Y, P))
    assert metrics.logistic_loss(Y, 1 - P, event=0) == pytest.approx(theirs.log_loss(Y, P))
    assert metrics.zero_one_loss(Y, P, threshold=0.5) == pytest.approx(3 / 9)


def test_logistic_loss_of_certainties():
    assert metrics.logistic_loss([0, 1], [0.0, 1.0]) == 0
    assert metrics.logistic_loss([0, 1], [1.0, 1.0]) == np.inf


@pytest.mark.parametrize("pair", [("no", "yes"), (False, True), (0, 1), (-1, 1), (2, 4)])
@pytest.mark.parametrize("convert", [list, pd.Categorical, pd.array, pd.Series])
def test_any_labels_and_any_form_of_prediction(pair, convert):
    y, labels = (convert(np.array(pair)[codes]) for codes in (Y, (P >= 0.5).astype(int)))
    found = metrics.precision(y, P, threshold=0.5)
    assert (found.count, found.total) == (4, 6)
    assert metrics.precision(y, labels) == metrics.precision(y, P >= 0.5) == found
    assert metrics.recall(y, labels, event=pair[0]).value == 2 / 4


def test_the_default_event_follows_categorical_order():
    y = pd.Categorical(["low", "high", "high"], categories=["low", "high", "unused"])
    assert metrics.recall(y, ["low", "high", "low"]).total == 2


def test_labels_1_and_2_are_doubtful_until_the_event_is_named():
    with pytest.raises(InputError, match="event=1 or event=2"):
        metrics.recall(Y + 1, P, threshold=0.5)
    assert metrics.error_rate([1, 2, 2], [1, 1, 2]).count == 1
    assert metrics.zero_one_loss([1, 2, 2], [1, 1, 2]) == 1 / 3
    assert metrics.recall(Y + 1, P, threshold=0.5, event=2).total == 5


def test_rows_of_one_class():
    assert metrics.error_rate(["no", "no"], ["no", "yes"]).value == 0.5
    assert metrics.recall([1, 1], [1, 0]).value == 0.5
    assert metrics.square_loss([0, 0], [0.1, 0.1]) == pytest.approx(0.01)
    assert metrics.square_loss(["no"], [0.1], event="yes") == pytest.approx(0.01)


def test_a_rate_of_no_rows_is_nan_with_a_warning():
    with pytest.warns(FitWarning, match="No row is classed"):
        nothing = metrics.precision(Y, P, threshold=1)
    assert np.isnan(nothing.value)
    assert (nothing.lower, nothing.upper) == (0, 1)
    with pytest.warns(FitWarning, match="No row of y"):
        assert np.isnan(float(metrics.recall([0, 0], [0, 1])))


def test_the_interval_is_the_beta_posteriors():
    found = metrics.recall(Y, P >= 0.5, interval=0.8)
    assert (found.lower, found.upper) == pytest.approx(stats.beta(4.5, 1.5).interval(0.8))
    assert str(found).startswith("recall 0.8 (4 of 5; 80% interval 0.5")
    assert metrics.recall(Y, Y).upper == 1


def test_the_curve_matches_one_threshold_at_a_time():
    curve = metrics.precision_recall_curve(Y, P, interval=0.8)
    assert curve.threshold.tolist() == sorted(set(P))
    bare = metrics.precision_recall_curve(Y, P, interval=None)
    assert bare.equals(curve[["threshold", "precision", "recall", "tp", "fp", "fn", "tn"]])
    for row in curve.to_dict("records"):
        counts = theirs.confusion_matrix(Y, row["threshold"] <= P).ravel().tolist()
        assert [row["tn"], row["fp"], row["fn"], row["tp"]] == counts
        for measure in (metrics.precision, metrics.recall):
            one = measure(Y, P, threshold=row["threshold"], interval=0.8)
            columns = [row[one.name + end] for end in ("", "_lower", "_upper")]
            assert columns == [one.value, one.lower, one.upper]


@pytest.mark.parametrize(
    ("measure", "y", "other", "options", "message"),
    [
        (metrics.recall, Y, P, {}, "pass threshold="),
        (metrics.recall, [1, 1], [0.7, 0.7], {}, "pass threshold="),
        (metrics.recall, ["a", "b"], [0, 1], {}, "same labels"),
        (metrics.recall, Y, Y, {"event": "yes"}, "not a value of y"),
        (metrics.recall, Y, Y, {"interval": 90}, "interval"),
        (metrics.recall, Y, P, {"threshold": np.nan}, "threshold"),
        (metrics.recall, pd.Series(Y), pd.Series(Y)[::-1], {}, "different indexes"),
        (metrics.square_loss, pd.Series(Y), pd.Series(P)[::-1], {}, "different indexes"),
        (metrics.square_loss, P, Y, {}, "labels come first"),
        (metrics.square_loss, Y, P[1:], {}, "9 rows"),
        (metrics.square_loss, Y, np.c_[P, P], {}, "one column"),
        (metrics.square_loss, [0, 1], [0.2, np.nan], {}, "first in row 1"),
        (metrics.square_loss, ["a", None], [0.2, 0.3], {}, "missing"),
        (metrics.square_loss, ["a", np.nan], [0.2, 0.3], {}, "missing"),
        (metrics.square_loss, [0, 1], [0.2, np.inf], {}, "row 1 is not finite"),
        (metrics.square_loss, [0, 1], ["0.2", "0.3"], {}, "must be numbers"),
        (metrics.square_loss, ["a", "a"], [0.2, 0.3], {}, "event="),
        (metrics.square_loss, [], [], {}, "no rows"),
        (metrics.logistic_loss, Y, P * 2, {}, "between 0 and 1"),
        (metrics.precision_recall_curve, [0, 0], [0.1, 0.2], {}, "No row of y"),
    ],
)
def test_bad_input(measure, y, other, options, message):
    with pytest.raises(InputError, match=message):
        measure(y, other, **options)
