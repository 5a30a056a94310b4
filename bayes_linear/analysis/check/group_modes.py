"""`find_MAP` with group-level terms, against ridge and the shrinkage formula at its scales."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.graphs.optimise import find_map
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.found import Mode
from bayes_linear.solvers.groups.marginal import ridge_at
from bayes_linear.solvers.groups.system import columns_of


class Pair(NamedTuple):
    against: str
    term: str
    value: float
    expected: float
    sd: float


def mode_pairs(problem: Problem, mode: Mode) -> Iterator[Pair]:
    """Every coefficient, and of each term's effects the one that is furthest off."""
    found, (given, top) = find_map(problem), ridge_at(problem, mode)
    system, against = given.system, "ridge, given the scales"
    ridge = problem.centring.to_beta(system.theta(top.x))
    for figures in zip(problem.names, found.beta, ridge, system.beta_sd(top.factor), strict=True):
        yield Pair(against, *figures)
    # Thirty draws tell each effect's sd well enough for a tolerance.
    z = np.random.default_rng(0).standard_normal((system.size, 30))
    sds = [b.std(axis=-1) for b in system.effects(given.x(top.factor.backward(z)))]
    for term, ours, theirs, sd in zip(
        problem.groups, found.effects, system.effects(top.x), sds, strict=True
    ):
        yield _worst(against, term.name, ours, theirs, sd)
    if not problem.reducible:
        return
    rows = columns_of(problem).rows
    residual = rows.y - problem.eta(rows, found.beta, found.effects)
    for k, term in enumerate(problem.groups):
        if term.columns == ("Intercept",):
            codes, b, tau = rows.groups[k].codes, found.effects[k][:, 0], given.roots[k].item()
            n = np.bincount(codes, rows.precision)
            own = np.bincount(codes, rows.precision * residual) / n + b
            expected = n * tau**2 / (n * tau**2 + mode.scales["sigma"] ** 2) * own
            yield _worst("the shrinkage formula", term.name, b, expected, sds[k][:, 0])


def _worst(against: str, name: str, values: Array, expected: Array, sd: Array) -> Pair:
    sd = np.where(sd > 0, sd, 1.0)  # an effect whose τ is 0
    at = np.argmax(np.abs(values - expected) / sd)
    return Pair(against, f"effects of {name}", values.flat[at], expected.flat[at], sd.flat[at])
