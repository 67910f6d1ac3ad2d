"""Standard normal proposals by the ziggurat method (Marsaglia and Tsang, 2000).

The lowest 10 bits of a state select the layer, and the highest 44 the signed position in it. The 10
bits between change a candidate by less than 2**-43 of the layer width, and are available to the
caller.
"""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from conjframe._core.arrays import Array, Mask, UInt64Array
from conjframe._numerics.random.rejection import Buffers, allocate_buffers, derive_uniform
from conjframe._runtime.hashing import make_salt

LAYER_COUNT = 1024

_TAIL_START = 4.038849846109504  # chosen so that the top layer ends at the mode
_TAIL_MASS = float(ndtr(-_TAIL_START))
_WEDGE_SALT = make_salt("ziggurat")


def _compute_layer_edges() -> Array:
    """Return the half-widths of equal-area layers under exp(-x**2 / 2). Layer 0 has the tail."""
    height = math.exp(-(_TAIL_START**2) / 2)
    area = _TAIL_START * height + math.sqrt(math.tau) * _TAIL_MASS
    edges = [area / height, _TAIL_START]
    while len(edges) < LAYER_COUNT:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _compute_layer_edges()
_HEIGHTS = np.exp(-(_EDGES**2) / 2)
_THICKNESSES = np.diff(_HEIGHTS)
_SCALES = _EDGES * 2.0**-63


def propose_normal(states: UInt64Array, buffers: Buffers | None = None) -> tuple[Array, Mask]:
    """Return one candidate per state, and the rejection mask (about 0.2% are rejected).

    `buffers` is the result of `allocate_buffers`, with at least four temporaries.
    """
    x, (layer_bits, scale, edge, magnitude, *_) = buffers or allocate_buffers(len(states), 4)
    x[:] = bits = states.view(np.int64)
    layers = np.bitwise_and(bits, LAYER_COUNT - 1, out=layer_bits.view(np.int64))
    x *= _SCALES.take(layers, mode="clip", out=scale)
    rejected = np.abs(x, out=magnitude) >= _EDGES[1:].take(layers, mode="clip", out=edge)

    outer = rejected.nonzero()[0]
    if outer.size:
        layer, candidate = layers[outer], x[outer]
        u = derive_uniform(states[outer], _WEDGE_SALT)
        above_curve = _HEIGHTS[layer] + u * _THICKNESSES[layer] > np.exp(-0.5 * candidate**2)
        in_tail = layer == 0
        rejected[outer] = above_curve & ~in_tail
        x[outer[in_tail]] = np.copysign(ndtri(u[in_tail] * _TAIL_MASS), candidate[in_tail])
    return x, rejected
