"""The model functions as namespace methods, with the functions' signatures and docstrings."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Concatenate

from conjframe._api.model_signatures import wrap_model_method
from conjframe._models.base import ModelCall
from conjframe._models.beta import beta
from conjframe._models.beta_binomial import beta_binomial
from conjframe._models.beta_negative_binomial import beta_geometric, beta_negative_binomial
from conjframe._models.dirichlet_categorical import dirichlet_categorical, dirichlet_multinomial
from conjframe._models.gamma import gamma
from conjframe._models.gamma_exponential import gamma_exponential
from conjframe._models.gamma_known_rate import gamma_known_rate
from conjframe._models.gamma_known_shape import gamma_known_shape
from conjframe._models.gamma_pareto import gamma_pareto
from conjframe._models.gamma_poisson import gamma_poisson
from conjframe._models.hurdle import hurdle
from conjframe._models.hypergeometric import hypergeometric
from conjframe._models.inverse_gamma_known_shape import inverse_gamma_known_shape
from conjframe._models.linear_regression import linear_regression
from conjframe._models.log_normal import log_normal
from conjframe._models.multivariate_normal import multivariate_normal
from conjframe._models.multivariate_normal_known_covariance import (
    multivariate_normal_known_covariance,
)
from conjframe._models.multivariate_normal_known_mean import multivariate_normal_known_mean
from conjframe._models.normal import normal
from conjframe._models.normal_known_mean import normal_known_mean
from conjframe._models.normal_known_variance import normal_known_variance
from conjframe._models.pareto_uniform import pareto_uniform
from conjframe._models.von_mises_known_concentration import von_mises_known_concentration
from conjframe._models.von_mises_known_direction import von_mises_known_direction
from conjframe._models.weibull_known_shape import weibull_known_shape


class _ModelNamespace[R](ABC):
    @abstractmethod
    def _compute_posterior(self, call: ModelCall) -> R: ...


class _ColumnNamespace[R](_ModelNamespace[R]):
    #: The value passed as the model function's first argument.
    _column: Any


class _StructNamespace[R](_ModelNamespace[R]):
    @abstractmethod
    def _compute_struct_posterior(self, bind_model: Callable[[dict[str, Any]], ModelCall]) -> R:
        """Apply a multi-column model to the fields of this struct column."""


def _make_table_method[**P, R](
    model: Callable[P, ModelCall],
) -> Callable[Concatenate[_ModelNamespace[R], P], R]:
    def call_model(self: _ModelNamespace[R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._compute_posterior(model(*args, **kwargs))

    return wrap_model_method(call_model, model, on_column=False)


def _make_column_method[**P, R](
    model: Callable[Concatenate[Any, P], ModelCall],
) -> Callable[Concatenate[_ColumnNamespace[R], P], R]:
    def call_model(self: _ColumnNamespace[R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._compute_posterior(model(self._column, *args, **kwargs))

    return wrap_model_method(call_model, model, on_column=True)


def _make_struct_method[**P, R](
    model: Callable[Concatenate[Any, P], ModelCall],
) -> Callable[Concatenate[_StructNamespace[R], P], R]:
    def call_model(self: _StructNamespace[R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._compute_struct_posterior(lambda fields: model(fields, *args, **kwargs))

    return wrap_model_method(call_model, model, on_column=True)


class TableModels[R](_ModelNamespace[R]):
    beta = _make_table_method(beta)
    beta_binomial = _make_table_method(beta_binomial)
    beta_geometric = _make_table_method(beta_geometric)
    beta_negative_binomial = _make_table_method(beta_negative_binomial)
    dirichlet_categorical = _make_table_method(dirichlet_categorical)
    dirichlet_multinomial = _make_table_method(dirichlet_multinomial)
    gamma = _make_table_method(gamma)
    gamma_exponential = _make_table_method(gamma_exponential)
    gamma_known_rate = _make_table_method(gamma_known_rate)
    gamma_known_shape = _make_table_method(gamma_known_shape)
    gamma_pareto = _make_table_method(gamma_pareto)
    gamma_poisson = _make_table_method(gamma_poisson)
    hurdle = _make_table_method(hurdle)
    hypergeometric = _make_table_method(hypergeometric)
    inverse_gamma_known_shape = _make_table_method(inverse_gamma_known_shape)
    linear_regression = _make_table_method(linear_regression)
    log_normal = _make_table_method(log_normal)
    multivariate_normal = _make_table_method(multivariate_normal)
    multivariate_normal_known_covariance = _make_table_method(multivariate_normal_known_covariance)
    multivariate_normal_known_mean = _make_table_method(multivariate_normal_known_mean)
    normal = _make_table_method(normal)
    normal_known_mean = _make_table_method(normal_known_mean)
    normal_known_variance = _make_table_method(normal_known_variance)
    pareto_uniform = _make_table_method(pareto_uniform)
    von_mises_known_concentration = _make_table_method(von_mises_known_concentration)
    von_mises_known_direction = _make_table_method(von_mises_known_direction)
    weibull_known_shape = _make_table_method(weibull_known_shape)


class ColumnModels[R](_ColumnNamespace[R]):
    beta = _make_column_method(beta)
    beta_binomial = _make_column_method(beta_binomial)
    beta_geometric = _make_column_method(beta_geometric)
    beta_negative_binomial = _make_column_method(beta_negative_binomial)
    dirichlet_categorical = _make_column_method(dirichlet_categorical)
    gamma = _make_column_method(gamma)
    gamma_exponential = _make_column_method(gamma_exponential)
    gamma_known_rate = _make_column_method(gamma_known_rate)
    gamma_known_shape = _make_column_method(gamma_known_shape)
    gamma_pareto = _make_column_method(gamma_pareto)
    gamma_poisson = _make_column_method(gamma_poisson)
    hurdle = _make_column_method(hurdle)
    hypergeometric = _make_column_method(hypergeometric)
    inverse_gamma_known_shape = _make_column_method(inverse_gamma_known_shape)
    linear_regression = _make_column_method(linear_regression)
    log_normal = _make_column_method(log_normal)
    normal = _make_column_method(normal)
    normal_known_mean = _make_column_method(normal_known_mean)
    normal_known_variance = _make_column_method(normal_known_variance)
    pareto_uniform = _make_column_method(pareto_uniform)
    von_mises_known_concentration = _make_column_method(von_mises_known_concentration)
    von_mises_known_direction = _make_column_method(von_mises_known_direction)
    weibull_known_shape = _make_column_method(weibull_known_shape)


class StructModels[R](_StructNamespace[R]):
    dirichlet_multinomial = _make_struct_method(dirichlet_multinomial)
    multivariate_normal = _make_struct_method(multivariate_normal)
    multivariate_normal_known_covariance = _make_struct_method(multivariate_normal_known_covariance)
    multivariate_normal_known_mean = _make_struct_method(multivariate_normal_known_mean)
