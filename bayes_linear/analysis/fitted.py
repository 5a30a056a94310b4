"""A problem and its draws together: everything that can be said of a row."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_linear.analysis.original import InOriginalUnits, Inverse
from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.rows import Block
from bayes_linear.draws import Draws
from bayes_linear.errors import InputError
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.latent import with_new_levels
from bayes_linear.problem.problem import Evaluation, Problem, Scales
from bayes_linear.problem.terms.latent import LatentTerm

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
        """(J, q, S) for each latent term."""
        return tuple(np.ascontiguousarray(b).reshape(*b.shape[:2], -1) for b in self.draws.effects)

    @cached_property
    def psi(self) -> Array:
        """(S, ·): the latent terms' scales, as `Coordinates` has them without the family's."""
        return Coordinates(self.problem, {}).from_report(self.draws.scales, len(self.beta))

    @cached_property
    def roots(self) -> list[Array]:
        """(S, q, q) for each latent term: a root of the covariance of its effects."""
        return [term.uncentring @ term.root(own) for term, own in self.terms]

    @cached_property
    def terms(self) -> list[tuple[LatentTerm, Array]]:
        """Each latent term, with the draws of its own ψ."""
        return Coordinates(self.problem, {}).each(self.psi)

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
        rows, effects = with_new_levels(
            self.problem.latent,
            rows,
            self.effects,
            lambda k: self.terms[k][1],
            lambda k: partial(self._normals, k),
        )
        at = self.problem.at(rows, self.beta, self.scales, effects)
        return (
            InOriginalUnits(at.problem, at.rows, at.eta, at.scales, self.inverse)
            if self.inverse
            else at
        )

    def has_new_levels(self, rows: Block) -> bool:
        return any(rows.latent[t.part].unseen(t.shape[0]).any() for t in self.problem.latent)

    def mean_eta(self, rows: Block) -> Array:
        """Over the draws, for training rows."""
        return self.problem.eta(rows, *self._means)

    @cached_property
    def _means(self) -> tuple[Array, list[Array]]:
        return self.beta.mean(axis=0), [b.mean(axis=-1, dtype=float) for b in self.effects]

    def _normals(self, k: int, *key: int) -> Array:
        size = len(self.beta), self.problem.latent[k].shape[1]
        z = np.random.default_rng([self.seed or 0, k, *key]).standard_normal(size)
        if self.seed is None:  # opposite pairs leave a mean next to no Monte Carlo error
            z[1::2] = -z[:-1:2]
        return z.T
