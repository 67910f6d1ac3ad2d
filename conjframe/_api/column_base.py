"""Posteriors as Polars structs: their creation, pooling and the evaluation of operations."""

import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from conjframe._api.model_methods import ColumnModels, StructModels
from conjframe._backends.polars.aggregation import aggregate_struct
from conjframe._backends.polars.struct import map_posterior_struct, map_struct
from conjframe._distributions.priors.base import Prior
from conjframe._models.base import EmpiricalPrior, ModelCall
from conjframe._operations import pool, posterior
from conjframe._operations.base import Operation
from conjframe._operations.priors.with_prior import build_prior_transform
from conjframe._plan.batch import Batch
from conjframe._plan.inputs import create_column_inputs
from conjframe._plan.polars_udf import to_struct
from conjframe._plan.transform import Outputs, Transform
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError


class PosteriorColumnMethods[C: (pl.Expr, pl.Series)](ColumnModels[C], StructModels[C]):
    """The methods that return a posterior struct, and the helpers that evaluate one."""

    _column: pl.Expr

    @abstractmethod
    def _wrap_result(self, expr: pl.Expr) -> C: ...

    def _compute_posterior(self, call: ModelCall) -> C:
        return self._wrap_result(_build_posterior_struct(call))

    def _compute_struct_posterior(self, bind_model: Callable[[dict[str, Any]], ModelCall]) -> C:
        def build_posterior(struct: pl.Expr, dtype: pl.Struct) -> pl.Expr:
            fields = {field.name: struct.struct[index] for index, field in enumerate(dtype.fields)}
            return _build_posterior_struct(bind_model(fields))

        expected = 'several columns: pl.struct("x", "y")'
        return self._wrap_result(map_struct(self._column, build_posterior, expected))

    def _apply_as_struct(self, operation: Operation) -> C:
        def build_result(struct: pl.Expr, schema: PosteriorSchema, _: pl.Struct) -> pl.Expr:
            return to_struct(operation(schema), struct)[0]

        return self._wrap_result(map_posterior_struct(self._column, build_result))

    def _apply_as_value(self, operation: Operation, measure: str) -> C:
        """Return the outputs of `operation` whose names match the regular expression `measure`.

        Several outputs form a struct, with fields named by the capture group and the label.
        """

        def build_result(struct: pl.Expr, schema: PosteriorSchema, _: pl.Struct) -> pl.Expr:
            transform = operation(schema)
            pattern = re.compile(rf"{re.escape(schema.prefix)}{measure}(?:__(.+))?", re.DOTALL)

            def compute_fields(batch: Batch) -> Outputs:
                matches = [(pattern.fullmatch(k), v) for k, v in transform.compute(batch).items()]
                outputs = {match.groups(): values for match, values in matches if match}
                # The label, the last capture group, is omitted if all outputs have the same one.
                end = None if len({groups[-1] for groups in outputs}) > 1 else -1
                return {"__".join(groups[:end]) or "value": v for groups, v in outputs.items()}

            result, fields = to_struct(replace(transform, compute=compute_fields), struct)
            return result if len(fields) > 1 else result.struct[0]

        return self._wrap_result(map_posterior_struct(self._column, build_result))

    def pool(self, *, prior: Prior | Literal["keep"] | None = None) -> C:
        """Aggregate the sufficient statistics into one posterior, in `agg`, `over` or `select`.

        An expression cannot detect that `over` broadcasts its result, so the rows are not marked
        with `obs_shared`. To store or merge such rows, use the table's `pool(over=)`.

        Parameters
        ----------
        prior
            The prior of the result: a distribution, or "keep" for the stored prior. Required if the
            stored priors were fitted or differ within a group.

        Returns
        -------
        Expr or Series
            One posterior struct per group.

        Examples
        --------
        >>> counts.select(post.bayes.pool().bayes.mean().round(4)).item()
        0.0572
        """

        def build_pool(struct: pl.Expr, schema: PosteriorSchema, dtype: pl.Struct) -> pl.Expr:
            return aggregate_struct(pool.build_struct_aggregation(schema, prior), struct, dtype)

        _reject_prior_table(prior)
        return self._wrap_result(map_posterior_struct(self._column, build_pool))

    def with_prior(self, prior: Prior | EmpiricalPrior) -> C:
        """Recompute the posteriors from the same sufficient statistics and another prior.

        Parameters
        ----------
        prior
            A distribution or `cf.Fit()`. A table of priors is not supported.

        Returns
        -------
        Expr or Series
            A posterior struct with new `prior_` and `post_` parameters.

        Examples
        --------
        >>> counts.select(post.bayes.with_prior(cf.Beta(1, 9)).bayes.mean())[0, 0]
        0.25
        """

        def build_transform(schema: PosteriorSchema) -> Transform:
            metadata = create_column_inputs(schema.metadata_columns)
            return build_prior_transform(schema, prior).add_passthrough(metadata)

        _reject_prior_table(prior)
        return self._apply_as_struct(build_transform)


def _build_posterior_struct(call: ModelCall) -> pl.Expr:
    _reject_prior_table(call.options.get("prior"))
    return to_struct(posterior.build_column_transform(call))[0]


def _reject_prior_table(prior: object) -> None:
    if hasattr(type(prior), "columns"):
        raise ArgumentError(
            "prior= cannot be a table here: a column has no keys to join on. Call the table's "
            'method, or join the priors and pass cf.Beta("prior_alpha", "prior_beta").'
        )
