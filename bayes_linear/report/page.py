"""One self-contained HTML page about a fit, for a reader who did not make it."""

import base64
import io
import platform
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata, resources
from os import PathLike
from typing import Any, Protocol, runtime_checkable

import jinja2
import matplotlib as mpl
import pandas as pd

from bayes_linear.check import crosscheck
from bayes_linear.display import Panel
from bayes_linear.errors import FitWarning, InputError
from bayes_linear.model.problem import Problem
from bayes_linear.plots import choose
from bayes_linear.plots.kinds import plot
from bayes_linear.posterior.diagnose.diagnostics import Diagnostics, describe, diagnose_all, tails
from bayes_linear.posterior.effects import coefficients
from bayes_linear.posterior.effects.smooths import smooths
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.sampling import SAMPLERS
from bayes_linear.posterior.validate import criticism
from bayes_linear.report.describe import model_panel
from bayes_linear.report.findings import Findings, findings, percent
from bayes_linear.runtime.threads import serial_blas
from bayes_linear.storage.atomic import replacing, writable

_PANELS = 4  # as many as can be read on a phone
_SLOPES = 40
_PACKAGES = ("bayes-linear", "pymc", "nutpie", "arviz", "numpy", "scipy", "pandas", "formulaic")


@dataclass(frozen=True)
class Verdict:
    """One line of the verdict. `status` is passed, doubtful, failed or unavailable."""

    status: str
    text: str


@dataclass(frozen=True)
class Picture:
    """A plot as a data URL, or else the reason that there is none."""

    source: str = ""
    width: int = 0
    missing: str = ""


def write_report(
    path: str | PathLike[str], fitted: FittedModel, sampler: str, seed: int, interval: float
) -> None:
    writable(path)  # before the work, not after it
    tails(interval)
    page = _render(fitted, sampler, seed, interval)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


@runtime_checkable
class HasNotes(Protocol):
    """A family whose rows of the summary need a word of explanation."""

    @property
    def notes(self) -> dict[str, str]:
        """A sentence for each parameter, and under "" one for the coefficients."""


def _family_notes(problem: Problem) -> list[str]:
    notes = problem.family.notes if isinstance(problem.family, HasNotes) else {}
    return [note for name, note in notes.items() if not name or name in problem.inferred_parameters]


@serial_blas()
def _render(fitted: FittedModel, sampler: str, seed: int, interval: float) -> str:
    design, problem, draws = fitted.design, fitted.problem, fitted.draws
    diagnostics, check = diagnose_all(problem, draws), crosscheck.check(problem, draws)
    statistics, predicts = _predictive_check(fitted)
    verdicts = {
        "diagnostics": _sampling(diagnostics),
        "crosscheck": _agreement(check),
        "predictive": predicts,
    }
    names, values = draws.parameters(problem.names)
    summary = describe(values.reshape(len(names), -1), names, interval).drop(
        problem.coefficients.hidden
    )
    summary.columns = pd.Index(["mean", "sd", *map(percent, tails(interval))])
    found, lines = findings(fitted, interval), list(coefficients.lines_of(fitted))
    # One column of a spline says nothing alone.
    splines = {names[line.place] for line in lines if line.place is not None and line.spline}
    ratios = None
    if problem.family.units.startswith("log ") and problem.coefficients.slopes:
        ratios = coefficients.table(fitted, interval, exponentiate=True)
        ratios.columns = pd.Index(["ratio", *summary.columns[2:]])
    scales = list(draws.scales)[:1]
    clearest = [*choose.strongest(fitted, _PANELS - len(scales)), *scales]
    slowest = list(diagnostics.table["ess_bulk"].fillna(0).nsmallest(_PANELS).index)
    return _template().render(
        design=design,
        problem=problem,
        family_notes=_family_notes(problem),
        response=choose.response(fitted),
        verdict=_verdict(verdicts, complete=check.complete),
        verdicts=verdicts,
        model=model_panel(design, problem),
        summary=Panel("", table=summary.rename(coefficients.labels(fitted))),
        ratios=Panel(coefficients.ratio_name(fitted), table=ratios),
        slopes=[
            x
            for x in choose.strongest(fitted, _SLOPES)
            if problem.coefficients.slopes and x not in splines
        ],
        interval=interval,
        percent=percent,
        found=found,
        lead=_lead(fitted, found),
        finding_picture=_pictures(found.fitted),
        smooths=list(smooths(fitted)),
        groups=[*dict.fromkeys(t.name for t in problem.latent if t.grouped and not t.linked)],
        check=check._panel(),
        diagnostics=diagnostics._panel(),
        by_parameter=Panel("", table=diagnostics.table),
        statistics=statistics,
        picture=_pictures(fitted),
        clearest=clearest,
        slowest=slowest,
        stats=draws.stats,
        shape=draws.beta.shape,
        sampler=f"{SAMPLERS[sampler].DESCRIPTION} ({sampler})" if sampler in SAMPLERS else sampler,
        seed=seed,
        versions={"Python": platform.python_version()}
        | {name: metadata.version(name) for name in _PACKAGES},
    )


