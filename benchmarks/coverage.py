"""How often the default call's 90% intervals hold the truth, on data that the model did not make.

Each row pairs a generator of `benchmarks.truths` with the call that a user would write. A sound
call must cover 84 to 96 times in 100. Where the data contradict the call, and another would serve,
the row has a `remedy`, which `predictive_check()` must name at least 80 times in 100.

Where the default sampler is NUTS, a quicker one draws from the same posterior.

    python -m benchmarks.coverage [--replications 200] [--seed 0] [--only PATTERN]
"""

import argparse
import re
import sys
import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.posterior.sampling import quickest
from benchmarks import sample_truths as s
from benchmarks import truths as t

COVERED, NAMED = (0.84, 0.96), 0.8
TAILS = 0.05, 0.95
QUESTIONS = "coefficient", "means", "effects", "predict"
CHAINS, DRAWS = 2, 250  # an eighth of the default, which costs under half a point of coverage
HEADER = """| Model: data | Sets | Coefficient | `means` | `effects` | `predict` | Remedy | Alarm |
|---|--:|--:|--:|--:|--:|--:|--:|"""
FINE = "The model reproduces this."


@dataclass(frozen=True)
class Row:
    """`means` is asked at each of `values` but the first, and `effects` for each step between them.

    `term` is the summary's row for the study's coefficient, if the model has one. `asked` goes to
    `means` and `effects`, and `predicted` to `predict`. `remedy` is a regular expression.
    """

    truth: Callable[[np.random.Generator], t.Study]
    model: Callable[[pd.DataFrame], bl.Model]
    remedy: str = ""
    term: str | None = "arm"
    variable: str = "arm"
    values: Sequence[float] = (0, 1)
    asked: Mapping[str, Any] = field(default_factory=dict)
    predicted: Mapping[str, Any] = field(default_factory=dict)


def call(model: Callable[..., bl.Model], formula: str = "y ~ arm + x", **options: Any) -> Any:
    return partial(model, formula, **options)


LINEAR = call(bl.linear)
STUDENT, LAPLACE = call(bl.linear, noise="student"), call(bl.linear, noise="laplace")
FLOORED = call(bl.linear, censored=(0.6931, None))
LOGGED = call(bl.linear, "log(y) ~ arm + x")
BINOMIAL = call(bl.logistic, trials="trials")
GROUPED, SMOOTH = "y ~ arm + x + (1 | g)", "y ~ arm + s(x)"
META = call(bl.linear, "y ~ arm + (1 | g)", sigma="se")
SERIES = call(bl.linear, "y ~ arm + x + ar1(t)")
SURVIVAL = call(bl.survival, event="died")
WEIBULL = call(bl.survival, event="died", distribution="weibull")
DOSE_RESPONSE = call(
    bl.nonlinear,
    "y ~ low + rise / (1 + (exp(ed50) / x) ** exp(steep))",
    parameters={"low": "~ 1", "rise": "~ arm", "ed50": "~ 1", "steep": "~ 1"},
    prior=dict.fromkeys(["low", "rise"], bl.Normal(0, 5))
    | {"ed50": bl.Normal(1, 2), "steep": bl.Normal(0, 1)},
)
CLEARANCE = call(
    bl.nonlinear,
    "y ~ rise * exp(-exp(rate) * x)",
    parameters={"rise": "~ arm", "rate": "~ (1 | g)"},
    prior={"rise": bl.Normal(5, 5), "rate": bl.Normal(0, 1)},
)

ORIGINAL = {"asked": {"scale": "original"}, "predicted": {"scale": "original"}}
SURVIVING = {"asked": {"time": t.HORIZON}, "predicted": {"times": [t.HORIZON]}}
ALONG_X = {"variable": "x", "values": np.linspace(0.03, 0.97, 12).round(3).tolist()}

