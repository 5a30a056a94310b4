"""This checkout beside an earlier commit: python -m benchmarks.regressions COMMIT [WORK ...].

The two take turns at the benchmark's own work, so that the machine's drift affects them alike. A
work is any that `jobs` or `grouped` knows; one such as check-sleepstudy times `check()` of that
model. It exits with 1 if any has become more than a third slower, for each effective draw where it
samples.
"""

import compileall
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import grouped, tables
from benchmarks.jobs import Result
from benchmarks.run import SUMMARY, job, python

ALLOWED = 4 / 3
USUAL = (
    "diabetes",
    "new-process-nuts",
    "new-process-exact",
    "linear-10000-50",
    "logistic-10000-30",
    "linear-1000000-50",
    "logistic-1000000-30",
    "parquet",
    "sleepstudy",
    "InstEval",
    "VerbAgg",
    "slopes",
)


@contextmanager
def checkout(commit: str) -> Iterator[str]:
    """A folder in which the jobs run the package as it was at a commit."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "bayes_linear", "data"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        Path(folder, "benchmarks").symlink_to(Path(__file__).parent)
        for package in (Path(folder, "bayes_linear"), "bayes_linear"):
            compileall.compile_dir(package, quiet=1)
        yield folder


def measure(work: str, cwd: str | None, rows: Path) -> Result:
    """Of the package in `cwd`, or of this checkout. A Parquet file is written at `rows`."""
    if work.startswith("new-process-"):
        script = SUMMARY.format(work.removeprefix("new-process-"))
        return {"seconds": min(python("-c", script, cwd=cwd)[1] for _ in range(4))}
    if work.startswith("check-"):
        return json.loads(python("-m", "benchmarks.checking", work[6:], cwd=cwd)[0])
    if work.partition("-")[0] in grouped.WORK:
        return json.loads(python("-m", "benchmarks.grouped", "ours", work, cwd=cwd)[0])
    if work == "words":
        return job("words", "posterior", cwd=cwd)
    if work == "parquet":
        if not rows.exists():
            tables.write_parquet(rows, 5_000_000, 20)
        return job("parquet", str(rows), cwd=cwd)
    return job("warm", "ours", work, cwd=cwd)


def _cell(result: Result) -> str:
    return f"{result['seconds']:.3g} s" + (f", ESS {result['ess']:,.0f}" if "ess" in result else "")


def main(commit: str, *works: str) -> int:
    worst = 0.0
    print(f"| Work | {commit} | Now | Ratio of times | For each draw |\n|---|--:|--:|--:|--:|")
    with checkout(commit) as folder:
        for work in works or USUAL:
            then, now = (measure(work, cwd, Path(folder, "rows.parquet")) for cwd in (folder, None))
            ratio = now["seconds"] / then["seconds"]
            by_draw = ratio * then.get("ess", 1) / now.get("ess", 1)
            print(
                f"| {work} | {_cell(then)} | {_cell(now)} | {ratio:.2f} | {by_draw:.2f} |",
                flush=True,
            )
            worst = max(worst, by_draw)
    return int(worst > ALLOWED)


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
