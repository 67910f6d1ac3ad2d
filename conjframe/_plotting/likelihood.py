"""The likelihood of one row's quantity, computed as posterior density / prior density.

For one of several parameters, this is the likelihood with the others integrated over their prior.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from conjframe._core.arrays import Array
from conjframe._distributions.base import CountDistribution, Univariate
from conjframe._distributions.circular import CircularDistribution
from conjframe._plan.batch import Batch
from conjframe._plotting import curves
from conjframe._plotting.curves import AxisLimits, CurveQuantiles, PlotCurve, Viewport
from conjframe._plotting.quantity import PlotQuantity

# Grid offsets from the mode, in units of the posterior's 90% interval width.
_OFFSETS = np.geomspace(1e-3, 1e7, 300)
# `bulk` is the range in which the likelihood is at least this fraction of its maximum.
_BULK_THRESHOLD = 0.015
# Above this magnitude, a difference of log densities loses too many significant digits.
_MAX_LOG_DENSITY = 1e12


@dataclass(frozen=True)
class LikelihoodCurve:
    prior: Univariate
    posterior: Univariate
    #: A wide grid around the mode, and the log likelihood at each point.
    x: Array
    log_values: Array

    @classmethod
    def from_row(
        cls, quantity: PlotQuantity, batch: Batch, quantiles: CurveQuantiles
    ) -> Self | None:
        """Evaluate the likelihood of a single-row `batch`, or return None if it is unavailable.

        `quantiles` are those of the row's posterior.
        """
        if "log_evidence" in quantity.schema.model.unsupported_operations:
            return None
        prior, posterior = quantity.read_marginal(batch, "prior_"), quantity.read_marginal(batch)
        base = quantity.read_parameters(batch, "prior_")
        if not prior.is_proper().all():
            if not isinstance(base, Univariate):
                return None
            # With one parameter the ratio is independent of the prior, so use the posterior.
            base = quantity.read_parameters(batch, "post_")
            prior, posterior = posterior, quantity.update_marginal(batch, base)
        mode, width = (quantiles.q1 + quantiles.q3) / 2, quantiles.high - quantiles.low
        if quantity.supports_weights:
            # Under a strong prior, the likelihood's mode may be far from the posterior.
            weight = 1e3 * quantity.compute_prior_ratio(batch)
            estimate = quantity.update_marginal(batch, base, weight).compute_median()[0]
            mode = estimate if np.isfinite(estimate) else mode
        integer = isinstance(posterior, CountDistribution)
        offsets = _OFFSETS * max(width, integer)
        x = mode + np.concatenate([-offsets, [0], offsets])
        x = np.concatenate([x, np.linspace(quantiles.minimum, quantiles.maximum, 101)])
        if isinstance(posterior, CircularDistribution):
            x = x.clip(mode - np.pi, mode + np.pi)
        x = np.unique(x.round() if integer else x)
        log_values = _compute_log_ratio(posterior, prior, x)
        return cls(prior, posterior, x, log_values) if np.isfinite(log_values).any() else None

    @property
    def mode(self) -> float:
        return float(self.x[np.nanargmax(self.log_values)])

    @property
    def bulk(self) -> AxisLimits:
        inside = self.x[self.log_values >= np.nanmax(self.log_values) + np.log(_BULK_THRESHOLD)]
        return inside[0], inside[-1]

    def build_curve(self, index: int, view: Viewport) -> PlotCurve:
        """Normalize the likelihood to area 1, within `view` only if its total area is infinite."""
        x, log_max = view.build_grid(self.bulk), np.nanmax(self.log_values)
        y = np.exp(_compute_log_ratio(self.posterior, self.prior, x) - log_max)
        grid_y = np.exp(self.log_values - log_max)
        boundary = np.nan_to_num(grid_y[[0, -1]]) * np.abs(self.x[[0, -1]] - self.mode)
        points, indices = np.unique(np.concatenate([x, self.x]), return_index=True)
        area = _compute_area(points, np.concatenate([y, grid_y])[indices], view)
        if view.circular:
            area = _compute_area(self.x, grid_y, view)
        elif view.log or boundary.max() > 1e-3 * area:
            area = _compute_area(x, y, view)
        y = y / area if area > 0 else 0 * y
        return PlotCurve("likelihood", index, x, y, float(np.fmax.reduce(y, initial=0)))


def _compute_log_ratio(posterior: Univariate, prior: Univariate, x: Array) -> Array:
    """Compute log(posterior / prior) at `x`, or NaN where the prior density is negligible."""
    log_prior = curves.evaluate_log_density(prior, x)
    ratio = curves.evaluate_log_density(posterior, x) - log_prior
    return np.where((np.abs(log_prior) < _MAX_LOG_DENSITY) & (ratio < np.inf), ratio, np.nan)


def _compute_area(x: Array, y: Array, view: Viewport) -> float:
    finite = ~np.isnan(y)
    x, y = x[finite], y[finite]
    boundary = (y[0] + y[-1]) / 2 if view.integer and y.size else 0
    return float(np.trapezoid(y, np.log10(x) if view.log else x) + boundary)
