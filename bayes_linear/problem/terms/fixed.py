"""Coefficients with independent priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.priors import IndependentPriors, Normal, Prior
from bayes_linear.problem.terms.base import Term


@dataclass(frozen=True, eq=False, kw_only=True)
class FixedTerm(Term):
    each: tuple[Prior, ...]
    intercept: bool = False  # whether the first coefficient is one
    defaults: tuple[int, ...] = ()  # the places of the priors that the user did not choose

    @classmethod
    def leading(
        cls, each: Sequence[Prior], intercept: bool, defaults: Sequence[int] = ()
    ) -> tuple[Self, ...]:
        """The term of a problem's first coefficients, or none if `each` is empty."""
        span = slice(0, len(each))
        term = cls(span=span, each=tuple(each), intercept=intercept, defaults=tuple(defaults))
        return (term,) if each else ()

    @property
    def by_default(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.each)), self.defaults)

    def widened(self, times: float) -> Self:
        pairs = zip(self.each, self.by_default, strict=True)
        each = (Normal(p.location, times * p.scale) if default else p for p, default in pairs)
        return replace(self, each=tuple(each))

    @property
    def priors(self) -> tuple[Prior, ...]:
        return self.each

    stand_ins = priors

    def draw(self, rng: np.random.Generator, size: int, scales: Mapping[str, Any]) -> Array:
        return np.column_stack([prior.draw(rng, size) for prior in self.each])

    def density(self, j: int, x: Array, scales: Mapping[str, Any]) -> Array | None:
        return np.exp(self.each[j].log_density(x)) if self.each[j].proper else None

    def pymc(self, model: Any, names: Sequence[str], scales: Mapping[str, Any]) -> Any:
        """One variable for the intercept, and one for the slopes of each class of prior."""
        import pytensor.tensor as pt

        first, tag = int(self.intercept), f"_{self.output}" * bool(self.output)
        parts, order = [], [0] * first
        if self.intercept:
            parts.append(type(self.each[0]).pymc_variable(names[0], [self.each[0]])[None])
        classes = IndependentPriors(self.each[first:]).by_class()
        for kind, slopes in classes.items():
            suffix, places = f"_{kind.__name__}" * (len(classes) > 1) + tag, np.add(slopes, first)
            model.add_coord(f"slope{suffix}", [names[j] for j in places])
            priors = [self.each[j] for j in places]
            parts.append(kind.pymc_variable(f"slopes{suffix}", priors, dims=f"slope{suffix}"))
            order += list(places)
        theta = pt.concatenate(parts)
        return theta if order == sorted(order) else theta[np.argsort(order)]
