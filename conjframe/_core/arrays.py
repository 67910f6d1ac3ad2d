"""Array types and helpers for numerical kernels.

A kernel takes one-dimensional Float64 arrays of equal length, which may be empty, read-only or
broadcast views. It returns NaN for a row with NaN or out-of-range parameters, and a row's result
never depends on the other rows. Callers run kernels under `np.errstate(all="ignore")`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]
type UInt64Array = NDArray[np.uint64]
type Probabilities = Sequence[TailProbability]


def select_where(condition: Mask, values: Array, otherwise: Array | float) -> Array:
    """Like `np.where`, but return `values` without a copy if `condition` is true in all rows."""
    return values if condition.all() else np.where(condition, values, otherwise)


def is_uniform(values: Array) -> bool:
    """Return whether there are at least two rows and all are equal, as is typical of a prior."""
    if values.shape[-1] < 2 or (values[..., 0] != values[..., -1]).any():
        return False
    return bool((values == values[..., :1]).all())


class TailProbability(NamedTuple):
    """The probabilities below and above a quantile. Both are stored, as 1 - p loses precision."""

    lower: float
    upper: float

    @property
    def log_upper(self) -> float:
        return math.log(self.upper) if self.upper < self.lower else math.log1p(-self.lower)

    @classmethod
    def from_lower(cls, probability: float) -> Self:
        return cls(probability, 1 - probability)

    @classmethod
    def from_level(cls, level: float) -> tuple[Self, Self]:
        """Return the bounds of the equal-tailed interval with probability `level`."""
        tail = (1 - level) / 2
        return cls(tail, 1 - tail), cls(1 - tail, tail)
