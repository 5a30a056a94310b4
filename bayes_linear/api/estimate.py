"""A point estimate: the posterior mode, however it was found."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.display import Displayed, Panel, number
from bayes_linear.errors import warn
from bayes_linear.inference.modes.mode import Mode, scale_values
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.choices import Groups
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.building.latent import with_new_levels
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem
from bayes_linear.posterior.axis import Axis
from bayes_linear.posterior.effects.groups import index_of, places_of
from bayes_linear.posterior.horizons import AtHorizon, Horizon
from bayes_linear.posterior.predict.prediction import tabulate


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
    _mode: Mode = field(repr=False)

    def group_effects(self, group: str | None = None) -> pd.Series:
        """How each level of a group departs from the population, on the index (level, term)."""
        places = places_of(self._problem, group)
        effects = np.hstack([self._mode.effects[k] for k in places]).ravel()
        return pd.Series(effects, index_of(self._design, self._problem, places), name="mode")

    def predict(
        self,
        data: Any,
        *,
        offset: Any = None,
        exposure: Any = None,
        groups: Groups = "include",
        times: Any = None,
    ) -> pd.Series:
        """The expected response at the mode, or the probability of the event or of each level.

        With `times`, it is the chance of surviving to each.
        """
        problem, mode, support = self._problem, self._mode, self._problem.family.support
        horizon = Horizon.of(problem.family, times=times)

        def compute(rows: Block) -> Array:
            rows, effects = with_new_levels(
                problem.latent,
                rows,
                [b[..., None] for b in mode.effects],
                lambda k: ScaleCoordinates(problem, problem.optimised_parameters).by_term(
                    np.array([mode.psi])
                )[k][1],
                lambda k: lambda *_: np.zeros((problem.latent[k].shape[1], 1)),  # a normal's mode
            )
            at = evaluate(problem, rows, mode.beta[None], mode.scales, effects)
            at = AtHorizon(**vars(at), from_entry=True, horizon=horizon) if horizon else at
            return at.mean()[..., 0].T[..., None]

        inputs = {"offset": offset, "exposure": exposure}
        axis = horizon.axis if horizon else Axis.of(level=support.levels or ())
        table = tabulate(self._design, data, inputs, compute, ["mean"], groups=groups, axis=axis)
        return table["mean"]

    def _panel(self) -> Panel:
        facts = [f"log density {self.log_density:.4f}"]
        scales = {**self._mode.scales, **self.parameters.iloc[len(self.coef) :]}
        if self._design.spec.errors:
            del scales["sigma"]
        facts += [f"{name} {number(float(value))}" for name, value in scales.items()]
        facts += [] if self.converged else ["NOT converged"]
        table = pd.DataFrame({"coef": self.coef, "penalty": self.penalty})
        return Panel(f"Posterior mode by {self.method}", (", ".join(facts),), table)


def estimate(design: Design, problem: Problem, mode: Mode) -> Estimate:
    if not mode.converged:
        warn(f"{mode.method} stopped before it reached the mode, so this estimate is not the MAP.")
    theta, terms = (
        problem.centring.to_theta(mode.beta),
        pd.Index(problem.coefficients.term_names, name="term"),
    )
    strengths = [p.strength(x) for p, x in zip(problem.priors.each, theta, strict=True)]
    scales, noise = mode.scales, additive_noise(problem.family)
    sigma = (
        float(scales["sigma"])
        if problem.family.noise_parameter and not design.spec.errors
        else None
    )
    found = scale_values(problem, mode)
    names = pd.Index([*problem.names, *found], name="term")
    return Estimate(
        coef=pd.Series(mode.beta[problem.coefficients.term_places], terms, name="coef"),
        parameters=pd.Series([*mode.beta, *found.values()], names, name="mode").drop(
            problem.coefficients.hidden
        ),
        sigma=sigma,
        log_density=float(
            mode.log_density or LogPosterior(problem).without_jacobian(theta, scales)
        ),
        penalty=pd.Series(
            np.array(strengths)[problem.coefficients.term_places], terms, name="penalty"
        )
        * (noise.loss_scale(scales["sigma"]) if noise else 1),
        converged=bool(mode.converged),
        method=mode.method,
        _design=design,
        _problem=replace(problem, rows=None),
        _mode=mode,
    )
