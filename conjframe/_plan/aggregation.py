"""The plan nodes that combine rows: `Aggregation`, `Window` and `Upsert`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from conjframe._ir.nodes import ExpressionNode, Nodes
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values
from conjframe._plan.inputs import create_column_inputs
from conjframe._plan.transform import TEMPORARY_PREFIX, Invalidation, Transform
from conjframe._runtime.group_index import SortedGroups

#: The column that `Backend.concat_rows` adds: 1 in the appended rows, and 0 in the others.
IS_APPENDED = f"{TEMPORARY_PREFIX}is appended"
#: A constant output of an upsert's `prepare`: if it is 1, the appended rows are discarded.
DISCARD_APPENDED = f"{TEMPORARY_PREFIX}discard appended"


@dataclass(frozen=True)
class Aggregation:
    """A transform of the rows, aggregates of its outputs, and a transform of the aggregates."""

    prepare: Transform
    build_aggregates: Callable[[Nodes], Nodes]
    #: Its inputs omit the aggregates, which `build_finalize` adds.
    finalize: Transform
    #: Whether Polars should trace `prepare`. Even an empty Python UDF costs 40% in a group_by.
    prefers_expressions: bool = False

    def trace_aggregates(self, names: Iterable[str]) -> Nodes:
        """Return the aggregates in terms of the columns `names`, the outputs of `prepare`."""
        return self.build_aggregates({name: ExpressionNode("column", value=name) for name in names})

    def build_finalize(self, aggregates: Iterable[str]) -> Transform:
        return self.finalize.add_inputs(create_column_inputs(aggregates))

    def add_aggregates(self, build: Callable[[Nodes], Nodes]) -> Aggregation:
        return replace(self, build_aggregates=lambda x: {**self.build_aggregates(x), **build(x)})


class Window(NamedTuple):
    """An aggregation whose results are broadcast to the rows of each group."""

    aggregation: Aggregation
    #: From `Backend.resolve_keys`.
    keys: Mapping[Any, Any]
    invalidates: Invalidation


class Upsert(NamedTuple):
    """An aggregation of concatenated tables that keeps the other columns of each key's first row.

    A row that is not appended comes before those that are.
    """

    aggregation: Aggregation
    keys: Sequence[str]
    invalidates: Invalidation
    #: Computes the aggregates `pairwise_names` from the prepared rows, for a backend that has
    #: sorted them. It applies the merge formula only to the keys that have appended rows.
    merge_pairwise: Callable[[Batch, SortedGroups], Values]
    pairwise_names: Sequence[str]
