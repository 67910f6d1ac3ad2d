"""Quantiles of a density that is tabulated at the nodes of Gauss-Legendre panels."""

import numpy as np
from numpy.polynomial import legendre

from conjframe._core.arrays import Array, Indices
from conjframe._numerics.integration.gauss_legendre import NODES, TO_SERIES, Panels, argsort_by_row
from conjframe._numerics.roots import find_root

# Maps a Legendre series to the monomial coefficients of its integral from -1, highest first.
_INTEGRALS = [legendre.leg2poly(legendre.legint(unit, lbnd=-1)) for unit in np.eye(NODES.size)]
_TO_INTEGRAL = np.array([np.pad(p, (0, NODES.size + 1 - len(p))) for p in _INTEGRALS]).T[::-1]


class InverseCdf:
    """The sorted panels of each row, with their cumulative masses from both ends."""

    def __init__(self, panels: Panels) -> None:
        # The padding index -1 refers to this appended panel of zero mass.
        masses = np.append(panels.compute_masses() / panels.compute_totals()[panels.row], 0.0)
        self._panel_indices = argsort_by_row(panels.row, panels.midpoint, panels.height.size)
        table = masses[self._panel_indices]
        self._lower = table.cumsum(axis=0)
        self._upper = table[::-1].cumsum(axis=0)[::-1]
        series = np.einsum("kn,np->kp", TO_SERIES, panels.values)
        powers = np.einsum("jk,kp->jp", _TO_INTEGRAL, series / (2 * series[0]))
        parts = np.vstack([masses[:-1], panels.midpoint, panels.radius, powers])
        self._panel_table = np.pad(parts, ((0, 0), (0, 1)), constant_values=np.nan)

    def find_quantiles(self, lower: Array, upper: Array, rows: Indices) -> tuple[Array, Array]:
        """Return the points with tail probabilities `lower` and `upper`, and their densities."""
        is_lower = lower <= upper
        from_below = (self._lower[:, rows] < lower).sum(axis=0)
        from_above = (self._upper[:, rows] >= upper).sum(axis=0) - 1
        index = np.where(is_lower, from_below, from_above).clip(0, len(self._panel_indices) - 1)
        mass, midpoint, radius, *powers = self._panel_table[:, self._panel_indices[index, rows]]
        cumulative = np.where(is_lower, self._lower[index, rows], self._upper[index, rows])
        fraction = np.where(is_lower, 1 - (cumulative - lower) / mass, (cumulative - upper) / mass)
        limit = np.full(rows.size, 1.001)
        x = find_root(_compute_residual, 2 * fraction - 1, -limit, limit, fraction, *powers)
        return midpoint + radius * x, _compute_residual(x, fraction, *powers)[1] * mass / radius


def _compute_residual(x: Array, fraction: Array, *powers: Array) -> tuple[Array, Array]:
    """Return the panel's normalized CDF at `x` minus `fraction`, and its derivative (Horner)."""
    value, slope = np.zeros((2, x.size))
    for power in powers:
        slope *= x
        slope += value
        value *= x
        value += power
    return value - fraction, slope
