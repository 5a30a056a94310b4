"""Coefficients with independent priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.model.priors import Normal, Prior
from bayes_linear.model.terms.base import Term
from bayes_linear.model.terms.predictors import Predictor


@dataclass(frozen=True, eq=False, kw_only=True)
class FixedTerm(Term):
    each: tuple[Prior, ...]
    defaults: tuple[int, ...] = ()  # the places of the priors that the user did not choose

    @classmethod
    def leading(
        cls, predictor: Predictor, each: Sequence[Prior], defaults: Sequence[int] = ()
    ) -> tuple[Self, ...]:
        """The term of a predictor's first coefficients, or none if `each` is empty."""
        span, columns = (
            slice(x.start, x.start + len(each)) for x in (predictor.span, predictor.columns)
        )
        own = {"each": tuple(each), "defaults": tuple(defaults)}
        return (cls(span=span, columns=columns, output=predictor.place, **own),) if each else ()  # type: ignore[arg-type]

    @property
    def by_default(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.each)), self.defaults)

    def widened(self, times: Array | float) -> Self:
        factors = np.where(self.by_default, times, 1).tolist()
        pairs = zip(self.each, factors, strict=True)
        each = (p if factor == 1 else Normal(p.location, factor * p.scale) for p, factor in pairs)
        return replace(self, each=tuple(each))

    @property
    def priors(self) -> tuple[Prior, ...]:
        return self.each

    independent_priors = priors

    def draw(self, rng: np.random.Generator, size: int, scales: Mapping[str, Any]) -> Array:
        return np.column_stack([prior.draw(rng, size) for prior in self.each])

    def density(self, j: int, x: Array, scales: Mapping[str, Any]) -> Array | None:
        lower, upper = (prior := self.each[j]).bounds
        return np.exp(prior.log_density(x)) * (lower <= x) * (x <= upper) if prior.proper else None
