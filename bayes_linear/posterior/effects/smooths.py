"""The curve that each smooth adds to the linear predictor, and how much of its freedom it uses.

A smooth is a straight line, which is not penalised, plus basis functions whose coefficients are a
latent term's effects. Its effective degrees of freedom (Wood 2017) count 1 for each line, and for
each basis function 1 less its pooling factor: 0 if the prior decides it, and 1 if the rows do.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import warn
from bayes_linear.inputs.design.latent.curves import SmoothEncoder
from bayes_linear.posterior.effects.groups import pooling
from bayes_linear.posterior.fitted import FittedModel

# A smooth may be held back if less than this share of its penalised freedom is left unused. A rule
# of thumb.
_LEAST_UNUSED = 0.1
# The gain in log evidence, in nats, at which more knots are advised. Further knots only cost time,
# but to doubt the user's k takes strong evidence.
_DECISIVE_GAIN = 10.0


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
        lines = len(list(self.encoder.lines()))
        factors = pooling(self.fitted, self.place)
        return lines + float((1 - factors).sum()), lines + len(factors)

    def draws(self, xs: Sequence[Array]) -> Array:
        """S draws of the curve, (points, S), where `xs` has each argument's value at the points."""
        encoder = self.encoder
        curve = encoder.at(xs) @ self.fitted.effects[self.place][:, 0]
        arguments = zip(encoder.curve.call.arguments, xs, encoder.means, strict=True)
        centred = {argument.name: x - mean for argument, x, mean in arguments}
        for factors, line in encoder.lines():
            names = [factor.name for factor in factors]
            column = np.ones(len(curve))
            for name in names:
                column *= centred[name]
            for j in self._coefficients_of_line(line.name, names):
                curve += np.outer(column, self.fitted.beta[:, j])
        return curve

    def _coefficients_of_line(self, line: str, factors: list[str]) -> list[int]:
        """The place of the smooth's own slope, or of the formula's plain column that took its job.

        That column is the product of the line's factors, and of a number in `by=`, in any order.
        """
        curve = self.encoder.curve
        if curve.call.by and not curve.levels:
            factors = [*factors, curve.call.by.name]
        spellings = {line, *map(":".join, itertools.permutations(factors))}
        prefix = self.fitted.problem.latent[self.place].prefix
        names = self.fitted.problem.names
        return [names.index(prefix + name) for name in spellings if prefix + name in names]

    def __str__(self) -> str:
        used, most = self.freedom
        return f"{self.title} has {used:.1f} effective degrees of freedom, of at most {most}."


def smooths(fitted: FittedModel) -> Iterator[Smooth]:
    for k, term in enumerate(fitted.problem.latent):
        encoder = fitted.design.latent[term.part]
        if isinstance(encoder, SmoothEncoder):
            yield Smooth(fitted, k, encoder)


def warn_of_few_knots(fitted: FittedModel) -> None:
    """Warn where k= holds a curve back, or where the most knots that a smooth can have do."""
    wanted = _knots_wanted_by_residuals(fitted)
    for smooth in smooths(fitted):
        if smooth.encoder.saturated:
            continue
        call = smooth.encoder.curve.call
        used, most = smooth.freedom
        basis_functions = len(fitted.effects[smooth.place])
        full = most - used < _LEAST_UNUSED * basis_functions
        if full and not smooth.encoder.higher_knots:
            warn(
                f"{smooth} It has all the knots that a smooth can, and the curve may need more. "
                "Give a cycle a smooth of its own, with period=, or add a series such as ar1(t)."
            )
        elif call.knots and (full or smooth.place in wanted):
            knots = min(max(wanted.get(smooth.place, 0), 2 * call.knots), call.ladder[-1])
            warn(
                f"{smooth} The rows show that more knots may change the curve. Try k={knots}, or "
                "leave k out, and the data will choose."
            )


def _knots_wanted_by_residuals(fitted: FittedModel) -> dict[int, int]:
    """By place, for each smooth whose partial residuals call for more knots than its k= gives."""
    from bayes_linear.inference.mixed.partial_residuals import partial_residuals

    with_k = {x.place: x.encoder for x in smooths(fitted) if x.encoder.curve.call.knots}
    if not with_k or not fitted.problem.require_rows("Sampling").in_memory:
        return {}
    if not np.isfinite(fitted.beta).all():
        return {}
    centre = fitted.mean_beta, fitted.median_scales, fitted.mean_effects
    wanted = {}
    for k, residuals in partial_residuals(fitted.design, fitted.problem, with_k, centre):
        knots = residuals.shape(_DECISIVE_GAIN).knots
        if knots > with_k[k].curve.shape.knots:
            wanted[k] = knots
    return wanted
