"""The benchmark's lines as a table in docs/performance.md, and as a plot."""

import platform
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from bayes_linear.figures import BLUE, ORANGE, Figure, new_figure, tidy
from bayes_linear.threads import CORES

HEADER = (
    "| Work | bayes_linear | Compared with | Ratio | Target | Met | Gap |\n"
    "|---|---|---|--:|--:|---|--:|"
)
_PACKAGES = ("pymc", "nutpie", "bambi", "scikit-learn", "statsmodels", "numpy")


@dataclass(frozen=True)
class Line:
    """`ratio` is above 1 where we are ahead of `peer`; `target` is the least that is wanted."""

    work: str
    ours: str
    peer: str
    ratio: float
    target: float | None
    sound: bool = True  # whatever else the target asks for
    gap: float | None = None  # the largest difference between the answers, in posterior sds


def met(line: Line) -> bool:
    return line.sound and line.ratio >= (line.target or 0)


def row(line: Line) -> str:
    cells = [line.work, line.ours, line.peer, f"{line.ratio:.3g}", "", ""]
    if line.target is not None:
        cells[-2:] = f"{line.target:.3g}", "yes" if met(line) else "**no**"
    return f"| {' | '.join(cells)} | {'' if line.gap is None else f'{line.gap:.2f}'} |"


def write(lines: list[Line], docs: Path) -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    machine = f"{CORES} {platform.machine()} cores, Python {platform.python_version()}, {versions}."
    table = "\n".join(["", HEADER, *map(row, lines), "", machine, ""])
    page = docs / "performance.md"
    between = re.compile(r"(?<=<!-- benchmark -->).*(?=<!-- /benchmark -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: table, page.read_text("utf-8")), "utf-8")
    plot(lines).savefig(docs / "images" / "benchmark.png", dpi=100)


def plot(lines: list[Line]) -> Figure:
    figure = new_figure(8, 0.33 * len(lines) + 1)
    ax = tidy(figure.add_subplot())
    names, ratios = [line.work for line in lines], [line.ratio for line in lines]
    ax.scatter(ratios, names, 45, [BLUE if met(line) else ORANGE for line in lines], zorder=3)
    targets = [float("nan") if line.target is None else line.target for line in lines]
    ax.scatter(targets, names, 160, "black", marker="|", label="target")
    for name, ratio in zip(names, ratios, strict=True):
        ax.annotate(f"{ratio:.3g}×", (ratio, name), (7, 3), textcoords="offset points", size=8)
    ax.set(xscale="log", xlabel="ratio to the peer or the allowance (further right is better)")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(x=0.1)
    ax.invert_yaxis()
    ax.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper right", frameon=False)
    return figure
