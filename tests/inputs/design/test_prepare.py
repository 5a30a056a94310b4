"""From frames and arrays to rows of numbers."""

import json
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.design.new_rows import new_rows
from bayes_linear.inputs.design.prepare import more_rows, prepare
from bayes_linear.inputs.support import BINARY, REAL
from bayes_linear.storage.design import design_from, design_record

D = pd.DataFrame({"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 5, 4, 5]})
G = D.assign(g=list("abcab"))
PATTERN = [0, 1, 1, 0, 1]


def build(first, second, binary=False, **options):
    design, rows = prepare(first, second, support=BINARY if binary else REAL, **options)
    return design, rows.load("")


def coded(other, event):
    return [event if one else other for one in PATTERN]


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        *[(coded(*pair), pair) for pair in [("no", "yes"), (False, True), (0, 1), (-1, 1), (2, 4)]],
        (coded(0.0, 1.0), (0.0, 1.0)),
        (pd.array(coded(0, 1), "Int8"), (0, 1)),
        (pd.Categorical(coded("well", "ill"), ["unused", "well", "ill"]), ("well", "ill")),
        (pd.Categorical(PATTERN, [1, 0]), (0, 1)),
    ],
)
def test_any_coding_of_a_binary_response(y, labels):
    for design, block in (build("y ~ x", D.assign(y=y), True), build(D.x.to_numpy(), y, True)):
        assert block.y.tolist() == PATTERN
        assert repr(design.labels) == repr(labels)


@pytest.mark.parametrize(
    ("pair", "event"),
    [(("yes", "no"), "no"), ((4, 2), np.int8(2)), ((4, 2), "2"), ((True, False), "false")],
)
def test_the_event_can_be_chosen(pair, event):
    design, block = build("y ~ x", D.assign(y=coded(*pair)), True, label=event)
    assert (design.labels, block.y.tolist()) == (pair, PATTERN)


@pytest.mark.parametrize("formula", ["I(y > 4) ~ x", "C(y < 5, levels=[True, False]) ~ x"])
def test_a_condition_as_the_response(formula):
    design, block = build(formula, D, True)
    assert repr(design.labels) == "(False, True)"
    assert block.y.tolist() == (D.y > 4 if ">" in formula else D.y < 5).tolist()


@pytest.mark.parametrize(
    ("y", "event", "message"),
    [
        ([0, 0.7, 1, 1, 0], None, "0.0, 0.7, 1.0"),
        (list("abcab"), None, "'a', 'b', 'c'"),
        (coded("no", "yes"), "maybe", "'no', 'yes'"),
        (["no"] * 5, None, "event="),
    ],
)
def test_a_response_that_is_not_binary(y, event, message):
    with pytest.raises(InputError, match=message):
        build("y ~ x", D.assign(y=y), True, label=event)


@pytest.mark.parametrize(
    ("only", "event", "labels", "value"),
    [
        (1, None, (0, 1), 1),
        (0, None, (0, 1), 0),
        (True, None, (False, True), 1),
        ("yes", "yes", (None, "yes"), 1),
        ("no", "yes", ("no", "yes"), 0),
    ],
)
def test_one_label_is_not_recoded(only, event, labels, value):
    design, block = build("y ~ x", D.assign(y=only), True, label=event)
    assert (repr(design.labels), block.y.tolist()) == (repr(labels), [value] * 5)
    if labels[0] is not None:
        _, rows = more_rows(design, D.assign(y=coded(*labels)))
        assert rows.load("").y.tolist() == PATTERN


def test_one_and_two_are_doubtful():
    with pytest.raises(InputError, match="event=1 or event=2"):
        build("y ~ x", D.assign(y=coded(2, 1)), True)
    assert build("y ~ x", D.assign(y=coded(2, 1)), True, label=1)[0].labels == (2, 1)


def test_missing_values_are_counted_by_column():
    data = G.assign(x=[1, None, 3, None, 5], g=["a", "b", None, "a", "b"], unused=None)
    with pytest.raises(InputError, match=r"2 in 'x', 1 in 'g'.*row 1.*3 rows"):
        build("y ~ x + g", data)
    assert len(build("y ~ 1", data)[1]) == 5


