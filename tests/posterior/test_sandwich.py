"""Surveys, clusters and quantiles, against the textbook's formulas and real studies."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import optimize, stats

import bayes_linear as bl
from tests import studies
from tests.inference.samplers.test_published import cases

DESIGN = bl.Survey(weights="w", strata="stratum", clusters="psu", population="N")
QUICK = {"seed": 1, "sampler": "hmc"}


@cache
def rows():
    """Six strata of 20 clusters, whose ids repeat between the strata."""
    rng, n = np.random.default_rng(0), 1500
    cluster = rng.permutation(n) % 120
    x = rng.normal(size=n) + rng.normal(size=120)[cluster]
    y = 1 + x + rng.normal(size=120)[cluster] + np.exp(x / 4) * rng.normal(size=n)
    table = {"x": x, "y": y, "stratum": cluster // 20, "psu": cluster % 20}
    table |= {"w": rng.lognormal(4, 0.5, n), "region": np.where(cluster % 3, "north", "south")}
    return pd.DataFrame(table).assign(N=lambda d: 40 + 20 * d["stratum"])


@cache
def surveyed():
    return bl.linear("y ~ x + region", rows(), survey=DESIGN).sample(**QUICK)


def variance_of_total(values, d):
    """Lumley's formula, a stratum at a time."""
    total = 0
    for _, stratum in pd.DataFrame(values).groupby(d["stratum"].to_numpy()):
        sums = stratum.groupby(d["psu"][stratum.index]).sum()
        total += len(sums) * (1 - len(sums) / d["N"][stratum.index[0]]) * np.cov(sums.T)
    return total


def sds_agree(found, expected):
    """Within 4.5 Monte Carlo errors of an sd, and the 3% that 120 clusters' corrections add."""
    assert np.asarray(found) / expected == pytest.approx(1.03, abs=4.5 / np.sqrt(2 * 3000))


def test_the_coefficients_have_the_linearised_variance():
    d, summary = rows(), surveyed().summary()[:3]
    X, w = np.column_stack([np.ones(len(d)), d["x"], d["region"] == "south"]), d[["w"]].to_numpy()
    bread = np.linalg.inv(X.T @ (w * X))
    beta = bread @ X.T @ (d["w"] * d["y"])
    meat = variance_of_total(w * X * (d["y"] - X @ beta).to_numpy()[:, None], d)
    assert (abs(summary["mean"] - beta) < 4.5 * summary["mcse_mean"]).all()
    sds_agree(summary["sd"], np.sqrt(np.diag(bread @ meat @ bread)))


def test_the_whole_design_sets_the_error_of_a_regions_mean():
    d, found = rows(), surveyed().means(by="region")
    for region, mean, sd in found[["mean", "sd"]].itertuples():
        w = d["w"] * (d["region"] == region)
        direct = np.average(d["y"], weights=w)
        assert mean == pytest.approx(direct, abs=studies.error(surveyed()) * sd)
        sds_agree(sd, np.sqrt(variance_of_total(w * (d["y"] - direct) / w.sum(), d)))


def test_the_scale_of_a_surveys_weights_changes_nothing():
    fit = bl.linear("y ~ x + region", rows().eval("w = w / 977"), survey=DESIGN).sample(**QUICK)
    gaps = (fit.summary()["mean"] - surveyed().summary()["mean"]) / fit.summary()["sd"]
    assert (gaps.abs() < np.sqrt(2) * studies.error(fit)).all()
    assert fit.summary()["sd"].to_numpy() == pytest.approx(surveyed().summary()["sd"], rel=0.06)


def test_weights_that_are_not_whole_are_a_surveys():
    model = bl.linear("y ~ x", rows(), weights="w")
    assert "taken as a survey's" in str(model)
    stated = bl.linear("y ~ x", rows(), survey=bl.Survey(weights="w"))
    assert_frame_equal(model.sample(**QUICK).summary(), stated.sample(**QUICK).summary())


def test_large_whole_weights_are_counts_with_a_note():
    with pytest.warns(bl.FitWarning, match=r"survey=bl\.Survey"):
        model = bl.linear("y ~ x", rows().assign(w=lambda d: d["w"].round()), weights="w")
    assert "survey" not in str(model)


