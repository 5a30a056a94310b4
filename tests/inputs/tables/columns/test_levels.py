import numpy as np
import pandas as pd
import pytest

from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.schema import Schema, Survey, survey
from tests.inputs.tables.cases import design, encoded

IDS = ["1.1", "1.10", "01", "1", "1E1", "10"]
LONG = [10**16 + 1, 10**16, 7, 10**16 + 2]
GENES = ["AA", "Aa", "aa"]


def rows(g):
    return pd.DataFrame({"g": g, "y": np.arange(len(g))})


def test_ids_are_never_read_as_numbers(table):
    data = table(rows(IDS))
    found = design("y ~ C(g)", data)
    assert found.levels["g"] == ("01", "1", "1.1", "1.10", "10", "1E1")
    assert encoded(found, data) == np.eye(6)[[2, 3, 0, 1, 5, 4], 1:].tolist()


@pytest.mark.parametrize("kind", ["pandas", "arrow", "dask", "csv", "streamed csv", "parquet"])
@pytest.mark.parametrize("dtype", [int, str])
def test_long_ids(kind, dtype, save):
    found = design("y ~ C(g)", save(rows(LONG).astype({"g": dtype}), kind))
    assert found.levels["g"] == tuple(sorted(LONG))
    assert encoded(found, rows(LONG)) == np.eye(4)[[2, 1, 0, 3], 1:].tolist()
    with pytest.raises(InputError, match="Read the column as text"):
        encoded(found, rows(LONG).astype(float))


@pytest.mark.parametrize("g", [[10, 2, 1], [10.0, 2.0, 1.0], [1.234, 10.0, 2.5, 1e-5]])
def test_numbers_in_a_file_give_the_frames_terms(g, file):
    formula = "y ~ C(g, Treatment(10)) + I(g**2)"
    assert design(formula, file(rows(g))).names == design(formula, rows(g)).names


def test_doses_with_a_fixed_number_of_decimals_are_the_frames_too():
    assert design("y ~ C(g)", rows(["0.50", "10.00", "2.25"])).levels["g"] == (0.5, 2.25, 10)


def test_a_dot_among_ids_is_missing():
    found = design("y ~ C(g)", rows(["02", "01", "."]), missing="drop")
    assert (found.levels["g"], found.dropped) == (("01", "02"), 1)


def test_a_new_id_is_not_taken_for_an_old_one():
    for known in (["1.1", "2"], ["1.1", "02"]):
        with pytest.raises(InputError, match=r"level '1\.10' at row 0"):
            encoded(design("y ~ C(g)", rows(known)), rows(["1.10"]))
    with pytest.raises(InputError, match="could be more than one of the levels"):
        encoded(design("y ~ C(g)", rows(IDS)), rows([1.1]))
    with pytest.warns(FitWarning, match="'2' at row 0 was read as the level '02'"):
        assert encoded(design("y ~ C(g)", rows(["01", "02"])), rows(["2"])) == [[1]]


@pytest.mark.parametrize(("formula", "more"), [("y ~ g", []), ("y ~ C(g)", ["BB"])])
def test_case_counts_where_declared_or_where_it_is_all_there_is(formula, more, table):
    data = table(rows(GENES + more))
    found = design(formula, data)
    assert found.levels["g"] == tuple(sorted(GENES + more))
    assert len(np.unique(encoded(found, data), axis=0)) == len(GENES + more)
    with pytest.raises(InputError, match="level 'aA'"):
        encoded(found, rows(["aA"]))


def test_case_counts_in_a_categorical():
    found = design("y ~ g", rows(pd.Categorical([*GENES, "BB"])))
    assert found.levels["g"] == ("AA", "Aa", "BB", "aa")
    with pytest.warns(FitWarning, match="'bb' at row 0 was read as the level 'BB'"):
        assert encoded(found, rows(["bb"])) == [[0, 1, 0]]


def test_elsewhere_the_note_says_how_to_keep_them_apart():
    with pytest.warns(FitWarning, match=r"'AA' = 'Aa' = 'aa'.*write C\(g\)"):
        assert design("y ~ g", rows([*GENES, "BB"])).levels["g"] == ("AA", "BB")


def test_outcomes_are_merged_and_read_as_numbers():
    def schema(g):
        return survey(Chunk(rows(g)), as_labels=["g"]).schema(response="g")

    with pytest.warns(FitWarning, match="count as one"):
        assert schema(["Yes", "yes", "No"]).levels["g"] == ("No", "Yes")
    assert not schema(["01", "1", "0"]).levels


def test_labels_that_were_not_declared_match_by_case_and_value():
    schema = Schema(("g",), {"g": ("1.1", "2024-01-02", "AA")})
    new = Chunk(rows(["aa", "1.10", pd.Timestamp("2024-01-02")]))
    assert list(schema.clean(new)["g"]) == ["AA", "1.1", "2024-01-02"]


def test_more_groups_than_a_factor_may_have():
    ids = [f"id{i}" for i in range(40_000)]
    halves = [survey(Chunk(rows(ids[i::2])), as_labels=["g"]) for i in (0, 1)]
    assert list(Survey.merge(*halves).schema().clean(Chunk(rows(ids)))["g"]) == ids
    with pytest.raises(InputError, match="5,000"):
        design("y ~ C(g)", rows(ids))
