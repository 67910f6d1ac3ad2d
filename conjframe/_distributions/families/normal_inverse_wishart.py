"""The normal-inverse-Wishart distribution, the conjugate prior of means and their covariance."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, Mask
from conjframe._core.domains import NON_NEGATIVE, Domain
from conjframe._distributions.base import Univariate, is_positive
from conjframe._distributions.families.inverse_wishart import InverseWishartDistribution
from conjframe._distributions.priors.matrix_arguments import Matrix
from conjframe._distributions.vector import VectorDistribution, VectorPrior
from conjframe._numerics import linalg
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._plan.fields import Field, Rank, Values


@dataclass(frozen=True)
class NormalInverseWishartDistribution(VectorDistribution):
    mu: Array
    kappa: Array
    df: Array
    scale: Array

    kinds = ("mu", *InverseWishartDistribution.kinds)

    @cached_property
    def covariance(self) -> InverseWishartDistribution:
        return InverseWishartDistribution(self.labels, self.df, self.scale)

    def is_proper(self) -> Mask:
        return self.covariance.is_proper() & is_positive(self.kappa) & linalg.is_finite(self.mu)

    def get_strength(self) -> Array:
        return self.kappa

    def get_components(self, kind: str) -> dict[str, Univariate]:
        if kind != "mu":
            return self.covariance.get_components(kind)
        return self.covariance.build_student_t(self.mu, 1 / self.kappa).get_components(kind)

    def draw_components(self, streams: Streams, kind: str) -> Values:
        if kind != "mu":
            return self.covariance.draw_components(streams, kind)
        noise = self.draw_noise(streams, self.covariance.draw_covariance_root(streams))
        mu, kappa = repeat_per_draw(self.mu, streams), repeat_per_draw(self.kappa, streams)
        return self.attach_labels(mu + noise / np.sqrt(kappa))

    def to_scipy(self, stats: Any) -> Any:
        return self.covariance.build_student_t(self.mu, 1 / self.kappa).to_scipy(stats)


class NormalInverseWishart(VectorPrior):
    """The joint distribution of a mean vector and a covariance matrix.

    The covariance is InverseWishart(df, scale), and given it the mean is Normal(mu, covariance /
    kappa). `of` is "mu" (the default), or any value that `cf.InverseWishart` accepts.

    Parameters
    ----------
    mu : dict
        The location of the mean by label: a number, a column name or an expression.
    kappa : float, str or polars.Expr
        The effective number of observations for the mean. Non-negative.
    df : float, str or polars.Expr
        The degrees of freedom. At least -1.
    scale : matrix
        The scale matrix, in any form that `cf.MultivariateNormal` accepts.

    Examples
    --------
    >>> cf.NormalInverseWishart({"x": 0, "y": 3}, kappa=1, df=7, scale=[8, 2]).mean(of="variance")
    {'variance__x': 2.0, 'variance__y': 0.5}
    """

    distribution_type = NormalInverseWishartDistribution
    parameters = (
        Field("mu", rank=Rank.VECTOR),
        Field("kappa", NON_NEGATIVE),
        Field("df", Domain("finite and at least -1", low=-1)),
        Field("scale", NON_NEGATIVE, Rank.MATRIX),
    )

    def __init__(self, mu: Mapping[Any, Data], kappa: Data, df: Data, scale: Matrix) -> None:
        self._set_parameters(mu, kappa, df, scale, invert=False)

    @classmethod
    def from_wishart(cls, mu: Mapping[Any, Data], kappa: Data, df: Data, scale: Matrix) -> Self:
        """Create a prior from the normal-Wishart parameterization of the mean and the precision.

        Parameters
        ----------
        mu : dict
            The location of the mean by label.
        kappa : float, str or polars.Expr
            The effective number of observations for the mean.
        df : float, str or polars.Expr
            The degrees of freedom.
        scale : matrix
            The Wishart scale matrix: the inverse of the covariance is Wishart(df, scale).

        Returns
        -------
        NormalInverseWishart
            The prior whose scale matrix is the inverse of `scale`.

        Examples
        --------
        >>> cf.NormalInverseWishart.from_wishart({"x": 0, "y": 3}, 1, 7, 4).mean(of="precision__x")
        28.0
        """
        prior = cls.__new__(cls)
        prior._set_parameters(mu, kappa, df, scale, invert=True)
        return prior

    def _set_parameters(self, mu: Any, kappa: Data, df: Data, scale: Matrix, invert: bool) -> None:
        labels, values = self._parse_vector("mu", mu)
        values |= {"kappa": kappa, "df": df}
        self._set_inputs(labels, values, "scale", scale, invert=invert)
