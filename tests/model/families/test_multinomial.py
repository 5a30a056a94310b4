"""What is particular to levels in no order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from bayes_linear.sklearn import BayesianLogisticRegression
from tests.cases import FLAT_COEFFICIENTS
from tests.model.families.cases import study_of

STUDY = study_of("multinomial")
DATA = STUDY.data


def test_another_reference_gives_the_same_probabilities():
    found = [
        STUDY.build(reference=level, **FLAT_COEFFICIENTS).closed_form().predict(DATA)
        for level in range(3)
    ]
    assert_allclose(found, [found[0]] * 3)


def test_an_offset_is_refused():
    with pytest.raises(bl.InputError, match="no offset"):
        STUDY.build(formula="y ~ offset(x)")


def test_the_classifier_takes_three_classes():
    X, labels = DATA[["x", "z"]].to_numpy(), np.array(["low", "mid", "high"])[DATA.y]
    ours = BayesianLogisticRegression(draws=500, random_state=1).fit(X, labels)
    assert ours.coef_.shape == (3, 2) and list(ours.classes_) == ["high", "low", "mid"]
    assert_allclose(ours.predict_proba(X).ravel(), ours.fit_.predict(X)["mean"])
