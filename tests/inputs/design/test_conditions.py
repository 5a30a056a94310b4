"""Conditions, as in event=, and the slips that would make one silently false."""

import re

import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.inputs.tables import opening

D = pd.DataFrame({"t": np.arange(1.0, 41), "x": np.sin(np.arange(40)), "dead": [1, 0] * 20})


def with_cell(label, others=("died", "alive")):
    return D.assign(status=np.where(D.index == 6, label, list(others) * 20))


@pytest.mark.parametrize("cell", ["died.", "Died?", "d ied", "deid", "dead", "diedd", "die"])
def test_a_slip_for_the_event_is_named(cell):
    with pytest.warns(bl.FitWarning, match=re.escape(f"{cell!r} at row 6, which")):
        bl.survival("t ~ x", with_cell(cell), event="status == 'died'")


@pytest.mark.parametrize("formula", ["I(status != 'died') ~ x", "dead ~ I(status in ['died'])"])
@pytest.mark.filterwarnings("ignore:Separation")
def test_so_is_one_in_a_formula(formula):
    with pytest.warns(bl.FitWarning, match=r"'died\.' at row 6"):
        bl.logistic(formula, with_cell("died."))


def test_a_streamed_file_has_its_line_named(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    monkeypatch.setattr(opening, "CHUNK_ROWS", 4)
    pd.concat([with_cell("died.")] * 2).to_csv(tmp_path / "d.csv", index=False)
    with pytest.warns(bl.FitWarning, match=r"'died\.' at line 8 of d.csv and in 1 more"):
        bl.survival("t ~ x", tmp_path / "d.csv", event="status == 'died'")


@pytest.mark.parametrize(
    ("event", "other", "rare"),
    [
        ("died", "alive", "not died"),
        ("ER+", "ER-", "ER"),
        ("stage II", "stage I", "stage III"),
        ("cause1", "none", "cause2"),
        ("male", "other", "female"),
        ("absent", "absend", "other"),
    ],
)
def test_other_labels_get_no_note(event, other, rare):
    model = bl.survival("t ~ x", with_cell(rare, (event, other)), event=f"status == {event!r}")
    assert "19 rows end in the event" in str(model)


def test_the_advice_takes_both_spellings():
    model = bl.survival("t ~ x", with_cell("died."), event="status in ['died', 'died.']")
    assert "20 rows end in the event" in str(model)


@pytest.mark.parametrize(
    ("event", "mended"),
    [
        ("dead=1", "dead == 1"),
        ("status = 'a=b'", "status == 'a=b'"),
        ("(dead=1) & (x>=0)", "(dead == 1) & (x>=0)"),
    ],
)
def test_one_equals_sign_is_shown_as_two(event, mended):
    with pytest.raises(bl.InputError, match=re.escape(f'event="{mended}"')):
        bl.survival("t ~ x", D, event=event)


def test_and_in_a_formula():
    with pytest.raises(bl.InputError, match="write =="):
        bl.linear("t ~ I(dead=1)", D)
