"""Formulas give formulaic's matrix, and everything outside the documented language is refused."""

import json
import string

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_linear as bl
from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.design.new_rows import new_rows
from bayes_linear.inputs.design.prepare import prepare
from bayes_linear.inputs.formula.formula import parse
from bayes_linear.inputs.support import BINARY, REAL


def table(n=240):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 2, n),
            "g": np.resize(list("bac"), n),
            "h": np.resize(np.repeat(list("uv"), 3), n),
            "k": np.resize(np.repeat([3, 1, 2, 7], 6), n),
            "flag": rng.random(n) < 0.5,
            "unit price": rng.uniform(1, 2, n),
        }
    )


DATA = table()


def matrix(formula, data=DATA, **options):
    design, rows = prepare(formula, data, **options)
    return pd.DataFrame(rows.load("").X, columns=design.names)


def assert_as_formulaic(formula, data=DATA):
    design, rows = prepare(formula, data)
    expected, block = formulaic.model_matrix(formula, data, context={}), rows.load("")
    assert list(design.names) == list(expected.rhs.columns)
    assert [design.response] == list(expected.lhs.columns)
    np.testing.assert_allclose(block.X, expected.rhs.to_numpy(float), rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(block.y, expected.lhs.to_numpy(float)[:, 0], atol=1e-12)


@pytest.mark.parametrize(
    "right",
    [
        *[".", ". - g", "1", "0 + x", "x - 1", "-1 + g", "x + 0 + 1", "0 + g + h", "flag"],
        *["g * h", "0 + g * h", "g:h", "0 + g:h", "g:x", "x:g + z", "g / x", "(g + h) / x"],
        *["x %in% g", "(x + z + g)**2", "(x + z + g + h)^3", "(x + z + g)**7", "g:h:C(k)"],
        *["x - 0", "x - -z", "x + (-z + g)", "[x + z]:g", "x:z * g / h", "(x + z + g)**(2)"],
        *["(. - k - flag)**2", "g * h * C(k) - g:h", "h + g:h:C(k) + x:g"],
        *["I(x**2) + {x*z}", "I( -x/2+z%1 - z//1 )", "I(x > 0)", "I((x > 0) & ~(z <= 1.5))"],
        *["I(g == 'a')", 'I(g != "a"):x', "I(k == 2)", "I(x * (h == 'u'))", "I(g)", "I(x < z)"],
        *["log(z) + np.log10(z) + exp(x) + np.sqrt(z) + np.abs(x)", "np.sin(2 * np.pi * x)"],
        *["np.maximum(x, 0) + np.clip(x, -1, 1) + np.power(z, 2)", "np.where(x > 0, x, z)"],
        *["`unit price`", "np.log(`unit price`):`x`", "Q('unit price') + np.exp(`z`)"],
        *["center(x) + scale(z)", "standardize(x)", "scale(x, center=False)", "scale(x, 1, 2)"],
        *["scale(x, ddof=0)", "I(center(x)**2)", "scale(np.exp(center(x)) * scale(z))"],
        *["poly(x, 4)", "poly(x)", "poly(x, degree=3, raw=True)", "poly(scale(z), 2):g"],
        *["poly(x, 2):poly(z, 3)", "bs(x)", "bs(x, df=6)", "bs(x, knots=[-1, 0.5], degree=2)"],
        *["bs(x, 5, include_intercept=True)", "0 + bs(x, 5, include_intercept=True)"],
        *["bs(x, df=3, degree=0)", "bs(x, df=5, lower_bound=-9, upper_bound=9) * h"],
        "bs(x, df=5, lower_bound=-1, upper_bound=1, extrapolation='clip')",
        "bs(x, knots=[0], lower_bound=-1, upper_bound=1, extrapolation='extend')",
        *["C(k)", "C(k) + k:x", "C(flag)", "C(x > 0)", "C(g, levels=['c', 'a', 'b'])"],
        *["C(g, Treatment('b'))", "C(k, Treatment(reference=2))", "C(g, contr.SAS)"],
        *["C(g, contr.treatment(base='c')) * h", "C(k, contr.sum) * C(g, Sum)"],
        *["0 + C(g, contr.sum)", "C(k, contr.helmert)", "C(k, contr.helmert(False, scale=True))"],
        *["C(k, contr.diff)", "C(k, Diff(backward=False))", "C(k, contr.poly):x"],
        *["C(k, contr.poly(scores=[1, 2, 3, 7]))", "C(k, contrasts=Poly)"],
    ],
)
def test_the_matrix_is_formulaics(right):
    assert_as_formulaic(f"y ~ {right}")


@pytest.mark.parametrize("left", ["np.log(z)", "scale(y)", "I(y - x)", "`unit price`", "flag"])
def test_the_response_is_formulaics(left):
    assert_as_formulaic(f"{left} ~ x")


TERMS = st.lists(st.sampled_from(["x", "z", "g", "h", "C(k)"]), min_size=1, max_size=4, unique=True)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(TERMS, st.sampled_from(":*/")), min_size=1, max_size=4), st.booleans())
def test_any_mix_of_interactions_is_coded_as_formulaic_codes_it(terms, intercept):
    assert_as_formulaic(f"y ~ {int(intercept)} + " + " + ".join(op.join(t) for t, op in terms))


