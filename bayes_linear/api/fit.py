"""The draws of a model, and everything that follows from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayes_linear.api.base import ModelBase
from bayes_linear.api.passages import ASKING
from bayes_linear.check import crosscheck
from bayes_linear.display import Displayed, Panel, WholeFrame
from bayes_linear.docstrings import help_from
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


@help_from(ASKING)
@dataclass(frozen=True, eq=False, repr=False)
class Fit[M: ModelBase](Displayed):
    """A fitted model, from `Model.sample`. Print it to see the estimates and the diagnostics.

    Start with `table` for the coefficients, `effects` and `means` for what they imply, `predict`
    for new rows, and `predictive_check` for whether the model suits the data. `report` writes a
    page to share. Intervals are central, and hold 90% unless you say otherwise.

    Attributes:
        model: The model that was sampled.
        idata: The draws, as ArviZ data. The coefficients are `idata["posterior"]["beta"]`.
        sampler: The name of the sampler that ran.
        seed: The seed that repeats the fit.

    Example:
        $linear_fit
        >>> fit.idata["posterior"]["beta"].shape  # chain, draw, term
        (4, 1000, 3)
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
        """Whether the chains converged: `ok`, a `verdict` in words, `problems` and a `table`."""
        return diagnose_all(self.model._problem, self._draws())

    def summary(self, interval: float = 0.9) -> pd.DataFrame:
        """A row for each coefficient, and for each other parameter such as `sigma`.

        `mean`, `sd`, `lower` and `upper` describe the posterior. `mcse_mean` is about how far
        another seed would move the mean. `ess_bulk` and `ess_tail` should be 400 or more, and
        `r_hat` at most 1.01.

        Args:
            $interval

        Example:
            $linear_fit
            >>> fit.summary(interval=0.95)[["mean", "sd", "lower", "upper"]].round(1)
                        mean    sd  lower  upper
            term
            Intercept -203.4  22.2 -247.2 -160.8
            bmi          8.5   0.7    7.1    9.9
            bp           1.4   0.2    0.9    1.8
            sigma       60.2   2.0   56.3   64.3
        """
        names, values = self._draws().parameters(self.model._problem.names)
        table = describe(values.reshape(len(names), -1), pd.Index(names, name="term"), interval)
        return WholeFrame(table.join(self.diagnostics.table, how="right"))

    def group_effects(self, group: str | None = None, interval: float = 0.9) -> pd.DataFrame:
        """How each level of a group departs from the population, like lme4's `ranef`.

        The index is (level, term). Beside `mean`, `sd`, `lower` and `upper` are the level's `rows`
        and its `pooling`. That is near 0 where an effect rests on the level's own rows, and near 1
        where it rests on the other levels.

        Args:
            $group $interval

        Example:
            $grouped_model
            >>> model.sample(seed=1).group_effects()[["mean", "sd", "pooling"]].head(2).round(1)
                             mean    sd  pooling
            level term
            308   Intercept  40.7  13.3      0.1
            309   Intercept -78.0  13.2      0.1
        """
        return group_effects(self._fitted(), group, interval)

    @serial_blas()
    def check(self, *, data: Any = None) -> crosscheck.Check:
        """Test the computation, by holding the mode and the draws against the plain PyMC model.

        The result has `ok`, `complete`, a `verdict` in words and a `table`. It says nothing of
        whether the model suits the data: for that, use `predictive_check`.

        Args:
            $data

        Example:
            $linear_fit
            >>> fit.check().ok
            True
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
        """Predict each row, with `mean`, `sd`, `lower` and `upper` on the input's index.

        For a logistic model they describe the event's probability. For several levels they describe
        each one's, on the index (row, level).

        A new level of a group is drawn from the population. There, or in original units, the tail
        can be too heavy for a `mean` and an `sd`, which are then NaN. A table with a new level or
        such a NaN has a `median` too.

        Args:
            $new_data
            interval: The probability that lies between `lower` and `upper`. None leaves them out,
                which is faster.
            kind: `"outcome"` is for a new response, noise included, like `lm`'s prediction
                interval. `"mean"` is for its expectation, like `lm`'s confidence interval.
            $offset $exposure $groups $scale $times

        Example:
            $linear_fit
            >>> fit.predict({"bmi": [28, 36], "bp": [100, 100]}).round()
                mean    sd  lower  upper
            0  173.0  60.0   74.0  273.0
            1  241.0  61.0  143.0  340.0
        """
        inputs = {"offset": offset, "exposure": exposure}
        fitted = self._fitted().on_scale(scale).at_horizon(times=times)
        return prediction.predict(
            replace(fitted, from_entry=True), data, inputs, interval, kind, groups
        )

    def classify(
        self, data: Any, threshold: float = 0.5, *, offset: Any = None, groups: Groups = "include"
    ) -> pd.Series:
        """Predict each row's label. Among more than two levels, it is the most probable.

        Args:
            $new_data
            threshold: With two labels, a row gets the event if its probability is at least this.
            $offset $groups

        Example:
            $logistic_fit
            >>> fit.classify({"arsenic": [0.5, 3.0], "assoc": [1, 1]}).tolist()
            [0, 1]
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
        """Simulate each row's response once for each draw, as an xarray (chain, draw, row).

        Use it for a question that `predict` does not answer. A logistic model's event is 1.

        Args:
            $new_data
            kind: `"outcome"` for responses, `"mean"` for their expectation, or `"link"` for the
                linear predictor. For a nonlinear curve, `"link"` gives its parameters.
            $scale $seed $offset $exposure
            trials: The new rows' trials. Pass them only if the model's came as an array.
            $groups

        Example:
            $linear_fit
            >>> draws = fit.predict_draws({"bmi": [32], "bp": [100]}, seed=1)
            >>> round(float((draws > 200).mean()), 1)  # the chance of a response above 200
            0.6
        """
        inputs = {"offset": offset, "exposure": exposure, "trials": trials}
        fitted = replace(self._fitted().on_scale(scale), from_entry=True)
        return simulation.predict_draws(fitted, data, inputs, kind, seed, groups)

    def predictive_check(self, *, data: Any = None) -> pd.DataFrame:
        """Test whether the model suits the data, by simulating data sets from the fit.

        Each row is a statistic, such as the residuals' skewness. It has the `observed` value, and
        the simulations' `lower` and `upper`. Where they disagree, `verdict` says what to try.

        Args:
            $data

        Example:
            $linear_fit
            >>> verdicts = fit.predictive_check()["verdict"]
        """
        return criticism.predictive_check(self._fitted(data))

    def calibration(
        self, bins: int = 10, interval: float = 0.9, *, over: Any = None, data: Any = None
    ) -> pd.DataFrame:
        """For a model of labels, compare predicted probabilities with how often the event came.

        The rows are sorted into bins by their prediction. `lower` and `upper` are for a bin's true
        rate, and should usually hold `predicted`.

        Args:
            bins: How many bins, of about equal size.
            $interval
            over: Other rows to judge by, with their response. The training rows flatter a model.
            $data

        Example:
            $logistic_fit
            >>> fit.calibration(bins=3).round(2)
                   rows  predicted  observed  lower  upper
            bin
            1    1018.0       0.49      0.47   0.44   0.49
            2    1001.0       0.55      0.57   0.55   0.60
            3    1001.0       0.69      0.69   0.66   0.71
        """
        return scores.calibration(scores.on_other_rows(self._fitted(data), over), bins, interval)

    def score(
        self, rows: Any, interval: float = 0.9, *, scale: str = "model", groups: Groups = "include"
    ) -> pd.Series:
        """Measure how well the fit predicts rows whose response is known.

        `elpd` is the sum of their log predictive densities, and higher is better. Numbers and
        counts also get `rmse`, `mae` and `coverage`. Labels get `brier`, `auc` and `error_rate`.
        A censored response has `elpd` alone.

        Args:
            rows: A table with the predictors and the response, or `(X, y)` for a model of arrays.
            interval: The probability of the prediction intervals whose `coverage` is counted.
            $scale $groups

        Example:
            >>> diabetes = bl.datasets.load("diabetes")
            >>> fit = bl.linear("target ~ bmi + bp", diabetes[:300]).sample(seed=1)
            >>> fit.score(diabetes[300:]).round(2)
            elpd       -778.00
            rmse         57.69
            mae          46.54
            coverage      0.92
            Name: score, dtype: float64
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
        """Cross-validate by refitting `k` times. Use it where `loo` warns that it is unreliable.

        The result is ArviZ's, with the score `elpd` and its standard error `se`.

        Args:
            k: The number of folds.
            seed: A whole number that decides the folds.
            by: A group, such as `"g"` for `(1 | g)`. Each of its levels then stays in one fold.
            joint: With `by`, whether a level's rows are predicted together, as by `loo(by=)`.
                Otherwise each is predicted by itself.
            $data

        Example:
            $linear_fit
            >>> print(f"{fit.kfold(k=5).elpd:.1f}")
            -2439.4
        """
        return kfold.kfold(self._fitted(data), k, seed, by, joint)

    def r2(self, interval: float = 0.9, *, data: Any = None) -> pd.Series:
        """Bayesian R², the share of variance explained: its `mean`, `sd`, `lower` and `upper`.

        Args:
            $interval $data

        Example:
            $linear_fit
            >>> fit.r2().round(2)
            mean     0.39
            sd       0.03
            lower    0.34
            upper    0.45
            Name: r2, dtype: float64
        """
        return r_squared.r2(self._fitted(data).of_responses("r2()"), interval)

    def sensitivity(self, *, data: Any = None) -> pd.DataFrame:
        """Test whether the priors drive the results, with a row and a verdict for each parameter.

        `prior` and `likelihood` say how far the posterior moves when each is given a little more
        weight. A `prior` of 0.05 or more is worth a look.

        Args:
            $data

        Example:
            $linear_fit
            >>> bool((fit.sensitivity()["prior"] < 0.05).all())
            True
        """
        return sensitivity.sensitivity(self._fitted(data).checked)

    def loo(self, *, by: str | None = None, data: Any = None) -> ELPDData:
        """Estimate how well each row would be predicted if it were left out, with no refits.

        The result is ArviZ's, with the score `elpd` and its standard error `se`. It warns of rows
        that make it unreliable. To rank fits, use `bl.compare`: ArviZ's own cannot count weights.
        It is refused with a survey, `cluster=`, `quantile=` or imputed values.

        Args:
            by: A group, such as `"g"` for `(1 | g)`, whose levels are left out whole. A survival
                model with a `subject` leaves out people by default.
            $data

        Example:
            $linear_fit
            >>> print(f"{fit.loo().elpd:.1f}")
            -2439.5
        """
        fitted = self._fitted(data)
        by = by or fitted.design.spec.subject
        return loo.loo(fitted) if by is None else loo_groups.loo_by(fitted, by)

    def loo_predict(self, *, data: Any = None) -> pd.DataFrame:
        """Predict each training row as if it had been left out.

        The table has that `mean`, the `observed` response, and `pareto_k`. A row's `mean` is
        unreliable if its `pareto_k` is above 0.7.

        Args:
            $data

        Example:
            $linear_fit
            >>> fit.loo_predict()[["mean", "observed"]].head(2).round()
                mean  observed
            0  210.0     151.0
            1  101.0      75.0
        """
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
        """The average prediction if every row had a given value of some columns: adjusted means.

        The other predictors keep each row's own values. For the differences, use `effects`.

        Args:
            variables: A column, a list of them, or `{column: values}`. Each combination of values
                gets an answer. A number with over 12 values needs them listed. With None, the
                rows are averaged as they are.
            $interval $by $at $over $weights $scale $averaged_groups $time $until $as_draws $data

        Example:
            $logistic_fit
            >>> fit.means({"arsenic": [1, 3]}).round(2)
                     mean    sd  lower  upper  median
            arsenic
            1        0.52  0.01   0.50   0.54    0.52
            3        0.70  0.01   0.67   0.72    0.70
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
            variable: The column's name.
            $interval
            values: Values of the column to compare, such as `[30, 60]`.
            $by $at $over $weights
            comparison: `"difference"`, `"ratio"` or `"odds_ratio"`, of the averages. A survival
                model also has `"hazard_ratio"`, which for a number is that of one more unit.
            pairs: Which values to compare: each with the `"first"`, `"consecutive"` ones, or
                `"all"`.
            rope: A range `(low, high)` of effects too small to matter. It adds `prob_in_rope`.
            $scale $averaged_groups $time $until $as_draws $data

        Example:
            $logistic_fit
            >>> fit.effects("arsenic", values=[1, 3]).round(2)  # the change in probability
                             mean    sd  lower  upper  median  prob_positive
            effect
            arsenic: 3 vs 1  0.18  0.02   0.15   0.21    0.18            1.0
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
        """A list of tables with the missing values filled in, for a model with `missing="impute"`.

        Each has the columns that the model reads, and the rows that have a response.

        Args:
            count: How many tables. The fit keeps at most 100.
            $data

        Example:
            >>> plant = bl.datasets.load("stackloss").astype(float)
            >>> plant.loc[[4, 9], "water_temp"] = None
            >>> fit = bl.linear("stack_loss ~ water_temp", plant, missing="impute").sample(seed=1)
            >>> [int(table["water_temp"].count()) for table in fit.imputations(3)]
            [21, 21, 21]
        """
        return imputed.imputations(self._fitted(data), count)

    def hypothesis(self, statement: str, interval: float = 0.9) -> pd.Series:
        """The `probability` that a statement about the parameters is true.

        `mean`, `sd`, `lower`, `upper` and `median` describe its left side less its right. Plain
        arithmetic, such as `"a / b"`, gets those figures and no probability.

        Args:
            statement: Such as `"a + b > 5"`, with the names of the summary's rows or the table's.
            $interval

        Example:
            $linear_fit
            >>> fit.hypothesis("bmi > 5 * bp")[["mean", "sd", "probability"]].round(1)
            mean           1.6
            sd             1.5
            probability    0.8
            Name: bmi > 5 * bp, dtype: float64
        """
        return hypotheses.hypothesis(self._fitted(), statement, interval)

    def table(self, interval: float = 0.9, exponentiate: bool = False) -> pd.DataFrame:
        """The coefficients for a paper: `estimate`, `lower` and `upper`, under plain labels.

        A factor's reference level has a row too. The estimate is the posterior mean.

        Args:
            $interval
            exponentiate: Whether to give exp(β), such as odds, rate or hazard ratios. The
                estimate is then the median.

        Example:
            $linear_fit
            >>> fit.table(interval=0.95).round(1)
                       estimate  lower  upper
            term
            Intercept    -203.4 -247.2 -160.8
            bmi             8.5    7.1    9.9
            bp              1.4    0.9    1.8
            sigma          60.2   56.3   64.3
        """
        return coefficients.table(self._fitted(), interval, exponentiate)

    def odds_ratios(self, interval: float = 0.9) -> pd.DataFrame:
        """Each slope's odds ratio, under a logit link: its `median`, `lower` and `upper`.

        Args:
            $interval

        Example:
            $logistic_fit
            >>> fit.odds_ratios().round(2)
                     median  lower  upper
            term
            arsenic    1.46   1.37   1.56
            assoc      0.88   0.78   0.99
        """
        return coefficients.odds_ratios(self._fitted(), interval)

    def prob_positive(self) -> pd.Series:
        """The posterior probability that each coefficient is above zero.

        Example:
            $logistic_fit
            >>> fit.prob_positive().round(2)
            term
            Intercept    0.00
            arsenic      1.00
            assoc        0.04
            Name: prob_positive, dtype: float64
        """
        return coefficients.prob_positive(self._fitted())

    def plot(self, kind: str = "coefficients", *, data: Any = None, **options: Any) -> Figure:
        """Draw a Matplotlib figure. End a notebook's cell with it, or call its `savefig`.

        The kinds, with their main options:

            What was found
            "coefficients"      The slopes: `terms`, `standardise`, `exponentiate`
            "means", "effects"  Those methods' tables, with their arguments
            "curve"             The response along one predictor: `variable`, `by`, `scale`
            "smooths"           What each smooth or series adds
            "forecast"          The history, then the forecast for the rows in `over`
            "survival"          The share surviving, over Kaplan-Meier: `by`
            "hazard_ratio"      A hazard ratio as time passes: `variable`
            "forest"            A meta-analysis: `exponentiate`
            "caterpillar"       Each level's effects: `group`
            "shrinkage"         How far pooling moves each level: `group`

            Whether the model suits the data
            "residuals"         Against the fitted values, or a `variable`
            "qq"                The residuals' quantiles
            "predictive"        The response beside data simulated from the fit
            "prior_predictive"  The same, from the priors alone
            "prior_posterior"   Each prior over its posterior: `terms`
            "rootogram"         How often each count occurs, beside simulations
            "calibration"       How often the event comes, by its probability: `over`
            "roc"               True against false positives: `over`
            "pareto_k"          Each row's influence
            "imputations"       Imputed values beside those seen: `variable`

            Whether the sampler worked
            "trace", "rank"     Each chain's draws in order, or their ranks: `terms`
            "pairs"             The parameters against each other: `terms`
            "energy"            The energies of `"nuts"` or `"hmc"`
            "crosscheck"        The draws beside the modes and any exact density: `terms`

        Args:
            kind: One of those above.
            $data
            **options: The kind's own. Most that show a result take `interval`, and a plot of one
                panel draws on `ax`. An unknown option gets a list of the known ones.

        Example:
            $linear_fit
            >>> fit.plot("curve", variable="bmi").savefig("curve.png")
        """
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
        """Write one HTML page with the findings, figures and checks, which a colleague can read.

        It needs no other file. It shows single rows of the data in its figures.

        Args:
            path: The file to write.
            interval: The probability that each interval holds.
            time: For a survival model, the time that the findings are about. By default it is near
                the middle event.
            $data

        Example:
            $linear_fit
            >>> fit.report("report.html")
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
        """Complete ArviZ data, for any function of ArviZ, or of PyMC on `model.to_pymc()`.

        Give PyMC this, and never `idata`, which lacks the model's free variables. With a survey,
        `cluster=`, `quantile=` or imputed values, the first two arguments must be False.

        Args:
            log_likelihood: Whether to include it. It takes a number for every row and draw.
            predictive: Whether to include simulated responses, which take as many.
            $seed $data

        Example:
            $linear_fit
            >>> fit.to_arviz(seed=1)["log_likelihood"]["y"].shape  # chain, draw, row
            (4, 1000, 442)
        """
        fitted = self._fitted(data)
        if log_likelihood or predictive:
            fitted.require_likelihood("Unless it is given (False, False), to_arviz()")
        return arviz_data.to_arviz(fitted, self.idata, log_likelihood, predictive, seed)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to one netCDF file, which `bl.load` and plain ArviZ both open.

        The file holds the draws and the model, and not the training rows.

        Args:
            path: The file to write. One that is there already is replaced.

        Example:
            $linear_fit
            >>> fit.save("fit.nc")
            >>> again = bl.load("fit.nc")
        """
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
