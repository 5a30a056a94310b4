"""A verdict in words on the convergence of the chains.

The figures are ArviZ's: rank-normalised split R-hat and the bulk and tail effective sample sizes
(ESS) of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). A Hamiltonian sampler adds its
divergences, its trees' depth, and the Bayesian fraction of missing information (BFMI) of
Betancourt (2016). Each figure that is beyond its limit gives a sentence, which says what to do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtri

from bayes_linear.arrays import Array
from bayes_linear.display import Displayed, Panel
from bayes_linear.errors import listing
from bayes_linear.inference import convergence
from bayes_linear.inference.draws import Draws
from bayes_linear.model.problem import Problem

# The limits that those papers recommend.
MOST_R_HAT = 1.01
LEAST_ESS = 400
LEAST_BFMI = 0.3

# Up to this many parameters, the largest R-hat is held to `MOST_R_HAT` itself. A rule of thumb.
_PARAMETERS_AT_PLAIN_LIMIT = 100
# Among thousands of group effects some would break those limits by chance, so theirs are looser.
_MOST_R_HAT_OF_EFFECTS = 1.05
_LEAST_ESS_OF_EFFECTS = 100
# A tree that is cut short costs only efficiency, so a small share of them passes.
_MOST_AT_MAX_DEPTH = 0.05

_FEWEST_DRAWS = 8  # in a chain: ArviZ needs four in each half
_FEWEST_DRAWS_FOR_EFFECTS = 10 * _FEWEST_DRAWS  # whose drift is measured between tenths of a chain
_MARGIN = 1.5  # on the number of draws that is advised, since a low ESS is itself known roughly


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
    """The limit for the largest of `count` R-hats, which rises slowly where they are many.

    For sound draws R-hat − 1 is about proportional to a χ², with a degree of freedom for all
    half-chains but one. The limit grows as that χ²'s upper 5% point does under Bonferroni's
    correction, so chance breaks it no more often among many parameters than among a hundred.
    """
    df = 2 * 4 - 1  # of the default four chains
    plain = chdtri(df, 0.05 / _PARAMETERS_AT_PLAIN_LIMIT)
    corrected = chdtri(df, 0.05 / max(count, _PARAMETERS_AT_PLAIN_LIMIT))
    return round(1 + (MOST_R_HAT - 1) * float(corrected / plain), 3)


def diagnose_all(problem: Problem, draws: Draws) -> Diagnostics:
    """Diagnose the parameters and the latent terms' effects. The table has the summary's rows."""
    diagnostics = diagnose(draws, problem.names, [term.title for term in problem.latent])
    return replace(diagnostics, table=diagnostics.table.drop(problem.coefficients.hidden))


def diagnose(draws: Draws, terms: tuple[str, ...], latent: Sequence[str] = ()) -> Diagnostics:
    """`terms` names the coefficients, and `latent` the terms whose effects are to be looked at."""
    from arviz_stats.base import array_stats

    names, values = draws.parameters(terms)
    _, chains, length = values.shape
    figures = np.full((len(names), len(convergence.COLUMNS)), np.nan)
    with np.errstate(all="ignore"):
        # ArviZ reports draws that never move, or are not numbers, as perfect.
        usable = np.isfinite(values).all(axis=(1, 2)) & (np.ptp(values, axis=(1, 2)) > 0)
        if length >= _FEWEST_DRAWS and usable.any():
            figures[usable] = convergence.figures(values[usable])
    table = pd.DataFrame(figures, pd.Index(names, name="term"), convergence.COLUMNS)

    problems = [*draws.doubts, *_problems_of_parameters(table, usable, chains, length)]
    if length >= _FEWEST_DRAWS_FOR_EFFECTS:
        for name, effects in zip(latent, draws.effects, strict=False):
            problems += _problems_of_effects(name, effects)
    if "energy" not in draws.stats or length < _FEWEST_DRAWS:
        return Diagnostics(tuple(problems), table, None, None, None)

    with np.errstate(all="ignore"):
        bfmi = array_stats.bfmi(draws.stats["energy"])
    problems += _problems_of_trajectories(draws.stats, bfmi)
    divergences = int(draws.stats["diverging"].sum())
    max_tree_depth = int(draws.stats["tree_depth"].max())
    return Diagnostics(tuple(problems), table, divergences, max_tree_depth, bfmi)


def _problems_of_parameters(
    table: pd.DataFrame, usable: NDArray[np.bool_], chains: int, length: int
) -> list[str]:
    if length < _FEWEST_DRAWS:
        return [f"{length} draws a chain are too few to diagnose. Sample with draws=1000."]
    problems = []
    if not usable.all():
        problems.append(
            f"The draws of {listing(list(table.index[~usable]))} never move, or are not finite. "
            "Look for a prior far narrower than the data, or for columns of extreme size."
        )
    if chains == 1:
        problems.append("One chain cannot be checked against another. Sample with chains=4.")

    limit = most_r_hat(len(table))
    high_r_hat = table["r_hat"][table["r_hat"] > limit]
    if len(high_r_hat):
        problems.append(
            f"The chains disagree about {listing(list(high_r_hat.index))} (R-hat up to "
            f"{high_r_hat.max():.3f}, limit {limit}). Raise tune and draws; if it persists, use "
            "tighter priors or drop nearly duplicate predictors."
        )

    ess = table[["ess_bulk", "ess_tail"]].min(axis=1)
    low_ess = ess[ess < LEAST_ESS]
    if len(low_ess):
        needed = _MARGIN * length * LEAST_ESS / low_ess.min()
        advised = 100 * int(np.ceil(needed / 100))
        problems.append(
            f"The draws of {listing(list(low_ess.index))} are worth as few as {low_ess.min():.0f} "
            f"independent ones, and {LEAST_ESS} are needed. Sample with draws={advised}."
        )
    return problems


def _problems_of_effects(name: str, effects: Array) -> list[str]:
    """Of effects (level, column, chain, draw), judged by the few whose chains drift most."""
    figures = convergence.of_least_settled(effects.reshape(-1, *effects.shape[2:]))
    by_column = dict(zip(convergence.COLUMNS, figures.T, strict=True))
    if np.isnan(by_column["ess_bulk"]).any():
        return [f"Some effects of {name} never move, or are not finite."]
    ess = by_column["ess_bulk"].min(initial=np.inf)
    r_hat = np.nan_to_num(by_column["r_hat"], nan=1).max(initial=1)  # one chain has none
    if r_hat <= _MOST_R_HAT_OF_EFFECTS and ess >= _LEAST_ESS_OF_EFFECTS:
        return []
    return [
        f"Some effects of {name} are poorly sampled (R-hat up to {r_hat:.3f}, limit "
        f"{_MOST_R_HAT_OF_EFFECTS}; ESS down to {ess:.0f}, and {_LEAST_ESS_OF_EFFECTS} are "
        "needed). Raise tune and draws."
    ]


def _problems_of_trajectories(stats: dict[str, Any], bfmi: Array) -> list[str]:
    problems = []
    divergences = stats["diverging"].sum()
    if divergences:
        problems.append(
            f"{divergences} of {stats['diverging'].size} transitions diverged, so part of the "
            "posterior may be missed. Raise target_accept towards 1, or use tighter priors."
        )
    cut_short = stats["reached_max_treedepth"].mean()
    if cut_short > _MOST_AT_MAX_DEPTH:
        problems.append(
            f"{cut_short:.0%} of the trajectories were cut short at the deepest tree allowed. "
            "Raise tune, or use tighter priors."
        )
    if bfmi.min() < LEAST_BFMI:
        problems.append(
            f"A chain explores the tails slowly (BFMI {bfmi.min():.2f}, limit {LEAST_BFMI}). "
            "Use priors with lighter tails, or raise draws."
        )
    return problems
