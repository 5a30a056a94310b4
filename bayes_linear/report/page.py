"""One self-contained HTML page about a fit, for a reader who did not make it.

The page's text is in `report.html.jinja`. Each function below gives the values that one part of
that template names. The template asks for its own plots, by calling `picture`.
"""

import platform
from dataclasses import replace
from functools import partial
from importlib import metadata, resources
from os import PathLike
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from bayes_linear.check import crosscheck
from bayes_linear.display import Panel
from bayes_linear.errors import InputError
from bayes_linear.inputs.design import gaps
from bayes_linear.plots.drawing.text import percent
from bayes_linear.plots.selection.parameters import clearest_slopes
from bayes_linear.plots.selection.response import response_name
from bayes_linear.posterior.diagnose.diagnostics import diagnose_all
from bayes_linear.posterior.effects import coefficients
from bayes_linear.posterior.effects.smooths import smooths
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.horizons import Horizon
from bayes_linear.posterior.intervals import describe, tails
from bayes_linear.posterior.sampling import SAMPLERS
from bayes_linear.report import assumptions, verdicts
from bayes_linear.report.describe import model_panel
from bayes_linear.report.estimates import family_notes, paper_table
from bayes_linear.report.findings import Findings, Plot, curves_of, findings
from bayes_linear.report.pictures import picture
from bayes_linear.runtime.threads import serial_blas
from bayes_linear.storage.atomic import replacing, writable

# As many as can be read on a phone.
_MOST_PANELS = 4
_MOST_SLOPES = 40
_MOST_LINES = 25  # of the opening table. The rest are folded away

_PACKAGES = ("bayes-linear", "pymc", "nutpie", "arviz", "numpy", "scipy", "pandas", "formulaic")


def write_report(
    path: str | PathLike[str],
    fitted: FittedModel,
    sampler: str,
    seed: int,
    interval: float,
    time: float | None,
) -> None:
    """Write the page. A failure leaves any earlier file whole."""
    # A bad path or interval is refused before the work, and not after it.
    writable(path)
    tails(interval)
    if not (time is None or np.isscalar(time)):
        raise InputError(f"time takes one time, not {time!r}.")
    page = _render(fitted, sampler, seed, interval, fitted.at_horizon(time=time).horizon)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


@serial_blas()
def _render(
    fitted: FittedModel, sampler: str, seed: int, interval: float, horizon: Horizon | None
) -> str:
    source = resources.files("bayes_linear.report").joinpath("report.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(source).render(
        design=fitted.design,
        problem=fitted.problem,
        interval=interval,
        percent=percent,
        picture=partial(picture, fitted),
        model=model_panel(fitted.design, fitted.problem),
        has_gaps=bool(gaps.incomplete(fitted.design)),
        **_checks(fitted),
        **_opening_table(fitted, interval),
        **_what_was_found(replace(fitted, horizon=horizon), interval),
        **_coefficients(fitted, interval),
        **_latent_terms(fitted),
        **_run(fitted, sampler, seed),
    )


def _checks(fitted: FittedModel) -> dict[str, Any]:
    """The verdict, and the sections on the three checks that it rests on."""
    diagnostics = diagnose_all(fitted.problem, fitted.draws)
    check = crosscheck.check(fitted.problem, fitted.checked.draws, assumptions.of_check(fitted))
    on_predictions, statistics = verdicts.on_predictions(fitted)
    by_section = {
        "diagnostics": verdicts.on_sampling(diagnostics),
        "crosscheck": verdicts.on_crosscheck(check),
        "predictive": on_predictions,
    }
    first_scale = list(fitted.draws.scales)[:1]
    ess = diagnostics.table["ess_bulk"].fillna(0)
    return {
        "verdict": verdicts.overall(by_section.values()),
        "verdicts": by_section,
        "check": check._panel(),
        "clearest": clearest_slopes(fitted, _MOST_PANELS - len(first_scale)) + first_scale,
        "diagnostics": diagnostics._panel(),
        "by_parameter": Panel("", table=diagnostics.table),
        "has_energies": "energy" in fitted.draws.stats,
        "least_ess": list(ess.nsmallest(_MOST_PANELS).index),
        "statistics": statistics,
    }


def _opening_table(fitted: FittedModel, interval: float) -> dict[str, Any]:
    whole = paper_table(fitted, interval)
    if whole.table is None:
        return {"estimates": None}
    return {
        "estimates": replace(whole, table=whole.table[:_MOST_LINES]),
        "more_estimates": replace(whole, table=whole.table[_MOST_LINES:]),
    }


def _what_was_found(fitted: FittedModel, interval: float) -> dict[str, Any]:
    results = findings(fitted, interval)
    return {
        "findings": results,
        "opening_plot": _opening_plot(fitted, results),
        "finding_picture": partial(picture, results.fitted),  # in the findings' own units
    }


def _opening_plot(fitted: FittedModel, results: Findings) -> Plot | None:
    """A plot of the whole result, for a model whose predictors' plots do not show it."""
    if fitted.problem.rows is None:
        return None
    if fitted.design.spec.errors:
        return Plot("forest", {}, "Each estimate, and what they come to together.")
    kinds = {finding.plot.kind for finding in results.predictors}
    if results.fitted.horizon and "survival" not in kinds:
        caption = f"{curves_of(results.fitted)}, by the model and as counted in the data."
        return Plot("survival", {}, caption)
    if not kinds and any(term.linked for term in fitted.problem.latent):
        return Plot("smooths", {}, "How the series moved.")
    return None


def _coefficients(fitted: FittedModel, interval: float) -> dict[str, Any]:
    problem = fitted.problem
    names, draws = fitted.draws.parameters(problem.names)
    ends = [percent(tail) for tail in tails(interval)]
    summary = describe(draws.reshape(len(names), -1), names, interval)
    summary = summary.drop(problem.coefficients.hidden)
    summary.columns = pd.Index(["mean", "sd", *ends])

    # One column of a spline says nothing alone, so it is not plotted.
    lines = coefficients.lines_of(fitted)
    of_splines = {names[line.place] for line in lines if line.spline and line.place is not None}
    slopes = clearest_slopes(fitted, _MOST_SLOPES) if problem.coefficients.slopes else []
    return {
        "response": response_name(fitted),
        "family_notes": family_notes(problem.family, ["", *problem.inferred_parameters]),
        "summary": Panel("", table=summary.rename(coefficients.labels(fitted)), rounded_together=4),
        "slopes": [name for name in slopes if name not in of_splines],
    }


def _latent_terms(fitted: FittedModel) -> dict[str, Any]:
    latent = fitted.problem.latent
    groups = [term.name for term in latent if term.grouped and not term.linked]
    return {
        "smooths": list(smooths(fitted)),
        "has_series": any(term.linked for term in latent),
        "groups": list(dict.fromkeys(groups)),
    }


def _run(fitted: FittedModel, sampler: str, seed: int) -> dict[str, Any]:
    chains, draws, _ = fitted.draws.beta.shape
    if sampler in SAMPLERS:  # A saved fit may name one that this release does not have.
        sampler = f"{SAMPLERS[sampler].DESCRIPTION} ({sampler})"
    versions = {"Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _PACKAGES}
    return {
        "seed": seed,
        "chains": chains,
        "draws": draws,
        "sampler": sampler,
        "versions": versions,
    }
