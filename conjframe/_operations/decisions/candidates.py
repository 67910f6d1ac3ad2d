"""The candidate arms of Thompson sampling, including those that have no posterior row."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from operator import methodcaller
from typing import Any

import numpy as np
import polars as pl

from conjframe._core.arguments import Data, Key, to_value_list
from conjframe._core.arrays import Array, Indices, Mask, UInt64Array
from conjframe._core.domains import POSITIVE
from conjframe._distributions.base import CountDistribution, Distribution
from conjframe._distributions.rows import concat_rows, hash_parameters, take_rows
from conjframe._operations.decisions.base import GroupSpec
from conjframe._operations.decisions.compare import (
    create_arm_input,
    map_comparisons,
    validate_unique_arms,
)
from conjframe._operations.decisions.rank import compute_ranks
from conjframe._plan.batch import Batch
from conjframe._plan.inputs import Inputs, InputSpec
from conjframe._runtime.group_index import SortedGroups
from conjframe._runtime.hashing import mix_bits
from conjframe._runtime.key_hashing import hash_keys
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError, DataError

# The hash of the segment for units that match no posterior row.
_UNSEEN_SEGMENT = np.zeros(1, np.uint64)


class CandidateArms:
    """A row for each segment and arm. `listed_arms` lists the arms that every segment offers."""

    def __init__(
        self,
        collect_batch: Callable[[Inputs], Batch],
        schema: PosteriorSchema,
        spec: GroupSpec,
        arm: Key,
        value: Data,
        listed_arms: Iterable[Any] | None,
    ) -> None:
        inputs = {**create_arm_input(arm), **spec.within, "value": InputSpec(value, "value")}
        schema.model.validate_operation("thompson")
        inputs |= schema.get_distribution_inputs("post_") | schema.get_inputs("prior_")
        batch, self.within, self.prefix = collect_batch(inputs), spec.within, schema.prefix
        validate_unique_arms(batch, spec.within)
        self.dtypes = {name: batch.columns[name].dtype for name in spec.within}
        hashes, arms = batch.hash_keys(spec.within), batch.columns["arm"]
        posterior = schema.read_distribution(batch, "post_")
        reward = batch.read_in_domain("value", POSITIVE, nullable=False)
        if listed_arms is not None:
            new_hashes, new_arms = _find_missing_pairs(hashes, arms, _cast_arms(arms, listed_arms))
            posterior = concat_rows(posterior, _repeat_prior(batch, schema, len(new_arms)))
            reward = np.concatenate([reward, _find_rewards(batch, reward, new_arms)])
            hashes, arms = np.concatenate([hashes, new_hashes]), pl.concat([arms, new_arms])
        self.posterior, *others = posterior.mask_improper().get_marginals(spec.quantity).values()
        if others:
            raise ArgumentError(
                "thompson needs one quantity per arm. Select it with of= or values=."
            )
        self.arms, self.reward, self._hashes = arms, reward, hashes
        self.segments = SortedGroups.from_hashes(hashes)
        self._covers_unseen = listed_arms is not None
        self._segment_hashes = hashes[self.segments.first_rows]

    def find_segments(self, hashes: UInt64Array) -> tuple[Indices, Mask]:
        """Return the segment of each key hash, and whether it has none."""
        indices, is_missing = _search_hashes(self._segment_hashes, hashes)
        if self._covers_unseen:
            indices[is_missing] = _search_hashes(self._segment_hashes, _UNSEEN_SEGMENT)[0]
        return indices, is_missing & (not self._covers_unseen)

    def compute_propensities(self, top: int, sign: int) -> Array:
        """Return each row's probability of being among the `top` selected."""
        posterior, reward = self.posterior, self.reward
        if top > 1:
            if isinstance(posterior, CountDistribution) and np.ptp(reward) > 0:
                raise ArgumentError("For counts, propensity= takes top= or value=, but not both.")
            measures = {"": methodcaller("compute_prob_top", top)}
            return compute_ranks("thompson", posterior, reward, self._hashes, sign, measures)[""]
        propensities = np.empty(reward.size)

        def compare_block(block: Indices, arms: Indices, comparison: Any) -> None:
            propensities[block] = comparison.compute_best_and_loss(arms, sign)[0]

        map_comparisons(compare_block, posterior, reward, self.segments, "thompson")
        return propensities


def _search_hashes(ascending: UInt64Array, hashes: UInt64Array) -> tuple[Indices, Mask]:
    """Return the index of each of `hashes` in `ascending`, and whether it is missing."""
    indices = np.searchsorted(ascending[:-1], hashes)
    return indices, ascending[indices] != hashes if ascending.size else np.ones(hashes.size, bool)


def _cast_arms(arms: pl.Series, listed_arms: Iterable[Any]) -> pl.Series:
    values = to_value_list(listed_arms)
    with suppress(TypeError, pl.exceptions.PolarsError):
        distinct = pl.Series(arms.name, values).unique(maintain_order=True)
        if (hash_keys([cast := distinct.cast(arms.dtype)]) == hash_keys([distinct])).all():
            return cast
    raise ArgumentError(f"arms must list values that fit the arm's {arms.dtype}, not {values!r}.")


def _find_missing_pairs(
    hashes: UInt64Array, arms: pl.Series, listed_arms: pl.Series
) -> tuple[UInt64Array, pl.Series]:
    """Return the pairs of a segment hash and a listed arm that have no row."""
    segments = np.union1d(hashes, _UNSEEN_SEGMENT)
    pairs = mix_bits(segments[:, None], hash_keys([listed_arms]))
    segment, arm = np.isin(pairs, mix_bits(hashes, hash_keys([arms])), invert=True).nonzero()
    return segments[segment], listed_arms.gather(arm)


def _repeat_prior(batch: Batch, schema: PosteriorSchema, row_count: int) -> Distribution:
    prior = schema.read_distribution(batch, "prior_")
    if np.unique(hash_parameters(prior)).size != 1:
        raise DataError(
            "arms= explores under the table's prior, but its rows do not have exactly one. Give "
            "each new arm a row without data, such as 0 trials, before the model call."
        )
    return take_rows(prior, np.zeros(row_count, np.intp))


def _find_rewards(batch: Batch, reward: Array, new_arms: pl.Series) -> Array:
    """Return the reward that each of `new_arms` has in the segments that have a row for it."""
    if "value" not in batch.columns:
        return reward[:1].repeat(len(new_arms))
    groups = SortedGroups.from_hashes(hashes := batch.hash_keys(["arm"]))
    indices, is_missing = _search_hashes(hashes[groups.first_rows], hash_keys([new_arms]))
    highest, lowest = groups.find_maxima(reward)[indices], -groups.find_maxima(-reward)[indices]
    if (ambiguous := is_missing | (lowest < highest)).any():
        raise DataError(
            f"The table has no single value= for the arm {new_arms[int(ambiguous.argmax())]!r} of "
            "arms=. Give that arm rows without data, such as 0 trials, that contain its value."
        )
    return highest
