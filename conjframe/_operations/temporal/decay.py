"""Exponential decay of sufficient statistics, for `decay` and `update`."""

from typing import Any

import numpy as np

from conjframe._core.arguments import is_number
from conjframe._ir.nodes import to_node
from conjframe._operations.plans import build_posterior_transform
from conjframe._operations.sources import FieldSource, get_stored_sources
from conjframe._plan.backend import Backend
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values, read_fields, write_fields
from conjframe._plan.inputs import create_time_input
from conjframe._plan.time_expressions import TimeExpressions, read_time_expressions
from conjframe._plan.times import DurationLike, TimeInterval, validate_time
from conjframe._plan.transform import Outputs, Transform
from conjframe._schema.names import AS_OF, HALF_LIFE, TIME_LAST
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError

NO_TIME_MESSAGE = "Exponential decay needs the time of the data: pass time= to the model call."
# Smaller values are flushed to zero, since PostgreSQL raises when a product underflows.
_MIN_FACTOR, _MIN_STATISTIC = 1e-100, 1e-150


def find_reference_times(times: TimeExpressions, prefix: str = "") -> tuple[Any, Any]:
    """Return the time from which each row decays, and the latest of those times.

    That is the row's stored reference time, or else the last time in its table.
    """
    as_of, last = times[prefix + AS_OF], times[prefix + TIME_LAST]
    return as_of.fill_null(times.find_max(last)), times.find_max(as_of.fill_null(last))


def resolve_half_life(times: TimeExpressions, half_life: TimeInterval | None, stored: Any) -> Any:
    """Return the argument `half_life` as a node, or else the only value of the node `stored`."""
    if half_life:
        return to_node(half_life.get_length(times.dtype))
    length = times.find_min(stored)
    message = f"Pass half_life=: the table does not store exactly one value of {HALF_LIFE}."
    times.reject_rows(~(length == times.find_max(stored)), lambda: message)
    return length


def decay_statistics(
    batch: Batch, schema: PosteriorSchema, times: TimeExpressions, start: Any, end: Any, length: Any
) -> tuple[Values, Outputs]:
    """Return the statistics decayed from `start` to `end` with the half-life `length`.

    Also return the columns that record `end` and `length`.
    """
    times.reject_rows(np.isnan(start), lambda: NO_TIME_MESSAGE)
    factor = batch.flush_to_zero(np.exp2(-times.count_intervals(start, end, length)), _MIN_FACTOR)
    stored = read_fields(schema.statistic_fields, batch, "obs_")
    decayed = {
        name: values if values is stored[name] else batch.flush_to_zero(values, _MIN_STATISTIC)
        for name, values in schema.apply_weight(stored, factor).items()
    }
    columns = {AS_OF: times.to_column(end), HALF_LIFE: times.to_array(length)}
    return decayed, {schema.prefix + name: values for name, values in columns.items()}


def apply_decay[F](
    table: Backend[F], schema: PosteriorSchema, factor: Any, half_life: DurationLike | None, to: Any
) -> F:
    schema.validate_decay_support("decay")
    interval = TimeInterval.from_argument("half_life", half_life)
    sources = get_stored_sources(schema)
    if (factor is None) == (to is None) or (factor is not None and interval):
        raise ArgumentError("decay takes a factor that multiplies the statistics, or a time to=.")
    if to is None:
        if not (is_number(factor) and 0 <= factor <= 1):
            raise ArgumentError(f"factor must be a number from 0 to 1, not {factor!r}.")
        stored = sources.statistics

        def read_scaled(batch: Batch) -> Values:
            return schema.apply_weight(stored.read_values(batch), batch.broadcast_constant(factor))

        sources = sources._replace(statistics=FieldSource(stored.inputs, read_scaled))
    elif not schema.has_time_range:
        raise ArgumentError(f"{NO_TIME_MESSAGE} Without times, give a factor: decay(0.9).")
    elif not (interval or schema.is_decayed):
        raise ArgumentError("This table has no half-life yet, so decay needs half_life=.")
    else:
        table = table.wrap_frame(table.apply_transform(_build_time_decay(schema, interval, to)))
    return table.apply_transform(build_posterior_transform(schema, sources, decays=True))


def _build_time_decay(
    schema: PosteriorSchema, half_life: TimeInterval | None, to: Any
) -> Transform:
    def compute_statistics(batch: Batch) -> Outputs:
        validate_time(batch, "to")
        times = read_time_expressions(batch, ("to", TIME_LAST, AS_OF))
        (start, latest), end = find_reference_times(times), times.find_max(times["to"])
        times.reject_rows(latest > end, lambda: f"to={end} is before the table's time, {latest}.")
        length = resolve_half_life(times, half_life, times.read_number(HALF_LIFE))
        decayed, columns = decay_statistics(batch, schema, times, start, end, length)
        return {**write_fields(schema.statistic_fields, decayed, f"{schema.prefix}obs_"), **columns}

    inputs = schema.get_inputs("obs_", schema.statistic_fields) | schema.get_time_inputs()
    inputs["to"] = create_time_input("to", to)
    return Transform(inputs, compute_statistics, requires_all_rows=True, is_traceable=True)
