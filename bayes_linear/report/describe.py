"""A model in words and numbers: its likelihood and every prior."""

from typing import Protocol, runtime_checkable

import pandas as pd

from bayes_linear.display import Panel
from bayes_linear.errors import in_quotes
from bayes_linear.inputs.design.design import Design
from bayes_linear.model.families.base import ResponseSummary
from bayes_linear.model.problem import Problem, stated_priors
from bayes_linear.model.summaries.moments import Response


@runtime_checkable
class StatesFacts(Protocol):
    """A family with something to say of the rows, such as how many are censored."""

    def facts(self, response: ResponseSummary) -> list[str]:
        """Lines for the printed model."""


def title(design: Design, problem: Problem) -> str:
    return f"Bayesian {problem.family.title} regression: {design.formula}"


def model_panel(design: Design, problem: Problem) -> Panel:
    count = problem.moments.count
    rows = f"{count:,} row{'s' * (count != 1)}"
    if problem.moments.weight != count:
        rows += f", with weights that sum to {problem.moments.weight:,.6g}"
    if design.dropped:
        rows += f"; {design.dropped:,} with missing values dropped"
    response, event = design.response, ""
    if levels := problem.family.support.levels:
        event = f"; the levels are {in_quotes(levels)}"
    elif design.labels is not None:
        event = f"; the event is {response} = {design.event!r}"
    lines = [rows, f"{response} ~ {problem.family}, with mu the linear predictor{event}"]

    for role in (design.spec.support.counted_by, *design.spec.support.censored_by, "exposure"):
        if role in design.spec.inputs:
            source = design.spec.inputs[role]
            shown = f"{source:g}" if isinstance(source, float) else source or "an array"
            lines[-1] += f"; {role}: {shown}"
    lines += [f"{name} {formula.strip()}" for name, formula in design.spec.sides.items()]
    if isinstance(problem.family, StatesFacts):
        lines += problem.family.facts(Response(problem.moments))
    lines += design.schema.notes
    lines += [note for term in problem.terms for note in term.notes]

    at_means = ", at the predictors' means"
    priors = {
        name: str(stated_priors(problem)[name])
        for name in problem.names[: problem.coefficients.baseline.start]
    }
    for j in problem.centring.moved.nonzero()[0].tolist():
        priors[problem.names[j]] += at_means
    for name, given in problem.family.parameters.items():
        priors[name] = str(given) if name in problem.inferred_parameters else f"known: {given:g}"
    if design.spec.errors:
        priors["sigma"] = f"known: the column {design.spec.errors}"
    for term in problem.latent:
        lines.append(f"{term.title}: {term.describe()}")
        for j, sd in enumerate(term.sds):
            priors[term.sd_name(j)] = str(sd) if j in term.inferred else f"known: {sd:g}"
            priors[term.sd_name(j)] += at_means * term.moved[j]
        for name, (a, _) in zip(term.names[len(term.reported_sds) :], term.pairs, strict=False):
            priors[name] = f"LKJ({term.lkj(term.block_of(a)):g}){at_means * term.moved[a]}"
        if term.persistent:
            priors[term.names[-1]] = f"uniform from {term.least_rho:g} to 1"
    return Panel(title(design, problem), tuple(lines), pd.DataFrame({"prior": priors}))
