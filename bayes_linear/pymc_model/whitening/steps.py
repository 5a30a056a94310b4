"""A change of variables x = T(w) as a sequence of steps, and the simplest of those.

The sampler's target is the model's log density at T(w), plus the logarithm of T's Jacobian. Its
gradient is the model's, carried back through the steps by the chain rule.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.samplers.given_sigma import GivenSigma
from bayes_linear.inference.samplers.warp import Warp
from bayes_linear.pymc_model.whitening.layout import Layout

# It turns a gradient in a step's output into that in its input, in place, and adds the gradient of
# the step's own log Jacobian.
type Pullback = Callable[[Array], None]


class Step(Protocol):
    def __call__(self, x: Array) -> tuple[float, Pullback]:
        """Change a part of x in place. It gives the log Jacobian, up to a constant."""


@dataclass(frozen=True, eq=False)
class Whitening:
    """The `steps` of T, and the settings of NUTS that suit what they leave of the posterior."""

    layout: Layout
    steps: Sequence[Step]
    tune: int
    target_accept: float = 0.8
    adaptation: str = "diag"  # nutpie's name for the form of the mass matrix
    thinning: int = 1  # moves to each draw that is kept
    nearly_normal: bool = False  # whether w is close to N(0, I) in shape, and not only in scale

    @np.errstate(all="ignore")
    def to_model(self, w: Array) -> Array:
        x = w.copy()
        for step in self.steps:
            step(x)
        return x

    def wrap(self, log_density: Callable[[Array], Any]) -> Callable[[Array], tuple[float, Array]]:
        """The log density of w and its gradient, from those of x."""

        @np.errstate(all="ignore")  # a point that overflows is a divergence
        def of_whitened(w: Array) -> tuple[float, Array]:
            x = w.copy()
            taken = [step(x) for step in self.steps]
            value, gradient = log_density(x)
            value = float(value)
            for log_jacobian, pullback in reversed(taken):
                value += log_jacobian
                pullback(gradient)
            return value, gradient

        return of_whitened


@dataclass(frozen=True, eq=False)
class Affine:
    """centre + root·x, in one `span` of x. The root is sparse where the problem is wide."""

    span: slice
    centre: Array
    root: Any

    def __call__(self, x: Array) -> tuple[float, Pullback]:
        x[self.span] = self.centre + self.root.dot(x[self.span])
        return 0.0, self._pullback

    def _pullback(self, gradient: Array) -> None:
        gradient[self.span] = self.root.T.dot(gradient[self.span])


@dataclass(frozen=True, eq=False)
class WithinBounds:
    """It moves whitened coefficients smoothly to where their bounds allow them to be."""

    span: slice
    warp: Warp

    def __call__(self, x: Array) -> tuple[float, Pullback]:
        before = x[self.span].copy()
        x[self.span], log_jacobian = self.warp(before)

        def pullback(gradient: Array) -> None:
            gradient[self.span] = self.warp.pullback(before, gradient[self.span])

        return float(log_jacobian), pullback


@dataclass(frozen=True, eq=False)
class ThetaGivenSigma:
    """For Gaussian noise with few rows to spare. It takes x = [log σ, w], and leaves [log σ, θ]."""

    given_sigma: GivenSigma
    places: Any  # in θ, of each coefficient of x

    def __call__(self, x: Array) -> tuple[float, Pullback]:
        mapped = self.given_sigma(x[1:].copy(), x[:1])
        x[1:] = mapped.theta[self.places]

        def pullback(gradient: Array) -> None:
            in_theta = np.empty(len(self.places))
            in_theta[self.places] = gradient[1:]
            gradient[1:], in_log_sigma = mapped.pullback(in_theta)
            gradient[:1] += in_log_sigma

        return float(mapped.log_jacobian), pullback
