"""Interpolation of each row's CDF, for algorithms that evaluate it hundreds of times.

Quantiles at fixed probabilities are much faster to compute than a CDF. The normal score is
therefore interpolated by one polynomial through 16 quantiles and validated at the 15 between them.
A row that fails is interpolated piecewise through all 31, and a piece that fails its own validation
falls back to the exact CDF.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr

from conjframe._core.arrays import Array, Indices, Mask, TailProbability
from conjframe._distributions.base import Univariate, is_positive
from conjframe._distributions.comparison.scales import get_integration_scale
from conjframe._distributions.rows import take_rows
from conjframe._numerics.integration.stieltjes import IntegrationBounds
from conjframe._numerics.interpolation import LocalInterpolant, solve_vandermonde
from conjframe._numerics.special.log_gamma import evaluate_polynomial

_TOLERANCE = 3e-8

#: Normal scores of the knots. The even and the odd indices each form a Gauss-Hermite rule.
KNOT_SCORES, KNOT_WEIGHTS = np.empty((2, 31))
EVEN, ODD = slice(0, None, 2), slice(1, None, 2)
KNOT_SCORES[EVEN], KNOT_WEIGHTS[EVEN] = hermegauss(16)
KNOT_SCORES[ODD], KNOT_WEIGHTS[ODD] = hermegauss(15)
KNOT_WEIGHTS /= np.sqrt(2 * np.pi)
#: Indices of the knots at the median and about 1.2 standard deviations to either side.
LOWER, MEDIAN, UPPER = 12, 15, 18


def to_tail_probabilities(scores: Array) -> list[TailProbability]:
    return [TailProbability(float(ndtr(score)), float(ndtr(-score))) for score in scores]


class CdfInterpolant:
    """The CDFs of a proper distribution on its integration scale.

    `knots` contains the quantiles at `KNOT_SCORES`, with shape (knots, rows).
    """

    def __init__(self, distribution: Univariate) -> None:
        self.distribution, self.scale = distribution, get_integration_scale(distribution)
        probabilities = to_tail_probabilities(KNOT_SCORES)
        self.knots = knots = self.scale.compute_quantiles(distribution, probabilities)
        if self.scale.is_discrete:
            knots[0], knots[-1] = np.floor(knots[0]), np.ceil(knots[-1])
        # Rows whose range is not representable as a float give NaN in every result.
        knots[:, ~is_positive(knots[-1] - knots[0])] = np.nan
        self.values = self.scale.to_value(knots)
        self.spread = (self.values[UPPER] - self.values[LOWER]) / (2 * KNOT_SCORES[UPPER])
        self._width = np.fmax(2 * (knots[UPPER] - knots[LOWER]), 1e-300)

        # A shifted logarithm that makes the outer knots symmetric removes most of the skew.
        left, right = knots[MEDIAN] - knots[0], knots[-1] - knots[MEDIAN]
        curvature, rows = 1 / left - 1 / right, np.arange(left.size)
        self._curvature = np.where(np.abs(curvature) * left < 1e-9, 1e-9 / left, curvature)
        deskewed = self._remove_skew(knots[EVEN], rows)
        self._coefficients = solve_vandermonde(deskewed, KNOT_SCORES[EVEN])
        errors = self._compute_polynomial_cdf(knots[ODD], rows) - ndtr(KNOT_SCORES[ODD, None])
        #: The rows for which a single polynomial is within tolerance.
        self.is_smooth: Mask = np.asarray(self._is_close(errors, knots[ODD], rows).all(axis=0))

        (indices,) = (~self.is_smooth).nonzero()
        self._piecewise_index = (~self.is_smooth).cumsum() - 1
        compressed = self._compress_tails(knots[:, indices], indices)
        self._piecewise = LocalInterpolant(compressed, KNOT_SCORES)
        midpoints = ((knots[1:, indices] + knots[:-1, indices]) / 2).ravel()
        rows = np.tile(indices, len(knots) - 1)
        interpolated, _ = self._compute_piecewise_cdf(midpoints, rows)
        errors = interpolated - self._compute_exact_cdf(midpoints, rows)
        self._is_accurate = self._is_close(errors, midpoints, rows).reshape(len(knots) - 1, -1)

    def compute_cdf(self, t: Array, rows: Indices) -> Array:
        """Return the CDF at the points `t`, whose last axes broadcast against `rows`."""
        below = self._compute_polynomial_cdf(t, rows)
        if (piecewise := ~self.is_smooth.take(rows)).any():
            points = np.broadcast_to(t, below.shape)[..., piecewise]
            t, rows = points.ravel(), np.broadcast_to(rows[piecewise], points.shape).ravel()
            result, piece = self._compute_piecewise_cdf(t, rows)
            inaccurate = ~self._is_accurate[piece, self._piecewise_index[rows]]
            result[inaccurate] = self._compute_exact_cdf(t[inaccurate], rows[inaccurate])
            below[..., piecewise] = result.reshape(points.shape)
        return below

    def get_bounds(self, low: Array, high: Array, rows: Indices) -> IntegrationBounds:
        centre, width = self.knots[MEDIAN, rows], self._width[rows]
        return IntegrationBounds(low, high, centre, width, self.scale.is_discrete)

    def _is_close(self, errors: Array, t: Array, rows: Indices) -> Mask:
        # Weight errors by distance from the median, as the expected loss does.
        distance = np.abs(self.scale.to_value(t) - self.values[MEDIAN, rows]) / self.spread[rows]
        close: Mask = np.abs(errors) * (1 + distance / 4) < _TOLERANCE
        return close & (not self.scale.is_discrete)

    def _remove_skew(self, t: Array, rows: Indices) -> Array:
        clipped = np.maximum(t, self.knots[0].take(rows), order="C")
        np.minimum(clipped, self.knots[-1].take(rows), out=clipped)
        clipped -= self.knots[MEDIAN].take(rows)
        clipped *= self._curvature.take(rows)
        return np.asarray(np.log1p(clipped, out=clipped))

    def _compute_polynomial_cdf(self, t: Array, rows: Indices) -> Array:
        coefficients = [*self._coefficients.take(rows, axis=1)]
        score = evaluate_polynomial(self._remove_skew(t, rows), coefficients)
        return np.asarray(ndtr(score, out=score))

    def _compress_tails(self, t: Array, rows: Indices) -> Array:
        return np.asarray(np.arcsinh((t - self.knots[MEDIAN, rows]) / self._width[rows]))

    def _compute_piecewise_cdf(self, t: Array, rows: Indices) -> tuple[Array, Indices]:
        score, piece = self._piecewise(self._compress_tails(t, rows), self._piecewise_index[rows])
        return ndtr(score), piece

    def _compute_exact_cdf(self, t: Array, rows: Indices) -> Array:
        below = self.scale.compute_cdf(take_rows(self.distribution, rows), t)
        return np.where(np.isnan(self.knots[0, rows]), np.nan, below)


class ScaledInterpolant:
    """The CDFs of the variables of `base` multiplied by `value`, where 0 < value <= 1."""

    def __init__(self, base: CdfInterpolant, value: Array) -> None:
        self.base, self.value = base, value
        self._is_identity = bool((value == 1).all())
        low, high = self.scale_points(base.knots[[0, -1]])
        # Pad the upper bound: a beta's mass can concentrate within rounding error of it.
        self.low, self.high = low, high + 1e-14 * (1 + np.abs(high)) * (value < 1)

    def scale_points(self, points: Array) -> Array:
        """Map each row's `points` to the corresponding points of its scaled variable."""
        return points if self._is_identity else self.base.scale.apply_affine(points, self.value)

    def compute_cdf(self, t: Array, rows: Indices) -> Array:
        unscaled = t if self._is_identity else self.base.scale.apply_affine(t, 1 / self.value[rows])
        return self.base.compute_cdf(unscaled, rows)

    def get_bounds(self, low: Array, high: Array, rows: Indices) -> IntegrationBounds:
        bounds = self.base.get_bounds(low, high, rows)
        return bounds._replace(centre=self.base.scale.apply_affine(bounds.centre, self.value[rows]))