def test_a_count_of_two_is_the_row_twice_in_its_cluster():
    d = rows().assign(count=1 + np.arange(len(rows())) % 2)
    counted = bl.linear("y ~ x", d, weights="count", cluster="psu").sample(**QUICK)
    written = bl.linear("y ~ x", d.loc[d.index.repeat(d["count"])], cluster="psu").sample(**QUICK)
    assert counted.summary()["sd"].to_numpy() == pytest.approx(written.summary()["sd"], rel=0.06)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.query("stratum > 0 or psu == 0"), {"survey": DESIGN}, "= 0 has one cluster"),
        (lambda d: d.assign(N=5), {"survey": DESIGN}, "fewer than the clusters"),
        (lambda d: d.assign(N=d.index + 50), {"survey": DESIGN}, "differs between the rows"),
        (lambda d: d, {"cluster": "region"}, "at least 3 clusters"),
        (lambda d: d, {"cluster": "nowhere"}, "nowhere"),
        (lambda d: d, {"survey": DESIGN, "weights": "w"}, r"Survey\(weights="),
        (lambda d: d, {"survey": "w"}, "takes a design"),
        (lambda d: d, {"quantile": 90}, "between 0 and 1"),
        (lambda d: d, {"cluster": "psu", "prior": bl.Horseshoe()}, "cannot be used with"),
        (lambda d: d.assign(psu=d["psu"].mask(d.index == 3)), {"cluster": "psu"}, "psu"),
    ],
)
def test_a_design_that_cannot_serve_is_refused(change, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.linear("y ~ x + region", change(rows()), **options)


@pytest.mark.parametrize("options", [{"weights": "w"}, {"cluster": "stratum"}, {"quantile": 0.5}])
def test_group_level_terms_are_refused(options):
    with pytest.raises(bl.InputError, match="name the groups in cluster="):
        bl.linear("y ~ x + (1 | psu)", rows(), **options)


@pytest.mark.parametrize(
    "call",
    [
        bl.Fit.loo,
        bl.Fit.kfold,
        bl.Fit.to_arviz,
        lambda fit: bl.compare({"a": fit, "b": fit}),
        lambda fit: fit.model.log_marginal_likelihood(),
    ],
)
def test_what_trusts_the_likelihood_is_refused(call):
    with pytest.raises(bl.InputError, match="survey"):
        call(surveyed())


def test_the_fit_the_check_and_the_report_say_what_was_assumed(tmp_path):
    fit = surveyed()
    assert "120 clusters give 114 degrees" in " ".join(str(fit).split())
    assert fit.check().ok and "before their spread was corrected" in fit.check().verdict
    fit.report(tmp_path / "fit.html")
    lower, upper = fit.means()[["lower", "upper"]].iloc[0]
    page = (tmp_path / "fit.html").read_text("utf-8")
    ends = page.split("On average")[1].split("interval ")[1].split(")")[0].split(" to ")
    assert np.array(ends, float) == pytest.approx([lower, upper], abs=0.15 * (upper - lower))


def test_a_saved_fit_keeps_its_design(tmp_path):
    surveyed().save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert str(loaded) == str(surveyed()) and loaded.check(data=rows()).ok
    assert_frame_equal(loaded.means(by="region", data=rows()), surveyed().means(by="region"))


def test_a_file_gives_what_its_table_does(tmp_path):
    rows().to_csv(tmp_path / "rows.csv", index=False)
    fit = bl.linear("y ~ x + region", tmp_path / "rows.csv", survey=DESIGN).sample(**QUICK)
    assert fit.summary()["sd"].to_numpy() == pytest.approx(surveyed().summary()["sd"], rel=0.06)


def test_new_rows_join_the_design():
    first, rest = rows()[:900], rows()[900:]
    model = bl.linear("y ~ x + region", first, survey=DESIGN).update(rest)
    found = model.sample(**QUICK).summary()["sd"]
    assert found.to_numpy() == pytest.approx(surveyed().summary()["sd"], rel=0.06)


FAMILIES = {
    "probit": (bl.logistic, "I(y > 1) ~ x", {"link": "probit"}),
    "counts": (bl.negative_binomial, "count ~ x", {"hurdle": "~ x"}),
    "gamma": (bl.gamma, "amount ~ x", {}),
    "beta": (bl.beta, "share ~ x", {}),
    "ordinal": (bl.ordinal, "rank ~ x", {}),
    "multinomial": (bl.multinomial, "rank ~ x", {}),
    "survival": (bl.survival, "amount ~ x", {}),
    # Its penalty is given, since one that is learnt from copies lets the curve bend more.
    "smooth": (bl.linear, "y ~ s(x, k=5)", {"sigma": "~ x", "group_sd": 10}),
    "quantile": (bl.linear, "y ~ x", {"quantile": 0.7}),
    "curve": (
        bl.nonlinear,
        "y ~ a + exp(b) * x",
        {"parameters": {"a": "~ 1", "b": "~ 1"}, "prior": dict.fromkeys("ab", bl.Normal(0.5, 1))},
    ),
}


@pytest.mark.slow_for("counts|beta|ordinal|multinomial|smooth|quantile")
@pytest.mark.filterwarnings("ignore:.*more knots")
@pytest.mark.parametrize("name", FAMILIES)
def test_copies_of_a_row_in_one_cluster_add_no_knowledge(name):
    """Taken as independent, four copies would halve each sd."""
    family, formula, options = FAMILIES[name]
    d = rows()[:400].assign(id=np.arange(400), amount=lambda d: np.exp(d["y"] / 3))
    d = d.assign(count=(2 * d["amount"]).astype(int) // 2, rank=np.digitize(d["y"], [0, 2]))
    d = d.assign(share=d["amount"] / (1 + d["amount"]))
    once, four = (
        family(formula, table, cluster="id", **options).sample(**QUICK)
        for table in (d, pd.concat([d] * 4, ignore_index=True))
    )
    asked = {"values": [-1, 1], "time": 1.0 if name == "survival" else None}
    ratio = four.effects("x", **asked)["sd"] / once.effects("x", **asked)["sd"]
    assert ((ratio > 0.8) & (ratio < 1.2)).all()


def castle(reference):
    return pd.read_csv(reference / "studies" / "castle.csv")


@pytest.mark.reference
def test_a_clusters_own_coefficient_claims_no_certainty(reference):
    formula = "l_homicide ~ post + C(sid) + C(year)"
    clustered, plain = (
        bl.linear(formula, castle(reference), cluster=cluster).sample(seed=1, sampler="exact")
        for cluster in ("sid", None)
    )
    ratios = (clustered.summary()["sd"] / plain.summary()["sd"]).filter(like="C(sid)")
    assert ratios.min() > 0.8


@pytest.mark.reference
@pytest.mark.slow
def test_placebo_laws_are_seldom_findings(reference):
    d, rng = castle(reference), np.random.default_rng(0)
    d = d[d.groupby("sid")["post"].transform("max") == 0]
    found = 0
    for seed in range(100):
        treated = rng.choice(d["sid"].unique(), d["sid"].nunique() // 2, replace=False)
        law = d["sid"].isin(treated) & (d["year"] >= rng.integers(2004, 2008))
        model = bl.linear(
            "l_homicide ~ law + C(sid) + C(year)", d.assign(law=1 * law), cluster="sid"
        )
        row = model.sample(seed=seed, sampler="exact").summary(0.95).loc["law"]
        found += not row["lower"] < 0 < row["upper"]
    assert found <= stats.binom.ppf(0.999, 100, 0.05)


def test_the_mean_of_four_clusters_has_the_tails_of_three_degrees():
    rng = np.random.default_rng(0)
    g = np.arange(400) % 8
    d = pd.DataFrame({"g": g, "arm": g % 2, "y": rng.normal(size=8)[g] + rng.normal(size=400)})
    fit = bl.linear("y ~ arm", d, cluster="g").sample(4000, seed=1, sampler="exact")
    outer, inner = (
        np.ptp(fit.summary(p).loc["Intercept", ["lower", "upper"]]) for p in (0.98, 0.5)
    )
    assert outer / inner > stats.t.ppf(0.99, 5) / stats.t.ppf(0.75, 5)


def test_a_treatment_of_one_cluster_gets_a_warning():
    d = rows().assign(law=lambda d: 1 * (d["psu"] == 0))
    with pytest.warns(bl.FitWarning, match="few clusters of psu show the effect of law"):
        bl.linear("y ~ x + law", d, cluster="psu").sample(**QUICK)


def test_residuals_that_are_alike_name_the_argument():
    d = rows().sort_values(["stratum", "psu"])
    table = bl.linear("y ~ x", d).sample(**QUICK).predictive_check()
    assert "cluster=" in table["verdict"]["neighbouring residuals"]


def test_weights_that_follow_the_response_raise_no_alarm():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(size=5000)}).assign(
        y=lambda d: d["x"] + rng.normal(size=5000)
    )
    chance = 0.02 + 0.2 * stats.norm.cdf(d["y"])
    chosen = d.assign(w=1 / chance)[rng.random(5000) < chance]
    table = bl.linear("y ~ x", chosen, weights="w").sample(**QUICK).predictive_check()
    assert table["verdict"]["neighbouring residuals"] == "The model reproduces this."


# Quantiles.


@cache
def upper():
    return bl.linear("y ~ x", rows(), quantile=0.9).sample(seed=1)


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
def test_the_mode_solves_koenker_and_bassetts_linear_programme(q):
    d = rows()[:200]
    X, n = np.column_stack([np.ones(len(d)), d["x"]]), len(d)
    cost = np.concatenate([[0, 0], np.full(n, q), np.full(n, 1 - q)])
    bounds = [(None, None)] * 2 + [(0, None)] * 2 * n
    equal = {"A_eq": np.hstack([X, np.eye(n), -np.eye(n)]), "b_eq": d["y"]}
    model = bl.linear("y ~ x", d, quantile=q, prior=bl.Flat(), intercept=bl.Flat())
    expected = optimize.linprog(cost, bounds=bounds, **equal).x[:2]
    assert model.closed_form().coef.to_numpy() == pytest.approx(expected, abs=1e-5)


def test_a_quantile_predicts_itself_and_no_single_response():
    fit, d = upper(), rows()
    predicted = fit.predict(d)
    assert (d["y"] < predicted["mean"]).mean() == pytest.approx(0.9, abs=0.005)
    assert_frame_equal(predicted, fit.predict(d, kind="mean"))
    assert fit.check().ok and "0.9 quantile" in str(fit)
    for call in (fit.r2, lambda: fit.score(d), lambda: fit.plot("qq")):
        with pytest.raises(bl.InputError, match=r"0\.9 quantile alone"):
            call()


def test_a_quantile_of_a_logarithm_is_the_logarithm_of_the_quantile():
    d = rows().assign(amount=lambda d: np.exp(d["y"]))
    fit = bl.linear("log(amount) ~ x", d, quantile=0.9).sample(seed=1)
    logged, original = (fit.predict(d[:5], scale=scale) for scale in ("model", "original"))
    assert np.log(original["upper"]).to_numpy() == pytest.approx(logged["upper"], abs=1e-3)


def test_the_plots_name_the_quantile():
    legend = [text.get_text() for text in upper().plot("curve").legends[0].get_texts()]
    assert legend == ["data", "90% for the 0.9 quantile", "0.9 quantile"]
    (line,) = (x for x in upper().plot("residuals").axes[0].lines if x.get_gid() == "bins")
    assert abs(np.median(line.get_ydata())) < 0.3  # The residuals' average is near −2.


def test_a_quantile_beyond_the_rows_gets_a_warning():
    with pytest.warns(bl.FitWarning, match="too few to place it"):
        bl.linear("y ~ x", rows()[:100], quantile=0.99)


@pytest.mark.reference
@cases("studies", lambda case: case["subject"] == "samples", slow=["pima_gaps", "pbc_gaps"])
def test_real_studies_come_to_what_r_does(reference, case):
    options = dict(case["arguments"])
    if "survey" in options:
        options["survey"] = bl.Survey(**options["survey"]["Survey"])
    data = pd.read_csv(reference / "studies" / case["data"])
    fit = getattr(bl, case["model"])(case["formula"], data, **options).sample(**QUICK)
    pairs = [(fit.summary().loc[name], theirs) for name, theirs in case["estimates"].items()]
    if "mean" in case:
        pairs.append((fit.means().iloc[0], case["mean"]))
    assert fit.diagnostics.ok and fit.check().ok
    least, most = case["sd_ratio"]
    for ours, theirs in pairs:
        assert abs(ours["mean"] - theirs["estimate"]) < case["within"] * theirs["se"]
        assert least < ours["sd"] / theirs["se"] < most
