"""Awkward data whose truth is known, for `benchmarks.coverage`. Nothing here imports the package.

A generator takes a stream of random numbers and gives a `Study`. Its table has the response `y`, a
treatment `arm` that is 0 or 1, and a predictor `x`. In an unbalanced study arm 1 is the small one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import signal, stats
from scipy.special import expit, ndtr, softmax

type OfRows = Callable[[pd.DataFrame], ArrayLike]
type Noise = Callable[[Generator, int], np.ndarray]

ROWS, NEW_ROWS = 150, 30
SLOPE = 0.5  # of `arm`, on the scale of the link
HORIZON = 1.0  # the time at which survival is asked for

# The middles of a thousand equal slices of a distribution, for averages over it.
SLICES = (np.arange(1000) + 0.5) / 1000


@dataclass(frozen=True)
class Study:
    """`expected` is the population's mean response for any rows, or its chance of the last level
    or of surviving. In the `new` rows `y` is what a prediction is of: a fresh response or a chance.
    """

    data: pd.DataFrame
    new: pd.DataFrame
    expected: OfRows
    coefficient: float = SLOPE
    over: pd.DataFrame | None = None  # the rows of which an average is true, if not `data`


# Noises of mean 0 and sd 1.


def normal(rng: Generator, n: int) -> np.ndarray:
    return rng.normal(size=n)


def skewed(rng: Generator, n: int) -> np.ndarray:
    return rng.exponential(size=n) - 1


def heavy(rng: Generator, n: int) -> np.ndarray:
    """Student's t on 3 degrees of freedom."""
    return rng.standard_t(3, n) / np.sqrt(3)


def contaminated(rng: Generator, n: int) -> np.ndarray:
    """One value in ten is six times as far out."""
    return rng.normal(size=n) * np.where(rng.random(n) < 0.1, 6, 1) / np.sqrt(0.9 + 0.1 * 36)


def serial(
    rng: Generator, shape: tuple[int, ...], rho: float, shocks: Noise = normal
) -> np.ndarray:
    """AR(1) series of sd 1 along the last axis, begun early enough to be stationary."""
    longer = *shape[:-1], shape[-1] + 100
    steps = np.sqrt(1 - rho**2) * shocks(rng, np.prod(longer)).reshape(longer)
    return signal.lfilter([1], [1, -rho], steps)[..., 100:]


# What the studies share.


def people(
    rng: Generator, n: int = ROWS, *, treated: float = 0.5, x: Noise = normal
) -> pd.DataFrame:
    """n rows to fit, and then `NEW_ROWS` to predict."""
    arms = [rng.permutation(np.arange(size) < treated * size) for size in (n, NEW_ROWS)]
    return pd.DataFrame({"arm": np.concatenate(arms).astype(int), "x": x(rng, n + NEW_ROWS)})


def awkward_people(rng: Generator, n: int = ROWS) -> pd.DataFrame:
    """A fifth are treated, and x is skewed."""
    return people(rng, n, treated=0.2, x=skewed)


def line(rows: pd.DataFrame) -> np.ndarray:
    return (SLOPE * rows["arm"] + 0.4 * rows["x"]).to_numpy()


def growth(rows: pd.DataFrame) -> np.ndarray:
    return np.exp(1 + line(rows))


def study(
    rows: pd.DataFrame, y: ArrayLike, expected: OfRows, target: ArrayLike | None = None
) -> Study:
    """The last `NEW_ROWS` are held back. `target` is what is predicted of them, if it is not y."""
    new = rows.assign(y=y if target is None else target)[-NEW_ROWS:]
    return Study(rows.assign(y=y)[:-NEW_ROWS], new, expected)


# Numbers.


def linear(rng: Generator, noise: Noise, step: float = 0) -> Study:
    """With a `step`, the response is rounded to its multiples."""
    rows = awkward_people(rng)
    y = line(rows) + noise(rng, len(rows))
    return study(rows, step * np.round(y / step) if step else y, line)


def skewed_about_the_median(rng: Generator) -> Study:
    rows = awkward_people(rng)
    return study(rows, line(rows) + rng.exponential(size=len(rows)) - np.log(2), line)


def noisy_small_arm(rng: Generator, noise: Noise) -> Study:
    rows = people(rng, treated=0.2)
    return study(rows, line(rows) + (1 + 2 * rows["arm"]) * noise(rng, len(rows)), line)


def noise_grows_with_x(rng: Generator) -> Study:
    rows = awkward_people(rng)
    return study(rows, line(rows) + np.exp(0.4 * rows["x"]) * heavy(rng, len(rows)), line)