def _lead(fitted: FittedModel, found: Findings) -> tuple[str, str] | None:
    """The kind and the caption of a plot of the whole, where no predictor's is that."""
    if fitted.problem.rows is None:
        return None
    if fitted.design.spec.errors:
        return "forest", "Each estimate, and what they come to together."
    if found.fitted.horizon and all(one.kind != "survival" for one in found.each):
        return "survival", "The share that survives, by the model and as counted in the data."
    if not found.each and any(term.linked for term in fitted.problem.latent):
        return "smooths", "How the series moved."
    return None


def _verdict(verdicts: dict[str, Verdict], *, complete: bool) -> Verdict:
    statuses = {verdict.status for verdict in verdicts.values()}
    if "failed" in statuses:
        return Verdict("failed", "Do not rely on these results yet.")
    if "doubtful" in statuses:
        return Verdict("doubtful", "The computation looks sound, but the model misses something.")
    if "unavailable" in statuses or not complete:
        return Verdict("unavailable", "No check failed, but not all could be made.")
    return Verdict("passed", "This fit passed every check.")


def _sampling(diagnostics: Diagnostics) -> Verdict:
    text = " ".join([diagnostics.verdict, *diagnostics.problems])
    return Verdict("passed" if diagnostics.ok else "failed", text)


def _agreement(check: crosscheck.Check) -> Verdict:
    made = (check.table["status"] != "unavailable").any()
    return Verdict("passed" if check.ok else "failed" if made else "unavailable", check.verdict)


def _predictive_check(fitted: FittedModel) -> tuple[Panel | None, Verdict]:
    if fitted.problem.rows is None:
        why = "This needs the training rows, which the fit no longer holds. Pass them as data=."
        return None, Verdict("unavailable", why)
    try:
        table = criticism.predictive_check(fitted)
    except InputError as error:
        return None, Verdict("unavailable", str(error))
    if table.empty:
        return None, Verdict("unavailable", "The simulated data are not finite.")
    odd = table[~table["tail_probability"].between(criticism.RARE, 1 - criticism.RARE)]
    shown = table.drop(columns="verdict").set_axis(["data", "5%", "95%", "share above"], axis=1)
    lines = tuple(f"{str(name).capitalize()}: {text}" for name, text in odd["verdict"].items())
    if len(odd):
        text = (
            f"Data simulated from the model differ from the real data in: {'; '.join(odd.index)}."
        )
    else:
        text = f"Data simulated from the model resemble the real data in all {len(table)} respects."
    return Panel("", lines, shown), Verdict("doubtful" if len(odd) else "passed", text)


def _pictures(fitted: FittedModel) -> Callable[..., Picture]:
    def picture(kind: str, **options: Any) -> Picture:
        try:
            with warnings.catch_warnings(action="ignore", category=FitWarning):  # the page tells
                figure = plot(fitted, kind, **options)
        except InputError as why:
            return Picture(missing=str(why))
        # Text is left for the browser to set, so it has the scripts that Matplotlib's font lacks.
        image, style = io.BytesIO(), {"svg.fonttype": "none", "svg.hashsalt": kind}
        with mpl.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure.savefig(image, format="svg", dpi=144, metadata={"Date": None})
        source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
        return Picture(source, round(105 * figure.get_figwidth()))

    return picture


def _template() -> jinja2.Template:
    text = resources.files("bayes_linear.report").joinpath("report.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(text)
