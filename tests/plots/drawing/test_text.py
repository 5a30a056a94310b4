import matplotlib
import pytest
from matplotlib.figure import Figure

from bayes_linear.plots.drawing.text import label, literal


@pytest.mark.parametrize("text", ["$x$", r"$\nonsense{$", r"\$5 to $6$", "a_b^c"])
def test_text_stays_text(text, tmp_path):
    figure = Figure((1, 1))
    figure.text(0, 0, literal(text))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(tmp_path / "text.svg")
    assert f">{text}</text>" in (tmp_path / "text.svg").read_text()


@pytest.mark.parametrize(
    ("text", "lines", "expected"),
    [
        ("one two three", 2, "one two\nthree"),
        ("hospital number 17", 1, "hosp…er 17"),
        ("abcdef ghijkl mnopqr", 2, "abcdef ghi\njkl mnopqr"),
        ("a\tb", 1, "a b"),
    ],
)
def test_a_label_keeps_to_its_room_and_keeps_its_end(text, lines, expected):
    assert label(text, width=10, lines=lines) == expected
