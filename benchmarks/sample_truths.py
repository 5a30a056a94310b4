"""Awkward samples whose truth is known: with gaps, unequal chances, clusters, or for a quantile.

As in `benchmarks.truths`, nothing here imports the package.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from scipy.special import expit

from benchmarks import truths as t

_POPULATION = 20_000  # rows that stand for it, in an average


# Gaps. A third of x is missing, far more often where the response is high.


def with_gaps(rng: Generator, whole: t.Study) -> t.Study:
    rows = whole.data
    height = stats.zscore(stats.rankdata(rows["y"]))
    is_seen = rng.random(len(rows)) > expit(1.5 * height - 1)
    return replace(whole, data=rows.assign(x=rows["x"].where(is_seen)), over=rows)


def gaps_in_a_product(rng: Generator) -> t.Study:
    """The coefficient is that of arm:x."""

    def expected(rows: pd.DataFrame) -> np.ndarray:
        return t.line(rows) + 0.6 * (rows["arm"] * rows["x"]).to_numpy()

    rows = t.people(rng, 200)
    whole = t.study(rows, expected(rows) + t.normal(rng, len(rows)), expected)
    return with_gaps(rng, replace(whole, coefficient=0.6))


def gaps_in_a_smooth(rng: Generator) -> t.Study:
    def expected(rows: pd.DataFrame) -> np.ndarray:
        return (t.SLOPE * rows["arm"] + np.sin(1.5 * rows["x"])).to_numpy()

    rows = t.people(rng, 200)
    y = expected(rows) + 0.7 * t.normal(rng, len(rows))
    return with_gaps(rng, t.study(rows, y, expected))


def gaps_before_a_time(rng: Generator) -> t.Study:
    """x is skewed, and the coefficient is its own."""
    return with_gaps(rng, replace(t.lifetimes(rng, t.bathtub), coefficient=0.4))


# Rows that are not independent draws of equal chance.


def _of_population(whole: t.Study) -> t.Study:
    """Where x is a standard normal."""
    x = stats.norm.ppf((np.arange(_POPULATION) + 0.5) / _POPULATION)
    return replace(whole, over=pd.DataFrame({"x": x}))


def unequal_chances(rng: Generator) -> t.Study:
    """About 300 rows. One with a high y is up to ten times as likely to be chosen."""
    rows = t.people(rng, 3000)
    y = t.line(rows) + t.normal(rng, len(rows))
    whole = t.study(rows, y, t.line)
    chance = 0.02 + 0.18 * expit(2 * (whole.data["y"] - 0.5))
    chosen = whole.data.assign(w=1 / chance)[rng.random(len(chance)) < chance]
    return _of_population(replace(whole, data=chosen))


def left_in_clusters(rng: Generator, count: int, effects: t.Noise) -> t.Study:
    """Clusters of uneven size, of which half are treated."""
    return _of_population(t.clustered(rng, count, effects))


def events_in_strata(rng: Generator) -> t.Study:
    """Two clusters in each of 15 strata, with weights. A cluster's rows share some luck."""

    def chance(rows: pd.DataFrame) -> np.ndarray:
        return expit(t.line(rows) - 1)

    rows = t.people(rng, 900)
    g = np.arange(len(rows)) // 30
    luck = stats.norm.cdf(0.4 * t.normal(rng, g.max() + 1)[g] + 0.84**0.5 * t.normal(rng, len(g)))
    rows = rows.assign(stratum=g // 2, g=g % 2, w=rng.lognormal(5, 0.6, len(g)))
    return _of_population(t.study(rows, luck < chance(rows), chance, chance(rows)))


# Quantiles.


def skewed_noise_that_varies(rng: Generator, q: float, n: int = 300) -> t.Study:
    """Exponential noise, whose scale rises with x and is wider in the small arm."""

    def scale(rows: pd.DataFrame) -> np.ndarray:
        return (1 + 0.5 * rows["arm"] + 0.5 * rows["x"]).to_numpy()

    def quantile(rows: pd.DataFrame) -> np.ndarray:
        return t.line(rows) + scale(rows) * noise.ppf(q)

    noise, rows = stats.expon(-1), t.awkward_people(rng, n)
    y = t.line(rows) + scale(rows) * noise.rvs(len(rows), random_state=rng)
    whole = t.study(rows, y, quantile, quantile(rows))
    return replace(whole, coefficient=t.SLOPE + 0.5 * noise.ppf(q))
