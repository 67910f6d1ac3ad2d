"""Marginal likelihood of normal means with known precision. The strength is the prior precision."""

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._fitting.likelihoods.base import Likelihood, StrengthSpec
from conjframe._fitting.newton import ValueGradientHessian
from conjframe._plan.fields import Labels, Values


class KnownVarianceLikelihood(Likelihood):
    is_log_scale = False
    size_name = "precision"

    def is_identifiable(self, coefficient_count: int) -> Mask:
        return self.strata.total_weights > coefficient_count

    def initialize_theta(self) -> Array:
        mean, variance = self.estimate_moments(self.obs["mean"], self.sizes)
        return np.array([mean, -np.log(variance + 1 / self.strata.sum(self.obs["precision"]))])

    def describe_strengths(self, start: Array) -> list[StrengthSpec]:
        return [StrengthSpec(1, slice(1), self.sizes, 0.0)]

    def evaluate_objective(self, theta: Array) -> ValueGradientHessian:
        total = self.strata.sum
        residual = self.obs["mean"] - self.strata.broadcast_to_rows(theta[0])
        ratio = self.obs["precision"] * self.strata.broadcast_to_rows(np.exp(-theta[1]))
        weight, fraction = self.obs["precision"] / (1 + ratio), ratio / (1 + ratio)
        score = weight * residual
        squares, mixed = score * residual, total(score * fraction)
        curvature = total(fraction * (fraction - 1 + squares * (1 - 2 * fraction))) / 2
        gradient = np.array([total(score), total(fraction * (1 - squares)) / 2])
        hessian = np.array([[-total(weight), mixed], [mixed, curvature]])
        return ValueGradientHessian(-total(np.log1p(ratio) + squares) / 2, gradient, hessian)

    @staticmethod
    def compute_prior(theta: Array, covariance: Array, labels: Labels) -> Values:
        return {"mu": theta[0], "sigma": np.sqrt(np.exp(-theta[1]) + covariance[0, 0])}
