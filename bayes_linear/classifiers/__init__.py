"""Classical classifiers of two classes, with scikit-learn's interface."""

from bayes_linear.errors import require

require("sklearn", extra="sklearn", purpose="bl.classifiers")

from bayes_linear.classifiers.gaussian import GaussianBayes  # noqa: E402
from bayes_linear.classifiers.least_squares import LeastSquares  # noqa: E402
from bayes_linear.classifiers.naive_bayes import (  # noqa: E402
    BernoulliNaiveBayes,
    GaussianNaiveBayes,
)

__all__ = ["BernoulliNaiveBayes", "GaussianBayes", "GaussianNaiveBayes", "LeastSquares"]
