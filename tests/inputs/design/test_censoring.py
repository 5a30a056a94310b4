"""Rows at a limit are censored, however they and the limit were rounded."""

import re

import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.inputs.tables import opening

RNG = np.random.default_rng(0)
X = RNG.normal(size=400)
LATENT = 0.5 + X + RNG.normal(size=400)
LOG_2 = np.log(2)


def table(y, **columns):
    return pd.DataFrame({"x": X, "y": y, **columns})


def counts(model):
    found = re.search(r"(\d+) rows are at the lower limit, and (\d+) at the upper", str(model))
    return int(found[1]), int(found[2])


@pytest.mark.parametrize("sign", [1, -1], ids=["floor", "ceiling"])
@pytest.mark.parametrize(
    ("response", "true", "held", "typed"),
    [
        ("y", 0.3, np.float32, 0.3),
        ("y", LOG_2, np.float64, 0.6931),
        ("y", LOG_2, np.float32, 0.693),
        ("y", np.log(3), lambda y: y.round(3), np.log(3)),
        ("y", 0.0, lambda y: y + 1e-16, 0.0),
        ("log(y)", np.log(1.1), lambda y: np.exp(y).astype(np.float32), np.log(1.1)),
        ("log(y)", LOG_2, np.exp, 0.6931),
    ],
)
def test_a_row_within_rounding_of_its_limit_is_at_it(response, true, held, typed, sign):
    y = sign * np.maximum(LATENT, true)
    exact = bl.linear("y ~ x", table(y), censored=(sign * true, None)[::sign])
    found = bl.linear(f"{response} ~ x", table(held(y)), censored=(sign * typed, None)[::sign])
    assert counts(found) == counts(exact) == (np.sum(true >= LATENT), 0)[::sign]
    assert found.closed_form().coef["x"] == pytest.approx(exact.closed_form().coef["x"], abs=1e-3)


@pytest.mark.parametrize("rounded", [np.float32, lambda x: x.round(4)])
def test_each_row_may_have_a_limit_of_its_own(rounded):
    limit = np.random.default_rng(1).uniform(0.2, 0.8, 400)
    data = table(np.maximum(LATENT, limit), limit=rounded(limit))
    assert counts(bl.linear("y ~ x", data, censored=("limit", None))) == (sum(limit >= LATENT), 0)


def test_a_streamed_file_is_read_alike(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    monkeypatch.setattr(opening, "CHUNK_ROWS", 64)
    table(np.maximum(LATENT, LOG_2)).to_csv(tmp_path / "d.csv", index=False)
    model = bl.linear("y ~ x", tmp_path / "d.csv", censored=(0.6931, None))
    assert counts(model) == (sum(LATENT <= LOG_2), 0)


@pytest.mark.parametrize(("true", "typed"), [(0.3, 0.3), (LOG_2, 0.6931)])
def test_new_rows_are_scored_at_the_limit_by_a_loaded_fit(true, typed, tmp_path):
    data = table(np.maximum(LATENT, true))
    model = bl.linear("y ~ x", data, censored=(typed, None))
    model.sample(500, seed=1, sampler="tall").save(tmp_path / "fit.nc")
    fit, single = bl.load(tmp_path / "fit.nc"), data.astype({"y": np.float32})
    below = table(np.where(true >= LATENT, -9, LATENT))
    assert fit.score(single)["elpd"] == pytest.approx(fit.score(below)["elpd"], abs=1e-3)
    assert counts(model.update(single))[0] == 2 * counts(model)[0]


@pytest.mark.parametrize(
    ("response", "y", "censored", "message"),
    [
        (
            "y",
            np.maximum(LATENT, 0.3),
            (0, None),
            "at 0.3, are piled up inside the lower limit, 0,",
        ),
        ("y", np.maximum(LATENT, 0.3), (0.25, None), "at 0.3, are piled"),
        ("y", np.minimum(LATENT, 3), (None, 4), "at 3, are piled up inside the upper limit, 4,"),
        ("y", np.maximum(3 * LATENT, 1).round(), (0, None), "at 1, are piled"),
        ("y", np.append(10, 10 + np.maximum(LATENT, 0.05)[1:]), (10, None), "at 10.05, are piled"),
        ("log(y)", np.exp(LATENT).clip(0, 5), (None, 5), "There the limit is 1.6094379"),
        ("log(y)", np.exp(LATENT).clip(2), (2, None), "There the limit is 0.69314718"),
    ],
)
def test_a_limit_that_misses_a_pile_is_an_error(response, y, censored, message):
    with pytest.raises(bl.InputError, match=message):
        bl.linear(f"{response} ~ x", table(y), censored=censored)


@pytest.mark.parametrize(
    ("y", "limit"),
    [
        (LATENT, -10),
        (LATENT.round(), -10),
        (np.maximum(LATENT, 0.3).round(2), 0.3),
        (np.maximum(LATENT, 0) + 1e9, 1e9),
        (np.maximum(LATENT, 0) * 1e-12, 0),
        (np.exp(4 * LATENT), 0),
        (np.maximum(5 * LATENT, 0).round() + 1000, 1000),
    ],
)
def test_rows_that_are_merely_near_a_limit_stay_as_they_are(y, limit):
    assert counts(bl.linear("y ~ x", table(y), censored=(limit, None))) == (sum(y <= limit), 0)
