"""What the command says about a fit: as tables, or as JSON."""

import json
import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from bayes_linear.api.estimate import Estimate
from bayes_linear.api.fit import Fit
from bayes_linear.check.crosscheck import Check
from bayes_linear.cli.messages import in_flags
from bayes_linear.display import Panel
from bayes_linear.errors import InputError
from bayes_linear.inference.mixed.marginal_mode import searches_coefficients
from bayes_linear.posterior.effects.groups import group_names
from bayes_linear.posterior.effects.smooths import smooths
from bayes_linear.posterior.sampling import SAMPLERS

_DRAW_FLAGS = ("draws", "chains", "tune", "sampler", "sigma", "alpha", "shape", "precision")


@dataclass(frozen=True, eq=False)
class Results:
    """`modes` holds the estimates by `find_map` and `closed_form`, or why there are none."""

    fit: Fit
    interval: float
    check: Check
    modes: tuple[Estimate, Estimate] | str

    @classmethod
    def of(cls, fit: Fit, interval: float) -> Self:
        modes: tuple[Estimate, Estimate] | str
        try:
            modes = fit.model.find_map(), fit.model.closed_form()
        except InputError as why:
            modes = str(why)
        return cls(fit, interval, fit.check(), modes)

    @property
    def sound(self) -> bool:
        return self.fit.diagnostics.ok and "failed" not in set(self.check.table["status"])

    def text(self) -> str:
        modes = _in_flags(self._modes(), _DRAW_FLAGS)
        return self._text(self._posterior(), self._diagnostics(), modes)

    def side_by_side(self) -> str:
        """The same in brief, with the draws, both modes and the diagnostics in one table."""
        assert not isinstance(self.modes, str)
        by_pymc, closed = self.modes
        summary = self.fit.summary(self.interval)
        table = pd.DataFrame(
            {
                "draws: mean": summary["mean"],
                "sd": summary["sd"],
                "find_MAP": by_pymc.parameters,
                "closed form": closed.parameters,
                "ESS": summary["ess_bulk"].round().astype(int),
                "R-hat": summary["r_hat"],
            },
            index=summary.index,
        )
        chains, draws = self.fit._draws().beta.shape[:2]
        lines = (
            f"{chains} × {draws:,} draws by {SAMPLERS[self.fit.sampler].DESCRIPTION}, seed "
            f"{self.fit.seed}. The mode is by PyMC's find_MAP, and again by {closed.method}. ESS "
            "and R-hat are ArviZ's.",
        )
        verdict = replace(self._diagnostics(), table=None)
        return self._text(Panel("Side by side", lines, table), verdict)

    def _text(self, *middle: Panel) -> str:
        panels = [self.fit.model._panel(), *middle, _in_flags(self.check._panel(), _DRAW_FLAGS)]
        return "\n\n".join(panel.text() for panel in panels)

    def _diagnostics(self) -> Panel:
        return _in_flags(self.fit.diagnostics._panel(), _DRAW_FLAGS)

    def record(self) -> dict[str, Any]:
        fit, model, diagnostics = self.fit, self.fit.model, self.fit.diagnostics
        found, closed = (None, None) if isinstance(self.modes, str) else self.modes
        return {
            "rows": model.rows,
            "dropped": model.dropped,
            "event": model.event,
            "priors": {name: str(prior) for name, prior in model.priors.items()},
            "sampler": fit.sampler,
            "seed": fit.seed,
            "interval": self.interval,
            "summary": fit.summary(self.interval).to_dict("index"),
            "group_effects": {
                name: fit.group_effects(name, self.interval).reset_index().to_dict("records")
                for name in group_names(model._problem)
            },
            "map": found and found.coef.to_dict(),
            "map_sigma": found and found.sigma,
            "map_parameters": found and found.parameters.to_dict(),
            "closed_form": closed and closed.coef.to_dict(),
            "diagnostics": {
                "ok": diagnostics.ok,
                "problems": [in_flags(problem, _DRAW_FLAGS) for problem in diagnostics.problems],
                "divergences": diagnostics.divergences,
            },
            "check": {
                "ok": self.check.ok,
                "complete": self.check.complete,
                "comparisons": self.check.table.to_dict("records"),
            },
        }

    def _posterior(self) -> Panel:
        fit = self.fit
        chains, draws = fit._draws().beta.shape[:2]
        run = f"{chains} × {draws:,} draws by {fit.sampler}, seed {fit.seed}"
        line = f"{run}; {100 * self.interval:g}% intervals"
        return Panel(
            "Posterior", (line, *map(str, smooths(fit._fitted()))), fit.summary(self.interval)
        )

    def _modes(self) -> Panel:
        if isinstance(self.modes, str):
            return Panel("Posterior mode (MAP)", (self.modes,))
        found, closed = self.modes
        table = pd.DataFrame({"find_MAP": found.parameters, "closed form": closed.parameters})
        table = table.drop(list(self.fit.model._problem.held_parameters))
        if self.fit.model._problem.latent:
            line = f"The closed form is by {closed.method}. find_MAP holds its scales"
            if searches_coefficients(self.fit.model._problem):
                line += ", and takes the effects' mode where the closed form integrates over them"
            return Panel("Posterior mode (MAP)", (f"{line}.",), table)
        table["difference"] = table["find_MAP"] - table["closed form"]
        return Panel("Posterior mode (MAP)", (f"PyMC's optimiser beside {closed.method}",), table)


def as_json(record: dict[str, Any]) -> str:
    return json.dumps(_finite(record), indent=2, allow_nan=False, default=str)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _in_flags(panel: Panel, options: Collection[str]) -> Panel:
    return replace(panel, lines=tuple(in_flags(line, options) for line in panel.lines))
