"""Means, contrasts, hypotheses and tables, against sums by hand and against statsmodels."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit, logit

import bayes_linear as bl
from tests.cases import FLAT_COEFFICIENTS
from tests.groups import DATA, SLEEP, sleep_fit
from tests.studies import beta, births, data, error, flat, teeth, wages

TEETH = data("datasets", "ToothGrowth")
BIRTHS = data("MASS", "birthwt")
WAGES = data("ISLR", "Wage")


def risks(rows, **columns):
    X = rows.assign(one=1, **columns)[["one", "smoke", "age", "lwt"]].to_numpy(float)
    return expit(beta(births()) @ X.T).mean(axis=1)


def test_the_supplements_do_not_differ_at_the_highest_dose():
    found = teeth().effects("supp", at={"dose": 2}, rope=(-2, 2)).iloc[0]
    assert found.name == "supp: VC vs OJ"
    # The prior moves it by a tenth of its sd at most.
    assert abs(found["mean"] - 0.08) < (0.1 + error(teeth())) * found["sd"]
    assert (found["upper"] - found["lower"]) / 2 == pytest.approx(2.7, abs=0.15)
    draws = flat(teeth().effects("supp", at={"dose": 2}, draws=True))
    assert found["prob_in_rope"] == (np.abs(draws) <= 2).mean()


@pytest.mark.parametrize(
    ("comparison", "by_hand"),
    [
        ("difference", np.subtract),
        ("ratio", np.divide),
        ("odds_ratio", lambda a, b: np.exp(logit(a) - logit(b))),
    ],
)
def test_smoking_draw_by_draw(comparison, by_hand):
    found = births().effects("smoke", comparison=comparison, draws=True)
    assert found.dims[:2] == ("chain", "draw")
    assert_allclose(flat(found)[:, 0], by_hand(risks(BIRTHS, smoke=1), risks(BIRTHS, smoke=0)))


def test_by_at_and_over_draw_by_draw():
    found = births().effects("smoke", by="race", at={"age": [20, 30]}, over=BIRTHS, draws=True)
    for k, (_, age, race) in enumerate(found.indexes["row"]):
        rows = BIRTHS[BIRTHS["race"] == race].assign(age=age)
        assert_allclose(flat(found)[:, k], risks(rows, smoke=1) - risks(rows, smoke=0))
    assert found.sizes["row"] == 6


def test_a_slope_by_level_is_a_difference_quotient():
    found = flat(births().effects("lwt", by="smoke", draws=True))
    for k, (_, rows) in enumerate(BIRTHS.groupby("smoke")):
        up, down = (risks(rows, lwt=rows["lwt"] + h) for h in (1e-3, -1e-3))
        assert_allclose(found[:, k], (up - down) / 2e-3, atol=1e-9)


def test_flat_means_and_contrasts_are_least_squares():
    fit = bl.linear("len ~ supp * C(dose)", TEETH, **FLAT_COEFFICIENTS).sample(
        seed=1, sampler="exact"
    )
    means, cells = fit.means(["supp", "dose"]), TEETH.groupby(["supp", "dose"])["len"].mean()
    assert list(means.index) == list(cells.index)
    assert (np.abs(means["mean"].values - cells.values) < error(fit) * means["sd"]).all()
    found, doses = fit.effects("dose", pairs="all"), TEETH.groupby("dose")["len"].mean().values
    assert list(found.index) == ["dose: 1 vs 0.5", "dose: 2 vs 0.5", "dose: 2 vs 1"]
    assert (
        np.abs(found["mean"] - (doses[[1, 2, 2]] - doses[[0, 0, 1]])) < error(fit) * found["sd"]
    ).all()
    assert list(fit.effects("dose", pairs="consecutive").index) == list(found.index[[0, 2]])


def test_flat_effects_are_statsmodels_margins():
    wells = bl.datasets.load("wells")
    fit = bl.logistic("switch ~ dist + assoc", wells, **FLAT_COEFFICIENTS).sample(
        seed=1, sampler="hmc"
    )
    peer = smf.logit("switch ~ dist + assoc", wells).fit(disp=0).get_margeff(dummy=True)
    found = pd.concat([fit.effects("dist"), fit.effects("assoc")])
    assert (np.abs(found["mean"] - peer.margeff) < error(fit) * peer.margeff_se).all()
    assert_allclose(found["sd"], peer.margeff_se, rtol=error(fit))


def test_wages_in_dollars_are_an_expectation():
    fit = wages()
    assert abs(fit.predict(WAGES, None, scale="original")["mean"].mean() - 111.7) < 1
    assert abs(fit.means(scale="original")["mean"].item() - 111.7) < 1
    assert np.exp(fit.predict(WAGES, None)["mean"]).mean() == pytest.approx(107, abs=0.5)


@pytest.mark.parametrize(
    ("response", "back"),
    [
        ("log(len)", np.exp),
        ("log1p(len)", np.expm1),
        ("log10(len + 2)", lambda t: 10**t - 2),
        ("I(-log(2 * len))", lambda t: np.exp(-t) / 2),
        ("I(5 - log(len / 3))", lambda t: 3 * np.exp(5 - t)),
        ("arcsinh(len)", np.sinh),
        ("sqrt(len)", np.square),
        ("I(len**0.4)", lambda t: t**2.5),
        ("scale(len)", lambda t: t * TEETH["len"].std() + TEETH["len"].mean()),
    ],
)
def test_original_units_against_quadrature(response, back):
    fit = bl.linear(f"{response} ~ dose", TEETH).sample(300, seed=1, sampler="exact")
    rows = TEETH[::20]
    nodes, mass = np.polynomial.hermite_e.hermegauss(12)
    sigma = flat(fit.idata["posterior"]["sigma"])[:, None, None]

    def expected(dose):
        eta = flat(fit.predict_draws({"dose": dose}, kind="link"))
        return (
            back((eta[..., None] + sigma * nodes).clip(None if "**" not in response else 0))
            @ mass
            / mass.sum()
        )

    found = fit.predict_draws(rows, kind="mean", scale="original")
    assert_allclose(flat(found), expected(rows["dose"]), rtol=1e-5)
    slope = (expected(rows["dose"] + 1e-4) - expected(rows["dose"] - 1e-4)).mean(axis=1) / 2e-4
    found = fit.effects("dose", over=rows, scale="original", draws=True)
    assert_allclose(flat(found)[:, 0], slope, rtol=1e-4)
    ends = fit.predict(rows, scale="original")[["lower", "upper"]]
    assert_allclose(ends, np.sort(back(fit.predict(rows)[["lower", "upper"]])), rtol=0.02)


@pytest.mark.filterwarnings("ignore:The draws should not be trusted")  # both sides use the same
@pytest.mark.parametrize(
    ("response", "back", "noise", "errors"),
    [
        ("log(len)", np.exp, bl.LaplaceNoise(), stats.laplace()),
        ("cbrt(len)", lambda t: t**3, bl.LaplaceNoise(), stats.laplace()),
        ("sqrt(len)", np.square, bl.StudentNoise(9), stats.t(9)),
    ],
    ids=["log", "cube root", "root"],
)
def test_original_units_under_other_noises_against_quadrature(response, back, noise, errors):
    model = bl.linear(f"{response} ~ dose", TEETH, noise=noise, sigma=0.2)
    fit, row = model.sample(500, seed=1, sampler="tall"), TEETH[:1]
    e = np.linspace(-150, 150, 6001)
    values = back(flat(fit.predict_draws(row, kind="link")) + 0.2 * e)
    first, second = (integrate.simpson(errors.pdf(e) * values**k, x=e).mean() for k in (1, 2))
    found = fit.predict(row, scale="original").iloc[0]
    assert found["mean"] == pytest.approx(first, rel=1e-5)
    assert found["sd"] == pytest.approx(np.sqrt(second - first**2), rel=1e-4)


@pytest.mark.slow
def test_heavy_tails_under_a_logarithm_have_no_expectation():
    fit = bl.linear("log(len) ~ dose", TEETH, noise="student").sample(seed=1)
    with pytest.raises(bl.InputError, match="no finite expectation"):
        fit.means(scale="original")


def test_compare_ranks_a_transform_through_its_jacobian():
    logged, plain = (
        bl.linear(f"{y} ~ education + age", WAGES[:300]).sample(seed=1, sampler="exact")
        for y in ("log(wage)", "wage")
    )
    table = bl.compare({"plain": plain, "log": logged})
    assert list(table.index) == ["log", "plain"]
    assert table.loc["log", "elpd"] == pytest.approx(
        logged.loo().elpd - np.log(WAGES["wage"][:300]).sum()
    )
    assert table.loc["plain", "elpd"] == pytest.approx(plain.loo().elpd)


def test_means_with_groups_are_averages_of_predictions():
    fit = sleep_fit()
    for groups in ("include", "exclude"):
        each = flat(fit.predict_draws(SLEEP.assign(Days=9), kind="mean", groups=groups))
        found = fit.means({"Days": [9]}, groups=groups, draws=True)
        assert_allclose(flat(found)[:, 0], each.mean(axis=1))
    own = fit.effects("Days", by="Subject")["mean"].to_numpy() - fit.summary().loc["Days", "mean"]
    assert_allclose(own, fit.group_effects()["mean"].xs("Days", level="term"), atol=1e-9)


def test_weights_are_repeated_rows_in_an_average():
    fit = bl.poisson("count ~ x + C(a)", DATA, weights="w").sample(seed=1)
    repeated = DATA.loc[DATA.index.repeat(DATA["w"]), ["x", "a"]]
    assert_allclose(fit.effects("x", by="a"), fit.effects("x", by="a", over=repeated))


def test_memory_does_not_grow_as_rows_times_draws():
    rows = BIRTHS.sample(20_000, replace=True, random_state=0)
    fit = births()
    tracemalloc.start()
    fit.effects("smoke", by="race", over=rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(rows) * 4000 / 10


def test_hypotheses():
    _, smoke, age, lwt = beta(births()).T
    found = births().hypothesis("smoke + 10 * age > 0.2")
    assert found["probability"] == (smoke + 10 * age > 0.2).mean()
    assert found["mean"] == pytest.approx((smoke + 10 * age - 0.2).mean())
    both = births().hypothesis("(exp(smoke) > 1.5) & (lwt < 0)")["probability"]
    assert both == ((np.exp(smoke) > 1.5) & (lwt < 0)).mean()
    named = teeth().hypothesis("supp[T.VC] + supp[T.VC]:C(dose)[T.2.0] > 0")
    assert named["mean"] == pytest.approx(teeth().effects("supp", at={"dose": 2})["mean"].item())
    assert teeth().hypothesis("`supp = VC` + supp = VC × dose = 2.0 > 0").equals(named)
    assert sleep_fit().hypothesis("sd(Days|Subject) < sigma")["probability"] == 1


def test_a_table_for_a_paper():
    table = teeth().table(0.95)
    assert list(table.index[:3]) == ["Intercept", "supp = OJ (reference)", "supp = VC"]
    assert_allclose(
        table.loc["supp = VC"], teeth().summary(0.95).loc["supp[T.VC]", ["mean", "lower", "upper"]]
    )
    assert_allclose(
        births().table(exponentiate=True).loc["smoke"], births().odds_ratios().loc["smoke"]
    )


def test_a_splines_columns_have_no_odds_ratios():
    fit = bl.logistic("low ~ smoke + ns(age, 3)", BIRTHS).sample(seed=1, sampler="hmc")
    assert list(fit.odds_ratios().index) == ["smoke"]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.hypothesis("__import__('os').getcwd() > 0"), "Cannot read"),
        (lambda fit: fit.hypothesis("smok > 0"), "Did you mean smoke"),
        (lambda fit: fit.hypothesis("smoke == 0"), "exact equality"),
        (lambda fit: fit.means("lwt"), "many values"),
        (lambda fit: fit.effects("age", comparison="ratio"), "slope has no ratio"),
        (lambda fit: fit.effects("smoke", at={"smoke": 1}), "values="),
        (lambda fit: fit.effects("smoke", at={"race": 1}), "'race' is not one"),
        (lambda fit: fit.effects("smoke", by="race"), "over="),
        (lambda fit: fit.effects("smoke", rope=(1, -1)), "two ends"),
        (lambda fit: fit.effects("smoke", pairs="some"), "pairs"),
        (lambda fit: fit.effects("smoke", over=BIRTHS[:0]), "no rows"),
        (lambda fit: fit.predict(BIRTHS, scale="dollars"), "scale"),
        (lambda fit: teeth().effects("supp", at={"dose": 3}), "no level 3"),
    ],
)
def test_a_question_without_meaning_says_why(ask, message):
    with pytest.raises(bl.InputError, match=message):
        ask(births())
