"""A problem and its draws together: everything that can be said of a row."""

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, warn
from bayes_linear.inference.draws import Draws
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.support import Support
from bayes_linear.model.building.latent import with_new_levels
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.families.base import of_output
from bayes_linear.model.families.noise import LocationScale
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.summaries.qr import triangle
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.posterior.horizons import AtHorizon, Horizon
from bayes_linear.posterior.original import InOriginalUnits, Inverse
from bayes_linear.posterior.predictive import Predictive
from bayes_linear.posterior.smearing import Smearing
from bayes_linear.runtime.memory import require_memory

_CELLS = 2**18  # rows × draws worked on at once


class Axis(NamedTuple):
    name: str = "level"
    labels: tuple[Any, ...] = ()

    def within(self, index: pd.Index) -> pd.Index:
        """Each entry of `index` once for every label, if there are any."""
        if not self.labels:
            return index
        each = index.repeat(len(self.labels))
        arrays = [each.get_level_values(k) for k in range(each.nlevels)]
        codes = np.tile(np.arange(len(self.labels)), len(index))
        names = [own or "row" for own in index.names]
        names.append(self.name + "_" * (self.name in names))
        return pd.MultiIndex.from_arrays([*arrays, pd.Index(self.labels)[codes]], names=names)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The S draws of all chains in a row. Results are (rows, S), so callers work in pieces."""

    design: Design
    problem: Problem
    draws: Draws
    seed: int | None = None  # for new levels. Without one their draws are the same at every call
    inverse: Inverse | None = None  # of the response's transform, if answers are to be without it
    horizon: Horizon | None = None  # if answers are to be about survival

    def asked(self, **times: Any) -> "FittedModel":
        """At the horizon that the user's `time`, `times` or `until` names, if one does."""
        horizon = Horizon.asked(self.problem.family, **times)
        if horizon and (needed := 100 * len(horizon.times) * len(self.beta)) > 1e8:
            what = f"Holding the draws at {len(horizon.times):,} times"  # a dozen copies of a row's
            require_memory(needed, what, "Ask for fewer times.")
        return replace(self, horizon=horizon)

    def on_scale(self, scale: object) -> "FittedModel":
        if not isinstance(scale, str) or scale not in ("model", "original"):
            raise InputError(f'scale must be "model" or "original", not {scale!r}.')
        if scale == "model" or self.design.spec.terms.response.column:
            return self
        if not isinstance(self.problem.family, LocationScale):
            raise InputError(
                f'scale="original" undoes the transform in a linear model, as in log(y) ~ x. This '
                f"model is of {self.design.response} as it stands."
            )
        if (inverse := self.smearable) and not self.draws.residuals:
            self._warn_of_unseen_residuals(inverse)
        return replace(self, inverse=Inverse.of(self.design))

    @property
    def smearable(self) -> Inverse | None:
        """The response's inverse, if its mean depends on the noise's shape and rows can show that.

        A censored row has no residual, and known errors of measurement are no part of the mean.
        """
        support = self.support
        if (
            not isinstance(self.problem.family, LocationScale)
            or support.censored_by
            or support.scaled_by
        ):
            return None
        with contextlib.suppress(InputError):  # which only a question in original units need raise
            if (inverse := Inverse.of(self.design)).h != 1:
                return inverse
        return None

    @cached_property
    def smearing(self) -> Smearing | None:
        return Smearing.of(self.draws.residuals) if "value" in self.draws.residuals else None

    def _warn_of_unseen_residuals(self, inverse: Inverse) -> None:
        """If a skewness of 1, which moves μ by κ²σ³/6, would move it by more than its sd, σ/√n."""
        moments = self.problem.moments
        sigma = np.median(self.scales.get("sigma", moments.sd[-1]))
        if (inverse.bend(moments.mean[-1]) * sigma) ** 2 * np.sqrt(self.problem.n) > 6:
            warn(
                "This fit was sampled without its rows, or by a release that kept nothing of its "
                f"residuals, so answers in the units of {inverse.column} take the noise to be as "
                "the model says. To use the residuals, call fit.model.sample(data=rows)."
            )

    @cached_property
    def beta(self) -> Array:
        """(S, d)."""
        return self.draws.beta.reshape(-1, self.problem.d)

    @cached_property
    def scales(self) -> Scales:
        inferred = self.problem.inferred_parameters
        return self.problem.scales(
            **{k: x.ravel() for k, x in self.draws.scales.items() if k in inferred}
        )

    @cached_property
    def effects(self) -> tuple[Array, ...]:
        """(J, q, S) for each latent term."""
        return tuple(np.ascontiguousarray(b).reshape(*b.shape[:2], -1) for b in self.draws.effects)

    @cached_property
    def psi(self) -> Array:
        """(S, ·): the latent terms' scales, as `ScaleCoordinates` has them without the family's."""
        return ScaleCoordinates(self.problem, {}).from_report(self.draws.scales, len(self.beta))

    @cached_property
    def roots(self) -> list[Array]:
        """(S, q, q) for each latent term: a root of the covariance of its effects."""
        return [term.uncentring @ term.root(own) for term, own in self.terms]

    @cached_property
    def terms(self) -> list[tuple[LatentTerm, Array]]:
        """Each latent term, with the draws of its own ψ."""
        return ScaleCoordinates(self.problem, {}).by_term(self.psi)

    @property
    def support(self) -> Support:
        return self.problem.family.support

    @property
    def probability(self) -> bool:
        """Whether the mean is one."""
        return not self.horizon.until if self.horizon else self.support.probability

    @property
    def axis(self) -> Axis:
        """The mean's leading one: of levels or of times, or with no labels if it has none."""
        return Axis("time", self.horizon.labels) if self.horizon else Axis("level", self.levels)

    @property
    def levels(self) -> tuple[Any, ...]:
        """None unless the response is categorical."""
        return (self.support.categorical and self.design.labels) or ()

    @property
    def linear(self) -> bool:
        """Whether the mean is linear in the coefficients and the effects."""
        return self.problem.family.mean_is_eta and self.inverse is None

    @property
    def signed(self) -> bool:
        """Whether the mean can be on either side of 0."""
        return self.inverse.signed if self.inverse else self.problem.family.mean_is_eta

    @property
    def piece(self) -> int:
        """How many rows to work on at once."""
        lines = max(len(self.problem.family.outputs), len(self.axis.labels) // 8)
        return max(_CELLS // (len(self.beta) * lines), 1)

    @cached_property
    def root(self) -> Array | None:
        """Of β's covariance, to stand in for the draws; None where the numbers are too many."""
        if self.problem.latent or self.problem.wide:
            return None
        return triangle((self.beta - self._means[0]) / np.sqrt(max(len(self.beta) - 1, 1)))

    @property
    def linear_piece(self) -> int:
        """As `piece`, for `sd_eta`."""
        return int(np.clip(8 * _CELLS // self.problem.d, 2**8, 2**13))

    def sd_eta(self, rows: Block) -> Array:
        """By the `root`."""
        return np.linalg.norm(self.problem.eta(rows, self.root, offset=False), axis=1)

    def at(self, rows: Block) -> Predictive:
        rows, effects = with_new_levels(
            self.problem.latent,
            rows,
            self.effects,
            lambda k: self.terms[k][1],
            lambda k: partial(self._normals, k),
        )
        at = evaluate(self.problem, rows, self.beta, self.scales, effects)
        if self.horizon:
            return AtHorizon(**vars(at), horizon=self.horizon)
        if self.inverse:
            return InOriginalUnits(**vars(at), inverse=self.inverse, smearing=self.smearing)
        return Predictive(**vars(at))

    def summed(self, W: Any, rows: Block) -> Array:
        """W·η, (cell, S) for each output, of rows with no new levels. No row's own η is formed."""
        problem = self.problem
        total = problem.without_latent.eta(
            replace(rows, X=W @ rows.X, offset=W @ rows.offset), self.beta
        )
        for term, b in zip(problem.latent, self.effects, strict=True):
            sums = W @ rows.latent[term.part].matrix(len(b))
            own = of_output(problem.family, total, term.output)
            own += sums.astype(b.dtype) @ b.reshape(sums.shape[1], -1)
        return total

    def new_levels(self, rows: Block) -> Any:
        """Which rows have a level, or a time, that has no effects of its own."""
        each = (rows.latent[t.part].unseen(t.shape[0]) for t in self.problem.latent)
        return np.logical_or.reduce([np.zeros(len(rows), bool), *each])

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
