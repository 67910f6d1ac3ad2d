"""`compare`: the probability that each arm is best, and its difference from a control."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from conjframe._core.arguments import Data, Key, is_number
from conjframe._core.arrays import Array, Indices, Mask
from conjframe._core.domains import FINITE, POSITIVE
from conjframe._core.messages import suggest_choices
from conjframe._distributions.base import CountDistribution, Univariate
from conjframe._distributions.comparison.continuous import ArmComparison
from conjframe._distributions.comparison.discrete import CountComparison, compute_support
from conjframe._distributions.rows import take_rows
from conjframe._operations.base import Operation
from conjframe._operations.decisions import base
from conjframe._operations.summary import Levels
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values
from conjframe._plan.inputs import Inputs, create_inputs, create_key_inputs
from conjframe._plan.transform import IS_PARTITION
from conjframe._runtime.blocks import map_blocks
from conjframe._runtime.group_index import SortedGroups
from conjframe._runtime.key_hashing import hash_keys
from conjframe.exceptions import ArgumentError, DataError, InputTypeError

type Comparison = ArmComparison | CountComparison

MAX_ARMS = 100_000
#: For counts: the largest support size of an arm, times the greater of arms^2 and arms^3 / 10.
MAX_TERMS = 5_000_000

_ARMS_PER_BLOCK, _COUNT_VALUES_PER_BLOCK = 6000, 1 << 17
_MEASURES = (
    r"prob_best|expected_loss|prob_beats_control|diff_mean|lift_median"
    r"|(?:diff|lift)_(?:lower|upper)_[\dp]+"
)


def build_compare(
    spec: base.GroupSpec,
    arm: Key,
    control: object,
    best: base.Best,
    margin: Data,
    value: Data,
    level: Levels,
) -> Operation:
    sign, bounds = base.get_sign(best), base.get_bound_probabilities(level)
    if control is None and not (is_number(margin) and margin == 0):
        raise ArgumentError("margin= is the amount by which to beat a control, so give control=.")

    def compare_arms(batch: Batch, posterior: Univariate) -> Values:
        validate_unique_arms(batch, spec.within)
        groups = SortedGroups.from_hashes(batch.hash_keys(spec.within))
        reward = batch.read_in_domain("value", POSITIVE, nullable=True)
        margins = batch.read_in_domain("margin", FINITE, nullable=True)
        measures = ["prob_best", "expected_loss"]
        if control is not None:
            is_control, mean = _find_control_rows(batch, control), posterior.compute_mean() * reward
            # An experiment without its control is incomplete, so it has no best arm either.
            has_control = groups.broadcast_to_rows(groups.find_maxima(is_control.astype(float))) > 0
            reward = np.where(has_control, reward, np.nan)
            measures += ["prob_beats_control", "diff_mean", *(f"diff_{name}" for name in bounds)]
            measures += ["lift_median", *(f"lift_{name}" for name in bounds)]
        results = {measure: np.full(batch.row_count, np.nan) for measure in measures}

        def compare_block(block: Indices, arms: Indices, comparison: Comparison) -> None:
            prob_best, loss = comparison.compute_best_and_loss(arms, sign)
            results["prob_best"][block], results["expected_loss"][block] = prob_best, loss
            if control is None:
                return
            indices, experiments = (~is_control[block]).nonzero()
            controls = arms[is_control[block].argmax(axis=0)[experiments], experiments]
            treatments = arms[indices, experiments]
            pairs, rows = comparison.pair_arms(treatments, controls), block.ravel()[treatments]
            results["prob_beats_control"][rows] = pairs.compute_win_probability(margins[rows], sign)
            results["diff_mean"][rows] = mean[rows] - mean[block.ravel()[controls]]
            results["lift_median"][rows] = pairs.compute_ratio_quantile(0.5) - 1
            for name, probability in bounds.items():
                results[f"diff_{name}"][rows] = pairs.compute_difference_quantile(probability)
                results[f"lift_{name}"][rows] = pairs.compute_ratio_quantile(probability) - 1

        map_comparisons(compare_block, posterior, reward, groups, "compare")
        return results

    inputs = {**create_arm_input(arm), **create_inputs({"value": value, "margin": margin})}
    return spec.build_operation("compare", _MEASURES, inputs, compare_arms)


def map_comparisons(
    function: Callable[[Indices, Indices, Comparison], None],
    posterior: Univariate,
    reward: Array,
    groups: SortedGroups,
    operation: str,
) -> None:
    """Call `function` on blocks of valid experiments: their rows, arm indices and comparison."""
    base.validate_group_sizes(operation, groups, MAX_ARMS)
    costs = np.where(posterior.is_proper() & (reward > 0), 1.0, np.nan)
    if is_count := isinstance(posterior, CountDistribution):
        support_sizes = groups.find_maxima(compute_support(posterior)[1] * costs)
        terms = support_sizes * groups.sizes**2 * np.maximum(groups.sizes / 10, 1)
        if (terms > MAX_TERMS).any():
            index = np.nanargmax(terms)
            raise ArgumentError(
                f"{operation} sums over every value of a count, and {groups.sizes[index]:,} arms "
                f"with up to {support_sizes[index]:,.0f} values each are too many. Compare fewer "
                "arms, or compare their rates with beta_binomial."
            )
        blocks = groups.iter_blocks(_COUNT_VALUES_PER_BLOCK, support_sizes)
    else:
        blocks = groups.iter_blocks(_ARMS_PER_BLOCK, groups.find_maxima(costs))

    def compare_block(block: Indices) -> None:
        rows, arms = block.ravel(), np.arange(block.size).reshape(block.shape)
        comparison_type = CountComparison if is_count else ArmComparison
        function(block, arms, comparison_type(take_rows(posterior, rows), reward[rows]))

    map_blocks(compare_block, blocks, operation)


def create_arm_input(arm: Key) -> Inputs:
    if len(inputs := create_key_inputs("arm", arm)) != 1:
        raise ArgumentError(f"arm must be one column, not {arm!r}.")
    return inputs


def validate_unique_arms(batch: Batch, within: Inputs) -> None:
    arms = SortedGroups.from_hashes(batch.hash_keys([*within, "arm"]))
    if arms.group_count < batch.row_count:
        row = batch.format_row(arms.broadcast_to_rows(arms.sizes) > 1, *within, "arm")
        raise DataError(
            f"An arm may appear only once in a group, but several rows have {row}. Merge them with "
            ".bayes.pool(by=...), or add the columns that distinguish them to within=."
        )


def _find_control_rows(batch: Batch, control: object) -> Mask:
    try:
        hashes = hash_keys([pl.Series(_list_representations(control))])
    except OverflowError, TypeError, ValueError:
        raise InputTypeError(f"control must be one value of the arm, not {control!r}.") from None
    is_control = (batch.hash_keys(["arm"]) == hashes[:, None]).any(axis=0)
    if batch.row_count and IS_PARTITION not in batch and not is_control.any():
        hint = suggest_choices(control, batch.columns["arm"][:10_000].unique(maintain_order=True))
        raise DataError(f"control={control!r} is not among the arms in any experiment. {hint}")
    return np.asarray(is_control)


def _list_representations(control: object) -> list[Any]:
    """pandas intervals and periods arrive as text, in which (0, 1] differs from (0.0, 1.0]."""
    if isinstance(control, pd.Interval) and is_number(control.left):
        left, right = control.left, control.right
        types = [float, int] if left % 1 == right % 1 == 0 else [float]
        intervals = [pd.Interval(cast(left), cast(right), control.closed) for cast in types]
        return [str(interval) for interval in (control, *intervals)]
    return [str(control) if isinstance(control, pd.Interval | pd.Period) else control]
