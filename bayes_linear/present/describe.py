"""A model in words and numbers: its likelihood and every prior."""

import itertools

import pandas as pd

from bayes_linear.design.design import Design
from bayes_linear.display import Panel
from bayes_linear.problem.problem import Problem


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
    if design.labels is not None:
        event = f"; the event is {response} = {design.labels[1]!r}"
    lines = [rows, f"{response} ~ {problem.family}, with mu the linear predictor{event}"]

    for role in ("trials", "exposure"):
        if role in design.spec.inputs:
            source = design.spec.inputs[role]
            shown = f"{source:g}" if isinstance(source, float) else source or "an array"
            lines[-1] += f"; {role}: {shown}"
    lines += design.schema.notes
    lines += [note for term in problem.terms for note in term.notes]

    priors = {name: str(problem.stated[name]) for name in problem.names}
    for j in problem.centring.moved.nonzero()[0].tolist():
        priors[problem.names[j]] += ", at the predictors' means"
    for name, given in problem.family.parameters.items():
        priors[name] = str(given) if name in problem.inferred else f"known: {given:g}"
    if "se" in design.spec.named:
        priors["sigma"] = f"known: the column {design.spec.named['se']}"
    for term in problem.groups:
        sizes = dict.fromkeys(f"{size:,.6g}" for size in (term.rows.min(), term.rows.max()))
        lines.append(f"{term.name}: {len(term.rows):,} levels, of {' to '.join(sizes)} rows each")
        for j, sd in enumerate(term.sds):
            priors[term.sd_name(j)] = str(sd) if j in term.inferred else f"known: {sd:g}"
            if term.centre.any() and term.columns[j] == "Intercept":
                priors[term.sd_name(j)] += ", at the predictors' means"
        shapes = [term.lkj(span) for span in term.spans for _ in itertools.combinations(span, 2)]
        names = term.names[len(term.reported_sds) :]
        priors |= {name: f"LKJ({shape:g})" for name, shape in zip(names, shapes, strict=True)}
    return Panel(title(design, problem), tuple(lines), pd.DataFrame({"prior": priors}))
