"""Comparison of arms with continuous distributions: best arm, expected loss, difference, ratio."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from conjframe._core.arrays import Array, Indices, Mask
from conjframe._distributions.base import Univariate
from conjframe._distributions.comparison import cdf_interpolation as knot
from conjframe._distributions.comparison.cdf_interpolation import CdfInterpolant, ScaledInterpolant
from conjframe._numerics.integration.stieltjes import integrate_stieltjes
from conjframe._numerics.roots import find_root

#: Maps the root-finding variable and the indices of the active pairs to a factor and a shift.
type AffineMap = Callable[[Array, Indices], tuple[Array, Array]]

#: A variable is treated as positive if P(X <= 0) is at most this.
NEGLIGIBLE_MASS = 1e-9

_RULE_TOLERANCE = 2e-7
# Bounds the root-finding variable and the log ratio, so that exp and sinh do not overflow.
_BOUND = 700.0


class ArmComparison:
    """Compares the variables `distribution` * `value`. Arms and controls are row indices."""

    def __init__(self, distribution: Univariate, value: Array) -> None:
        self.cdfs, self.value = CdfInterpolant(distribution), value

    def compute_best_and_loss(self, arms: Indices, sign: int) -> tuple[Array, Array]:
        """Return the probability of being best and the expected loss of each of `arms`.

        `arms` has shape (arms, experiments). `sign` is 1 if higher is better, and -1 otherwise.
        """
        cdfs, columns = self.cdfs, np.arange(arms.shape[1])
        unit, weights = self.value[arms].max(axis=0), np.ones_like(self.value)
        value = weights[arms] = self.value[arms] / unit
        scaled = ScaledInterpolant(cdfs, weights)
        worst, best = (scaled.low[arms], scaled.high[arms])[::sign]
        # The best value is at least the worst case of the maximin arm.
        maximin = (sign * worst).argmax(axis=0)
        low, high = (worst[maximin, columns], sign * (sign * best).max(axis=0))[::sign]

        mean = cdfs.distribution.compute_mean()[arms] * value
        spread = np.abs(mean - cdfs.values[knot.LOWER, arms] * value).max(axis=0)
        has_mean = spread > 0

        def compute_integrand(t: Array, problems: Indices) -> tuple[Array, Array]:
            below = scaled.compute_cdf(t[:, None], arms.take(problems, axis=1))
            # The lower bound avoids 0 / 0 when one arm is divided out of the product.
            prob_worse = np.maximum(below if sign > 0 else 1 - below, 1e-100)
            joint = prob_worse.prod(axis=1, keepdims=True)
            regret = prob_worse[:, maximin[problems], np.arange(problems.size)][:, None] - joint
            x = np.where(has_mean[problems], cdfs.scale.to_value(t) / spread[problems], 0.0)
            return np.hstack([joint / prob_worse, regret]), np.hstack([below, x[:, None]])

        reference = maximin, columns
        bounds = scaled.get_bounds(low, high, arms[reference])
        sums = integrate_stieltjes(compute_integrand, bounds, (len(arms) + 1,))
        downside, upside = (self._compute_tail_excess(side)[arms] * value for side in (-sign, sign))
        tails = downside[reference] + upside.sum(axis=0) - upside[reference]
        # Expected losses differ by the differences of the means, so only one is integrated.
        loss = sums[-1] * spread + tails * (len(arms) > 1) + sign * (mean[maximin, columns] - mean)
        return np.clip(sums[:-1], 0, 1), np.where(has_mean, np.maximum(loss, 0) * unit, np.nan)

    def _compute_tail_excess(self, side: int) -> Array:
        """Return the expected excess over the outermost knot, significant in power-law tails."""
        values = self.cdfs.values[::side]
        last, previous = np.abs(values[[-1, -2]] - values[knot.MEDIAN])
        mass, previous_mass = ndtr(-knot.KNOT_SCORES[[-1, -2]])
        exponent = np.nan_to_num(np.log(last / previous) / np.log(previous_mass / mass))
        return np.asarray(mass * last * exponent / (1 - exponent))

    def pair_arms(self, arms: Indices, controls: Indices) -> ArmPairs:
        return ArmPairs(self, arms, controls)


class ArmPairs:
    """Pairs of an arm A and its control C. All results derive from P(A < factor * C + shift)."""

    def __init__(self, comparison: ArmComparison, arms: Indices, controls: Indices) -> None:
        self.cdfs, self.arms, self.controls = comparison.cdfs, arms, controls
        self.value = comparison.value[arms]
        self.ratio = comparison.value[controls] / self.value
        self.is_smooth = self.cdfs.is_smooth[arms] & self.cdfs.is_smooth[controls]
        self.indices = np.arange(arms.size)

    def compute_win_probability(self, margin: Array, sign: int) -> Array:
        below = self._integrate_adaptive(self.indices, self.ratio, sign * margin / self.value)
        return np.clip(1 - below if sign > 0 else below, 0, 1)

    def compute_difference_quantile(self, probability: float) -> Array:
        """Return the quantile of A - C at `probability`."""
        centre, spread = self._approximate_difference(self.cdfs.values, self.ratio)

        def to_affine(y: Array, pairs: Indices) -> tuple[Array, Array]:
            return self.ratio[pairs], centre[pairs] + spread[pairs] * np.sinh(y)

        roots = self._find_quantile(to_affine, probability, np.ones(self.indices.size, bool))
        return to_affine(roots, self.indices)[1] * self.value

    def compute_ratio_quantile(self, probability: float) -> Array:
        """Return the quantile of A / C at `probability`, or NaN unless C is positive."""
        values, positive = self.cdfs.values, self._is_positive[self.arms]
        log_centre, log_spread = self._approximate_difference(np.log(np.maximum(values, 1e-300)), 1)
        control_median = values[knot.MEDIAN, self.controls]
        centre = values[knot.MEDIAN, self.arms] / control_median
        spread = self._approximate_difference(values, np.abs(centre))[1] / control_median

        def to_affine(y: Array, pairs: Indices) -> tuple[Array, Array]:
            logs = np.clip(log_centre[pairs] + log_spread[pairs] * np.sinh(y), -_BOUND, _BOUND)
            linear = centre[pairs] + spread[pairs] * np.sinh(y)
            return np.where(positive[pairs], np.exp(logs), linear), np.zeros_like(y)

        roots = self._find_quantile(to_affine, probability, self._is_positive[self.controls])
        factor = to_affine(roots, self.indices)[0]
        return np.where(factor < np.exp(_BOUND), factor / self.ratio, np.nan)

    @cached_property
    def _is_positive(self) -> Mask:
        zero = np.zeros_like(self.cdfs.spread)
        return self.cdfs.distribution.compute_prob_below(zero) <= NEGLIGIBLE_MASS

    def _approximate_difference(self, knots: Array, factor: Array | float) -> tuple[Array, Array]:
        """Return the approximate centre and spread of A - factor * C."""
        central = knots[[knot.LOWER, knot.MEDIAN, knot.UPPER]]
        a, c = central[:, self.arms], central[:, self.controls] * factor
        spread = np.hypot(a[2] - a[0], c[2] - c[0]) / (2 * knot.KNOT_SCORES[knot.UPPER])
        # The central knots coincide when nearly all the mass is at one end of the support.
        full_range = np.abs(knots[-2, self.arms] - knots[1, self.arms])
        return a[1] - c[1], np.where(spread > 0, spread, full_range)

    def _find_quantile(self, to_affine: AffineMap, probability: float, mask: Mask) -> Array:
        """Solve P(A < factor * C + shift) = `probability` for the pairs in `mask`.

        Gauss-Hermite quadrature is tried first. If its two rules disagree, its root is the initial
        value for a second search with the slower adaptive quadrature.
        """
        target = ndtri(probability)

        def refine_roots(below: Callable[..., Array], active: Mask) -> None:
            def compute_secant(y: Array, *state: Array) -> tuple[Array, Array]:
                pairs, last_y, last = state[0].astype(np.intp), state[1], state[2]
                mass = below(pairs, *to_affine(y, pairs))
                error = ndtri(np.clip(mass, 1e-15, 1 - 1e-15)) - target
                slope = (error - last) / (y - last_y)
                last_y[:], last[:] = y, error
                # Keep the last plausible slope: an extreme initial slope would stop the search.
                slopes[pairs] = np.where((slope > 1e-2) & (slope < 1e2), slope, slopes[pairs])
                return error, np.where(np.isfinite(slope), slope, slopes[pairs])

            bound = np.full(active.sum(), _BOUND)
            pairs = self.indices[active].astype(np.float64)
            history = np.full((2, bound.size), np.nan)
            solution = find_root(compute_secant, roots[active], -bound, bound, pairs, *history)
            roots[active] = np.where(np.abs(solution) < _BOUND - 1, solution, np.nan)

        roots = np.full(self.indices.size, np.arcsinh(target))
        slopes = np.full(self.indices.size, np.hypot(1, target))
        refine_roots(self._integrate_fixed, mask)
        below = self._integrate_fixed(self.indices, *to_affine(roots, self.indices), knot.ODD)
        accurate = self.is_smooth & (np.abs(below - probability) < _RULE_TOLERANCE)
        roots[np.isnan(roots)] = 0
        refine_roots(self._integrate_adaptive, ~accurate & mask)
        return np.where(mask, roots, np.nan)

    def _integrate_fixed(
        self, pairs: Indices, factor: Array, shift: Array, rule: slice = knot.EVEN
    ) -> Array:
        """Apply Gauss-Hermite quadrature over the narrower variable, so the integrand is smooth."""
        cdfs, arms, controls = self.cdfs, self.arms[pairs], self.controls[pairs]
        swap = cdfs.spread[arms] < factor * cdfs.spread[controls]
        event = _Inequality(arms, controls, factor, shift).to_complement(swap)
        points = event.compute_thresholds(cdfs, cdfs.knots[rule].take(event.right, axis=1))
        below = cdfs.compute_cdf(points, event.left)
        return np.asarray(np.abs(swap - np.einsum("n,np->p", knot.KNOT_WEIGHTS[rule], below)))

    def _integrate_adaptive(self, pairs: Indices, factor: Array, shift: Array) -> Array:
        """Apply adaptive quadrature, at each end over the variable whose support ends there.

        Integrating over the other variable would make the integrand non-smooth, which takes dozens
        of panels to resolve.
        """
        cdfs, arms, controls = self.cdfs, self.arms[pairs], self.controls[pairs]
        swap = cdfs.scale.apply_affine(cdfs.knots[0, controls], factor, shift) == -np.inf
        event = _Inequality(arms, controls, factor, shift).to_complement(swap)
        low, high = cdfs.knots[0, event.right], cdfs.knots[-1, event.right]
        (saturated,) = (event.compute_thresholds(cdfs, high) == np.inf).nonzero()
        remainder = np.zeros(pairs.size)
        if saturated.size:
            subset = event.take_events(saturated)
            high[saturated], remainder[saturated] = _integrate_upper_half(cdfs, subset)
        return np.asarray(np.abs(swap - (event.integrate_probability(cdfs, low, high) + remainder)))


class _Inequality(NamedTuple):
    """The events left < factor * right + shift. `left` and `right` are rows of an interpolant."""

    left: Indices
    right: Indices
    factor: Array
    shift: Array

    def take_events(self, events: Indices) -> _Inequality:
        left, right, factor, shift = self
        return _Inequality(left[events], right[events], factor[events], shift[events])

    def to_complement(self, mask: Mask | bool = True) -> _Inequality:
        """Replace the events in `mask` with their complements."""
        left, right, factor, shift = self
        complement = right, left, 1 / factor, -shift / factor
        return _Inequality(*(np.where(mask, *pair) for pair in zip(complement, self, strict=True)))

    def compute_thresholds(self, cdfs: CdfInterpolant, t: Array) -> Array:
        """Return the upper bound on `left` when `right` is at the point `t`."""
        return cdfs.scale.apply_affine(t, self.factor, self.shift)

    def integrate_probability(self, cdfs: CdfInterpolant, low: Array, high: Array) -> Array:
        """Return the joint probability of each event and `low` < right < `high`."""

        def compute_integrand(t: Array, events: Indices) -> tuple[Array, Array]:
            subset = self.take_events(events)
            thresholds = subset.compute_thresholds(cdfs, t)
            return cdfs.compute_cdf(thresholds, subset.left), cdfs.compute_cdf(t, subset.right)

        return integrate_stieltjes(compute_integrand, cdfs.get_bounds(low, high, self.right))


def _integrate_upper_half(cdfs: CdfInterpolant, event: _Inequality) -> tuple[Array, Array]:
    """Return a split point of `right`, and the joint probability of `event` and right above it.

    The split point is midway to the value at which the threshold exceeds the support of `left`.
    """
    left_bounds, right_bounds = (cdfs.knots[[0, -1]][:, rows] for rows in (event.left, event.right))
    complement, left_high = event.to_complement(), left_bounds[1]
    crossing = np.clip(complement.compute_thresholds(cdfs, left_high), *right_bounds)
    half = np.full(crossing.size, 0.5)
    middle = cdfs.scale.apply_affine(crossing, half, half * cdfs.values[0, event.right])
    middle = np.clip(middle, *right_bounds)
    threshold = np.clip(event.compute_thresholds(cdfs, middle), *left_bounds)
    both_below = cdfs.compute_cdf(middle, event.right) * cdfs.compute_cdf(threshold, event.left)
    return middle, 1 - both_below - complement.integrate_probability(cdfs, threshold, left_high)
