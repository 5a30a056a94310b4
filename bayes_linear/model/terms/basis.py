"""A family's own coefficients, such as those of a baseline hazard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from bayes_linear.arrays import Array
from bayes_linear.model.families.base import Family
from bayes_linear.model.priors import Prior
from bayes_linear.model.terms.fixed import FixedTerm
from bayes_linear.model.terms.predictors import HasBaseline


@dataclass(frozen=True, eq=False, kw_only=True)
class BasisTerm(FixedTerm):
    """They multiply functions of the response, which are made as they are needed and not kept."""

    basis: Callable[..., dict[int, Array]]

    @classmethod
    def last(cls, family: Family, each: Sequence[Prior]) -> tuple[Self, ...]:
        """From the priors of all a problem's coefficients; none if the family has no basis."""
        if not isinstance(family, HasBaseline):
            return ()
        span = slice(len(each) - len(family.coefficients), len(each))
        return (cls(span=span, columns=slice(0), each=tuple(each[span]), basis=family.basis),)

    def matrices(self, rows: Any) -> dict[int, Any]:
        return self.basis(rows.y, **rows.known)
