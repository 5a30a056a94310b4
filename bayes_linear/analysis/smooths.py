"""The curve that each smooth adds to η, and how much of its freedom it uses."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.groups import pooling
from bayes_linear.arrays import Array
from bayes_linear.design.latent.smooths import SmoothEncoder
from bayes_linear.errors import warn

_FULL = 0.9  # of the degrees of freedom that the penalty acts on


@dataclass(frozen=True, eq=False)
class Smooth:
    fitted: FittedModel
    place: int  # among the latent terms
    encoder: SmoothEncoder

    @property
    def title(self) -> str:
        return self.fitted.problem.latent[self.place].title

    @property
    def freedom(self) -> tuple[float, int]:
        """The effective degrees of freedom, averaged over the draws; and the most possible."""
        lines, pooled = len(list(self.encoder.lines())), pooling(self.fitted, self.place)
        return lines + float((1 - pooled).sum()), lines + len(pooled)

    def draws(self, xs: Sequence[Array]) -> Array:
        """(points, S): the curve at these values of its arguments.

        Its line is its own, and any plain column of the formula that has taken that one's place.
        """
        fitted, encoder, call = self.fitted, self.encoder, self.encoder.curve.call
        prefix, names = fitted.problem.latent[self.place].prefix, fitted.problem.names
        total = encoder.at(xs) @ fitted.effects[self.place][:, 0]
        columns = {
            x.name: values - mean
            for x, values, mean in zip(call.arguments, xs, encoder.means, strict=True)
        }
        times = [call.by.name] if call.by and not encoder.curve.levels else []
        for factors, line in encoder.lines():
            own = [x.name for x in factors]
            for name in {line.name, *map(":".join, itertools.permutations([*own, *times]))}:
                if prefix + name in names:
                    column = np.prod([np.ones(len(total)), *(columns[x] for x in own)], axis=0)
                    total += np.outer(column, fitted.beta[:, names.index(prefix + name)])
        return total

    def __str__(self) -> str:
        used, most = self.freedom
        return f"{self.title} has {used:.1f} effective degrees of freedom, of at most {most}."


def smooths(fitted: FittedModel) -> Iterator[Smooth]:
    for k, term in enumerate(fitted.problem.latent):
        if isinstance(encoder := fitted.design.latent[term.part], SmoothEncoder):
            yield Smooth(fitted, k, encoder)


def warn_of_few_knots(fitted: FittedModel) -> None:
    for smooth in smooths(fitted):
        (used, most), J = smooth.freedom, len(fitted.effects[smooth.place])
        if most - used < (1 - _FULL) * J and not smooth.encoder.saturated:
            knots = 2 * smooth.encoder.curve.call.knots
            warn(f"{smooth} That is so near that more knots may change the curve. Try k={knots}.")
