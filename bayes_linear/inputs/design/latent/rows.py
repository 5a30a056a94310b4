"""Some rows' part in a latent term, held without the zeros of its matrix.

For (1 + x | g) with J = 2 levels and q = 2 columns, three rows are held as on the left, and stand
for the matrix on the right:

    codes       Z                 matrix(2)
      0       1  x₁           1  x₁  0  0
      1       1  x₂           0  0   1  x₂
      0       1  x₃           1  x₃  0  0
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.sparse import as_csr

# Each is a series' code + i·time, since NumPy sorts complex numbers in just that order.
type Sites = NDArray[np.complex128]


@dataclass(frozen=True, eq=False)
class LatentRows:
    """Row i has the q effects of level `codes[i]`, times its line of `Z`, which is (n, q).

    A code that is negative, or beyond the last level, stands for a level that has no effects.
    """

    codes: NDArray[np.int64]
    Z: Array

    @property
    def arrays(self) -> tuple[Any, ...]:
        """The fields in order. Each has a row for each of the n rows."""
        return tuple(vars(self).values())

    def map(self, change: Callable[[Any], Any]) -> Self:
        """The same kind of rows with `change` applied to each array, as to pick some out."""
        return type(self)(*map(change, self.arrays))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """One part below another.

        A smooth's Z is the wider, the further its rows lie beyond the knots, so narrow ones are
        filled out with zeros.
        """
        width = max(part.Z.shape[1] for part in parts)
        arrays = (part._widened(width).arrays for part in parts)
        return cls(*map(np.concatenate, zip(*arrays, strict=True)))

    @property
    def units(self) -> Any:
        """A number for each row. Rows of different units have independent effects."""
        return self.codes

    @property
    def keys(self) -> Any:
        """Equal just for rows that have the same effects, whether or not their level was seen."""
        return self.codes

    def unseen(self, J: int) -> NDArray[np.bool_]:
        """Whether each row's level is outside the J that have effects."""
        return (self.codes < 0) | (self.codes >= J)

    def regrouped(self, groups: str) -> Self:
        """Rows of known levels under a word of `groups=`: "include", "new" or "exclude"."""
        if groups == "exclude":
            return replace(self, codes=0 * self.codes, Z=0 * self.Z)
        return self._as_new() if groups == "new" else self

    def times(self, effects: Array) -> Array:
        """Each row's z·b: (n,) for effects (J, q), and (n, S) for S draws of them, (J, q, S)."""
        Z = self.Z if effects.ndim == 2 else self.Z[..., None]
        total = Z[:, 0] * effects[self.codes, 0]
        for j in range(1, effects.shape[1]):
            total += Z[:, j] * effects[self.codes, j]
        return total

    def matrix(self, J: int) -> Any:
        """The (n, J·q) matrix whose product with the flattened effects is what `times` gives."""
        n, q = self.Z.shape
        columns = (self.codes[:, None] * q + np.arange(q)).ravel()
        row_starts = np.arange(n + 1) * q
        return as_csr((self.Z.ravel(), columns, row_starts), shape=(n, J * q))

    def _as_new(self) -> Self:
        """Level j becomes the unseen level −1 − j, so rows that shared a level still do."""
        return replace(self, codes=-1 - self.codes)

    def _widened(self, width: int) -> Self:
        missing = width - self.Z.shape[1]
        return replace(self, Z=np.pad(self.Z, ((0, 0), (0, missing)))) if missing else self


@dataclass(frozen=True, eq=False)
class CurveRows(LatentRows):
    """Of a smooth, on which `groups=` never acts. Beyond its knots, a code j is written −1 − j."""

    def regrouped(self, groups: str) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class BasisRows(CurveRows):
    """Of a single curve, where every row has every effect.

    The codes are 0, and `Z` is (n, J), with any further columns for bends beyond the knots.
    """

    def times(self, effects: Array) -> Array:
        return self.Z[:, : len(effects)] @ effects[:, 0]

    def matrix(self, J: int) -> Array:
        return self.Z[:, :J]


@dataclass(frozen=True, eq=False)
class SeriesRows(LatentRows):
    """Of a series. Each row keeps its site, which a forecast needs where the code is negative."""

    sites: Sites

    @property
    def units(self) -> Any:
        return self.sites.real.astype(np.int64)

    @property
    def keys(self) -> Any:
        return self.sites

    def _as_new(self) -> Self:
        """Series j becomes the unseen series −1 − j, at the same times."""
        return replace(self, codes=-1 - self.codes, sites=-1 - self.sites.conj())
