"""Coefficients with independent priors: an output's intercept and slopes."""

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
    each: tuple[Prior, ...]  # the prior of each coefficient
    defaults: tuple[int, ...] = ()  # the places of those that the user did not choose

    @classmethod
    def leading(
        cls, predictor: Predictor, each: Sequence[Prior], defaults: Sequence[int] = ()
    ) -> tuple[Self, ...]:
        """The term of as many of a predictor's first coefficients as there are priors, if any."""
        if not each:
            return ()
        term = cls(
            span=slice(predictor.span.start, predictor.span.start + len(each)),
            columns=slice(predictor.columns.start, predictor.columns.start + len(each)),
            output=predictor.place,
            each=tuple(each),
            defaults=tuple(defaults),
        )
        return (term,)

    @property
    def priors(self) -> tuple[Prior, ...]:
        return self.each

    @property
    def independent_priors(self) -> tuple[Prior, ...]:
        return self.each

    @property
    def by_default(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.each)), self.defaults)

    def widened(self, times: Array | float) -> Self:
        factors = np.where(self.by_default, times, 1).tolist()
        each = [
            prior if factor == 1 else Normal(prior.location, factor * prior.scale)
            for prior, factor in zip(self.each, factors, strict=True)
        ]
        return replace(self, each=tuple(each))

    def draw(self, rng: np.random.Generator, size: int, scales: Mapping[str, Any]) -> Array:
        return np.column_stack([prior.draw(rng, size) for prior in self.each])

    def density(self, j: int, x: Array, scales: Mapping[str, Any]) -> Array | None:
        prior = self.each[j]
        if not prior.proper:
            return None
        lower, upper = prior.bounds
        return np.where((lower <= x) & (x <= upper), np.exp(prior.log_density(x)), 0.0)