ROWS = {
    # Numbers.
    "linear: skewed noise": Row(partial(t.linear, noise=t.skewed), LINEAR),
    "linear: heavy tails": Row(partial(t.linear, noise=t.heavy), LINEAR),
    "linear: rounded to one sd": Row(partial(t.linear, noise=t.normal, step=1), LINEAR),
    "linear: a small, noisy arm": Row(
        partial(t.noisy_small_arm, noise=t.normal), LINEAR, remedy="sigma="
    ),
    "linear: clusters left out": Row(
        partial(t.clustered, count=20, effects=t.normal), LINEAR, remedy=r"\(1 \| g\)"
    ),
    "linear: a shuffled panel, its series left out": Row(
        t.panel, call(bl.linear, "y ~ arm + x + t + (1 | g)"), remedy=r"ar1\(t \| g\)"
    ),
    "linear: waves taken for a line": Row(
        partial(t.waves, cycles=2, n=150), LINEAR, remedy=r"s\(x\)|spline", **ALONG_X
    ),
    "Student: contaminated noise": Row(partial(t.linear, noise=t.contaminated), STUDENT),
    "Student: heavy tails, rounded": Row(partial(t.linear, noise=t.heavy, step=0.5), STUDENT),
    "Student: skewed noise": Row(
        partial(t.linear, noise=t.skewed), STUDENT, remedy="bl.gamma|transform"
    ),
    "Laplace: heavy tails": Row(partial(t.linear, noise=t.heavy), LAPLACE),
    "Laplace: the median of skewed noise": Row(t.skewed_about_the_median, LAPLACE),
    "sigma formula: a small, noisy, skewed arm": Row(
        partial(t.noisy_small_arm, noise=t.skewed), call(bl.linear, sigma="~ arm")
    ),
    "sigma formula: heavy tails that grow with x": Row(
        t.noise_grows_with_x, call(bl.linear, sigma="~ x")
    ),
    "censored: a rounded floor": Row(partial(t.floored, noise=t.normal), FLOORED),
    "censored: heavy tails": Row(partial(t.floored, noise=t.heavy), FLOORED),
    "log response: exponential factors": Row(
        partial(t.amounts, factor=stats.expon()), LOGGED, **ORIGINAL
    ),
    "log response: spread by arm, with its formula": Row(
        t.log_spread_by_arm, call(bl.linear, "log(y) ~ arm + x", sigma="~ arm"), **ORIGINAL
    ),
    "log response: spread by arm, left out": Row(
        t.log_spread_by_arm, LOGGED, remedy="sigma=", **ORIGINAL
    ),
    "gamma: lognormal factors, for the remedy": Row(
        partial(t.amounts, factor=stats.lognorm(0.8)), call(bl.gamma), remedy="of the logarithm"
    ),
    "gamma: Weibull factors, to two figures": Row(
        partial(t.amounts, factor=stats.weibull_min(2), figures=2), call(bl.gamma)
    ),
    "beta: logit-normal shares": Row(t.logit_normal_shares, call(bl.beta), term=None),
    "beta: whole percentages": Row(t.rounded_shares, call(bl.beta)),
    # Labels.
    "logistic: rare events": Row(t.rare_events, call(bl.logistic)),
    "logistic: a probit curve": Row(t.probit_events, call(bl.logistic), term=None),
    "binomial: uneven trials": Row(t.successes, BINOMIAL),
    "binomial: rows that differ": Row(
        partial(t.successes, row_sd=0.7), BINOMIAL, remedy=r"\(1 \| "
    ),
    "ordinal: a rare top level": Row(
        partial(t.ranks, cdf=special.expit, cuts=[-2, 0.5, 1, 3.2]), call(bl.ordinal)
    ),
    "ordinal: a rounded normal score": Row(
        partial(t.ranks, cdf=special.ndtr, cuts=[-1, 0, 1]), call(bl.ordinal), term=None
    ),
    "ordinal: odds that are not proportional": Row(
        partial(t.ranks, cdf=special.expit, cuts=[-1, 2], slopes=[0, 2.5]),
        call(bl.ordinal),
        remedy="multinomial",
        term=None,
    ),
    "multinomial: a rare level": Row(t.rare_choice, call(bl.multinomial), term="2: arm"),
    # Counts, and zeros.
    "Poisson: mostly 0, uneven exposures": Row(t.sparse_counts, call(bl.poisson, exposure="years")),
    "Poisson: lognormal rates": Row(
        partial(t.counts, frailty_sd=0.6), call(bl.poisson), remedy="negative binomial"
    ),
    "Poisson: excess zeros": Row(t.inflated_counts, call(bl.poisson), remedy="zero_inflation="),
    "negative binomial: lognormal rates": Row(
        partial(t.counts, frailty_sd=0.8), call(bl.negative_binomial)
    ),
    "zero-inflated: lognormal rates": Row(
        partial(t.inflated_counts, frailty_sd=0.5), call(bl.negative_binomial, zero_inflation="~ x")
    ),
    "hurdle: counts": Row(t.hurdle_counts, call(bl.poisson, hurdle="~ x")),
    "hurdle: lognormal amounts, for the remedy": Row(
        t.hurdle_amounts, call(bl.gamma, hurdle="~ x"), remedy="of the logarithm"
    ),
    # Times to an event.
    "survival: a bathtub hazard": Row(
        partial(t.lifetimes, baseline=t.bathtub), SURVIVAL, **SURVIVING
    ),
    "survival: a humped hazard": Row(partial(t.lifetimes, baseline=t.hump), SURVIVAL, **SURVIVING),
    "survival: rounded times": Row(t.rounded_times, SURVIVAL, **SURVIVING),
    "survival: split rows": Row(
        t.split_rows, partial(SURVIVAL, entry="start", subject="id"), **SURVIVING
    ),
    "survival: crossing hazards": Row(
        t.crossing_hazards, partial(SURVIVAL, varying="arm"), term=None, **SURVIVING
    ),
    "survival: crossing hazards, left out": Row(
        t.crossing_hazards, SURVIVAL, remedy='varying="arm"', term=None, **SURVIVING
    ),
    "survival: competing causes": Row(
        t.competing_causes,
        call(bl.survival, event={"first": "state == 1", "second": "state == 2"}),
        term="second: arm",
        **SURVIVING,
    ),
    "Weibull: mostly censored": Row(t.mostly_censored, WEIBULL, **SURVIVING),
    "Weibull: a humped hazard": Row(
        partial(t.lifetimes, baseline=t.hump), WEIBULL, remedy="flexible", term=None, **SURVIVING
    ),
    # Groups.
    "meta-analysis: skewed effects": Row(partial(t.trials, effects=t.skewed), META),
    "meta-analysis: differences left out": Row(
        partial(t.trials, effects=t.normal), call(bl.linear, "y ~ arm", sigma="se"), r"\(1 \| "
    ),
    "groups: uneven clusters, skewed effects": Row(
        partial(t.clustered, count=20, effects=t.skewed), call(bl.linear, GROUPED)
    ),
    "groups: six clusters": Row(
        partial(t.clustered, count=6, effects=t.normal), call(bl.linear, GROUPED)
    ),
    "groups: heavy-tailed slopes": Row(t.sites_differ, call(bl.linear, "y ~ arm + x + (arm | g)")),
    "groups: slopes left out": Row(
        t.sites_differ, call(bl.linear, GROUPED), remedy=r"\(arm \| g\)|\(1 \| g:arm\)"
    ),
    "groups: a log response, in small groups": Row(
        t.amounts_in_small_groups, call(bl.linear, "log(y) ~ arm + x + (1 | g)"), **ORIGINAL
    ),
    "groups: logistic, skewed effects": Row(t.clustered_events, call(bl.logistic, GROUPED)),
    "groups: Poisson, gamma factors": Row(t.clustered_counts, call(bl.poisson, GROUPED)),
    # Smooths.
    "smooth: eight waves": Row(
        partial(t.waves, cycles=8, n=500), call(bl.linear, SMOOTH), **ALONG_X
    ),
    "smooth: one wave, heavy tails": Row(
        partial(t.waves, cycles=1, n=150, noise=t.heavy), call(bl.linear, SMOOTH), **ALONG_X
    ),
    "smooth: the log of a skewed x": Row(
        t.log_of_skewed_x,
        call(bl.linear, SMOOTH),
        variable="x",
        values=np.geomspace(0.05, 20, 12).round(3).tolist(),
    ),
    "smooth: a stray x": Row(t.stray_x, call(bl.linear, SMOOTH), **ALONG_X),
    "smooth: a curve in each arm": Row(
        t.curve_in_each_arm, call(bl.linear, "y ~ s(x, by=C(arm))"), term=None
    ),
    "smooth: a peak of counts": Row(t.peak_of_counts, call(bl.poisson, SMOOTH), **ALONG_X),
    # Nonlinear curves.
    "nonlinear: doses, skewed noise": Row(
        partial(t.dose_response, noise=t.skewed),
        DOSE_RESPONSE,
        term="rise: arm",
        variable="x",
        values=(0, 1, 3, 12),
    ),
    "nonlinear: noise that grows with the mean": Row(
        partial(t.dose_response, noise=t.normal, proportional=True),
        DOSE_RESPONSE,
        remedy="sigma=",
        term="rise: arm",
    ),
    "nonlinear: drug levels, skewed rates": Row(
        t.drug_levels, CLEARANCE, term="rise: arm", variable="x", values=(0.5, 2, 6)
    ),
    # Series.
    "series: alternating": Row(partial(t.series, rho=-0.7), SERIES),
    "series: skewed shocks, with gaps": Row(
        partial(t.series, rho=0.8, shocks=t.skewed, kept=0.7), SERIES
    ),
    "series: a panel, heavy tails": Row(
        t.panel, call(bl.linear, "y ~ arm + x + t + (1 | g) + ar1(t | g)")
    ),
    # Samples as they come.
    "gaps: in a product": Row(
        s.gaps_in_a_product, call(bl.linear, "y ~ arm * x", missing="impute"), term="arm:x"
    ),
    "gaps: in a smooth": Row(
        s.gaps_in_a_smooth,
        call(bl.linear, SMOOTH, missing="impute"),
        variable="x",
        values=[-1.5, -1, -0.5, 0, 0.5, 1, 1.5],
    ),
    "gaps: before a survival time": Row(
        s.gaps_before_a_time,
        call(bl.survival, event="died", missing="impute"),
        term="x",
        **SURVIVING,
    ),
    "survey: unequal weights": Row(s.unequal_chances, call(bl.linear, weights="w")),
    "survey: events, in strata and clusters": Row(
        s.events_in_strata,
        call(bl.logistic, survey=bl.Survey(weights="w", strata="stratum", clusters="g")),
    ),
    **{
        f"cluster: {count} uneven clusters{words}": Row(
            partial(s.left_in_clusters, count=count, effects=effects), call(bl.linear, cluster="g")
        )
        for count in (8, 50)
        for words, effects in [("", t.normal), (", skewed effects", t.skewed)]
    },
    **{
        f"quantile: the {q} of skewed noise that varies": Row(
            partial(s.skewed_noise_that_varies, q=q), call(bl.linear, quantile=q)
        )
        for q in (0.1, 0.9)
    },
}


