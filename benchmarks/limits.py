"""Where each sampler pays, and what a warning costs: python -m benchmarks.limits."""

import time
import timeit
import warnings
from functools import partial

import pandas as pd

import bayes_linear as bl
from bayes_linear.inference.soundness.default_priors import without_decisive_defaults
from benchmarks.tables import table


def timed(family: str, frame: pd.DataFrame, sampler: str) -> tuple[str, bl.Fit]:
    """A table cell with the seconds from frame to draws and the ESS; and the fit."""
    start = time.perf_counter()
    fit = getattr(bl, family)("y ~ .", frame).sample(seed=1, sampler=sampler)
    seconds = time.perf_counter() - start
    return f"{seconds:.2f} s, ESS {fit.diagnostics.table['ess_bulk'].min():,.0f}", fit


def main() -> None:
    warnings.simplefilter("ignore", bl.FitWarning)
    timed("logistic", table("logistic", 500, 3), "nuts")

    print("| Logistic | nuts | hmc | tall | auto takes |\n|---|---|---|---|---|")
    for n, d in [(1000, 30), (4000, 30), (30_000, 30), (5000, 100)]:
        frame = table("logistic", n, d)
        cells = [timed("logistic", frame, name)[0] for name in ("nuts", "hmc", "tall")]
        auto = timed("logistic", frame, "auto")[1].sampler
        print(f"| {n:,} × {d} | {' | '.join(cells)} | {auto} |", flush=True)

    print("\n| Model | The fit | Looking for a default that decides |\n|---|--:|--:|")
    for family, n, d in [("linear", 400, 10), ("linear", 10_000, 50), ("poisson", 10_000, 30)]:
        frame = table(family, n, d)
        problem = getattr(bl, family)("y ~ .", frame)._problem
        whole = min(timeit.repeat(partial(timed, family, frame, "auto"), number=1, repeat=3))
        look = min(timeit.repeat(partial(without_decisive_defaults, problem), number=1, repeat=3))
        print(f"| {family} {n:,} × {d} | {whole:.2f} s | {look / whole:.1%} |")


if __name__ == "__main__":
    main()
