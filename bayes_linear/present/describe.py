"""A model in words and numbers: its likelihood and every prior."""

import pandas as pd

from bayes_linear.design.design import Design
from bayes_linear.display import Panel
from bayes_linear.priors import ScalePrior
from bayes_linear.problem.problem import Problem


def title(design: Design, problem: Problem) -> str:
    return f"Bayesian {'logistic' if problem.logistic else 'linear'} regression: {design.formula}"


def model_panel(design: Design, problem: Problem) -> Panel:
    count = problem.moments.count
    rows = f"{count:,} row{'s' * (count != 1)}"
    if problem.n != count:
        rows += f", with weights that sum to {problem.n:,.6g}"
    if design.dropped:
        rows += f"; {design.dropped:,} with missing values dropped"
    response, event = design.response, ""
    if design.labels is not None:
        event = f"; the event is {response} = {design.labels[1]!r}"
    lines = [rows, f"{response} ~ {problem.noise}, with mu the linear predictor{event}"]

    priors = dict(zip(problem.terms, map(str, problem.priors.each), strict=True))
    if problem.centre.any():
        priors["Intercept"] += ", at the predictors' means"
    if problem.sigma is not None:
        inferred = isinstance(problem.sigma, ScalePrior)
        priors["sigma"] = str(problem.sigma) if inferred else f"known: {problem.sigma:g}"
    if isinstance(problem.noise.shape, ScalePrior):
        priors["nu"] = str(problem.noise.shape)
    if (horseshoe := problem.priors.horseshoe) is not None:
        scale = f"{horseshoe.global_scale:.4g}{'' if problem.logistic else ' × sigma'}"
        lines.append(
            f"Horseshoe on standardised columns: global scale {scale}, slab {horseshoe.slab:.4g}"
        )
    return Panel(title(design, problem), tuple(lines), pd.DataFrame({"prior": priors}))