def trial(row: Row, rng: np.random.Generator) -> dict[str, float]:
    """One data set: for each question, the share of its intervals that hold the truth."""
    study = row.truth(rng)
    # Warnings of few draws and new levels are expected. No other would excuse a wrong interval.
    with warnings.catch_warnings(action="ignore", category=bl.FitWarning):
        model, seed = row.model(study.data), int(rng.integers(2**32))
        sampler = "auto" if study.data.isna().any(axis=None) else quickest(model._problem)
        fit = model.sample(DRAWS, chains=CHAINS, seed=seed, sampler=sampler)
        verdicts = fit.predictive_check()["verdict"]
        if row.remedy:
            found = {"remedy": verdicts.str.contains(row.remedy).any()}
        else:
            found = {"alarm": verdicts.get("neighbouring residuals", FINE) != FINE}
        if row.term:
            found["coefficient"] = _holds(fit.summary().loc[[row.term]], [study.coefficient])
        try:
            return found | averages(row, study, fit) | predictions(row, study, fit)
        except bl.InputError as refusal:  # which holds no truth, and so counts as a miss
            if not row.remedy:
                print(f"Refused: {refusal}", file=sys.stderr)
            return found | dict.fromkeys([*QUESTIONS[1:], "with its ends"], 0.0)


