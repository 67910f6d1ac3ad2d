"""Uniform variates from random states, parameter broadcasting and the rejection sampling loop."""

from collections.abc import Callable, Sized

import numpy as np

from conjframe._core.arrays import Array, Indices, Mask, UInt64Array
from conjframe._numerics.random.streams import generate_sequence
from conjframe._runtime.hashing import make_salt, mix_bits

# Maps states and parameters to one candidate per state and a rejection mask.
type Proposal = Callable[..., tuple[Array, Mask]]
type Buffers = tuple[Array, Array]

_RETRY_SALT = make_salt("retry")
_EXPONENT_OF_ONE = np.float64(1).view(np.uint64)


def allocate_buffers(size: int, temporary_count: int) -> Buffers:
    """Return a result array of length `size`, and a workspace with one row per temporary.

    The allocator reuses one large workspace for each block of draws. Separate temporaries would be
    returned to the OS after each block, and their page faults take longer than the sampling.
    """
    return np.empty(size), np.empty((temporary_count, size))


def to_uniform(states: UInt64Array) -> Array:
    """Map each state to the midpoint of one of 2**52 equal subintervals of (0, 1)."""
    bits = states >> 12
    bits |= _EXPONENT_OF_ONE
    values = bits.view(np.float64)
    values -= 1 - 2**-53
    return values


def derive_uniform(states: UInt64Array, salt: np.uint64) -> Array:
    """Return a uniform variate that is independent of the bits of `states` and of other salts."""
    return to_uniform(mix_bits(states, salt))


def repeat_per_draw(parameter: Array, draws: Sized) -> Array:
    """Expand the last axis of `parameter`, with one value per row or per draw, to len(`draws`)."""
    row_count, size = parameter.shape[-1], len(draws)
    if row_count == size:
        return parameter
    if not row_count or size % row_count:
        raise ValueError(f"{row_count} parameters cannot be repeated evenly over {size} draws.")
    return parameter.repeat(size // row_count, axis=-1)


def take_draws(parameter: Array, size: int, draws: Indices) -> Array:
    """Return `parameter` at the indices `draws`, without expanding it to all `size` draws."""
    return parameter.take(draws if len(parameter) == size else draws // (size // len(parameter)))


def sample_by_rejection(propose: Proposal, states: UInt64Array, *parameters: Array) -> Array:
    """Return the first accepted candidate in each state's sequence of proposals.

    `propose` must accept NaN, so that the loop terminates for an invalid parameter.
    """
    if not states.size:
        return np.empty(0)
    values, rejected = propose(states, *parameters)
    pending = rejected.nonzero()[0]
    start = 0
    while pending.size:
        # A small batch has a constant cost, so the last pending draws get several proposals each.
        repeats = min(1 + 512 // pending.size, 8)
        draws = pending.repeat(repeats)
        retries = generate_sequence(states.take(pending), _RETRY_SALT, start, start + repeats)
        columns = (take_draws(parameter, len(states), draws) for parameter in parameters)
        candidates, rejected = propose(retries, *columns)
        first = np.arange(0, len(draws), repeats)
        if repeats > 1:
            first += rejected.reshape(-1, repeats).argmin(axis=1)
        values[pending] = candidates.take(first)
        pending = pending.compress(rejected.take(first))
        start += repeats
    return values
