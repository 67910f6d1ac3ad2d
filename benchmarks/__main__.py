"""Print the timing table. Each argument selects the suites whose names contain it."""

import sys

import numpy as np

from benchmarks import beta_binomial, decisions, engines, fitting, models, pipelines, regression
from benchmarks.timing import time_case

SUITES = [
    suite
    for module in (beta_binomial, models, regression, fitting, decisions, pipelines, engines)
    for suite in module.SUITES
]


def main(name_filters: list[str]) -> None:
    seed = np.random.SeedSequence()
    print(f"Inputs from seed {seed.entropy}\n")
    print("| workload | baseline | conjframe, ms | baseline, ms | ratio | target |")
    print("|---|---|--:|--:|--:|--:|")
    for suite in SUITES:
        if name_filters and not any(text in suite.__name__ for text in name_filters):
            continue
        for case in suite(np.random.default_rng(seed)):
            candidate, baseline = time_case(case)
            ratio = baseline / candidate
            target = "" if case.target is None else f"{case.target:.3g}x"
            target += ", missed" * (ratio < (case.target or 0))
            print(
                f"| {case.workload} | {case.baseline_name} | {candidate * 1e3:,.1f} | "
                f"{baseline * 1e3:,.1f} | {ratio:,.{(ratio < 10) + (ratio < 100)}f}x | {target} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
