"""The immutable model, whose methods hand plain values to the functions below."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from bayes_linear.api.base import ModelBase
from bayes_linear.api.estimate import Estimate, estimate
from bayes_linear.api.fit import Fit
from bayes_linear.errors import InputError, warn
from bayes_linear.inference import marginal_likelihood
from bayes_linear.inference.closed_form import closed_form
from bayes_linear.inference.gradient_descent import gradient_descent
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inference.soundness.requirements import vetted
from bayes_linear.inputs.design import gaps, subjects, weighting
from bayes_linear.inputs.design.prepare import more_rows as read_rows
from bayes_linear.inputs.design.prepare import with_times_of
from bayes_linear.model.building.rows import extend
from bayes_linear.model.problem import Problem, is_too_wide
from bayes_linear.model.properties import is_corrected
from bayes_linear.posterior.diagnose.deciding_priors import warn_of_deciding_priors
from bayes_linear.posterior.drawing import posterior_draws
from bayes_linear.posterior.effects.smooths import warn_of_few_knots
from bayes_linear.posterior.validate.criticism import warn_of_misfit
from bayes_linear.runtime.progress import showing
from bayes_linear.runtime.threads import serial_blas

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree


@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelBase):
    """A likelihood, priors and data. Make one with a function such as `linear`.

    A method with a `data` argument needs it only when the model no longer holds its training
    rows: after `load`, or after `update` on a streamed file.
    """

    def to_pymc(self, *, data: Any = None) -> pm.Model:
        """The textbook model, row by row, to edit and sample as any other."""
        from bayes_linear.pymc_model.textbook import Labels, textbook_model

        problem = self._whole("to_pymc()", data)
        rows = problem.require_rows("to_pymc()").load("to_pymc()")
        levels = [self._design.latent[term.part].labels for term in problem.latent]
        labels = Labels(self._design.names, levels)
        return textbook_model(problem, rows if is_too_wide(problem) else rows.dense(), labels)

    @serial_blas()
    def find_map(self, *, data: Any = None) -> Estimate:
        """The mode by `pm.find_MAP`, started three posterior sds from the closed form."""
        from bayes_linear.pymc_model.find_map import find_map

        problem = self._whole("find_map()", data)
        return estimate(self._design, problem, find_map(problem))

    @serial_blas()
    def closed_form(self, method: str = "auto", *, data: Any = None) -> Estimate:
        """The mode by linear algebra or a classical solver, or with `"gradient"` by descent."""
        if method not in ("auto", "gradient"):
            raise InputError(f'method must be "auto" or "gradient", not {method!r}.')
        problem = self._whole("closed_form()", data)
        solve = closed_form if method == "auto" else gradient_descent
        return estimate(self._design, problem, solve(problem))

    def sample(
        self,
        draws: int = 1000,
        *,
        chains: int = 4,
        seed: int | None = None,
        sampler: str = "auto",
        tune: int | None = None,
        target_accept: float | None = None,
        progress: bool | None = None,
        data: Any = None,
    ) -> Fit[Model]:
        """Draw from the posterior, and warn if the draws look unsound.

        `sampler` is `"nuts"`, `"exact"`, `"tall"`, `"collapsed"`, `"hmc"` or `"auto"`; all are
        exact. `tune` and `target_accept`, where they apply, default to what suits the model.
        `progress` left at None shows a bar on long work in a terminal or notebook.
        """
        seed = secrets.randbits(32) if seed is None else seed
        settings = Settings(draws, chains, seed, tune, target_accept)
        with showing(progress), serial_blas():
            model = replace(self, _problem=self._with(data))
            name, drawn = posterior_draws(self._design, model._problem, sampler, settings)
        fit = Fit(model, drawn, name, int(seed))  # type: ignore[arg-type]
        if not fit.diagnostics.ok:
            warn(" ".join([fit.diagnostics.verdict, *fit.diagnostics.problems]))
        warn_of_deciding_priors(fit._fitted())
        warn_of_misfit(fit._fitted())
        warn_of_few_knots(fit._fitted())
        return fit

    def sample_prior(
        self, draws: int = 1000, *, seed: int | None = None, data: Any = None
    ) -> DataTree:
        """ArviZ data with the groups `prior`, `prior_predictive` and `observed_data`."""
        from bayes_linear.posterior.predict.prior import sample_prior

        return sample_prior(self._design, self._with(data), draws, seed)

    @serial_blas()
    def update(self, more_rows: Any, *, data: Any = None) -> Model:
        """The model of the old and new rows together; for an array model, pass `(X, y)`.

        Priors, the centring point, factors' levels and transforms stay as they are, unless a
        default prior has to give way. New levels of a group, and new times of a series, are added.
        A smooth keeps its knots while they serve.
        """
        from bayes_linear.inference.mixed.knots import with_knots_over

        if self._design.spec.missing == "impute":
            raise InputError('With missing="impute", build the model again from all the rows.')
        design, rows = read_rows(self._design, more_rows)
        weighting.require_counts(design, rows, self._problem.moments.weight)
        design = with_times_of(design, rows)
        problem = extend(self._with(data), design, rows)
        if problem.rows is not None:
            subjects.require_sound(design, problem.rows)
        problem = vetted(problem, design.crossed)
        return Model(*with_knots_over(design, problem, rows))

    def log_marginal_likelihood(self) -> float:
        """log p(y), exactly, for Gaussian noise with normal priors and σ known or proper."""
        return marginal_likelihood.log_marginal_likelihood(self._believed("A marginal likelihood"))

    def choose_ridge(self) -> marginal_likelihood.RidgeChoice:
        """The ridge penalty on all slopes that maximises the marginal likelihood.

        The model's own priors play no part: the intercept is flat, and σ is maximised over
        unless it is known. One penalty for all slopes presumes columns on a common scale.
        """
        return marginal_likelihood.choose_ridge(self._believed("A marginal likelihood"))

    def _whole(self, purpose: str, data: Any) -> Problem:
        """The problem, for a `purpose` that needs a value in every cell."""
        if gaps.incomplete(self._design):
            raise InputError(
                f"{purpose} needs complete rows. Sample, and build a model of one of the tables "
                "that fit.imputations() gives."
            )
        return self._with(data)

    def _believed(self, purpose: str) -> Problem:
        if is_corrected(self._design, self._problem.family):
            raise InputError(f"{purpose} means nothing with a survey, cluster= or quantile=.")
        return self._whole(purpose, None)
