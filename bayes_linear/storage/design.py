"""A design as JSON values. The keys are the saved format's, whatever the fields are called."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.learning import learners_of
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.support import Support
from bayes_linear.inputs.survey import Survey
from bayes_linear.inputs.tables.columns.schema import Schema


def design_record(design: Design) -> dict[str, Any]:
    spec = design.spec
    return {
        "formula": spec.formula,
        "swept": list(spec.dotted),
        "response": spec.response,
        "intercept": spec.intercept,
        "inputs": dict(spec.inputs),
        "reserved": list(spec.reserved),
        "missing": spec.missing,
        "sides": dict(spec.sides),
        "sparse": spec.sparse,
        "strata": list(spec.strata),
        "subject": spec.subject,
        "survey": spec.survey and asdict(spec.survey),
        "sampling_weights": spec.sampling_weights,
        "terms": list(design.names),
        "schema": design.schema.to_dict(),
        "state": _with_values_as(list, design.state),
        "factor_levels": _with_values_as(list, design.factor_levels),
        "levels": _with_values_as(list, design.levels),
        "labels": design.labels and list(design.labels),
        "dropped": design.dropped,
        "group_levels": design.group_levels,
    }


def design_from(saved: Mapping[str, Any], support: Support) -> Design:
    """The formula is read again, so it passes the same checks as one that was typed."""
    try:
        spec = ModelSpec(
            formula=saved["formula"],
            dotted=tuple(saved["swept"]),
            response=saved["response"],
            intercept=saved["intercept"],
            inputs=dict(saved["inputs"]),
            support=support,
            reserved=tuple(saved["reserved"]),
            missing=saved["missing"],
            sides=dict(saved["sides"]),
            sparse=saved["sparse"],
            strata=tuple(saved["strata"]),
            subject=saved["subject"],
            survey=saved["survey"] and Survey(**saved["survey"]),
            sampling_weights=saved["sampling_weights"],
        )
        design = Design(
            spec=spec,
            schema=Schema.from_dict(saved["schema"]),
            state={key: tuple(map(float, state)) for key, state in saved["state"].items()},
            factor_levels=_with_values_as(tuple, saved["factor_levels"]),
            levels=_with_values_as(tuple, saved["levels"]),
            labels=None if saved["labels"] is None else tuple(saved["labels"]),
            dropped=int(saved["dropped"]),
            group_levels=tuple(tuple(map(tuple, levels)) for levels in saved["group_levels"]),
        )
        consistent = (
            list(design.names) == saved["terms"]
            and len(design.group_levels) == len(spec.terms.groupings)
            and tuple(dict(spec.terms.covariates)) == support.covariates
            and set(spec.columns) <= set(design.schema.columns)
            and all(
                len(design.state[learner.text]) == learner.transform.state_size
                for learner in learners_of(spec)
            )
        )
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"The saved design is damaged ({error!r}). Fit again.") from error
    if not consistent:
        raise InputError("The saved design does not agree with its formula. Fit again.")
    return design


def _with_values_as(kind: type, mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: kind(values) for key, values in mapping.items()}