def test_rows_are_dropped_before_any_transform_or_level():
    data = G.assign(y=[2, 4, None, 4, 5], x=[1, 2, -90, 4, 9]).set_axis([7, 7, 8, 8, 9])
    design, rows = prepare("y ~ center(log(x)) + g", data, missing="drop")
    block, logs = rows.load(""), np.log([1, 2, 4, 9])
    assert (design.dropped, design.levels, list(block.index)) == (
        1,
        {"g": ("a", "b")},
        [7, 7, 8, 9],
    )
    np.testing.assert_allclose(block.X[:, 1], logs - logs.mean())
    assert list(next(rows.frames()).g.cat.categories) == ["a", "b"]
    grown, again = more_rows(design, data)
    assert grown.dropped == design.dropped + 1
    np.testing.assert_array_equal(again.load("").X, block.X)
    with pytest.raises(InputError, match="level 'c'"):
        list(new_rows(design, G, {}))


@pytest.mark.parametrize(
    ("formula", "x", "message"),
    [
        ("y ~ x", np.inf, r"x is infinite \(inf\) at row c"),
        ("y ~ np.log(x)", 0, r"np.log\(x\) is infinite \(-inf\) at row c"),
        ("y ~ scale(x)", np.inf, r"scale\(x\) is infinite .* row c"),
        ("sqrt(x) ~ y", -1, r"sqrt\(x\) is undefined .* row c"),
        ("y ~ x:I(2 * x)", 1e200, r"x:I\(2 \* x\) is infinite .* row c"),
        ("y ~ offset(x)", np.inf, r"offset\(x\) is infinite .* row c"),
    ],
)
def test_a_value_that_is_not_finite(formula, x, message):
    with pytest.raises(InputError, match=message):
        build(formula, D.assign(x=[1, 2, x, 4, 5]).set_axis(list("abcde")))


@pytest.mark.parametrize(
    ("numbers", "labels"),
    [
        ("int8", "string"),
        ("uint8", object),
        ("Int16", "category"),
        ("float32", pd.CategoricalDtype(["_", "a", "b", "c"])),
        ("int8[pyarrow]", "string[pyarrow]"),
        (object, pd.ArrowDtype(pa.string())),
    ],
)
def test_dtypes_do_not_matter(numbers, labels):
    formula = "y ~ x:z + I(x**2 - z) + g + C(k)"
    plain = G.assign(x=G.x * 25, z=[100.0, 90, 127, 3, 1], k=[1.0, 2, 2, 1, 1])
    typed = plain.astype({"x": numbers, "z": numbers, "k": numbers, "g": labels})
    (design, block), (_, expected) = build(formula, typed), build(formula, plain)
    assert design.names[2:5] == ("g[T.b]", "g[T.c]", "C(k)[T.2]")
    np.testing.assert_array_equal(block.X, expected.X)


@pytest.mark.parametrize("kind", [pl.from_pandas, pa.Table.from_pandas, dict])
def test_other_tables(kind):
    np.testing.assert_array_equal(build("y ~ .", kind(G))[1].X, build("y ~ .", G)[1].X)


def test_no_intercept_gives_every_level_a_column():
    design, _ = build("y ~ g + x", G, intercept=False)
    assert (design.names, design.has_intercept) == (("g[a]", "g[b]", "g[c]", "x"), False)


def test_a_weight_is_a_repeated_row_for_the_transforms_too():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=40), "y": 1.0, "w": rng.integers(0, 4, 40)})
    formula = "y ~ scale(x) + poly(x, 3) + bs(x, df=6)"
    design, block = build(formula, data, weights="w")
    _, repeated = build(formula, data.loc[data.index.repeat(data.w)])
    assert (len(block), design.dropped) == ((data.w > 0).sum(), 0)
    np.testing.assert_allclose(block.X.repeat(block.weights.astype(int), 0), repeated.X, atol=1e-12)


def test_rows_of_zero_weight_do_not_count_at_all():
    design, block = build("y ~ x + g", G.assign(x=[1, 2, None, 4, 5]), weights=[1, 2, 0, 1, 1])
    assert (design.levels["g"], block.weights.tolist()) == (("a", "b"), [1, 2, 1, 1])


def test_offsets_add_up_and_are_not_dotted_in():
    data = D.assign(w=2, o=10, e=100)
    design, block = build("y ~ . + offset(e) + offset(2 * e)", data, weights="w", offset="o")
    assert (design.names, design.variables) == (("Intercept", "x"), ("x", "e", "o"))
    assert block.offset.tolist() == [310] * 5
    assert build("y ~ x + offset(x)", D, offset=np.ones(5))[1].offset.tolist() == [2, 3, 4, 5, 6]
    assert build(data.drop(columns="y"), D.y, weights="W", offset="o")[0].names[1:] == ("x", "e")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 1, -1, 1, 1]}, "row 2 is -1"),
        ({"weights": [1, 1, np.inf, 1, 1]}, "row 2 is inf"),
        ({"weights": [1, 1, np.nan, 1, 1]}, "1 in 'weights'"),
        ({"weights": [0] * 5}, "no rows"),
        ({"weights": [1, 1]}, "2 values"),
        ({"weights": "g"}, "must be numbers"),
        ({"weights": list("abcde")}, "must be numbers"),
        ({"weights": D.x[::-1]}, "index"),
        ({"offset": D.x[::-1]}, "index"),
        ({"offset": 3}, "each row"),
        ({"missing": "ignore"}, '"raise", "drop" or "impute"'),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        build("y ~ x", G, **options)


