"""The registry of models, which identifies the model of a posterior table by its columns."""

from typing import Any

from conjframe._models.base import Model
from conjframe._models.beta import BetaModel
from conjframe._models.beta_binomial import BetaBinomialModel
from conjframe._models.beta_negative_binomial import BetaNegativeBinomialModel
from conjframe._models.dirichlet_categorical import DirichletCategoricalModel
from conjframe._models.gamma import GammaModel
from conjframe._models.gamma_exponential import GammaExponentialModel
from conjframe._models.gamma_known_rate import GammaKnownRateModel
from conjframe._models.gamma_known_shape import GammaKnownShapeModel
from conjframe._models.gamma_pareto import GammaParetoModel
from conjframe._models.gamma_poisson import GammaPoissonModel
from conjframe._models.hurdle import HurdleModel
from conjframe._models.hypergeometric import HypergeometricModel
from conjframe._models.inverse_gamma_known_shape import InverseGammaKnownShapeModel
from conjframe._models.linear_regression import LinearRegressionModel
from conjframe._models.log_normal import LogNormalModel
from conjframe._models.multivariate_normal import MultivariateNormalModel
from conjframe._models.multivariate_normal_known_covariance import (
    MultivariateNormalKnownCovarianceModel,
)
from conjframe._models.multivariate_normal_known_mean import MultivariateNormalKnownMeanModel
from conjframe._models.normal import NormalModel
from conjframe._models.normal_known_mean import NormalKnownMeanModel
from conjframe._models.normal_known_variance import NormalKnownVarianceModel
from conjframe._models.pareto_uniform import ParetoUniformModel
from conjframe._models.statistics import Statistic
from conjframe._models.von_mises_known_concentration import VonMisesKnownConcentrationModel
from conjframe._models.von_mises_known_direction import VonMisesKnownDirectionModel
from conjframe._models.weibull_known_shape import WeibullKnownShapeModel
from conjframe.exceptions import ArgumentError

#: The registered model classes, by `Model.name`. Entries are only ever added.
MODELS: dict[str, type[Model[Any]]] = {}
#: By model name: the `obs_` columns that identify it, and those that `marginal=True` stores.
_COLUMNS: dict[str, tuple[set[str], set[str]]] = {}


def register_model[M: type[Model[Any]]](model_class: M) -> M:
    """Register a model, so that operations recognise its posterior tables.

    Parameters
    ----------
    model_class
        A concrete subclass of `Model`.

    Returns
    -------
    type
        `model_class`, so that this function can be used as a class decorator.

    Raises
    ------
    ArgumentError
        If the name is already registered, or if the model's `obs_` columns are a subset or
        superset of those of a registered model.
    """
    model = model_class(("a", "b"))
    if model.name in MODELS:
        raise ArgumentError(f"A model with name={model.name!r} is already registered.")
    required = _list_columns(model, model.get_statistics())
    stored = _list_columns(model, model.get_marginal_statistics())
    for name, (other_required, other_stored) in _COLUMNS.items():
        if required <= other_stored or other_required <= stored:
            raise ArgumentError(
                f"The obs_ columns of {model.name}, {sorted(stored)}, are a subset or superset of "
                f"those of {name}, so model detection would be ambiguous. Rename a statistic."
            )
    MODELS[model.name], _COLUMNS[model.name] = model_class, (required, stored)
    return model_class


def _list_columns(model: Model[Any], statistics: tuple[Statistic, ...]) -> set[str]:
    fields = [field for statistic in statistics for field in statistic.fields]
    fields += model.get_constants()
    return {name for field in fields for name in field.get_column_names("obs_")}


register_model(BetaModel)
register_model(BetaBinomialModel)
register_model(BetaNegativeBinomialModel)
register_model(DirichletCategoricalModel)
register_model(GammaModel)
register_model(GammaExponentialModel)
register_model(GammaKnownRateModel)
register_model(GammaKnownShapeModel)
register_model(GammaParetoModel)
register_model(GammaPoissonModel)
register_model(HurdleModel)
register_model(HypergeometricModel)
register_model(InverseGammaKnownShapeModel)
register_model(LinearRegressionModel)
register_model(LogNormalModel)
register_model(MultivariateNormalModel)
register_model(MultivariateNormalKnownCovarianceModel)
register_model(MultivariateNormalKnownMeanModel)
register_model(NormalModel)
register_model(NormalKnownMeanModel)
register_model(NormalKnownVarianceModel)
register_model(ParetoUniformModel)
register_model(VonMisesKnownConcentrationModel)
register_model(VonMisesKnownDirectionModel)
register_model(WeibullKnownShapeModel)
