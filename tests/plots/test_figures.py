import matplotlib
import matplotlib.pyplot as plt
import pytest
from IPython.core.formatters import DisplayFormatter

from bayes_linear.plots.figures import figure_and_axes, literal, new_figure


def test_a_new_figure_displays_without_pyplot():
    before = plt.get_fignums()
    figure, _ = figure_and_axes(None, 1, 1)
    assert "image/png" in DisplayFormatter().format(figure)[0]
    assert plt.get_fignums() == before


def test_given_axes_are_used_even_in_a_subfigure():
    root = new_figure()
    ax = root.subfigures(1, 2)[0].subplots()
    assert figure_and_axes(ax) == (root, ax)


@pytest.mark.parametrize("text", ["$x$", r"$\nonsense{$", r"\$5 to $6$", "a_b^c"])
def test_text_stays_text(text, tmp_path):
    figure = new_figure(1, 1)
    figure.text(0, 0, literal(text))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(tmp_path / "text.svg")
    assert f">{text}</text>" in (tmp_path / "text.svg").read_text()
