"""A point estimate: the posterior mode, however it was found."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.api.passages import ASKING
from bayes_linear.arrays import Array
from bayes_linear.display import Displayed, Panel, number
from bayes_linear.docstrings import help_from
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


@help_from(ASKING)
@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Displayed):
    """The posterior mode, from `Model.closed_form` or `Model.find_map`. It has no intervals.

    Attributes:
        coef: The coefficients, by term.
        parameters: All that `Fit.summary` has a row for, such as a group's sd.
        sigma: The noise's scale, or None unless the response is a mean plus noise of one scale.
        log_density: The log likelihood plus the log prior at the mode, with no Jacobian.
        penalty: Each term's prior as a penalty: the λ on its square, its absolute value or your
            own ρ, beside the sum of squared errors, of absolute errors or of logistic losses.
        converged: Whether the solver reached the mode.
        method: How the mode was found, such as `"ridge"`.

    Example:
        $linear_model
        >>> estimate = model.closed_form()
        >>> estimate.method, round(estimate.sigma, 1)
        ('ridge', 59.8)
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
        """How each level of a group departs from the population, on the index (level, term).

        Args:
            $group

        Example:
            $grouped_model
            >>> model.closed_form().group_effects().head(2).round(1)
            level  term
            308    Intercept    40.7
            309    Intercept   -77.6
            Name: mode, dtype: float64
        """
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
        """Each row's expected response at the mode, or its probability of the event or each level.

        A new level of a group gets effects of zero.

        Args:
            $new_data $offset $exposure $groups $times

        Example:
            $linear_model
            >>> model.closed_form().predict({"bmi": [22, 32], "bp": [90, 90]}).round(1)
            0    108.4
            1    193.6
            Name: mean, dtype: float64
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
