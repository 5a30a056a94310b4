"""Some rows' part in a latent term: its matrix Z, held as suits each kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.sparse import as_csr


@dataclass(frozen=True, eq=False)
class LatentRows:
    """Row i has the q effects of level `codes[i]`, times its line of `Z`, which is (n, q).

    A code that is negative, or beyond the last level, stands for a level that has no effects.
    """

    codes: NDArray[np.int64]
    Z: Array

    @property
    def arrays(self) -> tuple[Any, ...]:
        return tuple(vars(self).values())

    def map(self, change: Callable[[Any], Any]) -> Self:
        return type(self)(*map(change, self.arrays))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """A smooth's Z is the wider, the further its rows lie beyond the knots."""
        width = max(part.Z.shape[1] for part in parts)
        padded = (
            replace(part, Z=np.pad(part.Z, ((0, 0), (0, short))))
            if (short := width - part.Z.shape[1])
            else part
            for part in parts
        )
        return cls(*map(np.concatenate, zip(*(part.arrays for part in padded), strict=True)))

    @property
    def units(self) -> Any:
        """Rows of different units share no effect, and their effects are independent."""
        return self.codes

    @property
    def keys(self) -> Any:
        """Equal just for rows that have the same effects, whether or not their level was seen."""
        return self.codes

    def unseen(self, J: int) -> NDArray[np.bool_]:
        return (self.codes < 0) | (self.codes >= J)

    def regrouped(self, groups: str) -> Self:
        """Rows of known levels, as `groups` has them taken."""
        if groups == "exclude":
            return replace(self, codes=0 * self.codes, Z=0 * self.Z)
        return self._as_new() if groups == "new" else self

    def times(self, effects: Array) -> Array:
        """Z·b: (n,) for effects (J, q), and (n, S) for (J, q, S)."""
        Z = self.Z if effects.ndim == 2 else self.Z[..., None]
        total = Z[:, 0] * effects[self.codes, 0]
        for j in range(1, effects.shape[1]):
            total += Z[:, j] * effects[self.codes, j]
        return total

    def matrix(self, J: int) -> Any:
        """The (n, J·q) matrix that does what `times` does."""
        n, q = self.Z.shape
        places = (self.codes[:, None] * q + np.arange(q)).ravel()
        return as_csr((self.Z.ravel(), places, np.arange(n + 1) * q), shape=(n, J * q))

    def _as_new(self) -> Self:
        return replace(self, codes=-1 - self.codes)


@dataclass(frozen=True, eq=False)
class CurveRows(LatentRows):
    """Of a smooth, on which `groups=` never acts. Beyond its knots, a code j is written −1 − j."""

    def regrouped(self, groups: str) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class BasisRows(CurveRows):
    """Every row has every effect: `Z` is (n, J), and the codes are 0."""

    def times(self, effects: Array) -> Array:
        return self.Z[:, : len(effects)] @ effects[:, 0]

    def matrix(self, J: int) -> Array:
        return self.Z[:, :J]


@dataclass(frozen=True, eq=False)
class SeriesRows(LatentRows):
    """A site is the series' code + i·time, since NumPy sorts complex numbers in just that order."""

    sites: NDArray[np.complex128]

    @property
    def units(self) -> Any:
        return self.sites.real.astype(np.int64)

    @property
    def keys(self) -> Any:
        return self.sites

    def _as_new(self) -> Self:
        return replace(self, codes=-1 - self.codes, sites=-1 - self.sites.conj())
