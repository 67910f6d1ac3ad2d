"""The interface through which operations run plan nodes on any kind of table."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

from conjframe._core.arguments import to_list
from conjframe._core.messages import format_list, suggest_choices
from conjframe._plan.aggregation import Aggregation, Upsert, Window
from conjframe._plan.capabilities import BackendProfile, Capability
from conjframe._plan.inputs import BoundInput, Inputs, InputSpec, PosteriorColumn
from conjframe._plan.transform import TEMPORARY_PREFIX, Invalidation, Transform
from conjframe.exceptions import ArgumentError

#: The input that `Backend.left_join` adds to its transform: the right table's rows with that key.
KEY_COUNT = "key count"


class Backend[F](ABC):
    """A frame of type `F`, for the duration of one operation.

    A resolved column is a `ResolvedColumn` on a local backend, and a `TypedNode` on a SQL backend.
    """

    profile: BackendProfile

    def __init__(self, frame: F, column_names: Sequence[str]) -> None:
        self.frame, self.column_names = frame, column_names
        self._joined_columns: dict[str, Any] = {}

    @property
    def is_local(self) -> bool:
        return Capability.LOCAL in self.profile.capabilities

    def wrap_frame(self, frame: F) -> Self:
        """Return a backend of the same kind for another frame."""
        return type(self)(frame)  # type: ignore[call-arg]

    @abstractmethod
    def _resolve_input(self, spec: InputSpec) -> Any: ...

    @abstractmethod
    def resolve_key(self, spec: InputSpec) -> tuple[Any, Any]:
        """Return a key's output name, and a resolved column that groups and sorts as it does."""

    def bind_input(self, spec: InputSpec) -> Any:
        if isinstance(spec, PosteriorColumn) and spec.value in self._joined_columns:
            return self._joined_columns[spec.value]
        return spec.value if isinstance(spec, BoundInput) else self._resolve_input(spec)

    def bind_inputs(self, inputs: Inputs) -> dict[str, Any]:
        """Resolve the inputs that are not constant."""
        return {name: self.bind_input(s) for name, s in inputs.items() if not s.is_constant}

    def resolve_keys(self, argument: str, keys: object) -> dict[Any, Any]:
        """Resolve keys, by output name. NaN belongs to the null group, as it does in pandas."""
        pairs = [self.resolve_key(InputSpec(key, argument)) for key in to_list(keys)]
        if len(columns := {name: column.replace_nan() for name, column in pairs}) < len(pairs):
            raise ArgumentError(f"{argument}= repeats a key: {format_list(n for n, _ in pairs)}.")
        return columns

    def resolve_key_inputs(self, argument: str, keys: object) -> Inputs:
        """Resolve keys as inputs, for a transform that does its own grouping."""
        columns = self.resolve_keys(argument, [] if keys is None else keys).values()
        return {f"{argument} {i}": BoundInput(column, argument) for i, column in enumerate(columns)}

    def has_column(self, name: str) -> bool:
        return name in self.column_names

    def require_column(self, spec: InputSpec, name: object, available: Sequence[Any]) -> None:
        if name not in available:
            visible = (other for other in available if not str(other).startswith(TEMPORARY_PREFIX))
            hint = suggest_choices(name, visible) + spec.hint
            if isinstance(name, str) and re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?%?", name):
                hint = "For a number, omit the quotes, and write 5% as 0.05."
            raise ArgumentError(f"`{spec}` names no column: {name!r}. {hint}")

    def find_invalidated(self, invalidates: Invalidation, written: Sequence[str]) -> list[str]:
        """Return the columns to drop when the columns `written` are added or replaced."""
        new = set(written)
        dropped = [n for n in self.column_names if n not in new and invalidates(n, written)]
        kept = {name.casefold(): name for name in set(self.column_names) - new - set(dropped)}
        for name in written:
            if existing := kept.get(name.casefold()):
                raise ArgumentError(
                    f"The new column {name!r} would differ from {existing!r} only in case, which "
                    "SQL engines ignore. Rename that column, or choose another name= or suffix=."
                )
        return dropped

    @abstractmethod
    def apply_transform(self, transform: Transform) -> F:
        """Add or replace the columns that `transform` writes."""

    @abstractmethod
    def aggregate_groups(self, aggregation: Aggregation, keys: Mapping[Any, Any]) -> F:
        """Return one row per key. A local result is sorted."""

    @abstractmethod
    def apply_window(self, window: Window) -> F: ...

    @abstractmethod
    def apply_upsert(self, upsert: Upsert) -> F:
        """Return one row per key of a result of `concat_rows`. A local result is sorted."""

    @abstractmethod
    def map_groups(self, transform: Transform, keys: Inputs) -> F:
        """Return only the outputs of `transform`, which reads all rows and writes any number.

        The transform has `keys` among its inputs, and writes them under their input names.
        """

    @abstractmethod
    def concat_rows(self, other: Any, keys: Sequence[str], columns: Mapping[str, str]) -> Self:
        """Append the `keys` and `columns` of the backend `other`, and add `IS_APPENDED`.

        `columns` maps each name in `other` to its name in the result.
        """

    def left_join(self, right: Any, transform: Transform, keys: Sequence[str] | None) -> Self:
        """Make the outputs of `transform` on the backend `right` available as inputs.

        Null keys match. If `keys` is None, every row matches the distinct row of the transform's
        inputs, provided that there is only one. A column that an earlier join added is coalesced.
        """
        result, joined = copy(self), self._joined_columns
        columns = result._join_columns(right, transform, keys).items()
        result._joined_columns = joined | {
            name: joined[name].fill_null(new) if name in joined else new for name, new in columns
        }
        return result

    @abstractmethod
    def _join_columns(self, right: Any, transform: Transform, keys: Sequence[str] | None) -> Any:
        """Add the join to this backend's rows, and return the resolved new columns by name."""
