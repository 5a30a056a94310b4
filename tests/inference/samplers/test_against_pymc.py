"""The tuned path against plain `pm.sample` on `to_pymc()`, on real data."""

import warnings

import numpy as np
import pymc as pm
import pytest

import bayes_linear as bl
from tests.cases import RESPONSES, dataset
from tests.inference.samplers.harness import assert_same_distribution


def standardised(name):
    """Plain NUTS needs columns on one scale to finish in good time."""
    frame = dataset(name)
    X = frame.drop(columns=RESPONSES[name])
    return (X - X.mean()) / X.std(), frame[RESPONSES[name]]


MODELS = {
    "laplace noise": lambda: bl.linear(*standardised("stackloss"), noise="laplace"),
    "student noise": lambda: bl.linear(*standardised("stackloss"), noise="student"),
    "lasso": lambda: bl.linear(*standardised("stackloss"), prior=bl.Laplace(0, 1)),
    "logistic lasso": lambda: bl.logistic(*standardised("breast_cancer"), prior=bl.Laplace(0, 0.2)),
    "horseshoe": lambda: bl.linear(*standardised("stackloss"), prior=bl.Horseshoe()),
    "logistic horseshoe": lambda: bl.logistic(*standardised("breast_cancer"), prior=bl.Horseshoe()),
}


def parameters(idata):
    posterior = idata["posterior"]
    return np.dstack([posterior[name] for name in ("beta", "sigma", "nu") if name in posterior])


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_same_posterior(name):
    model = MODELS[name]()
    with model.to_pymc(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = pm.sample(
            500,
            tune=500,
            chains=4,
            random_seed=1,
            target_accept=0.99 if "horseshoe" in name else 0.9,
            progressbar=False,
            compute_convergence_checks=False,
        )
    assert theirs["posterior"]["beta"].dims == ("chain", "draw", "term")
    assert_same_distribution(parameters(model.sample(seed=1).idata), parameters(theirs))
