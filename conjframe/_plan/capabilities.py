"""The capabilities that operations require, and that each backend declares."""

from enum import Enum
from typing import NamedTuple

from conjframe.exceptions import ArgumentError

_NATIVE_HINT = " Most means and sds run there, with level=None."


class Capability(Enum):
    """What a backend may offer besides native expressions, which all backends have."""

    BATCH_UDF = "Python UDFs on batches of rows"
    GROUP_UDF = "Python UDFs on whole groups"
    LOCAL = "the table in memory"


class BackendProfile(NamedTuple):
    name: str
    #: Tables can be combined only within one library. All local tables count as one.
    library: str
    capabilities: frozenset[Capability]
    #: The code that converts `table` to a local table.
    fetch_example: str = ""

    def require_capability(self, capability: Capability, operation: str) -> None:
        if capability not in self.capabilities:
            hint = _NATIVE_HINT if operation in ("summary", "predict") else ""
            raise ArgumentError(
                f"{operation} needs {capability.value}, which {self.name} cannot provide. Reduce "
                f"the table there, with by= or pool, then fetch it: {self.fetch_example}.bayes."
                + hint
            )


UDF_CAPABILITIES = frozenset({Capability.BATCH_UDF, Capability.GROUP_UDF})
