"""Trapezoid rule over the real line, for integrands as smooth as a log-gamma density.

For these, equally spaced nodes converge exponentially and a quarter as many are needed as with
Gauss-Legendre panels. Other integrands, and heavy tails, fall back to `gauss_legendre`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from conjframe._core.arrays import Array, Indices, Mask
from conjframe._numerics.integration import gauss_legendre
from conjframe._numerics.integration.gauss_legendre import (
    LogDensity,
    Peak,
    QuadratureRule,
    TailMass,
)

# Bounds on the step, in units of the peak width and absolute. They give an error of about 1e-13.
_MAX_RELATIVE_STEP, _MAX_STEP = 0.72, 0.26
_INITIAL_NODES, _NODES_PER_BATCH, _MAX_NODES = 10, 6, 70


class _NodeBatch(NamedTuple):
    """Nodes of shape (nodes, rows) for a subset of the rows, and their terms of the integral."""

    rows: Indices
    points: Array
    masses: Array


def _build_batches(
    density: LogDensity, peak: Peak, step: Array, tail: TailMass
) -> tuple[list[_NodeBatch], Mask]:
    """Return nodes outward from `peak`, and the mask of rows that need Gauss-Legendre panels."""
    rows = np.flatnonzero(np.isfinite(peak.location + step))
    rows, signs = np.tile(rows, 2), np.repeat([-1.0, 1.0], rows.size)
    batches, fallback = list[_NodeBatch](), np.isnan(step)
    start, stop = 0, _INITIAL_NODES
    while rows.size:
        points = peak.location[rows] + signs * step[rows] * (np.arange(start, stop)[:, None] + 0.5)
        logs = density.evaluate_at(points, rows) - peak.height[rows]
        batches.append(_NodeBatch(rows, points, np.exp(logs) * step[rows]))
        cutoff = np.log(gauss_legendre.take_tail_mass(tail, rows)) - gauss_legendre.LOG_CUTOFF
        active = logs[-1] > cutoff
        if stop > _INITIAL_NODES:
            extrapolated = logs[-1] + (logs[-1] - logs[-2]) * (_MAX_NODES - stop)
            fallback[rows[active & ~(extrapolated < cutoff)]] = True
        active &= ~fallback[rows]
        rows, signs, start, stop = rows[active], signs[active], stop, stop + _NODES_PER_BATCH
    return batches, fallback


def _choose_step(density: LogDensity, peak: Peak) -> Array:
    max_step = _MAX_STEP if density.is_smooth else np.nan
    return np.asarray(1 / np.hypot(1 / (_MAX_RELATIVE_STEP * peak.width), 1 / max_step))


def _sum_batches(batches: list[_NodeBatch], size: int) -> Array:
    return sum((np.bincount(b.rows, b.masses.sum(axis=0), size) for b in batches), np.zeros(size))


def _mask_peak(peak: Peak, mask: Mask) -> Peak:
    return peak._replace(location=np.where(mask, peak.location, np.nan))


def compute_log_integral(density: LogDensity, peak: Peak) -> Array:
    batches, fallback = _build_batches(density, peak, _choose_step(density, peak), 1.0)
    logs = peak.height + np.log(_sum_batches(batches, fallback.size))
    if fallback.any():
        panels = gauss_legendre.build_panels(density, _mask_peak(peak, fallback))
        logs[fallback] = panels.compute_log_totals()[fallback]
    return logs


def marginalize_kernel(build_density: Callable[..., LogDensity]) -> Callable[..., Array]:
    """Return the log kernel of the marginal that integrates `build_density(t, *parameters)`."""

    def compute_marginal(t: Array, *parameters: Array) -> Array:
        flat = (x.ravel() for x in np.broadcast_arrays(t, *parameters))
        density = build_density(*flat)
        return compute_log_integral(density, gauss_legendre.find_peak(density)).reshape(t.shape)

    return compute_marginal


def build_rule(density: LogDensity, tail: TailMass, pieces: Indices) -> QuadratureRule:
    """Return a rule for the expectation of a smooth function, resolving tails down to `tail`.

    Rows with `pieces` > 1, for less smooth functions, use panels that are split into that many
    parts.
    """
    peak = gauss_legendre.find_peak(density)
    step = np.where(pieces == 1, 0.85 * _choose_step(density, peak), np.nan)
    batches, fallback = _build_batches(density, peak, step, tail)
    tolerance = gauss_legendre.MEDIUM_TOLERANCE
    panels = gauss_legendre.build_panels(density, _mask_peak(peak, fallback), tolerance, tail)
    panels = gauss_legendre.subdivide_panels(density, panels, pieces)
    parts, totals = [panels.to_rule()], _sum_batches(batches, fallback.size)
    for rows, points, masses in batches:
        kept = ~fallback[rows]
        row, weights = np.tile(rows[kept], len(points)), masses[:, kept] / totals[rows[kept]]
        parts.append(QuadratureRule(row, points[:, kept].ravel(), weights.ravel()))
    return QuadratureRule(*map(np.concatenate, zip(*parts, strict=True)))
