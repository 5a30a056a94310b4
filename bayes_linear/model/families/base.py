"""What a likelihood must say of itself, and the fast paths that it may opt in to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import REAL, Support
from bayes_linear.model.families.noise import Noise
from bayes_linear.model.families.outputs import Output
from bayes_linear.model.priors import Prior, ScalePrior
from bayes_linear.model.priors.scales import require_scale

# Where PyMC's distributions round. They take a probability near 0 as a difference from 1, and the
# logarithms of factorials one by one.
LEAST_LOG_PROBABILITY, LARGEST_FACTORIAL = -15.0, 1e7


class ResponseSummary(Protocol):
    """The training rows' response, as far as defaults may depend on it."""

    n: float  # observations
    mean: float
    sd: float
    totals: Array  # the weighted sums of `Family.totals`

    def spread(self) -> float:
        """The sd, or without an intercept the root mean square. An error if it is 0."""


class Family(ABC):
    """The distribution of a response given the linear predictor η.

    A subclass is a frozen dataclass, and needs only the abstract methods. They work element by
    element and broadcast. `given` has the family's `parameters` by name, and what is known of each
    row, such as `trials`; the mean gets the parameters alone. Moments are of one observation.

    With several `outputs`, η, its score and the mean's slope have a leading axis of that length,
    and the weight has two. The offset is added to the first.
    """

    name: ClassVar[str] = ""  # in a saved fit
    identity: ClassVar[bool] = False  # whether the mean is η's first output
    takes_offset: ClassVar[bool] = True  # which needs a first output that leads
    unit: ClassVar[str | None] = None  # the parameter that is in the units of η, if there is one
    largest_step: ClassVar[float] = 10.0  # default prior sd between a two-valued column's values

    # The fields that are parameters. Each holds a number, a prior, or None for the prior here.
    default_priors: ClassVar[Mapping[str, ScalePrior | None]] = {}

    def __post_init__(self) -> None:
        for name in self.default_priors:
            object.__setattr__(self, name, require_scale(name, getattr(self, name)))

    @abstractmethod
    def log_likelihood(self, y: Any, eta: Any, **given: Any) -> Any: ...

    @abstractmethod
    def derivatives(self, y: Any, eta: Any, **given: Any) -> tuple[Any, Any]:
        """The score, dℓ/dη, and the row's weight in a reweighted ridge step: −d²ℓ/dη² if > 0."""

    @abstractmethod
    def mean(self, eta: Any, **parameters: Any) -> Any: ...

    @abstractmethod
    def mean_slope(self, eta: Any, **parameters: Any) -> Any: ...

    @abstractmethod
    def variance(self, eta: Any, **parameters: Any) -> Any: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, eta: Any, **given: Any) -> Any: ...

    @abstractmethod
    def pymc(self, eta: Any, **given: Any) -> tuple[Any, dict[str, Any]]:
        """PyMC's distribution class and its arguments."""

    # What follows from those, for a family that has nothing faster or more exact.

    def score(self, y: Any, eta: Any, **given: Any) -> Any:
        return self.derivatives(y, eta, **given)[0]

    def information(self, y: Any, eta: Any, **given: Any) -> Any:
        """About η, and never negative. Laplace's method takes it, unless there is a `curvature`."""
        return self.derivatives(y, eta, **given)[1]

    def mean_change(self, eta: Any, step: Any, **parameters: Any) -> Any:
        """The derivative of the mean as η moves along `step`."""
        change = self.mean_slope(eta, **parameters) * step
        return change.sum(axis=0) if self.several else change

    def kernel(self, y: Any, eta: Any, **given: Any) -> Any:
        """The log likelihood, less any part that does not depend on η."""
        return self.log_likelihood(y, eta, **given)

    def parameter_score(self, name: str, y: Any, eta: Any, **given: Any) -> Any:
        """The log likelihood's derivative in the logarithm of a parameter."""

        def rise(h: float) -> Any:
            up, down = (given | {name: given[name] * np.exp(step)} for step in (h, -h))
            return self.log_likelihood(y, eta, **up) - self.log_likelihood(y, eta, **down)

        return (8 * rise(2e-3) - rise(4e-3)) / 24e-3

    def quantiles(self, p: list[float], eta: Array, **parameters: Any) -> Array:
        """Of a new response, (len(p), rows), over the draws of η, (rows, S).

        Every row starts from one seed, so that its interval repeats and depends on no other row.
        """
        rows = np.moveaxis(eta, -2, 0)
        drawn = [self.draw(np.random.default_rng(0), row, **parameters) for row in rows]
        return np.quantile(drawn, p, axis=1, method="inverted_cdf")

    def pymc_rounds(self, y: Any, eta: Any, **given: Any) -> Any:
        """The rows for which PyMC's distribution loses too many digits to be a second opinion."""
        return False

    def pymc_logp(self, y: Any, eta: Any, xp: Any, **given: Any) -> Any:
        """For NUTS: the log likelihood of tensors, up to a constant. `xp` has their functions."""
        import pymc as pm

        distribution, arguments = self.pymc(eta, **given)
        return pm.logp(distribution.dist(**arguments), y)

    @property
    def constants(self) -> dict[str, float]:
        """Numbers of its own that `pymc_logp` is given too, since compiled code is shared."""
        return {}

    @property
    def structure(self) -> tuple[type, ...]:
        """The classes whose code `pymc_logp` runs."""
        return (type(self),)

    # The response, and the outputs of η.

    @property
    def support(self) -> Support:
        return REAL

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (Output(),)

    @property
    def several(self) -> bool:
        return len(self.outputs) > 1

    def first(self, values: Any, axes: int = 1) -> Any:
        """The first output's part of η or of a score; with two `axes`, of a weight."""
        return self.of_output(values, 0, axes)

    def of_output(self, values: Any, output: int, axes: int = 1) -> Any:
        return values[(output,) * axes] if self.several else values

    def with_labels(self, labels: tuple[Any, ...]) -> Self:
        """The family, once the rows have shown which labels the response has."""
        return self

    # Parameters beside η, and defaults.

    @property
    def parameters(self) -> dict[str, float | ScalePrior]:
        """Positive quantities, each a number if it is known and otherwise its prior."""
        return {name: getattr(self, name) for name in self.default_priors}

    @property
    def held(self) -> dict[str, float]:
        """Inferred parameters that have no mode, and the values at which modes hold them."""
        return {}

    @property
    def typical(self) -> dict[str, float]:
        """Where a search for each parameter starts, if not at 1."""
        return {}

    def refusal(self) -> str | None:
        """Why there is no posterior whatever the data, if there is none."""
        return None

    def vet(self, response: ResponseSummary) -> None:  # noqa: B027
        """Refuse rows that cannot be fitted, and warn of those that mislead."""

    def totals(self, y: Array, offset: Array, **known: Array) -> list[Array]:
        """Figures of each row whose sums the defaults need."""
        return []

    def constant(self, totals: Array) -> float:
        """The part of the log likelihood that a QR triangle of the rows cannot give."""
        return 0.0

    def with_defaults(self, response: ResponseSummary) -> Self:
        """The family with a default prior for each parameter that was given none."""
        lacking = {k: p for k, p in self.default_priors.items() if getattr(self, k) is None}
        return replace(self, **lacking) if lacking else self  # type: ignore[type-var]

    def prior_scale(self, response: ResponseSummary) -> float:
        """The size of a large change in η, by which default priors are scaled."""
        return 1.0

    def prior_location(self, response: ResponseSummary) -> float:
        """The centre of the intercept's default prior."""
        return 0.0

    def start(self, response: ResponseSummary) -> Any:
        """The intercept, or one for each output, from which Newton's method sets out."""
        return self.prior_location(response)

    def pseudo_sd(self, response: ResponseSummary) -> float:
        """The sd of Gaussian noise that would say as much about η as an observation does."""
        return 1.0

    # Capabilities. A fast path asks for one of these, and never for a class.

    @property
    def noise(self) -> Noise | None:
        """ε, if y = η + σ·ε."""
        return None

    @property
    def convex(self) -> bool:
        """Whether minus the log likelihood is convex in η. If not, a mode is a local one."""
        return True

    @property
    def growth(self) -> float | None:
        """k, if the mean is a multiple of exp(k·η) in the first output."""
        return None

    # curvature(y, eta, **given): −∇²ℓ exactly, where that can be negative. Newton's method takes it
    # wherever its sum over the rows allows, and Laplace's method always.
    curvature: Callable[..., Any] | None = None

    # learn(responses): the family, once it has seen (y, weights, known) of each block of rows.
    learn: Callable[..., Family] | None = None

    # basis(y, **known): for a family with `coefficients`, the matrix that they multiply in each
    # output, by its place. Their values are among the parameters that the mean and a draw get.
    basis: Callable[..., dict[int, Array]] | None = None

    @property
    def coefficients(self) -> dict[str, Prior | None]:
        """Its own, with their priors. Those with none share a normal one, whose sd is learnt."""
        return {}

    # location_scale(eta, **given): μ, σ and the noise ε, if y = μ + σ·ε. It opts in to answers in
    # the original units of a transformed response.
    location_scale: Callable[..., tuple[Any, Any, Noise]] | None = None

    # pymc_without_eta(y, xp, **parameters): a part of the log likelihood that has no η in it, and
    # that `pymc_logp` then leaves out. It is worked out once for each distinct y.
    pymc_without_eta: Callable[..., Any] | None = None

    # margins: for a categorical response, (level, margin, output). The likelihood of a row never
    # falls while none of its level's margins does. It takes the place of `escape`.
    @property
    def margins(self) -> Array | None:
        return None

    # escape(y, **known): 1 or −1 for a row whose likelihood never falls as η rises or falls, and
    # otherwise 0; NaN in an output that it does not depend on. It opts in to the search for
    # separation.
    escape: Callable[..., Array] | None = None

    # exact_eta(y): where the noise's size is inferred, the η at which a row would need none; NaN
    # for a row that says nothing of it. It opts in to the refusal of responses that are all alike.
    @property
    def exact_eta(self) -> Callable[[Array], Array] | None:
        return None

    # third_derivative(y, eta, reach, **given): a bound on |d³ℓ/dη³| within `reach` of η, that
    # grows no faster than exp(reach). It opts in to the tall sampler, whose weights must be exact.
    third_derivative: Callable[..., Array] | None = None

    # Words.

    @property
    def title(self) -> str:
        """As in "Bayesian linear regression"."""
        return type(self).__name__

    @property
    def units(self) -> str:
        """Of η, as in "log odds"; empty if they are the response's own."""
        return "linear predictor"

    @property
    def notes(self) -> dict[str, str]:
        """A sentence about each parameter, for the report."""
        return {}

    def facts(self, response: ResponseSummary) -> list[str]:
        """About the rows, for the printed model."""
        return []

    @property
    def checks(self) -> tuple[str, ...]:
        """The sets of statistics in its predictive check, as `analysis.statistics` names them."""
        if self.support.probability:
            return ("rates",)
        return ("counts",) if self.support.discrete else ("shape",)

    @property
    def advice(self) -> Mapping[str, str]:
        """For a statistic that is higher than the model expects; or with ", lower" in its key."""
        return {}


def custom(logp: Callable[..., Any], random: Any = None, dtype: str = "float64") -> Any:
    """What `Family.pymc` gives for a class. The functions take its arguments in their order."""
    import pymc as pm

    how = {"logp": logp, "random": random, "dtype": dtype}

    def variable(name: str, observed: Any, dims: Any, **given: Any) -> Any:
        return pm.CustomDist(name, *given.values(), observed=observed, dims=dims, **how)

    variable.dist = lambda **given: pm.CustomDist.dist(*given.values(), **how)  # type: ignore[attr-defined]
    return variable
