"""What must hold for any table and formula. `PROPERTY_EFFORT=20` tries 20 times as many."""

import contextlib
import functools
import itertools
import os
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, event, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_linear as bl
from bayes_linear.inputs.tables import opening

EFFORT = int(os.environ.get("PROPERTY_EFFORT", 1))
TERMS = ["a", "b", "g", "a:b", "a:g", "np.log(t)", "I(b**2)", "flag"]
STATEFUL = ["scale(t)", "poly(u, 2)", "bs(v, knots=[0.5])", "C(h, contr.sum)"]

# Small random tables are sometimes separated, and short runs fail the diagnostics. Any warning
# from another library is still an error.
pytestmark = pytest.mark.filterwarnings("ignore::bayes_linear.FitWarning")


def examples(count):
    return settings(
        max_examples=count * EFFORT,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def frames(draw):
    rng, n = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(24, 60))
    a, b, noise = rng.normal(size=(3, n))
    t, u, v = rng.permuted(np.tile(np.linspace(0.1, 1, n), (3, 1)), axis=1)
    g, h, flag = rng.permuted(np.tile(np.arange(n) % 3, (3, 1)), axis=1)
    columns = {"a": a + 3, "b": b, "t": t, "u": u, "v": v, "h": h, "flag": flag == 0}
    columns |= {"g": np.array(["p", "q", "r"])[g], "y": a - b + noise, "w": rng.integers(1, 4, n)}
    return pd.DataFrame(columns).assign(answer=np.where(a + 2 * noise > 0, "yes", "no"))


def term_lists(choices=TERMS + STATEFUL):
    return st.lists(st.sampled_from(choices), min_size=1, max_size=5, unique=True)


def build(binary, terms, data, **options):
    make, response = (bl.logistic, "answer") if binary else (bl.linear, "y")
    return make(f"{response} ~ {' + '.join(terms)}", data, **options)


def assert_same_posterior(found, expected):
    ours, theirs = found.closed_form(), expected.closed_form()
    pd.testing.assert_series_equal(ours.coef, theirs.coef, rtol=1e-6, atol=1e-6)
    assert ours.log_density == pytest.approx(theirs.log_density, abs=1e-7)
    if found.event is None:
        assert found.log_marginal_likelihood() == pytest.approx(expected.log_marginal_likelihood())


@examples(25)
@given(frames(), term_lists(), st.booleans(), st.integers(0, 1000))
def test_the_order_of_rows_does_not_matter(frame, terms, binary, seed):
    shuffled = frame.sample(frac=1, random_state=seed)
    assert_same_posterior(build(binary, terms, shuffled), build(binary, terms, frame))


@examples(25)
@given(frames(), term_lists(), st.booleans(), st.data())
def test_the_order_of_terms_and_columns_does_not_matter(frame, terms, binary, data):
    # By prediction, since the name of an interaction may follow the order of its factors.
    other = build(binary, data.draw(st.permutations(terms)), frame.iloc[:, ::-1]).closed_form()
    expected = build(binary, terms, frame).closed_form()
    assert_allclose(other.predict(frame), expected.predict(frame), atol=1e-6)
    assert other.log_density == pytest.approx(expected.log_density, abs=1e-7)


@examples(12)
@given(frames(), term_lists(), st.booleans(), st.lists(st.integers(0, 24), max_size=3), st.data())
def test_the_size_and_order_of_chunks_do_not_matter(frame, terms, binary, cuts, data):
    edges = [0, *sorted(cuts), len(frame)]
    parts = data.draw(st.permutations([frame[a:b] for a, b in itertools.pairwise(edges)]))
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(opening, "STREAM_ABOVE", 0)
        patch.setattr(opening, "CHUNK_ROWS", data.draw(st.integers(7, 30)))
        for number, part in enumerate(parts):
            part.to_parquet(Path(folder, f"{number}.parquet"), index=False)
        assert_same_posterior(build(binary, terms, folder), build(binary, terms, frame))


@examples(25)
@given(
    frames(),
    term_lists(["a", "b", "g", "a:b", "b:g", "0"]).filter(lambda terms: terms != ["0"]),
    st.booleans(),
    st.tuples(*[st.integers(-9, 9).map(lambda power: 10.0**power)] * 3),
)
def test_units_do_not_matter_under_default_priors(frame, terms, binary, units):
    other = frame.assign(a=frame["a"] * units[0], b=frame["b"] * -units[1], y=frame["y"] * units[2])
    model, rescaled = build(binary, terms, frame), build(binary, terms, other)
    found = rescaled.closed_form().predict(other) / (1 if binary else units[2])
    assert_allclose(found, model.closed_form().predict(frame), atol=1e-6)
    if not binary:
        shift = len(frame) * np.log(units[2])
        evidence = rescaled.log_marginal_likelihood() + shift
        assert evidence == pytest.approx(model.log_marginal_likelihood())


