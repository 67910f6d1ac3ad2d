"""The sources of a posterior's statistics, constants and prior: raw data or stored columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from conjframe._core.messages import format_list
from conjframe._models.base import UNIT_FIELD, ModelCall
from conjframe._operations.row_validation import WEIGHT, find_unusable_rows
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Field, Rank, Values, read_fields
from conjframe._plan.inputs import Inputs, PosteriorColumn, create_inputs
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError, InputTypeError


class FieldSource(NamedTuple):
    inputs: Inputs
    read_values: Callable[[Batch], Values]

    @property
    def is_constant(self) -> bool:
        return all(spec.is_constant for spec in self.inputs.values())

    @property
    def is_stored(self) -> bool:
        return all(isinstance(spec, PosteriorColumn) for spec in self.inputs.values())


class Sources(NamedTuple):
    statistics: FieldSource
    constants: FieldSource
    prior: FieldSource

    @property
    def inputs(self) -> Inputs:
        return {name: spec for source in self for name, spec in source.inputs.items()}


def get_stored_sources(schema: PosteriorSchema) -> Sources:
    def create_source(kind: str, fields: Sequence[Field]) -> FieldSource:
        return FieldSource(schema.get_inputs(kind, fields), lambda b: read_fields(fields, b, kind))

    obs = (create_source("obs_", x) for x in (schema.statistic_fields, schema.constant_fields))
    return Sources(next(obs), next(obs), create_source("prior_", schema.parameter_fields))


def create_prior_source(schema: PosteriorSchema, prior: object) -> FieldSource:
    """Return the source for an explicit `prior`, with its entries in the model's label order."""
    model = schema.model
    if not isinstance(prior, schema.family):
        raise InputTypeError(
            f"The prior of {model.name} must be a cf.{schema.family.__name__}, such as "
            f"cf.{model.get_default_prior()!r}, or a table of priors or cf.Fit(); not {prior!r}."
        )
    if set(prior.labels) != set(model.labels):
        raise ArgumentError(
            f"The prior is for {format_list(prior.labels)}, but the data has "
            f"{format_list(model.labels)}. They must match."
        )

    def read_prior(batch: Batch) -> Values:
        values = prior.read_parameters(batch, "prior_", nullable=False)
        for field in schema.parameter_fields if prior.labels != model.labels else ():
            if field.rank is Rank.VECTOR:
                values[field.name] = values[field.name][[*map(prior.labels.index, model.labels)]]
        return values

    return FieldSource(prior.get_inputs("prior_"), read_prior)


def create_constants_source(schema: PosteriorSchema, call: ModelCall) -> FieldSource:
    def read_constants(batch: Batch) -> Values:
        for field in schema.constant_fields:
            field.validate_values(batch, nullable=True)
        return read_fields(schema.constant_fields, batch)

    inputs = create_inputs(call.constants)
    for field in schema.constant_fields:
        for name in field.get_column_names():
            # By the convention of `Model.get_constants`, the argument NAME is stored as known_NAME.
            inputs[name] = replace(inputs[name], argument=field.name.removeprefix("known_"))
            Batch(inputs, {}, 0).validate_constant(name, field.domain)
    return FieldSource(inputs, read_constants)


def create_statistics_source(
    schema: PosteriorSchema, call: ModelCall, constants: FieldSource, omit_implicit: bool
) -> FieldSource:
    """Return the source of each row's sufficient statistics, which are NaN in an unusable row.

    `omit_implicit` omits the fields that have the same value for every single observation.
    """
    model, weight = schema.model, call.options.get("weight")
    inputs = create_inputs(call.data if weight is None else {**call.data, "weight": weight})
    rules = {k: WEIGHT if k == "weight" else model.get_input(v.argument) for k, v in inputs.items()}
    shapes = {field.name: (len(field.labels),) * field.rank for field in schema.statistic_fields}

    def read_statistics(batch: Batch) -> Values:
        row = constants.read_values(batch)
        row |= {name: model.read_input(batch, name, row.get(UNIT_FIELD.name)) for name in call.data}
        if weight is not None:
            row["weight"] = batch.read_numbers("weight")
        skip = call.options.get("invalid") == "skip"
        unusable = find_unusable_rows(model, rules, row, batch, skip=skip)
        for name in constants.inputs.keys() & batch.columns.keys():
            if (missing := batch.is_missing(name)).any():
                unusable = missing if unusable is None else unusable | missing
        values = model.compute_statistics(row)
        if not (omit_implicit and weight is None and len(values) == 1):
            values |= {
                name: batch.broadcast_constant(value, shapes[name])
                for statistic in schema.statistics
                for name, value in statistic.get_implicit_values(values).items()
                if value or not omit_implicit
            }
        if unusable is not None:
            values = {name: np.where(unusable, np.nan, array) for name, array in values.items()}
        if schema.has_log_base:
            values["log_base"] = model.compute_log_base(row)
        if weight is not None:
            values |= schema.apply_weight(values, row["weight"])
        if schema.has_log_base and unusable is not None:
            values["log_base"] = np.where(unusable, 0.0, values["log_base"])
        return values

    return FieldSource({**inputs, **constants.inputs}, read_statistics)
