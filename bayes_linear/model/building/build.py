"""From a design, its rows and the user's arguments to a `Problem`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Protocol, runtime_checkable

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing, warn
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.formula.degrees import products
from bayes_linear.inputs.formula.layout import Layout
from bayes_linear.inputs.formula.limits import MAX_COLUMNS
from bayes_linear.model.building.defaults import Defaults, with_default_priors
from bayes_linear.model.building.latent import latent_terms
from bayes_linear.model.building.products import Residuals
from bayes_linear.model.building.stated import terms_of
from bayes_linear.model.centring import Centring
from bayes_linear.model.families.base import Family, ResponseSummary
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.priors import Normal
from bayes_linear.model.problem import Problem, narrowed
from bayes_linear.model.properties import has_kinked_likelihood
from bayes_linear.model.summaries import qr
from bayes_linear.model.summaries.moments import Moments, Response
from bayes_linear.model.terms.base import JointTerm, Term
from bayes_linear.model.terms.basis import BasisTerm
from bayes_linear.model.terms.predictors import HasBaseline, baseline_priors, predictors_of

_LARGEST = 1e75  # the fourth power of a column's size must not overflow or underflow

_WIDE = 1000  # columns of a sparse X, beyond which products with it are far quicker than factors

_HEAVY = 1.5  # the mean of weights that are no counts, beyond which intervals are a fifth too short

_UNLEARNT = Normal(0, 1)  # until `solvers.penalty` has seen the rows

type _Summary = tuple[Moments, Array | None]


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
    first = family.outputs[0]
    if design.spec.terms.offsets and (first.prefix or not first.slopes):
        raise InputError(f"A {family.title} model takes no offset, since no level's η leads.")
    family = learnt(family, rows)
    predictors, names = predictors_of(design, family)
    moments, R = summarise(rows, family, (*design.names, design.response))
    warn_of_sampling_weights(moments)
    if isinstance(family, VetsResponse):
        family.vet(Response(moments, name=design.response))

    @cache
    def triangle() -> Array:
        if R is None or design.spec.errors:
            return reduce_rows(rows, qr.of_observations, qr.merge)
        return R

    def measure(layout: Layout, columns: slice) -> Residuals:
        found = products(layout)
        own = qr.triangle(triangle()[:, columns]) if found else None
        return Residuals.of(found, own, moments.of_columns(columns), layout.has_intercept)

    centre, terms, mixings, defaults = np.zeros(rows.d), list[Term](), [], {}
    for side, (layout, columns) in design.formulas.items():
        own = moments.of_columns(columns)
        defaults[side] = Defaults(
            design, family, own, center, partial(measure, layout, columns), side
        )
        if center and layout.has_intercept:
            centre[columns][1:] = own.mean[1:-1]
        stated, scaled = (side_prior, None) if side else (prior, intercept), np.ones(rows.d, bool)
        if side and side_prior is None and isinstance(prior, Mapping):
            stated = {k: p for k, p in prior.items() if str(k).startswith(f"{side}: ")}, None
        for predictor in (p for p in predictors if p.output.side == side):
            for term in terms_of(defaults[side], predictor, *stated):
                # A joint prior is scaled to the data as the defaults are.
                scaled[term.columns] &= term.by_default | isinstance(term, JointTerm)
                terms.append(term)
        some = scaled[columns][int(layout.has_intercept) :].any()
        mixings.append(
            (columns, defaults[side].residuals.mixing(scaled[columns]) if some else None)
        )
    family = with_default_priors(family, defaults[""].response)
    given = [prior for term in terms for prior in term.independent_priors]
    terms += BasisTerm.last(
        family, given + [p or _UNLEARNT for p in baseline_priors(family).values()]
    )
    centring = Centring(
        predictors, centre, _together(mixings, rows.d), len(baseline_priors(family))
    )
    latent = latent_terms(defaults, family, rows, group_sd)
    problem = Problem(names, family, tuple(terms), centring, moments, R, rows, latent)
    if not design.spec.sparse or R is not None or problem.d <= _WIDE:
        return problem
    if need := _needs_factors(problem):
        return narrowed(problem, need)
    return replace(problem, wide=True)


def learnt(family: Family, rows: Rows) -> Family:
    if not isinstance(family, HasBaseline):
        return family
    responses = rows.reduce(_response, lambda left, right: left + right)
    return family.learn(responses)


def _response(block: Block) -> list[tuple[Array, Array, Mapping[str, Array]]]:
    return [(block.y, block.weights, block.known)]


def warn_of_sampling_weights(moments: Moments) -> None:
    """Fractions are no counts, so a sum far above the rows' number is a population's size."""
    if moments.fractional and (mean := moments.weight / moments.count) > _HEAVY:
        warn(
            f"The weights are not whole numbers, and sum to {moments.weight:,.0f} over "
            f"{moments.count:,} rows. Weights are counts of rows, so the intervals are about "
            f"{mean**0.5:,.1f} times narrower than those rows alone would give. If they are a "
            "survey's weights, divide them by their mean, so that they sum to the number of rows."
        )


def _needs_factors(problem: Problem) -> str | None:
    """What rules out a wide problem, if anything does."""
    if problem.joint:
        return problem.joint.word.capitalize()
    if problem.coefficients.baseline:
        return f"A {problem.family.title} model"
    if problem.priors.bounds:
        return "A model with cutpoints or bounded priors"
    if problem.priors.flat[problem.coefficients.slopes].any():
        return "A flat prior on slopes"
    return "Laplace noise" if has_kinked_likelihood(problem) else None


def _together(mixings: list[tuple[slice, Array | None]], d: int) -> Array | None:
    if all(mixing is None for _, mixing in mixings):
        return None
    whole = np.eye(d)
    for columns, mixing in mixings:
        if mixing is not None:
            whole[columns, columns] = mixing
    return whole


def summarise(rows: Rows, family: Family, names: tuple[str, ...]) -> _Summary:
    """The moments, and the triangle if the family has additive noise, in one pass."""
    additive = additive_noise(family) is not None and rows.d <= MAX_COLUMNS

    def of(block: Block) -> _Summary:
        # Where the mean is η the offset is part of the response, which is checked below.
        if not family.mean_is_eta and (np.abs(block.offset) > _LARGEST).any():
            raise InputError(
                f"The offset is too large to compute with. It is added to the {family.units}."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            return Moments.of(block, family), qr.of_rows(block) if additive else None

    with np.errstate(over="ignore", invalid="ignore"):
        moments, R = reduce_rows(rows, of, merge)
        size = moments.rms * np.sqrt(moments.n)
    zero = moments.constant & (moments.low == 0)
    if extreme := np.flatnonzero(~zero & ~((size > 1 / _LARGEST) & (size < _LARGEST))).tolist():
        raise InputError(
            f"The values of {listing([names[j] for j in extreme])} are too large or too small to "
            "compute with. Change their units."
        )
    return moments, R


def merge(a: _Summary, b: _Summary) -> _Summary:
    return a[0].merge(b[0]), None if a[1] is None or b[1] is None else qr.merge(a[1], b[1])
