"""Batched adaptive Riemann-Stieltjes integrals of g dF, from values of g and F only.

Each panel includes its endpoints, so no mass of a monotone F is missed between nodes: a narrow mode
appears as a jump, and the panel is bisected until the jump is resolved or negligible.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from conjframe._core.arrays import Array, Indices

#: Maps points of shape (nodes, panels) and the problem index of each panel to g and F. Both are of
#: order 1, with shapes that broadcast to (nodes, ..., panels).
type Integrand = Callable[[Array, Indices], tuple[Array, Array]]

_DEGREE = 20
_TOLERANCE = 5e-8
# A panel narrower than _MIN_PANEL_ULPS is not bisected, since rounding error would dominate. If its
# error estimate exceeds _MAX_UNRESOLVED_ERROR, the integral is NaN.
_MIN_PANEL_ULPS, _MAX_UNRESOLVED_ERROR = 1024, 1e-5
_VALUES_PER_CALL = 1 << 16


def _build_lobatto_rule() -> tuple[Array, Array, Array]:
    """Return nodes on [0, 1], and matrices that map F to weights and to four Legendre terms."""
    slope = legendre.Legendre.basis(_DEGREE).deriv()
    nodes = np.array([-1, *np.sort(slope.roots().real), 1])
    basis = legendre.legvander(nodes, _DEGREE)
    to_series = np.linalg.inv(basis)
    to_slopes = basis[:, :-1] @ legendre.legder(to_series)
    weights = 2 / (_DEGREE * (_DEGREE + 1) * basis[:, -1:] ** 2)
    degrees = [_DEGREE // 2 - 1, _DEGREE // 2, -2, -1]
    return (nodes[:, None] + 1) / 2, weights * to_slopes, to_series[degrees]


_NODES, _TO_WEIGHTS, _TO_TERMS = _build_lobatto_rule()


class IntegrationBounds(NamedTuple):
    """The bounds of each problem. Panel widths grow geometrically beyond `width` from `centre`."""

    low: Array
    high: Array
    centre: Array
    width: Array
    #: Whether F is non-differentiable at each integer.
    is_integer: bool = False

    def compute_midpoint(self, low: Array, high: Array, problems: Indices) -> Array:
        centre, width = self.centre[problems], self.width[problems]
        start, end = np.arcsinh((low - centre) / width), np.arcsinh((high - centre) / width)
        midpoint = centre + width * np.sinh((start + end) / 2)
        wide = (end - start > 1) & (low < midpoint) & (midpoint < high)
        midpoint = np.where(wide, midpoint, low / 2 + high / 2)
        return np.where(self.is_integer & (high - low > 1.5), np.rint(midpoint), midpoint)


def integrate_stieltjes(
    integrand: Integrand, bounds: IntegrationBounds, shape: tuple[int, ...] = ()
) -> Array:
    """Return integrals of shape (*shape, problems), NaN where float64 cannot resolve them."""
    problems = np.arange(bounds.low.size)
    totals = np.zeros((problems.size, *shape))
    batch_size = max(1, _VALUES_PER_CALL // (len(_NODES) * int(np.prod(shape))))
    midpoint = bounds.compute_midpoint(bounds.low, bounds.high, problems)
    pending = _bisect_panels(bounds.low, midpoint, bounds.high, problems)
    while pending[0].size:
        low, high, problems = (x[:batch_size] for x in pending)
        points = np.minimum(low + (high - low) * _NODES, high)
        sums, error = _integrate_panels(*integrand(points, problems))
        midpoint = bounds.compute_midpoint(low, high, problems)
        split = (error > _TOLERANCE) & (high - low > _MIN_PANEL_ULPS * np.abs(np.spacing(midpoint)))
        sums[..., ~split & (error > _MAX_UNRESOLVED_ERROR)] = np.nan
        np.add.at(totals, problems[~split], np.moveaxis(sums, -1, 0)[~split])
        halves = _bisect_panels(low[split], midpoint[split], high[split], problems[split])
        pending = [np.append(x[batch_size:], y) for x, y in zip(pending, halves, strict=True)]
    return np.moveaxis(totals, 0, -1)


def _bisect_panels(low: Array, midpoint: Array, high: Array, problems: Indices) -> list[Any]:
    return [np.append(low, midpoint), np.append(midpoint, high), np.append(problems, problems)]


def _integrate_panels(g: Array, f: Array) -> tuple[Array, Array]:
    """Return the integrals over each panel, and a conservative estimate of their maximum error."""
    increments = f - f[0]
    sums = np.einsum("n...,n...->...", g, _apply_matrix(_TO_WEIGHTS, increments))
    error = _estimate_error(g) * np.abs(increments[-1])
    error = error + _estimate_error(increments) * np.ptp(g, axis=0)
    return sums, error.reshape(-1, error.shape[-1]).max(axis=0)


def _estimate_error(values: Array) -> Array:
    """Extrapolate the terms of degree 30 from those of 10 and 20. The rule is exact up to 39."""
    terms = np.abs(_apply_matrix(_TO_TERMS, values))
    middle, last = terms[0] + terms[1], terms[2] + terms[3]
    return np.asarray(last * np.fmin(last / middle, 1))


def _apply_matrix(matrix: Array, values: Array) -> Array:
    # einsum instead of matmul, whose BLAS threads would compete with the thread pool.
    flat = np.einsum("mn,np->mp", matrix, values.reshape(len(values), -1))
    return np.asarray(flat.reshape(len(matrix), *values.shape[1:]))