def test_an_array_of_text_is_numbers_with_a_note():
    with pytest.warns(FitWarning, match="'x0' is text"):
        _, block = build([[v] for v in "12345"], D.y.tolist())
    np.testing.assert_array_equal(block.X, build("y ~ x", D)[1].X)


@pytest.mark.parametrize("X", [D.x.to_numpy(), D.x.tolist(), D[["x"]].to_numpy(int)])
def test_arrays(X):
    design, block = build(X, D.y.tolist())
    assert (design.formula, design.names) == ("y ~ x0", ("Intercept", "x0"))
    np.testing.assert_array_equal(block.X, build("y ~ x", D)[1].X)
    assert block.X.flags.f_contiguous
    assert not block.X.flags.writeable


def test_a_frame_and_a_series():
    X = G[["x", "g"]].set_axis(["y", "a `b`"], axis="columns").set_axis(list("vwxyz"))
    design, block = build(X, D.y.to_numpy())
    assert design.names == ("Intercept", "y", "a `b`[T.b]", "a `b`[T.c]")
    assert (block.y.tolist(), list(block.index)) == (D.y.tolist(), list("vwxyz"))


def test_arrays_of_no_columns_and_of_thousands():
    assert build(np.empty((5, 0)), D.y)[1].X.tolist() == [[1.0]] * 5
    X = np.random.default_rng(3).normal(size=(70, 3000))
    np.testing.assert_array_equal(build(X, X[:, 0], intercept=False)[1].X, X)


def test_masked_cells_are_missing():
    X = np.ma.masked_equal([1, 2, -99, 4, 5], -99)
    design, block = build(X, D.y, missing="drop")
    assert (design.dropped, block.X[:, 1].tolist()) == (1, [1, 2, 4, 5])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (D[["x"]], D.y[::-1], "index"),
        (D[["x"]], [1, 2], "2 values"),
        (D, D.y, "also a column of X"),
        (D, "y ~ x", "formula first"),
        ([[1, 2], [3]], [1, 2], "one length"),
        (np.ones((2, 2, 2)), [1, 2], "shape"),
        (np.ones((2, 2)), np.ones((2, 2)), "shape"),
        (np.ones((0, 2)), [], "no rows"),
        (np.ones((2, 5001)), [1, 2], "5,000"),
        ([1, np.inf], [1, 2], "x0 is infinite"),
        (None, [1, 2], "NoneType"),
        ([1, 2], np.zeros(2, [("a", float)]), "records"),
        (pd.DataFrame({"g": pd.Categorical([1, np.inf])}), [1, 2], "infinite value as a level"),
    ],
)
def test_bad_arrays(X, y, message):
    with pytest.raises(InputError, match=message):
        build(X, y)


@pytest.mark.parametrize("formula", ["y ~ a + scale(b)", None])
def test_the_model_and_the_callers_data_are_apart(formula):
    values, weights = np.random.default_rng(4).uniform(1, 2, (6, 3)), np.ones(6)
    original = values.copy()
    data = pd.DataFrame(values, columns=["y", "a", "b"], copy=False)
    arguments = (formula, data) if formula else (values[:, 1:], values[:, 0])
    _, rows = prepare(*arguments, weights=weights, offset=weights)
    np.testing.assert_array_equal(values, original)
    values[:], weights[:] = 0, 0
    block = rows.load("")
    np.testing.assert_array_equal(next(rows.frames()), original)
    np.testing.assert_array_equal([block.y, block.X[:, 1]], original.T[:2])
    assert block.weights.all()
    assert block.offset.all()


@pytest.mark.parametrize("how", ["frame", "array", "dropping"])
def test_one_copy_of_the_data_is_made(how):
    values = np.random.default_rng(5).normal(size=(70_000, 50))
    values[0, 0] = np.nan if how == "dropping" else 0
    data = pd.DataFrame(values).rename(columns={0: "y"})
    arguments = (values[:, 1:], values[:, 0]) if how == "array" else ("y ~ .", data)
    build("y ~ .", D)  # imports are not the data's doing
    tracemalloc.start()
    try:
        _, block = build(*arguments, missing="drop")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.25 * values.nbytes
    np.testing.assert_array_equal(block.X[:, 1:], values[-len(block) :, 1:])


