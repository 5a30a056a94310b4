"""What every family says of itself: the distribution of a response y, given its predictor η.

ℓ is the log likelihood of one row, and its score is dℓ/dη.

A family may offer more than `Family` asks for, such as a bound on a third derivative or advice
for a failed check. Each such capability is a small Protocol beside the code that uses it, and a
family has it simply by having its methods. Without one, it takes the general route.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import REAL, Support
from bayes_linear.model.families.outputs import Output
from bayes_linear.model.priors import ScalePrior
from bayes_linear.model.priors.scales import require_scale

# PyMC takes a probability near 0 as a difference from 1. At e⁻¹⁵ that leaves nine digits.
LEAST_LOG_PROBABILITY = -15.0
# It takes the logarithms of factorials one by one. That of 10⁷! is 1.5e8, which leaves seven
# decimal places in their difference.
LARGEST_FACTORIAL = 1e7
# In the logarithm of a parameter. A five-point difference has an error of about step⁴, and its
# rounding is about 1e-16/step, so both are near 1e-12.
_STEP = 2e-3


class ResponseSummary(Protocol):
    """The training rows' response, as far as defaults may depend on it."""

    n: float  # the number of observations
    mean: float
    sd: float
    totals: Array  # the weighted sums of the family's `totals`, if it has any

    def spread(self) -> float:
        """The sd, or without an intercept the root mean square. An error if it is 0."""


class Family(ABC):
    """A subclass is a frozen dataclass, and needs only the abstract methods.

    They work element by element, and broadcast. `given` has the family's `parameters` by name, and
    what is known of each row, such as `trials`. The mean and variance are of one observation. The
    mean and its slope get the parameters, and any `covariates` that the `support` names.

    With several `outputs`, η, the score and the mean's slope have a leading axis of that length,
    and a second derivative has two. The offset is added to the first output.
    """

    name: ClassVar[str] = ""  # in a saved fit
    mean_is_eta: ClassVar[bool] = False  # whether the link is the identity, in the first output
    noise_parameter: ClassVar[str | None] = None  # the one that is in the units of η, such as σ

    # The fields that are parameters, each with the prior that it has if it is left as None. That
    # is None too for a prior that must be scaled to the data.
    default_priors: ClassVar[Mapping[str, ScalePrior | None]] = {}

    def __post_init__(self) -> None:
        for name, default in self.default_priors.items():
            stated = require_scale(name, getattr(self, name))
            object.__setattr__(self, name, default if stated is None else stated)

    @abstractmethod
    def log_likelihood(self, y: Any, eta: Any, **given: Any) -> Any: ...

    @abstractmethod
    def derivatives(self, y: Any, eta: Any, **given: Any) -> tuple[Any, Any]:
        """The score, and the row's weight in a step of reweighted least squares.

        The weight is −d²ℓ/dη² where that is always positive, and otherwise a positive stand-in.
        """

    @abstractmethod
    def mean(self, eta: Any, **parameters: Any) -> Any: ...

    @abstractmethod
    def mean_slope(self, eta: Any, **parameters: Any) -> Any:
        """The derivative of the mean in η."""

    @abstractmethod
    def variance(self, eta: Any, **parameters: Any) -> Any: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, eta: Any, **given: Any) -> Any: ...

    @abstractmethod
    def pymc(self, eta: Any, **given: Any) -> tuple[Any, dict[str, Any]]:
        """PyMC's distribution class and its arguments."""

    def score(self, y: Any, eta: Any, **given: Any) -> Any:
        return self.derivatives(y, eta, **given)[0]

    def information(self, y: Any, eta: Any, **given: Any) -> Any:
        """The information about η, observed or expected. It is never negative."""
        return self.derivatives(y, eta, **given)[1]

    def parameter_score(self, name: str, y: Any, eta: Any, **given: Any) -> Any:
        """The derivative of ℓ in the logarithm of a parameter, by a five-point difference."""

        def at(step: float) -> Any:
            return self.log_likelihood(y, eta, **given | {name: given[name] * np.exp(step)})

        near = at(_STEP) - at(-_STEP)
        far = at(2 * _STEP) - at(-2 * _STEP)
        return (8 * near - far) / (12 * _STEP)

    @property
    def support(self) -> Support:
        """The values that y can take, and the columns that come with it."""
        return REAL

    @property
    def outputs(self) -> tuple[Output, ...]:
        """The columns of η."""
        return (Output(),)

    @property
    def parameters(self) -> dict[str, float | ScalePrior]:
        """Positive quantities beside η: each a number if it is known, and otherwise its prior."""
        return {name: getattr(self, name) for name in self.default_priors}

    @property
    def convex(self) -> bool:
        """Whether −ℓ is convex in η. If not, a mode may be only a local one."""
        return True

    @property
    def title(self) -> str:
        """As in "Bayesian linear regression"."""
        return type(self).__name__

    @property
    def units(self) -> str:
        """Of η, as in "log odds". It is empty if they are the response's own."""
        return "linear predictor"


def has_several_outputs(family: Family) -> bool:
    return len(family.outputs) > 1


def of_output(family: Family, values: Any, output: int = 0, axes: int = 1) -> Any:
    """A view of one output's part of η or of a score; with two `axes`, of a second derivative."""
    return values[(output,) * axes] if has_several_outputs(family) else values


def custom(logp: Callable[..., Any], random: Any = None, dtype: str = "float64") -> Any:
    """What `Family.pymc` gives for a class. The functions take its arguments in their order."""
    import pymc as pm

    how = {"logp": logp, "random": random, "dtype": dtype}

    def variable(name: str, observed: Any, dims: Any, **given: Any) -> Any:
        return pm.CustomDist(name, *given.values(), observed=observed, dims=dims, **how)

    variable.dist = lambda **given: pm.CustomDist.dist(*given.values(), **how)  # type: ignore[attr-defined]
    return variable
