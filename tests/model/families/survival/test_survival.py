"""Survival: the baseline, the questions, the check of proportional hazards, and bad input."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import bayes_linear as bl
from bayes_linear.cli import main
from bayes_linear.model.families.survival.life_table import LifeTable
from benchmarks import outcomes
from tests.inference.samplers.harness import draws_of


def trial(n=400, seed=0, fading=False):
    """The hazard ratio of arm b is exp(−0.6); or if `fading`, lower at first and then higher."""
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"age": rng.normal(60, 10, n), "arm": rng.choice(["a", "b"], n)})
    d["site"], treated = np.arange(n) % 12, d.arm == "b"
    eta = 0.03 * (d.age - 60) - 0.6 * treated * (not fading) + np.sin(d.site) / 2
    t = outcomes.Hump(eta).isf(rng.random(n)) ** np.where(treated & fading, 0.4, 1)
    end = rng.uniform(0.5, 6, n)
    return d.assign(time=100 * np.minimum(t, end), died=t < end, status=1 + (t < end))


D = trial()
FORMULA, KINDS = "time ~ age + arm", ("flexible", *outcomes.TIMES)
EACH = pytest.mark.parametrize("kind", KINDS)


def model(data=D, kind="flexible", formula=FORMULA, event="died", **options):
    return bl.survival(formula, data, event=event, distribution=kind, **options)


@cache
def fitted(kind="flexible", formula=FORMULA):
    return model(D, kind, formula).sample(seed=1)


def split(d, at):
    first = d.assign(start=0.0, time=np.minimum(d.time, at), died=d.died & (d.time <= at))
    return pd.concat([first, d.assign(start=at)[d.time > at]], ignore_index=True)


def test_kaplan_meier_is_scipys():
    d = D.assign(time=D.time.round(-1) + 10, w=1 + D.index % 3)
    every = d.loc[d.index.repeat(d.w)]
    theirs = stats.ecdf(stats.CensoredData.right_censored(every.time, ~every.died)).sf
    for rows in (d.assign(start=0), split(d, 95.0)):
        table = LifeTable.of(*(rows[k].to_numpy(float) for k in ("time", "w", "died", "start")))
        assert_allclose(table.survival, theirs.evaluate(table.times), atol=1e-12)


def test_hazard_ratios_are_coxs():
    X, (t, died) = np.column_stack([D.age - 60, D.arm == "b"]), D[["time", "died"]].values.T
    at_risk = t[:, None] <= t

    def loss(beta):
        eta = X @ beta
        return -(eta - special.logsumexp(np.where(at_risk, eta, -np.inf), axis=1)) @ died

    cox, summary = optimize.minimize(loss, [0, 0]), fitted().summary()
    assert list(summary.index) == ["age", "arm[T.b]"] == list(fitted().model.terms)
    assert (np.abs(summary["mean"] - cox.x) < 0.3 * summary["sd"]).all()
    ratios = fitted().table(exponentiate=True)["estimate"]
    assert list(ratios.index) == ["age", "arm = a (reference)", "arm = b"]
    assert ratios["arm = b"] == pytest.approx(np.exp(np.median(draws_of(fitted(), "arm[T.b]"))))


def test_a_tall_table_finds_the_true_curve():
    rng, times = np.random.default_rng(0), [0.1, 0.5, 1, 2, 4]
    x = rng.normal(size=25_000)
    t = outcomes.Hump(x / 2).isf(rng.random(len(x)))
    fit = bl.survival("t ~ x", {"t": t.clip(max=5), "x": x}, event=t < 5).sample(500, seed=1)
    found = fit.predict(pd.DataFrame({"x": [1.0]}), times=times)
    assert fit.sampler == "tall"
    assert (np.abs(found["mean"] - outcomes.Hump(0.5).sf(times)) < 4 * found["sd"]).all()


def test_the_penalty_follows_the_bends():
    """It is about the size of the true bends that share it, and far less for a Weibull's."""
    H = -np.log(np.linspace(0.001, 0.999, 2000))
    straight, bent = (bl.survival("t ~ 1", {"t": t}) for t in (np.sqrt(H), np.sqrt(np.expm1(H))))
    (curve,) = bent._problem.family.baselines[0].curves
    x = np.array([curve.knots[0] - 1, *curve.knots, curve.knots[-1] + 1])
    log_H = np.log(-np.log(outcomes.Hump(0).sf(np.exp(curve.centre + curve.spread * x))))
    shared = np.diff(curve.slopes) == 0
    bends = (np.diff(np.diff(log_H) / np.diff(x)) / curve.units[1:])[shared]
    tau = bent.priors[f"baseline: bend {1 + shared.argmax()}"].sigma
    assert 0.5 < tau / np.sqrt(np.mean(bends**2)) < 2
    assert straight.priors["baseline: bend 1"].sigma < np.abs(bends).mean() / 3


