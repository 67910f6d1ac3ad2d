"""The base class of the conjugate distributions for both parameters of a gamma or a beta."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._distributions.base import JointDistribution, Quantity, is_positive
from conjframe._distributions.quadrature import MAX_PSEUDO_COUNT, QuadratureDistribution
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.special.divergences import Divergence, merge_divergences
from conjframe._plan.fields import Values

# Below this, the values agree to ten digits and the density is too noisy to integrate quickly.
_MIN_LOG_GAP = 1e-20


@dataclass(frozen=True)
class PseudoSampleDistribution(JointDistribution):
    """A density proportional to the likelihood of `count` pseudo-observations.

    Their mean is `centre` and their mean divergence from it is `log_gap`. The likelihood is divided
    by the shape parameters raised to `power`, so that a vague prior can be flat in their logs.
    """

    count: Array
    centre: Array
    log_gap: Array
    power: Array

    divergence: ClassVar[Divergence]

    @abstractmethod
    def compute_log_normalizer(self) -> Array: ...

    @abstractmethod
    def draw_all_quantities(self, streams: Streams) -> Values:
        """Draw all the quantities of `get_quantities` jointly."""

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.count, self.centre, self.log_gap, self.power

    def is_proper(self) -> Mask:
        is_valid = is_positive(self.count, self.log_gap - _MIN_LOG_GAP)
        return is_valid & (self.count <= MAX_PSEUDO_COUNT)

    def get_strength(self) -> Array:
        return self.count

    def draw_quantities(self, streams: Streams, of: Quantity) -> Values:
        draws, default = self.draw_all_quantities(streams), next(iter(self.get_quantities()))
        return {label: draws[label or default] for label in self.get_marginals(of)}

    def add_observations(self, count: Array, centre: Array, log_gap_sum: Array) -> Self:
        total, divergence = self.count + count, type(self).divergence
        centre, between_sum = merge_divergences(divergence, self.count, self.centre, count, centre)
        log_gap = (self.count * self.log_gap + log_gap_sum + between_sum) / total
        return type(self)(total, centre, np.where(count > 0, log_gap, self.log_gap), self.power)

    def compute_log_evidence(self, count: Array, centre: Array, log_gap_sum: Array) -> Array:
        """Return the log marginal likelihood of the sample's logs (gamma) or logits (beta)."""
        posterior = self.add_observations(count, centre, log_gap_sum)
        return posterior.compute_log_normalizer() - self.compute_log_normalizer()


@dataclass(frozen=True)
class PseudoSampleMarginal(QuadratureDistribution):
    """The marginal distribution of one quantity of `joint`."""

    joint: PseudoSampleDistribution

    def is_proper(self) -> Mask:
        return self.joint.is_proper()

    def get_strength(self) -> Array:
        return self.joint.count
