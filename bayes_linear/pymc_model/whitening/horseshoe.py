"""The horseshoe's slopes, each standardised by its mean and sd given the prior's scales.

The textbook model has slope j as zⱼ/√pⱼ, with zⱼ ~ N(0, 1) and the prior precision

    pⱼ = (column_sdⱼ/(global_scale·σ·τ·λⱼ))² + (column_sdⱼ/slab)²/c²:

a spike and a slab. That form suits a slope of which the data say little, and has a funnel for one
that they pin down. If the data added gⱼ·θ − hⱼ·θ²/2 to the slope's log density, then

    zⱼ | pⱼ ~ N(mⱼ, κⱼ),    κⱼ = pⱼ/(pⱼ + hⱼ),    mⱼ = gⱼ·κⱼ/√pⱼ.

So zⱼ = mⱼ + √κⱼ·wⱼ suits both kinds of slope: the partial non-centring of Papaspiliopoulos, Roberts
and Sköld (2007). Its derivatives in log pⱼ are (½ − κⱼ)·mⱼ for mⱼ, and (1 − κⱼ)/2 for log √κⱼ.
"""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import Approximation, approximate
from bayes_linear.model.priors import Normal
from bayes_linear.model.problem import Problem, with_priors
from bayes_linear.model.terms.horseshoe import HorseshoeTerm
from bayes_linear.pymc_model.whitening.layout import Layout
from bayes_linear.pymc_model.whitening.steps import Pullback

_ROUNDS = 12  # at most; the update below takes about eight to tell the slopes apart
_SETTLED = 0.5  # the change in any log variance at which it stops: far finer than their spread


def with_normal_priors(problem: Problem, term: HorseshoeTerm) -> Problem:
    """The problem with a normal prior on each slope, about as wide as the horseshoe leaves it.

    Under the slab alone, many slopes would seem to be in doubt that the horseshoe sets to zero.
    So each variance D is learnt as if the slope had a Cauchy prior of the global scale s, by
    MacKay's update: D ← (s² + mean²)/(1 + γ), where γ = 1 − variance/D is the data's share in it.
    """
    priors = list(problem.priors.each)
    widest = variances = (term.slab / term.column_sd) ** 2
    for _ in range(_ROUNDS):
        gaussian = approximate(with_priors(problem.without_latent, priors))
        sigma = gaussian.scales[term.unit] if term.unit else 1.0
        spike = term.global_scale * sigma / term.column_sd
        share = 1 - gaussian.sd[term.span] ** 2 / variances
        updated = np.minimum((spike**2 + gaussian.theta[term.span] ** 2) / (1 + share), widest)
        change = np.abs(np.log(updated / variances)).max()
        variances = updated
        priors[term.span] = [Normal(0, sd) for sd in np.sqrt(variances)]
        if change < _SETTLED:
            break
    return with_priors(problem, priors)


class GivenHorseshoeScales:
    """z = m + √κ·w, for the σ and the horseshoe's scales that x has."""

    def __init__(self, layout: Layout, term: HorseshoeTerm, gaussian: Approximation) -> None:
        """The `gaussian` is under normal priors, whose part is taken out of it to leave g and h."""
        precision = gaussian.sd[term.span] ** -2
        self._h = np.maximum(precision - gaussian.precision[term.span], 0)
        self._g = precision * gaussian.theta[term.span]

        self._z, self._local = layout.span("z"), layout.span("local")
        self._c2 = layout.span("c2").start
        # The places of the logarithms that widen every spike: τ's, and σ's if that is inferred.
        self._global = [layout.span("tau").start]
        scale = term.global_scale
        if term.unit in layout.shapes:
            self._global.append(layout.span(term.unit).start)
        elif term.unit:
            scale *= gaussian.scales[term.unit]
        self._spike = (term.column_sd / scale) ** 2
        self._slab = (term.column_sd / term.slab) ** 2

    def __call__(self, x: Array) -> tuple[float, Pullback]:
        log_global = sum(x[place] for place in self._global)
        spike = self._spike * np.exp(-2 * (x[self._local] + log_global))
        slab = self._slab * np.exp(-x[self._c2])
        p = spike + slab
        kappa = p / (p + self._h)
        sd = np.sqrt(kappa)
        mean = self._g * kappa / np.sqrt(p)
        deviation = sd * x[self._z]
        x[self._z] = mean + deviation

        def pullback(gradient: Array) -> None:
            in_z = gradient[self._z]
            in_log_p = (in_z * deviation + 1) * (1 - kappa) / 2 + in_z * mean * (0.5 - kappa)
            in_p = in_log_p / p
            in_log_local = -2 * in_p * spike
            gradient[self._local] += in_log_local
            gradient[self._global] += in_log_local.sum()
            gradient[self._c2] -= in_p @ slab
            gradient[self._z] *= sd

        return float(np.log(sd).sum()), pullback