@examples(25)
@given(frames(), term_lists([*TERMS, "scale(t)"]), st.booleans(), st.integers(0, 3))
def test_weights_equal_repeated_rows(frame, terms, binary, zeros):
    frame.loc[: zeros - 1, "w"] = 0
    repeated = frame.loc[frame.index.repeat(frame["w"])]
    assert_same_posterior(build(binary, terms, frame, weights="w"), build(binary, terms, repeated))


@examples(25)
@given(frames(), term_lists(), st.sampled_from([None, bl.Normal(0, 2), bl.Laplace(0, 1)]))
def test_flipping_the_event_flips_the_signs(frame, terms, prior):
    yes, no = (build(True, terms, frame, prior=prior, event=e).closed_form() for e in ("yes", "no"))
    assert_allclose(no.coef, -yes.coef, atol=1e-5)
    assert_allclose(no.predict(frame), 1 - yes.predict(frame), atol=1e-6)


NAMES = st.sampled_from(["sigma", "nu", "a b", "a/b", "é.1", "chain", "<b>", "名"])
LABELS = st.lists(st.text("aé/ \"'<=,名[", min_size=1, max_size=3), min_size=3, max_size=3)


@examples(6)
@given(frames(), term_lists(), st.booleans(), NAMES, LABELS)
def test_save_then_load_changes_nothing(frame, terms, binary, name, labels):
    frame["g"] += frame["g"].map(dict(zip("pqr", labels, strict=True)))
    frame[name] = np.sin(np.arange(len(frame)))
    model = build(binary, [*terms, f"`{name}`"], frame, weights="w")
    fit = model.sample(20, chains=2, tune=0, seed=1, sampler="tall" if binary else "exact")
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "fit.nc"))
        loaded = bl.load(Path(folder, "fit.nc"))
    assert repr(loaded) == repr(fit)
    assert repr(loaded.model) == repr(model)
    pd.testing.assert_frame_equal(loaded.predict(frame), fit.predict(frame), check_exact=True)
    assert_allclose(loaded.model.closed_form(data=frame).coef, model.closed_form().coef)


ORDINARY = st.floats(-100, 100).map(lambda x: round(x, 2))
TEXT = st.sampled_from(["a", "b", "A ", "", "NA", "?", "1", "2.5", "1,5", "inf", "True", "é"])
ODD = st.sampled_from([None, pd.NA, pd.NaT, b"a", (1,), 10**400, Decimal("1.5"), 1j, True, [1], {}])
COLUMNS = [
    (ORDINARY, ["float64", "float32", "float16", "Float64", "double[pyarrow]", "category", "O"]),
    (ORDINARY, ["Sparse[float]", "complex", "str", "longdouble", ">f8"]),
    (st.floats(), ["float64"]),
    (st.floats(allow_nan=False, allow_infinity=False), ["float64"]),
    (st.integers(0, 3), ["int8", "uint64", "float64", "category", "int32[pyarrow]", "str"]),
    (st.integers(-(2**63) + 1, 2**63 - 1), ["int64", "datetime64[ns]", "timedelta64[ns]"]),
    (st.integers(0, 1) | st.none(), ["Int64", "boolean", "float64", "O"]),
    (st.booleans(), ["bool", "bool[pyarrow]", "category", "O", "str"]),
    (st.sampled_from("abc"), ["str", "category", "O"]),
    (TEXT | st.none(), ["str", "category", "O", "string[python]", "large_string[pyarrow]"]),
    (st.dates(), ["O", "date32[pyarrow]", "category"]),
    (ORDINARY | TEXT | ODD, ["O"]),
]


@st.composite
def any_frames(draw):
    """Ordinary columns, with a few replaced, so that many examples get past the first check."""
    n, rng = draw(st.sampled_from([12, 12, 6, 3, 2, 1, 0])), np.random.default_rng(0)
    frame = pd.DataFrame({"y": np.arange(n) % 2, "a": rng.normal(size=n), "b": rng.random(n)})
    frame["g"] = np.resize(["p", "q", "r"], n)
    for name in draw(st.lists(st.sampled_from([*"yyaabbg", 0, "", "sigma", ("a", 1)]), max_size=2)):
        cells, dtypes = draw(st.sampled_from(COLUMNS))
        values = draw(st.lists(cells, min_size=n, max_size=n))
        frame[name] = pd.Series(values, dtype=draw(st.sampled_from(dtypes)))
    pairs = pd.MultiIndex.from_arrays([frame.index % 2, frame.index])
    return frame.set_axis(draw(st.sampled_from([frame.index, [7] * n, pairs])))


