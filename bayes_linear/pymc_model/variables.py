"""The free variables of the textbook model: their names, and their values in a fit's draws."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from bayes_linear.model.problem import Problem, under_joint_prior


class Variable(NamedTuple):
    """Coefficients with independent priors of one class. A scalar has no `dim`."""

    name: str
    dim: str | None
    places: list[int]


def coefficient_variables(problem: Problem) -> Iterator[Variable]:
    found: dict[tuple[str, str], dict[Any, list[int]]] = defaultdict(lambda: defaultdict(list))
    for predictor in problem.coefficients.predictors:
        output = predictor.output
        for j in set(range(problem.d)[predictor.span]).difference(under_joint_prior(problem)):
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
    if problem.coefficients.baseline:
        yield Variable("baseline", "baseline_term", list(problem.coefficients.baseline))


def latent_variables(
    problem: Problem, k: int, tau: Any, L: Any, rho: Any, z: Any
) -> dict[str, Any]:
    """Those of one term, from its τ, R's Cholesky factor, its ρ and its standardised effects."""
    term, name = problem.latent[k], latent_name(problem, k)
    found = {f"{name}_z": z[..., 0] if term.linked else z}
    found |= {f"{name}_tau_{j}": tau[..., j] for j in term.inferred}
    found |= {f"{name}_rho": rho} if term.persistent else {}
    blocks = (slice(span.start, span.stop) for span in term.spans if len(span) > 1)
    return found | {f"{name}_cholesky_{own.start}": L[..., own, own] for own in blocks}


def latent_name(problem: Problem, k: int) -> str:
    term = problem.latent[k]
    return term.title if re.fullmatch(r"\w+(:\w+)*", term.title) else f"{term.word}_{k}"
