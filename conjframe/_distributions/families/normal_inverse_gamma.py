"""The normal-inverse-gamma distribution, the conjugate prior of a normal mean and variance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from conjframe._core.arguments import Data
from conjframe._core.arrays import Array, Mask
from conjframe._core.domains import FINITE, NON_NEGATIVE, Domain
from conjframe._distributions.base import JointDistribution, Univariate, is_positive
from conjframe._distributions.families import inverse_gamma
from conjframe._distributions.families.student_t import StudentTDistribution
from conjframe._distributions.priors.base import Prior
from conjframe._plan.fields import Field, Values


@dataclass(frozen=True)
class NormalInverseGammaDistribution(JointDistribution):
    mu: Array
    kappa: Array
    shape: Array
    scale: Array

    def is_proper(self) -> Mask:
        return is_positive(self.kappa, self.shape, self.scale) & np.isfinite(self.mu)

    def get_strength(self) -> Array:
        return self.kappa

    def build_student_t(self, factor: Array) -> StudentTDistribution:
        """Return the marginal distribution of a Normal(mu, factor * variance) variable."""
        scale = np.sqrt(self.scale) * np.sqrt(factor / self.shape)
        return StudentTDistribution(2 * self.shape, self.mu, scale)

    def get_quantities(self) -> dict[str, Univariate]:
        variance = inverse_gamma.InverseGammaDistribution(self.shape, self.scale)
        return {"mu": self.build_student_t(1 / self.kappa), **variance.get_variance_quantities()}


class NormalInverseGamma(Prior):
    """The joint distribution of a normal mean and variance.

    The variance is InverseGamma(shape, scale), and given it the mean is Normal(mu, variance /
    kappa). `of` is "mu" (the default), "sigma", "variance" or "precision".

    Parameters
    ----------
    mu : float, str or polars.Expr
        The location of the mean.
    kappa : float, str or polars.Expr
        The effective number of observations for the mean. Non-negative.
    shape : float, str or polars.Expr
        The shape of the variance's distribution. At least -1/2.
    scale : float, str or polars.Expr
        The scale of the variance's distribution. Non-negative.

    Examples
    --------
    >>> cf.NormalInverseGamma(mu=0, kappa=1, shape=3, scale=8).mean(of="variance")
    4.0
    """

    distribution_type = NormalInverseGammaDistribution
    parameters = (
        Field("mu"),
        Field("kappa", NON_NEGATIVE),
        Field("shape", Domain("finite and at least -1/2", low=-0.5)),
        Field("scale", NON_NEGATIVE),
    )

    def __init__(self, mu: Data, kappa: Data, shape: Data, scale: Data) -> None:
        super().__init__({"mu": mu, "kappa": kappa, "shape": shape, "scale": scale})

    @classmethod
    def from_normal_gamma(cls, mu: Data, kappa: Data, shape: Data, *, rate: Data) -> Self:
        """Create a prior from the normal-gamma parameterization of the mean and the precision.

        Parameters
        ----------
        mu : float, str or polars.Expr
            The location of the mean.
        kappa : float, str or polars.Expr
            The effective number of observations for the mean.
        shape : float, str or polars.Expr
            The shape of the precision's gamma distribution.
        rate : float, str or polars.Expr
            The rate of the precision's gamma distribution.

        Returns
        -------
        NormalInverseGamma
            NormalInverseGamma(mu, kappa, shape, scale=rate).

        Examples
        --------
        >>> cf.NormalInverseGamma.from_normal_gamma(0, 1, 3, rate=8).mean(of="precision")
        0.375
        """
        return cls(mu, kappa, shape, rate)

    @classmethod
    def from_chi_squared(cls, mu: Data, kappa: Data, df: Data, variance: Data) -> Self:
        """Create a prior from the normal-inverse-chi-squared parameterization.

        Parameters
        ----------
        mu : float, str or polars.Expr
            The location of the mean.
        kappa : float, str or polars.Expr
            The effective number of observations for the mean.
        df : float, str or polars.Expr
            The effective number of observations for the variance.
        variance : float, str or polars.Expr
            The variance of those observations.

        Returns
        -------
        NormalInverseGamma
            NormalInverseGamma(mu, kappa, df / 2, df * variance / 2).

        Examples
        --------
        >>> cf.NormalInverseGamma.from_chi_squared(1.9, kappa=1, df=1, variance=0.01)
        NormalInverseGamma(mu=1.9, kappa=1.0, shape=0.5, scale=0.005)
        """

        def convert_inputs(inputs: Values) -> Values:
            location = {"mu": inputs["mu"], "kappa": inputs["kappa"]}
            return location | inverse_gamma.convert_chi_squared(inputs)

        inputs = {"mu": (mu, FINITE), "kappa": (kappa, NON_NEGATIVE)}
        inputs |= {"df": (df, NON_NEGATIVE), "variance": (variance, NON_NEGATIVE)}
        return cls._from_parameterization("from_chi_squared", convert_inputs, **inputs)