@EACH
def test_units_of_time_and_of_columns_change_nothing(kind):
    days, years = (
        model(d, kind).closed_form() for d in (D, D.assign(time=D.time / 365, age=12 * D.age - 9))
    )
    assert years.coef["arm[T.b]"] == pytest.approx(days.coef["arm[T.b]"], abs=1e-6)
    rows = D.head(3)
    other = years.predict(rows.assign(age=12 * rows.age - 9), times=[50 / 365, 200 / 365])
    assert_allclose(other, days.predict(rows, times=[50, 200]), atol=1e-6)


def test_nor_does_the_origin_of_time_with_late_entry():
    d = split(D, 60.0)
    moved = d.assign(time=d.time + 1990, start=d.start + 1990)
    before, after = (model(x, entry="start").closed_form() for x in (d, moved))
    assert_allclose(after.predict(D[:2], times=2090), before.predict(D[:2], times=100), atol=1e-6)
    with pytest.raises(bl.InputError, match="baseline starts at 1990"):
        model(moved, entry="start").update(d)


@EACH
def test_a_row_split_in_two_gives_the_same_posterior(kind):
    at = D.time * np.random.default_rng(1).uniform(0.05, 1.5, len(D))
    flat = {"prior": bl.Flat(), "intercept": bl.Flat()}
    for priors, tolerance in ((flat, 1e-6), ({}, 1e-3)):  # defaults are scaled by the rows' sds
        whole = model(D, kind, **priors).closed_form()
        parts = model(split(D, at), kind, entry="start", **priors).closed_form()
        gaps = (whole.parameters - parts.parameters) / fitted(kind).summary()["sd"]
        assert gaps.abs().max() < max(tolerance, 1e-4 * (kind == "flexible"))


@pytest.mark.parametrize("width", [50, 200, 1000])
def test_heavy_ties_are_fitted(width):
    found = model(D.assign(time=np.ceil(D.time / width))).closed_form()
    assert found.converged
    assert -0.8 < found.coef["arm[T.b]"] < 0


@pytest.mark.parametrize("kind", outcomes.TIMES)
def test_several_times_and_the_mean_time_survived_against_scipy(kind):
    fit, rows = fitted(kind), D.head(5)
    beta = fit.idata["posterior"]["beta"].values.reshape(-1, 3)
    sigma = draws_of(fit, "sigma").ravel()

    def survival(t, arm=rows.arm == "b"):
        X = np.column_stack(np.broadcast_arrays(1, rows.age, arm))
        return outcomes.TIMES[kind](X @ beta.T, sigma).sf(t)

    found = fit.predict(rows, times=[30, 300])
    assert found.index.names == ["row", "time"]
    for t in (30, 300):
        own = found.xs(t, level="time")
        assert_allclose(own["mean"], survival(t).mean(axis=1))
        assert_allclose(own["lower"], np.quantile(survival(t), 0.05, axis=1))

    def difference(t):
        return (survival(t, arm=1) - survival(t, arm=0)).mean(axis=0)

    expected = integrate.quad_vec(difference, 0, 250, epsrel=1e-6)[0]
    found = fit.effects("arm", over=rows, until=250, draws=True)
    assert_allclose(found.values.ravel(), expected, atol=0.02)
    listed = fit.means("arm", time=[0, 120])["mean"]
    assert listed.index.names == ["arm", "time"]
    assert_allclose(listed.xs(0, level="time"), 1)


