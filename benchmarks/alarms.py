"""How often `check()` fails a sound fit, over the models of `benchmarks.calibration`.

Each fit is at the default settings, to parameters drawn from the priors and data from the model.

    python -m benchmarks.alarms [--replications 10] [--seed 0] [--only PATTERN]
"""

import argparse
import re
import zlib

import numpy as np

from bayes_linear.check.crosscheck import Check, check
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inference.samplers.tall import Unsound
from bayes_linear.runtime.threads import serial_blas
from benchmarks.calibration import CASES, package_sampler, problem_of, simulate

ALLOWED = 0.01


@serial_blas()
def checked(name: str, seed: int) -> Check:
    case, rng = CASES[name], np.random.default_rng([seed, zlib.crc32(name.encode())])
    while True:
        problem = problem_of(case, *simulate(case, rng)[:2])
        try:
            return check(problem, package_sampler(problem, case.sampler, Settings(1000, 4, seed)))
        except Unsound:  # as when a level has hardly any rows
            continue


def main() -> int:
    parser = argparse.ArgumentParser(description="False alarms of the check.")
    parser.add_argument("--replications", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose names match this pattern")
    options, fits, alarms, complete = parser.parse_args(), 0, 0, 0
    for name in (name for name in CASES if re.search(options.only, name)):
        for seed in range(options.seed, options.seed + options.replications):
            found = checked(name, seed)
            fits, alarms, complete = fits + 1, alarms + (not found.ok), complete + found.complete
            if not found.ok:
                others = found.table.query("status != 'passed'")
                print(f"{name}, seed {seed}:\n{others.to_string(header=False)}", flush=True)
    print(f"{alarms} of {fits} fits did not pass. For {complete}, nothing was unavailable.")
    return int(alarms > ALLOWED * fits)


if __name__ == "__main__":
    raise SystemExit(main())