@pytest.mark.reference
@pytest.mark.parametrize("source", ["posteriordb", "ros"])
def test_reference_formulas_have_the_reference_term_names(reference, source):
    selected = json.loads((reference / source / "cases.json").read_text())
    assert selected
    for case in selected:
        data = pd.read_csv(next((reference / source).rglob(case["data"])))
        design, _ = prepare(
            case["formula"], data, support=BINARY if case["family"] == "bernoulli" else REAL
        )
        names = case.get("printed") or [row["param"] for row in case["reference"]]
        assert set(design.names) == set(names) - {"sigma"}, case["name"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        *[(f"y ~ {f}", r"I\(x\*\*2\)") for f in ["x^2", "x + x**2", "x*x", "x:x", "I(x^2)"]],
        *[(f"y ~ {f}", r"I\(x\*\*2\)") for f in ["x**0.5", "x**z"]],
        ("y ~ x**-1", r"I\(x\*\*-1\)"),
        *[
            (f"y ~ {f}", "Group-level")
            for f in ["x * (1 | g)", "x - (x|g)", "x | g", "(1 | g | h)"]
        ],
        *[(f"y ~ {f}", "not an allowed") for f in ["print(x)", "I(x - x.mean())", "np.mean(x)"]],
        *[(f"y ~ {f}", "not an allowed") for f in ["lag(x)", "np.random.normal(x)", "cr(x, 3)"]],
        *[(f"y ~ {f}", "not a column") for f in ["x[0]", "I([x])", "I('a')", "{x if z else 1}"]],
        *[(f"y ~ {f}", "plain number") for f in ["poly(x, k)", "C(g, print(1))", "bs(x, *z)"]],
        *[(f"y ~ {f}", "inside another") for f in ["log(poly(x, 2))", "I(C(g))", "C(offset(x))"]],
        *[(f, "Cannot read") for f in ["", "x + z", "~ x", "y ~ (x", "y ~ x z", "y ~ `x", "y = x"]],
        *[
            (f"y ~ {f}", "Cannot read")
            for f in ["x ~ z", "x:--z", "x %*% z", "(x]", "log(x", "x +"]
        ],
        *[(f"y ~ {f}", "well-formed") for f in ["I(x +)", "I(x # z)", "I(1in [x])"]],
        ("y ~ np.log(x, z)", "takes 1 argument"),
        ("y ~ np.log(x, out=z)", "takes 1 argument"),
        ("y ~ I(0 < x < 1)", "join conditions"),
        ("y ~ I(x & z)", "join conditions"),
        ("y ~ 2:x", r"I\(2 \* x\)"),
        ("y + z ~ x", "one response"),
        ("poly(y, 2) ~ x", "cannot be a response"),
        ("y ~ x + log(y)", "also among the predictors"),
        ("y ~ 0", "no terms"),
        ("y ~ x:offset(z)", "interaction"),
        ("y ~ xx", "no column 'xx'"),
        ("y ~ log(g)", "'g' holds labels"),
        ("y ~ I(g == 'd')", "'d' is not a level"),
        ("y ~ I(k == '2')", "numbers with text"),
        ("g ~ x", "logistic"),
        ("y ~ C(g, Treatment('d'))", "'d' is not among its levels"),
        ("y ~ C(g, levels=['a', 'b'])", "has 'c'"),
        ("y ~ C(g, levels=['a', 'b', 'c', 'd'])", "lists 'd'"),
        ("y ~ C(x > 99)", "only one level"),
        ("y ~ poly(k, 4)", "5 distinct values"),
        ("y ~ scale(0 * x)", "all the same"),
        ("y ~ bs(x, knots=[99])", "strictly between"),
        ("y ~ bs(x, df=5, knots=[0])", "not both"),
        ("y ~ I(log(x) > 0)", r"undefined \(NaN\) at row 1\b"),
    ],
)
def test_refusals_name_the_cause(formula, message):
    with pytest.raises(InputError, match=message):
        matrix(formula)