def floored(rng: Generator, noise: Noise) -> Study:
    """A third of the rows are at a floor of log 2, in single precision. Answers are without it."""
    rows = awkward_people(rng)
    y = 1 + line(rows) + noise(rng, len(rows))
    return study(rows, np.maximum(y, np.log(2)).astype("float32"), lambda d: 1 + line(d), y)


def amounts(rng: Generator, factor: stats.rv_continuous, figures: int = 15) -> Study:
    """The mean times a positive `factor` scaled to average 1, to so many significant figures."""
    rows = awkward_people(rng)
    y = growth(rows) * factor.rvs(len(rows), random_state=rng) / factor.mean()
    return study(rows, [float(f"{each:.{figures}g}") for each in y], growth)


def log_spread_by_arm(rng: Generator) -> Study:
    def sd(rows: pd.DataFrame) -> np.ndarray:
        return np.where(rows["arm"], 1.2, 0.5)

    rows = people(rng)
    y = growth(rows) * rng.lognormal(0, sd(rows))
    return study(rows, y, lambda d: growth(d) * np.exp(sd(d) ** 2 / 2))


def logit_normal_shares(rng: Generator) -> Study:
    def expected(rows: pd.DataFrame) -> np.ndarray:
        return expit(line(rows)[:, None] - 1 + 0.8 * stats.norm.ppf(SLICES)).mean(axis=1)

    rows = awkward_people(rng)
    return study(rows, expit(line(rows) - 1 + rng.normal(0, 0.8, len(rows))), expected)


def rounded_shares(rng: Generator) -> Study:
    """Whole percentages, from 1 to 99."""
    rows = awkward_people(rng)
    mean = expit(line(rows) - 1)
    y = rng.beta(8 * mean, 8 * (1 - mean)).round(2).clip(0.01, 0.99)
    return study(rows, y, lambda d: expit(line(d) - 1))


# Labels.


def binary(rng: Generator, chance: OfRows) -> Study:
    rows = awkward_people(rng, 300)
    return study(rows, rng.random(len(rows)) < chance(rows), chance, chance(rows))


def rare_events(rng: Generator) -> Study:
    """About 20 of them."""
    return binary(rng, lambda d: expit(line(d) - 2.8))


def probit_events(rng: Generator) -> Study:
    return binary(rng, lambda d: ndtr(line(d) - 0.5))


def successes(rng: Generator, row_sd: float = 0) -> Study:
    """Of 1 to several hundred trials. Each row's log odds may have a part of their own."""

    def expected(rows: pd.DataFrame) -> np.ndarray:
        return expit(line(rows)[:, None] - 1 + row_sd * stats.norm.ppf(SLICES)).mean(axis=1)

    rows = awkward_people(rng, 60)
    rows["trials"] = np.ceil(rng.lognormal(2.5, 1.2, len(rows))).astype(int)
    chance = expit(line(rows) - 1 + row_sd * normal(rng, len(rows)))
    return study(rows, rng.binomial(rows["trials"], chance), expected, chance)


def levels(rng: Generator, chances: OfRows) -> Study:
    """`chances` is (rows, levels)."""
    rows = awkward_people(rng, 300)
    y = rng.multinomial(1, chances(rows)).argmax(axis=1)
    return study(rows, y, lambda d: chances(d)[:, -1], chances(rows)[:, -1])


def ranks(rng: Generator, cdf: Callable, cuts: list[float], slopes: ArrayLike = 1.0) -> Study:
    """A hidden score, cut into levels. `slopes` multiplies the predictors' part at each cut."""

    def chances(rows: pd.DataFrame) -> np.ndarray:
        below = cdf(np.array(cuts) - line(rows)[:, None] * slopes)
        return np.diff(np.maximum.accumulate(below, axis=1), prepend=0, append=1)

    return levels(rng, chances)


def rare_choice(rng: Generator) -> Study:
    """The last of three levels has about 20 rows."""
    return levels(rng, lambda d: softmax(np.outer(line(d), [0, -1, 1]) - [0, 0.5, 2.4], axis=1))


# Counts, and zeros.


def counts(rng: Generator, frailty_sd: float = 0) -> Study:
    """Poisson counts, whose rates may have a lognormal factor of mean 1."""
    rows = awkward_people(rng)
    frailty = rng.lognormal(-(frailty_sd**2) / 2, frailty_sd, len(rows))
    return study(rows, rng.poisson(growth(rows) * frailty), growth)


def sparse_counts(rng: Generator) -> Study:
    """Mostly 0, over exposures that differ a hundredfold."""

    def expected(rows: pd.DataFrame) -> np.ndarray:
        return 0.05 * rows["years"].to_numpy() * growth(rows)

    rows = awkward_people(rng)
    rows["years"] = rng.lognormal(0, 1.2, len(rows))
    return study(rows, rng.poisson(expected(rows)), expected)


