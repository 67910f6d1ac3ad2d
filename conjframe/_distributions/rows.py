"""Row selection, concatenation and hashing for array-valued distributions."""

import numpy as np

from conjframe._core.arrays import Array, Indices, UInt64Array
from conjframe._distributions.base import Distribution
from conjframe._runtime.hashing import make_salt, mix_bits

_PARAMETER_SALT = make_salt("next parameter")


def take_rows[D: Distribution](distribution: D, rows: Indices) -> D:
    return distribution.map_parameters(lambda parameter: parameter.take(rows, axis=-1))


def concat_rows[D: Distribution](first: D, second: D) -> D:
    appended = iter(collect_parameters(second))
    return first.map_parameters(lambda array: np.concatenate([array, next(appended)], axis=-1))


def hash_parameters(distribution: Distribution, *columns: Array) -> UInt64Array:
    """Return a 64-bit hash per row, equal for rows with equal parameters and `columns`."""
    arrays = [*collect_parameters(distribution), *columns]
    entries = [entry for array in arrays for entry in _flatten_entries(array)]
    hashes = np.zeros(entries[0].size, np.uint64)
    for entry in entries:
        hashes = mix_bits(mix_bits(hashes, _PARAMETER_SALT), entry.view(np.uint64))
    return hashes


def _flatten_entries(parameter: Array) -> Array:
    return parameter.reshape(int(np.prod(parameter.shape[:-1])), parameter.shape[-1])


def collect_parameters(distribution: Distribution) -> list[Array]:
    """Return the array parameters in the order in which `map_parameters` visits them."""
    parameters = []

    def append_parameter(parameter: Array) -> Array:
        parameters.append(parameter)
        return parameter

    distribution.map_parameters(append_parameter)
    return parameters
