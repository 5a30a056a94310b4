"""A verdict in words on ArviZ's convergence figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.display import Displayed, Panel
from bayes_linear.errors import InputError, listing
from bayes_linear.inference import convergence
from bayes_linear.inference.draws import Draws
from bayes_linear.model.problem import Problem

# The limits of Vehtari et al. (2021), and Betancourt's (2016) for BFMI.
MOST_R_HAT = 1.01
LEAST_ESS = 400
LEAST_BFMI = 0.3
_MOST_AT_MAX_DEPTH = 0.05
# Among thousands of group effects, some would break those limits by chance, but not these.
_EFFECTS_R_HAT, _EFFECTS_ESS = 1.05, 100
_FEWEST_DRAWS = 8  # in a chain: four in each half


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Displayed):
    """Whether the draws can be trusted to represent the posterior.

    `table` has `mcse_mean`, `ess_bulk`, `ess_tail` and `r_hat` for each parameter. The figures
    that only `"nuts"` and `"hmc"` have are None for the other samplers.
    """

    problems: tuple[str, ...]
    table: pd.DataFrame
    divergences: int | None
    max_tree_depth: int | None
    bfmi: Array | None  # for each chain

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def verdict(self) -> str:
        if self.ok:
            return "The draws look sound: the chains agree, and there are enough of them."
        return "The draws should not be trusted yet."

    def _panel(self) -> Panel:
        table = self.table
        figures = {
            "Largest R-hat": (f"{table['r_hat'].max():.4f}", f"at most {most_r_hat(len(table))}"),
            "Least bulk ESS": (f"{table['ess_bulk'].min():,.0f}", f"at least {LEAST_ESS}"),
            "Least tail ESS": (f"{table['ess_tail'].min():,.0f}", f"at least {LEAST_ESS}"),
        }
        if self.bfmi is not None:
            figures["Divergences"] = (f"{self.divergences}", "none")
            figures["Deepest tree"] = (f"{self.max_tree_depth}", "under 10")
            figures["Least BFMI"] = (f"{self.bfmi.min():.2f}", f"at least {LEAST_BFMI}")
        shown = pd.DataFrame.from_dict(figures, orient="index", columns=["value", "wanted"])
        return Panel("Diagnostics", (self.verdict, *self.problems), shown)


def most_r_hat(count: int) -> float:
    """The limit for the largest of `count`, which chance breaks as seldom as it does that of 100.

    For sound draws R-hat − 1 goes as a χ², with a degree of freedom for all half-chains but one.
    """
    growth = chdtri(7, 0.05 / max(count, 100)) / chdtri(7, 0.05 / 100)
    return round(1 + (MOST_R_HAT - 1) * float(growth), 3)


def diagnose_all(problem: Problem, draws: Draws) -> Diagnostics:
    """With the effects. The table has the summary's rows."""
    found = diagnose(draws, problem.names, [term.title for term in problem.latent])
    return replace(found, table=found.table.drop(problem.coefficients.hidden))


def diagnose(draws: Draws, terms: tuple[str, ...], latent: Sequence[str] = ()) -> Diagnostics:
    """`latent` names the terms whose effects are to be looked at."""
    from arviz_stats.base import array_stats as az

    names, values = draws.parameters(terms)
    _, chains, length = values.shape
    figures = np.full((len(names), len(convergence.COLUMNS)), np.nan)
    with np.errstate(all="ignore"):
        # ArviZ reports draws that never move, or are not numbers, as perfect.
        usable = np.isfinite(values).all(axis=(1, 2)) & (np.ptp(values, axis=(1, 2)) > 0)
        if length >= _FEWEST_DRAWS and usable.any():
            figures[usable] = convergence.figures(values[usable])
        nuts = "energy" in draws.stats and length >= _FEWEST_DRAWS
        bfmi = az.bfmi(draws.stats["energy"]) if nuts else None
    table = pd.DataFrame(figures, pd.Index(names, name="term"), convergence.COLUMNS)

    problems = [*draws.doubts, *_convergence(table, ~usable, chains, length)]
    for name, effects in zip(latent, draws.effects, strict=False):
        problems += _effects(name, effects) if length >= 10 * _FEWEST_DRAWS else []
    if bfmi is None:
        return Diagnostics(tuple(problems), table, None, None, None)
    problems += _geometry(draws.stats, bfmi)
    divergences, depth = draws.stats["diverging"].sum(), draws.stats["tree_depth"].max()
    return Diagnostics(tuple(problems), table, int(divergences), int(depth), bfmi)