def test_mean_time_survived_is_the_area_under_the_flexible_curve():
    fit, times = fitted(), np.linspace(0, 400, 801)
    curve = fit.predict(D.head(1), None, times=times)["mean"]
    found = fit.means(over=D.head(1), until=400)["mean"].item()
    assert found == pytest.approx(integrate.simpson(curve, x=times), rel=3e-4)


@pytest.mark.parametrize("kind", ["flexible", "weibull"])
def test_the_population_of_sites(kind):
    fit, row = fitted(kind, f"{FORMULA} + (1 | site)"), D.head(1)
    found = fit.means(over=row, time=100, groups="population", draws=True).values.ravel()
    H = -np.log(fit.means(over=row, time=100, groups="exclude", draws=True).values.ravel())
    tau = draws_of(fit, "sd(Intercept|site)").ravel()
    tau = tau / draws_of(fit, "sigma").ravel() if kind == "weibull" else tau
    expected = integrate.quad_vec(lambda z: np.exp(-H * np.exp(tau * z)) * stats.norm.pdf(z), -8, 8)
    assert_allclose(found, expected[0], atol=1e-4)


@pytest.mark.slow
def test_the_flexible_baseline_says_what_it_does_not_know():
    fit = fitted()
    for ask in (
        lambda: fit.predict(D[:1], times=[100, 5000]),
        lambda: fit.effects("arm", until=5000),
        lambda: fit.model.closed_form().predict(D[:1], times=5000),
    ):
        with pytest.warns(bl.FitWarning, match="5000 is beyond the last time seen"):
            ask()
    fitted("weibull").predict(D[:1], times=5000)
    later = fit.model.update(D.head(1).assign(time=6000.0, died=False))
    later.closed_form().predict(D[:1], times=5000)
    for ask in (lambda: fit.predict(D[:1]), lambda: fit.effects("arm")):
        with pytest.raises(bl.InputError, match=r"times=.*until="):
            ask()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": 1, "until": 2}, "Choose one"),
        ({"time": -1}, "cannot be negative"),
        ({"time": []}, "list of times"),
        ({"until": "a year"}, "Each time in until="),
    ],
)
def test_bad_horizons(options, message):
    with pytest.raises(bl.InputError, match=message):
        fitted().effects("arm", **options)


def test_only_survival_has_a_horizon():
    with pytest.raises(bl.InputError, match="times= is for survival models"):
        bl.linear(FORMULA, D).sample(seed=1, sampler="exact").predict(D, times=[1])


@pytest.mark.parametrize("kind", ["flexible", "weibull"])
def test_hazards_that_are_not_proportional_are_named(kind):
    fit = model(trial(600, fading=True), kind).sample(500, seed=1)
    verdict = fit.predictive_check().loc["proportional hazards", "verdict"]
    assert "The effect of arm[T.b] changes with time: its hazard ratio rises" in verdict


@pytest.mark.slow
def test_the_check_passes_the_right_model_under_uneven_censoring():
    for data, entry in ((D, None), (split(D, 80.0), "start")):
        fit = model(data, formula=f"{FORMULA} + C(site)", entry=entry).sample(seed=1)
        assert fit.predictive_check()["tail_probability"].between(0.01, 0.99).all()


def test_the_check_fails_the_wrong_baseline():
    wrong = model(trial(1500), "weibull").sample(500, seed=1).predictive_check()
    assert wrong["verdict"].str.contains('or "flexible"').any()


def test_replicates_are_censored_as_the_rows_were():
    drawn = fitted().to_arviz(log_likelihood=False, seed=1)["posterior_predictive"]["y"].values
    assert (drawn[..., ~D.died] <= D.time[~D.died].to_numpy()).all()
    assert abs(drawn.mean() - D.time.mean()) < 2 * drawn.mean(axis=-1).std()


