"""The whole check, and the table that it gives.

The textbook model is the one that `to_pymc()` returns. It uses PyMC's distributions and none of
the package's arithmetic, so it is the second opinion. Three sets of comparisons lead back to it:

1. `modes.py`: the closed form is the textbook model's mode.
2. `densities.py`: the package's own log density is the textbook model's, but for a constant.
3. `draws.py`: the draws are of the package's own density.

So a fault in a solver fails the first, a fault in a sampler the third, and a fault in the code
that a sampler shares with its reference the second.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_linear.check.comparisons import Comparison
from bayes_linear.display import Displayed, Panel
from bayes_linear.inference.draws import Draws
from bayes_linear.model.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class Check(Displayed):
    """`table` has a row for each comparison, whose `status` is passed, failed or unavailable."""

    table: pd.DataFrame
    scope: str = ""  # which draws it is of, if they are not the fit's own

    @property
    def ok(self) -> bool:
        """Something was compared, and no comparison failed."""
        return set(self.table["status"]) - {"unavailable"} == {"passed"}

    @property
    def complete(self) -> bool:
        """No comparison was unavailable."""
        return not (self.table["status"] == "unavailable").any()

    @property
    def verdict(self) -> str:
        """The outcome, in a sentence or two."""
        counts = self.table["status"].value_counts()
        passed = counts.get("passed", 0)
        failed = counts.get("failed", 0)
        if failed:
            return f"{failed} of {passed + failed} comparisons failed. Do not rely on this fit."
        if not passed:
            return "Nothing could be compared, so this check says nothing about the fit."
        return (
            f"All {passed} {'' if self.complete else 'available '}comparisons passed. "
            f"That vouches for the computation, and not for the choice of model. {self.scope}"
        ).strip()

    def _panel(self) -> Panel:
        """One line for each kind of comparison, with the term that came closest to failing."""
        missing = self.table[self.table["status"] == "unavailable"]
        made = self.table.drop(missing.index)
        closeness = (made["gap"] / made["tolerance"]).fillna(np.inf)
        worst = made.loc[closeness.groupby(made["comparison"], sort=False).idxmax()]
        shown = worst.set_index("comparison").rename(columns={"term": "worst term"})
        notes = [f"Unavailable, {row.comparison}: {row.note}" for row in missing.itertuples()]
        table = shown.drop(columns="note").rename_axis(None) if len(shown) else None
        return Panel("Cross-check", (self.verdict, *notes), table)


def check(problem: Problem, draws: Draws, scope: str = "") -> Check:
    # These import PyMC and SciPy's sparse arrays, which `import bayes_linear` must not wait for.
    from bayes_linear.check.densities import check_densities
    from bayes_linear.check.draws import check_draws
    from bayes_linear.check.modes import check_modes

    of_modes = list(check_modes(problem))
    of_draws = list(check_draws(problem, draws))
    of_densities = list(check_densities(problem, draws))
    if all(row.status == "unavailable" for row in of_modes + of_draws):
        # That two densities agree says nothing of an answer, unless one is held against them.
        of_densities = [row for row in of_densities if row.status != "passed"]
    rows = [*of_modes, *of_densities, *of_draws]
    return Check(pd.DataFrame(rows, columns=list(Comparison._fields)), scope)
