"""Figures. The three here are for any classifier, and `kinds.py` has those of `fit.plot`.

Each returns a Matplotlib figure, and draws on `ax` if it is given one. A folder imports only from
those that are listed before it:

    drawing/          Matplotlib in the package's style. It knows nothing of models.
    selection/        Which parameters and rows of a fit are shown, and under what names.
    parameters/       The draws themselves: coefficients, group effects, priors and chains.
    predictions/      What the model says of the response.
    checks/           The model against its data.
    classification/   The three public functions.

The marks that stand for numbers have a `gid`, by which the tests find them.
"""

from bayes_linear.plots.classification.boundary import decision_boundary
from bayes_linear.plots.classification.points import jitter
from bayes_linear.plots.classification.thresholds import precision_recall

__all__ = ["decision_boundary", "jitter", "precision_recall"]
