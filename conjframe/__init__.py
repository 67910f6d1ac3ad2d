"""Conjugate Bayesian updates as dataframe operations.

Importing this package registers `.bayes` on Polars and pandas.
"""

from conjframe._api.namespaces import bayes
from conjframe._distributions.families.beta import Beta
from conjframe._distributions.families.beta_shapes import BetaShapes
from conjframe._distributions.families.dirichlet import Dirichlet
from conjframe._distributions.families.gamma import Gamma
from conjframe._distributions.families.gamma_shape import GammaShape
from conjframe._distributions.families.gamma_shape_rate import GammaShapeRate
from conjframe._distributions.families.hurdle import Hurdle
from conjframe._distributions.families.inverse_gamma import InverseGamma
from conjframe._distributions.families.inverse_wishart import InverseWishart
from conjframe._distributions.families.multivariate_normal import MultivariateNormal
from conjframe._distributions.families.multivariate_normal_inverse_gamma import (
    MultivariateNormalInverseGamma,
)
from conjframe._distributions.families.normal import Normal
from conjframe._distributions.families.normal_inverse_gamma import NormalInverseGamma
from conjframe._distributions.families.normal_inverse_wishart import NormalInverseWishart
from conjframe._distributions.families.pareto import Pareto
from conjframe._distributions.families.von_mises import VonMises
from conjframe._distributions.families.von_mises_concentration import VonMisesConcentration
from conjframe._fitting.fit import Fit
from conjframe._runtime.progress import Progress, progress
from conjframe.exceptions import ArgumentError, ConjframeError, DataError, InputTypeError

__all__ = [
    "ArgumentError",
    "Beta",
    "BetaShapes",
    "ConjframeError",
    "DataError",
    "Dirichlet",
    "Fit",
    "Gamma",
    "GammaShape",
    "GammaShapeRate",
    "Hurdle",
    "InputTypeError",
    "InverseGamma",
    "InverseWishart",
    "MultivariateNormal",
    "MultivariateNormalInverseGamma",
    "Normal",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "Pareto",
    "Progress",
    "VonMises",
    "VonMisesConcentration",
    "bayes",
    "progress",
]
