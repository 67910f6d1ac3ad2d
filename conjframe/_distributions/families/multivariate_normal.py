"""The multivariate normal distribution, the conjugate prior of means with known covariance."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from conjframe._core.arguments import Data, require_exactly_one
from conjframe._core.arrays import Array, Mask
from conjframe._core.domains import NON_NEGATIVE
from conjframe._distributions.base import Univariate
from conjframe._distributions.families.normal import NormalDistribution
from conjframe._distributions.priors.matrix_arguments import Matrix
from conjframe._distributions.vector import VectorDistribution, VectorPrior
from conjframe._numerics import linalg
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.special.log_gamma import LOG_SQRT_TWO_PI
from conjframe._plan.fields import Field, Rank, Values


@dataclass(frozen=True)
class MultivariateNormalDistribution(VectorDistribution):
    mu: Array
    precision: Array

    @cached_property
    def root(self) -> Array:
        return linalg.invert_cholesky(self.precision)

    def is_proper(self) -> Mask:
        return linalg.is_finite(self.mu, self.root[0])

    def get_components(self, kind: str) -> dict[str, Univariate]:
        sds = np.sqrt(linalg.dot(self.root, self.root))
        return self.attach_labels(map(NormalDistribution, self.mu, sds, strict=True))

    def draw_components(self, streams: Streams, kind: str) -> Values:
        noise = self.draw_noise(streams, self.root)
        return self.attach_labels(repeat_per_draw(self.mu, streams) + noise)

    def compute_log_density(self, x: Array) -> Array:
        distance = linalg.compute_quadratic_form(self.precision, x - self.mu)
        return (linalg.compute_log_determinant(self.root) - distance) / 2 - len(x) * LOG_SQRT_TWO_PI

    def to_scipy(self, stats: Any) -> Any:
        lower = linalg.cholesky(linalg.compute_gram(self.root))[..., 0]
        # Given the matrix itself, SciPy rejects variables of very different scales as singular.
        return stats.multivariate_normal(self.mu[:, 0], stats.Covariance.from_cholesky(lower))


class MultivariateNormal(VectorPrior):
    """The multivariate normal distribution of a vector. `of` selects one label.

    Pass exactly one of `covariance` and `precision`. A matrix is nested lists in the order of `mu`,
    a dict of dicts, a pandas DataFrame, its diagonal (a list or a dict), one number for the whole
    diagonal, or a column of flat lists in sorted label order.

    Parameters
    ----------
    mu : dict
        The mean by label: a number, a column name or an expression.
    covariance : matrix, optional
        The covariance matrix.
    precision : matrix, optional
        The inverse of the covariance matrix. 0 gives a flat prior.

    Examples
    --------
    >>> cf.MultivariateNormal({"x": 1, "y": 5}, covariance=[[4, 1], [1, 9]]).sd()
    {'x': 2.0, 'y': 3.0}
    """

    distribution_type = MultivariateNormalDistribution
    parameters = (Field("mu", rank=Rank.VECTOR), Field("precision", NON_NEGATIVE, Rank.MATRIX))

    def __init__(
        self,
        mu: Mapping[Any, Data],
        *,
        covariance: Matrix | None = None,
        precision: Matrix | None = None,
    ) -> None:
        name = type(self).__name__
        matrix = require_exactly_one(name, covariance=covariance, precision=precision)
        self._set_inputs(*self._parse_vector("mu", mu), *matrix, invert=precision is None)
