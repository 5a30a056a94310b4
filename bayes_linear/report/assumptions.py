"""What a fit assumes of how its rows were drawn and why values are missing, in sentences."""

from bayes_linear.errors import listing
from bayes_linear.inputs.design import gaps
from bayes_linear.inputs.design.design import Design
from bayes_linear.model.families.base import Family
from bayes_linear.model.properties import IsWorking
from bayes_linear.posterior.fitted import FittedModel


def of_model(design: Design, family: Family) -> list[str]:
    spec = design.spec
    lines = []
    if columns := gaps.incomplete(design):
        cells = ", ".join(f"{column.missing:,} of {column.name}" for column in columns)
        lines.append(
            f"Missing values are imputed ({cells}), on the assumption that whether one is missing "
            "depends only on what was seen."
        )
        if design.dropped:
            lines[-1] += f" Rows with no response are left out ({design.dropped:,})."
    if isinstance(family, IsWorking):
        lines.append(
            f"The likelihood only places the {family.estimand}. The spread of the draws is "
            "corrected by a sandwich, to how far the rows really vary."
        )
    if survey := spec.survey:
        if spec.sampling_weights:
            lines.append("The weights are taken as a survey's, and not as counts of rows.")
        units = f"clusters of {spec.clustered_by}" if spec.clustered_by else "rows"
        within = f", drawn within strata of {survey.strata}" if survey.strata else ""
        finite = " from a finite population" if survey.population is not None else ""
        lines.append(
            f"The {units} are taken as independent{within}{finite}. The spread of the draws is "
            "corrected by a sandwich, to how far they really vary."
        )
    return lines


def of_fit(fitted: FittedModel) -> list[str]:
    lines = of_model(fitted.design, fitted.problem.family)
    if record := fitted.draws.correction:
        spec = fitted.design.spec
        if spec.survey and spec.clustered_by:
            lines[-1] += f" Its {record['clusters']:,} clusters give"
            lines[-1] += f" {record['freedom']:,} degrees of freedom."
    return lines


def of_check(fitted: FittedModel) -> str:
    """Which draws `check()` tests, if they are not the fit's own."""
    if fitted.draws.checked is None:
        return ""
    if columns := gaps.incomplete(fitted.design):
        names = listing([column.name for column in columns])
        return (
            "This is of the same sampler's draws on one completed table. The step that imputes "
            f"{names} is not checked."
        )
    return "This is of the draws under the working likelihood, before their spread was corrected."
