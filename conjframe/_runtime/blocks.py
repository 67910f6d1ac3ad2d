"""Block-wise evaluation, which bounds the size of temporaries and distributes rows to threads."""

from collections.abc import Callable, Iterable

import numpy as np

from conjframe._core.arrays import Array, Indices
from conjframe._runtime.progress import ProgressTask
from conjframe._runtime.threads import map_parallel


def split_rows(row_count: int, block_size: int) -> list[slice]:
    """Return consecutive slices of at most `block_size` rows, or none if there are no rows."""
    return [slice(i, min(i + block_size, row_count)) for i in range(0, row_count, block_size)]


def map_blocks[B: (slice, Indices), R](
    function: Callable[[B], R], blocks: Iterable[B], operation: str
) -> list[R]:
    """Apply `function` to blocks of rows in parallel, and report the progress of `operation`."""
    jobs = [(b, b.stop - b.start if isinstance(b, slice) else b.size) for b in blocks]
    task = ProgressTask(operation, "rows", sum(row_count for _, row_count in jobs))

    def run_job(job: tuple[B, int]) -> R:
        result = function(job[0])
        task.report_progress(job[1])
        return result

    task.report_progress(0)
    return map_parallel(run_job, jobs)


def compute_in_blocks(
    function: Callable[[slice], dict[str, Array]], row_count: int, block_size: int, operation: str
) -> dict[str, Array]:
    """Concatenate the named arrays that `function` returns for each slice of rows."""
    parts = map_blocks(function, split_rows(row_count, block_size) or [slice(0, 0)], operation)
    return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}


def apply_to_distinct(kernel: Callable[[Array], Array], columns: Array, block_size: int) -> Array:
    """Evaluate `kernel` once per distinct row of `columns`, whose last axis is the row."""
    order = np.lexsort(columns)
    ordered = columns[:, order]
    is_first = np.ones(order.size, bool)
    is_first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    distinct, inverse = ordered[:, is_first], np.empty_like(order)
    inverse[order] = np.cumsum(is_first) - 1
    blocks = split_rows(distinct.shape[1], block_size) or [slice(0, 0)]
    results = map_parallel(lambda rows: kernel(distinct[:, rows]), blocks)
    return np.concatenate(results, axis=-1)[..., inverse]
