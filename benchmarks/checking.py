"""The time of `check()` on one of the benchmark's models: python -m benchmarks.checking WORK.

As in `jobs`, it prints one JSON object. The process has checked a small fit already, and each
check is of a new fit, so that it includes both modes.
"""

import json
import sys
import time
import warnings
from typing import Any

import bayes_linear as bl
from benchmarks import grouped, jobs


def model_of(work: str) -> Any:
    if work.partition("-")[0] in grouped.WORK:
        family, formula, frame = grouped.load(work)
        return getattr(bl, family)(formula, frame)
    return jobs.model_of(*jobs.load(work), horseshoe=work == "sparse")


def main(work: str) -> jobs.Result:
    model_of("diabetes").sample(seed=1, sampler="exact").check()
    times, ok, start = [], True, time.perf_counter()
    while len(times) < 5 and time.perf_counter() - start < jobs.BUDGET:
        fit = model_of(work).sample(seed=len(times) + 1)
        before = time.perf_counter()
        ok &= fit.check().ok
        times.append(time.perf_counter() - before)
    return {"seconds": min(times), "ok": ok}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(main(*sys.argv[1:])))
