"""A model in words: its rows, its likelihood and every prior."""

import math
from typing import Protocol, runtime_checkable

import pandas as pd

from bayes_linear.display import Panel
from bayes_linear.errors import in_quotes
from bayes_linear.inputs.design import coarse_times, weighting
from bayes_linear.inputs.design.design import Design
from bayes_linear.model.families.base import ResponseSummary
from bayes_linear.model.problem import Problem, stated_priors
from bayes_linear.model.summaries.moments import Response
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.report import assumptions

# Follows a prior that is on a parameter's value there, and not on its value where they are 0.
_AT_MEANS = ", at the predictors' means"


@runtime_checkable
class StatesFacts(Protocol):
    """A family with something to say of the rows, such as how many are censored."""

    def facts(self, response: ResponseSummary) -> list[str]:
        """Lines for the printed model."""


def title(design: Design, problem: Problem) -> str:
    return f"Bayesian {problem.family.title} regression: {design.formula}"


def model_panel(design: Design, problem: Problem) -> Panel:
    """Some lines about the data and the likelihood, over a table with each parameter's prior."""
    lines = [_rows(design, problem), _likelihood(design, problem)]
    lines += [f"{side} {formula.strip()}" for side, formula in design.spec.sides.items()]
    if isinstance(problem.family, StatesFacts):
        lines += problem.family.facts(Response(problem.moments))
    lines += coarse_times.notes(design.state.get(coarse_times.KEY), design.response)
    lines += assumptions.of_model(design, problem.family)
    lines += design.schema.notes
    lines += [note for term in problem.terms for note in term.notes]
    lines += [f"{term.title}: {term.describe()}" for term in problem.latent]

    priors = _coefficient_priors(problem) | _family_priors(design, problem)
    for term in problem.latent:
        priors |= _latent_priors(term)
    return Panel(title(design, problem), tuple(lines), pd.DataFrame({"prior": priors}))


def _rows(design: Design, problem: Problem) -> str:
    count = problem.moments.count
    text = "1 row" if count == 1 else f"{count:,} rows"
    if not math.isclose(total := problem.moments.weight / weighting.factor(design), count):
        text += f", with weights that sum to {total:,.6g}"
    if design.dropped:
        text += f"; {design.dropped:,} with missing values dropped"
    return text


def _likelihood(design: Design, problem: Problem) -> str:
    """The response's distribution, its labels, and the columns that come with it."""
    mu = "curve" if design.spec.terms.curve else "linear predictor"
    parts = [f"{design.response} ~ {problem.family}, with mu the {mu}"]
    if levels := problem.family.support.levels:
        parts.append(f"the levels are {in_quotes(levels)}")
    elif design.labels is not None:
        parts.append(f"the event is {design.response} = {design.event!r}")
    support = design.spec.support
    for role in (support.counted_by, *support.censored_by, "exposure"):
        if role in design.spec.inputs:
            source = design.spec.inputs[role]  # a number, a column's name, or None for an array
            text = f"{source:g}" if isinstance(source, float) else source or "an array"
            parts.append(f"{role}: {text}")
    for role, columns in (("strata", design.spec.strata), ("subject", [design.spec.subject])):
        if any(columns):
            parts.append(f"{role}: {', '.join(map(str, columns))}")
    return "; ".join(parts)


def _coefficient_priors(problem: Problem) -> dict[str, str]:
    """Those of all the coefficients but a learnt baseline's."""
    stated = stated_priors(problem)
    coefficients = problem.coefficients
    left_out = set(coefficients.hidden).intersection(problem.names[coefficients.baseline.start :])
    priors = {name: str(stated[name]) for name in problem.names if name not in left_out}
    for name, moved in zip(problem.names, problem.centring.moved, strict=True):
        if moved:
            priors[name] += _AT_MEANS
    return priors


def _family_priors(design: Design, problem: Problem) -> dict[str, str]:
    """Those of the family's scales, such as σ."""
    priors = {
        name: str(given) if name in problem.inferred_parameters else f"known: {given:g}"
        for name, given in problem.family.parameters.items()
    }
    if design.spec.errors:
        priors["sigma"] = f"known: the column {design.spec.errors}"
    return priors


def _latent_priors(term: LatentTerm) -> dict[str, str]:
    """Those of a latent term's sds and correlations."""
    where = [_AT_MEANS if moved else "" for moved in term.moved]  # for each of its columns
    priors = {}
    for j, sd in enumerate(term.sds):
        prior = str(sd) if j in term.inferred else f"known: {sd:g}"
        priors[term.sd_name(j)] = prior + where[j]
    for name, (first, _) in zip(term.correlation_names(), term.pairs, strict=False):
        priors[name] = f"LKJ({term.lkj(term.block_of(first)):g}){where[first]}"
    if term.persistent:  # A series has a correlation from one step to the next.
        priors[term.names[-1]] = f"uniform from {term.least_rho:g} to 1"
    return priors
