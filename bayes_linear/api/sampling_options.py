"""The arguments that say how a model's rows were drawn, which every family takes."""

from dataclasses import dataclass
from typing import Any

from bayes_linear.errors import InputError
from bayes_linear.inputs.survey import Survey


@dataclass(frozen=True)
class Counts:
    """Weights that count rows even if they are not whole, like scikit-learn's `sample_weight`."""

    weights: Any


def survey_of(survey: Any, cluster: Any, weights: Any) -> Survey | None:
    if not isinstance(survey, Survey | None):
        raise InputError(f'survey takes a design, as in bl.Survey(weights="w"), not {survey!r}.')
    if survey is None:
        return None if cluster is None else Survey(clusters=cluster)
    if cluster is not None or weights is not None:
        name, field = ("weights", "weights") if cluster is None else ("cluster", "clusters")
        raise InputError(f"With survey=, give {name}= as a part of it: bl.Survey({field}=...).")
    return survey
