"""s(x): its basis against the definition, its forms, and the whole workflow through it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import bayes_linear as bl
from bayes_linear.inputs.tables import opening
from bayes_linear.posterior.effects.smooths import smooths
from benchmarks.calibration import spline_covariance
from tests.curves import FEW_KNOTS, ROWS, fit_of

FORMS = [
    "s(x)",
    "s(log(x + 1), k=6)",
    "sex + s(x, by=sex)",
    "s(x, by=z)",
    "s(x, period=6.5)",
    "s(x, z, k=4)",
    "s(x, z, k=4, period=[6.5, None])",
]


def basis(right, rows=ROWS, **options):
    block = bl.linear(f"y ~ {right}", rows, **options)._problem.rows.load("")
    return block.X, [part.Z for part in block.latent]


def test_the_basis_has_the_covariance_of_the_definition():
    _, (Z,) = basis("s(x, k=7)")
    assert_allclose(Z @ Z.T, spline_covariance(ROWS.x.to_numpy(), 7), atol=1e-10)


def test_a_periodic_one_has_that_of_its_own_penalty():
    _, (Z,) = basis("s(x, k=6, period=6.5)")
    knots = ROWS.x.min() + np.linspace(0, 6.5, 7)
    spline = CubicSpline(knots, np.eye(6)[[*range(6), 0]], bc_type="periodic")
    bends = spline(np.linspace(knots[0], knots[-1], 60_000, endpoint=False), 2)
    curves = spline(ROWS.x) - spline(ROWS.x).mean(axis=0)
    expected = curves @ np.linalg.pinv(bends.T @ bends, rtol=1e-9) @ curves.T
    assert_allclose(Z @ Z.T, expected / np.diag(expected).mean(), atol=1e-6)


@pytest.mark.parametrize("right", [FORMS[0], *FORMS[4:]])
def test_it_is_orthogonal_to_its_line_and_of_unit_size(right):
    X, (Z,) = basis(right)
    assert_allclose(X.T @ Z, 0, atol=1e-9)
    assert (Z**2).sum(axis=1).mean() == pytest.approx(1)


def test_each_level_averages_zero_over_its_own_rows():
    X, each = basis("s(x, by=sex)")
    for Z, line, own in zip(each, X.T[2:], [ROWS.sex == "f", ROWS.sex == "m"], strict=True):
        assert not Z[~own].any() and not line[~own].any()
        assert_allclose(np.column_stack([Z, line]).sum(axis=0), 0, atol=1e-9)
        assert (Z[own] ** 2).sum(axis=1).mean() == pytest.approx(1)


def test_weights_count_as_rows():
    counted = ROWS.assign(w=1 + ROWS.h % 3)
    repeated = counted.loc[counted.index.repeat(counted.w)]
    a = bl.linear("y ~ s(x)", counted, weights="w").closed_form()
    assert_allclose(a.parameters, bl.linear("y ~ s(x)", repeated).closed_form().parameters, 1e-4)


@pytest.mark.parametrize(
    ("right", "rows", "columns"),
    [
        ("s(x)", ["Intercept"], 2),
        ("x + s(x)", ["Intercept", "x"], 2),
        ("scale(x) + s(x)", ["Intercept", "scale(x)"], 2),
        ("sex + s(x) + s(x, by=sex)", ["Intercept", "sex[T.m]"], 4),
        ("s(x, by=sex)", ["Intercept", "sex[T.m]"], 4),
        ("s(x, by=sex) + s(z, by=sex)", ["Intercept", "sex[T.m]"], 6),
        ("s(x, by=sex) + (1 | sex)", ["Intercept"], 3),
        ("h + s(x, by=C(h), pooled=True)", ["Intercept", "h"], 3),
        ("C(h) + s(x, by=C(h), pooled=True)", ["Intercept"], 2),
        ("x + sex + s(x, by=sex)", ["Intercept", "x", "sex[T.m]"], 4),
        ("x * sex + s(x, by=sex)", ["Intercept", "x", "sex[T.m]", "x:sex[T.m]"], 4),
        ("s(x, by=z)", ["Intercept", "z"], 3),
        ("s(x) + s(z) + s(x, z)", ["Intercept"], 4),
        ("s(x, period=7)", ["Intercept"], 1),
    ],
)
def test_no_line_is_doubled_and_none_is_a_row(right, rows, columns):
    model = bl.linear(f"y ~ {right}", ROWS, prior=bl.Flat())
    assert list(model.terms) == rows == list(model.closed_form().coef.index)
    assert np.linalg.matrix_rank(basis(right)[0]) == model._problem.d == columns


@pytest.mark.parametrize("right", FORMS)
@pytest.mark.slow
def test_each_form_is_sampled_soundly_and_its_slope_is_the_predictions(right):
    fit = fit_of(right)
    assert fit.sampler == "collapsed" and fit.diagnostics.ok
    assert fit.check().ok and fit.check().complete
    for name in {"x", "z"}.intersection(fit.variables):
        up, down = (fit.predict(ROWS.assign(**{name: ROWS[name] + h}), None) for h in (1e-5, -1e-5))
        change = (up["mean"] - down["mean"]).mean() / 2e-5
        assert fit.effects(name)["mean"].item() == pytest.approx(change, abs=1e-6)


@pytest.mark.parametrize("right", ["s(x)", "s(x, z, k=4)"])
@pytest.mark.parametrize(
    "change",
    [lambda x: 2000 + x, lambda x: x / 1e6, lambda x: pd.Timestamp(0) + pd.to_timedelta(x, "D")],
    ids=["shifted", "rescaled", "dates"],
)
def test_units_and_origins_do_not_matter(right, change):
    moved = ROWS.assign(x=change(ROWS.x))
    found, expected = (bl.linear(f"y ~ {right}", d).closed_form().predict(d) for d in (moved, ROWS))
    assert_allclose(found, expected, atol=1e-4)


def test_beyond_the_rows_it_is_a_line_and_a_periodic_one_repeats():
    beyond = fit_of("s(x)").predict(pd.DataFrame({"x": [7, 9, 11, -1, -3, -5]}))["mean"]
    assert_allclose(np.diff(beyond.to_numpy().reshape(2, 3), 2), 0, atol=1e-9)
    again = fit_of(FORMS[4]).predict(pd.DataFrame({"x": [1, 7.5, -12]}))
    assert_allclose(again, again.iloc[[0, 0, 0]])


@pytest.mark.parametrize(
    "x",
    [ROWS.x, ROWS.x.where(ROWS.index % 10 == 0, 0), ROWS.h % 5, np.exp(3 * ROWS.x)],
    ids=["a line", "mostly one value", "five values", "skewed"],
)
@pytest.mark.slow_for(r"line|five")
def test_awkward_columns_fit_soundly(x):
    y = x / x.std() + np.random.default_rng(0).normal(size=len(x))
    fit = bl.linear("y ~ s(x)", {"x": x, "y": y}).sample(seed=1)
    assert fit.diagnostics.ok and fit.check().ok
    assert next(smooths(fit._fitted())).freedom[0] < 3.5


def test_the_degrees_of_freedom_are_the_trace_of_the_hat_matrix():
    model = bl.linear("y ~ z + s(x)", ROWS, sigma=0.9, group_sd=0.7, prior=bl.Flat())
    X, (Z,) = basis("z + s(x)")
    A = np.hstack([X, Z])
    penalty = np.diag([0, 0, 0, *[(0.9 / 0.7) ** 2] * 8])
    expected = np.trace(np.linalg.solve(A.T @ A + penalty, A.T @ A)) - 2
    fit = model.sample(seed=1)
    assert next(smooths(fit._fitted())).freedom == (pytest.approx(expected), 9)
    assert f"s(x) has {expected:.1f} effective degrees of freedom" in str(fit)


def test_too_few_knots_are_warned_of():
    rows = ROWS.assign(y=np.sin(2 * ROWS.x) + 0.05 * ROWS.z)
    with pytest.warns(bl.FitWarning, match=r"s\(x\) has .* Try k=16"):
        bl.linear("y ~ s(x, k=8)", rows).sample(seed=1)
    bl.linear("y ~ s(x, k=40)", rows).sample(seed=1)


def test_groups_never_acts_on_it():
    fit = fit_of("s(x)")
    for groups in ("new", "exclude"):
        assert fit.predict(ROWS, groups=groups).equals(fit.predict(ROWS))
    assert_allclose(fit.effects("x", groups="population"), fit.effects("x"))
    with pytest.raises(bl.InputError, match="has none"):
        fit.group_effects()


def test_its_line_takes_the_prior_of_a_slope():
    model = bl.linear("y ~ s(x)", ROWS, prior={"x": bl.Normal(0, 3)}, group_sd={"s(x)": 2})
    assert (model.priors["s(x)"], model.priors["sd(s(x))"]) == (bl.Normal(0, 3), 2)
    assert bl.linear("y ~ s(x)", ROWS).priors["s(x)"] == bl.linear("y ~ x", ROWS).priors["x"]


def test_no_table_has_its_line():
    fit = fit_of("z + s(x)")
    rows = ["Intercept", "z", "sigma", "sd(s(x))"]
    tables = fit.summary(), fit.table(), fit.sensitivity(), fit.diagnostics.table
    assert [list(table.index) for table in tables] == [rows] * 4
    assert list(fit.prob_positive().index) == rows[:2]


@pytest.mark.filterwarnings(FEW_KNOTS)
def test_a_streamed_file_gives_the_same_model(tmp_path, monkeypatch):
    right = "y ~ sex + s(x, by=sex, k=6) + s(z, t, k=3) + ar1(t | g)"
    ROWS.to_parquet(tmp_path / "d.parquet", row_group_size=40)
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    monkeypatch.setattr(opening, "CHUNK_ROWS", 40)
    streamed = bl.linear(right, tmp_path / "d.parquet")
    assert not streamed._problem.rows.in_memory
    expected = bl.linear(right, ROWS).closed_form().predict(ROWS)
    assert_allclose(streamed.closed_form().predict(ROWS), expected, atol=1e-3)
    assert streamed.sample(seed=1).sampler == "collapsed"


def test_update_keeps_the_basis():
    model = bl.linear("y ~ s(x)", ROWS[:100])
    grown = model.update(ROWS[100:])
    assert grown.rows == len(ROWS) and grown._design.state == model._design.state
    assert grown.sample(seed=1).check().ok


@pytest.mark.filterwarnings(FEW_KNOTS)
def test_a_trend_and_its_seasons_are_told_apart(tmp_path):
    t, noise = np.arange(240.0), np.random.default_rng(0).normal(0, 0.2, 240)
    parts = [np.cos(t / 60), np.sin(t * np.pi / 6), np.sin(t * np.pi / 3.5)]
    formula = "y ~ s(t) + s(t, period=12) + s(t, period=7, k=6)"
    bl.linear(formula, {"t": t, "y": sum(parts) + noise}).sample(seed=1).save(tmp_path / "a.nc")
    curves = list(smooths(bl.load(tmp_path / "a.nc")._fitted()))
    assert [x.title for x in curves] == ["s(t)", "s(t,period=12)", "s(t,period=7)"]
    for curve, part in zip(curves, parts, strict=True):
        drawn = curve.draws([t])
        assert np.abs((drawn.mean(axis=1) - part + part.mean()) / drawn.std(axis=1)).max() < 4


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("s(sex)", "holds labels"),
        ("s(I(x > 3))", "2 distinct values"),
        ("s(x, k=2)", "from 3 to 225"),
        ("s(x, z, k=30)", "knots of each column"),
        ("s(x, 5)", "options by name"),
        ("s(x, bs='tp')", "always a cubic spline"),
        ("s(x, z, t)", "one column or two"),
        ("s(x, period=0)", "above 0"),
        ("s(x, z, period=6)", "a period for each column"),
        ("s(h, period=2)", "2 distinct values in a period"),
        ("s(x) + s(x, k=5)", "twice"),
        ("s(x):sex", "by=g"),
        ("(s(x) | g)", "by=g"),
        ("log(s(x))", "inside another"),
        ("te(x, z)", r"Write s\(x, z\)"),
        ("s(t, by=C(t), pooled=False)", "no level has three distinct values"),
        ("s(x, pooled=True)", "goes with by="),
        ("s(x, by=z, pooled=True)", "needs labels"),
        ("s(y)", "also among the predictors"),
    ],
)
def test_what_cannot_be_a_smooth_says_why(right, message):
    with pytest.raises(bl.InputError, match=message):
        bl.linear(f"y ~ {right}", ROWS)
