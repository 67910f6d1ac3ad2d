"""Shared arguments and plan of the operations that compare the rows of a group."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from conjframe._core.arguments import parse_probabilities, validate_choice
from conjframe._distributions.base import Distribution, Quantity, Univariate
from conjframe._distributions.summaries import format_percent
from conjframe._operations.base import Operation, Summaries
from conjframe._operations.summary import Levels, build_operation
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values
from conjframe._plan.inputs import Inputs
from conjframe._plan.transform import Transform
from conjframe._runtime.group_index import SortedGroups
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError

type Best = Literal["highest", "lowest"]

MAX_LEVEL = 0.9999


def get_sign(best: Best) -> int:
    validate_choice("best", best, ("highest", "lowest"))
    return 1 if best == "highest" else -1


def get_bound_probabilities(level: Levels) -> dict[str, float]:
    """Return the cumulative probability of each interval bound, by its name."""
    if (highest := max(levels := parse_probabilities("level", level), default=0)) > MAX_LEVEL:
        raise ArgumentError(
            f"level={highest} exceeds the accuracy of this operation. Use at most {MAX_LEVEL}."
        )
    sides = ("lower", -1), ("upper", 1)
    return {f"{k}_{format_percent(p)}": (1 + sign * p) / 2 for p in levels for k, sign in sides}


def validate_group_sizes(operation: str, groups: SortedGroups, limit: int) -> None:
    if (size := groups.sizes.max(initial=0)) > limit:
        raise ArgumentError(
            f"{operation} takes at most {limit:,} rows in a group, but one has {size:,}. "
            "Split the table with within=, or filter it first."
        )


class GroupSpec(NamedTuple):
    """The arguments `within=`, `of=` or `values=`, and `suffix=`."""

    within: Inputs
    quantity: Quantity
    suffix: str | None

    def build_operation(
        self,
        name: str,
        measures: str,
        inputs: Inputs,
        compute: Callable[[Batch, Univariate], Values],
    ) -> Operation:
        """`measures` is a regular expression for every measure that `compute` can return."""

        def summarize_rows(_: PosteriorSchema, batch: Batch, posterior: Distribution) -> Summaries:
            return {k: compute(batch, v) for k, v in posterior.get_marginals(self.quantity).items()}

        def build_transform(schema: PosteriorSchema) -> Transform:
            schema.model.validate_operation(name)
            pattern = re.compile(f"{re.escape(schema.prefix)}post_(?:{measures})(__.+)?", re.DOTALL)

            def get_label(column: str) -> str | None:
                return match[1] or "" if (match := pattern.fullmatch(column)) else None

            def is_stale(column: str, written: Sequence[str]) -> bool:
                # The columns of an earlier call may refer to other groups, or another control.
                return get_label(column) in set(map(get_label, written))

            transform = replace(operation(schema), invalidates=is_stale)
            return replace(transform, requires_all_rows=True, partition_by=list(self.within))

        operation = build_operation(summarize_rows, self.suffix, {**inputs, **self.within})
        return build_transform
