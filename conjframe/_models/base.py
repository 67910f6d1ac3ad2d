"""The `Model` interface between a conjugate model and the operations, and its input types.

Formulas operate on arrays whose last axis indexes rows. They are also traced into Polars and SQL
expressions, so they may use only operators and the NumPy functions that the tracer supports.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, ClassVar, Literal, NamedTuple, TypedDict

import pandas as pd
import polars as pl

from conjframe._core.arguments import Data, Keys
from conjframe._core.arrays import Array, Mask
from conjframe._core.domains import POSITIVE, Domain
from conjframe._distributions.base import Distribution
from conjframe._distributions.priors.base import Prior
from conjframe._models.statistics import Statistic
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Field, Labels, Values
from conjframe.exceptions import ArgumentError

type PriorSpec = Prior | EmpiricalPrior | pl.DataFrame | pl.LazyFrame | pd.DataFrame


#: Seconds per unit of a duration or exposure. Stored only if the call passes `unit=`.
UNIT_FIELD = Field("known_unit", POSITIVE)


class Input(NamedTuple):
    """The domain and null handling of one data argument of a model function."""

    domain: Domain
    #: Whether a Duration column is accepted and converted to `unit=`.
    is_duration: bool = False
    #: Whether a row with a null here still contributes statistics.
    nullable: bool = False
    #: A null is an error if any of these inputs is positive: it could mean zero or missing.
    required_if_positive: tuple[str, ...] = ()


class PredictionInput(NamedTuple):
    """An argument of `predict`, such as `trials=`, and the `pred_` column that records it."""

    column: str | None
    domain: Domain
    default: float | None = 1.0
    is_duration: bool = False
    #: Whether it has one value per prediction label, by default the column of that name.
    per_label: bool = False


class Constraint(NamedTuple):
    """A condition on input values, evaluated for a batch of rows.

    `description` follows the first of `input_names` in the error message.
    """

    violation_mask: Mask
    description: str
    input_names: tuple[str, ...]

    def validate_batch(self, batch: Batch, hint: str = "") -> None:
        """Raise `DataError`, with `hint` appended, if any row violates the constraint."""

        def format_message() -> str:
            error = batch.format_error(self.violation_mask, self.description, *self.input_names)
            return f"{error} {hint}".strip()

        batch.reject_rows(self.violation_mask, format_message)


class Model[D: Distribution](ABC):
    """A likelihood with its conjugate prior. `labels` are its levels or features, if any."""

    name: ClassVar[str]
    family: ClassVar[type[Prior]]
    inputs: ClassVar[Mapping[str, Input]]

    # A model sets each of these three, or overrides its `get_` method if it depends on `labels`.
    statistics: ClassVar[tuple[Statistic, ...]]
    default_prior: ClassVar[Prior]
    constants: ClassVar[tuple[Field, ...]] = ()

    prediction_inputs: ClassVar[Mapping[str, PredictionInput]] = {}
    #: The operations that are undefined for this model, each mapped to the reason.
    unsupported_operations: ClassVar[Mapping[str, str]] = {}

    #: Whether the parameters describe the logarithm of the data.
    is_log_scale: ClassVar[bool] = False

    #: The domain of `dispersion=`, if the model implements `apply_dispersion`.
    dispersion_domain: ClassVar[Domain | None] = None
    #: For `check`: maps "observed" and each prediction input to the statistic that stores it.
    observation_statistics: ClassVar[Mapping[str, str]] = {}

    def __init__(self, labels: Labels = ()) -> None:
        self.labels = labels

    def get_statistics(self) -> tuple[Statistic, ...]:
        """Return the sufficient statistics, which are stored as the `obs_` columns."""
        return self.statistics

    def get_marginal_statistics(self) -> tuple[Statistic, ...]:
        """Return the statistics for `marginal=True`, where `log_evidence` may need more."""
        return self.get_statistics()

    def get_default_prior(self) -> Prior:
        """Return the prior for a call without `prior=`."""
        return self.default_prior

    def get_empirical_prior(self) -> EmpiricalPrior | None:
        """Return an estimated prior that replaces the default prior, if the model has one."""
        return None

    def get_constants(self) -> tuple[Field, ...]:
        """Return the known parameters, each named known_NAME and included in `row` and `obs`."""
        return self.constants

    def get_input(self, argument: str) -> Input:
        return self.inputs[argument]

    def validate_operation(self, operation: str) -> None:
        if reason := self.unsupported_operations.get(operation):
            raise ArgumentError(f"{operation} is not defined for {self.name}: {reason}.")

    def get_prediction_labels(self) -> Labels:
        return self.labels

    def read_input(self, batch: Batch, input_name: str, unit: Array | None) -> Array:
        """Read one input as floats, with NaN for missing values."""
        is_duration = self.get_input(batch.inputs[input_name].argument).is_duration
        return batch.read_numbers(input_name, unit if is_duration else None)

    def iter_constraints(self, row: Values) -> Iterator[Constraint]:
        """Yield the constraints between inputs. NaN compares false, so missing values pass."""
        yield from ()

    @abstractmethod
    def compute_statistics(self, row: Values) -> Values:
        """Compute the sufficient statistics of each individual row."""

    @abstractmethod
    def update_prior(self, prior: D, obs: Values) -> D:
        """Return the posterior for `prior` and the sufficient statistics `obs`."""

    @abstractmethod
    def build_predictive(self, post: D, inputs: Values) -> Distribution:
        """Build the predictive distribution. `inputs` has the constants and prediction inputs."""

    def apply_dispersion(self, post: D, dispersion: Array) -> D:
        """Return the distribution of one period's parameter, which varies around the group's."""
        raise NotImplementedError

    def get_dispersion_domain(self) -> Domain:
        if self.dispersion_domain is None:
            raise ArgumentError(
                f"dispersion is not defined for {self.name}, whose rows are single observations or "
                "include their own variance. If check reports a poor fit, use another likelihood."
            )
        return self.dispersion_domain

    def get_observed_inputs(self, observed: Any) -> dict[str, Any]:
        """Map the `observed` argument of `surprise` to named inputs."""
        return {"observed": observed}

    def read_observed(self, batch: Batch, inputs: Values) -> Array:
        """Read `observed` and validate it against the domain of the model's first input."""
        outcome = next(iter(self.inputs.values()))
        unit = inputs.get(UNIT_FIELD.name) if outcome.is_duration else None
        values = batch.read_in_domain("observed", outcome.domain, nullable=True, unit=unit)
        for constraint in self.iter_observed_constraints(values, inputs):
            constraint.validate_batch(batch)
        return values

    def iter_observed_constraints(self, observed: Array, inputs: Values) -> Iterator[Constraint]:
        """Yield the constraints between `observed` and the prediction inputs."""
        yield from ()

    @abstractmethod
    def compute_log_base(self, row: Values) -> Array:
        """Compute the log base measure: the parameter-free term of each row's log likelihood."""

    @abstractmethod
    def compute_log_evidence(self, prior: D, obs: Values) -> Array:
        """Compute the log marginal likelihood, excluding the log base measure."""


class EmpiricalPrior(ABC):
    """A prior that is estimated from all rows of an aggregated posterior table."""

    #: Whether `estimate_prior` is a traceable formula in sums over the rows.
    closed_form: ClassVar[bool] = False

    def get_inputs(self) -> Mapping[str, Any]:
        """Return the columns required in addition to the sufficient statistics, by input name."""
        return {}

    @abstractmethod
    def estimate_prior(
        self, model: Model[Any], obs: Values, batch: Batch
    ) -> tuple[Values, pl.Series]:
        """Return each row's prior parameters and `prior_status`. The first call has zero rows."""


class CallOptions(TypedDict, total=False):
    """The keyword arguments that every model function accepts."""

    by: Keys | None
    prior: PriorSpec | None
    weight: Data | None
    time: Data | date | None
    name: str | None
    invalid: Literal["raise", "skip"]
    marginal: bool


@dataclass(frozen=True)
class ModelCall:
    """A model bound to its data arguments, options and known constants."""

    model: Model[Any]
    data: Mapping[str, Any]
    options: CallOptions
    constants: Mapping[str, Any] = field(default_factory=dict)
