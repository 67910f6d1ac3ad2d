"""Dirichlet-multinomial marginal likelihood. Locations are log odds against a reference level."""

from functools import cached_property

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._fitting.histogram import CountHistogram
from conjframe._fitting.likelihoods import base
from conjframe._fitting.likelihoods.base import MIN_SHAPE, Likelihood, StrengthSpec
from conjframe._fitting.newton import ValueGradientHessian
from conjframe._plan.fields import Labels, Values


class DirichletLikelihood(Likelihood):
    """Uses the levels in sorted order, so that a saved fit is independent of `levels=`."""

    @staticmethod
    def get_location_labels(labels: Labels) -> Labels:
        return tuple(sorted(labels)[:-1])

    @cached_property
    def counts(self) -> Array:
        return self.obs["count"][np.argsort(self.labels)]

    @cached_property
    def totals(self) -> Array:
        return self.get_group_sizes(self.obs)

    @cached_property
    def histograms(self) -> list[CountHistogram]:
        return [CountHistogram(counts, self.strata) for counts in (*self.counts, self.totals)]

    def is_identifiable(self, coefficient_count: int) -> Mask:
        # A group with one observation has no information about the between-group variance.
        level_count = (self.strata.sum(self.counts) > 0).sum(axis=0)
        group_count = self.count_groups(self.totals > 1)
        return np.asarray((level_count > 1) & (group_count > coefficient_count))

    def compute_magnitude(self) -> Array:
        return self.strata.sum(self.totals)

    def initialize_theta(self) -> Array:
        p, variances = self.estimate_moments(self.counts / self.totals, self.sizes)
        pseudocount = 0.5 / self.compute_magnitude()
        p = (p + pseudocount) / (1 + len(p) * pseudocount)
        correlation = variances.sum(axis=0) / _sum_variances(p) + pseudocount
        return np.vstack([np.log(p[:-1] / p[-1]), -np.log(correlation)])

    def describe_strengths(self, start: Array) -> list[StrengthSpec]:
        minimum = 2 * MIN_SHAPE / _sum_variances(_to_proportions(start[:-1]))
        return [StrengthSpec(len(start) - 1, slice(len(start) - 1), self.sizes, minimum)]

    def evaluate_objective(self, theta: Array) -> ValueGradientHessian:
        p, strength = _to_proportions(theta[:-1]), np.exp(theta[-1])
        alphas = zip(self.histograms, (*(p * strength), strength), strict=True)
        terms = np.stack([histogram.sum_log_rising(alpha) for histogram, alpha in alphas], axis=1)
        (value, first, second), (_, slopes, curvature) = terms[:, :-1].sum(axis=1), terms[:, :-2]
        gradient, hessian = np.empty_like(theta), np.empty((len(theta), *theta.shape))
        mean = p[:-1]
        gradient[:-1] = slopes - mean * first
        hessian[:-1, -1] = hessian[-1, :-1] = mixed = curvature - mean * second
        hessian[:-1, :-1] = _to_diagonal(curvature) - curvature * mean[:, None]
        hessian[:-1, :-1] -= mean * mixed[:, None]
        hessian[:-1, :-1] -= first * _compute_covariance(mean)
        gradient[-1], hessian[-1, -1] = first - terms[1, -1], second - terms[2, -1]
        return ValueGradientHessian(value - terms[0, -1], gradient, hessian)

    @staticmethod
    def compute_penalty(location: Array, start: Array) -> ValueGradientHessian:
        p = _to_proportions(location)
        mean, total = p[:-1], len(p) / 2
        value = np.log(p).sum(axis=0) / 2
        return ValueGradientHessian(value, 0.5 - total * mean, -total * _compute_covariance(mean))

    @staticmethod
    def compute_prior(theta: Array, covariance: Array, labels: Labels) -> Values:
        return {"alpha": compute_alphas(theta, covariance)[np.argsort(np.argsort(labels))]}


def compute_alphas(theta: Array, covariance: Array) -> Array:
    p = _to_proportions(theta[:-1])
    uncertainty = (covariance[:-1, :-1] * _compute_covariance(p[:-1])).sum(axis=(0, 1))
    return p * base.discount_strength(np.exp(theta[-1]), uncertainty / (len(p) - 1))


def _to_proportions(log_odds: Array) -> Array:
    logs = np.vstack([log_odds, np.zeros_like(log_odds[:1])])
    weights = np.exp(logs - logs.max(axis=0))
    return np.asarray(weights / weights.sum(axis=0))


def _to_diagonal(values: Array) -> Array:
    return np.eye(len(values))[..., None] * values


def _compute_covariance(p: Array) -> Array:
    """Return the covariance of a one-hot observation, which is also the softmax Jacobian of `p`."""
    return _to_diagonal(p) - p * p[:, None]


def _sum_variances(p: Array) -> Array:
    return np.asarray((p * (1 - p)).sum(axis=0))
