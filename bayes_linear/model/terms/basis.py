"""The coefficients of a family's baseline, such as a baseline hazard's.

They multiply functions of the response, and not columns of the design. Those are made for each
block of rows as they are needed, and are not kept.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.base import Family
from bayes_linear.model.priors import Prior
from bayes_linear.model.terms.fixed import FixedTerm
from bayes_linear.model.terms.predictors import HasBaseline


@dataclass(frozen=True, eq=False, kw_only=True)
class BasisTerm(FixedTerm):
    basis: Callable[[Block], dict[int, Array]]

    @classmethod
    def last(cls, family: Family, each: Sequence[Prior]) -> tuple[Self, ...]:
        """A problem's last term, from the priors of all its coefficients; none with no baseline."""
        if not (isinstance(family, HasBaseline) and family.coefficients):
            return ()
        span = slice(len(each) - len(family.coefficients), len(each))
        return (cls(span=span, columns=slice(0), each=tuple(each[span]), basis=family.basis),)

    def matrices(self, rows: Any) -> dict[int, Any]:
        return self.basis(rows)
