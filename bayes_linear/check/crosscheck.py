"""The modes and the draws, held against answers that were reached another way."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_linear.check.comparisons import (
    Comparison,
    chance_tolerance,
    compared,
    unavailable,
)
from bayes_linear.check.identities import Identity, identities
from bayes_linear.check.references import (
    PROBABILITIES,
    NotGaussian,
    Reference,
    Unavailable,
    has_reference,
    reference,
)
from bayes_linear.display import Displayed, Panel
from bayes_linear.errors import InputError
from bayes_linear.inference.convergence import standardised
from bayes_linear.inference.draws import Draws
from bayes_linear.model.problem import Problem

_ROUGH = 8  # the ratio of a scale's 90% quantile to its 10% quantile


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
        return (
            f"All {passed} {'' if self.complete else 'available '}comparisons passed. "
            "That vouches for the computation, and not for the choice of model."
        )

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
    from bayes_linear.check.modes import check_modes
    from bayes_linear.check.textbook import check_densities

    modes, drawn = list(check_modes(problem)), list(_check_draws(problem, draws))
    densities = list(check_densities(problem, draws))
    if all(row.status == "unavailable" for row in modes + drawn):
        # That two densities agree says nothing of an answer, unless one is held against them.
        densities = [row for row in densities if row.status != "passed"]
    rows = [*modes, *densities, *drawn]
    return Check(pd.DataFrame(rows, columns=list(Comparison._fields)))


def _check_draws(problem: Problem, draws: Draws) -> Iterator[Comparison]:
    try:
        if draws.beta[..., 0].size < 100 or draws.beta.shape[1] < 4:
            raise Unavailable("there are too few draws to estimate their Monte Carlo error")
        if problem.latent:
            yield from _check_latent_draws(problem, draws)
        elif not has_reference(problem):
            yield from _check_identities(list(identities(problem, draws)), draws)
        else:
            try:
                yield from _check_reference(problem, draws, reference(problem))
            except NotGaussian:  # the identities are a weaker test, and hold of any shape
                with contextlib.suppress(Unavailable):
                    yield from _check_identities(list(identities(problem, draws)), draws)
                raise
    except InputError as why:
        yield unavailable("draws against the posterior", why)


def _check_latent_draws(problem: Problem, draws: Draws) -> Iterator[Comparison]:
    from bayes_linear.check.latent_identities import latent_identities
    from bayes_linear.check.quadrature import by_quadrature
    from bayes_linear.inference.mixed.system import lost_in_rounding

    if lost_in_rounding(problem, draws.scales):
        raise Unavailable("the rows are fitted so closely that the reference is lost in rounding")
    if expected := by_quadrature(problem):
        yield from _check_reference(problem, draws, expected)
    found: list[Identity] = []
    try:
        found.extend(latent_identities(problem, draws))
    finally:  # those that could be made count, whatever stopped the others
        yield from _check_identities(found, draws) if found else ()
    if problem.joint:
        raise Unavailable(f"under {problem.joint.word}, only the latent terms' scales are compared")


def _check_reference(problem: Problem, draws: Draws, expected: Reference) -> Iterator[Comparison]:
    from arviz_stats.base import array_stats as az

    names, values = draws.parameters(problem.names)
    # With few rows to spare, or for a scale that is known only roughly, the tails are so heavy
    # that a mean of draws is far from normal. The median takes its place.
    count = min([problem.n, *(len(term.rows) for term in problem.latent)])
    few = count - problem.priors.flat.sum() < 12 and bool(draws.scales)
    heavy = np.full(len(names), few)
    heavy[problem.d :] |= (expected.quantiles[-1] > _ROUGH * expected.quantiles[0])[problem.d :]
    tolerance = chance_tolerance(3 * len(names))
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
                yield compared(name, term, (value, truth), gap, tolerance, "MCSE")


def _check_identities(found: list[Identity], draws: Draws) -> Iterator[Comparison]:
    from arviz_stats.base import array_stats as az

    tolerance = chance_tolerance(sum(len(identity.values) for identity in found))
    for identity in found:
        misses, least = identity.values - identity.expected, identity.sd
        misses = misses.reshape(len(misses), len(draws.beta), -1)
        with np.errstate(all="ignore"):
            sd = np.maximum(misses.std(axis=(1, 2)), least)
            if least:  # wrong draws can have tails so heavy that their own sd would excuse them
                sd = np.minimum(sd, np.quantile(np.abs(misses), 0.9, axis=(1, 2)).clip(3 * least))
            errors = sd / np.sqrt(az.ess(standardised(misses)[0], method="mean"))
        for name, miss, error in zip(
            identity.parameters, misses.mean(axis=(1, 2)), errors, strict=True
        ):
            values = identity.expected + miss, identity.expected
            yield compared(identity.name, name, values, miss / error, tolerance, "MCSE")
