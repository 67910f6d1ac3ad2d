"""The valid ranges of inputs and parameters."""

from dataclasses import dataclass
from math import inf, nextafter

import numpy as np

from conjframe._core.arrays import Array, Mask

_MAX_FLOAT = float(np.finfo(np.float64).max)
_MIN_SUBNORMAL = float(np.finfo(np.float64).smallest_subnormal)


@dataclass(frozen=True)
class Domain:
    """A closed interval. `description` follows "must be" in error messages."""

    description: str
    low: float = -_MAX_FLOAT
    high: float = _MAX_FLOAT
    is_integer: bool = False

    def is_outside(self, values: Array) -> Mask:
        """Return the mask of values outside the domain. It is false for NaN, a missing value."""
        outside = (values < self.low) | (values > self.high)
        return outside | (np.floor(values) < values) if self.is_integer else outside

    def contains_all(self, values: Array) -> bool:
        """Return whether all `values` are in the domain and not NaN, or False if traced."""
        if values.dtype == object:
            return False
        if values.size == 0:
            return True
        if not (values.min() >= self.low and values.max() <= self.high):
            return False
        return not self.is_integer or bool((np.floor(values) == values).all())


ANY = Domain("a number", -inf, inf)
FINITE = Domain("finite")
NON_NEGATIVE = Domain("finite and not negative", low=0.0)
POSITIVE = Domain("finite and above 0", low=_MIN_SUBNORMAL)
POSITIVE_OR_INFINITE = Domain("above 0", low=_MIN_SUBNORMAL, high=inf)
# The square of such a value, times any count, does not overflow.
SQUARABLE = Domain("finite and at most 1e140 in size", low=-1e140, high=1e140)
SQUARABLE_NON_NEGATIVE = Domain("finite and not negative (at most 1e140)", low=0.0, high=1e140)
SQUARABLE_DIVISOR = Domain("finite and above 0 (from 1e-140 to 1e140)", low=1e-140, high=1e140)
NON_NEGATIVE_INTEGER = Domain("a whole number, 0 or more", low=0.0, is_integer=True)
CORRELATION = Domain("at least 0 and below 1", low=0.0, high=nextafter(1, 0))
PROBABILITY = Domain("strictly between 0 and 1", low=_MIN_SUBNORMAL, high=nextafter(1, 0))
