"""A point estimate: the posterior mode, however it was found."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from bayes_linear.analysis.groups import index_of, place_of
from bayes_linear.analysis.prediction import tabulate
from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.rows import Block, GroupRows
from bayes_linear.display import Displayed, Panel, number
from bayes_linear.errors import warn
from bayes_linear.problem.problem import Problem, Scales
from bayes_linear.solvers.found import Mode, scale_values


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Displayed):
    """The mode in β and the family's parameters, with no Jacobian.

    `log_density` is log likelihood + log prior there. `penalty` is the λ that each term's prior
    puts on its squared, absolute or user-written penalty, beside the sum of squared errors, of
    absolute errors, or of logistic losses. `sigma` is None unless the model is linear.
    `parameters` has all that `Fit.summary` has a row for.
    """

    coef: pd.Series
    parameters: pd.Series
    sigma: float | None
    log_density: float
    penalty: pd.Series
    converged: bool
    method: str
    _design: Design = field(repr=False)
    _problem: Problem = field(repr=False)  # without its rows
    _scales: Scales = field(repr=False)
    _effects: tuple[Array, ...] = field(repr=False)

    def group_effects(self, group: str | None = None) -> pd.Series:
        """How each level of a group departs from the population, on the index (level, term)."""
        k = place_of(self._design, group)
        return pd.Series(self._effects[k].ravel(), index_of(self._design, k), name="mode")

    def predict(
        self, data: Any, *, offset: Any = None, exposure: Any = None, groups: str = "include"
    ) -> pd.Series:
        """The expected response at the mode, or the probability of the event or of each level."""
        beta, support = self.parameters.to_numpy()[: self._problem.d], self._problem.family.support

        def compute(rows: Block) -> Array:
            # The mode of a new level's effects is 0.
            known = (
                GroupRows(codes.clip(0), Z * (codes >= 0)[:, None]) for codes, Z in rows.groups
            )
            rows = replace(rows, groups=tuple(known))
            return self._problem.at(rows, beta, self._scales, self._effects).mean().T[..., None]

        inputs = {"offset": offset, "exposure": exposure}
        return tabulate(
            self._design,
            data,
            inputs,
            compute,
            ["mean"],
            groups=groups,
            levels=support.levels or (),
        )["mean"]

    def _panel(self) -> Panel:
        facts = [f"log density {self.log_density:.4f}"]
        scales = {**self._scales, **self.parameters.iloc[len(self.coef) :]}
        if "se" in self._design.spec.inputs:
            del scales["sigma"]
        facts += [f"{name} {number(float(value))}" for name, value in scales.items()]
        facts += [] if self.converged else ["NOT converged"]
        table = pd.DataFrame({"coef": self.coef, "penalty": self.penalty})
        return Panel(f"Posterior mode by {self.method}", (", ".join(facts),), table)


def estimate(design: Design, problem: Problem, mode: Mode) -> Estimate:
    if not mode.converged:
        warn(f"{mode.method} stopped before it reached the mode, so this estimate is not the MAP.")
    theta, terms = problem.centring.to_theta(mode.beta), pd.Index(problem.term_names, name="term")
    strengths = [p.strength(x) for p, x in zip(problem.priors.each, theta, strict=True)]
    scales, noise = mode.scales, problem.family.noise
    sigma = float(scales["sigma"]) if noise and "se" not in design.spec.inputs else None
    found = scale_values(problem, mode)
    names = pd.Index([*problem.names, *found], name="term")
    return Estimate(
        coef=pd.Series(mode.beta[: len(terms)], terms, name="coef"),
        parameters=pd.Series([*mode.beta, *found.values()], names, name="mode"),
        sigma=sigma,
        log_density=float(mode.log_density or problem.log_density(theta, scales)),
        penalty=pd.Series(strengths[: len(terms)], terms, name="penalty")
        * (noise.loss_scale(scales["sigma"]) if noise else 1),
        converged=bool(mode.converged),
        method=mode.method,
        _design=design,
        _problem=replace(problem, rows=None),
        _scales=scales,
        _effects=mode.effects,
    )
