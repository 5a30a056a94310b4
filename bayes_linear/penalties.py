"""Between scikit-learn's penalties and the priors whose mode they are.

Use the priors with `intercept=Flat()`, because scikit-learn does not penalise the intercept, and
for linear models pass the same `sigma=`. Any σ gives the same mode; a realistic one also gives
honest intervals.
"""

import math

from bayes_linear.arguments import require_number
from bayes_linear.docstrings import arguments, help_from
from bayes_linear.errors import InputError
from bayes_linear.model.priors import Laplace, Normal

__all__ = [
    "lasso_alpha",
    "lasso_prior",
    "logistic_c",
    "logistic_prior",
    "ridge_alpha",
    "ridge_prior",
]

_PASSAGES = arguments("""
    sigma: The noise's sd. Give the model the same `sigma`, and `intercept=bl.Flat()`.
    n: The number of rows.
""")


@help_from(_PASSAGES)
def ridge_prior(alpha: float, *, sigma: float) -> Normal:
    """The prior whose mode is scikit-learn's `Ridge(alpha)`: Normal(0, τ), with alpha = σ²/τ².

    Args:
        alpha: The penalty, in ‖y − Xβ‖² + alpha·‖β‖².
        $sigma

    Example:
        >>> prior = bl.penalties.ridge_prior(4, sigma=54)
        >>> prior
        Normal(mu=0.0, sigma=27.0)
        >>> diabetes = bl.datasets.load("diabetes")
        >>> ridge = bl.linear("target ~ .", diabetes, prior=prior, intercept=bl.Flat(), sigma=54)
    """
    return Normal(0, _positive("sigma", sigma) / math.sqrt(_positive("alpha", alpha)))


@help_from(_PASSAGES)
def ridge_alpha(prior: Normal, *, sigma: float) -> float:
    """The `alpha` of scikit-learn's `Ridge` that a normal prior stands for.

    Args:
        prior: A `bl.Normal` with mean 0.
        $sigma

    Example:
        >>> bl.penalties.ridge_alpha(bl.Normal(0, 0.5), sigma=1)
        4.0
    """
    _require(prior, Normal)
    return (_positive("sigma", sigma) / prior.sigma) ** 2


@help_from(_PASSAGES)
def lasso_prior(alpha: float, *, sigma: float, n: float) -> Laplace:
    """The prior whose mode is scikit-learn's `Lasso(alpha)`: Laplace(0, b), with alpha = σ²/(nb).

    Args:
        alpha: The penalty, in ‖y − Xβ‖²/2n + alpha·‖β‖₁.
        $sigma $n

    Example:
        >>> bl.penalties.lasso_prior(0.5, sigma=2, n=100)
        Laplace(mu=0.0, b=0.08)
    """
    return Laplace(
        0, _positive("sigma", sigma) ** 2 / _positive("n", n) / _positive("alpha", alpha)
    )


@help_from(_PASSAGES)
def lasso_alpha(prior: Laplace, *, sigma: float, n: float) -> float:
    """The `alpha` of scikit-learn's `Lasso` that a Laplace prior stands for.

    Args:
        prior: A `bl.Laplace` with mean 0.
        $sigma $n

    Example:
        >>> bl.penalties.lasso_alpha(bl.Laplace(0, 0.5), sigma=2, n=100)
        0.08
    """
    _require(prior, Laplace)
    return _positive("sigma", sigma) ** 2 / _positive("n", n) / prior.b


def logistic_prior(C: float, *, l1: bool = False) -> Normal | Laplace:
    """The prior whose mode is scikit-learn's `LogisticRegression(C=C)`: Normal(0, √C).

    Give the model `intercept=bl.Flat()` too, since scikit-learn does not penalise the intercept.

    Args:
        C: The inverse of the penalty's strength.
        l1: Whether the penalty is the lasso's, as with `l1_ratio=1`. The prior is then
            Laplace(0, C).

    Example:
        >>> bl.penalties.logistic_prior(4)
        Normal(mu=0.0, sigma=2.0)
    """
    return Laplace(0, _positive("C", C)) if l1 else Normal(0, math.sqrt(_positive("C", C)))


def logistic_c(prior: Normal | Laplace) -> float:
    """The `C` of scikit-learn's `LogisticRegression` that a prior stands for.

    Args:
        prior: A `bl.Normal` with mean 0, or for `l1_ratio=1` a `bl.Laplace` with mean 0.

    Example:
        >>> bl.penalties.logistic_c(bl.Normal(0, 2))
        4.0
    """
    _require(prior, Normal, Laplace)
    return prior.b if isinstance(prior, Laplace) else prior.sigma**2


def _positive(name: str, value: float) -> float:
    return require_number(name, value, positive=True)


def _require(prior: Normal | Laplace, *kinds: type) -> None:
    if not isinstance(prior, kinds) or getattr(prior, "mu", None) != 0:
        names = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"This penalty is a {names} prior with mu=0, and {prior!r} is not one.")
