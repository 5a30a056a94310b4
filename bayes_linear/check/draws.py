"""The draws, held against what the posterior must show. This catches a fault in a sampler.

The strongest test that the model allows is taken:

    Gaussian noise and normal priors     the exact posterior                  references.py
    Other models with no latent terms    importance sampling                  importance.py
    Where that cannot serve              Stein's identities                   identities.py
    Latent terms                         Stein's identities                   latent_identities.py
      with one or two scales             and quadrature, where it is exact    quadrature.py

Every gap is an average over the draws, less what it should be, in Monte Carlo standard errors
(MCSE). The MCSE is sd/√ESS, with ArviZ's effective sample size, so a sound gap is standard normal
and `chance_tolerance` gives its limit. With an ESS of 4,000, a limit of 5 MCSE is 0.08 sd.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.comparisons import (
    Comparison,
    Unavailable,
    chance_tolerance,
    compared,
    unavailable,
)
from bayes_linear.check.identities import Identity, identities
from bayes_linear.check.importance import NotGaussian, by_importance_sampling
from bayes_linear.check.latent_identities import latent_identities
from bayes_linear.check.quadrature import by_quadrature
from bayes_linear.check.references import PROBABILITIES, Reference, exact_reference
from bayes_linear.errors import InputError
from bayes_linear.inference.conjugate.regression import has_exact_posterior
from bayes_linear.inference.convergence import standardised
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.system import lost_in_rounding
from bayes_linear.model.problem import Problem

# A rule of thumb for when an ESS can be estimated, and a mean of draws is about normal.
_FEWEST_DRAWS = 100
# ArviZ gives no ESS for shorter chains.
_SHORTEST_CHAIN = 4
# Two rules of thumb for tails so heavy that a mean of draws is far from normal. Under an inferred
# scale a flat coefficient is Student's t, with about as many degrees of freedom as spare rows.
_FEWEST_SPARE_ROWS = 12
# And a scale is known only roughly if its 90% quantile is over so many times its 10% quantile.
_WIDEST_RATIO = 8


def check_draws(problem: Problem, draws: Draws) -> Iterator[Comparison]:
    chains, length = draws.beta.shape[:2]
    try:
        if chains * length < _FEWEST_DRAWS or length < _SHORTEST_CHAIN:
            raise Unavailable("there are too few draws to estimate their Monte Carlo error")
        if problem.latent:
            yield from _with_latent_terms(problem, draws)
        else:
            yield from _without_latent_terms(problem, draws)
    except InputError as why:
        yield unavailable("draws against the posterior", why)


def _without_latent_terms(problem: Problem, draws: Draws) -> Iterator[Comparison]:
    if problem.wide or problem.joint:  # so no Gaussian has the whole posterior's shape
        yield from _against_identities(identities(problem, draws), draws)
        return
    if has_exact_posterior(problem):
        yield from _against_reference(problem, draws, exact_reference(problem))
        return
    try:
        reference = by_importance_sampling(problem)
    except NotGaussian as not_gaussian:
        # The identities hold of any shape. They are a weaker test, so the table still says why
        # there is no reference.
        try:
            yield from _against_identities(identities(problem, draws), draws)
        except Unavailable:
            raise not_gaussian from None
        raise
    yield from _against_reference(problem, draws, reference)


def _with_latent_terms(problem: Problem, draws: Draws) -> Iterator[Comparison]:
    if lost_in_rounding(problem, draws.scales):
        raise Unavailable("the rows are fitted so closely that the reference is lost in rounding")
    reference = by_quadrature(problem)
    if reference is not None:
        yield from _against_reference(problem, draws, reference)

    available: list[Identity] = []
    try:
        for identity in latent_identities(problem, draws):
            available.append(identity)
    except InputError:  # those that could be made count, whatever stopped the others
        yield from _against_identities(available, draws)
        raise
    yield from _against_identities(available, draws)


def _against_reference(
    problem: Problem, draws: Draws, reference: Reference
) -> Iterator[Comparison]:
    """Each parameter's centre, and its 10% and 90% quantiles, which tell its spread.

    The centre is the mean, or the median where the tails are heavy.
    """
    names, values = draws.parameters(problem.names)
    heavy = _has_heavy_tails(problem, draws, reference)
    tolerance = chance_tolerance(3 * len(names))

    def rows(statistic: str, which: Any, drawn: Array, true: Array, gaps: Array) -> Any:
        name = f"{statistic} against {reference.name}"
        return [
            compared(
                name, names[j], drawn[j], true[j], gap=gaps[j], tolerance=tolerance, unit="MCSE"
            )
            for j in np.flatnonzero(which)
        ]

    means = values.mean(axis=(1, 2))
    yield from rows("mean", ~heavy, means, reference.mean, _gaps_of_means(values, reference))
    for k, p in enumerate(PROBABILITIES):
        which = heavy if p == 0.5 else np.ones_like(heavy)
        if which.any():
            quantiles = np.quantile(values, p, axis=(1, 2))
            gaps = _gaps_of_quantiles(values, reference, k)
            yield from rows(f"{p:.0%} quantile", which, quantiles, reference.quantiles[k], gaps)


def _has_heavy_tails(problem: Problem, draws: Draws, reference: Reference) -> Any:
    """For each parameter, whether its median must stand in for its mean."""
    # A latent term's scale is learnt from its levels, as σ is from the rows.
    observations = min([problem.n, *(len(term.rows) for term in problem.latent)])
    spare = observations - problem.priors.flat.sum()
    if draws.scales and spare < _FEWEST_SPARE_ROWS:
        return np.ones(len(reference.mean), bool)
    low, _, high = reference.quantiles[:, problem.d :]
    return np.concatenate([np.zeros(problem.d, bool), high > _WIDEST_RATIO * low])


@np.errstate(all="ignore")
def _gaps_of_means(values: Array, reference: Reference) -> Array:
    """`values` is (parameter, chain, draw). The reference's own error adds to that of the draws."""
    mcse = reference.sd / np.sqrt(_ess(values, method="mean"))
    return (values.mean(axis=(1, 2)) - reference.mean) / np.hypot(mcse, reference.mean_error)


