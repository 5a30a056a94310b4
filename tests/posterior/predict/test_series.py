"""ar1(t | g): forecasts against Gaussian conditioning, and the whole workflow through it."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.posterior.predict.prior import prior_draws
from bayes_linear.posterior.subsets import thinned
from bayes_linear.posterior.validate import loo_groups
from benchmarks.calibration import series_covariance
from tests.curves import ROWS, fit_of
from tests.inference.samplers.harness import assert_matches_quadrature, quadrature

SERIES = "z + ar1(t | g)"
SD, COR = "sd(ar1(t|g))", "cor(ar1(t|g))"
# Before the start, within a gap, ahead on the steps and off them, and in a series never seen.
NEW = pd.DataFrame(
    {"g": [0] * 9 + [9] * 3, "t": [-4, -1, 10.25, 10.3, 31, 32, 33, 37.7, 90, 3, 4, 9], "z": 0}
)


def test_new_times_have_the_joint_distribution_that_conditioning_gives():
    fit, S = fit_of(SERIES), 20_000
    term = fit.model._problem.latent[0]
    seen = ROWS[["g", "t"]].drop_duplicates().sort_values(["g", "t"])
    b = fit._fitted().effects[0][..., :1]
    rows = fit.model._design.latent[0].rows
    part = rows(SelectedRows.of(NEW.astype(float)), NEW.g.to_numpy())
    drawn = term.new_effects(
        part,
        np.tile([0.7, 2 * 0.8 - 1], (S, 1)),
        b.repeat(S, axis=-1),
        lambda *key: np.random.default_rng(key).standard_normal((1, S)),
    )[:, 0]
    t, g = np.append(seen.t, NEW.t), np.append(seen.g, NEW.g)  # the median gap is 1
    C, J = 0.49 * (g[:, None] == g) * 0.8 ** np.abs(t[:, None] - t), len(seen)
    gain = np.linalg.solve(C[:J, :J], C[:J, J:]).T
    root = np.linalg.cholesky(C[J:, J:] - gain @ C[:J, J:])
    white = np.linalg.solve(root, drawn - gain @ b[:, 0])
    assert np.abs(white.mean(axis=1)).max() < 4.5 / S**0.5
    assert np.abs(np.cov(white) - np.eye(len(NEW))).max() < 4.5 * (2 / S) ** 0.5


def test_a_row_depends_on_no_other_and_only_a_new_series_is_warned_of():
    fit = fit_of(SERIES)
    whole = fit.predict(NEW[:9])
    assert_allclose(pd.concat(fit.predict(NEW[k : k + 1]) for k in range(9)), whole)
    with pytest.warns(bl.FitWarning, match="g has new levels"):
        fit.predict(NEW)


def test_a_forecasts_interval_grows_to_the_series_own_spread():
    fit = fit_of(SERIES)
    ahead = pd.DataFrame(
        {"g": 0, "t": ROWS.t[ROWS.g == 0].max() + np.array([0, 1, 3, 1e6]), "z": 0}
    )
    found = fit.predict(ahead, kind="mean")
    assert found["sd"].is_monotonic_increasing
    summary = fit.summary()
    spread = np.linalg.norm([*summary.loc[SD, ["mean", "sd"]], summary.loc["Intercept", "sd"]])
    assert abs(found["sd"].iloc[-1] / spread - 1) < 4.5 / 4000**0.5
    assert_allclose(found["mean"].iloc[-1], summary.loc["Intercept", "mean"], atol=0.02)


def test_the_modes_forecast_decays_from_the_last_effect():
    found = fit_of(SERIES).model.closed_form()
    last = ROWS.t[ROWS.g == 0].max()
    ahead = found.predict(pd.DataFrame({"g": 0, "t": last + np.arange(4), "z": 0}))
    effect = found.group_effects()[f"0:{last:g}", "Intercept"]
    assert_allclose(ahead - found.coef["Intercept"], effect * found.parameters[COR] ** np.arange(4))


@pytest.mark.parametrize(
    "change",
    [lambda t: 1990 + t, lambda t: t / 7, lambda t: pd.Timestamp("2020") + pd.to_timedelta(t, "D")],
    ids=["shifted", "rescaled", "dates"],
)
def test_order_units_and_origins_do_not_matter(change):
    moved, new = (rows.assign(t=change(rows.t)) for rows in (ROWS.sort_values("t"), NEW[:9]))
    found, expected = (bl.linear(f"y ~ {SERIES}", rows).closed_form() for rows in (moved, ROWS))
    assert_allclose(found.parameters, expected.parameters, atol=1e-4)
    assert_allclose(found.predict(new), expected.predict(NEW[:9]), atol=1e-4)


def test_repeated_times_share_an_effect_and_a_series_may_have_one_row():
    rows = pd.concat([ROWS, ROWS[:3].assign(g=[7, 8, 9])])
    fit = bl.linear(f"y ~ {SERIES}", rows).sample(seed=1)
    table = fit.group_effects()
    assert_allclose(table["rows"], rows.groupby(["g", "t"]).size())
    assert table["rows"].max() > 1 and fit.diagnostics.ok and fit.check().ok


def test_pooling_is_the_share_of_the_priors_variance_that_is_left():
    fitted = fit_of(SERIES)._fitted()
    counts = ROWS.groupby(["g", "t"]).size()
    g, t = (counts.index.get_level_values(k).to_numpy() for k in (0, 1))
    shares, values = [], thinned(fitted, 100).draws.scales
    for sigma, sd, rho in zip(*(values[name][0] for name in ("sigma", SD, COR)), strict=True):
        precision = np.linalg.inv(sd**2 * series_covariance(t, g, rho)) + np.diag(counts / sigma**2)
        shares.append(np.diag(np.linalg.inv(precision)) / sd**2)
    gaps = fit_of(SERIES).group_effects()["pooling"] - np.mean(shares, axis=0)
    assert (np.abs(gaps) < 4.5 * np.std(shares, axis=0) / 10).all()


def test_groups_acts_on_it():
    fit = fit_of(SERIES)
    plain = fit.summary()["mean"]
    assert_allclose(
        fit.predict(ROWS.drop(columns="g"), groups="exclude")["mean"],
        plain["Intercept"] + plain["z"] * ROWS.z,
    )
    # A new series adds its whole variance, τ², to the line's. A known one's rows tell part of it.
    line, new, known = (
        fit.predict(ROWS, kind="mean", groups=word)["sd"] ** 2
        for word in ("exclude", "new", "include")
    )
    tau_squared = (fit.summary().loc[SD, ["mean", "sd"]] ** 2).sum()
    assert_allclose(new, line + tau_squared, rtol=4.5 * (2 / 2000) ** 0.5)  # of opposite pairs
    assert known.mean() < new.mean()  # though not in every row
    assert fit.effects("z", groups="population")["mean"].item() == pytest.approx(plain["z"])


def test_its_time_has_contrasts_and_no_slope():
    fit = fit_of("ar1(t)")
    with pytest.raises(bl.InputError, match="acts only in steps"):
        fit.effects("t")
    ends = fit.predict(pd.DataFrame({"t": [3, 40]}), kind="mean")["mean"]
    assert fit.effects("t", values=[3, 40])["mean"].item() == pytest.approx(ends[1] - ends[0])
    with pytest.warns(bl.FitWarning, match=r"leaves out any jump in 'ar1\(t\)'"):
        fit_of("t + ar1(t)").effects("t", groups="include")


def test_leaving_out_a_whole_series_integrates_over_it():
    fit = fit_of("z + ar1(t | g) + (1 | g)")
    few, own = thinned(fit._fitted(), 5), ROWS[ROWS.g == 2]
    block = few.problem.rows.load("")
    (found,) = loo_groups.each_level(few, block, loo_groups.Levels.of(few, "g").codes, [2])
    for k, beta in enumerate(few.beta):
        sigma, group, sd, rho = (x[0, k] for x in few.draws.scales.values())
        V = sd**2 * rho ** np.abs(np.subtract.outer(*[own.t.to_numpy()] * 2)) + group**2
        normal = stats.multivariate_normal(
            beta[0] + beta[1] * own.z, V + sigma**2 * np.eye(len(own))
        )
        assert found[k] == pytest.approx(normal.logpdf(own.y))


@pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")
def test_leaving_out_a_row_says_what_it_does_not_tell():
    assert "tells little about forecasts" in " ".join(str(fit_of(SERIES).loo()).split())
    assert fit_of(SERIES).loo(by="g").n_data_points == 6
    with pytest.raises(bl.InputError, match="has none"):
        fit_of("ar1(t)").loo(by="t")


def test_update_adds_times_before_among_and_after_the_others():
    first = ROWS.t.between(5, 24) & (ROWS.g < 5) & (ROWS.t != 12)
    priors = {
        "prior": bl.Normal(),
        "intercept": bl.Normal(),
        "sigma": bl.HalfNormal(),
        "group_sd": bl.HalfNormal(),
        "center": False,
    }
    grown = bl.linear(f"y ~ {SERIES}", ROWS[first], **priors).update(ROWS[~first])
    expected = bl.linear(f"y ~ {SERIES}", ROWS, **priors).closed_form()
    assert_allclose(grown.closed_form().parameters, expected.parameters, atol=1e-4)
    assert_allclose(grown.closed_form().predict(NEW[:9]), expected.predict(NEW[:9]), atol=1e-4)
    assert grown.sample(seed=1).check(data=ROWS).ok


def test_later_rows_are_scored_as_forecasts():
    fit, later = bl.linear(f"y ~ {SERIES}", ROWS[ROWS.t < 24]).sample(seed=1), ROWS[ROWS.t >= 24]
    errors = later.y - fit.predict(later)["mean"]
    assert fit.score(later)["rmse"] == pytest.approx(np.sqrt((errors**2).mean()))


def test_a_saved_fit_forecasts_as_before_and_takes_its_rows_back(tmp_path):
    fit = fit_of("s(x) + ar1(t | g)")
    fit.save(tmp_path / "fit.nc")
    loaded, new = bl.load(tmp_path / "fit.nc"), NEW[:9].assign(x=2)
    assert loaded.predict(new).equals(fit.predict(new)) and str(loaded) == str(fit)
    assert loaded.check(data=ROWS).complete
    with pytest.raises(bl.InputError, match="differs in ar1"):
        loaded.check(data=ROWS.assign(t=ROWS.t + 0.1))


def test_the_prior_has_the_correlation():
    problem = bl.linear("y ~ ar1(t)", {"y": [0, 1, 3], "t": [0, 1, 3]}, group_sd=1)._problem
    b = prior_draws(problem, S := 20_000, np.random.default_rng(0)).effects[0][:, 0, 0]
    steps = np.abs(np.subtract.outer([0, 1, 3], [0, 1, 3])) / 1.5
    assert np.abs(np.cov(b) - 1 / (1 + steps)).max() < 4.5 * (2 / S) ** 0.5  # E ρ^steps


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("ar1(sex)", "holds labels"),
        ("ar1(t, g)", r"ar1\(time \| g\)"),
        ("ar1(t | g + h)", "one column"),
        ("ar1(g | g)", "no series with two different times"),
        ("ar(t)", r"Write ar1\(t\)"),
        ("z * ar1(t)", "interaction"),
    ],
)
def test_what_cannot_be_a_series_says_why(right, message):
    with pytest.raises(bl.InputError, match=message):
        bl.linear(f"y ~ {right}", ROWS)


@pytest.mark.slow
def test_pymc_draws_a_series_from_its_prior():
    rows = pd.DataFrame({"g": [0, 0, 0, 0, 1, 1], "t": [0, 1, 2, 4, 0, 1], "y": range(6)})
    textbook, S = bl.linear("y ~ ar1(t | g)", rows).to_pymc(), 4000
    (chain,) = (x for x in textbook.free_RVs if x.name.endswith("_z"))
    z = pm.draw(chain, S, random_seed=1, mode="FAST_COMPILE")
    # With ρ uniform on (−1, 1), the mean of ρ^gap is 1/(1 + gap), or 0 if the gap is odd.
    t, g = rows["t"].to_numpy(), rows["g"].to_numpy()
    gaps = np.abs(t - t[:, None])
    expected = (g == g[:, None]) * (gaps % 2 == 0) / (1 + gaps)
    assert_allclose(z.T @ z / S, expected, atol=4.5 * np.sqrt(2 / S))


def alternating(n=200, rho=-0.7, seed=0):
    shocks = np.random.default_rng(seed).normal(size=n + 60)
    return np.convolve(shocks, rho ** np.arange(61), "valid")


@pytest.mark.parametrize(
    "times",
    [np.arange(203), pd.date_range("2000-01-01", periods=203, freq="MS")],
    ids=["steps", "months"],
)
def test_a_series_may_alternate(times):
    y = alternating()
    rho = (centred := y - y.mean())[1:] @ centred[:-1] / (centred @ centred)  # Yule and Walker's
    fit = bl.linear("y ~ ar1(t)", {"t": times[:200], "y": y}).sample(seed=1)
    found = fit.summary().loc["cor(ar1(t))"]
    assert abs(found["mean"] - rho) < 2 * found["sd"] < 0.15 and fit.check().ok
    assert "uniform from -1 to 1" in str(fit.model)
    ahead = fit.predict(pd.DataFrame({"t": times[200:]}))
    expected = y.mean() + centred[-1] * rho ** np.arange(1, 4)
    assert (np.abs(ahead["mean"] - expected) < ahead["sd"] / 4).all()


def test_only_times_that_are_whole_steps_apart_may_alternate():
    y, rng = alternating(), np.random.default_rng(0)
    with_gaps, late = np.flatnonzero(rng.random(400) < 0.8)[:200], np.arange(200.0)
    late[50] += 0.4
    each = (with_gaps, late, np.cumsum(rng.exponential(size=200)))
    models = (bl.linear("y ~ ar1(t)", {"t": t, "y": y}) for t in each)
    assert [model._problem.latent[0].least_rho for model in models] == [-1, -1, 0]


def test_new_times_of_an_alternating_series_are_those_of_conditioning():
    seen, new, S = np.array([0, 1, 2, 5, 6, 7]), np.array([-3, -1, 3, 4, 8, 9, 14]), 20_000
    model = bl.linear("y ~ ar1(t)", {"t": seen, "y": alternating(6)})
    part = model._design.latent[0].rows(SelectedRows.of(pd.DataFrame({"t": new * 1.0})), 0 * new)
    b = alternating(6, seed=1)
    drawn = model._problem.latent[0].new_effects(
        part,
        np.tile([1, -0.8], (S, 1)),
        b[:, None, None].repeat(S, axis=-1),
        lambda *key: np.random.default_rng(key).standard_normal((1, S)),
    )[:, 0]
    C = (-0.8) ** np.abs(np.subtract.outer(*[np.append(seen, new)] * 2))
    gain = np.linalg.solve(C[:6, :6], C[:6, 6:]).T
    root = np.linalg.cholesky(C[6:, 6:] - gain @ C[:6, 6:])
    white = np.linalg.solve(root, drawn - (gain @ b)[:, None])
    assert np.abs(white.mean(axis=1)).max() < 4.5 / S**0.5
    assert np.abs(np.cov(white) - np.eye(len(new))).max() < 4.5 * (2 / S) ** 0.5


@pytest.mark.parametrize("sampler", ["collapsed", "hmc", "nuts"])
@pytest.mark.slow_for("hmc|nuts")
def test_a_posterior_with_either_sign_is_that_of_quadrature(sampler):
    y, t = alternating(24, -0.2), np.arange(24)
    priors = {"intercept": bl.Normal(0, 1), "sigma": 0.7, "group_sd": bl.HalfNormal(1)}
    fit = bl.linear("y ~ ar1(t)", {"t": t, "y": y}, **priors).sample(seed=1, sampler=sampler)

    def log_density(tau, rho):
        V = tau[..., None, None] ** 2 * rho[..., None, None] ** np.abs(t[:, None] - t)
        V = V + 1 + 0.49 * np.eye(24)
        value = -(np.linalg.slogdet(V)[1] + np.linalg.solve(V, y) @ y + tau**2) / 2
        return value + np.log(tau * (1 - rho**2))

    axes = {
        "sd(ar1(t))": np.geomspace(1e-4, 4, 150),
        "cor(ar1(t))": np.tanh(np.linspace(-5, 5, 160)),
    }
    assert_matches_quadrature(fit, quadrature(log_density, axes))
