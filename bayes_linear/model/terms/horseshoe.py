"""The regularised horseshoe of Piironen and Vehtari (2017): one joint prior on many slopes.

A global scale τ pulls every slope towards 0, and a heavy-tailed local scale λⱼ lets a few escape.
Those that do are held only by a normal slab of sd c. For slope j, on a column whose sd is sⱼ,

    θⱼ ~ Normal(0, τ·λ̃ⱼ/sⱼ),    λ̃ⱼ² = c²λⱼ²/(c² + τ²λⱼ²),
    λⱼ ~ HalfCauchy(1),    τ ~ HalfCauchy(τ₀·σ),    c² ~ slab²·InverseGamma(2, 2).

So the precision of sⱼθⱼ is that of the spike, 1/(τλⱼ)², plus that of the slab, 1/c². τ₀ is the
`global_scale`, and σ is the family's noise, or 1 if it has none. The joint scales are kept free of
units: "local" is λ, (S, slopes); "tau" is τ/(τ₀σ), (S,); and "c2" is c²/slab², (S,).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.priors import Horseshoe, Normal, ScalePrior
from bayes_linear.model.terms.base import JointTerm
from bayes_linear.model.terms.predictors import Predictor

_MIXED = 4000  # draws of the scales that a plotted density averages over, as many as a fit has


@dataclass(frozen=True, eq=False, kw_only=True)
class HorseshoeTerm(JointTerm):
    prior: Horseshoe
    global_scale: Any  # τ₀
    slab: Any
    column_sd: Any  # s, (slopes,)
    unit: str | None  # the name of σ among the family's parameters

    word = "a horseshoe"
    refusal = (
        "The horseshoe has no mode: its density is unbounded at zero. Use sample() and read "
        "the posterior means, or a Laplace prior for a sparse mode."
    )

    @classmethod
    def of(cls, predictor: Predictor, **numbers: Any) -> Self:
        """The term of all a predictor's slopes."""
        first = int(predictor.intercept)
        return cls(
            span=slice(predictor.span.start + first, predictor.span.stop),
            columns=slice(predictor.columns.start + first, predictor.columns.stop),
            output=predictor.place,
            **numbers,
        )

    @property
    def priors(self) -> tuple[Horseshoe, ...]:
        return (self.prior,) * len(self.column_sd)

    @property
    def independent_priors(self) -> tuple[Normal, ...]:
        """The slab alone, which is enough to find where the data point."""
        return tuple(Normal(0, self.slab / sd) for sd in self.column_sd)

    @property
    def notes(self) -> tuple[str, ...]:
        scale = f"{self.global_scale:.4g}" + (f" × {self.unit}" if self.unit else "")
        return (f"Horseshoe on standardised columns: global scale {scale}, slab {self.slab:.4g}",)

    def sd(self, local: Any, tau: Any, c2: Any, scales: Mapping[str, Any]) -> Any:
        """The slopes' prior sds, from joint scales that broadcast against each other."""
        spike = self.global_scale * self._sigma(scales) * tau * local
        precision = spike**-2 + 1 / (self.slab**2 * c2)
        return precision**-0.5 / self.column_sd

    def conditional_sd(self, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]) -> Array:
        tau = joint_scales["tau"][:, None]
        c2 = joint_scales["c2"][:, None]
        sigma = {self.unit: np.reshape(scales[self.unit], (-1, 1))} if self.unit else {}
        return self.sd(joint_scales["local"], tau, c2, sigma)

    def scores(
        self, theta: Array, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]
    ) -> dict[str, Array]:
        """A normal's score in log sd is (θ/sd)² − 1. The spike and the slab share it as they share
        the precision. In its logarithm, a half-Cauchy x has the score −tanh(log x), and c2 has
        2/c2 − 2."""
        c2 = joint_scales["c2"]
        sd = self.conditional_sd(joint_scales, scales)
        in_log_sd = (theta / sd) ** 2 - 1
        of_slab = in_log_sd * (sd * self.column_sd / self.slab) ** 2 / c2[:, None]
        of_spike = in_log_sd - of_slab
        scores = {
            "local": of_spike - np.tanh(np.log(joint_scales["local"])),
            "tau": of_spike.sum(axis=1) - np.tanh(np.log(joint_scales["tau"])),
            "c2": of_slab.sum(axis=1) / 2 - 2 + 2 / c2,
        }
        if self.unit:
            scores[self.unit] = of_spike.sum(axis=1)
        return scores

    def draw(self, rng: np.random.Generator, size: int, scales: Mapping[str, Any]) -> Array:
        sd = self._draw_sd(rng, size, len(self.column_sd), scales)
        return rng.standard_normal(sd.shape) * sd

    def density(self, j: int, x: Array, scales: Mapping[str, Any]) -> Array | None:
        """A normal density averaged over draws of its sd, which is smooth even in the tails."""
        rng = np.random.default_rng(0)
        sigma = self._sigma(scales)
        if self.unit and isinstance(sigma, ScalePrior):
            if not sigma.proper:
                return None
            scales = {self.unit: sigma.draw(rng, _MIXED)}
        sd = self._draw_sd(rng, _MIXED, 1, scales)[:, j]
        return (np.exp(-((x[:, None] / sd) ** 2) / 2) / sd).mean(axis=1) / np.sqrt(2 * np.pi)

    def pymc(self, model: Any, names: Sequence[str], scales: Mapping[str, Any]) -> Any:
        """As the paper has it, and not by `sd`, which the check holds against this."""
        import pymc as pm

        model.add_coord("slope", list(names))
        local = pm.HalfCauchy("local", 1, dims="slope")
        tau = pm.HalfCauchy("tau", 1)
        # As data, so that models which differ only in these numbers share their compiled code.
        slab = pm.Data("slab", self.slab)
        column_sd = pm.Data("column_sd", np.array(self.column_sd), dims="slope")
        tau = tau * pm.Data("global_scale", self.global_scale) * self._sigma(scales)
        c2 = slab**2 * pm.InverseGamma("c2", 2, 2)
        regularised = pm.math.sqrt(c2 * local**2 / (c2 + tau**2 * local**2))
        sd = tau * regularised / column_sd
        return pm.Deterministic("slopes", pm.Normal("z", dims="slope") * sd, dims="slope")

    def pymc_values(
        self, theta: Array, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]
    ) -> dict[str, Array]:
        z = theta / self.conditional_sd(joint_scales, scales)
        return {**joint_scales, "z": z, "slopes": theta}

    def _sigma(self, scales: Mapping[str, Any]) -> Any:
        return scales[self.unit] if self.unit else 1.0

    def _draw_sd(
        self, rng: np.random.Generator, size: int, width: int, scales: Mapping[str, Any]
    ) -> Array:
        """(size, slopes). With a `width` of 1 the slopes share a λ, as one slope's density may."""
        joint_scales = {
            "local": np.abs(rng.standard_cauchy((size, width))),
            "tau": np.abs(rng.standard_cauchy(size)),
            "c2": 1 / rng.gamma(2, 1 / 2, size),
        }
        return self.conditional_sd(joint_scales, scales)
