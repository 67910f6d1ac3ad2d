"""The public interface for defining a conjugate model. See docs/adding-a-model.md."""

from typing import Any

from conjframe._api.namespaces import bayes
from conjframe._core import domains
from conjframe._core.arguments import Data, validate_keywords
from conjframe._core.arrays import Array
from conjframe._distributions.base import Distribution, Univariate
from conjframe._distributions.derived.transformed import BurrDistribution, ExponentiatedDistribution
from conjframe._distributions.families.beta import BetaDistribution
from conjframe._distributions.families.gamma import GammaDistribution
from conjframe._distributions.families.inverse_gamma import InverseGammaDistribution
from conjframe._distributions.families.normal import NormalDistribution
from conjframe._distributions.families.student_t import StudentTDistribution
from conjframe._distributions.predictive.beta_binomial import BetaBinomialDistribution
from conjframe._distributions.predictive.beta_prime import BetaPrimeDistribution
from conjframe._distributions.predictive.lomax import LomaxDistribution
from conjframe._distributions.predictive.negative_binomial import NegativeBinomialDistribution
from conjframe._models.base import CallOptions, Constraint, Input, Model, ModelCall, PredictionInput
from conjframe._models.registry import MODELS, register_model
from conjframe._models.statistics import Maximum, Moments, Statistic, Sum
from conjframe._plan.fields import Field, Values
from conjframe.exceptions import ArgumentError

__all__ = [
    "Array",
    "BetaBinomialDistribution",
    "BetaDistribution",
    "BetaPrimeDistribution",
    "BurrDistribution",
    "CallOptions",
    "Constraint",
    "Data",
    "Distribution",
    "ExponentiatedDistribution",
    "Field",
    "GammaDistribution",
    "Input",
    "InverseGammaDistribution",
    "LomaxDistribution",
    "Maximum",
    "Model",
    "ModelCall",
    "Moments",
    "NegativeBinomialDistribution",
    "NormalDistribution",
    "PredictionInput",
    "Statistic",
    "StudentTDistribution",
    "Sum",
    "Univariate",
    "Values",
    "apply_model",
    "domains",
    "register_model",
]


def apply_model(data: Any, call: ModelCall) -> Any:
    """Apply a model call to a table or a column, as a built-in model method does.

    Parameters
    ----------
    data
        Any object that `cf.bayes` accepts. For a column, `call` must refer to that column.
    call
        A registered model with its data arguments and options.

    Returns
    -------
    posterior
        The same container as a built-in model method returns for `data`, with the model's `obs_`,
        `prior_` and `post_` columns.

    Raises
    ------
    ArgumentError
        If the model is not registered, or `call.options` has an unknown key.
    """
    if MODELS.get(call.model.name) is not (model_class := type(call.model)):
        raise ArgumentError(f"{model_class.__name__} is not registered. Pass it to register_model.")
    validate_keywords(call.model.name, call.options, CallOptions.__annotations__)
    return bayes(data)._compute_posterior(call)
