"""The interface of a marginal likelihood, which a model needs for its prior to be fitted."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._fitting.groups import WeightedGroups
from conjframe._fitting.newton import ValueGradientHessian
from conjframe._plan.fields import Labels, Values

#: A gamma or beta distribution with a much smaller shape has nearly all its mass near zero.
MIN_SHAPE = 0.25


class GroupSizes:
    """The sample size, exposure or precision of each group."""

    def __init__(self, values: Array, strata: WeightedGroups) -> None:
        self.values = values
        #: The geometric mean of each stratum, which is insensitive to a single large group.
        self.geometric_mean: Array = np.exp(strata.compute_mean(np.log(values)))


class StrengthSpec(NamedTuple):
    """The index in `theta` of a log prior strength, and the scales used to adjust it."""

    position: int
    #: The parameters that define the mean to which this strength applies.
    means: slice
    #: The sample sizes of the groups, in the units of this strength.
    sizes: GroupSizes
    #: The strength below which the prior concentrates at a boundary of its support, or 0 if none.
    minimum: Array | float


class Objective(ABC):
    """A log likelihood of groups, arranged in strata that share their parameters.

    The parameter vector `theta` has the locations, on the link scale, followed by the parameters
    in `extra_names`. With covariates, each group is passed as a separate stratum.
    """

    #: Whether the link function is log or logit, rather than the identity.
    is_log_scale: ClassVar[bool] = True
    extra_names: ClassVar[tuple[str, ...]] = ("log_strength",)

    def __init__(self, obs: Values, strata: WeightedGroups, labels: Labels) -> None:
        self.obs, self.strata, self.labels = obs, strata, labels

    @staticmethod
    def get_location_labels(labels: Labels) -> Labels:
        """Return one label per location parameter. A single location has the empty label."""
        return ("",)

    def compute_magnitude(self) -> Array:
        """Return the magnitude of the terms that cancel in each stratum's log likelihood."""
        return self.strata.total_weights

    @abstractmethod
    def initialize_theta(self) -> Array:
        """Return an initial `theta`, biased toward a weak prior to find that maximum first."""

    @abstractmethod
    def describe_strengths(self, start: Array) -> list[StrengthSpec]: ...

    @abstractmethod
    def evaluate_objective(self, theta: Array) -> ValueGradientHessian:
        """Return each stratum's log likelihood, up to a constant, with its gradient and Hessian."""

    def to_robust(self) -> Objective:
        """Return the objective that method="adjusted" maximizes instead of this one."""
        return self

    def build_bound(self, theta: Array) -> Objective | None:
        """Return an objective whose maximizer is an upper bound on some extra parameters.

        `theta` has the fitted parameters of each group.
        """
        return None

    @staticmethod
    def compute_penalty(location: Array, start: Array) -> ValueGradientHessian | None:
        """Return the log likelihood of half a pseudo-observation, which keeps the mean positive."""
        return None


class Likelihood(Objective):
    """The marginal likelihood of a model, with the parameter of each group integrated out."""

    #: The sufficient statistic that measures the sample size. Its levels, if any, are summed.
    size_name: ClassVar[str] = "count"

    @classmethod
    def get_group_sizes(cls, obs: Values) -> Array:
        """Return the sample size of each group. Groups of size 0 are excluded from the fit."""
        sizes = obs[cls.size_name]
        return sizes if sizes.ndim == 1 else np.asarray(sizes.sum(axis=0))

    @cached_property
    def sizes(self) -> GroupSizes:
        return GroupSizes(self.get_group_sizes(self.obs), self.strata)

    @abstractmethod
    def is_identifiable(self, coefficient_count: int) -> Mask:
        """Return the mask of strata with enough data for the variance and the coefficients."""

    @staticmethod
    @abstractmethod
    def compute_prior(theta: Array, covariance: Array, labels: Labels) -> Values:
        """Return the prior of a new group, including the uncertainty of the fitted mean."""

    def estimate_moments(self, rates: Array, sizes: GroupSizes) -> tuple[Array, Array]:
        """Return the mean of `rates`, downweighting small groups, and the unweighted variance."""
        weights = sizes.values + self.strata.broadcast_to_rows(sizes.geometric_mean)
        np.divide(sizes.values, weights, out=weights)
        mean = self.strata.sum(rates * weights) / self.strata.sum(weights)
        deviations = rates - self.strata.broadcast_to_rows(mean)
        return mean, self.strata.compute_mean(np.square(deviations, out=deviations))

    def count_groups(self, mask: Mask) -> Array:
        return self.strata.sum(mask.astype(np.float64))


def discount_strength(strength: Array, uncertainty: Array) -> Array:
    """Return the strength of a new group's prior, if the mean has strength 1 / `uncertainty`."""
    return strength / (1 + uncertainty * (1 + strength))
