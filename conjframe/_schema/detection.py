"""Model detection: recovering a `PosteriorSchema` from the column names of a table."""

import re
from collections.abc import Sequence
from typing import Any

from conjframe._core.messages import format_list, suggest_choices
from conjframe._models.base import UNIT_FIELD, Model
from conjframe._models.registry import MODELS
from conjframe._plan.fields import Field, Labels, Rank
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError

_OBS_START = re.compile(r"(?=(?:^|(?<=_))obs_)")


def detect_schema(
    columns: Sequence[str], name: str | None, table: str = "this table"
) -> PosteriorSchema:
    """Return the posterior called `name`, or the only one. `table` is the subject of errors."""
    schemas = _find_schemas(tuple(columns))
    known = [prefix[:-1] for prefix in schemas]
    if not schemas:
        raise ArgumentError(
            f"There is no posterior in {table}: no model's obs_ columns are all present. Call a "
            'model first, such as .bayes.beta_binomial("successes", trials="trials"), and keep its '
            'obs_, prior_ and post_ columns. For bare parameters, use cf.Beta("a", "b").'
        )
    if name is None and len(schemas) > 1:
        unnamed = ' (name="" is the one without a name)' if "" in schemas else ""
        raise ArgumentError(
            f"There are several posteriors in {table}: {format_list(known)}. Select one with "
            f"name={unnamed}; in an expression, make a struct of its columns alone."
        )
    prefix = next(iter(schemas)) if name is None else names.parse_name(name)
    if prefix not in schemas and known == [""]:
        raise ArgumentError(f"The posterior in {table} has no name, so omit name={name!r}.")
    if prefix not in schemas:
        raise ArgumentError(f"No posterior has name={name!r}. {suggest_choices(name, known)}")
    schema, *others = schemas[prefix]
    if others:
        raise ArgumentError(
            f"The obs_ columns of both {schema.model.name} and {others[0].model.name} are present. "
            "Different models cannot share a name: give each model call its own name=."
        )
    required = schema.column_names + schema.time_range_columns + schema.decay_columns
    if missing := set(required).difference(columns):
        raise ArgumentError(
            f"This {schema.model.name} posterior lacks {format_list(sorted(missing))}. "
            "Keep all of its obs_, prior_ and post_ parameter columns."
        )
    return schema


@names.cache_per_registry
def _find_schemas(columns: tuple[str, ...]) -> dict[str, list[PosteriorSchema]]:
    """Return, by prefix, the schemas whose `obs_` columns are all present."""
    matches = (m for column in columns for m in _OBS_START.finditer(column.partition("__")[0]))
    schemas = {}
    for prefix in dict.fromkeys(match.string[: match.start()] for match in matches):
        stripped = [column.removeprefix(prefix) for column in columns if column.startswith(prefix)]
        candidates = (_match_model(model_type, prefix, stripped) for model_type in MODELS.values())
        if matching := list(filter(None, candidates)):
            schemas[prefix] = matching
    return schemas


def _match_model(
    model_type: type[Model[Any]], prefix: str, columns: list[str]
) -> PosteriorSchema | None:
    template = PosteriorSchema(model_type(("label",)), model_type.family)
    vectors = [field for field in template.obs_fields if field.rank is Rank.VECTOR]
    if labels := _extract_labels(columns, "obs_", vectors[:1]):
        # An intercept has a parameter but no statistic.
        labels += _extract_labels(columns, "post_", template.parameter_fields)
    elif vectors:
        return None
    schema = PosteriorSchema(
        model_type(tuple(dict.fromkeys(labels))),
        model_type.family,
        prefix,
        has_unit=f"obs_{UNIT_FIELD.name}" in columns,
        has_log_base="obs_log_base" in columns,
        has_time_range=names.TIME_FIRST in columns or names.TIME_LAST in columns,
        is_shared=names.SHARED in columns,
        is_fitted=names.STATUS in columns,
        is_decayed=names.AS_OF in columns or names.HALF_LIFE in columns,
    )
    return schema if schema.get_inputs("obs_").keys() <= set(columns) else None


def _extract_labels(columns: list[str], kind: str, fields: Sequence[Field]) -> Labels:
    stems = [f"{kind}{field.name}__" for field in fields if field.rank is Rank.VECTOR]
    return tuple(c.removeprefix(stem) for stem in stems for c in columns if c.startswith(stem))
