"""A problem as JSON values and named arrays. It is saved without its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_linear.inputs.design.design import Design
from bayes_linear.model.building.latent import KINDS
from bayes_linear.model.centring import Centring
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.priors import Horseshoe
from bayes_linear.model.problem import Problem
from bayes_linear.model.summaries.moments import Moments
from bayes_linear.model.terms.base import Term
from bayes_linear.model.terms.basis import BasisTerm
from bayes_linear.model.terms.fixed import FixedTerm
from bayes_linear.model.terms.horseshoe import HorseshoeTerm
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.model.terms.predictors import baseline_priors, predictors_of
from bayes_linear.storage.records import (
    Record,
    family_record,
    prior_from,
    prior_record,
)


def problem_record(problem: Problem) -> tuple[Record, dict[str, Any]]:
    """The JSON values, and each array with its dimensions."""
    moments = problem.moments
    model: Record = {
        "terms": list(problem.names),
        "has_intercept": bool(problem.coefficients.has_intercept),
        "family": family_record(problem.family),
        "priors": [prior_record(prior) for term in problem.terms for prior in term.priors],
        "defaults": np.flatnonzero(np.hstack([t.by_default for t in problem.terms])).tolist(),
        "horseshoe": None,
        "wide": problem.wide,
        "rows": int(moments.count),
        "total_weight": float(moments.weight),
        "observations": float(moments.n),
        "totals": moments.totals.tolist(),
        "groups": list(map(_latent_record, problem.latent)),
    }
    arrays: dict[str, Any] = {
        "centre": ("coefficient", problem.centring.centre),
        "column_mean": ("column", moments.mean),
        "column_squares": ("column", moments.squares),
        "column_products": ("column", moments.products),
        "column_low": ("column", moments.low),
        "column_high": ("column", moments.high),
    }
    if problem.centring.mixing is not None:
        arrays["mixing"] = (("coefficient", "centred_coefficient"), problem.centring.mixing)
    if problem.triangle is not None:
        arrays["factor"] = (("factor_row", "column"), problem.triangle)
    if term := next((t for t in problem.terms if isinstance(t, HorseshoeTerm)), None):
        model["horseshoe"] = {"global_scale": float(term.global_scale), "slab": float(term.slab)}
        arrays["horseshoe_sd"] = ("slope", term.column_sd)
    return model, arrays


def problem_from(
    model: Record, arrays: Mapping[str, Any], design: Design, family: Family
) -> Problem:
    priors, terms = list(map(prior_from, model["priors"])), list[Term]()
    predictors = predictors_of(design, family)[0]
    if len(priors) != predictors[-1].span.stop + len(baseline_priors(family)):
        raise ValueError("its priors and its formula do not agree")
    for predictor in predictors:
        stated, span = priors[predictor.span], predictor.span
        own = [prior for prior in stated if not isinstance(prior, Horseshoe)]
        defaults = [j - span.start for j in model["defaults"] if span.start <= j < span.stop]
        terms += FixedTerm.leading(predictor, own, defaults)
        if len(own) < len(stated):
            numbers = {key: model["horseshoe"][key] for key in ("global_scale", "slab")}
            numbers |= {"column_sd": arrays["horseshoe_sd"], "unit": family.noise_parameter}
            terms.append(HorseshoeTerm.of(predictor, prior=stated[-1], **numbers))
    return Problem(
        names=tuple(model["terms"]),
        family=family,
        terms=(*terms, *BasisTerm.last(family, priors)),
        centring=Centring(
            predictors, arrays["centre"], arrays.get("mixing"), len(baseline_priors(family))
        ),
        moments=Moments(
            count=model["rows"],
            weight=model["total_weight"],
            n=model["observations"],
            mean=arrays["column_mean"],
            squares=arrays["column_squares"],
            products=arrays["column_products"],
            low=arrays["column_low"],
            high=arrays["column_high"],
            totals=np.array(model["totals"], float),
        ),
        triangle=arrays["factor"] if additive_noise(family) and not model["wide"] else None,
        rows=None,
        latent=tuple(_latent_from(record, design, family) for record in model["groups"]),
        wide=model["wide"],
    )


def _latent_record(term: LatentTerm) -> Record:
    return {
        "name": term.name,
        "columns": term.columns,
        "blocks": term.blocks,
        "centre": term.centre.tolist(),
        "sds": [sd if isinstance(sd, float) else prior_record(sd) for sd in term.sds],
        "typical": term.typical.tolist(),
        "rows": term.rows.tolist(),
        "checksum": term.checksum,
        "part": term.part,
        "output": term.output,
        "least_rho": term.least_rho,
    }


def _latent_from(record: Record, design: Design, family: Family) -> LatentTerm:
    encoder = design.latent[record["part"]]
    return KINDS[encoder.kind](
        name=record["name"],
        columns=tuple(record["columns"]),
        blocks=tuple(record["blocks"]),
        centre=np.array(record["centre"]),
        sds=tuple(prior_from(sd) if isinstance(sd, dict) else float(sd) for sd in record["sds"]),
        typical=np.array(record["typical"]),
        rows=np.array(record["rows"]),
        checksum=record["checksum"],
        part=record["part"],
        output=record["output"],
        prefix=family.outputs[record["output"]].prefix,
        sites=encoder.sites,
        least_rho=record["least_rho"],
    )
