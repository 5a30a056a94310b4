"""A frozen design gives new rows the numbers that they would have had in training."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.design.new_rows import new_rows
from bayes_linear.inputs.design.prepare import prepare
from bayes_linear.inputs.support import BINARY, REAL
from bayes_linear.storage.design import design_from, design_record

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": RNG.normal(size=60),
        "x": RNG.uniform(1, 2, 60),
        "a/b é": RNG.normal(size=60),
        "g": pd.Categorical(np.resize(list("abc"), 60), list("cab")),
        "k": np.resize([1, 2], 60),
        "flag": RNG.random(60) < 0.5,
    },
    index=np.arange(60)[::-1] // 2,
)
FORMULA = (
    "scale(y) ~ poly(center(x), 3) + bs(`a/b é`, df=5) + C(g, contr.sum) * C(k) + g:scale(x)"
    " + C(flag) + offset(log(x))"
)


@pytest.fixture(scope="module")
def trained():
    design, rows = prepare(FORMULA, DATA)
    return design, rows


def only(design, data, offset=None):
    (new,) = new_rows(design, data, {"offset": offset})
    return new


def test_what_a_design_says_of_itself(trained):
    design, _ = trained
    assert (design.formula, design.response, design.labels) == (FORMULA, "scale(y)", None)
    assert set(design.variables) == {"x", "a/b é", "g", "k", "flag"}
    assert design.levels == {"g": ("c", "a", "b"), "k": (1, 2), "flag": (False, True)}


@pytest.mark.parametrize("positions", [[7], [50, 3, 3], []])
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_a_row_gets_the_same_numbers_in_any_company(trained, positions, kind):
    design, rows = trained
    data = DATA.drop(columns="y").iloc[positions, ::-1].astype({"g": str, "k": float})
    new, block = only(design, kind(data)), rows.load("")
    np.testing.assert_array_equal(new.block.X, block.X[positions])
    np.testing.assert_array_equal(new.block.offset, block.offset[positions])
    assert new.complete.all()
    assert kind is pl.from_pandas or new.block.index.equals(data.index)


@pytest.mark.parametrize(
    ("column", "value", "known"), [("g", "d", "'c', 'a', 'b'"), ("k", 3, "1, 2")]
)
def test_a_new_level_is_never_the_reference_level(trained, column, value, known):
    with pytest.raises(InputError, match=f"level '{value}' at row 29.*{known}"):
        only(trained[0], DATA.assign(**{column: value}))


def test_rows_with_missing_values_keep_their_place(trained):
    design, rows = trained
    data = DATA.copy()
    data.iloc[2, 1], data.iloc[5, 3] = np.nan, np.nan
    with pytest.warns(FitWarning, match="missing values"):
        new = only(design, data)
    assert np.flatnonzero(~new.complete).tolist() == [2, 5]
    np.testing.assert_array_equal(new.block.X, rows.load("").X * new.complete[:, None])
    with pytest.warns(FitWarning, match="'x'"):
        assert not only(design, DATA.assign(x=None)).block.X.any()


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame])
def test_many_rows_come_in_blocks_with_one_warning(kind):
    design, _ = prepare(np.eye(3)[:, :2], [1, 2, 3], offset=[0, 0, 0])
    X, offset = RNG.normal(size=(140_000, 2)), RNG.normal(size=140_000)
    X[5, 0] = offset[-1] = np.nan
    with pytest.warns(FitWarning) as caught:
        blocks = list(new_rows(design, kind(X), {"offset": offset}))
    assert (len(caught), [len(block.block.X) for block in blocks]) == (1, [65_536, 65_536, 8_928])
    assert blocks[-1].block.index[-1] == 139_999
    assert not blocks[-1].complete[-1]
    np.testing.assert_array_equal(np.concatenate([b.block.X for b in blocks])[6:-1, 1:], X[6:-1])
    np.testing.assert_array_equal(
        np.concatenate([b.block.offset for b in blocks])[6:-1], offset[6:-1]
    )


def test_training_frames_may_be_altered(trained):
    design, rows = trained
    frame, X = next(rows.frames()), rows.load("").X
    for step in (-1e-5, 1e-5):
        nudged = only(design, frame.assign(**{"a/b é": frame["a/b é"] + step})).block.X
        assert 0 < np.abs(nudged - X).max() < 1e-3
    chosen = (frame.g == "a").to_numpy()
    np.testing.assert_array_equal(only(design, frame.assign(g="a")).block.X[chosen], X[chosen])


def test_a_spline_refuses_values_outside_its_range(trained):
    with pytest.raises(InputError, match=r"bs\(.*the value 9 is outside.*extrapolation"):
        only(trained[0], DATA.assign(**{"a/b é": 9}))


def test_array_models_check_the_width():
    design, _ = prepare(DATA[["x", "k"]], DATA.y)
    assert only(design, [[5, 6]]).block.X.tolist() == [[1, 5, 6]]
    assert only(design, pd.DataFrame({"k": [6], "x": [5]})).block.X.tolist() == [[1, 5, 6]]
    assert only(design, []).block.X.shape == only(design, np.empty((0, 2))).block.X.shape == (0, 3)
    for wrong in ([5, 6], np.ones((1, 3))):
        with pytest.raises(InputError, match="built on 2 columns"):
            only(design, wrong)


def test_the_intercept_alone_still_counts_the_rows():
    design, _ = prepare("y ~ 1", DATA)
    assert (
        only(design, DATA[["g"]]).block.X.shape == only(design, DATA[[]]).block.X.shape == (60, 1)
    )


def test_an_array_of_offsets_is_needed_again(trained):
    design, _ = prepare("y ~ offset(k)", DATA, offset=DATA.x)
    assert only(design, DATA[:2], [10, 20]).block.offset.tolist() == [11, 22]
    assert only(design, DATA[:2], 10).block.offset.tolist() == [11, 12]
    for offset, message in [(None, "need offset="), ([1], "1 values"), ([1, 2, 3], "3 values")]:
        for data in (DATA[:2], {"k": [1, 2]}):
            with pytest.raises(InputError, match=message):
                only(design, data, offset)
    with pytest.raises(InputError, match="only for models"):
        only(trained[0], DATA, DATA.x)


@pytest.mark.parametrize(
    "arguments", [(FORMULA, DATA), ("flag ~ . - y", DATA), (DATA.drop(columns="k"), DATA.k * 2)]
)
def test_a_design_survives_json_and_pickle(arguments):
    design, rows = prepare(*arguments, support=BINARY if arguments[0] is not FORMULA else REAL)
    text = json.dumps(design_record(design), allow_nan=False)
    for copy in (
        design_from(json.loads(text), design.spec.support),
        pickle.loads(pickle.dumps(design)),
    ):
        assert json.dumps(design_record(copy)) == text
        assert repr((copy.labels, copy.levels)) == repr((design.labels, design.levels))
        np.testing.assert_array_equal(only(copy, DATA).block.X, rows.load("").X)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"formula": "y ~ print(x)"}, "not an allowed"),
        ({"formula": "y ~ x"}, "does not agree"),
        ({"formula": 3}, "damaged"),
        ({"state": {}}, "damaged"),
        ({"factor_levels": {}}, "does not agree"),
        ({"schema": None}, "damaged"),
    ],
)
def test_a_saved_design_is_checked(trained, change, message):
    with pytest.raises(InputError, match=message):
        design_from(design_record(trained[0]) | change, REAL)
