"""The draws of a model, and everything that follows from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayes_linear.api.base import ModelBase
from bayes_linear.check import crosscheck
from bayes_linear.display import Displayed, Panel, WholeFrame
from bayes_linear.errors import InputError
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.imputation.run import on_table
from bayes_linear.inputs.design.latent.choices import Groups
from bayes_linear.model.problem import scale_names
from bayes_linear.posterior import imputed
from bayes_linear.posterior.diagnose import sensitivity
from bayes_linear.posterior.diagnose.deciding_priors import decided_by_priors
from bayes_linear.posterior.diagnose.diagnostics import Diagnostics, diagnose_all
from bayes_linear.posterior.effects import coefficients, effects, hypotheses
from bayes_linear.posterior.effects.estimands import Estimand
from bayes_linear.posterior.effects.groups import group_effects
from bayes_linear.posterior.effects.smooths import smooths
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import describe, tails
from bayes_linear.posterior.predict import arviz_data, prediction, simulation
from bayes_linear.posterior.predict.residuals import with_residuals
from bayes_linear.posterior.validate import criticism, kfold, loo, loo_groups, r_squared, scores
from bayes_linear.report import assumptions
from bayes_linear.report.describe import title
from bayes_linear.runtime.threads import serial_blas

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from os import PathLike

    from arviz_stats import ELPDData
    from matplotlib.figure import Figure
    from xarray import DataArray, DataTree


class _ArvizData:
    """A field that is given draws, and makes ArviZ data of them only once that is asked for."""

    def __set__(self, fit: Fit, value: Draws | DataTree) -> None:
        vars(fit)["_held"] = value

    def __get__(self, fit: Fit | None, owner: type) -> Any:
        if fit is None:
            return self
        if isinstance(held := vars(fit)["_held"], Draws):
            problem, design = fit.model._problem, fit.model._design
            encoders = [design.latent[term.part] for term in problem.latent]
            vars(fit)["_held"] = held.to_idata(problem.names, {"sampler": fit.sampler}, encoders)
        return vars(fit)["_held"]


@dataclass(frozen=True, eq=False, repr=False)
class Fit[M: ModelBase](Displayed):
    """A model with draws from its posterior. `idata` holds them as plain ArviZ data.

    A method whose `data` is optional works on the training rows, and needs them passed only when
    the fit no longer holds them, as after `load`. `offset`, `exposure` and `trials` are needed
    only if the model's came as arrays.
    """

    model: M
    idata: DataTree
    sampler: str
    seed: int

    def __post_init__(self) -> None:
        if isinstance(vars(self)["_held"], Draws):  # new, so the rows are at hand
            vars(self)["_held"] = with_residuals(self._fitted())

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns that a prediction reads."""
        return (*self.model._design.variables, *self.model._design.spec.terms.ids)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return diagnose_all(self.model._problem, self._draws())

    def summary(self, interval: float = 0.9) -> pd.DataFrame:
        """A row for each term, then each inferred parameter such as `sigma`; nothing is rounded."""
        names, values = self._draws().parameters(self.model._problem.names)
        table = describe(values.reshape(len(names), -1), pd.Index(names, name="term"), interval)
        return WholeFrame(table.join(self.diagnostics.table, how="right"))

    def group_effects(self, group: str | None = None, interval: float = 0.9) -> pd.DataFrame:
        """How each level of a group departs from the population, on the index (level, term).

        `pooling` is near 1 where an effect rests on the other levels, and near 0 on its own `rows`.
        """
        return group_effects(self._fitted(), group, interval)

    @serial_blas()
    def check(self, *, data: Any = None) -> crosscheck.Check:
        """Hold the closed form and the draws against the plain PyMC model.

        That vouches for the computation, and not for the choice of model: see `predictive_check`.
        """
        fitted = self._fitted(data)
        return crosscheck.check(fitted.problem, fitted.checked.draws, assumptions.of_check(fitted))

    def predict(
        self,
        data: Any,
        interval: float | None = 0.9,
        kind: str = "outcome",
        *,
        offset: Any = None,
        exposure: Any = None,
        groups: Groups = "include",
        scale: str = "model",
        times: Any = None,
    ) -> pd.DataFrame:
        """`mean`, `sd`, `lower` and `upper` for each row, on the input's index.

        `kind="mean"` leaves the noise out. For a logistic model all four describe the event's
        probability, and for several levels each one's, on the index (row, level). `interval=None`
        skips the quantiles, which are the slow part. `scale="original"` answers in the units of a
        transformed response's column.
        `groups` is "include" for a known level's own effects, "new" to draw every level from the
        population, or "exclude" to set the effects to zero; or `{group: choice}`. With `times`, a
        survival model gives the chance of surviving to each, on the index (row, time), or with
        competing causes the chance of each by then. A row that has an entry is known to have
        reached it.
        For a new level, or in original units, the tail can be too heavy for a `mean` and an `sd`.
        They are then NaN. Such a table, and any that has a new level, has a `median` too.
        """
        inputs = {"offset": offset, "exposure": exposure}
        fitted = self._fitted().on_scale(scale).at_horizon(times=times)
        return prediction.predict(
            replace(fitted, from_entry=True), data, inputs, interval, kind, groups
        )

    def classify(
        self, data: Any, threshold: float = 0.5, *, offset: Any = None, groups: Groups = "include"
    ) -> pd.Series:
        """The event's label where its probability is at least `threshold`, else the other.

        Among several levels, it is the most probable.
        """
        return prediction.classify(self._fitted(), data, {"offset": offset}, threshold, groups)

    def predict_draws(
        self,
        data: Any,
        *,
        kind: str = "outcome",
        scale: str = "model",
        seed: int | None = None,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        groups: Groups = "include",
    ) -> DataArray:
        """Simulated responses, with dims (chain, draw, row); 1 is a logistic model's event.

        `kind="mean"` gives draws of their expectation, and `"link"` of the linear predictor.
        """
        inputs = {"offset": offset, "exposure": exposure, "trials": trials}
        fitted = replace(self._fitted().on_scale(scale), from_entry=True)
        return simulation.predict_draws(fitted, data, inputs, kind, seed, groups)

    def predictive_check(self, *, data: Any = None) -> pd.DataFrame:
        """Statistics of the data beside those of data simulated from the fit, with verdicts."""
        return criticism.predictive_check(self._fitted(data))

    def calibration(
        self, bins: int = 10, interval: float = 0.9, *, over: Any = None, data: Any = None
    ) -> pd.DataFrame:
        """The event's predicted and observed rate, in bins of the training rows or those `over`."""
        return scores.calibration(scores.on_other_rows(self._fitted(data), over), bins, interval)

    def score(
        self, rows: Any, interval: float = 0.9, *, scale: str = "model", groups: Groups = "include"
    ) -> pd.Series:
        """How well rows with a known response are predicted; for an array model, pass `(X, y)`.

        It has `elpd`, and `rmse`, `mae` and the `coverage` of the interval, or for labels `brier`,
        `auc` and `error_rate`. A censored response has `elpd` alone.
        """
        if rows is None:
            raise InputError("score() takes the rows to predict, with their response.")
        fitted = self._fitted().of_responses("score()").on_scale(scale)
        return scores.score(scores.on_other_rows(fitted, rows), interval, groups)

    def kfold(
        self,
        k: int = 10,
        seed: int = 0,
        *,
        by: str | None = None,
        joint: bool = False,
        data: Any = None,
    ) -> ELPDData:
        """ArviZ's result of k refits, each without some rows, or `by` some levels of a group.

        Each row is predicted by itself. With `joint`, a level's rows are predicted together, as
        `loo(by=)` predicts them.
        """
        return kfold.kfold(self._fitted(data), k, seed, by, joint)

    def r2(self, interval: float = 0.9, *, data: Any = None) -> pd.Series:
        """Bayesian R²: its `mean`, `sd`, `lower` and `upper`."""
        return r_squared.r2(self._fitted(data).of_responses("r2()"), interval)

    def sensitivity(self, *, data: Any = None) -> pd.DataFrame:
        """How far each parameter moves with the weight of the prior and of the data, in words."""
        return sensitivity.sensitivity(self._fitted(data).checked)

    def loo(self, *, by: str | None = None, data: Any = None) -> ELPDData:
        """ArviZ's leave-one-out result, by row or `by` a group. It warns of influential ones.

        That of rows with weights has the same attributes, but only `bl.compare` can count them.
        A survival model with a `subject` leaves out people, as `kfold` does.
        """
        fitted = self._fitted(data)
        by = by or fitted.design.spec.subject
        return loo.loo(fitted) if by is None else loo_groups.loo_by(fitted, by)

    def loo_predict(self, *, data: Any = None) -> pd.DataFrame:
        """Each training row's `mean` as if it had been left out, `observed` and `pareto_k`."""
        return loo.loo_predict(self._fitted(data))

    def means(
        self,
        variables: Any = None,
        interval: float = 0.9,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        over: Any = None,
        weights: str | None = None,
        scale: str = "model",
        groups: Groups | None = None,
        time: Any = None,
        until: Any = None,
        draws: bool = False,
        data: Any = None,
    ) -> pd.DataFrame | DataArray:
        """The mean prediction with every row set to each combination of the `variables`' values.

        They are a name, a list of names, or `{name: values}`. The rest is as for `effects`.
        """
        tails(interval)
        estimand = Estimand(by, at, over, weights, scale, groups, time, until)
        fitted, answers = estimand.means(self._fitted(data), variables, draws=draws)
        if draws:
            return answers.draws(fitted)
        return WholeFrame(answers.table(fitted, interval))

    def effects(
        self,
        variable: str,
        interval: float = 0.9,
        *,
        values: Sequence[Any] | None = None,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        over: Any = None,
        weights: str | None = None,
        comparison: str = "difference",
        pairs: str = "first",
        rope: tuple[float, float] | None = None,
        scale: str = "model",
        groups: Groups | None = None,
        time: Any = None,
        until: Any = None,
        draws: bool = False,
        data: Any = None,
    ) -> Any:
        """How the expected response changes with a column, averaged over the training rows.

        For a number this is the slope. For labels, booleans and 0/1 columns it is the change from
        the first level to each other one. The table has `mean`, `sd`, `lower`, `upper`, `median`
        and `prob_positive`. The first two are NaN where the posterior's tail is too heavy for them.

        Args:
            values: Values of the column to compare, in place of that.
            by: Columns, within each of whose values the rows are averaged apart.
            at: `{column: value}` to set in every row; a list of values gives an answer for each.
            over: A table to average over, in place of the training rows.
            weights: A column of that table, by which its rows count, as a census's cells do.
            comparison: `"difference"`, `"ratio"` or `"odds_ratio"`, of the averages; or for a
                survival model `"hazard_ratio"`, which for a number is that of one more unit.
            pairs: Each value against the `"first"`, `"consecutive"` ones, or `"all"`.
            rope: A range of effects too small to matter, which adds `prob_in_rope`.
            scale: `"original"` for the units of a transformed response's column.
            groups: `"population"` averages over all the levels that there could be, and is the
                default for each grouping whose levels the call does not name. `"include"` is for
                the levels seen. The rest are as for `predict`.
            time: For a survival model, a time or a list: the response is the chance of reaching it,
                or with competing causes the chance of each by then.
            until: Likewise, for the mean time survived up to it, or lost to each cause.
            draws: Whether to give the draws, (chain, draw, ·), in place of the table.
        """
        tails(interval)
        effects.require_rope(rope)
        estimand = Estimand(by, at, over, weights, scale, groups, time, until)
        fitted, answers = estimand.effects(
            self._fitted(data), variable, values, comparison, pairs, draws=draws
        )
        if draws:
            return answers.draws(fitted)
        return WholeFrame(effects.effects_table(fitted, answers, interval, comparison, rope))

    def imputations(self, count: int = 20, *, data: Any = None) -> list[pd.DataFrame]:
        """So many completed tables, of a model with `missing="impute"`. The fit keeps 100.

        Each has the columns that the model reads, and the rows that have a response.
        """
        return imputed.imputations(self._fitted(data), count)

    def hypothesis(self, statement: str, interval: float = 0.9) -> pd.Series:
        """The `probability` of a statement such as "a + b > 5" about the summary's rows.

        `mean`, `sd`, `lower`, `upper` and `median` describe its left side less its right.
        """
        return hypotheses.hypothesis(self._fitted(), statement, interval)

    def table(self, interval: float = 0.9, exponentiate: bool = False) -> pd.DataFrame:
        """`estimate`, `lower` and `upper` for a paper, with plain labels and reference levels.

        With `exponentiate` they are of exp(β), and the columns' name says if that is a ratio.
        """
        return coefficients.table(self._fitted(), interval, exponentiate)

    def odds_ratios(self, interval: float = 0.9) -> pd.DataFrame:
        """exp(β) for each slope of a logistic model: `median`, `lower`, `upper`."""
        return coefficients.odds_ratios(self._fitted(), interval)

    def prob_positive(self) -> pd.Series:
        """The posterior probability that each coefficient is above zero."""
        return coefficients.prob_positive(self._fitted())

    def plot(self, kind: str = "coefficients", *, data: Any = None, **options: Any) -> Figure:
        """A Matplotlib figure, or that of `ax=`. An unknown `kind` gets a list of the kinds."""
        from bayes_linear.plots.kinds import plot

        return plot(self._fitted(data), kind, **options)

    def report(
        self,
        path: str | PathLike[str],
        *,
        interval: float = 0.9,
        time: float | None = None,
        data: Any = None,
    ) -> None:
        """Write one self-contained HTML page that a colleague can read.

        A survival model's findings are at `time`, which is by default near the middle event.
        """
        from bayes_linear.report.page import write_report

        write_report(path, self._fitted(data), self.sampler, self.seed, interval, time)

    def to_arviz(
        self,
        log_likelihood: bool = True,
        predictive: bool = True,
        *,
        seed: int | None = None,
        data: Any = None,
    ) -> DataTree:
        """ArviZ data for any call of ArviZ, or of PyMC on `model.to_pymc()`.

        The `log_likelihood` and the `predictive` draws each take a number for every row and draw.
        Give PyMC this, and never `idata`, which lacks the model's free variables.
        """
        fitted = self._fitted(data)
        if log_likelihood or predictive:
            fitted.require_likelihood("Unless it is given (False, False), to_arviz()")
        return arviz_data.to_arviz(fitted, self.idata, log_likelihood, predictive, seed)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file, which `load` and plain ArviZ both open."""
        from bayes_linear.storage.netcdf import Saved, write

        model = self.model
        write(path, Saved(model._design, model._problem, self.idata, self.sampler, self.seed))

    def _draws(self) -> Draws:
        if isinstance(held := vars(self)["_held"], Draws):
            return held
        problem = self.model._problem
        shapes = [term.shape for term in problem.latent]
        return Draws.from_idata(self.idata, problem.names, scale_names(problem), shapes)

    def _fitted(self, data: Any = None) -> FittedModel:
        """Rows that have gaps are as the first completed table has them."""
        design, problem, draws = self.model._design, self.model._with(data), self._draws()
        if draws.imputed.count and problem.rows is not None:
            problem = on_table(design, problem, draws.imputed.table(0))
        return FittedModel(design, problem, draws)

    def _panel(self) -> Panel:
        chains, draws = self._draws().beta.shape[:2]
        run = f"{chains} × {draws:,} draws by {self.sampler}, seed {self.seed}; 90% intervals"
        fitted, table = self._fitted(), self.summary()
        lines = (
            run,
            *assumptions.of_fit(fitted),
            self.diagnostics.verdict,
            *self.diagnostics.problems,
            *decided_by_priors(fitted),
            *map(str, smooths(fitted)),
        )
        if fitted.draws.imputed.count:
            shares = imputed.shares_of_variance(fitted)
            table = table.assign(**{"due to missing": shares.map("{:.0%}".format)})
            lines += ("The last column is each share of variance that is due to missing values.",)
        return Panel(title(self.model._design, self.model._problem), lines, table)


Fit.idata = _ArvizData()  # type: ignore[assignment]
