"""Between scikit-learn's penalties and the priors whose mode they are.

Use the priors with `intercept=Flat()`, because scikit-learn does not penalise the intercept, and
for linear models pass the same `sigma=`. Any σ gives the same mode; a realistic one also gives
honest intervals.
"""

import math

from bayes_linear.arguments import require_number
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


def ridge_prior(alpha: float, *, sigma: float) -> Normal:
    """For `Ridge(alpha)`, which minimises ‖y − Xβ‖² + alpha·‖β‖², so that alpha = σ²/τ².

    >>> ridge_prior(4, sigma=1)
    Normal(mu=0.0, sigma=0.5)
    """
    return Normal(0, _positive("sigma", sigma) / math.sqrt(_positive("alpha", alpha)))


def ridge_alpha(prior: Normal, *, sigma: float) -> float:
    _require(prior, Normal)
    return (_positive("sigma", sigma) / prior.sigma) ** 2


def lasso_prior(alpha: float, *, sigma: float, n: float) -> Laplace:
    """For `Lasso(alpha)` on n rows: ‖y − Xβ‖²/2n + alpha·‖β‖₁, so that alpha = σ²/(nb)."""
    return Laplace(
        0, _positive("sigma", sigma) ** 2 / _positive("n", n) / _positive("alpha", alpha)
    )


def lasso_alpha(prior: Laplace, *, sigma: float, n: float) -> float:
    _require(prior, Laplace)
    return _positive("sigma", sigma) ** 2 / _positive("n", n) / prior.b


def logistic_prior(C: float, *, l1: bool = False) -> Normal | Laplace:
    """For `LogisticRegression` with `C`, or `alpha` = 1/C: C = τ², or with `l1_ratio=1`, C = b."""
    return Laplace(0, _positive("C", C)) if l1 else Normal(0, math.sqrt(_positive("C", C)))


def logistic_c(prior: Normal | Laplace) -> float:
    _require(prior, Normal, Laplace)
    return prior.b if isinstance(prior, Laplace) else prior.sigma**2


def _positive(name: str, value: float) -> float:
    return require_number(name, value, positive=True)


def _require(prior: Normal | Laplace, *kinds: type) -> None:
    if not isinstance(prior, kinds) or getattr(prior, "mu", None) != 0:
        names = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"This penalty is a {names} prior with mu=0, and {prior!r} is not one.")