def averages(row: Row, study: t.Study, fit: bl.Fit) -> dict[str, float]:
    """Over the study's own rows, with `variable` set to each value in turn."""
    over = study.data if study.over is None else study.over
    settings = (over.assign(**{row.variable: value}) for value in row.values)
    weights = study.data.get("trials")
    truth = [np.average(study.expected(rows), weights=weights) for rows in settings]
    means = fit.means({row.variable: row.values[1:]}, **row.asked)
    effects = fit.effects(row.variable, values=row.values, pairs="consecutive", **row.asked)
    return {"means": _holds(means, truth[1:]), "effects": _holds(effects, np.diff(truth))}


def _holds(table: pd.DataFrame, truth: Any) -> float:
    """Where the table has a line for each level of the response, the truth is the last level's."""
    levels = len(table) // len(truth)
    lower, upper = table[["lower", "upper"]].to_numpy()[levels - 1 :: levels].T
    return float(np.mean((lower <= truth) & (truth <= upper)))


def predictions(row: Row, study: t.Study, fit: bl.Fit) -> dict[str, float]:
    """An interval for a count holds all of both its ends, and so more than 90% by design.

    So a value y at an end counts in part: by how much of its step in the predicted distribution,
    from P(Y < y) to P(Y ≤ y), lies between 5% and 95%. Then a right model covers exactly 90%.
    """
    y, rows = study.new["y"].to_numpy(), study.new.drop(columns="y")
    table = fit.predict(rows, **row.predicted)
    whole, excess = _holds(table, y), 0.0
    if len(table) == len(y) and (at_end := (y == table["lower"]) | (y == table["upper"])).any():
        draws = fit.predict_draws(rows[at_end], seed=0).to_numpy().reshape(-1, at_end.sum())
        step = np.array([(draws < y[at_end]).mean(axis=0), (draws <= y[at_end]).mean(axis=0)])
        inside, height = np.ptp(step.clip(*TAILS), axis=0), np.ptp(step, axis=0)
        excess = np.sum(1 - inside / np.maximum(height, 1 / len(draws))) / len(y)
    return {"predict": whole - excess, "with its ends": whole}


