"""The regularised horseshoe of Piironen and Vehtari (2017): one joint prior on many slopes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.priors import Horseshoe, Normal, ScalePrior
from bayes_linear.model.terms.base import JointTerm
from bayes_linear.model.terms.predictors import Predictor

_MIXED = 4000  # draws of the scales that a marginal density averages over


@dataclass(frozen=True, eq=False, kw_only=True)
class HorseshoeTerm(JointTerm):
    """Slope j is N(0, (τ·λ̃ⱼ / column_sd[j])²), where λ̃ⱼ² = c²λⱼ²/(c² + τ²λⱼ²).

    λⱼ is half-Cauchy(1), c² is slab²·InvGamma(2, 2), and τ is half-Cauchy with `global_scale`,
    times the family's parameter `unit` if it has a scale of its own.
    """

    prior: Horseshoe
    global_scale: Any
    slab: Any
    column_sd: Any  # (slopes,)
    unit: str | None

    word = "a horseshoe"
    refusal = (
        "The horseshoe has no mode: its density is unbounded at zero. Use sample() and read "
        "the posterior means, or a Laplace prior for a sparse mode."
    )

    @property
    def priors(self) -> tuple[Horseshoe, ...]:
        return (self.prior,) * len(self.column_sd)

    @property
    def independent_priors(self) -> tuple[Normal, ...]:
        """The slab, which is enough to find where the data point."""
        return tuple(Normal(0, self.slab / sd) for sd in self.column_sd)

    @property
    def notes(self) -> tuple[str, ...]:
        scale = f"{self.global_scale:.4g}{f' × {self.unit}' if self.unit else ''}"
        return (f"Horseshoe on standardised columns: global scale {scale}, slab {self.slab:.4g}",)

    @classmethod
    def of(cls, predictor: Predictor, **numbers: Any) -> Self:
        """On a predictor's slopes."""
        span, columns = (
            slice(x.start + predictor.intercept, x.stop)
            for x in (predictor.span, predictor.columns)
        )
        return cls(span=span, columns=columns, output=predictor.place, **numbers)

    def sd(self, local: Any, tau: Any, c2: Any, scales: Mapping[str, Any]) -> Any:
        """The slopes' prior sds, given λ, τ and c² at unit scale; for arrays and tensors alike."""
        spike = self.global_scale * (scales[self.unit] if self.unit else 1.0) * tau * local
        return (spike**-2 + 1 / (self.slab**2 * c2)) ** -0.5 / self.column_sd

    def conditional_sd(self, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]) -> Array:
        columns = {self.unit: np.reshape(scales[self.unit], (-1, 1))} if self.unit else {}
        return self.sd(
            joint_scales["local"],
            joint_scales["tau"][:, None],
            joint_scales["c2"][:, None],
            columns,
        )

    def scores(
        self, theta: Array, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]
    ) -> dict[str, Array]:
        sd, c2 = self.conditional_sd(joint_scales, scales), joint_scales["c2"]
        surprise = (theta / sd) ** 2 - 1
        slab = surprise * (sd * self.column_sd / self.slab) ** 2 / c2[:, None]
        spike = surprise - slab
        return {
            "local": spike - np.tanh(np.log(joint_scales["local"])),
            "tau": spike.sum(axis=1) - np.tanh(np.log(joint_scales["tau"])),
            "c2": slab.sum(axis=1) / 2 - 2 + 2 / c2,
            **({self.unit: spike.sum(axis=1)} if self.unit else {}),
        }

    def draw(self, rng: np.random.Generator, size: int, scales: Mapping[str, Any]) -> Array:
        sd = self._draw_sd(rng, size, len(self.column_sd), scales)
        return rng.standard_normal(sd.shape) * sd

    def density(self, j: int, x: Array, scales: Mapping[str, Any]) -> Array | None:
        """A normal density averaged over draws of its scale, which is smooth even in the tails."""
        rng = np.random.default_rng(0)
        if self.unit and isinstance(given := scales[self.unit], ScalePrior):
            if not given.proper:
                return None
            scales = {self.unit: given.draw(rng, _MIXED)}
        sd = self._draw_sd(rng, _MIXED, 1, scales)[:, j]
        return (np.exp(-((x[:, None] / sd) ** 2) / 2) / sd).mean(axis=1) / np.sqrt(2 * np.pi)

    def pymc(self, model: Any, names: Sequence[str], scales: Mapping[str, Any]) -> Any:
        import pymc as pm

        model.add_coord("slope", list(names))
        local, tau = pm.HalfCauchy("local", 1, dims="slope"), pm.HalfCauchy("tau", 1)
        # As the paper has it, and not by `sd`, which the check holds against this.
        c2 = pm.Data("slab", self.slab) ** 2 * pm.InverseGamma("c2", 2, 2)
        column_sd = pm.Data("column_sd", np.array(self.column_sd), dims="slope")
        tau = (
            tau
            * pm.Data("global_scale", self.global_scale)
            * (scales[self.unit] if self.unit else 1.0)
        )
        sd = tau * pm.math.sqrt(c2 * local**2 / (c2 + tau**2 * local**2)) / column_sd
        return pm.Deterministic("slopes", pm.Normal("z", dims="slope") * sd, dims="slope")

    def pymc_values(
        self, theta: Array, joint_scales: Mapping[str, Array], scales: Mapping[str, Any]
    ) -> dict[str, Array]:
        return {
            **joint_scales,
            "z": theta / self.conditional_sd(joint_scales, scales),
            "slopes": theta,
        }

    def _draw_sd(
        self, rng: np.random.Generator, size: int, width: int, scales: Mapping[str, Any]
    ) -> Array:
        local, tau = (np.abs(rng.standard_cauchy((size, k))) for k in (width, 1))
        joint_scales = {"local": local, "tau": tau[:, 0], "c2": 1 / rng.gamma(2, 1 / 2, size)}
        return self.conditional_sd(joint_scales, scales)
