"""The curve that each smooth adds to η, and how much of its freedom it uses."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import warn
from bayes_linear.inputs.design.latent.curves import SmoothEncoder
from bayes_linear.posterior.effects.groups import pooling
from bayes_linear.posterior.fitted import FittedModel

_FULL = 0.9  # of the degrees of freedom that the penalty acts on
_DECISIVE = 10.0  # nats. Further knots only cost time, but to doubt the user's k takes more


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
    """Where k= holds a curve back, or the most knots that a smooth can have do."""
    unfitted = _with_wiggles_left(fitted)
    for smooth in (x for x in smooths(fitted) if not x.encoder.saturated):
        (used, most), call = smooth.freedom, smooth.encoder.curve.call
        full = most - used < (1 - _FULL) * len(fitted.effects[smooth.place])
        if full and not smooth.encoder.higher_knots:
            warn(
                f"{smooth} It has all the knots that a smooth can, and the curve may need more. "
                "Give a cycle a smooth of its own, with period=, or add a series such as ar1(t)."
            )
        elif call.knots and (full or smooth.place in unfitted):
            knots = min(max(unfitted.get(smooth.place, 0), 2 * call.knots), call.ladder[-1])
            warn(
                f"{smooth} The rows show that more knots may change the curve. Try k={knots}, or "
                "leave k out, and the data will choose."
            )


def _with_wiggles_left(fitted: FittedModel) -> dict[int, int]:
    """The smooths whose residuals call for more knots than k= gives, and how many."""
    from bayes_linear.inference.mixed.partial_residuals import partial_residuals

    stated = {x.place: x.encoder for x in smooths(fitted) if x.encoder.curve.call.knots}
    if not (
        stated
        and fitted.problem.require_rows("Sampling").in_memory
        and np.isfinite(fitted.beta).all()
    ):
        return {}
    scales = {name: np.median(x) for name, x in fitted.scales.items()}
    fit = fitted.beta.mean(axis=0), scales, [b.mean(axis=-1, dtype=float) for b in fitted.effects]
    each = partial_residuals(fitted.design, fitted.problem, stated, fit)
    wanted = ((k, residuals.shape(_DECISIVE).knots) for k, residuals in each)
    return {k: knots for k, knots in wanted if knots > stated[k].curve.shape.knots}