def with_zeros(rng: Generator, draw: Callable, mean: OfRows) -> Study:
    """A third or so of the rows are 0, and the others are what `draw` makes of their `growth`."""

    def passes(rows: pd.DataFrame) -> np.ndarray:
        return expit(0.7 + 0.5 * rows["x"].to_numpy())

    rows = awkward_people(rng, 200)
    y = (rng.random(len(rows)) < passes(rows)) * draw(growth(rows))
    return study(rows, y, lambda d: passes(d) * mean(d))


def inflated_counts(rng: Generator, frailty_sd: float = 0) -> Study:
    def draw(rate: np.ndarray) -> np.ndarray:
        return rng.poisson(rate * rng.lognormal(-(frailty_sd**2) / 2, frailty_sd, len(rate)))

    return with_zeros(rng, draw, growth)


def hurdle_counts(rng: Generator) -> Study:
    def draw(rate: np.ndarray) -> np.ndarray:
        return stats.poisson.ppf(rng.uniform(np.exp(-rate), 1), rate)

    return with_zeros(rng, draw, lambda d: growth(d) / -np.expm1(-growth(d)))


def hurdle_amounts(rng: Generator) -> Study:
    return with_zeros(rng, lambda mean: mean * rng.lognormal(-(0.8**2) / 2, 0.8, len(mean)), growth)


# Times to an event.


def lifetimes(rng: Generator, baseline: Callable, follow_up: float = 3, n: int = 200) -> Study:
    """Proportional hazards on a cumulative `baseline`, censored evenly up to `follow_up`."""

    def surviving(rows: pd.DataFrame) -> np.ndarray:
        return np.exp(-baseline(HORIZON) * np.exp(line(rows)))

    rows, grid = awkward_people(rng, n), np.geomspace(1e-9, follow_up, 4000)
    hazard = rng.exponential(size=len(rows)) / np.exp(line(rows))
    time, end = np.interp(hazard, baseline(grid), grid), rng.uniform(0, follow_up, len(rows))
    return study(rows.assign(died=time < end), np.minimum(time, end), surviving, surviving(rows))


def bathtub(t: np.ndarray) -> np.ndarray:
    """The cumulative hazard of early deaths, a lull, and then old age."""
    return 0.3 * np.sqrt(t) + (t / 2) ** 5


def hump(t: np.ndarray) -> np.ndarray:
    """The cumulative hazard of a risk that peaks early and then fades."""
    return 0.4 * np.log1p((t / 0.4) ** 4)


def mostly_censored(rng: Generator) -> Study:
    """Weibull times of shape 1.5, of which four in five are censored."""
    found = lifetimes(rng, lambda t: 0.2 * t**1.5, follow_up=2)
    return replace(found, coefficient=-SLOPE / 1.5)  # a log time ratio


def rounded_times(rng: Generator) -> Study:
    """People are seen every half year, so an event is recorded at the visit after it."""
    rows, grid = awkward_people(rng, 200), np.geomspace(1e-9, 4, 4000)
    time = np.interp(rng.exponential(size=len(rows)) / np.exp(line(rows)), hump(grid), grid)
    seen, end = np.ceil(2 * time) / 2, rng.integers(1, 7, len(rows)) / 2

    def surviving(rows: pd.DataFrame) -> np.ndarray:
        return np.exp(-hump(HORIZON) * np.exp(line(rows)))

    return study(rows.assign(died=seen <= end), np.minimum(seen, end), surviving, surviving(rows))


def split_rows(rng: Generator) -> Study:
    """Each person has a row for every half year that they began, and the rows are shuffled."""
    found = lifetimes(rng, hump)
    d = found.data.assign(id=found.data.index)
    parts = [
        d.assign(start=a, y=d.y.clip(upper=a + 0.5), died=d.died & (d.y <= a + 0.5))[d.y > a]
        for a in np.arange(0, 3, 0.5)
    ]
    rows = pd.concat(parts, ignore_index=True).sample(frac=1, random_state=rng)
    return replace(found, data=rows, over=d)


