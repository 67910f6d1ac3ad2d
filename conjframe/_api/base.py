"""The base class of a table's `.bayes` namespace."""

from conjframe._api.model_methods import TableModels
from conjframe._backends.dispatch import create_backend, wrap_prior_table
from conjframe._models.base import ModelCall
from conjframe._operations.base import Operation
from conjframe._operations.posterior import compute_posterior
from conjframe._plan.backend import Backend
from conjframe._schema.detection import detect_schema
from conjframe._schema.posterior import PosteriorSchema


class TableNamespace[F](TableModels[F]):
    """The model methods of a table, and the backend dispatch that its operations share."""

    def __init__(self, frame: F) -> None:
        self._frame: F = frame

    def _compute_posterior(self, call: ModelCall) -> F:
        table: Backend[F] = create_backend(self._frame, "This model call")
        return compute_posterior(table, call, wrap_prior_table(call.options.get("prior")))

    def _find_posterior(self, method: str, name: str | None) -> tuple[Backend[F], PosteriorSchema]:
        """Return the backend for the operation `method`, and the posterior called `name`."""
        table = create_backend(self._frame, method)
        return table, detect_schema(table.column_names, name)

    def _apply_operation(self, method: str, operation: Operation, name: str | None) -> F:
        table, schema = self._find_posterior(method, name)
        return table.apply_transform(operation(schema))