@np.errstate(all="ignore")
def _gaps_of_quantiles(values: Array, reference: Reference, k: int) -> Array:
    """Those of the share of draws below the reference's k-th quantile.

    That share should be p, and has the binomial error √(p(1 − p)/ESS) whatever the density is.
    """
    p = PROBABILITIES[k]
    share = (values <= reference.quantiles[k][:, None, None]).mean(axis=(1, 2))
    mcse = np.sqrt(p * (1 - p) / _ess(values, method="quantile", prob=p))
    of_reference = np.broadcast_to(reference.probability_error, reference.quantiles.shape)[k]
    return (share - p) / np.hypot(mcse, of_reference)


def _against_identities(identities: Sequence[Identity], draws: Draws) -> Iterator[Comparison]:
    """The mean of each identity's values, against what it must be."""
    if not identities:
        return
    chains = len(draws.beta)
    tolerance = chance_tolerance(sum(len(identity.parameters) for identity in identities))
    for identity in identities:
        name, expected = identity.name, identity.expected
        misses = (identity.values - expected).reshape(len(identity.parameters), chains, -1)
        means = misses.mean(axis=(1, 2))
        with np.errstate(all="ignore"):
            mcse = _sd_of_misses(misses, identity.least_sd) / np.sqrt(_ess(misses, method="mean"))
        for term, mean, error in zip(identity.parameters, means, mcse, strict=True):
            gap = mean / error
            yield compared(
                name, term, expected + mean, expected, gap=gap, tolerance=tolerance, unit="MCSE"
            )


def _sd_of_misses(misses: Array, least_sd: float) -> Array:
    """Of each parameter of (parameter, chain, draw), kept within what sound draws could show."""
    sd = misses.std(axis=(1, 2))
    if not least_sd:
        return sd
    # Wrong draws can have tails so heavy that their own sd would excuse them. So an sd beyond
    # three times the least counts only as far as a tenth of the misses reach. Both numbers are
    # rules of thumb, which trade false alarms for power.
    most_sd = np.maximum(np.quantile(np.abs(misses), 0.9, axis=(1, 2)), 3 * least_sd)
    return np.clip(sd, least_sd, most_sd)


def _ess(values: Array, **options: Any) -> Array:
    """ArviZ's effective sample size of each parameter of (parameter, chain, draw)."""
    from arviz_stats.base import array_stats

    at_unit_spread, _ = standardised(values)
    return array_stats.ess(at_unit_spread, **options)
