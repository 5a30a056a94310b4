import matplotlib.pyplot as plt
from IPython.core.formatters import DisplayFormatter
from matplotlib.figure import Figure

from bayes_linear.plots.drawing.canvas import one_panel, titled_panels
from tests.plots.reading import legend, plain, the


def test_a_new_figure_displays_in_a_notebook_without_pyplot():
    before = plt.get_fignums()
    assert "image/png" in DisplayFormatter().format(one_panel(None, 2, 2).finish())[0]
    assert plt.get_fignums() == before


def test_axes_in_a_subfigure_give_the_whole_figure():
    root = Figure()
    ax = root.subfigures(1, 2)[0].subplots()
    canvas = one_panel(ax)
    assert canvas.ax is ax and canvas.finish() is root


def test_the_caption_comes_first_and_each_note_once():
    canvas = one_panel(None)
    for text in ("One.", "", "Two.", "One."):
        canvas.note(text)
    assert plain(the(canvas.finish("Caption."), "note")) == "Caption. One. Two."


def test_a_long_legend_stays_within_the_figure_and_above_the_panels():
    canvas = titled_panels(None, ["left", "right"])
    names = [f"a level with a long name, {k}" for k in range(8)]
    for name in names:
        (canvas.legend[name],) = canvas.ax.plot([0, 1])
    figure = canvas.finish()
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert legend(figure) == names
    assert box.x0 >= 0 and box.x1 <= figure.bbox.x1 and box.y0 > canvas.ax.bbox.y1
