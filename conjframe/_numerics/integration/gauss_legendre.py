"""Adaptive Gauss-Legendre quadrature of one unimodal density per row over the real line.

Panels are added outward from the mode, each as wide as its error estimate allows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from conjframe._core.arrays import Array, Indices

#: The smallest tail probability that a rule must resolve, as a scalar or per row.
type TailMass = float | Array

NODES, WEIGHTS = legendre.leggauss(16)
#: Maps the values at the nodes to the coefficients of their Legendre series.
TO_SERIES = (np.arange(16) + 0.5)[:, None] * legendre.legvander(NODES, 15).T * WEIGHTS

#: Bounds on the last Legendre coefficients of a panel. The error of a full panel's integral is
#: about their square, so only partial integrals need FINE_TOLERANCE.
COARSE_TOLERANCE, MEDIUM_TOLERANCE, FINE_TOLERANCE = 2e-5, 3e-6, 1e-7
#: Integration stops where the log density is this far below the log of the smallest tail mass.
LOG_CUTOFF = 25.0
_MAX_STEPS = 200
_MAX_NOISE = 1e-3
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class LogDensity:
    """An unnormalized log density `kernel(t, *parameters)`, and a `guess` of its mode."""

    kernel: Callable[..., Array]
    parameters: tuple[Array, ...]
    guess: Array
    #: Whether the trapezoid rule applies. It does not with poles near the real axis (Student t).
    is_smooth: bool = True

    def evaluate_at(self, t: Array, rows: Any = slice(None)) -> Array:
        """Return the log density of `rows` at `t`. NaN from overflow in a tail becomes -inf."""
        return np.fmax(self.kernel(t, *(p[..., rows] for p in self.parameters)), -np.inf)


class Peak(NamedTuple):
    location: Array
    width: Array
    height: Array


class QuadratureRule(NamedTuple):
    """The concatenated nodes and weights of all rows. The weights of each row sum to 1."""

    row: Indices
    point: Array
    weight: Array

    def prune_nodes(self, tail: TailMass) -> QuadratureRule:
        """Drop the nodes whose weight is negligible relative to the probability `tail`."""
        kept = self.weight > 1e-11 * take_tail_mass(tail, self.row)
        return QuadratureRule(self.row[kept], self.point[..., kept], self.weight[kept])


@dataclass(frozen=True)
class Panels:
    """The panels of all rows. `values` has shape (nodes, panels), in units of exp(`height`)."""

    row: Indices
    midpoint: Array
    radius: Array
    values: Array
    height: Array

    def compute_masses(self) -> Array:
        return np.asarray(np.einsum("n,np->p", WEIGHTS, self.values) * self.radius)

    def compute_totals(self) -> Array:
        return sum_by_row(self.row, self.compute_masses(), self.height.size)

    def compute_log_totals(self) -> Array:
        return self.height + np.log(self.compute_totals())

    def to_rule(self) -> QuadratureRule:
        weights = WEIGHTS[:, None] * self.values * (self.radius / self.compute_totals()[self.row])
        points = self.midpoint + self.radius * NODES[:, None]
        return QuadratureRule(self.row.repeat(NODES.size), points.T.ravel(), weights.T.ravel())


def take_tail_mass(tail: TailMass, rows: Indices) -> TailMass:
    return tail[rows] if isinstance(tail, np.ndarray) else tail


def sum_by_row(row: Indices, terms: Array, size: int) -> Array:
    """Return the sum of `terms` for each of `size` rows, or NaN for a row without terms."""
    return np.where(np.bincount(row, minlength=size) > 0, np.bincount(row, terms, size), np.nan)


def argsort_by_row(row: Indices, key: Array, size: int) -> Indices:
    """Return one column per row, with the indices of its entries sorted by `key` and -1 padding."""
    order = np.lexsort((key, row))
    row = row[order]
    position = np.arange(row.size) - np.searchsorted(row, row)
    table = np.full((position.max(initial=0) + 1, size), -1)
    table[position, row] = order
    return table


def find_peak(density: LogDensity) -> Peak:
    """Find the mode, width and maximum by bracketing and successive parabolic interpolation."""
    results = np.full((3, density.guess.size), np.nan)
    rows = np.flatnonzero(np.isfinite(density.guess))
    t, step, max_step = density.guess[rows], np.full(rows.size, 0.5), np.full(rows.size, 64.0)
    for _ in range(_MAX_STEPS):
        if not rows.size:
            break
        left, centre, right = density.evaluate_at(t + step * np.array([[-1], [0], [1]]), rows)
        bracketed, curvature = centre >= np.maximum(left, right), 2 * centre - left - right
        converged = bracketed & (curvature < 3) & (step <= 0.5)
        spread = 1 / np.sqrt(curvature)
        estimate = np.array([t, step * np.minimum(spread, 2), centre])
        results[:, rows[converged]] = estimate[:, converged]
        vertex = np.nan_to_num((right - left) / (2 * curvature))
        t = t + step * np.where(bracketed, vertex, np.where(right > left, 1, -1))
        # The step is capped at half the last bracket, so the search cannot cycle.
        max_step = np.where(bracketed, step / 2, max_step)
        step = np.minimum(step * np.where(bracketed, np.fmax(spread, 1 / 64), 2), max_step)
        active = ~converged & (np.maximum(left, right) + centre > -np.inf) & (t + step > t)
        rows, t, step, max_step = rows[active], t[active], step[active], max_step[active]
    return Peak(*results)


def build_panels(
    density: LogDensity, peak: Peak, tolerance: float = COARSE_TOLERANCE, tail: TailMass = 1.0
) -> Panels:
    """Return panels on both sides of `peak` that resolve tail probabilities down to `tail`."""
    rows = np.tile(np.arange(peak.location.size), 2)
    radius = np.concatenate([-peak.width, peak.width]) * 16 * tolerance**0.18
    return extend_panels(density, rows, peak.location[rows], radius, peak.height, tolerance, tail)


def subdivide_panels(density: LogDensity, panels: Panels, pieces: Indices) -> Panels:
    """Split each panel into equal parts, whose number per row is given by `pieces`."""
    counts = pieces[panels.row]
    if (counts == 1).all():
        return panels
    parent = np.arange(counts.size).repeat(counts)
    row, radius = panels.row[parent], (panels.radius / counts)[parent]
    position = np.arange(parent.size) - np.searchsorted(parent, parent)
    midpoint = panels.midpoint[parent] + (2 * position + 1 - counts[parent]) * radius
    logs = density.evaluate_at(midpoint + radius * NODES[:, None], row) - panels.height[row]
    return Panels(row, midpoint, radius, np.exp(logs), panels.height)


def extend_panels(
    density: LogDensity,
    rows: Indices,
    edge: Array,
    radius: Array,
    height: Array,
    tolerance: float = COARSE_TOLERANCE,
    tail: TailMass = 1.0,
) -> Panels:
    """Add panels from `edge` in the direction of sign(`radius`) until the density is negligible.

    The density is measured relative to exp(`height`).
    """
    panels: list[tuple[Any, ...]] = [(rows[:0], edge[:0], edge[:0], np.empty((NODES.size, 0)))]
    noise, last_error = 20 * _EPSILON * (50 + np.abs(height[rows])), np.full(rows.size, np.inf)
    active = np.isfinite(edge + radius + noise)
    for _ in range(_MAX_STEPS):
        rows, edge, radius = rows[active], edge[active], radius[active]
        noise, last_error = noise[active], last_error[active]
        if not rows.size:
            break
        midpoint, half_width, min_mass = edge + radius, np.abs(radius), take_tail_mass(tail, rows)
        logs = density.evaluate_at(midpoint + half_width * NODES[:, None], rows) - height[rows]
        values = np.exp(logs)
        max_value = values.max(axis=0) + 1e-320
        error = np.abs(np.einsum("kn,np->kp", TO_SERIES[-2:], values)).sum(axis=0) / max_value
        # An error that does not decrease when the panel is halved is rounding noise of the kernel.
        noise = np.where((error > last_error / 8) & (error < _MAX_NOISE), 30 * error, noise)
        # Relax the tolerance for a panel far below the tail mass, unless it decays steeply to it.
        relaxation = np.minimum(np.sqrt(np.maximum(min_mass / max_value, 1)), 1e-2 / tolerance)
        decay_factor = np.minimum(300 * np.maximum(values.min(axis=0), min_mass) / max_value, 1)
        allowed = tolerance * relaxation * decay_factor + noise
        accepted = error <= allowed
        panels.append(tuple(x[..., accepted] for x in (rows, midpoint, half_width, values)))
        edge, last_error = edge + 2 * radius * accepted, np.where(accepted, np.inf, error)
        radius = radius * np.where(accepted, np.minimum(0.9 * (allowed / error) ** 0.1, 2), 0.5)
        outer_log = np.where(radius > 0, logs[-1], logs[0])
        active = ~accepted | (outer_log > np.log(min_mass) - LOG_CUTOFF)
    else:
        height = np.where(np.isin(np.arange(height.size), rows[active]), np.nan, height)
    parts = [np.concatenate(part, axis=-1) for part in zip(*panels, strict=True)]
    converged = np.isfinite(height[parts[0]])
    row, midpoint, radius, values = parts if converged.all() else (x[..., converged] for x in parts)
    return Panels(row, midpoint, radius, values, height)