def crossing_hazards(rng: Generator) -> Study:
    """One arm's hazard is constant. The other's starts at 0, and passes it at the time 0.8."""

    def scale(rows: pd.DataFrame) -> np.ndarray:
        return np.where(rows["arm"], 0.4, 0.6) * np.exp(0.4 * rows["x"].to_numpy())

    def surviving(rows: pd.DataFrame) -> np.ndarray:
        return np.exp(-scale(rows) * HORIZON ** np.where(rows["arm"], 1.8, 1))

    rows = people(rng, 300, x=skewed)
    time = (rng.exponential(size=len(rows)) / scale(rows)) ** np.where(rows["arm"], 1 / 1.8, 1)
    end = rng.uniform(1, 4, len(rows))
    return study(rows.assign(died=time < end), np.minimum(time, end), surviving, surviving(rows))


def competing_causes(rng: Generator) -> Study:
    """The first cause comes early, and treatment wards it off. The chance is of the second."""

    def first(rows: pd.DataFrame) -> np.ndarray:
        """Its cumulative hazard is this times √t, and that of the second is 0.4·exp(line)·t²."""
        return 0.4 * np.exp(0.3 * rows["x"] - rows["arm"]).to_numpy()

    def incidence(rows: pd.DataFrame) -> np.ndarray:
        t, second = HORIZON * SLICES[:, None], 0.4 * np.exp(line(rows))
        density = 2 * second * t * np.exp(-first(rows) * np.sqrt(t) - second * t**2)
        return HORIZON * density.mean(axis=0)

    rows = awkward_people(rng, 300)
    a, b = rng.exponential(size=(2, len(rows)))
    end = rng.uniform(0, 3, len(rows))
    times = np.array([end, (a / first(rows)) ** 2, np.sqrt(b / 0.4 / np.exp(line(rows)))])
    rows["state"] = times.argmin(axis=0)
    return study(rows, times.min(axis=0), incidence, incidence(rows))


# Groups. The rows to predict are each of a new level.


def clusters(rng: Generator, count: int, size: float, *, within: bool = False) -> pd.DataFrame:
    """In order of `g`, with lognormal sizes. Whole clusters are treated, or some rows `within`."""
    sizes = np.ceil(rng.lognormal(np.log(size), 0.8, count)).astype(int)
    g = np.repeat(np.arange(count + NEW_ROWS), [*sizes, *[1] * NEW_ROWS])
    arm = rng.integers(2, size=len(g)) if within else g % 2
    return pd.DataFrame({"g": g, "arm": arm, "x": normal(rng, len(g))})


def by_cluster(rng: Generator, rows: pd.DataFrame, noise: Noise) -> np.ndarray:
    return noise(rng, rows["g"].max() + 1)[rows["g"]]


def clustered(rng: Generator, count: int, effects: Noise) -> Study:
    rows = clusters(rng, count, 8)
    y = line(rows) + 0.7 * by_cluster(rng, rows, effects) + normal(rng, len(rows))
    return study(rows, y, line)


def amounts_in_small_groups(rng: Generator) -> Study:
    """Exponential factors, whose skewness a group of three or four rows can half hide."""
    rows = clusters(rng, 150, 2)
    factor = np.exp(0.7 * by_cluster(rng, rows, normal) - 0.7**2 / 2)
    return study(rows, growth(rows) * factor * rng.exponential(size=len(rows)), growth)


def sites_differ(rng: Generator) -> Study:
    """Fifteen sites, each with a heavy-tailed effect of the treatment."""
    rows = clusters(rng, 15, 15, within=True)
    own = 0.7 * by_cluster(rng, rows, normal) + rows["arm"] * by_cluster(rng, rows, heavy)
    return study(rows, line(rows) + own + normal(rng, len(rows)), line)


def clustered_events(rng: Generator) -> Study:
    def expected(rows: pd.DataFrame) -> np.ndarray:
        return expit(line(rows)[:, None] - 1 + stats.expon.ppf(SLICES) - 1).mean(axis=1)

    rows = clusters(rng, 24, 8)
    chance = expit(line(rows) - 1 + by_cluster(rng, rows, skewed))
    return study(rows, rng.random(len(rows)) < chance, expected, chance)


def clustered_counts(rng: Generator) -> Study:
    """Each cluster's rate has a gamma factor, so its effect is skewed to the left."""
    rows = clusters(rng, 20, 5)
    frailty = by_cluster(rng, rows, lambda rng, n: rng.gamma(3, 1 / 3, n))
    return study(rows, rng.poisson(growth(rows) * frailty), growth)


def trials(rng: Generator, effects: Noise) -> Study:
    """Sixteen estimates, whose standard errors differ tenfold. `arm` is a trait of the trial."""
    rows = people(rng, 16)
    rows = rows.assign(g=range(len(rows)), se=rng.lognormal(np.log(0.2), 0.7, len(rows)))
    y = SLOPE * rows["arm"] + 0.4 * effects(rng, len(rows)) + rng.normal(0, rows["se"])
    return study(rows, y, lambda d: SLOPE * d["arm"])


