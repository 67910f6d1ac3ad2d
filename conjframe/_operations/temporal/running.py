"""Window posteriors: `running`, and `pool` without the current row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import Any, Self

import numpy as np
import polars as pl

from conjframe._models.base import EmpiricalPrior
from conjframe._operations.merge_rules import REFERENCE_TIME_HINT, PriorPolicy
from conjframe._operations.plans import CONSTANTS_HINT, format_mismatch
from conjframe._operations.temporal.scan import StatisticsMerger
from conjframe._operations.temporal.windows import WindowAggregator, map_sorted, merge_other_rows
from conjframe._plan.backend import Backend
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values, is_present, write_fields
from conjframe._plan.inputs import Inputs, InputSpec
from conjframe._plan.times import (
    DurationLike,
    TimeInterval,
    read_stored_times,
    to_ticks,
    validate_time,
)
from conjframe._plan.transform import Outputs, Transform
from conjframe._runtime.group_index import SortedGroups
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError, DataError, InputTypeError


@dataclass(frozen=True)
class WindowSpec:
    """A row's window: the rows of its group up to its time, or without a time all the others."""

    keys: Inputs
    order_by: Any = None
    include_current: bool = False
    half_life: TimeInterval | None = None
    window: TimeInterval | None = None

    @classmethod
    def from_arguments(
        cls,
        table: Backend[Any],
        over: object,
        order_by: Any = None,
        include_current: bool = False,
        half_life: DurationLike | None = None,
        window: DurationLike | None = None,
    ) -> Self:
        if not isinstance(include_current, bool | np.bool_):
            raise InputTypeError(f"include_current must be True or False, not {include_current!r}.")
        if half_life is not None and window is not None:
            raise ArgumentError("Give half_life= or window=, not both.")
        if order_by is None and (half_life is not None or window is not None):
            raise ArgumentError("half_life= and window= need order_by=, the column of times.")
        intervals = {"half_life": half_life, "window": window}.items()
        keys = table.resolve_key_inputs("over", over)
        return cls(
            keys, order_by, bool(include_current), *starmap(TimeInterval.from_argument, intervals)
        )

    def build_transform(
        self,
        schema: PosteriorSchema,
        policy: PriorPolicy,
        finalize: Callable[[Batch, Values], Outputs],
    ) -> Transform:
        """Return a transform that passes `finalize` the statistics of each row's window."""
        sources, merger = policy.sources, StatisticsMerger(schema.statistics)
        if self.half_life:
            schema.validate_decay_support("half_life")

        def compute_windows(batch: Batch) -> Outputs:
            times, keys = self._read_times(batch), [batch.columns[name] for name in self.keys]
            groups = SortedGroups.from_keys(keys, batch.row_count, times)
            _validate_equal(sources.constants.read_values(batch), "obs_", groups, CONSTANTS_HINT)
            for name, series in read_stored_times(batch, [names.AS_OF]).items():
                as_of = series.to_physical().cast(pl.Float64).to_numpy()
                _validate_equal({name: as_of}, schema.prefix, groups, REFERENCE_TIME_HINT)
            if hint := policy.mismatch_hint:
                _validate_equal(sources.prior.read_values(batch), "prior_", groups, hint)
            statistics = schema.fill_missing(sources.statistics.read_values(batch))
            merge_window = partial(self._merge_window, merger, batch, times)
            return finalize(batch, map_sorted(merge_window, groups, statistics))

        times = {} if self.order_by is None else {"order_by": InputSpec(self.order_by, "order_by")}
        inputs = {**sources.inputs, **self.keys, **times}
        return Transform(inputs, compute_windows, policy.is_invalidated, True, list(self.keys))

    def _read_times(self, batch: Batch) -> Any:
        if self.order_by is None:
            return None
        validate_time(batch, "order_by")
        if interval := self.half_life or self.window:
            interval.get_length(batch.columns["order_by"].dtype)
        return to_ticks(batch.columns["order_by"])

    def _merge_window(
        self, merger: StatisticsMerger, batch: Batch, times: Any, groups: SortedGroups, rows: Values
    ) -> Values:
        if times is None:
            return merge_other_rows(merger, rows, groups)
        aggregator = WindowAggregator(
            merger, groups, times.take(groups.order), self.include_current
        )
        dtype = batch.columns["order_by"].dtype
        if self.half_life:
            return aggregator.merge_decayed(rows, self.half_life.to_ticks(dtype))
        if self.window:
            return aggregator.merge_rolling(rows, self.window.to_ticks(dtype))
        return aggregator.merge_expanding(rows)


def _validate_equal(values: Values, kind: str, groups: SortedGroups, hint: str) -> None:
    """Raise if the non-null `values` differ within a group."""
    for name, array in values.items():
        if (array == array[..., :1]).all():
            continue
        ordered = array.take(groups.order, axis=-1)
        present = is_present({name: ordered})
        ordered, indices = ordered[..., present], groups.sorted_indices[present]
        differ = (ordered[..., 1:] != ordered[..., :-1]) & (indices[1:] == indices[:-1])
        if differ.any():
            pair = ordered[..., :-1][differ][0], ordered[..., 1:][differ][0]
            raise DataError(format_mismatch(kind + name, min(pair), max(pair), hint))


def compute_window_posteriors[F](
    table: Backend[F], schema: PosteriorSchema, spec: WindowSpec, prior: object
) -> F:
    if isinstance(prior, EmpiricalPrior):
        problem = "count overlapping statistics more than once. Use fit_prior on the groups' totals"
        if not spec.include_current:
            problem = "leak each row's own outcome. Use fit_prior on earlier history"
        raise ArgumentError(
            f"With include_current={spec.include_current}, a prior fitted on these rows would "
            f"{problem}, and pass its table as prior=."
        )
    policy = PriorPolicy(schema, prior, shared=True, leave_out=not spec.include_current)

    def write_statistics(batch: Batch, statistics: Values) -> Outputs:
        columns = write_fields(schema.statistic_fields, statistics, f"{schema.prefix}obs_")
        return {**columns, schema.prefix + names.SHARED: np.ones(batch.row_count, bool)}

    merged = table.apply_transform(spec.build_transform(schema, policy, write_statistics))
    return policy.recompute_posterior(table, merged, decays=bool(spec.half_life))
