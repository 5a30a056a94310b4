"""Whether a fit's results can be relied on: a verdict on each of three checks, and one on them all.

The diagnostics and the cross-check are about the computation, so if either fails the results are
not to be used. The predictive check is about the model. It casts only doubt, since every model
misses something, and now and then a true one fails it by chance.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from bayes_linear.check.crosscheck import Check
from bayes_linear.display import Panel
from bayes_linear.errors import InputError
from bayes_linear.posterior.diagnose.diagnostics import Diagnostics
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.validate.criticism import REPRODUCED, predictive_check


@dataclass(frozen=True)
class Verdict:
    status: Literal["passed", "doubtful", "failed", "unavailable"]
    text: str
    complete: bool = True  # whether all of its comparisons could be made

    @property
    def caveat(self) -> str:
        """The text, unless all that it has to say is that the check passed."""
        return "" if self.status == "passed" and self.complete else self.text


def overall(verdicts: Collection[Verdict]) -> Verdict:
    """The worst of them."""
    statuses = {verdict.status for verdict in verdicts}
    if "failed" in statuses:
        return Verdict("failed", "Do not rely on these results yet.")
    if "doubtful" in statuses:
        return Verdict("doubtful", "The computation looks sound, but the model misses something.")
    if "unavailable" in statuses or not all(verdict.complete for verdict in verdicts):
        return Verdict("unavailable", "No check failed, but not all could be made.")
    return Verdict("passed", "This fit passed every check.")


def on_sampling(diagnostics: Diagnostics) -> Verdict:
    text = " ".join([diagnostics.verdict, *diagnostics.problems])
    return Verdict("passed" if diagnostics.ok else "failed", text)


def on_crosscheck(check: Check) -> Verdict:
    if check.ok:
        return Verdict("passed", check.verdict, check.complete)
    none_made = (check.table["status"] == "unavailable").all()
    return Verdict("unavailable" if none_made else "failed", check.verdict)


def on_predictions(fitted: FittedModel) -> tuple[Verdict, Panel | None]:
    """With the table of statistics that it rests on, and advice on any that are far out."""
    if fitted.problem.rows is None:
        why = "This needs the training rows, which the fit no longer holds. Pass them as data=."
        return Verdict("unavailable", why), None
    try:
        table = predictive_check(fitted)
    except InputError as error:
        return Verdict("unavailable", str(error)), None
    if table.empty:
        return Verdict("unavailable", "The simulated data are not finite."), None

    far_out = table[table["verdict"] != REPRODUCED]
    advice = tuple(f"{str(name).capitalize()}: {text}" for name, text in far_out["verdict"].items())
    numbers = table.drop(columns="verdict").set_axis(["data", "5%", "95%", "share above"], axis=1)
    numbers["share above"] = numbers["share above"].map("{:.1%}".format)
    panel = Panel("", advice, numbers, rounded_together=3)
    if far_out.empty:
        text = f"Data simulated from the model resemble the real data in all {len(table)} respects."
        return Verdict("passed", text), panel
    names = "; ".join(far_out.index)
    text = f"Data simulated from the model differ from the real data in: {names}."
    return Verdict("doubtful", text), panel
