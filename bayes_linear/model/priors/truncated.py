"""A prior with a lower bound, an upper one, or both.

Between the bounds its penalty ρ is that of the inner prior, and its density is the inner one's
divided by the mass that lies there. The methods hold only within the bounds: it is `Bounds` that
keeps the solvers and the samplers there.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.model.priors.base import Prior, stack

# Times 1/width², the ridge that stands in for a uniform prior. It is too weak to slow the search,
# and keeps a step finite along a direction of which the rows say nothing.
_UNIFORM_CURVATURE = 1e-4


@dataclass(frozen=True)
class Truncated(Prior):
    """A coefficient's prior, kept within one bound or two.

    `Truncated(Flat(), lower=0)` makes the mode non-negative least squares.

    Args:
        prior: The prior between the bounds, such as `bl.Normal(0, 1)`.
        lower: The least value that the coefficient can have, or None.
        upper: The greatest, or None.

    Example:
        >>> positive = bl.Truncated(bl.Normal(0, 10), lower=0)
        >>> model = bl.linear("target ~ bmi + bp", bl.datasets.load("diabetes"), prior=positive)
    """

    prior: Prior
    lower: float | None = None
    upper: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior) or isinstance(self.prior, Truncated):
            raise InputError(
                f"Truncated takes a coefficient's prior, such as Normal(0, 1), not {self.prior!r}."
            )
        for name, value in self.parameters.items():
            object.__setattr__(self, name, require_number(f"Truncated's {name}", value))
        if not self.parameters or not self.bounds[0] < self.bounds[1]:
            raise InputError("Truncated needs lower=, upper=, or both with lower below upper.")

    def __str__(self) -> str:
        return super().__str__().replace("(", f"({self.prior}, ", 1)

    @property
    def parameters(self) -> dict[str, Any]:
        ends = {"lower": self.lower, "upper": self.upper}
        return {name: value for name, value in ends.items() if value is not None}

    @property
    def bounds(self) -> tuple[float, float]:
        ends = self.parameters
        return ends.get("lower", -math.inf), ends.get("upper", math.inf)

    @property
    def unbounded(self) -> Prior:
        return self.prior

    @property
    def proper(self) -> bool:  # type: ignore[override]
        """A flat prior becomes a uniform one only with both bounds."""
        return self.prior.proper or len(self.parameters) == 2

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return self.prior.convex

    @property
    def location(self) -> float:
        return self.prior.location if self.prior.proper else float(np.clip(0, *self.bounds))

    @property
    def scale(self) -> float:
        return self.prior.scale if self.prior.proper else self.bounds[1] - self.bounds[0]

    @property
    def kink(self) -> float:
        return self.prior.kink

    def rho(self, beta: Any, xp: Any) -> Any:
        return self.prior.rho(beta, xp)

    def log_density(self, beta: Any) -> Any:
        return super().log_density(beta) if self.proper else self.prior.log_density(beta)

    def gradient(self, beta: Any) -> Any:
        return self.prior.gradient(beta)

    def ridge_weight(self, beta: Any) -> Any:
        weight = self.prior.ridge_weight(beta)
        return weight if self.prior.proper else weight + _UNIFORM_CURVATURE / self.scale**2

    def strength(self, beta: float) -> float:
        return self.prior.strength(beta)

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Array:
        return super().draw(rng, size) if self.proper else self.prior.draw(rng, size)

    @classmethod
    def pymc_variable(cls, name: str, priors: list[Self], **shape: Any) -> Any:
        """The `priors` truncate priors of one class."""
        import pymc as pm
        import pytensor.tensor as pt

        inner = [prior.prior for prior in priors]
        many = inner[0].unchecked(**stack(inner))
        elements = slice(None) if shape else 0  # of a vector, or the one of a scalar
        lower, upper = np.transpose([prior.bounds for prior in priors])
        # A point well inside, at which PyMC starts, and at which the density is normalised.
        margin = np.minimum([min(prior.scale, 1.0) for prior in priors], (upper - lower) / 2)
        start = np.clip([prior.location for prior in priors], lower + margin, upper - margin)
        at_start = [prior.log_density(x) for prior, x in zip(priors, start, strict=True)]

        def logp(beta: Any) -> Any:
            inside = (beta >= lower) & (beta <= upper)
            rise = many.pymc_logp(beta) - many.pymc_logp(pt.as_tensor(start))
            return pt.where(inside, rise + np.array(at_start), -np.inf)[elements]

        def random(rng: np.random.Generator, size: tuple[int, ...]) -> Array:
            return np.stack([prior.draw(rng, size[:-1]) for prior in priors], -1).reshape(size)

        ends = pt.as_tensor(lower[elements]), pt.as_tensor(upper[elements])
        return pm.CustomDist(
            name,
            logp=logp,
            random=random,
            support_point=lambda rv, size: rv.zeros_like() + start[elements],
            default_transform=pm.distributions.transforms.Interval(bounds_fn=lambda *_: ends),
            **shape,
        )
