"""Gamma-Poisson and gamma-exponential marginal likelihoods, in the log mean rate and log shape."""

from functools import cached_property

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._fitting.groups import WeightedGroups
from conjframe._fitting.histogram import CountHistogram
from conjframe._fitting.likelihoods import base
from conjframe._fitting.likelihoods.base import MIN_SHAPE, GroupSizes, Likelihood, StrengthSpec
from conjframe._fitting.newton import ValueGradientHessian
from conjframe._plan.fields import Labels, Values


class GammaLikelihood(Likelihood):
    size_name = "exposure"

    @cached_property
    def histogram(self) -> CountHistogram:
        return CountHistogram(self.obs["events"], self.strata)

    def is_identifiable(self, coefficient_count: int) -> Mask:
        group_count = self.count_groups(self.obs[self.size_name] > 0)
        return (self.compute_magnitude() >= 0.5) & (group_count > coefficient_count)

    def compute_magnitude(self) -> Array:
        return self.strata.sum(self.obs["events"])

    def initialize_theta(self) -> Array:
        events, exposure = self.obs["events"], self.obs[self.size_name]
        mean_exposure = self.strata.broadcast_to_rows(self.strata.compute_mean(exposure))
        exposure = np.where(exposure > 0, exposure, mean_exposure)
        mean, variance = self.estimate_moments(events / exposure, GroupSizes(exposure, self.strata))
        return np.asarray(np.log([mean, 1 / (variance / mean**2 + 0.5 / self.compute_magnitude())]))

    def describe_strengths(self, start: Array) -> list[StrengthSpec]:
        sizes = GroupSizes(self.obs["events"] + 0.5, self.strata)
        return [StrengthSpec(1, slice(1), sizes, MIN_SHAPE)]

    def evaluate_objective(self, theta: Array) -> ValueGradientHessian:
        events, exposure = self.obs["events"], self.obs[self.size_name]
        return evaluate_gamma_marginal(theta, events, exposure, self.histogram, self.strata)

    @staticmethod
    def compute_penalty(location: Array, start: Array) -> ValueGradientHessian:
        # The penalty vanishes above the overall rate, so that it cannot make the mean diverge.
        weight = 1 / (1 + np.exp(location - start))
        value = -np.logaddexp(0, start - location)[0] / 2
        return ValueGradientHessian(value, weight / 2, (weight * (weight - 1) / 2)[None])

    @staticmethod
    def compute_prior(theta: Array, covariance: Array, labels: Labels) -> Values:
        shape = base.discount_strength(np.exp(theta[1]), covariance[0, 0])
        return {"shape": shape, "rate": shape * np.exp(-theta[0])}


def evaluate_gamma_marginal(
    theta: Array, events: Array, exposure: Array, histogram: CountHistogram, strata: WeightedGroups
) -> ValueGradientHessian:
    """Return log E[rate^events exp(-rate exposure)] at `theta` = (log mean, log shape)."""
    shape, log_scale = np.exp(theta[1]), theta[0] - theta[1]
    ratio = exposure * strata.broadcast_to_rows(np.exp(log_scale))
    log_factor, shrinkage = np.log1p(ratio), 1 / (1 + ratio)
    weight, post_shape = ratio * shrinkage, events + strata.broadcast_to_rows(shape)
    expected, total = post_shape * weight, strata.sum(events)
    rising, decay = histogram.sum_log_rising(shape), shape * strata.sum(log_factor)
    slope, curvature = total - strata.sum(expected), strata.sum(expected * shrinkage)
    prior_weight = shape * strata.sum(weight)
    mixed = curvature - prior_weight
    value = rising[0] + total * log_scale - strata.sum(post_shape * log_factor)
    hessian = np.array([[-curvature, mixed], [mixed, rising[2] - decay + prior_weight - mixed]])
    return ValueGradientHessian(value, np.array([slope, rising[1] - decay - slope]), hessian)


class ExponentialLikelihood(GammaLikelihood):
    """The gamma-Poisson likelihood with the total duration as exposure."""

    size_name = "duration"

    @classmethod
    def get_group_sizes(cls, obs: Values) -> Array:
        # An event with zero duration is also informative. Only the sign of this sum is used.
        return obs["duration"] + obs["events"]