def _convergence(table: pd.DataFrame, broken: Any, chains: int, length: int) -> list[str]:
    if length < _FEWEST_DRAWS:
        return [f"{length} draws a chain are too few to diagnose. Sample with draws=1000."]
    problems = []
    if broken.any():
        problems.append(
            f"The draws of {listing(list(table.index[broken]))} never move, or are not finite. "
            "Look for a prior far narrower than the data, or for columns of extreme size."
        )
    if chains == 1:
        problems.append("One chain cannot be checked against another. Sample with chains=4.")
    if len(r_hat := table["r_hat"][table["r_hat"] > (most := most_r_hat(len(table)))]):
        problems.append(
            f"The chains disagree about {listing(list(r_hat.index))} (R-hat up to "
            f"{r_hat.max():.3f}, limit {most}). Raise tune and draws; if it persists, use "
            "tighter priors or drop nearly duplicate predictors."
        )
    least = table[["ess_bulk", "ess_tail"]].min(axis=1)
    if len(ess := least[least < LEAST_ESS]):
        enough = int(np.ceil(1.5 * length * LEAST_ESS / ess.min() / 100)) * 100
        problems.append(
            f"The draws of {listing(list(ess.index))} are worth as few as {ess.min():.0f} "
            f"independent ones, and {LEAST_ESS} are needed. Sample with draws={enough}."
        )
    return problems


def _effects(name: str, effects: Array) -> list[str]:
    """ArviZ's figures for the few effects whose chains drift most."""
    values = effects.reshape(-1, *effects.shape[2:])
    worst = convergence.of_least_settled(values)
    if np.isnan(worst[:, 1]).any():
        return [f"Some effects of {name} never move, or are not finite."]
    ess, r_hat = worst[:, 1].min(initial=np.inf), np.nan_to_num(worst[:, 3], nan=1).max(initial=1)
    if r_hat <= _EFFECTS_R_HAT and ess >= _EFFECTS_ESS:
        return []
    return [
        f"Some effects of {name} are poorly sampled (R-hat up to {r_hat:.3f}, limit "
        f"{_EFFECTS_R_HAT}; ESS down to {ess:.0f}, and {_EFFECTS_ESS} are needed). Raise tune and "
        "draws."
    ]


def _geometry(stats: dict[str, Any], bfmi: Array) -> list[str]:
    problems = []
    if divergences := stats["diverging"].sum():
        problems.append(
            f"{divergences} of {stats['diverging'].size} transitions diverged, so part of the "
            "posterior may be missed. Raise target_accept towards 1, or use tighter priors."
        )
    if (share := stats["reached_max_treedepth"].mean()) > _MOST_AT_MAX_DEPTH:
        problems.append(
            f"{share:.0%} of the trajectories were cut short at the deepest tree allowed. "
            "Raise tune, or use tighter priors."
        )
    if bfmi.min() < LEAST_BFMI:
        problems.append(
            f"A chain explores the tails slowly (BFMI {bfmi.min():.2f}, limit {LEAST_BFMI}). "
            "Use priors with lighter tails, or raise draws."
        )
    return problems


def tails(interval: object) -> list[float]:
    """The probabilities at the two ends of a central interval."""
    if not 0 < (mass := require_number("interval", interval)) < 1:
        raise InputError(f"interval is a probability between 0 and 1, such as 0.9, not {interval}.")
    return [(1 - mass) / 2, (1 + mass) / 2]


def describe(values: Array, index: Any, interval: float) -> pd.DataFrame:
    """`mean`, `sd`, `lower` and `upper` for each row of `values`, which is (quantity, draws)."""
    lower, upper = np.quantile(values, tails(interval), axis=1)
    sd = values.std(axis=1, ddof=1) if values.shape[1] > 1 else np.nan
    return pd.DataFrame(
        {"mean": values.mean(axis=1), "sd": sd, "lower": lower, "upper": upper}, index
    )
