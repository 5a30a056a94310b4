"""The immutable model, whose methods hand plain values to the functions below."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from bayes_linear.api.base import ModelBase
from bayes_linear.api.estimate import Estimate, estimate
from bayes_linear.api.fit import Fit
from bayes_linear.api.passages import ASKING, SAMPLING
from bayes_linear.docstrings import help_from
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


@help_from(ASKING | SAMPLING)
@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelBase):
    """A likelihood, priors and data. Make one with a function such as `bl.linear`.

    `sample()` fits it. Printing it shows its priors. A model never changes.

    Example:
        $linear_model
        >>> model.terms, model.rows
        (('Intercept', 'bmi', 'bp'), 442)
    """

    def to_pymc(self, *, data: Any = None) -> pm.Model:
        """The same model as a plain `pm.Model`, to add to and to sample with PyMC.

        Args:
            $data

        Example:
            $linear_model
            >>> [variable.name for variable in model.to_pymc().free_RVs]
            ['sigma', 'centred_intercept', 'slopes']
        """
        from bayes_linear.pymc_model.textbook import Labels, textbook_model

        problem = self._whole("to_pymc()", data)
        rows = problem.require_rows("to_pymc()").load("to_pymc()")
        levels = [self._design.latent[term.part].labels for term in problem.latent]
        labels = Labels(self._design.names, levels)
        return textbook_model(problem, rows if is_too_wide(problem) else rows.dense(), labels)

    @serial_blas()
    def find_map(self, *, data: Any = None) -> Estimate:
        """The posterior mode by PyMC's `find_MAP`, as a second opinion on `closed_form`.

        The search starts three posterior sds away from the closed form's answer.

        Args:
            $data

        Example:
            $linear_model
            >>> model.find_map().coef.round(2)
            term
            Intercept   -203.57
            bmi            8.52
            bp             1.38
            Name: coef, dtype: float64
        """
        from bayes_linear.pymc_model.find_map import find_map

        problem = self._whole("find_map()", data)
        return estimate(self._design, problem, find_map(problem))

    @serial_blas()
    def closed_form(self, method: str = "auto", *, data: Any = None) -> Estimate:
        """The posterior mode, with no sampling and no intervals.

        Under flat priors, a linear model's coefficients are those of least squares.

        Args:
            method: `"auto"` for linear algebra or a classical solver, or `"gradient"` for gradient
                descent.
            $data

        Example:
            $linear_model
            >>> model.closed_form().coef.round(2)
            term
            Intercept   -203.57
            bmi            8.52
            bp             1.38
            Name: coef, dtype: float64
        """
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
        """Fit the model by drawing from its posterior. It warns if the draws look unsound.

        Args:
            $draws $chains
            seed: A whole number that makes the fit repeatable. Without it one is picked, and
                kept as `fit.seed`.
            sampler: `"auto"` picks one that suits the model. `"nuts"` and `"hmc"` serve nearly
                all, and only `"nuts"` waits to compile. `"exact"` is for Gaussian noise with
                normal or flat priors, and `"collapsed"` for the same with groups. `"tall"` is for
                other likelihoods on many rows. All draw from the same posterior.
            $tune $target_accept
            progress: Whether to show a bar. By default long work has one, in a terminal or
                a notebook.
            $data

        Example:
            $linear_model
            >>> fit = model.sample(seed=1)
            >>> fit.diagnostics.ok
            True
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
        """Simulate parameters and responses from the priors alone, to see if they are plausible.

        It gives ArviZ data with the groups `prior`, `prior_predictive` and `observed_data`, for at
        most 2,000 rows. No prior may be flat.

        Args:
            draws: How many data sets to simulate.
            $seed $data

        Example:
            $linear_model
            >>> model.sample_prior(200, seed=1)["prior"]["beta"].shape
            (1, 200, 3)
        """
        from bayes_linear.posterior.predict.prior import sample_prior

        return sample_prior(self._design, self._with(data), draws, seed)

    @serial_blas()
    def update(self, more_rows: Any, *, data: Any = None) -> Model:
        """A new model of the old rows and some more. Sample it to get the updated fit.

        Priors, factors' levels and transforms stay as they are, unless a default prior proves too
        narrow. New levels of a group, and new times of a series, are added. A smooth keeps its
        knots while they serve. A model with `missing="impute"` cannot be updated.

        Args:
            more_rows: A table with the same columns, or `(X, y)` for a model of arrays.
            $data

        Example:
            >>> diabetes = bl.datasets.load("diabetes")
            >>> model = bl.linear("target ~ bmi + bp", diabetes[:400])
            >>> model.update(diabetes[400:]).rows
            442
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
        """The exact log probability of the data under the model, as a Bayes factor needs.

        It is for Gaussian noise and normal priors, with no groups and no flat prior on σ. It
        depends strongly on how wide the priors are, which `bl.compare` does not.

        Example:
            $linear_model
            >>> round(model.log_marginal_likelihood(), 1)
            -2451.8
        """
        return marginal_likelihood.log_marginal_likelihood(self._believed("A marginal likelihood"))

    def choose_ridge(self) -> marginal_likelihood.RidgeChoice:
        """The ridge penalty that the data favour, by the marginal likelihood, for Gaussian noise.

        The result has the `penalty`, the normal `prior` on all slopes that it stands for, and
        `sigma`. The model's own priors play no part: the intercept is flat, and σ is estimated
        unless it is known. Put the columns on a common scale first.

        Example:
            >>> diabetes = bl.datasets.load("diabetes")
            >>> choice = bl.linear("target ~ scale(bmi) + scale(bp)", diabetes).choose_ridge()
            >>> round(choice.penalty, 1)
            4.1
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