def test_a_matrix_larger_than_free_memory_is_refused(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e8))
    with pytest.raises(InputError, match=r"0\.4 GB, and 0\.1 GB is free"):
        build("y ~ C(k, contr.sum)", pd.DataFrame({"y": 1.0, "k": np.arange(50_000) % 1000}))


def test_more_rows_use_the_frozen_design():
    design, _ = build("y ~ center(x) + g", G.assign(w=1), weights="w")
    grown, rows = more_rows(design, pd.DataFrame({"g": ["c"], "x": [10], "y": [1], "w": [3]}))
    block = rows.load("")
    assert (block.X.tolist(), block.weights.tolist(), grown.dropped) == ([[1, 7, 0, 1]], [3], 0)
    with pytest.raises(InputError, match="level 'd'"):
        more_rows(design, G.assign(g="d", w=1))
    with pytest.raises(InputError, match="5 in 'x'"):
        more_rows(design, G.assign(x=np.nan, w=1))


def test_more_rows_for_arrays():
    design, _ = build(D.x.to_numpy(), coded(2, 4), True)
    block = more_rows(design, ([[7], [8]], [4, 2]))[1].load("")
    assert (block.X.tolist(), block.y.tolist()) == ([[1, 7], [1, 8]], [1, 0])
    with pytest.raises(InputError, match="level '3'"):
        more_rows(design, ([[7]], [3]))
    with pytest.raises(InputError, match='weights="name"'):
        more_rows(build("y ~ x", D, weights=D.x)[0], D)


FLOATS = st.one_of(st.floats(), st.sampled_from([0.0, 1.0, 2.0]))
CELLS = [
    *[st.floats(-9, 9)] * 6,
    *[st.sampled_from("abc"), st.integers(0, 2), st.booleans()] * 2,
    *[FLOATS, st.integers(), st.text(max_size=3), st.dates(), st.complex_numbers()],
    st.one_of(st.none(), FLOATS, st.booleans(), st.text(max_size=2), st.binary(max_size=1)),
]
COLUMNS = st.sampled_from(CELLS).flatmap(lambda cell: st.lists(cell, min_size=6, max_size=6))
CALLS = [
    *["C({})", "C({}, contr.poly)", "C({}, Treatment(1))", "C({}, levels=[0, 1, 2])", "log({})"],
    *["scale({})", "poly({}, 2)", "bs({}, df=4)", "I({} == 'a')", "I({} > 0)", "I(1 / {})"],
    *["offset({})", "({})**2", "Q({})", "-{}"],
]
RIGHT = st.recursive(
    st.sampled_from(["a", "b", "a", "b", ".", "1", "0"]),
    lambda inner: st.one_of(
        st.builds(str.format, st.sampled_from(CALLS), inner),
        st.builds("{} {} {}".format, inner, st.sampled_from("++-*:/"), inner),
    ),
    max_leaves=3,
)
NOISE = st.lists(st.sampled_from([*"aby~+-*/:^|()[]{}`'\"%.,012 \\=<#\n\0é", "I(", "C(", "%in%"]))


@pytest.mark.filterwarnings("ignore::bayes_linear.errors.FitWarning")
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.fixed_dictionaries(dict.fromkeys("yab", COLUMNS)),
    st.one_of(RIGHT, RIGHT, RIGHT, NOISE.map("".join), st.none()),
    st.sampled_from([6, 6, 6, 6, 1, 0]),
    st.sampled_from([False, False, True]),
    st.sampled_from([None, None, None, "b"]),
)
def test_any_frame_and_formula_give_rows_or_an_input_error(columns, right, n, binary, weights):
    data = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in columns.items()})
    data = data.iloc[:n].apply(lambda column: pd.Series(column.tolist()[:n]) if n else column)
    arguments = (data[["a", "b"]], data.y) if right is None else (f"y ~ {right}", data)
    try:
        design, rows = prepare(
            *arguments, support=BINARY if binary else REAL, weights=weights, missing="drop"
        )
    except InputError:
        return
    block = rows.load("")
    assert np.isfinite(block.X).all()
    loaded = design_from(json.loads(json.dumps(design_record(design))), design.spec.support)
    np.testing.assert_array_equal(next(new_rows(loaded, next(rows.frames()), {})).block.X, block.X)
