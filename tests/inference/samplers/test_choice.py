"""The rule of sampler="auto", and that of work which refits many times."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import sparse

import bayes_linear as bl
from bayes_linear.posterior.sampling import choose, quickest
from tests.groups import DATA

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(4000, 2)), RNG.normal(size=4000)
MANY = RNG.normal(size=(600, 199))
LASSO = bl.Laplace(0, 1)
FAR = np.column_stack([1e13 + 10 * X[:99, 0]])  # whose terms in η all but cancel

# A model, what "auto" takes, and what runs where it is refitted many times.
CASES = {
    "linear": (partial(bl.linear, X[:3999], Y[:3999]), "nuts", "exact"),
    "lasso": (partial(bl.linear, X[:99], Y[:99], prior=LASSO), "nuts", "hmc"),
    "logistic": (partial(bl.logistic, X[:3999], Y[:3999] > 0), "nuts", "hmc"),
    "trials": (partial(bl.logistic, "w ~ x", DATA.assign(n=5), trials="n"), "nuts", "hmc"),
    "199 terms": (partial(bl.linear, MANY[:, 1:], Y[:600]), "nuts", "exact"),
    "200 terms": (partial(bl.linear, MANY, Y[:600]), "exact", "exact"),
    "200 terms, lasso": (partial(bl.linear, MANY, Y[:600], prior=LASSO), "hmc", "hmc"),
    "tall linear": (partial(bl.linear, X, Y), "exact", "exact"),
    "tall lasso": (partial(bl.linear, X, Y, prior=LASSO), "hmc", "hmc"),
    "tall logistic": (partial(bl.logistic, X, Y > 0), "tall", "tall"),
    "tall and sparse": (partial(bl.logistic, sparse.csr_array(X), Y > 0), "hmc", "hmc"),
    "rounding": (partial(bl.linear, FAR, Y[:99] + 10 * X[:99, 0]), "exact", "exact"),
    "probit": (partial(bl.logistic, "event ~ x", DATA, link="probit"), "hmc", "hmc"),
    "student": (partial(bl.linear, "y ~ x", DATA, noise="student"), "hmc", "hmc"),
    "varying noise": (partial(bl.linear, "y ~ x", DATA, sigma="~ z"), "hmc", "hmc"),
    "poisson": (partial(bl.poisson, "count ~ x", DATA), "hmc", "hmc"),
    "groups": (partial(bl.linear, "y ~ x + (1 | a)", DATA), "collapsed", "collapsed"),
    "groups, logistic": (partial(bl.logistic, "event ~ x + (1 | a)", DATA), "hmc", "hmc"),
    "horseshoe": (partial(bl.poisson, "count ~ x + z", DATA, prior=bl.Horseshoe()), "nuts", "nuts"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_rule(name):
    make, by_default, refitted = CASES[name]
    problem = make()._problem
    quick = quickest(problem)
    assert choose(problem) == by_default
    assert (choose(problem) if quick == "auto" else quick) == refitted


def test_rows_that_are_not_at_hand_are_left_to_the_triangle():
    problem = bl.linear("y ~ x", DATA)._problem
    assert choose(replace(problem, rows=None)) == "exact"


def test_a_refusal_names_a_sampler_that_serves():
    with pytest.raises(bl.InputError, match='Use sampler="auto" or "hmc"'):
        bl.poisson("count ~ x", DATA).sample(sampler="exact")
    with pytest.raises(bl.InputError, match='must be "auto" or one of'):
        bl.poisson("count ~ x", DATA).sample(sampler="quickest")
