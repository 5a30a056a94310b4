"""`find_MAP` and the draws, held against answers that were reached another way."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear.analysis.check.identities import Identity, identities, wide_identities
from bayes_linear.analysis.check.references import PROBABILITIES, Reference, Unavailable, reference
from bayes_linear.analysis.check.stationarity import steepest_slope
from bayes_linear.analysis.convergence import standardised
from bayes_linear.display import Displayed, Panel
from bayes_linear.draws import Draws
from bayes_linear.errors import InputError
from bayes_linear.graphs.optimise import find_map, whitening_at
from bayes_linear.problem.problem import Problem
from bayes_linear.problem.qr import condition, inverse
from bayes_linear.solvers.approximation import Approximation, approximate
from bayes_linear.solvers.found import Mode
from bayes_linear.solvers.mode import closed_form

MODE_TOLERANCE = 1e-6  # posterior sds
KINKED_TOLERANCE = 1e-3  # nats
FALSE_ALARMS = 2e-4  # the chance that sound draws fail any comparison; 0.1% is promised
# An ESS is itself an estimate. For NUTS it runs about 5% high and varies by 8%, which gives the
# gaps heavier tails than a normal's.
_ESS_DOUBT = 1.1
_ROUGH = 8  # the ratio of a scale's 90% quantile to its 10% quantile

_MAP, _ROWS = "find_MAP against the closed form", "gradient on the raw rows"
_COLUMNS = [
    "comparison",
    "term",
    "value",
    "reference",
    "gap",
    "tolerance",
    "unit",
    "status",
    "note",
]
type Row = tuple[Any, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Check(Displayed):
    """`table` has a row for each comparison, whose `status` is passed, failed or unavailable."""

    table: pd.DataFrame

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
        counts = self.table["status"].value_counts()
        passed, failed = counts.get("passed", 0), counts.get("failed", 0)
        if failed:
            return f"{failed} of {passed + failed} comparisons failed. Do not rely on this fit."
        if not passed:
            return "Nothing could be compared, so this check says nothing about the fit."
        return f"All {passed} {'' if self.complete else 'available '}comparisons passed."

    def _panel(self) -> Panel:
        missing = self.table[self.table["status"] == "unavailable"]
        made = self.table.drop(missing.index)
        # One line for each kind of comparison: the term that came closest to failing.
        closeness = (made["gap"] / made["tolerance"]).fillna(np.inf)
        worst = made.loc[closeness.groupby(made["comparison"], sort=False).idxmax()]
        shown = worst.set_index("comparison").rename(columns={"term": "worst term"})
        notes = [f"Unavailable, {row.comparison}: {row.note}" for row in missing.itertuples()]
        table = shown.drop(columns="note").rename_axis(None) if len(shown) else None
        return Panel("Cross-check", (self.verdict, *notes), table)


def check(problem: Problem, draws: Draws) -> Check:
    on_mode = _check_grouped_mode if problem.groups else _check_mode
    rows = [*on_mode(problem), *_check_draws(problem, draws)]
    return Check(pd.DataFrame(rows, columns=_COLUMNS))


def _compared(name: str, term: str, values: Any, gap: Any, tolerance: float, unit: str) -> Row:
    status = "passed" if abs(gap) <= tolerance else "failed"
    return name, term, *map(float, values), abs(float(gap)), tolerance, unit, status, ""


def _unavailable(name: str, why: object) -> Row:
    return name, "", np.nan, np.nan, np.nan, np.nan, "", "unavailable", str(why)


def _check_mode(problem: Problem) -> Iterator[Row]:
    try:
        mode = closed_form(problem)
        at = whitening_at(problem, mode)
    except InputError as why:
        yield _unavailable(_MAP, why)
        return
    tolerance = max(MODE_TOLERANCE, _rounding(problem, at))
    try:
        yield from _check_map(problem, find_map(problem), mode, at, tolerance)
    except InputError as why:
        yield _unavailable(_MAP, why)
    try:
        slope = steepest_slope(problem, at)
        yield _compared(_ROWS, "", (slope, 0), slope, tolerance, "1/sd")
    except InputError as why:
        yield _unavailable(_ROWS, why)


def _check_grouped_mode(problem: Problem) -> Iterator[Row]:
    from bayes_linear.analysis.check.group_modes import mode_pairs

    try:
        mode = closed_form(problem)
        pairs, arrived = (
            list(mode_pairs(problem, mode)),
            (find_map(problem).converged, mode.converged),
        )
    except InputError as why:
        yield _unavailable(_MAP, why)
        return
    if not all(arrived):
        yield _compared("both solvers converged", "", arrived, 1, 0.5, "")
    tolerance = max(MODE_TOLERANCE, _rounding(problem, approximate(problem.pooled)))
    for against, term, value, expected, sd in pairs:
        gap = (value - expected) / sd
        yield _compared(
            f"find_MAP against {against}", term, (value, expected), gap, tolerance, "sd"
        )


def _rounding(problem: Problem, at: Approximation) -> float:
    """How many posterior sds the rounding of float64 alone can move a mode."""
    if problem.wide:
        return 0.0
    S = inverse(at.L)
    size = np.linalg.norm(
        np.abs(S) @ (np.abs(at.theta) + np.abs(problem.centring.to_beta(at.theta)))
    )
    return 10 * np.finfo(float).eps * float(size + condition(S) * np.sqrt(problem.n))


def _check_map(
    problem: Problem, found: Mode, mode: Mode, at: Approximation, tolerance: float
) -> Iterator[Row]:
    if not (found.converged and mode.converged):
        yield _compared("both solvers converged", "", (found.converged, mode.converged), 1, 0.5, "")
    if problem.kinked:
        # A mode on a corner need not be unique, so heights are compared and not positions.
        heights = [
            problem.log_density(problem.centring.to_theta(m.beta), m.scales) for m in (found, mode)
        ]
        yield _compared(
            _MAP, "log density", heights, np.subtract(*heights), KINKED_TOLERANCE, "nats"
        )
        return
    sds = at.beta_sd(problem.centring)
    pairs = list(zip(problem.names, found.beta, mode.beta, sds, strict=True))
    for name in problem.free:
        sd = mode.scales[name] * at.spreads[name]
        pairs.append((name, found.scales[name], mode.scales[name], sd))
    for term, value, expected, sd in pairs:
        yield _compared(_MAP, term, (value, expected), (value - expected) / sd, tolerance, "sd")


def _check_draws(problem: Problem, draws: Draws) -> Iterator[Row]:
    try:
        if draws.beta[..., 0].size < 100 or draws.beta.shape[1] < 4:
            raise Unavailable("there are too few draws to estimate their Monte Carlo error")
        if problem.groups:
            yield from _check_grouped_draws(problem, draws)
        elif problem.wide:
            yield from _check_identities(list(wide_identities(problem, draws)))
        elif problem.independent:
            yield from _check_reference(problem, draws, reference(problem))
        else:
            yield from _check_identities(list(identities(problem, draws)))
    except InputError as why:
        yield _unavailable("draws against the posterior", why)


def _check_grouped_draws(problem: Problem, draws: Draws) -> Iterator[Row]:
    from bayes_linear.analysis.check.group_identities import group_identities
    from bayes_linear.analysis.check.quadrature import by_quadrature
    from bayes_linear.solvers.groups.system import lost_in_rounding

    if lost_in_rounding(problem, draws.scales):
        raise Unavailable("the rows are fitted so closely that the reference is lost in rounding")
    if expected := by_quadrature(problem):
        yield from _check_reference(problem, draws, expected)
    found: list[Identity] = []
    try:
        found.extend(group_identities(problem, draws))
    finally:  # those that could be made count, whatever stopped the others
        yield from _check_identities(found) if found else ()
    if not problem.independent:
        raise Unavailable("under a horseshoe, only the groups' scales are compared")


def _check_reference(problem: Problem, draws: Draws, expected: Reference) -> Iterator[Row]:
    from arviz_stats.base import array_stats as az

    names, values = draws.parameters(problem.names)
    # With few rows to spare, or for a scale that is known only roughly, the tails are so heavy
    # that a mean of draws is far from normal. The median takes its place.
    count = min([problem.n, *(len(term.rows) for term in problem.groups)])
    few = count - problem.priors.flat.sum() < 12 and bool(draws.scales)
    heavy = np.full(len(names), few)
    heavy[problem.d :] |= (expected.quantiles[-1] > _ROUGH * expected.quantiles[0])[problem.d :]
    tolerance = _tolerance(3 * len(names))
    comparisons = {}
    with np.errstate(all="ignore"):
        unit, mean = standardised(values)[0], values.mean(axis=(1, 2))
        error = np.hypot(expected.sd / np.sqrt(az.ess(unit, method="mean")), expected.mean_error)
        comparisons["mean"] = ~heavy, mean, expected.mean, (mean - expected.mean) / error
        own_errors = np.broadcast_to(expected.probability_error, expected.quantiles.shape)
        for p, quantile, own in zip(PROBABILITIES, expected.quantiles, own_errors, strict=True):
            if not (wanted := heavy | (p != 0.5)).any():
                continue
            # Compared as the share of draws below the true quantile, whose error is binomial.
            share = (values <= quantile[:, None, None]).mean(axis=(1, 2))
            ess = az.ess(unit, method="quantile", prob=p)
            gap = (share - p) / np.hypot(np.sqrt(p * (1 - p) / ess), own)
            drawn = np.quantile(values, p, axis=(1, 2))
            comparisons[f"{p:.0%} quantile"] = wanted, drawn, quantile, gap
    for statistic, columns in comparisons.items():
        for term, wanted, value, truth, gap in zip(names, *columns, strict=True):
            if wanted:
                name = f"{statistic} against {expected.name}"
                yield _compared(name, term, (value, truth), gap, tolerance, "MCSE")


def _tolerance(comparisons: int) -> float:
    return float(-_ESS_DOUBT * special.ndtri(FALSE_ALARMS / 2 / comparisons))


def _check_identities(found: list[Identity]) -> Iterator[Row]:
    from arviz_stats.base import array_stats as az

    tolerance = _tolerance(sum(len(identity.values) for identity in found))
    for identity in found:
        misses, least = identity.values - identity.expected, identity.sd
        with np.errstate(all="ignore"):
            sd = np.maximum(misses.std(axis=(1, 2)), least)
            if least:  # wrong draws can have tails so heavy that their own sd would excuse them
                sd = np.minimum(sd, np.quantile(np.abs(misses), 0.9, axis=(1, 2)).clip(3 * least))
            errors = sd / np.sqrt(az.ess(standardised(misses)[0], method="mean"))
        for name, miss, error in zip(
            identity.parameters, misses.mean(axis=(1, 2)), errors, strict=True
        ):
            values = identity.expected + miss, identity.expected
            yield _compared(identity.name, name, values, miss / error, tolerance, "MCSE")
