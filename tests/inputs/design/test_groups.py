"""Group-level terms, from the formula and the table to the model."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_series_equal

import bayes_linear as bl
from bayes_linear.inputs.tables import opening
from bayes_linear.model.problem import scale_names
from tests.groups import DATA, SCHOOLS


def scales(right, data=DATA, **options):
    return list(scale_names(bl.linear(f"y ~ {right}", data, **options)._problem)[1:])


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("(1|a)", "sd(Intercept|a)"),
        ("x + (x | a)", "sd(Intercept|a) sd(x|a) cor(Intercept,x|a)"),
        ("(0 + x | a) + x - 1", "sd(x|a)"),
        ("x + (-1 + x | C(a))", "sd(x|a)"),
        ("(1 + x || a)", "sd(Intercept|a) sd(x|a)"),
        ("(1 | a) + x + (0 + log(w) | a)", "sd(Intercept|a) sd(log(w)|a)"),
        ("(1 | a/inner)", "sd(Intercept|a) sd(Intercept|a:inner)"),
        ("(1 | inner %in% a)", "sd(Intercept|inner:a)"),
        ("(1 | a) + (1|inner%in%a)", "sd(Intercept|a) sd(Intercept|inner:a)"),
        ("(1 | a/inner %in% b)", "sd(Intercept|a) sd(Intercept|a:inner:b)"),
        ("(1 | inner %in% (a/b) + b)", "sd(Intercept|b) sd(Intercept|inner:a:b)"),
        ("(1 | a:inner) + (0 + x | inner:a)", "sd(Intercept|a:inner) sd(x|a:inner)"),
        ("I((x > 3) | (z > 0)) + (0 + event | b)", "sd(event|b)"),
    ],
)
def test_lme4s_syntax(right, names):
    assert scales(right) == names.split()


def test_a_dot_leaves_the_groups_out():
    assert bl.linear("y ~ . + (1 | a)", DATA[["y", "x", "a"]]).terms == ("Intercept", "x")


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("(1 | a) + (x | a)", "'Intercept' varies by a in two terms"),
        ("(0 | a)", "write out the terms"),
        ("(. | a)", "write out the terms"),
        ("(1 | log(x))", "groups must be columns"),
        ("(1 | 1)", "groups must be columns"),
        ("(1 x | a)", r"Cannot read the formula '\(1 x \| a\)'"),
        ("(1 | a", "in brackets of its own"),
        ("(1 | y)", "also among the predictors"),
        ("(1 | nowhere)", "nowhere"),
        ("(open('f') | a)", "not an allowed transform"),
        ("(1 | one)", "only one level"),
        ("(one | a)", "one is constant"),
        ("(1 | row)", "cannot be told apart"),
    ],
)
def test_a_bad_term_is_named(right, message):
    with pytest.raises(bl.InputError, match=message):
        scales(right, DATA.assign(one=1, row=DATA.index))


def test_one_row_to_a_level_is_allowed_for_counts_and_known_errors():
    assert bl.poisson("count ~ (1 | row)", DATA.assign(row=DATA.index)).closed_form().converged
    assert bl.linear("y ~ (1 | school)", SCHOOLS, sigma="se").closed_form().converged


def test_a_group_that_is_also_a_factor_gets_a_warning():
    with pytest.warns(bl.FitWarning, match="both a fixed factor and a group"):
        scales("C(a) + (1 | a)")
    assert scales("a + (1 | a)") == ["sd(Intercept|a)"]  # a trend, and departures from it


IDS = {
    "float": DATA.a * 1.0,
    "halves": DATA.a / 2,
    "long": DATA.a + 10**17,
    "text": "id" + DATA.a.astype(str),
    "padded": DATA.a.map(dict(enumerate(["01", "1", "1.0", "1.10", "1.1", "1E1"]))),
    "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(DATA.a, "D"),
    "categorical": pd.Categorical(DATA.a, categories=range(9)),
}


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize("kind", IDS)
def test_ids_are_always_labels(kind, in_file, tmp_path):
    expected, data = bl.linear("y ~ x + (1 | a)", DATA).closed_form(), DATA.assign(a=IDS[kind])
    if in_file:
        data.to_csv(data := tmp_path / "rows.csv", index=False)
    found = bl.linear("y ~ x + (1 | a)", data).closed_form()
    assert_allclose(found.parameters, expected.parameters, rtol=1e-4)
    assert_allclose(found.predict(data), expected.predict(DATA), atol=1e-4)


def test_three_is_one_level_however_it_is_written(tmp_path):
    found = bl.linear("y ~ (1 | a)", DATA).closed_form()
    (path := tmp_path / "new.csv").write_text("a,x\n3,1\n3.0,1\nsomeone,1\n")
    with pytest.warns(bl.FitWarning, match="new levels.*'someone'"):
        predicted = found.predict(path)
    effect = found.group_effects("a")[3, "Intercept"]
    assert_allclose(predicted - found.coef.item(), [effect, effect, 0])


def test_ids_that_differ_in_case_are_different_levels():
    data = DATA.assign(a=DATA.a.map(dict(enumerate(["aa", "Aa", "b", "c", "d", "e"]))))
    found = bl.linear("y ~ (1 | a)", data).closed_form()
    assert len(found.group_effects()) == 6
    with pytest.warns(bl.FitWarning, match="new levels.*'B'"):
        assert found.predict({"a": ["B"]}).item() == found.coef.item()


def test_inner_ids_may_repeat():
    nested, unique = (bl.linear(f"y ~ {right}", DATA) for right in ("(1|a/inner)", "(1|a) + (1|c)"))
    assert_allclose(nested.closed_form().parameters, unique.closed_form().parameters)


@pytest.mark.parametrize("kind", ["float", "text"])
def test_a_missing_id_is_missing(kind):
    data = DATA.assign(a=IDS[kind].mask(DATA.index < 3))
    with pytest.raises(bl.InputError, match="missing values: 3 in 'a'"):
        bl.linear("y ~ (1 | a)", data)
    found = bl.linear("y ~ (1 | a)", data, missing="drop").closed_form()
    assert len(found.group_effects()) == 6
    with pytest.warns(bl.FitWarning, match="predicted as NaN"):
        assert found.predict(data[:4]).isna().tolist() == [True, True, True, False]


def test_group_sd_by_group_and_by_row():
    one, two = bl.HalfNormal(1), bl.HalfCauchy(2)
    priors = bl.linear(
        "y ~ (1 + x | a) + (0 + x | b)", DATA, group_sd={"a": one, "sd(x|a)": two}
    ).priors
    assert (priors["sd(Intercept|a)"], priors["sd(x|a)"]) == (one, two)
    assert 1 / priors["sd(x|b)"].lam == pytest.approx(DATA.y.std() / DATA.x.std())
    assert bl.poisson("count ~ (1 | a)", DATA).priors["sd(Intercept|a)"] == bl.Exponential(1)
    assert scales("(1 | a) + (1 | b)", group_sd={"a": 2}) == ["sd(Intercept|b)"]
    for given, message in [
        ({"A": 1}, "names 'A'"),
        (bl.Normal(), "positive number"),
        (-1, "than 0"),
    ]:
        with pytest.raises(bl.InputError, match=message):
            scales("(1 | a)", group_sd=given)
    with pytest.raises(bl.InputError, match="there are none"):
        scales("x", group_sd=1)


def test_default_priors_ignore_where_zero_is():
    tables = DATA, DATA.assign(x=DATA.x + 2015)
    near, far = (bl.linear("y ~ x + (1 + x | a)", d).closed_form().predict(d) for d in tables)
    assert_allclose(near, far, atol=1e-4)


@pytest.mark.parametrize("kind", ["float", "text"])
def test_files_dask_weights_and_updates_give_the_same_mode(kind, tmp_path, monkeypatch):
    data = DATA.assign(a=IDS[kind]).sort_values("b", ignore_index=True)
    flat = dict.fromkeys(["prior", "intercept", "sigma", "group_sd"], bl.Flat())

    def model(rows, **options):
        return bl.linear("y ~ x + (1 + x | a) + (1 | b)", rows, **flat | options)

    def assert_same(one):
        assert_allclose(one.closed_form().parameters, expected.parameters, rtol=1e-3)
        assert_series_equal(
            one.closed_form().group_effects("b"), expected.group_effects("b"), atol=1e-4
        )

    expected = model(data, weights="w").closed_form()
    assert_same(model(data.loc[data.index.repeat(data.w)]))
    half = model(data[:120], weights="w")
    assert len(half.closed_form().group_effects("b")) < 20
    assert_same(half.update(data[120:]))
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    monkeypatch.setattr(opening, "CHUNK_ROWS", 70)
    data.to_parquet(tmp_path / "rows.parquet")
    assert_same(model(tmp_path / "rows.parquet", weights="w"))
    assert_same(half.update(dd.from_pandas(data[120:], npartitions=2)))


def test_a_streamed_gaussian_model_never_loads_its_rows(tmp_path, monkeypatch):
    DATA.to_parquet(tmp_path / "rows.parquet")
    expected = bl.linear("y ~ x + (1 | a)", DATA).sample(seed=1).summary()
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    monkeypatch.setattr("bayes_linear.inputs.design.streamed.StreamedRows.load", None)
    found = bl.linear("y ~ x + (1 | a)", tmp_path / "rows.parquet").sample(seed=1).summary()
    assert (np.abs(found["mean"] - expected["mean"]) < 4.5 * np.sqrt(2) * found["mcse_mean"]).all()


def test_in_keeps_its_meaning_outside_the_bars():
    model = bl.linear("y ~ (1 | inner %in% a) + z %in% x", DATA)
    assert model.terms == ("Intercept", "x", "x:z")
    assert model._design.formula == "y ~ (1 | inner:a) + z %in% x"  # which any release reads alike


def test_in_after_a_bar_means_the_same_in_a_side_formula():
    design = bl.linear("y ~ x", DATA, sigma="~ (1 | inner %in% a)")._design
    assert [encoder.name for encoder in design.latent] == ["inner:a"]
    assert list(design.spec.sides.values()) == ["~ (1 | inner:a)"]


def test_a_saved_fit_keeps_the_extra_term_that_in_once_gave(tmp_path):
    """Release 0.2.0 saved it, of y ~ 1 + (1 | k %in% g), and made these predictions."""
    folder = Path(__file__).parents[2] / "fixtures" / "nested_in"
    rows = pd.read_csv(folder / "rows.csv")
    bl.load(folder / "fit.nc").save(tmp_path / "again.nc")
    fit = bl.load(tmp_path / "again.nc")
    assert list(fit.model.priors)[2:] == ["sd(Intercept|g)", "sd(Intercept|g:k)"]
    assert_allclose(fit.predict(rows, kind="mean")[["mean", "sd"]], rows[["mean", "sd"]])
    assert fit.model.update(rows, data=rows).rows == 48
