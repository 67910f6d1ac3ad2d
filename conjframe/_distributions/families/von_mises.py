"""The von Mises distribution, the conjugate prior of a mean direction, and its predictive."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import i0e

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, Mask
from conjframe._core.domains import NON_NEGATIVE
from conjframe._distributions.base import is_positive
from conjframe._distributions.circular import CircularDistribution
from conjframe._distributions.priors.base import Prior
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._plan.fields import Field


def compute_von_mises_log_pdf(versine: Array, kappa: Array) -> Array:
    return np.asarray(-kappa * versine - np.log(2 * np.pi * i0e(kappa)))


@dataclass(frozen=True)
class VonMisesDistribution(CircularDistribution):
    kappa: Array

    def is_proper(self) -> Mask:
        return np.isfinite(self.mu) & np.isfinite(self.kappa) & (self.kappa >= 0)

    def approximate_concentration(self) -> Array:
        return self.kappa

    def build_versine_density(self) -> tuple[Callable[..., Array], tuple[Array, ...]]:
        return compute_von_mises_log_pdf, (self.kappa,)

    def draw_sample(self, streams: Streams) -> Array:
        return repeat_per_draw(self.mu, streams) + samplers.draw_von_mises(streams, self.kappa)

    def to_scipy(self, stats: Any) -> Any:
        return stats.vonmises(self.kappa, loc=self.mu)


@dataclass(frozen=True)
class DirectionPredictive(CircularDistribution):
    """The sum of a VonMises(mu, kappa) direction and von Mises noise of concentration `noise`."""

    kappa: Array
    noise: Array

    def is_proper(self) -> Mask:
        return VonMisesDistribution(self.mu, self.kappa).is_proper() & is_positive(self.noise)

    def approximate_concentration(self) -> Array:
        return 1 / (1 / self.kappa + 1 / self.noise)

    def build_versine_density(self) -> tuple[Callable[..., Array], tuple[Array, ...]]:
        return _compute_convolution_log_pdf, (self.kappa, self.noise)

    def draw_sample(self, streams: Streams) -> Array:
        direction = samplers.draw_von_mises(streams.spawn_child("direction"), self.kappa)
        offset = direction + samplers.draw_von_mises(streams, self.noise)
        wrap = 2 * np.pi * np.round(offset / (2 * np.pi))
        return np.asarray(repeat_per_draw(self.mu, streams) + offset - wrap)


def _compute_convolution_log_pdf(versine: Array, kappa: Array, noise: Array) -> Array:
    """Return log(I0(R) / (2 pi I0(kappa) I0(noise))), where R is the resultant length."""
    length = np.sqrt((kappa - noise) ** 2 + 2 * kappa * noise * (2 - versine))
    deficit = 2 * kappa * noise * versine / (length + kappa + noise)
    return np.asarray(np.log(i0e(length) / (2 * np.pi * i0e(kappa) * i0e(noise))) - deficit)


class VonMises(Prior):
    """The von Mises distribution of a direction, in radians.

    Summaries treat the angle as a number in [mu - pi, mu + pi], so the mean is `mu` and an interval
    may extend beyond pi. `prob_above` and `prob_below` first wrap their argument into that range.

    Parameters
    ----------
    mu : float, str or polars.Expr
        The mean direction.
    kappa : float, str or polars.Expr
        The concentration. At 0 the distribution is uniform and its summaries are null.

    Examples
    --------
    >>> [round(end, 2) for end in cf.VonMises(3, 100).interval(0.95)]
    [2.8, 3.2]
    """

    distribution_type = VonMisesDistribution
    parameters = (Field("mu"), Field("kappa", NON_NEGATIVE))

    def __init__(self, mu: Data, kappa: Data) -> None:
        super().__init__({"mu": mu, "kappa": kappa})