def test_a_formula_is_never_run(tmp_path):
    target = tmp_path / "written"
    with pytest.raises(InputError, match="not an allowed"):
        matrix(f"y ~ I(x + open({target.as_posix()!r}, 'w').write('1'))")
    assert not target.exists()


LETTERS = " + ".join(string.ascii_lowercase.replace("y", ""))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x + " * 60_000 + "x", "characters"),
        ("x+" * 11_000 + "x", "operators and brackets"),
        ("(" * 40 + "x" + ")" * 40, "deep"),
        ("I(" * 150 + "x" + ")" * 150, "operations"),
        ("I(" * 1000 + "x" + ")" * 1000, "nested too deeply"),
        ("I(" + "-" * 9000 + "x)", "nested too deeply"),
        ("I(" + "x + " * 5000 + "x)", "longer than"),
        ("scale(" * 6 + "x" + ")" * 6, "transforms within"),
        (f"({LETTERS})**10", "too many terms"),
        (LETTERS.replace("+", "*"), "too many terms"),
        ("I(x * 9**9**9)", "infinite"),
        ("I(x * " + "9" * 400 + ")", "too large"),
        ("poly(x, 1000000000)", "from 1 to 20"),
        ("bs(x, df=1000000000)", "to 500"),
        ("C(x):C(z)", "5,000 design columns"),
        (":".join(f"C({name} > 0)" for name in "abcdefghi"), "at most 8"),
    ],
    ids=lambda value: value[:20],
)
def test_limits(right, message):
    values = np.random.default_rng(1).normal(size=(100, 26))
    with pytest.raises(InputError, match=message):
        matrix(f"y ~ {right}", pd.DataFrame(values, columns=list(string.ascii_lowercase)))


def test_a_sum_of_two_thousand_columns():
    names = [f"x{j}" for j in range(2000)]
    terms = parse("y ~ " + " + ".join(names)).expand((), intercept=True)
    assert [term[0].name for term in terms.predictors[1:]] == names


@pytest.mark.parametrize("left", ["y", "scale(y)", "np.log(y + 9)", "I(center(y) * 2)", "Q('y')"])
def test_the_dot_leaves_out_the_response(left):
    assert list(matrix(f"{left} ~ .", DATA[["x", "y", "z"]])) == ["Intercept", "x", "z"]


