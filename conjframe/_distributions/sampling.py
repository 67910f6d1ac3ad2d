"""Reproducible random sampling per row, controlled by the arguments `n`, `seed` and `key`."""

import secrets

import numpy as np

from conjframe._core.arguments import Keys, is_integer
from conjframe._core.arrays import UInt64Array
from conjframe._distributions.base import Distribution, Quantity
from conjframe._numerics.random.streams import DRAWS_PER_BLOCK, Streams
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values
from conjframe._plan.inputs import Inputs, RowCount, RowIndex, Usage, create_key_inputs
from conjframe._runtime.blocks import split_rows
from conjframe._runtime.progress import ProgressTask
from conjframe.exceptions import ArgumentError, InputTypeError

#: Upper limit on rows * draws * columns, which is 4 GB of Float64.
MAX_DRAWS = 500_000_000


class SamplingSpec:
    """Validated sampling arguments. The seed is fixed here, so a lazy query is repeatable."""

    def __init__(self, n: int | None, seed: int | None, key: Keys | None) -> None:
        if n is not None and not (is_integer(n) and n >= 1):
            raise ArgumentError(f"n must be an integer, 1 or more, or None; not {n!r}.")
        if seed is not None and not is_integer(seed):
            raise InputTypeError(f"seed must be an integer or None, not {seed!r}.")
        self.keys = create_key_inputs("key", key, Usage.DRAW_KEY)
        if key is not None and not self.keys:
            raise ArgumentError(f"key must name one or more columns, not {key!r}.")
        self.n = None if n is None else int(n)
        self.seed = secrets.randbits(63) if seed is None else int(seed)
        self._task = ProgressTask("draw", "draws")
        self._validate_size(row_count=1, column_count=1)

    @property
    def inputs(self) -> Inputs:
        identity = self.keys or {"position": RowIndex()}
        return identity if self.n is None else {**identity, "rows": RowCount()}

    def draw_samples(
        self, batch: Batch, stream: str, distribution: Distribution, of: Quantity
    ) -> Values:
        """Return draws by label. The salt `stream` makes operations and posteriors independent."""
        streams = Streams.from_seed(self.seed, stream, self._compute_row_ids(batch))
        n = self.n or 1
        labels = list(distribution[:0].draw_quantities(streams[:0], of))
        if batch.row_count:
            row_count = batch.columns["rows"][0] if "rows" in batch.columns else 1
            self._validate_size(row_count, len(labels))
        draws = {label: np.empty((batch.row_count, n)) for label in labels}
        for rows in split_rows(batch.row_count, max(1, DRAWS_PER_BLOCK // n)):
            block = distribution[rows].draw_quantities(streams[rows].repeat_rows(n), of)
            for label, values in block.items():
                draws[label][rows] = values.reshape(-1, n)
            self._task.report_progress(n * (rows.stop - rows.start))
        return draws if self.n else {label: values[:, 0] for label, values in draws.items()}

    def _compute_row_ids(self, batch: Batch) -> UInt64Array:
        if self.keys:
            return batch.hash_keys(self.keys)
        if "position" not in batch.columns:
            return np.arange(batch.row_count, dtype=np.uint64)
        positions = batch.columns["position"].to_numpy().astype(np.uint64, copy=False)
        if (positions[1:] <= positions[:-1]).any():
            raise ArgumentError(
                "Inside group_by or over, row indices restart at 0, so groups would get the same "
                'random numbers. Pass key= with unique columns, such as key=pl.first("ad").'
            )
        return positions

    def _validate_size(self, row_count: int, column_count: int) -> None:
        total = row_count * column_count * (self.n or 1)
        if total > MAX_DRAWS:
            raise ArgumentError(
                f"n={self.n:,} for {row_count:,} rows is {total:,} draws, above the limit of "
                f"{MAX_DRAWS:,}. Lower n, or draw in batches of rows: with key= and seed=, "
                "a row's draws do not depend on the batch."
            )
