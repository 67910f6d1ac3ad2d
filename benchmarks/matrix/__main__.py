"""Time every model, operation and interface against its baseline, and print a report.

Filters take names or shell patterns. With a filter, the additional targets are measured only if
--targets is given. --targets without a filter measures only those targets.
"""

import argparse
import cProfile
import fnmatch
import pstats
import secrets
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from benchmarks.matrix import results
from benchmarks.matrix.cells import INTERFACES, SIZES, VARIANTS, Cell, iter_cells
from benchmarks.matrix.inputs import ARMS_PER_SET
from benchmarks.matrix.models import MODELS
from benchmarks.matrix.operations import OPERATIONS
from benchmarks.matrix.report import format_report
from benchmarks.matrix.targets import TARGETS, measure_targets
from benchmarks.matrix.verify import DEFAULT_GROUP_COUNT, find_mismatches
from benchmarks.timing import measure_min_time

#: Each filter's command-line flag and choices, by `Cell` field.
FILTERS = {
    "model": ("--model", MODELS),
    "operation": ("--verb", OPERATIONS),
    "interface": ("--door", INTERFACES),
    "variant": ("--variant", VARIANTS),
}


def _build_pattern_parser(choices: Iterable[str]) -> Callable[[str], list[str]]:
    def match_names(pattern: str) -> list[str]:
        if matches := fnmatch.filter(choices, pattern):
            return matches
        raise argparse.ArgumentTypeError(f"{pattern!r} matches none of {', '.join(choices)}")

    return match_names


def _parse_size(text: str) -> int:
    size = int(float(text.replace("k", "e3").replace("M", "e6")))
    if size < 5 * ARMS_PER_SET or size % ARMS_PER_SET:
        raise argparse.ArgumentTypeError(
            f"size must be a multiple of {ARMS_PER_SET} and at least {5 * ARMS_PER_SET}, got {size}"
        )
    return size


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.matrix", description=__doc__)
    add_argument = parser.add_argument
    for name, (flag, choices) in FILTERS.items():
        add_argument(
            flag, dest=name, nargs="+", type=_build_pattern_parser(choices), help=", ".join(choices)
        )
    add_argument("--size", nargs="+", type=_parse_size, help="group counts (default: 100 10k 1M)")
    add_argument(
        "--targets", nargs="*", choices=TARGETS, help="additional targets; all if none is named"
    )
    add_argument("--seed", type=int, default=secrets.randbits(32), help="default: random")
    add_argument("--cap", type=float, default=0.25, help="extrapolate above these seconds (0.25)")
    add_argument("--csv", type=Path, help="a file to append to; the report covers all of it")
    add_argument("--worst", type=int, default=30, help="number of slowest cells to list (30)")
    add_mode = parser.add_mutually_exclusive_group().add_argument
    add_mode("--report", nargs="+", type=Path, metavar="CSV", help="only report saved results")
    add_mode("--verify", action="store_true", help="only check that the results match")
    add_mode("--profile", action="store_true", help="only profile conjframe on the first cell")
    return parser


def _verify_cells(selected_cells: list[Cell], seed: int, group_count: int) -> int:
    failure_count = 0
    for cell in selected_cells:
        try:
            mismatches = find_mismatches(cell, seed, group_count)
        except results.RECORDED_ERRORS as error:
            mismatches = [results.format_error(error)]
        if mismatches:
            failure_count += 1
            print(f"{cell}: {'; '.join(mismatches)}", flush=True)
    print(f"{len(selected_cells) - failure_count} of {len(selected_cells)} cells pass")
    return int(failure_count > 0)


def _profile_cell(cell: Cell, group_count: int, seed: int) -> None:
    candidate = cell.build_candidate(group_count, seed)
    print(f"{cell} {group_count}: {measure_min_time(candidate, 1, min_repeats=2) * 1e3:.3g} ms")
    with cProfile.Profile() as profile:
        candidate()
    print("Time spent in other threads appears only as wait time.")
    pstats.Stats(profile).sort_stats("cumulative").print_stats(40)


def _report_progress(rows: Iterable[results.ResultRow]) -> Iterator[results.ResultRow]:
    start, previous_stage = time.perf_counter(), None
    for row in rows:
        if (stage := row.get("model", "additional targets")) != previous_stage:
            print(
                f"{time.perf_counter() - start:4.0f} s  {(previous_stage := stage)}",
                file=sys.stderr,
            )
        yield row


def main(arguments: list[str]) -> int:
    options = (parser := _build_parser()).parse_args(arguments)
    if options.report:
        print(format_report(results.read_results(options.report), options.worst))
        return 0
    patterns = {name: getattr(options, name) for name in FILTERS}
    filters = {
        f"{k}s": dict.fromkeys(chain(*matches)) for k, matches in patterns.items() if matches
    }
    if not (selected_cells := list(iter_cells(**filters))):
        parser.error("no cell matches all the filters")
    print(f"Inputs from seed {options.seed}", file=sys.stderr)
    if options.verify:
        return _verify_cells(
            selected_cells, options.seed, (options.size or [DEFAULT_GROUP_COUNT])[0]
        )
    if options.profile:
        _profile_cell(selected_cells[0], (options.size or SIZES[1:])[0], options.seed)
        return 0
    is_filtered = bool(filters or options.size)
    if options.targets is None:
        targets = [] if is_filtered else list(TARGETS)
    else:
        targets, selected_cells = (
            options.targets or list(TARGETS),
            selected_cells if is_filtered else [],
        )
    path = options.csv or Path(tempfile.mkdtemp(prefix="matrix-"), "results.csv")
    print(f"Results in {path}", file=sys.stderr)
    cell_rows = results.time_cells(selected_cells, options.size or SIZES, options.seed, options.cap)
    results.write_results(
        _report_progress(chain(measure_targets(targets, options.seed), cell_rows)),
        path,
        options.seed,
    )
    print(format_report(results.read_results([path]), options.worst))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
