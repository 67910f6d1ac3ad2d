"""`rank` and `q_value`: posterior ranks, and control of the false discovery rate."""

from collections.abc import Callable, Mapping
from operator import methodcaller

import numpy as np

from conjframe._core.arguments import Data, is_integer, to_list
from conjframe._core.arrays import Array, Indices, UInt64Array
from conjframe._core.domains import ANY
from conjframe._distributions.base import Univariate
from conjframe._distributions.comparison.ranks import LargeRanking, SmallRanking
from conjframe._distributions.rows import take_rows
from conjframe._operations.base import Operation
from conjframe._operations.decisions import base
from conjframe._operations.summary import Levels
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values
from conjframe._plan.inputs import InputSpec
from conjframe._plan.transform import ROWS_PER_BLOCK
from conjframe._runtime.blocks import compute_in_blocks, map_blocks
from conjframe._runtime.group_index import SortedGroups
from conjframe.exceptions import ArgumentError

#: Groups up to this size get the exact distribution of ranks, whose cost is quadratic in the size.
MAX_EXACT_GROUP_SIZE = 64
MAX_RANKED_ROWS = 2_000_000

_MEASURES = r"rank_mean|rank_(?:lower|upper)_[\dp]+|prob_top_\d+"


def build_rank(spec: base.GroupSpec, top: object, level: Levels, best: base.Best) -> Operation:
    sign, measures = base.get_sign(best), {"rank_mean": methodcaller("compute_mean")}
    for name, probability in base.get_bound_probabilities(level).items():
        measures[f"rank_{name}"] = methodcaller("compute_quantile", probability)
    for count in map(parse_top, [] if top is None else to_list(top)):
        measures[f"prob_top_{count}"] = methodcaller("compute_prob_top", count)

    def rank_rows(batch: Batch, posterior: Univariate) -> Values:
        reward, hashes = np.ones(batch.row_count), batch.hash_keys(spec.within)
        return compute_ranks("rank", posterior, reward, hashes, sign, measures)

    return spec.build_operation("rank", _MEASURES, {}, rank_rows)


def parse_top(top: int) -> int:
    if not (is_integer(top) and top >= 1):
        raise ArgumentError(f"top must be a whole number of rows, 1 or more, not {top!r}.")
    return int(top)


def compute_ranks(
    operation: str,
    posterior: Univariate,
    reward: Array,
    hashes: UInt64Array,
    sign: int,
    measures: Mapping[str, Callable[[SmallRanking | LargeRanking], Array]],
) -> Values:
    """Return `measures` of each row's rank among the proper rows with the same key hash."""
    (proper,) = posterior.is_proper().nonzero()
    groups = SortedGroups.from_hashes(hashes[proper])
    base.validate_group_sizes(operation, groups, MAX_RANKED_ROWS)
    results = {name: np.full(hashes.size, np.nan) for name in measures}

    def rank_block(block: Indices) -> None:
        rows = proper[block]
        subset = take_rows(posterior, rows.ravel())
        weights = reward[rows] / reward[rows].max(axis=0)
        ranking: SmallRanking | LargeRanking
        if len(rows) <= MAX_EXACT_GROUP_SIZE:
            positions = np.arange(rows.size).reshape(rows.shape)
            ranking = SmallRanking(subset, weights.ravel(), positions, sign)
        elif not (ranking := LargeRanking(subset, weights.ravel(), sign)).is_resolved:
            return
        for name, measure in measures.items():
            results[name][rows.ravel()] = measure(ranking)

    # Each large group is a block of its own.
    costs = np.where(groups.sizes > MAX_EXACT_GROUP_SIZE, ROWS_PER_BLOCK, groups.sizes + 16.0)
    map_blocks(rank_block, groups.iter_blocks(ROWS_PER_BLOCK, costs), operation)
    return results


def build_q_value(spec: base.GroupSpec, above: Data | None, below: Data | None) -> Operation:
    if (above is None) == (below is None):
        raise ArgumentError("q_value needs one threshold: above= or below=.")
    name, threshold = ("above", above) if below is None else ("below", below)

    def compute_q_values(batch: Batch, posterior: Univariate) -> Values:
        batch.validate_constant(name, ANY)
        x, q_values = batch.read_numbers(name), np.empty(batch.row_count)

        def compute_error_probabilities(rows: slice) -> Values:
            return {"": posterior[rows].compute_tail(x[rows], upper=below is not None)}

        size = ROWS_PER_BLOCK // 2
        errors = compute_in_blocks(compute_error_probabilities, len(x), size, "q_value")[""]
        groups = SortedGroups.from_hashes(batch.hash_keys(spec.within))
        for block in groups.iter_blocks(ROWS_PER_BLOCK):
            rows = np.take_along_axis(block, errors[block].argsort(axis=0), axis=0)
            q_values[rows] = _compute_cumulative_means(errors[rows])
        return {"q_value": q_values}

    inputs = {name: InputSpec(threshold, name)}
    return spec.build_operation("q_value", "q_value", inputs, compute_q_values)


def _compute_cumulative_means(ascending: Array) -> Array:
    """Tied values are selected together, so each gets the mean at the last of them."""
    means = ascending.cumsum(axis=0) / np.arange(1, len(ascending) + 1)[:, None]
    means[:-1][ascending[:-1] == ascending[1:]] = np.nan
    return np.fmin.accumulate(means[::-1], axis=0)[::-1]
