"""Effects that vary by the level of a grouping, as in (1 + x | g)."""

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
        sizes = dict.fromkeys(f"{size:,.6g}" for size in (self.rows.min(), self.rows.max()))
        each = f"{' to '.join(sizes)} row{'s' * (list(sizes) != ['1'])} each"
        return f"{len(self.rows):,} levels, of {each}"

    def sd_name(self, j: int) -> str:
        return f"{self.prefix}sd({self.columns[j]}|{self.name})"

    def correlation_names(self) -> list[str]:
        column = self.columns
        return [f"{self.prefix}cor({column[a]},{column[b]}|{self.name})" for a, b in self.pairs]

    @classmethod
    def spreads(cls, encoder: Encoder, moments: Moments) -> Array:
        name, columns = encoder.name, encoder.columns
        if len(encoder.labels) == 1:
            raise InputError(
                f"{name} has only one level, {in_quotes(encoder.labels)}, in the rows that are "
                "used, so nothing can vary by it. Remove its group-level term."
            )
        found = np.where(np.equal(columns, "Intercept"), 1.0, moments.spreads(about_mean=True)[:-1])
        if not found.all():
            constant = columns[int(found.argmin())]
            raise InputError(
                f"{constant} is constant, so it has no slope to vary by {name}. Drop it."
            )
        return found

    def vet(self, design: Design, family: Family) -> None:
        if "Intercept" not in self.columns or family.outputs[self.output].side:
            return
        noise_unknown = family.mean_is_eta and not isinstance(
            family.parameters.get(family.noise_parameter or ""), float
        )
        if (
            noise_unknown
            and self.columns.index("Intercept") in self.inferred
            and self.rows.max() <= 1
        ):
            raise InputError(
                f"Each level of {self.name} has one row, so the spread between its levels and "
                "sigma cannot be told apart. Remove the group-level term. If the rows come with "
                'standard errors, name their column: sigma="se".'
            )
        by = design.latent[self.part].grouping.by
        for product in design.spec.terms.predictors:
            labelled = {f.column for f in product if f.name in design.factor_levels}
            if len(product) == len(by) and labelled == set(by):
                warn(
                    f"{self.name} is both a fixed factor and a group. The factor leaves the "
                    "groups' intercepts nothing to explain, so their sd rests on its prior. Keep "
                    "only one."
                )