def test_the_plot_has_the_models_curves_over_kaplan_meiers():
    (ax,) = fitted().plot("survival", by="arm").axes
    lines = {gid: [x for x in ax.lines if x.get_gid() == gid] for gid in ("curve", "kaplan_meier")}
    for (_, own), curve, steps in zip(D.groupby("arm"), *lines.values(), strict=True):
        theirs = stats.ecdf(stats.CensoredData.right_censored(own.time, ~own.died)).sf
        assert_allclose(steps.get_ydata(), theirs.evaluate(steps.get_xdata()), atol=1e-12)
        t, share = curve.get_xydata()[30]
        assert share == pytest.approx(fitted().means(over=own, time=t)["mean"].item(), abs=0.01)
    assert len(fitted().plot("survival", by="age").axes[0].lines) == 6


@pytest.mark.parametrize(
    "event",
    [
        "status == 2",
        "`status` > 1",
        "state == 'dead'",
        "one",
        "status in [2, 3]",
        D.died.to_numpy(),
    ],
    ids=str,
)
def test_ways_to_name_the_event(event):
    d = D.assign(state=np.where(D.died, "dead", "alive"), one=1 * D.died)
    assert_allclose(model(d, event=event).closed_form().coef, model().closed_form().coef)


def test_the_dot_and_x_leave_out_the_event_and_the_entry():
    d = split(D, 50.0)[["time", "age", "died", "start"]]
    options = {"event": "died == 1", "entry": "start"}
    assert bl.survival("time ~ .", d, **options).terms == ("age",)
    assert bl.survival(d.drop(columns="time"), d.time, **options).terms == ("age",)


def at_row_7(**values):
    return D.assign(**{k: np.where(D.index == 7, x, D.get(k, 0)) for k, x in values.items()})


@pytest.mark.parametrize("kind", ["flexible", "weibull"])
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (D, {"event": "status"}, 'event="status == 2"'),
        (D.assign(status=D.index % 3), {"event": "status"}, 'event="status == 2"'),
        (D, {"event": "arm"}, "event=\"arm == 'a'\" or event=\"arm == 'b'\""),
        (D, {"event": "__import__('os').getpid() > 0"}, "Cannot use"),
        (D, {"event": "scale(age) > 0"}, "a condition such as"),
        (D, {"event": "dead"}, "dead"),
        (at_row_7(time=0), {}, "time at row 7 is 0. A time must be above 0"),
        (at_row_7(time=-3), {}, "time at row 7 is -3"),
        (at_row_7(time=5, start=5), {"entry": "start"}, "row 7 is 5. A time must be after"),
        (at_row_7(start=-1), {"entry": "start"}, "The entry, column 'start', at row 7"),
        (at_row_7(status=np.nan), {"event": "status == 2"}, "missing values: 1 in 'status'"),
        (D.assign(died=False), {}, "No row has an event"),
        (D.assign(time=pd.to_timedelta(D.time, "D")), {}, "durations"),
        (
            D,
            {"formula": "Surv(time, died) ~ age"},
            r'bl.survival\("time ~ ...", data, event="died"',
        ),
    ],
)
def test_bad_input(kind, data, options, message):
    with pytest.raises(bl.InputError, match=message):
        model(data, kind, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "cox"}, "distribution must be one of 'flexible'"),
        ({"sigma": 1}, "has no sigma"),
        ({"intercept": False}, "baseline takes the place of the intercept"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(bl.InputError, match=message):
        model(**options)


@EACH
def test_an_arm_with_no_event_is_separation(kind):
    d = D.assign(died=D.died & (D.arm == "a"))
    with pytest.warns(bl.FitWarning, match=r"Separation.*arm\[T.b\]"):
        assert model(d, kind).closed_form().converged
    with pytest.raises(bl.InputError, match="Separation"):
        model(d, kind, prior=bl.Flat(), intercept=bl.Flat())


def test_the_command_names_a_column_for_each_time(tmp_path, capsys):
    rows, saved = str(tmp_path / "rows.csv"), str(tmp_path / "fit.nc")
    D.head().to_csv(rows, index=False)
    fitted().save(saved)
    assert main(["predict", saved, rows, "--times", "0.5,1"]) == 0
    assert "mean[0.5],sd[0.5],lower[0.5],upper[0.5],mean[1]" in capsys.readouterr().out
