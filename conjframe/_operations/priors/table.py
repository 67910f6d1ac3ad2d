"""The join with a table of priors. A fitted table also has an overall prior, for unseen keys."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conjframe._core.messages import format_list
from conjframe._fitting.formula import CENTRE_PREFIX, COVARIANCE_COLUMN, PriorFormula
from conjframe._fitting.strata import PriorStatus
from conjframe._models.base import UNIT_FIELD
from conjframe._operations.plans import build_posterior_transform
from conjframe._operations.sources import FieldSource, get_stored_sources
from conjframe._plan.backend import KEY_COUNT, Backend
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values, read_fields, write_fields
from conjframe._plan.inputs import InputSpec, PosteriorColumn, create_inputs, create_key_inputs
from conjframe._plan.transform import TEMPORARY_PREFIX, Outputs, Transform
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError, InputTypeError

_UNIT = f"obs_{UNIT_FIELD.name}"
#: A joined column that is null where no row of the priors matches.
_MATCHED = "matched"


def join_priors[F](table: Backend[F], schema: PosteriorSchema, priors: Backend[Any]) -> F:
    if table.is_local and not priors.is_local:
        raise InputTypeError("A local posterior needs a local table of priors. Fetch it first.")
    available = priors.column_names
    prefix = _find_prefix(schema, available)
    stem = f"{prefix}prior_{CENTRE_PREFIX}"
    covariates = sorted(name.removeprefix(stem) for name in available if name.startswith(stem))
    formula, fields = PriorFormula(schema.model, tuple(covariates)), [*schema.get_inputs("prior_")]
    if covariates:
        regression = *formula.coefficient_names, *formula.centre_names, COVARIANCE_COLUMN
        fields += [f"prior_{name}" for name in regression]
    if missing := [prefix + name for name in fields if prefix + name not in available]:
        raise ArgumentError(
            f"A table of priors for {schema.model.name} needs the columns {format_list(missing)} "
            f"beside its keys, but this one has {format_list(available)}."
        )
    _validate_compatible(schema, available, prefix)
    prefixes = {"", prefix, schema.prefix}
    keys = [name for name in available if not any(names.is_reserved(name, p) for p in prefixes)]
    if missing := [key for key in keys if not table.has_column(key)]:
        raise ArgumentError(
            f"A table of priors joins on all its other columns, but the posterior has no "
            f"{format_list(missing)}. Drop that from the priors, or, if it is a key, add it to by=."
        )
    if missing := [name for name in covariates if not table.has_column(name)]:
        raise ArgumentError(
            f"These priors depend on {format_list(missing)}, which the posterior lacks. Add it as "
            "a column, or to by=."
        )
    optional = [name for name in (_UNIT, names.STATUS) if prefix + name in available]
    columns = {name: prefix + name for name in fields + optional}
    table = table.left_join(priors, _build_lookup(schema, columns, keys), keys)
    overall = {name: f"{prefix}prior_overall_{name.removeprefix('prior_')}" for name in fields}
    if set(overall.values()) <= set(available):
        # Concatenated tables from several fits have no single overall prior, and match no row.
        overall |= {_UNIT: prefix + _UNIT} if _UNIT in optional else {}
        table = table.left_join(priors, _build_lookup(schema, overall, None), None)
    return table.apply_transform(_build_transform(schema, formula, list(columns), keys))


def _find_prefix(schema: PosteriorSchema, columns: Sequence[str]) -> str:
    """Return the posterior's own prefix, or none, or else that of the table's only prior."""
    first = next(iter(schema.get_inputs("prior_")))
    if schema.prefix + first in columns:
        return schema.prefix
    prefixes = [name.removesuffix(first) for name in columns if name.endswith(f"_{first}")]
    return prefixes[0] if len(prefixes) == 1 and first not in columns else ""


def _validate_compatible(schema: PosteriorSchema, columns: Sequence[str], prefix: str) -> None:
    """Raise for a table that has the required columns, but is not a prior for this data."""
    model = schema.model
    if all(prefix + name in columns for name in schema.get_inputs("obs_", schema.statistic_fields)):
        raise ArgumentError(
            "prior= is a posterior table, whose sufficient statistics would be lost. To keep them, "
            "use state.bayes.update(batch, by=). To reuse only its prior, select its keys and "
            "prior_ columns."
        )
    expected = {prefix + name for name in schema.get_inputs("prior_")}
    stems = tuple(f"{prefix}prior_{field.name}__" for field in schema.parameter_fields)
    if extra := [name for name in columns if name.startswith(stems) and name not in expected]:
        raise ArgumentError(
            f"The table of priors has {format_list(extra)}, but the data has only "
            f"{format_list(model.labels)}. They must match."
        )
    is_fitted, has_unit = prefix + names.STATUS in columns, prefix + _UNIT in columns
    if has_unit != schema.has_unit and (is_fitted or has_unit):
        hint = "Give both the same."
        raise ArgumentError(f"Only one of the table of priors and the data has a unit=. {hint}")
    # A missing marker is informative only in an unmodified result of fit_prior.
    is_log, is_unmodified = prefix + names.OF_LOGS in columns, f"{prefix}prior_groups" in columns
    if is_log != model.is_log_scale and (is_unmodified or is_log):
        scales = ("the values themselves", "their logarithms")
        raise ArgumentError(
            f"These priors were fitted to {scales[is_log]}, but {model.name} models "
            f"{scales[not is_log]}. Use fit_prior on a {model.name} posterior."
        )


def _build_lookup(
    schema: PosteriorSchema, columns: Mapping[str, str], keys: Sequence[str] | None
) -> Transform:
    """Validate the rows of a table of priors, and write `columns` under temporary names.

    `keys` is None for the overall prior.
    """
    fields, key_inputs = schema.parameter_fields, create_key_inputs("key", keys)

    def validate_priors(batch: Batch) -> Outputs:
        repeated = batch.read_numbers(KEY_COUNT) > 1

        def format_message() -> str:
            where = (
                f"for {batch.format_row(repeated, *key_inputs)}" if keys else "and no key column"
            )
            return f"The table of priors has more than one row {where}. Keep one per key."

        batch.reject_rows(repeated, format_message)
        for field in fields:
            field.validate_values(batch, "prior_", nullable=False)
        outputs: dict[str, Any] = write_fields(
            fields, read_fields(fields, batch, "prior_"), "prior_"
        )
        outputs[_MATCHED] = np.ones(batch.row_count)
        if keys is None:
            outputs[names.STATUS] = batch.select_text(True, PriorStatus.unseen.name, "")
        elif names.STATUS in batch:
            outputs[names.STATUS] = batch.read_text(names.STATUS)
        return {TEMPORARY_PREFIX + name: values for name, values in outputs.items()}

    inputs = {name: InputSpec(column, "prior") for name, column in columns.items()}
    read = {k: inputs.pop(k) for k in (*schema.get_inputs("prior_"), names.STATUS) if k in inputs}
    transform = Transform({**read, **key_inputs}, validate_priors, is_traceable=True)
    return transform.add_passthrough({TEMPORARY_PREFIX + k: spec for k, spec in inputs.items()})


def _build_transform(
    schema: PosteriorSchema, formula: PriorFormula, columns: Sequence[str], keys: Sequence[str]
) -> Transform:
    """Compute the posterior from the joined `columns`."""
    joined = {name: PosteriorColumn(TEMPORARY_PREFIX + name) for name in (*columns, _MATCHED)}
    status = (
        {schema.prefix + names.STATUS: joined.pop(names.STATUS)} if names.STATUS in joined else {}
    )
    # The posterior's own unit has that input name.
    joined |= {"prior unit": joined.pop(_UNIT)} if _UNIT in joined else {}
    key_inputs = create_key_inputs("key", keys)
    covariates = create_inputs(dict(zip(formula.input_names, formula.covariates, strict=True)))

    def read_prior(batch: Batch) -> Values:
        unmatched = np.isnan(batch.read_numbers(_MATCHED))

        def format_unmatched() -> str:
            row = batch.format_row(unmatched, *key_inputs) or "the data"
            return f"The table of priors has no row for {row}. Add one, or filter those rows out."

        def format_units() -> str:
            return (
                f"The priors are in units of {prior_unit[differ][0]:g} seconds, but the data in "
                f"units of {unit[differ][0]:g}. Give both model calls the same unit=."
            )

        batch.reject_rows(unmatched, format_unmatched)
        if "prior unit" in batch and schema.has_unit:
            prior_unit, unit = batch.read_numbers("prior unit"), batch.read_numbers(_UNIT)
            batch.reject_rows(differ := prior_unit != unit, format_units)
        if covariates:
            return formula.read_priors(batch, "prior_")
        return read_fields(schema.parameter_fields, batch, "prior_")

    source = FieldSource({**joined, **key_inputs, **covariates}, read_prior)
    sources = get_stored_sources(schema)._replace(prior=source)
    transform = build_posterior_transform(schema, sources, decays=schema.is_decayed)

    def compute_outputs(batch: Batch) -> Outputs:
        marker = schema.build_log_scale_column(batch.row_count) if status else {}
        return {**transform.compute(batch), **marker}

    invalidates = names.build_prior_invalidation(schema.prefix)
    return replace(
        transform.add_passthrough(status), compute=compute_outputs, invalidates=invalidates
    )
