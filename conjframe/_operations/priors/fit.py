"""Empirical priors estimated from a posterior table, and `fit_prior`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from conjframe._fitting.fit import Fit
from conjframe._models.base import UNIT_FIELD, EmpiricalPrior
from conjframe._operations.sources import Sources, get_stored_sources
from conjframe._plan.backend import Backend
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values, take_values, write_fields
from conjframe._plan.inputs import InputSpec, create_inputs, get_column_name
from conjframe._plan.transform import Outputs, Transform
from conjframe._runtime.group_index import compute_group_indices, find_first_rows
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError, DataError

#: Computes the outputs from a batch, its statistics and its constants.
type _Estimator = Callable[[Batch, Values, Values], Outputs]


def build_fit_transform(
    schema: PosteriorSchema, sources: Sources, prior: EmpiricalPrior, over: Sequence[Any] = ()
) -> Transform:
    """Put each row under the prior estimated from all rows. Rows of one `over` key count once."""
    keys = {f"over {index}": InputSpec(key, "over") for index, key in enumerate(over)}

    def estimate_per_key(batch: Batch, obs: Values) -> tuple[Values, pl.Series]:
        indices = compute_group_indices([batch.columns[name] for name in keys], batch.row_count)
        rows = find_first_rows(indices)
        columns = {name: batch.columns[name].gather(rows) for name in prior.get_inputs()}
        for name, values in columns.items():
            if values.gather(indices).ne_missing(batch.columns[name]).any():
                raise DataError(
                    f"{batch.describe_input(name)} varies among the rows of one over= key, which "
                    "have one prior. Add it to over=."
                )
        distinct = Batch(batch.inputs, columns, len(rows))
        priors, status = prior.estimate_prior(schema.model, take_values(obs, rows), distinct)
        return take_values(priors, indices), status.gather(indices)

    def compute_posterior(batch: Batch, statistics: Values, constants: Values) -> Outputs:
        obs = schema.fill_missing(statistics) | constants
        priors, status = (
            estimate_per_key(batch, obs) if keys else prior.estimate_prior(schema.model, obs, batch)
        )
        return {
            **schema.build_columns(statistics, constants, priors),
            **schema.build_log_scale_column(batch.row_count),
            schema.prefix + names.STATUS: status,
        }

    transform = _build_table_transform(schema, sources, prior, compute_posterior).add_inputs(keys)
    return replace(transform, is_traceable=prior.closed_form and not keys)


def fit_prior[F](table: Backend[F], schema: PosteriorSchema, fit: Fit) -> F:
    computed = [InputSpec(key, "by") for key in fit.by if not isinstance(key, str)]
    keys = [(table.resolve_key(spec)[0], spec.value) for spec in computed]
    for name, value in (*keys, *fit.covariates.items()):
        is_column = isinstance(value, str | pl.Expr) and get_column_name(value) == name
        if table.has_column(name) and not is_column:
            raise ArgumentError(
                "A table of priors finds its keys and covariates in new data by name, so it would "
                f"use the column {name!r} for this expression. Give the expression another name."
            )

    def build_priors(batch: Batch, statistics: Values, constants: Values) -> Outputs:
        obs = schema.fill_missing(statistics) | constants
        rows, columns = fit.build_prior_table(schema.model, obs, batch)
        unit = write_fields([UNIT_FIELD] * schema.has_unit, constants, f"{schema.prefix}obs_")
        return {
            **{name: batch.columns[name].gather(rows) for name in fit.key_inputs},
            **{f"{schema.prefix}prior_{name}": values for name, values in columns.items()},
            **take_values(unit, rows),
            **schema.build_log_scale_column(len(rows)),
        }

    transform = _build_table_transform(schema, get_stored_sources(schema), fit, build_priors)
    return table.map_groups(transform, {k: InputSpec(v, "by") for k, v in fit.key_inputs.items()})


def _build_table_transform(
    schema: PosteriorSchema, sources: Sources, prior: EmpiricalPrior, estimator: _Estimator
) -> Transform:
    schema.validate_not_shared("fit a prior to")

    def compute_outputs(batch: Batch) -> Outputs:
        constants = sources.constants.read_values(batch)
        if len(units := np.unique(constants.get(UNIT_FIELD.name, []))) > 1:
            raise DataError(
                f"One prior cannot be fitted to rows in different units: obs_{UNIT_FIELD.name} is "
                f"both {units[0]} and {units[1]} seconds. Give every model call the same unit=."
            )
        return estimator(batch, sources.statistics.read_values(batch), constants)

    inputs = {**sources.statistics.inputs, **sources.constants.inputs, **prior.get_inputs()}
    invalidates = names.build_prior_invalidation(schema.prefix)
    return Transform(create_inputs(inputs), compute_outputs, invalidates, requires_all_rows=True)
