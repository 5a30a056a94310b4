"""The numbers and the words in a figure. Artists are found by their `gid`."""

import numpy as np
from matplotlib.text import Text


def drawn(where, gid):
    """The artists with that gid in a figure or a panel, in the order of drawing."""
    return where.findobj(lambda artist: artist.get_gid() == gid)


def the(where, gid):
    (artist,) = drawn(where, gid)
    return artist


def points(scatter):
    """(2, point): x and y."""
    return np.ma.filled(scatter.get_offsets(), np.nan).T


def bars(lines):
    """(3, bar) for upright or level lines: where each stands, and its two ends in order."""
    segments = [path.vertices for path in lines.get_paths()]
    (x0, y0), (x1, y1) = np.array(segments).transpose(1, 2, 0)
    upright = np.allclose(x0, x1, rtol=0, atol=0, equal_nan=True) and not np.array_equal(y0, y1)
    return np.array([x0, y0, y1] if upright else [y0, x0, x1])


def band(filled):
    """(3, point) of a `fill_between`: x, the lower edge and the upper edge."""
    (path,) = filled.get_paths()
    lower, upper = np.split(path.vertices[:-1], 2)  # Each starts with a corner of the other edge.
    return np.array([lower[1:, 0], lower[1:, 1], upper[:0:-1, 1]])


def boxes(rectangles):
    """(3, box) of upright bars: the middle of each, its foot and its top."""
    return np.array(
        [[r.get_center()[0], r.get_y(), r.get_y() + r.get_height()] for r in rectangles]
    ).T


def plain(text):
    """A `Text` as a reader sees it, on one line."""
    return " ".join(text.get_text().replace(r"\$", "$").split())


def ticks(axis):
    """Each tick's label, by its place."""
    labels = map(plain, axis.get_ticklabels())
    return dict(zip(axis.get_ticklocs().tolist(), labels, strict=True))


def overlapping(axis):
    """The labels of the ticks in view that run into another, once the figure is laid out."""
    axis.get_figure(root=True).draw_without_rendering()
    low, high = axis.get_view_interval()
    pairs = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
    labels = [text for place, text in pairs if low <= place <= high]
    assert len(labels) > 1
    boxes = [text.get_window_extent() for text in labels]
    return [plain(x) for x, box in zip(labels, boxes, strict=True) if box.count_overlaps(boxes) > 1]


def legend(figure):
    (box,) = figure.legends
    return [plain(text) for text in box.get_texts()]


def colour_in_legend(figure, name):
    (box,) = figure.legends
    return box.legend_handles[legend(figure).index(name)].get_color()


def words(figure):
    """Everything that is written on it."""
    return " | ".join(map(plain, figure.findobj(Text)))


def listed(ax):
    """Of a plot with a line for each estimate: {label: (estimate, lower end, upper end)}.

    It also holds the numbers that are printed beside each line to those that are drawn.
    """
    x, heights = points(drawn(ax, "estimates")[0])
    _, lower, upper = bars(drawn(ax, "intervals")[0])
    labels = ticks(ax.yaxis)
    table = {labels[height]: row for height, *row in zip(heights, x, lower, upper, strict=True)}
    for numbers, printed in zip(table.values(), printed_numbers(ax), strict=False):
        assert len(printed) == np.isfinite(numbers).sum()
        for number, text in zip(numbers, printed, strict=False):
            assert abs(float(text) - number) <= 0.5 * 10.0 ** -len(text.partition(".")[2])
    return table


def printed_numbers(ax):
    """For each line, the texts of its estimate and of any ends."""
    lines = zip(drawn(ax, "printed"), drawn(ax, "printed ends"), strict=True)
    texts = (f"{plain(estimate)} {plain(ends).strip('()')}" for estimate, ends in lines)
    return [text.replace("−", "-").replace(",", "").replace(" to ", " ").split() for text in texts]
