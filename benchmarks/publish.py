"""The benchmark's lines, as the table in docs/performance.md."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.jobs import Result

HEADER = "| Work | Seconds | ESS | MB | Peer | Ratio | Gap |\n|---|--:|--:|--:|---|--:|--:|"
_LEAST_ESS = 1000


@dataclass(frozen=True)
class Line:
    """Our run beside the `peers`, of which the first is the one to beat."""

    work: str
    ours: Result
    peers: Mapping[str, Result] = field(default_factory=dict)
    gap: float | None = None  # the largest difference between the answers, in posterior sds

    @property
    def sound(self) -> bool:
        return bool(self.ours.get("clean", True) and self.ours.get("ess", _LEAST_ESS) >= _LEAST_ESS)

    @property
    def ratio(self) -> float | None:
        """Above 1 where we are ahead: in effective draws a second if the peer samples too."""
        if (peer := next(iter(self.peers.values()), None)) is None:
            return None
        worth = self.ours["ess"] / peer["ess"] if "ess" in peer else 1
        return float(worth * peer["seconds"] / self.ours["seconds"])


def row(line: Line) -> str:
    ours = line.ours
    peers = (
        f"{name} {run['seconds']:.3g} s" + (f", ESS {run['ess']:,.0f}" if "ess" in run else "")
        for name, run in line.peers.items()
    )
    cells = [
        line.work + (f" ({ours['sampler']})" if "sampler" in ours else ""),
        f"{ours['seconds']:.3g}",
        (f"{ours['ess']:,.0f}" if "ess" in ours else "") + " **unsound**" * (not line.sound),
        f"{ours['peak'] / 1e6:,.0f}" if "peak" in ours else "",
        "; ".join(peers),
        "" if line.ratio is None else f"{line.ratio:.3g}",
        "" if line.gap is None else f"{line.gap:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def write(lines: Sequence[Line], page: Path) -> None:
    """Each line takes the place of its work's, and a new work's goes last."""
    text = page.read_text("utf-8")
    before, rest = text.split(f"{HEADER}\n")
    table, after = rest.split("\n\n", 1)
    rows = {re.sub(r" \(\w+\)$", "", x.split(" | ")[0][2:]): x for x in table.splitlines()}
    rows |= {line.work: row(line) for line in lines}
    page.write_text(f"{before}{HEADER}\n{'\n'.join(rows.values())}\n\n{after}", "utf-8")
