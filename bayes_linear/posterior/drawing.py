"""A model's draws: by its sampler, with any gaps imputed and any correction of their spread."""

from dataclasses import replace

from bayes_linear.errors import InputError
from bayes_linear.inference.draws import Draws, Imputed
from bayes_linear.inference.samplers.collector import require_room
from bayes_linear.inference.samplers.imputation import run as imputation
from bayes_linear.inference.samplers.imputation.table import for_predictions
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inference.soundness.requirements import require_posterior
from bayes_linear.inputs.design import gaps
from bayes_linear.inputs.design.design import Design
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_corrected
from bayes_linear.posterior import sampling, sandwich
from bayes_linear.posterior.diagnose.missed_modes import with_missed_modes
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import generator


def posterior_draws(
    design: Design, problem: Problem, sampler: str, settings: Settings
) -> tuple[str, Draws]:
    """The name of the sampler that ran, and the draws."""
    if gaps.incomplete(design):
        return "hmc", _with_gaps(design, problem, sampler, settings)
    name, draws = sampling.run(problem, sampler, settings)
    draws = with_missed_modes(design, problem, draws)
    if is_corrected(design, problem.family):
        draws = sandwich.corrected(FittedModel(design, problem, draws), generator(settings.seed))
    if gaps.predictors(design):  # The training rows have no gap, but a new row may.
        regressions = for_predictions(design, problem.require_rows("Sampling"), [{}])
        draws = replace(draws, imputed=Imputed(regressions=regressions))
    return name, draws


def _with_gaps(design: Design, problem: Problem, sampler: str, settings: Settings) -> Draws:
    if sampler not in ("auto", "hmc"):
        raise InputError(f'Only "hmc" imputes missing values, not {sampler!r}. Use sampler="auto".')
    require_posterior(problem)
    require_room(problem, settings, "hmc")
    draws = imputation.sample(design, problem, settings)
    assert draws.checked is not None
    reference = imputation.on_table(design, problem, draws.imputed.table(0))
    return replace(draws, doubts=with_missed_modes(design, reference, draws.checked).doubts)
