"""Conversion of fitted coefficients to per-row priors, and to and from prior table columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from conjframe._core.arrays import Array, Indices
from conjframe._core.domains import FINITE
from conjframe._fitting.likelihoods.base import Likelihood
from conjframe._fitting.likelihoods.registry import get_likelihood
from conjframe._fitting.regression import Design
from conjframe._models.base import Model
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Labels, Values

CENTRE_PREFIX = "centre__"
COVARIANCE_COLUMN = "covariance"
#: Prefix of the input name of a covariate.
COVARIATE_PREFIX = "covariate "


@dataclass(frozen=True)
class PriorFormula:
    """The prior of a model as a function of centred covariates, which are sorted by name."""

    model: Model[Any]
    covariates: Labels

    @cached_property
    def likelihood(self) -> type[Likelihood]:
        return get_likelihood(self.model.name)

    @cached_property
    def design(self) -> Design:
        return Design.from_objective(self.likelihood, self.model.labels, 1 + len(self.covariates))

    @cached_property
    def coefficient_names(self) -> list[str]:
        """The column names of the coefficients, without "prior_" or "prior_overall_"."""
        terms = [("intercept", ""), *(("coef", name) for name in self.covariates)]
        locations = self.likelihood.get_location_labels(self.model.labels)
        parts = [(kind, location, name) for location in locations for kind, name in terms]
        parts += [("fit", "", name) for name in self.likelihood.extra_names]
        return ["__".join(filter(None, part)) for part in parts]

    @property
    def centre_names(self) -> list[str]:
        return [CENTRE_PREFIX + name for name in self.covariates]

    @property
    def input_names(self) -> list[str]:
        return [COVARIATE_PREFIX + name for name in self.covariates]

    def read_covariates(self, batch: Batch) -> Array:
        """Return the covariates as an array of shape (covariates, rows)."""
        columns = [batch.read_in_domain(name, FINITE, nullable=False) for name in self.input_names]
        return np.reshape(columns, (len(columns), batch.row_count))

    @staticmethod
    def build_terms(values: Array, centre: Array) -> Array:
        return np.vstack([np.ones(values.shape[1]), values - centre])

    def compute_priors(
        self, theta: Array, covariance: Array, indices: Indices, terms: Array
    ) -> Values:
        """Return the prior of each row, from the coefficients at `indices` and its `terms`."""
        if not self.covariates:
            priors = self._convert_parameters(theta, covariance)
            return {name: values[..., indices] for name, values in priors.items()}
        project = partial(self.design.compute_parameters, terms=terms)
        # The covariance of the parameters is X C X', for the design matrix X of each row.
        left = [project(row[:, indices]) for row in covariance]
        product = np.array([project(np.array(row)) for row in zip(*left, strict=True)])
        return self._convert_parameters(project(theta[:, indices]), product)

    def _convert_parameters(self, theta: Array, covariance: Array) -> Values:
        values = self.likelihood.compute_prior(theta, covariance, self.model.labels)
        if not (missing := np.isnan(theta[0])).any():
            return values
        default = self.model.get_default_prior()
        fallback = default.read_parameters(Batch(default.get_inputs(), {}, 1), nullable=False)
        return {name: np.where(missing, fallback[name], v) for name, v in values.items()}

    def _shift_intercepts(self, theta: Array, origin: Array, old_origin: Array) -> Array:
        """Return `theta` for covariates centred at `origin` instead of `old_origin`."""
        shifted, terms = theta.copy(), self.build_terms(origin, old_origin)
        shifted[self.design.intercepts] = self.design.compute_parameters(theta, terms)
        return shifted

    def write_columns(self, theta: Array, covariance: Array, centre: Array) -> Values:
        """Return the columns of a prior table. Intercepts are stored for uncentred covariates."""
        stored = self._shift_intercepts(theta, 0 * centre, centre)
        centres = np.broadcast_to(centre, (len(centre), theta.shape[1]))
        names = [*self.coefficient_names, *self.centre_names, COVARIANCE_COLUMN]
        flattened = covariance.reshape(len(theta) ** 2, theta.shape[1]).T
        return dict(zip(names, (*stored, *centres, flattened), strict=True))

    def read_priors(self, batch: Batch, prefix: str) -> Values:
        """Return the prior of each row of `batch`, which has covariates and prior table columns."""

        def stack_columns(names: Iterable[str]) -> Array:
            return np.stack([batch.read_numbers(prefix + name) for name in names])

        theta, centre = stack_columns(self.coefficient_names), stack_columns(self.centre_names)
        theta = self._shift_intercepts(theta, centre, 0 * centre)
        covariance = batch.read_matrix(prefix + COVARIANCE_COLUMN, len(theta))
        terms = self.build_terms(self.read_covariates(batch), centre)
        return self.compute_priors(theta, covariance, np.arange(batch.row_count), terms)
