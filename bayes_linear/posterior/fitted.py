"""A problem and its draws together, from which everything about a row can be worked out.

The S draws of all chains are laid end to end. In each draw the linear predictor of a row is

    η = offset + X·β + Σ Z·b,

where β has the d coefficients, and the sum is over the latent terms. Such a term has J levels with
q effects b each, and scales ψ that give the effects' covariance.

`fitted.at(rows)` is the predictive distribution of some rows. Its results are (rows, S), which for
a whole table would not fit in memory, so callers pass `fitted.piece` rows at a time.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.properties import IsWorking, is_corrected
from bayes_linear.model.summaries.qr import triangle
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.posterior.axis import Axis
from bayes_linear.posterior.horizons import AtHorizon, Horizon, SurvivalPredictive
from bayes_linear.posterior.predictive import Predictive
from bayes_linear.posterior.retransformation import InOriginalUnits, InverseTransform
from bayes_linear.posterior.smearing import Smearing
from bayes_linear.runtime.memory import require_memory

# The sizes of pieces are rules of thumb: large enough to hide Python's overhead, and small enough
# for the processor's cache. None of them changes an answer.
_PIECE_CELLS = 2**18  # rows × draws, which is 2 MB
_LABELS_AS_ONE_OUTPUT = 8  # a mean with many levels or times takes a smaller piece
_LINEAR_PIECE_CELLS = 2**21  # rows × coefficients
_FEWEST_LINEAR_ROWS = 2**8
_MOST_LINEAR_ROWS = 2**13

_BYTES_AT_A_TIME = 100  # for each draw of one row's survival: a dozen copies of 8 bytes
UNCHECKED_BYTES = 1e8  # up to which work is begun without asking how much memory is free


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A design, its problem and the draws, with the units in which answers are wanted.

    The "mean" is the expected response. With an `inverse` it is that of the column before the
    formula transformed it, and with a `horizon` it is a chance of survival or a mean time survived.
    The effects of new levels are drawn from `seed`, or without one are the same at every call.
    """

    design: Design
    problem: Problem
    draws: Draws
    seed: int | None = None
    inverse: InverseTransform | None = None
    horizon: Horizon | None = None
    from_entry: bool = False  # whether survival is of rows that are known to have reached theirs

    # The draws, with the chains laid end to end.

    @cached_property
    def beta(self) -> Array:
        """The coefficients, (S, d)."""
        return self.draws.beta.reshape(-1, self.problem.d)

    @cached_property
    def scales(self) -> Scales:
        """The family's parameters, such as σ: (S,) where inferred, and otherwise a number."""
        inferred = self.problem.inferred_parameters
        drawn = {name: x.ravel() for name, x in self.draws.scales.items() if name in inferred}
        return self.problem.scales(**drawn)

    @cached_property
    def effects(self) -> tuple[Array, ...]:
        """b for each latent term, (J, q, S)."""
        return tuple(np.ascontiguousarray(b).reshape(*b.shape[:2], -1) for b in self.draws.effects)

    @cached_property
    def psi(self) -> Array:
        """The scales ψ of all the latent terms side by side, (S, ·)."""
        return ScaleCoordinates(self.problem, {}).from_report(self.draws.scales, len(self.beta))

    @cached_property
    def terms(self) -> list[tuple[LatentTerm, Array]]:
        """Each latent term, with its columns of `psi`."""
        return ScaleCoordinates(self.problem, {}).by_term(self.psi)

    @cached_property
    def roots(self) -> list[Array]:
        """Λ for each latent term, (S, q, q), where a level's effects have the covariance ΛΛᵀ."""
        return [term.uncentring @ term.root(psi) for term, psi in self.terms]

    # One point in the middle of the draws.

    @cached_property
    def mean_beta(self) -> Array:
        """The posterior mean of the coefficients, (d,)."""
        return self.beta.mean(axis=0)

    @cached_property
    def mean_effects(self) -> list[Array]:
        """The posterior mean of each latent term's effects, (J, q)."""
        return [b.mean(axis=-1, dtype=float) for b in self.effects]

    @cached_property
    def median_scales(self) -> dict[str, Any]:
        """The posterior median of each of the family's parameters."""
        return {name: np.median(x) for name, x in self.scales.items()}

    # What kind of thing the mean is.

    @property
    def support(self) -> Support:
        return self.problem.family.support

    @property
    def levels(self) -> tuple[Any, ...]:
        """The labels of a categorical response. Any other has none."""
        if self.support.categorical and self.design.labels:
            return self.design.labels
        return ()

    @property
    def axis(self) -> Axis:
        """The mean's leading axis, which has no labels if the mean is one number for a row."""
        return self.horizon.axis if self.horizon else Axis.of(level=self.levels)

    @property
    def probability(self) -> bool:
        """Whether the mean is a probability."""
        if self.horizon:
            return self.horizon.kind == "chance"
        return self.support.probability

    @property
    def linear(self) -> bool:
        """Whether the mean is linear in the coefficients and the effects."""
        return self.problem.family.mean_is_eta and self.inverse is None

    @property
    def signed(self) -> bool:
        """Whether the mean can be on either side of 0."""
        return (
            self.inverse.signed if self.inverse else isinstance(self.problem.family, LocationScale)
        )

    @property
    def checked(self) -> "FittedModel":
        """The fit with the draws that follow its problem's own posterior."""
        return replace(self, draws=self.draws.checked or self.draws)

    def require_likelihood(self, purpose: str) -> None:
        """Refuse work that takes the draws to follow the likelihood of independent, whole rows."""
        if is_corrected(self.design, self.problem.family):
            why = "the likelihood of a survey, of clusters or of a quantile is only a working one"
        elif self.draws.imputed.count:
            why = "a row with a missing predictor has no one likelihood"
        else:
            return
        raise InputError(
            f"{purpose} would mislead, since {why}. Judge a term by its interval, or a model by "
            "its predictions of rows that it was not fitted to."
        )

    def of_responses(self, purpose: str) -> "FittedModel":
        """The fit, once it is known to say how single responses are distributed."""
        if isinstance(family := self.problem.family, IsWorking):
            raise InputError(
                f"{purpose} needs a model of the whole response, and this is of its "
                f"{family.estimand} alone. See predictive_check(), or the residuals plot."
            )
        return self

    # The same fit, asked for another kind of mean.

    def at_horizon(self, **times: Any) -> "FittedModel":
        """The fit at the horizon that the user's `time`, `times` or `until` names, if one does."""
        horizon = Horizon.of(self.problem.family, **times)
        if horizon:
            needed = _BYTES_AT_A_TIME * horizon.axis.size * len(self.beta)
            if needed > UNCHECKED_BYTES:
                what = f"Holding the draws at {len(horizon.times):,} times"
                require_memory(needed, what, "Ask for fewer times.")
        return replace(self, horizon=horizon)

    def on_scale(self, scale: object) -> "FittedModel":
        """The fit in the units that the user's `scale` names."""
        if not isinstance(scale, str) or scale not in ("model", "original"):
            raise InputError(f'scale must be "model" or "original", not {scale!r}.')
        if scale == "model" or self.design.spec.terms.response.column:
            return self
        if not isinstance(self.problem.family, LocationScale):
            raise InputError(
                f'scale="original" undoes the transform in a linear model, as in log(y) ~ x. This '
                f"model is of {self.design.response} as it stands."
            )
        inverse = InverseTransform.of(self.design)
        if self.inverse_to_smear and not self.draws.residuals:
            self._warn_of_unseen_residuals(inverse)
        return replace(self, inverse=inverse)

    @property
    def inverse_to_smear(self) -> InverseTransform | None:
        """The response's inverse, if its mean depends on the noise's shape and rows can show that.

        A censored row has no residual, and known errors of measurement are no part of the mean.
        """
        if not isinstance(self.problem.family, LocationScale):
            return None
        if self.support.censored_by or self.support.scaled_by:
            return None
        if isinstance(self.problem.family, IsWorking):
            return None
        try:
            inverse = InverseTransform.of(self.design)
        except InputError:  # which only a question in original units need raise
            return None
        return None if inverse.is_linear else inverse

    @cached_property
    def smearing(self) -> Smearing | None:
        """The residuals' distribution, if they were found unlike the model's noise."""
        return Smearing.of(self.draws.residuals) if "value" in self.draws.residuals else None

    def _warn_of_unseen_residuals(self, inverse: InverseTransform) -> None:
        """Warn if a skewness of 1 in the noise would bias the answer by more than its sd.

        With κ the inverse's curvature, that skewness acts as a shift of κ²σ³/6 in η. The sd of the
        average η of n rows is σ/√n.
        """
        moments = self.problem.moments  # whose last column is the response
        sigma = np.median(self.scales.get("sigma", moments.sd[-1]))
        kappa = inverse.curvature(moments.mean[-1])
        if kappa**2 * sigma**3 / 6 > sigma / np.sqrt(self.problem.n):
            warn(
                "This fit was sampled without its rows, or by a release that kept nothing of its "
                f"residuals, so answers in the units of {inverse.column} take the noise to be as "
                "the model says. To use the residuals, call fit.model.sample(data=rows)."
            )

    # Rows at every draw.

    @property
    def piece(self) -> int:
        """How many rows to pass to `at` at once."""
        outputs = len(self.problem.family.outputs)
        labels = self.horizon.evaluations if self.horizon else self.axis.size
        width = max(outputs, labels // _LABELS_AS_ONE_OUTPUT)
        return max(_PIECE_CELLS // (len(self.beta) * width), 1)

    def at(self, rows: Block) -> Predictive:
        """The predictive distribution of the rows. New levels get effects from their population."""
        rows, effects = with_new_levels(
            self.problem.latent,
            rows,
            self.effects,
            lambda k: self.terms[k][1],
            lambda k: partial(self._normals_for_new_level, k),
        )
        if self.horizon:  # Without an event, a baseline is spared the work of the row's own time.
            rows = replace(rows, known={k: x for k, x in rows.known.items() if k != "event"})
        fields = vars(evaluate(self.problem, rows, self.beta, self.scales, effects))
        if self.horizon:
            return AtHorizon(**fields, from_entry=self.from_entry, horizon=self.horizon)
        if isinstance(self.problem.family, Survival):
            return SurvivalPredictive(**fields, from_entry=self.from_entry)
        if self.inverse:
            return InOriginalUnits(**fields, inverse=self.inverse, smearing=self.smearing)
        return Predictive(**fields)

    def new_levels(self, rows: Block) -> NDArray[np.bool_]:
        """Which rows have a level, or a time, that has no effects among the draws."""
        is_new = np.zeros(len(rows), bool)
        for term in self.problem.latent:
            is_new |= rows.latent[term.part].unseen(term.shape[0])
        return is_new

    def _normals_for_new_level(self, k: int, *key: int) -> Array:
        """Standard normals, (q, S), that depend only on the seed, the term k and the key."""
        q = self.problem.latent[k].shape[1]
        rng = np.random.default_rng([self.seed or 0, k, *key])
        z = rng.standard_normal((len(self.beta), q))
        if self.seed is None:  # antithetic pairs leave a mean next to no Monte Carlo error
            z[1::2] = -z[:-1:2]
        return z.T

    # η is linear in the draws, so these need no array of rows × draws. No level may be new.

    def mean_eta(self, rows: Block) -> Array:
        """The posterior mean of η: (rows,), after any axis of outputs."""
        return self.problem.eta(rows, self.mean_beta, self.mean_effects)

    @cached_property
    def beta_root(self) -> Array | None:
        """The triangle R for which RᵀR is the covariance of β's draws.

        It is None if η depends on effects too, or if β is too long for a d × d matrix.
        """
        if self.problem.latent or self.problem.wide:
            return None
        return triangle((self.beta - self.mean_beta) / np.sqrt(max(len(self.beta) - 1, 1)))

    def sd_eta(self, rows: Block) -> Array:
        """The posterior sd of η, (rows,), which for a row x is ‖R·x‖. It needs a `beta_root`."""
        return np.linalg.norm(self.problem.eta(rows, self.beta_root, offset=False), axis=1)

    @property
    def linear_piece(self) -> int:
        """How many rows to pass to `sd_eta` at once."""
        rows = _LINEAR_PIECE_CELLS // self.problem.d
        return int(np.clip(rows, _FEWEST_LINEAR_ROWS, _MOST_LINEAR_ROWS))

    def summed_eta(self, W: Any, rows: Block) -> Array:
        """W·η for a matrix W, (sums, rows). It is (sums, S), after any axis of outputs."""
        problem = self.problem
        summed_rows = replace(rows, X=W @ rows.X, offset=W @ rows.offset)
        total = problem.without_latent.eta(summed_rows, self.beta)
        for term, b in zip(problem.latent, self.effects, strict=True):
            J, q, S = b.shape
            WZ = W @ rows.latent[term.part].matrix(J)
            output = of_output(problem.family, total, term.output)
            output += WZ.astype(b.dtype) @ b.reshape(J * q, S)
        return total
