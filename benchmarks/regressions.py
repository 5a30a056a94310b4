"""This checkout beside an earlier commit: python -m benchmarks.regressions COMMIT [WORK ...].

The two take turns at the benchmark's own work, so that the machine's drift affects them alike. It
exits with 1 if any of it has become more than 10% slower. A work such as check-sleepstudy times
`check()` of that model.
"""

import compileall
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks import tables
from benchmarks.run import SUMMARY, job, python

ROUNDS = 2  # of which the better counts
ALLOWED = 1.1
REFITS = (
    "diabetes",
    "breast_cancer",
    "linear-10000-50",
    "logistic-10000-30",
    "linear-1000000-50",
    "logistic-1000000-30",
    "logistic-1000000-30-rare",
    "sparse",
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


def _refit(work: str, cwd: str | None) -> float:
    return job("warm", "ours", work, cwd=cwd)["seconds"]


def _grouped(work: str, cwd: str | None) -> float:
    return json.loads(python("-m", "benchmarks.grouped", "ours", work, cwd=cwd)[0])["seconds"]


def _check(work: str, cwd: str | None) -> float:
    return json.loads(python("-m", "benchmarks.checking", work, cwd=cwd)[0])["seconds"]


def _script(sampler: str, cwd: str | None) -> float:
    return min(python("-c", SUMMARY.format(sampler), cwd=cwd)[1] for _ in range(2))


def _parquet(path: Path, cwd: str | None) -> float:
    if not path.exists():
        tables.write_parquet(path, 5_000_000, 20)
    return job("parquet", str(path), cwd=cwd)["seconds"]


def main(commit: str, *names: str) -> int:
    with checkout(commit) as folder:
        works: dict[str, Callable[[str | None], float]] = {w: partial(_refit, w) for w in REFITS}
        works |= {f"new-process-{name}": partial(_script, name) for name in ("nuts", "exact")}
        works |= {w: partial(_grouped, w) for w in ("sleepstudy", "InstEval", "VerbAgg", "slopes")}
        works["parquet"] = partial(_parquet, Path(folder, "rows.parquet"))
        works |= {w: partial(_check, w[6:]) for w in names if w.startswith("check-")}
        print(f"| Work | {commit} | Now | Ratio of times |\n|---|--:|--:|--:|")
        worst = 0.0
        for name in names or works:
            rounds = [(works[name](folder), works[name](None)) for _ in range(ROUNDS)]
            then, now = map(min, zip(*rounds, strict=True))
            print(f"| {name} | {then:.2f} s | {now:.2f} s | {now / then:.2f} |", flush=True)
            worst = max(worst, now / then)
    return int(worst > ALLOWED)


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
