"""A smooth's departure from its straight line: a penalised spline, written as a mixed model.

The design gives a basis in which the spline's roughness is the sum of squares of its coefficients.
The penalty is then the prior b ~ N(0, τ) on each of those bends, and learning τ chooses the
smoothness (Wood 2017, §5.8). The line itself is among the ordinary coefficients.

Beyond the knots, new rows come with further columns, whose bends are drawn from that same prior.
"""

import math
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
    """Each basis function is a level with one effect, and every row has them all."""

    word = "smooth"
    note = "A row sd(s(…)) says how freely a smooth curve may bend away from a straight line."
    grouped = False
    dense = True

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
        tau = self.root(psi)[:, 0, 0]
        further = _further_bends(rows.Z.shape[1] - len(effects), tau, normals)
        return rows, np.concatenate([effects, further[:, None]])


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledTerm(SmoothTerm):
    """How the curve of each level of by= departs from their common one.

    A level's effects are its height and its lines, each with a τ, and its bends, which share one.
    """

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
        level_of_row = np.where(rows.codes < 0, -1 - rows.codes, rows.codes)
        levels, codes = np.unique(level_of_row, return_inverse=True)
        count = rows.Z.shape[1] - self.shape[1]
        tau = self.root(psi)[:, -1, -1]
        further = [_further_bends(count, tau, normals, level) for level in levels.tolist()]
        return replace(rows, codes=codes), np.hstack([effects[levels], further])


def _further_bends(count: int, tau: Array, normals: Normals, *key: int) -> Array:
    """(count, S): effects beyond the knots, from their prior at S draws of τ.

    They are centred over the draws, so that they widen the band and leave its mean on the line.
    """
    first = normals(*key, 0)
    others = [normals(*key, j) for j in range(1, math.ceil(count / len(first)))]
    bends = tau * np.vstack([first, *others])[:count]
    return bends - bends.mean(axis=1, keepdims=True)
