"""Sensitivity by perturbation: a few draws, altered to show what an answer's own draws cannot.

Two questions are asked so. Would the answer explode if a scale were far out in its tail
(`heavy_tails.py`)? Would it move if the model allowed for the change in spread that its residuals
show (`heteroscedasticity.py`)?

The answer is worked out for B draws as they are, the baseline, and for each perturbed copy of them.
These are appended to its S posterior draws:

    [ S posterior | B baseline | B for each far scale | B tilted ]

Whatever is then done draw by draw, such as taking a difference or a ratio, is done to them too. So
one method serves means, slopes and contrasts alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.posterior.diagnose.heavy_tails import FarScale, may_be_heavy, with_far_scales
from bayes_linear.posterior.diagnose.heteroscedasticity import (
    TOLERATED_IN_AVERAGES,
    TOLERATED_IN_PREDICTIONS,
    uneven_spread_error,
)
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import thinned

_BASELINE_DRAWS = 8  # B: a few, so that a coefficient near 0 is not near 0 in all of them
_TOLERATED_SDS = 0.5  # with a bias of this, a 90% interval still holds the truth 86 times in 100


@dataclass(frozen=True, eq=False)
class Perturbations:
    """The `baseline` draws, and their perturbed copies.

    Each of `far_scales` has one scale far out. `tilted` has coefficients that make up for a change
    in spread that the model lacks, if there is one.
    """

    baseline: FittedModel
    far_scales: tuple[FarScale, ...]
    tilted: FittedModel | None

    @staticmethod
    def of(fitted: FittedModel, terms: Sequence[int], *, moments: bool = True) -> "Perturbations":
        """For answers that average over the latent `terms`.

        Far scales are needed only if the answers' `moments`, the mean and the sd, are wanted.
        """
        baseline = thinned(fitted, _BASELINE_DRAWS)
        far_scales: tuple[FarScale, ...] = ()
        if moments and may_be_heavy(fitted):
            far_scales = tuple(with_far_scales(fitted, baseline, terms))
        return Perturbations(baseline, far_scales, _tilted(baseline))

    @property
    def _appended(self) -> list[FittedModel]:
        """In the order of their draws. With no perturbation, there is no need of a baseline."""
        perturbed = [far.fitted for far in self.far_scales]
        if self.tilted:
            perturbed.append(self.tilted)
        return [self.baseline, *perturbed] if perturbed else []

    def append_to(self, values: Array, answer: Callable[[FittedModel], Array]) -> Array:
        """The posterior's `values`, (..., S), followed by the `answer` of each set of B draws."""
        if not self._appended:
            return values
        parts = [values]
        for fitted in self._appended:
            try:
                parts.append(answer(fitted))
            except InputError:  # there the expected response is itself infinite
                parts.append(np.full((*values.shape[:-1], len(fitted.beta)), np.inf))
        return np.concatenate(parts, axis=-1)

    # These take what `append_to` gave, or what was made of that draw by draw.

    def posterior_part(self, values: Array) -> Array:
        """The first S draws along the last axis."""
        appended = len(self._appended) * len(self.baseline.beta)
        return values[..., : values.shape[-1] - appended]

    def distances(self, values: Array) -> Array:
        """How far each far scale moves each quantity on average: (quantity, far scale)."""
        changes = self._changes(values)[:, : len(self.far_scales)]
        return np.abs(changes).mean(axis=-1)

    def require_even_spread(self, values: Array) -> None:
        """Raise if the tilt moves a quantity by too much of both its size and its sd."""
        if not self.tilted:
            return
        bias = np.abs(self._changes(values)[:, -1].mean(axis=-1))
        low, median, high = np.quantile(self.posterior_part(values), [0.16, 0.5, 0.84], axis=1)
        robust_sd = (high - low) / 2
        tolerated = np.maximum(TOLERATED_IN_AVERAGES * np.abs(median), _TOLERATED_SDS * robust_sd)
        if (bias > tolerated).any():
            raise uneven_spread_error(self.baseline)

    def _changes(self, values: Array) -> Array:
        """Each perturbed answer less the baseline's: (quantity, perturbation, B)."""
        S = self.posterior_part(values).shape[1]
        answers = values[:, S:].reshape(len(values), len(self._appended), len(self.baseline.beta))
        with np.errstate(invalid="ignore"):
            return answers[:, 1:] - answers[:, :1]


def require_even_spread(fitted: FittedModel, rows: Block) -> None:
    """Raise if the tilt moves the predictions of these rows too far, in root mean square."""
    if not fitted.inverse:
        return
    baseline = thinned(fitted, _BASELINE_DRAWS)
    tilted = _tilted(baseline)
    if tilted is None:
        return
    before = baseline.at(rows).mean()
    after = tilted.at(rows).mean()
    if np.linalg.norm(after - before) > TOLERATED_IN_PREDICTIONS * np.linalg.norm(before):
        raise uneven_spread_error(fitted)


def _tilted(fitted: FittedModel) -> FittedModel | None:
    """With the tilt added to β, if there is one and the answers are in original units."""
    tilt = fitted.draws.residuals.get("tilt", 0)
    if not (fitted.inverse and np.any(tilt)):
        return None
    return replace(fitted, draws=replace(fitted.draws, beta=fitted.draws.beta + tilt))
