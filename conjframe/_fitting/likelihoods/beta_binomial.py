"""Beta-binomial marginal likelihood, as a two-level Dirichlet. The location is the logit mean."""

from functools import cached_property

import numpy as np

from conjframe._core.arrays import Array
from conjframe._fitting.likelihoods.dirichlet_categorical import DirichletLikelihood, compute_alphas
from conjframe._plan.fields import Labels, Values


class BetaLikelihood(DirichletLikelihood):
    size_name = "trials"

    @staticmethod
    def get_location_labels(labels: Labels) -> Labels:
        return ("",)

    @cached_property
    def counts(self) -> Array:
        counts = np.empty((2, self.strata.row_count))
        # Rounding in weighted sums can make successes exceed trials by one ulp.
        np.minimum(self.obs["successes"], self.totals, out=counts[0])
        np.subtract(self.totals, counts[0], out=counts[1])
        return counts

    @staticmethod
    def compute_prior(theta: Array, covariance: Array, labels: Labels) -> Values:
        alpha, beta = compute_alphas(theta, covariance)
        return {"alpha": alpha, "beta": beta}
