import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayes_linear as bl
from bayes_linear.sklearn import BayesianLinearRegression, BayesianLogisticRegression

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(1, 2, (120, 3)), columns=["a", "b", "c"])
Y = 2 + X.to_numpy() @ [1, -1, 0] + RNG.normal(size=120)
LABELS = np.where(Y + 2 * RNG.normal(size=120) > 2, "yes", "no")
WEIGHTS = RNG.integers(0, 4, 120)
BOTH = [
    pytest.param(BayesianLinearRegression(random_state=1), Y, id="linear"),
    pytest.param(BayesianLogisticRegression(random_state=1), LABELS, id="logistic"),
]

few_draws = pytest.mark.filterwarnings("ignore::bayes_linear.FitWarning")


@few_draws
def test_scikit_learns_checks_of_the_regressor():
    check_estimator(BayesianLinearRegression(draws=20, chains=1), on_skip=None)


@pytest.mark.slow
@few_draws
def test_scikit_learns_checks_of_the_classifier():
    reason = "It asks two Markov chains to agree to 1e-7. The test below allows for their error."
    check_estimator(
        BayesianLogisticRegression(draws=50, chains=1, tune=50),
        expected_failed_checks={
            f"check_sample_weight_equivalence_on_{kind}_data": reason
            for kind in ("dense", "sparse")
        },
        on_skip=None,
    )


@pytest.mark.parametrize(("estimator", "y"), BOTH)
def test_weights_are_repeated_rows(estimator, y):
    weighted = clone(estimator).fit(X, y, sample_weight=WEIGHTS)
    repeated = clone(estimator).fit(X.loc[X.index.repeat(WEIGHTS)], y.repeat(WEIGHTS))
    first, second = weighted.fit_.summary(), repeated.fit_.summary()
    error = np.hypot(first["mcse_mean"], second["mcse_mean"])
    assert (abs(first["mean"] - second["mean"]) < 4 * error).all()


def test_with_sigma_known_it_is_ridge():
    # alpha = σ²/τ²
    ours = BayesianLinearRegression(prior=bl.Normal(0, 0.1), intercept=bl.Flat(), sigma=2)
    ours.set_params(random_state=1).fit(X, Y)
    ridge = Ridge(alpha=400).fit(X, Y)
    assert ours.fit_.sampler == "exact"
    assert_allclose(ours.coef_, ridge.coef_)
    assert_allclose(ours.predict(X), ridge.predict(X))


@pytest.mark.parametrize("intercept", [None, False])
def test_the_regressor_agrees_with_its_draws(intercept):
    prior = bl.Normal(0, 0.1)
    ours = BayesianLinearRegression(prior=prior, intercept=intercept, random_state=1).fit(X, Y)
    mean, sd = ours.predict(X, return_std=True)
    drawn = ours.fit_.predict(X, kind="mean")
    assert (abs(mean - drawn["mean"]) < 4 * drawn["sd"] / np.sqrt(4000)).all()
    assert_allclose(sd, ours.fit_.predict(X)["sd"])


def test_the_classifier_agrees_with_its_fit():
    ours = BayesianLogisticRegression(random_state=1).fit(X, LABELS)
    assert_allclose(ours.predict_proba(X)[:, 1], ours.fit_.predict(X)["mean"])
    assert_array_equal(ours.predict(X), ours.fit_.classify(X))
    assert_allclose([*ours.intercept_, *ours.coef_[0]], ours.fit_.summary()["mean"])
    far = pd.DataFrame({"a": [1e3, 1e4], "b": 0, "c": 0})
    assert 40 < ours.decision_function(far)[0] < ours.decision_function(far)[1] < np.inf


@few_draws
@pytest.mark.parametrize("pair", [(1, 2), ("EU", "NA"), ("10", "9"), ("A", "a"), (False, True)])
def test_the_second_class_is_the_event(pair):
    ours = BayesianLogisticRegression(draws=50, chains=1, random_state=1)
    codes = (LABELS == "yes").astype(int)
    expected = clone(ours).fit(X, codes).predict_proba(X)
    assert_allclose(ours.fit(X, np.array(pair)[codes]).predict_proba(X), expected)


