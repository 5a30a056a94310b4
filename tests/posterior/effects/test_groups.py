"""What follows a fit with group-level terms, against sums by hand over its draws."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.cli import main
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.conditional_mode import GivenScales
from bayes_linear.model.terms.group import GroupTerm
from bayes_linear.posterior.diagnose.diagnostics import diagnose
from bayes_linear.posterior.subsets import thinned
from bayes_linear.posterior.validate import loo, pointwise
from bayes_linear.posterior.validate.integrated_likelihood import integrated_log_likelihood
from tests.groups import DATA, SCHOOLS, SLEEP, SLOPES, covariance_of, dense, schools_fit, sleep_fit
from tests.inference.samplers.harness import draws_of


def flat(fit):
    """A frame of the draws of the summary's rows, and the first term's effects, (S, J, q)."""
    values = pd.DataFrame({name: draws_of(fit, name).ravel() for name in fit.summary().index})
    effects = fit.idata["group_0"]["effect"].values
    return values, effects.reshape(-1, *effects.shape[2:])


@pytest.fixture(scope="module")
def counts():
    return bl.poisson("count ~ x + (1 + x | a)", DATA).sample(seed=1)


def test_the_summary_and_the_group_effects():
    fit, (values, effects) = sleep_fit(), flat(sleep_fit())
    names = (
        "Intercept Days sigma sd(Intercept|Subject) sd(Days|Subject) cor(Intercept,Days|Subject)"
    )
    assert list(values) == list(fit.model.closed_form().parameters.index) == names.split()
    table = fit.group_effects("Subject", 0.5)
    assert list(table) == ["mean", "sd", "lower", "upper", "rows", "pooling"]
    assert table.index[3] == (309, "Days") and table.index.names == ["level", "term"]
    assert_allclose(table["upper"], np.quantile(effects, 0.75, axis=0).ravel())
    Z, each = np.column_stack([np.ones(10), range(10)]), []
    for _, draw in values.iterrows():
        G = covariance_of(draw, "Subject", ["Intercept", "Days"])
        each.append(
            np.diag(np.linalg.inv(np.linalg.inv(G) + Z.T @ Z / draw["sigma"] ** 2)) / np.diag(G)
        )
    assert_allclose(table["pooling"][:2], np.mean(each, axis=0))
    with pytest.raises(bl.InputError, match="'Subject', not 'subject'"):
        fit.group_effects("subject")


def test_predictions_for_known_new_and_no_levels():
    fit, (v, effects) = sleep_fit(), flat(sleep_fit())
    rows, fixed = pd.DataFrame({"Days": [4], "Subject": [309]}), v["Intercept"] + 4 * v["Days"]
    for groups, eta in [("include", fixed + effects[:, 1] @ [1, 4]), ("exclude", fixed)]:
        found = fit.predict(rows, kind="mean", groups=groups).iloc[0]
        assert_allclose(found, [eta.mean(), eta.std(), *eta.quantile([0.05, 0.95])])
    assert_frame_equal(
        fit.predict(rows[["Days"]], groups="exclude"), fit.predict(rows, groups="exclude")
    )
    a, b, r = v.iloc[:, 3:].to_numpy().T
    variance = fixed.var() + (a**2 + 16 * b**2 + 8 * r * a * b + v["sigma"] ** 2).mean()
    with pytest.warns(bl.FitWarning, match="new levels.*1"):
        unseen = fit.predict(rows.assign(Subject=1))
    for found in (
        unseen,
        fit.predict(rows, groups="new"),
        fit.predict(rows[["Days"]], groups="new"),
    ):
        assert abs(found["mean"].item() - fixed.mean()) < 4.5 * np.sqrt(variance / 4000)
        assert found["sd"].item() ** 2 == pytest.approx(variance, rel=4.5 * np.sqrt(2 / 2000))
    with pytest.raises(bl.InputError, match="groups must be"):
        fit.predict(rows, groups="all")


def test_the_rows_of_a_new_level_share_its_draw():
    rows = pd.DataFrame({"Days": 9, "Subject": ["one", "one", "other"]})
    drawn = sleep_fit().predict_draws(rows, seed=1, groups="new").values.reshape(-1, 3)
    noise = 2 * (draws_of(sleep_fit(), "sigma") ** 2).mean()
    assert np.var(drawn[:, 0] - drawn[:, 1]) == pytest.approx(noise, rel=4.5 * np.sqrt(2 / 4000))
    assert np.var(drawn[:, 0] - drawn[:, 2]) > 4 * noise


@pytest.mark.parametrize("groups", ["include", "new"])
def test_a_row_is_predicted_as_it_is_in_the_whole_table(groups):
    fit = bl.linear("y ~ x + (1 | a:inner)", DATA).sample(seed=1)
    whole = fit.predict(DATA, groups=groups)
    for rows in (DATA[DATA.a == 4], DATA[7:8]):
        assert_frame_equal(fit.predict(rows, groups=groups), whole.loc[rows.index])


def test_effects_go_through_the_varying_slopes(counts):
    (v, effects), (w, others) = flat(sleep_fit()), flat(counts)
    slope = v["Days"] + effects[..., 1].mean(axis=1)
    assert_allclose(
        sleep_fit().effects("Days", groups="include").iloc[0, :2], [slope.mean(), slope.std()]
    )
    assert_allclose(
        sleep_fit().effects("Days", values=[1, 3], groups="include")["mean"], 2 * slope.mean()
    )
    own = others[:, DATA.a] + w[["Intercept", "x"]].to_numpy()[:, None]
    mean = np.exp(own[..., 0] + own[..., 1] * DATA.x.to_numpy())
    assert_allclose(counts.effects("x", groups="include")["mean"], (mean * own[..., 1]).mean())
    assert_allclose(counts.predict(DATA)["mean"], mean.mean(axis=0))
    with pytest.raises(bl.InputError, match="names groups"):
        counts.effects("a")


@pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")
def test_loo_by_row_on_a_short_table_and_a_tall_one(monkeypatch):
    fit, (v, effects) = sleep_fit(), flat(sleep_fit())
    eta = v["Intercept"] + 2 * v["Days"] + effects[:, 1] @ [1, 2]
    ratios, whole = 1 / stats.norm.pdf(SLEEP.Reaction[12], eta, v["sigma"]), fit.loo()
    assert abs(whole.elpd_i[12] + np.log(ratios.mean())) < stats.sem(ratios) / ratios.mean()
    for name, rows in [("MOST_ROWS", 50), ("INFLUENTIAL_ROWS", 30), ("SAMPLED_ROWS", 40)]:
        monkeypatch.setattr(loo, name, rows)
    assert abs((tall := fit.loo()).elpd - whole.elpd) < 4.5 * tall.subsampling_se


def test_leaving_a_school_out_is_refitting_without_it():
    fit, (y, se) = schools_fit(), (SCHOOLS.y, SCHOOLS.se)
    mu, tau = np.ix_(np.linspace(-50, 65, 400), np.arange(0.05, 80, 0.1))
    each = np.array([stats.norm.logpdf(y[j], mu, np.hypot(se[j], tau)) for j in range(8)])
    joint = each.sum(axis=0) + stats.norm.logpdf(mu, y.mean(), 2.5 * y.std()) - tau / y.std()
    exact = special.logsumexp(joint) - special.logsumexp(joint - each, axis=(1, 2))
    found, (v, _) = fit.loo(by="school"), flat(fit)
    ratios = 1 / stats.norm.pdf(y, v.iloc[:, :1], np.hypot(se.to_numpy(), v.iloc[:, 1:].to_numpy()))
    assert (
        np.abs(found.elpd_i - exact)
        < 4.5 * ratios.std(axis=0) / ratios.mean(axis=0) / np.sqrt(4000)
    ).all()
    assert list(found.elpd_i["level"]) == list("ABCDEFGH")


def test_a_levels_likelihood_is_integrated_over_the_levels_within_it():
    fit = bl.linear("y ~ x + (1 + x | a) + (1 | c)", DATA).sample(seed=1)
    rows, draw = DATA[DATA.a == 2], flat(fit)[0].iloc[0]
    X, Z, G = dense(fit.model, rows, draw)
    theirs = stats.multivariate_normal(
        X @ draw[:2], Z @ G @ Z.T + draw["sigma"] ** 2 * np.eye(len(X))
    )
    block = fit.model._problem.rows.load("")[rows.index.to_numpy()]
    assert integrated_log_likelihood(fit._fitted(), block, [0, 1])[0] == pytest.approx(
        theirs.logpdf(rows.y)
    )


def test_and_by_quadrature_for_counts(counts):
    rows, draw = DATA[DATA.a == 5], flat(counts)[0].iloc[0]
    z = np.stack(np.meshgrid(*[np.linspace(-7, 7, 400)] * 2), axis=-1).reshape(-1, 2)
    b = draw[:2].to_numpy() + z @ np.linalg.cholesky(covariance_of(draw, "a", ["Intercept", "x"])).T
    each = stats.poisson.logpmf(rows["count"], np.exp(b[:, :1] + b[:, 1:] * rows.x.to_numpy()))
    expected = special.logsumexp(each.sum(axis=1) + special.log_softmax(-np.vecdot(z, z) / 2))
    block = counts.model._problem.rows.load("")[rows.index.to_numpy()]
    assert integrated_log_likelihood(thinned(counts._fitted(), 5), block, [0])[0] == pytest.approx(
        expected, abs=1e-3
    )


def failed(fit):
    return fit.check().table.query("status == 'failed'")


@pytest.mark.parametrize("make", [schools_fit, sleep_fit], ids=["schools", "sleep"])
def test_the_check_catches_a_sampler_without_the_jacobian(make, monkeypatch):
    fit, honest = make(), GroupTerm.log_prior
    assert fit.check().ok and fit.check().complete
    with monkeypatch.context() as patch:
        patch.setattr(
            GroupTerm,
            "log_prior",
            lambda term, psi, jacobian: honest(term, psi, jacobian=jacobian) + np.log(psi[..., 0]),
        )
        wrong = fit.model.sample(seed=1)
    assert wrong.diagnostics.ok and failed(wrong)["term"].str.startswith("sd(Intercept").any()


@pytest.mark.parametrize("fault", ["shifted", "narrow"])
def test_and_coefficients_that_are_wrong_with_their_effects_in_step(counts, fault):
    assert counts.check().ok and counts.check().complete
    wrong = replace(counts, idata=counts.idata.copy(deep=True))
    slope = wrong.idata["posterior"]["beta"].values[..., 1]
    change = 0.2 * slope.std() + 0 * slope if fault == "shifted" else -0.25 * (slope - slope.mean())
    slope += change
    wrong.idata["group_0"]["effect"].values[..., 1] -= change[..., None]
    assert "x" in set(failed(wrong)["term"])


@pytest.mark.slow
def test_and_a_ridge_whose_penalty_is_off(monkeypatch):
    honest = GivenScales.expand

    def stiffer(given, v):
        value, gradient, weight = honest(given, v)
        u = np.append(v[:-1], 0)
        return value - 0.01 * u @ u / 2, gradient - 0.01 * u, weight

    fit = bl.linear("y ~ (1 | a)", DATA).sample(seed=1)
    assert "find_MAP against the shrinkage formula" in set(
        replace(fit, model=bl.linear("y ~ (1 | a)", DATA)).check().table["comparison"]
    )
    monkeypatch.setattr(GivenScales, "expand", stiffer)
    assert "find_MAP against ridge, given the scales" in set(failed(fit)["comparison"])


def test_many_effects_raise_no_alarm_and_one_stuck_effect_does():
    rng = np.random.default_rng(0)
    effects = rng.standard_normal((3000, 1, 4, 150)).repeat(4, axis=-1)  # an ESS of 600
    draws = Draws(rng.standard_normal((4, 600, 1)), effects=(effects,))
    assert diagnose(draws, ("a",), ["g"]).ok
    effects[1234, 0, 0] += 1
    assert "effects of g are poorly sampled" in diagnose(draws, ("a",), ["g"]).problems[0]


def test_the_prior_the_criticism_and_the_sensitivity(counts):
    prior = bl.poisson("count ~ (1 | a)", DATA).sample_prior(4000, seed=1)["prior"]
    assert stats.kstest(prior["group_scale"].values.ravel(), "expon").pvalue > 1e-4
    assert list(counts.sensitivity().index) == list(counts.summary().index)
    assert 0.75 < sleep_fit().r2()["mean"] < 0.85
    tight = bl.linear(SLOPES, SLEEP, group_sd=bl.HalfNormal(3)).sample(seed=1).sensitivity()
    assert "conflict" in tight.loc["sd(Intercept|Subject)", "verdict"]


def test_the_plots_show_the_levels(counts):
    fit = sleep_fit()
    own = SLEEP.groupby("Subject").apply(lambda d: np.polyfit(d.Days, d.Reaction, 1)[0])
    figure, table = fit.plot("shrinkage"), fit.group_effects().xs("Days", level="term")
    order = [int(label.get_text()) for label in figure.axes[0].get_yticklabels()]
    alone, pooled = (
        figure.axes[1].findobj(lambda x, g=g: x.get_gid() == g)[0] for g in ("alone", "pooled")
    )
    assert_allclose(alone.get_offsets()[:, 0] + fit.summary().loc["Days", "mean"], own[order])
    assert_allclose(pooled.get_offsets()[:, 0], table.loc[order, "mean"])
    for kind in ("caterpillar", "shrinkage", "curve", "prior_posterior", "pairs", "rootogram"):
        assert counts.plot(kind).axes


def test_awkward_names_are_saved_and_stay_text(tmp_path):
    name = "a/<b>$x$"
    data = DATA.assign(**{name: "<i>/" + DATA.a.astype(str)})
    fit = bl.linear(f"y ~ x + (1 + x | `{name}`) + (1 | a:inner)", data).sample(seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert (repr(loaded), repr(loaded.model)) == (repr(fit), repr(fit.model))
    assert_frame_equal(loaded.group_effects(name), fit.group_effects(name))
    for groups in ("include", "new"):
        assert_frame_equal(
            loaded.predict(data[:9], groups=groups), fit.predict(data[:9], groups=groups)
        )
    with pytest.raises(bl.InputError, match="differs in a:inner"):
        loaded.check(data=data.assign(inner=(data.inner + 1) % 5))
    assert not loaded.check().ok
    loaded.report(tmp_path / "fit.html", data=data)
    page = (tmp_path / "fit.html").read_text()
    assert "<h2>Groups</h2>" in page and "left out" not in page and name not in page
    assert "comparisons passed" in page and fit.model.to_pymc()["group_0_effect"] is not None


def test_known_errors_are_weighted_least_squares(tmp_path):
    data = DATA.assign(se=DATA.w / 2)
    priors = {"prior": bl.Normal(0, 2), "intercept": bl.Normal(0, 2)}
    model = bl.linear("y ~ x", data, sigma="se", center=False, **priors)
    X = np.vander(data.x, 2, True)
    V = 4 * X @ X.T + np.diag(data.se**2)
    assert_allclose(model.closed_form().coef, 4 * X.T @ np.linalg.solve(V, data.y))
    assert model.log_marginal_likelihood() == pytest.approx(
        stats.multivariate_normal(cov=V).logpdf(data.y)
    )
    model.sample(seed=1, sampler="exact").save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc")
    assert fit.check(data=data).ok and fit.model.priors["sigma"] == "se"
    outcome, mean = (fit.predict(data[:5], kind=kind)["sd"] for kind in ("outcome", "mean"))
    assert_allclose(outcome**2 - mean**2, data.se[:5] ** 2)
    with pytest.raises(bl.InputError, match='kind="mean"'):
        fit.predict(data[["x"]])
    with pytest.raises(bl.InputError, match="standard error, column 'se', at row 0 is 0"):
        bl.linear("y ~ x", data.assign(se=0), sigma="se")
    with pytest.raises(bl.InputError, match="needs Gaussian noise"):
        bl.linear("y ~ x", data, sigma="se", noise="student")


def test_the_command_line(tmp_path, capsys):
    SCHOOLS.to_csv(rows := str(tmp_path / "rows.csv"), index=False)
    saved, page = str(tmp_path / "fit.nc"), str(tmp_path / "fit.html")
    command = [
        "linear",
        rows,
        "y ~ (1 | school)",
        "--sigma",
        "se",
        "--group-sd",
        "school=halfnormal:5",
    ]
    assert main([*command, "--seed=1", "--json", "--save", saved, "--report", page]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["priors"]["sd(Intercept|school)"] == "HalfNormal(sigma=5)"
    assert record["group_effects"]["school"][0]["level"] == "A" and record["check"]["complete"]
    out = str(tmp_path / "out.csv")
    assert main(["predict", saved, rows, "--groups", "exclude", "--output", out]) == 0
    assert_allclose(pd.read_csv(out)["mean"], record["summary"]["Intercept"]["mean"])


def test_leaving_levels_out_says_whether_by_row_or_by_whole_level(monkeypatch):
    fit = bl.linear("Reaction ~ Days + (1 | Subject)", SLEEP).sample(500, seed=1)
    by_row, joint = (fit.kfold(18, by="Subject", joint=flag) for flag in (False, True))
    monkeypatch.setattr(loo, "limit_of_k", lambda *_: -1.0)
    monkeypatch.setattr(pointwise, "_HARMLESS_WEIGHT", 1)
    with pytest.warns(bl.FitWarning, match=r"use kfold\(by='Subject', joint=True\)"):
        whole = fit.loo(by="Subject")
    assert "By row" in str(by_row) and "By whole level" in str(joint)
    assert "By whole level" in repr(whole)
    assert joint.elpd_i.dims == whole.elpd_i.dims
    # A level's density varies by about 1 nat over the draws, so 2,000 of them err by under 0.05.
    assert_allclose(joint.elpd_i, whole.elpd_i, atol=4.5 * 0.05)
    assert by_row.elpd < joint.elpd - 30
    with pytest.raises(bl.InputError, match="needs a group"):
        fit.kfold(joint=True)


@pytest.mark.slow_for("poisson")
@pytest.mark.parametrize("family", ["linear", "poisson"])
@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
def test_the_qq_band_covers_where_levels_have_few_rows(family):
    outside = []
    for seed in range(36):  # since now and then half of a true model's points are outside
        rng, g = np.random.default_rng(seed), np.arange(100).repeat(3)
        x = rng.normal(size=len(g))
        eta = 1 + 0.3 * x + rng.normal(size=100)[g]
        y = rng.normal(eta) if family == "linear" else rng.poisson(np.exp(eta))
        fit = getattr(bl, family)("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}).sample(
            100, seed=100 + seed
        )
        (points,) = fit.plot("qq").findobj(lambda artist: artist.get_gid() == "rows")
        ranks = np.arange(1, len(g) + 1)
        p = stats.beta.cdf(special.ndtr(points.get_offsets()[:, 1]), ranks, ranks[::-1])
        outside.append(np.mean(np.abs(p - 0.5) > 0.475))
    assert np.mean(outside) < 0.05 + 4.5 * max(stats.sem(outside), 0.01) < 0.2
