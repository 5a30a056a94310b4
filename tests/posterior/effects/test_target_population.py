"""`means` and `effects` are for the population of each grouping whose levels are not named."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from bayes_linear.cli import main
from tests.groups import SLEEP, sleep_fit


def pupils():
    """Two rooms in each of six schools, crossed with five items and with six times."""
    school, desk, item, t = np.indices((6, 2, 5, 6)).reshape(4, -1)
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"school": school, "desk": desk, "room": 2 * school + desk, "item": item})
    d["t"], d["x"] = t, rng.normal(size=len(d))
    effects = 3 * np.sin(school) + np.cos(3 * d.room) + np.cos(2 * item) + np.sin(t + school)
    return d.assign(y=d.x + effects + rng.normal(0, 0.5, len(d)))


D = pupils()
CROSSED, NESTED = "x + (1 | school) + (1 | item)", "x + (1 | school/desk)"
POPULATION, SEEN = "population", "include"


@cache
def fit_of(terms):
    return bl.linear(f"y ~ {terms}", D).sample(seed=1)


def test_the_slope_of_sleepstudy_has_the_populations_sd():
    fit = sleep_fit()
    found = fit.effects("Days")
    assert_allclose(found[["mean", "sd"]].iloc[0], fit.summary().loc["Days", ["mean", "sd"]])
    assert 1.45 < found["sd"].item() < 1.85  # lmer's is 1.55, with the variances taken as known
    assert fit.effects("Days", groups="include")["sd"].item() < 0.75


@pytest.mark.parametrize(
    ("terms", "call", "whom"),
    [
        (CROSSED, {}, POPULATION),
        (CROSSED, {"at": {"x": 1}}, POPULATION),
        (CROSSED, {"over": D[["x"]]}, POPULATION),
        (CROSSED, {"over": D}, SEEN),
        (CROSSED, {"variables": "school"}, {"school": SEEN, "item": POPULATION}),
        (CROSSED, {"by": "school"}, {"school": SEEN, "item": POPULATION}),
        (CROSSED, {"at": {"item": 2}}, {"school": POPULATION, "item": SEEN}),
        (CROSSED, {"over": D[["x", "item"]]}, {"school": POPULATION, "item": SEEN}),
        (CROSSED, {"groups": {"item": "exclude"}}, {"school": POPULATION, "item": "exclude"}),
        (CROSSED, {"groups": {"item": "new"}, "by": "school"}, {"school": SEEN, "item": "new"}),
        (NESTED, {"by": "school"}, {"school": SEEN, "school:desk": POPULATION}),
        (NESTED, {"by": ["school", "desk"]}, SEEN),
        ("x + (1 | school:desk)", {"by": "school"}, SEEN),
        ("x + ar1(t)", {}, POPULATION),
        ("x + ar1(t)", {"variables": {"t": [2, 7]}}, SEEN),
        ("x + ar1(t)", {"over": pd.DataFrame({"x": 0, "t": [6, 7]})}, SEEN),
        ("x + ar1(t | school)", {"by": "t"}, SEEN),
        ("x + ar1(t | school)", {"by": "school"}, SEEN),
        ("x + ar1(t | school)", {"over": D[["x", "t"]]}, POPULATION),
        ("x + t + ar1(t | school)", {"variables": "t"}, POPULATION),
    ],
)
def test_each_grouping_is_for_the_population_unless_its_levels_are_named(terms, call, whom):
    fit = fit_of(terms)
    pd.testing.assert_frame_equal(fit.means(**call), fit.means(**call | {"groups": whom}))


def test_a_room_is_in_its_own_school():
    found = fit_of("x + (1 | school) + (1 | room)").means(by="room")
    assert (np.abs(found["mean"] - D.groupby("room").y.mean()) < found["sd"]).all()


def test_the_command_takes_its_file_for_the_training_rows_and_says_whom(tmp_path, capsys):
    sleep_fit().save(tmp_path / "fit.nc")
    SLEEP.assign(people=2).to_csv(tmp_path / "rows.csv", index=False)
    command = ["effects", str(tmp_path / "fit.nc"), str(tmp_path / "rows.csv"), "Days"]
    for flags, groups, words in (
        ([], POPULATION, "the population that"),
        (["--groups", "include"], SEEN, "that were seen"),
        (["--weights", "people"], SEEN, "that were seen"),
    ):
        assert main([*command, *flags]) == 0
        assert words in capsys.readouterr().out
        assert main([*command, *flags, "--json"]) == 0
        sd = json.loads(capsys.readouterr().out)["effects"][0]["sd"]
        assert sd == pytest.approx(sleep_fit().effects("Days", groups=groups)["sd"].item())
