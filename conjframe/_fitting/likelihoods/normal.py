"""Marginal likelihood of normal and log-normal samples under a normal-inverse-gamma prior.

Given mu and kappa, the precision of a group has a gamma-Poisson likelihood, with half its count as
the events and half its sum of squared deviations as the exposure.
"""

from functools import cached_property

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._fitting.groups import WeightedGroups
from conjframe._fitting.histogram import CountHistogram
from conjframe._fitting.likelihoods import base
from conjframe._fitting.likelihoods.base import MIN_SHAPE, GroupSizes, Likelihood, StrengthSpec
from conjframe._fitting.likelihoods.gamma_poisson import GammaLikelihood, evaluate_gamma_marginal
from conjframe._fitting.likelihoods.normal_kappa import KappaBoundObjective
from conjframe._fitting.likelihoods.normal_known_variance import KnownVarianceLikelihood
from conjframe._fitting.newton import ValueGradientHessian
from conjframe._plan.fields import Labels, Values


class NormalLikelihood(Likelihood):
    is_log_scale = False
    extra_names = ("log_kappa", "log_precision", "log_shape")

    @cached_property
    def histogram(self) -> CountHistogram:
        return CountHistogram(self.obs["count"] / 2, self.strata)

    def is_identifiable(self, coefficient_count: int) -> Mask:
        # Without within-group variation, the within- and between-group variances are confounded.
        samples = self.count_groups(self.obs["count"] > 1)
        return (samples > coefficient_count) & (self.strata.sum(self.obs["ssd"]) > 0)

    def to_robust(self) -> Likelihood:
        count, ssd = self.obs["count"], self.obs["ssd"]
        df = np.maximum(count - 1, 0)
        pooled = self.strata.sum(ssd) / self.strata.sum(df)
        noise = self.strata.broadcast_to_rows(pooled) * np.ones_like(count)
        # A constant sample has unbounded likelihood at variance 0, so its ssd is set to the pooled
        # variance.
        squares = np.where(ssd > 0, ssd, noise) * (df > 0)
        means = {"noise": noise, "precision": count / noise}
        variances = {"events": df / 2, "exposure": squares / 2}
        return _CompositeLikelihood(self.obs | means | variances, self.strata, self.labels)

    def compute_magnitude(self) -> Array:
        return self.strata.sum(self.obs["count"])

    def initialize_theta(self) -> Array:
        mean, between = self.estimate_moments(self.obs["mean"], self.sizes)
        df = self.obs["count"] * (self.obs["ssd"] > 0)
        within = self.strata.sum(self.obs["ssd"]) / self.strata.sum(df)
        log_kappa = -np.log(between / within + 1 / self.compute_magnitude())
        return np.array([mean, log_kappa, -np.log(within), np.ones_like(mean)])

    def describe_strengths(self, start: Array) -> list[StrengthSpec]:
        half = GroupSizes(self.obs["count"] / 2, self.strata)
        kappa = StrengthSpec(1, slice(1), self.sizes, 0.0)
        return [kappa, StrengthSpec(3, slice(2, 3), half, MIN_SHAPE)]

    def evaluate_objective(self, theta: Array) -> ValueGradientHessian:
        total, count = self.strata.sum, self.obs["count"]
        logs = np.array([theta[1], theta[3], theta[3] - theta[2]])
        kappa, shape, scale = self.strata.broadcast_to_rows(np.exp(logs))
        residual = self.obs["mean"] - self.strata.broadcast_to_rows(theta[0])
        fraction = count / (count + kappa)
        weight = kappa * fraction
        exposure = (self.obs["ssd"] + weight * residual**2) / 2
        inner = evaluate_gamma_marginal(theta[2:], count / 2, exposure, self.histogram, self.strata)

        # Chain rule through the exposure, whose derivatives are `slopes` and `curvatures`.
        slopes = np.array([-weight * residual, weight * fraction * residual**2 / 2])
        mixed = slopes[0] * fraction
        curvatures = np.array([[weight, mixed], [mixed, slopes[1] * (2 * fraction - 1)]])
        post_scale = scale + exposure
        precision = (shape + count / 2) / post_scale
        cross_terms = np.array([-precision * scale, precision * scale - shape]) / post_scale
        gradient = np.concatenate([-total(precision * slopes), inner.gradient])
        hessian = np.empty((4, *theta.shape))
        hessian[:2, :2] = total(precision * (slopes * slopes[:, None] / post_scale - curvatures))
        hessian[:2, 2:] = total(slopes[:, None] * cross_terms)
        hessian[2:, :2], hessian[2:, 2:] = hessian[:2, 2:].swapaxes(0, 1), inner.hessian
        gradient[1] += total(fraction) / 2
        hessian[1, 1] -= total(fraction * (1 - fraction)) / 2
        value = inner.value - total(np.log1p(count / kappa)) / 2
        return ValueGradientHessian(value, gradient, hessian)

    @staticmethod
    def compute_prior(theta: Array, covariance: Array, labels: Labels) -> Values:
        precision = np.exp(theta[2])
        shape = base.discount_strength(np.exp(theta[3]), covariance[2, 2])
        kappa = 1 / (np.exp(-theta[1]) + covariance[0, 0] * precision)
        return {"mu": theta[0], "kappa": kappa, "shape": shape, "scale": shape / precision}


class LogNormalLikelihood(NormalLikelihood):
    """The normal likelihood of the statistics of the logarithms."""

    def __init__(self, obs: Values, strata: WeightedGroups, labels: Labels) -> None:
        renamed = {"count": obs["count"], "mean": obs["log_mean"], "ssd": obs["log_ssd"]}
        super().__init__(renamed, strata, labels)


class _CompositeLikelihood(NormalLikelihood):
    """Composite likelihood: means at the pooled variance, and variances from within samples only.

    The full likelihood gives more weight to the mean of a group with a small variance. In skewed
    data, such as ratings, mean and variance are correlated, which would bias the prior mean.
    """

    def to_robust(self) -> Likelihood:
        return self

    def build_bound(self, theta: Array) -> KappaBoundObjective:
        prior_shape = np.exp(theta[3])
        shape = prior_shape + self.obs["events"]
        obs = {"count": self.obs["count"], "gap": self.obs["mean"] - theta[0], "shape": shape}
        obs["precision"] = shape / (prior_shape * np.exp(-theta[2]) + self.obs["exposure"])
        obs["log_kappa"] = np.broadcast_to(theta[1], shape.shape)
        return KappaBoundObjective(obs, self.strata, ())

    @cached_property
    def components(self) -> list[Likelihood]:
        arguments = self.obs, self.strata, ()
        return [KnownVarianceLikelihood(*arguments), GammaLikelihood(*arguments)]

    def evaluate_objective(self, theta: Array) -> ValueGradientHessian:
        log_precision = theta[1] - np.log(self.strata.max(self.obs["noise"]))
        means = self.components[0].evaluate_objective(np.array([theta[0], log_precision]))
        variances = self.components[1].evaluate_objective(theta[2:])
        hessian = np.zeros((4, *theta.shape))
        hessian[:2, :2], hessian[2:, 2:] = means.hessian, variances.hessian
        gradient = np.concatenate([means.gradient, variances.gradient])
        return ValueGradientHessian(means.value + variances.value, gradient, hessian)
