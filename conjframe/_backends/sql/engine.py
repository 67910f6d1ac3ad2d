"""The interface for the engine-specific operations that Narwhals does not provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import narwhals as nw
import polars as pl
import pyarrow as pa

from conjframe._backends.sql.kernel import Kernel
from conjframe._core.dtypes import is_text
from conjframe._plan.capabilities import BackendProfile


class Engine(ABC):
    """A SQL engine. Its methods take and return native frames and expressions."""

    profile: BackendProfile
    #: Native implementations of these node operations:
    #: - "log", "arctan2", "list", "length" and "entry" (with a zero-based index);
    #: - "duration", in seconds, and "date", "datetime" and "instant", in Unix seconds;
    #: - "assert", which is true for a null message and raises any other message as an error.
    functions: ClassVar[Mapping[str, Callable[..., Any]]]
    #: Whether a window over the whole table would move all rows to one machine.
    is_distributed = False
    #: Whether constants are sent to the engine as untyped SQL text.
    writes_sql = False

    def __init__(self, frame: Any) -> None:  # noqa: B027
        """Take `frame`, since an engine's capabilities may depend on its database."""

    def get_schema(self, frame: Any) -> pl.Schema:
        durations = self.find_duration_columns(frame)
        schema = nw.from_native(frame.drop(*durations) if durations else frame).collect_schema()
        dtypes = {name: _to_polars_dtype(dtype) for name, dtype in schema.items()}
        return pl.Schema({name: dtypes.get(name, pl.Duration("us")) for name in frame.columns})

    def find_duration_columns(self, frame: Any) -> list[str]:
        """Return the interval columns that Narwhals does not map to microsecond durations."""
        return []

    def add_optimization_fence(self, frame: Any) -> Any:
        """Return `frame` in a form whose column definitions the optimizer cannot inline."""
        return frame

    @abstractmethod
    def get_column(self, frame: Any, name: str) -> Any:
        """Return the column `name`, without parsing the name as SQL or as a pattern."""

    @abstractmethod
    def select_columns(self, frame: Any, columns: Mapping[str, Any]) -> Any: ...

    @abstractmethod
    def is_expression(self, value: object) -> bool: ...

    @abstractmethod
    def get_expression_name(self, frame: Any, expression: Any) -> str: ...

    @abstractmethod
    def union_by_name(self, upper: Any, lower: Any) -> Any:
        """Concatenate rows by column name, promoting types and filling absent columns with null."""

    @abstractmethod
    def upload_table(self, frame: Any, table: pa.Table) -> Any:
        """Return `table` as a native frame in the same session as `frame`."""

    @abstractmethod
    def fetch_table(self, frame: Any) -> pa.Table: ...

    @abstractmethod
    def apply_kernel(self, frame: Any, kernel: Kernel, keys: Sequence[str] | None) -> Any:
        """Append the outputs of `kernel`. With `keys`, each batch contains whole groups."""


def _to_polars_dtype(dtype: nw.dtypes.DType) -> pl.DataType:
    """Convert `dtype`. Unsupported types such as UUID are used only as keys, and map to String."""
    try:
        target = nw.Schema({"": dtype}).to_polars()[""]
    except NotImplementedError, TypeError, ValueError:
        return pl.String()
    is_unsupported = target.base_type() in (pl.Unknown, pl.Object)
    return pl.String() if is_text(target) or is_unsupported else target