@pytest.mark.parametrize(
    "name",
    ["Sepal.Length", "a b", "a/b", "größe", "µ", "class", "2020", "center", "np", "a:b", "."],
)
def test_any_column_name(name):
    data = DATA[["y", "z"]].rename(columns={"z": name})
    np.testing.assert_array_equal(matrix("y ~ .", data)[name], DATA.z)
    np.testing.assert_array_equal(matrix(f"y ~ `{name}`", data)[name], DATA.z)
    np.testing.assert_array_equal(matrix(f"y ~ log(`{name}`)", data).iloc[:, 1], np.log(DATA.z))


@pytest.mark.parametrize("name", ["Sepal.Length", "µ", "class", "center"])
def test_names_that_python_would_misread_need_no_backticks(name):
    found = matrix(f"y ~ center({name})", DATA.rename(columns={"z": name}))
    np.testing.assert_allclose(found[f"center({name})"], DATA.z - DATA.z.mean())


def test_a_label_in_quotes_may_hold_a_bracket():
    data = DATA.assign(g=DATA.g + ")")
    np.testing.assert_array_equal(matrix("y ~ I(g == 'a)') + x", data).iloc[:, 1], DATA.g == "a")


def test_names_of_the_noise_parameters_keep_backticks():
    data = DATA.rename(columns={"x": "sigma", "z": "nu"})
    assert list(matrix("y ~ sigma + `nu`", data)) == ["Intercept", "`sigma`", "`nu`"]


@pytest.mark.parametrize(
    ("name", "formula"), [("Intercept", "y ~ ."), ("g[T.b]", "y ~ ."), ("exp(x)", "y ~ . + exp(x)")]
)
def test_a_name_that_would_stand_for_two_things_is_refused(name, formula):
    with pytest.raises(InputError, match="Rename"):
        matrix(formula, DATA.rename(columns={"z": name}))


def test_the_callers_names_do_not_reach_the_formula():
    center = shift = 3
    np.testing.assert_allclose(matrix("y ~ 0 + center(x)").sum(), 0, atol=1e-12)
    with pytest.raises(InputError, match="no column 'shift'"):
        matrix("y ~ I(x - shift)")
    assert center == shift


def test_exp10_is_ten_to_the_power():
    np.testing.assert_allclose(matrix("y ~ exp10(z)")["exp10(z)"], 10**DATA.z)


def test_awkward_names_leave_the_global_generator_alone():
    data = DATA.rename(columns={"x": "a b", "z": "a/b"})
    before = np.random.get_state()  # noqa: NPY002
    found = matrix("y ~ 0 + I(`a b` + `a/b` + `a b`)", data)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002
    np.testing.assert_allclose(found.iloc[:, 0], 2 * DATA.x + DATA.z)


def test_an_empty_cell_is_named():
    data = DATA[(DATA.g != "c") | (DATA.h != "v")]
    with pytest.warns(FitWarning, match="g = 'c' with h = 'v'") as caught:
        design, _ = prepare("y ~ x * g + g * h * C(k)", data)
    assert len(caught) == 1
    crossed = dict(zip(design.names, design.crossed, strict=True))
    assert crossed["g[T.c]:h[T.v]"]
    assert not crossed["g[T.c]"]
    assert not crossed["x:g[T.c]"]


def test_natural_splines_are_rs():
    """`predict(splines::ns(x, df = 3), new)`, within the range of x and beyond both ends."""
    model = bl.linear("y ~ ns(x, 3)", {"x": [1, 2, 4, 7, 11, 16, 22, 29], "y": np.cos(range(8))})
    expected = [
        [0.2069210669726, -0.5455191765642, 0.3385981095915],
        [-0.1246781796676, 0.3763634152275, -0.2336048784171],
        [0.2735189784442, 0.5150449334523, -0.2800817690394],
        [-1.0585147744946, 0.5406298600311, 1.5178849144635],
    ]
    (rows,) = new_rows(model._design, {"x": [-3, 4, 12, 40]}, {})
    np.testing.assert_allclose(rows.block.X[:, 1:], expected, rtol=1e-10)
