"""Thompson sampling: each unit draws once from every arm of its segment, and selects the best."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from conjframe._core.arrays import Array, Indices, Mask, UInt64Array
from conjframe._core.dtypes import validate_comparable
from conjframe._distributions.rows import take_rows
from conjframe._distributions.sampling import SamplingSpec
from conjframe._numerics.ragged import expand_ranges
from conjframe._numerics.random.streams import DRAWS_PER_BLOCK, Streams
from conjframe._operations.decisions.candidates import CandidateArms
from conjframe._plan.batch import Batch
from conjframe._plan.transform import Outputs, Transform
from conjframe._runtime.blocks import split_rows
from conjframe._runtime.hashing import mix_bits
from conjframe._runtime.key_hashing import hash_keys
from conjframe._runtime.progress import ProgressTask
from conjframe.exceptions import DataError

# With at most this many segments left, a run for each takes fewer calls than further halving.
_SEGMENT_THRESHOLD = 4


def build_selection_transform(
    candidates: CandidateArms, sampling: SamplingSpec, top: int | None, sign: int, names: list[str]
) -> Transform:
    """Return a transform of the units. `names` are for the arm and, optionally, its propensity."""
    segments, arms, reward = candidates.segments, candidates.arms, candidates.reward
    count = top or 1
    within, stream = candidates.within, f"thompson {candidates.prefix}"
    # For each segment, a row with an improper posterior, or -1.
    improper = np.where(candidates.posterior.is_proper(), -1.0, np.arange(len(arms)))
    improper, columns = segments.find_maxima(improper), [arms]
    if names[1:]:
        columns.append(pl.Series(candidates.compute_propensities(count, sign), nan_to_null=True))
    task, arm_hashes = ProgressTask("thompson", "units"), hash_keys([arms])
    weights = None if sign > 0 and (reward == 1).all() else sign * reward

    def select_rows(units: UInt64Array, segment: Indices) -> Indices:
        """Return candidate rows for `units` of shape (runs, length). A run has one `segment`."""
        rows = segments.order[
            segments.starts[segment, None] + np.arange(segments.sizes[segment[0]])
        ]
        states = mix_bits(units[:, None], arm_hashes[rows, None])
        posterior = take_rows(candidates.posterior, rows.ravel())
        draws = posterior.draw_sample(Streams(states.ravel())).reshape(states.shape)
        draws = draws if weights is None else draws * weights[rows, None]
        indices = _find_top_indices(draws, states, count).swapaxes(1, 2)
        return np.asarray(rows[np.arange(len(rows))[:, None, None], indices])

    def select_arms(batch: Batch) -> Outputs:
        def describe_segment(mask: Mask) -> str:
            return f" where {batch.format_row(mask, *within)}" if within else ""

        for name, dtype in candidates.dtypes.items():
            validate_comparable(within[name].column_name or name, dtype, batch.columns[name].dtype)
        segment, is_missing = candidates.find_segments(batch.hash_keys(within))
        if is_missing.any():
            key = batch.format_row(is_missing, *within) or "any key"
            hint = "List the arms to explore there in arms=, or filter those units out."
            raise DataError(f"There is no posterior for units with {key}. {hint}")
        if (invalid := improper[segment] >= 0).any():
            raise DataError(
                f"The arm {arms[int(improper[segment[invalid][0]])]!r} has too little data for a "
                f"proper posterior{describe_segment(invalid)}, so it cannot be sampled. Exploring "
                "it needs a proper prior: pass prior= to the model call, or use with_prior."
            )
        units = Streams.from_seed(sampling.seed, stream, batch.hash_keys(sampling.keys)).state
        selected, sizes = np.empty((batch.row_count, count), np.intp), segments.sizes[segment]
        if (invalid := sizes < count).any():
            limit = f"{sizes[invalid][0]} arms{describe_segment(invalid)}"
            raise DataError(f"top={top} is more than the {limit}. Lower it.")
        for block in _split_unit_blocks(segment, segments.sizes):
            selected[block] = select_rows(units[block], segment[block[:, 0]])
            task.report_progress(block.size)
        outputs = [column.gather(selected.ravel()) for column in columns]
        outputs = [x.reshape((-1, top)).arr.to_list() for x in outputs] if top else outputs
        return dict(zip(names, outputs, strict=True))

    return Transform({**sampling.keys, **within}, select_arms)


def _split_unit_blocks(segment: Indices, arm_counts: Indices) -> Iterator[Indices]:
    """Yield blocks of units, as runs of equal length that each belong to one segment.

    A sampler then receives an arm's parameters once per run, which amortizes its set-up.
    """
    order = np.argsort(segment, kind="stable")
    unit_counts = np.bincount(segment, minlength=arm_counts.size)
    ends = unit_counts.cumsum()
    for arm_count in np.unique(arm_counts):
        pending = np.where(arm_counts == arm_count, unit_counts, 0)
        max_length = max(1, DRAWS_PER_BLOCK // int(arm_count))
        for length in (max_length >> shift for shift in range(max_length.bit_length())):
            for segments, runs in expand_ranges(np.zeros_like(pending), pending // length):
                starts = ends[segments] - pending[segments] + runs * length
                for block in split_rows(starts.size, max_length // length):
                    yield order[starts[block, None] + np.arange(length)]
            pending %= length
            if np.count_nonzero(pending) <= _SEGMENT_THRESHOLD:
                yield from (
                    order[None, ends[s] - pending[s] : ends[s]] for s in pending.nonzero()[0]
                )
                break


def _find_top_indices(draws: Array, states: UInt64Array, count: int) -> Indices:
    """Return the `count` largest draws along axis 1. Ties are broken at random, by `states`."""
    if count == 1:
        indices: Indices = draws.argmax(axis=1, keepdims=True)
        if np.count_nonzero(draws == draws.max(axis=1, keepdims=True)) == indices.size:
            return indices
    return np.lexsort((mix_bits(states, np.uint64(0)), -draws), axis=1)[:, :count]