def trials(name: str, replications: range, seed: int = 0) -> pd.DataFrame:
    """A line for each data set, which depends only on the row's name, its number and the seed."""
    streams = (np.random.default_rng([seed, zlib.crc32(name.encode()), k]) for k in replications)
    return pd.DataFrame([trial(ROWS[name], rng) for rng in streams], dtype=float)


def shortfall(found: pd.DataFrame) -> pd.Series:
    """For each figure that is judged, how far it is outside its range; negative if it is inside."""
    rates = found.mean()
    if "remedy" in rates:
        return (NAMED - rates[["remedy"]]).round(9)
    judged = rates[rates.index.intersection(QUESTIONS)]
    return np.maximum(COVERED[0] - judged, judged - COVERED[1]).round(9)  # 84 itself is inside


def measure(name: str, replications: int, seed: int = 0) -> pd.DataFrame:
    """A row that misses by under two standard errors gets as many again, twice over, and all count.

    Among some 200 figures, chance alone would otherwise put several outside their range.
    """
    found = trials(name, range(replications), seed)
    gaps = shortfall(found)
    if (gaps > 0).any() and (gaps < 2 * found.sem()[gaps.index]).all():
        more = trials(name, range(replications, 3 * replications), seed)
        return pd.concat([found, more], ignore_index=True)
    return found


def as_line(name: str, found: pd.DataFrame) -> str:
    """Of a Markdown table, in per cent, with each miss in bold."""
    missed, rates = shortfall(found) > 0, 100 * found.mean()
    cells = {k: f"**{x:.1f}**" if missed.get(k) else f"{x:.0f}" for k, x in rates.items()}
    if rates.get("with its ends", 0) > rates["predict"]:
        cells["predict"] += f" ({cells['with its ends']})"
    shown = (cells.get(key, "") for key in (*QUESTIONS, "remedy", "alarm"))
    return f"| {' | '.join([name, str(len(found)), *shown])} |"


def main() -> int:
    parser = argparse.ArgumentParser(description="Coverage of the default call on awkward data.")
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the rows whose names match this pattern")
    options, missed = parser.parse_args(), False
    print(HEADER)
    for name in (name for name in ROWS if re.search(options.only, name)):
        found = measure(name, options.replications, options.seed)
        print(as_line(name, found), flush=True)
        missed |= bool((shortfall(found) > 0).any())
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