def _combined(templates, parts):
    return st.builds(str.format, st.sampled_from(templates), parts, parts)


_CALLS = ["np.log({})", "exp({})", "center({})", "scale({})", "({} > {})", "({} == {})", "(-{})"]
_CALLS += ["({} / {})", "({} ** {})", "({} % {})", "({} & {})", "(~{})", "where({0}, {1}, {0})"]
_CALLS += ["({} in [{}])", "round({}, {})", "scale({}, ddof={})", "clip({0}, {1}, {1})"]
_ATOMS = st.sampled_from([*"aaabbbggy", "0", "2", "-1", "1e308", "0.5", "'p'", "True", "None"])
EXPRESSIONS = st.recursive(_ATOMS, lambda inner: _combined(_CALLS, inner), max_leaves=3)
_FACTORS = ["I({})", "C({})", "offset({})", "poly({}, 2)", "poly({}, {})", "bs({}, df=4)"]
_FACTORS += ["bs({}, knots=[{}])", "C({}, contr.poly)", "C({}, Treatment({}))", "C({}, Helmert)"]
_FACTORS += ["C({}, levels=[{}])", "bs({}, degree={})", "scale({})"]
FACTORS = st.sampled_from([*"abg.01"]) | _combined(_FACTORS, EXPRESSIONS)
_OPERATORS = ["{} + {}", "{} + {}", "{}:{}", "{} * {}", "{} / {}", "{} - {}", "({} + {})**2"]
RIGHT = st.recursive(FACTORS, lambda inner: _combined(_OPERATORS, inner), max_leaves=3)
_TOKENS = [*"yabg~+-*/:^|(){}[]`'\",.=01 \n\\%#\0", "**", "%in%", "C(", "I(", "offset(", "np."]
FORMULAS = st.one_of(
    RIGHT.map("y ~ {}".format),
    st.builds("{} ~ {}".format, FACTORS, RIGHT),
    st.lists(st.sampled_from(_TOKENS), max_size=8).map("".join).map("y ~ {}".format),
    st.text(max_size=8),
)
OPTIONS = st.sampled_from(
    [
        {},
        {"missing": "drop"},
        {"weights": "b"},
        {"offset": "b"},
        {"center": False},
        {"intercept": False},
        {"prior": bl.Flat(), "intercept": bl.Flat()},
        {"prior": bl.Normal(0, 1), "intercept": bl.Normal(0, 1)},
    ]
)


def exercise(make, first, second, new, **options):
    """Anything but an `InputError` or a `FitWarning` escapes, and fails the test."""
    try:
        model = make(first, second, **options)
    except bl.InputError:
        event("refused")
        return
    event("built")
    assert repr(model)
    with contextlib.suppress(bl.InputError):
        estimate = model.closed_form()
        assert np.isfinite(estimate.coef).all()
        assert repr(estimate)
        estimate.predict(new)
    with contextlib.suppress(bl.InputError):
        fit = model.sample(8, chains=2, sampler="exact", seed=0)
        assert np.isfinite(fit.idata["posterior"]["beta"].values).all()


MAKERS = st.sampled_from([bl.linear, bl.logistic, functools.partial(bl.linear, sigma=1)])


@examples(200)
@given(
    MAKERS,
    st.sampled_from(["y ~ .", "y ~ a * g", None]) | RIGHT.map("y ~ {}".format),
    any_frames(),
    OPTIONS,
)
def test_any_frame_gives_a_model_or_an_input_error(make, formula, frame, options):
    pair = (frame.loc[:, frame.columns != "y"], frame["y"]) if formula is None else (formula, frame)
    exercise(make, *pair, frame, **options)


_RNG = np.random.default_rng(0)
PLAIN = pd.DataFrame(
    {"y": [0, 1] * 6, "a": _RNG.normal(size=12), "b": _RNG.random(12), "g": ["p", "q", "r"] * 4}
)


@examples(300)
@given(MAKERS, FORMULAS, OPTIONS)
@example(bl.logistic, "y ~ offset(-(a % 1e308))", {})
def test_any_formula_gives_a_model_or_an_input_error(make, formula, options):
    exercise(make, formula, PLAIN, PLAIN, **options)
