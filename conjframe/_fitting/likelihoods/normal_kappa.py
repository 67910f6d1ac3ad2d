"""An upper bound on kappa, estimated mainly from the low-variance groups.

Under a normal-inverse-gamma prior, the variance of a group's mean is proportional to the variance
within the group. If the data violate this, a kappa that fits the high-variance groups overshrinks
the low-variance groups.
"""

from functools import cached_property

import numpy as np

from conjframe._core.arrays import Array
from conjframe._fitting.likelihoods.base import GroupSizes, Objective, StrengthSpec
from conjframe._fitting.newton import ValueGradientHessian
from conjframe._plan.fields import Labels


class KappaBoundObjective(Objective):
    """Weighted Student t likelihood of each mean's residual `gap`, given its sample variance.

    `shape` and `precision` are the posterior shape and mean of the group's precision, given that
    variance. Each group is weighted by that precision. The weights are independent of the
    residuals, so they do not bias the maximizer when the model holds.
    """

    extra_names = ("log_kappa",)

    @staticmethod
    def get_location_labels(labels: Labels) -> Labels:
        return ()

    @cached_property
    def weights(self) -> Array:
        precision = self.obs["precision"]
        mean_precision = self.strata.broadcast_to_rows(self.strata.compute_mean(precision))
        return np.asarray(precision / mean_precision)

    def initialize_theta(self) -> Array:
        return self.strata.max(self.obs["log_kappa"])[None]

    def describe_strengths(self, start: Array) -> list[StrengthSpec]:
        return [StrengthSpec(0, slice(0), GroupSizes(self.obs["count"], self.strata), 0.0)]

    def evaluate_objective(self, theta: Array) -> ValueGradientHessian:
        count, shape, residual = self.obs["count"], self.obs["shape"], self.obs["gap"]
        kappa = self.strata.broadcast_to_rows(np.exp(theta[0]))
        fraction = count / (count + kappa)
        squares = residual**2 * self.obs["precision"] * kappa * fraction / (2 * shape)
        inverse = 1 / (1 + squares)
        influence = (shape + 0.5) * squares * inverse
        slope = fraction * (0.5 - influence)
        value = np.log(kappa * fraction) / 2 - (shape + 0.5) * np.log1p(squares)
        curvature = (fraction - 1) * slope - fraction**2 * influence * inverse
        totals = self.strata.sum(np.array([value, slope, curvature]) * self.weights)
        return ValueGradientHessian(totals[0], totals[1:2], totals[None, 2:])
