"""The free variables of the textbook model: their names, and their values in a fit's draws."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from bayes_linear.problem.problem import Problem


class Variable(NamedTuple):
    """Coefficients with independent priors of one class. A scalar has no `dim`."""

    name: str
    dim: str | None
    places: list[int]


def coefficient_variables(problem: Problem) -> Iterator[Variable]:
    joint = {j for term in problem.terms if term.refusal for j in range(problem.d)[term.span]}
    found: dict[tuple[str, str], dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
    for predictor in problem.predictors:
        output = predictor.output
        for j in set(range(problem.d)[predictor.span]) - joint:
            role = (
                "cutpoints"
                if output.threshold
                else "slopes"
                if j in predictor.slopes
                else "intercept"
            )
            prior = problem.priors.each[j]
            kinds = tuple(dict.fromkeys(type(x).__name__ for x in (prior, prior.unbounded)))
            found[output.side, role][kinds].append(j)
    moved = problem.centring.moved
    for (side, role), classes in sorted(found.items()):
        for kinds, places in classes.items():
            prefix, suffix = f"{side}_" * bool(side), f"_{''.join(kinds)}" * (len(classes) > 1)
            dim = {"slopes": "slope", "cutpoints": "cutpoint"}.get(role, "intercept_term")
            centred = "centred_" * bool(role != "slopes" and moved[places].any())
            scalar = role == "intercept" and len(places) == 1
            yield Variable(
                prefix + centred + role + suffix,
                None if scalar else prefix + dim + suffix,
                sorted(places),
            )


def group_variables(problem: Problem, k: int, tau: Any, L: Any, z: Any) -> dict[str, Any]:
    """Those of one term, from its τ, R's Cholesky factor and its standardised effects."""
    term, name = problem.groups[k], group_name(problem, k)
    found = {f"{name}_z": z} | {f"{name}_tau_{j}": tau[..., j] for j in term.inferred}
    blocks = (slice(span.start, span.stop) for span in term.spans if len(span) > 1)
    return found | {f"{name}_cholesky_{own.start}": L[..., own, own] for own in blocks}


def group_name(problem: Problem, k: int) -> str:
    name = problem.groups[k].name
    return name if re.fullmatch(r"\w+(:\w+)*", name) else f"group_{k}"
