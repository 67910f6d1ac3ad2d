"""The multivariate t distribution: a normal vector with an unknown covariance matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._distributions.base import Univariate, is_positive
from conjframe._distributions.families.student_t import StudentTDistribution
from conjframe._distributions.vector import VectorDistribution
from conjframe._numerics import linalg
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.special.log_gamma import compute_log_rising
from conjframe._plan.fields import Values


@dataclass(frozen=True)
class MultivariateTDistribution(VectorDistribution):
    """The distribution of centre + Normal(0, scale) / sqrt(ChiSquared(df))."""

    df: Array
    centre: Array
    scale: Array

    def is_proper(self) -> Mask:
        return is_positive(self.df) & linalg.is_finite(self.centre, self.scale[0])

    def get_components(self, kind: str) -> dict[str, Univariate]:
        scales = np.sqrt(linalg.diagonal(self.scale) / self.df)
        pairs = zip(self.centre, scales, strict=True)
        return self.attach_labels(StudentTDistribution(self.df, *pair) for pair in pairs)

    def draw_components(self, streams: Streams, kind: str) -> Values:
        noise = self.draw_noise(streams, linalg.transpose(linalg.cholesky(self.scale)))
        chi = np.sqrt(2 * samplers.draw_gamma(streams, self.df / 2))
        return self.attach_labels(repeat_per_draw(self.centre, streams) + noise / chi)

    def compute_log_density(self, x: Array) -> Array:
        root, half = linalg.invert_cholesky(self.scale), len(x) / 2
        z = linalg.matvec(root, x - self.centre)
        volume = half * np.log(np.pi) + linalg.compute_log_determinant(root) / 2
        decay = (self.df / 2 + half) * np.log1p(linalg.dot(z, z))
        log_gamma_ratio = compute_log_rising(self.df / 2, np.full_like(self.df, half))
        return np.asarray(log_gamma_ratio - volume - decay)

    def to_scipy(self, stats: Any) -> Any:
        return stats.multivariate_t(self.centre[:, 0], (self.scale / self.df)[..., 0], self.df[0])
