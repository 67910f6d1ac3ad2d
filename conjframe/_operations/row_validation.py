"""The policy for missing and invalid rows in a model call."""

import operator
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np

from conjframe._core.arrays import Mask
from conjframe._core.domains import NON_NEGATIVE
from conjframe._models.base import Constraint, Input, Model
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values

WEIGHT = Input(NON_NEGATIVE)

_SKIP_HINT = 'Correct those rows, or pass invalid="skip" to treat them as missing.'
_FILL_NULL_HINT = (
    "If null means zero, as after a left join, use fill_null(0) (fillna(0) in pandas). "
    'If it means unknown, drop those rows or pass invalid="skip".'
)


def find_unusable_rows(
    model: Model[Any], inputs: Mapping[str, Input], row: Values, batch: Batch, *, skip: bool
) -> Mask | None:
    """Return the rows that contribute no statistics, or None. Invalid rows raise unless `skip`."""
    unverified = {}
    for name, spec in inputs.items():
        batch.validate_constant(name, spec.domain)
        if name in batch.columns and not spec.domain.contains_all(row[name]):
            unverified[name] = spec
    unusable = [np.isnan(row[name]) for name, spec in unverified.items() if not spec.nullable]
    for constraint, hint in _iter_constraints(model, unverified, row, batch):
        if not skip:
            constraint.validate_batch(batch, hint)
        elif constraint.violation_mask.any():
            unusable.append(constraint.violation_mask)
    if "weight" in row and (has_zero_weight := row["weight"] == 0).any():
        unusable.append(has_zero_weight)
    return reduce(operator.or_, unusable) if unusable else None


def _iter_constraints(
    model: Model[Any], inputs: Mapping[str, Input], row: Values, batch: Batch
) -> Iterator[tuple[Constraint, str]]:
    for name, spec in inputs.items():
        outside = spec.domain.is_outside(row[name])
        yield Constraint(outside, f"must be {spec.domain.description}", (name,)), _SKIP_HINT
        for other in filter(batch.columns.__contains__, spec.required_if_positive):
            ambiguous = np.isnan(row[name]) & (row[other] > 0) & (row.get("weight", 1.0) > 0)
            description = f"must not be null beside positive {other}"
            yield Constraint(ambiguous, description, (name, other)), _FILL_NULL_HINT
    for constraint in model.iter_constraints(row):
        yield constraint, _SKIP_HINT
