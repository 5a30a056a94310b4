"""A problem and its draws together: everything that can be said of a row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.analysis.original import InOriginalUnits, Inverse
from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.rows import Block, GroupRows
from bayes_linear.draws import Draws
from bayes_linear.errors import InputError
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Evaluation, Problem, Scales

_CELLS = 2**18  # rows × draws worked on at once


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The S draws of all chains in a row. Results are (rows, S), so callers work in pieces."""

    design: Design
    problem: Problem
    draws: Draws
    seed: int | None = None  # for new levels. Without one their draws are the same at every call
    inverse: Inverse | None = None  # of the response's transform, if answers are to be without it

    def on_scale(self, scale: object) -> "FittedModel":
        if not isinstance(scale, str) or scale not in ("model", "original"):
            raise InputError(f'scale must be "model" or "original", not {scale!r}.')
        if scale == "model" or self.design.spec.terms.response.column:
            return self
        if self.problem.family.location_scale is None:
            raise InputError(
                f'scale="original" undoes the transform in a linear model, as in log(y) ~ x. This '
                f"model is of {self.design.response} as it stands."
            )
        return replace(self, inverse=Inverse.of(self.design))

    @cached_property
    def beta(self) -> Array:
        """(S, d)."""
        return self.draws.beta.reshape(-1, self.problem.d)

    @cached_property
    def scales(self) -> Scales:
        inferred = self.problem.inferred
        return self.problem.scales(
            **{k: x.ravel() for k, x in self.draws.scales.items() if k in inferred}
        )

    @cached_property
    def effects(self) -> tuple[Array, ...]:
        """(J, q, S) for each group-level term."""
        return tuple(np.ascontiguousarray(b).reshape(*b.shape[:2], -1) for b in self.draws.effects)

    @cached_property
    def psi(self) -> Array:
        """(S, ·): the groups' scales, as `Coordinates` has them without the family's."""
        return Coordinates(self.problem, {}).from_report(self.draws.scales, len(self.beta))

    @cached_property
    def roots(self) -> list[Array]:
        """(S, q, q) for each group-level term: a root of the covariance of its effects."""
        each = Coordinates(self.problem, {}).each(self.psi)
        return [term.uncentring @ term.root(own) for term, own in each]

    @cached_property
    def pooled(self) -> "FittedModel":
        """With every group effect at 0, for rows that have no groups."""
        return replace(self, problem=self.problem.pooled, draws=replace(self.draws, effects=()))

    @property
    def kind(self) -> str:
        """Of the response, as `Support` has it."""
        return self.problem.family.support.kind

    @property
    def levels(self) -> tuple[Any, ...]:
        """Those that the mean has a leading axis for; none unless the response is categorical."""
        return (self.problem.family.support.categorical and self.design.labels) or ()

    @property
    def linear(self) -> bool:
        """Whether the mean is linear in the coefficients and the effects."""
        return self.problem.family.identity and self.inverse is None

    @property
    def piece(self) -> int:
        """How many rows to work on at once."""
        return max(_CELLS // (len(self.beta) * len(self.problem.family.outputs)), 1)

    @property
    def linear_piece(self) -> int:
        """As `piece`, where a root of β's covariance stands in for the draws."""
        return int(np.clip(8 * _CELLS // self.problem.d, 2**8, 2**13))

    def at(self, rows: Block) -> Evaluation:
        groups, effects = list(rows.groups), list(self.effects)
        for k, (codes, Z) in enumerate(groups):
            if self.has_new_levels(rows, k):
                levels, places = np.unique(codes, return_inverse=True)
                each = [
                    effects[k][j] if 0 <= j < len(effects[k]) else self._new(k, j)
                    for j in levels.tolist()
                ]
                groups[k], effects[k] = GroupRows(places, Z), np.array(each)
        at = self.problem.at(replace(rows, groups=tuple(groups)), self.beta, self.scales, effects)
        return (
            InOriginalUnits(at.problem, at.rows, at.eta, at.scales, self.inverse)
            if self.inverse
            else at
        )

    def has_new_levels(self, rows: Block, k: int) -> bool:
        codes = rows.groups[k].codes
        return bool(((codes < 0) | (codes >= len(self.effects[k]))).any())

    def mean_eta(self, rows: Block) -> Array:
        """Over the draws, for training rows."""
        return self.problem.eta(rows, *self._means)

    @cached_property
    def _means(self) -> tuple[Array, list[Array]]:
        return self.beta.mean(axis=0), [b.mean(axis=-1, dtype=float) for b in self.effects]

    def _new(self, k: int, code: int) -> Array:
        """The effects of a level from the population, (q, S)."""
        root = self.roots[k]
        z = np.random.default_rng([self.seed or 0, k, abs(code)]).standard_normal(root.shape[:2])
        if self.seed is None:  # opposite pairs leave a mean next to no Monte Carlo error
            z[1::2] = -z[:-1:2]
        return np.einsum("sab,sb->as", root, z)
