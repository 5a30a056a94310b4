"""Unordered levels: multinomial logistic regression. The reference level's η is 0.

    pₖ = exp(ηₖ)/Σⱼ exp(ηⱼ),    ℓ = log p_y,    dℓ/dηₖ = [y = k] − pₖ,    −∇²ℓ = diag(p) − p·pᵀ.

The largest η is taken from all before any exponential, so that none overflows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import LEVELS, Support, level_named
from bayes_linear.model.families.base import ResponseSummary
from bayes_linear.model.families.categorical import Categorical, chosen
from bayes_linear.model.families.outputs import Output


@dataclass(frozen=True)
class Multinomial(Categorical):
    reference: Any = None  # the first level, by default

    name = "multinomial"
    title = "multinomial logistic"
    units = "log odds"
    checks = ("levels",)

    def __str__(self) -> str:
        return f"Categorical(softmax(mu)) against {self.reference!r}"

    @property
    def notes(self) -> dict[str, str]:
        return {"": f"The odds are those of the level named first against {self.reference}."}

    @property
    def support(self) -> Support:
        return replace(LEVELS, levels=self.levels)

    def with_labels(self, labels: tuple[Any, ...]) -> Self:
        named = self.reference is not None
        reference = level_named("reference", self.reference, labels) if named else labels[0]
        return replace(self, levels=labels, reference=reference)

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        zero = Output(intercept=False, slopes=False)
        return tuple(zero if x == self.reference else Output(f"{x}: ") for x in self.levels)

    @cached_property
    def margins(self) -> Array:
        """(level, other level, output): a row gains as its own η rises above each other's."""
        each = np.eye(len(self.levels))
        return each[:, None] - each

    def log_likelihood(self, y: Any, eta: Any) -> Any:
        shifted = eta - eta.max(axis=0)
        of_level = chosen(shifted, y)
        return of_level - np.log(np.exp(shifted, out=shifted).sum(axis=0))

    def score(self, y: Any, eta: Any) -> Any:
        return self.indicators(y) - self.mean(eta)

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        p = self.mean(eta)
        diagonal = np.arange(len(eta))
        weight = -p * p[:, None]
        weight[diagonal, diagonal] += p
        return self.indicators(y) - p, weight

    def mean(self, eta: Any) -> Any:
        odds = np.exp(eta - eta.max(axis=0))
        return odds / odds.sum(axis=0)

    def mean_change(self, eta: Any, step: Any) -> Any:
        p = self.mean(eta)
        return p * (step - (p * step).sum(axis=0))

    def pymc(self, eta: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Categorical, {"logit_p": eta.T}

    def start(self, response: ResponseSummary) -> Array:
        """The log odds of each level's share against the reference's."""
        logs = np.log(self.shares(response))
        return logs - logs[self.levels.index(self.reference)]
