"""A point estimate: the posterior mode, however it was found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bayes_linear.analysis.prediction import tabulate
from bayes_linear.arrays import Array
from bayes_linear.design.design import Design
from bayes_linear.display import Displayed, Panel, number
from bayes_linear.errors import warn
from bayes_linear.noise import Noise
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.mode import Mode


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Displayed):
    """The mode in (β, σ), with no Jacobian.

    `log_density` is log likelihood + log prior there. `penalty` is the λ that each term's prior
    puts on its squared, absolute or user-written penalty, beside the sum of squared errors, of
    absolute errors, or of logistic losses. `sigma` is None for a logistic model.
    """

    coef: pd.Series
    sigma: float | None
    log_density: float
    penalty: pd.Series
    converged: bool
    method: str
    _design: Design = field(repr=False)
    _noise: Noise = field(repr=False)

    def predict(self, data: Any, *, offset: Any = None) -> pd.Series:
        """The expected response at the mode; for a logistic model, the event's probability."""
        beta = self.coef.to_numpy()

        def compute(X: Array, offset: Array) -> Array:
            return self._noise.mean(X @ beta + offset)[:, None]

        return tabulate(self._design, data, offset, compute, ["mean"])["mean"]

    def _panel(self) -> Panel:
        facts = [f"log density {self.log_density:.4f}"]
        facts += [] if self.sigma is None else [f"sigma {number(self.sigma)}"]
        facts += [] if self.converged else ["NOT converged"]
        table = pd.DataFrame({"coef": self.coef, "penalty": self.penalty})
        return Panel(f"Posterior mode by {self.method}", (", ".join(facts),), table)


def estimate(design: Design, problem: Problem, mode: Mode) -> Estimate:
    if not mode.converged:
        warn(f"{mode.method} stopped before it reached the mode, so this estimate is not the MAP.")
    theta, terms = problem.to_theta(mode.beta), pd.Index(problem.terms, name="term")
    strengths = [p.strength(x) for p, x in zip(problem.priors.independent, theta, strict=True)]
    return Estimate(
        coef=pd.Series(mode.beta, terms, name="coef"),
        sigma=mode.sigma,
        log_density=float(problem.log_density(theta, mode.sigma)),
        penalty=pd.Series(strengths, terms, name="penalty") * problem.noise.loss_scale(mode.sigma),
        converged=bool(mode.converged),
        method=mode.method,
        _design=design,
        _noise=problem.noise,
    )
