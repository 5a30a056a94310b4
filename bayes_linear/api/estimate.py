"""A point estimate: the posterior mode, however it was found."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from bayes_linear.analysis.prediction import tabulate
from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.design.rows import Block
from bayes_linear.display import Displayed, Panel, number
from bayes_linear.errors import warn
from bayes_linear.problem.problem import Problem, Scales
from bayes_linear.solvers.mode import Mode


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

    def predict(self, data: Any, *, offset: Any = None, exposure: Any = None) -> pd.Series:
        """The expected response at the mode; for a logistic model, the event's probability."""
        beta = self.coef.to_numpy()

        def compute(rows: Block) -> Array:
            return self._problem.at(rows, beta, self._scales).mean()[:, None]

        inputs = {"offset": offset, "exposure": exposure}
        return tabulate(self._design, data, inputs, compute, ["mean"])["mean"]

    def _panel(self) -> Panel:
        facts = [f"log density {self.log_density:.4f}"]
        facts += [f"{name} {number(float(value))}" for name, value in self._scales.items()]
        facts += [] if self.converged else ["NOT converged"]
        table = pd.DataFrame({"coef": self.coef, "penalty": self.penalty})
        return Panel(f"Posterior mode by {self.method}", (", ".join(facts),), table)


def estimate(design: Design, problem: Problem, mode: Mode) -> Estimate:
    if not mode.converged:
        warn(f"{mode.method} stopped before it reached the mode, so this estimate is not the MAP.")
    theta, terms = problem.centring.to_theta(mode.beta), pd.Index(problem.names, name="term")
    strengths = [p.strength(x) for p, x in zip(problem.priors.each, theta, strict=True)]
    scales, noise = mode.scales, problem.family.noise
    sigma = float(scales["sigma"]) if noise else None
    inferred = [scales[name] for name in problem.inferred]
    names = pd.Index([*problem.names, *problem.inferred], name="term")
    return Estimate(
        coef=pd.Series(mode.beta, terms, name="coef"),
        parameters=pd.Series([*mode.beta, *inferred], names, name="mode"),
        sigma=sigma,
        log_density=float(problem.log_density(theta, scales)),
        penalty=pd.Series(strengths, terms, name="penalty")
        * (noise.loss_scale(scales["sigma"]) if noise else 1),
        converged=bool(mode.converged),
        method=mode.method,
        _design=design,
        _problem=replace(problem, rows=None),
        _scales=scales,
    )
