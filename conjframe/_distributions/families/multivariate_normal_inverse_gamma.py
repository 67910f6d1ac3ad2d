"""The multivariate normal-inverse-gamma distribution, the conjugate prior of linear regression."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from conjframe._core.arguments import Data, is_number, require_exactly_one
from conjframe._core.arrays import Array, Mask
from conjframe._core.domains import NON_NEGATIVE
from conjframe._distributions.base import Univariate
from conjframe._distributions.families.inverse_gamma import InverseGammaDistribution
from conjframe._distributions.families.multivariate_t import MultivariateTDistribution
from conjframe._distributions.families.student_t import StudentTDistribution
from conjframe._distributions.priors.matrix_arguments import Matrix
from conjframe._distributions.vector import VectorDistribution, VectorPrior
from conjframe._numerics import linalg
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._plan.fields import Field, Labels, Rank, Values, index_by_label
from conjframe.exceptions import ArgumentError

INTERCEPT = "intercept"


def get_feature_labels(labels: Iterable[str]) -> Labels:
    return tuple(label for label in labels if label != INTERCEPT)


@dataclass(frozen=True)
class RegressionDistribution(VectorDistribution):
    """The joint distribution of the regression coefficients and the residual variance.

    `precision` refers to features centred at `origin`. Without centring, a feature near 1e9 would
    be numerically collinear with the intercept.
    """

    beta: Array
    origin: Array
    precision: Array
    shape: Array
    scale: Array

    kinds = ("beta", "sigma", "variance", "precision")

    @classmethod
    def sort_labels(cls, labels: Iterable[str]) -> Labels:
        return tuple(sorted(labels, key=lambda label: (label != INTERCEPT, label)))

    @property
    def has_intercept(self) -> bool:
        return self.labels[0] == INTERCEPT

    @property
    def variance(self) -> InverseGammaDistribution:
        return InverseGammaDistribution(self.shape, self.scale)

    @cached_property
    def root(self) -> Array:
        return linalg.invert_cholesky(self.precision)

    def is_proper(self) -> Mask:
        return self.variance.is_proper() & linalg.is_finite(self.beta, self.origin, self.root[0])

    def build_design_matrix(self, x: Array) -> Array:
        """Return the features `x`, preceded by a row of ones if there is an intercept."""
        return np.concatenate([np.ones((1, x.shape[1])), x]) if self.has_intercept else x

    def _compute_beta_root(self) -> Array:
        """Return a root of the coefficients' covariance / sigma^2, with the intercept at x = 0."""
        root = self.root.copy()
        if self.has_intercept:
            root[:, 0] = linalg.matvec(self.root, self.build_design_matrix(-self.origin))
        return root

    def _build_student_t(self, centre: Array, factor: Array) -> StudentTDistribution:
        scale = np.sqrt(self.scale / self.shape) * np.sqrt(factor)
        return StudentTDistribution(2 * self.shape, centre, scale)

    def build_predictive(self, x: Array) -> StudentTDistribution:
        """Return the predictive distribution of the response at the features `x`."""
        centred = x - self.origin if self.has_intercept else x
        z = linalg.matvec(self.root, self.build_design_matrix(centred))
        mean = linalg.dot(self.beta, self.build_design_matrix(x))
        return self._build_student_t(mean, 1 + linalg.dot(z, z))

    def get_components(self, kind: str) -> dict[str, Univariate]:
        if kind != "beta":
            return {"": self.variance.get_variance_quantities()[kind]}
        root = self._compute_beta_root()
        factors = linalg.dot(root, root)
        return self.attach_labels(map(self._build_student_t, self.beta, factors, strict=True))

    def draw_components(self, streams: Streams, kind: str) -> Values:
        if kind != "beta":
            return {"": self.get_components(kind)[""].draw_sample(streams)}
        sigma = np.sqrt(self.variance.draw_sample(streams))
        noise = self.draw_noise(streams, self._compute_beta_root()) * sigma
        return self.attach_labels(repeat_per_draw(self.beta, streams) + noise)

    def to_scipy(self, stats: Any) -> Any:
        df, scale = 2 * self.shape, 2 * self.scale * linalg.compute_gram(self._compute_beta_root())
        return MultivariateTDistribution(self.labels, df, self.beta, scale).to_scipy(stats)


class MultivariateNormalInverseGamma(VectorPrior):
    """The joint distribution of linear regression coefficients and the residual variance.

    The variance is InverseGamma(shape, scale), and given it the coefficients are normal. Pass
    exactly one of `covariance` and `precision`, in any form that `cf.MultivariateNormal` accepts.
    `of` is "beta" (the default), a label, "sigma", "variance" or "precision".

    Parameters
    ----------
    beta : dict
        The mean of each coefficient by label. The label "intercept" is the intercept.
    shape : float, str or polars.Expr
        The shape of the variance's distribution.
    scale : float, str or polars.Expr
        The scale of the variance's distribution. Non-negative.
    covariance : matrix, optional
        The covariance of the coefficients divided by the residual variance.
    precision : matrix, optional
        The inverse of `covariance`.
    origin : dict, optional
        Feature values by label, 0 by default. The intercept's entries in the matrix refer to the
        regression function at these values.

    Examples
    --------
    >>> beta = {"intercept": 10, "x": 0}
    >>> prior = cf.MultivariateNormalInverseGamma(beta, covariance=[4, 1], shape=3, scale=8)
    >>> round(prior.sd(of="x"), 6)
    2.0
    """

    distribution_type = RegressionDistribution
    parameters = (
        Field("beta", rank=Rank.VECTOR),
        Field("origin", rank=Rank.VECTOR),
        Field("precision", NON_NEGATIVE, Rank.MATRIX),
        Field("shape"),
        Field("scale", NON_NEGATIVE),
    )

    def __init__(
        self,
        beta: Mapping[Any, Data],
        *,
        shape: Data,
        scale: Data,
        covariance: Matrix | None = None,
        precision: Matrix | None = None,
        origin: Mapping[Any, Data] | None = None,
    ) -> None:
        name = type(self).__name__
        labels, values = self._parse_vector("beta", beta)
        if not (features := get_feature_labels(labels)):
            raise ArgumentError(f"{name}'s beta requires a feature other than the intercept.")
        origin = dict.fromkeys(features, 0) if origin is None else origin
        origin = index_by_label(f"{name}'s origin", origin, features)
        if INTERCEPT not in labels and any(is_number(v) and v != 0 for v in origin.values()):
            raise ArgumentError(f"{name}'s origin must be 0 without an intercept, not {origin}.")
        values |= {f"origin__{k}": v for k, v in origin.items()} | {"shape": shape, "scale": scale}
        matrix_argument = require_exactly_one(name, covariance=covariance, precision=precision)
        self._set_inputs(labels, values, *matrix_argument, invert=precision is None)

    @classmethod
    def get_fields(cls, labels: Labels) -> list[Field]:
        beta, origin, *others = super().get_fields(labels)
        return [beta, replace(origin, labels=get_feature_labels(labels)), *others]
