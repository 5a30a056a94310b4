"""Whether the residuals of neighbouring rows are alike, where the model has them independent.

If they are, the rows hold less information than the model counts, and its intervals are too narrow.
In a panel of states and years, say, a state that is above its line in one year tends to be so in
the next. Nothing says which column is time, or which rows belong together, so `arrangements.py`
offers each likely way to pair the rows. Over an arrangement's pairs (i, j) of residuals e,

    z = Σ eᵢeⱼ / √(Σ eᵢ²eⱼ²).

This is the score test for a correlation within those pairs, as Breusch and Pagan's (1980) is for a
group's effects. Its denominator keeps it near N(0, 1) for independent rows, even if their noise is
skewed, heavy-tailed or uneven. The check's statistic is the z that is furthest from 0. The
replicates get the same choice, which allows for the search.

That allowance costs power. So the likeliest fault of a grouped model, a slope that differs between
its own groups, is also a statistic by itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Rows
from bayes_linear.inputs.design.sparse import as_csr
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import thinned
from bayes_linear.posterior.validate.arrangements import (
    FEWEST_KEPT,
    Arrangement,
    Codes,
    likely_arrangements,
)
from bayes_linear.posterior.validate.follow_up import FollowUp
from bayes_linear.posterior.validate.statistics import Replicator, furthest_from_zero
from bayes_linear.runtime.threads import across_cores

NEIGHBOURS = "neighbouring residuals"
SLOPES = "slopes that vary by group"

# These bound the work at a second or two, whatever the size of the table.
_EVALUATED_ROWS = 12_000  # shared among the arrangements, and the outputs of the linear predictor
_EVALUATED_CELLS = 400 * _EVALUATED_ROWS  # rows × draws, so the most rows get 400 draws
# Every arrangement reads the residuals, so they are taken a few draws at a time: about 1 MB, which
# a core's cache holds, but enough draws for NumPy's inner loops. Neither changes a statistic.
_CACHED, _FEWEST_AT_ONCE = 2**17, 16

# These choose the advice, and change no statistic.
_CLEAR_Z = 3.0  # which independent rows reach in size about once in 400 times
_NEARLY = 0.7  # of the greatest z. An arrangement that reaches it explains about as much

_CLUSTER = (
    'Or keep the model, and correct its intervals by cluster="id", the column of such groups.'
)


class Autocorrelation(NamedTuple):
    """The statistic of the data and of a replicate at S draws, and what to do if they differ."""

    observed: Array
    simulated: Array
    advice: str


def autocorrelations(
    fitted: FittedModel, rows: Rows, rng: np.random.Generator
) -> dict[str, Autocorrelation]:
    """The two statistics by name, or those of them for which the rows have neighbours."""
    arrangements, arranged_rows = likely_arrangements(
        fitted.design, rows, fitted.problem.moments.weight
    )
    if not arrangements:
        return {}
    outputs = [k for k, output in enumerate(fitted.problem.family.outputs) if not output.auxiliary]
    most_rows = max(_EVALUATED_ROWS // len(outputs), FEWEST_KEPT * len(arrangements))
    if arranged_rows > most_rows:
        share = most_rows // len(arrangements)
        arrangements = [arrangement.at_most(share) for arrangement in arrangements]

    places = np.unique(np.concatenate([arrangement.rows for arrangement in arrangements]))
    block = rows.take(places)
    draws = _EVALUATED_CELLS // min(len(block) * len(outputs), _EVALUATED_ROWS)
    at = Replicator.of(thinned(fitted, draws), block, rng)

    # A survey's residuals average 0 only with their weights.
    weights = block.weights[:, None] if fitted.design.spec.sampling_weights else 1
    residuals = (_scaled(weights * e) for e in _real_and_replicated_residuals(at, outputs, rng))
    observed, simulated = (z_scores(arrangements, e, places) for e in residuals)

    def among(chosen: list[int]) -> Autocorrelation:
        return Autocorrelation(
            furthest_from_zero(observed[chosen]),
            furthest_from_zero(simulated[chosen]),
            _advice([arrangements[k] for k in chosen], observed[chosen].mean(axis=1)),
        )

    statistics = {NEIGHBOURS: among(list(range(len(arrangements))))}
    slopes = [k for k, arrangement in enumerate(arrangements) if arrangement.of_group_slope]
    if slopes:
        statistics[SLOPES] = among(slopes)
    return statistics


def _real_and_replicated_residuals(
    at: Replicator, outputs: list[int], rng: np.random.Generator
) -> list[Array]:
    """Each is (output, rows, S). Those of times are the events seen less those expected."""
    if isinstance(at.problem.family, Survival):
        follow_ups = FollowUp.real(at, rng), FollowUp.replicated(at, rng)
        return [follow_up.martingale_residuals() for follow_up in follow_ups]
    return [_residuals(y, at, outputs) for y in (at.completed(rng), at.draw(rng))]


def _residuals(y: Array, at: Replicator, outputs: list[int]) -> Array:
    """The score in the linear predictor η, which is (y − η)/σ² for a normal.

    Ranks, and values within brackets, take the difference from what is expected.
    """
    family = at.problem.family
    if family.support.ended_by:
        return (y - at.mean())[None]
    if family.support.ordered:
        chances = at.mean()
        expected_rank = np.tensordot(np.arange(len(chances)), chances, 1)
        return (y - expected_rank)[None]
    score = family.score(y, at.eta, **at.given)
    return score[outputs] if has_several_outputs(family) else score[None]


def _scaled(e: Array) -> Array:
    """(rows, output, S). z does not depend on the scale, and this one keeps e⁴ in range."""
    return e.swapaxes(0, 1) / np.abs(e).max()


def z_scores(arrangements: Sequence[Arrangement], e: Array, places: Codes) -> Array:
    """z, (arrangement, S), from the residuals e, (rows, output, S), of the rows at these `places`.

    The places are sorted. The pairs of all outputs are pooled.
    """
    n, outputs, S = e.shape
    pairings = [_Pairs(arrangement, places) for arrangement in arrangements]
    size = max(_CACHED // (n * outputs), _FEWEST_AT_ONCE)

    def of_some_draws(start: int) -> Array:
        some = np.ascontiguousarray(e[..., start : start + size]).reshape(n, -1)
        squares = some**2
        fourths = squares**2
        totals = [pairs.totals(some, squares, fourths) for pairs in pairings]
        return np.reshape(totals, (len(pairings), 2, outputs, -1)).sum(axis=2)

    totals = np.concatenate(list(across_cores(of_some_draws, range(0, S, size))), axis=-1)
    return np.array([pairs.z(*both) for pairs, both in zip(pairings, totals, strict=True)])


class _Pairs:
    """An arrangement's pairs (i, j) among n rows. A row's a is its residual × its multiplier."""

    def __init__(self, arrangement: Arrangement, places: Codes) -> None:
        starts = np.flatnonzero(np.diff(arrangement.cells, prepend=-1))
        bounds = np.append(starts, len(arrangement.rows))
        members = np.searchsorted(places, arrangement.rows)
        self._sizes = np.diff(bounds)
        # (cell, n) matrices, which take e, e² and e⁴ to each cell's Σa, Σa² and Σa⁴.
        self._to_sums, self._to_squares, to_fourths = (
            as_csr((arrangement.multiplier**power, members, bounds), (len(starts), len(places)))
            for power in (1, 2, 4)
        )
        self._to_weighted_fourths = (0.5 / self._sizes**2) @ to_fourths  # (n,)
        series = arrangement.series
        self._follows = None if series is None else 1.0 * (np.diff(series[starts]) == 0)

    def totals(self, e: Array, squares: Array, fourths: Array) -> tuple[Array, Array]:
        """Σ aᵢaⱼ and Σ aᵢ²aⱼ², for each column of the residuals e, (n, ·), and of their powers."""
        sums = self._to_sums @ e
        if self._follows is not None:  # The pairs are of one cell's sum with the next one's.
            products = sums[:-1] * sums[1:]
            return self._follows @ products, self._follows @ products**2

        # Σ aᵢaⱼ over a cell's pairs is ((Σa)² − Σa²)/2, and likewise for the squares. As in an
        # analysis of variance, a pair's weight is 1 over its cell's size, or the largest cells
        # would decide.
        sums_of_squares = self._to_squares @ squares
        total = (0.5 / self._sizes) @ (sums**2 - sums_of_squares)
        variance = (0.5 / self._sizes**2) @ sums_of_squares**2 - self._to_weighted_fourths @ fourths
        return total, variance

    def z(self, total: Array, variance: Array) -> Array:
        """From those totals. It is 0 if there is no pair."""
        sd = np.sqrt(np.abs(variance))  # rounding error can take it just below 0
        z = np.divide(total, sd, out=np.zeros_like(total), where=sd != 0)
        if self._follows is not None:
            return z
        # A series may alternate, but no term makes the rows of a group unlike each other.
        return _unskewed(z.clip(0), self._sizes)


def _unskewed(z: Array, sizes: Codes) -> Array:
    """A few large cells make z as skewed as a χ², and its long tail would hide other arrangements.

    Wilson and Hilferty's (1931) cube root mends that. For normal residuals in cells of these
    `sizes` the skewness is γ = 6·triples/pairs^1.5, where each is counted with its weight.
    """
    pairs = (special.comb(sizes, 2) / sizes**2).sum()
    triples = (special.comb(sizes, 3) / sizes**3).sum()
    if not triples:
        return z
    gamma = 6 * triples / pairs**1.5
    return 6 / gamma * (np.cbrt(1 + gamma * z / 2) - 1) + gamma / 6


def _advice(arrangements: list[Arrangement], z: Array) -> str:
    """That of the first arrangement, and so the simplest, that explains about as much as any."""
    leading = np.flatnonzero(np.abs(z) >= _NEARLY * np.abs(z).max())
    chosen = leading[0] if len(leading) else 0  # there is none if z is NaN
    if arrangements[chosen].series is None:
        # A series gives the rows of each time one effect, so it does a group's work as well. It is
        # preferred if it is on the columns of a leading arrangement, and is itself clear.
        columns = {arrangements[k].wording.columns for k in leading} - {frozenset()}
        is_candidate = [x.series is not None and x.wording.columns in columns for x in arrangements]
        z_of_series = np.where(is_candidate, z, 0)
        if z_of_series.max() > _CLEAR_Z:
            chosen = z_of_series.argmax()
    _, where, remedy = arrangements[chosen].wording
    if z[chosen] < 0:
        return f"Residuals alternate {where}. {remedy}"
    return f"Residuals are alike {where}, so intervals may be too narrow. {remedy} {_CLUSTER}"
