"""From a design, its rows and the user's arguments to a `Problem`.

One pass summarises the rows. Each formula then gets its terms, with the priors that the user
stated and defaults for the rest, and its centring. A model has one formula, and may have a side
formula too, such as that of log σ. The main one is called "" wherever they are told apart by name.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Protocol, runtime_checkable

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.inputs.design.rows import Rows
from bayes_linear.inputs.formula.degrees import products
from bayes_linear.model.building.defaults import Defaults, with_default_priors
from bayes_linear.model.building.latent import latent_terms
from bayes_linear.model.building.products import Residuals
from bayes_linear.model.building.stated import terms_of
from bayes_linear.model.centring import Centring
from bayes_linear.model.families.base import Family, ResponseSummary
from bayes_linear.model.priors import Normal
from bayes_linear.model.problem import Problem, narrowed
from bayes_linear.model.properties import has_kinked_likelihood
from bayes_linear.model.summaries import qr
from bayes_linear.model.summaries.moments import Response
from bayes_linear.model.summaries.summary import Summary, summarise
from bayes_linear.model.terms.base import JointTerm, Term
from bayes_linear.model.terms.basis import BasisTerm
from bayes_linear.model.terms.predictors import (
    HasBaseline,
    Predictor,
    baseline_priors,
    predictors_of,
)

# Columns of a sparse X, beyond which the solvers use only products with it. It is a rule of thumb:
# a d × d factor costs d³, and in return gives the posterior's whole shape.
_WIDE = 1000
_UNLEARNT = Normal(0, 1)  # the prior of a baseline's penalised coefficients, until one is learnt


@runtime_checkable
class VetsResponse(Protocol):
    """A family for which some responses are of no use, though each row is valid."""

    def vet(self, response: ResponseSummary) -> None:
        """Refuse rows that cannot be fitted, and warn of those that mislead."""


def build(
    design: Design,
    rows: Rows,
    family: Family,
    *,
    prior: object,
    intercept: object,
    center: bool,
    group_sd: object = None,
    side_prior: object = None,
) -> Problem:
    """`side_prior` is for the coefficients of a side formula, its intercept among them."""
    _require_output_for_offset(design, family)
    family = with_learnt_baseline(family, design, rows)
    predictors, names = predictors_of(design, family)
    summary = summarise(rows, family, (*design.names, design.response))
    if isinstance(family, VetsResponse):
        family.vet(Response(summary.moments, name=design.response))

    defaults = _defaults_by_formula(design, rows, family, summary, center)
    terms: list[Term] = []
    mixings: dict[str, Array | None] = {}
    for side, of_formula in defaults.items():
        stated = (
            (_side_priors(family, side, prior, side_prior), None) if side else (prior, intercept)
        )
        added = [
            term
            for predictor in predictors
            if predictor.output.side == side
            for term in terms_of(of_formula, predictor, *stated)
        ]
        mixings[side] = _mixing(of_formula, added) if added else None
        terms += added

    family = with_default_priors(family, defaults[""].response)
    of_formulas = [each for term in terms for each in term.independent_priors]
    of_baseline = [_UNLEARNT if isinstance(x, str) else x for x in baseline_priors(family).values()]
    terms += BasisTerm.last(family, of_formulas + of_baseline)
    centre = _centre(defaults, predictors, rows.d)
    problem = Problem(
        names=names,
        family=family,
        terms=tuple(terms),
        centring=Centring(predictors, centre, _together(design, mixings, rows.d), len(of_baseline)),
        moments=summary.moments,
        triangle=summary.triangle,
        rows=rows,
        latent=latent_terms(defaults, family, rows, group_sd),
    )
    if design.spec.sparse and problem.triangle is None and problem.d > _WIDE:
        return _wide_if_possible(problem)
    return problem


def _require_output_for_offset(design: Design, family: Family) -> None:
    """An offset is added to the first output, which must not be merely one level's of several."""
    first = family.outputs[0]
    if design.spec.terms.offsets and (first.prefix or not first.slopes):
        raise InputError(f"A {family.title} model takes no offset, since no level's η leads.")


