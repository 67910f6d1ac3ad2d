"""Row validation under a native aggregation.

A traced row cannot raise without defeating the backend's optimizer. So the index of the violated
check is aggregated with the statistics, and the error is raised for the group.
"""

from collections.abc import Sequence
from functools import partial

from conjframe._core.arrays import Mask
from conjframe._ir.nodes import ExpressionNode
from conjframe._ir.validation import ValidationCheck, select_first_violation
from conjframe._plan.batch import Batch
from conjframe._plan.inputs import Inputs, create_column_inputs
from conjframe._plan.transform import TEMPORARY_PREFIX, Outputs, Transform

VIOLATION_INDEX = f"{TEMPORARY_PREFIX}violation"
_INVALID_ROW = f"{TEMPORARY_PREFIX}invalid row"


def encode_violations(checks: Sequence[ValidationCheck], keys: Inputs) -> dict[str, ExpressionNode]:
    """Return the row-level columns whose group maxima `build_group_validation` reads."""
    columns = {VIOLATION_INDEX: select_first_violation(checks, range(len(checks)))}
    if not keys:
        # No key identifies the invalid row, so the error shows its values.
        rows = (next((p for p in c.message if not isinstance(p, str)), "") for c in checks)
        columns[_INVALID_ROW] = select_first_violation(checks, rows)
    return columns


def build_group_validation(checks: Sequence[ValidationCheck], keys: Inputs) -> Transform:
    """Return a transform, without outputs, that rejects the groups that have an invalid row."""

    def format_message(batch: Batch, check: ValidationCheck, violation: Mask) -> str:
        if keys:
            row = f"an invalid value in the group {batch.format_row(violation, *keys)}"
        else:
            row = f"{batch.get_first_value(_INVALID_ROW, violation)}"
        return "".join(part if isinstance(part, str) else row for part in check.message)

    def validate_groups(batch: Batch) -> Outputs:
        for index, check in enumerate(checks):
            violation = batch.read_numbers(VIOLATION_INDEX) == index
            batch.reject_rows(violation, partial(format_message, batch, check, violation))
        return {}

    inputs = {**keys, **create_column_inputs(encode_violations(checks, keys))}
    return Transform(inputs, validate_groups, is_traceable=True)