# Curves.


def curve(rng: Generator, x: np.ndarray, f: Callable, noise: Noise = normal) -> Study:
    """y = SLOPE·arm + f(x, arm) + noise of sd 0.3."""

    def expected(rows: pd.DataFrame) -> np.ndarray:
        return SLOPE * rows["arm"] + f(rows["x"], rows["arm"])

    rows = people(rng, len(x) - NEW_ROWS).assign(x=x)
    return study(rows, expected(rows) + 0.3 * noise(rng, len(rows)), expected)


def waves(rng: Generator, cycles: float, n: int, noise: Noise = normal) -> Study:
    return curve(rng, rng.random(n + NEW_ROWS), lambda x, _: np.sin(2 * np.pi * cycles * x), noise)


def log_of_skewed_x(rng: Generator) -> Study:
    return curve(rng, rng.lognormal(0, 2, 300 + NEW_ROWS), lambda x, _: np.log(x))


def stray_x(rng: Generator) -> Study:
    """The first x was recorded as 999."""
    found = curve(rng, rng.random(200 + NEW_ROWS), lambda x, _: np.sin(6 * x))
    data = found.data.assign(x=[999, *found.data["x"][1:]])
    return replace(found, data=data)


def curve_in_each_arm(rng: Generator) -> Study:
    return curve(
        rng, rng.random(200 + NEW_ROWS), lambda x, arm: 1.5 * arm + np.sin((3 + 5 * arm) * x)
    )


def peak_of_counts(rng: Generator) -> Study:
    def expected(rows: pd.DataFrame) -> np.ndarray:
        return np.exp(SLOPE * rows["arm"] + 2 * np.exp(-(((rows["x"] - 0.4) / 0.1) ** 2)))

    rows = people(rng, x=lambda rng, n: rng.random(n))
    return study(rows, rng.poisson(expected(rows)), expected)


# Nonlinear curves. `x` is a dose or a time, and treatment raises the curve's height by `SLOPE`.


def dose_response(rng: Generator, noise: Noise, proportional: bool = False) -> Study:
    """A seventh of the doses are 0. The noise's sd is 0.5, or a fifth of the mean."""

    def expected(rows: pd.DataFrame) -> np.ndarray:
        return (1 + (4 + SLOPE * rows["arm"]) * rows["x"] ** 2 / (4 + rows["x"] ** 2)).to_numpy()

    doses = [0, 0.5, 1, 2, 4, 8, 16]
    rows = people(rng, 70, treated=0.2, x=lambda rng, n: rng.choice(doses, n))
    sd = expected(rows) / 5 if proportional else 0.5
    return study(rows, expected(rows) + sd * noise(rng, len(rows)), expected)


def drug_levels(rng: Generator) -> Study:
    """Sixteen people clear a drug at rates whose logarithms are skewed."""

    def level(rows: pd.DataFrame, effects: ArrayLike) -> np.ndarray:
        height, time = (np.array(x)[:, None] for x in (4 + SLOPE * rows["arm"], rows["x"]))
        return height * np.exp(-np.exp(-1 + 0.4 * np.asarray(effects)) * time)

    rows = clusters(rng, 16, 5)
    rows["x"] = rng.uniform(0, 8, len(rows))
    y = level(rows, by_cluster(rng, rows, skewed)[:, None])[:, 0] + 0.2 * normal(rng, len(rows))
    return study(rows, y, lambda d: level(d, stats.expon.ppf(SLICES) - 1).mean(axis=1))


# Series. The rows to predict are the next in time.


def series(rng: Generator, rho: float, shocks: Noise = normal, kept: float = 1) -> Study:
    """120 times, of which a share is `kept`. Treatment is on and off for ten times at a stretch."""
    t = np.arange(120 + 5)
    rows = pd.DataFrame({"t": t, "arm": t // 10 % 2, "x": normal(rng, len(t))})
    rows["y"] = line(rows) + serial(rng, t.shape, rho, shocks)
    return Study(rows[:120][rng.random(120) < kept], rows[120:], line)


def panel(rng: Generator) -> Study:
    """Twenty units over ten years, shuffled. Half of them are treated from the sixth year on."""
    g, t = np.indices((20, 11)).reshape(2, -1)
    rows = pd.DataFrame({"g": g, "t": t, "arm": g % 2 * (t >= 5), "x": normal(rng, len(t))})
    rows["y"] = line(rows) + normal(rng, 20)[g] + serial(rng, (20, 11), 0.7, heavy).ravel()
    return Study(rows[t < 10].sample(frac=1, random_state=rng), rows[t == 10], line)
