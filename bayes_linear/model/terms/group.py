"""Effects that vary by the level of a grouping, as in (1 + x | g).

Each level has an effect for each column, and the levels are independent draws from one normal
distribution, whose sds and correlations are learnt. `latent.py` has that prior.
"""

from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.encoder import Encoder
from bayes_linear.model.families.base import Family
from bayes_linear.model.summaries.moments import Moments
from bayes_linear.model.terms.latent import LatentTerm


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupTerm(LatentTerm):
    word = "group"
    note = (
        "A row sd(…) says how much a term varies from one level of a group to another, and a row "
        "cor(…) how two terms vary together."
    )

    def describe(self) -> str:
        fewest = f"{self.rows.min():,.6g}"
        most = f"{self.rows.max():,.6g}"
        sizes = most if fewest == most else f"{fewest} to {most}"
        return f"{len(self.rows):,} levels, of {sizes} {'row' if sizes == '1' else 'rows'} each"

    def sd_name(self, j: int) -> str:
        return f"{self.prefix}sd({self.columns[j]}|{self.name})"

    def correlation_names(self) -> list[str]:
        column = self.columns
        return [f"{self.prefix}cor({column[a]},{column[b]}|{self.name})" for a, b in self.pairs]

    @classmethod
    def spreads(cls, encoder: Encoder, moments: Moments) -> Array:
        if len(encoder.labels) == 1:
            raise InputError(
                f"{encoder.name} has only one level, {in_quotes(encoder.labels)}, in the rows that "
                "are used, so nothing can vary by it. Remove its group-level term."
            )
        sds = moments.spreads(about_mean=True)[:-1]
        spreads = np.where(np.equal(encoder.columns, "Intercept"), 1.0, sds)
        if not spreads.all():
            constant = encoder.columns[int(spreads.argmin())]
            raise InputError(
                f"{constant} is constant, so it has no slope to vary by {encoder.name}. Drop it."
            )
        return spreads

    def vet(self, design: Design, family: Family) -> None:
        """Its intercepts, in the main formula, must be something that the rows can tell apart."""
        if "Intercept" not in self.columns or family.outputs[self.output].side:
            return
        if self._is_the_noise(family):
            raise InputError(
                f"Each level of {self.name} has one row, so the spread between its levels and "
                "sigma cannot be told apart. Remove the group-level term. If the rows come with "
                'standard errors, name their column: sigma="se".'
            )
        if self._is_a_fixed_factor(design):
            warn(
                f"{self.name} is both a fixed factor and a group. The factor leaves the groups' "
                "intercepts nothing to explain, so their sd rests on its prior. Keep only one."
            )

    def _is_the_noise(self, family: Family) -> bool:
        """Whether it adds an effect to each row, with an unknown sd, as unknown noise does too."""
        sigma = family.parameters.get(family.noise_parameter or "")
        noise_is_unknown = family.mean_is_eta and not isinstance(sigma, float)
        sd_is_unknown = self.columns.index("Intercept") in self.inferred
        return bool(noise_is_unknown and sd_is_unknown and self.rows.max() <= 1)

    def _is_a_fixed_factor(self, design: Design) -> bool:
        by = design.latent[self.part].grouping.by
        for product in design.spec.terms.predictors:
            labelled = {factor.column for factor in product if factor.name in design.factor_levels}
            if len(product) == len(by) and labelled == set(by):
                return True
        return False
