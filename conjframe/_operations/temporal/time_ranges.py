"""The overlap check on time ranges, which keeps `update` from counting a batch twice."""

from functools import partial
from typing import Any, Literal

import numpy as np

from conjframe._ir.nodes import FALSE, NULL
from conjframe._plan.aggregation import IS_APPENDED
from conjframe._plan.time_expressions import TimeExpressions
from conjframe._plan.transform import TEMPORARY_PREFIX
from conjframe._schema.names import TIME_FIRST, TIME_LAST

type Overlap = Literal["raise", "skip", "add"]

#: The prefix of the batch's time columns, once its rows are appended to the state.
BATCH_PREFIX = f"{TEMPORARY_PREFIX}batch "
_NO_RANGE_MESSAGE = (
    "The {} records no time range, so it may overlap the other. Pass time= to its model call, or "
    'overlap="add" to merge anyway.'
)


def validate_overlap(times: TimeExpressions, overlap: Overlap) -> Any:
    """Reject a batch that overlaps the state, and return a node for whether it is a retry."""
    first, start = (times.find_min(times[prefix + TIME_FIRST]) for prefix in ("", BATCH_PREFIX))
    last, end = (times.find_max(times[prefix + TIME_LAST]) for prefix in ("", BATCH_PREFIX))
    if overlap == "add" or last is end is NULL:
        return FALSE
    is_appended = times.read_number(IS_APPENDED)
    has_both = (times.find_min(is_appended) < 1) & (times.find_max(is_appended) > 0)
    for table, time, other in ("state", last, end), ("batch", end, last):
        is_unknown = has_both & np.isnan(time) & ~np.isnan(other)
        times.reject_rows(is_unknown, partial(_NO_RANGE_MESSAGE.format, table))

    def format_overlap(hint: str) -> str:
        return (
            f"The batch covers {start} to {end}, which overlaps the {first} to {last} that the "
            f'state has counted. {hint}If it is late data, not yet counted, pass overlap="add".'
        )

    is_retry = (start >= first) & (end == last)
    if overlap == "raise":
        hint = 'If it is a retry, overlap="skip" skips it. '
        times.reject_rows(is_retry, lambda: format_overlap(hint))
    times.reject_rows((start <= last) & (end >= first) & ~is_retry, lambda: format_overlap(""))
    return is_retry
