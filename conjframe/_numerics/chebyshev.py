"""Piecewise Chebyshev approximation of smooth functions, with each piece fitted on first use."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from conjframe._core.arrays import Array

# Maps s > 0 and v in [0, 1] to an array with one row per output. It must tend to 0 as s -> 0.
type SmoothFunction = Callable[[Array, Array], Array]

# Upper bound on the magnitude of a truncated term.
_TOLERANCE = 4e-12
# Node counts in s and v, tried in order.
_GRID_SIZES = ((20, 17), (32, 32))
# Column count of every matrix product. It is below the threading threshold of OpenBLAS (2^18
# multiplications), and constant so that the rounding of a row is independent of the batch size.
_TILE_WIDTH = 128

# The allocator returns large freed buffers to the OS, and the page faults on reallocation take as
# long as the arithmetic.
_buffer_pool: list[Array] = []


class PiecewiseChebyshev:
    """Approximation of f(s) or f(s, v) by s times one polynomial per interval between `edges`.

    The result is NaN for rows outside `edges`, and in pieces where no polynomial meets
    `_TOLERANCE`.
    """

    def __init__(self, function: SmoothFunction, edges: Sequence[float], output_count: int) -> None:
        self._function, self._edges, self._output_count = function, edges, output_count
        # No lock is needed: threads that fit the same piece concurrently store equal values.
        self._pieces: dict[float, Array | None] = {}

    def __call__(self, s: Array, v: Array | None = None) -> Array:
        result = np.full((self._output_count, s.size), np.nan)
        max_s = np.fmax.reduce(s, initial=0)
        for low, high in pairwise(self._edges):
            if low >= max_s:
                break
            (rows,) = ((low < s) & (s <= high)).nonzero()
            if not rows.size:
                continue
            if low not in self._pieces:
                self._pieces[low] = _fit_piece(self._function, low, high, has_v=v is not None)
            if (piece := self._pieces[low]) is None:
                continue
            if rows.size == s.size:
                return _evaluate_piece(piece, low, high, s, v)
            values = _evaluate_piece(piece, low, high, s[rows], None if v is None else v[rows])
            for output, value in zip(result, values, strict=True):
                output[rows] = value
        return result


def _fit_piece(function: SmoothFunction, low: float, high: float, *, has_v: bool) -> Array | None:
    """Return coefficients indexed by (output, power of v, power of s), or None if not converged.

    Both variables are scaled to [-1, 1].
    """
    for s_count, v_count in _GRID_SIZES:
        s_nodes, v_nodes = chebpts1(s_count), chebpts1(v_count if has_v else 1)
        s, v = np.meshgrid(low + (high - low) * (s_nodes + 1) / 2, (v_nodes + 1) / 2)
        values = function(s.ravel(), v.ravel()).reshape(-1, *s.shape) / s
        series = _build_series_matrix(v_nodes) @ values @ _build_series_matrix(s_nodes).T
        significant = ~(np.abs(series) * high < _TOLERANCE).all(axis=0)
        v_terms, s_terms = (int(degrees.max(initial=0)) + 1 for degrees in np.nonzero(significant))
        # The series has converged if its last two degrees are negligible.
        if s_terms <= s_count - 2 and v_terms <= v_count - 2:
            v_basis, s_basis = _build_monomial_matrix(v_terms), _build_monomial_matrix(s_terms)
            powers = v_basis @ series[:, :v_terms, :s_terms] @ s_basis.T
            # Trailing rounding noise gives large monomial coefficients, which cause cancellation.
            if np.abs(powers).sum() * high * 2**-53 < _TOLERANCE:
                return np.asarray(powers)
    return None


def _build_series_matrix(nodes: Array) -> Array:
    """Return the matrix that maps values at the Chebyshev `nodes` to Chebyshev coefficients."""
    matrix = chebvander(nodes, nodes.size - 1).astype(np.float64).T * (2 / nodes.size)
    matrix[0] /= 2
    return matrix


@cache
def _build_monomial_matrix(term_count: int) -> Array:
    """Return the change of basis from Chebyshev polynomials to monomials, which evaluate faster."""
    matrix = np.eye(term_count)
    for k in range(2, term_count):
        matrix[:, k] = 2 * np.roll(matrix[:, k - 1], 1) - matrix[:, k - 2]
    return matrix


def _evaluate_piece(piece: Array, low: float, high: float, s: Array, v: Array | None) -> Array:
    output_count, v_terms, s_terms = piece.shape
    height = s_terms + v_terms + output_count * v_terms
    width = -(-s.size // _TILE_WIDTH) * _TILE_WIDTH
    buffer = _acquire_buffer(height * width)
    workspace = buffer[: height * width].reshape(height, width)
    s_powers, v_powers = workspace[:s_terms], workspace[s_terms : s_terms + v_terms]
    sums = workspace[s_terms + v_terms :]
    _fill_powers(s_powers, s, low, high)
    np.matmul(piece.reshape(-1, s_terms), _split_tiles(s_powers), out=_split_tiles(sums))
    if v is not None:
        _fill_powers(v_powers, v, 0, 1)
        sums = np.einsum("ovn,vn->on", sums.reshape(output_count, v_terms, -1), v_powers)
    values = sums[:, : s.size] * s
    _buffer_pool.append(buffer)
    return np.asarray(values)


def _acquire_buffer(size: int) -> Array:
    try:
        buffer = _buffer_pool.pop()  # atomic, so no two threads share a buffer
    except IndexError:
        return np.empty(size)
    return buffer if buffer.size >= size else np.empty(size)


def _split_tiles(matrix: Array) -> Array:
    return matrix.reshape(len(matrix), -1, _TILE_WIDTH).swapaxes(0, 1)


def _fill_powers(powers: Array, x: Array, low: float, high: float) -> None:
    """Fill `powers` with the powers of `x` scaled to [-1, 1], doubling the degree per product."""
    powers[0] = 1
    powers[1:2, x.size :] = 0
    np.multiply(x - (low + high) / 2, 2 / (high - low), out=powers[1:2, : x.size])
    degree = 1
    while (count := min(degree, len(powers) - 1 - degree)) > 0:
        np.multiply(powers[1 : count + 1], powers[degree], out=powers[degree + 1 :][:count])
        degree += count
