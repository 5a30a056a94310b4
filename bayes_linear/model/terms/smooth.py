"""A smooth's departure from its line. In its basis that is independent N(0, τ) effects."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.latent.encoder import Encoder
from bayes_linear.model.priors import HalfCauchy, ScalePrior
from bayes_linear.model.summaries.moments import Moments
from bayes_linear.model.terms.latent import LatentTerm, Normals


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothTerm(LatentTerm):
    """Each basis function is a level, and every row has them all."""

    word = "smooth"
    note = "A row sd(s(…)) says how freely a smooth curve may bend away from a straight line."
    grouped, dense = False, True

    def describe(self) -> str:
        return f"a cubic spline with {len(self.rows)} penalised coefficients"

    @staticmethod
    def default_prior(typical: float) -> ScalePrior:
        """τ is the size of the slowest bends. For quick wiggles, or for any bend where x is skewed,
        it must be hundreds of times the curve's own size, which only a long tail allows."""
        return HalfCauchy(typical)

    def completed(
        self, rows: Any, psi: Array, effects: Array, normals: Normals
    ) -> tuple[Any, Array]:
        further = _bends(rows.Z.shape[1] - len(effects), self.root(psi)[:, 0, 0], normals)
        return rows, np.concatenate([effects, further[:, None]])


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledTerm(SmoothTerm):
    """The departures of the levels of by= from their common curve. All their bends have one τ."""

    note = (
        "Rows such as sd(s(x):g, height) say how far the levels' curves lie from their common one: "
        "in height, in their lines, and in their bends."
    )
    dense = False

    def describe(self) -> str:
        return f"the curves of {len(self.rows):,} levels, pooled towards their common one"

    @classmethod
    def spreads(cls, encoder: Encoder, moments: Moments) -> Array:
        return np.ones(encoder.columns.index("bend 1") + 1)

    def sd_name(self, j: int) -> str:
        part = "" if self.columns[j].startswith("bend") else f", {self.columns[j]}"
        return f"{self.prefix}sd({self.name}{part})"

    def completed(
        self, rows: Any, psi: Array, effects: Array, normals: Normals
    ) -> tuple[Any, Array]:
        levels, places = np.unique(np.maximum(rows.codes, -1 - rows.codes), return_inverse=True)
        count, tau = rows.Z.shape[1] - self.shape[1], self.root(psi)[:, -1, -1]
        further = [_bends(count, tau, normals, level) for level in levels.tolist()]
        return replace(rows, codes=places), np.hstack([effects[levels], further])


def _bends(count: int, tau: Array, normals: Normals, *key: int) -> Array:
    """(count, S): effects beyond the knots, from their prior.

    They are centred over the draws, so that they widen the band and leave its mean on the line.
    """
    drawn = [normals(*key, 0)]
    drawn += [normals(*key, j) for j in range(1, -(-count // len(drawn[0])))]
    bends = tau * np.vstack(drawn)[:count]
    return bends - bends.mean(axis=1, keepdims=True)
