"""The columns of one posterior, and how they are read and written."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._distributions.base import Distribution
from conjframe._distributions.priors.base import Prior
from conjframe._models.base import UNIT_FIELD, Model
from conjframe._models.derived import DerivedQuantityModel
from conjframe._models.statistics import LogBaseMeasure, Statistic
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Field, Values, read_fields, write_fields
from conjframe._plan.inputs import InputSpec, create_column_inputs
from conjframe._schema import names
from conjframe.exceptions import ArgumentError, DataError


@dataclass(frozen=True)
class PosteriorSchema:
    """A model, the family of its prior, the prefix from `name=`, and the optional columns."""

    model: Model[Any]
    family: type[Prior]
    prefix: str = ""
    has_unit: bool = False
    has_log_base: bool = False
    has_time_range: bool = False
    is_shared: bool = False
    is_fitted: bool = False
    is_decayed: bool = False

    @cached_property
    def statistics(self) -> tuple[Statistic, ...]:
        if self.has_log_base:
            return (*self.model.get_marginal_statistics(), LogBaseMeasure())
        return self.model.get_statistics()

    @cached_property
    def statistic_fields(self) -> list[Field]:
        return [field for statistic in self.statistics for field in statistic.fields]

    @cached_property
    def constant_fields(self) -> list[Field]:
        return [*self.model.get_constants(), *[UNIT_FIELD] * self.has_unit]

    @cached_property
    def obs_fields(self) -> list[Field]:
        return self.statistic_fields + self.constant_fields

    @cached_property
    def parameter_fields(self) -> list[Field]:
        return self.family.get_fields(self.model.labels)

    @cached_property
    def column_names(self) -> list[str]:
        """The required columns."""
        inputs = self.get_inputs("obs_") | self.get_inputs("prior_") | self.get_inputs("post_")
        return [spec.value for spec in inputs.values()]

    @property
    def time_range_columns(self) -> list[str]:
        return [self.prefix + names.TIME_FIRST, self.prefix + names.TIME_LAST] * self.has_time_range

    @property
    def decay_columns(self) -> list[str]:
        return [self.prefix + names.AS_OF, self.prefix + names.HALF_LIFE] * self.is_decayed

    @property
    def metadata_columns(self) -> list[str]:
        """The `obs_` columns that are neither statistics nor constants."""
        shared = [self.prefix + names.SHARED] * self.is_shared
        return self.time_range_columns + self.decay_columns + shared

    def get_inputs(self, kind: str, fields: Sequence[Field] | None = None) -> dict[str, InputSpec]:
        """Return the columns of `kind` ("obs_", "prior_" or "post_"), keyed without the prefix."""
        if fields is None:
            fields = self.obs_fields if kind == "obs_" else self.parameter_fields
        columns = (name for field in fields for name in field.get_column_names(kind))
        return create_column_inputs(columns, self.prefix)

    def get_distribution_inputs(self, kind: str) -> dict[str, InputSpec]:
        """Return the inputs of `read_distribution`."""
        is_derived = isinstance(self.model, DerivedQuantityModel)
        return self.get_inputs(kind) | (self.get_inputs("obs_") if is_derived else {})

    def get_time_inputs(self) -> dict[str, InputSpec]:
        columns = [names.TIME_FIRST, names.TIME_LAST] * self.has_time_range
        return create_column_inputs(columns, self.prefix) | self.get_decay_inputs()

    def get_decay_inputs(self) -> dict[str, InputSpec]:
        return create_column_inputs([names.AS_OF, names.HALF_LIFE] * self.is_decayed, self.prefix)

    def build_distribution(self, parameters: Values) -> Distribution:
        return self.family.build_distribution(parameters, self.model.labels)

    def read_distribution(self, batch: Batch, kind: str) -> Distribution:
        """Read the prior or the posterior, with the model's derived quantities."""
        distribution = self.build_distribution(read_fields(self.parameter_fields, batch, kind))
        if not isinstance(self.model, DerivedQuantityModel):
            return distribution
        obs = read_fields(self.obs_fields, batch, "obs_")
        if kind == "prior_":
            obs |= {field.name: np.zeros(obs[field.name].shape) for field in self.statistic_fields}
        return self.derive_distribution(distribution, obs)

    def derive_distribution(self, distribution: Distribution, obs: Values) -> Distribution:
        if isinstance(self.model, DerivedQuantityModel):
            distribution = self.model.derive_quantities(distribution, obs)
        return distribution

    def fill_missing(self, values: Values) -> Values:
        return {k: v for s in self.statistics for k, v in s.fill_missing(values).items()}

    def apply_weight(self, values: Values, weight: Array | Mask) -> Values:
        return {k: v for s in self.statistics for k, v in s.apply_weight(values, weight).items()}

    def build_columns(self, statistics: Values, constants: Values, prior: Values) -> Values:
        """Return the required columns. Every stored posterior is computed here."""
        obs = self.fill_missing(statistics) | constants
        posterior = vars(self.model.update_prior(self.build_distribution(prior), obs))
        stored = {k: v for s in self.statistics for k, v in s.to_stored(obs).items()}
        return {
            **write_fields(self.obs_fields, stored | constants, f"{self.prefix}obs_"),
            **write_fields(self.parameter_fields, prior, f"{self.prefix}prior_"),
            **write_fields(self.parameter_fields, posterior, f"{self.prefix}post_"),
        }

    def build_log_scale_column(self, row_count: int) -> dict[str, Mask]:
        """Return the marker column of a fitted prior, if the model is on the log scale."""
        is_log_scale = self.model.is_log_scale
        return {self.prefix + names.OF_LOGS: np.ones(row_count, bool)} if is_log_scale else {}

    def is_derived(self, column: str, _written: Sequence[str] = ()) -> bool:
        return names.is_derived(column, self.prefix)

    def validate_not_shared(self, action: str) -> None:
        if self.is_shared:
            raise DataError(
                f"Cannot {action} a table with the column {self.prefix}{names.SHARED}: its rows "
                "share overlapping statistics. Use the input of running() or pool(over=...)."
            )

    def validate_decay_support(self, argument: str) -> None:
        if reason := self.model.unsupported_operations.get("decay"):
            raise ArgumentError(f"{argument} is not defined for {self.model.name}: {reason}.")
