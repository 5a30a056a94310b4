"""The name under which the report imports this error."""

from bayes_linear.posterior.diagnose.heteroscedasticity import UnevenSpreadError  # noqa: F401