@pytest.mark.parametrize(("estimator", "y"), BOTH)
def test_constant_columns_are_left_out(estimator, y):
    padded = X.assign(zero=0.0, tenth=0.1)[["zero", "a", "b", "tenth", "c"]]
    ours = clone(estimator).set_params(prior={"zero": bl.Flat()}).fit(padded, y)
    plain = clone(estimator).fit(X, y)
    assert_allclose(np.ravel(ours.coef_), np.insert(np.ravel(plain.coef_), [0, 2], 0))
    assert_array_equal(ours.predict(padded.assign(zero=1.0)), ours.predict(padded))
    assert clone(estimator).fit(padded[["zero"]], y).fit_.model.terms == ("Intercept",)


def test_without_an_intercept_a_column_of_ones_stays():
    ours = BayesianLinearRegression(intercept=False, random_state=1).fit(X.assign(o=1, z=0), Y)
    assert ours.fit_.model.terms == ("a", "b", "c", "o")


def test_an_exact_fit_warns_and_goes_on():
    with pytest.warns(bl.FitWarning, match="fits y exactly"):
        ours = BayesianLinearRegression(random_state=1).fit(X, 3 * X["a"])
    assert_allclose(ours.coef_, [3, 0, 0], atol=1e-9)


@pytest.mark.parametrize(("estimator", "y"), BOTH)
def test_pickle_and_seeds(estimator, y):
    first, second = (
        clone(estimator).set_params(random_state=np.random.RandomState(0)).fit(X, y) for _ in "12"
    )
    assert pickle.loads(pickle.dumps(first)).fit_.idata.equals(second.fit_.idata)


def test_pipelines_and_searches():
    priors = [bl.Normal(0, 0.01), bl.Normal(0, 3)]
    pipeline = make_pipeline(StandardScaler(), BayesianLinearRegression(random_state=1))
    search = GridSearchCV(pipeline, {"bayesianlinearregression__prior": priors}, cv=2).fit(X, Y)
    assert search.best_estimator_[-1].prior == priors[1]
    pipeline = make_pipeline(StandardScaler(), BayesianLogisticRegression(random_state=1))
    assert cross_val_score(pipeline, X, LABELS, cv=2, scoring="roc_auc").min() > 0.8


def test_bad_rows_are_input_errors():
    with pytest.raises(bl.InputError, match="different indexes"):
        BayesianLinearRegression().fit(X, pd.Series(Y)[::-1])
    with pytest.raises(bl.InputError, match="NaN"):
        BayesianLinearRegression().fit(X.assign(a=np.nan), Y)


@pytest.mark.parametrize(
    ("dtype", "fill", "last"),
    [
        (float, 0, "x3"),
        (bool, False, "y"),
        (float, np.nan, "x3"),
        (int, 1, "x3"),
        (int, 0, "sigma"),
    ],
)
def test_a_frame_of_sparse_columns_gives_the_dense_frames_fit(dtype, fill, last):
    frame = X.clip(lower=0).astype(dtype).set_axis(["x1", "x2", last], axis="columns")
    sparse = frame.astype(pd.SparseDtype(dtype, fill))
    estimator = BayesianLinearRegression(prior={"x1": bl.Normal(0, 0.01)}, random_state=1)
    ours, dense = (clone(estimator).fit(data, Y) for data in (sparse, frame))
    assert ours.fit_.model.terms == dense.fit_.model.terms
    assert_allclose(ours.coef_, dense.coef_)
    assert_allclose(ours.predict(sparse, return_std=True), dense.predict(frame, return_std=True))
    assert_allclose(ours.fit_.predict(sparse), dense.fit_.predict(frame))
    assert ours.fit_.model._design.sparse == (fill == 0 and last != "sigma")
    models = (bl.linear(data, Y, prior=estimator.prior) for data in (sparse, frame))
    assert_allclose(*(model.closed_form().coef for model in models))