def with_learnt_baseline(family: Family, design: Design, rows: Rows) -> Family:
    """The family once any baseline of its own has placed its knots among these rows."""
    return family.learn(design, rows) if isinstance(family, HasBaseline) else family


def _defaults_by_formula(
    design: Design, rows: Rows, family: Family, summary: Summary, center: bool
) -> dict[str, Defaults]:
    @cache
    def triangle() -> Array:
        """With every observation counted alike. Only products and powers need this second pass."""
        if summary.triangle is None or design.spec.errors:
            return reduce_rows(rows, qr.of_observations, qr.merge)
        return summary.triangle

    return {
        side: Defaults(
            design=design,
            family=family,
            moments=summary.moments.of_columns(columns),
            centred=center,
            measure=partial(_residuals, design, side, summary, triangle),
            side=side,
        )
        for side, (_, columns) in design.formulas.items()
    }


def _residuals(
    design: Design, side: str, summary: Summary, triangle: Callable[[], Array]
) -> Residuals:
    layout, columns = design.formulas[side]
    by_column = products(layout)
    R = qr.triangle(triangle()[:, columns]) if by_column else None
    return Residuals.of(by_column, R, summary.moments.of_columns(columns), layout.has_intercept)


def _side_priors(family: Family, side: str, prior: object, side_prior: object) -> object:
    """Its own argument, or else those keys of `prior` that name its coefficients."""
    has_argument = side_prior is not None and side not in family.support.parameters
    if not has_argument and isinstance(prior, Mapping):
        return {key: each for key, each in prior.items() if str(key).startswith(f"{side}: ")}
    return side_prior


def _centre(
    defaults: Mapping[str, Defaults], predictors: tuple[Predictor, ...], width: int
) -> Array:
    """By design column: the mean, for the slopes of each centred formula.

    An intercept or a cutpoint must take up the shift. Without one it would change the model.
    """
    centre = np.zeros(width)
    for side, formula in defaults.items():
        if formula.centred and any(p.intercept for p in predictors if p.output.side == side):
            centre[formula.columns][1:] = formula.moments.mean[1:-1]
    return centre


def _mixing(formula: Defaults, terms: list[Term]) -> Array | None:
    """One formula's mixing, which moves only coefficients whose priors are scaled to the data."""
    scaled = np.ones(formula.columns.stop, bool)
    for term in terms:
        if not isinstance(term, JointTerm):  # whose prior is always scaled to the data
            scaled[term.columns] &= term.by_default
    scaled = scaled[formula.columns]
    of_slopes = scaled[1:] if formula.layout.has_intercept else scaled
    return formula.residuals.mixing(scaled) if of_slopes.any() else None


def _together(design: Design, mixings: Mapping[str, Array | None], width: int) -> Array | None:
    """The formulas' mixings as one block-diagonal matrix, or None if none has any."""
    if all(mixing is None for mixing in mixings.values()):
        return None
    whole = np.eye(width)
    for side, (_, columns) in design.formulas.items():
        if mixings[side] is not None:
            whole[columns, columns] = mixings[side]
    return whole


def _wide_if_possible(problem: Problem) -> Problem:
    need = _what_needs_factors(problem)
    return narrowed(problem, need) if need else replace(problem, wide=True)


def _what_needs_factors(problem: Problem) -> str | None:
    """What cannot do without a d × d matrix, as the subject of a sentence."""
    if problem.joint:
        return problem.joint.word.capitalize()
    if problem.coefficients.baseline:
        return f"A {problem.family.title} model"
    if problem.priors.bounds:
        return "A model with cutpoints or bounded priors"
    if problem.priors.flat[problem.coefficients.slopes].any():
        return "A flat prior on slopes"
    return "Laplace noise" if has_kinked_likelihood(problem) else None
