"""A few draws, altered in ways that show what an answer's own draws cannot.

An answer is worked out for each probe as it is for the posterior, and compared with that for the
same few draws unaltered. So one method serves means, slopes, differences and ratios alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.posterior.diagnose.far_tail import may_be_heavy, with_far_scales
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict import spread
from bayes_linear.posterior.subsets import thinned

_DRAWS = 8  # so that a coefficient near 0 is not near 0 in all of them


@dataclass(frozen=True, eq=False)
class Probes:
    """`few` has the B draws as they are. Each of `far` has a scale far out in its tail.

    `owners` has the place of that scale's latent term, or None for the family's own. `tilted` has
    coefficients that make up for a change in spread that the model lacks, if there is one.
    """

    few: FittedModel
    far: tuple[FittedModel, ...] = ()
    owners: tuple[int | None, ...] = ()
    tilted: FittedModel | None = None

    @staticmethod
    def of(fitted: FittedModel, terms: Sequence[int], *, moments: bool = True) -> "Probes":
        """For answers that average over the latent `terms`, and whose `moments` are wanted."""
        few = thinned(fitted, _DRAWS)
        far = list(with_far_scales(fitted, few, terms)) if moments and may_be_heavy(fitted) else []
        return Probes(few, tuple(one for _, one in far), tuple(k for k, _ in far), _tilted(few))

    @property
    def each(self) -> tuple[FittedModel, ...]:
        altered = (*self.far, self.tilted) if self.tilted else self.far
        return (self.few, *altered) if altered else ()

    def beside(self, values: Array, answer: Callable[[FittedModel], Array]) -> Array:
        """The posterior's `values`, (..., S), followed by B more of the `answer` for each probe."""
        found = [values]
        for probe in self.each:
            try:
                found.append(answer(probe))
            except InputError:  # there the expected response is itself infinite
                found.append(np.full((*values.shape[:-1], len(probe.beta)), np.inf))
        return np.concatenate(found, axis=-1) if self.each else values

    def posterior(self, values: Array) -> Array:
        """The posterior's part of what `beside` gave, or of what was made of that draw by draw."""
        return values[..., : values.shape[-1] - len(self.each) * len(self.few.beta)]

    def distances(self, values: Array) -> Array:
        """(quantity, far): how far each scale moves the answers."""
        return np.abs(self._changes(values)[:, : len(self.far)]).mean(axis=-1)

    def require_even_spread(self, values: Array) -> None:
        """An error if the tilt moves an answer by a share that matters, and by half its sd.

        At that a 90% interval would still hold the truth 86 times in 100.
        """
        if self.tilted:
            change = np.abs(self._changes(values)[:, -1].mean(axis=-1))
            low, median, high = np.quantile(self.posterior(values), [0.16, 0.5, 0.84], axis=1)
            if (change > np.maximum(spread.MATTERS * np.abs(median), (high - low) / 4)).any():
                raise spread.refusal(self.few)

    def _changes(self, values: Array) -> Array:
        """(quantity, probe, B), from the unaltered draws."""
        own = values[:, self.posterior(values).shape[1] :]
        own = own.reshape(len(values), len(self.each), len(self.few.beta))
        with np.errstate(invalid="ignore"):
            return own[:, 1:] - own[:, :1]


def require_even_spread(fitted: FittedModel, rows: Block) -> None:
    """As the method of that name, for predictions of these rows."""
    if fitted.inverse and (tilted := _tilted(few := thinned(fitted, _DRAWS))):
        before, after = (one.at(rows).mean() for one in (few, tilted))
        if np.linalg.norm(after - before) > spread.MATTERS_TO_ROWS * np.linalg.norm(before):
            raise spread.refusal(fitted)


def _tilted(fitted: FittedModel) -> FittedModel | None:
    if not (fitted.inverse and np.any(tilt := fitted.draws.residuals.get("tilt", 0))):
        return None
    return replace(fitted, draws=replace(fitted.draws, beta=fitted.draws.beta + tilt))
